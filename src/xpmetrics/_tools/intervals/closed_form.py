"""The default method for an AUC whose standard error is known, with no resampling.

As in `rule.py`, each limit allows for a row that the sample lacks. Half of the draws there have
that row, with an exponential weight. Here half a row stands for that, as in Jeffreys's interval.
A comparison takes that half row too, so it is a little less strict than that of `rule.py`.
All the arrays have the shape of the batch.
"""

from xpmetrics._backend import Array, Backend
from xpmetrics._statistics.normal import normal_as_student, student_tail
from xpmetrics._statistics.questions import ClassWeights
from xpmetrics._tools.results import Comparison

_HALF = 0.5


def limits_of_area(
    ops: Backend, area: Array, lost: Array, error: Array, totals: ClassWeights, z: float
) -> tuple[Array, Array]:
    """The limits of an `area`, of which `lost` is the complement, with all its digits.

    `z` is the normal limit for the confidence level. With no standard `error`, they are 0 and 1.
    """
    xp, share = ops.xp, 1 / (ops.xp.minimum(*totals) + 1)
    low = 1 - _upper_limit(ops, lost, area, error, share, z)
    high = _upper_limit(ops, area, lost, error, share, z)
    low, high = xp.where(low < area, low, area), xp.where(high > area, high, area)
    is_unknown = (error != error) & (area == area)
    return xp.where(is_unknown, 0.0, low), xp.where(is_unknown, 1.0, high)


def _upper_limit(
    ops: Backend, value: Array, rest: Array, error: Array, share: Array, z: float
) -> Array:
    """The upper limit of a `value` from 0 to 1, whose `rest` an unseen row would win a `share` of.

    It is a quantile of the beta distribution that has the mean and variance with that row.
    """
    xp, gain = ops.xp, rest * share
    mean, rest = value + _HALF * gain, rest - _HALF * gain
    size = mean * rest / (error**2 + _HALF * gain**2) - 1
    # Paulson's approximation. The odds are a ratio of two gamma values, whose cube roots are nearly
    # normal, with these variances. So the cube root of its quantile solves a quadratic equation.
    above, below = 1 / (9 * mean * size), 1 / (9 * rest * size)
    leading = (1 - below) ** 2 - z * z * below
    root = xp.sqrt(
        ops.clip(above * (1 - below) ** 2 + below * (1 - above) ** 2 - z * z * above * below, 0.0)
    )
    ratio = (((1 - above) * (1 - below) + z * root) / leading) ** 3
    has_quantile = (size > 0) & (leading > 0) & (below < 1) & (ratio > 0)
    return xp.where(has_quantile, mean * ratio / (mean * ratio + rest), 1.0)


def comparison_of_areas(
    ops: Backend, difference: Array, error: Array, totals: ClassWeights, z: float
) -> Comparison:
    """The comparison of two AUCs, from their `difference` and its standard `error`."""
    xp, rows = ops.xp, ops.xp.minimum(*totals)
    reach, limits, tails = normal_as_student(ops, ops.full((), z), rows - 1), [], []
    for side in (-1, 1):
        # A row that one system ranks wholly right, and the other wholly wrong.
        gain = (1 - side * difference) / (rows + 1)
        mean, spread = difference + side * _HALF * gain, xp.sqrt(error**2 + _HALF * gain**2)
        limit = ops.clip(mean + side * reach * spread, -1.0, 1.0)
        limits.append(xp.where(error == error, limit, side + 0 * difference))
        tails.append(student_tail(ops, -side * mean / spread, rows - 1))
    pvalue = xp.where(
        error == error, ops.clip(2 * xp.minimum(*tails), None, 1.0), 1 + 0 * difference
    )
    return Comparison._make((difference, *limits, pvalue))
