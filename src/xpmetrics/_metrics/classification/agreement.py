"""Agreement between two labellings, corrected for chance or for the sizes of the classes."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from xpmetrics._backend import Array, Backend, named_result
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import AT_MOST_ONE, NOT_NEGATIVE, Plan, Planner
from xpmetrics._intake import options
from xpmetrics._intake.classes import (
    counted_classes,
    label_list,
    require_room_for_matrix,
    two_classes,
)
from xpmetrics._intake.outline import Outline, require_single_labels
from xpmetrics._intake.samples import Reader
from xpmetrics._metrics.families import OF_RATES, of_binary_counts
from xpmetrics._statistics.base import Statistic
from xpmetrics._statistics.counts import (
    ClassCounts,
    Counts,
    Matrix,
    RankDistance,
    sums_before,
    sums_of_others,
    true_negatives,
)
from xpmetrics._statistics.sums import Sum
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray

_CORRELATION = (-1.0, 1.0)
_FEW_CLASSES = 32  # whose matrix costs less than ranking the labels


@named_result
class LikelihoodRatios(NamedTuple):
    """TPR / FPR and FNR / TNR, from `class_likelihood_ratios`."""

    positive: ResultArray
    negative: ResultArray


def _rescaled(ctx: Context, counts: ClassCounts) -> ClassCounts:
    """Scale the hits and errors so that the total weight is near 1.

    Products of two counts then neither overflow nor vanish. The factor is a power of two, so it
    adds no rounding.
    """
    scale = ctx.ops.rescaling(counts.weight)[..., None]
    return ClassCounts._make([*(part * scale for part in counts[:3]), *counts[3:]])


def _all_classes(
    rows: Outline, labels: Any, num_classes: int | None, formula: Any, **rest: Any
) -> Plan:
    """Return a plan for `formula(ctx, counts)`, in which every label must be a counted class.

    `rest` holds further fields of the plan.
    """
    require_single_labels(rows)
    classes = counted_classes(rows, labels, num_classes)
    if labels is not None:
        classes = replace(classes, closed=True, hint=" (those in labels=)")
    statistics = (Counts(len(classes), anonymous=True),)
    return Plan(Reader(classes, classes), statistics, formula, "y_true has one class", **rest)


def balanced_accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    adjusted: bool = False,
    labels: ArrayLike | None = None,
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mean recall of the classes in `y_true`.

    ::

        mean over classes of tp / (tp + fn)

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row.
    adjusted
        Rescale it so that chance is 0 and a perfect prediction stays 1.
    labels, num_classes
        All the labels, or that they are 0..k-1. Traces and streams need one of the two.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Brodersen et al. (2010), The balanced accuracy and its posterior distribution.
    doi:10.1109/ICPR.2010.764

    Examples
    --------
    >>> float(xm.balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0]))
    0.5
    """
    return measure(balanced_accuracy_score, locals())


@planner_of(balanced_accuracy_score, "label", greater_is_better=True, **OF_RATES)
def _plan_balanced_accuracy(adjusted: bool, labels: Any, num_classes: int | None) -> Planner:
    options.flag("adjusted", adjusted)

    def formula(ctx: Context, counts: ClassCounts) -> Array:
        present = counts.true > 0
        ctx.warn(~present & (counts.seen > 0), "y_pred holds classes that y_true lacks")
        classes = ctx.ops.sum(present)
        recalls = ctx.xp.where(present, ctx.ops.divide(counts.hits, counts.true), 0.0)
        score = ctx.ops.divide(ctx.ops.sum(recalls), classes)
        return ctx.ops.divide(score - 1 / classes, 1 - 1 / classes) if adjusted else score

    def plan(rows: Outline) -> Plan:
        return _all_classes(
            rows, labels, num_classes, formula, range=AT_MOST_ONE if adjusted else None
        )

    return plan


def matthews_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The correlation of the true and predicted classes, from -1 to 1; 0 if either is constant.

    ::

        (tp * tn - fp * fn) / sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))

    That is for two classes. For more, it is the correlation of the two one-hot encodings.

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row.
    labels, num_classes
        All the labels, or that they are 0..k-1. Traces and streams need one of the two.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Matthews (1975). doi:10.1016/0005-2795(75)90109-9

    Gorodkin (2004), for more than two classes. doi:10.1016/j.compbiolchem.2004.09.006

    Examples
    --------
    >>> float(xm.matthews_corrcoef([0, 0, 1, 1], [1, 1, 0, 0]))
    -1.0
    """
    return measure(matthews_corrcoef, locals())


@planner_of(matthews_corrcoef, "label", greater_is_better=True, range=_CORRELATION)
def _plan_matthews_corrcoef(labels: Any, num_classes: int | None) -> Planner:
    def formula(ctx: Context, counts: ClassCounts) -> Array:
        ops, xp = ctx.ops, ctx.xp
        counts = _rescaled(ctx, counts)
        hits, misses, false_alarms = counts[:3]
        not_true, not_predicted = (
            sums_of_others(ops, counts.true),
            sums_of_others(ops, counts.predicted),
        )
        neither = true_negatives(ops, counts, not_true, not_predicted)
        # The covariance is the sum over the classes of TP * TN - FN * FP. The two variances,
        # `of_true` and `of_predicted`, are rescaled so that their product stays in range.
        covariance = ops.sum(hits * neither - misses * false_alarms)
        of_true = ops.sum(counts.true * not_true)
        scale = ops.rescaling(of_true)
        of_predicted = ops.sum(counts.predicted * not_predicted)
        spread = xp.sqrt(of_true * scale * (of_predicted * scale))
        # With one constant side the limit is 0. With two there is none.
        otherwise = xp.where(of_true + of_predicted > 0, ops.full((), 0.0), ctx.stand_in(0.0))
        return xp.where(spread > 0, covariance * scale / spread, otherwise)

    def plan(rows: Outline) -> Plan:
        return _all_classes(rows, labels, num_classes, formula)

    return plan


def cohen_kappa_score(
    y1: ArrayLike,
    y2: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    weights: Literal["linear", "quadratic"] | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = math.nan,
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """How much more two raters agree than they would by chance.

    ::

        1 - observed disagreement / disagreement expected by chance

    Parameters
    ----------
    y1, y2
        Each rater's label for each row.
    labels
        The classes in order. Rows with any other label are left out.
    weights
        Let a disagreement cost its distance in the order of the classes, or the square of that.
    replace_undefined_by
        The result, with a warning, when chance would give no disagreement.
    num_classes
        Says that the labels are 0..k-1. Traces and streams need this or `labels`.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Cohen (1960), A coefficient of agreement for nominal scales. doi:10.1177/001316446002000104

    Cohen (1968), for weights. doi:10.1037/h0026256

    Examples
    --------
    >>> float(xm.cohen_kappa_score([0, 0, 1, 1], [0, 0, 1, 0]))
    0.5
    """
    return measure(cohen_kappa_score, locals())


@planner_of(cohen_kappa_score, "label", greater_is_better=True, range=_CORRELATION)
def _plan_cohen_kappa(
    labels: Any,
    weights: Literal["linear", "quadratic"] | None,
    replace_undefined_by: float,
    num_classes: int | None,
) -> Planner:
    options.one_of("weights", weights, None, "linear", "quadratic")
    substitute = _substitute(replace_undefined_by, -1, 1)
    power = 1 if weights == "linear" else 2

    def kappa(ctx: Context, observed: Array, expected: Array) -> Array:
        defined = expected > 0
        ctx.warn(~defined, f"kappa is set to {substitute}: chance would give no disagreement")
        return ctx.xp.where(defined, 1 - observed / expected, substitute)

    def plain(ctx: Context, counts: ClassCounts) -> Array:
        total = ctx.ops.sum
        counts = _rescaled(ctx, counts)
        expected = total(counts.true * sums_of_others(ctx.ops, counts.predicted)) / total(
            counts.true
        )
        return kappa(ctx, total(counts.misses), expected)

    def weighted(ctx: Context, counts: ClassCounts, observed: Any) -> Array:
        """Return kappa where a disagreement costs a power of the distance between its classes.

        `observed` is the value of the statistic that `plan` chose: a `WeightedSum` of the costs, a
        confusion matrix `(*batch, classes, classes)`, or the total cost `(*batch,)`.
        """
        ops = ctx.ops
        scale = ops.rescaling(counts.weight)
        counts = _rescaled(ctx, counts)
        # An absent class takes no place in the order, unless it is listed.
        takes_place = ops.widen((counts.seen > 0) | (labels is not None))
        if labels is not None:
            observed = observed.total * scale
        elif observed.ndim > scale.ndim:
            rank = ops.running_sum(takes_place)
            cost = ctx.xp.abs(rank[..., :, None] - rank[..., None, :]) ** power
            observed = ops.sum(ops.sum(cost * (observed * scale[..., None, None])))
        else:
            observed = observed * scale
        expected = sum(
            ops.sum(a * _distances_to_earlier(ops, b, takes_place, power))
            for a, b in ((counts.true, counts.predicted), (counts.predicted, counts.true))
        )
        return kappa(ctx, observed, expected / ops.sum(counts.true))

    def plan(rows: Outline) -> Plan:
        require_single_labels(rows)
        classes = counted_classes(rows, labels, num_classes, squared=weights is not None)
        count, listed = len(classes), labels is not None
        reader, counts = Reader(classes, classes), Counts(count, listed, anonymous=not listed)
        if weights is None:
            return Plan(reader, (counts,), plain, None)
        observed: Statistic
        if listed:
            observed = Sum(_listed_distance, (count, power))
        elif count > _FEW_CLASSES and not rows.streamed:
            observed = RankDistance(power)
        else:  # the places are known only after the last row, so each pair is counted
            require_room_for_matrix(classes)
            observed = Matrix(count)
            counts = replace(counts, anonymous=False)
        return Plan(reader, (counts, observed), weighted, None)

    return plan


def _listed_distance(ops: Backend, truth: Array, pred: Array, count: int, power: int) -> Array:
    """Return the cost of each row, which is 0 if a label is not one of the `count` listed."""
    distance = ops.xp.where((truth < count) & (pred < count), ops.xp.abs(truth - pred), 0)
    return ops.widen(distance) ** power


def _distances_to_earlier(ops: Backend, weights: Array, takes_place: Array, power: int) -> Array:
    """For each class i, sum `weights[j] * distance(i, j) ** power` over the classes j before it.

    The arrays are `(..., classes)`. `takes_place` is 1 for a class that has a place in the order,
    and otherwise 0. Running sums do this without a matrix of all the pairs.
    """
    earlier = sums_before(ops, weights)
    # A step to the next place adds 1 to each distance d, and so adds 2 * (d + 1) - 1 to its square.
    distances = ops.running_sum(takes_place * earlier)
    return distances if power == 1 else ops.running_sum(takes_place * (2 * distances - earlier))


def class_likelihood_ratios(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float | Mapping[str, float] = math.nan,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> LikelihoodRatios:
    """How much a positive and a negative result of a binary test change the odds.

    ::

        positive = TPR / FPR
        negative = FNR / TNR

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row.
    labels
        ``[negative, positive]``.
    replace_undefined_by
        The value, with a warning, of a ratio that divides by zero: NaN, 1.0, or a dict with the
        keys ``"LR+"`` and ``"LR-"``.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    LikelihoodRatios
        ``positive`` and ``negative``, each of shape ``batch``.

    References
    ----------
    Deeks and Altman (2004), Diagnostic tests 4: likelihood ratios. doi:10.1136/bmj.329.7458.168

    Examples
    --------
    >>> [float(x) for x in xm.class_likelihood_ratios([0, 0, 1, 1], [0, 1, 1, 1])]
    [2.0, 0.0]
    """
    return measure(class_likelihood_ratios, locals())


@planner_of(class_likelihood_ratios, "label", range=NOT_NEGATIVE, depends_on_shares=False)
def _plan_class_likelihood_ratios(
    labels: Any, replace_undefined_by: float | Mapping[str, float]
) -> Planner:
    given = replace_undefined_by
    if not isinstance(given, Mapping):
        if given == given and given != 1:
            raise ValueError(f"replace_undefined_by must be NaN, 1.0 or a dict, not {given!r}")
        given = {"LR+": given, "LR-": given}
    if set(given) != {"LR+", "LR-"}:
        raise ValueError(f"replace_undefined_by must have the keys 'LR+' and 'LR-', not {given}")
    substitutes = _substitute(given["LR+"], 0, math.inf), _substitute(given["LR-"], 0, 1)

    def formula(ctx: Context, tp: Array, fp: Array, fn: Array, tn: Array) -> LikelihoodRatios:
        ratios, parts = [], (("LR+", tp, fp), ("LR-", fn, tn))
        for (name, of_positives, of_negatives), substitute in zip(parts, substitutes, strict=True):
            ctx.warn(of_negatives == 0, f"{name} divides by zero, and is set to {substitute}")
            ratio = (of_positives / (tp + fn)) / (of_negatives / (fp + tn))
            ratios.append(ctx.xp.where(of_negatives == 0, substitute, ratio))
        return LikelihoodRatios._make(ratios)

    def plan(rows: Outline) -> Plan:
        require_single_labels(rows)
        positive = None if labels is None else label_list(labels)[-1]
        # In a batch, one slice's stray prediction must not decide the classes of the others.
        both = ("truth",) if rows.batch else ("truth", "pred")
        split = two_classes(rows, positive, labels=labels, default="greater", sources=both)
        return of_binary_counts(split, formula, "y_true has no positives")

    return plan


def _substitute(value: Any, low: float, high: float) -> float:
    """Check a value of `replace_undefined_by`, which is NaN or lies from `low` to `high`."""
    if value != value:
        return math.nan
    return options.number("replace_undefined_by", value, low, high, "[]")
