"""What an interval asks of a statistic: its value on a resample, and rows that it has not seen.

`_tools/intervals/rule.py` explains how these are used.
"""

from typing import NamedTuple

from xpmetrics._backend import Array, Backend


class UnitWeights(NamedTuple):
    """The weight that each resample gives to each unit. A unit is a row, or a set of rows."""

    ops: Backend
    depth: int  # the number of batch axes
    weights: Array  # (resamples, units)
    factor: Array | None = None  # (*batch, resamples), which multiplies all of a resample's weights

    def total(self, x: Array) -> Array:
        """Each resample's weighted sum: `(*batch, units, ...)` to `(*batch, resamples, ...)`."""
        ops, xp = self.ops, self.ops.xp
        by_unit = xp.moveaxis(ops.widen(x), self.depth, -1)
        sums = ops.products(self.weights, xp.reshape(by_unit, (-1, by_unit.shape[-1])))
        sums = xp.moveaxis(xp.reshape(sums, (sums.shape[0], *by_unit.shape[:-1])), 0, self.depth)
        return sums if self.factor is None else sums * padded_like(self.factor, sums)

    def largest(self, x: Array) -> Array:
        """Return the largest over the units, as `(*batch, 1, ...)`.

        It ignores the weights, even those of 0. That suits a scale that the units are to share, and
        an extreme, whose interval does not come from its spread over the resamples.
        """
        return self.ops.xp.max(x, axis=self.depth, keepdims=True)

    def plain_total(self, x: Array) -> Array:
        """Return the sum over the units with no weights, as `(*batch, 1, ...)`."""
        return self.ops.xp.sum(x, axis=self.depth, keepdims=True)

    def for_each(self, x: Array) -> Array:
        """Repeat `(*batch, 1, ...)` for each resample."""
        shape = (*x.shape[: self.depth], self.weights.shape[0], *x.shape[self.depth + 1 :])
        return self.ops.xp.broadcast_to(x, shape)


class ResultForm(NamedTuple):
    """What a statistic must know of the metric's result, to say which unseen rows matter."""

    # The result has a value for each class or column. Each of those then gets an unseen row of its
    # own, where a result that joins them gets one in all.
    per_class: bool
    range: tuple[float, float]


def typical_weight(ops: Backend, total: Array, squared: Array, otherwise: Array | float) -> Array:
    """The weight of a typical row, from the sums of some rows' weights and of their squares.

    That is the mean weight with each row counted by its weight, so the rows are worth as much as
    `total / typical_weight` equal ones. It is `otherwise` if there are no rows, or if the squares
    lie outside the range of a float.
    """
    typical = squared / total
    return ops.xp.where((typical > 0) & ops.xp.isfinite(typical), typical, otherwise)


def only_greatest(ops: Backend, values: Array) -> Array:
    """A mask of the first greatest of each slice's `values`, `(..., n)`. NaN counts as 0."""
    best = ops.argmin(-ops.xp.where(values == values, values, 0.0))
    return best[..., None] == ops.arange(values.shape[-1])


def padded_like(x: Array, like: Array) -> Array:
    """Give `x` last axes of length 1, until it has as many axes as `like`."""
    return x[(..., *[None] * (like.ndim - x.ndim))]
