"""Separated text. Polars splits it, and each line is checked so that a fault can name its place."""

import io
import re
from dataclasses import replace

import polars as pl

from xpmetrics.cli.files import comments
from xpmetrics.cli.files.decoding import line_at
from xpmetrics.cli.files.layout import SPACES, FileLayout, detect, records, wrong_width
from xpmetrics.cli.files.table import Format, Table, tidied
from xpmetrics.cli.files.unpacking import MAX_LINE_BYTES
from xpmetrics.cli.messages import InputError, counted, quoted
from xpmetrics.cli.vocabulary import NUMBER

_OPENING_LINES = 200
_EXCEL_SEPARATOR = re.compile(rb'"?sep=([^\n"\x80-\xff])"?(?=\n)', re.IGNORECASE)
_BLANK_LINES = re.compile(rb"(?:[ \t]*+\n)*+")
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_UNEVEN = (b"\t", b'"', b"  ", b" \n", b"\n ")
_FIELD = r"[^ \t]+"
_QUOTED_FIELD = r'"(?:[^"]|"")*"'
_TEXT = pl.col("text")


def read(data: bytes, name: str, form: Format) -> Table:
    # Lines are emptied rather than removed, so that the rest keep their numbers.
    if form.skip_lines:
        start = _line_start(data, form.skip_lines + 1)
        data = b"\n" * data.count(b"\n", 0, start) + data[start:]
    if match := _EXCEL_SEPARATOR.match(data):
        form = replace(form, separator=form.separator or match[1].decode())
        data = data[match.end() :]
    data, skipped = comments.remove(data, form)
    above = [x.text for x in skipped if x.line <= _blank_lines(data, 0)] if skipped else []

    layout = detect(_opening_lines(data), above[-1] if above else "", name, form)
    comments.ask_if_one_is_a_row(skipped, layout, name, form)
    gap = _blank_lines(data, _line_start(data, layout.first_line))
    layout = replace(layout, first_line=layout.first_line + gap)
    if _line_start(data, layout.first_line) == len(data):
        raise InputError(f"{name}: there are no rows of data")
    # Where spaces come only one by one, they are a separator like any other, which is faster.
    has_runs = layout.separator == SPACES and (
        any(x in data for x in _UNEVEN) or b" " in (data[:1], data[-1:])
    )
    split = _split_at_spaces if has_runs else _split_at_separator
    return _noting(split(data, layout, name, form), len(skipped) + layout.title_lines)


def opening_fields(data: bytes) -> list[list[str]]:
    """The fields between white space of the first lines, other than blank ones and comments."""
    lines = (line.split() for line in _opening_lines(data))
    return [fields for fields in lines if fields and not fields[0].startswith(("#", "```"))]


def read_fields(data: bytes, name: str, form: Format, width: int, ignores_more: bool) -> Table:
    """Text with no header and no quoting, whose fields lie between any white space."""
    data, skipped = comments.remove(data, form, has_quoting=False)
    rows = _lines(data, 1).with_columns(cells=_TEXT.str.extract_all(_FIELD))
    count = pl.col("cells").list.len()
    lines, misfit = _filled_lines(
        rows, count >= width if ignores_more else count == width, count == 0
    )
    if misfit is not None:
        text = _from_line(data, misfit).readline().decode().strip()
        raise InputError(f"{name}, line {misfit}: expected {width} fields, found {quoted(text)}")
    scan = _as_columns(rows.filter(count > 0), width)
    table = Table(name, scan if data.isascii() else tidied(scan), None, lines, form)
    return _noting(table, len(skipped))


def _noting(table: Table, skipped: int) -> Table:
    if skipped:
        table.notes.append(f"{table.name}: skipped {counted(skipped, 'title or comment line')}")
    return table


# Finding lines


def _line_start(data: bytes, line: int) -> int:
    position = 0
    for _ in range(line - 1):
        position = data.find(b"\n", position) + 1
        if position == 0:
            return len(data)
    return position


def _from_line(data: bytes, line: int) -> io.BytesIO:
    rest = io.BytesIO(data)
    rest.seek(_line_start(data, line))
    return rest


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


def _lines(data: bytes, first: int) -> pl.LazyFrame:
    """The `line` number and the `text` of each line from the `first` on."""
    lines = pl.scan_lines(data, name="text", row_index_name="line", row_index_offset=1)
    return lines.slice(first - 1)


def _filled_lines(
    rows: pl.LazyFrame, fits: pl.Expr, is_blank: pl.Expr
) -> tuple[pl.Series, int | None]:
    """The line of each row that is not blank, and that of the first one that does not fit."""
    found = rows.filter(~is_blank).select("line", fits=fits).collect(engine="streaming")
    misfits = found["line"].filter(~found["fits"])
    return found["line"], misfits[0] if len(misfits) else None


def _fits(cells: pl.Expr, layout: FileLayout) -> pl.Expr:
    """Whether a line with so many `cells` is a row of the table."""
    fits = cells == layout.width
    if layout.separator == SPACES and layout.ends_with_number:
        # Spaces cannot mark an empty last cell, so an empty score shows as a short row.
        fits |= (cells == layout.width - 1) & ~_TEXT.str.contains(rf"\s(?i:{NUMBER})\s*$")
    return fits


def _misfit(data: bytes, line: int, layout: FileLayout, name: str, form: Format) -> InputError:
    row = next(records(map(bytes.decode, _from_line(data, line)), layout.separator, line))
    return wrong_width(row, layout, name, form)


# Columns between runs of spaces


def _split_at_spaces(data: bytes, layout: FileLayout, name: str, form: Format) -> Table:
    has_quotes = b'"' in data
    pattern = f"{_QUOTED_FIELD}|{_FIELD}" if has_quotes else _FIELD
    rows = _lines(data, layout.first_line).with_columns(cells=_TEXT.str.extract_all(pattern))
    count, is_blank = pl.col("cells").list.len(), ~_TEXT.str.contains(r'[^\s"]')
    lines, misfit = _filled_lines(rows, _fits(count, layout), is_blank)
    if misfit is not None:
        raise _misfit(data, misfit, layout, name, form)
    scan = _as_columns(rows.filter(~is_blank), layout.width)
    if has_quotes:
        bare = pl.all().str.replace('^"(.*)"$', "$1")
        scan = scan.select(bare.str.replace_all('""', '"', literal=True))
    is_untidy = has_quotes or not data.isascii()
    return Table(name, tidied(scan) if is_untidy else scan, layout.header, lines, form)


def _as_columns(rows: pl.LazyFrame, width: int) -> pl.LazyFrame:
    cells = pl.col("cells").list
    return rows.select(cells.get(at, null_on_oob=True).alias(str(at)) for at in range(width))


# Columns between separators


def _split_at_separator(data: bytes, layout: FileLayout, name: str, form: Format) -> Table:
    start, separator = _line_start(data, layout.first_line), layout.separator
    has_quotes = data.find(b'"', start) >= 0
    spaces = (space.encode() for space in " \t" if space != separator)
    is_untidy = has_quotes or not data.isascii() or any(data.find(x, start) >= 0 for x in spaces)
    if has_quotes:
        data = b"\n" * (layout.first_line - 1) + data[start:] + b"\n" * (data[-1:] != b"\n")
        data = _plainly_quoted(data, separator, name)
    lines, blank = _checked_rows(data, layout, has_quotes, name, form)
    scan = pl.scan_csv(
        data,
        has_header=False,
        skip_lines=layout.first_line - 1,
        separator=separator,
        schema={str(column): pl.String for column in range(layout.width)},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
    )
    if len(blank):
        scan = scan.with_row_index("row").filter(~pl.col("row").is_in(blank.implode())).drop("row")
    return Table(name, tidied(scan) if is_untidy else scan, layout.header, lines, form)


def _plainly_quoted(data: bytes, separator: str, name: str) -> bytes:
    """Rewrite what Polars would misread: spaces around a quoted cell, and a stray quote."""
    end, pad = re.escape(separator.encode()) + rb"\n", " \t".replace(separator, "").encode()
    regular = rb'((?:(?:%b|[^"%b]*+)[%b])*+)' % (_QUOTED, end, end)
    irregular = rb"(?:[%b]*+(%b)[%b]*+(?=[%b])|([^%b]*+))" % (pad, _QUOTED, pad, end, end)

    def mended(match: re.Match[bytes]) -> bytes:
        before, padded, bare = match.groups()
        if not bare:
            return before + (padded or b"")
        if bare.lstrip().startswith(b'"') and bare.count(b'"') == 1:
            line = line_at(data, match.start(3))
            raise InputError(f"{name}, line {line}: a quote opens and does not close")
        return b'%b"%b"' % (before, bare.replace(b'"', b'""'))

    return re.sub(regular + irregular, mended, data)


def _checked_rows(
    data: bytes, layout: FileLayout, has_quotes: bool, name: str, form: Format
) -> tuple[pl.Series, pl.Series]:
    """The line of each filled row, and the places of the blank ones.

    Polars would read a short row as one that ends in empty cells, and names no line for a long one.
    """
    rows, bare, separator = _lines(data, layout.first_line), _TEXT, layout.separator
    if has_quotes:
        quotes = _TEXT.str.count_matches('"', literal=True)
        if rows.select((quotes % 2).sum()).collect(engine="streaming").item():
            # Some cells have several lines. A row starts wherever no quote is left open.
            record = ((quotes.cum_sum() - quotes) % 2 == 0).cum_sum().alias("record")
            joined = pl.col("line").first(), _TEXT.str.join("\n")
            rows = rows.group_by(record, maintain_order=True).agg(*joined)
        bare = _TEXT.str.replace_all('"[^"]*"', "")
    fits = _fits(bare.str.count_matches(separator, literal=True) + 1, layout)
    is_blank = ~_TEXT.str.contains(rf'[^\s"\x{ord(separator):02x}]')
    found = rows.select("line", fits=fits | is_blank, is_blank=is_blank).collect(engine="streaming")
    for line in found.filter(~pl.col("fits"))["line"].head(1):
        raise _misfit(data, line, layout, name, form)
    return found["line"].filter(~found["is_blank"]), found["is_blank"].arg_true()
