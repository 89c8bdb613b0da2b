"""The default method on rows that are all at hand."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._engine.planning import Reading
from xpmetrics._engine.subsets import ReadRows
from xpmetrics._intake.decoders import dense_ranks
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Samples
from xpmetrics._statistics.base import Mergeable, Statistic
from xpmetrics._statistics.sweep import by_score, by_sort
from xpmetrics._tools.intervals import rule
from xpmetrics._tools.intervals.by_unit import (
    MetricByUnit,
    ReweighedRows,
    SumsByUnit,
    Table,
    UnitSizes,
    table_key,
)
from xpmetrics._tools.intervals.curves import CurvesByUnit, curves_of
from xpmetrics._tools.intervals.parts import fractional_plan
from xpmetrics._tools.intervals.rule import Resampling
from xpmetrics._tools.intervals.strata import Clusters, stratum_of_rows
from xpmetrics._tools.intervals.thresholds import MOST_STEPS
from xpmetrics._tools.intervals.units import Units, bucket_count, dealt


def intervals_of_rows(
    metrics: Sequence[ConfiguredMetric],
    systems: Sequence[Rows],
    estimates: Sequence[Any],
    clusters: Clusters | None,
    resampling: Resampling,
    stratify: bool = False,
) -> list[Any]:
    """`rule.interval_of` for each metric, on the rows of one system or of two."""
    joints = [fractional_plan(metrics, rows) for rows in systems]
    for metric, plan in zip(metrics, joints[0].plans, strict=True):
        rule.refuse_unfit(metric, plan)
        if stratify and plan.row_power is not None:
            raise ValueError(f"{metric.metric.name} is resampled in halves, and takes no stratify")
    rows, ops = systems[0], systems[0].ops
    elements = max(_elements_of_a_unit(x, rows) for joint in joints for x in joint.readings)
    items = rows.size if clusters is None else clusters.count
    units = Units(min(items, bucket_count(elements)))
    unit = dealt(ops, resampling.seed - 1, items, units.count)
    if clusters is not None:
        units, unit = Units(units.count, True, items / units.count), ops.take(unit, clusters.of_row)
    strata = dense_ranks(ops, stratum_of_rows(rows, True)) if stratify else None
    tables = [
        [_Tables(own, reading, unit, units.count) for reading in joint.readings]
        for own, joint in zip(systems, joints, strict=True)
    ]
    found = []
    for place, (metric, estimate) in enumerate(zip(metrics, estimates, strict=True)):
        by_unit = []
        for joint, own in zip(joints, tables, strict=True):
            plan, of_reading = joint.plans[place], own[joint.needs[place].reading]
            # Random weights leave each class's own rows as they would be under strata.
            held = strata if metric.depends_on_shares(plan) else None
            chosen = {table_key(x): of_reading.table(x, held) for x in plan.statistics}
            holds_totals = held is not None and rows.weight is None
            by_unit.append(MetricByUnit(ops, metric, plan, of_reading.sizes, chosen, holds_totals))
        found.append(rule.interval_of(by_unit, estimate, units, resampling))
    return found


def _elements_of_a_unit(reading: Reading, rows: Rows) -> int:
    """About the size of one unit's line in all the tables of a reading."""
    steps = 2 * min(rows.size, MOST_STEPS) * len(by_sort(reading.statistics))
    cells = sum(each.cells for each in reading.statistics)
    return math.prod(rows.batch) * (cells + (steps + 4) * (rows.pred_columns or 1))


class _Tables:
    """The tables of one reading of one system's rows. Each is built when it is first needed."""

    def __init__(self, rows: Rows, reading: Reading, unit: Array, count: int) -> None:
        self._read = ReadRows(rows.whole(), reading, reuse_sorts=False, defer=True)
        self._statistics, self._unit, self._count = reading.statistics, unit, count
        self._samples = self._read.balanced(self._read.samples, lambda x: x)
        self._built: dict[Any, Table] = {}

    @cached_property
    def sizes(self) -> UnitSizes:
        table = self._built.get(by_score)
        if self._samples.weight is None and isinstance(table, CurvesByUnit):
            # That table has counted each unit's rows already, which saves a pass over them.
            rows = table.tp[..., -1] + table.fp[..., -1]
            if tuple(rows.shape) == (*self._samples.batch, self._count):
                return UnitSizes(rows, rows)
        return UnitSizes.of(self._read.samples, self._unit, self._count)

    def table(self, statistic: Statistic, strata: Array | None) -> Table:
        """`strata`, of shape `(*batch, rows)`, numbers the classes that must keep their sizes."""
        samples, key = self._samples, table_key(statistic)
        is_adjusted = strata is not None or self._read.classes is not None
        if not statistic.problems and (is_adjusted or not isinstance(statistic, Mergeable)):
            return self._rows(strata)
        if key not in self._built:
            if isinstance(statistic, Mergeable):
                self._built[key] = SumsByUnit.of(samples, statistic, self._unit, self._count)
            else:
                problems, depth = statistic.problems(samples), len(samples.batch)
                questions = [x.question for x in self._statistics if table_key(x) == key]
                arguments = problems, questions, depth, self._unit, self._count
                self._built[key] = curves_of(samples.ops, *arguments)
        return self._built[key]

    def _rows(self, strata: Array | None) -> ReweighedRows:
        read, depth = self._read, len(self._samples.batch)

        def arrange(x: Array) -> Array:
            return x[(*[slice(None)] * depth, None, ...)]

        def adjusted(stacked: Samples, weights: Array) -> Samples:
            if strata is not None:
                weights = _within_strata(stacked.ops, weights, arrange(strata))
            return read.balanced(stacked.scaled(weights), arrange)

        return ReweighedRows(read.samples, self._unit, adjusted)


def _within_strata(ops: Backend, weights: Array, strata: Array) -> Array:
    """Scale the `weights` of the rows, `(..., rows)`, to a mean of 1 in each stratum."""
    size = strata.shape[-1]
    means = ops.scatter_add(strata, weights, size) / ops.scatter_add(strata, None, size)
    return ops.xp.where(weights > 0, weights / ops.take(means, strata), 0.0)
