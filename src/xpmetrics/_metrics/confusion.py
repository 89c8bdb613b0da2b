"""Confusion matrices."""

from typing import Any, Literal

from xpmetrics._backend import Array
from xpmetrics._engine.plan import Context, Plan
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._intake import options, shapes
from xpmetrics._intake.classes import counted_classes
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._metrics.per_class import PerClass, count_within_rows, has_whole_weights
from xpmetrics._statistics.counts import Counted, Matrix
from xpmetrics._statistics.sweep import Whole


@metric("label", greater_is_better=None)
def confusion_matrix(
    y_true: Array,
    y_pred: Array,
    *,
    labels: Any = None,
    sample_weight: Array | None = None,
    normalize: Literal["true", "pred", "all"] | None = None,
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The weight of each true class (a row) and predicted class (a column).

    Parameters
    ----------
    labels
        The classes in order; rows with others are left out. By default, those present, sorted.
    normalize
        Divide by the sum of each row (``"true"``), each column (``"pred"``) or the whole.
    num_classes
        Says that the classes are 0..k-1. Traces and streams need this or `labels`.

    Returns
    -------
    array
        Integers, unless it is normalised or the weights are floats. Where a float result would
        be NaN for bad input, an integer one is -1.

    Examples
    --------
    >>> xm.confusion_matrix([0, 0, 1], [0, 1, 1])
    array([[1, 1],
           [0, 1]])
    """
    options.one_of("normalize", normalize, None, "true", "pred", "all")

    def plan(rows: Rows) -> Plan:
        shapes.require_single_labels(rows)
        classes = counted_classes(rows, labels, num_classes, only_present=True)
        as_integers = has_whole_weights(rows)

        def formula(ctx: Context, matrix: Array) -> Array:
            if normalize is None:
                return ctx.ops.as_int(matrix) if as_integers else matrix
            axes = {"true": -1, "pred": -2, "all": (-2, -1)}[normalize]
            totals = ctx.xp.sum(matrix, axis=axes, keepdims=True)
            return ctx.ops.divide(matrix, ctx.xp.where(totals > 0, totals, 1.0))

        return Plan(Reader(classes, classes), (Matrix(len(classes)),), formula, None)

    return measure(confusion_matrix, plan, y_true, y_pred, sample_weight, where, axis, class_weight)


@metric("label", greater_is_better=None)
def multilabel_confusion_matrix(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    labels: Any = None,
    samplewise: bool = False,
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """``[[tn, fp], [fn, tp]]`` for each class against the rest.

    With `samplewise`, there is one for each row of a multilabel problem instead; a masked row's
    is all zero. `labels` and `num_classes` are as in `precision_score`.

    Examples
    --------
    >>> xm.multilabel_confusion_matrix([0, 1, 2], [0, 2, 2]).tolist()[2]
    [[1, 1], [0, 1]]
    """
    options.flag("samplewise", samplewise)

    def plan(rows: Rows) -> Plan:
        classes = PerClass.of(rows, labels, num_classes, only_present=True)
        as_integers = has_whole_weights(rows)

        def tables(ctx: Context, counts: Counted, everything: Array) -> Array:
            xp, hits = ctx.xp, counts.hits
            fp, fn = counts.predicted - hits, counts.true - hits
            cells = ctx.ops.clip(
                xp.stack([everything - hits - fp - fn, fp, fn, hits], axis=-1), 0.0
            )
            cells = xp.reshape(cells, (*hits.shape, 2, 2))
            return ctx.ops.as_int(cells) if as_integers else cells

        def per_class(ctx: Context, counts: Counted) -> Array:
            return tables(ctx, classes.chosen(ctx, counts), counts.weight[..., None])

        def in_each_row(samples: Samples) -> Counted:
            counts = count_within_rows(samples.ops, samples.truth, samples.pred, classes.columns)
            weight = 1.0 if samples.row_weight is None else samples.row_weight
            return Counted._make(samples.per_slice(part * weight) for part in counts)

        if not samplewise:
            return Plan(classes.reader, (classes.counts,), per_class, None)
        if rows.truth_columns is None:
            raise ValueError("samplewise=True is for multilabel input, with a column per class")
        needs = (Whole(in_each_row),)
        return Plan(classes.reader, needs, lambda ctx, row: tables(ctx, row, row.weight), None)

    return measure(
        multilabel_confusion_matrix, plan, y_true, y_pred, sample_weight, where, axis, class_weight
    )
