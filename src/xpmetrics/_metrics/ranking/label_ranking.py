"""Metrics of how each row ranks its own columns."""

import math
from typing import Any

import numpy as np

from xpmetrics._backend import Array, Backend, NativeArray
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import NOT_NEGATIVE, ZERO_TO_ONE, Plan, Planner
from xpmetrics._intake import decoders, options, outline
from xpmetrics._intake.classes import column_classes, two_classes
from xpmetrics._intake.outline import Meaning, Outline, meaning_of
from xpmetrics._intake.samples import Reader
from xpmetrics._metrics.families import MULTILABEL_SCORES, of_means
from xpmetrics._metrics.ranking.areas import PRECISION_AREA, steps_within_rows
from xpmetrics._statistics.questions import MeanOverPositives
from xpmetrics._statistics.sums import Largest, Sum, SumOverKeptCells, Term, WeightedSum
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray


def top_k_accuracy_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of rows whose label is among the `k` highest columns; of tied ones, the later win.

    ::

        mean(rank of the true column <= k)

    Parameters
    ----------
    y_true
        A label per row.
    y_score
        A column per class. With one score per row and ``k=1``, scikit-learn's rule holds: positive
        is above 0.5 if every score lies in [0, 1], else above 0. To choose the threshold yourself,
        use `accuracy_score` of `predict_labels`.
    k
        How many of the highest columns count.
    normalize
        False gives the weighted sum instead of the mean.
    labels
        The labels of the columns, in sorted order, if they are not 0..k-1.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Russakovsky et al. (2015), ImageNet large scale visual recognition challenge. arXiv:1409.0575

    Examples
    --------
    >>> float(xm.top_k_accuracy_score([0, 2], [[0.3, 0.5, 0.2], [0.3, 0.5, 0.2]], k=2))
    0.5
    """
    return measure(top_k_accuracy_score, locals())


@planner_of(top_k_accuracy_score, "score", greater_is_better=True, range=ZERO_TO_ONE)
def _plan_top_k_accuracy(k: int, normalize: bool, labels: Any, from_logits: bool) -> Planner:
    k, normalize = options.count("k", k), options.flag("normalize", normalize)

    def plan(rows: Outline) -> Plan:
        if rows.truth_columns is not None:
            outline.require_one_per_row(rows)
        classes, within = rows.pred_columns or 2, None if normalize else NOT_NEGATIVE

        def formula(ctx: Context, hits: WeightedSum, *otherwise: Any) -> Array:
            ctx.warn(k >= classes, f"k={k} covers all {classes} classes, so every row is a hit")
            if otherwise:
                hits_at_zero, outside = otherwise
                hits = hits._replace(
                    total=ctx.xp.where(outside > 0, hits_at_zero.total, hits.total)
                )
            return hits.mean(ctx.ops) if normalize else hits.total

        if meaning_of(rows, "score", each_class=True) is Meaning.CLASSES:
            reader = Reader(column_classes(rows, labels, must_be_sorted=True), decoders.score)
            return Plan(reader, (Sum(_in_top, (min(k, classes),)),), formula, range=within)
        reader = Reader(two_classes(rows, labels=labels, default="greater"), decoders.score)
        if k > 1 or from_logits:
            hits = Sum(_always) if k > 1 else Sum(_hit_above, (0.0,))
            return Plan(reader, (hits,), formula, range=within)
        # As in scikit-learn, the threshold is 0.5 if all the scores lie in [0, 1], and otherwise 0.
        # That is known only after the last row, so the hits are counted both ways.
        statistics = (Sum(_hit_above, (0.5,)), Sum(_hit_above, (0.0,)), Largest(_is_no_probability))
        return Plan(reader, statistics, formula, range=within)

    return plan


def _in_top(ops: Backend, truth: Array, pred: Array, k: int) -> Array:
    """Flag the rows where fewer than `k` columns beat the label's own. In a tie, the later wins."""
    keys = ops.keys(pred)
    own, later = ops.pick(keys, truth)[..., None], ops.arange(keys.shape[-1]) > truth[..., None]
    return ops.count((keys < own) | ((keys == own) & later)) < k


def _always(ops: Backend, truth: Array, pred: Array) -> Array:
    return truth == truth


def _hit_above(ops: Backend, truth: Array, pred: Array, threshold: float) -> Array:
    return (ops.widen(pred) > threshold) == truth


def _is_no_probability(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.xp.abs(ops.widen(pred) - 0.5) > 0.5


def dcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    log_base: float = 2,
    sample_weight: ArrayLike | None = None,
    ignore_ties: bool = False,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """Discounted cumulative gain: relevance in the order of the scores, worth less further down.

    ::

        mean over rows of sum(relevance / log(1 + rank, log_base)), for ranks 1..k

    Parameters
    ----------
    y_true
        The relevance of each item, with a row per query and a column per item.
    y_score
        A score for each of those cells.
    k
        Only the first k ranks count; None takes all.
    log_base
        Of the discount.
    ignore_ties
        Let the later of tied columns go first. By default they share their discounts.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Järvelin and Kekäläinen (2002), Cumulated gain-based evaluation of IR techniques.
    doi:10.1145/582415.582418

    McSherry and Najork (2008), for ties. doi:10.1007/978-3-540-78646-7_38

    Examples
    --------
    >>> float(xm.dcg_score([[3, 0, 2]], [[0.9, 0.5, 0.1]]))
    4.0
    """
    return measure(dcg_score, locals())


@planner_of(dcg_score, "score", greater_is_better=True, masks_cells=True)
def _plan_dcg(k: int | None, log_base: float, ignore_ties: bool) -> Planner:
    settings = (
        None if k is None else options.count("k", k),
        options.number("log_base", log_base, 0),
        options.flag("ignore_ties", ignore_ties),
    )
    return _over_rows(Reader(decoders.finite, decoders.score, by_cell=True), _gain, *settings)


def ndcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    sample_weight: ArrayLike | None = None,
    ignore_ties: bool = False,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """`dcg_score` over that of the best order, row by row. A row with no relevance scores 0.

    ::

        mean over rows of dcg(y_true, y_score) / dcg(y_true, y_true)

    Parameters
    ----------
    y_true
        The relevance of each item, with a row per query and a column per item.
    y_score
        A score for each of those cells.
    k
        Only the first k ranks count; None takes all.
    ignore_ties
        Let the later of tied columns go first. By default they share their discounts.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Järvelin and Kekäläinen (2002), Cumulated gain-based evaluation of IR techniques.
    doi:10.1145/582415.582418

    McSherry and Najork (2008), for ties. doi:10.1007/978-3-540-78646-7_38

    Examples
    --------
    >>> float(xm.ndcg_score([[3, 0, 2]], [[0.9, 0.1, 0.5]]))
    1.0
    """
    return measure(ndcg_score, locals())


@planner_of(ndcg_score, "score", greater_is_better=True, masks_cells=True, range=ZERO_TO_ONE)
def _plan_ndcg(k: int | None, ignore_ties: bool) -> Planner:
    settings = (
        None if k is None else options.count("k", k),
        options.flag("ignore_ties", ignore_ties),
    )
    reader = Reader(decoders.Above(0, inclusive=True), decoders.score, by_cell=True)
    return _over_rows(reader, _normalised_gain, *settings)


def _discounts(count: int, k: int | None, log_base: float) -> NativeArray:
    """Return 1 / log(rank + 1) for the ranks 1 to `count`, on the host. It is 0 past rank `k`."""
    discounts = math.log(log_base) / np.log(np.arange(count) + 2)
    discounts[count if k is None else k :] = 0
    return discounts


def _gain(
    ops: Backend, truth: Array, pred: Array, k: int | None, log_base: float, ignore_ties: bool
) -> Array:
    """Return the DCG of each row, from relevances and scores of `(..., rows, columns)`."""
    xp, count = ops.xp, pred.shape[-1]
    discounts = _discounts(count, k, log_base)
    if ignore_ties:
        # A stable sort of the reversed row puts the later of two tied columns first.
        order = xp.argsort(xp.flip(ops.keys(pred), axis=-1), axis=-1, stable=True)
        return ops.sum(ops.take(truth, count - 1 - order) * ops.asarray(discounts))
    keys, order = ops.sort_order(ops.keys(pred))
    first, stop = ops.tie_extents(keys)
    # Tied columns share the mean discount of their ranks, which is a difference of running sums.
    summed = ops.asarray(np.cumulative_sum(discounts, include_initial=True))
    shared = (ops.take(summed, stop) - ops.take(summed, first)) / ops.widen(stop - first)
    return ops.sum(
        ops.take(truth, order) * xp.where(stop - first > 1, shared, ops.asarray(discounts))
    )


def _normalised_gain(
    ops: Backend, truth: Array, pred: Array, k: int | None, ignore_ties: bool
) -> Array:
    falling = ops.scores(ops.sort(ops.keys(truth)), truth.dtype)
    best = ops.sum(falling * ops.asarray(_discounts(pred.shape[-1], k, 2)))
    return ops.divide(_gain(ops, truth, pred, k, 2, ignore_ties), ops.xp.where(best > 0, best, 1.0))


def coverage_error(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """How many columns, on average, score at least as high as a row's lowest true label.

    ::

        mean over rows of sum(y_score >= min(y_score[y_true == 1]))

    Parameters
    ----------
    y_true
        A 0/1 column per label.
    y_score
        A score for each of those cells.
    from_logits, sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Tsoumakas, Katakis and Vlahavas (2010), Mining multi-label data.
    doi:10.1007/978-0-387-09823-4_34

    Examples
    --------
    >>> float(xm.coverage_error([[1, 0, 1]], [[0.9, 0.5, 0.1]]))
    3.0
    """
    return measure(coverage_error, locals())


@planner_of(coverage_error, "score", greater_is_better=False, masks_cells=True, range=NOT_NEGATIVE)
def _plan_coverage_error() -> Planner:
    def plan(rows: Outline) -> Plan:
        within = (0.0, float(outline.require_columns(rows)))
        return _over_rows(MULTILABEL_SCORES, _coverage)(rows)._replace(range=within)

    return plan


def label_ranking_loss(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mean share of a row's (true, false) label pairs where the false one scores no lower.

    ::

        mean over rows, and over pairs within each, of (false score >= true score)

    Parameters
    ----------
    y_true
        A 0/1 column per label.
    y_score
        A score for each of those cells.
    from_logits, sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Tsoumakas, Katakis and Vlahavas (2010), Mining multi-label data.
    doi:10.1007/978-0-387-09823-4_34

    Examples
    --------
    >>> float(xm.label_ranking_loss([[1, 0, 1]], [[0.9, 0.5, 0.1]]))
    0.5
    """
    return measure(label_ranking_loss, locals())


@planner_of(
    label_ranking_loss, "score", greater_is_better=False, masks_cells=True, range=ZERO_TO_ONE
)
def _plan_label_ranking_loss() -> Planner:
    def plan(rows: Outline) -> Plan:
        outline.require_columns(rows)
        return of_means(MULTILABEL_SCORES, [SumOverKeptCells(_misordered)])

    return plan


def label_ranking_average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mean of each row's average precision. A row with no true label scores 1.

    ::

        mean over rows, and over true labels within each, of the precision at its score

    Parameters
    ----------
    y_true
        A 0/1 column per label.
    y_score
        A score for each of those cells.
    from_logits, sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Tsoumakas, Katakis and Vlahavas (2010), Mining multi-label data.
    doi:10.1007/978-0-387-09823-4_34

    Examples
    --------
    >>> float(xm.label_ranking_average_precision_score([[0, 1]], [[0.9, 0.5]]))
    0.5
    """
    return measure(label_ranking_average_precision_score, locals())


@planner_of(
    label_ranking_average_precision_score,
    "score",
    greater_is_better=True,
    masks_cells=True,
    range=ZERO_TO_ONE,
)
def _plan_label_ranking_average_precision() -> Planner:
    def plan(rows: Outline) -> Plan:
        if rows.was_column and rows.truth_columns is None:
            return of_means(MULTILABEL_SCORES, [Sum(_always)])  # one column is in order
        return _over_rows(MULTILABEL_SCORES, _row_precision)(rows)

    return plan


def _coverage(ops: Backend, truth: Array, pred: Array) -> Array:
    """Return how many columns score at least as high as each row's lowest true label."""
    steps = steps_within_rows(ops, truth, pred)
    return ops.xp.max(ops.xp.where(steps.tp_added > 0, steps.tp + steps.fp, 0.0), axis=-1)


def _misordered(ops: Backend, truth: Array, pred: Array, kept: Array | None) -> Array:
    """Return the share of each row's (true, false) pairs where the false label scores no lower.

    That is the mean FPR at the true labels. It is 0 for a row with no such pair.
    """
    within_rows = steps_within_rows(ops, truth, pred, kept)
    loss = MeanOverPositives(lambda steps: steps.fpr).answer(within_rows)
    return ops.xp.where(loss == loss, loss, 0.0)


def _row_precision(ops: Backend, truth: Array, pred: Array) -> Array:
    precision = PRECISION_AREA.answer(steps_within_rows(ops, truth, pred))
    return ops.xp.where(precision == precision, precision, 1.0)


def _over_rows(reader: Reader, term: Term, *settings: Any) -> Planner:
    """Return a planner for the mean of `term(ops, truth, score, *settings)` over the rows."""

    def plan(rows: Outline) -> Plan:
        outline.require_columns(rows)
        return of_means(reader, [SumOverKeptCells(_with_masked_last, (term, *settings))])

    return plan


def _with_masked_last(
    ops: Backend, truth: Array, score: Array, kept: Array | None, term: Term, *settings: Any
) -> Array:
    """Apply the term with the masked cells ranked last.

    A masked cell is not relevant, so once it ranks after every other it changes no term.
    """
    if kept is not None:
        xp, score = ops.xp, ops.in_one_type([score, ops.full((), 0.0)])[0]
        # A real score of -inf is raised a little, so that it does not tie with the masked cells.
        score = xp.where(score == -math.inf, -float(np.finfo(np.float64).max), score)
        truth, score = xp.broadcast_arrays(truth, xp.where(kept, score, -math.inf))
    return term(ops, truth, score, *settings)
