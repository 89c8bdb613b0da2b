"""How two values order the pairs of rows, counted in n log n steps and not pair by pair."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Statistic

EVENT = "event"  # the column that is false where a row's truth is a censored time
_GLANCE = 2048  # rows, by which to judge whether there are few distinct values


class PairCounts(NamedTuple):
    """The weight of some kinds of pair, each `(*batch,)` and on one arbitrary scale.

    A pair weighs the product of its rows' weights. They are floats, which do not overflow.
    """

    ordered: Array  # the truth orders the pair, and its lesser value is not censored
    opposed: Array  # of those: the prediction has the other order
    tied: Array  # of those: the predictions are equal
    told_apart: Array  # of all pairs: the predictions differ


@spec
class OrderedPairs(Statistic):
    """The `PairCounts` of a truth and a prediction of `(*batch, rows)`.

    With the rows in the order of the truth, the opposed pairs are the inversions of the prediction.
    """

    gathered = True

    def build(self, samples: Samples) -> PairCounts:
        tallied = samples.ops.runner.if_free(partial(_tallied, samples))
        samples = samples if tallied is None else tallied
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
        if event is not None or not _is_untied(ops, truth_keys):
            both = ops.sort(truth_tie << bits | source)
            source, truth_tie = both & low_bits, ops.tie_starts(both >> bits)
        weight, lesser = _weights(samples, event, lambda x: ops.take(ops.take(x, by_pred), source))
        ordered = _pairs_with_earlier(ops, lesser, weight, truth_tie)

        if weight is None and _is_untied(ops, pred_keys):
            opposed, tied = ops.inversions(source, None, lesser), ops.full((), 0.0)
        else:
            # The second order: by the prediction, and then by the first, whose places it lists.
            keys = ops.take(pred_tie, source) << bits | ops.arange(samples.size)
            places = ops.sort(keys) & low_bits
            weight, lesser = (None if x is None else ops.take(x, places) for x in (weight, lesser))
            joint_tie = ops.tie_starts(pred_tie << bits | ops.take(truth_tie, places))
            tied = _pairs_with_earlier(ops, lesser, weight, joint_tie, since=pred_tie)
            opposed = ops.inversions(places, lesser, weight)
        told_apart = _pairs_with_earlier(ops, weight, weight, pred_tie)
        counts = ordered, opposed, tied, told_apart
        return PairCounts._make(ops.xp.broadcast_to(x, samples.batch) for x in counts)


def _tallied(samples: Samples) -> Samples | None:
    """If many rows have few distinct values: one weighted row for each combination. It reads."""
    ops, event = samples.ops, samples.columns.get(EVENT)
    if samples.batch or samples.keep is not None or samples.size < 8 * _GLANCE:
        return None
    both = [x if ops.exceeds_float(x) else ops.widen(x) for x in (samples.truth, samples.pred)]
    glances = [ops.distinct(x[:: samples.size // _GLANCE]).shape[0] for x in both]
    # A glance misses the rare values, so all the rows have several times as many combinations.
    if max(glances) > _GLANCE // 4 or 8 * glances[0] * glances[1] > samples.size:
        return None
    truths, preds = map(ops.distinct, both)
    cells = 2 * truths.shape[0] * preds.shape[0]
    if cells > samples.size:
        return None
    truth, pred = (ops.count_up_to(*pair) - 1 for pair in zip((truths, preds), both, strict=True))
    is_event = 1 if event is None else ops.as_int(event)
    weight = ops.scatter_add(2 * (truth * preds.shape[0] + pred) + is_event, samples.weight, cells)
    cell = ops.true_places(weight > 0)
    truth, pred = cell // 2 // preds.shape[0], cell // 2 % preds.shape[0]
    return Samples(ops, (), truth, pred, ops.take(weight, cell), None, {EVENT: cell % 2 == 1})


def _is_untied(ops: Backend, ordered: Array) -> bool:
    """Whether it is known, with no wait for a device, that the sorted keys all differ."""
    return bool(ops.runner.if_free(lambda: ops.all(ordered[..., 1:] != ordered[..., :-1])))


def _weights(
    samples: Samples, event: Array | None, arrange: Callable[[Array], Array]
) -> tuple[Array | None, Array | None]:
    """Each row's weight as the greater of a pair, and as the lesser. None stands for ones."""
    ops, weight = samples.ops, samples.row_weight
    if weight is not None:  # near a total of 1, products of two neither overflow nor vanish
        weight = arrange(weight * ops.rescaling(ops.sum(weight))[..., None])
    if event is None:
        return weight, weight
    is_event = ops.widen(arrange(event))
    return weight, is_event if weight is None else weight * is_event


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
