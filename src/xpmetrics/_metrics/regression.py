"""Errors of predicted values."""

from typing import Any

from xpmetrics._backend import Array
from xpmetrics._engine.plan import Context, Plan, Planner, mean_of
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._intake import options, shapes, values
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._metrics import terms
from xpmetrics._metrics.multioutput import Multioutput, joiner
from xpmetrics._statistics.questions import MEDIAN
from xpmetrics._statistics.sums import Largest, Sum, Summed
from xpmetrics._statistics.sweep import Ask
from xpmetrics._statistics.trials import Trials, by_value

NUMBERS = Reader(values.finite, values.finite)
_SQUARED = Sum(terms.squared_error, self_checking=True)
_ABOVE_MINUS_ONE = Reader(values.Above(-1), values.Above(-1))


def tweedie_reader(power: float) -> Reader:
    if 0 < options.number("power", power) < 1:
        raise ValueError(f"power must be at most 0 or at least 1, not {power}")
    if power == 0:
        return NUMBERS
    truth = values.finite if power < 0 else values.Above(0, inclusive=power < 2)
    return Reader(truth, values.Above(0))


def _mean_error(
    loss: Sum, multioutput: Any, reader: Reader = NUMBERS, root: bool = False
) -> Planner:
    def plan(rows: Rows) -> Plan:
        join = joiner(rows, multioutput)

        def formula(ctx: Context, summed: Summed) -> Array:
            mean = summed.mean(ctx.ops)
            if root:  # with a gradient of 0, not NaN, at a perfect fit
                mean = ctx.xp.where(mean > 0, ctx.xp.sqrt(ctx.xp.where(mean > 0, mean, 1.0)), mean)
            return join(ctx, mean)

        return Plan(reader, (loss,), formula)

    return plan


def _mean_deviance(power: float) -> Planner:
    reader = tweedie_reader(power)

    def plan(rows: Rows) -> Plan:
        shapes.require_one_per_row(rows)
        return Plan(reader, (Sum(terms.tweedie, (float(power),)),), mean_of)

    return plan


@metric("value", greater_is_better=False, differentiable=True)
def mean_squared_error(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    multioutput: Multioutput = "uniform_average",
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The mean of (y_true - y_pred)².

    Parameters
    ----------
    multioutput
        How to join several outputs: ``"uniform_average"``, a weight for each, or
        ``"raw_values"`` for a value each.

    Examples
    --------
    >>> float(xm.mean_squared_error([1, 2], [1, 4]))
    2.0
    """
    plan = _mean_error(_SQUARED, multioutput)
    return measure(mean_squared_error, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=False, differentiable=True)
def root_mean_squared_error(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    multioutput: Multioutput = "uniform_average",
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The root of `mean_squared_error`, taken for each output before they are joined.

    Examples
    --------
    >>> float(xm.root_mean_squared_error([1, 2], [4, 5]))
    3.0
    """
    plan = _mean_error(_SQUARED, multioutput, root=True)
    return measure(root_mean_squared_error, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=False, differentiable=True)
def mean_absolute_error(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    multioutput: Multioutput = "uniform_average",
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The mean of |y_true - y_pred|.

    `multioutput` is as in `mean_squared_error`.

    Examples
    --------
    >>> float(xm.mean_absolute_error([1, 2], [1, 4]))
    1.0
    """
    plan = _mean_error(Sum(terms.absolute_error, self_checking=True), multioutput)
    return measure(mean_absolute_error, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=False, differentiable=True)
def mean_absolute_percentage_error(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    multioutput: Multioutput = "uniform_average",
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The mean of |y_true - y_pred| / |y_true|, as a fraction. A true 0 divides as 2.2e-16.

    `multioutput` is as in `mean_squared_error`.

    Examples
    --------
    >>> float(xm.mean_absolute_percentage_error([2, 4], [3, 4]))
    0.25
    """
    plan = _mean_error(Sum(terms.relative_error), multioutput)
    return measure(mean_absolute_percentage_error, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=False, differentiable=True)
def mean_squared_log_error(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    multioutput: Multioutput = "uniform_average",
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """`mean_squared_error` of ln(1 + y). All values must be greater than -1.

    Examples
    --------
    >>> round(float(xm.mean_squared_log_error([0], [1])), 4)
    0.4805
    """
    plan = _mean_error(Sum(terms.squared_log_error), multioutput, _ABOVE_MINUS_ONE)
    return measure(mean_squared_log_error, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=False, differentiable=True)
def root_mean_squared_log_error(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    multioutput: Multioutput = "uniform_average",
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """`root_mean_squared_error` of ln(1 + y). All values must be greater than -1.

    Examples
    --------
    >>> round(float(xm.root_mean_squared_log_error([0], [1])), 4)
    0.6931
    """
    plan = _mean_error(Sum(terms.squared_log_error), multioutput, _ABOVE_MINUS_ONE, root=True)
    return measure(root_mean_squared_log_error, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=False, differentiable=True)
def mean_pinball_loss(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    alpha: float = 0.5,
    multioutput: Multioutput = "uniform_average",
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The loss of the quantile `alpha`: a unit too low costs alpha, and too high 1 - alpha.

    `multioutput` is as in `mean_squared_error`.

    Examples
    --------
    >>> float(xm.mean_pinball_loss([4], [0], alpha=0.75))
    3.0
    """
    loss = Sum(terms.pinball, (options.number("alpha", alpha, 0, 1, "[]"),))
    plan = _mean_error(loss, multioutput)
    return measure(mean_pinball_loss, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=False, differentiable=True)
def mean_tweedie_deviance(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    power: float = 0,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The mean deviance of a Tweedie distribution: `power` 0 is normal, 1 Poisson and 2 gamma.

    There is none between 0 and 1. Unless `power` is 0, predictions must be positive. From 1 on,
    the truth must not be negative, and from 2 on it must be positive.

    Examples
    --------
    >>> float(xm.mean_tweedie_deviance([1, 2], [1, 4], power=0))
    2.0
    """
    plan = _mean_deviance(power)
    return measure(mean_tweedie_deviance, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=False, differentiable=True)
def mean_poisson_deviance(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """`mean_tweedie_deviance` with power 1, for counts.

    Examples
    --------
    >>> float(xm.mean_poisson_deviance([0, 2], [1, 2]))
    1.0
    """
    plan = _mean_deviance(1)
    return measure(mean_poisson_deviance, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=False, differentiable=True)
def mean_gamma_deviance(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """`mean_tweedie_deviance` with power 2, which depends only on the ratios.

    Examples
    --------
    >>> round(float(xm.mean_gamma_deviance([2], [1])), 4)
    0.6137
    """
    plan = _mean_deviance(2)
    return measure(mean_gamma_deviance, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=False, differentiable=True)
def max_error(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The largest |y_true - y_pred| among the rows that carry weight.

    Examples
    --------
    >>> float(xm.max_error([1, 2], [1, 5]))
    3.0
    """

    def plan(rows: Rows) -> Plan:
        shapes.require_one_per_row(rows)
        return Plan(NUMBERS, (Largest(terms.absolute_error),), lambda ctx, largest: largest)

    return measure(max_error, plan, y_true, y_pred, sample_weight, where, axis)


@metric("value", greater_is_better=False, differentiable=True)
def median_absolute_error(
    y_true: Array,
    y_pred: Array,
    *,
    multioutput: Multioutput = "uniform_average",
    sample_weight: Array | None = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The median of |y_true - y_pred|; midway between two errors if they split the weight evenly.

    `multioutput` is as in `mean_squared_error`.

    Examples
    --------
    >>> float(xm.median_absolute_error([0, 0, 0, 0], [1, 2, 4, 100]))
    3.0
    """

    def plan(rows: Rows) -> Plan:
        needs = (Ask(_by_error, MEDIAN),)
        return Plan(NUMBERS, needs, joiner(rows, multioutput))

    return measure(median_absolute_error, plan, y_true, y_pred, sample_weight, where, axis)


def _by_error(samples: Samples) -> Trials:
    return by_value(samples, terms.absolute_error(samples.ops, samples.truth, samples.pred))
