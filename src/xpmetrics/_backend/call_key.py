"""Finding again what was worked out for a call, by all that the work depends on but the values.

Nothing here belongs to one array library. A backend adds what matters to it, such as strides.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from enum import Enum
from typing import Any, Generic, TypeVar

import numpy as np

from xpmetrics._backend.tree import Array

T = TypeVar("T")

_MOST_ITEMS = 4096  # a longer option is data, which a key must not hold
_EXACT_TYPES = frozenset([type(None), bool, int, str, bytes, range])


class Key(tuple[Any, ...]):
    """What `key_of` gives. An object that keeps its key can give it as its `key_parts`."""


class NoKey:
    """The `key_parts` of an object that has found that it has no key."""


class _HasNoKey(Exception):
    pass


def key_of(recipe: Any) -> Key | None:
    """A hashable copy of the metrics and options of a call, equal only for the same ones.

    It tells 1, 1.0 and True apart. An object takes part through its `key_parts`. The key is None
    if there is any other object, such as a user's function or an array on a device, since that
    could mean something else at the next call.
    """
    try:
        return Key([_frozen(recipe)])
    except _HasNoKey:
        return None


def _frozen(value: Any) -> tuple[Any, ...]:
    kind = type(value)
    if kind in _EXACT_TYPES or isinstance(value, Enum):
        return kind, value
    if kind is float:
        return kind, value.hex()  # so that NaN equals NaN, and -0.0 differs from 0.0
    if kind is Key:
        return tuple(value)
    if hasattr(kind, "key_parts"):
        return kind, _frozen(value.key_parts)
    if kind is np.ndarray or isinstance(value, np.generic):
        if value.size <= _MOST_ITEMS and not value.dtype.hasobject:
            return kind, value.dtype, value.shape, value.tobytes()
    elif kind is dict and len(value) <= _MOST_ITEMS:
        return kind, *map(_frozen, value), *map(_frozen, value.values())
    elif isinstance(value, tuple | list) and len(value) <= _MOST_ITEMS:
        return kind, *map(_frozen, value)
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
        self._values: OrderedDict[Hashable, T] = OrderedDict()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._values)

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            value = self._values.get(key)
            if value is not None:
                self._values.move_to_end(key)
            return value

    def put(self, key: Hashable, value: T) -> None:
        with self._lock:
            self._values[key] = value
            self._values.move_to_end(key)
            while len(self._values) > self.size:
                self._values.popitem(last=False)

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
