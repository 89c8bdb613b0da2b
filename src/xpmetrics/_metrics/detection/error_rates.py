"""Error rates at a threshold."""

import math
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

from xpmetrics._backend import Array, named_result
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import containers, options
from xpmetrics._intake.classes import categories
from xpmetrics._intake.outline import Outline
from xpmetrics._metrics.detection.rate_limits import PointAndTotals, RateLimits
from xpmetrics._metrics.families import OF_RATES, ONE_CLASS, detection_reader, undefined_as_nan
from xpmetrics._statistics.errors import Errors, ErrorsAt
from xpmetrics._statistics.questions import OperatingPoint
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, Numbers, ResultArray


@named_result
class ErrorRates(NamedTuple):
    """The false positive and false negative rates, from `error_rates`."""

    fpr: ResultArray
    fnr: ResultArray


@named_result
class PadRates(NamedTuple):
    """The error rates of presentation attack detection, from `apcer_bpcer`."""

    apcer: ResultArray
    bpcer: ResultArray


def tpr_at_fpr(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    max_fpr: float | Numbers,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> OperatingPoint:
    """The largest true positive rate at a false positive rate of at most `max_fpr`.

    ::

        max(TPR) over the thresholds where FPR <= max_fpr

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    max_fpr
        A rate from 0 to 1, or a sequence of those. One that is above 0 but less than a single
        negative gets a warning, unless weights are floats.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    OperatingPoint
        ``value``, and the highest ``threshold`` that reaches it. Each has shape ``batch``; for a
        sequence, ``(*batch, rates)``.

    References
    ----------
    Fawcett (2006), An introduction to ROC analysis. doi:10.1016/j.patrec.2005.10.010

    Examples
    --------
    >>> xm.tpr_at_fpr([0, 1, 0, 1], [1, 2, 3, 4], max_fpr=[0, 0.5])
    OperatingPoint(value=array([0.5, 1. ]), threshold=array([4., 2.]))
    """
    return measure(tpr_at_fpr, locals())


@planner_of(tpr_at_fpr, "score", greater_is_better=True, **OF_RATES)
def _plan_tpr_at_fpr(max_fpr: Any, pos_label: Any) -> Planner:
    limits = RateLimits.of("max_fpr", max_fpr)

    def plan(rows: Outline) -> Plan:
        is_counted = rows.has_whole_weights

        def formula(ctx: Context, *answers: PointAndTotals) -> OperatingPoint:
            point = limits.accepted(ctx, answers, "negatives", is_counted)
            positives = answers[0][1].positives
            value = ctx.ops.divide(
                point.value, positives[..., None] if limits.several else positives
            )
            return undefined_as_nan(ctx, OperatingPoint._make((value, point.threshold)))

        statistics = limits.statistics(is_counted)
        return Plan(
            detection_reader(rows, pos_label), statistics, formula, ONE_CLASS, binnable=True
        )

    return plan


def error_rates(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    threshold: float | Numbers,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ErrorRates:
    """The false positive and false negative rates of accepting ``score >= threshold``.

    ::

        fpr = fp / (fp + tn)
        fnr = fn / (tp + fn)

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    threshold
        A number, or an array with the batch axes; one more axis holds several thresholds. Scores
        are compared with it in float64, where float32's 0.7 is below 0.7, and +inf accepts nothing.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    ErrorRates
        ``fpr`` and ``fnr``, each of shape ``batch``; for several thresholds,
        ``(*batch, thresholds)``.

    References
    ----------
    Fawcett (2006), An introduction to ROC analysis. doi:10.1016/j.patrec.2005.10.010

    Examples
    --------
    >>> [float(rate) for rate in xm.error_rates([0, 1, 0, 1], [1, 2, 3, 4], threshold=2)]
    [0.5, 0.0]
    """
    return measure(error_rates, locals())


@planner_of(error_rates, "score", array_option=itemgetter("threshold"), **OF_RATES)
def _plan_error_rates(threshold: Any, pos_label: Any) -> Planner:
    def plan(rows: Outline) -> Plan:
        at, several = read_threshold(rows, threshold)

        def formula(ctx: Context, errors: Errors) -> ErrorRates:
            fpr, fnr = rates_of(ctx, errors)
            return ErrorRates._make((fpr, fnr) if several else (fpr[..., 0], fnr[..., 0]))

        return Plan(detection_reader(rows, pos_label), (at,), formula, ONE_CLASS)

    return plan


def apcer_bpcer(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    attack: ArrayLike,
    threshold: float | Numbers,
    num_groups: int | None = None,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> PadRates:
    """The acceptance rate of the most successful attack type, and the bona fide rejection rate.

    ::

        apcer = max over attack types of their FPR
        bpcer = FNR

    Parameters
    ----------
    y_true
        The label of each row. Bona fide is positive.
    y_score
        A score per row; a high one means positive.
    attack
        The attack type of each row, as strings or integers. It is ignored at bona fide rows.
    threshold
        As in `error_rates`.
    num_groups
        Says that the types are 0..g-1. Traces and streams need it.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    PadRates
        ``apcer`` and ``bpcer``, with the shapes of `error_rates`.

    References
    ----------
    ISO/IEC 30107-3, Biometric presentation attack detection: testing and reporting.

    Examples
    --------
    >>> attack = ["-", "print", "print", "replay"]
    >>> float(xm.apcer_bpcer([1, 0, 0, 0], [9, 1, 2, 8], attack=attack, threshold=5).apcer)
    1.0
    """
    return measure(apcer_bpcer, locals())


@planner_of(
    apcer_bpcer,
    "score",
    columns=("attack",),
    shares_columns=True,
    array_option=itemgetter("threshold"),
    **OF_RATES,
)
def _plan_apcer_bpcer(threshold: Any, num_groups: int | None, pos_label: Any) -> Planner:
    def plan(rows: Outline) -> Plan:
        types = categories(rows, "attack", num_groups)
        at, several = read_threshold(rows, threshold)
        at = replace(at, column="attack", types=len(types))

        def formula(ctx: Context, errors: Errors) -> PadRates:
            xp, totals = ctx.xp, errors.negatives
            stray = "attack must not be missing, or outside num_groups, at a row that is an attack"
            ctx.refuse(totals[..., 0, -1] > 0, stray)
            fpr, fnr = rates_of(ctx, errors)
            # An attack type with no rows gets -1, so that it is never the worst.
            worst = xp.max(xp.where(totals > 0, fpr, -1.0), axis=-1)
            apcer = xp.where(worst < 0, math.nan, worst)
            return PadRates._make((apcer, fnr) if several else (apcer[..., 0], fnr[..., 0]))

        # A device has been waited for once already, for the attack types.
        reader = detection_reader(rows, pos_label, sources=())._replace(
            columns=(("attack", types),)
        )
        return Plan(reader, (at,), formula, ONE_CLASS)

    return plan


def read_threshold(rows: Outline, threshold: Any) -> tuple[ErrorsAt, bool]:
    """Return the statistic for a `threshold` option, and whether that holds several thresholds.

    The option is a number, an array with the batch axes, or one with a further axis of thresholds.
    The statistic always has that last axis, with a length of 1 if the option lacks it.
    """
    depth = len(rows.batch)
    if isinstance(threshold, float) and math.isnan(threshold):
        raise ValueError("threshold must not be NaN")
    if isinstance(threshold, int):
        threshold = options.number("threshold", threshold)
    values, shape = containers.numeric_option("threshold", threshold)
    several = len(shape) == depth + 1
    if shape and (
        len(shape) not in (depth, depth + 1)
        or any(size not in (1, full) for size, full in zip(shape, rows.batch, strict=False))
    ):
        raise ValueError(
            f"threshold has shape {shape}, but must be a number, or have the batch axes "
            f"{rows.batch} and at most one more"
        )
    if not several:
        shape = (*(shape or (1,) * depth), 1)
    return ErrorsAt(values, shape), several


def rates_of(ctx: Context, errors: Errors) -> tuple[Array, Array]:
    """Return the FPR and the FNR, with the axes of `errors`. A NaN threshold is refused."""
    ctx.refuse(ctx.xp.any(errors.misses != errors.misses, axis=-1), "threshold must not be NaN")
    divide = ctx.ops.divide
    return divide(errors.false_accepts, errors.negatives), divide(errors.misses, errors.positives)
