"""The statistics of each unit of rows, and a metric's value when the units are reweighed."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend, arrays_in, blocks_of, map_leaves
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.grouping import Grouping
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import limits
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs
from xpmetrics._intake.samples import Samples
from xpmetrics._statistics.base import Mergeable, Statistic
from xpmetrics._statistics.questions import value_of
from xpmetrics._statistics.reweighing import ResultForm, UnitWeights, padded_like
from xpmetrics._statistics.sweep import build_all, by_sort
from xpmetrics._tools.intervals import reweighed_curves
from xpmetrics._tools.intervals.curves import CurvesByUnit
from xpmetrics._tools.intervals.reweighed_curves import UnseenPair

_FEW_CELLS = 16
_CURVE_OVER_CROSSING = 6  # a formula over a whole curve holds so many times the arrays of a search
_LEAST_SLAB = 32  # as each slab reads all of a table, which is no smaller than so many resamples


# Building the tables


class UnitSizes(NamedTuple):
    """Of each unit, as `(*batch, units)`: the rows that carry weight, and their total weight."""

    rows: Array
    weight: Array

    @classmethod
    def of(cls, samples: Samples, unit: Array, count: int) -> "UnitSizes":
        ops, shape = samples.ops, (*samples.batch, count)
        rows = weight = ops.scatter_add(unit, samples.live, count)
        if samples.weight is not None:
            weight = ops.scatter_add(unit, samples.weight, count)
        return cls._make(ops.xp.broadcast_to(x, shape) for x in (rows, weight))

    def are_extreme(self, ops: Backend) -> Array:
        """For each slice: whether the weights are too large or too small to be squared."""
        mean = ops.sum(self.weight) / ops.sum(self.rows)
        return (mean > limits.INTERVAL_WEIGHT) | (mean < 1 / limits.INTERVAL_WEIGHT)


class SumsByUnit(NamedTuple):
    """The value of a mergeable statistic for each unit, with the units as a last batch axis."""

    parts: Any
    squared: Any  # the same under the squares of the weights, if the statistic is of plain sums

    @classmethod
    def of(
        cls,
        samples: Samples,
        statistic: Mergeable,
        unit: Array,
        count: int,
        are_repeats: bool = False,
    ) -> "SumsByUnit":
        """`unit`, of shape `(rows,)`, is each row's. It lies below `count`.

        If the weights `are_repeats`, each says how many rows of weight 1 its row stands for. Then
        `squared` equals `parts`.
        """
        if statistic.additive and statistic.cells <= _FEW_CELLS:
            return _row_by_row(samples, statistic, unit, count, are_repeats)
        ops = samples.ops

        def build(units: Samples, arrange: Any) -> SumsByUnit:
            parts = squared = ops.runner.compiled(build_all, units, [statistic])[0]
            if not are_repeats and units.weight is not None and statistic.additive:
                heavier = units.scaled(units.weight)
                squared = ops.runner.compiled(build_all, heavier, [statistic])[0]
            return cls(parts, squared if statistic.additive else None)

        found: SumsByUnit = grouping_of(ops, unit, count).split(
            samples, build, lambda _: statistic.cells
        )
        return found

    def merge(self, ops: Backend, statistic: Mergeable, other: "SumsByUnit") -> "SumsByUnit":
        pairs = zip(self, other, strict=True)
        return SumsByUnit._make(None if a is None else statistic.merge(ops, a, b) for a, b in pairs)


def grouping_of(ops: Backend, codes: Array, count: int) -> Grouping:
    """The rows grouped by their `codes`. A code of `count` or more is of no group."""
    ids = lay_out(ops, Inputs(codes, codes, keep=codes < count), 0, ("groups", "groups"))
    return Grouping(ids, count)


def _row_by_row(
    samples: Samples, statistic: Mergeable, unit: Array, count: int, are_repeats: bool
) -> SumsByUnit:
    """Build the statistic of each row alone, and add those up. The rows need not be moved."""
    ops, depth = samples.ops, len(samples.batch)
    width = math.prod(samples.batch) * math.prod(samples.pred.shape[depth + 1 :])
    step = max((ops.runner.row_block or samples.size * width) // width, 4 * count)

    def of_block(rows: slice) -> SumsByUnit:
        index = (*[slice(None)] * depth, rows, None, ...)
        alone = samples.rearranged((*samples.batch, rows.stop - rows.start), lambda x: x[index])
        return ops.runner.compiled(_added_by_unit, alone, statistic, unit[rows], count, are_repeats)

    total, *others = ops.runner.map(of_block, blocks_of(samples.size, step))
    for other in others:
        total = total.merge(ops, statistic, other)
    return total


def _added_by_unit(
    alone: Samples, statistic: Mergeable, unit: Array, count: int, are_repeats: bool
) -> SumsByUnit:
    """`alone` has the rows as its last batch axis, with one row in each slice."""
    ops, xp, depth = alone.ops, alone.xp, len(alone.batch) - 1

    def by_unit(x: Array) -> Array:
        return xp.moveaxis(ops.scatter_add(unit, xp.moveaxis(x, depth, -1), count), -1, depth)

    (of_rows,) = build_all(alone, [statistic])
    parts = squared = map_leaves(by_unit, of_rows)
    if not are_repeats and alone.weight is not None:
        weight = alone.weight[..., 0]
        squared = map_leaves(lambda x: by_unit(x * padded_like(weight, x)), of_rows)
    return SumsByUnit(parts, squared)


class ReweighedRows(NamedTuple):
    """A statistic that has no table, and so is built from all the rows for each resample."""

    samples: Samples
    unit: Array  # (rows,)
    # Changes the weights of samples whose last batch axis is of resamples, as to balance classes.
    adjusted: Callable[[Samples, Array], Samples] = Samples.scaled

    def under(self, weights: Array) -> Samples:
        """The samples with an axis of resamples, under `weights` of shape `(resamples, units)`."""
        samples, depth = self.samples, len(self.samples.batch)
        per_row = samples.xp.take(weights, self.unit, axis=1)[(*[None] * depth, ...)]
        index = (*[slice(None)] * depth, None, ...)
        stacked = samples.rearranged((*samples.batch, weights.shape[0]), lambda x: x[index])
        return self.adjusted(stacked.among(per_row > 0), per_row)


Table: TypeAlias = SumsByUnit | CurvesByUnit | ReweighedRows


def table_key(statistic: Statistic) -> Any:
    """Statistics with equal keys have one table, as do all the questions about one sweep."""
    return statistic.problems or statistic


# Reweighing them


class MetricByUnit:
    """One metric of one system, ready to be computed under any weights for the units.

    `tables` has the table of each of the plan's statistics, by `table_key`. With `holds_totals`,
    each class of a sweep keeps its weight in every resample. A result is given as the list of its
    arrays, each `(*batch, resamples, ...)`.
    """

    def __init__(
        self,
        ops: Backend,
        metric: ConfiguredMetric,
        plan: Plan,
        sizes: UnitSizes,
        tables: Mapping[Any, Table],
        holds_totals: bool = False,
    ) -> None:
        self.ops, self.plan, self.sizes, self.holds_totals = ops, plan, sizes, holds_totals
        self.batch, self.range = tuple(sizes.rows.shape[:-1]), metric.range(plan)
        self.is_loss = metric.metric.direction(metric.options) is False
        self._tables: list[Any] = [tables[table_key(each)] for each in plan.statistics]

    @property
    def has_crossing(self) -> bool:
        """Whether the value is read where a sweep crosses a line, so that it moves in jumps."""
        return any(x.problems and x.question.has_crossing for x in self.plan.statistics)

    @property
    def slab(self) -> int:
        """How many resamples to take at a time, so that the memory is bounded."""
        elements, least = 0, _LEAST_SLAB
        for statistic, table in zip(self.plan.statistics, self._tables, strict=True):
            if isinstance(table, ReweighedRows):
                rows = math.prod(table.samples.pred.shape[len(self.batch) :])
                elements, least = elements + math.prod(self.batch) * (rows + statistic.cells), 1
            else:
                first = arrays_in(table)[0]
                line = math.prod(first.shape) // first.shape[len(self.batch)]
                is_searched = statistic.problems and statistic.question.has_crossing
                elements += -(-line // _CURVE_OVER_CROSSING) if is_searched else line
        return max(self.ops.runner.slab_size // elements, least)

    def under(self, weights: Array, unseen: UnseenPair | None = None) -> list[list[Array]]:
        """The result under `weights`, `(resamples, units)`.

        If it rests on a sweep and there are `unseen` rows, two more follow: with those rows in the
        worst place, and in the best.
        """
        return [self.result(values, weights.shape[0]) for values in self.values(weights, unseen)]

    def noise_alone(self, observed: list[Any], weights: Array) -> list[Array]:
        """The result under `weights` if the data, whose `values` are `observed`, had no flaw."""
        (resampled,) = self.values(weights, None)
        values = [
            statistic.noise_alone(self.ops, value, seen) if statistic.has_noise_floor else value
            for statistic, value, seen in zip(
                self.plan.statistics, resampled, observed, strict=True
            )
        ]
        return self.result(values, weights.shape[0])

    def with_unseen_rows(
        self, ones: Array, values: list[Any], amount: Array, per_class: bool
    ) -> list[Array]:
        """The result as it is, and then with each of the statistics' `unseen_rows` in turn.

        `ones` are the weights of the data as it is, and `values` its statistics. `amount`, of shape
        `batch`, is how many copies of the row to add.
        """
        ops, depth = self.ops, len(self.batch)
        rows = ops.sum(self.sizes.rows)
        # The other rows make room for the new ones, so that a count keeps its total.
        room, amount = (rows / (rows + amount))[..., None], amount[..., None]

        def added(value: Array, row: Array) -> Array:
            return (value + row * padded_like(amount, row)) * padded_like(room, value)

        trials = [values]
        for at, statistic in enumerate(self.plan.statistics):
            if (squared := self._squared(at, ones, values[at])) is None:
                continue
            form = ResultForm(per_class, self.range)
            for row in statistic.unseen_rows(ops, values[at], squared, form):
                trials.append([*values[:at], map_leaves(added, values[at], row), *values[at + 1 :]])

        def stack(*each: Array) -> Array:
            return ops.xp.concat(ops.xp.broadcast_arrays(*each), axis=depth)

        return self.result(map_leaves(stack, *trials), len(trials))

    def _squared(self, at: int, ones: Array, value: Any) -> Any:
        """A statistic of all the rows under squared weights, or None if it has no unseen rows."""
        statistic, table = self.plan.statistics[at], self._tables[at]
        if type(statistic).unseen_rows is Statistic.unseen_rows:
            return None
        if isinstance(table, SumsByUnit):
            return map_leaves(UnitWeights(self.ops, len(self.batch), ones).total, table.squared)
        samples = table.under(ones)
        return build_all(samples.scaled(samples.weight), [statistic])[0]

    def values(self, weights: Array, unseen: UnseenPair | None) -> list[list[Any]]:
        """The value of each statistic, for each of the results of `under`."""
        ops, statistics, compiled = self.ops, self.plan.statistics, self.ops.runner.compiled
        plain = UnitWeights(ops, len(self.batch), weights)
        rows = self.sizes.rows if self.plan.row_power is None else None
        values: list[Any] = [None] * len(statistics)
        for at, (statistic, table) in enumerate(zip(statistics, self._tables, strict=True)):
            if isinstance(table, SumsByUnit):
                values[at] = compiled(_reweighed, statistic, table.parts, plain, rows)
            elif isinstance(table, ReweighedRows):
                values[at] = compiled(build_all, table.under(weights), [statistic])[0]
        sweeps = by_sort(statistics).values()
        variants = [values.copy() for _ in range(3 if sweeps and unseen is not None else 1)]
        for places in sweeps:
            questions, table = [statistics[at].question for at in places], self._tables[places[0]]
            arguments = table, questions, plain, unseen, self.holds_totals
            found = compiled(reweighed_curves.answers, *arguments)
            for variant, answers in zip(variants, found, strict=True):
                for at, answer in zip(places, answers, strict=True):
                    variant[at] = answer
        return variants

    def result(self, values: Sequence[Any], resamples: int) -> list[Array]:
        """The metric's formula, on the `values` of its statistics."""
        context = Context(self.ops, (*self.batch, resamples))
        return [self.ops.widen(x) for x in arrays_in(value_of(self.plan.formula(context, *values)))]


def _reweighed(statistic: Mergeable, parts: Any, weights: UnitWeights, rows: Array | None) -> Any:
    """`statistic.reweighed`. Given the units' `rows`, each resample is scaled to have as many."""
    if rows is not None:
        weights = weights._replace(factor=weights.plain_total(rows) / weights.total(rows))
    return statistic.reweighed(parts, weights)
