"""Placing many scores among a few edges, by a table of their leading bits."""

from collections.abc import Callable

import numpy as np

from xpmetrics._backend.numpy.arrays import take_unchecked
from xpmetrics._backend.standard import NativeArray

_MOST_BITS = 21  # of a float32, which tell scores apart to one part in 4,096
MOST_EDGES = 1024  # with more, too many cells would hold one
_UNSETTLED = -1

StepFinder = Callable[[NativeArray], NativeArray]


def tabulated(edges: NativeArray, rows: int, search: StepFinder) -> StepFinder:
    """`Backend.step_finder` for a vector of up to `MOST_EDGES`. `search` is the portable one.

    A binary search of scores in random order mostly waits for mispredicted branches. So a score's
    leading bits are its cell in a table. All the scores of a cell that holds no edge have one step,
    and only those of the other cells are searched for.
    """
    bits = min(rows.bit_length() - 1, _MOST_BITS)  # so the table has no more cells than rows
    half = 1 << (bits - 1)  # the cells of each sign

    def cells_of(scores: NativeArray) -> NativeArray:
        # Rounding to float32 keeps the order of the scores, though it may tie some.
        words = np.ascontiguousarray(scores, np.float32).view(np.uint32)
        return (words >> (32 - bits)).astype(np.int64)

    # The table is first laid out from the highest score down. That is the order of the negative
    # floats' bits, and the reverse of the positive ones'.
    cells = cells_of(edges)
    places = np.sort(np.where(cells < half, half - 1 - cells, cells))
    # The cells after edge i - 1 and before edge i have step 2 * i, but for those beyond the edges.
    gaps = np.clip(2 * np.arange(edges.size + 1), 1, 2 * edges.size - 1).astype(np.int16)
    from_top = gaps.repeat(np.diff(places, prepend=0, append=2 * half))
    from_top[places] = from_top[[half - 1, half]] = _UNSETTLED  # as -0.0 equals an edge of 0.0
    table = np.concat([from_top[half - 1 :: -1], from_top[half:]])

    def steps_of(scores: NativeArray) -> NativeArray:
        steps = take_unchecked(table, cells_of(scores))
        unsettled = np.flatnonzero(steps == _UNSETTLED)
        steps[unsettled] = search(scores[unsettled])
        return steps

    return steps_of
