"""Error rates at a threshold, and what the detection metrics share."""

import math
from typing import Any, NamedTuple

from xpmetrics._backend import Array
from xpmetrics._engine.plan import Context, Plan
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._intake import columns, options, shapes, values
from xpmetrics._intake.classes import attack_types, two_classes
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader
from xpmetrics._metrics.ranking import ONE_CLASS
from xpmetrics._statistics.counts import Errors, ErrorsAt
from xpmetrics._statistics.questions import Least, OperatingPoint
from xpmetrics._statistics.steps import Steps
from xpmetrics._statistics.sweep import Ask
from xpmetrics._statistics.trials import by_score


class ErrorRates(NamedTuple):
    fpr: Array
    fnr: Array


class PadRates(NamedTuple):
    apcer: Array
    bpcer: Array


def detection_reader(rows: Rows, pos_label: Any, sources: tuple[str, ...] = ("truth",)) -> Reader:
    shapes.require_one_per_row(rows)
    return Reader(
        two_classes(rows, pos_label, one_against_rest=True, sources=sources), values.score
    )


def undefined_as_nan(ctx: Context, point: OperatingPoint) -> OperatingPoint:
    """An undefined value has no threshold either."""
    return point._replace(
        threshold=ctx.xp.where(point.value == point.value, point.threshold, math.nan)
    )


@metric("score", greater_is_better=True)
def tpr_at_fpr(
    y_true: Array,
    y_score: Array,
    *,
    max_fpr: Any,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> OperatingPoint:
    """The largest true positive rate at a false positive rate of at most `max_fpr`.

    The threshold is the highest that reaches it. Several rates add a last axis to the result.

    Examples
    --------
    >>> xm.tpr_at_fpr([0, 1, 0, 1], [1, 2, 3, 4], max_fpr=[0.1, 0.5])
    OperatingPoint(value=array([0.5, 1. ]), threshold=array([4., 2.]))
    """
    several = isinstance(max_fpr, list | tuple) or len(getattr(max_fpr, "shape", ())) > 0
    given = options.sequence("max_fpr", max_fpr) if several else [max_fpr]
    limits = [options.number("max_fpr", rate, 0, 1, "[]") for rate in given]

    def formula(ctx: Context, *points: OperatingPoint) -> OperatingPoint:
        value, threshold = points[0]
        if several:
            value, threshold = (ctx.xp.stack(field, axis=-1) for field in zip(*points, strict=True))
        return undefined_as_nan(ctx, OperatingPoint(0.0 - value, threshold))

    def plan(rows: Rows) -> Plan:
        needs = tuple(Ask(by_score, Least(_minus_tpr_within, (limit,))) for limit in limits)
        return Plan(detection_reader(rows, pos_label), needs, formula, ONE_CLASS, binnable=True)

    return measure(tpr_at_fpr, plan, y_true, y_score, sample_weight, where, axis, class_weight)


def _minus_tpr_within(steps: Steps, max_fpr: float) -> Array:
    # The rounding of fractional weights must not push a rate that is at the limit over it.
    over = steps.ops.widen(steps.fpr > max_fpr * (1 + 2.0**-50))
    return steps.ops.divide(steps.tp, steps.positives) * (over - 1) + 0 * steps.fpr


@metric("score", greater_is_better=None)
def error_rates(
    y_true: Array,
    y_score: Array,
    *,
    threshold: Any,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> ErrorRates:
    """The false positive and false negative rates of accepting ``score >= threshold``.

    They are compared in float64, where float32's 0.7 is below 0.7, and +inf accepts nothing.
    `threshold` is a number, or an array with the batch axes; one more
    axis holds several thresholds, and is the last axis of the result.

    Examples
    --------
    >>> [float(rate) for rate in xm.error_rates([0, 1, 0, 1], [1, 2, 3, 4], threshold=2)]
    [0.5, 0.0]
    """

    def plan(rows: Rows) -> Plan:
        at, several = read_threshold(rows, threshold)

        def formula(ctx: Context, errors: Errors) -> ErrorRates:
            fpr, fnr = rates_of(ctx, errors)
            return ErrorRates(fpr, fnr) if several else ErrorRates(fpr[..., 0], fnr[..., 0])

        return Plan(detection_reader(rows, pos_label), (at,), formula, ONE_CLASS)

    return measure(
        error_rates,
        plan,
        y_true,
        y_score,
        sample_weight,
        where,
        axis,
        class_weight,
        None,
        [threshold],
    )


@metric("score", greater_is_better=None)
def apcer_bpcer(
    y_true: Array,
    y_score: Array,
    *,
    attack: Array,
    threshold: Any,
    num_groups: int | None = None,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> PadRates:
    """The acceptance rate of the most successful attack type, and the bona fide rejection rate.

    Parameters
    ----------
    y_true
        Bona fide is positive.
    attack
        The attack type of each row, as strings or integers. It is ignored at bona fide rows.
    threshold
        As in `error_rates`.
    num_groups
        Says that the types are 0..g-1. Traces and streams need it.

    Examples
    --------
    >>> attack = ["-", "print", "print", "replay"]
    >>> float(xm.apcer_bpcer([1, 0, 0, 0], [9, 1, 2, 8], attack=attack, threshold=5).apcer)
    1.0
    """

    def plan(rows: Rows) -> Plan:
        types = attack_types(rows, num_groups)
        at, several = read_threshold(rows, threshold, len(types))

        def formula(ctx: Context, errors: Errors) -> PadRates:
            xp, totals = ctx.xp, errors.negatives
            stray = "attack must not be missing, or outside num_groups, at a row that is an attack"
            ctx.refuse(totals[..., 0, -1] > 0, stray)
            fpr, fnr = rates_of(ctx, errors)
            worst = xp.max(xp.where(totals > 0, fpr, -1.0), axis=-1)
            apcer = xp.where(worst < 0, math.nan, worst)
            return PadRates(apcer, fnr) if several else PadRates(apcer[..., 0], fnr[..., 0])

        # A device has been waited for once already, for the attack types.
        reader = detection_reader(rows, pos_label, sources=())._replace(attack=types)
        return Plan(reader, (at,), formula, ONE_CLASS)

    return measure(
        apcer_bpcer,
        plan,
        y_true,
        y_score,
        sample_weight,
        where,
        axis,
        class_weight,
        attack,
        [threshold],
    )


def read_threshold(rows: Rows, threshold: Any, types: int | None = None) -> tuple[ErrorsAt, bool]:
    """The statistic for a `threshold` option, and whether that holds several thresholds."""
    ops, depth = rows.ops, len(rows.batch)
    if isinstance(threshold, float | int) and math.isnan(threshold):
        raise ValueError("threshold must not be NaN")
    array = ops.widen(columns.to_numbers(ops, "threshold", threshold))
    shape, several = tuple(array.shape), array.ndim == depth + 1
    if array.ndim and (
        array.ndim not in (depth, depth + 1)
        or any(size not in (1, full) for size, full in zip(shape, rows.batch, strict=False))
    ):
        raise ValueError(
            f"threshold has shape {shape}, but must be a number, or have the batch axes "
            f"{rows.batch} and at most one more"
        )
    if not several:
        array = ops.xp.reshape(array, (*(shape or (1,) * depth), 1))
    return ErrorsAt(array, types), several


def rates_of(ctx: Context, errors: Errors) -> tuple[Array, Array]:
    ctx.refuse(ctx.xp.any(errors.misses != errors.misses, axis=-1), "threshold must not be NaN")
    divide = ctx.ops.divide
    return divide(errors.false_accepts, errors.negatives), divide(errors.misses, errors.positives)
