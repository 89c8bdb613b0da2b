"""Losses of predicted probabilities and decision values."""

import math
from typing import Any, Literal, NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.plan import Context, Need, Plan, mean_of, total_of
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._engine.verdict import warn
from xpmetrics._intake import options, shapes, values
from xpmetrics._intake.classes import column_classes, label_list, two_classes
from xpmetrics._intake.labels import indicator
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Decoder, Reader
from xpmetrics._metrics import terms
from xpmetrics._metrics.explained import TOO_FEW, needs_two_rows
from xpmetrics._statistics.counts import ClassTotals
from xpmetrics._statistics.sums import Largest, LogSum, RowCount, Sum, Summed


class Loss(NamedTuple):
    """A loss per row, and how to read the rows for it."""

    reader: Reader
    sum: Sum


def _true_classes(rows: Rows, labels: Any) -> Decoder:
    if labels is not None and (listed := label_list(labels)) != sorted(listed):
        warn(f"the columns are taken to be in the sorted order of labels={listed}", UserWarning)
    if rows.truth_columns is not None:
        shapes.require_same_columns(rows)
        return indicator
    if rows.pred_columns is not None:
        return column_classes(rows, labels)
    advice = f"; for more, give {rows.arguments[1]} a column per class"
    split = two_classes(rows, labels=labels, default="greater", advice=advice)
    if split.positive == split.negative:
        raise ValueError("y_true holds one label, which may be either class: pass both as labels=")
    return split


def log_loss_of(rows: Rows, labels: Any, from_logits: bool) -> Loss:
    truth, binary = _true_classes(rows, labels), rows.pred_columns is None
    if options.flag("from_logits", from_logits):
        term = terms.binary_logit_loss if binary else terms.logit_loss
        return Loss(Reader(truth, values.unbounded), Sum(term, unbounded=True))
    reader, epsilon = Reader(truth, values.probability), max(rows.ops.epsilon(rows.pred), 2.0**-52)
    if rows.truth_columns is not None:
        return Loss(reader, Sum(terms.cross_entropy, (epsilon,)))
    return Loss(reader, LogSum(terms.binary_likelihood if binary else terms.likelihood, (epsilon,)))


def brier_of(rows: Rows, pos_label: Any, labels: Any, scale_by_half: bool | str) -> Loss:
    options.one_of("scale_by_half", scale_by_half, "auto", True, False)
    halved = (rows.pred_columns or 2) == 2 if scale_by_half == "auto" else scale_by_half
    scale = (0.5 if halved else 1.0,)
    if rows.pred_columns is not None:
        return Loss(
            Reader(_true_classes(rows, labels), values.probability), Sum(terms.brier, scale)
        )
    shapes.require_one_per_row(rows)
    split = two_classes(
        rows,
        pos_label,
        labels=labels,
        default="greater" if rows.names is None else "one",
        advice="; for more, give y_proba a column per class",
    )
    return Loss(Reader(split, values.probability), Sum(terms.binary_brier, scale))


def hinge_of(rows: Rows, labels: Any) -> Loss:
    if rows.truth_columns is not None:
        shapes.require_one_per_row(rows)
    term = terms.binary_hinge if rows.pred_columns is None else terms.hinge
    ordered = None if labels is None else sorted(label_list(labels))
    return Loss(Reader(_true_classes(rows, ordered), values.finite), Sum(term))


def _checking_row_sums(rows: Rows, loss: Loss, formula: Any, *more: Need, **rest: Any) -> Plan:
    """A plan that also warns if rows of probabilities do not sum to 1."""
    needs = (loss.sum, *more)
    if rows.pred_columns is None or loss.reader.pred is not values.probability:
        return Plan(loss.reader, needs, formula, **rest)
    tolerance = math.sqrt(rows.ops.epsilon(rows.pred))

    def checked(ctx: Context, excess: Array, *found: Any) -> Any:
        ctx.warn(excess > tolerance, "the rows of y_proba do not sum to 1: are they probabilities?")
        return formula(ctx, *found)

    return Plan(loss.reader, (Largest(_off_one), *needs), checked, **rest)


def _off_one(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.xp.abs(ops.sum(pred) - 1)


@metric("probability", greater_is_better=False, differentiable=True)
def log_loss(
    y_true: Array,
    y_proba: Array,
    *,
    normalize: bool = True,
    sample_weight: Array | None = None,
    labels: Any = None,
    from_logits: bool = False,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The mean of -ln(the probability of the true class), or cross-entropy.

    Parameters
    ----------
    y_true
        A label per row, or a 0/1 column per class.
    y_proba
        The probability of the positive class, or a column per class. It is clipped at the
        epsilon of its own dtype.
    normalize
        False gives the weighted sum.
    labels
        The labels of the columns, in sorted order, if they are not 0..k-1.
    from_logits
        `y_proba` holds logits, which go through a sigmoid or softmax, with no clipping.

    Examples
    --------
    >>> round(float(xm.log_loss([0, 1], [0.5, 0.5])), 4)
    0.6931
    >>> float(xm.log_loss([0], [1000.0], from_logits=True))
    1000.0
    """
    formula = mean_of if options.flag("normalize", normalize) else total_of

    def plan(rows: Rows) -> Plan:
        return _checking_row_sums(rows, log_loss_of(rows, labels, from_logits), formula)

    return measure(log_loss, plan, y_true, y_proba, sample_weight, where, axis, class_weight)


@metric("probability", greater_is_better=False, differentiable=True)
def brier_score_loss(
    y_true: Array,
    y_proba: Array,
    *,
    sample_weight: Array | None = None,
    pos_label: Any = None,
    labels: Any = None,
    scale_by_half: bool | Literal["auto"] = "auto",
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The mean squared distance between the probabilities and the true class, over all classes.

    `scale_by_half` halves it, to lie in [0, 1]; ``"auto"`` does so for two classes. `pos_label`
    is the class of a single probability per row. The inputs are those of `log_loss`.

    Examples
    --------
    >>> float(xm.brier_score_loss([0, 1], [0.5, 1.0]))
    0.125
    """

    def plan(rows: Rows) -> Plan:
        return _checking_row_sums(rows, brier_of(rows, pos_label, labels, scale_by_half), mean_of)

    return measure(
        brier_score_loss, plan, y_true, y_proba, sample_weight, where, axis, class_weight
    )


@metric("score", greater_is_better=False, differentiable=True)
def hinge_loss(
    y_true: Array,
    pred_decision: Array,
    *,
    labels: Any = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The mean of max(0, 1 - margin). With a column per class, the margin is over the best rival.

    Examples
    --------
    >>> float(xm.hinge_loss([0, 1], [-2.0, 0.5]))
    0.25
    """

    def plan(rows: Rows) -> Plan:
        loss = hinge_of(rows, labels)
        return Plan(loss.reader, (loss.sum,), mean_of)

    return measure(
        hinge_loss, plan, y_true, pred_decision, sample_weight, where, axis, class_weight
    )


@metric("probability", greater_is_better=True, differentiable=True)
def d2_log_loss_score(
    y_true: Array,
    y_proba: Array,
    *,
    sample_weight: Array | None = None,
    labels: Any = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The share of log loss saved over always predicting the class frequencies.

    Examples
    --------
    >>> float(xm.d2_log_loss_score([0, 1], [0.5, 0.5]))
    0.0
    """

    def entropy(ops: Backend, shares: Array) -> Array:
        return terms.cross_entropy(ops, shares, shares, 2.0**-52)

    def plan(rows: Rows) -> Plan:
        return _against_frequencies(rows, log_loss_of(rows, labels, False), entropy)

    return measure(
        d2_log_loss_score, plan, y_true, y_proba, sample_weight, where, axis, class_weight
    )


@metric("probability", greater_is_better=True, differentiable=True)
def d2_brier_score(
    y_true: Array,
    y_proba: Array,
    *,
    sample_weight: Array | None = None,
    pos_label: Any = None,
    labels: Any = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The share of Brier loss saved over always predicting the class frequencies.

    Examples
    --------
    >>> float(xm.d2_brier_score([0, 1], [0.25, 0.75]))
    0.75
    """

    def impurity(ops: Backend, shares: Array) -> Array:
        return ops.sum(shares * (1 - shares))

    def plan(rows: Rows) -> Plan:
        return _against_frequencies(rows, brier_of(rows, pos_label, labels, False), impurity)

    return measure(d2_brier_score, plan, y_true, y_proba, sample_weight, where, axis, class_weight)


def _against_frequencies(rows: Rows, loss: Loss, loss_of_frequencies: Any) -> Plan:
    classes = ClassTotals(rows.pred_columns or 2)

    def formula(ctx: Context, summed: Summed, totals: Array, count: Array) -> Array:
        # A row may have several true columns; else the totals are the whole, to the last bit.
        weight = summed.weight if rows.truth_columns else ctx.ops.sum(totals)
        baseline = loss_of_frequencies(ctx.ops, totals / weight[..., None])
        return needs_two_rows(ctx, 1 - ctx.ops.divide(summed.mean(ctx.ops), baseline), count)

    return _checking_row_sums(rows, loss, formula, classes, RowCount(), undefined=TOO_FEW)
