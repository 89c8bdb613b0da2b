"""Weighted sums and extremes of a value per row."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Mergeable
from xpmetrics._statistics.reweighing import ResultForm, UnitWeights, typical_weight

# `term(ops, truth, pred, *options)` gives a value per row, or per row and column.
Term: TypeAlias = Callable[..., Array]

FLAGS = (0.0, 1.0)


class WeightedSum(NamedTuple):
    """A weighted sum over the rows, `(*batch,)` or `(*batch, columns)`, and their total weight."""

    total: Array
    weight: Array  # broadcasts against `total`

    def mean(self, ops: Backend) -> Array:
        return ops.divide(self.total, self.weight)


@spec
class Sum(Mergeable):
    """The `WeightedSum` of `term(ops, truth, pred, *options)`."""

    term: Term
    options: tuple[Any, ...] = ()
    unbounded: bool = False  # the term can be infinite, which a weight of 0 must still cancel
    checks: tuple[Literal["truth", "pred"], ...] = ()
    # The terms that an unseen row may have: for a loss with no bound, the least of a wrong row.
    unseen_terms: tuple[float, ...] = ()
    value_type = WeightedSum

    def of_rows(self, samples: Samples) -> Array:
        """Return the term itself, as `(*batch, rows)` or `(*batch, rows, columns)`."""
        return self.term(samples.ops, samples.truth, samples.pred, *self.options)

    def per_row(self, samples: Samples) -> Array:
        """Return the values to sum: the term, with 0 where a row of no weight is not finite."""
        values = self.of_rows(samples)
        if not self.unbounded or samples.live is None:
            return values
        # Finite values stay, as they are the gradient of a weight of 0.
        # Infinite ones go, as 0 * inf is NaN.
        return samples.xp.where(samples.xp.isfinite(values), values, samples.only_live(values, 0.0))

    def build(self, samples: Samples) -> WeightedSum:
        total = samples.total(self.per_row(samples))
        return WeightedSum(total, beside(total, samples.mass()))

    def unseen_rows(
        self, ops: Backend, value: WeightedSum, squared: WeightedSum, result: ResultForm
    ) -> list[WeightedSum]:
        """A row with each of the `unseen_terms`, or else at each end of the metric's range.

        If the metric declares no range, a term that is always 0 or always 1 is taken for a flag.
        """
        xp, mean, (low, high) = ops.xp, value.mean(ops), result.range
        ends, applies = self.unseen_terms, xp.isfinite(mean)
        if not ends and math.isfinite(high - low):
            ends = low, high
        elif not ends and math.isinf(low) and math.isinf(high):
            ends, applies = FLAGS, (mean == 0) | (mean == 1)
        if mean.shape != value.weight.shape and not result.per_class:
            applies = applies & (ops.arange(mean.shape[-1]) == 0)  # in one of the columns
        weight = typical_weight(ops, value.weight, squared.weight, 0.0)
        return [WeightedSum(xp.where(applies, end, mean) * weight, weight) for end in ends]


class SumOverKeptCells(Sum):
    """The sum of `term(ops, truth, pred, kept_cells, *options)`, where that mask may be None."""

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
        # A backend may multiply some terms first, and take fewer logs. Masked rows add ln(1) = 0.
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
    is_extreme = True

    def build(self, samples: Samples) -> Array:
        ops = samples.ops
        if not samples.size:
            return ops.full(samples.batch, -math.inf)
        values = ops.widen(self.term(ops, samples.truth, samples.pred))
        return samples.per_slice(ops.xp.max(samples.only_live(values, -math.inf), axis=-1))

    def merge(self, ops: Backend, a: Array, b: Array) -> Array:
        return ops.xp.maximum(a, b)

    def reweighed(self, parts: Array, weights: UnitWeights) -> Array:
        return weights.for_each(weights.largest(parts))


def beside(total: Array, weight: Array) -> Array:
    """Give `weight` a last axis of length 1 if `total` has an axis of columns that it lacks."""
    return weight[..., None] if total.ndim > weight.ndim else weight
