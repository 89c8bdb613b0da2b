"""The equal error rate, in the four senses in use."""

from typing import Any, Literal

from xpmetrics._backend import Array
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import options
from xpmetrics._intake.outline import Outline
from xpmetrics._metrics.families import OF_RATES, ONE_CLASS, detection_reader, undefined_as_nan
from xpmetrics._statistics.hull import OnHull
from xpmetrics._statistics.questions import FirstCrossing, OperatingPoint, Steps, finite_threshold
from xpmetrics._statistics.sweep import FromSweep, by_score
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label


def equal_error_rate(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    method: Literal["nearest", "interpolated", "convex_hull", "asvspoof"] = "nearest",
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> OperatingPoint:
    """The error rate where false positives and false negatives are as frequent.

    ::

        FPR(threshold) = FNR(threshold)

    On a finite set the two rates seldom meet, and `method` settles the gap.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    method
        ``"nearest"``: the mean of the two rates at the threshold where they are closest, the higher
        of two. ``"interpolated"``: where the ROC curve, joined by straight lines, crosses FPR =
        FNR. ``"convex_hull"``: where its hull does. These give ``"nearest"``'s threshold.
        ``"asvspoof"``: the challenge's scoring, which rejects tied rows one by one, positives
        first, and gives the last rejected score. It takes only whole weights.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    OperatingPoint
        ``value`` and ``threshold``, each of shape ``batch``.

    References
    ----------
    Brümmer and de Villiers (2013), The BOSARIS toolkit. arXiv:1304.2865

    Examples
    --------
    >>> eer = xm.equal_error_rate([0, 0, 1, 0, 1, 1], [1, 2, 3, 4, 5, 6])
    >>> round(float(eer.value), 4), float(eer.threshold)
    (0.3333, 4.0)
    """
    return measure(equal_error_rate, locals())


@planner_of(equal_error_rate, "score", greater_is_better=False, **OF_RATES)
def _plan_equal_error_rate(
    method: Literal["nearest", "interpolated", "convex_hull", "asvspoof"], pos_label: Any
) -> Planner:
    options.one_of("method", method, *_READINGS, "convex_hull")

    def plan(rows: Outline) -> Plan:
        reader = detection_reader(rows, pos_label)._replace(whole_weights=method == "asvspoof")
        if method != "convex_hull":
            statistics = (FromSweep(by_score, _READINGS[method]),)
            return Plan(reader, statistics, undefined_as_nan, ONE_CLASS, binnable=True)
        on_hull = (FromSweep(by_score, _ON_HULL), FromSweep(by_score, _READINGS["nearest"]))
        return Plan(reader, on_hull, _at_nearest_threshold, ONE_CLASS, binnable=True)

    return plan


def _at_nearest_threshold(ctx: Context, value: Array, nearest: OperatingPoint) -> OperatingPoint:
    return undefined_as_nan(ctx, OperatingPoint._make((value, nearest.threshold)))


def _worth(steps: Steps) -> tuple[Array, Array]:
    """Return what a unit of false positives, and one of misses, is worth in `_gap`.

    FPR - FNR is (fp * P - fn * N) / (P * N), so each is worth the other class's total. Both are
    scaled by one power of two, which keeps the products in range and rounds nothing.
    """
    scale = steps.ops.rescaling(steps.positives)
    return steps.positives * scale, steps.negatives * scale


def _gap(steps: Steps, tp: Array, fp: Array) -> Array:
    """Return a positive multiple of FPR - FNR. It is exact for counts, where the rates round."""
    false_positive, miss = _worth(steps)
    return fp * false_positive - (steps.positives - tp) * miss


def _mean_rate(steps: Steps, tp: Array, fp: Array) -> Array:
    divide = steps.ops.divide
    return (divide(fp, steps.negatives) + divide(steps.positives - tp, steps.positives)) / 2


def _crossed(steps: Steps) -> Array:
    return _gap(steps, steps.tp, steps.fp) >= 0


def _nearest(step: Steps) -> OperatingPoint:
    """Choose between the points just before and at the crossing step: the one with less gap.

    Its value is the mean of its two rates. A tie goes to the point before.
    """
    short, past = -_gap(step, step.tp_before, step.fp_before), _gap(step, step.tp, step.fp)
    # The rounding of fractional weights must not decide between two equally close points.
    stay = short <= past + 2.0**-50 * _worth(step)[0] * step.negatives
    before, after = (
        _mean_rate(step, step.tp_before, step.fp_before),
        _mean_rate(step, step.tp, step.fp),
    )
    where = step.xp.where
    lowest = where(stay, step.above, step.threshold)
    # A threshold of +inf accepts nothing, so a point that accepts scores of +inf needs a finite
    # one.
    accepts = ~stay | (step.tp_before + step.fp_before > 0)
    threshold = where(accepts, finite_threshold(step.ops, lowest), lowest)
    return OperatingPoint._make((where(stay, before, after), threshold))


def _crossing(step: Steps) -> Array:
    """Return the rate at which the straight line across the crossing step has FPR = FNR."""
    short, past = -_gap(step, step.tp_before, step.fp_before), _gap(step, step.tp, step.fp)
    fp = step.fp_before + (step.fp - step.fp_before) * (short / (short + past))
    return step.ops.divide(fp, step.negatives)


def _interpolated(step: Steps) -> OperatingPoint:
    threshold = _nearest(step).threshold
    return OperatingPoint._make((_crossing(step), threshold))


def _row_by_row(step: Steps) -> OperatingPoint:
    """Reject the crossing tie's positives one by one, then its negatives, while the gap shrinks.

    Each row of a class lowers the gap by the same amount, so the count of each is a division.
    """
    xp, clip = step.xp, step.ops.clip
    false_positive, miss = _worth(step)
    gap, tied = _gap(step, step.tp, step.fp), step.tp - step.tp_before
    positives = xp.minimum(clip(xp.ceil(gap / miss - 0.5), 0.0), tied)
    negatives = clip(xp.ceil((gap - tied * miss) / false_positive - 0.5), 0.0)
    value = _mean_rate(step, step.tp - positives, step.fp - negatives)
    threshold = xp.where(positives + negatives > 0, step.threshold, step.below)
    return OperatingPoint._make((value, threshold))


def _lowest_in_bin(step: Steps) -> OperatingPoint:
    """Return a lower bound: the bin's positives are all accepted, and its negatives are not."""
    return OperatingPoint._make((_mean_rate(step, step.tp, step.fp_before), step.threshold))


def _highest_in_bin(step: Steps) -> OperatingPoint:
    """Return an upper bound: the bin's negatives are all accepted, and its positives are not."""
    return OperatingPoint._make((_mean_rate(step, step.tp_before, step.fp), step.threshold))


_READINGS = {
    name: FirstCrossing(_crossed, read, (_lowest_in_bin, _highest_in_bin))
    for name, read in {
        "nearest": _nearest,
        "interpolated": _interpolated,
        "asvspoof": _row_by_row,
    }.items()
}
_ON_HULL = OnHull(FirstCrossing(_crossed, _crossing))
