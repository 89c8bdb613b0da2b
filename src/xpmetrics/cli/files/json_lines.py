"""JSON Lines. Values are read as text, so that they follow the same rules as in a CSV file."""

import json
import re

import polars as pl

from xpmetrics.cli.files.table import Format, Table, check_column_count, tidied
from xpmetrics.cli.messages import InputError, quoted

START = re.compile(rb'\s*+(?:(?:#|//|```).*+\s*+)*+(\[\s*)?\{\s*"')
_REMARK = re.compile(rb"^(?:#|//|```).*", re.MULTILINE)
# Python writes these, though JSON has no such numbers.
_UP_TO_NOT_FINITE = re.compile(
    rb'((?:[^"NI-]++|-(?!I)|"(?:[^"\\\n]++|\\.)*+"?)*+)(NaN|-?Infinity)?'
)
_LINES_FOR_NAMES = 10_000


def without_remarks(data: bytes) -> bytes:
    """Comments and the fences of Markdown are emptied, so that the lines keep their numbers."""
    return _REMARK.sub(b"", data)


def read(data: bytes, name: str, form: Format) -> Table:
    data = _UP_TO_NOT_FINITE.sub(lambda x: b'%b"%b"' % x.groups() if x[2] else x[1], data)
    text = pl.col("text").str.strip_chars()
    filled = pl.scan_lines(data, name="text", row_index_name="line", row_index_offset=1)
    filled = filled.filter(text != "")
    lines = filled.select("line").collect(engine="streaming").to_series()

    def damage(error: BaseException) -> InputError:
        is_object = text.str.starts_with("{") & text.str.json_path_match("$").is_not_null()
        for line, found in filled.filter(~is_object).head(1).collect().iter_rows():
            return InputError(
                f"{name}, line {line}: expected one whole JSON object on each line, found"
                f" {quoted(found.strip())}"
            )
        return InputError(f"{name}: cannot read it as JSON Lines ({error})")

    some = filled.gather_every(len(lines) // _LINES_FOR_NAMES + 1).collect(engine="streaming")
    try:
        keys = list({key: None for line in some["text"] for key in json.loads(line).keys()})  # noqa: SIM118
    except (ValueError, AttributeError, RecursionError) as error:
        raise damage(error) from None
    check_column_count(len(keys), name)
    scan = pl.scan_ndjson(data, schema=dict.fromkeys(keys, pl.String))
    # A list of one number stands for that number.
    cells = (pl.nth(at).str.replace(r'^\["?([-+\w.]+)"?\]$', "$1") for at in range(len(keys)))
    scan = tidied(scan.select(each.alias(str(at)) for at, each in enumerate(cells)))
    return Table(name, scan, [key.strip() for key in keys], lines, form, damage)
