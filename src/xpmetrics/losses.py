"""The loss of each sample, unreduced and differentiable. The mean metrics average just these.

Each function takes the inputs of its metric. The result has the prediction's shape, less its
axis of classes. It is multiplied by `sample_weight` and `class_weight`, and is 0 where `where`
masks a row. Under a JAX trace, a bad value makes its whole batch slice NaN.
"""

from collections.abc import Callable
from typing import Any, Literal

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.plan import Plan
from xpmetrics._engine.run import backend_of, refuse_lazy, run_plan
from xpmetrics._intake import options, shapes
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._intake.samples import Samples
from xpmetrics._metrics import terms
from xpmetrics._metrics.accuracy import pair_reader
from xpmetrics._metrics.probability import Loss, brier_of, hinge_of, log_loss_of
from xpmetrics._metrics.regression import NUMBERS
from xpmetrics._statistics.sums import Sum
from xpmetrics._statistics.sweep import Whole

__all__ = ["absolute_error", "brier", "hinge", "log_loss", "pinball", "squared_error", "zero_one"]


def squared_error(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """(y_true - y_pred)², for each output.

    Examples
    --------
    >>> xm.losses.squared_error([1, 2], [1, 4])
    array([0., 4.])
    """
    inputs = Inputs(y_true, y_pred, sample_weight, where)
    return _per_sample("squared_error", _of_values(Sum(terms.squared_error)), inputs, axis)


def absolute_error(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """|y_true - y_pred|, for each output.

    Examples
    --------
    >>> xm.losses.absolute_error([1, 2], [1, 4])
    array([0., 2.])
    """
    inputs = Inputs(y_true, y_pred, sample_weight, where)
    return _per_sample("absolute_error", _of_values(Sum(terms.absolute_error)), inputs, axis)


def pinball(
    y_true: Array,
    y_pred: Array,
    *,
    alpha: float = 0.5,
    sample_weight: Array | None = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The loss of `mean_pinball_loss`, for each output.

    Examples
    --------
    >>> xm.losses.pinball([4, 0], [0, 4], alpha=0.75)
    array([3., 1.])
    """
    loss = Sum(terms.pinball, (options.number("alpha", alpha, 0, 1, "[]"),))
    inputs = Inputs(y_true, y_pred, sample_weight, where)
    return _per_sample("pinball", _of_values(loss), inputs, axis)


def log_loss(
    y_true: Array,
    y_proba: Array,
    *,
    labels: Any = None,
    from_logits: bool = False,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """-ln(the probability of the true class), as in `xpmetrics.log_loss`.

    Examples
    --------
    >>> xm.losses.log_loss([0, 1], [0.5, 0.25]).round(3)
    array([0.693, 1.386])
    """
    inputs = Inputs(y_true, y_proba, sample_weight, where, class_weight=class_weight)
    return _per_sample(
        "log_loss", lambda rows: log_loss_of(rows, labels, from_logits), inputs, axis, "y_proba"
    )


def brier(
    y_true: Array,
    y_proba: Array,
    *,
    pos_label: Any = None,
    labels: Any = None,
    scale_by_half: bool | Literal["auto"] = "auto",
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The loss of `brier_score_loss`.

    Examples
    --------
    >>> xm.losses.brier([0, 1], [0.5, 1.0])
    array([0.25, 0.  ])
    """
    inputs = Inputs(y_true, y_proba, sample_weight, where, class_weight=class_weight)
    return _per_sample(
        "brier",
        lambda rows: brier_of(rows, pos_label, labels, scale_by_half),
        inputs,
        axis,
        "y_proba",
    )


def hinge(
    y_true: Array,
    pred_decision: Array,
    *,
    labels: Any = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """max(0, 1 - margin), as in `hinge_loss`.

    Examples
    --------
    >>> xm.losses.hinge([0, 1], [-2.0, 0.5])
    array([0. , 0.5])
    """
    inputs = Inputs(y_true, pred_decision, sample_weight, where, class_weight=class_weight)
    return _per_sample("hinge", lambda rows: hinge_of(rows, labels), inputs, axis, "pred_decision")


def zero_one(
    y_true: Array,
    y_pred: Array,
    *,
    num_classes: int | None = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """1 where the predicted label, or any column of a multilabel row, is wrong.

    Examples
    --------
    >>> xm.losses.zero_one([0, 1], [0, 2])
    array([0., 1.])
    """
    inputs = Inputs(y_true, y_pred, sample_weight, where, class_weight=class_weight)
    return _per_sample("zero_one", lambda rows: _of_labels(rows, num_classes), inputs, axis)


def _of_values(loss: Sum) -> Callable[[Rows], Loss]:
    def choose(rows: Rows) -> Loss:
        shapes.require_same_columns(rows)
        return Loss(NUMBERS, loss)

    return choose


def _of_labels(rows: Rows, num_classes: int | None) -> Loss:
    term = terms.miss if rows.truth_columns is None else terms.any_miss
    return Loss(pair_reader(rows, num_classes), Sum(term))


def _per_sample(
    name: str,
    choose: Callable[[Rows], Loss],
    inputs: Inputs,
    axis: int | None,
    prediction: str = "y_pred",
) -> Array:
    refuse_lazy(f"losses.{name}", *inputs)

    def work(ops: Backend, *arrays: Any) -> Array:
        rows = lay_out(ops, Inputs(*arrays), axis, ("y_true", prediction))
        reader, loss = choose(rows)

        def weighted(samples: Samples) -> Array:
            return samples.per_slice(samples.weighted(loss.per_row(samples)))

        plan = Plan(reader, (Whole(weighted),), lambda ctx, losses: losses, None, may_be_empty=True)
        losses = run_plan(rows, f"losses.{name}", plan)
        if reader is NUMBERS and rows.was_column:
            losses = losses[..., None]
        if rows.pooled is None:
            return losses
        return ops.xp.reshape(losses, (*rows.pooled, *losses.shape[1:]))

    return backend_of(inputs).run(work, *inputs, differentiable=True)
