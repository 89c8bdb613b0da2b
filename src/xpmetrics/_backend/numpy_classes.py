"""`Backend.sort_classes` on the CPU: pick out each class block by block, and sort it in place."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from xpmetrics._backend import numpy_ties
from xpmetrics._backend.numpy_sort import (
    BLOCK,
    as_integers,
    from_integers,
    sort_in_place,
    sort_order,
    take_unchecked,
)
from xpmetrics._backend.portable import Array, Backend, T
from xpmetrics._backend.threads import map_in_order, thread_count

_SUM_WIDTH = 256  # NumPy lets other threads run only if a block has over 500 such rows


def sort_classes(
    ops: Backend, scores: Array, positive: Array, weight: Array | None, keep: Array | None
) -> list[tuple[Array, Array, Array | None]]:
    """Each class has just its own keys, and one of padding."""
    if (table := numpy_ties.common_scores(scores)) is not None:
        weight = keep if weight is None else weight
        scores, positive, weight = numpy_ties.tallied(table, scores, positive, weight)
    live = keep if weight is None else weight > 0
    members = [positive, ~positive] if live is None else [positive & live, ~positive & live]
    example = ops.keys(scores[:0])
    padding = np.array([ops.last_key(example)], example.dtype)
    if weight is None and scores.size <= BLOCK // 2:
        classes = [np.concatenate([ops.keys(scores.compress(m)), padding]) for m in members]
        for keys in classes:
            keys.sort()
        return [(keys, keys.size - 1, None) for keys in classes]

    def keys_at(rows: slice, index: Array) -> Array:
        return ops.keys(_pick(scores[rows], index))

    def sort(member: Array) -> tuple[Array, Array, None]:
        keys = _select(member, keys_at, padding)[1:]
        sort_in_place(keys[:-1])
        return keys, keys.size - 1, None

    if weight is None:
        return list(_each_class(sort, members))
    if padding.itemsize == 4 and all(map_in_order(_fits_float32, _blocks_of(weight))):
        sides = _sort_packed(members, keys_at, weight, padding)
    else:
        sides = _sort_by_order(members, keys_at, weight, padding)
    return [(keys, keys.size - 1, _accumulate_in_place(weights)) for keys, weights in sides]


def _each_class(function: Callable[[Array], T], members: list[Array]) -> Iterator[T]:
    """With two threads, classes of like size take one each. Else each shares its own work out."""
    small, large = sorted(map(np.count_nonzero, members))
    one_each = thread_count() == 2 and small > BLOCK // 4 and 4 * small > 3 * large
    return (map_in_order if one_each else map)(function, members)


def _blocks_of(array: Array) -> list[Array]:
    return [array[start : start + BLOCK] for start in range(0, array.size, BLOCK)]


def _pick(values: Array, index: Array) -> Array:
    return values[index] if index.dtype == bool else take_unchecked(values, index)


def _fits_float32(weights: Array) -> bool:
    return bool((weights.astype(np.float32) == weights).all())


def _select(member: Array, values_at: Callable[[slice, Array], Array], padding: Array) -> Array:
    """The members' values, with the padding before and after."""
    starts = list(
        accumulate((int(np.count_nonzero(part)) for part in _blocks_of(member)), initial=1)
    )
    selected = np.empty(starts[-1] + 1, padding.dtype)
    selected[:1] = selected[-1:] = padding

    def fill(block: int) -> None:
        rows = slice(block * BLOCK, (block + 1) * BLOCK)
        start, stop = starts[block : block + 2]
        # A mask is fast only where it has long runs; elsewhere positions are three times faster.
        index = member[rows] if stop - start > 0.95 * BLOCK else member[rows].nonzero()[0]
        selected[start:stop] = values_at(rows, index)

    list(map_in_order(fill, range(len(starts) - 1)))
    return selected


def _sort_packed(
    members: list[Array], keys_at: Callable[[slice, Array], Array], weight: Array, padding: Array
) -> list[tuple[Array, Array]]:
    """Each weight rides beneath its key, which saves fetching it in random order."""

    def packed_at(rows: slice, index: Array) -> Array:
        packed = as_integers(keys_at(rows, index)).astype(np.int64)
        packed <<= 32
        packed |= _pick(weight[rows], index).astype(np.float32).view(np.uint32)
        return packed

    def unpack(packed: Array) -> tuple[Array, Array]:
        """The weights take the packed values' place: fresh memory costs more than a pass."""
        keys = np.empty(packed.size - 1, padding.dtype)
        keys[-1:] = padding

        def fill(parts: tuple[Array, Array]) -> None:
            both, keys = parts
            keys[:] = from_integers(both >> 32, keys.dtype)
            both.view(np.float64)[:] = both.astype(np.uint32).view(np.float32)

        list(map_in_order(fill, zip(_blocks_of(packed[1:-1]), _blocks_of(keys[:-1]), strict=True)))
        return keys, packed.view(np.float64)

    classes = [_select(member, packed_at, np.zeros(1, np.int64)) for member in members]
    sort_in_place(*(packed[1:-1] for packed in classes))
    return [unpack(packed) for packed in classes]


def _sort_by_order(
    members: list[Array], keys_at: Callable[[slice, Array], Array], weight: Array, padding: Array
) -> list[tuple[Array, Array]]:
    def sort(member: Array) -> tuple[Array, Array]:
        keys = _select(member, keys_at, padding)[1:]
        own = _select(member, lambda rows, index: _pick(weight[rows], index), np.zeros(1))[1:]
        keys[:-1], order = sort_order(keys[:-1])
        weights = np.zeros(keys.size + 1)
        pairs = zip(_blocks_of(order), _blocks_of(weights[1:-1]), strict=True)
        list(map_in_order(lambda pair: own.take(pair[0], out=pair[1], mode="wrap"), pairs))
        return keys, weights

    return list(_each_class(sort, members))


def _accumulate_in_place(weights: Array) -> Array:
    """A running sum in two levels, which rounds far less than one and can be shared out."""
    even = weights.size // _SUM_WIDTH * _SUM_WIDTH if weights.size > BLOCK else 0
    if even:
        grid, height = weights[:even].reshape(-1, _SUM_WIDTH), BLOCK // _SUM_WIDTH
        parts = [slice(start, start + height) for start in range(0, len(grid), height)]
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
