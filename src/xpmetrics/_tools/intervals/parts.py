"""Tables of rows that come in parts, and merge: for streams, Dask and all pairs."""

from collections.abc import Sequence
from typing import NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._engine.planning import JointPlan
from xpmetrics._engine.subsets import ReadRows
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Samples
from xpmetrics._tools.intervals.by_unit import MetricByUnit, SumsByUnit, Table, UnitSizes
from xpmetrics._tools.intervals.curves import CurvesByUnit


def fractional_plan(metrics: Sequence[ConfiguredMetric], rows: Rows) -> JointPlan:
    """The plan for these rows under fractional weights, which does not round counts to integers."""
    ops = rows.ops
    outline = Outline.of(rows)._replace(weight_type=ops.number_type(ops.full((), 1.0)))
    return JointPlan(metrics, outline)


def samples_of_each(joint: JointPlan, rows: Rows) -> list[Samples]:
    """Each metric's samples. Bad values do not raise: that is left to the exact estimate."""
    whole = rows.whole()
    read = [ReadRows(whole, x, reuse_sorts=False, defer=True).samples for x in joint.readings]
    return [read[needs.reading] for needs in joint.needs]


class PartTables(NamedTuple):
    """The tables of all the metrics of a joint plan, on some of the rows."""

    sizes: list[UnitSizes]  # for each metric
    sums: list[list[SumsByUnit]]  # for each metric, and each of its mergeable statistics
    curves: list[CurvesByUnit]  # for each sweep, once their thresholds have been chosen

    @classmethod
    def of(
        cls,
        joint: JointPlan,
        samples: Sequence[Samples],
        unit: Array,
        count: int,
        are_repeats: bool = False,
    ) -> "PartTables":
        """Those of each metric's `samples`, with no curves yet. See `SumsByUnit.of`."""
        sizes = [UnitSizes.of(own, unit, count) for own in samples]
        built: dict[tuple[int, int], SumsByUnit] = {}  # as metrics may share a statistic
        for own, needs, plan in zip(samples, joint.needs, joint.plans, strict=True):
            for at, statistic in zip(needs.mergeable, plan.mergeable_statistics, strict=True):
                if (needs.reading, at) not in built:
                    built[needs.reading, at] = SumsByUnit.of(
                        own, statistic, unit, count, are_repeats
                    )
        return cls(sizes, [[built[x.reading, at] for at in x.mergeable] for x in joint.needs], [])

    def merge(self, ops: Backend, joint: JointPlan, other: "PartTables") -> "PartTables":
        sizes = [
            UnitSizes(a.rows + b.rows, a.weight + b.weight)
            for a, b in zip(self.sizes, other.sizes, strict=True)
        ]
        sums = [
            [
                a.merge(ops, statistic, b)
                for statistic, a, b in zip(plan.mergeable_statistics, own, others, strict=True)
            ]
            for plan, own, others in zip(joint.plans, self.sums, other.sums, strict=True)
        ]
        curves = [a.merge(b) for a, b in zip(self.curves, other.curves, strict=True)]
        return PartTables(sizes, sums, curves)

    def metric(
        self, ops: Backend, joint: JointPlan, place: int, otherwise: Table | None = None
    ) -> MetricByUnit:
        """One of the metrics. `otherwise` serves any statistic that is neither sums nor a sweep."""
        plan = joint.plans[place]
        tables = {} if otherwise is None else dict.fromkeys(plan.statistics, otherwise)
        tables |= zip(plan.mergeable_statistics, self.sums[place], strict=True)
        of_sweeps = zip(joint.sweeps, self.curves, strict=True)
        curves = {sweep.problems: table for sweep, table in of_sweeps if place in sweep.metrics}
        return MetricByUnit(ops, joint.metrics[place], plan, self.sizes[place], tables | curves)
