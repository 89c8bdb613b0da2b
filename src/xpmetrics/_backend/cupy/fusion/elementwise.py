"""Arrays whose every element follows from those at the same place."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import array_api_compat.cupy
import numpy as np

from xpmetrics._backend.cupy.fusion import c_code
from xpmetrics._backend.cupy.fusion.c_code import FLOAT, INT, DType, Shape
from xpmetrics._backend.cupy.fusion.deferred import Deferred
from xpmetrics._backend.cupy.fusion.passes import compute, derived
from xpmetrics._backend.cupy.replay import device
from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.tree import arrays_in, map_arrays

_NUMBERS = (bool, int, float)
broadcast_shape = lru_cache(1024)(np.broadcast_shapes)


def as_cupy(tree: Any) -> Any:
    """Return `tree` with each deferred array computed, as a CuPy array. All else stays as it is."""
    compute(x for x in arrays_in(tree) if type(x) is Deferred)
    return map_arrays(lambda x: x.stored if type(x) is Deferred else x, tree)


def at_once(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call CuPy now, for what no kernel of ours does. It must give one array of a fixed shape."""
    arguments, keywords = as_cupy((arguments, keywords))
    return Deferred.of(device.call(function, *arguments, **keywords))


def unrecorded(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call any function of CuPy's now. It may read values, so the call will not be replayed."""
    arguments, keywords = as_cupy((arguments, keywords))
    if arrays_in((arguments, keywords)):
        device.forgo_replay()
    return map_arrays(Deferred.of, function(*arguments, **keywords))


def from_code(template: str, dtype: DType, *operands: Deferred | np.generic) -> Deferred:
    """Return the array whose elements are a C expression of the operands', which broadcast.

    `template` has `{0}`, `{1}` and so on in the places of the operands.
    """
    shape: Shape = ()
    for x in operands:
        if x.shape and x.shape != shape:
            shape = broadcast_shape(shape, x.shape) if shape else x.shape
    return derived(
        shape,
        dtype,
        lambda kernel, at: template.format(*[kernel.value(x, at) for x in operands]),
        operands,
    )


def _operand(x: Any) -> Any:
    return x if type(x) in _NUMBERS or isinstance(x, np.generic) else Deferred.of(x)


def apply(name: str, *given: Any) -> Any:
    """The standard's elementwise function of this name."""
    operands = [x if type(x) is Deferred else _operand(x) for x in given]
    kinds: list[Any] = [type(x) if type(x) in _NUMBERS else x.dtype for x in operands]
    operation = c_code.operation(name, *kinds)
    if operation is None or not all(map(_fits, operands, operation.operands)):
        return at_once(getattr(array_api_compat.cupy, name), *operands)
    typed = [
        dtype.type(x) if type(x) in _NUMBERS else x
        for x, dtype in zip(operands, operation.operands, strict=True)
    ]
    return from_code(operation.template, operation.result, *typed)


def _fits(x: Any, dtype: DType) -> bool:
    """False only for a Python integer outside the range of the integer `dtype` it would take."""
    if type(x) is not int or dtype.kind not in "iu" or 0 <= x < 128:
        return True
    bits = 8 * dtype.itemsize
    if dtype.kind == "u":
        return 0 <= x < 1 << bits
    return -(1 << (bits - 1)) <= x < 1 << (bits - 1)


def where(condition: Any, a: Any, b: Any) -> Any:
    condition, a, b = map(_operand, (condition, a, b))
    dtype = np.result_type(*(getattr(x, "dtype", x) for x in (a, b)))
    a, b = (astype(x, dtype, copy=False) if type(x) is Deferred else dtype.type(x) for x in (a, b))
    condition = np.bool_(condition) if type(condition) in _NUMBERS else condition
    return from_code("{0} ? {1} : {2}", dtype, condition, a, b)


def astype(x: NativeArray, dtype: Any, copy: bool = True) -> Any:
    x, dtype = Deferred.of(x), np.dtype(dtype)
    if x.dtype == dtype and not copy:
        return x
    template = c_code.cast(x.dtype, dtype)
    if template is None:
        return at_once(array_api_compat.cupy.astype, x, dtype)
    return from_code(template, dtype, x)


def bitcast(x: NativeArray, dtype: Any) -> Deferred:
    dtype = np.dtype(dtype)
    return from_code(f"bitcast<{c_code.c_type(dtype)}>({{0}})", dtype, Deferred.of(x))


def full(shape: Shape, value: Any, dtype: Any, **placement: Any) -> Deferred:
    number = np.dtype(dtype).type(value)
    return derived(tuple(map(int, shape)), number.dtype, lambda kernel, _: kernel.scalar(number))


def divided(a: Deferred, b: Deferred) -> Deferred:
    """`a / b` to the last bit, for float64. Only a reciprocal of `b` is worked out by division."""
    return from_code("divided({0}, {1}, {2})", FLOAT, a, b, from_code("reciprocal({0})", FLOAT, b))


def positions(size: int) -> Deferred:
    """Return `arange(size)`, which takes no memory: each element is its own coordinate."""
    return derived((int(size),), INT, lambda _, at: at[0])
