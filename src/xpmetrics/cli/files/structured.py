"""Formats that carry their own types: Parquet, NumPy and JSON Lines."""

import io
import json
import re
import zipfile
import zlib
from typing import Any

import numpy as np
import polars as pl

from xpmetrics.cli.files.table import Format, Table, check_column_count, line_numbers, tidy
from xpmetrics.cli.messages import InputError, first_few, quoted

_REMARKS = (b"#", b"//", b"```")
JSON_START = re.compile(rb'\s*+(?:(?:#|//|```).*+\s*+)*+(\[\s*)?\{\s*"')


def read_parquet(data: bytes, name: str, form: Format) -> Table:
    try:
        check_column_count(len(pl.read_parquet_schema(io.BytesIO(data))), name)
        frame = pl.read_parquet(io.BytesIO(data))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{name}: the Parquet data is damaged ({error})") from None
    plain = [
        cells
        for cells in frame
        if not cells.dtype.is_nested() and cells.dtype not in (pl.Binary, pl.Duration, pl.Object)
    ]
    table = _table_of(plain, [cells.name for cells in plain], name, form)
    if unread := [quoted(column) for column in frame.columns if column not in (table.header or [])]:
        table.notes.append(f"{name}: ignored {first_few(unread)}, not plain numbers or text")
    return table


def read_numpy(data: bytes, name: str, form: Format) -> Table:
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays = {field: loaded[field] for field in loaded.dtype.names or ()} or {"": loaded}
        else:
            arrays = dict(loaded)
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{name}: cannot read it as NumPy arrays ({error})") from None
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise InputError(f"{name}: this is a workbook or a zip archive; save the table as CSV")

    header: list[str] = []
    columns: list[pl.Series] = []
    for key, array in arrays.items():
        if array.ndim == 0 and len(arrays) > 1:
            continue  # A setting saved beside the scores.
        if array.ndim not in (1, 2) or array.dtype.kind not in "biufUS":
            raise InputError(
                f"{name}: expected 1-D or 2-D arrays of numbers or text, found shape"
                f" {array.shape} and dtype {array.dtype}"
            )
        block = array[:, None] if array.ndim == 1 else array
        width = block.shape[1]
        check_column_count(len(columns) + width, name)
        header += [key] if width == 1 else [f"{key}_{i}" for i in range(width)]
        columns += [_series_of(block[:, i]) for i in range(width)]
    if len({len(cells) for cells in columns}) > 1:
        sizes = (f"{quoted(key)} has {len(a):,}" for key, a in arrays.items() if a.ndim)
        raise InputError(f"{name}: the arrays differ in length: {first_few(sizes)}")
    return _table_of(columns, None if "" in arrays else header, name, form)


def _series_of(array: np.ndarray[Any, Any]) -> pl.Series:
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "backslashreplace")
    elif array.dtype.kind == "f":
        array = array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)
    return pl.Series(np.ascontiguousarray(array, dtype=array.dtype.newbyteorder("=")))


def _table_of(columns: list[pl.Series], header: list[str] | None, name: str, form: Format) -> Table:
    columns = [tidy(cells) if cells.dtype == pl.String else cells for cells in columns]
    rows = line_numbers(1, len(columns[0]) if columns else 0)
    return Table(name, columns, header, rows, form, line_word="row")


def read_json_lines(data: bytes, name: str, form: Format) -> Table:
    # Numbers stay as they were written, so that they follow the same rules as in a CSV file.
    decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
    cells: dict[str, list[str | None]] = {}
    lines: list[int] = []
    for number, line in enumerate(io.BytesIO(data), start=1):
        if line.isspace() or line.startswith(_REMARKS):
            continue
        try:
            record = decode(line.decode())
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{name}, line {number}: expected one whole JSON object on each line, found"
                f" {quoted(line.decode().strip())}"
            )
        if not record.keys() <= cells.keys():
            check_column_count(len(record.keys() | cells.keys()), f"{name}, line {number}")
            cells |= {key: [None] * len(lines) for key in record if key not in cells}
        for key, column in cells.items():
            value = record.get(key)
            column.append(value if value is None or isinstance(value, str) else json.dumps(value))
        lines.append(number)
    try:
        columns = [tidy(pl.Series(column, dtype=pl.String)) for column in cells.values()]
    except UnicodeEncodeError:
        raise InputError(f"{name}: a JSON string holds half of a surrogate pair") from None
    header = [key.strip() for key in cells]
    return Table(name, columns, header, pl.Series(lines, dtype=pl.UInt32), form)
