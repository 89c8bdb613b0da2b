"""Means, variances and covariances, which merge without losing digits."""

from functools import partial
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Mergeable
from xpmetrics._statistics.reweighing import UnitWeights
from xpmetrics._statistics.sums import Term, beside
from xpmetrics._statistics.units import (
    common_unit,
    converted,
    divided,
    is_moderate,
    unit_for,
    unit_of_all,
)


class Moments(NamedTuple):
    """The mean and spread of some values, after those were divided by `unit`.

    Each array is `(*batch,)`, or broadcasts to `(*batch, columns)`. `units.py` explains the unit.
    """

    weight: Array
    mean: Array
    rounding: Array  # the true mean less `mean`, which matters where the values lie close together
    spread: Array  # the weighted sum of the divergences from the mean
    unit: Array

    @property
    def is_zero(self) -> Array:
        return (self.mean == 0) & (self.spread == 0)

    def above(self, other: "Moments") -> Array:
        """How far its mean lies above the other's, which has the same unit."""
        return (self.mean - other.mean) + (self.rounding - other.rounding)

    def in_unit(self, ops: Backend, unit: Array, degree: float = 2) -> "Moments":
        """Convert to a unit that is no smaller than its own, or to any if the moments are zero."""
        factor = ops.clip(self.unit / unit, None, 1.0)
        spread = converted(ops, self.spread, factor, degree)
        return Moments(self.weight, self.mean * factor, self.rounding * factor, spread, unit)


# Moments, each row's distance from a centre near the mean, and the mean of those distances. With a
# divergence there are no distances, and the last two are None.
_Centred: TypeAlias = tuple[Moments, Array | None, Array | float | None]


def in_one_unit(ops: Backend, a: Moments, b: Moments, degree: float = 2) -> tuple[Moments, Moments]:
    """Return both in the same unit, so that they can be compared or merged."""
    if a.unit is b.unit:
        return a, b
    if ops.runner.if_free(lambda: ops.all(a.unit == b.unit)):
        return a, b
    unit = common_unit(ops, a, b)
    return a.in_unit(ops, unit, degree), b.in_unit(ops, unit, degree)


@spec
class Spread(Mergeable):
    """How far a term lies from its own mean, without the cancellation of a sum of squares.

    With no `divergence` this is the variance. Any Bregman divergence, such as a Tweedie deviance,
    merges by the same rule: the parts' spreads, plus that of their means.
    """

    term: Term
    divergence: Term | None = None
    options: tuple[Any, ...] = ()
    degree: float = 2  # doubling the values multiplies the divergence by 2**degree
    needs_unit: bool = True  # see `may_be_extreme`
    value_type = Moments

    def build(self, samples: Samples) -> Moments:
        def moments(in_a_unit: bool) -> Moments:
            return self.centred(samples, in_a_unit)[0]

        if not self.needs_unit or self.divergence is not None:
            return moments(in_a_unit=self.needs_unit)
        quick, sure = partial(moments, in_a_unit=False), partial(moments, in_a_unit=True)
        return samples.ops.runner.quick_or_sure(quick, _lost_nothing, sure)

    def centred(self, samples: Samples, in_a_unit: bool) -> _Centred:
        """Return the moments, each row's distance from the mean, and the mean of those distances.

        The last is 0 but for rounding. With `in_a_unit`, extreme values are first scaled down or
        up.
        """
        ops = samples.ops
        values = self.term(ops, samples.truth, samples.pred)
        # Dividing would round 64-bit integers, which are never extreme.
        if not in_a_unit or ops.kind(values) != "float":
            return self._centred(samples, values, None)
        unit = unit_for(samples, values, degree=self.degree)
        if ops.runner.if_free(lambda: ops.all(unit == 1)):
            return self._centred(samples, values, None)
        return self._centred(samples, divided(samples, values, unit), unit)

    def _centred(self, samples: Samples, values: Array, unit: Array | None) -> _Centred:
        """`centred`, of values that are already in `unit`. None stands for a unit of 1."""
        ops, xp, depth = samples.ops, samples.xp, len(samples.batch)
        total = samples.total(values)
        unit = ops.full(tuple(total.shape), 1.0) if unit is None else unit
        weight = beside(total, samples.mass())
        divisor = xp.where(weight > 0, weight, 1.0)
        per_row = (*[slice(None)] * depth, None, ...)  # an index that inserts the axis of rows
        # The second pass makes the mean of a constant exact, and so its spread 0.
        rough = total / divisor
        apart = ops.difference(values, rough[per_row])
        slip = samples.total(apart) / divisor
        mean, rounding = _two_sum(rough, slip)
        centre = mean[per_row]

        def about_rough_mean() -> _Centred | None:
            """Spare a pass by taking squares about the rough mean. None if that would show."""
            # The squares about c exceed those about the mean by weight * (mean - c)**2.
            squares, excess = samples.total_of_products(apart, apart), weight * slip**2
            is_wide = ops.all(excess < squares * 2.0**-60)
            if not is_wide:
                return None
            return Moments(weight, mean, rounding, squares, unit), apart, slip

        if self.divergence is None:
            if samples.weight_or_mask is None and (found := ops.runner.if_free(about_rough_mean)):
                return found
            apart = samples.only_live(ops.difference(values, centre), 0.0)
            if ops.exceeds_float(values):  # a constant may then lie beside its rounded mean
                apart = samples.only_live(apart - rounding[per_row], 0.0)
                return Moments(weight, mean, rounding, samples.total(apart**2), unit), apart, 0.0
            spread = samples.total_of_products(apart, apart)
            rounding = xp.where(spread > 0, rounding, 0.0)
            # By the same identity, from the rounded mean to the true one.
            spread = ops.clip(spread - weight * rounding**2, 0.0)
            return Moments(weight, mean, rounding, spread, unit), apart, rounding
        values = samples.only_live(values, centre)
        spread = samples.total(self.divergence(ops, values, centre, *self.options))
        spread = xp.where(weight > 0, spread, 0.0)
        return Moments(weight, mean, xp.zeros_like(mean), spread, unit), None, None

    def merge(self, ops: Backend, a: Moments, b: Moments) -> Moments:
        a, b = in_one_unit(ops, a, b, self.degree)
        xp, weight, unit = ops.xp, a.weight + b.weight, a.unit
        # Make `a` the heavier part in each slice. The mean moves from there towards `b`, so an
        # empty part changes nothing.
        a, b = (
            Moments._make(
                xp.where(a.weight >= b.weight, *pair) for pair in zip(*order, strict=True)
            )
            for order in ((a, b), (b, a))
        )
        share = b.weight / xp.where(weight > 0, weight, 1.0)
        gap = xp.where(b.weight > 0, b.above(a), 0.0)
        mean, rounding = _two_sum(a.mean, a.rounding + gap * share)
        spread = a.spread + b.spread
        if self.divergence is None:
            # The two means add gap**2 * w_a * w_b / (w_a + w_b) to the spread.
            return Moments(weight, mean, rounding, spread + gap**2 * a.weight * share, unit)
        for part in (a, b):
            apart = part.weight * self.divergence(ops, part.mean, mean, *self.options)
            spread = spread + xp.where(part.weight > 0, apart, 0.0)
        return Moments(weight, mean, rounding, spread, unit)

    def reweighed(self, parts: Moments, weights: UnitWeights) -> Moments:
        return self.pooled(parts, weights).moments

    def pooled(self, parts: Moments, weights: UnitWeights) -> "_Pooled":
        """Merge the parts under each set of weights.

        Taken about the mean of all the parts, the spreads are plain sums. A resample's own mean
        lies near that one, so little cancels when its spread is moved there.
        """
        ops, xp = weights.ops, weights.ops.xp
        unit = unit_of_all(parts, weights)
        parts = parts.in_unit(ops, unit, self.degree)
        shares = parts.weight / weights.plain_total(parts.weight)
        centre = weights.plain_total(shares * parts.mean)
        apart = xp.where(parts.weight > 0, parts.mean - centre + parts.rounding, 0.0)
        weight = weights.total(parts.weight)
        moved = weights.total(parts.weight * apart) / weight

        def distance(offset: Array) -> Array:
            if self.divergence is None:
                return offset**2
            return self.divergence(ops, centre + offset, centre, *self.options)

        about_centre = weights.total(parts.spread + parts.weight * distance(apart))
        spread = ops.clip(about_centre - weight * distance(moved), 0.0)
        mean, rounding = _two_sum(centre, moved)
        moments = Moments(weight, mean, rounding, spread, weights.for_each(unit))
        return _Pooled(moments, parts, apart, moved)


class _Pooled(NamedTuple):
    """The result of `Spread.pooled`, with what a covariance needs of its steps."""

    moments: Moments  # of each resample
    parts: Moments  # in the unit of `moments`
    apart: Array  # how far each part's mean lies from that of all the parts
    moved: Array  # and how far each resample's does


def _lost_nothing(moments: Moments) -> Array:
    """Return where moments taken in a unit of 1 can have neither overflowed nor underflowed."""
    weight, mean, _, spread, _ = moments
    is_constant = (spread == 0) & is_moderate(weight * mean**2) & is_moderate(mean**2)
    return is_moderate(spread) | is_constant | (weight == 0)


class JointMoments(NamedTuple):
    """The moments of two terms, and what their covariance is computed from."""

    first: Moments
    second: Moments
    cross: Array  # the weighted sum of the products of their distances from the means

    def with_moments(self, ops: Backend, first: Moments, second: Moments) -> "JointMoments":
        """Take `first` and `second`, its own moments in other units, and convert `cross` too."""
        cross = self.cross
        for old, new in ((self.first, first), (self.second, second)):
            if new is not old:
                cross = cross * ops.clip(old.unit / new.unit, None, 1.0)
        return JointMoments(first, second, cross)


@spec
class JointSpread(Mergeable):
    """Two variances, and the covariance between their terms."""

    first: Spread
    second: Spread
    value_type = JointMoments

    def build(self, samples: Samples) -> JointMoments:
        def moments(in_a_unit: bool) -> JointMoments:
            x, dx, x_off = self.first.centred(samples, in_a_unit)
            y, dy, y_off = self.second.centred(samples, in_a_unit)
            if dx is None or dy is None or x_off is None or y_off is None:
                raise TypeError("a covariance is of two spreads with no divergence")
            # sum(w (dx - x_off) (dy - y_off)) = sum(w dx dy) - sum(w) x_off y_off
            return JointMoments(x, y, samples.total_of_products(dx, dy) - x.weight * x_off * y_off)

        def is_right(found: JointMoments) -> Array:
            return _lost_nothing(found.first) & _lost_nothing(found.second)

        if not self.first.needs_unit:
            return moments(in_a_unit=False)
        quick, sure = partial(moments, in_a_unit=False), partial(moments, in_a_unit=True)
        return samples.ops.runner.quick_or_sure(quick, is_right, sure)

    def merge(self, ops: Backend, a: JointMoments, b: JointMoments) -> JointMoments:
        firsts = in_one_unit(ops, a.first, b.first)
        seconds = in_one_unit(ops, a.second, b.second)
        a, b = (
            a.with_moments(ops, firsts[0], seconds[0]),
            b.with_moments(ops, firsts[1], seconds[1]),
        )
        x, y = self.first.merge(ops, a.first, b.first), self.second.merge(ops, a.second, b.second)
        # As for a variance, the means add the product of their gaps times w_a * w_b / (w_a + w_b).
        both = a.first.weight * (b.first.weight / ops.xp.where(x.weight > 0, x.weight, 1.0))
        between = both * b.first.above(a.first) * b.second.above(a.second)
        return JointMoments(x, y, a.cross + b.cross + between)

    def reweighed(self, parts: JointMoments, weights: UnitWeights) -> JointMoments:
        x, y = self.first.pooled(parts.first, weights), self.second.pooled(parts.second, weights)
        within = parts.with_moments(weights.ops, x.parts, y.parts).cross
        about_centres = weights.total(within + x.parts.weight * x.apart * y.apart)
        cross = about_centres - x.moments.weight * x.moved * y.moved
        return JointMoments(x.moments, y.moments, cross)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Return `a + b` as rounded, and the exact error of that rounding (Knuth's TwoSum)."""
    total = a + b
    of_b = total - a
    return total, (a - (total - of_b)) + (b - of_b)
