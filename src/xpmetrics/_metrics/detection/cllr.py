"""The cost of log-likelihood ratios."""

import math
from typing import Any

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import decoders
from xpmetrics._intake.outline import Outline
from xpmetrics._metrics import terms
from xpmetrics._metrics.families import (
    EVEN_ODDS,
    LOSS,
    OF_RATES,
    ONE_CLASS,
    detection_reader,
    llr_reader,
)
from xpmetrics._statistics.hull import OnHull
from xpmetrics._statistics.questions import MeanOverPositives, Steps
from xpmetrics._statistics.reweighing import ResultForm, typical_weight
from xpmetrics._statistics.sums import Sum, WeightedSum
from xpmetrics._statistics.sweep import FromSweep, by_score
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray


def cllr(
    y_true: ArrayLike,
    llr: ArrayLike,
    *,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The log loss in bits of natural log-likelihood ratios, with both classes counting equally.

    ::

        (mean over positives of log2(1 + exp(-llr))
         + mean over negatives of log2(1 + exp(llr))) / 2

    0 is perfect, and 1 is the cost of always answering 0.

    Parameters
    ----------
    y_true
        The label of each row.
    llr
        A natural log-likelihood ratio per row, of the positive class over the negative.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Brümmer and du Preez (2006), Application-independent evaluation of speaker detection.
    doi:10.1016/j.csl.2005.08.001

    Examples
    --------
    >>> float(xm.cllr([0, 1], [0.0, 0.0]))
    1.0
    """
    return measure(cllr, locals())


@planner_of(cllr, "llr", depends_on_shares=False, **LOSS)
def _plan_cllr(pos_label: Any) -> Planner:
    def plan(rows: Outline) -> Plan:
        reader = llr_reader(rows, pos_label, decoders.unbounded)
        return Plan(
            reader, (_LossOfEachClass(_loss_by_class, unbounded=True),), _balanced_bits, ONE_CLASS
        )

    return plan


class _LossOfEachClass(Sum):
    """The sum of `_loss_by_class`."""

    def unseen_rows(
        self, ops: Backend, value: WeightedSum, squared: WeightedSum, result: ResultForm
    ) -> list[WeightedSum]:
        """A row of either class that is just about to be wrong."""
        weights = typical_weight(ops, value.total[..., 2:], squared.total[..., 2:], 0.0)
        rows = (ops.xp.where(ops.arange(2) == side, weights, 0.0) for side in (0, 1))
        return [
            WeightedSum(ops.xp.concat([EVEN_ODDS * x, x], axis=-1), ops.sum(x)[..., None])
            for x in rows
        ]


def _loss_by_class(ops: Backend, truth: Array, pred: Array) -> Array:
    """Return `(..., rows, 4)`: the loss if positive, the loss if negative, and a flag for each."""
    xp, loss = ops.xp, terms.binary_logit_loss(ops, truth, pred)
    classes = [xp.broadcast_to(member, loss.shape) for member in (truth, ~truth)]
    losses = [xp.where(member, loss, 0.0) for member in classes]
    return xp.stack([*losses, *map(ops.widen, classes)], axis=-1)


def _balanced_bits(ctx: Context, summed: WeightedSum) -> Array:
    """Average the two classes' mean losses, from the sum of `_loss_by_class`, in bits."""
    return ctx.ops.sum(summed.total[..., :2] / summed.total[..., 2:]) / (2 * math.log(2))


def min_cllr(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """`cllr` after the best recalibration that keeps the order of the scores.

    ::

        min over rising functions f of cllr(y_true, f(y_score))

    It is read off the convex hull of the ROC curve.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Brümmer and du Preez (2006), Application-independent evaluation of speaker detection.
    doi:10.1016/j.csl.2005.08.001

    Brümmer and de Villiers (2013), The BOSARIS toolkit. arXiv:1304.2865

    Examples
    --------
    >>> float(xm.min_cllr([0, 1, 0, 1], [1, 2, 3, 4]))
    0.5
    """
    return measure(min_cllr, locals())


@planner_of(min_cllr, "score", greater_is_better=False, **OF_RATES)
def _plan_min_cllr(pos_label: Any) -> Planner:
    def plan(rows: Outline) -> Plan:
        statistics = (FromSweep(by_score, OnHull(MeanOverPositives(_edge_bits))),)
        reader = detection_reader(rows, pos_label)
        return Plan(reader, statistics, lambda ctx, bits: bits, ONE_CLASS, binnable=True)

    return plan


def _edge_bits(edges: Steps) -> Array:
    """Return the cost in bits of each edge of the ROC's convex hull, per unit of its rise.

    The best likelihood ratio for the rows of an edge is its slope, rise / run. Its positives then
    cost rise * ln(1 + run / rise), and its negatives run * ln(1 + rise / run).
    """
    xp = edges.xp
    rise = (edges.tp - edges.tp_before) / edges.positives
    run = (edges.fp - edges.fp_before) / edges.negatives
    odds = run / xp.where(rise > 0, rise, 1.0)
    nats = xp.log1p(odds) + odds * xp.log1p(1 / xp.where(odds > 0, odds, 1.0))
    return nats / (2 * math.log(2))
