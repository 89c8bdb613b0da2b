"""Codes: vectors of whole multiples of one unit, such as signs, counts or quantised values.

Many of their scores are equal, and stay so only if it is the whole numbers that are multiplied.
"""

import math

from xpmetrics._backend import Array, Backend

_LARGEST_ROUNDED = 2.0**10  # beyond this, ordinary values would pass for rounded multiples
_LARGEST_EXACT = 2.0**24


def _least_magnitudes(ops: Backend, vectors: Array) -> Array:
    """Return the least magnitude above 0 in each row, or infinity, with shape `(rows, 1)`."""
    xp = ops.xp
    return xp.min(xp.where(vectors == 0, math.inf, xp.abs(vectors)), axis=-1, keepdims=True)


def _is_whole(ops: Backend, ratios: Array, slack: float) -> Array:
    """Say whether each row holds whole numbers, up to a relative `slack`, as `(rows, 1)`."""
    xp, nearest = ops.xp, ops.xp.round(ratios)
    size = xp.abs(nearest)
    allowed = xp.where(size <= _LARGEST_ROUNDED, slack * size, 0.0)
    fits = (xp.abs(ratios - nearest) <= allowed) & (size <= _LARGEST_EXACT)
    return xp.all(fits, axis=-1, keepdims=True)


def likely_unit(ops: Backend, sample: Array) -> Array:
    """Return the unit that the float64 rows of `sample` have if they are codes, as a scalar."""
    xp, rows = ops.xp, sample.shape[0]
    # Not the very least, which one stray row would decide.
    least = ops.sort(_least_magnitudes(ops, sample)[:, 0])[rows // 16]
    are_integers = 8 * ops.count(_is_whole(ops, sample, 0.0)[:, 0]) > 7 * rows
    return xp.where(are_integers | (least == math.inf), 1.0, least)


def in_units(
    ops: Backend, vectors: Array, unit: Array, epsilon: float, any_scale: bool
) -> tuple[Array, Array]:
    """Return the vectors as float64 multiples of `unit`, and which of the rows are codes.

    Codes come back as whole numbers: 3 * 0.1 is taken for 3 units of 0.1, though both were rounded
    to a type with this `epsilon`. With `any_scale`, as for cosines, a row may have its own unit.
    """
    xp = ops.xp
    vectors = ops.widen(vectors)
    slack = 2 * epsilon
    ratios = ops.divide(vectors, unit)
    is_code = _is_whole(ops, ratios, slack)
    if any_scale:
        own = ops.divide(vectors, _least_magnitudes(ops, vectors))
        has_own = _is_whole(ops, own, slack)
        # Any other row gets a scale at which its squares neither overflow nor vanish.
        other = ops.divide(vectors, xp.max(xp.abs(vectors), axis=-1, keepdims=True))
        # A row's own unit gives the smallest numbers, so it wins unless it needs rounding.
        keeps_unit = is_code & ~_is_whole(ops, own, 0.0)
        ratios = xp.where(keeps_unit, ratios, xp.where(has_own, own, other))
        is_code = is_code | has_own
    return xp.where(is_code, xp.round(ratios), ratios), is_code[:, 0]
