"""`Backend.sort_classes` on the CPU: pick out each class block by block, and sort it in place."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from xpmetrics._backend import numpy_ties
from xpmetrics._backend.numpy_sort import (
    BLOCK,
    as_integers,
    blocks_of,
    from_integers,
    sort_in_place,
    sort_order,
)
from xpmetrics._backend.portable import Array, Backend
from xpmetrics._backend.threads import map_in_order, thread_count

Values: TypeAlias = Callable[[slice], Array]  # of a block of rows
Split: TypeAlias = Callable[[Values, Array], list[Array]]

_SUM_WIDTH = 256  # NumPy lets other threads run only if a block has over 500 such rows


def sort_classes(
    ops: Backend, scores: Array, positive: Array, weight: Array | None, keep: Array | None
) -> list[tuple[Array, Array, Array | None]]:
    """Each class has just its own keys, and one of padding."""
    if (table := numpy_ties.common_scores(scores)) is not None:
        weight = keep if weight is None else weight
        scores, positive, weight = numpy_ties.tallied(table, scores, positive, weight)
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
    return [(keys, keys.size - 1, _accumulate_in_place(weights)) for keys, weights in sides]


def _members(positive: Array, live: Array | None) -> tuple[Array, Array]:
    return (positive, ~positive) if live is None else (positive & live, ~positive & live)


def _splitter(positive: Array, live: Array | None) -> Split:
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
    split: Split, keys_at: Values, weight: Array, padding: Array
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
    split: Split, keys_at: Values, weight: Array, padding: Array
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


def _accumulate_in_place(weights: Array) -> Array:
    """A running sum in two levels, which rounds far less than one and can be shared out."""
    even = weights.size // _SUM_WIDTH * _SUM_WIDTH if weights.size > BLOCK else 0
    if even:
        grid = weights[:even].reshape(-1, _SUM_WIDTH)
        parts = blocks_of(len(grid), BLOCK // _SUM_WIDTH)
        list(map_in_order(lambda at: np.add.accumulate(grid[at], 1, out=grid[at]), parts))
        before = np.cumulative_sum(grid[:-1, -1], include_initial=True)[:, None]
        list(map_in_order(lambda at: np.add(grid[at], before[at], out=grid[at]), parts))
    rest = weights[max(even - 1, 0) :]
    np.add.accumulate(rest, out=rest)
    return weights


def tails(
    ops: Backend, sides: list[tuple[Array, Array, Array]], grids: Sequence[Array]
) -> list[Array]:
    """`Backend.class_tails`: searching sorted scores for the edges beats the other way round."""
    found = [np.empty((2, edges.size, 2)) for edges in grids]

    def fill(side: int) -> None:
        keys, count, cumulative = sides[side]
        for edges, tail in zip(grids, found, strict=True):
            # Only the edges within the scores' range need a search.
            start, stop = 0, 0
            if count:
                lowest, highest = -np.float64(keys[count - 1]), -np.float64(keys[0])
                start, stop = edges.searchsorted(lowest), edges.searchsorted(highest, "right")
            tail[side, :start], tail[side, stop:] = (
                count if cumulative is None else cumulative[-1],
                0,
            )
            wanted = -edges[start:stop][::-1]
            near = wanted.astype(keys.dtype)
            over, through = ops.locate(keys[:-1], near)
            # An edge that the scores' type cannot hold lies just off its nearest value.
            if over is not through and (near != wanted).any():
                over, through = (
                    np.where(near < wanted, through, over),
                    np.where(near > wanted, over, through),
                )
            for column, index in enumerate((through, over)):
                tail[side, start:stop, column][::-1] = (
                    index if cumulative is None else cumulative[index]
                )

    list(map_in_order(fill, (0, 1)))
    return found
