"""Making our classes known to JAX, but only once the caller has loaded it."""

import sys
from collections.abc import Hashable
from functools import cache
from typing import TypeVar

Kind = TypeVar("Kind", bound=type)

_unregistered_results: list[type] = []


def _is_loaded() -> bool:
    return hasattr(sys.modules.get("jax"), "export")


def register_pytree(kind: Hashable) -> None:
    if _is_loaded():
        _register_pytree(kind)


@cache
def _register_pytree(kind: Hashable) -> None:
    sys.modules["jax"].tree_util.register_pytree_node_class(kind)


def named_result(kind: Kind) -> Kind:
    """For a public named tuple. Serialised exports hold its name, so that must never change."""
    _unregistered_results.append(kind)
    register_results()
    return kind


def register_results() -> None:
    while _unregistered_results and _is_loaded():
        kind = _unregistered_results.pop()
        register = sys.modules["jax"].export.register_namedtuple_serialization
        register(kind, serialized_name=f"xpmetrics.{kind.__name__}")
