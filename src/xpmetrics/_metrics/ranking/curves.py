"""Curves over all thresholds."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, named_result
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import options
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.samples import Samples
from xpmetrics._metrics.families import ONE_CLASS, detection_reader
from xpmetrics._statistics.base import FromAllRows
from xpmetrics._statistics.sorted_rows import Curve, SortedRows, repeat_points
from xpmetrics._statistics.sweep import by_score
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray


@named_result
class RocCurve(NamedTuple):
    """The points of `roc_curve`."""

    fpr: ResultArray
    tpr: ResultArray
    thresholds: ResultArray


@named_result
class PrecisionRecallCurve(NamedTuple):
    """The points of `precision_recall_curve`."""

    precision: ResultArray
    recall: ResultArray
    thresholds: ResultArray


@named_result
class DetCurve(NamedTuple):
    """The points of `det_curve`."""

    fpr: ResultArray
    fnr: ResultArray
    thresholds: ResultArray


@named_result
class ThresholdCounts(NamedTuple):
    """The four counts at each threshold, from `confusion_matrix_at_thresholds`."""

    tns: ResultArray
    fps: ResultArray
    fns: ResultArray
    tps: ResultArray
    thresholds: ResultArray


class CurvePoints(NamedTuple):
    """The points of a curve by falling threshold, along the last axis.

    If `compact`, the arrays are 1-D and each point is there once. Otherwise their length does not
    depend on the data, and a point that is dropped is replaced by a repeat of another.
    """

    ops: Backend
    compact: bool
    threshold: Array
    tp: Array
    fp: Array

    @classmethod
    def of(cls, ops: Backend, curve: Curve, compact: bool) -> "CurvePoints":
        return cls(ops, compact, curve.threshold, curve.tp, curve.fp).only(curve.distinct)

    def only(self, kept: Array) -> "CurvePoints":
        """Drop the points that are not `kept`."""
        ops, arrays = self.ops, self[2:]
        chosen = ops.compress(kept, *arrays) if self.compact else repeat_points(ops, kept, *arrays)
        return CurvePoints(ops, self.compact, *chosen)

    def from_origin(self) -> "CurvePoints":
        """Put first the point at a threshold of +inf, which accepts nothing."""
        firsts = zip((math.inf, 0.0, 0.0), self[2:], strict=True)
        return CurvePoints(self.ops, self.compact, *(self.ops.prepend(*pair) for pair in firsts))

    def without_straights(self) -> "CurvePoints":
        """Drop the points that are reached and left by the same step."""
        return self._inner(lambda before, at, after: at - before != after - at, self.tp, self.fp)

    def without_flats(self) -> "CurvePoints":
        """Drop the points that have the true positives of both neighbours."""
        return self._inner(lambda before, at, after: before != after, self.tp)

    def _inner(self, bends: Callable[..., Array], *counts: Array) -> "CurvePoints":
        """Keep both ends, and each point where `bends(before, at, after)` holds for some count."""
        if self.tp.shape[0] < 3:
            return self
        kept = reduce(operator.or_, (bends(x[:-2], x[1:-1], x[2:]) for x in counts))
        return self.only(self.ops.prepend(True, self.ops.append(kept, True)))


def whole_curve(samples: Samples) -> Curve:
    problems = by_score(samples)
    return SortedRows(samples.ops, problems).curve(problems)


def require_static_length(rows: Outline, compact: bool) -> None:
    """Refuse `compact=True` with batch axes or under a trace, where lengths must be fixed."""
    if options.flag("compact", compact):
        advice = "the length of a curve depends on the data: {}, pass compact=False"
        if rows.batch:
            raise ValueError(advice.format("with batch axes"))
        if rows.is_traced:
            raise ValueError(advice.format("under a JAX trace"))


def curve_planner(
    pos_label: Any, compact: bool, draw: Callable[[Context, CurvePoints], Any]
) -> Planner:
    """Return a planner whose result is `draw(ctx, points)` of the whole curve."""

    def plan(rows: Outline) -> Plan:
        reader = detection_reader(rows, pos_label)
        require_static_length(rows, compact)

        def formula(ctx: Context, curve: Curve) -> Any:
            return draw(ctx, CurvePoints.of(ctx.ops, curve, compact))

        return Plan(reader, (FromAllRows(whole_curve),), formula, ONE_CLASS, ragged=compact)

    return plan


def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
    compact: bool = True,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> RocCurve:
    """False and true positive rates by falling threshold, from +inf, which accepts nothing.

    ::

        fpr = fp / (fp + tn)
        tpr = tp / (tp + fn)

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    drop_intermediate
        Leave out points in the middle of equal steps.
    compact
        False gives a point for every row and one more, so that the length is static, as `jit` and
        batch axes need. Tied and masked rows then repeat a point, and none is dropped.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    RocCurve
        ``fpr``, ``tpr`` and ``thresholds``. Each has shape ``(*batch, points)``.

    References
    ----------
    Fawcett (2006), An introduction to ROC analysis. doi:10.1016/j.patrec.2005.10.010

    Examples
    --------
    >>> xm.roc_curve([0, 1, 1], [0.2, 0.2, 0.8])
    RocCurve(fpr=array([0., 0., 1.]), tpr=array([0. , 0.5, 1. ]), thresholds=array([inf, 0.8, 0.2]))
    """
    return measure(roc_curve, locals())


@planner_of(roc_curve, "score")
def _plan_roc_curve(pos_label: Any, drop_intermediate: bool, compact: bool) -> Planner:
    thin = options.flag("drop_intermediate", drop_intermediate) and compact
    return curve_planner(pos_label, compact, partial(roc_of, thin=thin))


def roc_of(ctx: Context, points: CurvePoints, thin: bool) -> RocCurve:
    *_, threshold, tp, fp = (points.without_straights() if thin else points).from_origin()
    fpr, tpr = (ctx.ops.divide(count, count[..., -1:]) for count in (fp, tp))
    return RocCurve._make((fpr, tpr, threshold))


def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
    compact: bool = True,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> PrecisionRecallCurve:
    """Precision and recall by rising threshold, and a last point (1, 0) that has no threshold.

    ::

        precision = tp / (tp + fp)
        recall = tp / (tp + fn)

    With no positives, recall is 1, with a warning.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    drop_intermediate
        Leave out points whose true positives are those of both neighbours.
    compact
        As in `roc_curve`.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    PrecisionRecallCurve
        ``precision`` and ``recall`` have shape ``(*batch, points)``, and ``thresholds`` one point
        fewer.

    References
    ----------
    Davis and Goadrich (2006), The relationship between precision-recall and ROC curves.
    doi:10.1145/1143844.1143874

    Examples
    --------
    >>> xm.precision_recall_curve([0, 1], [0.2, 0.8]).precision
    array([0.5, 1. , 1. ])
    """
    return measure(precision_recall_curve, locals())


@planner_of(precision_recall_curve, "score")
def _plan_precision_recall_curve(pos_label: Any, drop_intermediate: bool, compact: bool) -> Planner:
    thin = options.flag("drop_intermediate", drop_intermediate) and compact
    return curve_planner(pos_label, compact, partial(precision_recall_of, thin=thin))


def precision_recall_of(ctx: Context, points: CurvePoints, thin: bool) -> PrecisionRecallCurve:
    threshold, tp, fp = _rising(points.without_flats() if thin else points)
    positives = tp[..., :1]
    ctx.warn(positives == 0, "recall is set to 1, as y_true has no positives")
    recall = ctx.xp.where(positives > 0, ctx.ops.divide(tp, positives), 1.0)
    append = ctx.ops.append
    return PrecisionRecallCurve._make((append(tp / (tp + fp), 1.0), append(recall, 0.0), threshold))


def det_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
    *,
    compact: bool = True,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> DetCurve:
    """False positive and false negative rates by rising threshold.

    ::

        fpr = fp / (fp + tn)
        fnr = fn / (tp + fn)

    The curve runs from the last threshold with no misses to the first with no false positives.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    drop_intermediate
        Leave out points whose true positives are those of both neighbours.
    compact
        As in `roc_curve`.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    DetCurve
        ``fpr``, ``fnr`` and ``thresholds``. Each has shape ``(*batch, points)``.

    References
    ----------
    Martin et al. (1997), The DET curve in assessment of detection task performance.
    doi:10.21437/Eurospeech.1997-504

    Examples
    --------
    >>> xm.det_curve([0, 1, 0, 1], [1, 2, 3, 4]).fnr
    array([0. , 0.5, 0.5])
    """
    return measure(det_curve, locals())


@planner_of(det_curve, "score")
def _plan_det_curve(pos_label: Any, drop_intermediate: bool, compact: bool) -> Planner:
    thin = options.flag("drop_intermediate", drop_intermediate) and compact

    def draw(ctx: Context, points: CurvePoints) -> DetCurve:
        xp, points = ctx.xp, points.from_origin()
        points = points.without_flats() if thin else points
        *_, tp, fp = points
        positives, negatives = tp[..., -1:], fp[..., -1:]
        # The curve runs from the last point with no false positive to the first with no miss.
        free_hits = xp.max(xp.where(fp == 0, tp, 0.0), axis=-1, keepdims=True)
        full_cost = xp.min(xp.where(tp == positives, fp, math.inf), axis=-1, keepdims=True)
        threshold, tp, fp = _rising(points.only((tp >= free_hits) & (fp <= full_cost)))
        divide = ctx.ops.divide
        return DetCurve._make((divide(fp, negatives), divide(positives - tp, positives), threshold))

    return curve_planner(pos_label, compact, draw)


def confusion_matrix_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    compact: bool = True,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ThresholdCounts:
    """The four cells of the confusion matrix at each distinct score, by falling score.

    ::

        tps = sum(positive & (y_score >= threshold)), and so on

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    compact
        As in `roc_curve`.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    ThresholdCounts
        ``tns``, ``fps``, ``fns``, ``tps`` and ``thresholds``. Each has shape ``(*batch, points)``.

    Examples
    --------
    >>> xm.confusion_matrix_at_thresholds([0, 1, 1], [0.2, 0.2, 0.8]).tps
    array([1., 2.])
    """
    return measure(confusion_matrix_at_thresholds, locals())


@planner_of(confusion_matrix_at_thresholds, "score")
def _plan_confusion_matrix_at_thresholds(pos_label: Any, compact: bool) -> Planner:
    def draw(ctx: Context, points: CurvePoints) -> ThresholdCounts:
        *_, threshold, tp, fp = points
        return ThresholdCounts._make((fp[..., -1:] - fp, fp, tp[..., -1:] - tp, tp, threshold))

    return curve_planner(pos_label, compact, draw)


def _rising(points: CurvePoints) -> list[Array]:
    """Return the thresholds, the true positives and the false positives by rising threshold."""
    return [points.ops.xp.flip(array, axis=-1) for array in points[2:]]
