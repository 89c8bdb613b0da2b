"""From a metric's values on the resamples to the draws, whose quantiles are its limits.

`Draws.of` takes the steps that `rule.py` lists. Resamples lie along the last axis, and `shape`
stands for that of the result, with its batch axes. The constants here do not follow from theory.
Each was chosen on the cases of the coverage study that its comment names.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.plan import UNBOUNDED, Range
from xpmetrics._tools.intervals.influence import ROUNDING, Influence
from xpmetrics._tools.intervals.percentiles import rescaling_of

Ends: TypeAlias = tuple[Array, Array]  # a lower and an upper one

# A resample repeats all the bias of a smooth metric, but only a part of that of a minimum over
# thresholds. So the true bias is taken to lie from once to so many times that of the resamples.
# With 2, the minDCF of 250 rows covers too seldom.
_MOST_BIAS = 3.0
# Once the spread rests on so many units, the allowances for a long tail are halved. Those let the
# MSE of 10 rows cover, and would make the interval of 100 clusters needlessly wide.
_AMPLE_EVIDENCE = 20
_MOST_STRETCH = 2.0  # past this, too few resamples differ for their shape to mean anything


class Traits(NamedTuple):
    """What is known of a metric before any resample is drawn."""

    range: Range  # as it declares it
    has_crossing: bool  # its value is a quantile of the rows
    is_loss: bool  # a lower value is better


class Resamples(NamedTuple):
    """One array of one system's result, under the weights of `rule.interval_of`."""

    centre: Array  # (*shape, 1): with every unit at a weight of 1
    drawn: Array  # (*shape, resamples)
    # For a sweep: `drawn` with the unseen pair of rows in the worst place, and in the best.
    drawn_with_unseen: list[Array]
    centre_with_unseen: Array  # (*shape, kinds): with none, and each of `Statistic.unseen_rows`
    noise: Array | None  # (*shape, resamples): see `Statistic.noise_alone`


class Draws(NamedTuple):
    """Offsets from the estimate. The first four are `(*shape, resamples)`, the others `shape`."""

    plain: Array  # the resamples, with the spread that the jackknife asks for
    widened: Array  # and with that of Student's t, and a longer tail for a loss
    down: Array  # what an unseen row could add to each: at most 0
    up: Array
    bias: Array
    is_unknown: Array  # the data say nothing of the spread
    within: Ends  # the range of the estimate

    @classmethod
    def of(
        cls,
        ops: Backend,
        estimate: Array,
        systems: Sequence[Resamples],
        influence: Influence,
        traits: Traits,
    ) -> "Draws":
        """The draws of one system's value, or of the difference of two.

        A value that `has_crossing` is a quantile of the rows. Its resamples need no correction for
        bias, and where many rows tie they may rightly be all equal.
        """
        xp, is_alone = ops.xp, len(systems) == 1
        declared, has_crossing = traits.range, traits.has_crossing
        weight = exponentials(ops, systems[0].drawn.shape[-1])[0]  # of the unseen row
        plain, down, up = _offsets(ops, systems, weight)
        within = xp.full_like(estimate, declared[0]), xp.full_like(estimate, declared[1])
        if declared == UNBOUNDED and is_alone:
            unseen = xp.maximum(up, -down)
            within = _apparent_range(ops, systems[0], unseen, influence, traits.is_loss)

        if has_crossing:
            # Random weights have too little spread by this factor, which shows with few clusters.
            lost = xp.where(influence.spread > 0, xp.sqrt(1 + 2 / influence.freedom), 1.0)
            bias, plain = xp.zeros_like(estimate), plain * lost[..., None]
        else:
            bias = _bias(ops, plain)
            plain = _with_spread(ops, plain - bias[..., None], influence.spread, estimate)
        widened = plain * _student_factors(ops, influence.freedom, plain.shape[-1])
        if is_alone:
            strength = _strength_of_leaning(ops, influence, within, up - down, has_crossing)
            widened = widened + _leaning(ops, widened, estimate, within) * strength[..., None]

        for extreme in _next_extremes(ops, influence, is_alone):
            shift = extreme[..., None] * weight
            down, up = xp.minimum(down, shift), xp.maximum(up, shift)

        # If nothing has moved the result, an unseen row may lie anywhere in the range.
        is_stuck = xp.all((plain == 0) & (up == down), axis=-1)
        if has_crossing:
            is_stuck = is_stuck & ((estimate == within[0]) | (estimate == within[1]))
        share = weight / (influence.items[..., None] + 1)
        down, up = (
            xp.where(is_stuck[..., None], (end - estimate)[..., None] * share, shift)
            for end, shift in zip(within, (down, up), strict=True)
        )
        return cls(plain, widened, down, up, bias, ~(influence.freedom > ROUNDING), within)

    def ends(self) -> Ends:
        """The draws with the unseen row against the estimate, and with it in favour."""
        return self.widened + self.down, self.widened + self.up

    def allowances(self, ops: Backend) -> Ends:
        """What to add to the lower and to the upper limit for the bias of the estimate."""
        least, most = -self.bias, -_MOST_BIAS * self.bias
        return ops.xp.minimum(least, most), ops.xp.maximum(least, most)


# The resamples, and the unseen row


def _offsets(ops: Backend, systems: Sequence[Resamples], weight: Array) -> list[Array]:
    """How far each resample moves the estimate, and how far down and up an unseen row moves that.

    With two systems these are of the difference. The unseen row favours one at the other's cost.
    """
    xp, first = ops.xp, systems[0]
    plain, (down, up) = first.drawn - first.centre, _unseen_shifts(ops, first, weight)
    size = xp.abs(first.centre)
    for rival in systems[1:]:
        rival_down, rival_up = _unseen_shifts(ops, rival, weight)
        plain = plain - (rival.drawn - rival.centre)
        down, up, size = down - rival_up, up - rival_down, size + xp.abs(rival.centre)
    return [xp.where(xp.abs(x) <= ROUNDING * size, 0.0, x) for x in (plain, down, up)]


def _unseen_shifts(ops: Backend, system: Resamples, weight: Array) -> Ends:
    """How far an unseen row of this `weight` could move each resample down, and up."""
    xp = ops.xp
    shifts = [variant - system.drawn for variant in system.drawn_with_unseen]
    # For sums, the row was tried once at a weight of 1. A rate moves less than in proportion to the
    # weight, so to scale that shift errs on the wide side.
    moves = system.centre_with_unseen - system.centre
    moves = xp.where(moves == moves, moves, 0.0)
    shifts += [end(moves, axis=-1, keepdims=True) * weight for end in (xp.min, xp.max)]
    shifts = [xp.zeros_like(system.drawn), *(xp.where(x == x, x, 0.0) for x in shifts)]
    return reduce(xp.minimum, shifts), reduce(xp.maximum, shifts)


def _apparent_range(
    ops: Backend, system: Resamples, unseen: Array, influence: Influence, is_loss: bool
) -> Ends:
    """The range of a metric that declares none, such as a user's own. Most end at 0, and many at 1.

    Either counts as an end if the metric comes close to it, on all the resamples, without passing
    it. From 7 units on, 0 need not be close: their resamples are seldom all positive unless the
    true value is. `unseen` is the size of the unseen row's shifts.
    """
    xp = ops.xp
    seen = xp.concat([system.drawn, *system.drawn_with_unseen, system.centre_with_unseen], axis=-1)
    seen = xp.where(seen == seen, seen, system.centre)
    least, most = xp.min(seen, axis=-1), xp.max(seen, axis=-1)
    close = 2 * (mean_and_spread(ops, system.drawn)[1] + ops.mean(unseen))
    ends_at_0 = (least >= -ROUNDING * most) & ((least <= close) | (influence.freedom > 5))
    ends_at_1 = (most <= 1 + ROUNDING) & (1 - most <= close) & (most > 0.5)
    if is_loss:
        # An RMSE of 0.9 is near 1 by chance, and its long tail lies above. Only a loss whose worst
        # row is known, such as an error rate, has an unseen row that moves it.
        ends_at_1 = ends_at_1 & (ops.mean(unseen) > 0)
    endless = xp.full_like(least, math.inf)
    return xp.where(ends_at_0, 0.0, -endless), xp.where(ends_at_1, 1.0, endless)


# Bias and spread


def _bias(ops: Backend, offsets: Array) -> Array:
    """How far the resamples lie to one side of the estimate, by both their mean and their median.

    Skew moves just one of the two: the mean of a ratio, or the median of a rare error's rate.
    """
    xp, mean = ops.xp, mean_and_spread(ops, offsets)[0]
    ordered, count = ops.sort(xp.where(offsets == offsets, offsets, 0.0)), offsets.shape[-1]
    median = ordered[..., count // 2] / 2 + ordered[..., (count - 1) // 2] / 2
    return xp.maximum(xp.minimum(mean, median), ops.clip(xp.maximum(mean, median), None, 0.0))


def _with_spread(ops: Backend, offsets: Array, wanted: Array, estimate: Array) -> Array:
    """The `offsets` with at least the `wanted` spread.

    Random weights give too little where few units carry a result. In a class of one row, the weight
    even cancels out. What a modest stretch cannot make up is added as normal noise.
    """
    xp, spread = ops.xp, mean_and_spread(ops, offsets)[1]
    stretch = xp.where(spread > 0, ops.clip(wanted / spread, 1.0, _MOST_STRETCH), 1.0)
    is_short = _MOST_STRETCH * spread < wanted
    lacking = xp.where(is_short, wanted * xp.sqrt(1 - (stretch * spread / wanted) ** 2), 0.0)
    # With the estimate's sign, so that to swap two systems just mirrors their comparison.
    lacking = xp.where(estimate < 0, -lacking, lacking)
    noise = _normals(ops, offsets.shape[-1], math.sqrt(3) - 1)
    return offsets * stretch[..., None] + lacking[..., None] * noise


def mean_and_spread(ops: Backend, values: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation of the finite values of each slice."""
    xp, scale = ops.xp, rescaling_of(ops, values)
    is_finite = xp.isfinite(values)
    count, values = ops.clip(ops.sum(is_finite), 1.0), xp.where(is_finite, values * scale, 0.0)
    mean = ops.sum(values) / count
    squares = ops.sum(xp.where(is_finite, values - mean[..., None], 0.0) ** 2)
    return mean / scale[..., 0], xp.sqrt(squares / ops.clip(count - 1, 1.0)) / scale[..., 0]


# Long tails


def _unsureness(influence: Influence) -> Array:
    """From 1, if no unit has shown how long the tail is, down to 0 once many have."""
    return 1 / (1 + influence.evidence / _AMPLE_EVIDENCE)


def _next_extremes(ops: Backend, influence: Influence, is_alone: bool) -> list[Array]:
    """Shifts for a next unit that is as extreme as the most extreme one so far."""
    if is_alone:  # Student's t covers equal tails, so only the excess of the longer one counts
        return [_unsureness(influence) ** 2 * (influence.most_up + influence.most_down)]
    # Of two equal systems, either is as likely to be the one that such a unit favours.
    half = _unsureness(influence) * ops.xp.maximum(influence.most_up, -influence.most_down) / 2
    return [half, -half]


def _leaning(ops: Backend, offsets: Array, estimate: Array, within: Ends) -> Array:
    """What to add to the `offsets` that point away from the nearer end of the range: up to as much.

    The spread of a mean loss grows with its size. So a sample that fell short of the true value
    also understates the spread, in about the same proportion.
    """
    xp, above, below = ops.xp, estimate - within[0], estimate - within[1]
    share = offsets / xp.where(above < -below, above, below)[..., None]
    return xp.where(share > 0, offsets * ops.clip(share, None, 1.0), 0.0)


def _strength_of_leaning(
    ops: Backend, influence: Influence, within: Ends, unseen: Array, has_crossing: bool
) -> Array:
    """How much of the `_leaning` to take, from 0 to 1.

    None is needed where the `unseen` row's shifts stand for the worst that a row can do, or for
    about as much as any has done. But a cluster's error rate has a long tail even so, as the EER of
    20 clusters shows.
    """
    xp, unsure = ops.xp, _unsureness(influence)
    are_few = 1 / (1 + (influence.freedom / _AMPLE_EVIDENCE) ** 2)
    of_clusters = xp.where(influence.are_clusters, are_few * unsure**2, 0.0)
    if has_crossing:
        return of_clusters
    excess = unsure * xp.abs(influence.most_up + influence.most_down)
    covered = xp.where(xp.isinf(within[1] - within[0]), excess / 2, 0.0)
    return xp.where(ops.mean(unseen) <= covered, unsure**2, of_clusters)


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


def _normals(ops: Backend, count: int, step: float) -> Array:
    """Nearly standard normal values, from Tukey's lambda distribution."""
    share = _evenly_spread(ops, count, step)
    return 4.91 * (share**0.14 - (1 - share) ** 0.14)


def _student_factors(ops: Backend, freedom: Array, count: int) -> Array:
    """A factor for each resample, `(*shape, count)`, that turns normal values into Student's t.

    It is the root of `freedom` over a chi-squared value, which is nearly the cube of a normal one
    (Wilson and Hilferty).
    """
    normal = _normals(ops, count, math.sqrt(2) - 1)
    variance = 2 / (9 * ops.clip(freedom, 0.25))[..., None]
    return ops.clip(1 - variance + normal * ops.xp.sqrt(variance), 1e-3) ** -1.5
