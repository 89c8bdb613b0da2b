"""Deciding which columns hold the labels, the scores and the ids."""

import re
from collections.abc import Collection

from xpmetrics.cli.files import Table
from xpmetrics.cli.messages import InputError, quoted
from xpmetrics.cli.vocabulary import (
    LABEL_WORDS,
    MISSING,
    NEGATIVE_LABELS,
    POSITIVE_LABELS,
    fold,
    is_number,
)

_PADDED_INTEGER = re.compile(r"0[0-9]+")
_ONLY_EVER_LABELS = frozenset({"spoof", "nontarget", "impostor"})
_INTEGER = re.compile(r"[-+]?[0-9]+")
_FEWEST_SURE_IDS = 100
_MOST_RUNS = 10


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


def free_columns(table: Table, taken: Collection[int]) -> list[int]:
    """Columns with no job yet, other than the unnamed row numbers that pandas and R write."""
    return [
        column
        for column in table.indices
        if column not in taken and not _is_row_number(table, column)
    ]


def _is_row_number(table: Table, column: int) -> bool:
    unnamed = table.header is not None and table.header[column] in ("", "Unnamed: 0")
    return column == 0 and unnamed and all(map(str.isdecimal, table.samples[0]))


def _label_likeness(values: list[str]) -> tuple[float, bool, bool]:
    """The share of label words; then, to break ties, how telling those words are."""
    words = [fold(value) for value in values]
    both = not POSITIVE_LABELS.isdisjoint(words) and not NEGATIVE_LABELS.isdisjoint(words)
    share = sum(word in LABEL_WORDS for word in words) / max(len(words), 1)
    return share, both, not _ONLY_EVER_LABELS.isdisjoint(words)


def find_label(table: Table, taken: Collection[int], *, is_key: bool) -> int:
    free = free_columns(table, taken)
    open_ = [c for c in free if table.role(c) in (None, "label", "label or id")]
    likeness = {column: _label_likeness(table.samples[column]) for column in open_}
    labelled = [column for column in open_ if likeness[column][0] > 0.5]
    best = max((likeness[column] for column in labelled), default=None)
    named = [column for column in open_ if table.role(column) == "label"]
    maybe_named = [column for column in open_ if table.role(column) == "label or id"]
    two_valued = [
        column
        for column in open_
        if len(set(map(fold, table.samples[column]))) == 2 < len(table.samples[column])
        and not all(map(is_number, table.samples[column]))
    ]
    for candidates in (
        sorted(named + [column for column in maybe_named if column in labelled]),
        [column for column in labelled if likeness[column] == best],
        maybe_named,
        two_valued,
        open_ if len(free) == 2 and table.header else [],
    ):
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            raise ask_for(table, "labels", "--label", candidates)
    if len(table.columns) == 1 and not all(map(is_number, table.samples[0])):
        raise InputError(
            f"{table.place(0)}: {quoted(table.columns[0][0])} was read as the only column;"
            f" if it holds several, pass {table.form.flag('separator')}"
        )
    raise ask_for(table, "labels", "--label" if is_key else "--label, or pass a --key file", [])


def _holds_numbers(values: list[str]) -> bool:
    filled = [value for value in values if value.casefold() not in MISSING]
    numbers = sum(is_number(v) and not _PADDED_INTEGER.fullmatch(v) for v in filled)
    return numbers > 0 and 2 * numbers >= len(filled)


def _has_fractions(values: list[str]) -> bool:
    return any(is_number(value) and not _INTEGER.fullmatch(fold(value)) for value in values)


def only_integers(table: Table) -> bool:
    return all(_holds_numbers(values) and not _has_fractions(values) for values in table.samples)


def find_score(table: Table, taken: Collection[int], flag: str, *, predicted_labels: bool) -> int:
    free = free_columns(table, taken)
    roles = ("prediction", "score") if predicted_labels else ("score", "prediction")
    unnamed = [column for column in free if table.role(column) is None]
    numeric = [column for column in unnamed if _holds_numbers(table.samples[column])]
    for candidates in (
        *([column for column in free if table.role(column) == role] for role in roles),
        unnamed if predicted_labels else [],
        [column for column in numeric if _has_fractions(table.samples[column])],
        numeric,
        unnamed if len(unnamed) == 1 else [],
    ):
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            raise ask_for(table, "predictions" if predicted_labels else "scores", flag, candidates)
    raise ask_for(table, "scores", flag, [])


def holds_categories(values: list[str]) -> bool:
    """Whether a column holds classes or attacks, going by the words that no id uses."""
    words = set(map(fold, values))
    return words <= LABEL_WORDS or any(
        word == "-" or (word in LABEL_WORDS and not is_number(word)) for word in words
    )


def find_ids(table: Table, taken: Collection[int], *, may_repeat: bool) -> list[int]:
    """The columns that together name a row, in a file that has no key. There may be none."""
    free = free_columns(table, taken)
    if any(table.role(column) == "id" for column in free):
        named = [column for column in free if table.role(column) in ("id", "side")]
        if may_repeat and sum(table.role(column) == "id" for column in named) > 1:
            raise ask_for(table, "ids", "--id", named)
        return named
    texts = [
        column
        for column in free
        if not holds_categories(table.samples[column]) and not _has_fractions(table.samples[column])
    ]
    if may_repeat:
        if len(texts) != 1:
            raise ask_for(table, "ids", "--id", texts)
        return texts
    if table.header:
        sides = [column for column in texts if table.role(column) == "side"]
        return texts if len(sides) > 1 and _names_rows(table, texts) else []
    has_digits = any(re.search("[0-9]", "".join(table.samples[column])) for column in texts)
    return texts if has_digits and _names_rows(table, texts) else []


def _names_rows(table: Table, columns: list[int]) -> bool:
    """Whether these are ids rather than groups, even if several runs appended to the file."""

    def distinct(chosen: list[int]) -> int:
        return table.frame(chosen).hash_rows().n_unique()

    count = distinct(columns)
    if 3 * count > 2 * table.height:
        return True
    most_runs = _MOST_RUNS if count >= _FEWEST_SURE_IDS else 2
    # A trial keeps its label from run to run, where a speaker has rows of both classes.
    classes = [column for column in table.indices if holds_categories(table.samples[column])]
    return most_runs * count >= table.height and distinct(columns + classes) == count
