"""Finding a text file's separator, header and first row from its opening lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xpmetrics.cli.files.table import Format, check_column_count
from xpmetrics.cli.files.unpacking import MAX_LINE_BYTES
from xpmetrics.cli.messages import InputError, counted, quoted
from xpmetrics.cli.questions import Ambiguity, Answer, ask_among
from xpmetrics.cli.vocabulary import (
    LABEL_WORDS,
    MISSING,
    fold,
    is_number,
    looks_like_a_name,
    role_of,
)

SPACES = " "
"""Stands for any run of spaces and tabs."""

_LONGEST_PREAMBLE = 50
_DIGITS = re.compile(r"[0-9]+")
_COMMA_NUMBER = re.compile(r"[-+\u2212]?[0-9]+(,[0-9]+([eE][-+]?[0-9]+)?)?")
_DAMAGED_NUMBER = re.compile(r"#[A-Z/0]+[!?]$|[-+(]?[0-9OoIl]*[.,][0-9]")
_NOT_ONE_NUMBER = re.compile(r",$|,.*\..*,|\..*,.*\.")
_ONLY_A_FRACTION = re.compile(r",0[0-9]|^-0,")


class Record(NamedTuple):
    line: int
    last_line: int
    cells: list[str]


@dataclass(frozen=True)
class FileLayout:
    separator: str
    width: int
    header: list[str] | None
    first_line: int
    title_lines: int
    ends_with_number: bool


def records(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    """Split lines into trimmed cells, leaving out blank rows."""
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), 8 * MAX_LINE_BYTES))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = first_line
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield Record(line, first_line + reader.line_num - 1, cells)
        line = first_line + reader.line_num


def detect(lines: list[str], comment: str, name: str, form: Format) -> FileLayout:
    """Work out the layout. `comment` is the last comment above the data, which may be a header."""
    separator = form.separator or _choose_separator(lines, name, form)
    rows = list(records(lines, separator))
    if not rows:
        raise InputError(f"{name}: there are no rows of data")
    width = _usual_width(rows)
    full = [row for row in rows if len(row.cells) == width]
    check_column_count(width, f"{name}, line {full[0].line}")

    header_row = _find_header(rows, width, name, form)
    if header_row:
        gap, names = [""] * (width - len(header_row.cells)), header_row.cells
        header: list[str] | None = names + gap if _end_in_a_separator(full) else gap + names
        first_line = header_row.last_line + 1
        titles = sum(row.line < header_row.line for row in rows)
    else:
        header = None if form.header is False else _header_in(comment, separator, width)
        titles = _count_titles(rows, lines, width)
        first_line = rows[titles].line
    ends_with_number = _mostly_numbers([row.cells[-1] for row in _later_half(full)])
    return FileLayout(separator, width, header, first_line, titles, ends_with_number)


def _later_half(rows: list[Record]) -> list[Record]:
    """Rows that are surely past any title."""
    return rows[len(rows) // 2 :]


def _usual_width(rows: list[Record]) -> int:
    votes = Counter(len(row.cells) for row in rows + _later_half(rows))
    # In a file of a few lines, a header must outweigh one broken row.
    for row in rows[:_LONGEST_PREAMBLE]:
        if len(row.cells) > 1 and votes[len(row.cells)] > 1 and _known_names(row.cells) > 1:
            votes[len(row.cells)] += 2
            break
    return votes.most_common(1)[0][0]


def _choose_separator(lines: list[str], name: str, form: Format) -> str:
    splits = {separator: list(records(lines, separator)) for separator in ("\t", ";", ",", SPACES)}
    agreeing = {}
    for separator, rows in splits.items():
        later = _later_half(rows)
        if rows and 2 * sum(len(row.cells) > 1 for row in later) >= len(later):
            width = _usual_width(rows)
            if width > 1:
                agreeing[separator] = sum(len(row.cells) == width for row in rows)

    if "," in agreeing:
        if _is_one_column_of_decimals(splits[SPACES], name, form):
            return SPACES
        has_comma_header = any(
            len(row.cells) == 1 and "," in row.cells[0] for row in splits[SPACES]
        )
        for separator in agreeing.keys() - ({",", SPACES} if has_comma_header else {","}):
            cells = (cell for row in _later_half(splits[separator]) for cell in row.cells)
            if all(is_number(c) and not _NOT_ONE_NUMBER.search(c) for c in cells if "," in c):
                del agreeing[","]
                break
    if "," in agreeing or ";" in agreeing:
        agreeing.pop(SPACES, None)
    return max(agreeing, key=agreeing.__getitem__, default=SPACES if _fits_spaces(splits) else "\t")


def _fits_spaces(splits: dict[str, list[Record]]) -> bool:
    """Whether a lone column's name, if it has one, is free of spaces."""
    return all(len(row.cells) == 1 or any(map(is_number, row.cells)) for row in splits[SPACES][:1])


def _is_one_column_of_decimals(rows: list[Record], name: str, form: Format) -> bool:
    """Settle `0,957`: one number, or two columns."""
    values = [" ".join(row.cells) for row in rows]
    has_name = "," not in values[0] and not is_number(values[0])
    values = values[has_name:]
    if not all(_COMMA_NUMBER.fullmatch(value) or fold(value) in MISSING for value in values):
        return False
    if form.decimal:
        return form.decimal == ","
    if any(map(_ONLY_A_FRACTION.search, values)):
        return True
    if not form.lone_column_is_enough:
        return False
    if has_name:
        return True
    decimal, separator = form.flag("decimal"), form.flag("separator")
    raise Ambiguity(
        f"{name}, line {rows[0].line}: {quoted(values[0])} could be one number or two columns;"
        f" pass {decimal} comma or {separator} comma",
        [Answer("One number", [decimal, "comma"]), Answer("Two columns", [separator, "comma"])],
    )


def _known_names(cells: list[str]) -> int:
    return sum(looks_like_a_name(cell) and fold(cell) not in LABEL_WORDS for cell in cells)


def _mostly_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.casefold() not in MISSING]
    return 2 * sum(map(is_number, filled)) > len(filled)


class _Evidence(NamedTuple):
    """The cells of one line that look like column names, and those that look like data."""

    names: list[str]
    data: list[str]


def _weigh(row: Record, below: list[Record]) -> _Evidence:
    evidence = _Evidence([], [])
    # A few rows settle it, and a file can be thousands of columns wide.
    below = [other for other in below if other.cells != row.cells][-30:]
    # In a row with its label, `A07` above a run of `bonafide` is an attack and not a name.
    has_label = any(fold(c) in LABEL_WORDS and not (is_number(c) or role_of(c)) for c in row.cells)
    for column, cell in enumerate(row.cells):
        if not cell:
            continue
        values = [other.cells[column] for other in below]
        later = values[len(values) // 2 :]
        word = fold(cell)
        if is_number(cell) or _DAMAGED_NUMBER.match(cell) or word in MISSING or cell in values:
            evidence.data.append(cell)
        elif _mostly_numbers(later):
            evidence.names.append(cell)
        elif word in LABEL_WORDS:
            if role_of(word) is None:  # `target` and `true` are also names.
                evidence.data.append(cell)
        elif _DIGITS.sub("0", cell) in {_DIGITS.sub("0", value) for value in values}:
            evidence.data.append(cell)
        elif looks_like_a_name(cell) or (
            values and not has_label and set(map(fold, values)) <= LABEL_WORDS
        ):
            evidence.names.append(cell)
    return evidence


def _find_header(rows: list[Record], width: int, name: str, form: Format) -> Record | None:
    if form.header is False:
        return None
    full = [row for row in rows if len(row.cells) == width]
    headers, doubtful = [], []
    for index, row in enumerate(full[:_LONGEST_PREAMBLE]):
        names, data = _weigh(row, full[index + 1 :])
        if not names:
            if data:
                break
        elif not data or (_known_names(names) and _counts_up(data)):
            headers.append(row)
        else:
            doubtful.append((row, names[0], data[0]))
    if headers:
        best = max(reversed(headers), key=lambda row: _known_names(row.cells))
        # A line that holds data is taken for a title only above a header that is beyond doubt.
        if _known_names(best.cells) or not doubtful or best.line < doubtful[0][0].line:
            return best if _known_names(best.cells) else _first_of_run(best, headers)

    first = rows[0]
    lacks_a_name = len(first.cells) == width - 1 > 1 and _known_names(first.cells)
    # R leaves its column of row numbers unnamed.
    if lacks_a_name and (_numbered(full) or _end_in_a_separator(full)):
        return first
    if form.header or (first.cells[0] == "" and width > 1 and _counts_up(first.cells[1:])):
        return full[0]
    if doubtful and doubtful[0][0] is first and not first.cells[0].startswith("#"):
        _, as_name, as_data = doubtful[0]
        raise _ask_if_header(
            f"{name}, line {first.line}: {quoted(as_name)} does not fit the values below it, yet"
            f" {quoted(as_data)} does, so the line may be a header or a row",
            form,
        )
    if first is full[0] and _stands_above_classes(first, full[1:]):
        raise _ask_if_header(
            f"{name}, line {first.line}: {quoted(first.cells[0])} and its neighbours come only"
            " here, so the line may be a header or a row",
            form,
        )
    if _is_default_pandas_header(first, full[1:]):
        raise _ask_if_header(
            f"{name}, line {first.line}: this could be a row, or the column numbers that pandas"
            " writes as a header",
            form,
        )
    return None


def _ask_if_header(doubt: str, form: Format) -> Ambiguity:
    flag, meanings = form.flag("header"), {"yes": "It is a header", "no": "It is a row"}
    return ask_among(f"{doubt}; pass {flag} yes or {flag} no", flag, meanings)


def _first_of_run(last: Record, headers: list[Record]) -> Record:
    """Of unknown names on adjacent lines, only the first is a header; the rest must be rows."""
    by_line = {row.line: row for row in headers}
    while last.line - 1 in by_line and all(by_line[last.line - 1].cells):
        last = by_line[last.line - 1]
    return last


def _counts_up(cells: list[str], start: int = 0) -> bool:
    return cells == [str(start + i) for i in range(len(cells))]


def _end_in_a_separator(rows: list[Record]) -> bool:
    return not any(row.cells[-1] for row in rows)


def _numbered(rows: list[Record]) -> bool:
    return _counts_up([row.cells[0] for row in rows], start=1)


def _stands_above_classes(first: Record, below: list[Record]) -> bool:
    """Whether two or more columns repeat a few values, and none of them has its first one again."""
    columns = [[fold(row.cells[at]) for row in below] for at in range(len(first.cells))]
    are_new = [
        fold(cell) not in values
        for cell, values in zip(first.cells, columns, strict=True)
        if 2 * len(set(values)) <= len(values) > 0
    ]
    return len(are_new) > 1 and all(are_new) and not _weigh(first, below).data


def _is_default_pandas_header(first: Record, below: list[Record]) -> bool:
    if len(below) < 4 or not _counts_up(first.cells) or len(first.cells) != len(below[0].cells):
        return False
    return any(
        not any(row.cells[column].lstrip("-").isdecimal() for row in below)
        for column in range(len(first.cells))
    )


def _header_in(comment: str, separator: str, width: int) -> list[str] | None:
    """The header that `numpy.savetxt` writes as a comment."""
    for row in records([comment.lstrip("# ")], separator):
        if len(row.cells) == width and 2 * _known_names(row.cells) > width:
            return row.cells
    return None


def _count_titles(rows: list[Record], lines: list[str], width: int) -> int:
    """Leading lines of a file with no header that cannot be damaged rows."""
    full = [row for row in rows if len(row.cells) == width]
    for count, row in enumerate(rows[:-1]):
        fits = len(row.cells) == width
        if row.cells[0].startswith("#"):
            is_title = not fits or not _weigh(row, full).data
        else:
            set_apart = row.last_line < len(lines) and not lines[row.last_line].strip()
            is_title = set_apart and not fits and not any(map(is_number, row.cells))
        if not is_title:
            return count
    return len(rows) - 1


def wrong_width(row: Record, layout: FileLayout, name: str, form: Format) -> InputError:
    is_first = row.line == layout.first_line and layout.header is None
    if is_first and 1 < _known_names(row.cells) == len(row.cells):
        advice = "the header must name every column, and a value with a comma in it needs quotes"
    elif is_first:
        advice = f"if it is a title, pass {form.flag('skip-lines')} {row.line}"
    elif layout.separator == "," and len(row.cells) > layout.width:
        advice = "a value with a comma in it needs quotes"
    else:
        advice = f"correct the line, or pass {form.flag('separator')}"
    return InputError(
        f"{name}, line {row.line}: {counted(len(row.cells), 'field')} where the table has"
        f" {layout.width}, in {quoted(layout.separator.join(row.cells))}; {advice}"
    )
