"""From an accumulator's state to each metric's interval."""

from functools import partial
from typing import Any

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._engine import retained
from xpmetrics._engine.plan import Range
from xpmetrics._engine.planning import Sweep
from xpmetrics._intake.samples import Samples
from xpmetrics._tools.intervals import rule
from xpmetrics._tools.intervals.by_unit import ReweighedRows, grouping_of
from xpmetrics._tools.intervals.curves import CurvesByUnit, curves_by_unit, curves_of
from xpmetrics._tools.intervals.parts import fractional_plan
from xpmetrics._tools.intervals.replicas import as_values
from xpmetrics._tools.intervals.rule import Resampling
from xpmetrics._tools.intervals.thresholds import edges_of
from xpmetrics._tools.intervals.units import STORED_BUCKETS, Units
from xpmetrics._tools.results import Interval
from xpmetrics._tools.streams import buckets
from xpmetrics._tools.streams.results import Results
from xpmetrics._tools.streams.state import GROUPS, Held


def intervals_of_stream(results: Results, held: Held, resampling: Resampling) -> list[Any]:
    """The `Interval` of each metric, with an axis of groups after the batch if there are groups."""
    ops, setup, names = results.ops, results.setup, results.names
    estimates, rows = as_values(ops, results.values(held)), results.executor.rows
    joint, depth = fractional_plan(setup.metrics, rows), len(rows.batch)
    samples: dict[int, Samples] = {}  # of each metric that holds its rows
    if setup.bins is None:
        for key, places in names.held.items():
            samples |= dict.fromkeys(places, retained.as_samples(ops, held[key], rows.batch))

    tables = buckets.tables_in(names, results.state)
    if setup.group_count is not None:
        tables = buckets.by_group(ops, tables, depth)
    for name, sweep in zip(names.sweep_names, joint.sweeps, strict=True):
        if setup.bins is None:
            tables.curves.append(_of_rows(samples[sweep.metrics[0]], sweep, setup.group_count))
        else:
            tables.curves.append(_of_bins(results, name, depth))

    units, found = Units(STORED_BUCKETS, results.state[buckets.CLUSTERED] > 0), []
    for place, estimate in enumerate(estimates):
        reweighed = _reweighed(samples[place], setup.group_count) if place in samples else None
        metric = tables.metric(ops, joint, place, reweighed)
        found.append(rule.interval_of([metric], estimate, units, resampling))
    return found if setup.bins is None else _allowing_for_bins(results, found)


def _bucket_of_rows(samples: Samples) -> Array:
    return samples.ops.as_int(samples.xp.reshape(samples.columns[buckets.BUCKET], (-1,)))


def _of_rows(samples: Samples, sweep: Sweep, group_count: int | None) -> CurvesByUnit:
    """The curves of an exact stream."""
    ops, depth = samples.ops, len(samples.batch)
    questions = list(sweep.questions.values())
    if group_count is None:
        problems, unit = sweep.problems(samples), _bucket_of_rows(samples)
        return curves_of(ops, problems, questions, depth, unit, STORED_BUCKETS)
    shared_fields = []

    def of_groups(groups: Samples, arrange: Any) -> Any:
        # With a ladder however few their rows, all the groups have as many steps.
        problems, unit = sweep.problems(groups), ops.as_int(groups.columns[buckets.BUCKET])
        edges = edges_of(ops, problems, questions)
        *own, one_score = curves_by_unit(ops, problems, depth + 1, unit, STORED_BUCKETS, edges)
        shared_fields.append(one_score)
        return own

    grouping = grouping_of(ops, ops.xp.reshape(samples.columns[GROUPS], (-1,)), group_count)
    own = grouping.apply(samples, of_groups)
    return CurvesByUnit._make([*own, shared_fields[0]])


def _of_bins(results: Results, name: str, depth: int) -> CurvesByUnit:
    ops, setup = results.ops, results.setup
    assert setup.bucket_bins is not None
    binned, squares = buckets.sweep_in(name, results.state)
    steps = setup.bucket_bins.steps(ops, binned, split_at_edges=True)
    sums = steps.tp, steps.fp, squares
    if setup.group_count is not None:
        sums = buckets.by_group(ops, sums, depth)
    of_one = steps.threshold[(*[0] * (steps.tp.ndim - 1), slice(None))]  # all have the same edges
    threshold = ops.xp.reshape(of_one, (*[1] * (sums[0].ndim - 1), -1))
    return CurvesByUnit(*sums, threshold, steps.one_score)


def _reweighed(samples: Samples, group_count: int | None) -> ReweighedRows:
    """The held rows, for a statistic that has no table. Each group sees them all, behind a mask."""
    unit = _bucket_of_rows(samples)
    if group_count is not None:
        index = (*[slice(None)] * len(samples.batch), None, ...)
        samples = samples.rearranged((*samples.batch, group_count), lambda x: x[index])
        samples = samples.among(samples.columns[GROUPS] == samples.ops.arange(group_count)[:, None])
    return ReweighedRows(samples, unit)


def _allowing_for_bins(results: Results, found: list[Interval]) -> list[Interval]:
    """Move each limit out by as much as the exact value may differ from that on the bins."""
    ops, joint, widened = results.ops, results.executor.joint, []
    for metric, plan, own, bounds in zip(
        joint.metrics, joint.plans, found, results.bounds(0.0, quiet=True), strict=True
    ):
        if plan.binnable:
            moved = partial(_moved, ops, metric.range(plan))
            low = map_leaves(moved, own.low, bounds.low, own.estimate)
            own = own._replace(low=low, high=map_leaves(moved, own.high, bounds.high, own.estimate))
        widened.append(own)
    return widened


def _moved(ops: Backend, within: Range, limit: Array, bound: Array, estimate: Array) -> Array:
    return ops.clip(limit + (bound - estimate), *within)
