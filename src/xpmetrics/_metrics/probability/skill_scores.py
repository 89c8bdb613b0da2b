"""The share of a loss that predicted probabilities save over the class frequencies."""

from typing import Any

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import decoders
from xpmetrics._intake.decoders import indicator
from xpmetrics._intake.outline import Outline
from xpmetrics._metrics import terms
from xpmetrics._metrics.families import SHARE_SAVED
from xpmetrics._metrics.probability.row_losses import (
    RowLoss,
    brier_of,
    checking_row_sums,
    log_loss_of,
)
from xpmetrics._metrics.regression.explained import TOO_FEW, needs_two_rows
from xpmetrics._statistics.counts import ClassTotals
from xpmetrics._statistics.sums import RowCount, WeightedSum
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray


def d2_log_loss_score(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of log loss saved over always predicting the class frequencies.

    ::

        1 - log_loss(y_true, y_proba) / log_loss(y_true, frequencies)

    Parameters
    ----------
    y_true
        A label per row, or a 0/1 column per class.
    y_proba
        The probability of the positive class, or a column per class.
    labels
        The labels of the columns, in sorted order, if they are not 0..k-1.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Cameron and Windmeijer (1997), An R-squared measure of goodness of fit for some common nonlinear
    regression models. doi:10.1016/S0304-4076(96)01818-0

    Examples
    --------
    >>> float(xm.d2_log_loss_score([0, 1], [0.5, 0.5]))
    0.0
    """
    return measure(d2_log_loss_score, locals())


@planner_of(d2_log_loss_score, "probability", **SHARE_SAVED)
def _plan_d2_log_loss(labels: Any) -> Planner:
    def entropy(ops: Backend, shares: Array) -> Array:
        return terms.cross_entropy(ops, shares, shares, 2.0**-52)

    def plan(rows: Outline) -> Plan:
        return _against_frequencies(rows, log_loss_of(rows, labels), entropy)

    return plan


def d2_brier_score(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of Brier loss saved over always predicting the class frequencies.

    ::

        1 - brier(y_true, y_proba) / brier(y_true, frequencies)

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
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Gneiting and Raftery (2007), Strictly proper scoring rules, prediction, and estimation.
    doi:10.1198/016214506000001437

    Examples
    --------
    >>> float(xm.d2_brier_score([0, 1], [0.25, 0.75]))
    0.75
    """
    return measure(d2_brier_score, locals())


@planner_of(d2_brier_score, "probability", **SHARE_SAVED)
def _plan_d2_brier(pos_label: Any, labels: Any) -> Planner:
    def impurity(ops: Backend, shares: Array) -> Array:
        return ops.sum(shares * (1 - shares))

    def plan(rows: Outline) -> Plan:
        loss = brier_of(rows, pos_label, labels, scale_by_half=False)
        return _against_frequencies(rows, loss, impurity)

    return plan


def _against_frequencies(rows: Outline, loss: RowLoss, loss_of_frequencies: Any) -> Plan:
    """Return a plan for D²: 1 - the mean loss / the loss of predicting the class frequencies.

    `loss_of_frequencies(ops, shares)` gives that baseline, `(*batch,)`, from the share of each
    class, `(*batch, classes)`.
    """
    classes = ClassTotals(rows.pred_columns or 2)

    def formula(ctx: Context, summed: WeightedSum, totals: Array, count: Array) -> Array:
        # With one label per row, dividing by the sum of the totals gives a lone class a share of
        # exactly 1. A truth with columns may have several true in a row, so it takes the weight.
        weight = summed.weight if rows.truth_columns else ctx.ops.sum(totals)
        baseline = loss_of_frequencies(ctx.ops, totals / weight[..., None])
        return needs_two_rows(ctx, 1 - ctx.ops.divide(summed.mean(ctx.ops), baseline), count)

    # The baseline is that of hard labels.
    flags = decoders.one_flag_in_all if rows.is_logits else indicator
    reader = loss.reader._replace(truth=flags) if rows.truth_columns else loss.reader
    return checking_row_sums(rows, Plan(reader, (loss.sum, classes, RowCount()), formula, TOO_FEW))
