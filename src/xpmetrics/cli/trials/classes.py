"""Columns with few values: labels, groups and filters."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from xpmetrics.cli.files import Table
from xpmetrics.cli.messages import InputError, first_few, quoted
from xpmetrics.cli.questions import Ambiguity, ask_among
from xpmetrics.cli.vocabulary import (
    LABEL_WORDS,
    NAMES_LIKE_NO_LABEL,
    NEGATIVE_LABELS,
    NO_LABEL,
    POSITIVE_LABELS,
    fold,
    is_number,
)

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Categories:
    """A code for each row. Spellings that differ only in letter case share one."""

    codes: NDArray[np.integer]
    names: list[str]
    merged: tuple[str, str] | None = None  # two words that were taken for one, if any were

    @classmethod
    def of(cls, cells: pl.Series, keeps_case: bool = False) -> "Categories":
        if cells.dtype == pl.Int8 and not cells.has_nulls():
            return cls._of_small_integers(cells)
        cells = cells.cast(pl.String).fill_null("")
        spellings = cells.unique().sort().to_list()
        word_of = {x: x if keeps_case and not is_number(x) else fold(x) for x in spellings}
        names: dict[str, str] = {}
        merged = None
        for spelling, word in word_of.items():
            first = names.setdefault(word, word if is_number(word) else spelling)
            if first != spelling and not is_number(word):
                merged = merged or (first, spelling)
        words = sorted(names, key=_natural_order)
        code_of = {word: code for code, word in enumerate(words)}
        dtype = np.int8 if len(words) < 128 else np.int32
        recode = np.array([code_of[word] for word in word_of.values()], dtype=dtype)
        codes = recode[cells.cast(pl.Enum(spellings)).to_physical().to_numpy()]
        return cls(codes, [names[word] for word in words], merged)

    @classmethod
    def of_names(cls, cells: pl.Series, letter_case: str | None, source: str) -> "Categories":
        """For groups and identities, where `a1` and `A1` may be one or two. It asks which."""
        found = cls.of(cells, keeps_case=letter_case == "keep")
        if found.merged and letter_case is None:
            raise ask_among(
                f"{source} has both {' and '.join(map(quoted, found.merged))}; say whether they"
                " differ with --letter-case",
                "--letter-case",
                {"ignore": "They are the same", "keep": "They differ"},
            )
        return found

    @classmethod
    def _of_small_integers(cls, cells: pl.Series) -> "Categories":
        values = cells.unique().sort().to_numpy()
        recode = np.zeros(256, dtype=np.uint8)
        recode[values] = np.arange(len(values))
        return cls(recode[cells.to_numpy()], [str(value) for value in values])

    @property
    def words(self) -> list[str]:
        return [fold(name) for name in self.names]

    def among(self, words: Iterable[str]) -> Mask:
        """Which rows carry one of these folded words."""
        wanted = set(words)
        rows: Mask = np.array([word in wanted for word in self.words], dtype=bool)[self.codes]
        return rows

    def listing(self, words: Iterable[str] | None = None) -> str:
        wanted = set(self.words if words is None else words)
        return first_few((quoted(name) for name in self.names if fold(name) in wanted), limit=8)


def _natural_order(word: str) -> tuple[bool, int, str]:
    is_integer = word.removeprefix("-").isdecimal() and len(word) < 20
    return not is_integer, int(word) if is_integer else 0, word


def lacks_label(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_integer():
        return cells.is_null()
    cells = cells.cast(pl.String)
    lacks = cells.str.contains(NO_LABEL).fill_null(True)
    if lacks.any() and (is_name := cells.is_in(NAMES_LIKE_NO_LABEL).fill_null(False)).any():
        # Among other names, `Nan` is a person. Among numbers or classes, it is a gap.
        others = map(fold, cells.filter(~lacks).unique())
        if not all(is_number(word) or word in LABEL_WORDS for word in others):
            return lacks & ~is_name
    return lacks


def positive_labels(labels: Categories, given: str | None, source: str) -> set[str]:
    """As `choose_positive`, but it asks where the labels do not say."""
    if (positive := choose_positive(labels, given)) is None:
        raise ask_for_positive(labels, f"{source} has the labels {labels.listing()}")
    return positive


def ask_for_positive(labels: Categories, found: str) -> Ambiguity:
    meanings = {name: f"{quoted(name)} is positive" for name in labels.names}
    return ask_among(f"{found}; say which is positive with --positive", "--positive", meanings)


def choose_positive(labels: Categories, given: str | None) -> set[str] | None:
    """The folded labels that count as positive, or `None` where the labels do not say."""
    words = set(labels.words)
    if given is not None:
        return named_values(labels, given, "--positive")
    positive = words & POSITIVE_LABELS
    others = words - positive
    if len(positive) == 1 and (len(others) <= 1 or others <= NEGATIVE_LABELS):
        return positive
    return set() if words <= NEGATIVE_LABELS and len(words) == 1 else None


def named_values(column: Categories, given: str, flag: str) -> set[str]:
    """The folded values in a flag's argument: one value, or several with commas between."""
    words = set(column.words)
    wanted = {fold(given)} if fold(given) in words else set(map(fold, given.split(",")))
    if absent := sorted(wanted - words):
        raise InputError(
            f"{flag}: no row has the value {quoted(absent[0])}; found {column.listing()}"
        )
    return wanted


def filtered_columns(table: Table, filters: list[str]) -> list[int]:
    for condition in filters:
        if "=" not in condition:
            raise InputError(f"--filter takes COL=VALUE or COL!=VALUE, found {quoted(condition)}")
    names = (condition.partition("=")[0].removesuffix("!").strip() for condition in filters)
    return [table.find(name, "--filter") for name in names]


def apply_filters(table: Table, filters: list[str]) -> Mask:
    """Rows that pass. Values for one column are alternatives; all columns must agree."""
    wanted: dict[tuple[int, bool], Mask] = {}
    for column, condition in zip(filtered_columns(table, filters), filters, strict=True):
        name, _, value = condition.partition("=")
        values = Categories.of(table.cells(column))
        context = f"{table.name}, {table.title(column)}, --filter"
        matches = values.among(named_values(values, value, context))
        rule = column, name.endswith("!")
        wanted[rule] = wanted[rule] | matches if rule in wanted else matches
    keep = np.ones(table.height, dtype=bool)
    for (_, negated), matches in wanted.items():
        keep &= ~matches if negated else matches
    if not keep.any():
        raise InputError(f"{table.name}: no row passes every --filter")
    return keep
