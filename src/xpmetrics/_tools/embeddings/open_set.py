"""Open-set identification, where a probe need not be in the gallery."""

import math
from functools import partial
from typing import Any, cast

from xpmetrics._backend import Array, Backend, backend_for, detached
from xpmetrics._engine.call import refuse_lazy, run_plan
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import limits, options
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs
from xpmetrics._metrics.detection.rate_limits import RateLimits
from xpmetrics._metrics.families import detection_reader
from xpmetrics._statistics.embeddings.progress import progress_bar
from xpmetrics._statistics.embeddings.vectors import Similarity, check_similarity
from xpmetrics._statistics.questions import OperatingPoint
from xpmetrics._tools.embeddings import identities
from xpmetrics._tools.embeddings.gallery import GallerySearch, QueryBlock
from xpmetrics._types import ArrayLike, Numbers


def fnir_at_fpir(
    labels: ArrayLike,
    embeddings: ArrayLike,
    *,
    gallery: ArrayLike,
    gallery_labels: ArrayLike,
    max_fpir: float | Numbers,
    rank: int | None = 1,
    similarity: Similarity = "cosine",
    progress: bool = False,
    where: ArrayLike | None = None,
) -> OperatingPoint:
    """The least false negative identification rate at a false positive one of at most `max_fpir`.

    A probe is mated if its label is in the gallery. As in ISO/IEC 19795-1::

        FPIR = the share of the other probes whose highest score is accepted
        FNIR = the share of mated probes whose best mate is not accepted, or ranks past `rank`

    Parameters
    ----------
    labels, embeddings
        The probes, as in `evaluate_pairs`.
    gallery, gallery_labels
        The enrolled rows.
    max_fpir
        A rate from 0 to 1, or a sequence of those.
    rank
        The last rank that counts as found, or None for any. Rows tied with the mate rank ahead.
    similarity, progress, where
        As in `evaluate_pairs`.

    Returns
    -------
    OperatingPoint
        ``value``, and the highest ``threshold`` that reaches it: scalars, or one for each rate.

    Examples
    --------
    >>> enrolled = {"gallery": [[0], [10]], "gallery_labels": ["a", "b"]}
    >>> probes, names = [[1], [7], [2]], ["a", "b", "stranger"]
    >>> xm.fnir_at_fpir(names, probes, **enrolled, max_fpir=0, similarity="sqeuclidean")
    OperatingPoint(value=np.float64(0.5), threshold=np.float64(-1.0))
    """
    check_similarity(similarity)
    rates = RateLimits.of("max_fpir", max_fpir)
    if rank is not None:
        rank = options.count("rank", rank, most=limits.RANK)
    if gallery is None:
        raise TypeError("gallery must be an array, not None")
    arrays = detached(embeddings), detached(gallery)
    refuse_lazy("fnir_at_fpir", *arrays)
    identities.refuse_shuffled(
        {"embeddings": embeddings, "labels": labels, "where": where},
        {"gallery": gallery, "gallery_labels": gallery_labels},
    )
    identities.refuse_trace("fnir_at_fpir", *arrays)

    def work(ops: Backend, embeddings: Any, gallery: Any) -> Any:
        searched = GallerySearch(
            ops, (embeddings, gallery), (labels, gallery_labels), similarity, where
        )
        is_mated = searched.is_mated
        mated = int(is_mated.sum())
        if mated in (0, searched.queries.rows.size):
            raise ValueError(
                "the probes must include some whose label is in the gallery and some whose label "
                f"is not, but {'all' if mated else 'none'} have theirs in it"
            )
        with progress_bar(progress) as track:
            of_block = partial(ops.runner.compiled, _decisive_scores, ops, rank)
            score, keep = searched.each_query(of_block, track)
        keep = keep if searched.keep is None else keep & ops.asarray(searched.keep)
        rows = lay_out(ops, Inputs(is_mated, score, None, keep), 0, ("labels", "embeddings"))

        def formula(ctx: Context, *answers: Any) -> OperatingPoint:
            found = rates.accepted(ctx, answers, "probes without a mate", is_counted=True)
            missed = cast(Array, mated - found.value)
            return OperatingPoint._make((ops.divide(missed, float(mated)), found.threshold))

        plan = Plan(
            detection_reader(Outline.of(rows), None), rates.statistics(is_counted=True), formula
        )
        return run_plan(rows, "fnir_at_fpir", plan)

    result: OperatingPoint = backend_for(*arrays).runner.run(work, arrays)
    return result


def _decisive_scores(ops: Backend, rank: int | None, block: QueryBlock) -> tuple[Array, Array]:
    """For each probe: the score that a threshold is compared with, and whether it can be found.

    The score is its best mate's, or with no mate its highest. A mated probe whose best mate ranks
    past `rank` is missed at every threshold, and gets false.
    """
    xp = ops.xp
    columns, is_mate = block.columns(ops)
    own = xp.where(is_mate, ops.take(block.scores, columns), -math.inf)
    best = xp.max(own, axis=-1, keepdims=True)
    is_mated = block.mate_count > 0
    is_found = xp.ones_like(is_mated)
    if rank is not None and rank < block.scores.shape[-1]:
        mark = ops.keys(best)
        mark = xp.where(is_mated[:, None], mark, ops.last_key(mark))
        through = ops.count_ahead(block.scores, mark, rank + block.width)[1][:, 0]
        # The rows at or above the best mate, less the mates among them, rank ahead of it.
        is_found = ~is_mated | (through - ops.count(own == best) < rank)
    return xp.where(is_mated, best[:, 0], xp.max(block.scores, axis=-1)), is_found
