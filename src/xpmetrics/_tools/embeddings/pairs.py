"""Binary metrics over all the pairs of some embeddings."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from xpmetrics._backend import HOST, Array, Backend, NativeArray, backend_for, detached, is_lazy
from xpmetrics._intake import limits
from xpmetrics._statistics import counting_passes
from xpmetrics._statistics.embeddings.progress import progress_bar
from xpmetrics._statistics.embeddings.vectors import (
    Scoring,
    Similarity,
    as_matrices,
    check_similarity,
)
from xpmetrics._tools.embeddings import identities, pair_tasks
from xpmetrics._tools.embeddings.identities import RowsByLabel
from xpmetrics._tools.embeddings.pair_intervals import PairResampling
from xpmetrics._tools.embeddings.schedules import InProcess, OnDask
from xpmetrics._tools.embeddings.tiles import PADDING, BlockLabels, block_of
from xpmetrics._tools.intervals.settings import settings_for
from xpmetrics._tools.selection import Metrics, Selection, select
from xpmetrics._types import ArrayLike

# The rows whose pairs show where a sweep's thresholds lie. Sums need only a rough idea of that.
_SAMPLED_ROWS, _SAMPLED_FOR_SUMS = 2048, 256


def evaluate_pairs(
    metrics: Metrics,
    labels: ArrayLike,
    embeddings: ArrayLike,
    *,
    gallery: ArrayLike | None = None,
    gallery_labels: ArrayLike | None = None,
    similarity: Similarity = "cosine",
    progress: bool = False,
    where: ArrayLike | None = None,
    confidence_level: float | None = None,
    rng: "int | np.random.Generator | None" = None,
    **options: Any,
) -> Any:
    """What `evaluate` would give on the score of every pair, exactly, without holding them.

    A pair is positive if its labels are equal. Memory is the embeddings, the positive pairs'
    scores and a few tiles. The labels are read on the host.

    Parameters
    ----------
    metrics, **options
        As in `evaluate`: binary metrics that give numbers or an operating point, not a curve.
    labels
        A string or an integer for each row.
    embeddings
        Of shape ``(rows, width)``. Each pair of two rows counts once. Floats of up to 32 bits are
        scored in float32, unless that would break ties or blur close rows, and all else in float64.
    gallery, gallery_labels
        Another set. The pairs are then every row with every row of the gallery.
    similarity
        ``"cosine"``, ``"dot"``, or ``"sqeuclidean"``, whose score is the squared distance negated.
    progress
        Show a bar on standard error. It needs Rich.
    where
        A mask of the rows of `embeddings`.
    confidence_level, rng
        With a level, each result is an `Interval`. Pairs share people, so it resamples the labels.

    Returns
    -------
    result or dict
        As from `evaluate`. For Dask embeddings it is delayed.

    Examples
    --------
    >>> faces = [[5, 1], [4, 2], [1, 5], [4, 5]]
    >>> float(xm.evaluate_pairs("roc_auc_score", ["a", "a", "b", "b"], faces))
    0.875
    """
    check_similarity(similarity)
    selection = _selected(metrics, options)
    embeddings, gallery = detached(embeddings), detached(gallery)
    configured = list(selection.configured.values())
    settings = settings_for(confidence_level, rng)
    resampling = None if settings is None else settings.resampling()
    identities.refuse_shuffled(
        {"embeddings": embeddings, "labels": labels, "where": where},
        {"gallery": gallery, "gallery_labels": gallery_labels},
    )
    where = identities.without_ignored(selection.ignore_index, labels, gallery_labels, where)
    identities.refuse_trace("evaluate_pairs", embeddings, gallery)

    def passes(schedule: InProcess | OnDask, matrices: dict[str, Array], scoring: Scoring) -> Any:
        keep = identities.read_mask(where, matrices)
        sides = identities.sides_of(labels, gallery_labels, matrices, keep)
        how = resampling and PairResampling.of(resampling, [side.codes for side in sides])
        job = pair_tasks.PairJob(configured, *_count_pairs(sides), how)
        return _make_passes(schedule, job, scoring, matrices, sides, keep)

    if is_lazy(embeddings, gallery):
        import dask

        if progress:
            raise ValueError("a Dask result is lazy: use Dask's own progress bar as it is computed")
        matrices = {name: _as_dask(x) for name, x in as_matrices(HOST, embeddings, gallery).items()}
        examples = {name: matrix._meta for name, matrix in matrices.items()}
        lazily = OnDask(examples["embeddings"])
        found = passes(lazily, matrices, Scoring.plain(lazily.ops, similarity, examples))
        return dask.delayed(selection.pack)(dask.delayed(pair_tasks.conclude_on_worker)(*found))

    def work(ops: Backend, embeddings: Any, gallery: Any) -> list[Any]:
        matrices = as_matrices(ops, embeddings, gallery)
        with progress_bar(progress) as track:
            found = passes(
                InProcess(ops, track), matrices, Scoring.plain(ops, similarity, matrices)
            )
        return pair_tasks.conclude(ops, *found)

    return selection.pack(backend_for(embeddings, gallery).runner.run(work, [embeddings, gallery]))


def _selected(metrics: Metrics, options: dict[str, Any]) -> Selection:
    """Select the metrics, and refuse those and the options that all pairs cannot serve."""
    if "sample_weight" in options:
        raise TypeError("evaluate_pairs takes no sample_weight: each pair counts once")
    selection, columns = select(metrics, options)
    for item in selection.items:
        if item.metric is None:
            raise TypeError(
                f"{item.key} is a plain function, which would need every score at once: define it "
                "with xpmetrics.extend"
            )
        if item.metric.by_query:
            raise TypeError(f"{item.key} ranks the items of a query: use evaluate_search")
        given = {**columns, **item.options}
        for name in {*columns, "class_weight", "pos_label", "labels", "axis"} & given.keys():
            raise TypeError(
                f"evaluate_pairs takes no {name}= for {item.key}: a pair is positive if its labels "
                "are equal, and counts once"
            )
    return selection


def _as_dask(matrix: Any) -> Any:
    """The matrix as a Dask array whose chunks have known sizes."""
    import dask.array

    matrix = dask.array.asarray(matrix)
    return matrix.copy().compute_chunk_sizes() if np.isnan(matrix.shape).any() else matrix


def _count_pairs(sides: list[RowsByLabel]) -> tuple[int, int]:
    """The numbers of positive and of negative pairs, from the labels alone."""
    labels = max(side.codes[-1] for side in sides) + 1
    own, other = (np.bincount(side.codes, minlength=labels) for side in (sides[0], sides[-1]))
    rows, others = sides[0].rows.size, sides[-1].rows.size
    positives, pairs = int(own @ other), rows * others
    if len(sides) == 1:
        # Within one set, no row is paired with itself, and each pair has been counted twice.
        positives, pairs = (positives - rows) // 2, (pairs - rows) // 2
    if not positives:
        raise ValueError("there is no positive pair: no two rows of a pair have the same label")
    if positives == pairs:
        raise ValueError("there is no negative pair: every row has the same label")
    return positives, pairs - positives


def _make_passes(
    schedule: InProcess | OnDask,
    job: pair_tasks.PairJob,
    plain: Scoring,
    matrices: dict[str, Array],
    sides: list[RowsByLabel],
    keep: NativeArray | None,
) -> tuple[Any, ...]:
    """Make each pass over the tiles, and return the arguments of `pair_tasks.conclude`.

    Metrics that are sums take one pass. Those that rest on a sort first collect the positive pairs'
    scores, and then count the negative ones between edges until every question is answered.
    """
    questions = job.questions
    if questions and job.positives > limits.POSITIVE_PAIRS:
        raise ValueError(
            f"there are {job.positives:,} positive pairs, and their scores would have to be held; "
            f"the limit is {limits.POSITIVE_PAIRS:,}. Keep fewer rows of each label with where=, "
            "or ask for error_rates at given thresholds, which holds none"
        )
    scoring, checked = schedule.surveyed(plain, matrices, keep)
    tiling = _Tiling(schedule, scoring, plain.similarity, checked, sides)
    shared = schedule.shared(job)
    sampled_rows = tiling.sample(_SAMPLED_ROWS if questions else _SAMPLED_FOR_SUMS)
    sample = schedule.call(pair_tasks.sample_of, shared, *sampled_rows)
    if not questions:
        sieve = schedule.call(pair_tasks.sieve_of, shared, None, sample)
        return shared, None, _pass(schedule, tiling, shared, None, sieve, is_first=True)
    with_positives = tiling.patches(BlockLabels.shares_labels)
    tasks = pair_tasks.positives_of, pair_tasks.join_positives
    parts = schedule.over("Positive pairs", with_positives, *tasks, shared)
    pass_state = schedule.call(pair_tasks.begin, shared, parts, sample)
    sieve = schedule.call(pair_tasks.sieve_of, shared, pass_state, sample)
    del parts, sample, sampled_rows  # `pass_state` holds what the passes need of them
    first = None  # the result of the first pass, which alone has the sums
    # A graph is built before the survey has chosen the scores' type, so this allows for either.
    for number in range(counting_passes.most_passes(questions, job.negatives, np.float64)):
        edges = schedule.call(pair_tasks.edges_of, pass_state)
        if edges is None:  # never known in a graph, whose needless passes do nothing
            break
        found = _pass(schedule, tiling, shared, edges, sieve, is_first=number == 0)
        pass_state = schedule.call(pair_tasks.advance, shared, pass_state, found)
        if first is None:
            first = found
    return shared, pass_state, first


def _pass(
    schedule: InProcess | OnDask,
    tiling: "_Tiling",
    job: Any,
    edges: Any,
    sieve: Any,
    *,
    is_first: bool,
) -> Any:
    """One pass over every tile. It gives a `PassResult`, which in a graph is delayed."""
    name = "All pairs" if is_first else "All pairs again"
    tasks = pair_tasks.one_pass, pair_tasks.merge_passes
    return schedule.over(
        name, tiling.patches(BlockLabels.meets), *tasks, job, edges, sieve, is_first
    )


class _Tiling:
    """The blocks of the left and the right set, which may be one, and samples of them."""

    def __init__(
        self,
        schedule: InProcess | OnDask,
        scoring: Any,
        similarity: Similarity,
        matrices: list[Array],
        sides: list[RowsByLabel],
    ) -> None:
        """`scoring` is a `Scoring`, or in a graph a delayed one."""
        self.similarity = similarity
        self.schedule, self.scoring = schedule, scoring
        self.matrices, self.sides = matrices, sides
        side = schedule.ops.runner.tile_side
        sizes = [each.rows.size for each in sides]
        (some,) = schedule.gathered(matrices[-1], sides[-1].rows[self._spaced(_SAMPLED_ROWS)[-1]])
        self.centre = schedule.call(_centre, scoring, some)
        # A short set leaves room in a tile for more of the other.
        longest = [max(side, side * side // sizes[-1 - at]) for at in range(len(sizes))]
        # Cut each set into blocks of one length, a row of `cut` each. Places past its end are
        # padding, and a block of nothing else is dropped.
        counts = [-(-n // most) for n, most in zip(sizes, longest, strict=True)]
        cut = [np.arange(-(-n // k) * k).reshape(k, -1) for n, k in zip(sizes, counts, strict=True)]
        cut = [places[places[:, 0] < n] for places, n in zip(cut, sizes, strict=True)]
        self.lefts, self.rights = self._blocks(cut)

    def sample(self, most: int) -> list[Any]:
        """A left and a right `Block` of at most so many evenly spaced rows."""
        return [blocks[0][1] for blocks in self._blocks(self._spaced(most))]

    def _spaced(self, most: int) -> list[NativeArray]:
        """For each set, the places of such rows, as `(1, rows)`."""
        most = min(most, self.schedule.ops.runner.tile_side)
        # `-(-a // b)` divides and rounds up.
        return [np.arange(0, x.rows.size, -(-x.rows.size // most))[None] for x in self.sides]

    def _blocks(self, places: list[NativeArray]) -> tuple[list[Any], list[Any]]:
        """The left and the right blocks, each as a pair of its `BlockLabels` and its `Block`.

        `places` has an array of shape `(blocks, rows)` for each set, which indexes its sorted rows.
        """
        lefts = list(self._of_side(0, places[0], is_left=True))
        # Only for distances do a row's left and right factors differ.
        if len(self.sides) == 1 and self.similarity != "sqeuclidean":
            return lefts, lefts
        return lefts, list(self._of_side(len(self.sides) - 1, places[-1], is_left=False))

    def _of_side(
        self, at: int, places: NativeArray, *, is_left: bool
    ) -> Iterator[tuple[BlockLabels, Any]]:
        rows, codes = self.sides[at]
        schedule = self.schedule
        within = np.minimum(places, rows.size - 1)
        codes = np.where(places < rows.size, codes[within], PADDING)
        gathered = schedule.gathered(self.matrices[at], rows[within])
        # A pair counts if its left row has the lower place. The offset puts a gallery's places
        # after all the others, so that every pair across two sets counts.
        for vectors, *own in zip(gathered, codes, places + (at << 40), strict=True):
            labels = BlockLabels(*own)
            arguments = self.scoring, vectors, self.centre, labels, is_left
            yield labels, schedule.call(block_of, *arguments)

    def patches(self, wanted: Any) -> list[tuple[list[Any], list[Any]]]:
        """Group the blocks into bands, and return the pairs of bands that are `wanted`.

        `wanted` takes the `BlockLabels` of a left and a right band. Each pair is one task's
        `Patch`.
        """
        band = self.schedule.band(max(len(self.lefts), len(self.rights)))

        def bands(blocks: list[Any]) -> list[tuple[BlockLabels, list[Any]]]:
            parts = [blocks[at : at + band] for at in range(0, len(blocks), band)]
            return [
                (BlockLabels.around([x for x, _ in part]), [x for _, x in part]) for part in parts
            ]

        rights = bands(self.rights)
        return [
            (a, b) for left, a in bands(self.lefts) for right, b in rights if wanted(left, right)
        ]


def _centre(ops: Backend, scoring: Scoring, some: Array) -> Array | None:
    """`Scoring.centre` as a task, since in a graph `scoring` is not known yet."""
    return scoring.centre(ops, some)
