"""Losses of predicted probabilities and decision values."""

import math
from typing import Any, Literal

from xpmetrics._engine.call import measure
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import options
from xpmetrics._intake.outline import Outline
from xpmetrics._metrics import terms
from xpmetrics._metrics.families import EVEN_ODDS, LOSS, mean_of, of_means, total_of
from xpmetrics._metrics.probability.row_losses import (
    brier_of,
    checking_row_sums,
    hinge_of,
    log_loss_of,
)
from xpmetrics._statistics.sums import Sum
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray


def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """Cross-entropy: how surprised the prediction is by the truth.

    ::

        mean(-ln(probability of the true class))

    Parameters
    ----------
    y_true
        A label per row, or a column per class: 0 and 1, or probabilities that sum to 1.
    y_proba
        The probability of the positive class, or a column per class. It is clipped at the epsilon
        of its own dtype.
    normalize
        False gives the weighted sum instead of the mean.
    labels
        The labels of the columns, in sorted order, if they are not 0..k-1.
    from_logits
        `y_proba` holds logits, which go through a sigmoid or softmax, with no clipping.
    sample_weight, class_weight, where, ignore_index, axis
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
    >>> round(float(xm.log_loss([0, 1], [0.5, 0.5])), 4)
    0.6931
    >>> float(xm.log_loss([0], [1000.0], from_logits=True))
    1000.0
    """
    return measure(log_loss, locals())


@planner_of(log_loss, "probability", **LOSS)
def _plan_log_loss(normalize: bool, labels: Any) -> Planner:
    formula = mean_of if options.flag("normalize", normalize) else total_of

    def plan(rows: Outline) -> Plan:
        loss = log_loss_of(rows, labels)
        return checking_row_sums(rows, Plan(loss.reader, (loss.sum,), formula))

    return plan


def perplexity(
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
    """The number of equally likely classes that would surprise as much as the prediction does.

    ::

        exp(mean(-ln(probability of the true class)))

    Nothing is clipped, so a true class with no probability gives infinity. For tokens of shape
    ``(sequences, length)``, ``axis=None`` pools them, and ``axis=1`` gives one per sequence.

    Parameters
    ----------
    y_true, y_proba, labels
        As in `log_loss`.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Jelinek, Mercer, Bahl and Baker (1977), Perplexity: a measure of the difficulty of speech
    recognition tasks. doi:10.1121/1.2016299

    Examples
    --------
    >>> tokens, logits = np.array([[3, 1, -100]]), np.zeros((1, 3, 4))
    >>> float(xm.perplexity(tokens, logits, from_logits=True, where=tokens >= 0, axis=None))
    4.0
    """
    return measure(perplexity, locals())


@planner_of(
    perplexity, "probability", greater_is_better=False, differentiable=True, range=(1.0, math.inf)
)
def _plan_perplexity(labels: Any) -> Planner:
    def plan(rows: Outline) -> Plan:
        reader, loss = log_loss_of(rows, labels)
        if not rows.is_logits:
            term = terms.surprise if rows.truth_columns is None else terms.soft_surprise
            loss = Sum(term, unbounded=True, unseen_terms=(EVEN_ODDS,))
        return checking_row_sums(rows, of_means(reader, [loss], lambda ctx, x: ctx.xp.exp(x)))

    return plan


def brier_score_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
    labels: ArrayLike | None = None,
    scale_by_half: bool | Literal["auto"] = "auto",
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mean squared distance between the probabilities and the true class, over all classes.

    ::

        mean over rows of sum over classes of (probability - is_true_class) ** 2

    Parameters
    ----------
    y_true
        A label per row, or a column per class: 0 and 1, or probabilities that sum to 1.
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
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Brier (1950). ``doi:10.1175/1520-0493(1950)078<0001:VOFEIT>2.0.CO;2``

    Examples
    --------
    >>> float(xm.brier_score_loss([0, 1], [0.5, 1.0]))
    0.125
    """
    return measure(brier_score_loss, locals())


@planner_of(brier_score_loss, "probability", **LOSS)
def _plan_brier_score_loss(
    pos_label: Any, labels: Any, scale_by_half: bool | Literal["auto"]
) -> Planner:
    def plan(rows: Outline) -> Plan:
        loss = brier_of(rows, pos_label, labels, scale_by_half)
        worst = (rows.pred_columns or 2) * loss.sum.options[0]  # every column is off by 1
        return checking_row_sums(rows, Plan(loss.reader, (loss.sum,), mean_of, range=(0.0, worst)))

    return plan


def hinge_loss(
    y_true: ArrayLike,
    pred_decision: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """How far, on average, the margin falls short of 1.

    ::

        mean(max(0, 1 - margin))

    The margin is the decision value, negated for a negative row. With a column per class, it is the
    true column's lead over its best rival.

    Parameters
    ----------
    y_true
        A label per row.
    pred_decision
        A decision value for the positive class, or a column per class.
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
    Cortes and Vapnik (1995), Support-vector networks. doi:10.1007/BF00994018

    Examples
    --------
    >>> float(xm.hinge_loss([0, 1], [-2.0, 0.5]))
    0.25
    """
    return measure(hinge_loss, locals())


@planner_of(hinge_loss, "score", takes_margins=True, **LOSS)
def _plan_hinge_loss(labels: Any) -> Planner:
    def plan(rows: Outline) -> Plan:
        loss = hinge_of(rows, labels)
        return of_means(loss.reader, [loss.sum])

    return plan
