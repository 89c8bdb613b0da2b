"""The vectors in a file, and a table of whatever else it holds for each of them."""

import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from xpmetrics.cli.files import Format, Table, structured, unpacking
from xpmetrics.cli.files.table import POLARS_ERRORS
from xpmetrics.cli.messages import InputError, first_few, quoted
from xpmetrics.cli.questions import ask_among


def read_vectors(path: str, wanted: str | None) -> tuple[NDArray[Any], list[str], Table]:
    """The vectors, the names of their dimensions if each is a column, and the other columns."""
    name, data = unpacking.read_bytes(path)
    if data.startswith(unpacking.PARQUET):
        try:
            vectors, dimensions, others = _of_parquet(
                structured.scan_parquet(data, name), name, wanted
            )
        except POLARS_ERRORS as error:
            raise structured.parquet_damage(name, error) from None
    elif data.startswith((unpacking.NPY, unpacking.ZIP)):
        vectors, others = _of_numpy(structured.load_arrays(data, name), name, wanted)
        dimensions = []
    else:
        raise InputError(f"{name}: embeddings must be in a .npy, .npz or Parquet file")
    if 0 in vectors.shape:
        raise InputError(f"{name}: there are no embeddings in it")
    return vectors.astype(vectors.dtype.newbyteorder("="), copy=False), dimensions, others


def _the_one(candidates: list[str], wanted: str | None, name: str) -> str:
    if wanted in candidates:
        return str(wanted)
    if len(candidates) == 1 and (wanted is None or candidates == [""]):
        return candidates[0]
    if not candidates:
        raise InputError(f"{name}: found no matrix of numbers, with a vector in each row")
    listed = first_few(map(quoted, candidates))
    raise ask_among(
        f"{name}: the vectors could be in {listed}; choose with --vectors",
        "--vectors",
        {each: f"They are in {quoted(each)}" for each in candidates},
    )


def _of_numpy(
    arrays: dict[str, NDArray[Any]], name: str, wanted: str | None
) -> tuple[NDArray[Any], Table]:
    shapes = {x.shape if x.dtype.kind == "f" else () for x in arrays.values()}
    if (
        len(arrays) > 1
        and len(shapes) == 1
        and (shape := shapes.pop())
        and shape[:-1] in ((), (1,))
    ):
        vectors = np.stack([x.ravel() for x in arrays.values()])  # each is saved under its id
        return vectors, structured.numpy_table({"id": np.array(list(arrays))}, name, Format())
    matrices = [key for key, x in arrays.items() if x.ndim == 2 and x.dtype.kind in "biuf"]
    wide = [key for key in matrices if arrays[key].shape[1] > 1 or key == wanted]
    vectors = arrays[_the_one(wide or matrices, wanted, name)]
    shapes = {(len(vectors),), (len(vectors), 1)}
    others = {key: x for key, x in arrays.items() if x.shape in shapes and x is not vectors}
    return vectors, structured.numpy_table(others, name, Format())


def _of_parquet(
    scan: pl.LazyFrame, name: str, wanted: str | None
) -> tuple[NDArray[Any], list[str], Table]:
    """A column of lists, or else columns of floats whose names differ only in a number."""
    schema = scan.collect_schema()
    lists = [
        key
        for key, x in schema.items()
        if isinstance(x, pl.List | pl.Array) and x.inner.is_numeric()
    ]
    numbered: dict[str, list[str]] = {}
    for key in (key for key, dtype in schema.items() if dtype.is_float() and not lists):
        numbered.setdefault(re.sub("[0-9]+", "", key), []).append(key)
    if stems := [stem for stem, keys in numbered.items() if len(keys) > 1]:
        dimensions = numbered[_the_one(stems, wanted, name)]
        floats = pl.selectors.by_name(dimensions)
        vectors = scan.select(floats).collect().to_numpy(order="c")
        return vectors, dimensions, structured.parquet_table(scan.drop(floats), name, Format())
    column = pl.selectors.by_name(_the_one(lists, wanted, name))
    cells = scan.select(column).collect().to_series()
    widths = (cells.arr if isinstance(cells.dtype, pl.Array) else cells.list).len().fill_null(0)
    width = widths[0] if len(widths) else 0
    for row in (widths != width).arg_true().head(1):
        raise InputError(f"{name}, row {row + 1}: {widths[row]} numbers, where row 1 has {width}")
    flat = cells.explode().to_numpy() if width else np.empty(0)
    return flat.reshape(len(cells), width), [], structured.parquet_table(scan, name, Format())
