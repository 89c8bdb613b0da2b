"""The primitives tuned for CuPy, from its public calls alone: there is no kernel of our own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import array_api_compat.cupy
import cupy
import numpy as np

from xpmetrics._backend.bits import BitKeys
from xpmetrics._backend.portable import Array, Kind

_SIGN = -(1 << 63)


class PortableCuPy(BitKeys):
    """CuPy arrays going in and out, with every primitive but the sort keys left portable."""

    row_limit = 2**31 - 1  # CuPy's scans count in 32 bits

    def __init__(self, device: Any) -> None:
        super().__init__(array_api_compat.cupy, device)

    @contextmanager
    def session(self) -> Iterator[None]:
        # New arrays go to the current device, whatever `device=` says.
        with self.device:
            yield

    def owns(self, value: Any) -> bool:
        return isinstance(value, cupy.ndarray)

    def asarray(self, value: Any) -> Array:
        return cupy.asarray(value)

    def to_host(self, x: Array) -> Array:
        return cupy.asnumpy(x)

    def bitcast(self, x: Array, dtype: Any) -> Array:
        return x.view(dtype)

    def kind(self, x: Array) -> Kind:
        return "float" if x.dtype.name == "bfloat16" else super().kind(x)

    def epsilon(self, x: Array) -> float:
        return 2.0**-7 if x.dtype.name == "bfloat16" else super().epsilon(x)


class CuPy(PortableCuPy):
    def clip(self, x: Array, low: Any = None, high: Any = None) -> Array:
        x = x if low is None else cupy.maximum(x, low)
        return x if high is None else cupy.minimum(x, high)

    def at_most(self, counts: Array, most: Array) -> Array:
        return cupy.minimum(counts, most, dtype=np.float64)

    def difference(self, a: Array, b: Array) -> Array:
        return cupy.subtract(a, b, dtype=np.float64)

    def sum(self, x: Array, axis: int = -1) -> Array:
        return cupy.sum(x, axis=axis, dtype=np.float64)

    def count(self, mask: Array) -> Array:
        return cupy.sum(mask, axis=-1, dtype=np.int64)

    def running_sum(self, x: Array) -> Array:
        # Only a scan with no axis reaches CUB.
        return cupy.cumsum(self.widen(x), axis=None if x.ndim == 1 else -1)

    def _scatter_flat(self, index: Array, values: Array | None, size: int, how: str) -> Array:
        if how == "add":
            # `bincount` would wait for the device twice.
            totals = self.full((size,), 0.0)
            cupy.add.at(totals, index, 1.0 if values is None else values)
            return totals
        # CuPy's atomic maximum of doubles rounds to float32, so take that of unsigned keys.
        ranks = (~self.keys(values) ^ _SIGN).view(np.uint64)
        best = (~self.keys(self.full((size,), -np.inf)) ^ _SIGN).view(np.uint64)
        cupy.maximum.at(best, index, ranks)
        return self.scores(~(best.view(np.int64) ^ _SIGN), self.float)

    def compress(self, mask: Array, *arrays: Array) -> list[Array]:
        index = cupy.nonzero(mask)[0]
        return [cupy.take(x, index, axis=-1) for x in arrays]

    def random_integers(self, seed: int, high: Array, shape: tuple[int, ...]) -> Array:
        uniform = cupy.random.default_rng(seed).random(shape)
        return cupy.minimum(self.as_int(uniform * high), high - 1)
