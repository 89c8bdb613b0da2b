"""The primitives that the Array API standard lacks or makes slow.

This is the only layer that names a call of one particular array library. The layers above it
receive a `Backend`, always called `ops`, and use NumPy only for what is on the host anyway:
options, label names and lists.
"""

from xpmetrics._backend.dispatch import (
    HOST,
    backend_for,
    is_lazy,
    portable_only,
    register_pytree,
    safe_from_narrowing,
)
from xpmetrics._backend.portable import Array, Backend, Runs
from xpmetrics._backend.select import select_backend
from xpmetrics._backend.tree import arrays_in, map_arrays, map_leaves, with_arrays

__all__ = [
    "HOST",
    "Array",
    "Backend",
    "Runs",
    "arrays_in",
    "backend_for",
    "is_lazy",
    "map_arrays",
    "map_leaves",
    "portable_only",
    "register_pytree",
    "safe_from_narrowing",
    "select_backend",
    "with_arrays",
]
