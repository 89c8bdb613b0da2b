"""Sorts for the fused route. CuPy radix-sorts only 1-D values, so all else is packed into those."""

import math
from typing import Any

import cupy
import numpy as np

from xpmetrics._backend.cupy.fusion import namespace as xp
from xpmetrics._backend.cupy.fusion.deferred import Deferred
from xpmetrics._backend.cupy.fusion.elementwise import at_once, bitcast, positions
from xpmetrics._backend.cupy.fusion.passes import new_copy
from xpmetrics._backend.cupy.fusion.scatter import Partition
from xpmetrics._backend.cupy.fusion.views import take_along_axis
from xpmetrics._backend.tree import Array

_SIGN = -(1 << 31)


def can_pack(keys: Array) -> bool:
    """Whether a key, its slice's number and its place in the slice fit 64 bits."""
    slices, length = math.prod(keys.shape[:-1]), keys.shape[-1]
    return bool(keys.dtype == np.int32 and place_bits(slices) + place_bits(length) <= 32)


def place_bits(length: int) -> int:
    return max(length - 1, 0).bit_length()


def sorted_in_place(array: Array) -> Deferred:
    array.sort()
    return Deferred.of(array)


def _packed(keys: Array, payload: Array, bits: int) -> Any:
    rising = xp.astype(xp.astype(keys ^ _SIGN, np.uint32), np.uint64)
    return rising << bits | xp.astype(payload, np.uint64)


def _unpacked(packed: Any, bits: int) -> tuple[Any, Any]:
    return xp.astype(packed >> bits, np.int32) ^ _SIGN, packed & (1 << bits) - 1


def sort_with(keys: Array, payload: Array, bits: int) -> tuple[Any, Any]:
    """Each slice's sorted keys and the `bits` that ride beneath them, in one sort of all."""
    packed = _packed(keys, payload, bits)
    lead = packed.shape[:-1]
    if math.prod(lead) > 1:
        slices = xp.reshape(xp.astype(positions(math.prod(lead)), np.uint64), (*lead, 1))
        packed = packed | slices << 32 + bits
    return _unpacked(xp.reshape(sorted_in_place(new_copy(packed).ravel()), packed.shape), bits)


def sort_members(keys: Deferred, masks: list[Deferred]) -> list[Deferred]:
    """The sorted keys of each mask's rows. A wait for their number lets each row be sorted once."""
    return [sorted_in_place(part) for (part,) in Partition(masks).select(keys)]


def sort_weighted_members(
    keys: Deferred, weight: Deferred, masks: list[Deferred]
) -> list[tuple[Any, Any]]:
    """Likewise, with their weights."""
    narrow = xp.astype(weight, np.float32)
    is_narrow = [xp.all(narrow == weight)] if keys.dtype == np.int32 else []
    partition = Partition(masks, is_narrow)
    if any(partition.flags):
        # Each weight rides beneath its key, which saves fetching it in random order.
        parts = partition.select(_packed(keys, bitcast(narrow, np.uint32), 32))
        pairs = [_unpacked(sorted_in_place(part), 32) for (part,) in parts]
        return [(own, bitcast(xp.astype(bits, np.uint32), np.float32)) for own, bits in pairs]
    pairs = []
    for own, weights in partition.select(keys, weight):
        order = at_once(cupy.argsort, own)
        pairs.append((take_along_axis(own, order), take_along_axis(weights, order)))
    return pairs
