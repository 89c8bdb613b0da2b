"""Runs and judgments as one JSON object, `{query: {item: number}}`, as BEIR and ranx write them."""

import json
import re
from dataclasses import dataclass, field

import polars as pl

from xpmetrics.cli.files.table import Format, Table, line_numbers, tidied
from xpmetrics.cli.messages import InputError, quoted

_START = re.compile(rb'\s*+\{\s*+"(?:[^"\\]|\\.)*+"\s*+:\s*+\{')
_COLUMNS = dict.fromkeys("012", pl.String)


@dataclass(eq=False)
class NestedTable(Table):
    """A row for each item. A query with no items has no row, so it is listed apart."""

    empty_queries: list[str] = field(default_factory=list)


def read(data: bytes, name: str, form: Format) -> NestedTable | None:
    """The table, or None if the text is not one object of objects."""
    if not _START.match(data):
        return None
    try:
        # Objects become tuples of pairs. As dicts, they would lose an item that is listed twice.
        # Numbers stay text, so that they follow the same rules as in a CSV file.
        queries = json.loads(
            data, object_pairs_hook=tuple, parse_int=str, parse_float=str, parse_constant=str
        )
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return None  # JSON Lines
        raise InputError(f"{name}, line {error.lineno}: broken JSON ({error.msg})") from None
    except RecursionError:
        raise InputError(f"{name}: the JSON is nested too deeply") from None
    if not all(isinstance(items, tuple) for _, items in queries):
        return None
    rows = [(query, item, value) for query, items in queries for item, value in items]
    for query, item, _ in (row for row in rows if not isinstance(row[2], str | None)):
        raise InputError(
            f"{name}: expected {{query: {{item: number}}}}, but {quoted(item)} of {quoted(query)}"
            " holds no number"
        )
    scan = tidied(pl.LazyFrame(rows, schema=_COLUMNS, orient="row"))
    header, empty = ["query", "item", "value"], [query for query, items in queries if not items]
    lines = line_numbers(1, len(rows))
    return NestedTable(name, scan, header, lines, form, is_text=False, empty_queries=empty)
