"""Curves over all thresholds."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.plan import Context, Plan, Planner
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._intake import options, shapes, values
from xpmetrics._intake.classes import two_classes
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._metrics.ranking import ONE_CLASS
from xpmetrics._statistics.sorted_rows import Curve, SortedRows, repeat_points
from xpmetrics._statistics.sweep import Whole
from xpmetrics._statistics.trials import by_score


class RocCurve(NamedTuple):
    fpr: Array
    tpr: Array
    thresholds: Array


class PrecisionRecallCurve(NamedTuple):
    precision: Array
    recall: Array
    thresholds: Array


class DetCurve(NamedTuple):
    fpr: Array
    fnr: Array
    thresholds: Array


class ThresholdCounts(NamedTuple):
    tns: Array
    fps: Array
    fns: Array
    tps: Array
    thresholds: Array


class Points(NamedTuple):
    """The points of a curve by falling threshold. If `compact`, they are 1-D and distinct."""

    ops: Backend
    compact: bool
    threshold: Array
    tp: Array
    fp: Array

    @classmethod
    def of(cls, ops: Backend, curve: Curve, compact: bool) -> "Points":
        return cls(ops, compact, curve.threshold, curve.tp, curve.fp).only(curve.distinct)

    def only(self, kept: Array) -> "Points":
        ops, arrays = self.ops, self[2:]
        chosen = ops.compress(kept, *arrays) if self.compact else repeat_points(ops, kept, *arrays)
        return Points(ops, self.compact, *chosen)

    def from_origin(self) -> "Points":
        firsts = zip((math.inf, 0.0, 0.0), self[2:], strict=True)
        return Points(self.ops, self.compact, *(self.ops.prepend(*pair) for pair in firsts))

    def without_straights(self) -> "Points":
        """Drop the points that are reached and left by the same step."""
        return self._inner(lambda before, at, after: at - before != after - at, self.tp, self.fp)

    def without_flats(self) -> "Points":
        """Drop the points that have the true positives of both neighbours."""
        return self._inner(lambda before, at, after: before != after, self.tp)

    def _inner(self, bends: Callable[..., Array], *counts: Array) -> "Points":
        if self.tp.shape[0] < 3:
            return self
        kept = reduce(operator.or_, (bends(x[:-2], x[1:-1], x[2:]) for x in counts))
        return self.only(self.ops.prepend(True, self.ops.append(kept, True)))


def whole_curve(samples: Samples) -> Curve:
    trials = by_score(samples)
    return SortedRows(samples.ops, trials).curve(trials)


def require_static_length(rows: Rows, compact: bool) -> None:
    if options.flag("compact", compact) and (rows.batch or rows.ops.traced):
        place = "with batch axes" if rows.batch else "under a JAX trace"
        raise ValueError(f"the length of a curve depends on the data: {place}, pass compact=False")


def curve_planner(pos_label: Any, compact: bool, draw: Callable[[Context, Points], Any]) -> Planner:
    def plan(rows: Rows) -> Plan:
        shapes.require_one_per_row(rows)
        require_static_length(rows, compact)
        reader = Reader(two_classes(rows, pos_label, one_against_rest=True), values.score)

        def formula(ctx: Context, curve: Curve) -> Any:
            return draw(ctx, Points.of(ctx.ops, curve, compact))

        return Plan(reader, (Whole(whole_curve),), formula, ONE_CLASS, ragged=compact)

    return plan


@metric("score", greater_is_better=None)
def roc_curve(
    y_true: Array,
    y_score: Array,
    *,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    drop_intermediate: bool = True,
    compact: bool = True,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> RocCurve:
    """False and true positive rates by falling threshold, from +inf, which accepts nothing.

    Parameters
    ----------
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    drop_intermediate
        Leave out points in the middle of equal steps.
    compact
        False gives a point for every row and one more, so that the length is static, as `jit`
        and batch axes need. Tied and masked rows then repeat a point, and none is dropped.

    Examples
    --------
    >>> xm.roc_curve([0, 1, 1], [0.2, 0.2, 0.8])
    RocCurve(fpr=array([0., 0., 1.]), tpr=array([0. , 0.5, 1. ]), thresholds=array([inf, 0.8, 0.2]))
    """
    thin = options.flag("drop_intermediate", drop_intermediate) and compact

    def draw(ctx: Context, points: Points) -> RocCurve:
        *_, threshold, tp, fp = (points.without_straights() if thin else points).from_origin()
        fpr, tpr = (ctx.ops.divide(count, count[..., -1:]) for count in (fp, tp))
        return RocCurve(fpr, tpr, threshold)

    plan = curve_planner(pos_label, compact, draw)
    return measure(roc_curve, plan, y_true, y_score, sample_weight, where, axis, class_weight)


@metric("score", greater_is_better=None)
def precision_recall_curve(
    y_true: Array,
    y_score: Array,
    *,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    drop_intermediate: bool = False,
    compact: bool = True,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> PrecisionRecallCurve:
    """Precision and recall by rising threshold, and a last point (1, 0) that has no threshold.

    The options are those of `roc_curve`; `drop_intermediate` leaves out points whose recall is
    that of both neighbours. With no positives, recall is 1, with a warning.

    Examples
    --------
    >>> xm.precision_recall_curve([0, 1], [0.2, 0.8]).precision
    array([0.5, 1. , 1. ])
    """
    thin = options.flag("drop_intermediate", drop_intermediate) and compact

    def draw(ctx: Context, points: Points) -> PrecisionRecallCurve:
        threshold, tp, fp = _rising(points.without_flats() if thin else points)
        positives = tp[..., :1]
        ctx.warn(positives == 0, "recall is set to 1, as y_true has no positives")
        recall = ctx.xp.where(positives > 0, ctx.ops.divide(tp, positives), 1.0)
        append = ctx.ops.append
        return PrecisionRecallCurve(append(tp / (tp + fp), 1.0), append(recall, 0.0), threshold)

    plan = curve_planner(pos_label, compact, draw)
    return measure(
        precision_recall_curve, plan, y_true, y_score, sample_weight, where, axis, class_weight
    )


@metric("score", greater_is_better=None)
def det_curve(
    y_true: Array,
    y_score: Array,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    drop_intermediate: bool = False,
    *,
    compact: bool = True,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> DetCurve:
    """False positive and false negative rates by rising threshold.

    The curve runs from the last threshold with no misses to the first with no false positives.
    The options are those of `precision_recall_curve`.

    Examples
    --------
    >>> xm.det_curve([0, 1, 0, 1], [1, 2, 3, 4]).fnr
    array([0. , 0.5, 0.5])
    """
    thin = options.flag("drop_intermediate", drop_intermediate) and compact

    def draw(ctx: Context, points: Points) -> DetCurve:
        xp, points = ctx.xp, points.from_origin()
        points = points.without_flats() if thin else points
        *_, tp, fp = points
        positives, negatives = tp[..., -1:], fp[..., -1:]
        free_hits = xp.max(xp.where(fp == 0, tp, 0.0), axis=-1, keepdims=True)
        full_cost = xp.min(xp.where(tp == positives, fp, math.inf), axis=-1, keepdims=True)
        threshold, tp, fp = _rising(points.only((tp >= free_hits) & (fp <= full_cost)))
        divide = ctx.ops.divide
        return DetCurve(divide(fp, negatives), divide(positives - tp, positives), threshold)

    plan = curve_planner(pos_label, compact, draw)
    return measure(det_curve, plan, y_true, y_score, sample_weight, where, axis, class_weight)


@metric("score", greater_is_better=None)
def confusion_matrix_at_thresholds(
    y_true: Array,
    y_score: Array,
    *,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    compact: bool = True,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> ThresholdCounts:
    """The four cells of the confusion matrix at each distinct score, by falling score.

    The options are those of `roc_curve`.

    Examples
    --------
    >>> xm.confusion_matrix_at_thresholds([0, 1, 1], [0.2, 0.2, 0.8]).tps
    array([1., 2.])
    """

    def draw(ctx: Context, points: Points) -> ThresholdCounts:
        *_, threshold, tp, fp = points
        return ThresholdCounts(fp[..., -1:] - fp, fp, tp[..., -1:] - tp, tp, threshold)

    plan = curve_planner(pos_label, compact, draw)
    return measure(
        confusion_matrix_at_thresholds,
        plan,
        y_true,
        y_score,
        sample_weight,
        where,
        axis,
        class_weight,
    )


def _rising(points: Points) -> list[Array]:
    return [points.ops.xp.flip(array, axis=-1) for array in points[2:]]
