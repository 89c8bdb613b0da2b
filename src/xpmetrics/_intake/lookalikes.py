"""Input that is valid row by row, but that as a whole is almost surely of another kind."""

import math
from collections.abc import Callable
from typing import NamedTuple

from xpmetrics._backend import Array
from xpmetrics._intake.labels import Classes, equals, integers
from xpmetrics._intake.rows import Rows


class Lookalike(NamedTuple):
    """The evidence of all the rows is summed, so it merges over blocks, batches and chunks."""

    # It gives `(*batch, rows)`: 1 if a row looks so, 0 if it cannot tell, -inf if it is not so.
    evidence: Callable[[Rows], Array]
    enough: int
    message: str
    only_warns: bool = False

    def total(self, rows: Rows) -> Array:
        """The evidence of the rows that are not masked, for each batch slice."""
        ops = rows.ops
        # The first row nearly always rules it out, which on the host spares a pass over the rest.
        if rows.size > 1 and ops.runner.if_free(lambda: ops.all(self.total(rows.first()) < 0)):
            return -math.inf
        found = self.evidence(rows)
        return ops.sum(found if rows.keep is None else ops.masked(rows.keep, found, 0.0))


def _is_one_hot(rows: Rows) -> Array:
    ops = rows.ops
    on = rows.truth if ops.kind(rows.truth) == "bool" else rows.truth == 1
    is_one_hot = ops.count(on) == 1
    if rows.kept_cells is not None:  # only multilabel data is annotated cell by cell
        is_one_hot = is_one_hot & ops.xp.all(rows.kept_cells, axis=-1)
    return ops.xp.where(is_one_hot, ops.full((), 1.0), -math.inf)


def _has_no_label(rows: Rows) -> Array:
    ops, truth = rows.ops, rows.truth
    # Beside a true 1, a predicted -1 may just be the other class.
    return ops.xp.where(
        (rows.pred == -1) & ~equals(ops, truth, -1), ops.widen(~equals(ops, truth, 1)), -math.inf
    )


def may_be_unlabelled(rows: Rows, decoder: object) -> bool:
    """Whether `predict_labels` may have marked a whole slice with -1, and `decoder` would count it.

    It does so only in a batch or under a trace. Elsewhere it raises.
    """
    ops = rows.ops
    if not rows.batch and (rows.streamed or ops.runner.can_read):
        return False
    if isinstance(decoder, Classes):
        # It was found among the predictions, or is one of the others beside `labels`.
        counts_it = decoder.discovered if -1 in decoder.codes else not decoder.closed
    else:
        counts_it = decoder is integers
    is_signed = ops.kind(rows.pred) == "integer" and ops.xp.isdtype(
        rows.pred.dtype, "signed integer"
    )
    return counts_it and is_signed and rows.labels.names is None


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
