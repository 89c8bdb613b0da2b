"""Areas under the ROC and precision-recall curves."""

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import ZERO_TO_ONE, Plan, Planner
from xpmetrics._intake import decoders, options
from xpmetrics._intake.class_weight import balanced
from xpmetrics._intake.classes import binary_reader, column_classes
from xpmetrics._intake.logits import Transformed, log_odds
from xpmetrics._intake.outline import Meaning, Outline, meaning_of
from xpmetrics._intake.samples import Decoder, Reader, Samples
from xpmetrics._metrics.families import MULTILABEL_SCORES, ONE_CLASS
from xpmetrics._metrics.terms import one_hot
from xpmetrics._statistics.questions import (
    ClassWeights,
    MeanOverPositives,
    Problems,
    Question,
    Steps,
    Totals,
)
from xpmetrics._statistics.sorted_rows import SortedRows
from xpmetrics._statistics.sums import SumOverKeptCells, WeightedSum
from xpmetrics._statistics.sweep import FromSweep, by_column, by_score
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray

Average: TypeAlias = Literal["micro", "macro", "samples", "weighted"] | None
_OF_EACH_CLASS = (None, "micro", "samples")  # these have no meaning for one score per row
_ABSENT = "a class is absent or alone"
_TINY = 2.0**-1022  # keeps 0 / 0 a number, at a step that adds no positive


def _marks_lost(steps: Steps) -> Array:
    """Count 2 for each negative that scores above a step, and 1 for each that ties with it."""
    return steps.fp + steps.fp_before


def _full_marks(steps: Steps) -> Array:
    return 2 * steps.negatives


def _standardised_partial_area(steps: Steps, max_fpr: float) -> Array:
    """Return a positive's part in the ROC area up to `max_fpr`, at each step.

    The area is rescaled so that chance gives 0.5 and a perfect ranking gives 1.
    """
    # A positive adds to the curve over the `room` from its own FPR to the limit. Across a tie it
    # comes in along a ramp, which loses half the width of the tie, or leaves only a triangle.
    room = steps.ops.clip(max_fpr - steps.fp_before / steps.negatives, 0.0)
    tie = (steps.fp - steps.fp_before) / steps.negatives
    area = steps.xp.where(room >= tie, room - tie / 2, room * room / (2 * tie))
    chance = max_fpr * max_fpr / 2
    return (1 + steps.ops.divide(area - chance, max_fpr - chance)) / 2


def _precision(steps: Steps) -> Array:
    return steps.tp / steps.ops.clip(steps.tp + steps.fp, _TINY)


def _least_precision(steps: Steps) -> Array:
    """Return a lower bound on the precision in each bin, with the bin's negatives all ahead."""
    least = steps.tp_before / steps.ops.clip(steps.tp_before + steps.fp, _TINY)
    return steps.xp.where(steps.one_score, _precision(steps), least)


ROC_AREA = MeanOverPositives(_marks_lost, full_marks=_full_marks)
PRECISION_AREA = MeanOverPositives(_precision, floor=_least_precision)


def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: Literal["raise", "ovr", "ovo"] = "raise",
    labels: ArrayLike | None = None,
    pos_label: Label | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """Area under the ROC curve: the chance that a positive outscores a negative, ties at half.

    ::

        P(positive > negative) + P(positive == negative) / 2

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
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``; with ``average=None``, ``(*batch, classes)``.

    References
    ----------
    Fawcett (2006), An introduction to ROC analysis. doi:10.1016/j.patrec.2005.10.010

    Hand and Till (2001), for one-vs-one. doi:10.1023/A:1010920819831

    McClish (1989), for the partial area. doi:10.1177/0272989X8900900307

    Examples
    --------
    >>> float(xm.roc_auc_score([0, 0, 1, 1], [0.1, 0.6, 0.5, 0.9]))
    0.75
    >>> xm.roc_auc_score([0, 1, 1], [[1, 2, 3], [3, 2, 1]], axis=1)
    array([1., 0.])
    """
    return measure(roc_auc_score, locals())


@planner_of(roc_auc_score, "score", greater_is_better=True, range=ZERO_TO_ONE)
def _plan_roc_auc(
    average: Average,
    max_fpr: float | None,
    multi_class: Literal["raise", "ovr", "ovo"],
    labels: Any,
    pos_label: Any,
    from_logits: bool,
) -> Planner:
    options.one_of("average", average, "micro", "macro", "samples", "weighted", None)
    options.one_of("multi_class", multi_class, "raise", "ovr", "ovo")
    area, within = ROC_AREA, None
    if max_fpr is not None and (limit := options.number("max_fpr", max_fpr, 0, 1, "(]")) < 1:
        area = MeanOverPositives(_standardised_partial_area, (limit,))
        within = (1 - limit) / (2 - limit), 1.0  # the least is that of an area of 0

    def plan(rows: Outline) -> Plan:
        meaning = meaning_of(
            rows, "score", each_class=average in _OF_EACH_CLASS or multi_class != "raise"
        )
        if meaning in (Meaning.BINARY, Meaning.BINARY_HEAD):
            advice = "; for more, give y_score a column per class and pass multi_class"
            reader = binary_reader(rows, pos_label, labels=labels, default="greater", advice=advice)
            return _binary(reader, area, _as_it_is)._replace(depends_on_shares=False, range=within)
        _refuse_pos_label(pos_label)
        if meaning is Meaning.MULTILABEL:
            return _averaged(MULTILABEL_SCORES, area, _as_it_is, average)
        if multi_class == "raise" and rows.pred_columns != 2:
            raise ValueError(
                f"y_score has {rows.pred_columns} columns: pass multi_class='ovr' or 'ovo', or "
                "axis=1 for one model per row"
            )
        if area is not ROC_AREA:
            raise ValueError(f"max_fpr={max_fpr} is for binary and multilabel problems only")
        reader = Reader(column_classes(rows, labels, must_be_sorted=True), _of_classes(from_logits))
        if multi_class == "ovo":
            options.one_of("average with multi_class='ovo'", average, "macro", "weighted")
            return _one_against_one(reader, average == "weighted", skip_absent=labels is not None)
        options.one_of(
            "average with multi_class='ovr'", average, "micro", "macro", "weighted", None
        )
        return _averaged(reader, area, _as_it_is, average)

    return plan


def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average = "macro",
    pos_label: Label | None = 1,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mean, over the positives, of the precision at each one's score. Nothing is interpolated.

    ::

        sum over thresholds of (rise in recall) * precision

    With no positives it is 0, with a warning.

    Parameters
    ----------
    y_true, y_score, average, labels
        As in `roc_auc_score`. Several classes are ranked each against the rest.
    pos_label
        The positive label of a binary problem.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``; with ``average=None``, ``(*batch, classes)``.

    References
    ----------
    Davis and Goadrich (2006), The relationship between precision-recall and ROC curves.
    doi:10.1145/1143844.1143874

    Examples
    --------
    >>> float(xm.average_precision_score([1, 0, 0], [0.5, 0.5, 0.1]))
    0.5
    """
    return measure(average_precision_score, locals())


@planner_of(average_precision_score, "score", greater_is_better=True, range=ZERO_TO_ONE)
def _plan_average_precision(
    average: Average, pos_label: Any, labels: Any, from_logits: bool
) -> Planner:
    options.one_of("average", average, "micro", "macro", "samples", "weighted", None)

    def plan(rows: Outline) -> Plan:
        meaning = meaning_of(rows, "score", each_class=average in _OF_EACH_CLASS)
        if meaning in (Meaning.BINARY, Meaning.BINARY_HEAD):
            advice = "; for more, give y_score a column per class"
            reader = binary_reader(rows, pos_label, labels=labels, advice=advice)
            return _binary(reader, PRECISION_AREA, _zero_without_positives)
        _refuse_pos_label(pos_label)
        if meaning is Meaning.MULTILABEL:
            reader = MULTILABEL_SCORES
        else:
            reader = Reader(column_classes(rows, labels), _of_classes(from_logits))
        return _averaged(reader, PRECISION_AREA, _zero_without_positives, average)

    return plan


# A last step that may replace the areas that are NaN, and warn of them.
Settle: TypeAlias = Callable[[Context, Array], Array]


def _as_it_is(ctx: Context, area: Array) -> Array:
    return area


def _zero_without_positives(ctx: Context, area: Array) -> Array:
    ctx.warn(area != area, "average precision is set to 0 where y_true has no positives")
    return ctx.xp.where(area == area, area, ctx.stand_in(0.0))


def _of_classes(from_logits: bool) -> Decoder:
    """Return the decoder of a score per class.

    A logit means nothing without the rest of its row, so it becomes the log odds of its class.
    """
    return Transformed(log_odds) if from_logits else decoders.score


def _refuse_pos_label(pos_label: Any) -> None:
    if pos_label not in (None, 1):
        raise ValueError(f"pos_label={pos_label!r} is for a binary problem, not for several")


def _binary(reader: Reader, area: Question, settle: Settle) -> Plan:
    return Plan(reader, (FromSweep(by_score, area),), settle, ONE_CLASS, binnable=True)


def _averaged(reader: Reader, area: Question, settle: Settle, average: Average) -> Plan:
    """Return a plan for an area of each class or column, joined as `average` says."""
    if average == "micro":
        return Plan(
            reader,
            (FromSweep(_by_cell, area),),
            settle,
            ONE_CLASS,
            binnable=True,
            range=ZERO_TO_ONE,
        )

    def over_rows(ctx: Context, summed: WeightedSum) -> Array:
        mean, undefined = summed.mean(ctx.ops)[..., 0], summed.total[..., 1]
        # This adds 0, or whatever `settle` makes of NaN if some row had no area.
        return mean + settle(ctx, ctx.xp.where(undefined > 0, math.nan, ctx.xp.zeros_like(mean)))

    if average == "samples":
        undefined = "a row has only one class"
        return Plan(reader, (SumOverKeptCells(_row_area, (area,)),), over_rows, undefined)

    def over_classes(ctx: Context, areas: Array, totals: ClassWeights) -> Array:
        if average != "weighted":
            areas = settle(ctx, areas)
            return areas if average is None else ctx.ops.mean(areas)
        weight = ctx.ops.sum(totals.positives)
        areas = settle(ctx, ctx.xp.where(totals.positives > 0, areas, 0.0))
        mean = ctx.ops.divide(ctx.ops.sum(areas * totals.positives), weight)
        return ctx.xp.where(weight > 0, mean, 0.0)

    statistics = (FromSweep(each_against_rest, area), FromSweep(each_against_rest, Totals()))
    return Plan(reader, statistics, over_classes, _ABSENT, binnable=True)


def _one_against_one(reader: Reader, weighted: bool, skip_absent: bool) -> Plan:
    """A class's mean area against each other class is its area against them all, balanced.

    So one or two sweeps per class stand for those of all the pairs.
    """

    def formula(ctx: Context, against_each: Array, totals: ClassWeights, *rest: Any) -> Array:
        xp, ops, present = ctx.xp, ctx.ops, totals.positives > 0
        count = ops.sum(present)
        if not weighted:
            if not skip_absent:
                return ops.mean(against_each)
            return ops.divide(ops.sum(xp.where(present, against_each, 0.0)), count)
        # The pair (a, b) weighs share[a] + share[b]. Over all b, the first part gives a's mean area
        # against each class, and the second its area against the rest as they are.
        against_rest: Array = rest[0]
        sizes: Array = rest[1].positives
        share, others = sizes / ops.sum(sizes)[..., None], count[..., None] - 1
        parts = (share * against_each + (1 - share) * against_rest / others) / 2
        return ops.sum(xp.where(present, parts, 0.0))

    statistics = [
        FromSweep(_against_balanced_rest, question, by_row=False)
        for question in (ROC_AREA, Totals())
    ]
    if weighted:
        statistics += [FromSweep(each_against_rest, question) for question in (ROC_AREA, Totals())]
    return Plan(reader, tuple(statistics), formula, _ABSENT, depends_on_shares=weighted)


def each_against_rest(samples: Samples) -> Problems:
    """Return a binary problem for each column of the prediction: `(*batch, columns, rows)`."""
    truth, pred = samples.truth, samples.pred
    if truth.ndim == pred.ndim:
        return by_column(samples, samples.xp.matrix_transpose(truth), pred)
    classes = samples.ops.arange(pred.shape[-1])[:, None]
    return by_column(samples, truth[..., None, :] == classes, pred)


def _against_balanced_rest(samples: Samples) -> Problems:
    """Return `each_against_rest`, with the classes reweighted to have equal totals."""
    return each_against_rest(balanced(samples, samples.truth, samples.pred.shape[-1]))


def _by_cell(samples: Samples) -> Problems:
    """Return one binary problem of all the cells, `(*batch, rows * columns)`: the micro average."""
    xp, (size, count) = samples.xp, samples.pred.shape[-2:]

    def flat(cells: Array) -> Array:
        lead = cells.shape[:-2]
        return xp.reshape(xp.broadcast_to(cells, (*lead, size, count)), (*lead, size * count))

    per_row = (None if x is None else flat(x[..., None]) for x in (samples.weight, samples.keep))
    positive = one_hot(samples.ops, samples.truth, samples.pred)
    problems, kept = Problems(flat(positive), flat(samples.pred), *per_row), samples.kept_cells
    return problems if kept is None else problems.among(samples.ops, flat(kept))


def steps_within_rows(ops: Backend, truth: Array, pred: Array, keep: Array | None = None) -> Steps:
    """Rank the columns of each row as a problem of its own. The steps lie on the last axis."""
    problems = Problems(one_hot(ops, truth, pred), pred, keep=keep)
    return SortedRows(ops, problems).steps(problems)


def _row_area(
    ops: Backend, truth: Array, pred: Array, kept: Array | None, question: Question
) -> Array:
    """Return `(..., rows, 2)`: each row's area or else 0, and a flag for an undefined one.

    A NaN would spoil the sum even at a weight of 0, which the flag does not.
    """
    area = question.answer(steps_within_rows(ops, truth, pred, kept))
    return ops.xp.stack([ops.xp.where(area == area, area, 0.0), ops.widen(area != area)], axis=-1)
