"""The loss of each sample, unreduced and differentiable. The mean metrics average just these.

Each function takes the inputs of its metric. The result has the prediction's shape, less its
axis of classes. It is multiplied by `sample_weight` and `class_weight`, and is 0 where `where`
masks a row. Under a JAX trace, a bad value makes its whole batch slice NaN.
"""

from collections.abc import Callable
from typing import Any, Literal

from xpmetrics._backend import Array
from xpmetrics._engine.call import on_rows, run_plan
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import options, outline
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._intake.samples import Samples
from xpmetrics._metrics import terms
from xpmetrics._metrics.classification.accuracy import pair_reader
from xpmetrics._metrics.families import NUMBERS
from xpmetrics._metrics.probability.row_losses import RowLoss, brier_of, hinge_of, log_loss_of
from xpmetrics._statistics.base import FromAllRows
from xpmetrics._statistics.sums import Sum
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray

__all__ = ["absolute_error", "brier", "hinge", "log_loss", "pinball", "squared_error", "zero_one"]


def squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The squared error of each row and output.

    ::

        (y_true - y_pred) ** 2

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted number per row, or a column per output.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        The prediction's shape, less any axis of classes.

    Examples
    --------
    >>> xm.losses.squared_error([1, 2], [1, 4])
    array([0., 4.])
    """
    inputs = Inputs(y_true, y_pred, sample_weight, where, ignore_index=ignore_index)
    return _per_sample("squared_error", _of_values(Sum(terms.squared_error)), inputs, axis)


def absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The size of the error of each row and output.

    ::

        abs(y_true - y_pred)

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted number per row, or a column per output.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        The prediction's shape, less any axis of classes.

    Examples
    --------
    >>> xm.losses.absolute_error([1, 2], [1, 4])
    array([0., 2.])
    """
    inputs = Inputs(y_true, y_pred, sample_weight, where, ignore_index=ignore_index)
    return _per_sample("absolute_error", _of_values(Sum(terms.absolute_error)), inputs, axis)


def pinball(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    alpha: float = 0.5,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The loss of `mean_pinball_loss`, for each output.

    ::

        alpha * max(y_true - y_pred, 0) + (1 - alpha) * max(y_pred - y_true, 0)

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted number per row, or a column per output.
    alpha
        The quantile that is predicted, from 0 to 1.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        The prediction's shape, less any axis of classes.

    References
    ----------
    Koenker and Bassett (1978), Regression quantiles. doi:10.2307/1913643

    Examples
    --------
    >>> xm.losses.pinball([4, 0], [0, 4], alpha=0.75)
    array([3., 1.])
    """
    loss = Sum(terms.pinball, (options.number("alpha", alpha, 0, 1, "[]"),))
    inputs = Inputs(y_true, y_pred, sample_weight, where, ignore_index=ignore_index)
    return _per_sample("pinball", _of_values(loss), inputs, axis)


def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The loss of `xpmetrics.log_loss`, for each row.

    ::

        -ln(probability of the true class)

    Parameters
    ----------
    y_true
        A label per row, or a 0/1 column per class.
    y_proba
        The probability of the positive class, or a column per class.
    labels
        The labels of the columns, in sorted order, if they are not 0..k-1.
    from_logits
        `y_proba` holds logits, which go through a sigmoid or softmax, with no clipping.
    sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        The prediction's shape, less any axis of classes.

    References
    ----------
    Gneiting and Raftery (2007), Strictly proper scoring rules, prediction, and estimation.
    doi:10.1198/016214506000001437

    Examples
    --------
    >>> xm.losses.log_loss([0, 1], [0.5, 0.25]).round(3)
    array([0.693, 1.386])
    """
    inputs = Inputs(y_true, y_proba, sample_weight, where, ignore_index=ignore_index)
    return _per_sample(
        "log_loss",
        lambda rows: log_loss_of(rows, labels),
        inputs,
        axis,
        "y_proba",
        class_weight=class_weight,
        from_logits=from_logits,
    )


def brier(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    pos_label: Label | None = None,
    labels: ArrayLike | None = None,
    scale_by_half: bool | Literal["auto"] = "auto",
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The loss of `brier_score_loss`, for each row.

    ::

        sum over classes of (probability - is_true_class) ** 2

    Parameters
    ----------
    y_true
        A label per row, or a 0/1 column per class.
    y_proba
        The probability of the positive class, or a column per class.
    pos_label
        The class of a single probability per row.
    labels
        The labels of the columns, in sorted order, if they are not 0..k-1.
    scale_by_half
        Halve it, to lie in [0, 1]. ``"auto"`` does so for two classes.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        The prediction's shape, less any axis of classes.

    References
    ----------
    Brier (1950). ``doi:10.1175/1520-0493(1950)078<0001:VOFEIT>2.0.CO;2``

    Examples
    --------
    >>> xm.losses.brier([0, 1], [0.5, 1.0])
    array([0.25, 0.  ])
    """
    inputs = Inputs(y_true, y_proba, sample_weight, where, ignore_index=ignore_index)
    return _per_sample(
        "brier",
        lambda rows: brier_of(rows, pos_label, labels, scale_by_half),
        inputs,
        axis,
        "y_proba",
        class_weight=class_weight,
        from_logits=from_logits,
    )


def hinge(
    y_true: ArrayLike,
    pred_decision: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The loss of `hinge_loss`, for each row.

    ::

        max(0, 1 - margin)

    Parameters
    ----------
    y_true
        A label per row.
    pred_decision
        A decision value for the positive class, or a column per class.
    labels
        The labels of the columns, in sorted order, if they are not 0..k-1.
    sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        The prediction's shape, less any axis of classes.

    References
    ----------
    Cortes and Vapnik (1995), Support-vector networks. doi:10.1007/BF00994018

    Examples
    --------
    >>> xm.losses.hinge([0, 1], [-2.0, 0.5])
    array([0. , 0.5])
    """
    inputs = Inputs(y_true, pred_decision, sample_weight, where, ignore_index=ignore_index)
    return _per_sample(
        "hinge",
        lambda rows: hinge_of(rows, labels),
        inputs,
        axis,
        "pred_decision",
        class_weight=class_weight,
    )


def zero_one(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """1 where the predicted label, or any column of a multilabel row, is wrong.

    ::

        y_true != y_pred

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    num_classes
        Never needed. If it is given, the labels must be 0..k-1.
    sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        The prediction's shape, less any axis of classes.

    Examples
    --------
    >>> xm.losses.zero_one([0, 1], [0, 2])
    array([0., 1.])
    """
    inputs = Inputs(y_true, y_pred, sample_weight, where, ignore_index=ignore_index)
    return _per_sample(
        "zero_one",
        lambda rows: _of_labels(rows, num_classes),
        inputs,
        axis,
        class_weight=class_weight,
    )


def _of_values(loss: Sum) -> Callable[[Outline], RowLoss]:
    """Return the `choose` of `_per_sample` for a regression loss, which suits any numbers."""

    def choose(rows: Outline) -> RowLoss:
        outline.require_same_columns(rows)
        return RowLoss(NUMBERS, loss)

    return choose


def _of_labels(rows: Outline, num_classes: int | None) -> RowLoss:
    term = terms.miss if rows.truth_columns is None else terms.any_miss
    return RowLoss(pair_reader(rows, num_classes), Sum(term))


def _weighted(samples: Samples, loss: Sum) -> Array:
    """Return each row's loss times its weight: `(*batch, rows)` or `(*batch, rows, outputs)`."""
    return samples.per_slice(samples.weighted(loss.per_row(loss.prepared(samples))))


def _per_sample(
    name: str,
    choose: Callable[[Outline], RowLoss],
    inputs: Inputs,
    axis: Axis,
    prediction: str = "y_pred",
    *,
    class_weight: Any = None,
    from_logits: bool = False,
) -> ResultArray:
    """Lay out the inputs, and return the loss of each row in the shape that the caller passed.

    `choose` picks the reader and the loss from the outline of the rows, which carries
    `from_logits`. `prediction` is the public function's name for its second argument.
    """
    name = f"losses.{name}"

    def work(rows: Rows) -> Any:
        rows = rows.weighted_by(class_weight)
        is_logits = options.flag("from_logits", from_logits)
        reader, loss = choose(Outline.of(rows).as_logits(is_logits))
        statistics = (FromAllRows(_weighted, (loss,)),)
        plan = Plan(reader, statistics, lambda ctx, losses: losses, None, may_be_empty=True)
        losses = run_plan(rows, name, plan)
        if reader is NUMBERS and rows.origin.was_column:
            losses = losses[..., None]
        if rows.origin.pooled is None:
            return losses
        columns = losses.shape[len(rows.batch) + 1 :]
        return rows.ops.xp.reshape(losses, (*rows.batch, *rows.origin.pooled, *columns))

    arguments = "y_true", prediction
    result: ResultArray = on_rows(
        work,
        inputs,
        RowKind(axis),
        arguments,
        name=name,
        options=[class_weight],
        differentiable=True,
    )
    return result
