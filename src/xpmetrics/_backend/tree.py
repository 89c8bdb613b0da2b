"""Results and states are arrays nested in tuples, lists and dicts."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

_NUMPY_TYPES = frozenset([np.ndarray, np.float64])  # the commonest leaves, tested first for speed


def map_leaves(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply `function` to the matching leaves of trees of one structure. Text and None stay."""
    if tree is None or isinstance(tree, str):
        return tree
    if isinstance(tree, dict):
        return {key: map_leaves(function, tree[key], *(o[key] for o in others)) for key in tree}
    if isinstance(tree, (tuple, list)):
        parts = [map_leaves(function, *group) for group in zip(tree, *others, strict=True)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)
    return function(tree, *others)


def map_arrays(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply `function` to each array in a tree. Other leaves, such as Python's numbers, stay."""
    if type(tree) in _NUMPY_TYPES:
        return function(tree)
    if type(tree) is list:
        return [map_arrays(function, part) for part in tree]
    # NumPy's strings have a dtype, and a named tuple may have a field of that name.
    if hasattr(tree, "dtype") and not isinstance(tree, (str, tuple)):
        return function(tree)
    if isinstance(tree, dict):
        return {key: map_arrays(function, part) for key, part in tree.items()}
    if isinstance(tree, tuple):
        parts = [map_arrays(function, part) for part in tree]
        return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)
    return tree


def arrays_in(tree: Any) -> list[Any]:
    """List the arrays of a tree, in the order in which `map_arrays` meets them."""
    if not isinstance(tree, (tuple, list, dict)):
        return [tree] if hasattr(tree, "dtype") and not isinstance(tree, str) else []
    arrays: list[Any] = []
    for part in tree.values() if isinstance(tree, dict) else tree:
        arrays += arrays_in(part)
    return arrays


def with_arrays(tree: Any, arrays: Iterable[Any]) -> Any:
    """Return a copy of `tree` with these `arrays` in the places of `arrays_in(tree)`."""
    supply = iter(arrays)
    return map_arrays(lambda _: next(supply), tree)


class Kept:
    """A part of a result that is kept for a later call, and so is not narrowed for the caller.

    The functions above take it for a leaf, and do not look inside.
    """

    def __init__(self, tree: Any) -> None:
        self.tree = tree
