"""Ids that are neither numbers nor strings: categoricals, dates, and tuples of several keys."""

from datetime import UTC, date, datetime, time, timedelta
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
    if not _may_hold_other_keys(value):
        return None
    try:
        if hasattr(getattr(value, "dtype", None), "categories"):
            return _of_categorical(value)
        return _of_dates_or_objects(value)
    except TypeError as error:
        raise TypeError(f"{name} holds keys that cannot be sorted together: {error}") from None


def _may_hold_other_keys(value: Any) -> bool:
    """A glance, which spares a long list of numbers a second conversion."""
    if isinstance(value, list | tuple):
        return any(_is_column(x) or is_missing(x) or _is_other_object(x) for x in value[:1])
    is_at_hand = not (is_foreign(value) or is_lazy(value) or np.ma.isMaskedArray(value))
    return is_at_hand and hasattr(value, "dtype")


def _of_dates_or_objects(value: Any) -> Numbered | None:
    if getattr(getattr(value, "dtype", None), "time_zone", None):
        value = objects(value.to_list())  # as Polars would give NumPy the times in UTC
    try:
        array = as_host_array(value)
    except ValueError:
        return None  # `to_array` says what is wrong with it
    if array.dtype.kind in "mM":
        present = ~np.isnat(array)
    elif array.dtype.kind == "O" and _is_other_object(_first_present(array)):
        present = ~np.vectorize(is_missing, otypes=[bool])(array)
    else:
        return None
    values, places = _sorted_distinct(array[present])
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
    if categories.dtype.kind in "biu" and not (
        is_ordered and (categories[1:] < categories[:-1]).any()
    ):
        return None  # plain integers sort alike
    if not is_ordered:
        categories, ranks = _sorted_distinct(categories)
        codes = np.concat([ranks, [-1]])[codes]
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
    if isinstance(key, datetime) and key.tzinfo is not None:
        return key.astimezone(UTC).isoformat()
    if isinstance(key, date):
        # So that a date is one cluster, whether Python, pandas or NumPy holds it.
        return str(np.datetime_as_string(np.datetime64(key.isoformat()), unit="auto"))
    return str(key)
