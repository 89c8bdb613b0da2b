"""What the jackknife shows of the units: how far each moves the result, and how few matter."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._tools.intervals.by_unit import UnitSizes
from xpmetrics._tools.intervals.percentiles import rescaling_of
from xpmetrics._tools.intervals.units import Units

ROUNDING = 2.0**-40  # results that differ by less than this share of their value are equal


class Influence(NamedTuple):
    """How much the units move the result, one by one. Each field broadcasts to `shape`."""

    items: Array  # the number of rows, or of clusters
    freedom: Array  # the degrees of freedom of their spread; 0 if it cannot be estimated
    spread: Array  # the jackknife's standard error
    most_up: Array  # the most that one unit moves the result up
    most_down: Array  # and down, which is negative
    evidence: Array  # about how many units the spread rests on
    are_clusters: Array

    @classmethod
    def of(
        cls,
        ops: Backend,
        left_out: Array | None,
        sizes: UnitSizes,
        are_clusters: Array | bool,
        axes: int,
    ) -> "Influence":
        """`left_out`, `(*shape, units)`, is the result without each unit. `shape` has `axes`."""
        xp = ops.xp
        index = (..., *[None] * (axes + 1 - sizes.rows.ndim), slice(None))
        rows, weight = sizes.rows[index], sizes.weight[index]
        # The number of equal units that these are worth.
        units = 1 / ops.sum((weight / ops.sum(weight)[..., None]) ** 2)
        units = xp.where(sizes.are_extreme(ops)[index[:-1]], 1.0, units)  # as a trace cannot raise
        items, nothing = (
            xp.where(ops.asarray(are_clusters), units, ops.sum(rows)),
            xp.zeros_like(units),
        )
        if left_out is None:
            return cls(
                items, units - 1, nothing, nothing, nothing, nothing, ops.asarray(are_clusters)
            )
        has_rows, count = rows > 0, ops.sum(rows > 0)
        is_defined = xp.all(xp.isfinite(left_out) | ~has_rows, axis=-1)
        counts = has_rows & is_defined[..., None]
        scale = rescaling_of(ops, left_out)  # which keeps the powers below in range
        left_out = xp.where(counts, left_out * scale, 0.0)
        moves = xp.where(counts, (ops.sum(left_out) / count)[..., None] - left_out, 0.0)
        moves = xp.where(xp.abs(moves) > ROUNDING, moves, 0.0)
        squares = ops.sum(moves**2)
        evidence = xp.where(squares > 0, squares**2 / ops.sum(moves**4), 0.0)
        # Normal values have an evidence of a third of their number. It is less if a few clusters
        # hold all the errors, or all the positives, and the spread is then less sure.
        is_uneven = (squares > 0) & (3 * evidence < units - 1) & are_clusters
        freedom = xp.where(is_defined, xp.where(is_uneven, 3 * evidence, units - 1), 0.0)
        spread = xp.sqrt(squares * (count - 1) / count) / scale[..., 0]
        up, down = (end(moves, axis=-1) / scale[..., 0] for end in (xp.max, xp.min))
        return cls(items, freedom, spread, up, down, evidence, ops.asarray(are_clusters))


def unseen_amount(
    ops: Backend,
    influences: Sequence[Influence],
    of_one_row: Sequence[Array],
    sizes: UnitSizes,
    units: Units,
) -> Array:
    """How many rows the unseen one stands for among clusters, with the shape of the batch.

    Errors may come a cluster at a time. So it is a whole cluster if no error was seen. It shrinks
    to one row as the errors grow in number, and faster still as more clusters show some. k errors
    give a spread of √k times the shift `of_one_row`, which has the shape of an array of the result.
    """
    xp, batch, divisors = ops.xp, tuple(sizes.rows.shape[:-1]), []
    for influence, shift in zip(influences, of_one_row, strict=True):
        errors = xp.where(shift > 0, (influence.spread / shift) ** 2, math.inf)
        divisor = (1 + errors) * (1 + influence.evidence) ** 2
        divisors.append(xp.min(xp.reshape(divisor, (*batch, -1)), axis=-1))
    cluster = ops.sum(sizes.rows) / (ops.sum(sizes.rows > 0) * units.clusters_in_each)
    amount = cluster / reduce(xp.minimum, divisors)
    return xp.where((amount > 1) & units.are_clusters, amount, 1.0)
