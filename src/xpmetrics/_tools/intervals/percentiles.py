"""Intervals and p-values from the values of a statistic on resamples, along the last axis."""

import math

from xpmetrics._backend import Array, Backend
from xpmetrics._statistics.normal import (
    normal_as_student,
    normal_cdf,
    normal_quantile,
    student_as_normal,
)
from xpmetrics._tools.intervals.ties import ties_with
from xpmetrics._tools.results import Comparison, Interval


def normal_limit(confidence_level: float) -> float:
    """The z for which a standard normal lies within -z..z with this probability."""
    from statistics import NormalDist

    return -NormalDist().inv_cdf((1 - confidence_level) / 2)


def rescaling_of(ops: Backend, values: Array) -> Array:
    """A factor that brings each slice's finite values near 1, to keep their powers in range."""
    sizes = ops.xp.where(ops.xp.isfinite(values), ops.xp.abs(values), 0.0)
    return ops.rescaling(ops.clip(ops.xp.max(sizes, axis=-1, keepdims=True), None, 2.0**1000))


def quantile(ops: Backend, ordered: Array, place: Array) -> Array:
    """Interpolate between the two `ordered` values, `(..., n)`, nearest to `place`, `(...)`."""
    xp = ops.xp
    below, above = (ops.pick(ordered, ops.as_int(end(place))) for end in (xp.floor, xp.ceil))
    between = below + (above - below) * (place - xp.floor(place))
    # Interpolating from an infinite value would give NaN.
    return xp.where(xp.isinf(below) | (below == above), below, between)


class Replicates:
    """The values of one statistic on the resamples, less those that are NaN.

    `values` has the shape of `estimate` and a last axis of resamples. The limits are BCa's if there
    is an `acceleration`, and otherwise percentiles. If the number of resampled `items` is given,
    BCa's are widened as Student's t would be, and always hold the estimate. An `unseen` shift, of
    the shape of `estimate`, takes the place of BCa's corrections: each limit moves out by as much.
    `rounding` is how far each of the `values` may be off, as `ties.rounding_of` gives it.
    """

    def __init__(
        self,
        ops: Backend,
        estimate: Array,
        values: Array,
        acceleration: Array | None,
        items: int | None = None,
        unseen: Array | None = None,
        rounding: Array | float = 0.0,
    ) -> None:
        self.ops, self.estimate, self.acceleration = ops, estimate, acceleration
        self.items, self.unseen = items, 0.0 if unseen is None else unseen[..., None]
        self.values = values
        self.defined = values == values  # false for NaN
        self.count = ops.sum(self.defined)
        if unseen is not None:
            self.bias = self.acceleration = ops.xp.zeros_like(estimate)
        elif acceleration is not None:
            # BCa's bias is the normal quantile of the share of values below the estimate. Ties
            # count half, also those that rounding has set apart.
            at = estimate[..., None]
            is_tied = ties_with(ops, values, at, rounding)
            below = ops.sum((values < at) & ~is_tied) + ops.sum(is_tied) / 2
            self.bias = self._z(below / self.count)

    def _z(self, share: Array) -> Array:
        """The normal quantile of a share, which is kept off 0 and 1 so that this is finite."""
        least = 0.5 / (self.count + 1)
        xp = self.ops.xp
        return normal_quantile(self.ops, xp.minimum(xp.maximum(share, least), 1 - least))

    def interval(self, confidence_level: float) -> Interval:
        ops, xp = self.ops, self.ops.xp
        # Undefined values sort last, beyond the `count` values that the quantiles look at.
        ordered = ops.sort(xp.where(self.defined, self.values, math.inf))
        low, high = (
            self._quantile(ordered + side * self.unseen, self._level(side, confidence_level))
            for side in (-1, 1)
        )
        if self.items is not None:
            low, high = xp.minimum(low, self.estimate), xp.maximum(high, self.estimate)
        scale = rescaling_of(ops, self.values)
        scaled = xp.where(self.defined, self.values * scale, 0.0)
        mean = ops.sum(scaled) / self.count
        spread = ops.sum(xp.where(self.defined, scaled - mean[..., None], 0.0) ** 2)
        parts = low, high, xp.sqrt(spread / (self.count - 1)) / scale[..., 0]
        return Interval._make([self.estimate, *map(self._if_defined, parts)])

    def comparison(self, confidence_level: float) -> Comparison:
        """The p-value is about the level at which the interval would just reach 0."""
        ops = self.ops
        tails = []
        for side, beyond in ((1, self.values <= self.unseen), (-1, self.values >= -self.unseen)):
            # Counting one more value beyond 0 keeps the p-value from being 0.
            tail = (ops.sum(beyond) + 1) / (self.count + 1)
            if self.acceleration is not None:
                # The inverse of `_level`: which nominal tail does BCa move to this one?
                bias, shifted = side * self.bias, self._z(tail) - side * self.bias
                stretch = ops.clip(1 + side * self.acceleration * shifted, 1e-9)
                z = shifted / stretch - bias
                if self.items is not None:
                    z = student_as_normal(ops, z / _bessel(self.items), self.items - 1)
                tail = normal_cdf(ops, z)
            tails.append(tail)
        pvalue = self._if_defined(ops.clip(2 * ops.xp.minimum(*tails), None, 1.0))
        return Comparison._make([*self.interval(confidence_level)[:3], pvalue])

    def _level(self, side: int, confidence_level: float) -> Array | float:
        """The quantile of the values at which the lower (`side` -1) or upper (1) limit lies."""
        if self.acceleration is None:
            return (1 + side * confidence_level) / 2
        # BCa: Φ(bias + s / (1 - acceleration * s)), where s = bias + z. The divisor is kept
        # positive, as the limit would otherwise jump to the other tail.
        z = self.ops.full((), normal_limit(confidence_level))
        if self.items is not None:
            z = normal_as_student(self.ops, z, self.items - 1) * _bessel(self.items)
        shifted = self.bias + side * z
        stretch = self.ops.clip(1 - self.acceleration * shifted, 1e-9)
        return normal_cdf(self.ops, self.bias + shifted / stretch)

    def _quantile(self, ordered: Array, level: Array | float) -> Array:
        place = level * (self.count - 1)
        return quantile(self.ops, ordered, self.ops.xp.where(place > 0, place, 0.0))

    def _if_defined(self, value: Array) -> Array:
        return self.ops.xp.where(
            (self.count > 0) & (self.estimate == self.estimate), value, math.nan
        )


def _bessel(items: int) -> float:
    """How many times narrower the spread of the resamples is than that of new samples."""
    return math.sqrt(items / (items - 1))
