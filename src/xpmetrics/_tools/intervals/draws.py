"""From a metric's values on the resamples to its limits and p-values. See `rule.py`.

Resamples lie along the last axis. `shape` stands for that of the result, with its batch axes.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.plan import UNBOUNDED, Range
from xpmetrics._statistics.normal import student_tail
from xpmetrics._statistics.reweighing import padded_like
from xpmetrics._tools.intervals.influence import ROUNDING, Influence
from xpmetrics._tools.intervals.percentiles import quantile, rescaling_of
from xpmetrics._tools.results import Comparison, Interval

# A resample repeats all the bias of a smooth metric, but only a part of that of a minimum over
# thresholds. So the true bias is taken to lie from once to so many times that of the resamples.
_MOST_BIAS = 3.0
_AMPLE_EVIDENCE = 20  # units
_COUNTED_TAIL, _FITTED_TAIL = 0.01, 0.05


class Resamples(NamedTuple):
    """One array of one system's result, under the weights of `rule.interval_of`."""

    centre: Array  # (*shape, 1): with every unit at a weight of 1
    drawn: list[Array]  # (*shape, resamples): as drawn and, for a sweep, with each `UnseenPair`
    tried: Array  # (*shape, kinds): `centre`, and that with each of `Statistic.unseen_rows`
    noise: Array | None  # (*shape, resamples): see `Statistic.noise_alone`


# Fixed numbers that stand in for further random ones. The resamples are in random order anyway,
# and evenly spread numbers add less noise than random ones.


def _evenly_spread(ops: Backend, count: int, step: float) -> Array:
    """Numbers in (0, 1). For steps with an irrational ratio, two such series look independent."""
    walked = (ops.widen(ops.arange(count)) + 0.5) * step
    return walked - ops.xp.floor(walked)


def exponentials(ops: Backend, count: int) -> tuple[Array, Array]:
    """The weights of two unseen rows in each resample, which are drawn like those of the units."""
    first, second = (_evenly_spread(ops, count, x) for x in (1 / count, (math.sqrt(5) - 1) / 2))
    return -ops.xp.log(first), -ops.xp.log(second)


def _student_factors(ops: Backend, freedom: Array, count: int) -> Array:
    """A factor for each resample, `(*shape, count)`, that turns normal values into Student's t.

    It is the root of `freedom` over a chi-squared value. That is the cube of a normal one (Wilson
    and Hilferty), which in turn comes from Tukey's lambda distribution.
    """
    share = _evenly_spread(ops, count, math.sqrt(2) - 1)
    normal = 4.91 * (share**0.14 - (1 - share) ** 0.14)
    variance = 2 / (9 * ops.clip(freedom, 0.25))[..., None]
    return ops.clip(1 - variance + normal * ops.xp.sqrt(variance), 1e-3) ** -1.5


# The draws, whose quantiles are the limits


class _Draws(NamedTuple):
    """Offsets from the estimate. The first four are `(*shape, resamples)`, the others `shape`."""

    plain: Array  # the resamples, with the spread that the jackknife asks for
    widened: Array  # and with that of Student's t
    down: Array  # what an unseen row could add to each: at most 0
    up: Array
    bias: Array
    is_unknown: Array  # the data say nothing of the spread
    within: tuple[Array, Array]  # the range of the estimate

    @classmethod
    def of(
        cls,
        ops: Backend,
        estimate: Array,
        systems: Sequence[Resamples],
        influence: Influence,
        declared: Range,
        has_crossing: bool,
    ) -> "_Draws":
        xp, is_alone = ops.xp, len(systems) == 1
        count = systems[0].drawn[0].shape[-1]
        weight = exponentials(ops, count)[0]
        plain, down, up = _offsets(ops, systems, weight)
        within = xp.full_like(estimate, declared[0]), xp.full_like(estimate, declared[1])
        if declared == UNBOUNDED and is_alone:
            within = _apparent_range(ops, systems[0], xp.maximum(up, -down), influence)

        mean, spread = _mean_and_spread(ops, plain)
        if has_crossing:
            # These resamples are right as they are, but for a factor lost with few clusters.
            bias = xp.zeros_like(mean)
            stretch = xp.where(influence.spread > 0, xp.sqrt(1 + 2 / influence.freedom), 1.0)
        else:
            bias, plain = mean, plain - mean[..., None]
            stretch = xp.where(spread > 0, ops.clip(influence.spread / spread, 1.0), 1.0)
        plain = plain * stretch[..., None]
        widened = plain * _student_factors(ops, influence.freedom, count)

        # In a long tail, the next unit may be as extreme as the most extreme one so far. That
        # matters less the more units have shown the tail.
        doubt = 1 / (1 + influence.evidence / _AMPLE_EVIDENCE)
        excess = doubt * (influence.most_up + influence.most_down)
        if is_alone and not has_crossing:
            # A loss with no bound has a long tail, unless its worst row so far is a plain error.
            mild = xp.where(xp.isinf(within[1] - within[0]), xp.abs(excess) / 2, 0.0)
            leaning = _leaning(ops, widened, estimate, within) * doubt[..., None] ** 2
            widened = widened + xp.where((ops.mean(up - down) <= mild)[..., None], leaning, 0.0)
        # Of two equal systems, either is as likely to be the one that such a unit favours.
        either = doubt * xp.maximum(influence.most_up, -influence.most_down) / 2
        for tail in [excess] if is_alone else [either, -either]:
            shift = tail[..., None] * weight
            down, up = xp.minimum(down, shift), xp.maximum(up, shift)

        if not has_crossing:
            # If no row differs from another, an unseen one may lie anywhere in the range.
            is_stuck = ((spread == 0) & xp.all(up == down, axis=-1))[..., None]
            share = weight / (influence.items[..., None] + 1)
            down, up = (
                xp.where(is_stuck, (end - estimate)[..., None] * share, shift)
                for end, shift in zip(within, (down, up), strict=True)
            )
        return cls(plain, widened, down, up, bias, ~(influence.freedom > ROUNDING), within)

    def ends(self) -> tuple[Array, Array]:
        """The draws with the unseen row against the estimate, and with it in favour."""
        return self.widened + self.down, self.widened + self.up

    def allowances(self, ops: Backend) -> tuple[Array, Array]:
        """What to add to the lower and to the upper limit for the bias of the estimate."""
        least, most = -self.bias, -_MOST_BIAS * self.bias
        return ops.xp.minimum(least, most), ops.xp.maximum(least, most)


def _offsets(ops: Backend, systems: Sequence[Resamples], weight: Array) -> list[Array]:
    """How far each resample moves the estimate, and how far down and up an unseen row moves that.

    With two systems these are of the difference. The unseen row favours one at the other's cost.
    """
    xp, first = ops.xp, systems[0]
    plain, (down, up) = first.drawn[0] - first.centre, _unseen_shifts(ops, first, weight)
    size = xp.abs(first.centre)
    for rival in systems[1:]:
        rival_down, rival_up = _unseen_shifts(ops, rival, weight)
        plain = plain - (rival.drawn[0] - rival.centre)
        down, up, size = down - rival_up, up - rival_down, size + xp.abs(rival.centre)
    return [xp.where(xp.abs(x) <= ROUNDING * size, 0.0, x) for x in (plain, down, up)]


def _apparent_range(
    ops: Backend, system: Resamples, unseen: Array, influence: Influence
) -> tuple[Array, Array]:
    """The range of a metric that declares none, such as a user's own. Most end at 0, and many at 1.

    Either counts as an end if the metric comes close to it, on all the resamples, without passing
    it. 0 need not be close if there are enough units. `unseen` is the size of the unseen shifts.
    """
    xp = ops.xp
    seen = xp.concat([*system.drawn, system.tried], axis=-1)
    seen = xp.where(seen == seen, seen, system.centre)
    least, most = xp.min(seen, axis=-1), xp.max(seen, axis=-1)
    close = 2 * (_mean_and_spread(ops, system.drawn[0])[1] + ops.mean(unseen))
    ends_at_0 = (least >= -ROUNDING * most) & ((least <= close) | (influence.freedom > 5))
    ends_at_1 = (most <= 1 + ROUNDING) & (1 - most <= close) & (most > 0.5)
    endless = xp.full_like(least, math.inf)
    return xp.where(ends_at_0, 0.0, -endless), xp.where(ends_at_1, 1.0, endless)


def _leaning(ops: Backend, offsets: Array, estimate: Array, within: tuple[Array, Array]) -> Array:
    """What to add to the `offsets` that point away from the nearer end of the range: up to as much.

    The spread of a mean loss grows with its size. So a sample that fell short of the true value
    also understates the spread, in about the same proportion.
    """
    above, below = estimate - within[0], estimate - within[1]
    distance = ops.xp.where(above < -below, above, below)[..., None]
    share = offsets / distance
    return ops.xp.where(share > 0, offsets * ops.clip(share, None, 1.0), 0.0)


def _unseen_shifts(ops: Backend, system: Resamples, weight: Array) -> tuple[Array, Array]:
    """How far an unseen row of this `weight` could move each resample down, and up."""
    xp, plain = ops.xp, system.drawn[0]
    shifts = [variant - plain for variant in system.drawn[1:]]
    moves = system.tried - system.centre
    moves = xp.where(moves == moves, moves, 0.0)
    shifts += [end(moves, axis=-1, keepdims=True) * weight for end in (xp.min, xp.max)]
    shifts = [xp.zeros_like(plain), *(xp.where(x == x, x, 0.0) for x in shifts)]
    return reduce(xp.minimum, shifts), reduce(xp.maximum, shifts)


def _mean_and_spread(ops: Backend, values: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation of the finite values of each slice."""
    xp, scale = ops.xp, rescaling_of(ops, values)
    is_finite = xp.isfinite(values)
    count, values = ops.clip(ops.sum(is_finite), 1.0), xp.where(is_finite, values * scale, 0.0)
    mean = ops.sum(values) / count
    squares = ops.sum(xp.where(is_finite, values - mean[..., None], 0.0) ** 2)
    return mean / scale[..., 0], xp.sqrt(squares / ops.clip(count - 1, 1.0)) / scale[..., 0]


def _limits(
    ops: Backend, estimate: Array, draws: _Draws, ends: Sequence[Array], level: float
) -> list[Array]:
    """The lower and the upper limit, from the draws for each. They hold the estimate."""
    xp, limits = ops.xp, []
    for side, values, allowance, end in zip(
        (-1, 1), ends, draws.allowances(ops), draws.within, strict=True
    ):
        # Turned so that far out is low. A resample with no value counts as far out.
        ordered = ops.sort(xp.where(values == values, -side * values, -math.inf))
        place = max((1 - level) / 2 * (values.shape[-1] + 1) - 1, 0.0)
        reach = -quantile(ops, ordered, ops.full(tuple(ordered.shape[:-1]), place))
        limit = estimate + side * ops.clip(reach + side * allowance, 0.0)
        is_past_end = draws.is_unknown | (side * limit > side * end)
        # The estimate itself may lie past an apparent end, by rounding.
        limit = xp.where(is_past_end, side * xp.maximum(side * end, side * estimate), limit)
        # An infinite mean stays so whatever else is drawn, and NaN has no limits.
        limits.append(xp.where(xp.isfinite(estimate), limit, estimate))
    return limits


def interval(
    ops: Backend,
    estimate: Array,
    systems: Sequence[Resamples],
    influence: Influence,
    within: Range,
    has_crossing: bool,
    level: float,
) -> Interval:
    """The interval of one system. Half of its draws have the unseen row on each side."""
    xp = ops.xp
    draws = _Draws.of(ops, estimate, systems, influence, within, has_crossing)
    both = xp.concat(draws.ends(), axis=-1)
    low, high = _limits(ops, estimate, draws, (both, both), level)
    if (noise := systems[0].noise) is not None:
        # Flaws and noise add up like the sides of a right triangle. If noise could explain all of
        # the estimate, the system may be perfect.
        place = ops.full(tuple(noise.shape[:-1]), (1 + level) / 2 * (noise.shape[-1] - 1))
        floor = quantile(ops, ops.sort(noise), place)
        low = xp.minimum(low, xp.sqrt(ops.clip(estimate**2 - floor**2, 0.0)))
    shifted = xp.concat([draws.plain + draws.down, draws.plain + draws.up], axis=-1)
    error = _mean_and_spread(ops, shifted)[1]
    is_unbounded = draws.is_unknown | xp.isinf(high - low) | xp.isinf(estimate)
    error = xp.where(estimate == estimate, xp.where(is_unbounded, math.inf, error), math.nan)
    return Interval._make((estimate, low, high, error))


def comparison(
    ops: Backend,
    difference: Array,
    systems: Sequence[Resamples],
    influence: Influence,
    of_one: Range,
    has_crossing: bool,
    level: float,
) -> Comparison:
    """The comparison of two systems, each of which lies in the range `of_one`.

    A claim of a difference must survive an unseen row in favour of the other system, so each limit
    has that row against it in all its draws. For an accuracy, this is about McNemar's exact test.
    """
    xp, within = ops.xp, (of_one[0] - of_one[1], of_one[1] - of_one[0])
    draws = _Draws.of(ops, difference, systems, influence, within, has_crossing)
    ends = draws.ends()
    low, high = _limits(ops, difference, draws, ends, level)
    tails = [
        _share_below_zero(ops, side * (padded_like(difference + more, x) + x), influence.freedom)
        for side, x, more in zip((1, -1), ends, draws.allowances(ops), strict=True)
    ]
    pvalue = xp.where(draws.is_unknown, 1.0, ops.clip(2 * xp.minimum(*tails), None, 1.0))
    return Comparison._make(
        (difference, low, high, xp.where(xp.isfinite(difference), pvalue, math.nan))
    )


def _share_below_zero(ops: Backend, values: Array, freedom: Array) -> Array:
    """The share of the draws that are at most 0.

    A small share cannot be counted. There the lowest draws are continued by an exponential tail, or
    by Student's if that is longer. Both are longer than a normal tail, so the share errs high.
    """
    xp, count = ops.xp, values.shape[-1]
    counted = (ops.sum(~(values > 0)) + 1) / (count + 1)
    fitted = int(_FITTED_TAIL * count)
    if not fitted:
        return counted
    ordered = ops.sort(xp.where(values == values, values, -math.inf))
    start, middle = ordered[..., fitted], ordered[..., count // 2]
    exponential = _FITTED_TAIL * xp.exp(-start / ops.mean(start[..., None] - ordered[..., :fitted]))
    # For normal values, a sixth lie more than a standard deviation below the middle.
    student = student_tail(ops, middle / (middle - ordered[..., count // 6]), freedom)
    continued = xp.maximum(exponential, student)
    is_continued = (counted < _COUNTED_TAIL) & (continued == continued)
    return xp.where(is_continued, ops.clip(continued, None, _COUNTED_TAIL), counted)
