"""The Array API over deferred arrays. A function that is not here is CuPy's, and runs at once."""

from functools import partial
from typing import Any

import array_api_compat.cupy
import cupy
import numpy as np

from xpmetrics._backend.cupy.fusion import c_code
from xpmetrics._backend.cupy.fusion.c_code import BOOL, FLOAT, FLOAT32, INT, DType
from xpmetrics._backend.cupy.fusion.deferred import Deferred, OperatorFunctions
from xpmetrics._backend.cupy.fusion.elementwise import (
    apply,
    astype,
    at_once,
    full,
    unrecorded,
    where,
)
from xpmetrics._backend.cupy.fusion.folds import Join, counting_type, fold
from xpmetrics._backend.cupy.fusion.grid import ThreadGrid
from xpmetrics._backend.cupy.fusion.passes import computed
from xpmetrics._backend.cupy.fusion.search import searchsorted
from xpmetrics._backend.cupy.fusion.views import (
    broadcast_to,
    concat,
    indexed,
    moveaxis,
    reshape,
    stack,
    take,
)
from xpmetrics._backend.standard import NativeArray

__all__ = [
    "astype",
    "broadcast_to",
    "concat",
    "full",
    "moveaxis",
    "reshape",
    "searchsorted",
    "stack",
    "take",
    "where",
]

Axes = int | tuple[int, ...] | None

# Functions of types, which take no arrays.
_OF_TYPES = ("finfo", "iinfo", "isdtype", "__array_namespace_info__")
# Like ufuncs, these give one array whose shape no value decides, so they can be replayed.
_OF_FIXED_SHAPE = ("argsort", "sign")


def __getattr__(name: str) -> Any:
    found = getattr(array_api_compat.cupy, name)
    if name in c_code.FUNCTIONS:
        return partial(apply, name)
    if not callable(found) or isinstance(found, type) or name in _OF_TYPES:
        return found
    has_fixed_shape = isinstance(found, cupy.ufunc) or name in _OF_FIXED_SHAPE
    return partial(at_once if has_fixed_shape else unrecorded, found)


def matrix_transpose(x: NativeArray) -> Any:
    return moveaxis(x, -1, -2)


Deferred.functions = OperatorFunctions(apply, indexed, matrix_transpose, computed)


def flip(x: NativeArray, axis: int | None = None) -> Any:
    flipped = range(x.ndim) if axis is None else [axis % x.ndim]
    steps = (slice(None, None, -1 if place in flipped else 1) for place in range(x.ndim))
    return Deferred.of(x)[tuple(steps)]


def clip(x: NativeArray, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else apply("maximum", x, min)
    return x if max is None else apply("minimum", x, max)


def full_like(x: NativeArray, value: Any) -> Deferred:
    return full(x.shape, value, x.dtype)


zeros_like, ones_like = partial(full_like, value=0), partial(full_like, value=1)


def _folded(join: Join, x: NativeArray, dtype: DType, axis: Axes, keepdims: bool) -> Any:
    """Reduce `x`, cast to `dtype`, along each of the axes in turn."""
    x = astype(x, dtype, copy=False)
    axes = np.lib.array_utils.normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    # The axis that other work on this shape walks goes first, so that they can share a pass.
    first = ThreadGrid.over(x.shape).axis if x.size else 0
    for place in sorted(axes, key=lambda axis: (axis != first, -axis)):
        x = fold(join, x, place)
    kept = tuple(size for place, size in enumerate(x.shape) if keepdims or place not in axes)
    return reshape(x, kept)


def sum(x: NativeArray, axis: Axes = None, keepdims: bool = False) -> Any:
    """Floats are summed in 64 bits, and stay so."""
    if x.dtype == BOOL:
        return astype(_folded("add", x, counting_type(x.size), axis, keepdims), INT, copy=False)
    return _folded("add", x, INT if x.dtype.kind in "iu" else FLOAT, axis, keepdims)


def _extreme(join: Join, x: NativeArray, axis: Axes = None, keepdims: bool = False) -> Any:
    dtype = FLOAT32 if c_code.is_half(x.dtype) else x.dtype
    return astype(_folded(join, x, dtype, axis, keepdims), x.dtype, copy=False)


min, max = partial(_extreme, "minimum"), partial(_extreme, "maximum")


def all(x: NativeArray, axis: Axes = None, keepdims: bool = False) -> Any:
    return _folded("minimum", x, BOOL, axis, keepdims)


def any(x: NativeArray, axis: Axes = None, keepdims: bool = False) -> Any:
    return _folded("maximum", x, BOOL, axis, keepdims)
