"""Thresholds that are chosen by a criterion, or by a least precision or true positive rate."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from xpmetrics._backend import Array
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import find, planner_of
from xpmetrics._engine.plan import ZERO_TO_ONE, Plan, Planner
from xpmetrics._intake import options
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.spec import spec
from xpmetrics._metrics.detection.criteria import (
    Criterion,
    GreatestMerit,
    best_of,
    by_score_of_negatives,
)
from xpmetrics._metrics.detection.rate_limits import slack_of_rates
from xpmetrics._metrics.families import OF_RATES, ONE_CLASS, detection_reader, undefined_as_nan
from xpmetrics._statistics.questions import (
    FirstCrossing,
    MinimumCost,
    OperatingPoint,
    Steps,
    finite_threshold,
)
from xpmetrics._statistics.sweep import FromSweep, by_score
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label


def best_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    criterion: str | Callable[..., Any] = "f1_score",
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> OperatingPoint:
    """The threshold at which a metric of predicted labels is best, and its value there.

    ::

        best of criterion(y_true, y_score >= threshold), over all thresholds

    Every distinct score is tried, and so is accepting nothing, whose threshold is +inf. The value
    flatters the system, as the threshold was chosen on these rows: report it on others.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    criterion
        A metric of two classes' labels, its name, a `functools.partial` of it, or one from
        `xpmetrics.extend.from_counts`. A loss is minimised. ``"balanced_accuracy"`` gives Youden's
        threshold.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    OperatingPoint
        The best ``value``, and the highest ``threshold`` that has it. Each has shape ``batch``.

    References
    ----------
    Fawcett (2006), An introduction to ROC analysis. doi:10.1016/j.patrec.2005.10.010

    Examples
    --------
    >>> best = xm.best_threshold([0, 1, 0, 1], [1, 2, 3, 4])
    >>> float(best.value), float(best.threshold)
    (0.8, 2.0)
    """
    return measure(best_threshold, locals())


def _direction_of_criterion(given: Mapping[str, Any]) -> bool | None:
    criterion = find(given.get("criterion", "f1_score"))
    return None if criterion is None else criterion.greater_is_better


@planner_of(
    best_threshold,
    "score",
    greater_is_better=True,
    range=ZERO_TO_ONE,
    direction_of=_direction_of_criterion,
)
def _plan_best_threshold(criterion: Any, pos_label: Any) -> Planner:
    chosen = Criterion(criterion)
    statistics = [FromSweep(by_score, GreatestMerit(chosen))]
    if not chosen.is_monotone:
        statistics.append(FromSweep(by_score_of_negatives, GreatestMerit(chosen, is_swapped=True)))

    def formula(ctx: Context, *points: OperatingPoint) -> OperatingPoint:
        merit, threshold = best_of(ctx.ops, points)
        # Adding 0 turns the -0.0 of a negated loss into 0.0.
        value = ctx.xp.where(merit == -math.inf, math.nan, chosen.sign * merit + 0.0)
        return undefined_as_nan(ctx, OperatingPoint._make((value, threshold)))

    def plan(rows: Outline) -> Plan:
        return Plan(
            detection_reader(rows, pos_label),
            tuple(statistics),
            formula,
            f"{ONE_CLASS}, or the criterion has no value at any threshold",
            binnable=chosen.is_monotone,
            range=chosen.range,
            depends_on_shares=chosen.depends_on_shares,
        )

    return plan


def recall_at_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    min_precision: float,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> OperatingPoint:
    """The greatest recall at a precision of at least `min_precision`.

    ::

        max(recall) over the thresholds where precision >= min_precision

    If no threshold reaches that precision, it is 0, at a threshold of +inf.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    min_precision
        From 0 to 1.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    OperatingPoint
        ``value``, and the highest ``threshold`` that reaches it. Each has shape ``batch``.

    References
    ----------
    Davis and Goadrich (2006), The relationship between precision-recall and ROC curves.
    doi:10.1145/1143844.1143874

    Examples
    --------
    >>> point = xm.recall_at_precision([0, 1, 0, 1], [1, 2, 3, 4], min_precision=0.9)
    >>> float(point.value), float(point.threshold)
    (0.5, 4.0)
    """
    return measure(recall_at_precision, locals())


def _minus_recall(steps: Steps, min_precision: float) -> Array:
    """A cost for each step: minus its recall if it is precise enough, and else 0."""
    is_precise = steps.tp >= min_precision * (steps.tp + steps.fp)
    return steps.ops.divide(steps.tp * steps.ops.widen(is_precise), -steps.positives)


@planner_of(recall_at_precision, "score", greater_is_better=True, range=ZERO_TO_ONE)
def _plan_recall_at_precision(min_precision: float, pos_label: Any) -> Planner:
    least = options.number("min_precision", min_precision, 0, 1, "[]")

    def formula(ctx: Context, point: OperatingPoint) -> OperatingPoint:
        return undefined_as_nan(ctx, OperatingPoint._make((0.0 - point.value, point.threshold)))

    def plan(rows: Outline) -> Plan:
        limit = least * (1 - slack_of_rates(rows.has_whole_weights))
        statistics = (FromSweep(by_score, MinimumCost(_minus_recall, (limit,))),)
        reader = detection_reader(rows, pos_label)
        return Plan(reader, statistics, formula, "y_true has no positives", binnable=True)

    return plan


def fpr_at_tpr(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    min_tpr: float,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> OperatingPoint:
    """The least false positive rate at a true positive rate of at least `min_tpr`.

    ::

        min(FPR) over the thresholds where TPR >= min_tpr

    With ``min_tpr=0.95`` it is the FPR95 of out-of-distribution detection.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    min_tpr
        From 0 to 1.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    OperatingPoint
        ``value``, and the highest ``threshold`` that reaches it. Each has shape ``batch``.

    References
    ----------
    Fawcett (2006), An introduction to ROC analysis. doi:10.1016/j.patrec.2005.10.010

    Examples
    --------
    >>> point = xm.fpr_at_tpr([0, 1, 0, 1], [1, 2, 3, 4], min_tpr=0.95)
    >>> float(point.value), float(point.threshold)
    (0.5, 2.0)
    """
    return measure(fpr_at_tpr, locals())


@spec
class _Reaches:
    """Whether a step's true positive rate is at least `rate`."""

    rate: float

    def __call__(self, steps: Steps) -> Array:
        return steps.tp >= self.rate * steps.positives


def _false_positive_rate(step: Steps) -> OperatingPoint:
    return _point(step, step.fp)


def _least_false_positive_rate(step: Steps) -> OperatingPoint:
    """On bins: if the bin's positives all came before its negatives."""
    return _point(step, step.xp.where(step.one_score, step.fp, step.fp_before))


def _point(step: Steps, fp: Array) -> OperatingPoint:
    value = step.ops.divide(fp, step.negatives) + 0 * step.fnr  # NaN if a class is absent
    return OperatingPoint._make((value, finite_threshold(step.ops, step.threshold)))


@planner_of(fpr_at_tpr, "score", greater_is_better=False, **OF_RATES)
def _plan_fpr_at_tpr(min_tpr: float, pos_label: Any) -> Planner:
    least = options.number("min_tpr", min_tpr, 0, 1, "[]")

    def formula(ctx: Context, point: OperatingPoint) -> OperatingPoint:
        if not least:  # which is reached before the first step, by accepting nothing
            point = OperatingPoint._make((0 * point.value, ctx.xp.full_like(point.value, math.inf)))
        return undefined_as_nan(ctx, point)

    def plan(rows: Outline) -> Plan:
        # A rate of 1 gets no slack, as a light positive must be accepted too.
        rate = least * (1 - slack_of_rates(rows.has_whole_weights) * (least < 1))
        bounds = _least_false_positive_rate, _false_positive_rate
        crossing = FromSweep(by_score, FirstCrossing(_Reaches(rate), _false_positive_rate, bounds))
        reader = detection_reader(rows, pos_label)
        return Plan(reader, (crossing,), formula, ONE_CLASS, binnable=True)

    return plan
