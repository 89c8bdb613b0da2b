"""Which column fills a role that no flag fills. `docs/command-line.md` has the rule as a table.

A role has at most three kinds of candidate, best first. The first kind that the file has must hold
just one column. If it holds several, the user is asked.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from xpmetrics.cli.files import Table
from xpmetrics.cli.messages import InputError, quoted
from xpmetrics.cli.questions import Ambiguity, ask_among
from xpmetrics.cli.request import Task
from xpmetrics.cli.vocabulary import (
    CLASS_NAMES,
    GRADE_NAMES,
    LABEL_WORDS,
    MISSING,
    fold,
    is_number,
    may_name_id,
    role_of,
)

_PADDED_INTEGER = re.compile(r"0[0-9]+")
_INTEGER = re.compile(r"[-+]?[0-9]+")
_PROBABILITY = re.compile(r"[01]|0?[.,][0-9]+|[0-9]([.,][0-9]*)?e-[0-9]+")
LABEL_ROLES = ("label", "label or id")
_PREDICTING_ROLES = ("score", "prediction")


class Column:
    """A column's name, and its type as a sample of its cells shows it."""

    def __init__(self, table: Table, index: int) -> None:
        self.table, self.index = table, index
        self.name, self.role = table.name_of(index), table.role(index)

    @cached_property
    def words(self) -> list[str]:
        return [word for word in map(fold, self.table.sample(self.index)) if word not in MISSING]

    @cached_property
    def numbers(self) -> list[float]:
        return [number for number in map(_as_number, self.words) if number is not None]

    def share_among(self, words: Collection[str]) -> float:
        return sum(word in words for word in self.words) / max(len(self.words), 1)

    @cached_property
    def holds_numbers(self) -> bool:
        numbers = sum(is_number(x) and not _PADDED_INTEGER.fullmatch(x) for x in self.words)
        return numbers > 0 and 2 * numbers >= len(self.words)

    @cached_property
    def holds_fractions(self) -> bool:
        fractions = (is_number(word) and not _INTEGER.fullmatch(word) for word in self.words)
        return self.holds_numbers and any(fractions)

    @property
    def holds_integers(self) -> bool:
        return self.holds_numbers and not self.holds_fractions

    @property
    def holds_probabilities(self) -> bool:
        return self.holds_fractions and all(map(_PROBABILITY.fullmatch, self.words))

    @cached_property
    def holds_flags(self) -> bool:
        """Such as 0 and 1, or bonafide and spoof."""
        return self.share_among(LABEL_WORDS) == 1 and "-" not in self.table.sample(self.index)

    @property
    def holds_classes(self) -> bool:
        """Several values that are no fractions, and that repeat or are words for classes."""
        distinct = len(set(self.words))
        repeats = distinct < len(self.words) or self.holds_flags
        return distinct > 1 and repeats and not self.holds_fractions

    @property
    def holds_two_classes(self) -> bool:
        """A few other cells are allowed beside such words as 0 and 1, and are reported later."""
        if self.share_among(LABEL_WORDS) > 0.5:
            return len(set(self.words)) > 1 and not self.holds_probabilities
        return self.holds_classes and len(set(self.words)) == 2

    @property
    def holds_categories(self) -> bool:
        """Classes or attacks, going by the words that no id uses."""
        words = set(map(fold, self.table.sample(self.index)))
        return words <= LABEL_WORDS or any(
            word == "-" or (word in LABEL_WORDS and not is_number(word)) for word in words
        )

    @property
    def is_an_id(self) -> bool:
        """Going by a name such as `image_id`."""
        return may_name_id(self.name) and not self.holds_fractions

    def thresholds(self, other: "Column") -> bool:
        """Whether its two values are the two sides of a cut through the other's numbers."""
        sides: dict[str, list[float]] = {}
        for own, cell in self.table.sampled_rows(self.index, other.index):
            if (number := _as_number(fold(cell))) is not None:
                sides.setdefault(fold(own), []).append(number)
        ranges = sorted((min(side), max(side)) for side in sides.values())
        return len(ranges) == 2 and ranges[0][1] <= ranges[1][0]


def _as_number(word: str) -> float | None:
    with suppress(ValueError):
        return None if word in MISSING else float(word.replace(",", "."))
    return None


Kind = Callable[[Column], object]


def free_columns(table: Table, taken: Collection[int]) -> list[Column]:
    """Columns with no job yet, other than the unnamed row numbers that pandas and R write."""
    is_numbered = table.header and table.header[0] in ("", "Unnamed: 0")
    first = int(bool(is_numbered and all(map(str.isdecimal, table.sample(0)))))
    return [Column(table, index) for index in table.indices[first:] if index not in taken]


def ask_which(table: Table, what: str, flag: str, candidates: Sequence[int]) -> Ambiguity:
    return ask_among(
        f"{table.name}: the {what} could be in {table.list_columns(candidates)}; choose with"
        f" {flag.split()[0]}",
        flag,
        {table.as_argument(column): table.with_examples(column) for column in candidates},
    )


def none_found(table: Table, what: str, flag: str) -> InputError:
    return InputError(
        f"{table.name}: found no column of {what} among {table.list_columns(table.indices)};"
        f" name one with {flag}"
    )


def choose(free: list[Column], what: str, flag: str, kinds: Sequence[Kind]) -> int | None:
    """The one column of the first kind that any is of, or None if none is of any."""
    for kind in kinds:
        candidates = [column.index for column in free if kind(column)]
        if len(candidates) > 1:
            raise ask_which(free[0].table, what, flag, candidates)
        if candidates:
            return candidates[0]
    return None


# Labels


def find_label(
    table: Table,
    taken: Collection[int],
    flag: str,
    task: Task = Task.SCORES,
    *,
    positive: str | None = None,
    groups: Collection[int] = (),
    has_many_classes: bool = False,
) -> int | None:
    """`groups` are the columns of `--by` and the like, which are labels only by name or words."""
    free = free_columns(table, taken)
    if task is Task.VALUES:
        kinds = _kinds_of_true_values(free)
    elif task is Task.RANKINGS:
        kinds = _KINDS_OF_GRADES
    else:
        free = [column for column in free if column.role in (None, *LABEL_ROLES)]
        kinds = _kinds_of_classes(free, positive, groups, has_many_classes)
    found = choose(free, "labels", flag, kinds)
    if found is None and len(table.indices) == 1 and not all(map(is_number, table.sample(0))):
        raise InputError(
            f"{table.place(0)}: {quoted(table.cells(0)[0])} was read as the only column;"
            f" if it holds several, pass {table.form.flag('separator')}"
        )
    return found


def _kinds_of_classes(
    free: list[Column], positive: str | None, groups: Collection[int], has_many: bool
) -> list[Kind]:
    telling = CLASS_NAMES | {word for word in map(fold, (positive or "").split(",")) if word}

    def is_named(c: Column) -> bool:
        is_no_id = c.holds_classes or c.share_among(LABEL_WORDS) > 0.5
        return c.role == "label" or (c.role == "label or id" and is_no_id)

    def could_be(c: Column) -> bool:
        return c.index not in groups and (c.holds_classes if has_many else c.holds_two_classes)

    def names_its_classes(c: Column) -> bool:
        words = {word for word in telling.intersection(c.words) if not is_number(word)}
        return bool(words) and (c.holds_flags or not words <= CLASS_NAMES)

    named = [column for column in free if is_named(column)]
    is_doubtful = len(named) == 1 and _may_be_predicted(named[0])
    return [
        lambda c: (
            c in named
            or (is_doubtful and c.holds_classes and c.index not in groups and not c.is_an_id)
        ),
        names_its_classes,
        could_be,
    ]


def _may_be_predicted(label: Column) -> bool:
    """Many tools write their own decision as `label`.

    It then splits the scores without fail, or the scores are the confidence in it.
    """
    others = free_columns(label.table, [label.index])
    scores = [
        c
        for c in others
        if c.holds_probabilities or (c.role in _PREDICTING_ROLES and c.holds_fractions)
    ]
    are_confidences = (c.holds_probabilities and c.role and min(c.numbers) >= 0.5 for c in scores)
    return any(are_confidences) or _is_a_decision(label, scores)


def _is_a_decision(column: Column, scores: Iterable[Column]) -> bool:
    """Whether it only thresholds one of these columns."""
    is_binary = len(set(column.words)) == 2 and not column.holds_fractions
    return is_binary and any(map(column.thresholds, scores))


def _kinds_of_true_values(free: list[Column]) -> list[Kind]:
    # Beside a `prediction`, a `score` may well be the truth.
    has_several = sum(column.role in _PREDICTING_ROLES for column in free) > 1
    roles = (None, "score") if has_several else (None,)
    return [
        lambda c: c.role == "label" or (c.role == "label or id" and c.holds_numbers),
        lambda c: c.role in roles and c.holds_numbers and not c.is_an_id,
    ]


_KINDS_OF_GRADES: list[Kind] = [
    lambda c: c.role == "label" or fold(c.name) in GRADE_NAMES,
    lambda c: (c.holds_flags or c.holds_integers) and not c.is_an_id,
]


# Predictions


def find_score(
    table: Table,
    taken: Collection[int],
    flag: str,
    task: Task = Task.SCORES,
    *,
    is_keyed: bool = False,
    classes: Collection[str] = (),
) -> int:
    """Beside a key, a column may be named for the label that it predicts."""
    roles = (None, *_PREDICTING_ROLES, *(LABEL_ROLES if is_keyed else ()))
    free = [column for column in free_columns(table, taken) if column.role in roles]
    if task is Task.LABELS:
        what, kinds = "predictions", _kinds_of_predicted_labels(free, classes)
    elif task is Task.VALUES:
        what, kinds = "predictions", _KINDS_OF_PREDICTED_VALUES
    else:
        free = [
            c for c in free if c.role != "prediction" or not _is_a_decision(c, _fractions_in(table))
        ]
        what, kinds = "scores", _kinds_of_scores(free)
    found = choose(free, what, flag, kinds)
    if found is None:
        raise none_found(table, what, flag.split()[0])
    unread = [name for name in table.unread if role_of(name) in _PREDICTING_ROLES]
    if unread and table.role(found) not in _PREDICTING_ROLES:
        doubt = f"{what}, as {quoted(unread[0])} holds no plain numbers,"
        raise ask_which(table, doubt, flag, [found])
    return found


def _fractions_in(table: Table) -> Iterator[Column]:
    return (column for column in free_columns(table, ()) if column.holds_fractions)


def _is_a_measure(c: Column) -> bool:
    """Numbers that are no ids. Without a header, whole ones may be ids, and so come last."""
    return c.holds_fractions or bool(c.name and c.holds_numbers and not c.is_an_id)


def _kinds_of_scores(free: list[Column]) -> list[Kind]:
    # A column that is named `score` counts whatever it holds, so that its bad cells are reported.
    named = [c for c in free if c.role == "score" or (c.role == "prediction" and c.holds_numbers)]
    return [
        lambda c: c in named or (named and c.holds_probabilities),
        lambda c: _is_a_measure(c) and not c.holds_flags,
        lambda c: c.holds_numbers and not c.is_an_id,
    ]


_KINDS_OF_PREDICTED_VALUES: list[Kind] = [
    lambda c: c.role in _PREDICTING_ROLES,
    _is_a_measure,
    lambda c: c.holds_numbers and not c.is_an_id,
]


def _kinds_of_predicted_labels(free: list[Column], classes: Collection[str]) -> list[Kind]:
    has_named = any(column.role for column in free)  # such as `score`, which then needs a threshold
    return [
        lambda c: c.role == "prediction" and not c.holds_fractions,
        lambda c: c.share_among(classes) > 0 and not c.holds_fractions and not c.is_an_id,
        lambda c: c.role if has_named else not c.is_an_id,
    ]
