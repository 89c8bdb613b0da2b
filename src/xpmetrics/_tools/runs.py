"""Retrieval runs and judgments in nested dicts, as BEIR, MTEB and ranx hold them."""

import math
import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain, repeat
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import NativeArray
from xpmetrics._engine.call import run as run_metrics
from xpmetrics._engine.conclusion import warn
from xpmetrics._intake.rows import Inputs
from xpmetrics._tools.selection import Metrics, select

Nested: TypeAlias = Mapping[Any, Mapping[Any, float]]

_NOT_FOR_DICTS = ("axis", "num_queries", "query", "sample_weight", "where")


def evaluate_run(metrics: Metrics, qrels: Nested, run: Nested, **options: Any) -> Any:
    """Retrieval metrics of a run, by trec_eval's rules.

    The mean is over the queries that are both judged and in the run. An item that is not judged has
    grade 0, and equal scores rank by falling item id, compared as text. Scores keep their 64 bits,
    where trec_eval ties those that are equal in 32.

    Parameters
    ----------
    metrics
        Retrieval metrics, as in `evaluate`. A name may hold its cutoff, as ``"ndcg@10"`` does.
    qrels
        ``{query: {item: grade}}``.
    run
        ``{query: {item: score}}``, where a high score ranks first.
    **options
        Each goes to the metrics that take it, such as ``k``, ``min_grade`` or ``ties``.

    Returns
    -------
    result or dict
        As from `evaluate`. With ``per_query=True``, each result is a dict by query.

    Examples
    --------
    >>> qrels = {"cats": {"a": 1, "c": 2}, "dogs": {"b": 1}}
    >>> run = {"cats": {"a": 0.9, "b": 0.7}, "dogs": {"a": 0.8, "b": 0.5}}
    >>> {name: float(x) for name, x in xm.evaluate_run(["mrr", "recall@2"], qrels, run).items()}
    {'mrr': 0.75, 'recall@2': 0.75}
    """
    for name in options.keys() & _NOT_FOR_DICTS:
        raise TypeError(f"evaluate_run takes no {name}=, as the dicts say what the queries are")
    queries = _shared_queries(qrels, run)
    # The metrics are checked before the options, which a metric of another kind would not take.
    for item in select(metrics, {})[0].items:
        if item.metric is None or not item.metric.by_query:
            raise TypeError(
                f"{item.key} is no retrieval metric: take one such as 'ndcg@10', 'map', 'mrr' or "
                "'recall@100'"
            )
    selection, _ = select(metrics, options, {"ties": options.get("ties", "first")})
    flat = _flattened(queries, qrels, run)
    if not all("min_grade" in x.options for x in selection.items) and (flat.grade % 1 != 0).any():
        raise ValueError(
            f"qrels must hold whole grades, unless you pass min_grade=, but holds "
            f"{flat.grade[flat.grade % 1 != 0][0]}: does the run come second?"
        )
    inputs = Inputs(
        flat.grade, flat.score, None, None, {"query": flat.query}, selection.ignore_index
    )
    results = run_metrics(list(selection.configured.values()), inputs)
    return selection.pack(
        [
            dict(zip(queries, found.tolist(), strict=True)) if x.options.get("per_query") else found
            for x, found in zip(selection.items, results, strict=True)
        ]
    )


def _shared_queries(qrels: Nested, run: Nested) -> list[Any]:
    """Those of the run that have judgments, in the run's order."""
    for name, nested in (("qrels", qrels), ("run", run)):
        inner = nested.values() if isinstance(nested, Mapping) else [nested]
        for wrong in (kind for kind in set(map(type, inner)) if not issubclass(kind, Mapping)):
            raise TypeError(
                f"{name} must be nested dicts, {{query: {{item: number}}}}, but has a "
                f"{wrong.__name__} in the place of one: for ranx, call .to_dict()"
            )
    queries = [query for query in run if qrels.get(query)]
    if not queries:
        raise ValueError(
            f"no query of the run is judged: its first is {next(iter(run), None)!r}, and that of "
            f"qrels is {next(iter(qrels), None)!r}"
        )
    return queries


class _Flat(NamedTuple):
    """A row for each retrieved item, and then for each judged one that was missed."""

    query: NativeArray
    grade: NativeArray
    score: NativeArray


def _flattened(queries: list[Any], qrels: Nested, run: Nested) -> _Flat:
    """No step of Python's is taken for each item, as that would cost more than the metrics."""
    scored, missed, missed_counts = [run[query] for query in queries], list[Any](), []

    def grades_of(query: Any, items: Mapping[Any, float]) -> list[Any]:
        """The grade of each item. The judgments that are left over then join `missed`."""
        unseen = dict(qrels[query])
        grades = list(map(unseen.pop, items, repeat(0.0)))
        missed.extend(unseen.values())
        missed_counts.append(len(unseen))
        return grades

    places = np.arange(len(queries))
    retrieved = _Flat(
        np.repeat(places, list(map(len, scored))),
        # The grades are looked up one query at a time, as this takes them in.
        _as_numbers("qrels", map(grades_of, queries, scored), qrels, queries),
        _as_numbers("run", (items.values() for items in scored), run, queries),
    )
    if len(missed) == sum(len(qrels[query]) for query in queries):
        warn("no retrieved item is judged: do qrels and run spell their ids alike?", UserWarning)
    _order_ties(retrieved, scored)
    return _Flat(
        np.concat([retrieved.query, np.repeat(places, missed_counts)]),
        np.concat([retrieved.grade, _as_numbers("qrels", [missed], qrels, queries)]),
        # To the metrics, -inf means "not retrieved". In a run it is just the lowest score.
        np.concat(
            [np.maximum(retrieved.score, -sys.float_info.max), np.full(len(missed), -math.inf)]
        ),
    )


def _order_ties(rows: _Flat, scored: list[Mapping[Any, float]]) -> None:
    """Put the grades of each tie in the order of their items' falling ids, in place.

    A tie whose grades are all equal needs no order, which spares nearly all the ids a comparison.
    """
    size = len(rows.query)
    order, in_one_query = np.arange(size), rows.query[1:] == rows.query[:-1]
    if (in_one_query & (rows.score[1:] > rows.score[:-1])).any():  # most runs come sorted
        # By score, and then by query with the place as a second key: quicker than `np.lexsort`.
        by_score = np.argsort(rows.score)
        order = by_score[np.sort(rows.query[by_score] * size + order) % size]
    score, grade = rows.score[order], rows.grade[order]
    is_tied = in_one_query & (score[1:] == score[:-1])  # with the row before
    edges = np.flatnonzero(np.concat([[True], ~is_tied, [True]]))  # of the ties
    unequal = np.flatnonzero(is_tied & (grade[1:] != grade[:-1]))
    # The ties that hold unequal grades, each by the place in `edges` at which it stops.
    ties = np.unique(np.searchsorted(edges, unequal, side="right"))
    first_rows = np.searchsorted(rows.query, np.arange(len(scored))).tolist()  # of the queries
    items_of = lru_cache(1)(lambda query: list(scored[query]))
    for start, stop in zip(edges[ties - 1].tolist(), edges[ties].tolist(), strict=True):
        query, places = int(rows.query[start]), order[start:stop].tolist()
        ids = {place: str(items_of(query)[place - first_rows[query]]) for place in places}
        rows.grade[sorted(places)] = rows.grade[sorted(places, key=ids.__getitem__, reverse=True)]


def _as_numbers(
    name: str, parts: Iterable[Iterable[Any]], nested: Nested, queries: list[Any]
) -> NativeArray:
    """The values of all the parts, in float64. A bad one is looked up in `nested`, to name it."""
    try:
        numbers = np.fromiter(chain.from_iterable(parts), np.float64)
        if not np.isnan(numbers).any():
            return numbers
    except (TypeError, ValueError):
        pass
    query, item, value = next(
        (query, item, value)
        for query in queries
        for item, value in nested[query].items()
        if not isinstance(value, Real) or value != value
    )
    raise ValueError(f"{name}[{query!r}][{item!r}] must be a number, not {value!r}")
