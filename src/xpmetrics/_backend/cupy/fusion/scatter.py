"""Writes to places that the data chooses: into cells by index, or packed together by a mask."""

from collections.abc import Sequence
from typing import Any, Literal

import cupy
import numpy as np

from xpmetrics._backend.cupy.fusion.c_code import BOOL, FLOAT, INT, c_type
from xpmetrics._backend.cupy.fusion.deferred import Deferred
from xpmetrics._backend.cupy.fusion.elementwise import astype, full
from xpmetrics._backend.cupy.fusion.folds import fold, fold_parts, scan
from xpmetrics._backend.cupy.fusion.grid import Grid
from xpmetrics._backend.cupy.fusion.kernel import Kernel
from xpmetrics._backend.cupy.fusion.passes import Reduction, computed, run_now
from xpmetrics._backend.cupy.fusion.views import concat, stack
from xpmetrics._backend.tree import Array

_MOST_CELLS = 1 << 18  # in all the copies, so that they stay in the cache
_ROWS_PER_CELL = 1024  # at least, so that the copies are small beside the rows


def scatter(join: Literal["add", "maximum"], index: Deferred, values: Deferred, size: int) -> Any:
    """Along the last axis, into cells that start at 0. It adds floats, and counts booleans.

    The maximum is of uint64 values. Warps share out some copies of the cells, so that few meet at
    one address.
    """
    shape = np.broadcast_shapes(index.shape, values.shape)
    result = FLOAT if join == "add" else values.dtype
    if 0 in shape or not size:
        return full((*shape[:-1], size), 0, result)
    grid, index = Grid.along(shape, len(shape) - 1), astype(index, INT, copy=False)
    most = min(_MOST_CELLS // grid.rows, grid.length // _ROWS_PER_CELL) // size
    copies = max(1, min(grid.parts, most))
    layout = (*shape[:-1], copies, size)
    dtype = np.min_scalar_type(max(grid.length, 1 << 16)) if values.dtype == BOOL else values.dtype

    def sink(kernel: Kernel) -> list[Array]:
        out = cupy.zeros(layout, dtype)
        place, value = (kernel.value(x, kernel.at) for x in (index, values))
        count, width = kernel.scalar(copies), kernel.scalar(size)
        own = f"{kernel.pointer(out, writes=True)} + (row * {count} + part % {count}) * {width}"
        cell = f"{kernel.variable(f'{c_type(dtype)}*', own)}[within({place}, {width})]"
        if join == "add":
            line = f"if (live && {value}) atomicAdd(&{cell}, ({c_type(dtype)}){value});"
        else:
            line = f"if ({value} > {cell}) atomicMax(&{cell}, {value});"
        kernel.body.append(line)
        return [out]

    cells = Reduction(grid, sink, index, values).result(layout, dtype)
    return fold(join, astype(cells, result, copy=False), len(layout) - 2)[..., 0, :]


def tally(counts: Deferred, keys: Deferred, keep: Deferred, edges: Deferred) -> Deferred:
    """`Backend.tally`, in place and in one pass. A key past the last edge needs no search."""
    cells, table = computed(counts), cupy.ascontiguousarray(computed(edges))

    def sink(kernel: Kernel) -> list[Array]:
        key, kept = (kernel.value(x, kernel.at) for x in (keys, keep))
        at, last = kernel.pointer(table), kernel.scalar(edges.size - 1)
        out = f"(u64*){kernel.pointer(cells, writes=True)}"
        kernel.body += [
            f"if (live && {kept} && {key} <= {at}[{last}]) {{",
            f"const i64 edge = bisect<false>({at}, {key}, 0, {last});",
            f"atomicAdd({out} + 2 * edge + ({at}[edge] == {key}), 1ULL);",
            "}",
        ]
        return []

    run_now(Grid.over(keys.shape, searches=True), sink, keys, keep)
    return counts


class Partition:
    """The rows that each of some 1-D masks selects: one pass and one wait to count them.

    Some boolean scalars, the `flags`, are read in the same wait.
    """

    def __init__(self, masks: Sequence[Deferred], flags: Sequence[Deferred] = ()) -> None:
        self._masks, self._grid = masks, Grid.along(masks[0].shape, 0)
        counts = stack([fold_parts("add", astype(mask, INT), self._grid) for mask in masks])
        stops = scan("add", counts)
        self._starts = stops - counts
        found = cupy.asnumpy(computed(concat([stops[:, -1], *(x[None] for x in flags)]))).tolist()
        self.sizes: list[int] = found[: len(masks)]
        self.flags = list(map(bool, found[len(masks) :]))

    def select(self, *arrays: Deferred) -> list[list[Array]]:
        """For each mask, its rows of each array in their order, as new CuPy arrays. One pass."""
        parts = [[cupy.empty(size, x.dtype) for x in arrays] for size in self.sizes]

        def sink(kernel: Kernel) -> list[Array]:
            values = [kernel.value(x, kernel.at) for x in arrays]
            for side, (mask, outs) in enumerate(zip(self._masks, parts, strict=True)):
                member = f"live && {kernel.value(mask, kernel.at)}"
                start = kernel.value(self._starts, (str(side), "part"))
                count = kernel.variable("i64", start)
                rank = kernel.let(f"warp_rank({count}, {member}, lane)", kernel.at)
                # The size is checked in case another stream has changed the rows since the count.
                wanted = f"{member} && {rank} < {kernel.scalar(self.sizes[side])}"
                for out, value in zip(outs, values, strict=True):
                    cell = f"{kernel.pointer(out, writes=True)}[{rank}]"
                    kernel.body.append(f"if ({wanted}) {cell} = {value};")
            return []

        run_now(self._grid, sink, self._starts, *self._masks, *arrays)
        return parts
