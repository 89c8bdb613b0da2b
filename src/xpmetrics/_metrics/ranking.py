"""Areas under the ROC and precision-recall curves."""

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.plan import Context, Plan
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._intake import options, shapes, values
from xpmetrics._intake.class_weight import balanced
from xpmetrics._intake.classes import column_classes, two_classes
from xpmetrics._intake.labels import indicator
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._metrics.terms import one_hot
from xpmetrics._statistics.questions import ClassWeights, MeanOverPositives, Question, Totals
from xpmetrics._statistics.sorted_rows import SortedRows
from xpmetrics._statistics.steps import Steps
from xpmetrics._statistics.sums import Sum, Summed
from xpmetrics._statistics.sweep import Ask
from xpmetrics._statistics.trials import Trials, by_column, by_score

Average: TypeAlias = Literal["micro", "macro", "samples", "weighted"] | None
ONE_CLASS = "y_true lacks positives or negatives"


_TINY = 2.0**-1022  # makes a precision of 0 / 0, which has no gain, a number; else it rounds away


def negatives_beaten(steps: Steps) -> Array:
    """The share of negatives that score lower; a tie counts half."""
    twice = 2 * steps.negatives
    return steps.ops.divide(twice - steps.fp - steps.fp_before, twice)


def _standardised_partial_area(steps: Steps, max_fpr: float) -> Array:
    room = steps.ops.clip(max_fpr - steps.fp_before / steps.negatives, 0.0)
    tie = (steps.fp - steps.fp_before) / steps.negatives
    area = steps.xp.where(room >= tie, room - tie / 2, room * room / (2 * tie))
    chance = max_fpr * max_fpr / 2
    return (1 + steps.ops.divide(area - chance, max_fpr - chance)) / 2


def _precision(steps: Steps) -> Array:
    return steps.tp / (steps.tp + steps.fp + _TINY)


def _least_precision(steps: Steps) -> Array:
    least = steps.tp_before / (steps.tp_before + steps.fp + _TINY)
    return steps.xp.where(steps.one_score, _precision(steps), least)


ROC_AREA = MeanOverPositives(negatives_beaten)
PRECISION_AREA = MeanOverPositives(_precision, floor=_least_precision)


@metric("score", greater_is_better=True)
def roc_auc_score(
    y_true: Array,
    y_score: Array,
    *,
    average: Average = "macro",
    sample_weight: Array | None = None,
    max_fpr: float | None = None,
    multi_class: Literal["raise", "ovr", "ovo"] = "raise",
    labels: Any = None,
    pos_label: Any = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """Area under the ROC curve: the chance that a positive outscores a negative, ties at half.

    Parameters
    ----------
    y_true
        A label per row, or a 0/1 column per class.
    y_score
        A score per row for the positive class, or a column per class. Only the order matters.
    average
        How to join several classes: ``"macro"``, ``"weighted"`` by their positives, ``"micro"``
        over all cells, ``"samples"`` over the rows, or None for a value per class.
    max_fpr
        Take the area up to this false positive rate, rescaled so that chance is 0.5.
    multi_class
        For labels with a column per class: ``"ovr"`` ranks each class against the rest, and
        ``"ovo"`` each pair of classes.
    labels
        The sorted labels of the columns, if they are not 0..k-1.
    pos_label
        The positive label of a binary problem. By default it is 1, or else the greater label.

    Examples
    --------
    >>> float(xm.roc_auc_score([0, 0, 1, 1], [0.1, 0.6, 0.5, 0.9]))
    0.75
    >>> xm.roc_auc_score([0, 1, 1], [[1, 2, 3], [3, 2, 1]], axis=1)
    array([1., 0.])
    """
    options.one_of("average", average, "micro", "macro", "samples", "weighted", None)
    options.one_of("multi_class", multi_class, "raise", "ovr", "ovo")
    area = ROC_AREA
    if max_fpr is not None and (limit := options.number("max_fpr", max_fpr, 0, 1, "(]")) < 1:
        area = MeanOverPositives(_standardised_partial_area, (limit,))

    def plan(rows: Rows) -> Plan:
        if rows.pred_columns is None:
            shapes.require_one_per_row(rows)
            advice = "; for more, give y_score a column per class and pass multi_class"
            split = two_classes(rows, pos_label, labels=labels, default="greater", advice=advice)
            return _binary(Reader(split, values.score), area, _as_it_is)
        _refuse_pos_label(pos_label)
        if rows.truth_columns is not None:
            shapes.require_same_columns(rows)
            return _averaged(Reader(indicator, values.score), area, _as_it_is, average)
        if multi_class == "raise":
            raise ValueError(
                f"y_score has {rows.pred_columns} columns: pass multi_class='ovr' or 'ovo', or for "
                "a binary problem the positive column alone, or axis=1 for one model per row"
            )
        if area is not ROC_AREA:
            raise ValueError(f"max_fpr={max_fpr} is for binary and multilabel problems only")
        reader = Reader(column_classes(rows, labels, must_be_sorted=True), values.score)
        if multi_class == "ovo":
            options.one_of("average with multi_class='ovo'", average, "macro", "weighted")
            return _one_against_one(reader, average == "weighted", skip_absent=labels is not None)
        options.one_of(
            "average with multi_class='ovr'", average, "micro", "macro", "weighted", None
        )
        return _averaged(reader, area, _as_it_is, average)

    return measure(roc_auc_score, plan, y_true, y_score, sample_weight, where, axis, class_weight)


@metric("score", greater_is_better=True)
def average_precision_score(
    y_true: Array,
    y_score: Array,
    *,
    average: Average = "macro",
    pos_label: Any = 1,
    sample_weight: Array | None = None,
    labels: Any = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The mean, over the positives, of the precision at each one's score. Nothing is interpolated.

    Takes the inputs, `average` and `labels` of `roc_auc_score`; several classes are ranked each
    against the rest. With no positives it is 0, with a warning.

    Examples
    --------
    >>> float(xm.average_precision_score([1, 0, 0], [0.5, 0.5, 0.1]))
    0.5
    """
    options.one_of("average", average, "micro", "macro", "samples", "weighted", None)

    def plan(rows: Rows) -> Plan:
        if rows.pred_columns is None:
            shapes.require_one_per_row(rows)
            advice = "; for more, give y_score a column per class"
            split = two_classes(rows, pos_label, labels=labels, advice=advice)
            return _binary(Reader(split, values.score), PRECISION_AREA, _zero_without_positives)
        _refuse_pos_label(pos_label)
        if rows.truth_columns is None:
            reader = Reader(column_classes(rows, labels), values.score)
        else:
            shapes.require_same_columns(rows)
            reader = Reader(indicator, values.score)
        return _averaged(reader, PRECISION_AREA, _zero_without_positives, average)

    return measure(
        average_precision_score, plan, y_true, y_score, sample_weight, where, axis, class_weight
    )


# What to make of areas that are NaN.
Settle: TypeAlias = Callable[[Context, Array], Array]


def _as_it_is(ctx: Context, area: Array) -> Array:
    return ctx.ops.clip(area, None, 1.0)  # weights can round a perfect area up


def _zero_without_positives(ctx: Context, area: Array) -> Array:
    ctx.warn(area != area, "average precision is set to 0 where y_true has no positives")
    return ctx.xp.where(area == area, _as_it_is(ctx, area), 0.0)


def _refuse_pos_label(pos_label: Any) -> None:
    if pos_label not in (None, 1):
        raise ValueError(f"pos_label={pos_label!r} is for binary problems, with one score per row")


def _binary(reader: Reader, area: Question, settle: Settle) -> Plan:
    return Plan(reader, (Ask(by_score, area),), settle, ONE_CLASS, binnable=True)


def _averaged(reader: Reader, area: Question, settle: Settle, average: Average) -> Plan:
    if average == "micro":
        return Plan(reader, (Ask(_by_cell, area),), settle, ONE_CLASS, binnable=True)

    def over_rows(ctx: Context, summed: Summed) -> Array:
        mean, undefined = summed.mean(ctx.ops)[..., 0], summed.total[..., 1]
        return mean + settle(ctx, ctx.xp.where(undefined > 0, math.nan, ctx.xp.zeros_like(mean)))

    if average == "samples":
        return Plan(reader, (Sum(_row_area, (area,)),), over_rows, "a row has only one class")

    def over_classes(ctx: Context, areas: Array, totals: ClassWeights) -> Array:
        if average != "weighted":
            areas = settle(ctx, areas)
            return areas if average is None else ctx.ops.mean(areas)
        weight = ctx.ops.sum(totals.positives)
        areas = settle(ctx, ctx.xp.where(totals.positives > 0, areas, 0.0))
        mean = ctx.ops.divide(ctx.ops.sum(areas * totals.positives), weight)
        return ctx.xp.where(weight > 0, mean, 0.0)

    needs = (Ask(each_against_rest, area), Ask(each_against_rest, Totals()))
    return Plan(reader, needs, over_classes, "a class is absent or alone", binnable=True)


def _one_against_one(reader: Reader, weighted: bool, skip_absent: bool) -> Plan:
    """A class's mean area against each other class is its area against them all, balanced.

    So one or two sweeps per class stand for those of all the pairs.
    """

    def formula(ctx: Context, against_each: Array, totals: ClassWeights, *rest: Array) -> Array:
        xp, ops, present = ctx.xp, ctx.ops, totals.positives > 0
        count = ops.sum(present)
        if not weighted:
            if not skip_absent:
                return ops.mean(against_each)
            return ops.divide(ops.sum(xp.where(present, against_each, 0.0)), count)
        against_rest, sizes = rest[0], rest[1].positives
        share, others = sizes / ops.sum(sizes)[..., None], count[..., None] - 1
        parts = (share * against_each + (1 - share) * against_rest / others) / 2
        return ops.sum(xp.where(present, parts, 0.0))

    needs = [Ask(_against_balanced_rest, ask, rowwise=False) for ask in (ROC_AREA, Totals())]
    if weighted:
        needs += [Ask(each_against_rest, ask) for ask in (ROC_AREA, Totals())]
    return Plan(reader, tuple(needs), formula, "a class is absent or alone")


def each_against_rest(samples: Samples) -> Trials:
    truth, pred = samples.truth, samples.pred
    if truth.ndim == pred.ndim:
        return by_column(samples, samples.xp.matrix_transpose(truth), pred)
    classes = samples.ops.arange(pred.shape[-1])[:, None]
    return by_column(samples, truth[..., None, :] == classes, pred)


def _against_balanced_rest(samples: Samples) -> Trials:
    return each_against_rest(balanced(samples, samples.truth, samples.pred.shape[-1]))


def _by_cell(samples: Samples) -> Trials:
    xp, (size, count) = samples.xp, samples.pred.shape[-2:]

    def flat(cells: Array) -> Array:
        lead = cells.shape[:-2]
        return xp.reshape(xp.broadcast_to(cells, (*lead, size, count)), (*lead, size * count))

    per_row = (None if x is None else flat(x[..., None]) for x in (samples.weight, samples.keep))
    positive = one_hot(samples.ops, samples.truth, samples.pred)
    return Trials(flat(positive), flat(samples.pred), *per_row)


def steps_within_rows(ops: Backend, truth: Array, pred: Array) -> Steps:
    """The sweep over the columns of each row."""
    trials = Trials(one_hot(ops, truth, pred), pred)
    return SortedRows(ops, trials).steps(trials)


def _row_area(ops: Backend, truth: Array, pred: Array, question: Question) -> Array:
    """Each row's area, with NaN moved to a column of its own so that no weight multiplies it."""
    area = question.answer(steps_within_rows(ops, truth, pred))
    return ops.xp.stack([ops.xp.where(area == area, area, 0.0), ops.widen(area != area)], axis=-1)
