"""The primitives of order: keys, sorts, ties, searches, and scatters, which here take a sort."""

import math
from typing import Any

import numpy as np

from xpmetrics._backend.portable.basics import Basics
from xpmetrics._backend.standard import Array, NativeArray


class Sorting(Basics):
    """A sort is of `keys`, which rise as the scores fall, so the highest score comes first."""

    # Keys

    def keys(self, scores: Array) -> Array:
        """Sort keys: they rise as scores fall, and are equal just where the scores are."""
        xp, kind = self.xp, self.kind(scores)
        if kind == "float":
            return -(xp.astype(scores, xp.float32) if self.epsilon(scores) > 1e-6 else scores)
        # For integers, ~x is -x - 1: it reverses the order, and cannot overflow as -x can.
        if scores.dtype == xp.uint64:
            # Flipping the top bit turns the order of unsigned integers into that of signed ones.
            return ~(xp.astype(scores, xp.int64) ^ -(1 << 63))
        narrow = kind == "bool" or xp.iinfo(scores.dtype).max < 1 << 31
        return ~xp.astype(scores, xp.int32 if narrow else xp.int64, copy=False)

    def scores(self, keys: Array, dtype: Any) -> Array:
        """The inverse of `keys` for scores of `dtype`, in the widest float."""
        if self.kind(keys) == "float":
            return 0.0 - self.widen(keys)  # unlike negation, this never gives -0.0
        if dtype == self.xp.uint64:
            wrapped = ~keys ^ -(1 << 63)
            return self.xp.where(wrapped < 0, self.widen(~keys) + 2.0**63, self.widen(wrapped))
        return self.widen(~keys)

    def scores_on_host(self, keys: Array, float_type: Any) -> NativeArray:
        """Return the scores of a few keys in NumPy, exactly. It waits.

        `float_type` is the type that the scores had: float32 or float64.
        """
        return 0 - self.to_host(keys)

    def last_key(self, keys: Array) -> Any:
        """Return the greatest key of this type. It sorts last, and so serves as padding."""
        return math.inf if self.kind(keys) == "float" else int(self.xp.iinfo(keys.dtype).max)

    def argmax(self, scores: Array) -> Array:
        """Return the index of the first largest score, of any type. NaN gives any valid index."""
        return self.argmin(self.keys(scores))

    # Sorts

    def sort(self, keys: Array) -> Array:
        return self.xp.sort(keys, axis=-1, stable=False)

    def sort_floats(self, x: Array) -> Array:
        """Sort values of the widest float along the last axis, from the least up."""
        # Keys put the greatest first, so they are those of the negated values.
        return -self.scores(self.sort(self.keys(-x)), x.dtype)

    def sort_order(self, keys: Array) -> tuple[Array, Array]:
        """The sorted keys and the position that each came from. Ties are in any order."""
        order = self.xp.argsort(keys, axis=-1, stable=False)
        return self.take(keys, order), order

    def least(self, keys: Array, count: int) -> tuple[Array, Array]:
        """Return the first `count` elements of each result of `sort_order`."""
        keys, order = self.sort_order(keys)
        return keys[..., :count], order[..., :count]

    def least_values(self, keys: Array, count: int) -> Array:
        """Return the first `count` elements of `sort`."""
        return self.sort(keys)[..., :count]

    def sort_flagged(self, keys: Array, flags: Array) -> tuple[Array, Array]:
        """The sorted keys, and a boolean per key carried along."""
        keys, order = self.sort_order(keys)
        return keys, self.take(flags, order)

    # Ties and ranks

    def tie_starts(self, ordered: Array) -> Array:
        """For each element of a sorted array, where its run of equal ones starts."""
        is_first = self.prepend(True, ordered[..., 1:] != ordered[..., :-1])
        return self.running_max(self.xp.where(is_first, self.arange(ordered.shape[-1]), 0))

    def tie_extents(self, ordered: Array) -> tuple[Array, Array]:
        """For each element of a sorted array, where its run of equal ones starts and stops."""
        xp, size = self.xp, ordered.shape[-1]
        changes, place = ordered[..., 1:] != ordered[..., :-1], self.arange(size)
        first, from_end = (
            self.running_max(xp.where(self.prepend(True, each), place, 0))
            for each in (changes, xp.flip(changes, axis=-1))
        )
        return first, size - xp.flip(from_end, axis=-1)

    def centred_ranks(self, ordered: Array) -> Array:
        """For each element of a sorted array: how many are less, minus how many are greater."""
        first, stop = self.tie_extents(ordered)
        return self.widen(first + stop - ordered.shape[-1])

    def distinct(self, x: Array) -> Array:
        """The sorted distinct values of a 1-D array without NaN. Waits."""
        x = self.sort(x)
        return self.compress(self.prepend(True, x[1:] != x[:-1]), x)[0] if x.shape[0] else x

    def ranks_among_distinct(self, keys: Array) -> tuple[Array, int]:
        """The place of each of a vector's keys among the distinct ones, and their number. Waits."""
        distinct = self.distinct(keys)
        return self.as_int(self.xp.searchsorted(distinct, keys)), distinct.shape[0]

    def inversions(self, permutation: Array, first: Array | None, second: Array | None) -> Array:
        """The weight of the pairs in which the greater value comes first, `(...)`, as a float.

        Each slice of `permutation`, `(..., n)`, holds the numbers 0..n-1. A pair weighs `first` of
        its first element times `second` of the other. Both are `(..., n)`, or None for ones.

        Each round takes one bit of the values, from the top. The values that agree in the higher
        bits lie together in their old order. Within such a group, each value with the bit set makes
        an inversion with each later one without it. Then the group is partitioned by that bit.
        """
        xp, size = self.xp, permutation.shape[-1]
        place, levels = self.arange(size), (size - 1).bit_length()
        # The weights are put in the order of the values, by which each round looks them up.
        first, second = (
            None if x is None else self.scatter_add(permutation, x, size) for x in (first, second)
        )

        def before_in_group(amounts: Array, start: Array) -> Array:
            before = self.running_sum(self.prepend(0.0, amounts[..., :-1]))
            return before - self.take(before, xp.broadcast_to(start, before.shape))

        def partitioned(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            bit, values, total = state
            is_high, start = (values & bit) != 0, place & -(2 * bit)
            highs = heavy = before_in_group(self.widen(is_high), start)
            if first is not None:
                heavy = before_in_group(self.take(first, values) * self.widen(is_high), start)
            passed = heavy * self.widen(~is_high)
            total = total + self.sum(
                passed if second is None else passed * self.take(second, values)
            )
            moved = xp.where(is_high, start + bit + self.as_int(highs), place - self.as_int(highs))
            values = self.as_int(self.scatter_add(moved, self.widen(values), size))
            return self.stored((bit // 2, values, total))  # type: ignore[no-any-return]

        lead = np.broadcast_shapes(
            *(x.shape[:-1] for x in (permutation, first, second) if x is not None)
        )
        state = self.full((), (1 << levels) // 2, self.int), permutation, self.full(lead, 0.0)
        if levels:
            state = self.runner.repeat(partitioned, state, levels, may_settle=False)
        return state[2]

    def tied_inversions(self, ranks: Array) -> Array:
        """The unweighted `inversions` of `ranks_among_distinct`. Equal ranks make none."""
        return self.inversions(self.as_int(self.xp.argsort(ranks, stable=True)), None, None)

    # Searches

    def locate(self, keys: Array, needles: Array) -> tuple[Array, Array]:
        """How many of the sorted 1-D `keys` lie before, and up to, each of the sorted `needles`.

        Both have one type, a signed integer or a float.
        """
        search = self.xp.searchsorted
        return search(keys, needles, side="left"), search(keys, needles, side="right")

    def count_up_to(self, rising: Array, values: Array) -> Array:
        """Count the `rising` elements `(..., n)` that are at most each of the `values` `(..., m)`.

        The result is `(..., m)`. It is `searchsorted` from the right, slice by slice.
        """
        xp, count = self.xp, rising.shape[-1]
        if math.prod(rising.shape) == count:
            flat = xp.searchsorted(*(xp.reshape(x, (-1,)) for x in (rising, values)), side="right")
            return xp.reshape(self.as_int(flat), values.shape)
        found = self.full((1,) * values.ndim, 0, self.int)
        # The standard's search has no batch axes. So this bisects, one bit of the count at a time.
        for bit in reversed(range(count.bit_length())):
            tried = self.clip(found + (1 << bit), None, count)
            found = xp.where(self.take(rising, tried - 1) <= values, tried, found)
        return found

    # Scatters

    def scatter_add(self, index: Array, values: Array | None, size: int) -> Array:
        """The float sum of `values`, or the row count, for each index in `0..size-1`.

        Booleans are counted, which is faster than adding floats on an accelerator.
        """
        return self._scatter(index, values, size, "add")

    def scatter_max(self, index: Array, values: Array, size: int) -> Array:
        """The largest of the float `values` for each index, or -inf."""
        return self._scatter(index, self.widen(values), size, "maximum")

    def _scatter(self, index: Array, values: Array | None, size: int, how: str) -> Array:
        """Reduce `(..., rows)` into `(..., size)` by index. `how` is "add" or "maximum".

        Each slice gets its own range of cells, so that one flat scatter serves them all.
        """
        xp = self.xp
        if values is not None and values.shape != index.shape:
            index, values = xp.broadcast_arrays(index, values)
        lead = tuple(index.shape[:-1])
        slices = math.prod(lead)
        if slices != 1:
            index = index + xp.reshape(self.arange(slices) * size, (*lead, 1))
        flat = None if values is None else xp.reshape(values, (-1,))
        reduced = self._scatter_flat(xp.reshape(index, (-1,)), flat, slices * size, how)
        return xp.reshape(reduced, (*lead, size))

    def _scatter_flat(self, index: Array, values: Array | None, size: int, how: str) -> Array:
        """`_scatter` for vectors. The standard has no scatter, so this one sorts by index."""
        xp = self.xp
        index, order = self.sort_order(index)
        first, stop = self.locate(index, self.arange(size))
        if values is None or not index.shape[0]:
            return self.widen(stop - first)
        # A scan within each run, not a difference of running sums, so that neither rounding
        # error nor NaN leaks from one index to the next.
        values = self.take(self.widen(values), order)
        reach = 1
        while reach < index.shape[0]:
            joined = getattr(xp, how)(values[reach:], values[:-reach])
            joined = xp.where(index[reach:] == index[:-reach], joined, values[reach:])
            values = xp.concat([values[:reach], joined])
            reach *= 2
        nothing = 0.0 if how == "add" else -math.inf
        return xp.where(stop > first, self.take(values, self.clip(stop - 1, 0)), nothing)
