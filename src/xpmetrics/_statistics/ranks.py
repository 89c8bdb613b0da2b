"""The moments of the ranks of the truth and of the prediction."""

from typing import NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Statistic


class RankSums(NamedTuple):
    """Weighted sums of products of ranks, which are counted from their mean."""

    truth: Array
    pred: Array
    cross: Array


@spec
class RankSpread(Statistic):
    """The `RankSums` of a truth and a prediction of `(*batch, rows)`, for Spearman's rho."""

    gathered = True

    def build(self, samples: Samples) -> RankSums:
        ops, weight = samples.ops, samples.row_weight
        of_truth, order, weight = _ranked(ops, samples.truth, weight)
        # The prediction is taken in the truth's order, and the truth's ranks then in its order.
        of_pred, order, weight = _ranked(ops, ops.take(samples.pred, order), weight)
        of_truth = ops.take(of_truth, order)
        pairs = (of_truth, of_truth), (of_pred, of_pred), (of_truth, of_pred)
        return RankSums._make(
            samples.per_slice(ops.sum_of_products(a if weight is None else a * weight, b))
            for a, b in pairs
        )


def _ranked(ops: Backend, values: Array, weight: Array | None) -> tuple[Array, Array, Array | None]:
    """Sort the rows by falling value. Return their centred ranks, former places and weights.

    All are `(..., rows)`. A centred rank is the weight above the row less the weight below it. With
    weights, it is given as a share of their total.
    """
    keys, order = ops.sort_order(ops.keys(values))
    if weight is None:
        return ops.centred_ranks(keys), order, None
    weight = ops.take(weight, order)
    first, stop = ops.tie_extents(keys)
    before = ops.prepend(0.0, ops.running_sum(weight))
    ranks = (ops.take(before, first) + ops.take(before, stop)) / before[..., -1:] - 1
    # A device's running sum can round a constant's rank off 0. So the ranks are set to 0 in a slice
    # where the greatest of them is no greater than the least.
    ends = [ops.xp.max(ops.xp.where(weight > 0, x, -2.0), axis=-1) for x in (ranks, -ranks)]
    return ranks * ops.widen(ends[0] > -ends[1])[..., None], order, weight
