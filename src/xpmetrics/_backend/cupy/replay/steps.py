"""What a recorded call does on the device. A step holds no array, and never changes.

Arrays are known by their slot: the inputs come first, and then each that a step makes.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import cupy
import numpy as np

from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.tree import Kept


class ReplayState:
    """The state of one replay. Each has its own, so that threads and streams share nothing."""

    def __init__(self, inputs: list[NativeArray]) -> None:
        self.arrays = inputs.copy()
        self.addresses = [x.data.ptr for x in inputs]
        self.sizes: list[int] = []  # those that the data has decided so far

    def add(self, array: NativeArray) -> None:
        self.arrays.append(array)
        self.addresses.append(array.data.ptr)


class SlotView(NamedTuple):
    """The array in a slot, or, with a `layout`, another view of its memory."""

    slot: int
    offset: int = 0  # in bytes
    layout: tuple[Any, ...] | None = None  # the shape, the type and the strides

    def of(self, run: ReplayState) -> NativeArray:
        array = run.arrays[self.slot]
        if self.layout is None:
            return array
        shape, dtype, strides = self.layout
        return cupy.ndarray(shape, dtype, array.data + self.offset, strides)


def filled(template: Any, run: ReplayState) -> Any:
    """A new copy of nested tuples, lists and dicts, with this run's array for each `SlotView`."""
    kind = type(template)
    if kind is SlotView:
        return template.of(run)
    if kind is dict:
        return {key: filled(part, run) for key, part in template.items()}
    if kind is list or kind is tuple:
        return kind([filled(part, run) for part in template])
    if isinstance(template, tuple):
        return tuple.__new__(kind, [filled(part, run) for part in template])  # a named tuple
    return Kept(filled(template.tree, run)) if kind is Kept else template


@dataclass(frozen=True)
class Allocate:
    """A step that makes a new array in the next slot."""

    shape: tuple[int, ...] | int  # a number is the place of its length in `ReplayState.sizes`
    dtype: Any
    is_zeroed: bool

    def __call__(self, run: ReplayState) -> None:
        shape = run.sizes[self.shape] if isinstance(self.shape, int) else self.shape
        run.add((cupy.zeros if self.is_zeroed else cupy.ndarray)(shape, self.dtype))


@dataclass(frozen=True)
class Upload:
    """A step that sends a table which follows from the options to the device.

    It is sent at each replay, as that may run on another stream.
    """

    content: bytes
    shape: tuple[int, ...]
    dtype: Any

    def __call__(self, run: ReplayState) -> None:
        run.add(cupy.asarray(np.ndarray(self.shape, self.dtype, self.content)))


@dataclass(frozen=True)
class Launch:
    """A step that launches a generated kernel."""

    kernel: Any
    blocks: int
    threads: int
    shared_bytes: int
    # The numbers, with None in the place of each pointer and size.
    arguments: tuple[Any, ...] = field(compare=False)
    bits: bytes  # of those numbers, by which launches are compared, since NaN equals nothing
    pointers: tuple[tuple[int, int, int], ...]  # the place, the slot and the offset of each
    sizes: tuple[tuple[int, int], ...]  # the place of each, and its place in `ReplayState.sizes`

    def __call__(self, run: ReplayState) -> None:
        arguments, addresses = list(self.arguments), run.addresses
        # CuPy passes a Python integer as 64 bits, which is what a pointer or a size takes.
        for place, slot, offset in self.pointers:
            arguments[place] = addresses[slot] + offset
        for place, size in self.sizes:
            arguments[place] = run.sizes[size]
        self.kernel((self.blocks,), (self.threads,), tuple(arguments), shared_mem=self.shared_bytes)


@dataclass(frozen=True)
class Call:
    """One of CuPy's own functions. It gives a new array, or None if it works in place."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def __call__(self, run: ReplayState) -> None:
        made = self.function(*filled(self.arguments, run), **filled(self.keywords, run))
        if made is not None:
            run.add(made)


@dataclass(frozen=True)
class Release:
    """A step that drops arrays where the call freed them, so a replay holds no more memory."""

    slots: tuple[int, ...]

    def __call__(self, run: ReplayState) -> None:
        for slot in self.slots:
            run.arrays[slot] = None


class Read(NamedTuple):
    """A wait for a few integers. The first are sizes, for which any value will do.

    The others, such as the flags of bad input, chose what the call did next. So the steps that
    follow hold only if those come out as they did then.
    """

    view: SlotView
    size_count: int
    outcome: Hashable

    def found(self, run: ReplayState) -> Hashable:
        """Wait for the integers, add the sizes to `run`, and return the others."""
        values = self.view.of(run).get().ravel().tolist()
        run.sizes += values[: self.size_count]
        return tuple(values[self.size_count :])


Step: TypeAlias = Allocate | Upload | Launch | Call | Release | Read


class Recording(NamedTuple):
    """All that one call did on the device, and the warnings that it gave."""

    steps: tuple[Step, ...]
    result: Any  # with a `SlotView` for each array
    warnings: tuple[tuple[str, type[Warning]], ...]
