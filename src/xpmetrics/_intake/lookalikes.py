"""Input that is valid row by row, but that as a whole is almost surely of another kind."""

import math

from xpmetrics._backend import Array
from xpmetrics._intake.decoders import Classes, equals, integers
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Lookalike


def _is_one_hot(rows: Rows) -> Array:
    """The evidence of each row: 1 if it has exactly one true flag, and -inf if not."""
    ops = rows.ops
    on = rows.truth if ops.kind(rows.truth) == "bool" else rows.truth == 1
    is_one_hot = ops.count(on) == 1
    if rows.kept_cells is not None:  # only multilabel data is annotated cell by cell
        is_one_hot = is_one_hot & ops.xp.all(rows.kept_cells, axis=-1)
    return ops.xp.where(is_one_hot, ops.full((), 1.0), -math.inf)


def _has_no_label(rows: Rows) -> Array:
    """The evidence of each row that the prediction is -1 throughout, and that -1 is no class."""
    ops, truth = rows.ops, rows.truth
    # Beside a true 1, a predicted -1 may just be the other class.
    return ops.xp.where(
        (rows.pred == -1) & ~equals(ops, truth, -1), ops.widen(~equals(ops, truth, 1)), -math.inf
    )


def may_be_unlabelled(rows: Outline, decoder: object) -> bool:
    """Whether `predict_labels` may have marked a whole slice with -1, and `decoder` would count it.

    It does so only in a batch or under a trace. Elsewhere it raises.
    """
    if not rows.batch and (rows.streamed or not rows.is_traced):
        return False
    if isinstance(decoder, Classes):
        # It was found among the predictions, or is one of the others beside `labels`.
        counts_it = decoder.discovered if -1 in decoder.codes else not decoder.closed
    else:
        counts_it = decoder is integers
    return counts_it and rows.pred_type.is_signed_integer and rows.labels.names is None


ONE_CLASS_OR_MANY = (
    "for one class in each row, pass y_true.argmax(-1); for multilabel data, pass "
    "predict_labels(y_pred, from_logits=True, axis=-1) as the prediction"
)
ONE_HOT = Lookalike(
    _is_one_hot,
    100,
    f"y_true is one-hot in every row, but would be read as multilabel: {ONE_CLASS_OR_MANY}",
)
UNLABELLED = Lookalike(
    _has_no_label,
    1,
    "y_pred holds only -1, which is no true label, and which predict_labels gives for NaN scores",
)
