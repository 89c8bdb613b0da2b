"""Lists, dataframes, masked arrays, sparse matrices and strings, turned into arrays."""

import sys
from numbers import Number
from typing import Any

import numpy as np

from xpmetrics._backend import Array, Backend


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")


def is_text(array: Array) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind in "OUT"


def to_array(ops: Backend, name: str, value: Any) -> tuple[Array, Array | None]:
    """`value` as an array of the backend, a host array of strings, or a sparse matrix.

    The second result marks the masked elements of a masked array.
    """
    hidden = None
    if type(value) is not np.ndarray:
        if is_sparse(value):
            return value.tocsr(), None
        if not isinstance(value, np.ndarray) and ops.owns(value):
            return _numeric(ops, name, ops.asarray(value)), None
        masked = sys.modules.get("numpy.ma")
        if masked and isinstance(value, masked.MaskedArray):
            hidden = masked.getmaskarray(value) if value.mask is not masked.nomask else None
            value = value.data
        value = _on_host(name, value)
    if value.dtype.kind in "OS":
        value = value.astype(str) if value.dtype.kind == "S" else _unbox(name, value)
    if is_text(value):
        return value, hidden
    if value.dtype.kind in "cmM":
        raise TypeError(f"{name} must hold real numbers or labels, not {value.dtype}")
    if not value.dtype.isnative:
        value = value.astype(value.dtype.newbyteorder("="))
    return _numeric(ops, name, ops.asarray(value)), hidden


def to_numbers(ops: Backend, name: str, value: Any) -> Array:
    """`value` as a dense array of numbers."""
    array, hidden = to_array(ops, name, value)
    if is_text(array) or is_sparse(array):
        raise TypeError(f"{name} must be a dense array of numbers")
    if hidden is not None and hidden.any():
        raise ValueError(f"{name} cannot have masked elements")
    return array


def _numeric(ops: Backend, name: str, array: Array) -> Array:
    if ops.kind(array) == "other":
        raise TypeError(f"{name} must hold real numbers or labels, not {array.dtype}")
    return array


def _on_host(name: str, value: Any) -> Array:
    if value is None or isinstance(value, str | bytes | set | dict):
        raise TypeError(f"{name} must be an array or a sequence, not {type(value).__name__}")
    if hasattr(value, "detach"):
        value = value.detach()
    try:
        array = np.asarray(value.to_numpy() if hasattr(value, "to_numpy") else value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    # NumPy would turn the numbers and NaNs in a list of strings into strings too.
    return np.array(value, object) if array.dtype.kind == "U" and type(value) is list else array


def _is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or item != item


def _unbox(name: str, boxed: Array) -> Array:
    """An object array as numbers, with NaN for missing ones; strings are left as they are."""
    items = boxed.ravel().tolist()
    types = set(map(type, items))
    if any(issubclass(kind, str) for kind in types):
        if not all(issubclass(kind, str) for kind in types):
            for place, item in enumerate(items):
                if not isinstance(item, str) and not _is_missing(item):
                    raise TypeError(
                        f"{name} mixes strings and other values: found {item!r} at position {place}"
                    )
        return boxed
    for place, item in enumerate(items):
        if not isinstance(item, Number | np.bool_):
            if not isinstance(item, np.ndarray) and _is_missing(item):
                items[place] = np.nan
            else:
                raise TypeError(
                    f"{name} must hold numbers or strings: found {item!r} at position {place}"
                )
    array = np.array(items)
    return (array.astype(float) if array.dtype.kind == "O" else array).reshape(boxed.shape)


def number_strings(*arrays: Array) -> tuple[list[str], list[Array]]:
    """The sorted distinct strings, and each array as positions among them; missing is NaN."""
    items = [array.ravel().tolist() for array in arrays]
    distinct = set().union(*items)
    names = sorted(str(item) for item in distinct if isinstance(item, str))
    places = {name: place for place, name in enumerate(names)}
    if len(names) == len(distinct):
        codes = [np.fromiter(map(places.__getitem__, part), np.int64, len(part)) for part in items]
    else:
        codes = [np.array([places.get(item, np.nan) for item in part]) for part in items]
    return names, [code.reshape(array.shape) for code, array in zip(codes, arrays, strict=True)]


def refuse_shuffled_indexes(inputs: dict[str, Any]) -> None:
    """Rows are paired by position, which is wrong when pandas indexes say otherwise."""
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return
    frames = (pandas.Series, pandas.DataFrame)
    indexes = [(name, value.index) for name, value in inputs.items() if isinstance(value, frames)]
    for place, (name, index) in enumerate(indexes):
        for other_name, other in indexes[:place]:
            if len(index) != len(other) or index.equals(other):
                continue
            if index.isin(other).all() and other.isin(index).all():
                first = int(np.argmax(index.to_numpy() != other.to_numpy()))
                raise ValueError(
                    f"the indexes of {other_name} and {name} hold the same keys in another order, "
                    f"first at position {first}: align them with {name}.loc[{other_name}.index], "
                    "or pass .to_numpy() to pair rows by position"
                )
