"""Counting the scores of a tile on the CPU, where most can be dropped at a glance."""

import numpy as np

from xpmetrics._backend.numpy import sweep
from xpmetrics._backend.numpy.sorting import as_integers, from_integers
from xpmetrics._backend.portable import Backend
from xpmetrics._backend.standard import NativeArray

_FEW = 1 / 8  # to pick out more than this share costs more than to sort them all
_GLANCE = 1009  # a prime, so that a glance does not follow one column
_SPLITS = 64  # about so many edges are tried as the split in `count_at_edges`


def count_at_edges(
    counts: NativeArray, scores: NativeArray, keep: NativeArray | None, edges: NativeArray
) -> NativeArray:
    """`Backend.count_at_edges`. It sorts the keys, less those past the edges if most are."""
    scores = scores.ravel() if keep is None else scores[keep]
    lowest = -edges[-1]  # the score of the last edge, as a key is a negated score
    glance = scores[::_GLANCE]
    if np.count_nonzero(glance >= lowest) < _FEW * glance.size:
        scores = scores.take(np.flatnonzero(scores >= lowest))
    keys = np.negative(scores, out=scores)
    keys.sort()
    # The edges are positives' scores, and these negatives thin out where those crowd. So before
    # a split each key is looked up in the edges, and after it each edge in the keys. The split
    # is chosen to need the fewest searches.
    splits = np.arange(0, edges.size, edges.size // _SPLITS + 1)
    splits = np.append(splits, edges.size - 1)
    ahead = keys.searchsorted(edges[splits])
    best = np.argmin(ahead - splits)
    split, sparse = splits[best], keys[: ahead[best]]
    at = edges.searchsorted(sparse)
    np.add.at(counts, 2 * at + (edges.take(at) == sparse), 1)
    bounds = np.stack(sweep.locate(keys, edges[split:]), axis=-1).ravel()
    counts[2 * split :] += np.diff(bounds, prepend=sparse.size)
    return counts


def count_ahead(
    ops: Backend, scores: NativeArray, marks: NativeArray, depth: int
) -> tuple[NativeArray, NativeArray]:
    """`Backend.count_ahead`. Each row sorts only the scores above a floor, if those are few.

    The floor is the row's lowest mark or, if that is higher, a score that `depth` others reach.
    """
    rows, width = scores.shape
    floor = np.where(marks < np.inf, -marks, np.inf).min(axis=-1, keepdims=True)
    sets = 4 * depth
    if sets <= width // 8:
        # Cut the columns into disjoint sets. At least `depth` scores then reach the `depth`-th
        # highest of the sets' maxima.
        sets = max(sets, min(width // 8, 512))
        maxima = scores[:, : width // sets * sets].reshape(rows, -1, sets).max(axis=1)
        floor = np.maximum(floor, np.partition(maxima, sets - depth)[:, sets - depth, None])
    matters = scores >= floor
    if np.count_nonzero(matters) < _FEW * matters.size:
        scores = _packed(scores, np.flatnonzero(matters))
    scores = np.sort(scores)
    # With the lowest first, a strict count is one from the other end.
    through = scores.shape[-1] - ops.count_up_to(scores, np.nextafter(-marks, -np.inf))
    above = scores.shape[-1] - ops.count_up_to(scores, -marks)
    return np.where(-marks < floor, depth, above), np.where(-marks < floor, depth, through)


def _packed(scores: NativeArray, chosen: NativeArray) -> NativeArray:
    """Return the scores at the flat, rising indices `chosen`, row by row and padded with -inf."""
    rows, width = scores.shape
    starts = chosen.searchsorted(np.arange(rows + 1) * width)
    sizes = np.diff(starts)
    packed = np.full((rows, max(sizes.max(), 1)), -np.inf, scores.dtype)
    packed[np.arange(packed.shape[1]) < sizes[:, None]] = scores.take(chosen)
    return packed


def floats_between(low: np.floating, high: np.floating, most: int) -> NativeArray:
    """Return every float of their type from `low` to `high`, both included.

    If there are more than `most`, it takes every n-th of them, and `high`.
    """
    first, last = as_integers(np.array([low, high])).tolist()
    step = max(1, -(-(last - first) // (most - 1)))
    # Unsigned, as the distance may not fit a signed integer.
    offsets = np.arange(-(-(last - first) // step), dtype=np.uint64) * np.uint64(step)
    integers = (offsets + np.uint64(first % 2**64)).view(np.int64)
    return from_integers(np.append(integers, last), low.dtype)
