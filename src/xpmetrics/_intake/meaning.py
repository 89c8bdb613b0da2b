"""What a truth and a prediction stand for. `docs/reference.md` has the same rule as a table.

It follows from shapes and options alone. Values can make a call fail, but never change its reading.
"""

from enum import Enum, auto
from typing import Literal

from xpmetrics._intake import shapes
from xpmetrics._intake.rows import Rows


class Meaning(Enum):
    LABELS = auto()  # a true and a predicted label for each row
    BINARY = auto()  # a label, and one score for the positive class
    BINARY_HEAD = auto()  # a label, and two columns that come to one score
    CLASSES = auto()  # a label, and a score for each class
    MULTILABEL = auto()  # a binary problem in each column
    CLASS_SHARES = auto()  # the true and the predicted probability of each class


def meaning_of(
    rows: Rows, prediction: Literal["label", "score", "probability"], *, each_class: bool = False
) -> Meaning:
    """For a metric of classes. `each_class` says that it wants even two columns apart."""
    if prediction == "label":
        advice = "; for a score per class, pass from_logits=True or predict_labels"
        shapes.require_same_columns(rows, advice)
        if rows.labels.names is not None and not rows.labels.text_pred:
            raise TypeError("{} holds strings, but {} holds numbers".format(*rows.origin.arguments))
        return Meaning.LABELS if rows.truth_columns is None else Meaning.MULTILABEL
    if rows.truth_columns is not None:
        shapes.require_same_columns(rows)
        return Meaning.CLASS_SHARES if prediction == "probability" else Meaning.MULTILABEL
    if rows.pred_columns is None:
        return Meaning.BINARY
    return Meaning.BINARY_HEAD if rows.pred_columns == 2 and not each_class else Meaning.CLASSES


def is_multilabel(rows: Rows) -> bool:
    """For a metric of predicted labels."""
    return meaning_of(rows, "label") is Meaning.MULTILABEL


def require_single_labels(rows: Rows) -> None:
    shapes.require_one_per_row(rows)
    meaning_of(rows, "label")
