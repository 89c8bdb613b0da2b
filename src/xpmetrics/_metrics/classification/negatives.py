"""Ratios of the true negatives: specificity, and the negative predictive value."""

from functools import partial
from typing import Any

from xpmetrics._engine.call import measure
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import ZERO_TO_ONE, Planner
from xpmetrics._metrics.classification.per_class import (
    NEGATIVE_PREDICTIVE_VALUE,
    SPECIFICITY,
    Average,
    RatioOptions,
    ZeroDivision,
)
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray


def specificity_score(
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
    """The share of the rows outside a class that are not predicted as it.

    ::

        tn / (tn + fp)

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    labels, pos_label, average, zero_division, num_classes
        As in `precision_score`. A class's negatives are the rows of all the others, and
        ``"weighted"`` goes by its own rows.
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
    >>> float(xm.specificity_score([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 0, 0]))
    0.75
    """
    return measure(specificity_score, locals())


@planner_of(specificity_score, "label", greater_is_better=True, range=ZERO_TO_ONE)
def _plan_specificity(
    labels: Any,
    pos_label: Any,
    average: Average,
    zero_division: ZeroDivision,
    num_classes: int | None,
) -> Planner:
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division)
    return partial(given.plan_of_negatives, ratio=SPECIFICITY)


def negative_predictive_value(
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
    """The share of the rows not predicted as a class that truly lie outside it.

    ::

        tn / (tn + fn)

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    labels, pos_label, average, zero_division, num_classes
        As in `precision_score`. A class's negatives are the rows of all the others, and
        ``"weighted"`` goes by its own rows.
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
    >>> float(xm.negative_predictive_value([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 0, 0]))
    0.6
    """
    return measure(negative_predictive_value, locals())


@planner_of(negative_predictive_value, "label", greater_is_better=True, range=ZERO_TO_ONE)
def _plan_negative_predictive_value(
    labels: Any,
    pos_label: Any,
    average: Average,
    zero_division: ZeroDivision,
    num_classes: int | None,
) -> Planner:
    given = RatioOptions.of(labels, pos_label, average, num_classes, zero_division)
    return partial(given.plan_of_negatives, ratio=NEGATIVE_PREDICTIVE_VALUE)
