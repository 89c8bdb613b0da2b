"""Sums of powers of values so large or small that float64 cannot hold those powers.

The square of 1e200 overflows, though a correlation or an R² of such values is well defined. So the
values are divided by a "unit", a power of two near the largest of them, which is exact. The unit is
kept beside the sum. For values of ordinary size it is 1.
"""

import math
from functools import reduce
from typing import Any, NamedTuple, Protocol

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Mergeable
from xpmetrics._statistics.reweighing import UnitWeights
from xpmetrics._statistics.sums import Term, beside


def may_be_extreme(rows: Outline) -> bool:
    """Whether any input is a float of 64 bits or more. Narrower types never need a unit."""
    types = rows.truth_type, rows.pred_type, rows.weight_type
    return any(each and each.kind == "float" and each.epsilon <= 2.0**-52 for each in types)


def unit_for(samples: Samples, *arrays: Array, degree: float) -> Array:
    """Return a unit in which the `degree`th powers of these arrays can be weighted and summed.

    The arrays are `(*batch, rows[, columns])`, and the unit is `(*batch[, columns])`.
    """
    ops, xp, depth = samples.ops, samples.xp, len(samples.batch)
    live = [samples.only_live(ops.widen(values), 0.0) for values in arrays]
    if not samples.size:
        return xp.ones_like(samples.total(live[0]))
    # Two extremes cost less than an array of absolute values.
    ends = [end for x in live for end in (xp.max(x, axis=depth), -xp.min(x, axis=depth))]
    largest = samples.per_slice(reduce(xp.maximum, ends))
    bits, of_weight = (
        xp.floor(xp.log2(xp.where(x > 0, x, 1.0)))
        for x in (largest, beside(largest, samples.mass()))
    )
    # A Tweedie deviance also takes the power below its degree.
    reach = bits * max(abs(degree), abs(degree - 1))
    # These are binary exponents, which reach 1023 in float64. The rest is room for the sums.
    is_plain = (xp.abs(reach) < 400) & (xp.abs(bits * degree + of_weight) < 600)
    return 2.0 ** xp.where(is_plain, 0.0, ops.clip(bits, -1000.0, 1000.0))


def divided(samples: Samples, values: Array, unit: Array) -> Array:
    """Return `values / unit`. Where a row of no weight would be too large to square, it is 1."""
    xp, per_row = samples.xp, (*[slice(None)] * len(samples.batch), None, ...)
    scaled = values * (1 / unit)[per_row]
    if samples.live is None:
        return scaled
    # Moderate values stay, as they give the gradient of a weight of 0.
    is_plain = xp.abs(scaled) < math.sqrt(xp.finfo(samples.ops.float).max) / 4
    return xp.where(is_plain, scaled, samples.only_live(scaled, 1.0))


def is_moderate(total: Array) -> Array:
    """Whether a sum is so far from both ends of float64 that none of its terms can be lost."""
    return (total > 2.0**-600) & (total < 2.0**600)


class _Scaled(Protocol):
    """A value that has a unit: `ScaledSum` or `Moments`."""

    @property
    def unit(self) -> Array: ...

    @property
    def is_zero(self) -> Array: ...


def common_unit(ops: Backend, a: _Scaled, b: _Scaled) -> Array:
    """The larger of two units. Zeros are the same in any unit, so theirs does not count."""
    xp = ops.xp
    return xp.where(a.is_zero, b.unit, xp.where(b.is_zero, a.unit, xp.maximum(a.unit, b.unit)))


def unit_of_all(parts: _Scaled, weights: UnitWeights) -> Array:
    """`common_unit` of the `parts`, which lie along the last batch axis. That keeps length 1."""
    xp = weights.ops.xp
    largest = weights.largest(xp.where(parts.is_zero, 0.0, parts.unit))
    return xp.where(largest > 0, largest, 1.0)


def converted(ops: Backend, total: Array, factor: Array, degree: float = 2) -> Array:
    """`total * factor**degree`. The power is taken in halves, as it may overflow by itself."""
    half = factor if degree == 2 else factor ** (degree / 2)
    return ops.xp.where((total == 0) & ops.xp.isinf(half), 0.0, total * half * half)


class ScaledSum(NamedTuple):
    """A weighted sum of losses. The true sum is `total * unit**degree`."""

    total: Array
    unit: Array  # of the values whose losses are in `total`

    @property
    def is_zero(self) -> Array:
        return self.total == 0

    def total_in(self, ops: Backend, unit: Array, degree: float = 2) -> Array:
        """The total that the values would give in another unit."""
        return converted(ops, self.total, self.unit / unit, degree)


@spec
class TotalError(Mergeable):
    """The weighted sum of the squared errors, or of a `divergence`, for values of any size."""

    divergence: Term | None = None
    options: tuple[Any, ...] = ()
    degree: float = 2  # doubling the values multiplies the loss by 2**degree
    needs_unit: bool = True  # see `may_be_extreme`
    value_type = ScaledSum

    def build(self, samples: Samples) -> ScaledSum:
        ops = samples.ops
        if self.divergence is None:
            return self._of_squares(samples)
        unit = unit_for(samples, samples.truth, samples.pred, degree=self.degree)
        pair = samples.truth, samples.pred
        if not ops.runner.if_free(lambda: ops.all(unit == 1)):
            pair = divided(samples, samples.truth, unit), divided(samples, samples.pred, unit)
        return ScaledSum(samples.total(self.divergence(ops, *pair, *self.options)), unit)

    def _of_squares(self, samples: Samples) -> ScaledSum:
        ops = samples.ops

        def as_they_are() -> ScaledSum:
            total = samples.total(ops.difference(samples.truth, samples.pred) ** 2)
            return ScaledSum(total, ops.full(tuple(total.shape), 1.0))

        def in_a_unit() -> ScaledSum:
            # The inputs bound the errors, which a device would have to store to go over them twice.
            unit = unit_for(samples, samples.truth, samples.pred, degree=self.degree)
            if ops.runner.if_free(lambda: ops.all(unit == 1)):
                return as_they_are()
            errors = ops.difference(samples.truth, samples.pred)
            return ScaledSum(samples.total(divided(samples, errors, unit) ** 2), unit)

        if not self.needs_unit:
            return as_they_are()
        return ops.runner.quick_or_sure(as_they_are, lambda x: is_moderate(x.total), in_a_unit)

    def merge(self, ops: Backend, a: ScaledSum, b: ScaledSum) -> ScaledSum:
        if ops.runner.if_free(lambda: ops.all(a.unit == b.unit)):
            return ScaledSum(a.total + b.total, a.unit)
        unit = common_unit(ops, a, b)
        first, second = (part.total_in(ops, unit, self.degree) for part in (a, b))
        return ScaledSum(first + second, unit)

    def reweighed(self, parts: ScaledSum, weights: UnitWeights) -> ScaledSum:
        unit = unit_of_all(parts, weights)
        total = weights.total(parts.total_in(weights.ops, unit, self.degree))
        return ScaledSum(total, weights.for_each(unit))
