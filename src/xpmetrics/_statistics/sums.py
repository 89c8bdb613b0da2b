"""Weighted sums, extremes and spreads of a value per row."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.mergeable import Mergeable

# `term(ops, truth, pred, *options)` gives a value per row, or per row and column.
Term: TypeAlias = Callable[..., Array]


class Summed(NamedTuple):
    total: Array
    weight: Array  # broadcasts against `total`

    def mean(self, ops: Backend) -> Array:
        return ops.divide(self.total, self.weight)


@spec
class Sum(Mergeable):
    term: Term
    options: tuple[Any, ...] = ()
    unbounded: bool = False  # the term can be infinite, which a weight of 0 must still cancel
    self_checking: bool = False  # it takes any floats, and is finite only if they all are

    def per_row(self, samples: Samples) -> Array:
        values = self.term(samples.ops, samples.truth, samples.pred, *self.options)
        if not self.unbounded or samples.live is None:
            return values
        # Finite values stay, as they are the gradient of a weight of 0.
        return samples.xp.where(samples.xp.isfinite(values), values, samples.only_live(values, 0.0))

    def build(self, samples: Samples) -> Summed:
        total = samples.total(self.per_row(samples))
        return Summed(total, _beside(total, samples.mass()))

    def merge(self, ops: Backend, a: Summed, b: Summed) -> Summed:
        return Summed(a.total + b.total, a.weight + b.weight)


class LogSum(Sum):
    """The sum of -ln(term), for a term from 2**-52 to 1."""

    def per_row(self, samples: Samples) -> Array:
        return -samples.xp.log(super().per_row(samples))

    def build(self, samples: Samples) -> Summed:
        if samples.weight is not None or samples.keep is not None:
            return super().build(samples)
        total = -samples.ops.sum_of_logs(super().per_row(samples))
        return Summed(samples.per_slice(total), samples.mass())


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


class Centred(NamedTuple):
    weight: Array
    mean: Array
    spread: Array  # the weighted sum of the divergences from the mean


@spec
class Spread(Mergeable):
    """How far a term lies from its own mean, without the cancellation of a sum of squares.

    With the squared error as `divergence` this is the variance. Any Bregman divergence, such as
    a Tweedie deviance, merges by the same rule: the parts' spreads, plus that of their means.
    """

    term: Term
    divergence: Term
    options: tuple[Any, ...] = ()
    additive = False

    def build(self, samples: Samples) -> Centred:
        ops, depth = samples.ops, len(samples.batch)
        values = self.term(ops, samples.truth, samples.pred)
        total = samples.total(values)
        weight = _beside(total, samples.mass())
        divisor = ops.xp.where(weight > 0, weight, 1.0)
        per_row = (*[slice(None)] * depth, None, ...)
        # The second pass makes the mean of a constant exact, and so its spread 0.
        mean = total / divisor
        mean = mean + samples.total(values - mean[per_row]) / divisor
        centre = mean[per_row]
        values = samples.only_live(values, centre)
        spread = samples.total(self.divergence(ops, values, centre, *self.options))
        return Centred(weight, mean, ops.xp.where(weight > 0, spread, 0.0))

    def merge(self, ops: Backend, a: Centred, b: Centred) -> Centred:
        xp, weight = ops.xp, a.weight + b.weight
        mean = a.mean + (b.mean - a.mean) * (b.weight / xp.where(weight > 0, weight, 1.0))
        spread = a.spread + b.spread
        for part in (a, b):
            apart = part.weight * self.divergence(ops, part.mean, mean, *self.options)
            spread = spread + xp.where(part.weight > 0, apart, 0.0)
        return Centred(weight, mean, spread)


def _beside(total: Array, weight: Array) -> Array:
    return weight[..., None] if total.ndim > weight.ndim else weight
