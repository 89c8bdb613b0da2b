"""The graph: sums merge in a tree, and a sweep is shuffled by ranges of scores."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import cloudpickle
import dask
import dask.bag

from xpmetrics._backend import HOST
from xpmetrics._engine.executor import class_factor_of
from xpmetrics._engine.lazy import chunks, tasks
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._intake.classes import ClassesUnknown
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.rows import Inputs

_FAN_IN = 8


def run_lazily(metrics: Sequence[ConfiguredMetric], inputs: Inputs, row_kind: RowKind) -> list[Any]:
    """A `dask.delayed` result for each metric."""
    lazy = LazyMetrics(metrics, chunks.split(inputs, row_kind))
    results = lazy.results(LazyMetrics.all_labels([lazy]))
    return [results[place] for place in range(len(metrics))]


class LazyMetrics:
    """Metrics and the chunks to run them on. It raises at once if they cannot be distributed."""

    def __init__(
        self,
        metrics: Sequence[ConfiguredMetric],
        parts: chunks.Chunks,
        further: tasks.Further | None = None,
    ) -> None:
        # A copy, as a worker would get: the caller may change an option before the graph runs.
        job = tasks.Job(metrics, parts, further)
        self.job: tasks.Job = cloudpickle.loads(cloudpickle.dumps(job))
        self.parts, self.shared = parts, dask.delayed(self.job, traverse=False)
        self._needs_labels = False
        try:
            self.example = self.job.example(HOST, None)
        except ClassesUnknown:
            self._needs_labels, is_text = True, self.job.format.truth_kind == "text"
            self.example = self.job.example(HOST, ["", " "] if is_text else [0, 1])
        for reading in self.example.joint.readings:
            class_factor_of(reading, self.example.rows)  # refuses what a stream refuses
        for metric, plan in zip(metrics, self.example.joint.plans, strict=True):
            if not all(statistic.by_row or statistic.gathered for statistic in plan.statistics):
                raise TypeError(
                    f"{metric.metric.name} needs all the rows in one place with these options, so "
                    "it cannot be distributed: if the arrays fit in memory, call .compute() on "
                    "them first"
                )

    @staticmethod
    def all_labels(systems: Sequence["LazyMetrics"]) -> Any:
        """The delayed, sorted labels of all the chunks, or None if no metric has to know them."""
        if not any(system._needs_labels for system in systems):
            return None
        labels_of = dask.delayed(tasks.labels_of)
        seen = [labels_of(x.shared, *part) for x in systems for part in x.parts.parts]
        return dask.delayed(sorted)(in_a_tree(set.union, seen))

    def results(self, all_labels: Any) -> Any:
        """The delayed list of each metric's result."""
        return self.results_and_further(all_labels)[0]

    def results_and_further(self, all_labels: Any) -> tuple[Any, Any]:
        """The delayed `results`, and the delayed `tasks.further_answers`."""
        parts, shared = self.parts, self.shared
        read = [
            dask.delayed(tasks.read, nout=3)(shared, all_labels, place, start, *part)
            for place, (start, part) in enumerate(zip(parts.starts, parts.parts, strict=True))
        ]
        sums = in_a_tree(tasks.merge_sums, [summed for summed, _, _ in read], shared, all_labels)
        answers = _sweep_lazily(shared, all_labels, read) if self.example.joint.sweeps else []
        checks = parts.checks + _queries_whole(parts)
        return (
            dask.delayed(tasks.finish)(shared, all_labels, checks, sums, *answers),
            dask.delayed(tasks.further_answers)(shared, all_labels, sums, *answers),
        )


def _queries_whole(parts: chunks.Chunks) -> list[Any]:
    """What raises if a query has rows in two chunks."""
    if parts.row_kind.unit != "query" or parts.example.columns.get("query") is None:
        return []
    given = map(parts.example.holding, parts.parts)
    ids = [
        dask.delayed(tasks.query_ids)(x.columns["query"], x.keep, x.truth, x.ignore_index)
        for x in given
    ]
    return [dask.delayed(len)(in_a_tree(tasks.disjoint_queries, ids))]


def in_a_tree(merge: Callable[..., Any], items: list[Any], *first: Any) -> Any:
    """The delayed `merge(*first, *items)`, of a few items at a time, so that no task takes all."""
    while True:
        starts = range(0, len(items), _FAN_IN)
        items = [dask.delayed(merge)(*first, *items[at : at + _FAN_IN]) for at in starts]
        if len(items) == 1:
            return items[0]


def _sweep_lazily(job: Any, all_labels: Any, read: list[Any]) -> list[Any]:
    """The delayed partial answers of each range of scores, whose rows are shuffled together."""
    cuts = dask.delayed(tasks.choose_cuts)(*(samples for _, samples, _ in read))
    cut = [dask.delayed(tasks.cut, nout=2)(problems, cuts) for _, _, problems in read]
    all_totals = in_a_tree(tasks.merge_totals, [totals for _, totals in cut])
    by_range = dask.bag.from_delayed([parts for parts, _ in cut]).groupby(
        itemgetter(0), shuffle="tasks"
    )
    return [
        dask.delayed(tasks.ask_ranges)(job, all_labels, cuts, all_totals, groups)
        for groups in by_range.to_delayed(optimize_graph=False)
    ]
