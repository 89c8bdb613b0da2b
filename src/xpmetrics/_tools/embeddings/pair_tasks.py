"""The tasks of `evaluate_pairs`. A schedule runs each as `task(ops, *arguments)`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xpmetrics._backend import HOST, Array, Backend, arrays_in, backend_for_state
from xpmetrics._engine.executor import Executor, PartialResult
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._intake.row_format import RowFormat
from xpmetrics._intake.rows import KnownLabels, Origin, Rows
from xpmetrics._intake.samples import CLEAN
from xpmetrics._statistics import counting_passes
from xpmetrics._statistics.counting_passes import PassState
from xpmetrics._statistics.questions import Question
from xpmetrics._statistics.sweep import by_score
from xpmetrics._tools.embeddings import tiles
from xpmetrics._tools.embeddings.pair_intervals import (
    PairResampling,
    PairTables,
    Sieve,
    as_single_pairs,
    widest_stride,
)
from xpmetrics._tools.embeddings.tiles import Block, Patch
from xpmetrics._tools.intervals import rule
from xpmetrics._tools.intervals.parts import PartTables, fractional_plan
from xpmetrics._tools.intervals.replicas import as_values

_FORMAT = RowFormat((), None, None, "bool", "float")
_ARGUMENTS = ("labels", "the score of a pair")


class PairJob:
    """The metrics of all the pairs, what they need, and how many pairs there are of each kind.

    It holds no backend and no rows, so that it can be sent to a Dask worker.
    """

    def __init__(
        self,
        metrics: Sequence[ConfiguredMetric],
        positives: int,
        negatives: int,
        resampling: PairResampling | None = None,
    ) -> None:
        self.metrics, self.resampling = metrics, resampling
        self.positives, self.negatives = positives, negatives
        joint = self.executor(HOST).joint
        # What the metrics ask of the sorted scores. That is the same on every backend.
        self.questions: list[Question] = [
            question for sweep in joint.sweeps for question in sweep.questions.values()
        ]
        self.summed = []  # the places of the metrics whose statistics merge
        for place, plan in enumerate(joint.plans):
            if resampling is not None:
                rule.refuse_unfit(metrics[place], plan)
            if all(statistic.mergeable for statistic in plan.statistics):
                self.summed.append(place)
            elif not all(statistic.problems is by_score for statistic in plan.statistics):
                raise TypeError(
                    f"{metrics[place].metric.name} needs every score at once, and those of all the "
                    "pairs are never held: take some with pair_scores"
                )

    def executor(self, ops: Backend) -> Executor:
        """An executor over no rows, which merges and concludes on this backend."""
        return Executor.of(self.metrics, _FORMAT.example_rows(ops, _ARGUMENTS, ()))


class PairSample(NamedTuple):
    """Some negative pairs. They suggest where a crossing lies, and what an interval must take."""

    keys: Array | None  # sorted; None if nothing needs them
    float_type: Any  # of the scores, as NumPy names it


class PassResult(NamedTuple):
    """What one pass has counted and summed on some of the tiles."""

    counts: Array | None  # of the negative pairs above and on each edge; None without edges
    sums: dict[int, PartialResult]  # for each metric of `PairJob.summed`, in the first pass only
    tables: PartTables | None = None  # for intervals, and likewise


def positives_of(ops: Backend, job: PairJob, patch: Patch) -> list[Array]:
    return tiles.positives_of(ops, patch)


def join_positives(ops: Backend, job: PairJob, a: list[Array], b: list[Array]) -> list[Array]:
    return a + b


def sample_of(ops: Backend, job: PairJob, left: Block, right: Block) -> PairSample:
    """Score the negative pairs of a sample of the rows, if the job has a use for them."""
    is_needed = job.resampling is not None or any(x.has_crossing for x in job.questions)
    keys = tiles.sorted_negatives(ops, left, right) if is_needed else None
    return PairSample(keys, left.factors.scoring.float_type)


def begin(ops: Backend, job: PairJob, parts: list[Array], sample: PairSample) -> PassState:
    """Sort the positive pairs' keys in `parts`, and choose the edges of the first pass."""
    positives = ops.sort(ops.xp.concat(parts))[: job.positives]  # the padding sorts last
    return counting_passes.begin(ops, job.questions, positives, job.negatives, *sample)


def sieve_of(
    ops: Backend, job: PairJob, pass_state: PassState | None, sample: PairSample
) -> Sieve | None:
    """Choose which pairs the intervals take, if there are to be any."""
    if job.resampling is None or sample.keys is None:
        return None
    positives = None if pass_state is None else pass_state.positives
    widest = widest_stride(job.negatives, has_sums=bool(job.summed))
    return Sieve.of(ops, widest, sample.keys, positives, sample.float_type)


def edges_of(ops: Backend, pass_state: PassState) -> Array | None:
    return pass_state.edges


def one_pass(
    ops: Backend,
    job: PairJob,
    edges: Array | None,
    sieve: Sieve | None,
    is_first: bool,
    patch: Patch,
) -> PassResult:
    """Count a patch's negative pairs between the `edges`, and in the first pass take its sums."""
    counts = None if edges is None else ops.full((2 * edges.shape[0],), 0, ops.int)
    sums: dict[int, PartialResult] = {}
    taken = None
    if is_first and job.resampling is not None and sieve is not None:
        taken = PairTables(ops, job.metrics, job.resampling, sieve)
    compiled = ops.runner.compiled
    for left, right in patch.tiles():
        factors = left.factors, right.factors
        scored = None
        if is_first and job.summed:
            scored = compiled(tiles.scored, ops, *factors)
            more = _sums_of(ops, job, *scored)
            sums = ops.stored(_merge_sums(ops, job, sums, more) if sums else more)
        if taken is not None:
            negatives: tuple[Array, Array | None]  # the scores, and a mask
            if scored is None:
                negatives = compiled(tiles.negatives_of, ops, *factors)
            else:
                negatives = tiles.only_negatives(*scored)
            taken.add(left, right, *negatives)  # first, as the count may overwrite the scores
            if counts is not None and edges is not None:
                counts = ops.count_at_edges(counts, *negatives, edges)
        elif edges is not None:
            counts = compiled(tiles.count_negatives, ops, counts, *factors, edges)
    return PassResult(counts, sums, None if taken is None else taken.tables())


def _sums_of(ops: Backend, job: PairJob, *scored: Array) -> dict[int, PartialResult]:
    """The partial result of each summed metric on the result of `tiles.scored`: a row a pair."""
    score, keep, truth = (ops.xp.reshape(x, (-1,)) for x in scored)
    origin = Origin(_ARGUMENTS)
    size = score.shape[0]
    rows = Rows(ops, origin, KnownLabels(), (), size, truth, score, keep=keep, streamed=True)
    built = Executor.of([job.metrics[place] for place in job.summed], rows).build_part()[0]
    return dict(zip(job.summed, built, strict=True))


def _merge_sums(
    ops: Backend, job: PairJob, a: dict[int, PartialResult], b: dict[int, PartialResult]
) -> dict[int, PartialResult]:
    merge = job.executor(ops).merge
    return {place: merge(place, own, b[place]) for place, own in a.items()}


def merge_passes(ops: Backend, job: PairJob, a: PassResult, b: PassResult) -> PassResult:
    """Join the results of one pass on two sets of tiles."""
    counts = None if a.counts is None or b.counts is None else a.counts + b.counts
    sums = _merge_sums(ops, job, a.sums, b.sums) if a.sums else {}
    tables = a.tables or b.tables
    if a.tables and b.tables:
        tables = a.tables.merge(ops, job.executor(ops).joint, b.tables)
    return PassResult(counts, sums, tables)


def advance(ops: Backend, job: PairJob, pass_state: PassState, found: PassResult) -> PassState:
    """Answer what the pass's counts can, and choose the edges of the next one if it is needed."""
    if found.counts is None:
        return pass_state
    return counting_passes.advance(ops, job.questions, pass_state, found.counts)


def conclude(
    ops: Backend, job: PairJob, pass_state: PassState | None, first: PassResult
) -> list[Any]:
    """Each metric's result, from the answered questions and the sums of the `first` pass."""
    executor = job.executor(ops)
    addresses = (address for sweep in executor.joint.sweeps for address in sweep.questions)
    answers = {
        x: pass_state.answers[at] for at, x in enumerate(addresses) if pass_state is not None
    }
    built = [first.sums.get(place, PartialResult(CLEAN, [])) for place in range(len(job.metrics))]
    results = executor.conclude_parts(built, answers)
    if job.resampling is None or first.tables is None:
        return results
    joint, tables = fractional_plan(job.metrics, executor.rows), as_single_pairs(ops, first.tables)
    resampling, units, _ = job.resampling
    return [
        rule.interval_of([tables.metric(ops, joint, place)], estimate, units, resampling)
        for place, estimate in enumerate(as_values(ops, results))
    ]


def conclude_on_worker(job: PairJob, pass_state: PassState | None, first: PassResult) -> Any:
    return backend_for_state(arrays_in((pass_state, first))).runner.run(
        conclude, [job, pass_state, first]
    )
