"""When kernels run. Reductions wait until one is needed, and then share a pass over memory."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import count, cycle
from typing import Any, TypeAlias

from xpmetrics._backend.cupy.fusion.c_code import DType
from xpmetrics._backend.cupy.fusion.deferred import (
    MARKS,
    Deferred,
    Element,
    Shape,
    fresh_statements,
    marks,
)
from xpmetrics._backend.cupy.fusion.grid import Grid
from xpmetrics._backend.cupy.fusion.kernel import Kernel
from xpmetrics._backend.cupy.replay import device
from xpmetrics._backend.cupy.replay.recorder import Size
from xpmetrics._backend.standard import NativeArray

# It adds its lines to a kernel, and gives the CuPy arrays that the launch will fill.
Sink: TypeAlias = Callable[[Kernel], Sequence[NativeArray]]

# These keep a kernel quick to compile, and its arguments within CUDA's 4 kB.
_MOST_STATEMENTS = 160  # of one array
_ENOUGH_ARGUMENTS = 160  # a kernel that has them takes no further sink

_waiting: ContextVar[dict[Grid, list["weakref.ref[Reduction]"]]] = ContextVar("waiting")
_serial = count()
_NONE = frozenset["Reduction"]()


@contextmanager
def deferring() -> Iterator[None]:
    """The span within which reductions may share passes: one call, on one device and stream."""
    tokens = _waiting.set({}), marks.set(cycle(MARKS))
    try:
        yield
    finally:
        _waiting.reset(tokens[0])
        marks.reset(tokens[1])


class Reduction:
    """A sink that waits for a pass. If nothing refers to it by then, it never runs."""

    def __init__(self, grid: Grid, sink: Sink, *operands: Deferred) -> None:
        self.grid, self.serial = grid, next(_serial)
        self.sink: Sink | None = sink
        self.awaits = _awaited_by(operands)
        self.results: list[Deferred] = []
        _waiting.get().setdefault(grid, []).append(weakref.ref(self))

    def result(self, shape: Shape, dtype: DType, place: int = 0) -> Deferred:
        return Deferred(
            shape,
            dtype,
            lambda kernel, at: kernel.value(self.results[place], at),
            awaits=frozenset([self]),
        )

    @property
    def is_ready(self) -> bool:
        return self.sink is not None and all(other.sink is None for other in self.awaits)


def _awaited_by(operands: Iterable[Deferred]) -> frozenset[Reduction]:
    """Those that have yet to run, with all that they await in turn."""
    direct = [one for x in operands for one in x.awaits if one.sink is not None]
    return frozenset(direct).union(*(one.awaits for one in direct))


def _run_awaited(operands: Iterable[Deferred]) -> None:
    for reduction in sorted(_awaited_by(operands), key=lambda one: one.serial):
        if reduction.sink is not None:
            _launch(Kernel(reduction.grid), reduction)


def _launch(kernel: Kernel, *first: Reduction) -> None:
    """With every reduction that is ready to ride along."""
    waiting = _waiting.get().get(kernel.grid, [])
    others = [one for ref in waiting if (one := ref()) and one.sink and one not in first]
    waiting[:] = map(weakref.ref, others)
    filled = {}
    for one in (*first, *(one for one in others if one.is_ready)):
        if one.sink and len(kernel.arguments) < _ENOUGH_ARGUMENTS:
            filled[one] = one.sink(kernel)
    kernel.launch()
    for one, arrays in filled.items():
        one.results, one.sink, one.awaits = list(map(Deferred.of, arrays)), None, frozenset()


def run_now(grid: Grid, sink: Sink, *operands: Deferred) -> Sequence[NativeArray]:
    _run_awaited(operands)
    kernel = Kernel(grid)
    arrays = sink(kernel)
    _launch(kernel)
    return arrays


def new_copy(x: Deferred) -> NativeArray:
    """A CuPy array that nothing else refers to, and so may be changed in place."""
    if not x.size:
        return device.allocate(x.shape, x.dtype)
    return run_now(Grid.over(x.shape, x.searches), partial(_store, [x]), x)[0]


def new_filling(x: Deferred, size: Size) -> NativeArray:
    """The first elements of a vector, likewise."""

    def sink(kernel: Kernel) -> list[NativeArray]:
        out = device.allocate(size, x.dtype)
        kernel.store(out, kernel.value(x, kernel.at))
        return [out]

    return run_now(Grid.over(x.shape).up_to(size), sink, x)[0]


def compute(arrays: Iterable[Deferred]) -> None:
    """Store these arrays, with a kernel for each shape."""
    by_grid: dict[Grid, list[Deferred]] = {}
    wanted = {id(x): x for x in arrays if x.element is not None}.values()
    for x in wanted:
        by_grid.setdefault(Grid.over(x.shape, x.searches), []).append(x)
    _run_awaited(wanted)
    for grid, left in by_grid.items():
        while left:
            for stored in run_now(grid, partial(_store, left)):
                left.pop(0).settle(stored)


def computed(x: Deferred) -> NativeArray:
    if x.element is not None:
        compute([x])
    return x.stored


def _store(arrays: Sequence[Deferred], kernel: Kernel) -> list[NativeArray]:
    """As many of the arrays as fit the kernel."""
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
    """An array whose `element` reads `aligned` operands at its coordinates, `moved` elsewhere."""
    if 0 in shape:
        return Deferred.of(device.allocate(shape, dtype))
    statements, awaits, operands = 0, _NONE, [x for x in aligned if type(x) is Deferred]
    for x in operands:
        statements |= x.statements
    for x in moved:  # what is read at other coordinates shares no statement with the rest
        statements |= fresh_statements(x.cost)
    operands += moved
    if statements.bit_count() > _MOST_STATEMENTS:
        compute([max(operands, key=lambda x: x.cost)])
        return derived(shape, dtype, element, aligned, moved, searches)
    for x in operands:
        searches |= x.searches
        awaits = awaits | x.awaits if awaits else x.awaits
    made = Deferred(shape, dtype, element, statements, awaits, searches)
    for x in aligned:
        if type(x) is Deferred and x.extent is not None and x.shape == shape:
            made.extent = x.extent
    return made
