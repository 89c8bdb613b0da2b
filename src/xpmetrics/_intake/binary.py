"""The reader of a binary problem, from one score per row or from a head of two columns."""

from typing import Any, Literal

from xpmetrics._backend import Array, Backend
from xpmetrics._intake import shapes, values
from xpmetrics._intake.classes import head_classes, two_classes
from xpmetrics._intake.logits import Transformed, sigmoid
from xpmetrics._intake.meaning import Meaning, meaning_of
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Decoder, Reader
from xpmetrics._intake.spec import spec
from xpmetrics._intake.validation import Role, Rule, Validator

# Probabilities may have been rounded to bfloat16, or to two decimals, whatever their type is now.
_OFF_ONE = 2.0**-6
_NEITHER = (
    " (two columns are probabilities that sum to 1, or logits with from_logits=True; otherwise "
    "pass one score for each row, or for a system in each row of the scores, axis=1)"
)


def is_binary_head(rows: Rows) -> bool:
    return rows.truth_columns is None and meaning_of(rows, "score") is Meaning.BINARY_HEAD


def binary_reader(
    rows: Rows,
    pos_label: Any,
    *,
    labels: Any = None,
    default: Literal["one", "greater"] = "one",
    score: Decoder = values.score,
    **of_labels: Any,
) -> Reader:
    """`score` decodes one score per row. The other keywords are those of `two_classes`."""
    if not is_binary_head(rows):
        shapes.require_one_per_row(rows)
        split = two_classes(rows, pos_label, labels=labels, default=default, **of_labels)
        return Reader(split, score)
    split, column = head_classes(rows, pos_label, labels, default)
    if rows.origin.is_logits:
        return Reader(split, Transformed(_LogitDifference(column)))
    return Reader(split, _ProbabilityOf(column))


def head_probability(rows: Rows, positive_column: int) -> Decoder:
    """From two columns to the positive class's probability, in the widest float."""
    if rows.origin.is_logits:
        return Transformed(_LogitDifference(positive_column, as_probability=True))
    return _ProbabilityOf(positive_column, for_arithmetic=True)


@spec
class _LogitDifference:
    positive_column: int
    as_probability: bool = False

    def __call__(self, ops: Backend, logits: Array) -> Array:
        own, other = (logits[..., at] for at in (self.positive_column, 1 - self.positive_column))
        log_odds = ops.less(ops.widen(own), ops.widen(other))
        return sigmoid(ops, log_odds) if self.as_probability else log_odds


@spec
class _ProbabilityOf:
    positive_column: int
    for_arithmetic: bool = False  # else it is only ranked, in its own type

    def __call__(self, given: Array, role: Role, validator: Validator) -> Array:
        ops, both = validator.ops, values.score(given, role, validator)
        first, second = ops.widen(both[..., 0]), ops.widen(both[..., 1])
        total = first + second
        validator.require(role, Rule.DOMAIN, ops.xp.abs(total - 1) <= _OFF_ONE, total, _NEITHER)
        for column in (first, second):
            validator.require(role, Rule.PROBABILITY, (column >= 0) & (column <= 1), column)
        own = both[..., self.positive_column]
        return values.unchecked(own, role, validator) if self.for_arithmetic else own
