"""The retrieval metrics of each query, from the ranks of its relevant items.

Each is the expectation over all orders of the tied items. A formula's result has a last axis of
cutoffs, whose length is 1 for a single cutoff.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias, cast

import numpy as np

from xpmetrics._backend import Array, Backend, blocks_of
from xpmetrics._statistics.rankings import RelevantRanks


class RisingCutoffs(NamedTuple):
    """Several cutoffs as a vector of integers, so that one pass over the ranks serves them all."""

    values: Array


Cutoff: TypeAlias = int | Literal["R"] | None
OneOrMany: TypeAlias = Cutoff | RisingCutoffs
RankFormula: TypeAlias = Callable[[Backend, RelevantRanks, OneOrMany], Array]

_PLACES_AT_ONCE = 1024  # of one tie, which in a search may be the whole gallery


def at_cutoffs(
    ops: Backend, formula: RankFormula, ranks: RelevantRanks, cutoffs: Sequence[Cutoff]
) -> Array:
    """Return a formula's values, of shape `(..., queries, cutoffs)`, in the caller's order."""
    if len(cutoffs) == 1:
        return formula(ops, ranks, cutoffs[0])
    # "R" differs from query to query, so it is worked out on its own. As 0, it sorts first.
    numbers = [0 if k == "R" else k or ranks.depth for k in cutoffs]
    distinct, places = np.unique(numbers, return_inverse=True)
    columns = [formula(ops, ranks, "R")] if distinct[0] == 0 else []
    if distinct[-1] > 0:
        columns.append(formula(ops, ranks, RisingCutoffs(ops.asarray(distinct[distinct > 0]))))
    found = columns[0] if len(columns) == 1 else ops.xp.concat(columns, axis=-1)
    return found if np.array_equal(distinct, numbers) else ops.take(found, ops.asarray(places))


def precision(ops: Backend, ranks: RelevantRanks, k: OneOrMany) -> Array:
    count = ops.widen(k.values) if isinstance(k, RisingCutoffs) else float(k or 1)
    return ops.divide(_sum_over_ties(ops, ranks, k, _hits), count)


def recall(ops: Backend, ranks: RelevantRanks, k: OneOrMany) -> Array:
    return ops.divide(_sum_over_ties(ops, ranks, k, _hits), ranks.total)


def hit_rate(ops: Backend, ranks: RelevantRanks, k: OneOrMany) -> Array:
    tie = _first_relevant_tie(ops, ranks)
    shown, relevant = _shown(ops, tie, k), ops.as_int(tie.worth)
    # A sum of chances could round to just under 1.
    is_sure = (relevant > 0) & (shown > ops.clip(tie.size - relevant, 0))
    chance = _at_first_relevant(ops, ranks, tie, shown, ops.xp.ones_like)
    return ops.xp.where(is_sure, 1.0, chance)


def reciprocal_rank(ops: Backend, ranks: RelevantRanks, k: OneOrMany) -> Array:
    tie = _first_relevant_tie(ops, ranks)
    return _at_first_relevant(ops, ranks, tie, _shown(ops, tie, k), lambda rank: 1 / rank)


def average_precision(ops: Backend, ranks: RelevantRanks, k: OneOrMany) -> Array:
    return ops.divide(_sum_over_ties(ops, ranks, k, _precisions), ranks.total)


def ndcg(ops: Backend, ranks: RelevantRanks, k: OneOrMany) -> Array:
    assert ranks.ideal is not None
    gain, best = (_sum_over_ties(ops, of, k, _discounted_gains) for of in (ranks, ranks.ideal))
    return ops.divide(gain, best)


def _hits(ops: Backend, ties: RelevantRanks, shown: Array) -> Array:
    """For each tie, the relevant items in its first `shown` places."""
    return ops.divide(ties.worth * ops.widen(shown), ops.widen(ties.size))


def _precisions(ops: Backend, ties: RelevantRanks, shown: Array) -> Array:
    """For each tie, the sum of the precisions at the relevant items of its first `shown` places."""
    size = ops.widen(ties.size)
    harmonic = _over_shown_ranks(ops, ties, shown, lambda rank: 1 / rank)
    precisions = (ties.worth_before + 1) * harmonic
    if ties.widest > 1:
        # Given a relevant item at one place of a tie, each earlier place holds this much of one.
        others = (ties.worth - 1) / ops.clip(size - 1, 1.0)
        earlier = ops.widen(shown) - ops.widen(ties.before + 1) * harmonic
        precisions = precisions + ops.xp.where(shown > 1, others * earlier, 0.0)
    return ties.worth / size * precisions


def _discounted_gains(ops: Backend, ties: RelevantRanks, shown: Array) -> Array:
    """For each tie, the discounted gain of its first `shown` places."""
    discounts = _over_shown_ranks(ops, ties, shown, lambda rank: 1 / ops.xp.log2(rank + 1))
    return ties.worth * (discounts / ops.widen(ties.size))


def _last_rank(ops: Backend, ranks: RelevantRanks, k: OneOrMany) -> Array | int:
    """The last known rank within each cutoff."""
    if isinstance(k, RisingCutoffs):
        return ops.clip(k.values, None, ranks.depth)
    return ops.as_int(ranks.total) if k == "R" else min(k or ranks.depth, ranks.depth)


def _shown(ops: Backend, ties: RelevantRanks, k: OneOrMany) -> Array:
    """How many of each tie's places lie within the first k. The ties broadcast with the cutoffs."""
    return ops.clip(ops.xp.minimum(_last_rank(ops, ties, k) - ties.before, ties.size), 0)


def _sum_over_ties(
    ops: Backend,
    ranks: RelevantRanks,
    k: OneOrMany,
    share: Callable[[Backend, RelevantRanks, Array], Array],
) -> Array:
    """For each cutoff, the sum of each tie's share, given how many of its places are shown."""
    if not isinstance(k, RisingCutoffs):
        return ops.sum(share(ops, ranks, _shown(ops, ranks, k)))[..., None]
    # A cutoff splits one tie at most. Those ahead of it count in full, from one running sum.
    whole = ops.prepend(0.0, ops.running_sum(share(ops, ranks, _shown(ops, ranks, None))))
    place = _first_unfinished_tie(ops, ranks, ops.clip(k.values, None, ranks.depth))
    split = ranks.at(ops, place)
    return ops.take(whole, place) + share(ops, split, _shown(ops, split, k))


def _first_unfinished_tie(ops: Backend, ranks: RelevantRanks, last: Array) -> Array:
    """For each rank in `last`, which rises, find the first tie of any worth that ends past it.

    The result is `(..., queries, cutoffs)`, and holds the last place where there is no such tie.
    """
    # Padding may claim any rank, so it ends where the tie ahead of it does.
    stop = ops.running_max(ops.xp.where(ranks.worth != 0, ranks.before + ranks.size, 0))
    # Count the ties by the first cutoff that holds them whole, which spares a search in each query.
    first_cutoff = ops.count_up_to(last, stop - 1)
    finished = ops.running_sum(ops.scatter_add(first_cutoff, None, last.shape[0] + 1)[..., :-1])
    return ops.clip(ops.as_int(finished), None, stop.shape[-1] - 1)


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


def _first_relevant_tie(ops: Backend, ranks: RelevantRanks) -> RelevantRanks:
    """Return each query's first tie with a relevant item, or one of no worth if it has none."""
    return ranks.at(ops, ops.argmin(ops.as_int(ranks.worth <= 0))[..., None])


def _at_first_relevant(
    ops: Backend,
    ranks: RelevantRanks,
    tie: RelevantRanks,
    shown: Array,
    term: Callable[[Array], Array],
) -> Array:
    """Return the expected `term` of the rank of the first relevant item, for each cutoff.

    That item lies in `tie`, whose order is random. It counts as 0 if it is not within the first
    `shown` places of the tie.
    """
    xp, cutoffs = ops.xp, shown.shape[-1]
    before, size, relevant = map(ops.widen, (tie.before, tie.size, tie.worth))
    mean: Array | float = 0.0
    log_none = xp.zeros_like(relevant)
    # Each round reads every cutoff, so it takes at least as many places.
    step = max(ranks.worth.shape[-1], cutoffs, _PLACES_AT_ONCE)
    for block in blocks_of(ranks.widest, step):
        passed = ops.widen(ops.arange(block.stop - block.start) + block.start)
        # `chance` is that a place holds a relevant item, given that none before it does.
        # `log_none` is the logarithm of the chance that none before it does.
        chance = ops.clip(relevant / ops.clip(size - passed, 1.0), None, 1.0)
        log_none = log_none[..., -1:] + ops.prepend(0.0, ops.running_sum(xp.log1p(-chance)))
        terms = xp.exp(log_none[..., :-1]) * chance * term(before + passed + 1)
        mean = mean + _sums_of_first(ops, terms, shown - block.start)
    return cast(Array, mean)  # the loop ran, as `widest` is at least 1


def _sums_of_first(ops: Backend, terms: Array, counts: Array) -> Array:
    """For each count, the sum of so many terms. One count needs no running sum."""
    width = terms.shape[-1]
    if counts.shape[-1] == 1:
        return ops.sum(ops.xp.where(ops.arange(width) < counts, terms, 0.0))[..., None]
    return ops.take(ops.prepend(0.0, ops.running_sum(terms)), ops.clip(counts, 0, width))
