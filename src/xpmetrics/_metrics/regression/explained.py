"""The share of a regression loss that a model saves over the best constant."""

import math
from typing import Any

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import options, outline
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.samples import Samples
from xpmetrics._metrics import terms
from xpmetrics._metrics.families import NUMBERS, REGRESSION_SCORE, SHARE_SAVED
from xpmetrics._metrics.regression.deviances import tweedie_reader
from xpmetrics._metrics.regression.multioutput import Multioutput, MultioutputOrVariance, joiner
from xpmetrics._statistics.moments import Moments, Spread
from xpmetrics._statistics.questions import IntegralOverScores, Problems, Steps
from xpmetrics._statistics.sums import RowCount, Sum, WeightedSum
from xpmetrics._statistics.sweep import FromSweep, by_value
from xpmetrics._statistics.units import ScaledSum, TotalError, converted, may_be_extreme
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray

TOO_FEW = "it needs at least two rows, and a y_true that varies"
_LEAST_TOTAL = 1e-305  # a smaller sum is made of denormal terms, which have lost digits


def needs_two_rows(ctx: Context, scores: Array, count: Array) -> Array:
    """Make the scores NaN where `count`, which is `(*batch,)`, is under 2.

    `scores` is `(*batch,)` or `(*batch, outputs)`.
    """
    return ctx.xp.where(
        (count if count.ndim == scores.ndim else count[..., None]) < 2, math.nan, scores
    )


def _saved(ctx: Context, loss: Array, baseline: Array, force_finite: bool = True) -> Array:
    """Return 1 - loss / baseline.

    Where the baseline is 0, `force_finite` gives 1 if the loss is 0 too, and otherwise 0.
    """
    if not force_finite:
        return 1 - ctx.ops.divide(loss, baseline)
    varies = baseline != 0
    saved = 1 - ctx.ops.divide(loss, ctx.xp.where(varies, baseline, 1.0))
    return ctx.xp.where(varies, saved, ctx.ops.widen(loss == 0))


def _squares(rows: Outline) -> tuple[TotalError, Spread]:
    """The statistics of the squared errors, and of the truth's variance."""
    needs_unit = may_be_extreme(rows)
    return TotalError(needs_unit=needs_unit), Spread(terms.truth_itself, needs_unit=needs_unit)


def _variance_saved(
    ctx: Context, errors: ScaledSum, truth: Moments, force_finite: bool
) -> tuple[Array, Array]:
    """Each output's score, and its weight for ``"variance_weighted"``."""
    ops, xp = ctx.ops, ctx.xp
    # Sums of extreme values are kept in a unit of their own. Usually it is 1, with nothing to
    # convert.
    if ops.runner.if_free(lambda: ops.all((errors.unit == 1) & (truth.unit == 1))):
        return _saved(ctx, errors.total, truth.spread, force_finite), truth.spread
    # Beside a constant truth, all that matters is whether the loss is 0, which converting may hide.
    varies = truth.spread > 0
    loss = errors.total_in(ops, xp.where(varies, truth.unit, errors.unit))
    variances = truth.spread
    if variances.ndim > len(ctx.batch):
        # The outputs are weighed in the largest unit among those that vary.
        units = xp.where(varies, truth.unit, xp.min(truth.unit, axis=-1, keepdims=True))
        variances = converted(ops, variances, units / xp.max(units, axis=-1, keepdims=True))
    return _saved(ctx, loss, truth.spread, force_finite), variances


def r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: MultioutputOrVariance = "uniform_average",
    force_finite: bool = True,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """R²: the share of the squared error saved over always predicting the mean.

    ::

        1 - sum((y_true - y_pred) ** 2) / sum((y_true - mean(y_true)) ** 2)

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted number per row, or a column per output.
    multioutput
        How to join several outputs: ``"uniform_average"``, ``"variance_weighted"``, a weight for
        each, or ``"raw_values"`` for a value each.
    force_finite
        For a constant `y_true`, give 1 if the prediction is perfect and 0 if not, rather than NaN
        and -inf.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``; with ``"raw_values"``, ``(*batch, outputs)``.

    References
    ----------
    Kvålseth (1985), Cautionary note about R². doi:10.1080/00031305.1985.10479448

    Examples
    --------
    >>> float(xm.r2_score([1, 2, 3], [1, 2, 4]))
    0.5
    """
    return measure(r2_score, locals())


@planner_of(r2_score, "value", **REGRESSION_SCORE)
def _plan_r2(multioutput: MultioutputOrVariance, force_finite: bool) -> Planner:
    options.flag("force_finite", force_finite)

    def plan(rows: Outline) -> Plan:
        join = joiner(rows, multioutput, "variance_weighted")

        def formula(ctx: Context, errors: ScaledSum, truth: Moments, count: Array) -> Array:
            scores, variances = _variance_saved(ctx, errors, truth, force_finite)
            return join(ctx, needs_two_rows(ctx, scores, count), variances)

        return Plan(NUMBERS, (*_squares(rows), RowCount()), formula, TOO_FEW)

    return plan


def explained_variance_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: MultioutputOrVariance = "uniform_average",
    force_finite: bool = True,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """`r2_score` that forgives a constant offset.

    ::

        1 - var(y_true - y_pred) / var(y_true)

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted number per row, or a column per output.
    multioutput
        How to join several outputs: ``"uniform_average"``, ``"variance_weighted"``, a weight for
        each, or ``"raw_values"`` for a value each.
    force_finite
        For a constant `y_true`, give 1 if the prediction is perfect and 0 if not, rather than NaN
        and -inf.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``; with ``"raw_values"``, ``(*batch, outputs)``.

    References
    ----------
    Kvålseth (1985), Cautionary note about R². doi:10.1080/00031305.1985.10479448

    Examples
    --------
    >>> float(xm.explained_variance_score([1, 2, 3], [11, 12, 13]))
    1.0
    """
    return measure(explained_variance_score, locals())


@planner_of(explained_variance_score, "value", **REGRESSION_SCORE)
def _plan_explained_variance(multioutput: MultioutputOrVariance, force_finite: bool) -> Planner:
    options.flag("force_finite", force_finite)

    def plan(rows: Outline) -> Plan:
        join = joiner(rows, multioutput, "variance_weighted")

        def formula(ctx: Context, errors: Moments, truth: Moments) -> Array:
            loss = ScaledSum(errors.spread, errors.unit)
            return join(ctx, *_variance_saved(ctx, loss, truth, force_finite))

        variance = _squares(rows)[1]
        statistics = (Spread(terms.residual, needs_unit=variance.needs_unit), variance)
        return Plan(NUMBERS, statistics, formula, "y_true is constant")

    return plan


def d2_tweedie_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    power: float = 0,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of `mean_tweedie_deviance` saved over always predicting the mean.

    ::

        1 - deviance(y_true, y_pred) / deviance(y_true, mean(y_true))

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted number per row.
    power
        0 is normal, 1 Poisson and 2 gamma; there is none between 0 and 1. Unless it is 0,
        predictions must be positive. From 1 on, the truth must not be negative, and from 2 on it
        must be positive.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Cameron and Windmeijer (1997), An R-squared measure of goodness of fit for some common nonlinear
    regression models. doi:10.1016/S0304-4076(96)01818-0

    Examples
    --------
    >>> float(xm.d2_tweedie_score([1, 2, 3], [1, 2, 4]))
    0.5
    """
    return measure(d2_tweedie_score, locals())


@planner_of(d2_tweedie_score, "value", **SHARE_SAVED)
def _plan_d2_tweedie(power: float) -> Planner:
    reader, settings = tweedie_reader(power), (float(power),)
    degree = 2 - float(power)

    def formula(ctx: Context, errors: ScaledSum, truth: Moments, count: Array) -> Array:
        baseline = ctx.xp.where(truth.spread > 0, truth.spread, math.nan)
        loss = errors.total_in(ctx.ops, truth.unit, degree)
        return needs_two_rows(ctx, 1 - ctx.ops.divide(loss, baseline), count)

    def plan(rows: Outline) -> Plan:
        outline.require_one_per_row(rows)
        errors, spread = _squares(rows)
        if power:
            errors = TotalError(terms.tweedie, settings, degree)
            spread = Spread(terms.truth_itself, terms.tweedie, settings, degree)
        return Plan(reader, (errors, spread, RowCount()), formula, TOO_FEW)

    return plan


def d2_pinball_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 0.5,
    multioutput: Multioutput = "uniform_average",
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of `mean_pinball_loss` saved over always predicting the quantile `alpha`.

    ::

        1 - loss(y_true, y_pred) / loss(y_true, quantile(y_true, alpha))

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted number per row, or a column per output.
    alpha
        The quantile that is predicted, from 0 to 1.
    multioutput
        How to join several outputs: ``"uniform_average"``, a weight for each, or ``"raw_values"``
        for a value each.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``; with ``"raw_values"``, ``(*batch, outputs)``.

    References
    ----------
    Koenker and Machado (1999), Goodness of fit and related inference processes for quantile
    regression. doi:10.1080/01621459.1999.10473882

    Examples
    --------
    >>> float(xm.d2_pinball_score([0, 4], [0, 3], alpha=0.75))
    0.25
    """
    return measure(d2_pinball_score, locals())


@planner_of(d2_pinball_score, "value", **REGRESSION_SCORE)
def _plan_d2_pinball(alpha: float, multioutput: Multioutput) -> Planner:
    return _against_quantile(options.number("alpha", alpha, 0, 1, "[]"), multioutput)


def d2_absolute_error_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of `mean_absolute_error` saved over always predicting the median.

    ::

        1 - sum(abs(y_true - y_pred)) / sum(abs(y_true - median(y_true)))

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted number per row, or a column per output.
    multioutput
        How to join several outputs: ``"uniform_average"``, a weight for each, or ``"raw_values"``
        for a value each.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``; with ``"raw_values"``, ``(*batch, outputs)``.

    References
    ----------
    Koenker and Machado (1999), Goodness of fit and related inference processes for quantile
    regression. doi:10.1080/01621459.1999.10473882

    Examples
    --------
    >>> float(xm.d2_absolute_error_score([0, 4], [0, 3]))
    0.75
    """
    return measure(d2_absolute_error_score, locals())


@planner_of(d2_absolute_error_score, "value", **REGRESSION_SCORE)
def _plan_d2_absolute_error(multioutput: Multioutput) -> Planner:
    return _against_quantile(0.5, multioutput)


def _against_quantile(alpha: float, multioutput: Any) -> Planner:
    """Return a planner for the share of pinball loss saved over the best constant."""

    def plan(rows: Outline) -> Plan:
        join = joiner(rows, multioutput)

        def formula(
            ctx: Context, errors: WeightedSum, baseline: Array, rounding: WeightedSum, count: Array
        ) -> Array:
            too_close = rounding.mean(ctx.ops) > 1e-6 * baseline
            ctx.refuse(
                _in_any_output(ctx, too_close),
                "y_true lies closer together than float64 can tell: subtract an offset from it "
                "and from y_pred",
            )
            vanishes = (baseline > 0) & (errors.total + baseline * errors.weight < _LEAST_TOTAL)
            ctx.refuse(
                _in_any_output(ctx, vanishes | ctx.xp.isinf(errors.total) | ctx.xp.isinf(baseline)),
                "the weighted sum of the errors is beyond the range of float64: bring y_true and "
                "y_pred, or the weights, nearer to 1 by a common factor",
            )
            return join(
                ctx, needs_two_rows(ctx, _saved(ctx, errors.mean(ctx.ops), baseline), count)
            )

        baseline = FromSweep(_by_truth, IntegralOverScores(_cost_of_gap, (alpha,)))
        statistics = (Sum(terms.pinball, (alpha,)), baseline, Sum(_rounding_of_truth), RowCount())
        return Plan(NUMBERS, statistics, formula, TOO_FEW)

    return plan


def _in_any_output(ctx: Context, flags: Array) -> Array:
    return ctx.xp.any(flags, axis=-1) if flags.ndim > len(ctx.batch) else flags


def _rounding_of_truth(ops: Backend, truth: Array, pred: Array) -> Array:
    """Return what each truth loses by rounding to the widest float.

    The sweep gives its scores in that type, so this shows when the baseline cannot be trusted. A
    type that fits loses nothing: `truth != truth` is then false throughout.
    """
    return ops.xp.abs(ops.rounding(truth)) if ops.exceeds_float(truth) else truth != truth


def _by_truth(samples: Samples) -> Problems:
    return by_value(samples, samples.truth)


def _cost_of_gap(steps: Steps, alpha: float) -> Array:
    """Return the term whose integral over the truth's values is the best constant's loss.

    The gap below each value is crossed either by all the weight above it or by all the weight below
    it, and the quantile lies on the side that makes that cheaper. So the quantile itself need not
    be found.
    """
    return steps.xp.minimum(alpha * steps.tp, (1 - alpha) * (steps.positives - steps.tp))
