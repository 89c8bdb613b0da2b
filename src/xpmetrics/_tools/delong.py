"""DeLong's variance of the ROC AUC, from where each row stands among the other class."""

import math
from typing import Any, Literal, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.call import measure, on_rows, run_plan
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import Metric
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import options
from xpmetrics._intake.alignment import refuse_misaligned
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._intake.samples import Samples
from xpmetrics._metrics.families import detection_reader
from xpmetrics._metrics.ranking.areas import ROC_AREA
from xpmetrics._statistics.base import SAMPLES, FromAllRows
from xpmetrics._statistics.normal import normal_cdf
from xpmetrics._statistics.questions import ClassWeights, MeanOverPositives, Steps, Totals
from xpmetrics._statistics.sorted_rows import SortedRows
from xpmetrics._statistics.sweep import FromSweep, by_score
from xpmetrics._tools.intervals import closed_form
from xpmetrics._tools.intervals.percentiles import normal_limit
from xpmetrics._tools.results import Comparison, Interval
from xpmetrics._tools.systems import arguments_of_first, with_rival
from xpmetrics._types import ArrayLike, Axis, Label

Method: TypeAlias = Literal["auto", "normal"]

_TOO_FEW = "it needs more than one row of each class"


def delong(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    confidence_level: float = 0.95,
    method: Method = "auto",
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> Interval:
    """The ROC AUC with DeLong's standard error, and an interval that needs no resampling.

    ::

        variance = var(each positive's share of negatives beaten) / positives
                 + var(each negative's share of positives ahead) / negatives

    Rows must be independent; else use `bootstrap` with `clusters`. A weight counts as that many
    repeats of its row, so the scale of the weights matters.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    confidence_level
        Between 0 and 1.
    method
        ``"auto"`` allows for an error that the sample lacks, as `bootstrap` does, so it covers an
        AUC near 1 too. ``"normal"`` is the estimate ± z standard errors, clipped, as in pROC.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    Interval
        ``estimate``, ``low``, ``high`` and ``standard_error``, each of shape ``batch``.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988). doi:10.2307/2531595

    Examples
    --------
    >>> found = xm.delong([0, 1, 0, 1], [1, 2, 3, 4])
    >>> float(found.estimate), round(float(found.standard_error), 4)
    (0.75, 0.3536)
    """
    result: Interval = measure(_DELONG, locals())
    return result


def _plan_delong(confidence_level: float, method: Method, pos_label: Any) -> Planner:
    options.one_of("method", method, "auto", "normal")
    z = normal_limit(options.number("confidence_level", confidence_level, 0, 1))

    def formula(ctx: Context, totals: ClassWeights, area: Array, *moments: Array) -> Interval:
        # Both classes have the same mean share of lost pairs, which is 1 - AUC. Each class's
        # variance is its mean squared share less the square of that mean.
        lost, *squares = moments
        error = _standard_error(ctx.ops, totals, [square - lost * lost for square in squares])
        area = ctx.ops.clip(area, None, 1.0)
        if method == "auto":
            low, high = closed_form.limits_of_area(ctx.ops, area, lost, error, totals, z)
        else:
            low, high = (ctx.ops.clip(area + side * z * error, 0.0, 1.0) for side in (-1, 1))
        return Interval._make((area, low, high, error))

    def plan(rows: Outline) -> Plan:
        moments = [MeanOverPositives(_negatives_ahead, (power,)) for power in (1, 2)]
        moments.append(MeanOverPositives(_positives_behind_squared))
        statistics = tuple(
            FromSweep(by_score, question) for question in (Totals(), ROC_AREA, *moments)
        )
        return Plan(detection_reader(rows, pos_label), statistics, formula, _TOO_FEW)

    return plan


_DELONG = Metric("delong", delong, _plan_delong, "score")


# These are moments of the pairs that a row loses rather than wins. The variance is the same, but
# for a nearly perfect system it is then a difference of small numbers, not of two that are near 1.


def _negatives_ahead(steps: Steps, power: int) -> Array:
    """A power of the share of negatives that outscore each step's positives. Ties count half."""
    return ((steps.fp + steps.fp_before) / (2 * steps.negatives)) ** power


def _positives_behind_squared(steps: Steps) -> Array:
    """What each positive of a step adds to the negatives' mean squared share of positives below.

    Summing by parts moves that mean onto the positives' steps, the only ones that are visited.
    """
    before, after = (steps.positives - tp for tp in (steps.tp_before, steps.tp))
    tied = (before + 3 * after) * (steps.fp - steps.fp_before) / 4
    return ((before + after) * steps.fp_before + tied) / (steps.positives * steps.negatives)


def _standard_error(ops: Backend, totals: ClassWeights, variances: list[Array]) -> Array:
    """DeLong's standard error, of shape `batch`. It is NaN unless each class weighs over 1.

    `variances` are the population variances of the positives' and the negatives' placements.
    Dividing by n - 1 both removes their bias and turns them into variances of a mean.
    """
    parts = [
        ops.xp.where(size > 1, ops.clip(variance, 0.0) / (size - 1), math.nan)
        for size, variance in zip(totals, variances, strict=True)
    ]
    return ops.xp.sqrt(parts[0] + parts[1])


def delong_test(
    y_true: ArrayLike,
    y_score_a: ArrayLike,
    y_score_b: ArrayLike,
    *,
    confidence_level: float = 0.95,
    method: Method = "auto",
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> Comparison:
    """The ROC AUC of system a minus that of b on the same rows, with DeLong's paired test.

    ::

        z = difference / sqrt(delong's variance of the rows' differences in share)

    Parameters
    ----------
    y_true
        The label of each row.
    y_score_a, y_score_b
        The two systems' scores, of one shape.
    confidence_level
        Between 0 and 1.
    method
        With ``"auto"``, the difference must survive one more row in favour of the other system,
        and few rows widen the interval as Student's t does. ``"normal"`` is pROC's test.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    Comparison
        ``difference``, ``low``, ``high`` and a two-sided ``pvalue``, each of shape ``batch``.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988). doi:10.2307/2531595

    Examples
    --------
    >>> found = xm.delong_test([0, 1, 0, 1], [1, 3, 2, 4], [1, 2, 3, 4], method="normal")
    >>> float(found.difference), round(float(found.pvalue), 4)
    (0.25, 0.4795)
    """
    z = normal_limit(options.number("confidence_level", confidence_level, 0, 1))
    options.one_of("method", method, "auto", "normal")
    inputs = Inputs(y_true, y_score_a, sample_weight, where, ignore_index=ignore_index)
    options.flag("from_logits", from_logits)
    refuse_misaligned({"y_score_a": y_score_a, "y_score_b": y_score_b})
    if y_score_b is None:
        raise TypeError("y_score_b must be an array or a sequence, not None")

    def work(first: Rows, rival: Any, *arrays: Any) -> Comparison:
        a, b = with_rival(first, inputs.holding(arrays), rival, RowKind(axis))
        reader = detection_reader(Outline.of(a).as_logits(from_logits), pos_label)
        of_b = run_plan(
            b, "delong_test", Plan(reader, (FromAllRows(_placements),), lambda _, x: x, None)
        )

        def formula(ctx: Context, samples: Samples) -> Comparison:
            return ctx.ops.runner.compiled(_paired, samples, of_b, z, method)

        plan = Plan(reader, (SAMPLES,), formula, _TOO_FEW)
        found: Comparison = run_plan(a, "delong_test", plan)
        return found

    arguments = arguments_of_first(("y_true", "y_score"), y_score_b)
    others = y_score_b, *inputs.arrays  # the rival is laid out beside the same arrays
    return on_rows(work, inputs, RowKind(axis), arguments, *others, name="delong_test")


def _placements(samples: Samples) -> Array:
    """For each row, the share of the other class that it is rightly ordered against."""
    ops, truth = samples.ops, samples.truth
    problems = by_score(samples)
    tp, fp = SortedRows(ops, problems, reusable=True).midpoints(problems)
    positives, negatives = (samples.total(member)[..., None] for member in (truth, ~truth))
    return ops.xp.where(truth, (negatives - fp) / negatives, tp / positives)


def _paired(samples: Samples, rival_placements: Array, z: float, method: Method) -> Comparison:
    """The paired test of these samples against a rival's `_placements` of the same rows.

    The mean placement of either class is the AUC, so the mean gain is the difference of the AUCs.
    `z` is the half-width of the interval, in standard errors.
    """
    gains = _placements(samples) - rival_placements
    ops, xp = samples.ops, samples.xp
    members = samples.truth, ~samples.truth
    totals = ClassWeights(*map(samples.total, members))

    def class_mean(values: Array, side: int) -> Array:
        return samples.total(xp.where(members[side], values, 0.0)) / totals[side]

    difference = class_mean(gains, 0)
    squares = (gains - difference[..., None]) ** 2
    error = _standard_error(ops, totals, [class_mean(squares, side) for side in (0, 1)])
    if method == "auto":
        return closed_form.comparison_of_areas(ops, difference, error, totals, z)
    # Systems that order every pair alike differ by 0 with no error.
    distance = xp.where((difference == 0) & (error == 0), 0.0, xp.abs(difference) / error)
    low, high = (ops.clip(difference + side * z * error, -1.0, 1.0) for side in (-1, 1))
    return Comparison._make((difference, low, high, 2 * normal_cdf(ops, -distance)))
