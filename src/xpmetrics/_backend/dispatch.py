"""Which backend a call runs on. No library is imported unless the caller has loaded it."""

import sys
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

from xpmetrics._backend.numpy import NumPy, PortableNumPy, to_words
from xpmetrics._backend.portable import Backend

HOST = NumPy()

_HOST_TYPES = frozenset([np.ndarray, list, tuple, type(None), str, int, float])
_portable = ContextVar("portable", default=False)


@contextmanager
def portable_only() -> Iterator[None]:
    """Leave every tuned primitive aside, so that tests can compare the two."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


def is_lazy(*values: Any) -> bool:
    """Whether any of `values` is a Dask collection."""
    if _HOST_TYPES.issuperset(map(type, values)):
        return False
    return any(hasattr(value, "__dask_graph__") for value in values)


@cache
def _register(kind: Hashable) -> None:
    sys.modules["jax"].tree_util.register_pytree_node_class(kind)


def register_pytree(kind: Hashable) -> None:
    """Make a class known to JAX, if that is loaded."""
    if hasattr(sys.modules.get("jax"), "tree_util"):
        _register(kind)


def safe_from_narrowing(stored: Any) -> Any:
    """What any backend has stored, as a leaf to hand to JAX."""
    is_host_float = isinstance(stored, np.ndarray | np.generic) and stored.dtype == np.float64
    return to_words(stored) if is_host_float else stored


def backend_for(prediction: Any, *others: Any) -> Backend:
    """The backend of the prediction, to which the other inputs will be moved."""
    if type(prediction) is np.ndarray and _HOST_TYPES.issuperset(map(type, others)):
        return PortableNumPy() if _portable.get() else HOST
    arrays = [x for x in (prediction, *others) if type(x) not in _HOST_TYPES and _library(x)]
    if not arrays:
        return PortableNumPy() if _portable.get() else HOST
    libraries = sorted({str(_library(x)) for x in arrays})
    if len(libraries) > 1:
        raise TypeError(f"one call cannot mix {' and '.join(libraries)} arrays: convert one kind")
    library, lead = libraries[0], arrays[0]
    traced = library == "jax" and any(isinstance(x, sys.modules["jax"].core.Tracer) for x in arrays)
    if lead is not prediction and not traced:
        if not all(map(_is_in_host_memory, arrays)):
            raise TypeError(
                f"the prediction is on the host, but another input is a {library} array on a "
                "device: move the prediction there, or that input to the host"
            )
        return backend_for(None)
    if library == "jax":
        from xpmetrics._backend.jax import Jax, PortableJax

        return (PortableJax if _portable.get() else Jax)(lead, traced)
    if library == "cupy":
        from xpmetrics._backend.cupy import CuPy, PortableCuPy

        return (PortableCuPy if _portable.get() else CuPy)(lead.device)
    import array_api_compat

    return Backend(array_api_compat.array_namespace(lead), array_api_compat.device(lead))


def _library(value: Any) -> str | None:
    for name, array_type in (("jax", "Array"), ("cupy", "ndarray"), ("torch", "Tensor")):
        if isinstance(value, getattr(sys.modules.get(name), array_type, ())):
            return name
    if hasattr(type(value), "__array_namespace__") and not isinstance(
        value, np.ndarray | np.generic
    ):
        return str(value.__array_namespace__().__name__)
    return None


def _is_in_host_memory(array: Any) -> bool:
    if _library(array) == "jax":
        return all(device.platform == "cpu" for device in array.devices())
    return _library(array) == "torch" and array.device.type == "cpu"
