"""The cost of log-likelihood ratios."""

import math
from typing import Any

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.plan import Context, Plan
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._intake import values
from xpmetrics._intake.rows import Rows
from xpmetrics._metrics import terms
from xpmetrics._metrics.detection import detection_reader
from xpmetrics._metrics.ranking import ONE_CLASS
from xpmetrics._statistics.questions import MeanOverPositives, OnHull
from xpmetrics._statistics.steps import Steps
from xpmetrics._statistics.sums import Sum, Summed
from xpmetrics._statistics.sweep import Ask
from xpmetrics._statistics.trials import by_score


@metric("llr", greater_is_better=False, differentiable=True)
def cllr(
    y_true: Array,
    llr: Array,
    *,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The log loss in bits of natural log-likelihood ratios, with both classes counting equally.

    0 is perfect, and 1 is the cost of always answering 0.

    Examples
    --------
    >>> float(xm.cllr([0, 1], [0.0, 0.0]))
    1.0
    """

    def plan(rows: Rows) -> Plan:
        reader = detection_reader(rows, pos_label)._replace(pred=values.unbounded)
        return Plan(reader, (Sum(_loss_by_class, unbounded=True),), _balanced_bits, ONE_CLASS)

    return measure(cllr, plan, y_true, llr, sample_weight, where, axis, class_weight)


def _loss_by_class(ops: Backend, truth: Array, pred: Array) -> Array:
    xp, loss = ops.xp, terms.binary_logit_loss(ops, truth, pred)
    classes = [xp.broadcast_to(member, loss.shape) for member in (truth, ~truth)]
    losses = [xp.where(member, loss, 0.0) for member in classes]
    return xp.stack([*losses, *map(ops.widen, classes)], axis=-1)


def _balanced_bits(ctx: Context, summed: Summed) -> Array:
    return ctx.ops.sum(summed.total[..., :2] / summed.total[..., 2:]) / (2 * math.log(2))


@metric("score", greater_is_better=False)
def min_cllr(
    y_true: Array,
    y_score: Array,
    *,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """`cllr` after the best recalibration that keeps the order of the scores.

    Examples
    --------
    >>> float(xm.min_cllr([0, 1, 0, 1], [1, 2, 3, 4]))
    0.5
    """

    def plan(rows: Rows) -> Plan:
        needs = (Ask(by_score, OnHull(MeanOverPositives(_edge_bits))),)
        reader = detection_reader(rows, pos_label)
        return Plan(reader, needs, lambda ctx, bits: bits, ONE_CLASS, binnable=True)

    return measure(min_cllr, plan, y_true, y_score, sample_weight, where, axis, class_weight)


def _edge_bits(edges: Steps) -> Array:
    """The best ratio on an edge of the hull is its slope. This is its cost per unit of rise."""
    xp = edges.xp
    rise = (edges.tp - edges.tp_before) / edges.positives
    run = (edges.fp - edges.fp_before) / edges.negatives
    odds = run / xp.where(rise > 0, rise, 1.0)
    nats = xp.log1p(odds) + odds * xp.log1p(1 / xp.where(odds > 0, odds, 1.0))
    return nats / (2 * math.log(2))
