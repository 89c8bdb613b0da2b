"""Precision, recall, the F-scores and the Jaccard index."""

from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

from xpmetrics._backend import Array
from xpmetrics._engine.plan import Context, Plan
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._intake.rows import Rows
from xpmetrics._metrics.per_class import (
    JACCARD,
    PRECISION,
    RECALL,
    Average,
    RatioOptions,
    ZeroDivision,
    f_score,
    has_whole_weights,
)


class PrecisionRecallFScoreSupport(NamedTuple):
    precision: Array
    recall: Array
    fscore: Array
    support: Array | None


@metric("label", greater_is_better=True)
def precision_score(
    y_true: Array,
    y_pred: Array,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: Array | None = None,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The share of a class's predictions that are right: tp / (tp + fp).

    Parameters
    ----------
    labels
        The classes to score, in order, or the columns of a multilabel problem. By default,
        those that are true or predicted somewhere.
    pos_label
        The class to score with ``average="binary"``.
    average
        ``"binary"`` for one of two classes, ``"micro"`` for the pooled counts, ``"macro"`` for the
        mean over classes, ``"weighted"`` for that mean by their true weight, ``"samples"`` for
        the mean over multilabel rows, or None for a value per class.
    zero_division
        The value of 0 / 0: 0, 1, or NaN to leave it out of the mean. ``"warn"`` is 0 and warns.
    num_classes
        Says that the labels are 0..k-1. Traces and streams need this or `labels`, unless
        the average is binary.

    Examples
    --------
    >>> float(xm.precision_score([0, 1, 1, 0], [1, 1, 0, 0]))
    0.5
    """
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division)
    plan = partial(given.plan, ratios=(PRECISION,))
    return measure(precision_score, plan, y_true, y_pred, sample_weight, where, axis, class_weight)


@metric("label", greater_is_better=True)
def recall_score(
    y_true: Array,
    y_pred: Array,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: Array | None = None,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The share of a class's rows that are found: tp / (tp + fn).

    The options are those of `precision_score`.

    Examples
    --------
    >>> xm.recall_score([0, 0, 1], [0, 1, 1], average=None)
    array([0.5, 1. ])
    """
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division)
    plan = partial(given.plan, ratios=(RECALL,))
    return measure(recall_score, plan, y_true, y_pred, sample_weight, where, axis, class_weight)


@metric("label", greater_is_better=True)
def f1_score(
    y_true: Array,
    y_pred: Array,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: Array | None = None,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The harmonic mean of precision and recall: 2 tp / (2 tp + fp + fn).

    The options are those of `precision_score`.

    Examples
    --------
    >>> float(xm.f1_score([0, 1, 2, 2], [0, 1, 2, 2], average="macro"))
    1.0
    """
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division)
    plan = partial(given.plan, ratios=(f_score(1),))
    return measure(f1_score, plan, y_true, y_pred, sample_weight, where, axis, class_weight)


@metric("label", greater_is_better=True)
def fbeta_score(
    y_true: Array,
    y_pred: Array,
    *,
    beta: float,
    labels: Any = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: Array | None = None,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The F-score in which recall counts `beta` times as much as precision.

    The other options are those of `precision_score`.

    Examples
    --------
    >>> float(xm.fbeta_score([1, 1, 0], [1, 0, 0], beta=0))
    1.0
    """
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division)
    plan = partial(given.plan, ratios=(f_score(beta),))
    return measure(fbeta_score, plan, y_true, y_pred, sample_weight, where, axis, class_weight)


@metric("label", greater_is_better=True)
def jaccard_score(
    y_true: Array,
    y_pred: Array,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: Array | None = None,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """Intersection over union of the true and predicted rows of a class: tp / (tp + fp + fn).

    The options are those of `precision_score`.

    Examples
    --------
    >>> float(xm.jaccard_score([1, 1, 0], [1, 0, 0]))
    0.5
    """
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division)
    plan = partial(given.plan, ratios=(JACCARD,))
    return measure(jaccard_score, plan, y_true, y_pred, sample_weight, where, axis, class_weight)


@metric("label", greater_is_better=None)
def precision_recall_fscore_support(
    y_true: Array,
    y_pred: Array,
    *,
    beta: float = 1.0,
    labels: Any = None,
    pos_label: Any = 1,
    average: Average = None,
    warn_for: Collection[str] = ("precision", "recall", "f-score"),
    sample_weight: Array | None = None,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> PrecisionRecallFScoreSupport:
    """Precision, recall, F-beta and the true weight of each class, from one pass.

    With an `average`, the support is None. `warn_for` names the scores that warn of 0 / 0; the
    other options are those of `fbeta_score`.

    Examples
    --------
    >>> xm.precision_recall_fscore_support([0, 0, 1], [0, 1, 1]).support
    array([2, 1])
    """
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division, warn_for)
    ratios = (PRECISION, RECALL, f_score(beta))

    def plan(rows: Rows) -> Plan:
        as_integers = has_whole_weights(rows)

        def pack(ctx: Context, scores: list[Array], support: Array) -> PrecisionRecallFScoreSupport:
            if average is not None:
                support = None
            elif as_integers:
                support = ctx.ops.as_int(support)
            return PrecisionRecallFScoreSupport._make([*scores, support])

        return given.plan(rows, ratios, pack)

    return measure(
        precision_recall_fscore_support,
        plan,
        y_true,
        y_pred,
        sample_weight,
        where,
        axis,
        class_weight,
    )
