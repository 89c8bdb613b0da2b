"""The default method on Dask inputs. Each chunk gives small tables, which merge in a tree.

A sweep takes two rounds, as its thresholds must be the same in every chunk. The first merges the
chunks' ladders and finds any crossing. The second counts each chunk's rows at those thresholds.
"""

from functools import reduce
from typing import Any, NamedTuple

import dask
import numpy as np

from xpmetrics._backend import Array, Backend, arrays_in, backend_for, backend_for_state
from xpmetrics._engine.lazy import chunks
from xpmetrics._engine.lazy.graph import LazyMetrics, in_a_tree
from xpmetrics._engine.lazy.tasks import Job
from xpmetrics._engine.planning import JointPlan
from xpmetrics._intake import keys
from xpmetrics._intake.rows import Inputs
from xpmetrics._statistics.questions import Problems
from xpmetrics._tools.intervals import rule
from xpmetrics._tools.intervals.curves import CurvesByUnit, curves_by_unit
from xpmetrics._tools.intervals.parts import PartTables, fractional_plan, samples_of_each
from xpmetrics._tools.intervals.replicas import as_values
from xpmetrics._tools.intervals.rule import Resampling
from xpmetrics._tools.intervals.settings import BootstrapSettings
from xpmetrics._tools.intervals.thresholds import Ladder, around_crossings, with_scores
from xpmetrics._tools.intervals.units import STORED_BUCKETS, Units, buckets_of_clusters
from xpmetrics._tools.selection import Selection, given
from xpmetrics._tools.systems import difference
from xpmetrics._types import Axis

_DEALING = 1 << 40  # added to the seed, so that no chunk repeats the numbers of the weights


def resample_lazily(
    tool: str,
    selection: Selection,
    settings: BootstrapSettings,
    inputs: Inputs,
    rival: Any,
    clusters: Any,
    axis: Axis,
) -> Any:
    """The delayed result of `bootstrap`, or with a `rival` prediction that of `compare`."""
    _refuse_options(tool, selection, settings, inputs.pred, rival)
    metrics, resampling = list(selection.configured.values()), settings.resampling()
    # The further arrays go along as columns, so that all are cut at the same rows.
    cluster_keys = {} if clusters is None else keys.several("clusters", clusters)
    further = {name: _numbered_if_at_hand(name, key) for name, key in cluster_keys.items()}
    further |= given(**{chunks.RIVAL: rival})
    split = chunks.split(
        inputs._replace(columns={**inputs.columns, **further}), selection.row_kind(axis)
    )
    split, taken = split.without(list(further))
    systems = [LazyMetrics(metrics, split, around_crossings)]
    if rival is not None:
        of_rival = split.with_prediction(*taken[chunks.RIVAL])
        systems.append(LazyMetrics(metrics, of_rival, around_crossings))
        _require_one_shape(*(x.job for x in systems))
    for metric, plan in zip(metrics, systems[0].example.joint.plans, strict=True):
        rule.refuse_unfit(metric, plan)
        if not all(statistic.by_row for statistic in plan.statistics):
            raise TypeError(
                f"an interval of {metric.metric.name} needs all the rows in one place with these "
                "options: if the arrays fit in memory, call .compute() on them first"
            )
    labels = LazyMetrics.all_labels(systems)
    ids: list[Any] = [None] * len(split.parts)
    if cluster_keys:
        by_chunk = zip(*(taken[name][0] for name in cluster_keys), strict=True)
        ids = [own if len(own) > 1 else own[0] for own in by_chunk]
    tables, estimates = [], []
    for system in systems:
        estimate, at_crossings = system.results_and_further(labels)
        tables.append(_tables(system, labels, ids, resampling.seed + _DEALING, at_crossings))
        estimates.append(estimate)
    arguments = [x.shared for x in systems], labels, tables, estimates, clusters is not None
    found = dask.delayed(_finish)(*arguments, *resampling)
    return dask.delayed(_packed)(found, [item.key for item in selection.items], selection.single)


def _numbered_if_at_hand(name: str, key: Any) -> Any:
    """Dates or categories in memory become numbers, which can be cut into chunks."""
    found = keys.numbered(name, key)
    return key if found is None else found.places


def _refuse_options(
    tool: str, selection: Selection, settings: BootstrapSettings, *predictions: Any
) -> None:
    advice = "if the arrays fit in memory, call .compute() on them first"
    if settings.method != "auto" or settings.stratify:
        option = "stratify=True" if settings.stratify else f"method={settings.method!r}"
        raise TypeError(f"{tool} cannot be distributed with {option}: {advice}")
    for item in selection.items:
        if item.metric is None:
            raise TypeError(
                f"{item.key} is a plain function, which cannot be distributed: define it with "
                f"xpmetrics.extend, or {advice}"
            )
    chunk_types = (getattr(x, "_meta", x) for x in predictions)
    if predictions[1] is not None and any(map(np.ma.isMaskedArray, chunk_types)):
        raise TypeError("on Dask, both systems need one mask: pass it as where=")


def _require_one_shape(a: Job, b: Job) -> None:
    shapes = [(job.format.batch, job.format.pred_columns) for job in (a, b)]
    if shapes[0] != shapes[1]:
        raise ValueError("y_pred_a and y_pred_b must have the same shape")


def _tables(
    system: LazyMetrics, labels: Any, ids: list[Any], seed: int, at_crossings: Any
) -> tuple[Any, Any]:
    """The delayed `_Summary` of all the chunks, and the curves of each sweep."""
    job, parts = system.shared, system.parts
    read = [
        dask.delayed(_read, nout=2)(job, labels, seed + place, own, *part)
        for place, (own, part) in enumerate(zip(ids, parts.parts, strict=True))
    ]
    summary = in_a_tree(_merge_summaries, [first for first, _ in read], job, labels)
    if not system.example.joint.sweeps:
        return summary, []
    # Only a crossing makes the second round wait for the estimates' sort.
    questions = [x for sweep in system.example.joint.sweeps for x in sweep.questions.values()]
    has_crossing = any(question.has_crossing for question in questions)
    edges = dask.delayed(_edges)(summary, at_crossings if has_crossing else None)
    curves = [dask.delayed(_curves)(job, edges, held) for _, held in read]
    return summary, in_a_tree(_merge_curves, curves)


# What the workers run. An empty chunk gives None.


class _Summary(NamedTuple):
    tables: PartTables
    ladders: list[Ladder]  # for each sweep


class _Held(NamedTuple):
    """What a chunk keeps for the second round."""

    problems: list[Problems]
    unit: Array


def _joint(job: Job, ops: Backend, labels: Any) -> JointPlan:
    return job.example(ops, labels, float_weights=True).joint


def _run(work: Any, *given: Any) -> Any:
    return backend_for_state(arrays_in(given)).runner.run_task(work, given)


def _read(job: Job, labels: Any, seed: int, ids: Any, *arrays: Any) -> Any:
    def work(ops: Backend) -> tuple[_Summary | None, _Held | None]:
        rows = job.rows(ops, arrays, 0, labels)
        if not rows.size:
            return None, None
        if ids is None:
            unit = ops.random_index(seed, STORED_BUCKETS, rows.size)
        else:
            unit, _ = buckets_of_clusters(rows, ids, may_wait=True)
        joint = fractional_plan(job.metrics, rows)
        samples = samples_of_each(joint, rows)
        problems = [sweep.problems(samples[sweep.metrics[0]]) for sweep in joint.sweeps]
        tables = PartTables.of(joint, samples, unit, STORED_BUCKETS)
        return _Summary(tables, [Ladder.of(ops, x) for x in problems]), _Held(problems, unit)

    return backend_for(arrays[1], *arrays).runner.run_task(work)


def _merge_summaries(job: Job, labels: Any, *parts: _Summary | None) -> Any:
    def work(ops: Backend, *parts: _Summary) -> _Summary:
        joint = _joint(job, ops, labels)

        def merge(a: _Summary, b: _Summary) -> _Summary:
            ladders = [x.merge(ops, y) for x, y in zip(a.ladders, b.ladders, strict=True)]
            return _Summary(a.tables.merge(ops, joint, b.tables), ladders)

        return reduce(merge, parts)

    return _run(work, *filled) if (filled := [x for x in parts if x is not None]) else None


def _edges(summary: _Summary | None, at_crossings: list[list[Any]] | None) -> Any:
    """The thresholds of each sweep. `at_crossings` holds their answers to `around_crossings`."""

    def work(ops: Backend, *ladders: Ladder) -> list[Array]:
        answers = zip(ladders, at_crossings or [[] for _ in ladders], strict=True)
        return [with_scores(ops, ladder.edges(ops), own) for ladder, own in answers]

    return summary and _run(work, *summary.ladders)


def _curves(job: Job, edges: list[Array], held: _Held | None) -> Any:
    def work(ops: Backend, held: _Held, edges: list[Array]) -> list[CurvesByUnit]:
        depth = len(job.format.batch)
        return [
            curves_by_unit(ops, problems, depth, held.unit, STORED_BUCKETS, ops.asarray(own))
            for problems, own in zip(held.problems, edges, strict=True)
        ]

    return held and _run(work, held, edges)


def _merge_curves(*parts: list[CurvesByUnit] | None) -> Any:
    def work(ops: Backend, *parts: list[CurvesByUnit]) -> list[CurvesByUnit]:
        return [reduce(CurvesByUnit.merge, each) for each in zip(*parts, strict=True)]

    return _run(work, *filled) if (filled := [x for x in parts if x is not None]) else None


def _finish(
    jobs: list[Job],
    labels: Any,
    merged: list[tuple[_Summary, list[CurvesByUnit]]],
    estimates: list[list[Any]],
    are_clusters: bool,
    *resampling: Any,
) -> Any:
    """Each metric's result. The `estimates` have raised already if there are no rows."""

    def work(ops: Backend) -> list[Any]:
        joints = [_joint(job, ops, labels) for job in jobs]
        tables = [summary.tables._replace(curves=curves) for summary, curves in merged]
        units, found = Units(STORED_BUCKETS, are_clusters), []
        for place, estimate in enumerate(difference([as_values(ops, x) for x in estimates])):
            systems = [x.metric(ops, own, place) for x, own in zip(tables, joints, strict=True)]
            found.append(rule.interval_of(systems, estimate, units, Resampling(*resampling)))
        return found

    return backend_for_state(arrays_in(merged)).runner.run(work)


def _packed(results: list[Any], keys: list[Any], is_single: bool) -> Any:
    """`Selection.pack`, with no need to send the metrics."""
    return results[0] if is_single else dict(zip(keys, results, strict=True))
