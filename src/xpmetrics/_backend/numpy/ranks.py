"""Dense ranks on the CPU: the place of each key among the distinct keys."""

import numpy as np

from xpmetrics._backend.numpy.arrays import BLOCK
from xpmetrics._backend.numpy.runner import map_in_order
from xpmetrics._backend.numpy.sorting import sort_in_place, sort_order
from xpmetrics._backend.runner import blocks_of
from xpmetrics._backend.standard import NativeArray

_GLANCE = 2048  # keys, by which to judge whether few are distinct
_MOST_LOOKED_UP = 1 << 16  # distinct keys; the table of more would not fit the cache
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


def ranks_among_distinct(keys: NativeArray) -> tuple[NativeArray, int]:
    """`Backend.ranks_among_distinct`."""
    if _seem_few(keys):
        ordered = keys.copy()
        sort_in_place(ordered)
        is_first = _is_first(ordered)
        if np.count_nonzero(is_first) <= _MOST_LOOKED_UP:
            distinct = ordered[is_first]
            return _looked_up(distinct, keys), distinct.size
    ordered, order = sort_order(keys)
    is_first, ranks = _is_first(ordered), np.empty(keys.size, np.int64)
    count = int(np.count_nonzero(is_first))
    rising = np.arange(count) if count == keys.size else is_first.cumsum() - 1

    def fill(at: slice) -> None:
        ranks[order[at]] = rising[at]

    list(map_in_order(fill, blocks_of(keys.size, BLOCK)))
    return ranks, count


def _is_first(ordered: NativeArray) -> NativeArray:
    return np.concat([[True], ordered[1:] != ordered[:-1]])


def _seem_few(keys: NativeArray) -> bool:
    """Whether over 5% of a sample are repeats, which suggests under 20,000 distinct keys.

    Among d equally likely keys, a sample of m has about m / (2 d) of repeats.
    """
    if keys.size < 8 * _GLANCE or keys.itemsize > 8:
        return False
    is_first = _is_first(np.sort(keys[:: keys.size // _GLANCE]))
    return bool(np.count_nonzero(is_first) < 0.95 * is_first.size)


def _looked_up(distinct: NativeArray, keys: NativeArray) -> NativeArray:
    """The place of each key in `distinct`, from a hash table. A search takes ten times as long.

    The table is so empty that few keys share a slot. Those that lost theirs are searched for. So is
    a zero of the other sign than the one in `distinct`, as its bits differ.
    """
    bits = distinct.size.bit_length() + 4

    def slot(x: NativeArray) -> NativeArray:
        scrambled = x.view(f"u{x.itemsize}") * _SCRAMBLE
        scrambled >>= 64 - bits  # the top bits of the product depend on all those of the key
        return scrambled.view(np.int64)

    table, ranks = np.zeros(1 << bits, np.uint16), np.empty(keys.size, np.int64)
    table[slot(distinct)] = np.arange(distinct.size)

    def fill(at: slice) -> None:
        own, found = keys[at], ranks[at]
        found[:] = table.take(slot(own))
        lost = np.flatnonzero(distinct.take(found) != own)
        found[lost] = distinct.searchsorted(own[lost])

    list(map_in_order(fill, blocks_of(keys.size, BLOCK // 2)))
    return ranks
