"""The default method for scores of how rows stand to each other, such as those of a clustering.

A row that weighs more than 1 would be paired with itself, and seem to agree. So each resample is a
random half of the units, each of which counts once or not at all. The results of such halves
spread about as widely as those of new test sets of the whole size.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.plan import Range
from xpmetrics._statistics.normal import normal_as_student, student_tail
from xpmetrics._statistics.reweighing import padded_like
from xpmetrics._tools.intervals.by_unit import UnitSizes
from xpmetrics._tools.intervals.influence import Influence
from xpmetrics._tools.intervals.percentiles import normal_limit
from xpmetrics._tools.results import Comparison, Interval

# The halves of a perfect clustering are all perfect. But a few rows that were not seen may be
# misplaced, and each moves a score by about 2 / rows. This allows for two as one standard error.
_UNSEEN = 4.0


def at_full_size(ops: Backend, halves: Array, sizes: UnitSizes, chosen: Array, power: int) -> Array:
    """Scale results of `(*batch, resamples, ...)` that grow with this `power` of the rows.

    `chosen`, `(resamples, units)`, is 1 for the units of each half.
    """
    if not power:
        return halves
    shares = ops.sum(sizes.weight[..., None, :] * chosen) / ops.sum(sizes.weight)[..., None]
    return halves / padded_like(shares, halves) ** power


class SpreadOfHalves(NamedTuple):
    """What the halves show of an estimate. Each field has its shape."""

    error: Array  # infinite if it cannot be estimated
    bias: Array  # a bias that goes with 1 / rows is twice as large in a half, which reveals it
    freedom: Array

    @classmethod
    def of(
        cls, ops: Backend, estimate: Array, halves: Array, influence: Influence, scale: Array
    ) -> "SpreadOfHalves":
        """`halves` is `(*shape, resamples)`. `scale` is about the width of the score's range."""
        xp, moves = ops.xp, halves - estimate[..., None]
        is_defined = xp.isfinite(moves)
        count = ops.sum(is_defined)
        bias = ops.sum(xp.where(is_defined, moves, 0.0)) / count
        variance = ops.sum(xp.where(is_defined, moves - bias[..., None], 0.0) ** 2) / count
        error = xp.sqrt(variance + (_UNSEEN * scale / influence.items) ** 2)
        is_known = (2 * count > halves.shape[-1]) & (influence.freedom >= 1)
        return cls(
            xp.where(is_known, error, math.inf),
            xp.where(is_known, bias, 0.0),
            ops.clip(influence.freedom, 1.0),
        )

    def limits(self, ops: Backend, estimate: Array, within: Range, level: float) -> list[Array]:
        """Student's limits, of which the one away from the bias is moved out by it."""
        xp = ops.xp
        reach = self.error * normal_as_student(ops, ops.full((), normal_limit(level)), self.freedom)
        low = ops.clip(estimate - reach - ops.clip(self.bias, 0.0), within[0])
        high = ops.clip(estimate + reach - ops.clip(self.bias, None, 0.0), None, within[1])
        return [xp.minimum(low, estimate), xp.maximum(high, estimate)]

    def pvalue(self, ops: Backend, difference: Array) -> Array:
        """It is under 1 - level just where the `limits` leave out 0."""
        xp = ops.xp
        clear = ops.clip(xp.abs(difference) - ops.clip(xp.sign(difference) * self.bias, 0.0), 0.0)
        t = xp.where(clear > 0, clear / self.error, clear)
        return ops.clip(2 * student_tail(ops, t, self.freedom), None, 1.0)


def summary(
    ops: Backend,
    estimate: Array,
    systems: Sequence[Array],
    influence: Influence,
    of_one: Range,
    level: float,
) -> Any:
    """The `Interval` of one system, or the `Comparison` of two, from the halves of each."""
    xp, (least, most) = ops.xp, of_one
    scale = ops.full((), 1.0)
    if math.isinf(most):  # then the size of the score stands in for that of its range
        sizes = xp.abs(xp.concat(list(systems), axis=-1))
        scale = ops.mean(xp.where(xp.isfinite(sizes), sizes, 0.0))
    if len(systems) == 1:
        spread = SpreadOfHalves.of(ops, estimate, systems[0], influence, scale)
        error = xp.where(estimate == estimate, spread.error, math.nan)
        return Interval._make((estimate, *spread.limits(ops, estimate, of_one, level), error))
    spread = SpreadOfHalves.of(ops, estimate, systems[0] - systems[1], influence, scale)
    limits = spread.limits(ops, estimate, (least - most, most - least), level)
    return Comparison._make((estimate, *limits, spread.pvalue(ops, estimate)))
