"""A metric's options as plain values, to compare them and to store them."""

import dis
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from types import FunctionType, MethodType, ModuleType, NoneType
from typing import Any

from xpmetrics._backend import backend_for

_LIBRARIES = {
    "xpmetrics",
    "numpy",
    "scipy",
    "sklearn",
    "pandas",
    "polars",
    "jax",
    "jaxlib",
    "torch",
    "cupy",
}
_LIBRARIES |= sys.stdlib_module_names - {"__main__", "types"}  # `types` has `SimpleNamespace`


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


def constants_in(value: Any) -> list[Any]:
    """The plain values that a user's function computes with, and that `as_json` does not show.

    They lie in its defaults, its closure and the globals that it names, however deep.
    """
    found, pending, visited = [], [value], {}
    while pending:
        value = pending.pop()
        if _is_plain(value):
            found.append(as_json(value))
        elif id(value) not in visited and not isinstance(value, ModuleType | NoneType):
            visited[id(value)] = value  # which keeps its id from being used again
            pending += _parts(value)
    return found


def _is_plain(value: Any) -> bool:
    is_array = hasattr(value, "dtype") and not isinstance(value, type | ModuleType)
    return is_array or isinstance(value, str | bytes | int | float | range | set | frozenset)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [x for pair in sorted(value.items(), key=lambda pair: repr(pair[0])) for x in pair]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    # A library's own functions and objects may change with its version, and mean the same.
    if not _is_users(value):
        return [getattr(value, "definition", None), getattr(value, "__wrapped__", None)]
    if isinstance(value, FunctionType):
        named = {x.argval for x in dis.get_instructions(value) if x.opname == "LOAD_GLOBAL"}
        outside = [value.__globals__.get(name) for name in sorted(named)]
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__defaults__, value.__kwdefaults__, closure, outside]
    if isinstance(value, type):  # which may serve as a namespace of settings
        return [x for name, x in sorted(vars(value).items()) if not name.startswith("_")]
    if is_dataclass(value):
        return [getattr(value, each.name) for each in fields(value)]
    return [getattr(value, "__dict__", None)]


def _is_users(value: Any) -> bool:
    package = str(getattr(value, "__module__", type(value).__module__)).partition(".")[0]
    return package not in _LIBRARIES
