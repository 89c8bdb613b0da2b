"""Confusion matrices."""

from typing import Any, Literal

from xpmetrics._backend import Array
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import NOT_NEGATIVE, Plan, Planner
from xpmetrics._intake import options
from xpmetrics._intake.classes import counted_classes, require_room_for_matrix
from xpmetrics._intake.outline import Outline, require_single_labels
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._metrics.classification.per_class import ClassSelection, as_counts, count_within_rows
from xpmetrics._statistics.base import FromAllRows
from xpmetrics._statistics.counts import ClassCounts, MaskedCells, Matrix
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: Literal["true", "pred", "all"] | None = None,
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The weight of each true class (a row) and predicted class (a column).

    ::

        matrix[i, j] = sum((y_true == labels[i]) & (y_pred == labels[j]))

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row.
    labels
        The classes in order; rows with others are left out. By default, those present, sorted.
    normalize
        Divide by the sum of each row (``"true"``), each column (``"pred"``) or the whole.
    num_classes
        Says that the classes are 0..k-1. Traces and streams need this or `labels`.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``(*batch, classes, classes)``. Integers, unless it is normalised or the weights
        are floats. Where a float result would be NaN for bad input, an integer one is -1.

    Examples
    --------
    >>> xm.confusion_matrix([0, 0, 1], [0, 1, 1])
    array([[1, 1],
           [0, 1]])
    """
    return measure(confusion_matrix, locals())


@planner_of(confusion_matrix, "label", range=NOT_NEGATIVE)
def _plan_confusion_matrix(
    labels: Any, normalize: Literal["true", "pred", "all"] | None, num_classes: int | None
) -> Planner:
    options.one_of("normalize", normalize, None, "true", "pred", "all")

    def plan(rows: Outline) -> Plan:
        require_single_labels(rows)
        classes = counted_classes(rows, labels, num_classes, only_present=True)
        require_room_for_matrix(classes)
        convert = as_counts(rows)

        def formula(ctx: Context, matrix: Array) -> Array:
            if normalize is None:
                return convert(ctx, matrix, 2)
            axes = {"true": -1, "pred": -2, "all": (-2, -1)}[normalize]
            totals = ctx.xp.sum(matrix, axis=axes, keepdims=True)
            return ctx.ops.divide(matrix, ctx.xp.where(totals > 0, totals, 1.0))

        reader, statistics = Reader(classes, classes), (Matrix(len(classes)),)
        return Plan(reader, statistics, formula, None, depends_on_shares=normalize != "true")

    return plan


def multilabel_confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    samplewise: bool = False,
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """A binary confusion matrix for each class against the rest.

    ::

        [[tn, fp], [fn, tp]]

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    labels, num_classes
        As in `precision_score`.
    samplewise
        Give one for each row of a multilabel problem instead. A masked row's is all zero.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``(*batch, classes, 2, 2)``; with `samplewise`, ``(*batch, rows, 2, 2)``. Integers,
        unless the weights are floats.

    Examples
    --------
    >>> xm.multilabel_confusion_matrix([0, 1, 2], [0, 2, 2]).tolist()[2]
    [[1, 1], [0, 1]]
    """
    return measure(multilabel_confusion_matrix, locals())


@planner_of(multilabel_confusion_matrix, "label", range=NOT_NEGATIVE)
def _plan_multilabel_confusion_matrix(
    labels: Any, samplewise: bool, num_classes: int | None
) -> Planner:
    options.flag("samplewise", samplewise)

    def plan(rows: Outline) -> Plan:
        classes = ClassSelection.of(rows, labels, num_classes, only_present=True)
        convert = as_counts(rows)

        def tables(ctx: Context, counts: ClassCounts, everything: Array) -> Array:
            """Return `(..., 2, 2)` tables. The true negatives are the rest of `everything`."""
            xp, hits, fp, fn = ctx.xp, counts.hits, counts.false_alarms, counts.misses
            # The subtraction can round to just below 0.
            cells = ctx.ops.clip(
                xp.stack([everything - hits - fp - fn, fp, fn, hits], axis=-1), 0.0
            )
            cells = xp.reshape(cells, (*hits.shape, 2, 2))
            return convert(ctx, cells, 3)

        def per_class(ctx: Context, counts: ClassCounts) -> Array:
            return tables(ctx, classes.chosen(ctx, counts), counts.weight[..., None])

        def per_column(ctx: Context, counts: ClassCounts, masked: Array) -> Array:
            everything = classes.of_chosen(ctx.ops, counts.weight[..., None] - masked)
            return tables(ctx, classes.chosen(ctx, counts), everything)

        if not samplewise and rows.truth_columns is None:
            return Plan(classes.reader, (classes.counts,), per_class, None)
        if not samplewise:
            return Plan(classes.reader, (classes.counts, MaskedCells()), per_column, None)
        if rows.truth_columns is None:
            raise ValueError("samplewise=True is for multilabel input, with a column per class")
        statistics = (FromAllRows(_in_each_row, (classes.columns,)),)
        return Plan(classes.reader, statistics, lambda ctx, row: tables(ctx, row, row.weight), None)

    return plan


def _in_each_row(samples: Samples, columns: tuple[int, ...] | None) -> ClassCounts:
    """Count each multilabel row over its columns, times its weight: each field is per row."""
    counts = count_within_rows(samples.ops, samples.truth, samples.pred, columns)
    if (kept := samples.kept_cells) is not None:
        counts = counts._replace(weight=count_within_rows(samples.ops, kept, kept, columns).hits)
    weight = 1.0 if samples.row_weight is None else samples.row_weight
    return ClassCounts._make(samples.per_slice(part * weight) for part in counts)
