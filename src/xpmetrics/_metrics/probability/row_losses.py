"""Which loss a row of probabilities or logits has, and how to read the row for it."""

import math
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.conclusion import Context, warn
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import decoders, options, outline
from xpmetrics._intake.classes import column_classes, label_list, require_sorted, two_classes
from xpmetrics._intake.logits import Transformed, sigmoid, softmax
from xpmetrics._intake.outline import Meaning, Outline, meaning_of
from xpmetrics._intake.samples import Decoder, Reader, Samples
from xpmetrics._metrics import terms
from xpmetrics._metrics.families import EVEN_ODDS
from xpmetrics._statistics.sums import Largest, LogSum, Sum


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
