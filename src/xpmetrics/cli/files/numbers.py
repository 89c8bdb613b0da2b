"""Turning a column into numbers, without guessing at a decimal mark."""

import polars as pl

from xpmetrics.cli.files.table import EXACT_IN_FLOAT64, Table
from xpmetrics.cli.messages import InputError, counted, quoted
from xpmetrics.cli.questions import ask_among
from xpmetrics.cli.vocabulary import MISSING

_GROUP_SPACES = r"[ \u00a0\u202f]"
_LEADING_GROUP = r"^[-+]?[1-9][0-9]{0,2}"


def read_numbers(table: Table, column: int, rows: pl.Series | None = None) -> pl.Series:
    """The column's numbers in `rows` (default: all), with null for an empty or NaN cell."""
    cells = table.cells(column) if rows is None else table.cells(column).gather(rows)
    if cells.dtype.is_float():
        return cells.fill_nan(None) if cells.is_nan().any() else cells
    cells = cells.cast(pl.Int8 if cells.dtype == pl.Boolean else cells.dtype)
    if not cells.dtype.is_integer():
        cells = cells.cast(pl.String)
    numbers = _as_float(cells)
    comma_declared = table.form.decimal == ","
    if cells.dtype == pl.String and (comma_declared or numbers.null_count() > cells.null_count()):
        numbers = _read_spelled_numbers(cells, table, column, rows)
    if numbers.is_nan().any():
        numbers = numbers.fill_nan(None)
    if (numbers.abs() >= EXACT_IN_FLOAT64).any():
        integers = cells.cast(pl.Int64, strict=False)
        if integers.null_count() == numbers.null_count():
            return integers  # As floats, neighbours would merge.
    return numbers


def _as_float(cells: pl.Series) -> pl.Series:
    # The streaming engine shares the parsing among the cores.
    cast = cells.to_frame().lazy().select(pl.all().cast(pl.Float64, strict=False))
    return cast.collect(engine="streaming").to_series()


def _read_spelled_numbers(
    original: pl.Series, table: Table, column: int, rows: pl.Series | None
) -> pl.Series:
    def fault(where: pl.Series, cause: str) -> InputError:
        first = where.arg_true()[0]
        place = table.place(first if rows is None else rows[first])
        return InputError(f"{place}: {quoted(original[first])} in {table.title(column)} {cause}")

    cells = original.str.replace_all("\u2212", "-", literal=True)
    flag = table.form.flag("decimal")
    mark = table.form.decimal
    if mark is None:
        has_comma = cells.str.contains(r"^[-+]?[0-9. \u00a0\u202f]*,[0-9]")
        mark = _decimal_mark(cells, has_comma)
        if mark is None:
            doubt = fault(has_comma, "has a comma that could mark decimals or thousands")
            meanings = {"comma": "It marks decimals", "point": "It marks thousands"}
            raise ask_among(f"{doubt}; pass {flag} comma or {flag} point", flag, meanings)

    other = r"\." if mark == "," else ","
    grouping = f"(?:{other}|{_GROUP_SPACES})"
    grouped = cells.str.contains(rf"{_LEADING_GROUP}({grouping}[0-9]{{3}})+([{mark}][0-9]*)?$")
    if grouped.any():
        cells = cells.str.replace_all(grouping, "").zip_with(grouped.fill_null(False), cells)
    if (stray := cells.str.contains(rf"^[-+]?[0-9]*{other}[0-9]+$")).any():
        raise fault(stray, f"does not use the decimal mark '{mark}'; check {flag}")
    numbers = _as_float(cells.str.replace(",", ".", literal=True) if mark == "," else cells)
    bad = numbers.is_null() & ~cells.fill_null("").str.to_lowercase().is_in(list(MISSING))
    if bad.any():
        others = int(bad.sum()) - 1
        raise fault(
            bad, "is not a number" + f" (and {counted(others, 'more cell')})" * bool(others)
        )
    return numbers


def _decimal_mark(cells: pl.Series, has_comma: pl.Series) -> str | None:
    """The mark that all the cells agree on, if they settle it."""
    with_comma = cells.filter(has_comma)
    if with_comma.is_empty():
        return "."
    if with_comma.str.contains(_LEADING_GROUP + r"(,[0-9]{3})+(\.[0-9]*)?$").all():
        return "." if with_comma.str.contains(".", literal=True).any() else None
    has_point = cells.str.contains(".", literal=True) & _as_float(cells).is_not_null()
    return None if has_point.any() else ","
