"""What the workers run. They read chunks, cut them into ranges of scores, and answer those."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import and_, itemgetter
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import HOST, Backend, backend_for
from xpmetrics._engine import retained
from xpmetrics._engine.executor import Executor, PartialResult, merge_pairwise
from xpmetrics._engine.grouping import Grouping, unwrapped
from xpmetrics._engine.lazy import chunks
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._engine.planning import Address, Sweep
from xpmetrics._intake import masks
from xpmetrics._intake.containers import is_text
from xpmetrics._intake.decoders import show
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.row_format import RowFormat
from xpmetrics._intake.rows import Inputs, Rows, distinct_labels
from xpmetrics._statistics import ranges
from xpmetrics._statistics.questions import Question, each_slice, slices_of, stack_slices

_GOLDEN_SHARE = 0.618034  # its multiples spread evenly over [0, 1)

# From the metrics' questions about a sweep, some more that are to share its sort.
Further: TypeAlias = Callable[[list[Question]], list[Question]]


class Job:
    """What every task needs to know. Plans are made again wherever a task runs."""

    def __init__(
        self,
        metrics: Sequence[ConfiguredMetric],
        parts: chunks.Chunks,
        further: Further | None = None,
    ) -> None:
        self._further = further
        self.metrics, self.arguments = metrics, metrics[0].metric.arguments
        self.row_kind, self.count, self._inputs = parts.row_kind, len(parts.parts), parts.example
        example = HOST.runner.run_task(self.row_kind.lay_out, [parts.example, self.arguments, True])
        self.format, self._columns = RowFormat.of(example), list(example.columns)
        self.weight_kind = None if example.weight is None else HOST.kind(example.weight)

    def rows(
        self, ops: Backend, arrays: Sequence[Any], start: int = 0, all_labels: Any = None
    ) -> Rows:
        try:
            rows = self.row_kind.lay_out(ops, self._inputs.holding(arrays), self.arguments, True)
        except ValueError as error:
            error.add_note(
                "This is one chunk. If its size was unknown, call compute_chunk_sizes()."
            )
            raise
        origin, labels = (
            replace(rows.origin, start=start),
            replace(rows.labels, all_labels=all_labels),
        )
        return replace(rows, origin=origin, labels=labels)

    def example(self, ops: Backend, all_labels: Any, float_weights: bool = False) -> Executor:
        """The executor for no rows of the job's format, which plans, merges and concludes."""
        kind = "float" if float_weights else self.weight_kind
        rows = self.format.example_rows(
            ops, self.arguments, self._columns, weight_kind=kind, all_labels=all_labels
        )
        return Executor.of(self.metrics, rows)

    def questions(self, sweep: Sweep) -> list[Question]:
        """The metrics' questions about the sweep, and then the further ones."""
        own = list(sweep.questions.values())
        return own if self._further is None else own + self._further(own)


class _Problem(NamedTuple):
    """One slice of one sweep, within one chunk."""

    sweep: int
    dtype: Any
    pair: ranges.Pair


def labels_of(job: Job, *arrays: Any) -> set[Any]:
    """The true and predicted labels of one chunk, for metrics that must know all the classes."""

    def work(ops: Backend) -> list[Any]:
        rows = job.rows(ops, arrays)
        codes = distinct_labels(rows, "truth", "pred") if rows.size else []
        return [show(rows, code) for code in codes]

    return set(_backend_of(arrays).runner.run_task(work))


def query_ids(ids: Any, keep: Any, grades: Any, ignore_index: Any) -> set[Any]:
    """Of the rows of one chunk that are not masked. Only the distinct ones go to the host."""

    def work(ops: Backend) -> list[Any]:
        rows = lay_out(ops, Inputs(ids, ids), 0, ("query", "query"), streamed=True)
        if not rows.size:
            return []
        given = [] if keep is None else [ops.widen(ops.asarray(keep)) != 0]
        if ignore_index is not None:
            given.append(masks.not_ignored(ops, ops.asarray(grades), None, ignore_index))
        if given:
            kept = ops.xp.reshape(reduce(and_, given), (-1, rows.size))
            rows = replace(rows, keep=ops.xp.any(kept, axis=0))
            if not ops.xp.any(kept):
                return []
        found = unwrapped(Grouping(rows, None).ids)
        return list((found if is_text(found) else ops.to_host(found)).tolist())

    return set(backend_for(ids, keep, grades).runner.run_task(work))


def disjoint_queries(*parts: set[Any]) -> set[Any]:
    seen: set[Any] = set()
    for part in parts:
        for shared in seen & part:
            raise ValueError(
                f"query {shared!r} has rows in several chunks, but each chunk must hold whole "
                "queries: rechunk at their boundaries, or shuffle the dataframe on that column"
            )
        seen |= part
    return seen


def _backend_of(arrays: Sequence[Any]) -> Backend:
    return backend_for(arrays[1], *arrays)  # the prediction leads


def read(job: Job, all_labels: Any, place: int, start: int, *arrays: Any) -> Any:
    """A chunk's mergeable statistics, its sorted problems, and a sample of each."""

    def work(ops: Backend) -> tuple[_Sums | None, list[Any], list[_Problem]]:
        rows = job.rows(ops, arrays, start, all_labels)
        if not rows.size:
            return None, [], []
        executor = Executor.of(job.metrics, rows)
        sums, samples = executor.build_part(may_wait=True)
        held: dict[int, retained.Chunks] = {
            at: (retained.chunk_of(samples[at], rows, plan.reader),)
            for at, plan in enumerate(executor.joint.plans)
            if any(statistic.gathered for statistic in plan.statistics)
        }
        problems, leads = [], []
        for at, sweep in enumerate(job.example(ops, all_labels).joint.sweeps):
            own = sweep.problems(samples[sweep.metrics[0]])
            leads.append(slices_of(own))
            pairs = (ranges.sort_pair(ops, one) for one in each_slice(own))
            problems += [_Problem(at, own.score.dtype, pair) for pair in pairs]
        # Chunks sample at different ranks, or alike chunks would all give the same few keys.
        count, phase = min(max(8 * job.count, 256), 4096), place * _GOLDEN_SHARE % 1
        sampled = [ranges.sample(ops, x.pair, x.dtype, count, phase) for x in problems]
        # The marker tells the last task which backend to give the result on.
        has_floats = rows.weight is not None and ops.kind(rows.weight) == "float"
        return _Sums(sums, held, leads, ops.full((), 0.0), has_floats), sampled, problems

    return _backend_of(arrays).runner.run_task(work)


class _Sums(NamedTuple):
    """What merges in a tree, of one chunk or of several."""

    built: list[PartialResult]
    held: dict[int, retained.Chunks]  # the rows of each metric that needs them in one place
    leads: list[tuple[int, ...]]  # the shape of each sweep's slices
    marker: Any  # a scalar on the backend that is to give the result
    float_weights: bool  # whatever type the array declares


def merge_sums(job: Job, all_labels: Any, *parts: _Sums | None) -> _Sums | None:
    given = [part for part in parts if part is not None]
    if not given:
        return None

    def merged(ops: Backend) -> list[PartialResult]:
        merge, of_metrics = (
            job.example(ops, all_labels).merge,
            zip(*(x.built for x in given), strict=True),
        )
        return [merge_pairwise(partial(merge, at), each) for at, each in enumerate(of_metrics)]

    built = backend_for(given[0].marker).runner.run_task(merged)
    held = {at: tuple(chunk for x in given for chunk in x.held[at]) for at in given[0].held}
    has_floats = any(x.float_weights for x in given)
    return given[0]._replace(built=built, held=held, float_weights=has_floats)


def choose_cuts(*chunks: list[Any]) -> list[Any]:
    """For each problem, the scores that divide it into ranges, from every chunk's sample."""
    filled = [samples for samples in chunks if samples]
    return [ranges.choose_cuts(samples, len(chunks)) for samples in zip(*filled, strict=True)]


def cut(problems: list[_Problem], cuts: list[Any]) -> tuple[list[Any], list[ranges.RangeTotals]]:
    """Items of (range, problem's place, that part of the problem), and each problem's totals."""
    items, all_totals = [], []
    for place, (problem, (keys, is_mixed)) in enumerate(zip(problems, cuts, strict=False)):
        ops = backend_for(problem.pair[0].keys)
        if is_mixed:
            pair = ops.runner.run_task(ranges.widened, [problem.pair, problem.dtype])
            problem = problem._replace(pair=pair, dtype=ops.float)
        parts, totals = ops.runner.run_task(ranges.cut, [problem.pair, keys, problem.dtype])
        items += [(at, place, problem._replace(pair=part)) for at, part in enumerate(parts)]
        all_totals.append(totals)
    return items, all_totals


def merge_totals(*parts: list[ranges.RangeTotals]) -> list[ranges.RangeTotals]:
    return [
        reduce(ranges.RangeTotals.merge, each) for each in zip(*filter(None, parts), strict=True)
    ]


def ask_ranges(
    job: Job, all_labels: Any, cuts: list[Any], all_totals: list[Any], groups: Iterable[Any]
) -> dict[tuple[int, int], Any]:
    """The partial answers, keyed by the problem's place and the range."""
    by_problem: dict[tuple[int, int], list[_Problem]] = {}
    for _, items in groups:
        for at, place, problem in items:
            by_problem.setdefault((place, at), []).append(problem)

    def ask(ops: Backend, place: int, at: int, parts: list[_Problem]) -> list[list[Any]]:
        questions = job.questions(job.example(ops, all_labels).joint.sweeps[parts[0].sweep])
        pairs, dtype = [part.pair for part in parts], parts[0].dtype
        return ranges.ask_range(
            ops, at, pairs, cuts[place].keys, all_totals[place], dtype, questions
        )

    return {
        key: backend_for(parts[0].pair[0].keys).runner.run_task(ask, [*key, parts])
        for key, parts in by_problem.items()
    }


def finish(
    job: Job, all_labels: Any, checks: list[None], sums: _Sums | None, *found: dict[Any, Any]
) -> list[Any]:
    """Each metric's result. `checks` is only here so that Dask runs them first."""
    if sums is None:
        raise ValueError(f"{job.arguments[1]} is empty")

    def work(ops: Backend) -> list[Any]:
        executor = job.example(ops, all_labels, sums.float_weights)
        answers: dict[Address, Any] = {}
        sweeps = executor.joint.sweeps
        for sweep, own in zip(sweeps, _answers(ops, job, sweeps, sums, found), strict=True):
            answers.update(zip(sweep.questions, own, strict=False))  # but not the further ones
        for at, held in sums.held.items():
            samples, use = (
                retained.as_samples(ops, held, job.format.batch),
                executor.joint.needs[at],
            )
            for place, statistic in zip(
                use.statistics, executor.joint.plans[at].statistics, strict=True
            ):
                if statistic.gathered:
                    answers[use.reading, place] = statistic.build(samples)
        return executor.conclude_parts(sums.built, answers)

    finished: list[Any] = backend_for(sums.marker).runner.run(work)
    return finished


def further_answers(job: Job, all_labels: Any, sums: _Sums | None, *found: dict[Any, Any]) -> Any:
    """For each sweep, the answers to the job's further questions. None if there are no rows."""
    if sums is None:
        return None

    def work(ops: Backend) -> list[list[Any]]:
        sweeps = job.example(ops, all_labels).joint.sweeps
        answers = zip(sweeps, _answers(ops, job, sweeps, sums, found), strict=True)
        return [own[len(sweep.questions) :] for sweep, own in answers]

    return backend_for(sums.marker).runner.run_task(work)


def _answers(
    ops: Backend, job: Job, sweeps: list[Sweep], sums: _Sums, found: Sequence[dict[Any, Any]]
) -> list[list[Any]]:
    """For each sweep, the answer to each of `job.questions`, from the results of `ask_ranges`."""
    by_problem: dict[int, list[Any]] = {}
    for (place, _), parts in sorted((x for some in found for x in some.items()), key=itemgetter(0)):
        by_problem.setdefault(place, []).append(parts)
    problems, answers = iter(by_problem.values()), []
    for sweep, lead in zip(sweeps, sums.leads, strict=True):
        questions = job.questions(sweep)
        slices = [_combine(ops, questions, next(problems)) for _ in range(math.prod(lead))]
        answers.append(list(stack_slices(ops, lead, slices)))
    return answers


def _combine(ops: Backend, questions: list[Any], by_range: list[list[list[Any]]]) -> list[Any]:
    return [
        question.combine(ops, [part for parts in by_range for part in parts[at]])
        for at, question in enumerate(questions)
    ]
