"""The retrieval metrics of each query, from the ranks of its relevant items.

Each is the expectation over all orders of the tied items.
"""

from collections.abc import Callable
from typing import Literal, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._statistics.rankings import RelevantRanks

Cutoff: TypeAlias = int | Literal["R"] | None
RankFormula: TypeAlias = Callable[[Backend, RelevantRanks, Cutoff], Array]

_PLACES_AT_ONCE = 1024  # of one tie, which in a search may be the whole gallery


def precision(ops: Backend, ranks: RelevantRanks, k: Cutoff) -> Array:
    return ops.divide(_hits(ops, ranks, k), float(k or 1))


def recall(ops: Backend, ranks: RelevantRanks, k: Cutoff) -> Array:
    return ops.divide(_hits(ops, ranks, k), ranks.total[..., 0])


def hit_rate(ops: Backend, ranks: RelevantRanks, k: Cutoff) -> Array:
    # A sum of chances could round to just under 1.
    shown, relevant = _shown(ops, ranks, k), ops.as_int(ranks.worth)
    is_sure = (relevant > 0) & (shown > ops.clip(ranks.size - relevant, 0))
    chance = _at_first_relevant(ops, ranks, k, ops.xp.ones_like)
    return ops.xp.where(ops.xp.any(is_sure, axis=-1), 1.0, chance)


def reciprocal_rank(ops: Backend, ranks: RelevantRanks, k: Cutoff) -> Array:
    return _at_first_relevant(ops, ranks, k, lambda rank: 1 / rank)


def average_precision(ops: Backend, ranks: RelevantRanks, k: Cutoff) -> Array:
    shown, size = _shown(ops, ranks, k), ops.widen(ranks.size)
    harmonic = _over_shown_ranks(ops, ranks, shown, lambda rank: 1 / rank)
    precisions = (ranks.worth_before + 1) * harmonic
    if ranks.widest > 1:
        # Given a relevant item at one place of a tie, each earlier place holds this much of one.
        others = (ranks.worth - 1) / ops.clip(size - 1, 1.0)
        earlier = ops.widen(shown) - ops.widen(ranks.before + 1) * harmonic
        precisions = precisions + ops.xp.where(shown > 1, others * earlier, 0.0)
    return ops.divide(ops.sum(ranks.worth / size * precisions), ranks.total[..., 0])


def ndcg(ops: Backend, ranks: RelevantRanks, k: Cutoff) -> Array:
    def gain(of: RelevantRanks) -> Array:
        shown = _shown(ops, of, k)
        discounts = _over_shown_ranks(ops, of, shown, lambda rank: 1 / ops.xp.log2(rank + 1))
        return ops.sum(of.worth * (discounts / ops.widen(of.size)))

    assert ranks.ideal is not None
    return ops.divide(gain(ranks), gain(ranks.ideal))


def _shown(ops: Backend, ranks: RelevantRanks, k: Cutoff) -> Array:
    """How many of each tie's places lie within the first k."""
    last = ops.as_int(ranks.total) if k == "R" else min(k or ranks.depth, ranks.depth)
    return ops.clip(ops.xp.minimum(last - ranks.before, ranks.size), 0)


def _hits(ops: Backend, ranks: RelevantRanks, k: Cutoff) -> Array:
    shown = ops.widen(_shown(ops, ranks, k))
    return ops.sum(ops.divide(ranks.worth * shown, ops.widen(ranks.size)))


def _over_shown_ranks(
    ops: Backend, ranks: RelevantRanks, shown: Array, term: Callable[[Array], Array]
) -> Array:
    """For each tie, the sum of a term of at most 1 over its ranks that are shown."""
    xp, first = ops.xp, term(ops.widen(ranks.before + 1))
    if ranks.widest == 1:
        return xp.where(shown > 0, first, 0.0)
    terms = term(ops.widen(ops.arange(ranks.depth) + 1))
    # The leading bits sum exactly, so a short stretch of a long running sum keeps its digits.
    leading = xp.floor(terms * 2.0**30) * 2.0**-30
    start, stop = (ops.clip(x, 0, ranks.depth) for x in (ranks.before, ranks.before + shown))
    sums = (ops.prepend(0.0, ops.running_sum(part)) for part in (leading, terms - leading))
    coarse, fine = (ops.take(each, stop) - ops.take(each, start) for each in sums)
    return xp.where(shown == 1, first, coarse + fine)


def _at_first_relevant(
    ops: Backend, ranks: RelevantRanks, k: Cutoff, term: Callable[[Array], Array]
) -> Array:
    """The mean of a term of the first relevant rank, which counts as 0 past k."""
    xp, tie = ops.xp, ops.argmin(ops.as_int(ranks.worth <= 0))[..., None]
    fields = ranks.before, ranks.size, ranks.worth, _shown(ops, ranks, k)
    before, size, relevant, shown = (ops.widen(ops.take(x, tie)) for x in fields)
    mean, log_none = 0.0, xp.zeros_like(relevant)
    step = max(ranks.worth.shape[-1], _PLACES_AT_ONCE)
    for start in range(0, ranks.widest, step):
        passed = ops.widen(ops.arange(min(step, ranks.widest - start)) + start)
        # That the next is relevant if none was so far, and the logarithm of the chance of that.
        chance = ops.clip(relevant / ops.clip(size - passed, 1.0), None, 1.0)
        log_none = log_none[..., -1:] + ops.prepend(0.0, ops.running_sum(xp.log1p(-chance)))
        terms = xp.exp(log_none[..., :-1]) * chance * term(before + passed + 1)
        mean = mean + ops.sum(xp.where(passed < shown, terms, 0.0))
    return mean
