"""Counting the inversions of a vector of ranks on the CPU.

A stable partition by the top bit of the ranks shows the inversions between the low and the high
ones. Those within each side are counted in turn, by the next bit.
"""

import numpy as np

from xpmetrics._backend.numpy.arrays import take_unchecked
from xpmetrics._backend.numpy.runner import map_in_order
from xpmetrics._backend.standard import NativeArray

_IN_CACHE = 1 << 18  # elements
_SHORT_RANKS = 1 << 16  # so many distinct ranks fit 16 bits
_FEW = 16  # elements, among which every pair is compared


def count(ranks: NativeArray) -> int:
    """The pairs whose greater rank comes first. The ranks run from 0 with no gap, and may tie."""
    total, parts = 0, [ranks.astype(np.min_scalar_type(ranks.max()))]
    while parts:
        counted = list(map_in_order(_counted_or_halved, parts))
        total += sum(found for found, _ in counted)
        parts = [half for _, halves in counted for half in halves]
    return total


def _partitioned(ranks: NativeArray, bit: int) -> tuple[int, NativeArray, NativeArray]:
    """The pairs of a rank with the `bit` before one without, the ranks without, and those with."""
    is_low = (ranks & bit) == 0
    low, high = is_low.nonzero()[0], (~is_low).nonzero()[0]
    # The k-th low rank has k low ones before it, so the rest of its place is taken by high ones.
    between = int(low.sum()) - low.size * (low.size - 1) // 2
    return between, take_unchecked(ranks, low), take_unchecked(ranks, high)


def _counted_or_halved(ranks: NativeArray) -> tuple[int, list[NativeArray]]:
    """Some of the inversions, and the parts that hold the others, each with ranks from 0 again."""
    distinct = int(ranks.max()) + 1
    if distinct == 1:
        return 0, []
    if ranks.size <= _IN_CACHE and distinct <= _SHORT_RANKS:
        is_untied = distinct == ranks.size
        found = _of_permutation(ranks) if is_untied else _of_tied_ranks(ranks, distinct)
        return found, []
    top_bit = 1 << (distinct - 1).bit_length() - 1
    between, low, high = _partitioned(ranks, top_bit)
    return between, [low, high - top_bit]


def _of_tied_ranks(ranks: NativeArray, distinct: int) -> int:
    """Count with one partition of the whole array for each bit.

    Ranks that agree in the higher bits form a group. The partition keeps each group's low ranks
    together, and its high ones too. But it also counts pairs across groups, which are taken off.
    """
    span = 1 << (distinct - 1).bit_length()  # of the ranks that these bits can hold
    below = np.cumulative_sum(np.bincount(ranks, minlength=span), include_initial=True)
    total, bit, ranks = 0, span // 2, ranks.astype(np.uint16)
    groups = np.zeros(1, np.intp)  # the least rank of each, in the order in which they lie
    while bit:
        between, low, high = _partitioned(ranks, bit)
        start, middle, stop = (below.take(groups + offset) for offset in (0, bit, 2 * bit))
        lows, highs = middle - start, stop - middle
        # Across groups, each one's low ranks follow the high ranks of all the earlier ones.
        total += between - int(lows[1:] @ highs[:-1].cumsum())
        ranks, groups, bit = np.concat([low, high]), np.concat([groups, groups + bit]), bit // 2
    return total


def _of_permutation(permutation: NativeArray) -> int:
    """The same without ties, where all the groups of one bit have one length."""
    size = max(1 << (permutation.size - 1).bit_length(), _FEW)
    ranks = np.arange(size, dtype=np.uint16)  # the padding rises, and so adds no inversion
    ranks[: permutation.size] = permutation
    total, bit = 0, size // 2
    while bit >= _FEW:
        between, low, high = _partitioned(ranks, bit)
        groups = size // (2 * bit)
        # Each two groups give `bit` high ranks before `bit` low ones.
        total += between - bit * bit * groups * (groups - 1) // 2
        ranks, bit = np.concat([low, high]), bit // 2
    columns = np.ascontiguousarray((ranks.reshape(-1, _FEW) % _FEW).astype(np.uint8).T)
    within = (np.count_nonzero(columns[at] > columns[at + 1 :]) for at in range(_FEW - 1))
    return total + int(sum(within))
