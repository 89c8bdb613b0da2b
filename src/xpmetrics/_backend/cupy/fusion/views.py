"""Arrays whose elements are those of others, at other coordinates. None makes a copy."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import cupy
import numpy as np

from xpmetrics._backend.cupy.fusion.c_code import INT, Coordinates, Shape
from xpmetrics._backend.cupy.fusion.deferred import Deferred
from xpmetrics._backend.cupy.fusion.elementwise import astype, at_once, broadcast_shape, unrecorded
from xpmetrics._backend.cupy.fusion.kernel import Kernel
from xpmetrics._backend.cupy.fusion.passes import compute, computed, derived
from xpmetrics._backend.standard import NativeArray

_MOST_JOINED = 8  # a kernel works out an element of each part, and then picks one


def _moved(x: Deferred, shape: Shape, move: Callable[[Kernel, Coordinates], Coordinates]) -> Any:
    """Return an array of this shape whose element at some coordinates is `x` at `move` of them."""
    return derived(shape, x.dtype, lambda kernel, at: kernel.value(x, move(kernel, at)), moved=[x])


@lru_cache(1024)
def _phantom(shape: Shape) -> NativeArray:
    """Return a NumPy array of this shape that takes no memory.

    NumPy works out the shapes of views on it, and raises the usual errors.
    """
    return np.broadcast_to(False, shape)


def indexed(x: Deferred, index: Any) -> Any:
    """Return `x[index]`. Integers, slices, None and `...` give a view. CuPy does all else."""
    items = list(index) if type(index) is tuple else [index]
    is_basic = all(i is None or i is ... or isinstance(i, slice | int) for i in items)
    if not is_basic:
        return unrecorded(operator.getitem, x, index)
    if x.element is None:
        return Deferred.of(computed(x)[index])
    shape = _phantom(x.shape)[index].shape
    rest = items.index(...) if ... in items else len(items)
    given = sum(isinstance(item, slice | int) for item in items)
    items[rest : rest + 1] = [slice(None)] * (x.ndim - given)

    def move(kernel: Kernel, at: Coordinates) -> Coordinates:
        names, sizes, found = iter(at), iter(x.shape), []
        for item in items:
            name = "0" if isinstance(item, int) else next(names)
            if item is not None:
                found.append(_picked(kernel, range(next(sizes))[item], name))
        return tuple(found)

    return _moved(x, shape, move)


def _picked(kernel: Kernel, places: range | int, name: str) -> str:
    """Return the C name of `places[name]`, or of `places` itself if that is one integer."""
    if isinstance(places, int):
        return kernel.index(places) if places else "0"
    if (places.start, places.step) == (0, 1):
        return name
    step = "" if places.step == 1 else f" * {kernel.index(places.step)}"
    return kernel.let(f"{kernel.index(places.start)} + {name}{step}", (name,))


def reshape(x: NativeArray, shape: Shape) -> Any:
    x = Deferred.of(x)
    shape = _phantom(x.shape).reshape(shape).shape
    if shape == x.shape:
        return x
    same_axes = [size for size in shape if size != 1] == [size for size in x.shape if size != 1]
    if x.element is None and (same_axes or x.stored.flags.c_contiguous):
        return Deferred.of(x.stored.reshape(shape))

    def move(kernel: Kernel, at: Coordinates) -> Coordinates:
        names = [name for name, size in zip(at, shape, strict=True) if size != 1]
        if not same_axes:
            names = _unravelled(kernel, names, shape, x.shape)
        supply = iter(names)
        return tuple("0" if size == 1 else next(supply) for size in x.shape)

    return _moved(x, shape, move)


def _unravelled(kernel: Kernel, names: list[str], shape: Shape, target: Shape) -> list[str]:
    """From the coordinates along the axes of `shape` that are not 1, to those of `target`."""
    at, flat = tuple(names), names[0]
    for name, size in zip(names[1:], [size for size in shape if size != 1][1:], strict=True):
        flat = kernel.let(f"{flat} * {kernel.index(size)} + {name}", at)
    found = []
    for size in [size for size in target if size != 1][:0:-1]:
        divisor = kernel.index(size)
        found.append(kernel.let(f"{flat} % {divisor}", at))
        flat = kernel.let(f"{flat} / {divisor}", at)
    return [flat, *found[::-1]]


def broadcast_to(x: NativeArray, shape: Shape) -> Any:
    x = Deferred.of(x)
    shape = np.broadcast_to(_phantom(x.shape), shape).shape
    if shape == x.shape:
        return x
    if x.element is None:
        return Deferred.of(cupy.broadcast_to(x.stored, shape))
    return derived(shape, x.dtype, lambda kernel, at: kernel.value(x, at), [x])


def moveaxis(x: NativeArray, source: int, destination: int) -> Any:
    x = Deferred.of(x)
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    if x.element is None:
        return Deferred.of(x.stored.transpose(order))
    shape = tuple(x.shape[axis] for axis in order)
    return _moved(x, shape, lambda _, at: tuple(at[order.index(axis)] for axis in range(x.ndim)))


def concat(arrays: Sequence[NativeArray], axis: int = 0) -> Any:
    given = list(map(Deferred.of, arrays))
    axis, dtype = axis % given[0].ndim, np.result_type(*{x.dtype for x in given})
    parts = [astype(x, dtype, copy=False) for x in given if x.size]
    others = {(x.ndim, *x.shape[:axis], *x.shape[axis + 1 :]) for x in given}
    if not 0 < len(parts) <= _MOST_JOINED or len(others) > 1:
        return at_once(cupy.concatenate, given, axis=axis)
    *starts, length = accumulate((x.shape[axis] for x in parts), initial=0)

    def element(kernel: Kernel, at: Coordinates) -> str:
        code = ""
        for start, x in zip(starts, parts, strict=True):
            own = f"{at[axis]} - {kernel.index(start)}" if start else at[axis]
            place = "0"
            if x.shape[axis] > 1:
                place = kernel.let(f"within({own}, {kernel.index(x.shape[axis])})", (at[axis],))
            value = kernel.value(x, (*at[:axis], place, *at[axis + 1 :]))
            code = f"{own} >= 0 ? {value} : {code}" if code else value
        return code

    shape = (*parts[0].shape[:axis], length, *parts[0].shape[axis + 1 :])
    return derived(shape, dtype, element, moved=parts)


def stack(arrays: Sequence[NativeArray], axis: int = 0) -> Any:
    if len(arrays) > _MOST_JOINED:
        return at_once(cupy.stack, list(arrays), axis=axis)
    axis %= arrays[0].ndim + 1
    return concat([reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in arrays], axis)


def take_along_axis(x: NativeArray, index: NativeArray, axis: int = -1) -> Any:
    """The other axes broadcast. An index out of range gives the nearest element."""
    x, index = Deferred.of(x), astype(index, INT, copy=False)
    back = axis % x.ndim - x.ndim  # counted from the end, as broadcasting aligns there
    others = list(x.shape)
    others[back] = 1
    shape = broadcast_shape(tuple(others), index.shape) if x.ndim > 1 else index.shape
    if math.prod(shape) and not x.size:
        raise IndexError("cannot take from an empty array")
    if 4 * math.prod(shape) > x.size and x.cost > 4:
        compute([x])  # so as not to work an element out again for each time that it is taken

    def element(kernel: Kernel, at: Coordinates) -> str:
        place = f"within({kernel.value(index, at)}, {kernel.index(x.shape[back])})"
        moved = list(at or ("0",))
        moved[back] = kernel.let(place, at)
        return kernel.value(x, tuple(moved))

    return derived(shape, x.dtype, element, [index], [x])


def take(x: NativeArray, index: NativeArray, axis: int = 0) -> Any:
    return take_along_axis(x, reshape(index, (-1, *[1] * (x.ndim - 1 - axis % x.ndim))), axis)
