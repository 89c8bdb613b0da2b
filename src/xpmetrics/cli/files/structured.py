"""Formats that carry their own types: Parquet and NumPy."""

import io
import os
import zipfile
import zlib
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from xpmetrics.cli.files.table import (
    POLARS_ERRORS,
    Format,
    Table,
    check_column_count,
    line_numbers,
    tidied,
)
from xpmetrics.cli.files.unpacking import ZIP, check_expansion, open_zip
from xpmetrics.cli.messages import InputError, first_few, quoted

_MOST_DECIMAL_DIGITS = 38
_BYTES_OF_A_ROW = 8  # at the least, once it is read


def parquet_damage(name: str, error: BaseException) -> InputError:
    return InputError(f"{name}: the Parquet data is damaged ({error})")


def scan_parquet(data: bytes, name: str) -> pl.LazyFrame:
    # Or a column whose time zone is an offset would fail the whole file.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    scan = pl.scan_parquet(data)
    try:
        check_column_count(len(scan.collect_schema()), name)
        rows = scan.select(pl.len()).collect().item()
    except POLARS_ERRORS as error:
        raise parquet_damage(name, error) from None
    check_expansion(name, len(data), rows * _BYTES_OF_A_ROW)
    return scan


def parquet_table(scan: pl.LazyFrame, name: str, form: Format) -> Table:
    schema, damage = scan.collect_schema(), partial(parquet_damage, name)
    plain = {key: at for at, (key, dtype) in enumerate(schema.items()) if _is_plain(dtype)}
    try:
        rows = line_numbers(1, scan.select(pl.len()).collect().item())
    except POLARS_ERRORS as error:
        raise damage(error) from None
    scan = scan.select(pl.nth(at).alias(str(number)) for number, at in enumerate(plain.values()))
    table = Table(name, tidied(scan), list(plain), rows, form, damage, is_text=False)
    table.unread = [key for key in schema if key not in plain]
    if unread := first_few(map(quoted, table.unread)):
        table.notes.append(f"{name}: ignored {unread}, not plain numbers or text")
    return table


def _is_plain(dtype: pl.DataType) -> bool:
    """Whether Polars can give it as text."""
    if isinstance(dtype, pl.Decimal):
        return (dtype.precision or 0) <= _MOST_DECIMAL_DIGITS
    if isinstance(dtype, pl.Datetime):
        return not (dtype.time_zone or "").startswith(("+", "-"))
    others = pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Date, pl.Time, pl.Null
    return dtype.is_numeric() or isinstance(dtype, others)


def load_arrays(data: bytes, name: str) -> dict[str, NDArray[Any]]:
    """By their names. That of a lone plain array is empty."""
    if data.startswith(ZIP):
        open_zip(data, name)  # for its limit
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays = {field: loaded[field] for field in loaded.dtype.names or ()} or {"": loaded}
        else:
            arrays = dict(loaded)
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{name}: cannot read it as NumPy arrays ({error})") from None
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise InputError(f"{name}: this zip archive holds no NumPy arrays; unpack the file in it")
    return arrays


def numpy_table(arrays: dict[str, NDArray[Any]], name: str, form: Format) -> Table:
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
    frame = pl.DataFrame({str(at): cells for at, cells in enumerate(columns)})
    names, rows = None if "" in arrays else header, line_numbers(1, frame.height)
    return Table(name, tidied(frame.lazy()), names, rows, form, is_text=False)


def _series_of(array: NDArray[Any]) -> pl.Series:
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "backslashreplace")
    elif array.dtype.kind == "f":
        array = array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)
    return pl.Series(np.ascontiguousarray(array, dtype=array.dtype.newbyteorder("=")))
