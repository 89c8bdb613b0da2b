"""Errors of predicted values."""

from typing import Any

from xpmetrics._backend import Array
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import decoders, options, outline
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._metrics import terms
from xpmetrics._metrics.families import LOSS, NUMBERS, REGRESSION_ERROR, of_means
from xpmetrics._metrics.regression.multioutput import Multioutput, joiner
from xpmetrics._statistics.questions import MEDIAN, Problems
from xpmetrics._statistics.sums import Largest, Sum
from xpmetrics._statistics.sweep import FromSweep, by_value
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray

_SQUARED = Sum(terms.squared_error, checks=("truth", "pred"))
_ABOVE_MINUS_ONE = Reader(decoders.Above(-1), decoders.Above(-1))


def _mean_error(
    loss: Sum, multioutput: Any, reader: Reader = NUMBERS, root: bool = False
) -> Planner:
    """Return a planner for the mean of a loss for each output, or its root, with those joined."""

    def plan(rows: Outline) -> Plan:
        join = joiner(rows, multioutput)

        def formula(ctx: Context, mean: Array) -> Array:
            if root:  # with a gradient of 0, not NaN, at a perfect fit
                mean = ctx.xp.where(mean > 0, ctx.xp.sqrt(ctx.xp.where(mean > 0, mean, 1.0)), mean)
            return join(ctx, mean)

        return of_means(reader, [loss], formula)

    return plan


def mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mean of the squared errors.

    ::

        mean((y_true - y_pred) ** 2)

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
    Hyndman and Koehler (2006), Another look at measures of forecast accuracy.
    doi:10.1016/j.ijforecast.2006.03.001

    Examples
    --------
    >>> float(xm.mean_squared_error([1, 2], [1, 4]))
    2.0
    """
    return measure(mean_squared_error, locals())


@planner_of(mean_squared_error, "value", **REGRESSION_ERROR)
def _plan_mean_squared_error(multioutput: Multioutput) -> Planner:
    return _mean_error(_SQUARED, multioutput)


def root_mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The root of `mean_squared_error`, taken for each output before they are joined.

    ::

        sqrt(mean((y_true - y_pred) ** 2))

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
    Hyndman and Koehler (2006), Another look at measures of forecast accuracy.
    doi:10.1016/j.ijforecast.2006.03.001

    Examples
    --------
    >>> float(xm.root_mean_squared_error([1, 2], [4, 5]))
    3.0
    """
    return measure(root_mean_squared_error, locals())


@planner_of(root_mean_squared_error, "value", **REGRESSION_ERROR)
def _plan_root_mean_squared_error(multioutput: Multioutput) -> Planner:
    return _mean_error(_SQUARED, multioutput, root=True)


def mean_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mean size of the errors.

    ::

        mean(abs(y_true - y_pred))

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
    Hyndman and Koehler (2006), Another look at measures of forecast accuracy.
    doi:10.1016/j.ijforecast.2006.03.001

    Examples
    --------
    >>> float(xm.mean_absolute_error([1, 2], [1, 4]))
    1.0
    """
    return measure(mean_absolute_error, locals())


@planner_of(mean_absolute_error, "value", **REGRESSION_ERROR)
def _plan_mean_absolute_error(multioutput: Multioutput) -> Planner:
    return _mean_error(Sum(terms.absolute_error, checks=("truth", "pred")), multioutput)


def mean_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mean size of the errors relative to the truth, as a fraction.

    ::

        mean(abs(y_true - y_pred) / max(abs(y_true), 2.2e-16))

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
    Hyndman and Koehler (2006), Another look at measures of forecast accuracy.
    doi:10.1016/j.ijforecast.2006.03.001

    Examples
    --------
    >>> float(xm.mean_absolute_percentage_error([2, 4], [3, 4]))
    0.25
    """
    return measure(mean_absolute_percentage_error, locals())


@planner_of(mean_absolute_percentage_error, "value", **REGRESSION_ERROR)
def _plan_mean_absolute_percentage_error(multioutput: Multioutput) -> Planner:
    return _mean_error(Sum(terms.relative_error), multioutput)


def mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """`mean_squared_error` of ln(1 + y). All values must be greater than -1.

    ::

        mean((ln(1 + y_true) - ln(1 + y_pred)) ** 2)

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

    Examples
    --------
    >>> round(float(xm.mean_squared_log_error([0], [1])), 4)
    0.4805
    """
    return measure(mean_squared_log_error, locals())


@planner_of(mean_squared_log_error, "value", **REGRESSION_ERROR)
def _plan_mean_squared_log_error(multioutput: Multioutput) -> Planner:
    return _mean_error(Sum(terms.squared_log_error), multioutput, _ABOVE_MINUS_ONE)


def root_mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """`root_mean_squared_error` of ln(1 + y). All values must be greater than -1.

    ::

        sqrt(mean((ln(1 + y_true) - ln(1 + y_pred)) ** 2))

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

    Examples
    --------
    >>> round(float(xm.root_mean_squared_log_error([0], [1])), 4)
    0.6931
    """
    return measure(root_mean_squared_log_error, locals())


@planner_of(root_mean_squared_log_error, "value", **REGRESSION_ERROR)
def _plan_root_mean_squared_log_error(multioutput: Multioutput) -> Planner:
    return _mean_error(Sum(terms.squared_log_error), multioutput, _ABOVE_MINUS_ONE, root=True)


def mean_pinball_loss(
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
    """The loss that the quantile `alpha` minimises.

    ::

        mean(alpha * max(y_true - y_pred, 0) + (1 - alpha) * max(y_pred - y_true, 0))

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
    Koenker and Bassett (1978), Regression quantiles. doi:10.2307/1913643

    Examples
    --------
    >>> float(xm.mean_pinball_loss([4], [0], alpha=0.75))
    3.0
    """
    return measure(mean_pinball_loss, locals())


@planner_of(mean_pinball_loss, "value", **REGRESSION_ERROR)
def _plan_mean_pinball_loss(alpha: float, multioutput: Multioutput) -> Planner:
    loss = Sum(terms.pinball, (options.number("alpha", alpha, 0, 1, "[]"),))
    return _mean_error(loss, multioutput)


def max_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The largest error among the rows that carry weight.

    ::

        max(abs(y_true - y_pred))

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted number per row.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    Examples
    --------
    >>> float(xm.max_error([1, 2], [1, 5]))
    3.0
    """
    return measure(max_error, locals())


@planner_of(max_error, "value", **LOSS)
def _plan_max_error() -> Planner:
    def plan(rows: Outline) -> Plan:
        outline.require_one_per_row(rows)
        return Plan(NUMBERS, (Largest(terms.absolute_error),), lambda ctx, largest: largest)

    return plan


def median_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The median size of the errors; midway between two if they split the weight evenly.

    ::

        median(abs(y_true - y_pred))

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
    Hyndman and Koehler (2006), Another look at measures of forecast accuracy.
    doi:10.1016/j.ijforecast.2006.03.001

    Examples
    --------
    >>> float(xm.median_absolute_error([0, 0, 0, 0], [1, 2, 4, 100]))
    3.0
    """
    return measure(median_absolute_error, locals())


@planner_of(median_absolute_error, "value", **REGRESSION_ERROR)
def _plan_median_absolute_error(multioutput: Multioutput) -> Planner:
    def plan(rows: Outline) -> Plan:
        statistics = (FromSweep(_by_error, MEDIAN),)
        return Plan(NUMBERS, statistics, joiner(rows, multioutput))

    return plan


def _by_error(samples: Samples) -> Problems:
    return by_value(samples, terms.absolute_error(samples.ops, samples.truth, samples.pred))
