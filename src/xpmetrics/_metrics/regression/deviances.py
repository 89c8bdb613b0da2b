"""Mean deviances of the Tweedie family, for counts and amounts."""

from xpmetrics._engine.call import measure
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import decoders, options, outline
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.samples import Reader
from xpmetrics._metrics import terms
from xpmetrics._metrics.families import LOSS, NUMBERS, of_means
from xpmetrics._statistics.sums import Sum
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray


def tweedie_reader(power: float) -> Reader:
    """Check `power`, and return a reader that accepts only the domain of its deviance."""
    if 0 < options.number("power", power) < 1:
        raise ValueError(f"power must be at most 0 or at least 1, not {power}")
    if power == 0:
        return NUMBERS
    truth = decoders.finite if power < 0 else decoders.Above(0, inclusive=power < 2)
    return Reader(truth, decoders.Above(0))


def _mean_deviance(power: float) -> Planner:
    reader = tweedie_reader(power)

    def plan(rows: Outline) -> Plan:
        outline.require_one_per_row(rows)
        return of_means(reader, [Sum(terms.tweedie, (float(power),))])

    return plan


def mean_tweedie_deviance(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    power: float = 0,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mean deviance of a Tweedie distribution.

    ::

        y, m, p = y_true, y_pred, power
        2 * mean(max(y, 0) ** (2 - p) / ((1 - p) * (2 - p))
                 - y * m ** (1 - p) / (1 - p) + m ** (2 - p) / (2 - p))

    At the powers 1 and 2 it is the limit of this, and at 0 the mean squared error.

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
    Jørgensen (1987), Exponential dispersion models. doi:10.1111/j.2517-6161.1987.tb01685.x

    Examples
    --------
    >>> float(xm.mean_tweedie_deviance([1, 2], [1, 4], power=0))
    2.0
    """
    return measure(mean_tweedie_deviance, locals())


@planner_of(mean_tweedie_deviance, "value", **LOSS)
def _plan_mean_tweedie_deviance(power: float) -> Planner:
    return _mean_deviance(power)


def mean_poisson_deviance(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """`mean_tweedie_deviance` with power 1, for counts.

    ::

        2 * mean(y_true * ln(y_true / y_pred) - y_true + y_pred)

    Parameters
    ----------
    y_true, y_pred
        A true number of 0 or more, and a positive prediction, per row.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Jørgensen (1987), Exponential dispersion models. doi:10.1111/j.2517-6161.1987.tb01685.x

    Examples
    --------
    >>> float(xm.mean_poisson_deviance([0, 2], [1, 2]))
    1.0
    """
    return measure(mean_poisson_deviance, locals())


@planner_of(mean_poisson_deviance, "value", **LOSS)
def _plan_mean_poisson_deviance() -> Planner:
    return _mean_deviance(1)


def mean_gamma_deviance(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """`mean_tweedie_deviance` with power 2, which depends only on the ratios.

    ::

        2 * mean(ln(y_pred / y_true) + y_true / y_pred - 1)

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted positive number per row.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Jørgensen (1987), Exponential dispersion models. doi:10.1111/j.2517-6161.1987.tb01685.x

    Examples
    --------
    >>> round(float(xm.mean_gamma_deviance([2], [1])), 4)
    0.6137
    """
    return measure(mean_gamma_deviance, locals())


@planner_of(mean_gamma_deviance, "value", **LOSS)
def _plan_mean_gamma_deviance() -> Planner:
    return _mean_deviance(2)
