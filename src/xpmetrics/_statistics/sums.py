"""Weighted sums, extremes and spreads of a value per row."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Mergeable

# `term(ops, truth, pred, *options)` gives a value per row, or per row and column.
Term: TypeAlias = Callable[..., Array]


class WeightedSum(NamedTuple):
    total: Array
    weight: Array  # broadcasts against `total`

    def mean(self, ops: Backend) -> Array:
        return ops.divide(self.total, self.weight)


@spec
class Sum(Mergeable):
    term: Term
    options: tuple[Any, ...] = ()
    unbounded: bool = False  # the term can be infinite, which a weight of 0 must still cancel
    self_checking: bool = False

    def of_rows(self, samples: Samples) -> Array:
        return self.term(samples.ops, samples.truth, samples.pred, *self.options)

    def per_row(self, samples: Samples) -> Array:
        values = self.of_rows(samples)
        if not self.unbounded or samples.live is None:
            return values
        # Finite values stay, as they are the gradient of a weight of 0.
        return samples.xp.where(samples.xp.isfinite(values), values, samples.only_live(values, 0.0))

    def build(self, samples: Samples) -> WeightedSum:
        total = samples.total(self.per_row(samples))
        return WeightedSum(total, _beside(total, samples.mass()))

    def merge(self, ops: Backend, a: WeightedSum, b: WeightedSum) -> WeightedSum:
        return WeightedSum(a.total + b.total, a.weight + b.weight)


class SumOverKeptCells(Sum):
    """For a term of a row's cells, which also takes their mask, or None, after the prediction."""

    def of_rows(self, samples: Samples) -> Array:
        return self.term(
            samples.ops, samples.truth, samples.pred, samples.kept_cells, *self.options
        )


class LogSum(Sum):
    """The sum of -ln(term), for a term from 2**-52 to 1."""

    def per_row(self, samples: Samples) -> Array:
        return -samples.xp.log(super().per_row(samples))

    def build(self, samples: Samples) -> WeightedSum:
        if samples.weight is not None:
            return super().build(samples)
        total = -samples.ops.sum_of_logs(samples.only_live(super().per_row(samples), 1.0))
        return WeightedSum(samples.per_slice(total), samples.mass())


@spec
class RowCount(Mergeable):
    """The number of rows that are not masked, whatever their weight."""

    def build(self, samples: Samples) -> Array:
        return samples.row_count()


@spec
class Largest(Mergeable):
    """The largest value of a term among the rows that carry weight."""

    term: Term
    additive = False

    def build(self, samples: Samples) -> Array:
        ops = samples.ops
        if not samples.size:
            return ops.full(samples.batch, -math.inf)
        values = ops.widen(self.term(ops, samples.truth, samples.pred))
        return samples.per_slice(ops.xp.max(samples.only_live(values, -math.inf), axis=-1))

    def merge(self, ops: Backend, a: Array, b: Array) -> Array:
        return ops.xp.maximum(a, b)


# The square of 1e160 overflows, and that of 1e-170 vanishes, though a ratio of sums of such squares
# is an ordinary number. So the statistics below count in a unit: a power of two, by which dividing
# is exact. It is 1 for all but such extreme values.


def may_be_extreme(rows: Rows) -> bool:
    """Whether the inputs' types have such values. If not, no unit need be searched for."""
    ops, given = rows.ops, [x for x in (rows.truth, rows.pred, rows.weight) if x is not None]
    return any(ops.kind(x) == "float" and ops.epsilon(x) <= 2.0**-52 for x in given)


def _unit_for(samples: Samples, values: Array, degree: float) -> Array:
    """For each slice and column, a unit in which powers of `values` can be weighted and summed."""
    ops, xp, depth = samples.ops, samples.xp, len(samples.batch)
    values = samples.only_live(ops.widen(values), 0.0)
    if not samples.size:
        return xp.ones_like(samples.total(values))
    # Two extremes cost less than an array of absolute values.
    largest = samples.per_slice(xp.maximum(xp.max(values, axis=depth), -xp.min(values, axis=depth)))
    bits, of_weight = (
        xp.floor(xp.log2(xp.where(x > 0, x, 1.0)))
        for x in (largest, _beside(largest, samples.mass()))
    )
    # A Tweedie deviance also takes the power below its degree.
    reach = bits * max(abs(degree), abs(degree - 1))
    is_moderate = (xp.abs(reach) < 400) & (xp.abs(bits * degree + of_weight) < 600)
    return 2.0 ** xp.where(is_moderate, 0.0, ops.clip(bits, -1000.0, 1000.0))


def _divided(samples: Samples, values: Array, unit: Array) -> Array:
    """`values` in `unit`. A row of no weight may be far larger than the rest, so it becomes 1."""
    xp, per_row = samples.xp, (*[slice(None)] * len(samples.batch), None, ...)
    scaled = values * (1 / unit)[per_row]
    if samples.live is None:
        return scaled
    # Moderate values stay, as they give the gradient of a weight of 0.
    is_moderate = xp.abs(scaled) < math.sqrt(xp.finfo(samples.ops.float).max) / 4
    return xp.where(is_moderate, scaled, samples.only_live(scaled, 1.0))


def _is_moderate(total: Array) -> Array:
    """Whether a sum is so far from both ends of float64 that none of its terms can be lost."""
    return (total > 2.0**-600) & (total < 2.0**600)


def _common_unit(ops: Backend, a: "Moments | ScaledSum", b: "Moments | ScaledSum") -> Array:
    """The larger of two units. Zeros are the same in any unit, so theirs does not count."""
    xp = ops.xp
    return xp.where(a.is_zero, b.unit, xp.where(b.is_zero, a.unit, xp.maximum(a.unit, b.unit)))


def converted(ops: Backend, total: Array, factor: Array, degree: float = 2) -> Array:
    """`total * factor**degree`. The power is taken in halves, as it may overflow by itself."""
    half = factor if degree == 2 else factor ** (degree / 2)
    return ops.xp.where((total == 0) & ops.xp.isinf(half), 0.0, total * half * half)


class ScaledSum(NamedTuple):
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
    additive = False

    def build(self, samples: Samples) -> ScaledSum:
        ops, xp = samples.ops, samples.xp
        if self.divergence is None:
            return self._of_squares(samples)
        unit = _unit_for(samples, xp.maximum(xp.abs(samples.truth), samples.pred), self.degree)
        pair = samples.truth, samples.pred
        if not ops.runner.if_free(lambda: ops.all(unit == 1)):
            pair = _divided(samples, samples.truth, unit), _divided(samples, samples.pred, unit)
        return ScaledSum(samples.total(self.divergence(ops, *pair, *self.options)), unit)

    def _of_squares(self, samples: Samples) -> ScaledSum:
        ops = samples.ops

        def as_they_are() -> ScaledSum:
            total = samples.total(ops.difference(samples.truth, samples.pred) ** 2)
            return ScaledSum(total, ops.full(tuple(total.shape), 1.0))

        if not self.needs_unit:
            return as_they_are()
        # On the host, the result shows at no cost whether a unit was needed.
        found = ops.runner.if_free(as_they_are)
        if found and ops.all(_is_moderate(found.total)):
            return found
        errors = ops.difference(samples.truth, samples.pred)
        unit = _unit_for(samples, errors, self.degree)
        if found and ops.all(unit == 1):
            return found
        return ScaledSum(samples.total(_divided(samples, errors, unit) ** 2), unit)

    def merge(self, ops: Backend, a: ScaledSum, b: ScaledSum) -> ScaledSum:
        if ops.runner.if_free(lambda: ops.all(a.unit == b.unit)):
            return ScaledSum(a.total + b.total, a.unit)
        unit = _common_unit(ops, a, b)
        first, second = (part.total_in(ops, unit, self.degree) for part in (a, b))
        return ScaledSum(first + second, unit)


class Moments(NamedTuple):
    """The moments of some values, after those were divided by `unit`."""

    weight: Array
    mean: Array
    rounding: Array  # what `mean` lacks of the true one, which matters where values lie close
    spread: Array  # the weighted sum of the divergences from the mean
    unit: Array

    @property
    def is_zero(self) -> Array:
        return (self.mean == 0) & (self.spread == 0)

    def above(self, other: "Moments") -> Array:
        """How far its mean lies above the other's, which has the same unit."""
        return (self.mean - other.mean) + (self.rounding - other.rounding)

    def in_unit(self, ops: Backend, unit: Array, degree: float = 2) -> "Moments":
        """The same moments in a unit that is no smaller, or in any if they are zero."""
        factor = ops.clip(self.unit / unit, None, 1.0)
        spread = converted(ops, self.spread, factor, degree)
        return Moments(self.weight, self.mean * factor, self.rounding * factor, spread, unit)


def in_one_unit(ops: Backend, a: Moments, b: Moments, degree: float = 2) -> tuple[Moments, Moments]:
    """Return both in the same unit, so that they can be compared or merged."""
    if a.unit is b.unit or ops.runner.if_free(lambda: ops.all(a.unit == b.unit)):
        return a, b
    unit = _common_unit(ops, a, b)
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
    additive = False

    def build(self, samples: Samples) -> Moments:
        return self.centred(samples)[0]

    def centred(self, samples: Samples) -> tuple[Moments, Array, Array]:
        """Also each row's distance from the mean, and what rounding leaves as the mean of those."""
        ops = samples.ops
        values = self.term(ops, samples.truth, samples.pred)
        # Dividing would round 64-bit integers, which are never extreme.
        if not self.needs_unit or ops.kind(values) != "float":
            return self._centred(samples, values, None)
        # On the host, the result shows at no cost whether a unit was needed.
        found = ops.runner.if_free(lambda: self._centred(samples, values, None))
        if found and self.divergence is None and _lost_nothing(ops, found[0]):
            return found
        unit = _unit_for(samples, values, self.degree)
        if found and ops.all(unit == 1):
            return found
        return self._centred(samples, _divided(samples, values, unit), unit)

    def _centred(
        self, samples: Samples, values: Array, unit: Array | None
    ) -> tuple[Moments, Array, Array]:
        """`centred`, of values that are already in `unit`. None stands for a unit of 1."""
        ops, xp, depth = samples.ops, samples.xp, len(samples.batch)
        total = samples.total(values)
        unit = ops.full(tuple(total.shape), 1.0) if unit is None else unit
        weight = _beside(total, samples.mass())
        divisor = xp.where(weight > 0, weight, 1.0)
        per_row = (*[slice(None)] * depth, None, ...)
        # The second pass makes the mean of a constant exact, and so its spread 0.
        rough = total / divisor
        apart = ops.difference(values, rough[per_row])
        slip = samples.total(apart) / divisor
        mean, rounding = _two_sum(rough, slip)
        centre = mean[per_row]

        def about_rough_mean() -> tuple[Moments, Array, Array] | None:
            """That spares a pass, and loses nothing where the values lie far wider apart."""
            squares, excess = samples.total_of_products(apart, apart), weight * slip**2
            is_wide = ops.all(excess < squares * 2.0**-60)
            return (
                (Moments(weight, mean, rounding, squares, unit), apart, slip) if is_wide else None
            )

        if self.divergence is None:
            if samples.weight_or_mask is None and (found := ops.runner.if_free(about_rough_mean)):
                return found
            apart = samples.only_live(ops.difference(values, centre), 0.0)
            if ops.exceeds_float(values):  # a constant may then lie beside its rounded mean
                apart = samples.only_live(apart - rounding[per_row], 0.0)
                return Moments(weight, mean, rounding, samples.total(apart**2), unit), apart, 0.0
            spread = samples.total_of_products(apart, apart)
            rounding = xp.where(spread > 0, rounding, 0.0)
            spread = ops.clip(spread - weight * rounding**2, 0.0)
            return Moments(weight, mean, rounding, spread, unit), apart, rounding
        values = samples.only_live(values, centre)
        spread = samples.total(self.divergence(ops, values, centre, *self.options))
        spread = xp.where(weight > 0, spread, 0.0)
        return Moments(weight, mean, xp.zeros_like(mean), spread, unit), None, None

    def merge(self, ops: Backend, a: Moments, b: Moments) -> Moments:
        a, b = in_one_unit(ops, a, b, self.degree)
        xp, weight, unit = ops.xp, a.weight + b.weight, a.unit
        # The step is from the heavier part, so that an empty one changes nothing.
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
            return Moments(weight, mean, rounding, spread + gap**2 * a.weight * share, unit)
        for part in (a, b):
            apart = part.weight * self.divergence(ops, part.mean, mean, *self.options)
            spread = spread + xp.where(part.weight > 0, apart, 0.0)
        return Moments(weight, mean, rounding, spread, unit)


def _lost_nothing(ops: Backend, moments: Moments) -> bool:
    """Whether a variance that was taken in a unit of 1 is sure to be right. It reads values."""
    weight, mean, _, spread, _ = moments
    if ops.all(is_fine := _is_moderate(spread)):
        return True
    is_constant = (spread == 0) & _is_moderate(weight * mean**2) & _is_moderate(mean**2)
    return bool(ops.all(is_fine | is_constant | (weight == 0)))


class JointMoments(NamedTuple):
    first: Moments
    second: Moments
    cross: Array  # the weighted sum of the products of their distances from the means

    def with_moments(self, ops: Backend, first: Moments, second: Moments) -> "JointMoments":
        """With its own two moments in other units, and `cross` converted to match."""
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
    additive = False

    def build(self, samples: Samples) -> JointMoments:
        (x, dx, x_off), (y, dy, y_off) = self.first.centred(samples), self.second.centred(samples)
        return JointMoments(x, y, samples.total_of_products(dx, dy) - x.weight * x_off * y_off)

    def merge(self, ops: Backend, a: JointMoments, b: JointMoments) -> JointMoments:
        firsts = in_one_unit(ops, a.first, b.first)
        seconds = in_one_unit(ops, a.second, b.second)
        a, b = (
            a.with_moments(ops, firsts[0], seconds[0]),
            b.with_moments(ops, firsts[1], seconds[1]),
        )
        x, y = self.first.merge(ops, a.first, b.first), self.second.merge(ops, a.second, b.second)
        both = a.first.weight * (b.first.weight / ops.xp.where(x.weight > 0, x.weight, 1.0))
        between = both * b.first.above(a.first) * b.second.above(a.second)
        return JointMoments(x, y, a.cross + b.cross + between)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and what it lacks."""
    total = a + b
    of_b = total - a
    return total, (a - (total - of_b)) + (b - of_b)


def _beside(total: Array, weight: Array) -> Array:
    return weight[..., None] if total.ndim > weight.ndim else weight
