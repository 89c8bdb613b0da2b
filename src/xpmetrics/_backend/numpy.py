"""The primitives tuned for NumPy: cache-sized blocks, threads, and shapes that follow the data."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from xpmetrics._backend import numpy_classes, numpy_search, numpy_sort
from xpmetrics._backend.numpy_arrays import BLOCK, accumulate_in_place, blocks_of, take
from xpmetrics._backend.portable import Array, Backend, Kind, Runs, T, U
from xpmetrics._backend.threads import map_in_order
from xpmetrics._backend.tree import map_arrays

_FLOAT, _INT = np.dtype(np.float64), np.dtype(np.int64)
_KINDS: dict[str, Kind] = {"b": "bool", "i": "integer", "u": "integer", "f": "float"}


def to_words(x: Array) -> Array:
    """Each float as two 32-bit words, which JAX without x64 leaves whole."""
    return np.array(x, np.float64, order="C")[..., None].view(np.uint32)


def from_words(stored: Array) -> Array:
    is_words = stored.dtype == np.uint32
    return np.ascontiguousarray(stored).view(np.float64)[..., 0] if is_words else stored


class PortableNumPy(Backend):
    """NumPy arrays going in and out, with every primitive left portable."""

    on_host = True
    row_block = 1 << 17
    slab_size = 1 << 17

    def __init__(self) -> None:
        # NumPy follows the standard itself; its array-api-compat wrapper is slow to import.
        super().__init__(np, "cpu")

    def run(
        self,
        work: Callable[..., Any],
        *inputs: Any,
        differentiable: bool = False,
        calls_user: bool = False,
    ) -> Any:
        with np.errstate(all="ignore"):
            result = work(self, *inputs)
        if type(result) is list and len(result) == 1 and type(result[0]) is np.float64:
            return result
        return map_arrays(self.export, result)

    def export(self, x: Array) -> Array:
        return x[()] if isinstance(x, np.ndarray) else x

    def owns(self, value: Any) -> bool:
        return isinstance(value, np.ndarray)

    def asarray(self, value: Any) -> Array:
        return np.asarray(value)

    def to_host(self, x: Array) -> Array:
        return np.asarray(x)

    def load(self, stored: Array) -> Array:
        return from_words(np.asarray(stored))

    def kind(self, x: Array) -> Kind:
        dtype = x.dtype
        return _KINDS.get(dtype.kind) or ("float" if dtype.name == "bfloat16" else "other")

    def epsilon(self, x: Array) -> float:
        if x.dtype.kind == "f":
            return float(np.finfo(x.dtype).eps)
        return 2.0**-7 if self.kind(x) == "float" else 2.0**-52


class NumPy(PortableNumPy):
    step_block = 1 << 16
    long_row = 1 << 13

    def read_flags(self, flags: Sequence[Array]) -> list[bool]:
        return [bool(flag.any() if flag.ndim else flag) for flag in flags]

    def read_pair(self, a: Array, b: Array) -> tuple[int, int]:
        return int(a), int(b)

    def full(self, shape: tuple[int, ...], value: Any, dtype: Any = None) -> Array:
        if not shape and dtype is None:
            return np.float64(value)  # a scalar is much faster to compute with than a 0-d array
        return np.full(shape, value, dtype or np.float64)

    def widen(self, x: Array) -> Array:
        return x if x.dtype is _FLOAT else x.astype(_FLOAT, copy=False)

    def as_int(self, x: Array) -> Array:
        return x if x.dtype is _INT else x.astype(_INT, copy=False)

    def clip(self, x: Array, low: Any = None, high: Any = None) -> Array:
        if low is None or high is None:
            return np.minimum(x, high) if low is None else np.maximum(x, low)
        return np.minimum(np.maximum(x, low), high) if x.size < 1024 else x.clip(low, high)

    def difference(self, a: Array, b: Array) -> Array:
        return np.subtract(a, b, dtype=_FLOAT)

    def sum(self, x: Array, axis: int = -1) -> Array:
        if x.ndim == 1:
            return (
                np.float64(np.count_nonzero(x))
                if x.dtype.kind == "b"
                else np.add.reduce(self.widen(x))
            )
        if x.ndim > 1 and axis == -1 and x.strides[-1] != x.itemsize:
            x = np.ascontiguousarray(x)  # only a contiguous axis is summed pairwise
        return np.add.reduce(x, axis, np.float64)

    def sum_of_logs(self, x: Array) -> Array:
        """A logarithm costs twenty products, and a product of 16 such values cannot underflow."""
        even = x.shape[-1] // 16 * 16
        if even >= 1024:
            products = x[..., :even].reshape(*x.shape[:-1], 16, -1).prod(axis=-2)
            total = self.sum(np.log(products)) + self.sum(np.log(x[..., even:]))
            # Each product rounds by an ulp of 1, which only a very small total would feel.
            if np.all(total < -even / 256):
                return total
        return super().sum_of_logs(x)

    def count(self, mask: Array) -> Array:
        return np.int64(np.count_nonzero(mask)) if mask.ndim == 1 else mask.sum(-1)

    def all(self, mask: Array) -> Array:
        # For few values, looking for a zero byte is faster than any call into NumPy.
        return (
            b"\0" not in mask.tobytes() if mask.size < 4096 else np.count_nonzero(mask) == mask.size
        )

    def running_sum(self, x: Array) -> Array:
        if x.ndim == 1:
            return accumulate_in_place(x.astype(_FLOAT))
        return np.add.accumulate(self.widen(x), -1)

    def running_max(self, x: Array) -> Array:
        return np.maximum.accumulate(x, -1)

    def keys(self, scores: Array) -> Array:
        return -scores if scores.dtype.char in "fd" else super().keys(scores)

    def sort(self, keys: Array) -> Array:
        keys = keys.copy()
        numpy_sort.sort_in_place(keys) if keys.ndim == 1 else keys.sort()
        return keys

    def sort_order(self, keys: Array) -> tuple[Array, Array]:
        return numpy_sort.sort_order(np.ascontiguousarray(keys))

    def sort_classes(
        self, scores: Array, positive: Array, weight: Array | None, keep: Array | None
    ) -> list[tuple[Array, Array, Array | None]]:
        return numpy_classes.sort_classes(self, scores, positive, weight, keep)

    def locate(self, keys: Array, needles: Array) -> tuple[Array, Array]:
        return numpy_search.locate(keys, needles)

    def runs(self, keys: Array, start: int, stop: int) -> Runs:
        return numpy_search.runs(keys, start, stop)

    def class_tails(
        self,
        scores: Array,
        positive: Array,
        weight: Array | None,
        keep: Array | None,
        grids: Sequence[Array],
    ) -> list[Array]:
        flat = all(x is None or x.ndim == 1 for x in (scores, positive, weight, keep))
        if not flat or scores.size < BLOCK // 2 or scores.dtype.char not in "fd":
            return super().class_tails(scores, positive, weight, keep, grids)
        return numpy_search.tails(self.sort_classes(scores, positive, weight, keep), grids)

    def take(self, x: Array, index: Array) -> Array:
        return take(x, index)

    def _scatter_flat(self, index: Array, values: Array | None, size: int, how: str) -> Array:
        def scatter(rows: slice) -> Array:
            some = None if values is None else values[rows]
            if how == "add":
                return np.bincount(index[rows], some, size).astype(np.float64, copy=False)
            largest = np.full(size, -np.inf)
            np.maximum.at(largest, index[rows], np.asarray(some))
            return largest

        # The parts follow the sizes alone, so that the result does not depend on the threads.
        step = max(16 * BLOCK, 8 * size)
        if index.size <= step:
            return scatter(slice(None))
        return reduce(getattr(np, how), self.map(scatter, blocks_of(index.size, step)))

    def compress(self, mask: Array, *arrays: Array) -> list[Array]:
        index = mask.nonzero()[0]
        return [x.take(index, axis=-1) for x in arrays]

    def map(self, function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        return map_in_order(function, items)

    def repeat(self, step: Callable[[T], T], state: T, times: int) -> T:
        for _ in range(times):
            before: Any = state
            after: Any = step(state)
            state = after
            if all(map(np.array_equal, before, after)):
                break
        return state
