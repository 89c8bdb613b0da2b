"""From the `Draws` of a result to its limits and its p-value."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._statistics.normal import normal_as_student, student_tail
from xpmetrics._statistics.reweighing import padded_like
from xpmetrics._tools.intervals.draws import Draws, Resamples, Traits, mean_and_spread
from xpmetrics._tools.intervals.influence import Influence
from xpmetrics._tools.intervals.percentiles import normal_limit, quantile
from xpmetrics._tools.results import Comparison, Interval

_COUNTED_TAIL, _FITTED_TAIL = 0.01, 0.05


def interval(
    ops: Backend,
    estimate: Array,
    systems: Sequence[Resamples],
    influence: Influence,
    traits: Traits,
    level: float,
) -> Interval:
    """The interval of one system. Half of its draws have the unseen row on each side."""
    xp = ops.xp
    draws = Draws.of(ops, estimate, systems, influence, traits)
    both = xp.concat(draws.ends(), axis=-1)
    low, high = _limits(ops, estimate, draws, (both, both), influence.freedom, level)
    if (noise := systems[0].noise) is not None:
        # Flaws and noise add up like the sides of a right triangle. If noise could explain all of
        # the estimate, the system may be perfect.
        place = ops.full(tuple(noise.shape[:-1]), (1 + level) / 2 * (noise.shape[-1] - 1))
        floor = quantile(ops, ops.sort(noise), place)
        low = xp.minimum(low, xp.sqrt(ops.clip(estimate**2 - floor**2, 0.0)))
    shifted = xp.concat([draws.plain + draws.down, draws.plain + draws.up], axis=-1)
    error = mean_and_spread(ops, shifted)[1]
    is_unbounded = draws.is_unknown | xp.isinf(high - low) | xp.isinf(estimate)
    error = xp.where(estimate == estimate, xp.where(is_unbounded, math.inf, error), math.nan)
    return Interval._make((estimate, low, high, error))


def comparison(
    ops: Backend,
    difference: Array,
    systems: Sequence[Resamples],
    influence: Influence,
    traits: Traits,
    level: float,
) -> Comparison:
    """The comparison of two systems, each of which has these `traits`.

    A claim of a difference must survive an unseen row in favour of the other system, so each limit
    has that row against it in all its draws. For an accuracy, this is about McNemar's exact test.
    """
    xp, (least, most) = ops.xp, traits.range
    of_difference = traits._replace(range=(least - most, most - least))
    draws = Draws.of(ops, difference, systems, influence, of_difference)
    ends = draws.ends()
    low, high = _limits(ops, difference, draws, ends, influence.freedom, level)
    tails = [
        _LowerTail.of(
            ops, side * (padded_like(difference + more, x) + x), influence.freedom
        ).share_below_zero()
        for side, x, more in zip((1, -1), ends, draws.allowances(ops), strict=True)
    ]
    pvalue = xp.where(draws.is_unknown, 1.0, ops.clip(2 * xp.minimum(*tails), None, 1.0))
    return Comparison._make(
        (difference, low, high, xp.where(xp.isfinite(difference), pvalue, math.nan))
    )


def _limits(
    ops: Backend, estimate: Array, draws: Draws, ends: Sequence[Array], freedom: Array, level: float
) -> list[Array]:
    """The lower and the upper limit, from the draws for each. They hold the estimate."""
    xp, limits = ops.xp, []
    for side, values, allowance, end in zip(
        (-1, 1), ends, draws.allowances(ops), draws.within, strict=True
    ):
        # Turned so that far out is low.
        reach = -_LowerTail.of(ops, -side * values, freedom).limit(level)
        limit = estimate + side * ops.clip(reach + side * allowance, 0.0)
        is_past_end = draws.is_unknown | (side * limit > side * end)
        # The estimate itself may lie past an apparent end, by rounding.
        limit = xp.where(is_past_end, side * xp.maximum(side * end, side * estimate), limit)
        # An infinite mean stays so whatever else is drawn, and NaN has no limits.
        limits.append(xp.where(xp.isfinite(estimate), limit, estimate))
    return limits


class _LowerTail(NamedTuple):
    """The low end of some draws, which are `ordered` along the last axis.

    A share under 1% is too small to be counted. There the lowest 5% are continued by an exponential
    tail, or by Student's if that is longer. Both are longer than a normal tail, so they err on the
    safe side.
    """

    ops: Backend
    ordered: Array
    freedom: Array

    @classmethod
    def of(cls, ops: Backend, draws: Array, freedom: Array) -> "_LowerTail":
        """A draw with no value counts as far out."""
        return cls(ops, ops.sort(ops.xp.where(draws == draws, draws, -math.inf)), freedom)

    def _fit(self) -> tuple[Array, Array, Array, Array] | None:
        """The start and scale of the exponential tail, and the middle and scale of Student's."""
        ordered, count = self.ordered, self.ordered.shape[-1]
        if not (fitted := int(_FITTED_TAIL * count)):
            return None
        start, middle = ordered[..., fitted], ordered[..., count // 2]
        beyond = self.ops.mean(start[..., None] - ordered[..., :fitted])
        # Of normal values, a sixth lie more than a standard deviation below the middle.
        return start, beyond, middle, middle - ordered[..., count // 6]

    def limit(self, level: float) -> Array:
        """The lower limit of a two-sided interval of this confidence."""
        ops, xp, share = self.ops, self.ops.xp, (1 - level) / 2
        place = max(share * (self.ordered.shape[-1] + 1) - 1, 0.0)
        counted = quantile(ops, self.ordered, ops.full(tuple(self.ordered.shape[:-1]), place))
        if share >= _COUNTED_TAIL or (fit := self._fit()) is None:
            return counted
        start, beyond, middle, scale = fit
        t = normal_as_student(ops, ops.full((), normal_limit(level)), self.freedom)
        continued = xp.minimum(start - beyond * math.log(_FITTED_TAIL / share), middle - scale * t)
        return xp.where(continued == continued, continued, counted)

    def share_below_zero(self) -> Array:
        """The share of the draws that are at most 0. It is the inverse of `limit`."""
        ops, xp = self.ops, self.ops.xp
        counted = (ops.sum(self.ordered <= 0) + 1) / (self.ordered.shape[-1] + 1)
        if (fit := self._fit()) is None:
            return counted
        start, beyond, middle, scale = fit
        exponential = _FITTED_TAIL * xp.exp(-start / beyond)
        continued = xp.maximum(exponential, student_tail(ops, middle / scale, self.freedom))
        is_continued = (counted < _COUNTED_TAIL) & (continued == continued)
        return xp.where(is_continued, ops.clip(continued, None, _COUNTED_TAIL), counted)
