"""A metric's options as plain values, to compare them and to store them."""

import dis
import math
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from types import FunctionType, MethodType, ModuleType, NoneType
from typing import Any

from xpmetrics._backend import backend_for
from xpmetrics._intake.spec import spec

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
    """An array of any library as a NumPy array. Anything else is left as it is."""
    return backend_for(value).to_host(value) if _is_array(value) else value


def _is_array(value: Any) -> bool:
    return hasattr(value, "dtype") and not isinstance(value, type | ModuleType)


@spec
class _FrozenMapping:
    pairs: tuple[tuple[Any, Any], ...]


@spec
class _FrozenPartial:
    parts: tuple[Any, ...]  # the function, its arguments and its keywords


@spec
class _NotANumber:
    """Unlike NaN, it equals itself."""


def canonical(value: Any, is_class_weight: bool = False) -> Any:
    """An immutable copy of an option, equal for equal options whatever their containers.

    It says whether two options mean the same, so 1 equals 1.0 and a list equals an array. The key
    of a cache must be stricter: see `key_of`.
    """
    if hasattr(value, "iloc"):  # a pandas Series of class weights is read by its index
        value = dict(value.items()) if is_class_weight else value.tolist()
    elif hasattr(value, "to_list"):
        value = value.to_list()
    elif _is_array(value):
        value = fetched(value).tolist()
    if isinstance(value, partial):
        return _FrozenPartial(canonical([value.func, value.args, value.keywords]))
    if isinstance(value, Mapping):
        pairs = [(canonical(key), canonical(x, key == "class_weight")) for key, x in value.items()]
        return _FrozenMapping(tuple(sorted(pairs, key=lambda pair: repr(as_json(pair[0])))))
    if isinstance(value, set | frozenset):
        return frozenset(map(canonical, value))
    if isinstance(value, list | tuple | range):
        return tuple(map(canonical, value))
    return _NotANumber() if isinstance(value, float) and math.isnan(value) else value


def as_json(value: Any, is_class_weight: bool = False) -> Any:
    """The `canonical` form as a saved state holds it. A function is its name and arguments."""
    return _written(canonical(value, is_class_weight))


def _written(value: Any) -> Any:
    match value:
        case _FrozenPartial(parts):
            return {"partial": _written(parts)}
        case _FrozenMapping(pairs):
            return {"mapping": sorted(map(_written, pairs), key=repr)}
        case _NotANumber():
            return {"float": "nan"}
        case frozenset():
            return sorted(map(_written, value), key=repr)
        case tuple():
            return list(map(_written, value))
        case float() if math.isinf(value):
            return {"float": str(value)}
        case float() if value.is_integer():
            return int(value)
        case bytes():
            return value.decode()
        case None | str() | int() | float():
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
    return _is_array(value) or isinstance(
        value, str | bytes | int | float | range | set | frozenset
    )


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
