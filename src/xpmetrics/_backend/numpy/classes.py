"""`Backend.sort_classes` on the CPU: pick out each class block by block, and sort it in place."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from xpmetrics._backend.numpy import ties
from xpmetrics._backend.numpy.arrays import BLOCK, accumulate_in_place, blocks_of
from xpmetrics._backend.numpy.sorting import as_integers, from_integers, sort_in_place, sort_order
from xpmetrics._backend.numpy.threads import map_in_order, thread_count
from xpmetrics._backend.portable import Backend
from xpmetrics._backend.tree import Array

Values: TypeAlias = Callable[[slice], Array]  # of a block of rows
SplitByClass: TypeAlias = Callable[[Values, Array], list[Array]]


def sort_classes(
    ops: Backend, scores: Array, positive: Array, weight: Array | None, keep: Array | None
) -> list[tuple[Array, Array, Array | None]]:
    """Each class has just its own keys, and one of padding."""
    if (table := ties.common_scores(scores)) is not None:
        weight = keep if weight is None else weight
        scores, positive, weight = ties.tallied(table, scores, positive, weight)
    live = keep if weight is None else weight > 0
    example = ops.keys(scores[:0])
    padding = np.array([ops.last_key(example)], example.dtype)
    if weight is None and scores.size <= BLOCK // 2:
        keys = ops.keys(scores)
        classes = [np.concatenate([keys.compress(m), padding]) for m in _members(positive, live)]
        for keys in classes:
            keys.sort()
        return [(keys, keys.size - 1, None) for keys in classes]

    def keys_at(rows: slice) -> Array:
        return ops.keys(scores[rows])

    split = _splitter(positive, live)
    if weight is None:
        classes = split(keys_at, padding)
        sort_in_place(*(keys[1:-1] for keys in classes))
        return [(keys[1:], keys.size - 2, None) for keys in classes]
    if padding.itemsize == 4 and _fits_float32(weight):
        sides = _sort_packed(split, keys_at, weight, padding)
    else:
        sides = _sort_by_order(split, keys_at, weight, padding)
    return [(keys, keys.size - 1, accumulate_in_place(weights)) for keys, weights in sides]


def _members(positive: Array, live: Array | None) -> tuple[Array, Array]:
    return (positive, ~positive) if live is None else (positive & live, ~positive & live)


def _splitter(positive: Array, live: Array | None) -> SplitByClass:
    """A function that gives each class's values, with the padding before and after them."""
    blocks = blocks_of(positive.size)

    def members(rows: slice) -> tuple[Array, Array]:
        return _members(positive[rows], None if live is None else live[rows])

    counts = [[np.count_nonzero(member) for member in members(rows)] for rows in blocks]
    starts = np.cumsum([[1, 1], *counts], axis=0)

    def split(values_at: Values, padding: Array) -> list[Array]:
        classes = [np.empty(stop + 1, padding.dtype) for stop in starts[-1]]
        for own in classes:
            own[:1] = own[-1:] = padding

        def fill(block: int) -> None:
            values, bounds = values_at(blocks[block]), starts[block : block + 2]
            for own, member, (start, stop) in zip(
                classes, members(blocks[block]), bounds.T, strict=True
            ):
                if stop - start > 0.95 * BLOCK:  # a mask is fast only where it has long runs
                    own[start:stop] = values[member]
                else:
                    values.take(member.nonzero()[0], out=own[start:stop], mode="wrap")

        list(map_in_order(fill, range(len(blocks))))
        return classes

    return split


def _fits_float32(weight: Array) -> bool:
    def fits(rows: slice) -> bool:
        return bool((weight[rows].astype(np.float32) == weight[rows]).all())

    return all(map_in_order(fits, blocks_of(weight.size)))


def _sort_packed(
    split: SplitByClass, keys_at: Values, weight: Array, padding: Array
) -> list[tuple[Array, Array]]:
    """Each weight rides beneath its key, which saves fetching it in random order."""

    def packed_at(rows: slice) -> Array:
        packed = as_integers(keys_at(rows)).astype(np.int64)
        packed <<= 32
        packed |= weight[rows].astype(np.float32).view(np.uint32)
        return packed

    def unpack(packed: Array) -> tuple[Array, Array]:
        """The weights take the packed values' place: fresh memory costs more than a pass."""
        keys = np.empty(packed.size - 1, padding.dtype)
        keys[-1:] = padding

        def fill(rows: slice) -> None:
            both = packed[1:][rows]
            keys[rows] = from_integers(both >> 32, keys.dtype)
            both.view(np.float64)[:] = both.astype(np.uint32).view(np.float32)

        list(map_in_order(fill, blocks_of(keys.size - 1)))
        return keys, packed.view(np.float64)

    classes = split(packed_at, np.zeros(1, np.int64))
    sort_in_place(*(packed[1:-1] for packed in classes))
    return [unpack(packed) for packed in classes]


def _sort_by_order(
    split: SplitByClass, keys_at: Values, weight: Array, padding: Array
) -> list[tuple[Array, Array]]:
    def sort(both: tuple[Array, Array]) -> tuple[Array, Array]:
        keys, unsorted = (x[1:] for x in both)
        keys[:-1], order = sort_order(keys[:-1])
        weights = np.zeros(keys.size + 1)

        def fetch(rows: slice) -> None:
            unsorted.take(order[rows], out=weights[1:][rows], mode="wrap")

        list(map_in_order(fetch, blocks_of(order.size)))
        return keys, weights

    keys, weights = split(keys_at, padding), split(weight.__getitem__, np.zeros(1))
    # With two threads, classes of like size take one each. Else each shares its own work out.
    small, large = sorted(map(len, keys))
    one_each = thread_count() == 2 and small > BLOCK // 4 and 4 * small > 3 * large
    return list((map_in_order if one_each else map)(sort, zip(keys, weights, strict=True)))
