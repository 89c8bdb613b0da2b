"""Sorting keys with a payload, in the form that XLA is fast at on each platform."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from xpmetrics._backend.standard import NativeArray


def sort_with(keys: NativeArray, payload: NativeArray) -> tuple[NativeArray, NativeArray]:
    """Return the keys sorted along the last axis, and the payload in the same order.

    Both have one shape. The payload is uint16 or uint32: XLA's radix sort takes nothing narrower.
    """
    if keys.dtype not in (jnp.int32, jnp.int64):
        return _as_pair(keys, payload)
    on_cpu = _packed if keys.dtype == jnp.int32 else _as_pair
    keys, payload = lax.platform_dependent(keys, payload, cpu=on_cpu, default=_as_unsigned_pair)
    return keys, payload


def _as_pair(keys: NativeArray, payload: NativeArray) -> tuple[NativeArray, NativeArray]:
    keys, payload = lax.sort((keys, payload), num_keys=1, is_stable=False)
    return keys, payload


def _packed(keys: NativeArray, payload: NativeArray) -> tuple[NativeArray, NativeArray]:
    """A CPU sorts one integer operand many times faster than two."""
    packed = lax.sort((keys.astype(jnp.int64) << 32) | payload.astype(jnp.int64), is_stable=False)
    return (packed >> 32).astype(keys.dtype), packed.astype(payload.dtype)


def _as_unsigned_pair(keys: NativeArray, payload: NativeArray) -> tuple[NativeArray, NativeArray]:
    """A GPU radix-sorts a pair if its keys are unsigned, in a pass for each byte of them."""
    # Flipping the sign bit turns the order of signed integers into that of unsigned ones.
    sign = keys.dtype.type(np.iinfo(keys.dtype).min)
    unsigned = jnp.uint32 if keys.dtype == jnp.int32 else jnp.uint64
    rising, payload = _as_pair(lax.bitcast_convert_type(keys ^ sign, unsigned), payload)
    return lax.bitcast_convert_type(rising, keys.dtype) ^ sign, payload
