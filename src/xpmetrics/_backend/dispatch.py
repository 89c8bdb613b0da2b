"""Which backend a call runs on, and the key by which the work for it is found again.

No library is imported unless the caller has loaded it.
"""

import itertools
import sys
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import Any, Generic, TypeVar

import numpy as np

from xpmetrics._backend.numpy import NumPy, PortableNumPy
from xpmetrics._backend.numpy.runner import to_words
from xpmetrics._backend.portable import NO_FLOAT64, Backend
from xpmetrics._backend.standard import Array

HOST = NumPy()
# The types of NumPy arrays that any backend takes as they are, with nothing to convert or refuse.
PLAIN_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))

_HOST_TYPES = frozenset([np.ndarray, np.float64, list, tuple, type(None), str, int, float])
_ARRAY_TYPES = [
    ("jax", "jax", "Array"),
    ("cupy", "cupy", "ndarray"),
    ("cupy", "xpmetrics._backend.cupy.fusion.deferred", "Deferred"),
    ("torch", "torch", "Tensor"),
]
_library_of_type: dict[type, str] = {}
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
    return not are_plain(values) and any(hasattr(value, "__dask_graph__") for value in values)


def are_plain(values: Iterable[Any]) -> bool:
    """A quick test that there are only NumPy arrays and Python's own values."""
    return _HOST_TYPES.issuperset(map(type, values))


def is_foreign(value: Any) -> bool:
    """Whether it is an array of another library than NumPy."""
    return type(value) not in _HOST_TYPES and _library(value) is not None


def is_traced(*values: Any) -> bool:
    """Whether any of `values` is JAX's stand-in for a value, or would become one if used."""
    return not backend_for(*values).runner.can_read


def backend_for_state(arrays: Sequence[Any]) -> Backend:
    """That of the first array that is not on the host, so that a state never leaves its device."""
    others = [x for x in arrays if type(x) not in _HOST_TYPES]
    return backend_for(next(filter(_library, others), None), *others)


def safe_from_narrowing(stored: Any) -> Any:
    """What any backend has stored, as a leaf to hand to JAX."""
    is_host_float = isinstance(stored, np.ndarray | np.generic) and stored.dtype == np.float64
    return to_words(stored) if is_host_float else stored


def backend_for(prediction: Any, *others: Any) -> Backend:
    """The backend of the prediction, to which the other inputs will be moved."""
    if type(prediction) in _HOST_TYPES and are_plain(others):
        return PortableNumPy() if _portable.get() else HOST
    owned = [
        (library, x)
        for x in (prediction, *others)
        if type(x) not in _HOST_TYPES and (library := _library(x))
    ]
    if not owned:
        return PortableNumPy() if _portable.get() else HOST
    libraries, arrays = zip(*owned, strict=True)
    library, lead = libraries[0], arrays[0]
    if libraries.count(library) < len(libraries):
        mixed = " and ".join(sorted(set(libraries)))
        raise TypeError(f"one call cannot mix {mixed} arrays: convert one kind")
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
        from xpmetrics._backend.cupy import cupy_backend

        return cupy_backend(list(arrays), _portable.get())
    if library == "torch":
        from xpmetrics._backend.torch import PortableTorch, Torch

        return (PortableTorch if _portable.get() else Torch)(list(arrays))
    import array_api_compat

    xp, device = array_api_compat.array_namespace(lead), array_api_compat.device(lead)
    info = getattr(xp, "__array_namespace_info__", None)
    if info and "float64" not in info().dtypes(device=device, kind="real floating"):
        raise TypeError(NO_FLOAT64.format("move the arrays to one that has, such as the CPU"))
    return Backend(xp, device)


def detached(value: Any) -> Any:
    """A PyTorch tensor without its graph, which would live as long as anything computed from it."""
    if type(value) in _HOST_TYPES or _library(value) != "torch":
        return value
    if sys.modules["torch"]._C._functorch.is_functorch_wrapped_tensor(value):
        return value  # the graph of `torch.func` ends with its call
    return value.detach()


def _library(value: Any) -> str | None:
    """The name of the library whose array this is. None for NumPy, and for what is no array."""
    if (name := _library_of_type.get(type(value))) is None:
        name = _find_library(value)
        if name is not None and name != "jax":  # a tracer's type says nothing of what it stands for
            _library_of_type[type(value)] = name
    return name


def _find_library(value: Any) -> str | None:
    for name, module, array_type in _ARRAY_TYPES:
        if isinstance(value, getattr(sys.modules.get(module), array_type, ())):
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


T = TypeVar("T")

_MOST_ITEMS = 4096  # a longer option is data, which a key must not hold
_EXACT_TYPES = frozenset([type(None), bool, int, str, bytes, range])


class Key(tuple[Any, ...]):
    """What `key_of` gives. An object that keeps its key can give it as its `key_parts`."""


class NoKey:
    """The `key_parts` of an object that has found that it has no key."""


class _HasNoKey(Exception):
    pass


def key_of(recipe: Any, *, with_arrays: bool = True) -> Key | None:
    """A hashable copy of the metrics and options of a call, equal only for the same ones.

    It tells 1, 1.0 and True apart. An object takes part through its `key_parts`. The key is None
    if there is any other object, such as a user's function or an array on a device, since that
    could mean something else at the next call. Small NumPy arrays count only `with_arrays`.
    """
    try:
        return Key(_frozen(recipe, with_arrays))
    except _HasNoKey:
        return None


def _frozen(value: Any, with_arrays: bool) -> tuple[Any, ...]:
    """The value's type, followed by what tells it from the other values of that type."""
    kind = type(value)
    if kind in _EXACT_TYPES:
        return kind, value
    if kind is Key:
        return tuple(value)
    if kind is dict:
        value = (*value, *value.values())
    elif kind is not tuple and hasattr(kind, "key_parts"):
        return kind, _frozen(value.key_parts, with_arrays)
    if isinstance(value, (tuple, list)) and len(value) <= _MOST_ITEMS:
        kinds = tuple(map(type, value))
        if _EXACT_TYPES.issuperset(kinds):
            return kind, kinds, tuple(value)
        return kind, *[_frozen(item, with_arrays) for item in value]
    if kind is float:
        return kind, value.hex()  # so that NaN equals NaN, and -0.0 differs from 0.0
    if isinstance(value, Enum):
        return kind, value
    is_numpy = isinstance(value, np.generic) or (with_arrays and kind is np.ndarray)
    if is_numpy and value.size <= _MOST_ITEMS and not value.dtype.hasobject:
        return kind, value.dtype, value.shape, value.tobytes()
    raise _HasNoKey


def call_key(recipe: Any, arrays: Iterable[Array | None], placement: Hashable) -> Hashable | None:
    """The key of a call: its recipe, its arrays' shapes and types, and where those lie.

    `placement` is the backend's part, such as the device. None means that the call has no key.
    """
    options = key_of(recipe)
    if options is None:
        return None
    return options, placement, *[None if x is None else (x.shape, x.dtype) for x in arrays]


class BoundedCache(Generic[T]):
    """The values of the keys that were used last. Any thread may use it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._entries: dict[Hashable, list[Any]] = {}  # a value, and when it was last used
        self._clock, self._lock = itertools.count(), threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def values(self) -> list[T]:
        with self._lock:
            return [value for value, _ in self._entries.values()]

    def get(self, key: Hashable) -> T | None:
        """It takes no lock, as one lookup in a dict is atomic."""
        if (entry := self._entries.get(key)) is None:
            return None
        entry[1] = next(self._clock)
        value: T = entry[0]
        return value

    def put(self, key: Hashable, value: T) -> None:
        with self._lock:
            self._entries[key] = [value, next(self._clock)]
            while len(self._entries) > self.size:
                del self._entries[min(self._entries.items(), key=lambda item: item[1][1])[0]]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
