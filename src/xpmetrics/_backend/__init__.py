"""The primitives that the Array API standard lacks or makes slow.

This is the only layer that names a call of one particular array library. The layers above it
receive a `Backend`, always called `ops`, for arithmetic, and leave blocks, threads and the reading
of values to `ops.runner`. They use NumPy only for what is on the host anyway: options, label names
and lists.
"""

from xpmetrics._backend.dispatch import (
    are_plain,
    backend_for,
    backend_for_state,
    detached,
    foreign_arrays,
    host_backend,
    is_foreign,
    is_lazy,
    is_sparse,
    is_traced,
    portable_only,
    require_one_library,
    safe_from_narrowing,
)
from xpmetrics._backend.jax_registry import named_result, register_map, register_pytree
from xpmetrics._backend.numpy import HOST
from xpmetrics._backend.numpy.tiles import floats_between
from xpmetrics._backend.portable import Backend, EdgeGrid, NumberType, Runs, SortedClass
from xpmetrics._backend.runner import (
    BoundedCache,
    Key,
    NoKey,
    blocks_of,
    key_of,
    key_of_options,
    listening,
    warn_caller,
)
from xpmetrics._backend.select import select_backend
from xpmetrics._backend.standard import Array, Namespace, NativeArray
from xpmetrics._backend.tree import Kept, arrays_in, map_arrays, map_leaves, with_arrays

__all__ = [
    "HOST",
    "Array",
    "Backend",
    "BoundedCache",
    "EdgeGrid",
    "Kept",
    "Key",
    "Namespace",
    "NativeArray",
    "NoKey",
    "NumberType",
    "Runs",
    "SortedClass",
    "are_plain",
    "arrays_in",
    "backend_for",
    "backend_for_state",
    "blocks_of",
    "detached",
    "floats_between",
    "foreign_arrays",
    "host_backend",
    "is_foreign",
    "is_lazy",
    "is_sparse",
    "is_traced",
    "key_of",
    "key_of_options",
    "listening",
    "map_arrays",
    "map_leaves",
    "named_result",
    "portable_only",
    "register_map",
    "register_pytree",
    "require_one_library",
    "safe_from_narrowing",
    "select_backend",
    "warn_caller",
    "with_arrays",
]
