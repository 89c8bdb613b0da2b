"""The ranks of each query's mates in a gallery, by counting the scores ahead of them."""

from collections.abc import Sequence
from typing import NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._metrics.retrieval.measures import Measure, of_lists
from xpmetrics._statistics.rankings import QueryItems, RelevantRanks, TieRule, with_ideal
from xpmetrics._tools.embeddings.gallery import QueryBlock


class Sources(NamedTuple):
    """Integer ids. A gallery row with both a query's label and its source is left out."""

    of_queries: Array  # by row
    of_items: Array  # by column


class _RankedMates(NamedTuple):
    """Each query's rows of its own label, by falling score, with shape `(queries, width)`.

    A tie is all the gallery's rows with one score. No count includes a row that is left out.
    """

    is_mate: Array  # false for padding, and for a row that is left out
    is_first: Array  # it is the first entry of its tie
    before: Array  # the rows ahead of the tie
    size: Array  # the rows in the tie
    mates: Array  # the mates in the tie
    mates_before: Array  # the mates ahead of the tie
    mates_so_far: Array  # the mates ahead of this entry


def measured(
    ops: Backend,
    measures: Sequence[Measure],
    sources: Sources | None,
    places: Array,
    block: QueryBlock,
) -> list[Array]:
    """Each measure's values for the block's queries.

    `places` gives each column's row in the input, by which `ties="first"` breaks ties.
    """
    items, run = block.scores.shape[-1], ops.runner.compiled
    found: dict[Measure, Array] = {}
    in_order = [x for x in measures if x.ties == "first"]  # counts cannot tell that order
    counted = [x for x in measures if x.ties != "first"]
    if in_order:
        values = run(_as_lists, ops, block, sources, places, in_order)
        found.update(zip(in_order, values, strict=True))
    if counted:
        depth = max(x.depth(lambda: block.width, items) for x in counted)
        mates = run(_mates, ops, block, sources, depth)
        widest = int(ops.xp.max(ops.xp.where(mates.is_mate, mates.size, 1)))
        # The largest tie is rounded up to a power of two, so that few compiled programs serve.
        widest = min(1 << (widest - 1).bit_length(), depth)
        found.update(zip(counted, run(_of_mates, ops, mates, counted, depth, widest), strict=True))
    return [found[measure] for measure in measures]


def _is_left_out(ops: Backend, block: QueryBlock, sources: Sources, columns: Array) -> Array:
    return ops.take(sources.of_items, columns) == ops.take(sources.of_queries, block.row)[:, None]


def _as_lists(
    ops: Backend, block: QueryBlock, sources: Sources | None, places: Array, measures: list[Measure]
) -> list[Array]:
    """The measures from each query's whole list of scores, as the retrieval metrics take it."""
    columns, first = ops.arange(block.scores.shape[-1]), block.first[:, None]
    is_mate = (columns >= first) & (columns < first + block.mate_count[:, None])
    keep = None if sources is None else ~(is_mate & _is_left_out(ops, block, sources, columns))
    return of_lists(ops, QueryItems(is_mate, block.scores, keep, places), measures)


def _mates(ops: Backend, block: QueryBlock, sources: Sources | None, depth: int) -> _RankedMates:
    """Rank the mates by counting the scores ahead of each. Ranks past `depth` are not exact."""
    xp = ops.xp
    columns, is_real = block.columns(ops)
    keys = ops.keys(ops.take(block.scores, columns))
    marks, order = ops.sort_order(xp.where(is_real, keys, ops.last_key(keys)))
    is_real, columns = ops.take(is_real, order), ops.take(columns, order)
    is_out = is_real & (sources is not None and _is_left_out(ops, block, sources, columns))
    # Up to `width` of the rows that are counted may be left out, so the count goes that much
    # deeper.
    above, through = ops.count_ahead(block.scores, marks, depth + block.width)
    first, stop = ops.tie_extents(marks)
    mates, out = (ops.prepend(0.0, ops.running_sum(x)) for x in (is_real & ~is_out, is_out))
    before = above - ops.as_int(ops.take(out, first))
    size = ops.clip(through - ops.as_int(ops.take(out, stop)) - before, 1)
    ahead = ops.take(mates, first)
    is_first = first == ops.arange(block.width)
    tied = ops.take(mates, stop) - ahead
    return _RankedMates(is_real & ~is_out, is_first, before, size, tied, ahead, mates[..., :-1])


def _of_mates(
    ops: Backend, mates: _RankedMates, measures: list[Measure], depth: int, widest: int
) -> list[Array]:
    rules = dict.fromkeys(measure.ties for measure in measures)
    ranks = {ties: _ranks(ops, mates, ties, depth, widest) for ties in rules}
    return [measure.of(ops, ranks[measure.ties]) for measure in measures]


def _ranks(
    ops: Backend, mates: _RankedMates, ties: TieRule, depth: int, widest: int
) -> RelevantRanks:
    """The mates' ranks under a rule for ties. `widest` bounds the size of a tie."""
    each = ops.widen(mates.is_mate)
    total = ops.sum(each)[..., None]
    if ties == "mean":
        worth = ops.xp.where(mates.is_first, mates.mates, 0.0)
        ranks = RelevantRanks(
            mates.before, mates.size, worth, mates.mates_before, total, depth, widest
        )
    else:
        # The mates of a tie take its first ranks in turn, or for "worst" its last.
        before = mates.before + ops.as_int(mates.mates_so_far - mates.mates_before)
        if ties == "worst":
            before = before + ops.clip(mates.size - ops.as_int(mates.mates), 0)
        ranks = RelevantRanks(
            before, ops.xp.ones_like(before), each, mates.mates_so_far, total, depth, 1
        )
    return with_ideal(ops, ranks, each)
