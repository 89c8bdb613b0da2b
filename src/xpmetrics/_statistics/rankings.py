"""Where each query's relevant items rank. The last axis holds the items, or their ties."""

import math
from typing import Literal, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend

TieRule: TypeAlias = Literal["mean", "worst", "best", "first"]


class RelevantRanks(NamedTuple):
    """Each query's ties by rising rank, as arrays that broadcast to `(..., places)`.

    An item's worth is its gain, or 1 if it is relevant. The items of a tie are taken in a uniformly
    random order. Places of no worth are padding.
    """

    before: Array  # the number of items ahead of the tie
    size: Array  # the number of items in the tie
    worth: Array  # of all the tie's items
    worth_before: Array  # of the items ahead of the tie; `ideal` has None here
    total: Array  # of the query's items, retrieved or not, along an axis of length 1
    depth: int  # ranks past this are not known
    widest: int  # the most ranks up to `depth` that one tie takes
    ideal: "RelevantRanks | None" = None  # in the best order, where worth is a gain

    def at(self, ops: Backend, places: Array) -> "RelevantRanks":
        """Return the ties at some places of each query."""
        fields = self.before, self.size, self.worth, self.worth_before
        taken = [None if x is None else ops.take(x, places) for x in fields]
        return RelevantRanks._make((*taken, self.total, self.depth, self.widest, None))


class QueryItems(NamedTuple):
    """The items of some queries, as arrays of shape `(..., items)`."""

    grade: Array
    score: Array
    keep: Array | None = None
    place: Array | None = None  # each item's place in the input, if the order here differs


class Ordering:
    """The order of the first `depth` items of each list, found once for any measure of worth."""

    def __init__(self, ops: Backend, lists: QueryItems, ties: TieRule, depth: int) -> None:
        self.ops, self.width = ops, lists.score.shape[-1]
        self.depth, self.ranked = min(depth, self.width), _retrieved(ops, lists)
        keys = ops.keys(lists.score)
        self._keys = self._only_ranked(keys, ops.last_key(keys))
        # One more shows whether the last is tied.
        top, order = ops.least(self._keys, min(depth + 1, self.width))
        self._top, self._order = top[..., :depth], order[..., :depth]
        has_ties = not ops.runner.if_free(lambda: ops.all(top[..., 1:] != top[..., :-1]))
        self._shares_ties = has_ties and ties == "mean"
        if has_ties and ties != "mean":
            self._order = self._with_ties_broken(lists, ties)

    def _only_ranked(self, values: Array, otherwise: float) -> Array:
        return values if self.ranked is None else self.ops.masked(self.ranked, values, otherwise)

    def _with_ties_broken(self, lists: QueryItems, ties: TieRule) -> Array:
        """Return the places of the top items, `(..., depth)`, with ties ordered by the rule."""
        ops, xp, order = self.ops, self.ops.xp, self._order
        if ties == "first":
            second = ops.widen(ops.arange(self.width) if lists.place is None else lists.place)
        else:
            second = ops.widen(lists.grade) * (1.0 if ties == "worst" else -1.0)
        second = self._only_ranked(second, math.inf)
        if self.depth < self.width:  # the last tie may reach past the depth
            last = self._top[..., -1:]
            within = xp.where(self._keys == last, second, math.inf)
            order = ops.least(xp.where(self._keys < last, -math.inf, within), self.depth)[1]
        # Sort by the second key, and then stably by the score.
        order = ops.take(order, ops.sort_order(ops.take(second, order))[1])
        return ops.take(order, xp.argsort(ops.take(self._keys, order), axis=-1, stable=True))

    def ranks(self, worth: Array) -> RelevantRanks:
        """Return the ranks and worth of the top ties. `worth` is `(..., items)`, 0 where masked."""
        ops, xp, place = self.ops, self.ops.xp, self.ops.arange(self.depth)
        total, worth = ops.sum(worth)[..., None], self._only_ranked(worth, 0.0)
        own = ops.take(worth, self._order)
        summed = ops.prepend(0.0, ops.running_sum(own))
        if not self._shares_ties:
            alone = ops.full((self.depth,), 1, ops.int)
            return RelevantRanks(place, alone, own, summed[..., :-1], total, self.depth, 1)
        first, stop = ops.tie_extents(self._top)
        tied = ops.take(summed, stop) - summed[..., :-1]
        if self.depth < self.width:
            # The last tie may reach past the depth, so it is counted among all the items.
            is_last, in_last = stop == self.depth, self._keys == self._top[..., -1:]
            stop = xp.where(is_last, first + ops.count(in_last)[..., None], stop)
            tied = xp.where(is_last, ops.sum(ops.masked(in_last, worth, 0.0))[..., None], tied)
        if self.ranked is not None:  # unranked items would tie with the least integer score
            stop = xp.minimum(stop, ops.count(self.ranked)[..., None])
        # A tie's whole worth stands at its first place, and its other places are padding.
        size, tied = ops.clip(stop - first, 1), xp.where(place == first, tied, 0.0)
        return RelevantRanks(first, size, tied, summed[..., :-1], total, self.depth, self.depth)


def _retrieved(ops: Backend, lists: QueryItems) -> Array | None:
    """Return a mask of the items that are ranked, or None for all. A score of -inf is not."""
    ranked = lists.keep
    if ops.kind(lists.score) == "float":
        finite = lists.score != -math.inf
        ranked = finite if ranked is None else ranked & finite
    if ranked is None:
        return None
    return None if ops.runner.if_free(lambda: ops.all(ranked)) else ranked


def with_ideal(ops: Backend, ranks: RelevantRanks, gains: Array) -> RelevantRanks:
    """Add the ranks that the items would have by falling `gains`, of shape `(..., items)`."""
    count = min(ranks.depth, gains.shape[-1])
    falling = ops.scores(ops.least_values(ops.keys(gains), count), gains.dtype)
    place, alone = ops.arange(count), ops.full((count,), 1, ops.int)
    return ranks._replace(
        ideal=RelevantRanks._make((place, alone, falling, None, ranks.total, ranks.depth, 1, None))
    )
