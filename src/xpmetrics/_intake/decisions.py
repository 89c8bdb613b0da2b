"""Labels from scores, for a metric of labels that is given logits or shares a prediction."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import HOST, Array, NativeArray
from xpmetrics._intake import decoders
from xpmetrics._intake.classes import (
    ClassesUnknown,
    code_of,
    column_classes,
    label_list,
    two_classes,
)
from xpmetrics._intake.decoders import BinaryLabels, show
from xpmetrics._intake.lookalikes import ONE_CLASS_OR_MANY, ONE_HOT
from xpmetrics._intake.outline import Meaning, Outline, meaning_of
from xpmetrics._intake.rows import Origin, Rows
from xpmetrics._intake.samples import Decoder, Lookalike, Reader, Role, Validator
from xpmetrics._intake.spec import spec


def _largest_column(given: Array, role: Role, validator: Validator) -> Array:
    """Decode scores `(..., rows, classes)` to the column of each row's largest."""
    return validator.ops.argmax(decoders.score(given, role, validator))


@spec
class _AboveThreshold:
    """Decodes scores to booleans: `score >= threshold`, or with no threshold, `logit > 0`."""

    threshold: float | None  # None for the sign of a logit

    def __call__(self, given: Array, role: Role, validator: Validator) -> Array:
        ops, scores = validator.ops, decoders.score(given, role, validator)
        if self.threshold is None:
            # Keys tell a denormal from 0, even on a backend whose comparisons do not.
            return ops.keys(scores) < ops.keys(ops.full((), 0, scores.dtype))
        scores = ops.widen(scores)
        # A threshold of +inf accepts nothing, not even a score of +inf.
        return scores > math.inf if self.threshold == math.inf else scores >= self.threshold


@spec
class _RecodedClass:
    """Decodes to the place of a class, and then to what the metric's own decoder gives for it."""

    place_of: Decoder
    table: tuple[int, ...] | None  # None if that is the place itself
    as_flags: bool

    def __call__(self, given: Array, role: Role, validator: Validator) -> Array:
        ops = validator.ops
        codes = ops.as_int(self.place_of(given, role, validator))
        codes = codes if self.table is None else ops.take(ops.asarray(self.table), codes)
        return codes != 0 if self.as_flags else codes


class PredictedLabels(NamedTuple):
    """How a metric of labels is to run on a prediction that holds scores.

    The metric is planned on `rows`, an outline in which the prediction seems to hold labels.
    `reader` then adapts that plan's reader to the real rows.
    """

    rows: Outline
    truth: Decoder | None  # it gives the place of each row's class among `codes`
    pred: Decoder  # from the scores to such a place, or to flags if `truth` is None
    codes: Sequence[int] = ()
    lookalike: Lookalike | None = None

    def reader(self, own: Reader) -> Reader:
        """Return a reader of the scores that gives what `own` would give of the labels."""
        if self.truth is None:
            return own._replace(pred=self.pred, lookalike=self.lookalike)
        # Run the metric's decoder once on a row for each class, to make a table of its results.
        codes: NativeArray = np.asarray(self.codes)
        labels = replace(self.rows.labels, text_pred=False, found={})
        listed = Rows(HOST, Origin(self.rows.arguments), labels, (), codes.size, codes, codes)
        decoded: NativeArray = own.pred(codes, Role.PRED, Validator(listed, immediate=True))
        is_same = np.array_equal(decoded, np.arange(codes.size))
        table = None if is_same else tuple(decoded.astype(int).tolist())
        as_flags = decoded.dtype == bool
        return own._replace(
            truth=_RecodedClass(self.truth, table, as_flags),
            pred=_RecodedClass(self.pred, table, as_flags),
        )


class Decision(NamedTuple):
    """The options that say whether a metric of labels is given scores, and how to read them."""

    from_logits: bool = False
    label_threshold: float | None = None
    among_scores: bool = False  # other metrics read it as scores
    pos_label: Any = None  # the class of one score per row
    labels: Any = None
    num_classes: int | None = None
    others: tuple[tuple[str, Any], ...] = ()  # each metric of the list, and its `pos_label`
    beside_softmax: bool = False  # another metric takes a softmax of the logits
    is_own_pos_label: bool = False  # `pos_label` is the metric's, as the tool was given none

    def on(self, rows: Outline) -> PredictedLabels | None:
        """Return how to get labels from these rows, or None if the prediction holds labels."""
        is_scored = self.from_logits or self.label_threshold is not None
        if not (is_scored or (self.among_scores and rows.truth_columns is None)):
            return None
        meaning = meaning_of(rows, "score", each_class=True)
        if meaning is Meaning.MULTILABEL:
            return self._by_cell(rows)
        if meaning is Meaning.BINARY:
            return self._by_threshold(rows) if is_scored else None
        if self.label_threshold is not None:
            raise ValueError(
                f"{rows.arguments[1]} has a column per class, of which the largest gives "
                "the label: leave label_threshold out"
            )
        return self._by_column(rows)

    def _by_cell(self, rows: Outline) -> PredictedLabels:
        """For multilabel scores: each cell is a flag of its own."""
        if self.from_logits and self.beside_softmax and not rows.is_example:
            raise ValueError(
                "y_true has a column per class, so the metrics of labels would read the logits as "
                f"multilabel, while a loss takes their softmax: {ONE_CLASS_OR_MANY}"
            )
        # A threshold for each cell says plainly that the problem is multilabel.
        lookalike = ONE_HOT if self.label_threshold is None else None
        return PredictedLabels(
            rows, None, _AboveThreshold(self.label_threshold), lookalike=lookalike
        )

    def _all_labels(self, count: int) -> list[Any] | None:
        """The option `labels`, unless it picks out some of the classes."""
        listed = None if self.labels is None else label_list(self.labels)
        return sorted(listed) if listed and len(listed) == count else None

    def _by_column(self, rows: Outline) -> PredictedLabels:
        """For a score per class: the largest names the class."""
        labels: Sequence[Any] | None = self._all_labels(rows.pred_columns or 0)
        if labels is None and self.num_classes is not None:
            if self.num_classes != rows.pred_columns:
                raise ValueError(
                    f"num_classes={self.num_classes}, but {rows.arguments[1]} has "
                    f"{rows.pred_columns} columns"
                )
            rows = rows._replace(search=None)  # the labels are known, so none is looked for
        classes = column_classes(rows, labels)
        if labels is None:
            is_text = rows.labels.names is not None
            labels = [show(rows, code) for code in classes.codes] if is_text else classes.codes
        return PredictedLabels(_of_labels(rows, labels), classes, _largest_column, classes.codes)

    def _by_threshold(self, rows: Outline) -> PredictedLabels:
        """For one score per row: a high one means the positive class."""
        labels = self._all_labels(2) or ([0, 1] if self.num_classes == 2 else None)
        advice = f"; for more, give {rows.arguments[1]} a column per class"
        split = two_classes(
            rows, self.pos_label, labels=labels, default="greater string", advice=advice
        )
        if self.is_own_pos_label and not rows.is_example:
            self._refuse_lesser_as_positive(rows, split)
        self._require_agreement(rows, labels)
        negative = 0 if split.negative == "signed" else split.negative
        if negative == split.positive:
            raise ValueError("y_true holds one label, which may be either class: pass pos_label=")
        if isinstance(negative, int):
            labels = labels or sorted(show(rows, code) for code in (negative, split.positive))
        elif self.labels is not None or self.num_classes is not None:
            raise ClassesUnknown("the label beside pos_label is not known: pass both as labels=")
        else:  # a metric that needs the label itself will ask for it
            negative = code_of(rows, "pos_label", int(split.positive == 0))
        accepted = _AboveThreshold(self.label_threshold)
        return PredictedLabels(
            _of_labels(rows, labels), split, accepted, (negative, split.positive)
        )

    def _require_agreement(self, rows: Outline, labels: Any) -> None:
        """All the metrics of a list must take a high score for the same class."""
        # Each is asked as it would read plain scores, so that a conflict is named as such even
        # where the labels would not do for logits.
        rows = rows._replace(is_logits=False)

        def positive(pos_label: Any) -> int:
            return two_classes(rows, pos_label, labels=labels, default="greater").positive

        for name, label in self.others:
            if label != self.pos_label and positive(label) != positive(self.pos_label):
                theirs = "the greater label" if label is None else repr(label)
                raise ValueError(
                    f"{name} reads a high score as {theirs}, and another metric as the other "
                    "class: pass the tool pos_label=, or booleans as y_true"
                )

    def _refuse_lesser_as_positive(self, rows: Outline, split: BinaryLabels) -> None:
        """Refuse a metric's own `pos_label` of 0 or -1, which is ambiguous beside scores.

        It is the usual way to ask for specificity, where a high score still means the label 1.
        """
        if (
            rows.labels.names is None
            and split.positive in (0, -1)
            and split.negative in (1, "same")
        ):
            how = (
                "from_logits=True"
                if self.label_threshold is None
                else "threshold=t, inclusive=True"
            )
            labels = f"predict_labels(scores, {how})"
            of_one, of_own = labels, f"1 - {labels}"
            if split.positive == -1:
                of_one, of_own = f"2 * {labels} - 1", f"1 - 2 * {labels}"
            raise ValueError(
                f"with pos_label={self.pos_label!r}, a high score may stand for either class, so "
                f"pass labels: {of_one} if it stands for 1, as for specificity, or {of_own} if it "
                f"stands for {self.pos_label!r}. In a tool, its own pos_label= says which."
            )


def _of_labels(rows: Outline, labels: Sequence[Any] | None) -> Outline:
    """The rows as if the prediction held labels. No plan may look for them among the scores."""
    known = replace(rows.labels, text_pred=rows.labels.names is not None, all_labels=labels)
    return rows._replace(
        pred_columns=rows.truth_columns, pred_type=rows.truth_type, labels=known, search=None
    )
