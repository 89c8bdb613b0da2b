"""The default method: one rule for every metric, written over its statistics.

1. Each resample gives every unit a random weight. Their results show how far the metric moves.
2. A sample may lack the very row that would hurt most, such as the one miss of a good system. So
   each resample is also taken with one more row in the worst place, and with one in the best. For a
   proportion, the two together give the mid-p Clopper-Pearson interval. An unbounded loss has
   no worst row, so its interval leans further towards its long tail.
3. With few units, the spread is itself uncertain, and is widened as Student's t does.
4. A minimum over thresholds flatters itself, and a distance from zero is too large. The resamples
   show such a bias, and the limit on the other side is moved out to allow for it.

This file computes the metric on the resamples. `draws.py` takes steps 2 to 4. The scores of a
clustering cannot be reweighed, and go to `halves.py`.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array, arrays_in, blocks_of, map_leaves, with_arrays
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import limits
from xpmetrics._tools.intervals import draws, halves
from xpmetrics._tools.intervals.by_unit import MetricByUnit, UnitSizes
from xpmetrics._tools.intervals.draws import Resamples, Traits
from xpmetrics._tools.intervals.influence import Influence, unseen_amount
from xpmetrics._tools.intervals.limits import comparison, interval
from xpmetrics._tools.intervals.reweighed_curves import UnseenPair
from xpmetrics._tools.intervals.units import Units
from xpmetrics._tools.systems import difference

_WEIGHTS_AT_ONCE = 4096  # resamples

# The statistics' values with every unit at a weight of 1, by system, variant and statistic. The
# first variant is the data as it is.
_Observed: TypeAlias = list[list[list[Any]]]


class Resampling(NamedTuple):
    """How many resamples to draw, from what seed, and for what level of confidence."""

    resamples: int
    seed: int
    level: float


class NoInterval(ValueError):
    """No interval could cover this metric."""


def refuse_unfit(metric: ConfiguredMetric, plan: Plan) -> None:
    """Raise for a metric that no interval could cover."""
    name = metric.metric.name
    if not plan.stackable:
        raise TypeError(f"{name} has no fixed set of numbers to give intervals for")
    if all(statistic.is_extreme for statistic in plan.statistics):
        raise NoInterval(
            f"{name} is a maximum, and rows that were not seen may exceed it by any amount, so no "
            "interval can cover it: use a mean or a median of the errors"
        )


def interval_of(
    systems: Sequence[MetricByUnit], estimate: Any, units: Units, resampling: Resampling
) -> Any:
    """The `Interval` of one system's metric, or the `Comparison` of two that share their units.

    `estimate` is the exact result, or the difference of the two. Each field of the answer has its
    structure.
    """
    first = systems[0]
    ops, sizes = first.ops, map_leaves(lambda x: x[..., : units.count], first.sizes)
    if ops.runner.read(ops.xp.any(sizes.are_extreme(ops)), otherwise=False):
        raise ValueError(
            f"an interval needs weights from {1 / limits.INTERVAL_WEIGHT:g} to "
            f"{limits.INTERVAL_WEIGHT:g} on average: scale sample_weight"
        )
    method = _by_reweighing if first.plan.row_power is None else _by_halves
    with ops.runner.repeatable_products():  # so that a seed repeats to the last bit
        summaries = method(_Reweigher(systems, units, resampling), arrays_in(estimate), sizes)
    return summaries[0]._make(with_arrays(estimate, x) for x in zip(*summaries, strict=True))


def _by_halves(reweigher: "_Reweigher", estimates: list[Array], sizes: UnitSizes) -> list[Any]:
    """The summary of each of the `estimates`, which are the arrays of a result."""
    ops, first, units = reweigher.ops, reweigher.systems[0], reweigher.units
    of_systems, level = reweigher.of_halves(sizes), reweigher.resampling.level
    summaries = []
    for value, *drawn in zip(estimates, *of_systems, strict=True):
        influence = Influence.of(ops, None, sizes, units.are_clusters, value.ndim)
        arguments = value, drawn, influence, first.range, level
        summaries.append(ops.runner.compiled(halves.summary, ops, *arguments))
    return summaries


def _by_reweighing(reweigher: "_Reweigher", estimates: list[Array], sizes: UnitSizes) -> list[Any]:
    """The summary of each of the `estimates`, which are the arrays of a result."""
    first, units, resampling = reweigher.systems[0], reweigher.units, reweigher.resampling
    ops, is_paired = first.ops, len(reweigher.systems) == 2
    per_class = any(x.ndim > len(first.batch) for x in estimates)
    left_out: Sequence[Array | None] = [None] * len(estimates)
    # The jackknife fails for a value that moves in jumps, unless each unit holds many rows.
    if not first.has_crossing or units.are_clusters is not False:
        left_out = difference(reweigher.results(units.left_out(ops)))
        if first.has_crossing and units.are_clusters is not True:  # only the state knows
            left_out = [ops.xp.where(units.are_clusters, x, 0.0) for x in left_out]
    influences = [
        ops.runner.compiled(Influence.of, ops, x, sizes, units.are_clusters, value.ndim)
        for x, value in zip(left_out, estimates, strict=True)
    ]
    observed = reweigher.observed(per_class)
    amount = ops.full(first.batch, 1.0)
    if units.are_clusters is not False:
        of_one_row = reweigher.shifts_of_one_row(observed, per_class)
        amount = unseen_amount(ops, influences, of_one_row, sizes, units)
    drawn, tried = reweigher.drawn(amount, per_class), reweigher.tried(observed, amount, per_class)
    centres = [variants[0] for variants in reweigher.results_of(observed)]
    has_floor = any(each.has_noise_floor for each in first.plan.statistics)
    noise: Sequence[Array | None] = [None] * len(estimates)
    if has_floor and not (is_paired or per_class):
        noise = reweigher.noise_alone(observed)

    summaries: list[Any] = []
    for at, (value, influence) in enumerate(zip(estimates, influences, strict=True)):
        resamples = [
            Resamples(centre[at], plain[at], [x[at] for x in unseen], of_kinds[at], noise[at])
            for centre, (plain, *unseen), of_kinds in zip(centres, drawn, tried, strict=True)
        ]
        summarise = comparison if is_paired else interval
        traits = Traits(first.range, first.has_crossing, first.is_loss)
        arguments = value, resamples, influence, traits, resampling.level
        summaries.append(ops.runner.compiled(summarise, ops, *arguments))
    return summaries


class _Reweigher:
    """The methods of `MetricByUnit` for each system, with the resamples on a last axis."""

    def __init__(
        self, systems: Sequence[MetricByUnit], units: Units, resampling: Resampling
    ) -> None:
        self.systems, self.units, self.resampling = systems, units, resampling
        self.ops, self.depth = systems[0].ops, len(systems[0].batch)
        self.ones = units.ones(self.ops)

    def results(self, weights: Array) -> list[list[Array]]:
        """Each system's result under these weights of the units."""
        return self._joined(
            self._by_slab(weights, lambda some, _: [x.under(some)[0] for x in self.systems])
        )

    def observed(self, per_class: bool) -> _Observed:
        """The statistics of the data as it is. Among clusters, those with an unseen pair follow."""
        one = self.ops.full((*self.systems[0].batch, 1), 1.0)
        pair = None if self.units.are_clusters is False else UnseenPair((one, one), per_class)
        found: _Observed = self.ops.stored([x.values(self.ones, pair) for x in self.systems])
        return found

    def results_of(self, observed: _Observed) -> list[list[list[Array]]]:
        """The results of the `observed` statistics, by system, variant and array."""
        of_systems = zip(self.systems, observed, strict=True)
        return self._joined([[[x.result(values, 1) for values in own] for x, own in of_systems]])

    def drawn(self, amount: Array, per_class: bool) -> list[list[list[Array]]]:
        """Each system's results on the resamples, by system, variant and array.

        The variants are those of `MetricByUnit.under`, with an unseen pair of `amount` rows.
        """
        if len(self.systems) == 2:  # every draw has the pair against it, so it makes one row in all
            amount = amount / 2
        exponentials = draws.exponentials(self.ops, self.resampling.resamples)

        def of_slab(weights: Array, slab: slice) -> list[Any]:
            positive, negative = (amount[..., None] * x[slab] for x in exponentials)
            unseen = UnseenPair((positive, negative), per_class)
            return [x.under(weights, unseen) for x in self.systems]

        return self._on_resamples(of_slab)

    def tried(self, observed: _Observed, amount: Array, per_class: bool) -> list[list[Array]]:
        """Each system's result with `amount` copies of each kind of unseen row of its sums."""
        of_systems = zip(self.systems, observed, strict=True)
        return self._joined(
            [[x.with_unseen_rows(self.ones, own[0], amount, per_class) for x, own in of_systems]]
        )

    def shifts_of_one_row(self, observed: _Observed, per_class: bool) -> list[Array]:
        """For each array of the result: the most that one unseen row could move it."""
        xp, one = self.ops.xp, self.ops.full(self.systems[0].batch, 1.0)
        of_sweeps, of_sums = self.results_of(observed), self.tried(observed, one, per_class)
        shifts = []
        for (centre, *variants), tried in zip(of_sweeps, of_sums, strict=True):
            shifts += [map_leaves(operator.sub, x, centre) for x in (*variants, tried)]

        def greatest(*each: Array) -> Array:
            sizes = xp.abs(xp.concat(each, axis=-1))
            return xp.max(xp.where(sizes == sizes, sizes, 0.0), axis=-1)

        return list(map_leaves(greatest, *shifts))

    def noise_alone(self, observed: _Observed) -> list[Array]:
        return self._on_resamples(
            lambda weights, _: self.systems[0].noise_alone(observed[0][0], weights)
        )

    def of_halves(self, sizes: UnitSizes) -> list[list[Array]]:
        """Each system's results on random halves of the units, scaled to the size of the whole."""
        power = self.systems[0].plan.row_power or 0

        def of_slab(chosen: Array, _: slice) -> list[list[Array]]:
            return [
                [halves.at_full_size(self.ops, x, sizes, chosen, power) for x in results]
                for results in (system.under(chosen)[0] for system in self.systems)
            ]

        return self._on_resamples(of_slab, in_halves=True)

    def _on_resamples(
        self, compute: Callable[[Array, slice], Any], in_halves: bool = False
    ) -> list[Any]:
        total, seed, _ = self.resampling
        draw = self.units.random_halves if in_halves else self.units.random_weights
        # Blocks of about one size, as `random_weights` evens out the weights within each.
        count, parts = -(-total // _WEIGHTS_AT_ONCE), []
        for at, block in enumerate(blocks_of(total, -(-total // count))):
            weights = draw(self.ops, seed + at, block.stop - block.start)
            parts += self._by_slab(weights, compute, block.start)
        return self._joined(parts)

    def _by_slab(
        self, weights: Array, compute: Callable[[Array, slice], Any], start: int = 0
    ) -> list[Any]:
        """`compute` of each slab of the `weights`, and of its place among all the resamples."""
        ops = self.ops
        weights = ops.stored(weights)

        def of_slab(slab: slice) -> Any:
            return compute(weights[slab, :], slice(start + slab.start, start + slab.stop))

        slabs = blocks_of(weights.shape[0], self.systems[0].slab)
        return list(ops.runner.map(of_slab, slabs))

    def _joined(self, parts: list[Any]) -> list[Any]:
        xp, depth = self.ops.xp, self.depth
        joined: list[Any] = map_leaves(
            lambda *xs: xp.moveaxis(xp.concat(xs, axis=depth), depth, -1), *parts
        )
        return joined
