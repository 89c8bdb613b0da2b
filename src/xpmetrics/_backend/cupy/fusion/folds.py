"""Sums and extremes along an axis, at the end or all the way. None uses an atomic."""

import math
from typing import Any, Literal, TypeAlias

import cupy
import numpy as np

from xpmetrics._backend.cupy.fusion.c_code import INT, DType, c_type
from xpmetrics._backend.cupy.fusion.deferred import Deferred
from xpmetrics._backend.cupy.fusion.elementwise import full
from xpmetrics._backend.cupy.fusion.grid import Grid
from xpmetrics._backend.cupy.fusion.kernel import Kernel
from xpmetrics._backend.cupy.fusion.passes import Reduction, run_now
from xpmetrics._backend.cupy.fusion.views import concat, take_along_axis
from xpmetrics._backend.tree import Array

Join: TypeAlias = Literal["add", "minimum", "maximum"]  # functions of the prelude


def _neutral(join: Join, dtype: DType) -> Any:
    if join == "add" or dtype.kind == "b":
        return dtype.type(join == "minimum")
    if dtype.kind == "f":
        return dtype.type(math.inf if join == "minimum" else -math.inf)
    return dtype.type(np.iinfo(dtype).max if join == "minimum" else np.iinfo(dtype).min)


def fold_parts(join: Join, x: Deferred, grid: Grid) -> Deferred:
    """A result for each part of the grid."""
    kind = c_type(x.dtype)

    def sink(kernel: Kernel) -> list[Array]:
        out = cupy.empty(grid.partial_shape, x.dtype)
        value = kernel.value(x, kernel.at)
        total = kernel.variable(kind, kernel.scalar(_neutral(join, x.dtype)))
        kernel.body.append(f"if (live) {total} = {join}({total}, {value});")
        if grid.by_warp:
            kernel.after.append(f"{total} = warp_fold<{kind}, {join}>({total}, lane);")
        kernel.after.append(f"if (!lane) {kernel.cell(out, kernel.at_part, True)} = {total};")
        return [out]

    return Reduction(grid, sink, x).result(grid.partial_shape, x.dtype)


def fold(join: Join, x: Deferred, axis: int) -> Deferred:
    """The axis stays, with length 1."""
    if not x.size:
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        return full(shape, _neutral(join, x.dtype), x.dtype)
    while x.shape[axis] > 1:
        x = fold_parts(join, x, Grid.along(x.shape, axis, x.searches))
    return x


def argmin(x: Deferred) -> Any:
    """The first least element of the last axis, which stays."""
    grid, kind = Grid.along(x.shape, x.ndim - 1, x.searches), c_type(x.dtype)

    def sink(kernel: Kernel) -> list[Array]:
        outs = [cupy.empty(grid.partial_shape, dtype) for dtype in (x.dtype, INT)]
        value = kernel.value(x, kernel.at)
        least = kernel.variable(kind, kernel.scalar(_neutral("minimum", x.dtype)))
        place = kernel.variable("i64", "length - 1")
        kernel.body.append(f"keep_least({least}, {place}, {value}, i);")
        if grid.by_warp:
            kernel.after.append(f"warp_least({least}, {place}, lane);")
        for out, name in zip(outs, (least, place), strict=True):
            kernel.after.append(f"if (!lane) {kernel.cell(out, kernel.at_part, True)} = {name};")
        return outs

    reduction = Reduction(grid, sink, x)
    places = reduction.result(grid.partial_shape, INT, 1)
    if grid.parts == 1:
        return places
    return take_along_axis(places, argmin(reduction.result(grid.partial_shape, x.dtype)))


def scan(join: Join, x: Deferred) -> Deferred:
    """The running fold along the last axis: one pass for the parts' totals, and one to write."""
    if not x.size or x.shape[-1] == 1:
        return x
    grid, kind = Grid.along(x.shape, x.ndim - 1), c_type(x.dtype)
    neutral = _neutral(join, x.dtype)
    earlier = full((*x.shape[:-1], 1), neutral, x.dtype)
    if grid.parts > 1:
        earlier = concat([earlier, scan(join, fold_parts(join, x, grid))[..., :-1]], axis=-1)

    def sink(kernel: Kernel) -> list[Array]:
        out = cupy.empty(x.shape, x.dtype)
        start, value = kernel.value(earlier, kernel.at_part), kernel.value(x, kernel.at)
        total = kernel.variable(kind, kernel.scalar(neutral))
        if grid.by_warp:
            value = f"warp_scan<{kind}, {join}>({value}, lane)"
        # The start is joined last, so that the part's own sum is not rounded at its scale.
        kernel.body += [
            f"{total} = {join}({total}, {value});",
            f"if (live) {kernel.cell(out, kernel.at, writes=True)} = {join}({start}, {total});",
        ]
        if grid.by_warp:
            kernel.body.append(f"{total} = from_lane({total}, 31);")
        return [out]

    return Deferred.of(run_now(grid, sink, x, earlier)[0])
