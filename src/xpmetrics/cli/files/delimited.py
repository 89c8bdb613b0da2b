"""Reading separated text: Polars where every line is regular, row by row where one is not."""

import csv
import io
import re
from dataclasses import replace
from itertools import islice

import polars as pl

from xpmetrics.cli.files.decoding import MAX_LINE_BYTES, line_at
from xpmetrics.cli.files.layout import SPACES, FileLayout, Record, detect, records, wrong_width
from xpmetrics.cli.files.table import Format, Table, line_numbers, tidy
from xpmetrics.cli.messages import InputError, counted, first_few, quoted
from xpmetrics.cli.vocabulary import is_number, role_of

_OPENING_LINES = 200
_BLOCK_ROWS = 100_000
# `#7` can be an id, so a comment needs a space or a second mark.
_COMMENT = re.compile(rb"^(?:#(?:[ #].*)?|```\w*)$", re.MULTILINE)
_EXCEL_SEPARATOR = re.compile(rb'"?sep=([^\n"\x80-\xff])"?(?=\n)', re.IGNORECASE)
_BLANK_LINES = re.compile(rb"(?:[ \t]*+\n)*+")


def read(data: bytes, name: str, form: Format) -> Table:
    # Lines are emptied rather than removed, so that the rest keep their numbers.
    if form.skip_lines:
        start = _line_start(data, form.skip_lines + 1)
        data = b"\n" * data.count(b"\n", 0, start) + data[start:]
    if match := _EXCEL_SEPARATOR.match(data):
        form = replace(form, separator=form.separator or match[1].decode())
        data = data[match.end() :]
    last_comment, comments = "", 0
    original = data
    if b"#" in data or b"`" in data:
        data, comments = _COMMENT.subn(b"", data)
        above = original[: _line_start(original, _blank_lines(data, 0) + 1)]
        last_comment = above.rstrip().rpartition(b"\n")[2].decode()

    layout = detect(_opening_lines(data), last_comment, name, form)
    start = _line_start(data, layout.first_line)
    below_header = layout.first_line
    layout = replace(layout, first_line=below_header + _blank_lines(data, start))
    frame = _read_regular(data, layout, form)
    if frame is None:
        frame = _read_row_by_row(data, layout, name, form)
    table = Table(name, frame.drop("line").get_columns(), layout.header, frame["line"], form)
    if skipped := comments + layout.title_lines:
        note = f"{name}: skipped {counted(skipped, 'title or comment line')}"
        among_rows = _comments_from(original, below_header) if comments else ""
        table.notes.append(note + f", including {among_rows}" * bool(among_rows))
    return table


def _comments_from(data: bytes, line: int) -> str:
    """Comments among the rows are quoted, since one may be a row whose id starts with `#`."""
    return first_few(
        f"{quoted(match[0].decode())} (line {line_at(data, match.start())})"
        for match in _COMMENT.finditer(data, _line_start(data, line))
    )


def _line_start(data: bytes, line: int) -> int:
    position = 0
    for _ in range(line - 1):
        position = data.find(b"\n", position) + 1
        if position == 0:
            return len(data)
    return position


def _blank_lines(data: bytes, start: int) -> int:
    match = _BLANK_LINES.match(data, start)
    return match[0].count(b"\n") if match else 0


def _opening_lines(data: bytes) -> list[str]:
    lines, filled, size = [], 0, 0
    for line in io.BytesIO(data):
        lines.append(line.decode())
        if not line.isspace():
            filled, size = filled + 1, size + len(line)
        if filled == _OPENING_LINES or size > 2 * MAX_LINE_BYTES:
            break
    return lines


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")


def _text_schema(layout: FileLayout) -> dict[str, pl.DataType]:
    return {f"column_{i + 1}": pl.String() for i in range(layout.width)}


def _typed_schema(layout: FileLayout, form: Format) -> dict[str, pl.DataType]:
    """Parse at once the columns that cannot be ids. It saves half the memory and time."""
    schema = _text_schema(layout)
    for key, name, cell in zip(schema, layout.header or [], layout.example, strict=False):
        if role_of(name) == "score" and "." in cell and form.decimal != ",":
            schema[key] = pl.Float64()
        elif role_of(name) == "label" and cell in ("0", "1"):
            schema[key] = pl.Int8()
    return schema


def _parse(
    data: bytes, layout: FileLayout, schema: dict[str, pl.DataType], quote: str | None
) -> pl.DataFrame | None:
    try:
        return pl.read_csv(
            data,
            has_header=False,
            skip_lines=layout.first_line - 1,
            separator=layout.separator,
            quote_char=quote,
            schema=schema,
        )
    except pl.exceptions.PolarsError:
        return None


def _read_regular(data: bytes, layout: FileLayout, form: Format) -> pl.DataFrame | None:
    """The rows, or `None` unless each line is blank or holds exactly one full row."""
    start = _line_start(data, layout.first_line)
    if start == len(data):
        return None
    quote = '"' if data.find(b'"', start) >= 0 else None
    is_padded = not data.isascii() or any(
        data.find(space.encode(), start) >= 0 for space in " \t" if space != layout.separator
    )
    if layout.separator == SPACES:
        spaced = _single_spaced(data)
        if quote and len(spaced) != len(data):
            return None  # Some of those spaces may be inside quotes.
        data = spaced
    elif quote and max(data.find(b' "', start), data.find(b'" ', start)) >= 0:
        return None

    text, typed = _text_schema(layout), _typed_schema(layout, form)
    frame = _parse(data, layout, typed, quote)
    if frame is None and typed != text:
        frame = _parse(data, layout, text, quote)
    if frame is None:
        return None
    if quote and frame.height != data.count(b"\n", start) + (not data.endswith(b"\n")):
        return None
    if quote or is_padded:
        frame = _tidied(frame)
    frame = frame.with_columns(line=line_numbers(layout.first_line, frame.height))
    last = frame.columns[layout.width - 1]
    if frame[last].has_nulls():
        frame = frame.filter(pl.any_horizontal(pl.col(list(text)).is_not_null()))
        # Polars reads a short row as one that ends in empty cells.
        open_ended = frame.filter(pl.col(last).is_null())["line"] - layout.first_line
        if len(open_ended) and (quote or not _all_full(data, open_ended, layout)):
            return None
    return frame


def _tidied(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([tidy(cells) if cells.dtype == pl.String else cells for cells in frame])


def _all_full(data: bytes, rows: pl.Series, layout: FileLayout) -> bool:
    whole = replace(layout, separator="\0", width=1)
    lines = _parse(data, whole, _text_schema(whole), None)
    if lines is None:
        return False
    separators = lines.to_series().gather(rows).str.count_matches(layout.separator, literal=True)
    return (separators == layout.width - 1).all()


def _read_row_by_row(data: bytes, layout: FileLayout, name: str, form: Format) -> pl.DataFrame:
    recent: list[str] = []

    def remember(line: bytes) -> str:
        recent.append(line.decode())
        return recent[-1]

    def checked(row: Record) -> list[str | int]:
        if row.last_line > row.line and not _quotes_close(recent, layout.separator):
            raise InputError(f"{name}, line {row.line}: a quote opens and does not close")
        recent.clear()
        if _lacks_only_its_number(row, layout):
            return [*row.cells, "", row.line]
        if len(row.cells) != layout.width:
            raise wrong_width(row, layout, name, form)
        return [*row.cells, row.line]

    stream = io.BytesIO(data)
    stream.seek(_line_start(data, layout.first_line))
    rows = records(map(remember, stream), layout.separator, layout.first_line)
    schema = _text_schema(layout) | {"line": pl.UInt32()}
    blocks = [pl.DataFrame(schema=schema)]
    try:
        while block := list(map(checked, islice(rows, _BLOCK_ROWS))):
            blocks.append(pl.DataFrame(block, schema=schema, orient="row"))
    except csv.Error:
        line = data.count(b"\n", 0, stream.tell()) - len(recent) + 1
        raise InputError(f"{name}, line {line}: a quote opens and does not close") from None
    return _tidied(pl.concat(blocks))


def _quotes_close(lines: list[str], separator: str) -> bool:
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _lacks_only_its_number(row: Record, layout: FileLayout) -> bool:
    """Spaces cannot mark an empty last cell, so an empty score shows as a short row."""
    return (
        layout.separator == SPACES
        and layout.ends_with_number
        and len(row.cells) == layout.width - 1
        and (layout.width == 2 or not is_number(row.cells[-1]))
    )
