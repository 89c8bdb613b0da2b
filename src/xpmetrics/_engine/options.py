"""A metric's options as plain values, to compare them and to store them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from xpmetrics._backend import backend_for


def fetched(value: Any) -> Any:
    return backend_for(value).to_host(value) if hasattr(value, "dtype") else value


def as_json(value: Any, is_class_weight: bool = False) -> Any:
    """Equal for equal options, whatever their containers. A function is its name and arguments."""
    if hasattr(value, "iloc"):  # a pandas Series of class weights is read by its index
        value = dict(value.items()) if is_class_weight else value.tolist()
    elif hasattr(value, "to_list"):
        value = value.to_list()
    elif hasattr(value, "dtype"):
        value = fetched(value).tolist()
    if isinstance(value, partial):
        return {"partial": as_json([value.func, value.args, value.keywords])}
    if isinstance(value, Mapping):
        pairs = [[as_json(key), as_json(x, key == "class_weight")] for key, x in value.items()]
        return {"mapping": sorted(pairs, key=repr)}
    if isinstance(value, set | frozenset):
        return sorted(map(as_json, value), key=repr)
    if isinstance(value, list | tuple | range):
        return list(map(as_json, value))
    if isinstance(value, float) and value % 1 == 0:
        return int(value)
    if isinstance(value, float) and value - value != 0:
        return {"float": str(value)}
    if isinstance(value, bytes):
        return value.decode()
    if value is None or isinstance(value, str | int | float):
        return value
    return {"object": getattr(value, "__name__", type(value).__name__)}
