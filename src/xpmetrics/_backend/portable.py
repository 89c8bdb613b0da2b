"""Every primitive, written against the Array API standard alone.

The tuned backends override these methods and must give the same answers. Unless it says
otherwise, a primitive works along the last axis, keeps shapes static and does not wait for the
device.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from xpmetrics._backend.tree import map_arrays

# The standard has no array type to check against, and the libraries share no base class.
Array: TypeAlias = Any
Kind: TypeAlias = Literal["bool", "integer", "float", "other"]
T = TypeVar("T")
U = TypeVar("U")


class Runs(NamedTuple):
    """Stretches of equal keys in a sorted array. A tie may be cut into several."""

    keys: Array
    bounds: Array  # where each starts, and where the last stops
    ties: Callable[[], tuple[Array, Array]]  # the extent of the whole tie that each belongs to


class Backend:
    """An array namespace, a device, and the primitives on them."""

    on_host = False  # values can be looked at for free
    traced = False  # values cannot be looked at at all
    row_block: int | None = None  # elements to reduce at a time; None takes the whole array
    step_block = 1 << 25  # thresholds to score at a time, which bounds the temporaries
    slab_size = 1 << 24  # elements of stacked groups or resamples at a time
    long_row = 1 << 18  # from here on, slices of a batch are sorted one by one
    row_limit: int | None = None
    result_epsilon = 2.0**-52  # of the floats that the caller gets

    def __init__(self, xp: Any, device: Any) -> None:
        self.xp = xp
        self.device = device
        self.float = xp.float64
        self.int = xp.int64

    # Entering and leaving

    def session(self) -> AbstractContextManager[Any]:
        """The context that all arithmetic runs in. Formulas divide by zero on purpose."""
        return np.errstate(all="ignore")

    def run(
        self,
        work: Callable[..., Any],
        *inputs: Any,
        differentiable: bool = False,
        calls_user: bool = False,
    ) -> Any:
        """Call `work(ops, *inputs)` and return its arrays as the caller should see them.

        With `calls_user`, it hands arrays to the caller's own code, so they must keep their type.
        """
        with self.session():
            return map_arrays(self.export, work(self, *inputs))

    def export(self, x: Array) -> Array:
        return x

    def store(self, x: Array) -> Array:
        """A float array in a form that keeps its 64 bits outside `session`."""
        return x

    def load(self, stored: Array) -> Array:
        return self.asarray(stored)

    def gather_devices(self, stored: Array, axis_name: Any) -> list[Array]:
        """The `stored` array of every device along a mapped axis."""
        raise TypeError("all_reduce works on JAX arrays, inside shard_map or pmap")

    def report(self, failed: Array, message: str) -> None:
        """Pass a fault to the library's own error channel under a trace, if it has one."""

    # Moving and making

    def owns(self, value: Any) -> bool:
        return isinstance(value, type(self.full((), 0)))

    def asarray(self, value: Any) -> Array:
        if self.owns(value):
            return self.xp.asarray(value, device=self.device) if self._elsewhere(value) else value
        return self.xp.asarray(np.array(value, order="C"), device=self.device)

    def _elsewhere(self, x: Array) -> bool:
        return bool(x.device != self.device)

    def to_host(self, x: Array) -> Array:
        """Waits, and copies. For results, label names and error messages, not for the data."""
        import array_api_compat

        if array_api_compat.is_torch_array(x):
            x = x.detach().cpu()
            return (x.float() if x.dtype == self.xp.bfloat16 else x).numpy()
        return np.from_dlpack(self.xp.asarray(x, device=self.xp.asarray(0).device))

    def read_flags(self, flags: Sequence[Array]) -> list[bool]:
        """Whether each of up to 62 boolean arrays holds a true value, in one wait."""
        xp = self.xp
        bits = xp.stack([xp.astype(xp.any(flag), self.int) for flag in flags])
        packed = int(xp.sum(bits << self.arange(len(flags))))
        return [bool(packed >> place & 1) for place in range(len(flags))]

    def read_pair(self, a: Array, b: Array) -> tuple[int, int]:
        """Two integer scalars, in one wait unless they are huge."""
        half = 1 << 30
        fits = (a >= -half) & (a < half) & (b >= -half) & (b < half)
        packed = int(self.xp.where(fits, (a + half) * (2 * half) + (b + half), -1))
        if packed < 0:
            return int(a), int(b)
        return packed // (2 * half) - half, packed % (2 * half) - half

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, dtype=self.int, device=self.device)

    def full(self, shape: tuple[int, ...], value: Any, dtype: Any = None) -> Array:
        dtype = self.float if dtype is None else dtype
        return self.xp.full(shape, value, dtype=dtype, device=self.device)

    def copy(self, x: Array) -> Array:
        return self.xp.astype(x, x.dtype, copy=True)

    # Types

    def kind(self, x: Array) -> Kind:
        if x.dtype == self.xp.bool:
            return "bool"
        if self.xp.isdtype(x.dtype, "integral"):
            return "integer"
        return "float" if self.xp.isdtype(x.dtype, "real floating") else "other"

    def epsilon(self, x: Array) -> float:
        """The machine epsilon of a float array; float64's for any other."""
        return float(self.xp.finfo(x.dtype).eps) if self.kind(x) == "float" else 2.0**-52

    def widen(self, x: Array) -> Array:
        return self.xp.astype(x, self.float, copy=False)

    def as_int(self, x: Array) -> Array:
        return self.xp.astype(x, self.int, copy=False)

    # Arithmetic

    def clip(self, x: Array, low: Any = None, high: Any = None) -> Array:
        """Clip to scalar limits. NaN stays NaN."""
        if low is not None:
            x = self.xp.where(x < low, low, x)
        return x if high is None else self.xp.where(x > high, high, x)

    def at_most(self, counts: Array, most: Array) -> Array:
        """Integers clipped to an integer scalar, in the widest float."""
        return self.widen(self.clip(counts, None, most))

    def difference(self, a: Array, b: Array) -> Array:
        """`a - b` in the widest float."""
        return self.widen(a) - self.widen(b)

    def divide(self, a: Array, b: Any) -> Array:
        """`a / b` rounded once, so that a whole is exactly 1 of itself."""
        return a / b

    def unit(self, total: Array) -> Array:
        """A power of two that brings `total` near 1, so that products of weights stay finite."""
        return 2.0 ** -self.xp.floor(self.xp.log2(self.clip(total, 2.0**-1000)))

    def sum(self, x: Array, axis: int = -1) -> Array:
        """A sum in the widest float. Booleans are counted."""
        return self.xp.sum(self.widen(x), axis=axis)

    def mean(self, x: Array) -> Array:
        return self.divide(self.sum(x), x.shape[-1])

    def sum_of_logs(self, x: Array) -> Array:
        """For values from 2**-52 to 1."""
        return self.sum(self.xp.log(x))

    def count(self, mask: Array) -> Array:
        return self.xp.sum(self.as_int(mask), axis=-1)

    def all(self, mask: Array) -> Array:
        return self.xp.all(mask)

    def argmin(self, x: Array) -> Array:
        """The first least element. NaN gives any valid position."""
        return self.xp.argmin(x, axis=-1)

    def running_sum(self, x: Array) -> Array:
        """On a device, rounding can make a running sum of floats step back by an ulp."""
        return self.xp.cumulative_sum(self.widen(x), axis=-1)

    def running_max(self, x: Array) -> Array:
        """That of the pairs' maxima, filled in: each round reads half of what the last did."""
        xp, (*lead, size) = self.xp, x.shape
        if size < 2:
            return x
        x = xp.concat([x, x[..., -1:]], axis=-1) if size % 2 else x
        second = self.running_max(xp.maximum(x[..., ::2], x[..., 1::2]))
        first = xp.maximum(x[..., ::2], xp.concat([x[..., :1], second[..., :-1]], axis=-1))
        return xp.reshape(xp.stack([first, second], axis=-1), (*lead, x.shape[-1]))[..., :size]

    def prepend(self, value: Any, x: Array) -> Array:
        return self.xp.concat([self.full((*x.shape[:-1], 1), value, x.dtype), x], axis=-1)

    def append(self, x: Array, value: Any) -> Array:
        return self.xp.concat([x, self.full((*x.shape[:-1], 1), value, x.dtype)], axis=-1)

    # Order

    def keys(self, scores: Array) -> Array:
        """Sort keys: they rise as scores fall, and are equal just where the scores are."""
        xp, kind = self.xp, self.kind(scores)
        if kind == "float":
            return -(xp.astype(scores, xp.float32) if self.epsilon(scores) > 1e-6 else scores)
        if scores.dtype == xp.uint64:
            return ~(xp.astype(scores, xp.int64) ^ -(1 << 63))
        narrow = kind == "bool" or xp.iinfo(scores.dtype).max < 1 << 31
        return ~xp.astype(scores, xp.int32 if narrow else xp.int64, copy=False)

    def scores(self, keys: Array, dtype: Any) -> Array:
        """The inverse of `keys` for scores of `dtype`, in the widest float."""
        if self.kind(keys) == "float":
            return 0.0 - self.widen(keys)
        if dtype == self.xp.uint64:
            wrapped = ~keys ^ -(1 << 63)
            return self.xp.where(wrapped < 0, self.widen(~keys) + 2.0**63, self.widen(wrapped))
        return self.widen(~keys)

    def last_key(self, keys: Array) -> Any:
        """A key that no other follows."""
        return math.inf if self.kind(keys) == "float" else int(self.xp.iinfo(keys.dtype).max)

    def sort(self, keys: Array) -> Array:
        return self.xp.sort(keys, axis=-1, stable=False)

    def sort_order(self, keys: Array) -> tuple[Array, Array]:
        """The sorted keys and the position that each came from. Ties are in any order."""
        order = self.xp.argsort(keys, axis=-1, stable=False)
        return self.take(keys, order), order

    def sort_flagged(self, keys: Array, flags: Array) -> tuple[Array, Array]:
        """The sorted keys, and a boolean per key carried along."""
        keys, order = self.sort_order(keys)
        return keys, self.take(flags, order)

    def sort_classes(
        self, scores: Array, positive: Array, weight: Array | None, keep: Array | None
    ) -> list[tuple[Array, Array, Array | None]]:
        """For the positives and the negatives of 1-D rows: sorted keys, row count and weights.

        The weights are cumulative, from 0. Keys past the count are padding, and there may be
        rows of no weight before it that belong to the other class. Padding both classes to
        full length costs less than a wait for their sizes.
        """
        xp, keys = self.xp, self.keys(scores)
        last = self.last_key(keys)
        if weight is None:
            members = [m if keep is None else m & keep for m in (positive, ~positive)]
            return [(self.sort(xp.where(m, keys, last)), self.count(m), None) for m in members]
        live = weight > 0
        keys, order = self.sort_order(xp.where(live, keys, last))
        positive, weight = self.take(positive, order), self.take(weight, order)
        shares = [xp.where(member, weight, 0.0) for member in (positive, ~positive)]
        count = self.count(live)
        return [(keys, count, self.prepend(0.0, self.running_sum(share))) for share in shares]

    def locate(self, keys: Array, needles: Array) -> tuple[Array, Array]:
        """How many of the sorted 1-D `keys` lie before, and up to, each of the sorted `needles`.

        Both have one type, a signed integer or a float.
        """
        search = self.xp.searchsorted
        return search(keys, needles, side="left"), search(keys, needles, side="right")

    def runs(self, keys: Array, start: int, stop: int) -> Runs:
        """Cover `keys[start:stop]` with runs. With static shapes, each row is its own."""
        part = keys[start:stop]
        bounds = self.xp.arange(start, stop + 1, dtype=self.int, device=self.device)
        return Runs(part, bounds, lambda: self.locate(keys, part))

    def class_tails(
        self,
        scores: Array,
        positive: Array,
        weight: Array | None,
        keep: Array | None,
        grids: Sequence[Array],
    ) -> list[Array]:
        """For each grid of rising edges, the weight of each class from each edge up.

        Its last axes are: positives then negatives; the edges; at or above, then strictly above.
        """
        xp, tails = self.xp, []
        weight = keep if weight is None else weight
        scores = self.widen(scores)
        for edges in grids:
            size = edges.shape[0]
            found = xp.searchsorted(edges, xp.reshape(scores, (-1,)), side="right")
            above = xp.reshape(self.as_int(found), scores.shape)
            on_edge = self.take(edges, self.clip(above - 1, 0)) == scores
            cell = 2 * above - self.as_int(on_edge) + self.as_int(~positive) * (2 * size + 1)
            cells = self.scatter_add(cell, weight, 4 * size + 2)
            cells = xp.reshape(cells, (*cells.shape[:-1], 2, 2 * size + 1))[..., 1:]
            summed = xp.flip(self.running_sum(xp.flip(cells, axis=-1)), axis=-1)
            tails.append(xp.reshape(summed, (*summed.shape[:-1], size, 2)))
        return tails

    # Indexing

    def take(self, x: Array, index: Array) -> Array:
        """`x[..., index]` slice by slice; the leading axes broadcast."""
        xp = self.xp
        if x.ndim == 1:
            return xp.reshape(xp.take(x, xp.reshape(index, (-1,))), index.shape)
        lead = np.broadcast_shapes(tuple(x.shape[:-1]), tuple(index.shape[:-1]))
        x, index = (xp.broadcast_to(a, (*lead, a.shape[-1])) for a in (x, index))
        return xp.take_along_axis(x, index, axis=-1)

    def pick(self, x: Array, index: Array) -> Array:
        """One element of each slice."""
        return self.take(x, index[..., None])[..., 0]

    def scatter_add(self, index: Array, values: Array | None, size: int) -> Array:
        """The float sum of `values`, or the row count, for each index in `0..size-1`."""
        return self._scatter(index, values, size, "add")

    def scatter_max(self, index: Array, values: Array, size: int) -> Array:
        """The largest of the float `values` for each index, or -inf."""
        return self._scatter(index, values, size, "maximum")

    def _scatter(self, index: Array, values: Array | None, size: int, how: str) -> Array:
        xp = self.xp
        if values is not None and values.shape != index.shape:
            index, values = xp.broadcast_arrays(index, values)
        lead = tuple(index.shape[:-1])
        slices = math.prod(lead)
        if slices != 1:
            index = index + xp.reshape(self.arange(slices) * size, (*lead, 1))
        flat = None if values is None else xp.reshape(self.widen(values), (-1,))
        reduced = self._scatter_flat(xp.reshape(index, (-1,)), flat, slices * size, how)
        return xp.reshape(reduced, (*lead, size))

    def _scatter_flat(self, index: Array, values: Array | None, size: int, how: str) -> Array:
        xp = self.xp
        index, order = self.sort_order(index)
        first, stop = self.locate(index, self.arange(size))
        if values is None or not index.shape[0]:
            return self.widen(stop - first)
        # A scan within each run, not a difference of running sums, so that neither rounding
        # error nor NaN leaks from one index to the next.
        values, reach = self.take(values, order), 1
        while reach < index.shape[0]:
            joined = getattr(xp, how)(values[reach:], values[:-reach])
            joined = xp.where(index[reach:] == index[:-reach], joined, values[reach:])
            values, reach = xp.concat([values[:reach], joined]), 2 * reach
        nothing = 0.0 if how == "add" else -math.inf
        return xp.where(stop > first, self.take(values, self.clip(stop - 1, 0)), nothing)

    def compress(self, mask: Array, *arrays: Array) -> list[Array]:
        """The elements where the 1-D `mask` is true. Waits."""
        ranks = self.running_sum(mask)
        wanted = self.widen(self.arange(int(self.count(mask))) + 1)
        index = self.xp.searchsorted(ranks, wanted)
        return [self.xp.take(x, index, axis=x.ndim - 1) for x in arrays]

    def distinct(self, x: Array) -> Array:
        """The sorted distinct values of a 1-D integer array. Waits."""
        x = self.sort(x)
        return self.compress(self.prepend(True, x[1:] != x[:-1]), x)[0] if x.shape[0] else x

    # Control

    def sorts_by_class(self, slices: int, rows: int) -> bool:
        """Whether to sort slice by slice and class by class, rather than all in one array."""
        return slices == 1 or rows >= self.long_row

    def map(self, function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        """Results in order; independent items may run at the same time."""
        return map(function, items)

    def for_each(self, function: Callable[[Array], Any], values: Array) -> Array:
        """A caller's own `function` of each element of a 1-D array, stacked."""
        results = [function(values[place]) for place in range(values.shape[0])]
        return self.xp.stack([self._as_one_array(result) for result in results])

    def _as_one_array(self, result: Any) -> Array:
        if isinstance(result, tuple | list):
            return self.xp.stack([self.widen(self.asarray(part)) for part in result])
        return self.asarray(result)

    def repeat(self, step: Callable[[T], T], state: T, times: int) -> T:
        """Apply `step` `times` times. May stop once a tuple of arrays no longer changes."""
        for _ in range(times):
            state = step(state)
        return state

    def random_integers(self, seed: int, high: Array, shape: tuple[int, ...]) -> Array:
        """Uniform integers in `[0, high)`. The standard has no generator, so the host draws."""
        uniform = self.asarray(np.random.default_rng(seed).random(shape))
        return self.as_int(uniform * self.widen(high))
