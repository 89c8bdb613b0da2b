"""How two values order the pairs of rows, counted in n log n steps and not pair by pair."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Statistic

EVENT = "event"  # the column that is false where a row's truth is a censored time
_GLANCE = 8192  # rows, by which to judge whether there are few distinct values
_CELLS_PER_ROW = 2  # up to here, a table of the combinations of values is quicker than sorting


class PairCounts(NamedTuple):
    """The weight of some kinds of pair, each `(*batch,)` and on one arbitrary scale.

    A pair weighs the product of its rows' weights. They are floats, which do not overflow.
    """

    ordered: Array  # the truth orders the pair, and its lesser value is not censored
    opposed: Array  # of those: the prediction has the other order
    tied: Array  # of those: the predictions are equal
    told_apart: Array  # of all pairs: the predictions differ


class _DenseRanks(NamedTuple):
    """The result of `Backend.ranks_among_distinct` for sort keys: the greatest value has rank 0."""

    of_rows: Array  # (rows,)
    distinct: int


@spec
class OrderedPairs(Statistic):
    """The `PairCounts` of a truth and a prediction of `(*batch, rows)`.

    With the rows in the order of the truth, the opposed pairs are the inversions of the prediction.
    """

    gathered = True

    def build(self, samples: Samples) -> PairCounts:
        counts = samples.ops.runner.if_free(partial(_from_ranks, samples))
        return _from_sorts(samples) if counts is None else counts


def _from_ranks(samples: Samples) -> PairCounts | None:
    """The quicker ways for one slice, with shapes that depend on its values. None if none suits."""
    if samples.batch or samples.keep is not None or not samples.size:
        return None
    ops, are_plain = samples.ops, samples.weight is None and EVENT not in samples.columns

    def ranks(stride: int) -> list[_DenseRanks]:
        columns = samples.truth[::stride], samples.pred[::stride]
        return [_DenseRanks(*ops.ranks_among_distinct(ops.keys(x))) for x in columns]

    def fit_a_table(truth: _DenseRanks, pred: _DenseRanks) -> bool:
        return truth.distinct * pred.distinct <= _CELLS_PER_ROW * samples.size

    # Weighted or censored rows gain from their ranks only by a table. A glance may rule that out.
    stride = samples.size // _GLANCE
    if not are_plain and stride > 1 and not fit_a_table(*ranks(stride)):
        return None
    truth, pred = ranks(stride=1)
    if fit_a_table(truth, pred):
        return _from_table(samples, truth, pred)
    return _of_plain_rows(ops, truth, pred) if are_plain else None


def _from_table(samples: Samples, truth: _DenseRanks, pred: _DenseRanks) -> PairCounts:
    """The counts from the weight of each combination of values. Tables are `(truths, preds)`."""
    ops, xp, weight = samples.ops, samples.xp, samples.weight
    cell, shape = truth.of_rows * pred.distinct + pred.of_rows, (truth.distinct, pred.distinct)
    if weight is not None:
        weight = _near_a_total_of_1(ops, weight)

    def tables(cell: Array, layers: int) -> Array:
        return xp.reshape(ops.scatter_add(cell, weight, layers * math.prod(shape)), (-1, *shape))

    def before(amounts: Array) -> Array:
        """Along the last axis, the sum over the lower ranks, and so over the greater values."""
        return ops.running_sum(ops.prepend(0.0, amounts[..., :-1]))

    def over_greater_truths(table: Array) -> Array:
        return xp.moveaxis(before(xp.moveaxis(table, 0, -1)), -1, 0)

    def pairs(a: Array, b: Array) -> Array:
        return ops.sum_of_products(xp.reshape(a, (-1,)), xp.reshape(b, (-1,)))

    # `lesser` is the weight in each cell that can be the lesser of a pair. `greater` is that of the
    # rows with the cell's prediction and a greater truth.
    if EVENT in samples.columns:
        layers = tables(cell + math.prod(shape) * ops.as_int(samples.columns[EVENT]), 2)
        censored, lesser = layers[0, ...], layers[1, ...]
        every = censored + lesser
        # A censored row outlasts an event at the same time.
        greater = over_greater_truths(every) + censored
    else:
        every = lesser = tables(cell, 1)[0, ...]
        greater = over_greater_truths(every)
    of_preds = ops.sum(every, axis=0)
    return PairCounts(
        ordered=pairs(ops.sum(lesser), ops.sum(greater)),
        # The greater truth meets the lesser ones whose prediction is greater than its own.
        opposed=pairs(before(lesser), greater),
        tied=pairs(lesser, greater),
        told_apart=pairs(of_preds, before(of_preds)),
    )


def _of_plain_rows(ops: Backend, truth: _DenseRanks, pred: _DenseRanks) -> PairCounts:
    """The counts where no row is censored and each pair weighs 1."""
    xp, size, bits = ops.xp, truth.of_rows.shape[0], (pred.distinct - 1).bit_length()
    narrowest = xp.int32 if truth.distinct << bits <= 1 << 31 else ops.int
    first, second = (xp.astype(x.of_rows, narrowest, copy=False) for x in (truth, pred))
    # By the truth and then by the prediction, so no tie of the truth holds an inversion.
    both = ops.sort(first << bits | second)
    opposed = ops.tied_inversions(both & ((1 << bits) - 1))

    def pairs_that_differ(ranks: _DenseRanks) -> Array:
        if ranks.distinct == size:
            return ops.full((), size * (size - 1) / 2)
        alike = ops.scatter_add(ranks.of_rows, None, ranks.distinct)
        return ops.sum(alike * (size - alike)) / 2

    ordered, told_apart = pairs_that_differ(truth), pairs_that_differ(pred)
    if pred.distinct == size:
        return PairCounts(ordered, opposed, ops.full((), 0.0), told_apart)
    # Each row differs in one of its values from all those before its own run of equal rows.
    differ_in_either = ops.sum(ops.tie_starts(both))
    tied = differ_in_either - told_apart  # the pairs that differ in the truth alone
    return PairCounts(ordered, opposed, tied, told_apart)


def _from_sorts(samples: Samples) -> PairCounts:
    """The way for any rows, with static shapes."""
    ops, event = samples.ops, samples.columns.get(EVENT)
    # Each array below is `(..., rows)`. A tie is named by its first place, and `a << bits | b`
    # sorts by `a` and then by `b`. All values fall, as sort keys rise.
    bits = (samples.size - 1).bit_length()
    low_bits = (1 << bits) - 1
    pred_keys, by_pred = ops.sort_order(ops.keys(samples.pred))
    truth_keys, source = ops.sort_order(ops.take(ops.keys(samples.truth), by_pred))
    pred_tie, truth_tie = ops.tie_starts(pred_keys), ops.tie_starts(truth_keys)
    if event is not None:  # a censored row outlasts an event at the same time
        truth_tie = 2 * truth_tie + ops.as_int(ops.take(ops.take(event, by_pred), source))

    # The first order: by the truth and then by the prediction, so no tie holds an inversion.
    both = ops.sort(truth_tie << bits | source)
    source, truth_tie = both & low_bits, ops.tie_starts(both >> bits)
    weight, lesser = _weights(samples, event, lambda x: ops.take(ops.take(x, by_pred), source))
    ordered = _pairs_with_earlier(ops, lesser, weight, truth_tie)

    if weight is None and _is_untied(ops, pred_keys):
        opposed, tied = ops.inversions(source, None, lesser), ops.full((), 0.0)
    else:
        # The second order: by the prediction, and then by the first, whose places it lists.
        places = ops.sort(ops.take(pred_tie, source) << bits | ops.arange(samples.size)) & low_bits
        weight, lesser = (None if x is None else ops.take(x, places) for x in (weight, lesser))
        joint_tie = ops.tie_starts(pred_tie << bits | ops.take(truth_tie, places))
        tied = _pairs_with_earlier(ops, lesser, weight, joint_tie, since=pred_tie)
        opposed = ops.inversions(places, lesser, weight)
    told_apart = _pairs_with_earlier(ops, weight, weight, pred_tie)
    counts = ordered, opposed, tied, told_apart
    return PairCounts._make(ops.xp.broadcast_to(x, samples.batch) for x in counts)


def _is_untied(ops: Backend, ordered: Array) -> bool:
    """Whether it is known, with no wait for a device, that the sorted keys all differ."""
    return bool(ops.runner.if_free(lambda: ops.all(ordered[..., 1:] != ordered[..., :-1])))


def _weights(
    samples: Samples, event: Array | None, arrange: Callable[[Array], Array]
) -> tuple[Array | None, Array | None]:
    """Each row's weight as the greater of a pair, and as the lesser. None stands for ones."""
    ops, weight = samples.ops, samples.row_weight
    if weight is not None:
        weight = arrange(_near_a_total_of_1(ops, weight))
    if event is None:
        return weight, weight
    is_event = ops.widen(arrange(event))
    return weight, is_event if weight is None else weight * is_event


def _near_a_total_of_1(ops: Backend, weight: Array) -> Array:
    """Scale the weights of each slice so that products of two neither overflow nor vanish."""
    return weight * ops.rescaling(ops.sum(weight))[..., None]


def _pairs_with_earlier(
    ops: Backend, own: Array | None, other: Array | None, stop: Array, since: Array | None = None
) -> Array:
    """The weight of the pairs of each row with the rows before its `stop`, from `since` on.

    The row weighs in with `own`, and its partners with `other`. None stands for ones.
    """
    before = None if other is None else ops.prepend(0.0, ops.running_sum(other))

    def up_to(places: Array) -> Array:
        return places if before is None else ops.take(before, places)

    partners = up_to(stop) if since is None else up_to(stop) - up_to(since)
    return ops.sum(partners if own is None else own * ops.widen(partners))
