"""Making our classes known to JAX, but only once the caller has loaded it."""

import json
import sys
from collections.abc import Hashable
from functools import cache
from typing import Any, TypeVar

ResultClass = TypeVar("ResultClass", bound=type)

_unregistered_results: list[type] = []
_registered_maps: set[type] = set()


def _is_loaded() -> bool:
    return hasattr(sys.modules.get("jax"), "export")


def register_pytree(kind: Hashable) -> None:
    """Make the class a pytree if JAX is loaded. It is safe to call this many times."""
    if _is_loaded():
        _register_pytree(kind)


@cache
def _register_pytree(kind: Any) -> None:
    """Register the class once. The keys of the dict from its `tree_flatten` become key paths."""
    tree_util = sys.modules["jax"].tree_util

    def with_keys(value: Any) -> tuple[list[Any], Any]:
        children, static = value.tree_flatten()
        return [(tree_util.DictKey(key), child) for key, child in children.items()], static

    tree_util.register_pytree_with_keys(kind, with_keys, kind.tree_unflatten)


def register_map(kind: Any, name: str) -> bool:
    """Make a fitted map's class a pytree that can be exported, and say whether it is one by now.

    Its static part is None or a tuple of strings. Serialised exports hold `name`.
    """
    if kind not in _registered_maps and _is_loaded():
        _register_map(kind, name)
        _registered_maps.add(kind)
    return kind in _registered_maps


@cache
def _register_map(kind: Any, name: str) -> None:
    jax = sys.modules["jax"]

    def with_keys(fitted: Any) -> tuple[list[Any], Any]:
        parts, static = fitted.tree_flatten()
        return [(jax.tree_util.GetAttrKey(key), part) for key, part in parts.items()], static

    def static_of(text: bytes) -> tuple[str, ...] | None:
        return None if (names := json.loads(text)) is None else tuple(names)

    jax.tree_util.register_pytree_with_keys(kind, with_keys, kind.tree_unflatten)
    jax.export.register_pytree_node_serialization(
        kind,
        serialized_name=f"xpmetrics.{name}",
        serialize_auxdata=lambda static: json.dumps(static).encode(),
        deserialize_auxdata=static_of,
    )


def named_result(kind: ResultClass) -> ResultClass:
    """Decorate a public named tuple so that `jax.export` can serialise it.

    Serialised exports hold the class's name, so that must never change.
    """
    _unregistered_results.append(kind)
    register_results()
    return kind


def register_results() -> None:
    """Register the named results that are waiting, if JAX is loaded by now."""
    while _unregistered_results and _is_loaded():
        kind = _unregistered_results.pop()
        register = sys.modules["jax"].export.register_namedtuple_serialization
        register(kind, serialized_name=f"xpmetrics.{kind.__name__}")
