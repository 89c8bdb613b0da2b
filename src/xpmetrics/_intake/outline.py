"""All that a plan may know of the rows, and what their truth and prediction stand for.

The meaning follows from shapes and options alone, and `docs/reference.md` has the rule as a table.
Values can make a call fail, but never change how it is read.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, Literal, NamedTuple, TypeAlias

from xpmetrics._backend import NumberType
from xpmetrics._intake.rows import (
    KnownLabels,
    Rows,
    are_column_numbers,
    distinct_labels,
    label_span,
)

# A function that searches rows for their labels, and its arguments after the rows.
LabelQuery: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...]]

# Shared by all outlines whose labels have no names, so that a plan keeps nothing of one call's.
_NUMERIC_LABELS = KnownLabels()


# The outline


class LabelSearch:
    """The one look at values that a plan may take: which labels the rows hold.

    scikit-learn finds the classes in the data, so calls that it accepts need this. Each query and
    its answer is noted, as the plan holds only for rows that give the same answers.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.answers: dict[LabelQuery, Any] = {}

    def span(self, *sources: str) -> tuple[int, int]:
        """Return the least and greatest label of `"truth"`, `"pred"` or the metric's columns."""
        found: tuple[int, int] = self._ask(label_span, *sources)
        return found

    def distinct(self, *sources: str) -> list[int]:
        """Return the sorted distinct labels of those arrays."""
        found: list[int] = self._ask(distinct_labels, *sources)
        return found

    def are_column_numbers(self, count: int) -> bool:
        """Whether all the true labels lie in `0..count-1`."""
        return bool(self._ask(are_column_numbers, count))

    def _ask(self, search: Callable[..., Any], *arguments: Any) -> Any:
        answer = self.answers[search, arguments] = search(self.rows, *arguments)
        return answer

    def close(self) -> None:
        """Let go of the rows. A plan's formula may close over its outline, and outlive the call."""
        del self.rows


class Outline(NamedTuple):
    """`Rows` without their arrays or their backend: shapes and types. A planner sees only this."""

    # These two come first, as `shapes_and_types` gives all the others.
    labels: KnownLabels
    search: LabelSearch | None  # None if the labels must not be looked for in the rows
    arguments: tuple[str, str]  # the caller's names for the truth and the prediction
    batch: tuple[int, ...]
    size: int  # 0 in a stream, where one plan serves batches of every size
    item: tuple[int, ...]  # if each row is an item, such as an image: its shape
    truth_columns: int | None  # None for one value in each row
    pred_columns: int | None
    truth_type: NumberType  # strings have been numbered, so they show as integers
    pred_type: NumberType
    weight_type: NumberType | None
    columns: tuple[tuple[str, NumberType], ...]  # the metric's own arrays, such as `attack`
    was_column: bool  # the prediction had a last axis of length 1
    is_example: bool  # no caller gave these rows: a stream only plans by them
    streamed: bool  # more rows may follow
    is_traced: bool  # no value can be read, so no shape may follow the data
    is_logits: bool  # the caller has said so of the prediction
    has_class_weight: bool

    @staticmethod
    def shapes_and_types(rows: Rows) -> tuple[Any, ...]:
        """The fields from `arguments` on, in their order.

        A plan is found again by these, or by `Rows.layout_key` in their place. So that key, which
        `layout.py` makes, must settle any field that is added here.
        """
        origin, type_of = rows.origin, rows.ops.number_type
        return (
            origin.arguments,
            rows.batch,
            0 if rows.streamed else rows.size,
            origin.item,
            rows.truth_columns,
            rows.pred_columns,
            type_of(rows.truth),
            type_of(rows.pred),
            None if rows.weight is None else type_of(rows.weight),
            tuple([(name, type_of(x)) for name, x in rows.columns.items()]) if rows.columns else (),
            origin.was_column,
            origin.is_example,
            rows.streamed,
            not rows.ops.runner.can_read,
            False,  # `is_logits`, which a planner sets through `as_logits`
            rows.class_weight is not None,
        )

    @classmethod
    def of(cls, rows: Rows) -> "Outline":
        labels = _NUMERIC_LABELS if rows.labels.are_plain_numbers else rows.labels
        search = LabelSearch(rows) if rows.shows_all_labels else None
        return cls(labels, search, *cls.shapes_and_types(rows))

    @property
    def has_whole_weights(self) -> bool:
        """Whether the types show that every row's weight is a whole number."""
        is_whole = self.weight_type is None or self.weight_type.kind != "float"
        return is_whole and not self.has_class_weight

    def type_of(self, name: str) -> NumberType:
        """Return the type of ``"truth"``, ``"pred"``, or one of the metric's own columns."""
        return {**dict(self.columns), "truth": self.truth_type, "pred": self.pred_type}[name]

    def as_logits(self, from_logits: bool = True) -> "Outline":
        return self._replace(is_logits=True) if from_logits else self


# Shapes that a planner can insist on


def require_one_per_row(rows: Outline) -> None:
    for name, count in zip(rows.arguments, (rows.truth_columns, rows.pred_columns), strict=True):
        if count is not None:
            raise ValueError(
                f"{name} must have one value per row, but has {count} columns; if those are the "
                "samples of several models, pass axis"
            )


def require_same_columns(rows: Outline, advice: str = "") -> None:
    if rows.truth_columns != rows.pred_columns:
        truth, pred = rows.arguments
        raise ValueError(
            f"{truth} and {pred} must have the same number of columns, but have "
            f"{rows.truth_columns or 1} and {rows.pred_columns or 1}{advice}"
        )


def require_columns(rows: Outline) -> int:
    """Return the number of columns, which the truth and the prediction must both have."""
    require_same_columns(rows)
    if rows.pred_columns is None:
        raise ValueError("{} and {} must have two or more columns".format(*rows.arguments))
    return rows.pred_columns


# What the truth and the prediction stand for


class Meaning(Enum):
    """What the truth and the prediction of a metric of classes stand for."""

    LABELS = auto()  # a true and a predicted label for each row
    BINARY = auto()  # a label, and one score for the positive class
    BINARY_HEAD = auto()  # a label, and two columns that come to one score
    CLASSES = auto()  # a label, and a score for each class
    MULTILABEL = auto()  # a binary problem in each column
    CLASS_SHARES = auto()  # the true and the predicted probability of each class


def meaning_of(
    rows: Outline, prediction: Literal["label", "score", "probability"], *, each_class: bool = False
) -> Meaning:
    """Work out the meaning from the shapes, or raise if they do not fit together.

    `prediction` says what the metric takes as one. Two columns of scores are a `BINARY_HEAD`,
    unless `each_class` asks for them as two classes.
    """
    if prediction == "label":
        advice = "; for a score per class, pass from_logits=True or predict_labels"
        require_same_columns(rows, advice)
        if rows.labels.names is not None and not rows.labels.text_pred:
            raise TypeError("{} holds strings, but {} holds numbers".format(*rows.arguments))
        return Meaning.LABELS if rows.truth_columns is None else Meaning.MULTILABEL
    if rows.truth_columns is not None:
        require_same_columns(rows)
        return Meaning.CLASS_SHARES if prediction == "probability" else Meaning.MULTILABEL
    if rows.pred_columns is None:
        return Meaning.BINARY
    return Meaning.BINARY_HEAD if rows.pred_columns == 2 and not each_class else Meaning.CLASSES


def is_multilabel(rows: Outline) -> bool:
    """For a metric of predicted labels: check that the inputs fit, and say if they have columns."""
    return meaning_of(rows, "label") is Meaning.MULTILABEL


def require_single_labels(rows: Outline) -> None:
    """Require one true and one predicted label per row, and not strings against numbers."""
    require_one_per_row(rows)
    meaning_of(rows, "label")
