"""Sorts for the fused route. CuPy radix-sorts only 1-D values, so all else is packed into those."""

import math
from typing import Any

import cupy
import numpy as np

from xpmetrics._backend.cupy.fusion import namespace as xp
from xpmetrics._backend.cupy.fusion.deferred import Deferred, Filling
from xpmetrics._backend.cupy.fusion.elementwise import at_once, bitcast, positions
from xpmetrics._backend.cupy.fusion.padded import padded
from xpmetrics._backend.cupy.fusion.passes import new_copy, new_filling
from xpmetrics._backend.cupy.fusion.scatter import Partition
from xpmetrics._backend.cupy.fusion.views import take_along_axis
from xpmetrics._backend.cupy.replay import device
from xpmetrics._backend.standard import NativeArray

_SIGN = -(1 << 31)
# From here on, a radix sort of each slice beats CuPy's merge sort of all. Neither one waits.
_LONG_SLICE = 1 << 18


def can_pack(keys: NativeArray) -> bool:
    """Whether a key, its slice's number and its place in the slice fit 64 bits."""
    slices, length = math.prod(keys.shape[:-1]), keys.shape[-1]
    return bool(keys.dtype == np.int32 and place_bits(slices) + place_bits(length) <= 32)


def place_bits(length: int) -> int:
    """Return the number of bits that hold any index below `length`."""
    return max(length - 1, 0).bit_length()


def sorted_in_place(array: NativeArray) -> Deferred:
    """Sort a CuPy array along its last axis, in place, and return it as a deferred one."""
    device.call(_sort_each_slice, array)
    return Deferred.of(array)


def _long_slices(array: NativeArray) -> list[Any]:
    """Return an index for each slice if the slices are long, or else one for the whole array."""
    return list(np.ndindex(array.shape[:-1])) if array.shape[-1] >= _LONG_SLICE else [...]


def _sort_each_slice(array: NativeArray) -> None:
    for index in _long_slices(array):
        array[index].sort()


def _order_of_each_slice(keys: NativeArray) -> NativeArray:
    if keys.ndim == 1:
        return cupy.argsort(keys)
    order = cupy.empty(keys.shape, np.int64)
    for index in _long_slices(keys):
        order[index] = cupy.argsort(keys[index], axis=-1)
    return order


def order_of(keys: Deferred) -> Deferred:
    """The position that each sorted key comes from, for keys that cannot be packed."""
    order: Deferred = at_once(_order_of_each_slice, keys)
    return order


def _packed(keys: NativeArray, payload: NativeArray, bits: int) -> Any:
    """Return uint64 values that have the int32 `keys` above a payload of so many `bits`.

    Flipping the sign bit turns the order of signed integers into that of unsigned ones.
    """
    rising = xp.astype(xp.astype(keys ^ _SIGN, np.uint32), np.uint64)
    return (rising << bits) | xp.astype(payload, np.uint64)


def _unpacked(packed: Any, bits: int) -> tuple[Any, Any]:
    """The inverse of `_packed`. The cast to int32 drops any bits above the key."""
    return xp.astype(packed >> bits, np.int32) ^ _SIGN, packed & ((1 << bits) - 1)


def sort_with(keys: NativeArray, payload: NativeArray, bits: int) -> tuple[Any, Any]:
    """Sort int32 keys along the last axis, and return them with their payload of so many `bits`.

    The slice's number is packed above each key, so that one sort of a vector serves all slices.
    """
    packed = _packed(keys, payload, bits)
    lead = packed.shape[:-1]
    if math.prod(lead) > 1:
        slices = xp.reshape(xp.astype(positions(math.prod(lead)), np.uint64), (*lead, 1))
        packed = packed | (slices << (32 + bits))
    return _unpacked(xp.reshape(sorted_in_place(new_copy(packed).ravel()), packed.shape), bits)


def sort_members(keys: Deferred, masks: list[Deferred]) -> list[Filling]:
    """The sorted keys of each mask's rows. A wait for their number lets each row be sorted once."""
    partition = Partition(masks)
    parts = [part for (part,) in partition.select(keys)]
    for part in parts:
        device.call(cupy.ndarray.sort, part)
    return list(map(Filling, parts, partition.sizes))


def sort_weighted_members(
    keys: Deferred, weight: Deferred, masks: list[Deferred]
) -> list[tuple[Filling, Deferred]]:
    """Like `sort_members`, with each mask's weights in the order of its sorted keys.

    The weights are padded to the length of all the rows.
    """
    narrow = xp.astype(weight, np.float32)
    is_narrow = [xp.all(narrow == weight)] if keys.dtype == np.int32 else []
    partition = Partition(masks, flags=is_narrow)
    sides = []
    if any(partition.flags):
        # Each weight rides beneath its key, which saves fetching it in random order.
        parts = partition.select(_packed(keys, bitcast(narrow, np.uint32), 32))
        for (part,), size in zip(parts, partition.sizes, strict=True):
            device.call(cupy.ndarray.sort, part)
            own, bits = _unpacked(padded(Filling(part, size), keys.size), 32)
            sides.append((own, bitcast(xp.astype(bits, np.uint32), np.float32)))
    else:
        for arrays, size in zip(partition.select(keys, weight), partition.sizes, strict=True):
            order = padded(Filling(device.call(cupy.argsort, arrays[0]), size), keys.size)
            own, weights = (padded(Filling(x, size), keys.size) for x in arrays)
            sides.append((take_along_axis(own, order), take_along_axis(weights, order)))
    return [
        (Filling(new_filling(own, size), size), weights)
        for (own, weights), size in zip(sides, partition.sizes, strict=True)
    ]
