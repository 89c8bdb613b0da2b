"""What is asked of all the pairs, and the tasks that find it out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xpmetrics._backend import HOST, Array, Backend, arrays_in, backend_for_state
from xpmetrics._engine.executor import Executor, PartialResult
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._intake.row_format import RowFormat
from xpmetrics._intake.rows import KnownLabels, Origin, Rows
from xpmetrics._intake.samples import CLEAN
from xpmetrics._statistics import tallies
from xpmetrics._statistics.questions import Question
from xpmetrics._statistics.sweep import by_score
from xpmetrics._statistics.tallies import Inquiry
from xpmetrics._tools.embeddings import tiles
from xpmetrics._tools.embeddings.tiles import Block, Patch

_FORMAT = RowFormat((), None, None, "bool", "float")
_ARGUMENTS = ("labels", "the score of a pair")


class PairJob:
    """It holds no array, as plans are made again wherever a task runs."""

    def __init__(self, metrics: Sequence[ConfiguredMetric], positives: int, negatives: int) -> None:
        self.metrics = metrics
        self.positives, self.negatives = positives, negatives
        self.summed = []  # the places of the metrics whose statistics merge
        for place, plan in enumerate(self.executor(HOST).joint.plans):
            if all(statistic.mergeable for statistic in plan.statistics):
                self.summed.append(place)
            elif not all(statistic.problems is by_score for statistic in plan.statistics):
                raise TypeError(
                    f"{metrics[place].metric.name} needs every score at once, and those of all the "
                    "pairs are never held: take some with pair_scores"
                )

    def executor(self, ops: Backend) -> Executor:
        return Executor(self.metrics, _FORMAT.example_rows(ops, _ARGUMENTS, ()))

    def questions(self, ops: Backend) -> list[Question]:
        return [x for sweep in self.executor(ops).joint.sweeps for x in sweep.questions.values()]


class Found(NamedTuple):
    """What a pass has found on some tiles."""

    counts: Array | None
    sums: dict[int, PartialResult]


def positives_of(ops: Backend, job: PairJob, patch: Patch) -> list[Array]:
    return tiles.positives_of(ops, patch)


def join_positives(ops: Backend, job: PairJob, a: list[Array], b: list[Array]) -> list[Array]:
    return a + b


def begin(ops: Backend, job: PairJob, parts: list[Array], left: Block, right: Block) -> Inquiry:
    """The blocks are a sample of the rows."""
    positives, questions = ops.sort(ops.xp.concat(parts))[: job.positives], job.questions(ops)
    is_guided = any(question.has_crossing for question in questions)
    sample = tiles.sorted_negatives(ops, left, right) if is_guided else None
    float_type = left.factors.scoring.float_type
    return tallies.begin(ops, questions, positives, job.negatives, sample, float_type)


def edges_of(ops: Backend, inquiry: Inquiry) -> Array | None:
    return inquiry.edges


def one_pass(
    ops: Backend, job: PairJob, edges: Array | None, is_first: bool, patch: Patch
) -> Found:
    counts = None if edges is None else ops.full((2 * edges.shape[0],), 0, ops.int)
    sums: dict[int, PartialResult] = {}
    for left, right in patch.tiles():
        if edges is not None:
            arguments = ops, counts, left.factors, right.factors, edges
            counts = ops.runner.compiled(tiles.tally_tile, *arguments)
        if is_first and job.summed:
            more = _sums_of(ops, job, left, right)
            sums = ops.stored(_merge_sums(ops, job, sums, more) if sums else more)
    return Found(counts, sums)


def _sums_of(ops: Backend, job: PairJob, left: Block, right: Block) -> dict[int, PartialResult]:
    found = ops.runner.compiled(tiles.scored, ops, left.factors, right.factors)
    score, keep, truth = (ops.xp.reshape(x, (-1,)) for x in found)
    origin, size = Origin(_ARGUMENTS), score.shape[0]
    rows = Rows(ops, origin, KnownLabels(), (), size, truth, score, keep=keep, streamed=True)
    built = Executor([job.metrics[place] for place in job.summed], rows).build_part()[0]
    return dict(zip(job.summed, built, strict=True))


def _merge_sums(
    ops: Backend, job: PairJob, a: dict[int, PartialResult], b: dict[int, PartialResult]
) -> dict[int, PartialResult]:
    merge = job.executor(ops).merge
    return {place: merge(place, own, b[place]) for place, own in a.items()}


def merge_found(ops: Backend, job: PairJob, a: Found, b: Found) -> Found:
    counts = None if a.counts is None else a.counts + b.counts
    return Found(counts, a.sums and _merge_sums(ops, job, a.sums, b.sums))


def advance(ops: Backend, job: PairJob, inquiry: Inquiry, found: Found) -> Inquiry:
    if found.counts is None:
        return inquiry
    return tallies.advance(ops, job.questions(ops), inquiry, found.counts)


def conclude(ops: Backend, job: PairJob, inquiry: Inquiry | None, first: Found) -> list[Any]:
    executor = job.executor(ops)
    addresses = (address for sweep in executor.joint.sweeps for address in sweep.questions)
    answers = {x: inquiry.answers[at] for at, x in enumerate(addresses) if inquiry is not None}
    built = [first.sums.get(place, PartialResult(CLEAN, [])) for place in range(len(job.metrics))]
    return executor.conclude_parts(built, answers)


def conclude_on_worker(job: PairJob, inquiry: Inquiry | None, first: Found) -> Any:
    return backend_for_state(arrays_in((inquiry, first))).runner.run(conclude, job, inquiry, first)
