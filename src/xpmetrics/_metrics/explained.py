"""The share of a regression loss that a model saves over the best constant."""

import math
from typing import Any

from xpmetrics._backend import Array
from xpmetrics._engine.plan import Context, Plan, Planner
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._intake import options, shapes
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Samples
from xpmetrics._metrics import terms
from xpmetrics._metrics.multioutput import Multioutput, joiner
from xpmetrics._metrics.regression import NUMBERS, tweedie_reader
from xpmetrics._statistics.questions import IntegralOverScores
from xpmetrics._statistics.steps import Steps
from xpmetrics._statistics.sums import Centred, RowCount, Spread, Sum, Summed
from xpmetrics._statistics.sweep import Ask
from xpmetrics._statistics.trials import Trials, by_value

TOO_FEW = "it needs at least two rows, and a y_true that varies"
_VARIANCE = Spread(terms.truth_itself, terms.squared_error)


def needs_two_rows(ctx: Context, scores: Array, count: Array) -> Array:
    return ctx.xp.where(
        (count if count.ndim == scores.ndim else count[..., None]) < 2, math.nan, scores
    )


def _saved(ctx: Context, loss: Array, baseline: Array, force_finite: bool = True) -> Array:
    """Against a baseline of 0, `force_finite` gives 1 for no loss and 0 for any."""
    if not force_finite:
        return 1 - ctx.ops.divide(loss, baseline)
    varies = baseline != 0
    saved = 1 - ctx.ops.divide(loss, ctx.xp.where(varies, baseline, 1.0))
    return ctx.xp.where(varies, saved, ctx.ops.widen(loss == 0))


@metric("value", greater_is_better=True, differentiable=True)
def r2_score(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    multioutput: Multioutput = "uniform_average",
    force_finite: bool = True,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """R²: 1 minus the squared error over that of always predicting the mean.

    Parameters
    ----------
    multioutput
        As in `mean_squared_error`, or ``"variance_weighted"``.
    force_finite
        For a constant `y_true`, give 1 if the prediction is perfect and 0 if not, rather than
        NaN and -inf.

    Examples
    --------
    >>> float(xm.r2_score([1, 2, 3], [1, 2, 4]))
    0.5
    """
    options.flag("force_finite", force_finite)

    def plan(rows: Rows) -> Plan:
        join = joiner(rows, multioutput, "variance_weighted")

        def formula(ctx: Context, errors: Summed, truth: Centred, count: Array) -> Array:
            scores = _saved(ctx, errors.total, truth.spread, force_finite)
            return join(ctx, needs_two_rows(ctx, scores, count), truth.spread)

        return Plan(NUMBERS, (Sum(terms.squared_error), _VARIANCE, RowCount()), formula, TOO_FEW)

    return measure(r2_score, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=True, differentiable=True)
def explained_variance_score(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    multioutput: Multioutput = "uniform_average",
    force_finite: bool = True,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """`r2_score` that forgives a constant offset: 1 - Var(y_true - y_pred) / Var(y_true).

    Examples
    --------
    >>> float(xm.explained_variance_score([1, 2, 3], [11, 12, 13]))
    1.0
    """
    options.flag("force_finite", force_finite)

    def plan(rows: Rows) -> Plan:
        join = joiner(rows, multioutput, "variance_weighted")

        def formula(ctx: Context, errors: Centred, truth: Centred) -> Array:
            return join(ctx, _saved(ctx, errors.spread, truth.spread, force_finite), truth.spread)

        needs = (Spread(terms.residual, terms.squared_error), _VARIANCE)
        return Plan(NUMBERS, needs, formula, "y_true is constant")

    return measure(explained_variance_score, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=True, differentiable=True)
def d2_tweedie_score(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    power: float = 0,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The share of `mean_tweedie_deviance` saved over always predicting the mean.

    Examples
    --------
    >>> float(xm.d2_tweedie_score([1, 2, 3], [1, 2, 4]))
    0.5
    """
    reader, settings = tweedie_reader(power), (float(power),)

    def formula(ctx: Context, errors: Summed, truth: Centred, count: Array) -> Array:
        baseline = ctx.xp.where(truth.spread > 0, truth.spread, math.nan)
        return needs_two_rows(ctx, 1 - ctx.ops.divide(errors.total, baseline), count)

    def plan(rows: Rows) -> Plan:
        shapes.require_one_per_row(rows)
        spread = Spread(terms.truth_itself, terms.tweedie, settings)
        return Plan(reader, (Sum(terms.tweedie, settings), spread, RowCount()), formula, TOO_FEW)

    return measure(d2_tweedie_score, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=True, differentiable=True)
def d2_pinball_score(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    alpha: float = 0.5,
    multioutput: Multioutput = "uniform_average",
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The share of `mean_pinball_loss` saved over always predicting the quantile `alpha`.

    Examples
    --------
    >>> float(xm.d2_pinball_score([0, 4], [0, 3], alpha=0.75))
    0.25
    """
    plan = _against_quantile(options.number("alpha", alpha, 0, 1, "[]"), multioutput)
    return measure(d2_pinball_score, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=True, differentiable=True)
def d2_absolute_error_score(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    multioutput: Multioutput = "uniform_average",
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The share of `mean_absolute_error` saved over always predicting the median.

    Examples
    --------
    >>> float(xm.d2_absolute_error_score([0, 4], [0, 3]))
    0.75
    """
    plan = _against_quantile(0.5, multioutput)
    return measure(d2_absolute_error_score, plan, y_true, y_pred, sample_weight, where, axis)


def _against_quantile(alpha: float, multioutput: Any) -> Planner:
    def plan(rows: Rows) -> Plan:
        join = joiner(rows, multioutput)

        def formula(ctx: Context, errors: Summed, baseline: Array, count: Array) -> Array:
            return join(
                ctx, needs_two_rows(ctx, _saved(ctx, errors.mean(ctx.ops), baseline), count)
            )

        baseline = Ask(_by_truth, IntegralOverScores(_cost_of_gap, (alpha,)))
        return Plan(NUMBERS, (Sum(terms.pinball, (alpha,)), baseline, RowCount()), formula, TOO_FEW)

    return plan


def _by_truth(samples: Samples) -> Trials:
    return by_value(samples, samples.truth)


def _cost_of_gap(steps: Steps, alpha: float) -> Array:
    """What integrates to the best constant's loss, without finding that constant.

    The gap below each value is crossed either by all the weight above it or by all the weight
    below it, and the quantile lies on the side that makes that cheaper.
    """
    return steps.xp.minimum(alpha * steps.tp, (1 - alpha) * (steps.positives - steps.tp))
