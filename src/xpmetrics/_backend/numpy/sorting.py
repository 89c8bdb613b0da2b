"""Sorting on the CPU. NumPy's value sort is vectorised and ten times faster than its argsort."""

from typing import Any

import numpy as np

from xpmetrics._backend.numpy.arrays import BLOCK, take
from xpmetrics._backend.numpy.runner import map_in_order, thread_count
from xpmetrics._backend.runner import blocks_of
from xpmetrics._backend.standard import NativeArray

_WORTH_A_THREAD = 1 << 17


def sort_in_place(*arrays: NativeArray) -> None:
    """Sort 1-D arrays, cutting the long ones at a pivot so that threads get equal shares."""
    arrays = tuple(array for array in arrays if not _put_in_order(array))
    total = sum(array.size for array in arrays)
    threads = thread_count() if total > _WORTH_A_THREAD else 1
    if threads == 1:
        for array in arrays:
            array.sort()
        return
    share = max(1.2 * total / threads, _WORTH_A_THREAD)
    parts = list(arrays)
    while long := [part for part in parts if part.size > share]:
        parts = [part for part in parts if part.size <= share]
        parts += [half for halves in map_in_order(_halve, long) for half in halves]
    list(map_in_order(np.ndarray.sort, sorted(parts, key=len, reverse=True)))


def _put_in_order(array: NativeArray) -> bool:
    """Sort a long array in place if it already rises or falls, and say whether it did.

    NumPy's sort takes no notice of such order.
    """
    if array.size < BLOCK // 4:
        return False
    # A few evenly spaced elements show at once that most arrays are in no order.
    glance = array[:: array.size // 32]
    for direction, in_order in ((1, np.less_equal), (-1, np.greater_equal)):
        if all(in_order(x[:-1], x[1:]).all() for x in (glance, array)):
            array[:] = array[::direction]
            return True
    return False


def _halve(array: NativeArray) -> tuple[NativeArray, NativeArray]:
    """Partition the array in place about its median, and return views of the two halves."""
    middle = array.size // 2
    array.partition(middle)
    return array[:middle], array[middle:]


def as_integers(keys: NativeArray) -> NativeArray:
    """Return integers with the width and the order of the keys. Both float zeros become 0."""
    if keys.dtype.kind != "f":
        return keys
    bits = keys.view(f"i{keys.itemsize}")
    # A float is a sign and a magnitude. `sign` is 0 or -1, and (m ^ -1) - (-1) is -m.
    sign = bits >> (8 * keys.itemsize - 1)
    return ((bits & np.iinfo(bits.dtype).max) ^ sign) - sign


def from_integers(integers: NativeArray, dtype: np.dtype[Any]) -> NativeArray:
    """The inverse of `as_integers`, for keys of type `dtype`."""
    if dtype.kind != "f":
        return integers
    bits = integers.astype(f"i{dtype.itemsize}", copy=False)
    return (np.abs(bits) | (bits & np.iinfo(bits.dtype).min)).view(dtype)


def sort_order(keys: NativeArray) -> tuple[NativeArray, NativeArray]:
    """`Backend.sort_order` by a sort of values: each key is packed with its position in an int64.

    If the two do not fit, the key's lowest bits are dropped, and the few keys that this leaves out
    of order are sorted again.
    """
    rows = keys.shape[-1]
    if keys.size < 512 or keys.itemsize > 8 or rows < 2:
        order = keys.argsort()
        return take(keys, order), order
    places = (rows - 1).bit_length()  # the bits that a position takes
    drop = max(0, 8 * keys.itemsize + places - 64)  # the low bits of a key that must make room
    low = 0
    if drop and keys.dtype.kind == "i":
        # Integers seldom fill their type. Less the middle of their range, they need fewer bits.
        low = int(keys.min()) // 2 + int(keys.max()) // 2
        drop = max(0, (int(keys.max()) - int(keys.min())).bit_length() + 1 + places - 64)
    order = np.empty(keys.shape, np.int64)
    blocks = blocks_of(rows, BLOCK)

    def pack(block: slice) -> None:
        packed = as_integers(keys[..., block]).astype(np.int64, copy=False)
        packed = ((packed - low) >> drop if low or drop else packed) << places
        np.bitwise_or(packed, np.arange(block.start, block.stop), out=order[..., block])

    def unpack(block: slice) -> None:
        packed = order[..., block]
        if not drop:  # the keys are all there, which saves reading them in random order
            ordered[..., block] = from_integers(
                (packed >> places) + low if low else packed >> places, keys.dtype
            )
        elif keys.ndim == 1:
            close[block] = _has_equal_neighbour(packed >> places)
        packed &= (1 << places) - 1
        if drop:
            ordered[..., block] = take(keys, packed)

    list(map_in_order(pack, blocks))
    if keys.ndim == 1:
        sort_in_place(order)
    else:
        order.sort()
    ordered = np.empty(keys.shape, keys.dtype)
    close = np.empty(rows if drop else 0, bool)
    list(map_in_order(unpack, blocks))
    if drop:
        _settle_close_keys(ordered, order, close)
    return ordered, order


def _has_equal_neighbour(block: NativeArray) -> NativeArray:
    """Mark the elements that equal a neighbour, and both ends, whose other neighbour is unseen."""
    same = np.concat([[True], block[1:] == block[:-1], [True]])
    return same[1:] | same[:-1]


def _settle_close_keys(ordered: NativeArray, order: NativeArray, close: NativeArray) -> None:
    """Finish, in place, the sort of keys that differ only in the dropped bits.

    For a vector, `close` marks the keys that may be out of order. For a batch it is not read, and
    each slice that is out of order is sorted again.
    """
    falls = ordered[..., 1:] < ordered[..., :-1]
    if not falls.any():
        return
    # Nearly sorted input takes a stable sort about one pass.
    unsorted = falls.any(axis=-1) if ordered.ndim > 1 else close
    again = ordered[unsorted].argsort(kind="stable")
    ordered[unsorted], order[unsorted] = (
        take(ordered[unsorted], again),
        take(order[unsorted], again),
    )


def centred_ranks(ordered: NativeArray) -> NativeArray:
    """`Backend.centred_ranks` of a vector."""
    ranks = np.empty(ordered.size)

    def fill(at: slice) -> None:
        keys = ordered[at]
        bounds = np.flatnonzero(np.concat([[True], keys[1:] != keys[:-1], [True]]))
        lengths = np.diff(bounds)
        bounds += at.start
        # The outer ties may reach into other blocks.
        bounds[0], bounds[-1] = (
            ordered.searchsorted(keys[0]),
            ordered.searchsorted(keys[-1], "right"),
        )
        # `start` keys are less than a tie, and `size - stop` are greater.
        of_ties = bounds[1:] + bounds[:-1] - ordered.size
        ranks[at] = of_ties if lengths.size == keys.size else of_ties.repeat(lengths)

    list(map_in_order(fill, blocks_of(ordered.size, BLOCK)))
    return ranks


def count_up_to(rising: NativeArray, values: NativeArray) -> NativeArray:
    """`Backend.count_up_to` for many float `values` among a few `rising` ones. Both are vectors.

    A binary search of values in random order mostly waits for mispredicted branches. So a table
    gives the count below each value's first 16 bits, and one comparison settles most of the rest.
    """

    def cell(x: NativeArray) -> NativeArray:
        return (as_integers(x.astype(np.float32)) >> 16) + (1 << 15)

    below = np.bincount(cell(rising) + 1, minlength=(1 << 16) + 1).cumsum()
    padded = np.concat([rising, [np.nan]])  # which no value reaches
    count = below.take(cell(values))
    count += padded.take(count) <= values
    unsettled = np.flatnonzero(padded.take(count) <= values)
    count[unsettled] = rising.searchsorted(values[unsettled], side="right")
    return count
