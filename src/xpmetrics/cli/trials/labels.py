"""From the labels and predictions in a file to the arrays that a metric takes."""

from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from xpmetrics._intake.samples import PADDING
from xpmetrics.cli.files import Table
from xpmetrics.cli.messages import InputError, counted, quoted
from xpmetrics.cli.questions import Ambiguity, Answer, with_value
from xpmetrics.cli.request import Request
from xpmetrics.cli.trials.classes import (
    Categories,
    Mask,
    ask_for_positive,
    choose_positive,
    named_values,
)
from xpmetrics.cli.trials.model import Trials
from xpmetrics.cli.vocabulary import fold, is_number

_MOST_CLASSES_IN_A_SAMPLE = 50
_PADDING = str(PADDING)
_FRACTION = r"^[-+]?[0-9]*[.,]0*[1-9][0-9]*([eE]-[0-9]+)?$"
_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no"}


class Labels:
    """The label column of the evaluated rows."""

    def __init__(self, table: Table, column: int, keep: Mask) -> None:
        self.table, self.column, self.keep = table, column, keep
        self.cells = table.cells(column).filter(keep)

    def for_scores(self, trials: Trials, request: Request) -> None:
        self._refuse_continuous()
        labels = Categories.of(self.cells)
        self._refuse_padding(labels.words)
        positive = choose_positive(labels, request.positive)
        if positive is None:
            raise self._no_positive(labels)
        _make_binary(trials, labels, positive)
        trials.truth = labels.among(positive).view(np.int8)
        if request.spoof is not None:
            trials.spoof = labels.among(named_values(labels, request.spoof, "--spoof"))
        elif "spoof" in set(labels.words) - positive:
            trials.spoof = labels.among({"spoof"})

    def for_class_scores(self, trials: Trials, headings: list[list[str]], request: Request) -> None:
        """Several score columns: one for each class."""
        self._refuse_continuous()
        labels = Categories.of(self.cells)
        self._refuse_padding(labels.words)
        names = headings[0]
        words = [fold(name) for name in names]
        if any(list(map(fold, other)) != words for other in headings):
            raise InputError("both systems need the same score columns, in the same order")
        classes = classes_of_columns(words, labels.words)
        if classes is None:
            raise InputError(
                f"{self._place()} has the classes {labels.listing()}, which match neither the"
                f" names of the --score columns nor their positions 0 to {len(names) - 1}"
            )
        trials.truth = np.array([classes.index(word) for word in labels.words])[labels.codes]
        trials.classes = classes
        trials.account.choices["classes"] = ", ".join(map(quoted, classes)) + ", as the columns"
        if (
            len(classes) == 2
            and len(positive := choose_positive(labels, request.positive) or ()) == 1
        ):
            trials.positive_column = classes.index(*positive)
            trials.account.choices["positive"] = labels.listing(positive)

    def for_predicted_labels(
        self, trials: Trials, predicted: list[pl.Series], request: Request
    ) -> None:
        self._refuse_continuous()
        truth = self.cells.cast(pl.String)
        for name, cells in zip(trials.systems, predicted, strict=True):
            fractional = cells.str.contains(_FRACTION)
            if fractional.any() and not cells.filter(fractional).is_in(truth.implode()).all():
                raise InputError(
                    f"{name}: {quoted(cells.filter(fractional)[0])} is a score, and these metrics"
                    " take predicted labels; pass --threshold, or choose a column with --score"
                )
        labels = Categories.of(pl.concat([truth, *predicted]))
        true_codes, *predicted_codes = np.split(labels.codes, 1 + len(predicted))
        if _PADDING in labels.words:
            self._refuse_padding([labels.words[code] for code in np.unique(true_codes)])
        for name, codes in zip(trials.systems, predicted_codes, strict=True):
            unseen = np.setdiff1d(codes, true_codes)
            strangers = labels.listing(labels.words[code] for code in unseen)
            if len(unseen) == len(np.unique(codes)) > 1:
                raise InputError(
                    f"{name}: none of the predictions {strangers} is a label in {self._place()};"
                    " if they are scores, pass --threshold"
                )
            if len(unseen):
                trials.account.notes.append(f"{name}: no row truly has the class {strangers}")
        positive = None
        if request.positive is not None or len(labels.names) <= 2:
            positive = choose_positive(labels, request.positive)
        if positive is None:
            trials.classes, codes = labels.names, labels.codes
            trials.account.choices["classes"] = labels.listing()
        else:
            _make_binary(trials, labels, positive)
            codes = labels.among(positive).view(np.int8)
        trials.truth, *trials.predictions = np.split(codes, 1 + len(predicted))

    def for_clusters(self, trials: Trials, predicted: list[pl.Series], request: Request) -> None:
        """Each labelling is numbered by itself, as the names of its clusters mean nothing."""
        self._refuse_continuous()
        for name, cells in zip(trials.systems, predicted, strict=True):
            if (fractional := cells.filter(cells.str.contains(_FRACTION))).len():
                raise InputError(f"{name}: {quoted(fractional[0])} is a score, not a cluster")
        sources = zip([self.cells, *predicted], [self._place(), *trials.systems], strict=True)
        truth, *others = (Categories.of_names(x, request.letter_case, at) for x, at in sources)
        trials.truth, trials.predictions = truth.codes, [each.codes for each in others]
        counts = " and ".join(f"{len(each.names):,}" for each in others)
        trials.account.choices["clusters"] = f"{len(truth.names):,} true, {counts} predicted"

    def as_flags(self) -> Mask:
        """For `--event`."""
        labels = Categories.of(self.cells)
        if not set(labels.words) <= _YES | _NO:
            raise InputError(
                f"{self._place()} has the values {labels.listing()}, but --event takes 1, true or"
                " yes for an event, and 0, false or no for a censored row"
            )
        return labels.among(_YES & set(labels.words))

    def _place(self) -> str:
        return f"{self.table.name}, {self.table.title(self.column)}"

    def _refuse_padding(self, words: list[str]) -> None:
        if _PADDING in words:
            condition = f"{self.table.as_argument(self.column)}!={_PADDING}"
            raise Ambiguity(
                f"{self._place()} holds {_PADDING}, which marks a row that has no label; leave"
                " those out with --filter",
                [Answer("Evaluate the other rows", with_value("--filter", condition))],
            )

    def _refuse_continuous(self) -> None:
        words = set(map(fold, self.cells.head(1000).cast(pl.String)))
        fractions = [word for word in words if is_number(word) and ("." in word or "," in word)]
        if len(fractions) > _MOST_CLASSES_IN_A_SAMPLE or len(fractions) == len(self.cells) > 2:
            raise InputError(
                f"{self._place()} holds numbers such as {quoted(min(fractions))}, not classes;"
                " choose another --label, or regression --metrics such as r2_score"
            )

    def _no_positive(self, labels: Categories) -> InputError:
        counts: NDArray[Any] = np.bincount(labels.codes)
        rarest = int(counts.argmin())
        line = self.table.lines.filter(self.keep)[int(np.argmax(labels.codes == rarest))]
        found = f"{self._place()} has the labels {labels.listing()}"
        if len(counts) > 2:
            found += (
                f" ({quoted(labels.names[rarest])} in {counted(int(counts[rarest]), 'row')},"
                f" first at {self.table.line_word} {line})"
            )
        return ask_for_positive(labels, found)


def classes_of_columns(names: list[str], labels: list[str]) -> list[str] | None:
    """The class of each score column, from names such as `p_big_cat`, or else from its position."""
    start, end = _shared_letters(names), _shared_letters([name[::-1] for name in names])
    # What all the names share may reach into the classes, as in `p_cat` and `p_cow`.
    spellings = [[name[cut:] for name in names] for cut in range(start + 1)]
    spellings += [[name[: len(name) - cut] for name in names] for cut in range(1, end + 1)]
    spellings += [[name.rpartition("_")[2] for name in names], list(map(str, range(len(names))))]
    as_label = {label.replace(" ", "_"): label for label in labels}
    for spelling in spellings:
        classes = [as_label.get(word, word) for word in spelling]
        if set(labels) <= set(classes) and len(set(classes)) == len(classes):
            return classes
    return None


def _shared_letters(names: list[str]) -> int:
    """How many letters all the names have in common at their start."""
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))))


def _make_binary(trials: Trials, labels: Categories, positive: set[str]) -> None:
    negative = set(labels.words) - positive
    trials.is_binary = True
    trials.classes = [
        next(iter(names)) if len(names) == 1 else fallback
        for words, fallback in ((negative, "negative"), (positive, "positive"))
        for names in [[name for name in labels.names if fold(name) in words]]
    ]
    trials.account.choices["positive"] = labels.listing(positive) or "none"
    trials.account.choices["negative"] = labels.listing(negative) or "none"
