"""The standard normal distribution, from elementary functions.

The Array API has no error function, and JAX lowers its own after our 64-bit block has closed.
"""

import math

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
