"""Metrics of how each row ranks its own columns."""

import math
from typing import Any

import numpy as np

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.plan import Context, Plan, Planner, mean_of
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._intake import options, shapes, values
from xpmetrics._intake.classes import column_classes, two_classes
from xpmetrics._intake.labels import indicator
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader
from xpmetrics._metrics.ranking import PRECISION_AREA, steps_within_rows
from xpmetrics._statistics.questions import MeanOverPositives
from xpmetrics._statistics.sorted_rows import tie_extents
from xpmetrics._statistics.sums import Largest, Sum, Summed, Term


@metric("score", greater_is_better=True)
def top_k_accuracy_score(
    y_true: Array,
    y_score: Array,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: Array | None = None,
    labels: Any = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The share of rows whose label is among the `k` highest columns; of tied ones, the later win.

    ``normalize=False`` gives their weight instead. With one score per row and ``k=1``,
    scikit-learn's rule holds: positive is above 0.5 if every score lies in [0, 1], else above 0.
    To choose the threshold yourself, use `accuracy_score` of `predict_labels`.

    Examples
    --------
    >>> float(xm.top_k_accuracy_score([0, 2], [[0.3, 0.5, 0.2], [0.3, 0.5, 0.2]], k=2))
    0.5
    """
    k, normalize = options.count("k", k), options.flag("normalize", normalize)

    def plan(rows: Rows) -> Plan:
        if rows.truth_columns is not None:
            shapes.require_one_per_row(rows)
        classes = rows.pred_columns or 2

        def formula(ctx: Context, hits: Summed, *otherwise: Any) -> Array:
            ctx.warn(k >= classes, f"k={k} covers all {classes} classes, so every row is a hit")
            if otherwise:
                hits_at_zero, outside = otherwise
                hits = hits._replace(
                    total=ctx.xp.where(outside > 0, hits_at_zero.total, hits.total)
                )
            return hits.mean(ctx.ops) if normalize else hits.total

        if rows.pred_columns is not None:
            reader = Reader(column_classes(rows, labels, must_be_sorted=True), values.score)
            return Plan(reader, (Sum(_in_top, (k,)),), formula)
        reader = Reader(two_classes(rows, labels=labels, default="greater"), values.score)
        if k > 1:
            return Plan(reader, (Sum(_always),), formula)
        needs = (Sum(_hit_above, (0.5,)), Sum(_hit_above, (0.0,)), Largest(_is_no_probability))
        return Plan(reader, needs, formula)

    return measure(
        top_k_accuracy_score, plan, y_true, y_score, sample_weight, where, axis, class_weight
    )


def _in_top(ops: Backend, truth: Array, pred: Array, k: int) -> Array:
    keys = ops.keys(pred)
    own, later = ops.pick(keys, truth)[..., None], ops.arange(keys.shape[-1]) > truth[..., None]
    return ops.count((keys < own) | ((keys == own) & later)) < k


def _always(ops: Backend, truth: Array, pred: Array) -> Array:
    return truth == truth


def _hit_above(ops: Backend, truth: Array, pred: Array, threshold: float) -> Array:
    return (ops.widen(pred) > threshold) == truth


def _is_no_probability(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.xp.abs(ops.widen(pred) - 0.5) > 0.5


@metric("score", greater_is_better=True)
def dcg_score(
    y_true: Array,
    y_score: Array,
    *,
    k: int | None = None,
    log_base: float = 2,
    sample_weight: Array | None = None,
    ignore_ties: bool = False,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """Discounted cumulative gain: the relevances `y_true` in score order, over log(1 + rank).

    Only the first `k` ranks count. Tied columns share their discounts, unless `ignore_ties`
    lets the later column go first.

    Examples
    --------
    >>> float(xm.dcg_score([[3, 0, 2]], [[0.9, 0.5, 0.1]]))
    4.0
    """
    settings = (
        None if k is None else options.count("k", k),
        options.number("log_base", log_base, 0),
        options.flag("ignore_ties", ignore_ties),
    )
    plan = _over_rows(Reader(values.finite, values.score), _gain, *settings)
    return measure(dcg_score, plan, y_true, y_score, sample_weight, where, axis)


@metric("score", greater_is_better=True)
def ndcg_score(
    y_true: Array,
    y_score: Array,
    *,
    k: int | None = None,
    sample_weight: Array | None = None,
    ignore_ties: bool = False,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """`dcg_score` over that of the best order, row by row. A row with no relevance scores 0.

    Examples
    --------
    >>> float(xm.ndcg_score([[3, 0, 2]], [[0.9, 0.1, 0.5]]))
    1.0
    """
    settings = (
        None if k is None else options.count("k", k),
        options.flag("ignore_ties", ignore_ties),
    )
    reader = Reader(values.Above(0, inclusive=True), values.score)
    plan = _over_rows(reader, _normalised_gain, *settings)
    return measure(ndcg_score, plan, y_true, y_score, sample_weight, where, axis)


def _discounts(count: int, k: int | None, log_base: float) -> Array:
    discounts = math.log(log_base) / np.log(np.arange(count) + 2)
    discounts[count if k is None else k :] = 0
    return discounts


def _gain(
    ops: Backend, truth: Array, pred: Array, k: int | None, log_base: float, ignore_ties: bool
) -> Array:
    xp, count = ops.xp, pred.shape[-1]
    discounts = _discounts(count, k, log_base)
    if ignore_ties:
        order = xp.argsort(xp.flip(ops.keys(pred), axis=-1), axis=-1, stable=True)
        return ops.sum(ops.take(truth, count - 1 - order) * ops.asarray(discounts))
    keys, order = ops.sort_order(ops.keys(pred))
    first, stop = tie_extents(ops, keys)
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


@metric("score", greater_is_better=False)
def coverage_error(
    y_true: Array,
    y_score: Array,
    *,
    sample_weight: Array | None = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """How many columns, on average, score at least as high as a row's lowest true label.

    Examples
    --------
    >>> float(xm.coverage_error([[1, 0, 1]], [[0.9, 0.5, 0.1]]))
    3.0
    """
    plan = _over_rows(Reader(indicator, values.score), _coverage)
    return measure(coverage_error, plan, y_true, y_score, sample_weight, where, axis)


@metric("score", greater_is_better=False)
def label_ranking_loss(
    y_true: Array,
    y_score: Array,
    *,
    sample_weight: Array | None = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The mean share of a row's (true, false) label pairs where the false one scores no lower.

    Examples
    --------
    >>> float(xm.label_ranking_loss([[1, 0, 1]], [[0.9, 0.5, 0.1]]))
    0.5
    """
    plan = _over_rows(Reader(indicator, values.score), _misordered)
    return measure(label_ranking_loss, plan, y_true, y_score, sample_weight, where, axis)


@metric("score", greater_is_better=True)
def label_ranking_average_precision_score(
    y_true: Array,
    y_score: Array,
    *,
    sample_weight: Array | None = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The mean of each row's average precision. A row with no true label scores 1.

    Examples
    --------
    >>> float(xm.label_ranking_average_precision_score([[0, 1]], [[0.9, 0.5]]))
    0.5
    """
    reader = Reader(indicator, values.score)

    def plan(rows: Rows) -> Plan:
        if rows.was_column and rows.truth_columns is None:
            return Plan(reader, (Sum(_always),), mean_of)  # one column cannot be out of order
        return _over_rows(reader, _row_precision)(rows)

    return measure(
        label_ranking_average_precision_score, plan, y_true, y_score, sample_weight, where, axis
    )


def _coverage(ops: Backend, truth: Array, pred: Array) -> Array:
    steps = steps_within_rows(ops, truth, pred)
    return ops.xp.max(ops.xp.where(steps.gain > 0, steps.tp + steps.fp, 0.0), axis=-1)


def _misordered(ops: Backend, truth: Array, pred: Array) -> Array:
    loss = MeanOverPositives(lambda steps: steps.fpr).answer(steps_within_rows(ops, truth, pred))
    return ops.xp.where(loss == loss, loss, 0.0)


def _row_precision(ops: Backend, truth: Array, pred: Array) -> Array:
    precision = PRECISION_AREA.answer(steps_within_rows(ops, truth, pred))
    return ops.xp.where(precision == precision, precision, 1.0)


def _over_rows(reader: Reader, term: Term, *settings: Any) -> Planner:
    def plan(rows: Rows) -> Plan:
        shapes.require_columns(rows)
        return Plan(reader, (Sum(term, settings),), mean_of)

    return plan
