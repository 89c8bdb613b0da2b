"""Finding places in sorted keys on the CPU."""

from collections.abc import Sequence

import numpy as np

from xpmetrics._backend.numpy.arrays import take_unchecked
from xpmetrics._backend.numpy.threads import map_in_order
from xpmetrics._backend.portable import Runs
from xpmetrics._backend.tree import Array

_MANY_NEEDLES = 1024
_MOST_KEYS_PER_NEEDLE = 4  # beyond this, merging touches too many keys that a search skips


def locate(keys: Array, needles: Array) -> tuple[Array, Array]:
    """`Backend.locate`. Without a tie, both results are the same object."""
    if needles.size < _MANY_NEEDLES:
        return keys.searchsorted(needles), keys.searchsorted(needles, "right")
    # Only this stretch of the keys can be hit.
    start, stop = keys.searchsorted(needles[0]), keys.searchsorted(needles[-1], "right")
    if start >= stop:
        return (np.full(needles.size, start),) * 2
    if stop - start <= _MOST_KEYS_PER_NEEDLE * needles.size and _direction_of_bits(needles):
        distinct, bounds, _ = runs(keys, start, stop)
        places = _merged_places(distinct, needles)
        left, tied = take_unchecked(bounds, places), _is_at(distinct, places, needles)
        return left, take_unchecked(bounds, places + tied) if tied.any() else left
    left = keys[start:stop].searchsorted(needles) + start
    tied = _is_at(keys, left, needles).nonzero()[0]
    if not tied.size:
        return left, left
    right = left.copy()
    right[tied] = keys[start:stop].searchsorted(needles.take(tied), "right") + start
    return left, right


def _is_at(keys: Array, places: Array, needles: Array) -> Array:
    # A place past the end wraps to the first key, which is then lower than the needle.
    return keys.take(places, mode="wrap") == needles


def _merged_places(keys: Array, needles: Array) -> Array:
    """A search mispredicts its branches. A vectorised sort of both, in cache, has none."""
    merged = np.concatenate([needles, keys]).view(f"i{needles.itemsize}")
    # The lowest bit puts a needle ahead of the key that equals it, and tells it from the keys.
    merged -= merged[0]
    merged *= 2 * _direction_of_bits(needles)
    merged[needles.size :] |= 1
    merged.sort()
    merged &= 1
    places = (merged == 0).nonzero()[0]
    places -= np.arange(needles.size)
    return places


def _direction_of_bits(needles: Array) -> int:
    """1 or -1 if, read as integers, they rise or fall with a bit to spare. Otherwise 0."""
    ends = needles[:: needles.size - 1]
    if ends.itemsize not in (4, 8) or (ends.dtype.kind == "f" and ends[0] <= 0 <= ends[1]):
        return 0
    first, last = ends.view(f"i{ends.itemsize}").tolist()
    if abs(last - first) >= 1 << (8 * ends.itemsize - 2):
        return 0
    return 1 if last >= first else -1


def runs(keys: Array, start: int, stop: int) -> Runs:
    """`Backend.runs`, with one for each distinct key."""
    part = keys[start:stop]
    edge = np.empty(part.size + 1, bool)
    edge[0] = edge[-1] = True
    np.not_equal(part[1:], part[:-1], out=edge[1:-1])
    bounds = edge.nonzero()[0]
    distinct = part if bounds.size == edge.size else take_unchecked(part, bounds[:-1])
    if start:
        bounds += start

    def ties() -> tuple[Array, Array]:
        extent = bounds.copy()
        extent[0], extent[-1] = keys.searchsorted(part[0]), keys.searchsorted(part[-1], "right")
        return extent[:-1], extent[1:]

    return Runs(distinct, bounds, ties)


def tails(sides: list[tuple[Array, Array, Array]], grids: Sequence[Array]) -> list[Array]:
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
            over, through = locate(keys[:-1], near)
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
