"""The loss of each sample, unreduced and differentiable. The mean metrics average just these.

Each function takes the inputs of its metric. The result has the prediction's shape, less its
axis of classes. It is multiplied by `sample_weight` and `class_weight`, and is 0 where `where`
masks a row. Under a JAX trace, a bad value makes its whole batch slice NaN.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from xpmetrics._backend import Array
from xpmetrics._engine.call import on_rows
from xpmetrics._engine.executor import Executor
from xpmetrics._engine.metric import LibraryMetric
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import options, outline
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Rows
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
    return _per_sample(_SQUARED_ERROR, locals())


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
    return _per_sample(_ABSOLUTE_ERROR, locals())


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
    return _per_sample(_PINBALL, locals())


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
    return _per_sample(_LOG_LOSS, locals())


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
    return _per_sample(_BRIER, locals())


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
    return _per_sample(_HINGE, locals())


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
    return _per_sample(_ZERO_ONE, locals())


# Planning and running


def _loss(function: Callable[..., Any], choose: Callable[..., RowLoss]) -> LibraryMetric:
    """`choose(outline, **options)` checks the function's own options, and picks its `RowLoss`."""

    def planner(**own_options: Any) -> Planner:
        return lambda rows: _plan_of(choose(rows, **own_options))

    return LibraryMetric(f"losses.{function.__name__}", function, planner)


def _plan_of(row_loss: RowLoss) -> Plan:
    reader, loss = row_loss
    statistics = (FromAllRows(_weighted, (loss,)),)
    return Plan(reader, statistics, lambda ctx, losses: losses, None, may_be_empty=True)


def _weighted(samples: Samples, loss: Sum) -> Array:
    """Return each row's loss times its weight: `(*batch, rows)` or `(*batch, rows, outputs)`."""
    return samples.per_slice(samples.weighted(loss.per_row(loss.prepared(samples))))


def _of_values(rows: Outline, term: Callable[..., Array], *of_term: float) -> RowLoss:
    """A regression loss, which suits any numbers."""
    outline.require_same_columns(rows)
    return RowLoss(NUMBERS, Sum(term, of_term))


def _of_quantile(rows: Outline, alpha: float) -> RowLoss:
    return _of_values(rows, terms.pinball, options.number("alpha", alpha, 0, 1, "[]"))


def _of_labels(rows: Outline, num_classes: int | None) -> RowLoss:
    term = terms.miss if rows.truth_columns is None else terms.any_miss
    return RowLoss(pair_reader(rows, num_classes), Sum(term))


_SQUARED_ERROR = _loss(squared_error, partial(_of_values, term=terms.squared_error))
_ABSOLUTE_ERROR = _loss(absolute_error, partial(_of_values, term=terms.absolute_error))
_PINBALL = _loss(pinball, _of_quantile)
_LOG_LOSS = _loss(log_loss, log_loss_of)
_BRIER = _loss(brier, brier_of)
_HINGE = _loss(hinge, hinge_of)
_ZERO_ONE = _loss(zero_one, _of_labels)


def _per_sample(loss: LibraryMetric, arguments: dict[str, Any]) -> ResultArray:
    """The body of each function, which passes on its `locals()`."""
    configured = loss.with_options(arguments)

    def work(rows: Rows) -> Any:
        """Compute the losses, and give them the shape of the caller's samples."""
        executor = Executor.of([configured], rows)
        (losses,), (plan,) = executor.run(), executor.joint.plans
        if plan.reader is NUMBERS and rows.origin.was_column:
            losses = losses[..., None]
        if rows.origin.pooled is None:
            return losses
        columns = losses.shape[len(rows.batch) + 1 :]
        return rows.ops.xp.reshape(losses, (*rows.batch, *rows.origin.pooled, *columns))

    result: ResultArray = on_rows(
        work,
        loss.inputs_in(arguments),
        configured.row_kind,
        loss.arguments,
        name=loss.name,
        options=configured.array_options,
        differentiable=True,
    )
    return result
