"""How often predicted labels are right."""

from typing import Any

from xpmetrics._engine.call import measure
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import NOT_NEGATIVE, ZERO_TO_ONE, Plan, Planner
from xpmetrics._intake import options
from xpmetrics._intake.classes import counted_classes, label_list
from xpmetrics._intake.decoders import integers, unpadded
from xpmetrics._intake.outline import Outline, is_multilabel
from xpmetrics._intake.samples import PADDING, Reader, Samples
from xpmetrics._metrics import terms
from xpmetrics._metrics.families import MULTILABEL_FLAGS, mean_of, of_means, total_of
from xpmetrics._statistics.sums import FLAGS, Sum, WeightedSum
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray


def pair_reader(rows: Outline, num_classes: int | None, labels: Any = None) -> Reader:
    """Return the reader for a metric that only compares the two labels of each row.

    Such a metric needs no list of classes. With `num_classes`, the labels are checked against it.
    """
    if is_multilabel(rows):
        return MULTILABEL_FLAGS
    if num_classes is None:
        is_padding_a_class = labels is not None and PADDING in label_list(labels)
        return Reader(integers if is_padding_a_class else unpadded, integers)
    classes = counted_classes(rows, None, num_classes)
    return Reader(classes, classes)


def accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of rows that are right.

    ::

        mean(y_true == y_pred)

    A multilabel row is right if all its columns are.

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    normalize
        False gives the weighted sum instead of the mean.
    labels
        Beside a logit for each class: the label of each column, in sorted order, unless they are
        0..k-1. It leaves no row out.
    num_classes
        Never needed. If it is given, the labels must be 0..k-1.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Sokolova and Lapalme (2009), A systematic analysis of performance measures for classification
    tasks. doi:10.1016/j.ipm.2009.03.002

    Examples
    --------
    >>> float(xm.accuracy_score(["cat", "dog"], ["cat", "cat"]))
    0.5
    """
    return measure(accuracy_score, locals())


@planner_of(
    accuracy_score,
    "label",
    greater_is_better=True,
    range=ZERO_TO_ONE,
    labels_only_name_columns=True,
)
def _plan_accuracy(normalize: bool, labels: Any, num_classes: int | None) -> Planner:
    formula = mean_of if options.flag("normalize", normalize) else total_of
    within = None if normalize else NOT_NEGATIVE

    def plan(rows: Outline) -> Plan:
        term = terms.hit if rows.truth_columns is None else terms.all_hit
        return Plan(
            pair_reader(rows, num_classes, labels),
            (Sum(term, unseen_terms=FLAGS),),
            formula,
            range=within,
        )

    return plan


def zero_one_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of rows that are wrong.

    ::

        mean(y_true != y_pred)

    A multilabel row is wrong if any of its columns is.

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    normalize
        False gives the weighted sum instead of the mean.
    labels
        Beside a logit for each class: the label of each column, in sorted order, unless they are
        0..k-1. It leaves no row out.
    num_classes
        Never needed. If it is given, the labels must be 0..k-1.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Sokolova and Lapalme (2009), A systematic analysis of performance measures for classification
    tasks. doi:10.1016/j.ipm.2009.03.002

    Examples
    --------
    >>> float(xm.zero_one_loss([0, 1, 2, 3], [0, 1, 2, 0]))
    0.25
    """
    return measure(zero_one_loss, locals())


@planner_of(
    zero_one_loss,
    "label",
    greater_is_better=False,
    range=ZERO_TO_ONE,
    labels_only_name_columns=True,
)
def _plan_zero_one_loss(normalize: bool, labels: Any, num_classes: int | None) -> Planner:
    formula = mean_of if options.flag("normalize", normalize) else total_of
    within = None if normalize else NOT_NEGATIVE

    def plan(rows: Outline) -> Plan:
        term = terms.miss if rows.truth_columns is None else terms.any_miss
        return Plan(
            pair_reader(rows, num_classes, labels),
            (Sum(term, unseen_terms=FLAGS),),
            formula,
            range=within,
        )

    return plan


def hamming_loss(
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
    """The share of labels that are wrong; each column of a multilabel row counts on its own.

    ::

        mean over rows and columns of (y_true != y_pred)

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    labels
        Beside a logit for each class: the label of each column, in sorted order, unless they are
        0..k-1. It leaves no row out.
    num_classes
        Never needed. If it is given, the labels must be 0..k-1.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Tsoumakas, Katakis and Vlahavas (2010), Mining multi-label data.
    doi:10.1007/978-0-387-09823-4_34

    Examples
    --------
    >>> float(xm.hamming_loss([[0, 1], [1, 1]], [[0, 1], [1, 0]]))
    0.25
    """
    return measure(hamming_loss, locals())


@planner_of(
    hamming_loss, "label", greater_is_better=False, range=ZERO_TO_ONE, labels_only_name_columns=True
)
def _plan_hamming_loss(labels: Any, num_classes: int | None) -> Planner:
    def plan(rows: Outline) -> Plan:
        over_columns = None if rows.truth_columns is None else lambda ctx, x: ctx.ops.mean(x)
        return of_means(
            pair_reader(rows, num_classes, labels), [_MissesOfCells(terms.miss)], over_columns
        )

    return plan


class _MissesOfCells(Sum):
    """The misses of each column, for a mean in which every cell that is kept counts alike.

    If some cells are masked, each row adds to the denominator only the share of its cells that are
    kept.
    """

    def build(self, samples: Samples) -> WeightedSum:
        summed = super().build(samples)
        if samples.kept_cells is None:
            return summed
        return summed._replace(
            weight=samples.ops.mean(samples.total(samples.kept_cells))[..., None]
        )
