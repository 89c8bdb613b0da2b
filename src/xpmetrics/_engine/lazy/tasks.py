"""What the workers run. They read chunks, cut them into ranges of scores, and answer those."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from xpmetrics._backend import HOST, Backend, backend_for
from xpmetrics._engine import stream
from xpmetrics._engine.gather import Gathered, merge_all
from xpmetrics._engine.lazy import chunks
from xpmetrics._engine.plan import Plan
from xpmetrics._engine.verdict import conclude
from xpmetrics._intake import discovery
from xpmetrics._intake.labels import show
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._statistics import ranges
from xpmetrics._statistics.trials import each_slice, slices_of, stack_slices

if TYPE_CHECKING:
    from xpmetrics._engine.run import Recipe

_GOLDEN_SHARE = 0.618034  # its multiples spread evenly over [0, 1)


class Job:
    """What every task needs to know. Plans are made again wherever a task runs."""

    def __init__(
        self, recipes: Sequence["Recipe"], parts: chunks.Chunks, class_weight: Any
    ) -> None:
        self.planners = [recipe.planner for recipe in recipes]
        self.names = [recipe.metric.info.name for recipe in recipes]
        self.arguments = recipes[0].metric.arguments
        self.axis, self.class_weight, self.count = parts.axis, class_weight, len(parts.parts)
        example = lay_out(HOST, parts.example, self.axis, self.arguments, streamed=True)
        self.form = stream.Form.of(example)
        self.weight_kind = None if example.weight is None else HOST.kind(example.weight)

    def rows(self, arrays: Sequence[Any], start: int = 0, census: Any = None) -> Rows:
        inputs = Inputs._make([*arrays, self.class_weight])
        ops = backend_for(inputs.pred, *arrays)
        try:
            with ops.session():
                rows = lay_out(ops, inputs, self.axis, self.arguments, streamed=True)
        except ValueError as error:
            error.add_note(
                "This is one chunk. If its size was unknown, call compute_chunk_sizes()."
            )
            raise
        rows.start, rows.census = start, census
        return rows

    def specimen(self, ops: Backend, census: Any) -> Rows:
        rows = self.form.specimen(ops, self.arguments, weight_kind=self.weight_kind)
        rows.census, rows.class_weight = census, self.class_weight
        return rows

    def plans(self, rows: Rows) -> list[Plan]:
        return [planner(rows) for planner in self.planners]

    def sweeps(self, ops: Backend, census: Any) -> tuple[list[Plan], list[stream.Sweep]]:
        plans = self.plans(self.specimen(ops, census))
        return plans, stream.sweeps_of(plans, stream.sample_owners(plans, [None] * len(plans)))


class _Problem(NamedTuple):
    """One slice of one sweep, within one chunk."""

    sweep: int
    dtype: Any
    pair: ranges.Pair


def labels_of(job: Job, *arrays: Any) -> set[Any]:
    rows = job.rows(arrays)
    with rows.ops.session():
        codes = discovery.distinct(rows, "truth", "pred") if rows.size else []
    return {show(rows, code) for code in codes}


def read(job: Job, census: Any, place: int, start: int, *arrays: Any) -> tuple[Any, Any, Any]:
    """A chunk's mergeable statistics, its sorted problems, and a sample of each."""
    rows = job.rows(arrays, start, census)
    ops = rows.ops
    if not rows.size:
        return None, [], []
    with ops.session():
        sums, samples = zip(
            *(stream.read_part(rows, p, True) for p in job.plans(rows)), strict=True
        )
        problems, leads = [], []
        for at, sweep in enumerate(job.sweeps(ops, census)[1]):
            trials = sweep.trials(samples[sweep.owner])
            leads.append(slices_of(trials))
            pairs = (ranges.sort_pair(ops, one) for one in each_slice(trials))
            problems += [_Problem(at, trials.score.dtype, pair) for pair in pairs]
        # Chunks sample at different ranks, or alike chunks would all give the same few keys.
        count, phase = min(max(8 * job.count, 256), 4096), place * _GOLDEN_SHARE % 1
        sampled = [ranges.sample(ops, problem.pair, count, phase) for problem in problems]
        # The marker tells the last task which backend to give the result on.
        return _Sums(list(sums), leads, ops.full((), 0.0)), sampled, problems


class _Sums(NamedTuple):
    gathered: list[Gathered]
    leads: list[tuple[int, ...]]
    marker: Any


def merge_sums(job: Job, census: Any, *parts: _Sums | None) -> _Sums | None:
    given = [part for part in parts if part is not None]
    if not given:
        return None
    ops = backend_for(given[0].marker)
    with ops.session():
        plans = job.plans(job.specimen(ops, census))
        merged = [
            merge_all(ops, stream.mergeable_needs(plan), [part.gathered[at] for part in given])
            for at, plan in enumerate(plans)
        ]
    return given[0]._replace(gathered=merged)


def choose_cuts(*chunks: list[Any]) -> list[Any]:
    filled = [samples for samples in chunks if samples]
    return [ranges.choose_cuts(samples, len(chunks)) for samples in zip(*filled, strict=True)]


def cut(problems: list[_Problem], cuts: list[Any]) -> tuple[list[Any], list[ranges.Outline]]:
    """Items of (range, problem's place, that part of the problem), and each problem's outline."""
    items, outlines = [], []
    for place, (problem, keys) in enumerate(zip(problems, cuts, strict=False)):
        ops = backend_for(problem.pair[0].keys)
        with ops.session():
            parts, outline = ranges.cut(ops, problem.pair, keys, problem.dtype)
        items += [(at, place, problem._replace(pair=part)) for at, part in enumerate(parts)]
        outlines.append(outline)
    return items, outlines


def merge_outlines(*parts: list[ranges.Outline]) -> list[ranges.Outline]:
    return [reduce(ranges.Outline.merge, each) for each in zip(*filter(None, parts), strict=True)]


def ask_ranges(
    job: Job, census: Any, cuts: list[Any], outlines: list[Any], groups: Iterable[Any]
) -> dict[tuple[int, int], Any]:
    """The partial answers, keyed by the problem's place and the range."""
    by_problem: dict[tuple[int, int], list[_Problem]] = {}
    for _, items in groups:
        for at, place, problem in items:
            by_problem.setdefault((place, at), []).append(problem)
    answers = {}
    for (place, at), parts in by_problem.items():
        ops = backend_for(parts[0].pair[0].keys)
        with ops.session():
            plans, sweeps = job.sweeps(ops, census)
            questions = [stream.question_at(plans, ask) for ask in sweeps[parts[0].sweep].asks]
            pairs, dtype = [part.pair for part in parts], parts[0].dtype
            answers[place, at] = ranges.ask_range(
                ops, at, pairs, cuts[place], outlines[place], dtype, questions
            )
    return answers


def finish(job: Job, census: Any, sums: _Sums | None, *found: dict[Any, Any]) -> list[Any]:
    if sums is None:
        raise ValueError(f"{job.arguments[1]} is empty")
    by_problem: dict[int, list[Any]] = {}
    for (place, _), parts in sorted((x for some in found for x in some.items()), key=itemgetter(0)):
        by_problem.setdefault(place, []).append(parts)

    def work(ops: Backend) -> list[Any]:
        plans, sweeps = job.sweeps(ops, census)
        problems = iter(by_problem.values())
        answers: dict[tuple[int, int], Any] = {}
        for sweep, lead in zip(sweeps, sums.leads, strict=True):
            questions = [stream.question_at(plans, ask) for ask in sweep.asks]
            slices = [_combine(ops, questions, next(problems)) for _ in range(math.prod(lead))]
            answers.update(zip(sweep.asks, stack_slices(ops, lead, slices), strict=True))
        results, rows = [], job.specimen(ops, census)
        for at, (name, plan, summed) in enumerate(
            zip(job.names, plans, sums.gathered, strict=True)
        ):
            values = stream.in_order(plan, summed.values, stream.answers_of(answers, at))
            results.append(conclude(rows, name, plan, summed.findings[0], values))
        return results

    finished: list[Any] = backend_for(sums.marker).run(work)
    return finished


def _combine(ops: Backend, questions: list[Any], by_range: list[list[list[Any]]]) -> list[Any]:
    return [
        question.combine(ops, [part for parts in by_range for part in parts[at]])
        for at, question in enumerate(questions)
    ]
