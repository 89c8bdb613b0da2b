"""Writes to places that the data chooses: into cells by index, or packed together by a mask."""

from collections.abc import Sequence
from typing import Any, Literal

import cupy
import numpy as np

from xpmetrics._backend.cupy.fusion.c_code import BOOL, FLOAT, INT, c_type
from xpmetrics._backend.cupy.fusion.deferred import Deferred, Reduction
from xpmetrics._backend.cupy.fusion.elementwise import astype, full
from xpmetrics._backend.cupy.fusion.folds import (
    counting_type,
    fold_parts,
    join_parts,
    scan_of_parts,
)
from xpmetrics._backend.cupy.fusion.grid import ThreadGrid
from xpmetrics._backend.cupy.fusion.kernel import Kernel
from xpmetrics._backend.cupy.fusion.passes import computed, run_now
from xpmetrics._backend.cupy.fusion.views import concat, stack
from xpmetrics._backend.cupy.replay import device
from xpmetrics._backend.standard import NativeArray

_MOST_CELLS = 1 << 18  # in all the copies, so that they stay in the cache
_ROWS_PER_CELL = 1024  # at least, so that the copies are small beside the rows
_MOST_SHARED_CELLS = 4096  # of one histogram, so that a block has room for three


def scatter(join: Literal["add", "maximum"], index: Deferred, values: Deferred, size: int) -> Any:
    """Join `values` `(..., rows)` by `index` into cells `(..., size)` that start at 0.

    "add" sums floats and counts booleans, and "maximum" takes uint64 values. Warps share out some
    copies of the cells, so that few meet at one address. The counts of one row go through a
    histogram in each block's shared memory.
    """
    shape = np.broadcast_shapes(index.shape, values.shape)
    result = FLOAT if join == "add" else values.dtype
    if 0 in shape or not size:
        return full((*shape[:-1], size), 0, result)
    grid, index = ThreadGrid.along(shape, len(shape) - 1), astype(index, INT, copy=False)
    dtype = np.min_scalar_type(max(grid.length, 1 << 16)) if values.dtype == BOOL else values.dtype
    has_histogram = dtype == np.uint32 and grid.rows == 1 and size <= _MOST_SHARED_CELLS
    # There are two copies even for few rows, which then need the same kernels as many do.
    wanted = max(2, min(grid.parts, grid.length // _ROWS_PER_CELL // size))
    copies = 1 if has_histogram else max(1, min(wanted, _MOST_CELLS // grid.rows // size))
    layout = (*shape[:-1], copies, size)

    def sink(kernel: Kernel) -> list[NativeArray]:
        out = device.allocate(layout, dtype, zeroed=True)
        place, value = (kernel.value(x, kernel.at) for x in (index, values))
        cells, width = kernel.pointer(out, writes=True), kernel.index(size)
        own = kernel.histogram(cells, size) if has_histogram else None
        if own is None:
            count = kernel.index(copies)
            start = f"{cells} + (row * {count} + part % {count}) * {width}"
            own = kernel.variable(f"{c_type(dtype)}*", start)
        cell = f"{own}[within({place}, {width})]"
        if join == "add":
            line = f"if (live && {value}) atomicAdd(&{cell}, ({c_type(dtype)}){value});"
        else:
            line = f"if ({value} > {cell}) atomicMax(&{cell}, {value});"
        kernel.body.append(line)
        return [out]

    cells = Reduction(grid, sink, index, values).result(layout, dtype)
    return join_parts(join, astype(cells, result, copy=False), grid)[..., 0, :]


def count_at_edges(counts: Deferred, keys: Deferred, keep: Deferred, edges: Deferred) -> Deferred:
    """`Backend.count_at_edges`, in place and in one pass. Keys past the edges need no search."""
    device.forgo_replay()  # which must not write to an input
    cells, table = computed(counts), cupy.ascontiguousarray(computed(edges))

    def sink(kernel: Kernel) -> list[NativeArray]:
        key, kept = (kernel.value(x, kernel.at) for x in (keys, keep))
        at, last = kernel.pointer(table), kernel.index(edges.size - 1)
        out = f"(u64*){kernel.pointer(cells, writes=True)}"
        kernel.keeps_lanes_in_order = True
        kernel.body += [
            f"if (live && {kept} && {key} <= {at}[{last}]) {{",
            f"const Index edge = bisect<false>({at}, {key}, 0, {last});",
            f"atomicAdd({out} + 2 * (i64)edge + ({at}[edge] == {key}), 1ULL);",
            "}",
        ]
        return []

    run_now(ThreadGrid.over(keys.shape, searches=True), sink, keys, keep)
    return counts


class Partition:
    """The rows that each of some 1-D masks selects: one pass and one wait to count them.

    Some boolean scalars, the `flags`, are read in the same wait.
    """

    def __init__(self, masks: Sequence[Deferred], flags: Sequence[Deferred] = ()) -> None:
        self._masks, self._grid = masks, ThreadGrid.along(masks[0].shape, 0)
        kind = counting_type(masks[0].size)
        counts = stack([fold_parts("add", astype(mask, kind), self._grid) for mask in masks])
        stops = scan_of_parts("add", counts, self._grid)
        self._starts = stops - counts
        wanted = computed(concat([stops[:, -1], *(x[None] for x in flags)]))
        self.sizes, found = device.read_sizes(wanted, len(masks))
        self.flags = list(map(bool, found))

    def select(self, *arrays: Deferred) -> list[list[NativeArray]]:
        """For each mask, its rows of each array in their order, as new CuPy arrays. One pass."""
        parts = [[device.allocate(size, x.dtype) for x in arrays] for size in self.sizes]

        def sink(kernel: Kernel) -> list[NativeArray]:
            kernel.keeps_lanes_in_order = True
            values = [kernel.value(x, kernel.at) for x in arrays]
            for side, (mask, outs) in enumerate(zip(self._masks, parts, strict=True)):
                member = f"live && {kernel.value(mask, kernel.at)}"
                start = kernel.value(self._starts, (str(side), "part"))
                count = kernel.variable("Index", start)
                rank = kernel.let(f"warp_rank({count}, {member}, lane)", kernel.at)
                # The size is checked in case another stream has changed the rows since the count.
                wanted = f"{member} && {rank} < {kernel.index(self.sizes[side])}"
                for out, value in zip(outs, values, strict=True):
                    cell = f"{kernel.pointer(out, writes=True)}[{rank}]"
                    kernel.body.append(f"if ({wanted}) {cell} = {value};")
            return []

        run_now(self._grid, sink, self._starts, *self._masks, *arrays)
        return parts
