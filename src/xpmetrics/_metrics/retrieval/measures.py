"""A retrieval metric with its options, and several of them over one ordering."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.spec import spec
from xpmetrics._metrics.retrieval.rank_formulas import Cutoff, RankFormula, at_cutoffs
from xpmetrics._statistics.rankings import Ordering, QueryItems, RelevantRanks, TieRule, with_ideal

# How a grade becomes an item's worth: by the name of a gain, or as 1 from this grade up, else 0.
Worth: TypeAlias = Literal["linear", "exponential"] | float

_LARGEST_EXPONENT = 512.0


@spec
class Measure:
    """A retrieval metric with the options that decide each query's value."""

    formula: RankFormula
    cutoffs: tuple[Cutoff, ...]
    several: bool  # the result has an axis of cutoffs
    ties: TieRule
    worth: Worth
    whole_grades: bool  # the caller has not said which grades between whole ones are relevant

    @property
    def key(self) -> str:
        """The name of the column that holds this measure's values. See `query_rows`."""
        return " ".join(str(getattr(x, "__name__", x)) for x in vars(self).values())

    def of(self, ops: Backend, ranks: RelevantRanks) -> Array:
        """Return `(..., queries)`, or `(..., queries, cutoffs)` if there are `several`.

        A query with no relevant item gets NaN.
        """
        found = at_cutoffs(ops, self.formula, ranks, self.cutoffs)
        found = ops.xp.where(ranks.total == 0, math.nan, found)
        return found if self.several else found[..., 0]

    def depth(self, most_relevant: Callable[[], int], items: int) -> int:
        """Return the last rank that any cutoff looks at, in lists of so many items.

        `most_relevant` bounds the number of relevant items of a query, and is called only for "R".
        """
        last = (most_relevant() if k == "R" else k or items for k in self.cutoffs)
        return min(max(1, *last), items)


def of_lists(ops: Backend, lists: QueryItems, measures: Sequence[Measure]) -> list[Array]:
    """Return `Measure.of` for each measure, from lists of `(..., queries, items)`.

    Measures with the same rule for ties share one ordering of the items.
    """
    width = lists.score.shape[-1]

    @cache
    def worth_of(kind: Worth) -> Array:
        worth = _worth(ops, lists, kind)
        return worth if lists.keep is None else ops.masked(lists.keep, worth, 0.0)

    def depth_of(measure: Measure) -> int:
        def most_relevant() -> int:
            worth = worth_of(measure.worth)
            return ops.runner.if_free(lambda: max(int(ops.xp.max(ops.sum(worth))), 1)) or width

        return measure.depth(most_relevant, width)

    @cache
    def ordering(ties: TieRule) -> Ordering:
        return Ordering(ops, lists, ties, max(depth_of(x) for x in measures if x.ties == ties))

    @cache
    def ranks(ties: TieRule, kind: Worth) -> RelevantRanks:
        found = ordering(ties).ranks(worth_of(kind))
        return with_ideal(ops, found, worth_of(kind)) if isinstance(kind, str) else found

    return [measure.of(ops, ranks(measure.ties, measure.worth)) for measure in measures]


def _worth(ops: Backend, lists: QueryItems, kind: Worth) -> Array:
    """Return each item's gain, or 1 if it is relevant and 0 if not: `(..., queries, items)`."""
    grade = ops.widen(lists.grade)
    if not isinstance(kind, str):
        return ops.widen(grade >= kind)
    gain = ops.clip(grade, 0.0)
    if kind == "linear":
        return gain
    # NDCG is a ratio, so a query's gains may be scaled down, where they would overflow.
    gain = gain if lists.keep is None else ops.masked(lists.keep, gain, 0.0)
    excess = ops.clip(ops.xp.max(gain, axis=-1, keepdims=True) - _LARGEST_EXPONENT, 0.0)
    # This is (2**gain - 1) / 2**excess.
    return ops.xp.where(gain > 0, 2.0 ** (gain - excess) - 2.0**-excess, 0.0)
