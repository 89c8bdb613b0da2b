"""Agreement between two labellings, corrected for chance or for the sizes of the classes."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from xpmetrics._backend import Array
from xpmetrics._engine.plan import Context, Plan
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._intake import options, shapes
from xpmetrics._intake.classes import counted_classes, label_list, two_classes
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader
from xpmetrics._statistics.counts import Counted, Counts, Matrix


class LikelihoodRatios(NamedTuple):
    positive: Array
    negative: Array


def _rescaled(ctx: Context, counts: Counted) -> list[Array]:
    unit = ctx.ops.unit(counts.weight)[..., None]
    return [part * unit for part in (counts.true, counts.predicted, counts.hits)]


def _all_classes(rows: Rows, labels: Any, num_classes: int | None, formula: Any) -> Plan:
    shapes.require_single_labels(rows)
    classes = counted_classes(rows, labels, num_classes)
    if labels is not None:
        classes = replace(classes, closed=True, hint=" (those in labels=)")
    return Plan(Reader(classes, classes), (Counts(len(classes)),), formula, "y_true has one class")


@metric("label", greater_is_better=True)
def balanced_accuracy_score(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    adjusted: bool = False,
    labels: Any = None,
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The mean recall of the classes in `y_true`; `adjusted` rescales it so that chance is 0.

    Traces and streams need `num_classes`, or all the `labels`.

    Examples
    --------
    >>> float(xm.balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0]))
    0.5
    """
    options.flag("adjusted", adjusted)

    def formula(ctx: Context, counts: Counted) -> Array:
        present = counts.true > 0
        ctx.warn(~present & (counts.seen > 0), "y_pred holds classes that y_true lacks")
        classes = ctx.ops.sum(present)
        recalls = ctx.xp.where(present, ctx.ops.divide(counts.hits, counts.true), 0.0)
        score = ctx.ops.divide(ctx.ops.sum(recalls), classes)
        return ctx.ops.divide(score - 1 / classes, 1 - 1 / classes) if adjusted else score

    def plan(rows: Rows) -> Plan:
        return _all_classes(rows, labels, num_classes, formula)

    return measure(
        balanced_accuracy_score, plan, y_true, y_pred, sample_weight, where, axis, class_weight
    )


@metric("label", greater_is_better=True)
def matthews_corrcoef(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    labels: Any = None,
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The correlation of the true and predicted classes, from -1 to 1; 0 if either is constant.

    Traces and streams need `num_classes`, or all the `labels`.

    Examples
    --------
    >>> float(xm.matthews_corrcoef([0, 0, 1, 1], [1, 1, 0, 0]))
    -1.0
    """

    def formula(ctx: Context, counts: Counted) -> Array:
        total, (true, predicted, hits) = ctx.ops.sum, _rescaled(ctx, counts)
        covariance = total(hits) * total(true) - total(true * predicted)
        of_true, of_predicted = (total(x * (total(x)[..., None] - x)) for x in (true, predicted))
        scale = ctx.xp.sqrt(of_true * of_predicted)
        return ctx.xp.where(scale > 0, covariance / scale, 0.0)

    def plan(rows: Rows) -> Plan:
        return _all_classes(rows, labels, num_classes, formula)

    return measure(
        matthews_corrcoef, plan, y_true, y_pred, sample_weight, where, axis, class_weight
    )


@metric("label", greater_is_better=True)
def cohen_kappa_score(
    y1: Array,
    y2: Array,
    *,
    labels: Any = None,
    weights: Literal["linear", "quadratic"] | None = None,
    sample_weight: Array | None = None,
    replace_undefined_by: float = math.nan,
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """1 minus the disagreement of two raters over the disagreement expected by chance.

    Parameters
    ----------
    labels
        The classes in order. Rows with any other label are left out.
    weights
        Let a disagreement cost its distance in the order of the classes, or the square of that.
    replace_undefined_by
        The result, with a warning, when chance would give no disagreement.

    Examples
    --------
    >>> float(xm.cohen_kappa_score([0, 0, 1, 1], [0, 0, 1, 0]))
    0.5
    """
    options.one_of("weights", weights, None, "linear", "quadratic")
    substitute = _substitute(replace_undefined_by, -1, 1)

    def kappa(ctx: Context, observed: Array, expected: Array) -> Array:
        defined = expected > 0
        ctx.warn(~defined, f"kappa is set to {substitute}: chance would give no disagreement")
        return ctx.xp.where(defined, 1 - observed / expected, substitute)

    def plain(ctx: Context, counts: Counted) -> Array:
        total, (true, predicted, hits) = ctx.ops.sum, _rescaled(ctx, counts)
        expected = total(true * (total(predicted)[..., None] - predicted)) / total(true)
        return kappa(ctx, total(true - hits), expected)

    def weighted(ctx: Context, counts: Counted, matrix: Array) -> Array:
        ops, total = ctx.ops, ctx.ops.sum
        matrix = matrix * ops.unit(counts.weight)[..., None, None]
        # An absent class takes no place in the order, unless it is listed.
        rank = ops.running_sum((counts.seen > 0) | (labels is not None))
        cost = ctx.xp.abs(rank[..., :, None] - rank[..., None, :])
        cost = cost if weights == "linear" else cost * cost
        chance = total(matrix)[..., :, None] * total(matrix, -2)[..., None, :]
        expected = total(total(cost * chance)) / total(total(matrix))
        return kappa(ctx, total(total(cost * matrix)), expected)

    def plan(rows: Rows) -> Plan:
        shapes.require_single_labels(rows)
        classes = counted_classes(rows, labels, num_classes, squared=weights is not None)
        reader, counts = Reader(classes, classes), Counts(len(classes), labels is not None)
        if weights is None:
            return Plan(reader, (counts,), plain, None)
        return Plan(reader, (counts, Matrix(len(classes))), weighted, None)

    return measure(cohen_kappa_score, plan, y1, y2, sample_weight, where, axis, class_weight)


@metric("label", greater_is_better=None)
def class_likelihood_ratios(
    y_true: Array,
    y_pred: Array,
    *,
    labels: Any = None,
    sample_weight: Array | None = None,
    replace_undefined_by: float | Mapping[str, float] = math.nan,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> LikelihoodRatios:
    """TPR / FPR and FNR / TNR of a binary test.

    `labels` is ``[negative, positive]``. A ratio that divides by zero is `replace_undefined_by`,
    with a warning; that may be a dict with the keys ``"LR+"`` and ``"LR-"``.

    Examples
    --------
    >>> [float(x) for x in xm.class_likelihood_ratios([0, 0, 1, 1], [0, 1, 1, 1])]
    [2.0, 0.0]
    """
    given = replace_undefined_by
    if not isinstance(given, Mapping):
        if given == given and given != 1:
            raise ValueError(f"replace_undefined_by must be NaN, 1.0 or a dict, not {given!r}")
        given = {"LR+": given, "LR-": given}
    if set(given) != {"LR+", "LR-"}:
        raise ValueError(f"replace_undefined_by must have the keys 'LR+' and 'LR-', not {given}")
    substitutes = _substitute(given["LR+"], 0, math.inf), _substitute(given["LR-"], 0, 1)

    def formula(ctx: Context, matrix: Array) -> LikelihoodRatios:
        sizes, ratios = ctx.ops.sum(matrix), []
        for name, column, substitute in zip(("LR+", "LR-"), (1, 0), substitutes, strict=True):
            of_negatives, of_positives = matrix[..., 0, column], matrix[..., 1, column]
            ctx.warn(of_negatives == 0, f"{name} divides by zero, and is set to {substitute}")
            ratio = (of_positives / sizes[..., 1]) / (of_negatives / sizes[..., 0])
            ratios.append(ctx.xp.where(of_negatives == 0, substitute, ratio))
        return LikelihoodRatios(*ratios)

    def plan(rows: Rows) -> Plan:
        shapes.require_single_labels(rows)
        positive = None if labels is None else label_list(labels)[-1]
        # In a batch, one slice's stray prediction must not decide the classes of the others.
        both = ("truth",) if rows.batch else ("truth", "pred")
        split = two_classes(rows, positive, labels=labels, default="greater", sources=both)
        return Plan(Reader(split, split), (Matrix(2),), formula, "y_true has no positives")

    return measure(
        class_likelihood_ratios, plan, y_true, y_pred, sample_weight, where, axis, class_weight
    )


def _substitute(value: Any, low: float, high: float) -> float:
    return (
        math.nan
        if value != value
        else options.number("replace_undefined_by", value, low, high, "[]")
    )
