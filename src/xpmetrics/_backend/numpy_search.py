"""Finding places in sorted keys on the CPU."""

import numpy as np

from xpmetrics._backend.numpy_sort import as_integers, take_unchecked
from xpmetrics._backend.portable import Array, Runs

_MANY_NEEDLES = 1024
_MOST_KEYS_PER_NEEDLE = 3  # beyond this, merging touches too many keys that a search skips


def locate(keys: Array, needles: Array) -> tuple[Array, Array]:
    """`Backend.locate`. Without a tie, both results are the same object."""
    if needles.size < _MANY_NEEDLES:
        return keys.searchsorted(needles), keys.searchsorted(needles, "right")
    # Look only at the stretch that the needles can hit, and search again only at long ties.
    offset = keys.searchsorted(needles[0])
    window = keys[offset : keys.searchsorted(needles[-1], "right")]
    left = _count_before(window, needles)
    tied = (window.take(left, mode="clip") == needles).nonzero()[0] if window.size else left[:0]
    left += offset
    if not tied.size:
        return left, left
    right = left.copy()
    right[tied] = after = take_unchecked(left, tied) + 1
    tied = tied.compress(keys.take(after, mode="clip") == take_unchecked(needles, tied))
    right[tied] = window.searchsorted(take_unchecked(needles, tied), "right") + offset
    return left, right


def _count_before(window: Array, needles: Array) -> Array:
    """A search mispredicts its branches. A vectorised sort of both, in cache, has none."""
    if window.size > _MOST_KEYS_PER_NEEDLE * needles.size or window.itemsize not in (4, 8):
        return window.searchsorted(needles)
    merged = as_integers(np.concatenate([needles, window]))
    lowest, highest = merged[0], merged[needles.size - 1]
    if int(highest) - int(lowest) >= 1 << (8 * merged.itemsize - 2):
        return window.searchsorted(needles)
    # The lowest bit puts a needle ahead of the keys that equal it, and tells it from them.
    merged -= lowest
    merged <<= 1
    merged[needles.size :] |= 1
    merged.sort()
    merged &= 1
    places = (merged == 0).nonzero()[0]
    places -= np.arange(needles.size)
    return places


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
