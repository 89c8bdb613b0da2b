"""Scores with few distinct values are tallied in one pass, which leaves little to sort."""

import numpy as np

from xpmetrics._backend.numpy.arrays import BLOCK, blocks_of, take_unchecked
from xpmetrics._backend.numpy.threads import map_in_order
from xpmetrics._backend.tree import Array

_ROWS = 2 * BLOCK  # to tally at a time; fewer are sorted as fast
_SLOT_BITS = 13
_CELLS = 2 << _SLOT_BITS  # each slot has a cell for each class
_HIGH_BITS = -(1 << 26)  # masks off the lower half of a float64's digits
_SAMPLE = 4096
_LEAST_HITS = 0.95
_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio: it scatters bits and rows evenly


def common_scores(scores: Array) -> Array | None:
    """A hash table of scores, if a sample says that it holds nearly all. Only speed is at stake."""
    if scores.size < _ROWS or scores.itemsize > 8:
        return None
    spread = np.arange(2 * _SAMPLE, dtype=np.uint64) * _GOLDEN / 2.0**64
    kept, tried = _bits(scores)[(spread * scores.size).astype(np.intp)].reshape(2, -1)
    table = np.full(1 << _SLOT_BITS, kept[0])
    table[_slots(kept)] = kept
    hits = np.count_nonzero(table[_slots(tried)] == tried)
    return table.view(scores.dtype) if hits >= _LEAST_HITS * _SAMPLE else None


def tallied(
    table: Array, scores: Array, positive: Array, weight: Array | None
) -> tuple[Array, Array, Array]:
    """The same trials with a row for each class of each score in the table, then the rest."""
    score_of_cell = np.repeat(table, 2)

    def tally(rows: slice) -> tuple[Array, Array]:
        bits = _bits(scores[rows])
        cells = (2 * _slots(bits) + positive[rows]).astype(np.intp)
        missed = (take_unchecked(_bits(score_of_cell), cells) != bits).nonzero()[0]
        cells[missed] = _CELLS
        return _totals(cells, None if weight is None else weight[rows])[:-1], missed + rows.start

    totals, missed = np.zeros(_CELLS), []
    for some, rows in map_in_order(tally, blocks_of(scores.size, _ROWS)):
        totals += some
        missed.append(rows)
    cells, rest = totals.nonzero()[0], np.concatenate(missed)
    return (
        np.concatenate([score_of_cell[cells], scores[rest]]),
        np.concatenate([cells % 2 == 1, positive[rest]]),
        np.concatenate([totals[cells], np.ones(rest.size) if weight is None else weight[rest]]),
    )


def _bits(scores: Array) -> Array:
    return scores.view(f"u{scores.itemsize}")


def _slots(bits: Array) -> Array:
    width = 64 if bits.itemsize == 8 else 32
    mixed = np.multiply(bits, _GOLDEN >> (64 - width), dtype=f"u{width // 8}")
    mixed >>= width - _SLOT_BITS
    return mixed.astype(np.uint16)


def _totals(cells: Array, weight: Array | None) -> Array:
    if weight is None or weight.dtype == bool:
        return np.bincount(cells, weight, _CELLS + 1)
    # `bincount` adds row by row. Weights cut to half their bits leave it room not to round.
    high = (weight.view(np.int64) & _HIGH_BITS).view(np.float64)
    totals, low = np.bincount(cells, high, _CELLS + 1), weight - high
    return totals + np.bincount(cells, low, _CELLS + 1) if low.any() else totals
