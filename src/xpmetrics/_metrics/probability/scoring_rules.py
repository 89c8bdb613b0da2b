"""Losses of predicted probabilities and decision values."""

import math
from typing import Any, Literal, NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context, warn
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import decoders, options, outline
from xpmetrics._intake.classes import column_classes, label_list, require_sorted, two_classes
from xpmetrics._intake.decoders import indicator
from xpmetrics._intake.logits import Transformed, sigmoid, softmax
from xpmetrics._intake.outline import Meaning, Outline, meaning_of
from xpmetrics._intake.samples import Decoder, Reader, Samples
from xpmetrics._metrics import terms
from xpmetrics._metrics.families import EVEN_ODDS, LOSS, SHARE_SAVED, mean_of, of_means, total_of
from xpmetrics._metrics.regression.explained import TOO_FEW, needs_two_rows
from xpmetrics._statistics.counts import ClassTotals
from xpmetrics._statistics.sums import Largest, LogSum, RowCount, Sum, WeightedSum
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray


class RowLoss(NamedTuple):
    """A loss per row, and how to read the rows for it."""

    reader: Reader
    sum: Sum


def with_softmax_sums(samples: Samples) -> Samples:
    """Put the two results of `terms.softmax_sums` in the columns "loss" and "excess".

    Statistics that name this as their `prepare` share its one pass over the class axis.
    """
    loss, excess = terms.softmax_sums(samples.ops, samples.truth, samples.pred)
    return samples._replace(columns={"loss": loss, "excess": excess})


class _SoftmaxLoss(Sum):
    """The sum of the log loss of logits. It reads the prepared column, and ignores its term."""

    prepare = staticmethod(with_softmax_sums)

    def of_rows(self, samples: Samples) -> Array:
        return samples.columns["loss"]


class _SoftmaxLossOfLabels(_SoftmaxLoss):
    """The same for one label per row and logits that are floats."""

    spares_columns = True


def true_classes(rows: Outline, labels: Any) -> Decoder:
    """Return the decoder of the truth, which matches its classes to the predicted columns.

    It gives a boolean beside one probability per row, and a column number beside a column per
    class. A truth that has columns of its own keeps them.
    """
    if rows.is_logits and rows.pred_columns is not None and not rows.is_example:
        require_sorted(labels, rows.arguments[1])
    elif labels is not None and (listed := label_list(labels)) != sorted(listed):
        # scikit-learn accepts this call.
        warn(f"the columns are taken to be in the sorted order of labels={listed}", UserWarning)
    meaning = meaning_of(rows, "probability", each_class=True)
    if meaning is Meaning.CLASS_SHARES:
        return decoders.one_class_in_all if rows.is_logits else decoders.class_shares
    if meaning is Meaning.CLASSES:
        return column_classes(rows, labels)
    advice = f"; for more, give {rows.arguments[1]} a column per class"
    split = two_classes(rows, labels=labels, default="greater", advice=advice)
    if split.positive == split.negative:
        raise ValueError("y_true holds one label, which may be either class: pass both as labels=")
    return split


def log_loss_of(rows: Outline, labels: Any) -> RowLoss:
    """Choose the log loss for these rows: of logits if `rows.is_logits`, else of probabilities."""
    truth = true_classes(rows, labels)
    binary = rows.pred_columns is None
    if rows.is_logits:
        if binary:
            return RowLoss(
                Reader(truth, decoders.unbounded),
                Sum(terms.binary_logit_loss, unbounded=True, unseen_terms=(EVEN_ODDS,)),
            )
        reader = Reader(truth, decoders.logits)
        if rows.truth_columns is not None or rows.pred_type.kind != "float":
            return RowLoss(
                reader,
                _SoftmaxLoss(terms.prediction_itself, unbounded=True, unseen_terms=(EVEN_ODDS,)),
            )
        loss = _SoftmaxLossOfLabels(
            terms.prediction_itself, unbounded=True, checks=("pred",), unseen_terms=(EVEN_ODDS,)
        )
        return RowLoss(reader, loss)
    reader = Reader(truth, decoders.probability)
    epsilon = max(rows.pred_type.epsilon, 2.0**-52)
    if rows.truth_columns is not None:
        return RowLoss(reader, Sum(terms.cross_entropy, (epsilon,), unseen_terms=(EVEN_ODDS,)))
    return RowLoss(
        reader,
        LogSum(
            terms.binary_likelihood if binary else terms.likelihood,
            (epsilon,),
            unseen_terms=(EVEN_ODDS,),
        ),
    )


def brier_of(rows: Outline, pos_label: Any, labels: Any, scale_by_half: bool | str) -> RowLoss:
    """Choose the Brier loss for these rows. If `rows.is_logits`, they are made probabilities."""
    options.one_of("scale_by_half", scale_by_half, "auto", True, False)
    halved = (rows.pred_columns or 2) == 2 if scale_by_half == "auto" else scale_by_half
    scale = (0.5 if halved else 1.0,)
    probability: Decoder = decoders.probability
    if rows.is_logits:
        probability = Transformed(sigmoid if rows.pred_columns is None else softmax)
    if rows.pred_columns is not None:
        return RowLoss(Reader(true_classes(rows, labels), probability), Sum(terms.brier, scale))
    split = class_of_probability(rows, pos_label, labels)
    return RowLoss(Reader(split, probability), Sum(terms.binary_brier, scale))


def class_of_probability(rows: Outline, pos_label: Any, labels: Any) -> Decoder:
    """Return a decoder that flags the rows of the class whose probability is predicted."""
    outline.require_one_per_row(rows)
    return two_classes(
        rows,
        pos_label,
        labels=labels,
        default="greater" if rows.labels.names is None else "one",
        advice=f"; for more, give {rows.arguments[1]} a column per class",
    )


def hinge_of(rows: Outline, labels: Any) -> RowLoss:
    if rows.truth_columns is not None:
        outline.require_one_per_row(rows)
    term = terms.binary_hinge if rows.pred_columns is None else terms.hinge
    ordered = None if labels is None else sorted(label_list(labels))
    return RowLoss(
        Reader(true_classes(rows, ordered), decoders.finite), Sum(term, unseen_terms=(1.0,))
    )


def checking_row_sums(rows: Outline, plan: Plan) -> Plan:
    """The plan, which also warns if rows of probabilities do not sum to 1."""
    if rows.pred_columns is None or plan.reader.pred is not decoders.probability:
        return plan
    tolerance = math.sqrt(rows.pred_type.epsilon)

    def checked(ctx: Context, excess: Array, *found: Any) -> Any:
        ctx.warn(excess > tolerance, "the rows of y_proba do not sum to 1: are they probabilities?")
        return plan.formula(ctx, *found)

    return plan._replace(statistics=(Largest(_off_one), *plan.statistics), formula=checked)


def _off_one(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.xp.abs(ops.sum(pred) - 1)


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
