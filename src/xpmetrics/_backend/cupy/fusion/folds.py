"""Sums and extremes along an axis, at the end or all the way. None uses an atomic."""

import math
from typing import Any, Literal, TypeAlias

import numpy as np

from xpmetrics._backend.cupy.fusion.c_code import INT, DType, c_type
from xpmetrics._backend.cupy.fusion.deferred import Deferred, Reduction
from xpmetrics._backend.cupy.fusion.elementwise import full
from xpmetrics._backend.cupy.fusion.grid import ThreadGrid
from xpmetrics._backend.cupy.fusion.kernel import Kernel
from xpmetrics._backend.cupy.fusion.passes import run_now
from xpmetrics._backend.cupy.fusion.views import take_along_axis
from xpmetrics._backend.cupy.replay import device
from xpmetrics._backend.standard import NativeArray

Join: TypeAlias = Literal["add", "minimum", "maximum"]  # functions of the prelude


def _neutral(join: Join, dtype: DType) -> Any:
    """Return the value that changes nothing in this join, from which a fold starts."""
    if join == "add" or dtype.kind == "b":
        return dtype.type(join == "minimum")
    if dtype.kind == "f":
        return dtype.type(math.inf if join == "minimum" else -math.inf)
    return dtype.type(np.iinfo(dtype).max if join == "minimum" else np.iinfo(dtype).min)


def counting_type(most: int) -> DType:
    """Return the type for counts up to `most`. A GPU adds 32 bits in one instruction, 64 in two."""
    return np.dtype(np.int32 if most < 1 << 31 else np.int64)


def walk(x: Deferred, axis: int) -> ThreadGrid:
    """The grid of a fold of `x`."""
    return ThreadGrid.along(x.shape, axis, x.searches).up_to(x.extent)


def fold_parts(join: Join, x: Deferred, grid: ThreadGrid) -> Deferred:
    """Fold each part of the grid on its own. The result has the grid's `partial_shape`."""
    kind = c_type(x.dtype)

    def sink(kernel: Kernel) -> list[NativeArray]:
        out = device.allocate(grid.partial_shape, x.dtype)
        value = kernel.value(x, kernel.at)
        total = kernel.variable(kind, kernel.scalar(_neutral(join, x.dtype)))
        kernel.body.append(f"if (live) {total} = {join}({total}, {value});")
        if grid.by_warp:
            kernel.after.append(f"{total} = warp_fold<{kind}, {join}>({total}, lane);")
        kernel.store_for_part(out, total)
        return [out]

    return Reduction(grid, sink, x).result(grid.partial_shape, x.dtype)


def fold(join: Join, x: Deferred, axis: int) -> Deferred:
    """Reduce `x` along `axis`, which stays with length 1."""
    if not x.size:
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        return full(shape, _neutral(join, x.dtype), x.dtype)
    if x.shape[axis] == 1:
        return x
    grid = walk(x, axis)
    return join_parts(join, fold_parts(join, x, grid), grid)


def join_parts(join: Join, partials: Deferred, grid: ThreadGrid) -> Deferred:
    """Finish a fold: reduce the `partials` that `grid` made until its axis has length 1."""
    while partials.shape[grid.axis] > 1:
        grid = grid.then(partials.shape, grid.axis)
        partials = fold_parts(join, partials, grid)
    return partials


def argmin(x: Deferred) -> Any:
    """Return the index of the first least element along the last axis: `(..., 1)`."""
    return _argmin(x, walk(x, x.ndim - 1))


def _argmin(x: Deferred, grid: ThreadGrid) -> Any:
    kind = c_type(x.dtype)

    def sink(kernel: Kernel) -> list[NativeArray]:
        outs = [device.allocate(grid.partial_shape, dtype) for dtype in (x.dtype, INT)]
        value = kernel.value(x, kernel.at)
        least = kernel.variable(kind, kernel.scalar(_neutral("minimum", x.dtype)))
        place = kernel.variable("Index", "length - 1")
        kernel.body.append(f"keep_least({least}, {place}, {value}, i);")
        if grid.by_warp:
            kernel.after.append(f"warp_least({least}, {place}, lane);")
        for out, name in zip(outs, (least, place), strict=True):
            kernel.store_for_part(out, name)
        return outs

    reduction = Reduction(grid, sink, x)
    places = reduction.result(grid.partial_shape, INT, 1)
    if grid.parts == 1:
        return places
    least = reduction.result(grid.partial_shape, x.dtype)
    return take_along_axis(places, _argmin(least, grid.then(least.shape, grid.axis)))


def scan(join: Join, x: Deferred) -> Deferred:
    """The running fold along the last axis: one pass for the parts' totals, and one to write."""
    if not x.size or x.shape[-1] == 1:
        return x
    return Deferred.of(scan_on(ThreadGrid.along(x.shape, x.ndim - 1), join, x))


def scan_of_parts(join: Join, partials: Deferred, grid: ThreadGrid) -> Deferred:
    """The running fold of results that this grid made, along their last axis."""
    return Deferred.of(scan_on(grid.then(partials.shape, partials.ndim - 1), join, partials))


def scan_on(grid: ThreadGrid, join: Join, x: Deferred) -> NativeArray:
    """Return the running fold along the last axis, by this grid, in a new CuPy array.

    If the grid has an extent, the array is only that long.
    """
    kind, neutral = c_type(x.dtype), _neutral(join, x.dtype)
    through = scan_of_parts(join, fold_parts(join, x, grid), grid) if grid.parts > 1 else None

    def sink(kernel: Kernel) -> list[NativeArray]:
        out = device.allocate(grid.extent or x.shape, x.dtype)
        start = kernel.scalar(neutral)
        total, value = kernel.variable(kind, start), kernel.value(x, kernel.at)
        if through is not None:
            earlier = kernel.value(through, (*kernel.at[:-1], kernel.let("part - (part > 0)")))
            start = kernel.let(f"part ? {earlier} : {start}", kind=kind)
        if grid.by_warp:
            kernel.keeps_lanes_in_order = True
            value = f"warp_scan<{kind}, {join}>({value}, lane)"
        kernel.body.append(f"{total} = {join}({total}, {value});")
        cell = kernel.cell(out, kernel.at, writes=True)
        # The start is joined last, so that the part's own sum is not rounded at its scale.
        kernel.body.append(f"if (live) {cell} = {join}({start}, {total});")
        if grid.by_warp:
            kernel.body.append(f"{total} = from_lane({total}, 31);")
        return [out]

    return run_now(grid, sink, x, *([] if through is None else [through]))[0]
