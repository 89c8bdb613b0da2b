"""Ids that are neither numbers nor strings: categoricals, dates, and tuples of several keys."""

from datetime import date, time, timedelta
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import NativeArray, is_foreign, is_lazy
from xpmetrics._intake.alignment import data_of
from xpmetrics._intake.containers import as_host_array, is_missing


class Numbered(NamedTuple):
    """A key as its sorted distinct `values`, and each row's place among them, NaN if missing."""

    values: NativeArray
    places: NativeArray


def several(name: str, value: Any) -> dict[str, Any]:
    """Each key by its name in messages: one, or those of a tuple of arrays or lists."""
    is_several = isinstance(value, tuple) and bool(value) and all(map(_is_column, value))
    return {f"{name}[{at}]": key for at, key in enumerate(value)} if is_several else {name: value}


def _is_column(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or len(getattr(value, "shape", ())) > 0


def numbered(name: str, value: Any) -> Numbered | None:
    """Number a categorical, or dates. Return None for numbers and strings, which need no help."""
    value = data_of(value)
    if is_foreign(value) or is_lazy(value) or value is None or np.ma.isMaskedArray(value):
        return None
    if hasattr(getattr(value, "dtype", None), "categories"):
        return _of_categorical(value)
    if isinstance(value, list | tuple) and not any(map(_is_other_object, value[:1])):
        is_first_known = not value or not (_is_column(value[0]) or is_missing(value[0]))
        if is_first_known:
            return None  # which spares a long list of numbers a second conversion
    try:
        array = as_host_array(value)
    except (ValueError, TypeError):
        return None  # `to_array` says what is wrong with it
    if array.dtype.kind in "mM":
        present = ~np.isnat(array)
    elif array.dtype.kind == "O" and _is_other_object(_first_present(array)):
        present = ~np.vectorize(is_missing, otypes=[bool])(array)
    else:
        return None
    try:
        values, places = _sorted_distinct(array[present])
    except TypeError as error:
        raise TypeError(f"{name} holds keys that cannot be sorted together: {error}") from None
    return Numbered(values, _among_missing(places, present))


def _of_categorical(value: Any) -> Numbered | None:
    """Of pandas or Polars. One that is ordered, as an `Enum` is, sorts by its categories."""
    if hasattr(value, "to_physical"):
        if type(value.dtype).__name__ != "Enum":
            return None
        categories, is_ordered = value.dtype.categories.to_numpy(), True
        codes = value.to_physical().cast(int).fill_null(-1).to_numpy()
    else:
        categories, is_ordered = value.dtype.categories.to_numpy(), value.dtype.ordered
        codes = np.asarray(getattr(value, "cat", value).codes, np.int64)
    if categories.dtype.kind in "biu":
        return None
    if not is_ordered:
        categories, ranks = _sorted_distinct(categories)
        codes = np.append(ranks, -1)[codes]
    return Numbered(categories, _among_missing(codes[codes >= 0], codes >= 0))


def _is_other_object(item: Any) -> bool:
    """Whether it is a key such as a date or an interval, and no number, string or array."""
    if isinstance(item, date | time | timedelta | np.datetime64 | np.timedelta64):
        return True
    return not (isinstance(item, str | bytes | Number | np.bool_ | None) or _is_column(item))


def _first_present(objects: NativeArray) -> Any:
    return next((item for item in objects.flat if _is_column(item) or not is_missing(item)), None)


def _sorted_distinct(keys: NativeArray) -> tuple[NativeArray, NativeArray]:
    """The sorted distinct keys, and the place of each key among them."""
    if keys.dtype.kind != "O":
        return np.unique(keys, return_inverse=True)
    distinct = sorted(set(keys))  # which compares far fewer objects than `np.unique` does
    place_of = {key: place for place, key in enumerate(distinct)}
    return objects(distinct), np.fromiter(map(place_of.__getitem__, keys), np.int64, len(keys))


def _among_missing(places: NativeArray, present: NativeArray) -> NativeArray:
    """Spread `places` over the `present` rows. The others get NaN."""
    if present.all():
        return places.reshape(present.shape)
    spread = np.full(present.shape, np.nan)
    spread[present] = places
    return spread


def objects(items: list[Any]) -> NativeArray:
    """A vector of these objects, even if they are tuples."""
    return np.fromiter(items, object, len(items))


def as_python(keys: NativeArray) -> list[Any]:
    """`tolist`, but NumPy's dates stay dates, each in the coarsest unit that holds it."""
    if keys.dtype.kind == "M":
        return [np.datetime64(text) for text in np.datetime_as_string(keys, unit="auto")]
    return list(keys) if keys.dtype.kind == "m" else list(keys.tolist())


def as_text(key: Any) -> str:
    """A key from `as_python` as a string that is the same in every batch that holds it."""
    if isinstance(key, tuple):
        return repr(tuple(map(as_text, key)))
    if isinstance(key, np.timedelta64):
        return str(key.astype("m8[ns]"))
    if isinstance(key, date) and getattr(key, "tzinfo", None) is None:
        # So that a date is one cluster, whether Python, pandas or NumPy holds it.
        return str(np.datetime_as_string(np.datetime64(key.isoformat()), unit="auto"))
    return str(key)
