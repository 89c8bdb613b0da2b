"""The retrieval metrics of embeddings, each of which is a query."""

from functools import partial
from typing import Any, cast

import numpy as np

from xpmetrics._backend import Backend, backend_for, detached
from xpmetrics._engine.call import refuse_lazy
from xpmetrics._engine.executor import Executor
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs
from xpmetrics._metrics.retrieval.queries import QueryRows, query_rows
from xpmetrics._statistics.embeddings.progress import progress_bar
from xpmetrics._statistics.embeddings.vectors import Similarity, check_similarity
from xpmetrics._tools.embeddings import identities, mates
from xpmetrics._tools.embeddings.gallery import GallerySearch
from xpmetrics._tools.intervals.methods import cluster_ids, intervals_of_systems
from xpmetrics._tools.intervals.settings import settings_for
from xpmetrics._tools.selection import Metrics, Selection, select
from xpmetrics._types import ArrayLike


def evaluate_search(
    metrics: Metrics,
    labels: ArrayLike,
    embeddings: ArrayLike,
    *,
    gallery: ArrayLike | None = None,
    gallery_labels: ArrayLike | None = None,
    similarity: Similarity = "cosine",
    source: ArrayLike | None = None,
    gallery_source: ArrayLike | None = None,
    progress: bool = False,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    confidence_level: float | None = None,
    rng: "int | np.random.Generator | None" = None,
    **options: Any,
) -> Any:
    """Retrieval metrics with each row as a query, whose mates are the rows that share its label.

    Mates are ranked by counting the scores ahead of them, so the result is exact for any k.
    What metric learning calls Recall@k is ``"hit_rate@k"``: the share of queries with any mate
    among the first k. ``"recall@k"`` is the share of each query's mates that are there.

    Parameters
    ----------
    metrics, **options
        As in `evaluate`, for the retrieval metrics. ``no_relevant`` is ``"skip"`` by default.
    labels, embeddings, similarity, progress, where
        As in `evaluate_pairs`.
    gallery, gallery_labels
        The rows to search. Without them, each query searches all the other rows.
    source, gallery_source
        A string or an integer for each row, such as its camera or recording. A mate from the
        query's own source is left out.
    sample_weight
        A weight for each query.
    confidence_level, rng
        With a level, each result is an `Interval`, for which the queries of one label are a
        cluster. It is for new queries against a gallery like this one, and of its size.

    Returns
    -------
    result or dict
        As from `evaluate`. With ``per_query=True``, a value for each row of `embeddings`.

    Examples
    --------
    >>> faces = [[5, 1], [4, 2], [1, 5], [4, 5]]
    >>> xm.evaluate_search("hit_rate_at_k", ["a", "a", "b", "b"], faces, k=[1, 2])
    array([0.75, 1.  ])
    """
    check_similarity(similarity)
    selection = _selected(metrics, options)
    settings = settings_for(confidence_level, rng)
    measures = cast(QueryRows, selection.row_kind(0)).measures
    arrays = [detached(x) for x in (embeddings, gallery, sample_weight)]
    refuse_lazy("evaluate_search", *arrays)
    own = {"embeddings": embeddings, "labels": labels, "where": where, "source": source}
    identities.refuse_shuffled(
        own | {"sample_weight": sample_weight},
        {"gallery": gallery, "gallery_labels": gallery_labels, "gallery_source": gallery_source},
    )
    where = identities.without_ignored(selection.ignore_index, labels, gallery_labels, where)
    identities.refuse_trace("evaluate_search", *arrays)

    def work(ops: Backend, embeddings: Any, gallery: Any, weight: Any) -> list[Any]:
        searched = GallerySearch(
            ops, (embeddings, gallery), (labels, gallery_labels), similarity, where
        )
        # Only the weights and the mask of these rows are used.
        blank = np.zeros(searched.size)
        given = lay_out(ops, Inputs(blank, blank, weight, searched.keep), 0, ("labels", "labels"))
        sources = _sources(searched, source, gallery_source)
        places = searched.items.rows
        of_block = partial(mates.measured, ops, measures, sources, ops.asarray(places))
        with progress_bar(progress) as track:
            values = searched.each_query(of_block, track)
        found = {measure.key: x for measure, x in zip(measures, values, strict=True)}
        rows = query_rows(given, searched.size, found, given.weight, given.keep)
        if settings is None:
            return Executor.of(list(selection.configured.values()), rows).run()
        codes = np.zeros(searched.size, np.int64)
        codes[searched.queries.rows] = searched.queries.codes
        ids = cluster_ids(rows, codes)
        return intervals_of_systems(selection, settings, [rows], ids, may_be_one=True)

    return selection.pack(backend_for(*arrays).runner.run(work, arrays))


def _selected(metrics: Metrics, options: dict[str, Any]) -> Selection:
    """Select the metrics, and refuse those and the options that a search cannot serve."""
    selection, columns = select(
        metrics, options, {"no_relevant": options.get("no_relevant", "skip")}
    )
    for item in selection.items:
        if item.metric is None or not item.metric.by_query:
            raise TypeError(
                f"{item.key} is not a retrieval metric; for a binary one, use evaluate_pairs"
            )
        given = {**columns, **item.options}
        for name in {*columns, "num_queries", "min_grade", "axis"} & given.keys():
            raise TypeError(
                f"evaluate_search takes no {name}=: each row is a query, and its mates are relevant"
            )
    return selection


def _sources(searched: GallerySearch, source: Any, gallery_source: Any) -> mates.Sources | None:
    """The source of each query and gallery column, or None if no row is to be left out.

    In one set without `source`, each row is its own source, so that a query does not find itself.
    """
    if source is not None:
        given = {"source": source, "gallery_source": gallery_source}
        codes = identities.numbered(given, searched.matrices, searched.keep)
    elif gallery_source is not None:
        raise TypeError("gallery_source= goes with source=")
    elif "gallery" in searched.matrices:
        return None
    else:
        codes = [np.arange(searched.size)]
    return mates.Sources(*map(searched.ops.asarray, (codes[0], codes[-1][searched.items.rows])))
