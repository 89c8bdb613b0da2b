"""From the requests of one call to the steps that repeat it.

Whatever the recorder cannot account for spoils the recording, and that call is then worked out
anew each time. So a new use of CuPy can cost time, but never gives a stale result.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cupy
import numpy as np

from xpmetrics._backend.cupy.replay.steps import (
    Allocate,
    Call,
    Launch,
    Read,
    Recording,
    Release,
    SlotView,
    Step,
    Upload,
)
from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.tree import Kept

# These bound the memory of one recording.
_MOST_STEPS = 4096
_MOST_UPLOADED_BYTES = 1 << 18
_MOST_READ = 64  # integers in one wait; more would be data

_MOST_SMALL_BYTES = 4096  # of an array that shares its allocation with others
_ALIGNMENT = 16  # bytes, for a kernel's widest load
_BYTE = np.dtype(np.uint8)

_CONSTANTS = (type(None), bool, int, float, str, np.generic, np.dtype)


class RecordedSize:
    """A number of rows that the data decides. Kernels take it as an argument, and no shape has it.

    `value` is the number in the call at hand, and only allocations and launches may use it. `place`
    is its index in `ReplayState.sizes`.
    """

    def __init__(self, value: int, place: int) -> None:
        self.value, self.place = value, place


class _Slot(NamedTuple):
    """What the recorder knows of one allocation. Steps refer to it by its `number`."""

    number: int
    owner: "weakref.ref[NativeArray]"  # the array that CuPy gives as the `base` of each view
    address: int
    layout: tuple[Any, ...] | None = None  # None for a part of a block
    is_sized: bool = False  # its length is a `RecordedSize`
    start: int = 0  # for a part of a block, its offset there in bytes


class _OpenBlock(NamedTuple):
    """An allocation that small arrays are still being added to."""

    slot: int
    step: int  # the place of the step that makes it
    size: int  # in bytes


def _layout_of(array: NativeArray) -> tuple[Any, ...]:
    return array.shape, array.dtype, array.strides


def _owner_of(array: NativeArray) -> NativeArray:
    return array if array.base is None else array.base


class Recorder:
    """It turns the requests of one call into steps.

    It refers to arrays only weakly, so that they are freed as early as they would be without it.
    """

    def __init__(self, inputs: Sequence[NativeArray]) -> None:
        """No input may be a view, as views are known by their `base`."""
        self.is_spoilt = False
        self.warnings: list[tuple[str, type[Warning]]] = []
        self.size_count = 0
        self._steps: list[Step] = []
        self._slots: dict[int, _Slot] = {}  # by the id of their owner
        self._slot_count = 0
        self._freed: list[int] = []  # slots, since the last step
        self._uploaded = 0
        self._block: _OpenBlock | None = None
        for array in inputs:
            self._add(array)

    def allocated(self, array: NativeArray, length: RecordedSize | None, is_zeroed: bool) -> None:
        if length is None and not is_zeroed and array.nbytes <= _MOST_SMALL_BYTES:
            self._add_to_block(array)
            return
        self._add(array, is_sized=length is not None)
        shape = array.shape if length is None else length.place
        self._append(Allocate(shape, array.dtype, is_zeroed))

    def uploaded(self, host: NativeArray, array: NativeArray) -> None:
        self._uploaded += host.nbytes
        self.is_spoilt |= self._uploaded > _MOST_UPLOADED_BYTES
        if not self.is_spoilt:
            self._add(array)
            self._append(Upload(host.tobytes(), host.shape, host.dtype))

    def launched(
        self, kernel: Any, blocks: int, threads: int, shared_bytes: int, arguments: Sequence[Any]
    ) -> None:
        numbers, pointers, sizes = [], [], []
        for place, argument in enumerate(arguments):
            numbers.append(argument if isinstance(argument, np.generic) else None)
            if isinstance(argument, RecordedSize):
                sizes.append((place, argument.place))
            elif isinstance(argument, cupy.ndarray):
                view = self._view_of(argument)
                pointers.append((place, view.slot, view.offset))
        bits = b"".join(number.tobytes() for number in numbers if number is not None)
        listed = tuple(numbers), bits, tuple(pointers), tuple(sizes)
        self._append(Launch(kernel, blocks, threads, shared_bytes, *listed))

    def called(
        self, function: Callable[..., Any], arguments: Any, keywords: Any, made: NativeArray | None
    ) -> None:
        """Note a call of CuPy. What it `made` has a fixed shape, or that of the first argument."""
        if made is not None and self._slot_of(made) is not None:
            return  # a view, which took no work
        first = self._slot_of(arguments[0]) if isinstance(arguments[0], cupy.ndarray) else None
        step = Call(function, self._template(arguments), self._template(keywords))
        if made is not None:
            self._add(made, is_sized=first is not None and first.is_sized)
        self._append(step)

    def read(self, array: NativeArray, values: NativeArray, size_count: int) -> None:
        # A float would hardly come again, and nothing of the data may stay in a recording.
        self.is_spoilt |= values.size > _MOST_READ or values.dtype.kind not in "biu"
        if not self.is_spoilt:
            outcome = tuple(values.ravel().tolist()[size_count:])
            self._append(Read(self._view_of(array), size_count, outcome))
            self.size_count += size_count

    def finish(self, result: Any) -> Recording | None:
        """Return the recording of the call that gave `result`, or None if it cannot be replayed."""
        template = self._template(result)
        if self.is_spoilt:
            return None
        return Recording(tuple(self._steps), template, tuple(self.warnings))

    def _append(self, step: Step) -> None:
        """Add a step, after one that releases the arrays that were freed since the last."""
        if count := len(self._freed):
            self._steps.append(Release(tuple(sorted(self._freed[:count]))))
            del self._freed[:count]  # the garbage collector may have added more meanwhile
        self._steps.append(step)
        self.is_spoilt |= len(self._steps) > _MOST_STEPS

    def _add(self, array: NativeArray, is_sized: bool = False) -> None:
        """Give a new array the next slot, and watch for it to be freed."""
        owner, number, freed = _owner_of(array), self._slot_count, self._freed
        watched = weakref.ref(owner, lambda _: freed.append(number))
        self._slots[id(owner)] = _Slot(number, watched, array.data.ptr, _layout_of(array), is_sized)
        self._slot_count += 1

    def _add_to_block(self, array: NativeArray) -> None:
        """Small arrays that are made in a row share one allocation, which a replay keeps.

        In this call they lie apart. In a replay each is a view of the block's slot.
        """
        if self._block is None or self._block.step != len(self._steps) - 1:
            self._append(Allocate((0,), _BYTE, is_zeroed=False))
            self._block = _OpenBlock(self._slot_count, step=len(self._steps) - 1, size=0)
            self._slot_count += 1
        slot, step, start = self._block
        self._slots[id(array)] = _Slot(slot, weakref.ref(array), array.data.ptr, start=start)
        size = start + (array.nbytes // _ALIGNMENT + 1) * _ALIGNMENT
        self._block = _OpenBlock(slot, step, size)
        self._steps[step] = Allocate((size,), _BYTE, is_zeroed=False)

    def _slot_of(self, array: NativeArray) -> _Slot | None:
        owner = _owner_of(array)
        slot = self._slots.get(id(owner))
        return slot if slot is not None and slot.owner() is owner else None

    def _view_of(self, array: NativeArray) -> SlotView:
        """Describe an array by its slot. An array from anywhere else spoils the recording."""
        slot = self._slot_of(array)
        if slot is None:
            self.is_spoilt = True
            return SlotView(0)
        offset, layout = slot.start + array.data.ptr - slot.address, _layout_of(array)
        if not offset and layout == slot.layout:
            return SlotView(slot.number)
        self.is_spoilt |= slot.is_sized  # the view's shape would be that of this call's data
        return SlotView(slot.number, offset, layout)

    def _template(self, tree: Any) -> Any:
        """Return `tree` with a `SlotView` for each array. `steps.filled` is the inverse."""
        if isinstance(tree, cupy.ndarray):
            return self._view_of(tree)
        if type(tree) is dict:
            return {key: self._template(part) for key, part in tree.items()}
        if isinstance(tree, tuple | list):
            parts = [self._template(part) for part in tree]
            return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)
        if isinstance(tree, Kept):
            return Kept(self._template(tree.tree))
        self.is_spoilt |= not isinstance(tree, _CONSTANTS)
        return tree
