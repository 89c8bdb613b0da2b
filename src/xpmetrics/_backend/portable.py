"""Every primitive, written against the Array API standard alone.

The tuned backends override these methods and must give the same answers. Unless it says
otherwise, a primitive works along the last axis, keeps shapes static and does not wait for the
device.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend.runner import Runner
from xpmetrics._backend.standard import Array, Namespace, NativeArray

Kind: TypeAlias = Literal["bool", "integer", "float", "other"]

# The types of NumPy arrays that any backend takes as they are, with nothing to convert or refuse.
PLAIN_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))
_FEW_LABELS = 64  # up to here, a product with their indicators is quicker than a scatter
PLATFORMS_WITHOUT_FLOAT64 = ("tpu", "metal")  # as JAX names them
NO_FLOAT64 = "this device has no float64, which exact metrics need: {}"


class NumberType(NamedTuple):
    """What a plan may know of an array's type, in the same terms for every library."""

    kind: Kind
    epsilon: float  # see `Backend.epsilon`
    is_signed_integer: bool
    integer_bits: int  # 0 for the other kinds


_NUMBER_TYPES: dict[tuple[type, Any], NumberType] = {}  # by the backend's class and the dtype


class Runs(NamedTuple):
    """Stretches of equal keys in a sorted array. A tie may be cut into several."""

    keys: Array
    bounds: Array  # where each starts, and where the last stops
    ties: Callable[[], tuple[Array, Array]]  # the extent of the whole tie that each belongs to


class EdgeGrid(NamedTuple):
    """The rising edges of some bins. An even grid has edge `i` at `(first + i) * step`."""

    edges: Array
    step: Array | None = None  # a power of two, or None if the grid is not even
    first: Array | None = None  # a whole number, or None likewise


class Backend:
    """An array namespace, a device, and the primitives on them. `runner` runs work with them."""

    runner_type: ClassVar[type[Runner]] = Runner
    result_float: Any = np.float64  # the type that the caller gets

    def __init__(self, xp: Any, device: Any) -> None:
        self.xp: Namespace = xp
        self.device = device
        self.float = xp.float64
        self.int = xp.int64

    @property
    def runner(self) -> Runner:
        # Made anew each time: a cycle of references would keep a device's arrays alive.
        return self.runner_type(self)

    @property
    def users_xp(self) -> Any:
        """`xp` for a user's own functions, which may call any part of the standard."""
        return self.xp

    # Moving and making

    def hand_out(self, tree: Any) -> Any:
        """Return the arrays in the caller's library, to be kept or given to the user's code.

        `Runner.run` does this for the result of its work. Arrays that leave in another way need it.
        """
        return tree

    def stored(self, tree: Any) -> Any:
        """Return `tree`, with its arrays computed if this backend puts work off.

        Use it for arrays that are read many times, or whose inputs should be freed.
        """
        return tree

    def export(self, x: Array) -> Array:
        """One array of a result, as the caller should see it."""
        return x

    def owns(self, value: Any) -> bool:
        """Whether `value` is an array of this backend's library."""
        return isinstance(value, type(self.full((), 0)))

    def asarray(self, value: Any) -> Array:
        """Return an array of this library on this device, from one of its own or from the host."""
        if not self.owns(value):
            return self.xp.asarray(np.array(value, order="C"), device=self.device)
        if value.device != self.device:
            return self.xp.asarray(value, device=self.device)
        array: Array = value
        return array

    def to_host(self, x: Array) -> NativeArray:
        """Return `x` as a NumPy array. It waits, so use it for results and messages, not data."""
        on_default_device: NativeArray = self.xp.asarray(0)
        moved: NativeArray = self.xp.asarray(x, device=on_default_device.device)
        return np.from_dlpack(moved)

    def read_flags(self, flags: Sequence[Array]) -> list[bool]:
        """Whether each of up to 62 boolean arrays holds a true value, in one wait."""
        xp = self.xp
        bits = xp.stack([xp.astype(xp.any(flag), self.int) for flag in flags])
        packed = int(xp.sum(bits << self.arange(len(flags))))
        return [bool((packed >> place) & 1) for place in range(len(flags))]

    def read_pair(self, a: Array, b: Array) -> tuple[int, int]:
        """Return two integer scalars as Python's integers, in one wait unless they are huge."""
        # Moved up by 2**30, each takes 31 bits, so both fit in one int64. -1 says that they do not.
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

    def number_type(self, x: Array) -> NumberType:
        key = type(self), x.dtype
        if (found := _NUMBER_TYPES.get(key)) is None:
            kind = self.kind(x)
            is_signed, bits = False, 0
            if kind == "integer":
                limits = self.xp.iinfo(x.dtype)
                is_signed, bits = bool(limits.min < 0), int(limits.bits)
            found = _NUMBER_TYPES[key] = NumberType(kind, self.epsilon(x), is_signed, bits)
        return found

    def widen(self, x: Array) -> Array:
        """Return `x` in the widest float, which is float64 except in JAX's pass for derivatives."""
        return self.xp.astype(x, self.float, copy=False)

    def exceeds_float(self, x: Array) -> bool:
        """Whether the type of `x` has values that `widen` rounds."""
        if self.kind(x) == "integer":
            return bool(self.xp.iinfo(x.dtype).bits == 64)
        return self.epsilon(x) < 2.0**-52

    def rounding(self, x: Array) -> Array:
        """What `widen` drops from each element, for a type that `exceeds_float`."""
        if self.kind(x) == "float":
            return self.xp.where(self.xp.isfinite(x), x - self.widen(x), 0.0)
        low = x & 2047  # the lowest 11 bits; float64 holds the other 53 exactly
        return (self.widen(x - low) - self.widen(x)) + self.widen(low)

    def in_one_type(self, arrays: Sequence[Array]) -> list[Array]:
        """Return the arrays in a common type in which distinct values stay distinct.

        If 64-bit integers meet another kind of type, it may wait to check their values, and raises
        `ValueError` if one would be rounded.
        """
        xp = self.xp
        if all(x.dtype == arrays[0].dtype for x in arrays):
            return list(arrays)
        if all(self.kind(x) != "float" and x.dtype != xp.uint64 for x in arrays):
            return list(map(self.as_int, arrays))
        wide = [x for x in arrays if self.exceeds_float(x)]
        long_floats = [x.dtype for x in wide if self.kind(x) == "float"]
        if long_floats:
            return [xp.astype(x, long_floats[0]) for x in arrays]
        if self.runner.can_read and any(xp.any(self.rounding(x) != 0) for x in wide):
            raise ValueError(
                "integers past 2**53 cannot be joined to values of another type without being "
                "rounded: give them all in one type"
            )
        return list(map(self.widen, arrays))

    def working_float(self, x: Array) -> Array:
        """Floats of up to 32 bits as float32, and all else in the widest float."""
        is_narrow = self.epsilon(x) > 2.0**-52
        return self.xp.astype(x, self.xp.float32, copy=False) if is_narrow else self.widen(x)

    def comparable(self, x: Array) -> Array:
        """The floats `x`, in a type whose comparisons tell a denormal from 0."""
        return x

    def rounded_to_float32(self, x: Array) -> Array:
        """`x` rounded to float32, but in the widest float."""
        return self.widen(self.xp.astype(x, self.xp.float32))

    def as_int(self, x: Array) -> Array:
        return self.xp.astype(x, self.int, copy=False)

    # Arithmetic

    def clip(
        self, x: Array, low: Array | float | None = None, high: Array | float | None = None
    ) -> Array:
        """Clip to scalar limits. NaN stays NaN."""
        if low is not None:
            x = self.xp.where(x < low, low, x)
        return x if high is None else self.xp.where(x > high, high, x)

    def masked(self, keep: Array, values: Array, otherwise: Array | float) -> Array:
        """`values` where `keep` holds, and elsewhere a number that their type can hold."""
        return self.xp.where(keep, values, otherwise)

    def at_most(self, counts: Array, most: Array) -> Array:
        """Return the smaller of each integer count and the scalar `most`, in the widest float."""
        return self.widen(self.clip(counts, None, most))

    def difference(self, a: Array, b: Array) -> Array:
        """Return `a - b` in the widest float, keeping the digits that widening each would drop."""
        found = self._subtract(a, b)
        if self.exceeds_float(a):
            found = found + self.rounding(a)
        if self.exceeds_float(b):
            found = found - self.rounding(b)
        return self.widen(found)

    def _subtract(self, a: Array, b: Array) -> Array:
        """The plain difference of the widened operands, which a library may do in one pass."""
        return self.widen(a) - self.widen(b)

    def divide(self, a: Array | float, b: Array | float) -> Array:
        """Return `a / b` rounded once, so that `x / x` is exactly 1."""
        return a / b  # type: ignore[return-value]  # at least one of the two is an array

    def rescaling(self, total: Array) -> Array:
        """The power of two that brings `total` near 1, so that products of weights stay finite."""
        return 2.0 ** -self.xp.floor(self.xp.log2(self.clip(total, 2.0**-1000)))

    def sum(self, x: Array, axis: int = -1) -> Array:
        """A sum in the widest float. Booleans are counted."""
        return self.xp.sum(self.widen(x), axis=axis)

    def sum_in_type(self, x: Array) -> Array:
        """A sum that need be no more exact than the floats of `x`, given in the widest float."""
        return self.sum(x)

    def sum_of_products(self, a: Array, b: Array) -> Array:
        return self.sum(a * b)

    def mean(self, x: Array) -> Array:
        return self.divide(self.sum(x), x.shape[-1])

    def sum_of_logs(self, x: Array) -> Array:
        """Return the sum of the logarithms of `x`, whose values must lie from 2**-52 to 1."""
        return self.sum(self.xp.log(x))

    def subtract_logits(self, logits: Array, amount: Array) -> Array:
        """Return `logits - amount`, but 0 in place of NaN where both are the same infinity.

        So the top logit of a row is 0 below itself even if it is infinite.
        """
        return self.xp.where(self.xp.isinf(amount) & (logits == amount), 0.0, logits - amount)

    def softmax_shift(self, top: Array) -> Array:
        """What to subtract from a row of logits whose largest is `top`, to keep `exp` in range.

        It is a whole number, and 0 for most rows, so the logits that matter are not rounded. It
        leaves the top within 33 of 0. float32 reaches exp(88), which leaves room to sum the row,
        and for rivals far below the top.
        """
        return self.xp.floor(self.xp.where(top < -32, top, self.clip(top - 32, 0.0)))

    def softmax_of_labels(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        """The two parts of a log-sum-exp, for a row's own column and for all the others.

        For logits `(..., classes)` and column numbers `(...)`, both are `(...)`, in the widest
        float: the own logit less the top one, and the sum of exp(logit - top) over the others.
        """
        is_own = labels[..., None] == self.arange(logits.shape[-1])
        top, rivals = self.softmax_rivals(logits, is_own)
        return self.subtract_logits(self.widen(self.take(logits, labels[..., None])), top)[
            ..., 0
        ], rivals

    def softmax_rivals(self, logits: Array, is_own: Array) -> tuple[Array, Array]:
        """Return each row's top logit, and its sum of exp(logit - top) where `is_own` is false.

        For logits `(..., classes)`, the results are `(..., 1)` and `(...)`, in the widest float.
        The exponentials are taken in the logits' `working_float`.
        """
        xp = self.xp
        top = self.working_float(xp.max(logits, axis=-1, keepdims=True))
        shift = self.softmax_shift(top)
        powers = xp.exp(self.subtract_logits(self.working_float(logits), shift))
        top, shift = self.widen(top), self.widen(shift)
        rivals = self.sum_in_type(xp.where(is_own, 0.0, powers))
        # exp(logit - top) = exp(logit - shift) * exp(-(top - shift))
        return top, rivals * xp.exp(-self.subtract_logits(top, shift))[..., 0]

    def count(self, mask: Array) -> Array:
        """Return the number of true values along the last axis, as integers."""
        return self.xp.sum(self.as_int(mask), axis=-1)

    def sum_where(self, mask: Array, values: Array) -> Array:
        """Return the sum of a vector of finite float64 `values` where `mask` is true."""
        return self.sum(self.xp.where(mask, values, 0.0))

    def is_number(self, x: Array) -> Array:
        """False at NaN. The last axis may have been reduced, with `all`, to a length of 1."""
        return x == x

    def is_index(self, integers: Array, count: int) -> Array:
        """Whether each of the int64 lies in `0..count-1`."""
        return (integers >= 0) & (integers < count)

    def all(self, mask: Array) -> Array:
        return self.xp.all(mask)

    def argmin(self, x: Array) -> Array:
        """Return the index of the first least element. NaN gives any valid index."""
        return self.xp.argmin(x, axis=-1)

    def minimum_and_place(self, x: Array) -> tuple[Array, Array]:
        """Return the least of the floats `(..., n)` and its `argmin`, both `(...)`."""
        place = self.argmin(x)
        return self.pick(x, place), place

    def argmax(self, scores: Array) -> Array:
        """Return the index of the first largest score, of any type. NaN gives any valid index."""
        return self.argmin(self.keys(scores))

    def running_sum(self, x: Array) -> Array:
        """Return the cumulative sum in the widest float. On a device it can step back by an ulp."""
        return self.xp.cumulative_sum(self.widen(x), axis=-1)

    def running_max(self, x: Array) -> Array:
        """Return the cumulative maximum, which the standard lacks.

        The maxima of neighbouring pairs are scanned first, which gives the result at each odd
        place. The even places follow from those. Each level of the recursion reads half of what the
        one before it did.
        """
        xp = self.xp
        *lead, size = x.shape
        if size < 2:
            return x
        x = xp.concat([x, x[..., -1:]], axis=-1) if size % 2 else x
        second = self.running_max(xp.maximum(x[..., ::2], x[..., 1::2]))
        first = xp.maximum(x[..., ::2], xp.concat([x[..., :1], second[..., :-1]], axis=-1))
        return xp.reshape(xp.stack([first, second], axis=-1), (*lead, x.shape[-1]))[..., :size]

    def flag_counter(self, flags: Array) -> Callable[[Array], Array]:
        """A function that counts the true `flags`, of shape `(..., rows)`, before given places.

        The places run from 0 to `rows`, and broadcast as in `take`. The counts are floats.
        """
        counts = self.running_sum(self.prepend(False, flags))
        return lambda places: self.take(counts, places)

    def last_stops(self, ends: Array) -> Array:
        """Return for each row the place after the last true one of `ends` so far, or 0 if none.

        For example, `ends` of `[False, True, False, True]` give `[0, 2, 2, 4]`.
        """
        return self.running_max(self.xp.where(ends, self.arange(ends.shape[-1]) + 1, 0))

    def class_sums(self, weight: Array, positive: Array, ends: Array) -> tuple[Array, Array]:
        """For each row, the positive and the negative weight before its stop in `last_stops(ends)`.

        The weights are finite, not negative, and in the widest float. The sums never step back,
        even on a device whose `running_sum` does.
        """
        # The sums are zeroed except at the ends. A running maximum carries each to the next end.
        share, at_ends = self.widen(positive), self.widen(ends)
        tp, fp = (
            self.running_max(self.running_sum(weight * own) * at_ends)
            for own in (share, 1.0 - share)
        )
        return tp, fp

    def prepend(self, value: Any, x: Array) -> Array:
        """Return `x`, of shape `(..., n)`, with a scalar before each slice: `(..., n + 1)`."""
        return self.xp.concat([self.full((*x.shape[:-1], 1), value, x.dtype), x], axis=-1)

    def append(self, x: Array, value: Any) -> Array:
        return self.xp.concat([x, self.full((*x.shape[:-1], 1), value, x.dtype)], axis=-1)

    def join(self, parts: Iterable[Array], size: int) -> Array:
        """Concatenate `parts` along the first axis. Their lengths there add up to `size`."""
        return self.xp.concat(list(map(self.stored, parts)))

    # Order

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

    def sort_classes(
        self, scores: Array, positive: Array, weight: Array | None, keep: Array | None
    ) -> list[tuple[Array, Array, Array | None]]:
        """Sort the positive and the negative rows apart. All the arguments are `(rows,)`.

        For the positives and then the negatives, it returns the sorted keys, the number of rows,
        and the cumulative weights. Those start at 0, and are None if `weight` is None. `keep` is
        read only if there are no weights: otherwise a row is left out by a weight of 0.

        Keys past the count are padding. Before it there may be rows of the other class, with no
        weight. Padding both classes to full length costs less than a wait for their sizes.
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

    def step_finder(self, edges: Array, rows: int) -> Callable[[Array], Array]:
        """A function that gives each of some scores, `(..., m)`, its step among falling `edges`.

        Step `2 * i + 1` is for a score on edge `i`, and `2 * i` for one between that and the edge
        before. Of equal edges the last counts. A score beyond the edges counts as on the nearest.
        The edges are `(..., n)`, in the widest float. About `rows` scores will be asked in all.
        The steps' type may be as narrow as int16.
        """
        rising, last = -edges, 2 * edges.shape[-1] - 1

        def steps_of(scores: Array) -> Array:
            shape = (*edges.shape[:-1], scores.shape[-1])
            negated = self.xp.broadcast_to(-self.widen(scores), shape)
            edge = self.clip(self.count_up_to(rising, negated) - 1, 0)  # the last at or above it
            is_below = self.take(rising, edge) < negated
            return self.clip(2 * edge + 1 + self.as_int(is_below), None, last)

        return steps_of

    def runs(self, keys: Array, start: int, stop: int) -> Runs:
        """Cover the sorted `keys[start:stop]` with runs. With static shapes, each row is one run.

        Runs in the padding of `sort_classes` add no weight, and a reduction may leave them out.
        """
        part = keys[start:stop]
        bounds = self.xp.arange(start, stop + 1, dtype=self.int, device=self.device)
        return Runs(part, bounds, lambda: self.locate(keys, part))

    def edges_up_to(self, grid: EdgeGrid, scores: Array) -> Array:
        """How many of the edges are at most each of the scores, which are in the widest float.

        NaN gives any count from 0 to that of all the edges.
        """
        found = self.xp.searchsorted(grid.edges, self.xp.reshape(scores, (-1,)), side="right")
        return self.xp.reshape(self.as_int(found), scores.shape)

    def class_tails(
        self,
        scores: Array,
        positive: Array,
        weight: Array | None,
        keep: Array | None,
        grids: Sequence[EdgeGrid],
    ) -> list[Array]:
        """For each grid, return the weight of each class from each edge up: `(..., 2, edges, 2)`.

        The rows are `(..., rows)`. The last three axes of a result are: positives, then negatives;
        the edges; scores at or above the edge, then those strictly above it.
        """
        xp = self.xp
        tails = []
        weight = keep if weight is None else weight
        rounding = self.rounding(scores) if self.exceeds_float(scores) else None
        scores = self.widen(scores)
        for grid in grids:
            size = grid.edges.shape[0]
            above = self.edges_up_to(grid, scores)
            on_edge = self.take(grid.edges, self.clip(above - 1, 0)) == scores
            # A class has 2 * size + 1 cells: below all the edges, then on and above each in turn.
            cell = 2 * above - self.as_int(on_edge) + self.as_int(~positive) * (2 * size + 1)
            if rounding is not None:  # a score that is rounded onto an edge lies beside it
                cell = cell + xp.where(on_edge, self.as_int(xp.sign(rounding)), 0)
            cells = self.scatter_add(cell, weight, 4 * size + 2)
            cells = xp.reshape(cells, (*cells.shape[:-1], 2, 2 * size + 1))[..., 1:]
            summed = xp.flip(self.running_sum(xp.flip(cells, axis=-1)), axis=-1)
            tails.append(xp.reshape(summed, (*summed.shape[:-1], size, 2)))
        return tails

    # Tiles of scores

    def products(self, a: Array, b: Array) -> Array:
        """Return the dot product of each row of `a` `(m, d)` with each of `b` `(n, d)`: `(m, n)`.

        It uses the full precision of their type, whatever the library's settings for speed. Any
        leading axes broadcast.
        """
        return a @ self.xp.matrix_transpose(b)

    def dots(self, a: Array, b: Array) -> Array:
        """Return the dot products of matching rows of `a` and `b`, `(n, d)` each, as `(n,)`.

        They are as exact as the type of the rows, but are given in the widest float.
        """
        return self.sum_in_type(a * b)

    def roots(self, squares: Array) -> Array:
        """The square roots, with 0 for a square that rounding took below 0. May overwrite them."""
        return self.xp.sqrt(self.clip(squares, 0.0))

    def count_at_edges(
        self, counts: Array, scores: Array, keep: Array | None, edges: Array
    ) -> Array:
        """Return `counts`, of shape `(2 * edges,)`, with the kept scores added to it.

        The `edges` are rising sort keys. Cell `2 * i` counts the keys strictly between edge `i` and
        the one before it, and cell `2 * i + 1` those equal to edge `i`. Keys past the last edge are
        not counted. `counts` and `scores` may be overwritten.
        """
        cells = self._cells(scores, keep, edges)
        return counts + self.as_int(self.scatter_add(cells, None, counts.shape[0] + 1)[:-1])

    def _cells(self, scores: Array, keep: Array | None, edges: Array) -> Array:
        """Each score's cell in `count_at_edges`, flattened: `2 * edges` if it has none."""
        xp, count = self.xp, edges.shape[0]
        keys = xp.reshape(self.keys(scores), (-1,))
        at = self.as_int(xp.searchsorted(edges, keys))
        cells = 2 * at + self.as_int(self.take(edges, self.clip(at, None, count - 1)) == keys)
        return cells if keep is None else xp.where(xp.reshape(keep, (-1,)), cells, 2 * count)

    def count_ahead(self, scores: Array, marks: Array, depth: int) -> tuple[Array, Array]:
        """Count the scores of each row that lie above, and at or above, each of its marks.

        `scores` is `(rows, width)`. `marks` is `(rows, count)`, like both results, and holds rising
        sort keys. A count of `depth` or more may be given as any number from `depth` on. A mark of
        `last_key` is padding, and its counts mean nothing.
        """
        xp = self.xp
        keys = self.keys(scores)
        count = marks.shape[-1]
        passed = self.count_up_to(marks, keys)
        is_on = self.take(marks, self.clip(passed - 1, 0)) == keys
        # Most scores lie below every mark. They are left out, as they would crowd into one cell.
        matters = keys <= xp.max(
            xp.where(marks == self.last_key(marks), marks[:, :1], marks), axis=-1, keepdims=True
        )
        # Cell 2 * i holds the keys between marks i - 1 and i, and cell 2 * i + 1 those on mark i.
        # Of equal marks, the last gets the keys that are on them.
        cells = self.scatter_add(2 * passed - self.as_int(is_on), matters, 2 * count + 1)
        ahead = self.as_int(self.running_sum(cells))
        _, stop = self.tie_extents(marks)
        return self.take(ahead, 2 * stop - 2), self.take(ahead, 2 * stop - 1)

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
        """Return one element of each slice: `x` is `(..., n)`, and `index` is `(...)`."""
        return self.take(x, index[..., None])[..., 0]

    def scatter_add(self, index: Array, values: Array | None, size: int) -> Array:
        """The float sum of `values`, or the row count, for each index in `0..size-1`.

        Booleans are counted, which is faster than adding floats on an accelerator.
        """
        return self._scatter(index, values, size, "add")

    def sums_by_label(
        self, values: Array, labels: Array, weight: Array | None, count: int
    ) -> Array:
        """Add up the columns of `values`, `(..., m, n)`, by their labels: `(..., m, count)`.

        `labels` and `weight` are `(..., n)`. The values are finite and in the widest float.
        """
        labels = labels[..., None, :]
        if count > _FEW_LABELS:
            weighted = values if weight is None else values * weight[..., None, :]
            return self.scatter_add(labels, weighted, count)
        each = self.xp.reshape(self.arange(count), (*[1] * (labels.ndim - 2), count, 1))
        members = self.widen(labels == each)
        return self.products(values, members if weight is None else members * weight[..., None, :])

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

    def compress(self, mask: Array, *arrays: Array) -> list[Array]:
        """The elements where the 1-D `mask` is true. Waits."""
        # The k-th true element is at the first place where the running count reaches k.
        ranks = self.running_sum(mask)
        wanted = self.widen(self.arange(int(self.count(mask))) + 1)
        index = self.xp.searchsorted(ranks, wanted)
        return [self.xp.take(x, index, axis=x.ndim - 1) for x in arrays]

    def true_places(self, mask: Array) -> Array:
        """The indices at which the 1-D `mask` is true. Waits."""
        return self.compress(mask, self.arange(mask.shape[0]))[0]

    def distinct(self, x: Array) -> Array:
        """The sorted distinct values of a 1-D array without NaN. Waits."""
        x = self.sort(x)
        return self.compress(self.prepend(True, x[1:] != x[:-1]), x)[0] if x.shape[0] else x

    def ranks_among_distinct(self, keys: Array) -> tuple[Array, int]:
        """The place of each of a vector's keys among the distinct ones, and their number. Waits."""
        distinct = self.distinct(keys)
        return self.as_int(self.xp.searchsorted(distinct, keys)), distinct.shape[0]

    def random_uniform(self, seed: int, shape: tuple[int, ...]) -> Array:
        """Uniform floats in `[0, 1)`. The standard has no generator, so the host draws."""
        return self.asarray(np.random.default_rng(seed).random(shape))

    def random_integers(self, seed: int, high: Array, shape: tuple[int, ...]) -> Array:
        """Uniform integers in `[0, high)`."""
        return self.as_int(self.random_uniform(seed, shape) * self.widen(high))

    def random_index(self, seed: int, count: int, size: int) -> Array:
        """`size` uniform integers below `count`, which is at most 4,096.

        Their type may be as narrow as int16, but the primitives take it as an index.
        """
        return self.random_integers(seed, self.full((), count, self.int), (size,))
