"""Lists, dataframes, masked arrays, sparse matrices and strings, turned into arrays."""

import sys
from collections.abc import Sequence
from itertools import chain
from numbers import Number
from typing import Any

import numpy as np

from xpmetrics._backend import (
    HOST,
    Array,
    Backend,
    NativeArray,
    are_plain,
    backend_for,
    is_foreign,
    is_sparse,
)
from xpmetrics._intake.alignment import data_of


def is_text(array: object) -> bool:
    """Whether it is a NumPy array of strings. After `to_array`, an array of objects is one."""
    return isinstance(array, np.ndarray) and array.dtype.kind in "OUT"


def to_array(ops: Backend, name: str, value: Any) -> tuple[Any, NativeArray | None]:
    """Convert `value` to an array of the backend, a host array of strings, or a sparse matrix.

    The second result is true at the masked elements of a masked array, and None if there are none.
    `name` is the caller's name for the value, for errors.
    """
    hidden = None
    value = data_of(value)
    if type(value) is not np.ndarray:
        if is_sparse(value):
            return value.tocsr(), None
        if not isinstance(value, np.ndarray) and ops.owns(value):
            return _numeric(ops, name, ops.asarray(value)), None
        masked = sys.modules.get("numpy.ma")
        if masked and _is_list_of_arrays(value) and any(map(masked.isMaskedArray, value)):
            value = masked.stack(value)
        if masked and isinstance(value, masked.MaskedArray):
            hidden = masked.getmaskarray(value) if value.mask.any() else None
            value = value.data
        value = _as_numpy(name, value)
    if value.dtype.kind in "OS":
        value = value.astype(str) if value.dtype.kind == "S" else _unbox(name, value)
    if is_text(value):
        return value, hidden
    if value.dtype.kind in "cmM":
        raise TypeError(f"{name} must hold real numbers or labels, not {value.dtype}")
    if not value.dtype.isnative:
        value = value.astype(value.dtype.newbyteorder("="))
    return _numeric(ops, name, ops.asarray(value)), hidden


def _is_list_of_arrays(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and len(value) > 0 and np.ndim(value[0]) > 0


def to_numbers(ops: Backend, name: str, value: Any) -> Array:
    """`value` as a dense array of numbers."""
    if isinstance(value, (list, tuple)) and not are_plain(value) and any(map(ops.owns, value)):
        return ops.xp.stack([ops.widen(ops.asarray(item)) for item in value])
    array, hidden = to_array(ops, name, value)
    if is_text(array) or is_sparse(array):
        raise TypeError(f"{name} must be a dense array of numbers")
    if hidden is not None:
        raise ValueError(f"{name} cannot have masked elements")
    numbers: Array = array
    return numbers


def numeric_option(name: str, value: Any) -> tuple[Any, tuple[int, ...]]:
    """An option of numbers, checked as far as it can be with no backend, and its shape.

    Host data becomes a NumPy array. Another library's array, or a list of its scalars, stays as it
    is until the work passes it to `to_numbers`.
    """
    if is_foreign(value):
        return value, tuple(value.shape)
    if isinstance(value, list | tuple) and (lead := list(filter(is_foreign, value))):
        return value, (len(value), *lead[0].shape)
    array = to_numbers(HOST, name, value)
    return array, array.shape


def _numeric(ops: Backend, name: str, array: Array) -> Array:
    if ops.kind(array) == "other":
        raise TypeError(f"{name} must hold real numbers or labels, not {array.dtype}")
    return array


def not_an_array(name: str, value: Any) -> TypeError:
    return TypeError(f"{name} must be an array or a sequence, not {type(value).__name__}")


def _as_numpy(name: str, value: Any) -> NativeArray:
    """Convert a sequence, a column or a tensor to NumPy, refusing what would merge integers."""
    if value is None or isinstance(value, str | bytes | set | dict):
        raise not_an_array(name, value)
    if hasattr(value, "detach"):
        return backend_for(value).to_host(value)
    try:
        array = as_host_array(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    # A column of integers with missing values comes out as floats, which are exact to 2**53.
    is_nullable = array.dtype.kind == "f" and "int" in str(getattr(value, "dtype", "")).lower()
    if is_nullable and (np.abs(array) >= 2**53).any():
        raise ValueError(
            f"{name} has missing values, so its large integers would be rounded: fill them"
        )
    if isinstance(value, list | tuple) and array.dtype == np.float64:
        large = np.abs(array) >= 2**53
        if large.any():
            _refuse_rounded_integers(name, np.array(value, object)[large].tolist())
    return array


def as_host_array(value: Any) -> NativeArray:
    """`np.asarray`, but the strings of a list stay objects.

    NumPy would pad each to the longest, and turn the numbers and NaNs among them into strings.
    """
    if hasattr(value, "to_numpy"):
        return np.asarray(value.to_numpy())
    return np.asarray(value, object if _lists_text(value) else None)


def _lists_text(value: Any) -> bool:
    """Whether `value` is a list or tuple, perhaps nested, that holds any string."""
    if not isinstance(value, list | tuple):
        return False
    while (types := set(map(type, value))) and types <= {list, tuple}:
        value = list(chain.from_iterable(value))
    return any(issubclass(kind, str | bytes) for kind in types)


def text_array(strings: Sequence[str]) -> NativeArray:
    """Return a NumPy array of strings, or of objects if padding them would waste much memory."""
    lengths = list(map(len, strings))
    padded = len(lengths) * max(lengths, default=0)
    return np.array(strings, object if padded > 16 * sum(lengths) + (1 << 20) else str)


def _refuse_rounded_integers(name: str, items: list[Any]) -> None:
    """Raise if float64 would merge two of these numbers, or cannot hold one of them at all."""
    exact = {int(x) if isinstance(x, np.integer) else x for x in items if x == x}
    overflows = any(isinstance(x, int) and abs(x) >> 1023 for x in exact)
    if overflows or len(set(map(float, exact))) < len(exact):
        raise ValueError(
            f"{name} holds integers that fit neither one 64-bit integer type nor float64: "
            "subtract an offset, or round them to floats yourself"
        )


def is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or item != item


def _unbox(name: str, boxed: NativeArray) -> NativeArray:
    """An object array as numbers, with NaN for missing ones; strings are left as they are."""
    items = boxed.ravel().tolist()
    types = set(map(type, items))
    if any(issubclass(kind, bytes) for kind in types):
        items = [item.decode() if isinstance(item, bytes) else item for item in items]
        boxed, types = np.array(items, object).reshape(boxed.shape), set(map(type, items))
    if any(issubclass(kind, str) for kind in types):
        if not all(issubclass(kind, str) for kind in types):
            for place, item in enumerate(items):
                if not isinstance(item, str) and not is_missing(item):
                    raise TypeError(
                        f"{name} mixes strings and other values: found {item!r} at position {place}"
                    )
        return boxed
    for place, item in enumerate(items):
        if not isinstance(item, Number | np.bool_):
            if not isinstance(item, np.ndarray) and is_missing(item):
                items[place] = np.nan
            else:
                raise TypeError(
                    f"{name} must hold numbers or strings: found {item!r} at position {place}"
                )
    array = np.array(items)
    if array.dtype.kind == "O" or (array.dtype == np.float64 and (np.abs(array) >= 2**53).any()):
        _refuse_rounded_integers(name, items)
        array = array.astype(float)
    return array.reshape(boxed.shape)


def number_strings(*arrays: NativeArray) -> tuple[list[str], list[NativeArray]]:
    """Return the sorted distinct strings, and each array as places among them, NaN if missing."""
    items = [array.ravel().tolist() for array in arrays]
    distinct = set().union(*items)
    names = sorted(str(item) for item in distinct if isinstance(item, str))
    places = {name: place for place, name in enumerate(names)}
    if len(names) == len(distinct):
        codes = [np.fromiter(map(places.__getitem__, part), np.int64, len(part)) for part in items]
    else:
        codes = [np.array([places.get(item, np.nan) for item in part]) for part in items]
    return names, [code.reshape(array.shape) for code, array in zip(codes, arrays, strict=True)]
