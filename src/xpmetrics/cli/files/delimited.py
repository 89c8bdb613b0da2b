"""Separated text: made regular, checked line by line, and left to Polars."""

import io
import re
from dataclasses import replace

import polars as pl

from xpmetrics.cli.files.decoding import MAX_LINE_BYTES, line_at
from xpmetrics.cli.files.layout import SPACES, FileLayout, detect, records, wrong_width
from xpmetrics.cli.files.table import Format, Table, tidied
from xpmetrics.cli.messages import InputError, counted, first_few, quoted
from xpmetrics.cli.vocabulary import NUMBER

_OPENING_LINES = 200
# `#7` can be an id, so a comment needs a space or a second mark.
_COMMENT = re.compile(rb"^(?:#(?:[ #].*)?|```\w*)$", re.MULTILINE)
_EXCEL_SEPARATOR = re.compile(rb'"?sep=([^\n"\x80-\xff])"?(?=\n)', re.IGNORECASE)
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_QUOTED_WORDS = re.compile(rb'((?<![^ \t\n])"[^"\n]*")')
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
    table = _table(data, layout, name, form)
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


def _table(data: bytes, layout: FileLayout, name: str, form: Format) -> Table:
    start, separator = _line_start(data, layout.first_line), layout.separator
    if start == len(data):
        raise InputError(f"{name}: there are no rows of data")
    has_quotes = data.find(b'"', start) >= 0
    spaces = (space.encode() for space in " \t" if space != separator)
    is_untidy = has_quotes or not data.isascii() or any(data.find(x, start) >= 0 for x in spaces)
    if has_quotes or separator == SPACES:
        data = b"\n" * (layout.first_line - 1) + data[start:] + b"\n" * (data[-1:] != b"\n")
        data = _single_spaced(data) if separator == SPACES else data
        data = _plainly_quoted(data, separator, name) if has_quotes else data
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


def _single_spaced(data: bytes) -> bytes:
    """Aligned columns, with one space between them. Quoted text stays as it is."""
    parts = _QUOTED_WORDS.split(data) if b'"' in data else [data]
    data = b"\0".join(parts[::2]).replace(b"\t", b" ")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    parts[::2] = data.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ").split(b"\0")
    return b"".join(parts)


def _plainly_quoted(data: bytes, separator: str, name: str) -> bytes:
    """Polars takes no spaces around a quoted cell, and no quote within another."""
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
    text, separator, width = pl.col("text"), layout.separator, layout.width
    rows = pl.scan_lines(data, name="text", row_index_name="line", row_index_offset=1)
    rows, bare = rows.slice(layout.first_line - 1), text
    if has_quotes:
        quotes = text.str.count_matches('"', literal=True)
        if rows.select((quotes % 2).sum()).collect(engine="streaming").item():
            record = ((quotes.cum_sum() - quotes) % 2 == 0).cum_sum().alias("record")
            joined = pl.col("line").first(), text.str.join("\n")
            rows = rows.group_by(record, maintain_order=True).agg(*joined)
        bare = text.str.replace_all('"[^"]*"', "")
    fields = bare.str.count_matches(separator, literal=True) + 1
    fits = fields == width
    if separator == SPACES and layout.ends_with_number:
        # Spaces cannot mark an empty last cell, so an empty score shows as a short row.
        fits |= (fields == width - 1) & ~text.str.contains(f" (?i:{NUMBER})$")
    is_blank = ~text.str.contains(rf'[^\s"\x{ord(separator):02x}]')
    found = rows.select("line", fits=fits | is_blank, is_blank=is_blank).collect(engine="streaming")
    for line in found.filter(~pl.col("fits"))["line"].head(1):
        rest = io.BytesIO(data)
        rest.seek(_line_start(data, line))
        row = next(records(map(bytes.decode, rest), separator, line))
        raise wrong_width(row, layout, name, form)
    return found["line"].filter(~found["is_blank"]), found["is_blank"].arg_true()
