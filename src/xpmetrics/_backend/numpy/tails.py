"""`Backend.class_tails` on the CPU: the weight of each sorted class above the edges of a grid."""

from collections.abc import Sequence

import numpy as np

from xpmetrics._backend.numpy.arrays import BLOCK
from xpmetrics._backend.numpy.runner import map_in_order
from xpmetrics._backend.portable import EdgeGrid, SortedClass
from xpmetrics._backend.standard import NativeArray

_ROWS_PER_EDGE = 8  # beyond this, to search for the edges is less work than to place each row
_STRIDE = 32  # edges from one that is searched for first to the next


def of_sorted_classes(sides: list[SortedClass], grids: Sequence[EdgeGrid]) -> list[NativeArray]:
    """The tails at each grid, from the two classes as `sort_classes` gives them."""
    found = [np.empty((2, grid.edges.shape[0], 2)) for grid in grids]

    def fill(side: int) -> None:
        keys: NativeArray = sides[side].searchable
        cumulative: NativeArray = sides[side].cumulative
        count = keys.size
        for grid, tail in zip(grids, found, strict=True):
            edges: NativeArray = grid.edges
            # Only the edges within the scores' range need any work.
            start, stop = 0, 0
            if count:
                lowest, highest = -np.float64(keys[-1]), -np.float64(keys[0])
                start = edges.searchsorted(lowest)
                stop = edges.searchsorted(highest, "right")
            tail[side, :start] = count if cumulative is None else cumulative[-1]
            tail[side, stop:] = 0
            if start == stop:
                continue
            if count < _ROWS_PER_EDGE * (stop - start) and _scales_exactly(keys, grid):
                ranks = _ranks_on_grid(keys, grid, start, stop)
            else:
                ranks = _ranks_of_edges(keys, edges[start:stop])
            for column, rank in enumerate(ranks):
                tail[side, start:stop, column] = rank if cumulative is None else cumulative[rank]

    is_long = sum(side.searchable.shape[0] for side in sides) > 2 * BLOCK
    list((map_in_order if is_long else map)(fill, (0, 1)))
    return found


def _ranks_of_edges(keys: NativeArray, edges: NativeArray) -> tuple[NativeArray, NativeArray]:
    """How many of the sorted scores lie at or above, and strictly above, each rising edge."""
    wanted = -edges[::-1]
    near = wanted.astype(keys.dtype)
    over = through = _search_crowded(keys, near)
    tied = (keys.take(over, mode="clip") == near).nonzero()[0]
    if tied.size:
        # An edge that the scores' type cannot hold lies just off its nearest value.
        near, wanted, through = near[tied], wanted[tied], over.copy()
        left, right = over[tied], keys.searchsorted(near, "right")
        over[tied] = np.where(near < wanted, right, left)
        through[tied] = np.where(near > wanted, left, right)
    return through[::-1], over[::-1]


def _search_crowded(keys: NativeArray, needles: NativeArray) -> NativeArray:
    """`keys.searchsorted(needles)` for sorted needles, of which long runs have no key between them.

    That is so for most logarithmic edges. If both ends of a run have one place, so has all of it.
    """
    ends = keys.searchsorted(np.append(needles[::_STRIDE], needles[-1]))
    places = ends[:-1].repeat(_STRIDE)[: needles.size]
    unsettled = (ends[:-1] != ends[1:]).repeat(_STRIDE)[: needles.size].nonzero()[0]
    places[unsettled] = keys.searchsorted(needles[unsettled])
    return places


def _scales_exactly(keys: NativeArray, grid: EdgeGrid) -> bool:
    """Whether the grid is even, and the sorted keys can be counted in its steps with no rounding.

    A step is a power of two. One of 1 or less scales the scores up, so none can underflow to 0.
    """
    is_fine = grid.step is not None and 2.0**-64 <= grid.step <= 1
    return bool(is_fine and np.isfinite(keys[0]) and np.isfinite(keys[-1]))


def _ranks_on_grid(
    keys: NativeArray, grid: EdgeGrid, start: int, stop: int
) -> tuple[NativeArray, NativeArray]:
    """`_ranks_of_edges` with no search, for the edges `start..stop-1` within the scores' range."""
    assert grid.step is not None
    assert grid.first is not None
    size, highest = stop - start, int(grid.first) + stop - 1
    in_steps = keys * (-1 / float(grid.step))
    floors = np.floor(in_steps)
    edges_above = floors.astype(np.intp)
    np.subtract(highest, edges_above, out=edges_above)  # from 0 to `size`, and rising
    through = np.bincount(edges_above, minlength=size + 1)[:-1].cumsum()
    on_edge = edges_above[floors == in_steps]
    over = through.copy() if on_edge.size else through
    np.subtract.at(over, on_edge, 1)
    return through[::-1], over[::-1]
