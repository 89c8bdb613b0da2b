"""Integer sort keys for floats, on libraries that can reinterpret bits."""

from typing import Any

import numpy as np

from xpmetrics._backend.numpy.sorting import from_integers
from xpmetrics._backend.portable import Backend
from xpmetrics._backend.standard import Array, NativeArray


class BitKeys(Backend):
    """A backend that sorts floats by their bits, read as integers.

    Accelerators flush denormals to zero when they compare floats, and they radix-sort integers.
    """

    def bitcast(self, x: Array, dtype: Any) -> Array:
        """Reinterpret the bits of each element as another type of the same width."""
        raise NotImplementedError

    def keys(self, scores: Array) -> Array:
        xp = self.xp
        if self.kind(scores) != "float":
            return super().keys(scores)
        if scores.dtype == xp.float64:
            bits = self.bitcast(scores, xp.int64)
        else:
            bits = self.bitcast(xp.astype(scores, xp.float32, copy=False), xp.int32)
        # Without its sign bit, a float's bits rise with its magnitude. Both zeros get the key 0.
        size = bits & self.last_key(bits)
        return xp.where(bits < 0, size, -size)

    def scores_on_host(self, keys: Array, float_type: Any) -> NativeArray:
        return from_integers(-self.to_host(keys), np.dtype(float_type))

    def scores(self, keys: Array, dtype: Any) -> Array:
        xp = self.xp
        if self.kind(self.full((), 0, dtype)) != "float":
            return super().scores(keys, dtype)
        size = self.widen(
            self.bitcast(xp.abs(keys), xp.float64 if dtype == xp.float64 else xp.float32)
        )
        # Padding reads as NaN; it stands below every score.
        return xp.where(keys == self.last_key(keys), -xp.inf, xp.where(keys > 0, -size, size))
