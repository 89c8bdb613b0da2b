"""The primitives from CuPy's public calls alone, each of them a pass over memory."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import array_api_compat.cupy
import cupy
import numpy as np

from xpmetrics._backend.bits import BitKeys
from xpmetrics._backend.numpy import PortableNumPy
from xpmetrics._backend.runner import Runner
from xpmetrics._backend.standard import NativeArray

_SIGN = -(1 << 63)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_MIXING = (30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB))

# CuPy compiles its kernels with -ftz=true, under which a plain cast turns a float32 denormal into
# 0. This is the same instruction without that flag.
_WIDENED = cupy.ElementwiseKernel(
    "float32 x", "float64 wide", 'asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x))', "widened"
)


class CuPyRunner(Runner):
    row_limit = 2**31 - 1  # CuPy's scans count in 32 bits

    @contextmanager
    def context(self) -> Iterator[None]:
        # New arrays go to the current device, whatever `device=` says.
        with self.ops.device, np.errstate(all="ignore"):
            yield


class PortableCuPy(BitKeys):
    """CuPy arrays going in and out, with nearly every primitive left portable."""

    runner_type = CuPyRunner

    def __init__(self, device: Any) -> None:
        super().__init__(array_api_compat.cupy, device)

    def owns(self, value: Any) -> bool:
        return isinstance(value, cupy.ndarray)

    def asarray(self, value: Any) -> NativeArray:
        return cupy.asarray(value)

    def to_host(self, x: NativeArray) -> NativeArray:
        return cupy.asnumpy(x)

    def bitcast(self, x: NativeArray, dtype: Any) -> NativeArray:
        return x.view(dtype)

    # CuPy's dtypes are NumPy's.
    kind, epsilon = PortableNumPy.kind, PortableNumPy.epsilon

    def products(self, a: NativeArray, b: NativeArray) -> NativeArray:
        if a.dtype == np.float32 and int(os.environ.get("CUPY_TF32") or 0):
            # That setting has CuPy round the factors to 10 bits.
            return cupy.matmul(a.astype(np.float64), b.astype(np.float64).swapaxes(-1, -2)).astype(
                a.dtype
            )
        return cupy.matmul(a, b.swapaxes(-1, -2))

    def as_ranks(self, x: NativeArray) -> NativeArray:
        """Unsigned integers that rise with the float64 values."""
        return self.bitcast(~self.keys(x) ^ _SIGN, np.uint64)

    def from_ranks(self, ranks: NativeArray) -> NativeArray:
        """The inverse of `as_ranks`, with -inf for 0."""
        return self.scores(~(self.bitcast(ranks, np.int64) ^ _SIGN), self.float)

    def random_uniform(self, seed: int, shape: tuple[int, ...]) -> NativeArray:
        """By SplitMix64, whose n-th draw is a function of n.

        So it needs no state, fuses with what uses it, and gives the same values on every card.
        """
        xp = self.xp
        start = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
        counter: NativeArray = xp.astype(self.arange(math.prod(shape)), np.uint64)
        bits = counter * _GOLDEN_RATIO + start
        for shift, factor in _MIXING:
            bits = (bits ^ (bits >> shift)) * factor
        # The top 53 bits make a float64 in [0, 1).
        return self.widen(xp.reshape(bits ^ (bits >> 31), shape) >> 11) * 2.0**-53


def _with_denormals(x: NativeArray) -> NativeArray:
    """Return `x`, in float64 if its type has values that CuPy's own kernels would take for 0."""
    if x.dtype.name == "bfloat16":  # it is the upper half of a float32
        x = cupy.left_shift(x.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    return _WIDENED(x) if x.dtype == np.float32 else x


class UnfusedCuPy(PortableCuPy):
    """The tuned backend for when generated kernels are off or cannot be used."""

    def widen(self, x: NativeArray) -> NativeArray:
        return super().widen(_with_denormals(x))

    def comparable(self, x: NativeArray) -> NativeArray:
        return _with_denormals(x)

    def clip(self, x: NativeArray, low: Any = None, high: Any = None) -> NativeArray:
        x = x if low is None else cupy.maximum(x, low)
        return x if high is None else cupy.minimum(x, high)

    def at_most(self, counts: NativeArray, most: NativeArray) -> NativeArray:
        return cupy.minimum(counts, most, dtype=np.float64)

    def _subtract(self, a: NativeArray, b: NativeArray) -> NativeArray:
        return cupy.subtract(_with_denormals(a), _with_denormals(b), dtype=np.float64)

    def sum(self, x: NativeArray, axis: int = -1) -> NativeArray:
        return cupy.sum(_with_denormals(x), axis=axis, dtype=np.float64)

    def count(self, mask: NativeArray) -> NativeArray:
        return cupy.sum(mask, axis=-1, dtype=np.int64)

    def running_sum(self, x: NativeArray) -> NativeArray:
        # Only a scan with no axis reaches CUB.
        return cupy.cumsum(self.widen(x), axis=None if x.ndim == 1 else -1)

    def _scatter_flat(
        self, index: NativeArray, values: NativeArray | None, size: int, how: str
    ) -> NativeArray:
        if how == "add":
            # `bincount` would wait for the device twice.
            totals = self.full((size,), 0.0)
            cupy.add.at(totals, index, 1.0 if values is None else self.widen(values))
            return totals
        # CuPy's atomic maximum of doubles rounds to float32, so take that of unsigned keys.
        best = self.full((size,), 0, np.uint64)
        cupy.maximum.at(best, index, self.as_ranks(values))
        return self.from_ranks(best)

    def compress(self, mask: NativeArray, *arrays: NativeArray) -> list[NativeArray]:
        index = cupy.nonzero(mask)[0]
        return [cupy.take(x, index, axis=-1) for x in arrays]
