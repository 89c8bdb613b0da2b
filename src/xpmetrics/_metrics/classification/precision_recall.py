"""Precision, recall, the F-scores and the Jaccard index."""

from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

from xpmetrics._backend import Array, named_result
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import ZERO_TO_ONE, Plan, Planner
from xpmetrics._intake.outline import Outline
from xpmetrics._metrics.classification.per_class import (
    JACCARD,
    PRECISION,
    RECALL,
    Average,
    RatioOptions,
    ZeroDivision,
    as_counts,
    f_score,
)
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray


@named_result
class PrecisionRecallFScoreSupport(NamedTuple):
    """From `precision_recall_fscore_support`."""

    precision: ResultArray
    recall: ResultArray
    fscore: ResultArray
    support: ResultArray | None


def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of a class's predictions that are right.

    ::

        tp / (tp + fp)

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    labels
        The classes to score, in order, or the columns of a multilabel problem. By default, those
        that are true or predicted somewhere.
    pos_label
        The class to score with ``average="binary"``.
    average
        ``"binary"`` for one of two classes, ``"micro"`` for the pooled counts, ``"macro"`` for the
        mean over classes, ``"weighted"`` for that mean by their true weight, ``"samples"`` for the
        mean over multilabel rows, or None for a value per class.
    zero_division
        The value of 0 / 0: 0, 1, or NaN to leave it out of the mean. ``"warn"`` is 0 and warns.
    num_classes
        Says that the labels are 0..k-1. Traces and streams need this or `labels`, unless the
        average is binary.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``; with ``average=None``, ``(*batch, classes)``.

    References
    ----------
    Sokolova and Lapalme (2009), A systematic analysis of performance measures for classification
    tasks. doi:10.1016/j.ipm.2009.03.002

    Examples
    --------
    >>> float(xm.precision_score([0, 1, 1, 0], [1, 1, 0, 0]))
    0.5
    """
    return measure(precision_score, locals())


@planner_of(precision_score, "label", greater_is_better=True, range=ZERO_TO_ONE)
def _plan_precision(
    labels: Any,
    pos_label: Any,
    average: Average,
    zero_division: ZeroDivision,
    num_classes: int | None,
) -> Planner:
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division)
    return partial(given.plan, ratios=(PRECISION,))


def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of a class's rows that are found.

    ::

        tp / (tp + fn)

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    labels, pos_label, average, zero_division, num_classes
        As in `precision_score`.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``; with ``average=None``, ``(*batch, classes)``.

    References
    ----------
    Sokolova and Lapalme (2009), A systematic analysis of performance measures for classification
    tasks. doi:10.1016/j.ipm.2009.03.002

    Examples
    --------
    >>> xm.recall_score([0, 0, 1], [0, 1, 1], average=None)
    array([0.5, 1. ])
    """
    return measure(recall_score, locals())


@planner_of(recall_score, "label", greater_is_better=True, range=ZERO_TO_ONE)
def _plan_recall(
    labels: Any,
    pos_label: Any,
    average: Average,
    zero_division: ZeroDivision,
    num_classes: int | None,
) -> Planner:
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division)
    return partial(given.plan, ratios=(RECALL,))


def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The harmonic mean of precision and recall.

    ::

        2 * tp / (2 * tp + fp + fn)

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    labels, pos_label, average, zero_division, num_classes
        As in `precision_score`.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``; with ``average=None``, ``(*batch, classes)``.

    References
    ----------
    Sokolova and Lapalme (2009), A systematic analysis of performance measures for classification
    tasks. doi:10.1016/j.ipm.2009.03.002

    Examples
    --------
    >>> float(xm.f1_score([0, 1, 2, 2], [0, 1, 2, 2], average="macro"))
    1.0
    """
    return measure(f1_score, locals())


@planner_of(f1_score, "label", greater_is_better=True, range=ZERO_TO_ONE)
def _plan_f1(
    labels: Any,
    pos_label: Any,
    average: Average,
    zero_division: ZeroDivision,
    num_classes: int | None,
) -> Planner:
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division)
    return partial(given.plan, ratios=(f_score(1),))


def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The F-score in which recall counts `beta` times as much as precision.

    ::

        (1 + beta**2) * tp / ((1 + beta**2) * tp + fp + beta**2 * fn)

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    beta
        0 gives the precision, and infinity the recall.
    labels, pos_label, average, zero_division, num_classes
        As in `precision_score`.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``; with ``average=None``, ``(*batch, classes)``.

    References
    ----------
    Sokolova and Lapalme (2009), A systematic analysis of performance measures for classification
    tasks. doi:10.1016/j.ipm.2009.03.002

    Examples
    --------
    >>> float(xm.fbeta_score([1, 1, 0], [1, 0, 0], beta=0))
    1.0
    """
    return measure(fbeta_score, locals())


@planner_of(fbeta_score, "label", greater_is_better=True, range=ZERO_TO_ONE)
def _plan_fbeta(
    beta: float,
    labels: Any,
    pos_label: Any,
    average: Average,
    zero_division: ZeroDivision,
    num_classes: int | None,
) -> Planner:
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division)
    return partial(given.plan, ratios=(f_score(beta),))


def jaccard_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """Intersection over union of the true and predicted rows of a class.

    ::

        tp / (tp + fp + fn)

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    labels, pos_label, average, zero_division, num_classes
        As in `precision_score`.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``; with ``average=None``, ``(*batch, classes)``.

    References
    ----------
    Jaccard (1912). doi:10.1111/j.1469-8137.1912.tb05611.x

    Examples
    --------
    >>> float(xm.jaccard_score([1, 1, 0], [1, 0, 0]))
    0.5
    """
    return measure(jaccard_score, locals())


@planner_of(jaccard_score, "label", greater_is_better=True, range=ZERO_TO_ONE)
def _plan_jaccard(
    labels: Any,
    pos_label: Any,
    average: Average,
    zero_division: ZeroDivision,
    num_classes: int | None,
) -> Planner:
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division)
    return partial(given.plan, ratios=(JACCARD,))


def precision_recall_fscore_support(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float = 1.0,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average = None,
    warn_for: Collection[str] = ("precision", "recall", "f-score"),
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> PrecisionRecallFScoreSupport:
    """Precision, recall, F-beta and the true weight of each class, from one pass.

    ::

        precision_score, recall_score, fbeta_score, and support = tp + fn

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    beta
        0 gives the precision, and infinity the recall.
    labels, pos_label, average, zero_division, num_classes
        As in `precision_score`.
    warn_for
        The scores that warn of 0 / 0.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    PrecisionRecallFScoreSupport
        ``precision``, ``recall``, ``fscore`` and ``support``, each of shape ``(*batch, classes)``.
        With an `average`, the shape is ``batch``, and ``support`` is None.

    References
    ----------
    Sokolova and Lapalme (2009), A systematic analysis of performance measures for classification
    tasks. doi:10.1016/j.ipm.2009.03.002

    Examples
    --------
    >>> xm.precision_recall_fscore_support([0, 0, 1], [0, 1, 1]).support
    array([2, 1])
    """
    return measure(precision_recall_fscore_support, locals())


@planner_of(precision_recall_fscore_support, "label")
def _plan_precision_recall_fscore_support(
    beta: float,
    labels: Any,
    pos_label: Any,
    average: Average,
    warn_for: Collection[str],
    zero_division: ZeroDivision,
    num_classes: int | None,
) -> Planner:
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division, warn_for)
    ratios = (PRECISION, RECALL, f_score(beta))

    def plan(rows: Outline) -> Plan:
        convert = as_counts(rows)

        def pack(
            ctx: Context, scores: list[Array], support: Array | None
        ) -> PrecisionRecallFScoreSupport:
            if average is not None or support is None:
                return PrecisionRecallFScoreSupport._make([*scores, None])
            return PrecisionRecallFScoreSupport._make([*scores, convert(ctx, support, 1)])

        return given.plan(rows, ratios, pack)

    return plan
