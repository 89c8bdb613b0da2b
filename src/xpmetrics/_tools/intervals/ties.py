"""Which resamples tie with the estimate, or with 0, even though rounding has set them apart.

A metric of few rows, such as an AUC, has one value on many resamples, but its sums round
differently on each. A small distance alone does not show such a tie: beside an outlier, a real
difference may lie in the last digits too. So the ties must also stand clear of all other values.
"""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add

from xpmetrics._backend import Array, Backend

_LAST_DIGITS = 8  # in epsilons, which leaves room for a long sum and a few divisions
_CLEARANCE = 256  # how many times as far as any tie the nearest other value must lie
_FLOAT32_EPSILON = 2.0**-23


def rounding_of(ops: Backend, systems: Sequence[Array], epsilon: float) -> Array:
    """How far rounding may have moved each value of one system, or the difference of two.

    `systems` hold the values, `(..., resamples)`, and the result has that shape too. `epsilon` is
    that of the type in which the metric returned them.
    """
    xp = ops.xp
    # The last digits of a half float are a large part of an interval, and must not count as ties.
    share = _LAST_DIGITS * min(epsilon, _FLOAT32_EPSILON)
    return reduce(add, (xp.where(xp.isfinite(x), xp.abs(x) * share, 0.0) for x in systems))


def ties_with(ops: Backend, values: Array, target: Array | float, rounding: Array | float) -> Array:
    """A mask of the `values`, `(..., resamples)`, that tie with the `target`, `(..., 1)`."""
    xp = ops.xp
    distance = xp.abs(values - target)
    is_near, is_apart = distance <= rounding, distance > rounding  # NaN is neither
    farthest_near = xp.max(xp.where(is_near, distance, 0.0), axis=-1, keepdims=True)
    nearest_apart = xp.min(xp.where(is_apart, distance, math.inf), axis=-1, keepdims=True)
    stand_clear = xp.isfinite(nearest_apart) & (farthest_near <= nearest_apart / _CLEARANCE)
    return (values == target) | (is_near & stand_clear)
