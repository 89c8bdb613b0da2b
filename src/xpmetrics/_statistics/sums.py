"""Weighted sums, extremes and spreads of a value per row."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend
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


class Moments(NamedTuple):
    weight: Array
    mean: Array
    rounding: Array  # what `mean` lacks of the true one, which matters where values lie close
    spread: Array  # the weighted sum of the divergences from the mean

    def above(self, other: "Moments") -> Array:
        """How far its mean lies above the other's."""
        return (self.mean - other.mean) + (self.rounding - other.rounding)


@spec
class Spread(Mergeable):
    """How far a term lies from its own mean, without the cancellation of a sum of squares.

    With no `divergence` this is the variance. Any Bregman divergence, such as a Tweedie deviance,
    merges by the same rule: the parts' spreads, plus that of their means.
    """

    term: Term
    divergence: Term | None = None
    options: tuple[Any, ...] = ()
    additive = False

    def build(self, samples: Samples) -> Moments:
        return self.centred(samples)[0]

    def centred(self, samples: Samples) -> tuple[Moments, Array, Array]:
        """Also each row's distance from the mean, and what rounding leaves as the mean of those."""
        ops, xp, depth = samples.ops, samples.xp, len(samples.batch)
        values = self.term(ops, samples.truth, samples.pred)
        total = samples.total(values)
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
            return (Moments(weight, mean, rounding, squares), apart, slip) if is_wide else None

        if self.divergence is None:
            if samples.weight_or_mask is None and (found := ops.runner.if_free(about_rough_mean)):
                return found
            apart = samples.only_live(ops.difference(values, centre), 0.0)
            if ops.exceeds_float(values):  # a constant may then lie beside its rounded mean
                apart = samples.only_live(apart - rounding[per_row], 0.0)
                return Moments(weight, mean, rounding, samples.total(apart**2)), apart, 0.0
            spread = samples.total_of_products(apart, apart)
            rounding = xp.where(spread > 0, rounding, 0.0)
            spread = ops.clip(spread - weight * rounding**2, 0.0)
            return Moments(weight, mean, rounding, spread), apart, rounding
        values = samples.only_live(values, centre)
        spread = samples.total(self.divergence(ops, values, centre, *self.options))
        spread = xp.where(weight > 0, spread, 0.0)
        return Moments(weight, mean, xp.zeros_like(mean), spread), None, None

    def merge(self, ops: Backend, a: Moments, b: Moments) -> Moments:
        xp, weight = ops.xp, a.weight + b.weight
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
            return Moments(weight, mean, rounding, spread + gap**2 * a.weight * share)
        for part in (a, b):
            apart = part.weight * self.divergence(ops, part.mean, mean, *self.options)
            spread = spread + xp.where(part.weight > 0, apart, 0.0)
        return Moments(weight, mean, rounding, spread)


class JointMoments(NamedTuple):
    first: Moments
    second: Moments
    cross: Array  # the weighted sum of the products of their distances from the means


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
