"""Which column fills a role: by type, then by name. `docs/command-line.md` has it as a table.

A role lists its kinds of candidate, best first. The first kind that the file has must hold just one
column.
"""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache, cached_property

from xpmetrics.cli.files import Table
from xpmetrics.cli.messages import InputError, quoted
from xpmetrics.cli.request import Task
from xpmetrics.cli.vocabulary import (
    ATTRIBUTE_NAMES,
    CLASS_NAMES,
    GRADE_NAMES,
    LABEL_WORDS,
    MISSING,
    fold,
    is_number,
    name_parts,
)

_PADDED_INTEGER = re.compile(r"0[0-9]+")
_INTEGER = re.compile(r"[-+]?[0-9]+")
_PROBABILITY = re.compile(r"[01]|0?[.,][0-9]+|[0-9]([.,][0-9]*)?e-[0-9]+")
_LABEL_NAMES = ("label", "label or id")


class Column:
    """A column's name, and its type as a sample of its cells shows it."""

    def __init__(self, table: Table, index: int) -> None:
        self.table, self.index = table, index
        self.name, self.role = table.name_of(index), table.role(index)

    @cached_property
    def words(self) -> list[str]:
        return [word for word in map(fold, self.table.sample(self.index)) if word not in MISSING]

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
    def holds_two_words(self) -> bool:
        distinct = set(self.words)
        return len(distinct) == 2 < len(self.words) and not all(map(is_number, distinct))

    @property
    def holds_categories(self) -> bool:
        """Classes or attacks, going by the words that no id uses."""
        words = set(map(fold, self.table.sample(self.index)))
        return words <= LABEL_WORDS or any(
            word == "-" or (word in LABEL_WORDS and not is_number(word)) for word in words
        )

    def thresholds(self, other: "Column") -> bool:
        """Whether its two values are the two sides of a cut through the other's numbers."""
        sides: dict[str, list[float]] = {}
        for own, number in self.table.sampled_rows(self.index, other.index):
            with suppress(ValueError):
                sides.setdefault(fold(own), []).append(float(fold(number).replace(",", ".")))
        ranges = sorted((min(side), max(side)) for side in sides.values() if side)
        return len(ranges) == 2 and ranges[0][1] <= ranges[1][0]


Kind = Callable[[Column], object]


def free_columns(table: Table, taken: Collection[int]) -> list[Column]:
    """Columns with no job yet, other than the unnamed row numbers that pandas and R write."""
    is_numbered = table.header and table.header[0] in ("", "Unnamed: 0")
    first = int(bool(is_numbered and all(map(str.isdecimal, table.sample(0)))))
    return [Column(table, index) for index in table.indices[first:] if index not in taken]


def ask_for(table: Table, what: str, flag: str, candidates: list[int]) -> InputError:
    if candidates:
        return InputError(
            f"{table.name}: the {what} could be in any of the columns"
            f" {table.list_columns(candidates)}; choose with {flag}"
        )
    return InputError(
        f"{table.name}: found no column of {what} among {table.list_columns(table.indices)};"
        f" name one with {flag}"
    )


def choose(free: list[Column], what: str, flag: str, *kinds: Kind) -> int | None:
    for kind in kinds:
        candidates = [column.index for column in free if kind(column)]
        if len(candidates) > 1:
            raise ask_for(free[0].table, what, flag, candidates)
        if candidates:
            return candidates[0]
    return None


def _note_others(table: Table, what: str, others: Iterable[Column], flag: str) -> None:
    """Of the columns that have the type for a role, and lost it by a narrow margin."""
    if listed := table.list_columns(column.index for column in others):
        table.notes.append(f"{table.name}: {what} are also in {listed}; see {flag}")


def find_label(
    table: Table,
    taken: Collection[int],
    task: Task,
    *,
    key_flag: str | None = None,
    has_scores: bool = False,
    groups: Collection[int] = (),
    predicted: Collection[str] = (),
) -> int:
    """`has_scores` says that a free column must be left for them. `groups` come last as labels.

    `predicted` has the names in the score files, one of which may be that of their label.
    """
    free = free_columns(table, taken)
    open_ = [column for column in free if column.role in (None, *_LABEL_NAMES)]
    named_scores = [column for column in free if column.role in ("score", "prediction")]
    kinds: list[Kind]
    if task is Task.VALUES:
        open_ += named_scores if len(named_scores) > 1 else []
        kinds = _of_values(open_, has_scores and not named_scores)
    elif task is Task.RANKINGS:
        kinds = [
            lambda c: c.role == "label" or fold(c.name) in GRADE_NAMES,
            lambda c: c.role,
            lambda c: c.holds_flags or c.holds_integers,
        ]
    else:
        kinds = _of_classes(table, open_, groups, predicted)
    found = choose(open_, "labels", "--label", *kinds, lambda c: len(free) == 2 and table.header)
    if found is not None:
        label = Column(table, found)
        if not label.role and CLASS_NAMES.isdisjoint(label.words):
            rivals = (c for c in open_ if c.index not in (found, *groups) and c.holds_two_words)
            _note_others(table, "two classes", rivals, "--label")
        return found
    if len(table.indices) == 1 and not all(map(is_number, table.sample(0))):
        raise InputError(
            f"{table.place(0)}: {quoted(table.cells(0)[0])} was read as the only column;"
            f" if it holds several, pass {table.form.flag('separator')}"
        )
    others = f" or --same, or pass a {key_flag} file" if key_flag else ""
    raise ask_for(table, "labels", f"--label{others}", [])


def _of_classes(
    table: Table, open_: list[Column], groups: Collection[int], predicted: Collection[str]
) -> list[Kind]:
    header = {part for name in table.header or [] for part in name_parts(name)}

    def is_rival(c: Column) -> bool:
        """Under a name, any two words may be the classes, as 0 and 1 may be something else."""
        is_plain = c.holds_two_words and not re.search("[0-9]", "".join(set(c.words)))
        is_attribute = fold(c.name) in ATTRIBUTE_NAMES and header.isdisjoint(c.words)
        return bool(c.name) and is_plain and not is_attribute and c.index not in groups

    def has_both_flags(c: Column) -> bool:
        return c.holds_flags and len(set(c.words)) > 1

    def is_named_for_a_class(c: Column) -> bool:
        return fold(c.name).removeprefix("is").strip("_- ") in CLASS_NAMES or c.name in predicted

    return [
        lambda c: c.role == "label" or (c.role and c.share_among(LABEL_WORDS) > 0.5),
        lambda c: c.holds_flags and not CLASS_NAMES.isdisjoint(set(c.words) - {"bonafide"}),
        lambda c: has_both_flags(c) and is_named_for_a_class(c),
        lambda c: has_both_flags(c) or (is_rival(c) and any(map(has_both_flags, open_))),
        lambda c: c.share_among(LABEL_WORDS) > 0.5 and len(set(c.words)) > 1,
        lambda c: c.role,
        lambda c: c.holds_flags or c.holds_two_words,
    ]


def _of_values(open_: list[Column], has_scores: bool) -> list[Kind]:
    return [
        lambda c: c.role == "label",
        lambda c: c.role in _LABEL_NAMES and c.holds_numbers,
        lambda c: has_scores and c.holds_flags and sum(x.holds_numbers for x in open_) == 2,
        lambda c: c.holds_numbers,
    ]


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
    roles = (None, "score", "prediction", *_LABEL_NAMES[: 2 * is_keyed])
    free = [column for column in free_columns(table, taken) if column.role in roles]
    what, kinds = "scores", _of_numbers(free, task)
    if task is Task.LABELS:
        what, kinds = "predictions", _of_predicted_labels(classes)
    found = choose(free, what, flag, *kinds, lambda c: not c.role and len(free) == 1)
    if found is None:
        raise ask_for(table, what, flag, [])
    if table.is_text and task is Task.SCORES and fold(table.name_of(found)) != "score":
        others = (c for c in free if c.index != found and c.holds_probabilities)
        _note_others(table, "probabilities", others, flag)
    return found


def _of_numbers(free: list[Column], task: Task) -> list[Kind]:
    def ranks(c: Column) -> bool:
        return c.holds_numbers and (task is Task.VALUES or not c.holds_flags)

    def is_unnamed(c: Column) -> bool:
        # Fractions are no classes, whatever their name.
        return not c.role or (c.role in _LABEL_NAMES and task is Task.SCORES and c.holds_fractions)

    def is_decision(c: Column) -> bool:
        return any(is_unnamed(x) and x.holds_fractions and c.thresholds(x) for x in free)

    def is_named(c: Column) -> bool:
        """As scores, be it 0 and 1 or text. A decision gives way to the scores behind it."""
        return c.role == "score" or (c.role == "prediction" and not is_decision(c))

    named = [c for c in free if c.role == "score" and ranks(c)]
    has_name = cache(lambda: any(map(is_named, free)))
    return [
        lambda c: named == [c] and fold(c.name) == "score",
        lambda c: c in named or (c.role == "prediction" and c.holds_fractions),
        lambda c: c.role == "prediction" and task is Task.VALUES and c.holds_numbers,
        lambda c: is_named(c) or (has_name() and is_unnamed(c) and c.holds_probabilities),
        lambda c: is_unnamed(c) and c.holds_fractions,
        lambda c: c.holds_fractions or (not c.role and c.holds_numbers),
        lambda c: c.holds_numbers,
    ]


def _of_predicted_labels(classes: Collection[str]) -> list[Kind]:
    def fits(c: Column) -> bool:
        return c.share_among(classes) > 0.5

    return [
        lambda c: c.role == "prediction" and (fits(c) or not c.holds_fractions),
        lambda c: c.role == "score" and fits(c),
        lambda c: not c.role and fits(c),
        lambda c: c.role in _LABEL_NAMES and fits(c),
        lambda c: c.role in ("prediction", "score"),
        lambda c: not c.role,
        lambda c: c.role,
    ]
