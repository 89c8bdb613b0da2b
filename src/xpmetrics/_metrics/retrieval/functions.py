"""Metrics of a ranking for each query."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias

from xpmetrics._engine.call import measure
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import ZERO_TO_ONE
from xpmetrics._intake import limits, options
from xpmetrics._metrics.retrieval import rank_formulas
from xpmetrics._metrics.retrieval.measures import Measure, Worth
from xpmetrics._metrics.retrieval.queries import QueryPlanner
from xpmetrics._metrics.retrieval.rank_formulas import Cutoff, RankFormula
from xpmetrics._statistics.rankings import TieRule
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray, Shaped

Cutoffs: TypeAlias = int | Sequence[int] | Shaped
CutoffsOrAll: TypeAlias = Cutoffs | Sequence[int | None] | None


def precision_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: Cutoffs,
    query: ArrayLike | None = None,
    num_queries: int | None = None,
    ties: TieRule = "mean",
    min_grade: float | None = None,
    no_relevant: Literal["zero", "skip"] = "zero",
    per_query: bool = False,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of the first k ranks that hold a relevant item, over the queries.

    ::

        mean(relevant among the first k / k)

    Parameters
    ----------
    y_true
        The grade of each item: of shape ``(queries, items)``, or flat with `query`.
    y_score
        A score per item; a high one ranks first. An item at -inf was not retrieved.
    k
        A number of ranks, or a sequence of those.
    query
        For flat rows: a string or an integer for each, in any order.
    num_queries
        Says that the ids are 0..q-1, as a trace needs.
    ties
        ``"mean"`` over all their orders, ``"worst"`` or ``"best"`` by grade, or ``"first"`` to
        keep the order of the input.
    min_grade
        The least grade that is relevant. Without it, that is 1, and the grades must be whole.
    no_relevant
        A query with no relevant item counts as ``"zero"``, or is left out with ``"skip"``.
    per_query
        Give each query's value, by sorted id. One that is skipped or masked is NaN.
    sample_weight
        A weight per query. In flat rows it is the same throughout one.
    where
        A mask of the items.
    ignore_index
        A grade that masks its item.
    axis
        That of the queries, or of the flat rows. Axes before it are a batch.

    Returns
    -------
    array
        Of shape ``batch``, or with `per_query`, ``(*batch, queries)``.
        A sequence `k` adds a last axis.

    References
    ----------
    McSherry and Najork (2008), for ties. doi:10.1007/978-3-540-78646-7_38

    Examples
    --------
    >>> float(xm.precision_at_k([[1, 0, 1], [0, 1, 0]], [[3, 2, 1], [3, 2, 1]], k=2))
    0.5
    """
    return measure(precision_at_k, locals())


def recall_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: Cutoffs,
    query: ArrayLike | None = None,
    num_queries: int | None = None,
    ties: TieRule = "mean",
    min_grade: float | None = None,
    no_relevant: Literal["zero", "skip"] = "zero",
    per_query: bool = False,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of a query's relevant items that rank among the first k, over the queries.

    ::

        mean(relevant among the first k / relevant)

    Parameters
    ----------
    y_true
        The grade of each item: of shape ``(queries, items)``, or flat with `query`.
    y_score
        A score per item; a high one ranks first. An item at -inf was not retrieved.
    k
        A number of ranks, or a sequence of those.
    query
        For flat rows: a string or an integer for each, in any order.
    num_queries
        Says that the ids are 0..q-1, as a trace needs.
    ties
        ``"mean"`` over all their orders, ``"worst"`` or ``"best"`` by grade, or ``"first"`` to
        keep the order of the input.
    min_grade
        The least grade that is relevant. Without it, that is 1, and the grades must be whole.
    no_relevant
        A query with no relevant item counts as ``"zero"``, or is left out with ``"skip"``.
    per_query
        Give each query's value, by sorted id. One that is skipped or masked is NaN.
    sample_weight
        A weight per query. In flat rows it is the same throughout one.
    where
        A mask of the items.
    ignore_index
        A grade that masks its item.
    axis
        That of the queries, or of the flat rows. Axes before it are a batch.

    Returns
    -------
    array
        Of shape ``batch``, or with `per_query`, ``(*batch, queries)``.
        A sequence `k` adds a last axis.

    References
    ----------
    McSherry and Najork (2008), for ties. doi:10.1007/978-3-540-78646-7_38

    Examples
    --------
    >>> float(xm.recall_at_k([[1, 0, 1], [0, 1, 0]], [[3, 2, 1], [3, 2, 1]], k=2))
    0.75
    """
    return measure(recall_at_k, locals())


def hit_rate_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: Cutoffs,
    query: ArrayLike | None = None,
    num_queries: int | None = None,
    ties: TieRule = "mean",
    min_grade: float | None = None,
    no_relevant: Literal["zero", "skip"] = "zero",
    per_query: bool = False,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of queries with a relevant item among the first k: CMC, or rank-k accuracy.

    ::

        mean(relevant among the first k > 0)

    Parameters
    ----------
    y_true
        The grade of each item: of shape ``(queries, items)``, or flat with `query`.
    y_score
        A score per item; a high one ranks first. An item at -inf was not retrieved.
    k
        A number of ranks, or a sequence of those.
    query
        For flat rows: a string or an integer for each, in any order.
    num_queries
        Says that the ids are 0..q-1, as a trace needs.
    ties
        ``"mean"`` over all their orders, ``"worst"`` or ``"best"`` by grade, or ``"first"`` to
        keep the order of the input.
    min_grade
        The least grade that is relevant. Without it, that is 1, and the grades must be whole.
    no_relevant
        A query with no relevant item counts as ``"zero"``, or is left out with ``"skip"``.
    per_query
        Give each query's value, by sorted id. One that is skipped or masked is NaN.
    sample_weight
        A weight per query. In flat rows it is the same throughout one.
    where
        A mask of the items.
    ignore_index
        A grade that masks its item.
    axis
        That of the queries, or of the flat rows. Axes before it are a batch.

    Returns
    -------
    array
        Of shape ``batch``, or with `per_query`, ``(*batch, queries)``.
        A sequence `k` adds a last axis.

    References
    ----------
    McSherry and Najork (2008), for ties. doi:10.1007/978-3-540-78646-7_38

    Examples
    --------
    >>> float(xm.hit_rate_at_k([[1, 0, 1], [0, 1, 0]], [[3, 2, 1], [3, 2, 1]], k=1))
    0.5
    """
    return measure(hit_rate_at_k, locals())


def r_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    query: ArrayLike | None = None,
    num_queries: int | None = None,
    ties: TieRule = "mean",
    min_grade: float | None = None,
    no_relevant: Literal["zero", "skip"] = "zero",
    per_query: bool = False,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The precision at R, where a query has R relevant items, over the queries.

    ::

        mean(relevant among the first R / R)

    Parameters
    ----------
    y_true
        The grade of each item: of shape ``(queries, items)``, or flat with `query`.
    y_score
        A score per item; a high one ranks first. An item at -inf was not retrieved.
    query
        For flat rows: a string or an integer for each, in any order.
    num_queries
        Says that the ids are 0..q-1, as a trace needs.
    ties
        ``"mean"`` over all their orders, ``"worst"`` or ``"best"`` by grade, or ``"first"`` to
        keep the order of the input.
    min_grade
        The least grade that is relevant. Without it, that is 1, and the grades must be whole.
    no_relevant
        A query with no relevant item counts as ``"zero"``, or is left out with ``"skip"``.
    per_query
        Give each query's value, by sorted id. One that is skipped or masked is NaN.
    sample_weight
        A weight per query. In flat rows it is the same throughout one.
    where
        A mask of the items.
    ignore_index
        A grade that masks its item.
    axis
        That of the queries, or of the flat rows. Axes before it are a batch.

    Returns
    -------
    array
        Of shape ``batch``, or with `per_query`, ``(*batch, queries)``.

    References
    ----------
    McSherry and Najork (2008), for ties. doi:10.1007/978-3-540-78646-7_38

    Examples
    --------
    >>> float(xm.r_precision([[1, 0, 1], [0, 1, 0]], [[3, 2, 1], [3, 2, 1]]))
    0.25
    """
    return measure(r_precision, locals())


def reciprocal_rank(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: CutoffsOrAll = None,
    query: ArrayLike | None = None,
    num_queries: int | None = None,
    ties: TieRule = "mean",
    min_grade: float | None = None,
    no_relevant: Literal["zero", "skip"] = "zero",
    per_query: bool = False,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mean reciprocal rank (MRR) of the first relevant item, which is 0 past k.

    ::

        mean(1 / first relevant rank)

    Parameters
    ----------
    y_true
        The grade of each item: of shape ``(queries, items)``, or flat with `query`.
    y_score
        A score per item; a high one ranks first. An item at -inf was not retrieved.
    k
        A number of ranks, None for all, or a sequence of those.
    query
        For flat rows: a string or an integer for each, in any order.
    num_queries
        Says that the ids are 0..q-1, as a trace needs.
    ties
        ``"mean"`` over all their orders, ``"worst"`` or ``"best"`` by grade, or ``"first"`` to
        keep the order of the input.
    min_grade
        The least grade that is relevant. Without it, that is 1, and the grades must be whole.
    no_relevant
        A query with no relevant item counts as ``"zero"``, or is left out with ``"skip"``.
    per_query
        Give each query's value, by sorted id. One that is skipped or masked is NaN.
    sample_weight
        A weight per query. In flat rows it is the same throughout one.
    where
        A mask of the items.
    ignore_index
        A grade that masks its item.
    axis
        That of the queries, or of the flat rows. Axes before it are a batch.

    Returns
    -------
    array
        Of shape ``batch``, or with `per_query`, ``(*batch, queries)``.
        A sequence `k` adds a last axis.

    References
    ----------
    McSherry and Najork (2008), for ties. doi:10.1007/978-3-540-78646-7_38

    Examples
    --------
    >>> float(xm.reciprocal_rank([[1, 0, 1], [0, 1, 0]], [[3, 2, 1], [3, 2, 1]]))
    0.75
    """
    return measure(reciprocal_rank, locals())


def average_precision_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: CutoffsOrAll | Literal["R"] | Sequence[int | str | None] = None,
    query: ArrayLike | None = None,
    num_queries: int | None = None,
    ties: TieRule = "mean",
    min_grade: float | None = None,
    no_relevant: Literal["zero", "skip"] = "zero",
    per_query: bool = False,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mean average precision (MAP), as trec_eval has it.

    ::

        mean(sum(precision at each relevant rank up to k) / relevant)

    Parameters
    ----------
    y_true
        The grade of each item: of shape ``(queries, items)``, or flat with `query`.
    y_score
        A score per item; a high one ranks first. An item at -inf was not retrieved.
    k
        A number of ranks, None for all, ``"R"`` for each query's number of relevant items (MAP@R),
        or a sequence of those.
    query
        For flat rows: a string or an integer for each, in any order.
    num_queries
        Says that the ids are 0..q-1, as a trace needs.
    ties
        ``"mean"`` over all their orders, ``"worst"`` or ``"best"`` by grade, or ``"first"`` to
        keep the order of the input.
    min_grade
        The least grade that is relevant. Without it, that is 1, and the grades must be whole.
    no_relevant
        A query with no relevant item counts as ``"zero"``, or is left out with ``"skip"``.
    per_query
        Give each query's value, by sorted id. One that is skipped or masked is NaN.
    sample_weight
        A weight per query. In flat rows it is the same throughout one.
    where
        A mask of the items.
    ignore_index
        A grade that masks its item.
    axis
        That of the queries, or of the flat rows. Axes before it are a batch.

    Returns
    -------
    array
        Of shape ``batch``, or with `per_query`, ``(*batch, queries)``.
        A sequence `k` adds a last axis.

    References
    ----------
    McSherry and Najork (2008), for ties. doi:10.1007/978-3-540-78646-7_38

    Examples
    --------
    >>> float(xm.average_precision_at_k([[1, 0, 1], [0, 1, 0]], [[3, 2, 1], [3, 2, 1]], k=2))
    0.5
    """
    return measure(average_precision_at_k, locals())


def ndcg_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: CutoffsOrAll = None,
    query: ArrayLike | None = None,
    num_queries: int | None = None,
    ties: TieRule = "mean",
    gain: Literal["linear", "exponential"] = "linear",
    no_relevant: Literal["zero", "skip"] = "zero",
    per_query: bool = False,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The normalised discounted cumulative gain, over the queries.

    ::

        mean(DCG / DCG of the ideal order),  DCG = sum(gain / log2(rank + 1)) up to rank k

    Parameters
    ----------
    y_true
        The grade of each item: of shape ``(queries, items)``, or flat with `query`.
    y_score
        A score per item; a high one ranks first. An item at -inf was not retrieved.
    k
        A number of ranks, None for all, or a sequence of those.
    query
        For flat rows: a string or an integer for each, in any order.
    num_queries
        Says that the ids are 0..q-1, as a trace needs.
    ties
        ``"mean"`` over all their orders, ``"worst"`` or ``"best"`` by grade, or ``"first"`` to
        keep the order of the input.
    gain
        Of a grade g: ``"linear"`` is g, and ``"exponential"`` 2^g - 1. A negative grade gains 0.
    no_relevant
        A query with no relevant item counts as ``"zero"``, or is left out with ``"skip"``.
    per_query
        Give each query's value, by sorted id. One that is skipped or masked is NaN.
    sample_weight
        A weight per query. In flat rows it is the same throughout one.
    where
        A mask of the items.
    ignore_index
        A grade that masks its item.
    axis
        That of the queries, or of the flat rows. Axes before it are a batch.

    Returns
    -------
    array
        Of shape ``batch``, or with `per_query`, ``(*batch, queries)``.
        A sequence `k` adds a last axis.

    References
    ----------
    Järvelin and Kekäläinen (2002), Cumulated gain-based evaluation of IR techniques.
    doi:10.1145/582415.582418

    McSherry and Najork (2008), for ties. doi:10.1007/978-3-540-78646-7_38

    Examples
    --------
    >>> float(xm.ndcg_at_k([[1, 0, 1], [0, 1, 0]], [[3, 2, 1], [3, 2, 1]], k=1))
    0.5
    """
    return measure(ndcg_at_k, locals())


def _planner(
    formula: RankFormula,
    words: tuple[Cutoff, ...],
    worth: Worth,
    k: Any,
    num_queries: int | None,
    ties: TieRule,
    no_relevant: str,
    per_query: bool,
    whole_grades: bool = False,
) -> QueryPlanner:
    """Check the options that the retrieval metrics share, and return their planner.

    `words` are the values of k that the metric accepts beside numbers: None for all the ranks, and
    "R" for as many as the query has relevant items.
    """
    options.one_of("ties", ties, "mean", "worst", "best", "first")
    options.one_of("no_relevant", no_relevant, "zero", "skip")
    if num_queries is not None:
        num_queries = options.count("num_queries", num_queries, most=limits.GROUPS)
    several = isinstance(k, list | tuple | range) or len(getattr(k, "shape", ())) > 0
    if several and not isinstance(k, range):
        k = options.sequence("k", k)
    if several:
        options.count("the length of k", len(k), most=limits.CUTOFFS)
    cutoffs = tuple(
        x if isinstance(x, str | None) and x in words else options.count("k", x, most=limits.RANK)
        for x in (k if several else [k])
    )
    chosen = Measure(formula, cutoffs, several, ties, worth, whole_grades)
    return QueryPlanner(
        chosen,
        num_queries,
        per_query=options.flag("per_query", per_query),
        skips=no_relevant == "skip",
    )


def _by_relevance(
    formula: RankFormula, words: tuple[Cutoff, ...], min_grade: float | None, **others: Any
) -> QueryPlanner:
    least = 1.0 if min_grade is None else options.number("min_grade", min_grade)
    return _planner(formula, words, least, whole_grades=min_grade is None, **others)


def _by_gain(gain: Literal["linear", "exponential"], **others: Any) -> QueryPlanner:
    options.one_of("gain", gain, "linear", "exponential")
    return _planner(rank_formulas.ndcg, (None,), gain, **others)


_PLANS: dict[Callable[..., Any], Callable[..., QueryPlanner]] = {
    precision_at_k: partial(_by_relevance, rank_formulas.precision, ()),
    recall_at_k: partial(_by_relevance, rank_formulas.recall, ()),
    hit_rate_at_k: partial(_by_relevance, rank_formulas.hit_rate, ()),
    r_precision: partial(_by_relevance, rank_formulas.recall, ("R",), k="R"),
    reciprocal_rank: partial(_by_relevance, rank_formulas.reciprocal_rank, (None,)),
    average_precision_at_k: partial(_by_relevance, rank_formulas.average_precision, (None, "R")),
    ndcg_at_k: partial(_by_gain),
}
for _function, _plan in _PLANS.items():
    planner_of(
        _function,
        "score",
        greater_is_better=True,
        range=ZERO_TO_ONE,
        columns=("query",),
        by_query=True,
    )(_plan)
