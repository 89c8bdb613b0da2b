"""When kernels run. Reductions wait until one is needed, and then share a pass over memory."""

import weakref
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from xpmetrics._backend.cupy.fusion.c_code import DType, Shape
from xpmetrics._backend.cupy.fusion.deferred import (
    Deferred,
    Reduction,
    Sink,
    awaited_by,
    fresh_statements,
    waiting_reductions,
)
from xpmetrics._backend.cupy.fusion.grid import ThreadGrid
from xpmetrics._backend.cupy.fusion.kernel import Element, Kernel
from xpmetrics._backend.cupy.replay import device
from xpmetrics._backend.cupy.replay.recorder import RecordedSize
from xpmetrics._backend.standard import NativeArray

# These keep a kernel quick to compile, and its arguments within CUDA's 4 kB.
_MOST_STATEMENTS = 160  # of one array
_ENOUGH_ARGUMENTS = 160  # a kernel that has them takes no further sink

_NO_REDUCTIONS = frozenset[Reduction]()


def _run_awaited(operands: Iterable[Deferred]) -> None:
    """Run the reductions that the operands wait for, oldest first."""
    for reduction in sorted(awaited_by(operands), key=lambda one: one.serial):
        if reduction.sink is not None:
            _launch(Kernel(reduction.grid), reduction)


def _launch(kernel: Kernel, *first: Reduction) -> None:
    """Launch the kernel with the reductions `first`, and others that are ready on the same grid."""
    waiting = waiting_reductions.get().get(kernel.grid, [])
    alive = (ref() for ref in waiting)
    others = [one for one in alive if one is not None and one.sink and one not in first]
    waiting[:] = map(weakref.ref, others)
    filled = {}
    for one in (*first, *(one for one in others if one.is_ready)):
        if one.sink and len(kernel.arguments) < _ENOUGH_ARGUMENTS:
            filled[one] = one.sink(kernel)
    kernel.launch()
    for one, arrays in filled.items():
        one.results = list(map(Deferred.of, arrays))
        one.sink = None
        one.awaits = frozenset()


def run_now(grid: ThreadGrid, sink: Sink, *operands: Deferred) -> Sequence[NativeArray]:
    """Launch a kernel for a sink that reads these operands, and return the arrays that it fills."""
    _run_awaited(operands)
    kernel = Kernel(grid)
    arrays = sink(kernel)
    _launch(kernel)
    return arrays


def new_copy(x: Deferred) -> NativeArray:
    """Return `x` in a CuPy array that nothing else refers to, and so may be changed in place."""
    if not x.size:
        return device.allocate(x.shape, x.dtype)
    return run_now(ThreadGrid.over(x.shape, x.searches), partial(_store, [x]), x)[0]


def new_filling(x: Deferred, size: RecordedSize) -> NativeArray:
    """Return the first `size` elements of the vector `x` in a new CuPy array."""

    def sink(kernel: Kernel) -> list[NativeArray]:
        out = device.allocate(size, x.dtype)
        kernel.store(out, kernel.value(x, kernel.at))
        return [out]

    return run_now(ThreadGrid.over(x.shape).up_to(size), sink, x)[0]


def compute(arrays: Iterable[Deferred]) -> None:
    """Store these arrays, with a kernel for each shape."""
    by_grid: dict[ThreadGrid, list[Deferred]] = {}
    wanted = {id(x): x for x in arrays if x.element is not None}.values()
    for x in wanted:
        by_grid.setdefault(ThreadGrid.over(x.shape, x.searches), []).append(x)
    _run_awaited(wanted)
    for grid, left in by_grid.items():
        while left:
            for stored in run_now(grid, partial(_store, left)):
                left.pop(0).settle(stored)


def computed(x: Deferred) -> NativeArray:
    """Return the CuPy array that holds `x`, computing it first if need be."""
    if x.element is not None:
        compute([x])
    return x.stored


def _store(arrays: Sequence[Deferred], kernel: Kernel) -> list[NativeArray]:
    """A sink that writes out the first of the arrays, as many as the kernel has arguments for."""
    stored = []
    for x in arrays:
        if len(kernel.arguments) >= _ENOUGH_ARGUMENTS:
            break
        stored.append(device.allocate(x.shape, x.dtype))
        kernel.store(stored[-1], kernel.value(x, kernel.at))
    return stored


def derived(
    shape: Shape,
    dtype: DType,
    element: Element,
    aligned: Sequence[Any] = (),
    moved: Sequence[Deferred] = (),
    searches: bool = False,
) -> Deferred:
    """Return a deferred array whose elements are given by the C code of `element`.

    That code reads the `aligned` operands at the element's own coordinates, and the `moved` ones at
    others. `searches` says that it holds a binary search.
    """
    if 0 in shape:
        return Deferred.of(device.allocate(shape, dtype))
    operands = [x for x in aligned if type(x) is Deferred]
    statements = 0
    for x in operands:
        statements |= x.statements
    for x in moved:  # what is read at other coordinates shares no statement with the rest
        statements |= fresh_statements(x.cost)
    operands += moved
    if statements.bit_count() > _MOST_STATEMENTS:
        # Storing the costliest operand shortens the code. That is repeated until it fits.
        compute([max(operands, key=lambda x: x.cost)])
        return derived(shape, dtype, element, aligned, moved, searches)
    awaits = _NO_REDUCTIONS
    for x in operands:
        searches |= x.searches
        awaits = awaits | x.awaits if awaits else x.awaits
    made = Deferred(shape, dtype, element, statements, awaits, searches)
    for x in aligned:
        if type(x) is Deferred and x.extent is not None and x.shape == shape:
            made.extent = x.extent
    return made
