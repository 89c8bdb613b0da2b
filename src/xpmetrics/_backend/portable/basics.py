"""The primitives that all others stand on: making arrays, their types, arithmetic and indexing."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend.runner import Runner
from xpmetrics._backend.standard import Array, Namespace, NativeArray

Kind: TypeAlias = Literal["bool", "integer", "float", "other"]

# The types of NumPy arrays that any backend takes as they are, with nothing to convert or refuse.
PLAIN_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))
PLATFORMS_WITHOUT_FLOAT64 = ("tpu", "metal")  # as JAX names them
NO_FLOAT64 = "this device has no float64, which exact metrics need: {}"


class NumberType(NamedTuple):
    """What a plan may know of an array's type, in the same terms for every library."""

    kind: Kind
    epsilon: float  # see `Backend.epsilon`
    is_signed_integer: bool
    integer_bits: int  # 0 for the other kinds


_NUMBER_TYPES: dict[tuple[type, Any], NumberType] = {}  # by the backend's class and the dtype


class Basics:
    """An array namespace, a device, and the plainest primitives on them."""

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

    def describe_if_ready(self, values: Iterable[Any]) -> tuple[Any, ...] | None:
        """The `(shape, dtype)` of each value, if all are surely real arrays that need no `asarray`.

        A value of None is described by None.
        """
        return None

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

    def prepend(self, value: Any, x: Array) -> Array:
        """Return `x`, of shape `(..., n)`, with a scalar before each slice: `(..., n + 1)`."""
        return self.xp.concat([self.full((*x.shape[:-1], 1), value, x.dtype), x], axis=-1)

    def append(self, x: Array, value: Any) -> Array:
        return self.xp.concat([x, self.full((*x.shape[:-1], 1), value, x.dtype)], axis=-1)

    def join(self, parts: Iterable[Array], size: int) -> Array:
        """Concatenate `parts` along the first axis. Their lengths there add up to `size`."""
        return self.xp.concat(list(map(self.stored, parts)))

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

    def as_bool(self, integers: Array) -> Array:
        return integers != 0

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

    def is_number(self, x: Array) -> Array:
        """False at NaN. The last axis may have been reduced, with `all`, to a length of 1."""
        return x == x

    def rules_out_nan(self, x: Array) -> bool:
        """Whether a look that takes no wait and no memory finds no NaN. False proves nothing."""
        return False

    def is_index(self, integers: Array, count: int) -> Array:
        """Whether each of the int64 lies in `0..count-1`."""
        return (integers >= 0) & (integers < count)

    # Reductions and scans

    def sum(self, x: Array, axis: int = -1) -> Array:
        """A sum in the widest float. Booleans are counted."""
        return self.xp.sum(self.widen(x), axis=axis)

    def sum_in_type(self, x: Array) -> Array:
        """A sum that need be no more exact than the floats of `x`, given in the widest float."""
        return self.sum(x)

    def sum_of_counts(self, x: Array) -> Array:
        """The sum of a vector of whole numbers in the widest float, which is exact in any order."""
        return self.sum(x)

    def sum_of_products(self, a: Array, b: Array) -> Array:
        return self.sum(a * b)

    def mean(self, x: Array) -> Array:
        return self.divide(self.sum(x), x.shape[-1])

    def sum_of_logs(self, x: Array) -> Array:
        """Return the sum of the logarithms of `x`, whose values must lie from 2**-52 to 1."""
        return self.sum(self.xp.log(x))

    def count(self, mask: Array) -> Array:
        """Return the number of true values along the last axis, as integers."""
        return self.xp.sum(self.as_int(mask), axis=-1)

    def sum_where(self, mask: Array, values: Array) -> Array:
        """Return the sum of a vector of finite float64 `values` where `mask` is true."""
        return self.sum(self.xp.where(mask, values, 0.0))

    def all(self, mask: Array) -> Array:
        return self.xp.all(mask)

    def argmin(self, x: Array) -> Array:
        """Return the index of the first least element. NaN gives any valid index."""
        return self.xp.argmin(x, axis=-1)

    def minimum_and_place(self, x: Array) -> tuple[Array, Array]:
        """Return the least of the floats `(..., n)` and its `argmin`, both `(...)`."""
        place = self.argmin(x)
        return self.pick(x, place), place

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

    # Random numbers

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
