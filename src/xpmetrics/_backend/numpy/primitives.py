"""The primitives tuned for NumPy."""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from xpmetrics._backend.numpy import inversions, softmax, sorting, steps, sweep, tails, tiles
from xpmetrics._backend.numpy.arrays import (
    BLOCK,
    accumulate_in_place,
    masked,
    sum_where,
    take,
    take_on_threads,
)
from xpmetrics._backend.numpy.ranks import ranks_among_distinct
from xpmetrics._backend.numpy.runner import HostRunner, NumPyRunner, map_in_order
from xpmetrics._backend.portable import PLAIN_DTYPES, Backend, EdgeGrid, Kind
from xpmetrics._backend.runner import Runner, blocks_of
from xpmetrics._backend.standard import NativeArray

_BOOL = np.dtype(bool)
_FLOAT, _INT, _UNSIGNED = np.dtype(np.float64), np.dtype(np.int64), np.dtype(np.uint64)
_SELECTS_BELOW = 3  # a selection beats a sort for less than one key in so many
_FEW_RUNS = 16  # of equal labels; a product for each is quick, however the matrix lies in memory
_LONG_ROW = 64  # NumPy reduces shorter ones slowly
_FEW_VALUES = 4096  # a call into NumPy takes longer than its loop over so many
_SHORT_DOT = 512  # terms
_ONES = np.ones(1024)
_KINDS: dict[str, Kind] = {"b": "bool", "i": "integer", "u": "integer", "f": "float"}


def _is_worth_a_table(rising: NativeArray, values: NativeArray) -> bool:
    return bool(32 <= rising.size <= 1024 and values.size >= 1 << 15)


class PortableNumPy(Backend):
    """NumPy arrays going in and out, with every primitive left portable."""

    runner_type = HostRunner

    def __init__(self) -> None:
        # NumPy follows the standard itself; its array-api-compat wrapper is slow to import.
        super().__init__(np, "cpu")

    @cached_property
    def runner(self) -> Runner:
        return self.runner_type(self)

    def export(self, x: NativeArray) -> NativeArray:
        return x[()] if isinstance(x, np.ndarray) else x

    def owns(self, value: Any) -> bool:
        return isinstance(value, np.ndarray)

    def describe_if_ready(self, values: Iterable[Any]) -> tuple[Any, ...] | None:
        described: list[Any] = []
        for x in values:
            if x is None:
                described.append(None)
            elif type(x) is np.ndarray and (dtype := x.dtype) in PLAIN_DTYPES:
                described.append((x.shape, dtype))
            else:
                return None
        return tuple(described)

    def asarray(self, value: Any) -> NativeArray:
        return np.asarray(value)

    def to_host(self, x: NativeArray) -> NativeArray:
        return np.asarray(x)

    def kind(self, x: NativeArray) -> Kind:
        dtype = x.dtype
        return _KINDS.get(dtype.kind) or ("float" if dtype.name == "bfloat16" else "other")

    def epsilon(self, x: NativeArray) -> float:
        if x.dtype.kind == "f":
            return float(np.finfo(x.dtype).eps)
        return 2.0**-7 if self.kind(x) == "float" else 2.0**-52


class NumPy(PortableNumPy):
    """The tuned backend for the host. `Backend` documents each primitive."""

    runner_type = NumPyRunner

    def read_flags(self, flags: Sequence[NativeArray]) -> list[bool]:
        return [bool(flag.any() if flag.ndim else flag) for flag in flags]

    def read_pair(self, a: NativeArray, b: NativeArray) -> tuple[int, int]:
        return int(a), int(b)

    def full(self, shape: tuple[int, ...], value: Any, dtype: Any = None) -> NativeArray:
        if not shape and dtype is None:
            return np.float64(value)  # a scalar is much faster to compute with than a 0-d array
        return np.full(shape, value, dtype or np.float64)

    def arange(self, stop: int) -> NativeArray:
        return np.arange(stop, dtype=_INT)

    def widen(self, x: NativeArray) -> NativeArray:
        return x if x.dtype is _FLOAT else x.astype(_FLOAT, copy=False)

    def as_int(self, x: NativeArray) -> NativeArray:
        return x if x.dtype is _INT else x.astype(_INT, copy=False)

    def as_bool(self, integers: NativeArray) -> NativeArray:
        return integers.astype(_BOOL)

    def clip(self, x: NativeArray, low: Any = None, high: Any = None) -> NativeArray:
        if low is None or high is None:
            return np.minimum(x, high) if low is None else np.maximum(x, low)
        return np.minimum(np.maximum(x, low), high) if x.size < 1024 else x.clip(low, high)

    def exceeds_float(self, x: NativeArray) -> bool:
        """It looks at the values and not just the type, as most arrays hold small integers."""
        kind = x.dtype.kind
        if kind in "iu" and x.itemsize == 8 and x.size:
            return bool(x.max() > 2**53 or x.min() < -(2**53))
        return bool(x.itemsize > 8)

    def _subtract(self, a: NativeArray, b: NativeArray) -> NativeArray:
        return np.subtract(a, b, dtype=_FLOAT)

    def sum(self, x: NativeArray, axis: int = -1) -> NativeArray:
        if x.ndim == 1:
            if x.dtype is _FLOAT:
                return np.add.reduce(x)
            if x.dtype.kind == "b":
                return np.float64(np.count_nonzero(x))
            return np.add.reduce(self.widen(x))
        if x.ndim > 1 and axis == -1 and x.strides[-1] != x.itemsize:
            x = np.ascontiguousarray(x)  # only a contiguous axis is summed pairwise
        return np.add.reduce(x, axis, np.float64)

    def sum_of_counts(self, x: NativeArray) -> NativeArray:
        """A dot product with ones starts in half the time that a reduction takes to start."""
        return x.dot(_ONES[: len(x)]) if len(x) <= len(_ONES) else self.sum(x)

    def sum_of_products(self, a: NativeArray, b: NativeArray) -> NativeArray:
        """Dot products need no temporary, and short ones round as little as a pairwise sum."""
        if not a.dtype == b.dtype == _FLOAT:
            return super().sum_of_products(a, b)
        are_rows_by_one_row = a.ndim > 1 and a.shape[-1:] == b.shape[-1:] == (b.size,)
        if are_rows_by_one_row and b.size <= _SHORT_DOT:
            return np.vecdot(a, b)
        even = a.size // _SHORT_DOT * _SHORT_DOT
        if not (even and a.shape == b.shape == (a.size,)):
            return super().sum_of_products(a, b)
        dots = np.vecdot(a[:even].reshape(-1, _SHORT_DOT), b[:even].reshape(-1, _SHORT_DOT))
        return self.sum(dots) + self.sum(a[even:] * b[even:])

    def sum_of_logs(self, x: NativeArray) -> NativeArray:
        """A logarithm costs twenty products, and a product of 16 such values cannot underflow."""
        even = x.shape[-1] // 16 * 16
        if even >= 1024:
            products = x[..., :even].reshape(*x.shape[:-1], 16, -1).prod(axis=-2)
            total = self.sum(np.log(products)) + self.sum(np.log(x[..., even:]))
            # Each product rounds by an ulp of 1, which only a very small total would feel.
            if np.all(total < -even / 256):
                return total
        return super().sum_of_logs(x)

    def softmax_of_labels(
        self, logits: NativeArray, labels: NativeArray
    ) -> tuple[NativeArray, NativeArray]:
        if logits.ndim == 2 and labels.size and self.kind(logits) == "float":
            return softmax.of_labels(self, logits, labels)
        return super().softmax_of_labels(logits, labels)

    def is_number(self, x: NativeArray) -> NativeArray:
        if x.shape[-1] < _LONG_ROW or x.size <= BLOCK:  # a mask that fits the cache is faster
            return super().is_number(x)
        top = x.max(axis=-1, keepdims=True)  # it is NaN if any of the row is, and takes no memory
        return top == top

    def rules_out_nan(self, x: NativeArray) -> bool:
        if x.dtype.char not in "fd" or not x.size:
            return False
        # The maximum is NaN if any value is. `argmax` starts faster, but copies a read-only array.
        top = x.item(x.argmax()) if x.size < _FEW_VALUES else x.max().item()
        return bool(top == top)

    def count(self, mask: NativeArray) -> NativeArray:
        return np.int64(np.count_nonzero(mask)) if mask.ndim == 1 else mask.sum(-1)

    def sum_where(self, mask: NativeArray, values: NativeArray) -> NativeArray:
        return sum_where(mask, values)

    def masked(self, keep: NativeArray, values: NativeArray, otherwise: Any) -> NativeArray:
        return masked(keep, values, otherwise)

    def is_index(self, integers: NativeArray, count: int) -> NativeArray:
        return integers.view(_UNSIGNED) < count  # read so, a negative int64 is huge

    def all(self, mask: NativeArray) -> NativeArray:
        # For few values, looking for a zero byte is faster than any call into NumPy.
        if mask.size < _FEW_VALUES:
            return b"\0" not in mask.tobytes()
        return np.count_nonzero(mask) == mask.size

    def argmax(self, scores: NativeArray) -> NativeArray:
        if scores.itemsize <= 2:
            scores = self.working_float(scores)
        return scores.argmax(-1)

    def running_sum(self, x: NativeArray) -> NativeArray:
        if x.ndim == 1:
            return accumulate_in_place(x.astype(_FLOAT))
        return np.add.accumulate(self.widen(x), -1)

    def running_max(self, x: NativeArray) -> NativeArray:
        return np.maximum.accumulate(x, -1)

    def keys(self, scores: NativeArray) -> NativeArray:
        return -scores if scores.dtype.char in "fd" else super().keys(scores)

    def sort(self, keys: NativeArray) -> NativeArray:
        keys = keys.copy()
        if keys.ndim == 1:
            sorting.sort_in_place(keys)
        else:
            keys.sort()
        return keys

    def sort_floats(self, x: NativeArray) -> NativeArray:
        return self.sort(x)

    def sort_order(self, keys: NativeArray) -> tuple[NativeArray, NativeArray]:
        return sorting.sort_order(np.ascontiguousarray(keys))

    def least(self, keys: NativeArray, count: int) -> tuple[NativeArray, NativeArray]:
        if count > keys.shape[-1] // _SELECTS_BELOW:
            return super().least(keys, count)
        chosen = keys.argpartition(count - 1)[..., :count]
        ordered, order = self.sort_order(take(keys, chosen))
        return ordered, take(chosen, order)

    def least_values(self, keys: NativeArray, count: int) -> NativeArray:
        if count <= keys.shape[-1] // _SELECTS_BELOW:
            keys = np.partition(keys, count - 1)[..., :count]
        return super().least_values(keys, count)

    def tie_starts(self, ordered: NativeArray) -> NativeArray:
        if ordered.ndim > 1:
            return super().tie_starts(ordered)
        changes = ordered[1:] != ordered[:-1]
        if 16 * np.count_nonzero(changes) < ordered.size:  # long runs are quicker to fill whole
            firsts = np.concat([[0], changes.nonzero()[0] + 1])
            return firsts.repeat(np.diff(firsts, append=ordered.size))
        starts = np.arange(ordered.size)
        if changes.all():
            return starts
        starts[1:] *= changes
        return np.maximum.accumulate(starts, out=starts)

    def centred_ranks(self, ordered: NativeArray) -> NativeArray:
        is_long = ordered.ndim == 1 and ordered.size > BLOCK
        return sorting.centred_ranks(ordered) if is_long else super().centred_ranks(ordered)

    def tied_inversions(self, ranks: NativeArray) -> NativeArray:
        return np.float64(inversions.count(ranks))

    def ranks_among_distinct(self, keys: NativeArray) -> tuple[NativeArray, int]:
        return ranks_among_distinct(np.ascontiguousarray(keys))

    sort_classes = sweep.sort_classes
    locate = staticmethod(sweep.locate)
    runs = staticmethod(sweep.runs)

    def class_tails(
        self,
        scores: NativeArray,
        positive: NativeArray,
        weight: NativeArray | None,
        keep: NativeArray | None,
        grids: Sequence[EdgeGrid],
    ) -> list[NativeArray]:
        flat = all(x is None or x.ndim == 1 for x in (scores, positive, weight, keep))
        if not flat or scores.size < BLOCK // 2 or scores.dtype.char not in "fd":
            return super().class_tails(scores, positive, weight, keep, grids)
        sides = self.sort_classes(scores, positive, weight, keep)
        return tails.of_sorted_classes(sides, grids)

    def dots(self, a: NativeArray, b: NativeArray) -> NativeArray:
        return self.widen(np.vecdot(a, b))

    def roots(self, squares: NativeArray) -> NativeArray:
        """New memory for each step would cost several times as much as the step."""
        return np.sqrt(squares.clip(0.0, np.inf, out=squares), out=squares)

    def count_at_edges(
        self, counts: NativeArray, scores: NativeArray, keep: NativeArray | None, edges: NativeArray
    ) -> NativeArray:
        return tiles.count_at_edges(counts, scores, keep, edges)

    def count_ahead(
        self, scores: NativeArray, marks: NativeArray, depth: int
    ) -> tuple[NativeArray, NativeArray]:
        return tiles.count_ahead(self, scores, marks, depth)

    def join(self, parts: Iterable[NativeArray], size: int) -> NativeArray:
        whole, start = None, 0
        for part in parts:
            if whole is None:
                whole = np.empty((size, *part.shape[1:]), part.dtype)
            whole[start : start + len(part)] = part
            start += len(part)
        return whole

    def take(self, x: NativeArray, index: NativeArray) -> NativeArray:
        if x.ndim == index.ndim == 2 and len(index) == 1:  # the same columns of each row
            return x.take(index[0], axis=1)
        is_long = x.ndim == index.ndim == 1 and index.size > 8 * BLOCK
        return take_on_threads(x, index) if is_long else take(x, index)

    def scatter_add(self, index: NativeArray, values: NativeArray | None, size: int) -> NativeArray:
        if values is None and index.ndim == 1 and index.size <= BLOCK:
            return np.bincount(index, None, size).astype(_FLOAT)
        if index.ndim == 1 and (values is None or values.shape == index.shape):
            return self._scatter_flat(index, values, size, "add")
        return super().scatter_add(index, values, size)

    def sums_by_label(
        self, values: NativeArray, labels: NativeArray, weight: NativeArray | None, count: int
    ) -> NativeArray:
        """Labels that come in order are runs of columns, and each of those is one plain sum."""
        if values.ndim > 2 or (labels[1:] < labels[:-1]).any():
            return super().sums_by_label(values, labels, weight, count)
        starts = np.flatnonzero(np.concat([[True], labels[1:] != labels[:-1]]))
        sums = np.zeros((len(values), count))
        if starts.size > _FEW_RUNS:
            weighted = values if weight is None else values * weight
            sums[:, labels[starts]] = np.add.reduceat(weighted, starts, axis=1)
            return sums
        weight = np.ones(labels.size) if weight is None else weight
        for start, stop in pairwise([*starts, labels.size]):
            sums[:, labels[start]] = values[:, start:stop] @ weight[start:stop]
        return sums

    def _scatter_flat(
        self, index: NativeArray, values: NativeArray | None, size: int, how: str
    ) -> NativeArray:
        def scatter(rows: slice) -> NativeArray:
            some = None if values is None else self.widen(values[rows])
            if how == "add":
                return np.bincount(index[rows], some, size).astype(np.float64, copy=False)
            largest = np.full(size, -np.inf)
            np.maximum.at(largest, index[rows], np.asarray(some))
            return largest

        # The parts follow the sizes alone, so that the result does not depend on the threads.
        step = max(16 * BLOCK, 8 * size)
        if index.size <= step:
            return scatter(slice(None))
        return reduce(getattr(np, how), map_in_order(scatter, blocks_of(index.size, step)))

    def count_up_to(self, rising: NativeArray, values: NativeArray) -> NativeArray:
        are_floats = rising.dtype == values.dtype == _FLOAT
        if are_floats and rising.ndim == values.ndim == 1 and _is_worth_a_table(rising, values):
            return sorting.count_up_to(rising, values)
        return super().count_up_to(rising, values)

    def step_finder(self, edges: NativeArray, rows: int) -> steps.StepFinder:
        search = super().step_finder(edges, rows)
        is_worth_a_table = edges.ndim == 1 and edges.size <= steps.MOST_EDGES and rows >= BLOCK
        return steps.tabulated(edges, rows, search) if is_worth_a_table else search

    def true_places(self, mask: NativeArray) -> NativeArray:
        return mask.nonzero()[0]

    def compress(self, mask: NativeArray, *arrays: NativeArray) -> list[NativeArray]:
        index = mask.nonzero()[0]
        return [x.take(index, axis=-1) for x in arrays]

    def random_index(self, seed: int, count: int, size: int) -> NativeArray:
        uniform: NativeArray = self.random_uniform(seed, (size,))
        return np.multiply(uniform, count, out=uniform).astype(np.int16)


HOST = NumPy()  # it has no state, so every call on the host shares it
