"""The standard normal distribution and Student's t, from elementary functions.

The Array API has no error function, and JAX lowers its own after our 64-bit block has closed.
"""

import math
from typing import Any

from xpmetrics._backend import Array, Backend

_STEP = 0.5  # of the quadrature, whose error is about exp(-(pi / step)**2), or 7e-18
_NODES = 14


def normal_cdf(ops: Backend, z: Array) -> Array:
    """Return the probability that a standard normal value is at most `z`, for each element.

    It applies the midpoint rule to erfc(x) = (2x / pi) exp(-x**2) times the integral over t > 0 of
    exp(-t**2) / (t**2 + x**2), and adds the residue of the pole at t = ix. The smaller tail is
    computed directly, so it keeps its relative accuracy.
    """
    xp = ops.xp
    # The tail has underflowed to 0 by 40, and an infinite x would give NaN.
    x = ops.clip(xp.abs(z) / math.sqrt(2), None, 40.0)
    nodes = ((ops.widen(ops.arange(_NODES)) + 0.5) * _STEP) ** 2
    integral = ops.sum(xp.exp(-nodes) / ((x * x)[..., None] + nodes)) * _STEP
    pole = xp.where(x < math.pi / _STEP, 1 / (1 + xp.exp(2 * math.pi * x / _STEP)), 0.0)
    tail = x * xp.exp(-x * x) * integral / math.pi + pole
    return xp.where(z > 0, 1 - tail, tail)


def normal_quantile(ops: Backend, share: Array) -> Array:
    """Return the inverse of `normal_cdf`, for each element.

    It applies Newton's method to the log of the smaller tail, which is concave and so converges.
    """
    xp = ops.xp
    wanted = xp.log(xp.minimum(share, 1 - share))
    # The start is where exp(-z**2 / 2), a bound on the tail, equals the wanted share.
    z = -xp.sqrt(-2 * wanted)
    for _ in range(6):
        tail, density = normal_cdf(ops, z), xp.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        z = z - (xp.log(tail) - wanted) * tail / density
    return xp.where(share > 0.5, -z, z)


# Student's t, by Wallace's approximation: a value t has the tail of the normal value
# z = shrink * sqrt(freedom * ln(1 + t**2 / freedom)). From 2 degrees of freedom on, a limit at 95%
# is within 2% of the true one.


def _shrink(freedom: Array | float) -> Any:
    return (8 * freedom + 1) / (8 * freedom + 3)


def student_as_normal(ops: Backend, t: Array, freedom: Array | float) -> Array:
    """Return the normal value that has the same tail as `t`, with these degrees of freedom."""
    xp = ops.xp
    z: Array = xp.sign(t) * _shrink(freedom) * xp.sqrt(freedom * xp.log1p(t * t / freedom))
    return z


def normal_as_student(ops: Backend, z: Array, freedom: Array | float) -> Array:
    """Return the inverse of `student_as_normal`, for a `z` that is not negative."""
    return ops.xp.sqrt(freedom * ops.xp.expm1((z / _shrink(freedom)) ** 2 / freedom))


def student_tail(ops: Backend, t: Array, freedom: Array | float) -> Array:
    """Return the probability that Student's t is more than `t`."""
    return normal_cdf(ops, -student_as_normal(ops, t, freedom))
