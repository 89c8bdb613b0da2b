"""The source and the arguments of one launch, as sinks put them together.

A sink is a function that adds the lines which write some results. Sizes, strides and numbers are
arguments, so that one compiled kernel serves them all.
"""

import math
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import cupy
import numpy as np

from xpmetrics._backend.cupy.fusion.c_code import Coordinates, DType, Shape, c_type, is_half
from xpmetrics._backend.cupy.fusion.grid import ThreadGrid
from xpmetrics._backend.cupy.fusion.template import (
    BLOCK,
    KernelLines,
    SequentialAccess,
    compiled,
    source_of,
)
from xpmetrics._backend.cupy.replay import device
from xpmetrics._backend.cupy.replay.recorder import RecordedSize
from xpmetrics._backend.standard import NativeArray

# A loop's counter may step past the end by as much as there are threads. The margin also keeps the
# doubling step of a search for a tie's end from reaching 2**31.
_MOST_FOR_32_BITS = (1 << 31) - (1 << 21)
_SHARED_CELLS = 12 * 1024  # of 4 bytes, which is what a block may have on any card


# A function that gives the C code for the element of an array at some coordinates.
Element: TypeAlias = Callable[["Kernel", Coordinates], str]


class KernelOperand(Protocol):
    """What a kernel needs of a `Deferred` array in order to read its elements."""

    shape: Shape
    ndim: int
    size: int
    dtype: DType
    element: Element | None  # None if the array is stored
    stored: NativeArray


def _as_argument(size: int | RecordedSize) -> Any:
    return size if isinstance(size, RecordedSize) else np.int64(size)


class Kernel:
    """A kernel that is being written. Methods that give a string give a C name or expression.

    Sinks add lines to its loop's `body`, and around it. In the loop, `i` walks the grid's axis, and
    `at` names all the coordinates.
    """

    def __init__(self, grid: ThreadGrid) -> None:
        self.grid = grid
        self._lines = KernelLines()
        self.body = self._lines.body
        self.after_pack = self._lines.after_pack
        self.after = self._lines.after
        self.arguments: list[Any] = []
        # A sink sets this if neighbouring lanes must take neighbouring elements, and not packs.
        self.keeps_lanes_in_order = False
        self._values: dict[tuple[int, Coordinates], tuple[str, KernelOperand]] = {}
        self._in_loop = {"i"}  # the names whose values change from one turn of the loop to the next
        self._name_count = 0
        self._shared_cells = 0
        self._largest_index = max(grid.threads, math.prod(grid.shape))
        self.at = self._coordinates()

    def _coordinates(self) -> Coordinates:
        """Return the C name of each coordinate: `i` on the grid's axis, the others from `row`."""
        shape, axis = self.grid.shape, self.grid.axis
        others = [place for place, size in enumerate(shape) if size > 1 and place != axis]
        names, rest = {axis: "i"}, "row"
        for place in reversed(others[1:]):
            size = self.index(shape[place])
            names[place], rest = self.let(f"{rest} % {size}"), self.let(f"{rest} / {size}")
        names |= dict.fromkeys(others[:1], rest)
        return tuple(names.get(place, "0") for place in range(len(shape)))

    # Arguments

    def scalar(self, value: np.generic) -> str:
        """Pass a number as an argument."""
        bits = value.view(np.uint16) if is_half(value.dtype) else value
        return self._parameter(c_type(value.dtype), bits)

    def index(self, value: int | RecordedSize) -> str:
        """Pass a length, place or stride as an argument. They take 32 bits if all of them fit."""
        if not isinstance(
            value, RecordedSize
        ):  # a count is at most the length of its padded vector
            self.make_room_for(abs(value))
        return "(Index)" + self._parameter("i64", _as_argument(value))

    def make_room_for(self, index: int) -> None:
        """Make sure that the kernel's type `Index` can hold this value."""
        self._largest_index = max(self._largest_index, index)

    def pointer(self, array: NativeArray, writes: bool = False) -> str:
        """Pass a CuPy array as an argument."""
        self.make_room_for(array.size)
        qualifier = "" if writes else "const "
        return self._parameter(f"{qualifier}{c_type(array.dtype)}* __restrict__", array)

    def _parameter(self, kind: str, argument: Any) -> str:
        name = f"a{len(self.arguments)}"
        self._lines.parameters.append(f"{kind} {name}")
        self.arguments.append(argument)
        return name

    # Memory

    def _address(self, array: NativeArray, at: Coordinates, writes: bool) -> tuple[str, list[str]]:
        """Split the address of `array[at]` in two, so that the loop repeats little arithmetic.

        It returns a pointer that includes the coordinates which stay the same, and a term for each
        one that changes in the loop.
        """
        fixed, moving, reach = [self.pointer(array, writes)], [], 0
        for name, size, stride in zip(at, array.shape, array.strides, strict=False):
            # An array as long as an extent may have any length, which must not show in the code.
            is_sized = name == "i" and self.grid.extent is not None
            if name == "0" or not (is_sized or (size > 1 and stride)):
                continue
            step = 1 if is_sized and size < 2 else stride // array.itemsize
            reach += size * abs(step)
            if name not in self._in_loop:
                fixed.append(f"{name} * {self.index(step)}")
            else:
                moving.append(name if step == 1 else f"{name} * {self.index(step)}")
        self.make_room_for(reach)
        return " + ".join(fixed), moving

    def cell(self, array: NativeArray, at: Coordinates, writes: bool = False) -> str:
        """An element of a CuPy array, whatever its strides."""
        start, steps = self._address(array, at, writes)
        return f"({start})[{' + '.join(steps) or 0}]"

    def _stream(self, array: NativeArray, start: str, value: str) -> SequentialAccess:
        pointer = self.let(start, kind="auto")
        return SequentialAccess(c_type(array.dtype), array.itemsize, pointer, value)

    def _load(self, array: NativeArray, at: Coordinates) -> str:
        """Read `array[at]` into a name. If the loop reads it in order, it may do so in packs."""
        start, steps = self._address(array, at, writes=False)
        if steps != ["i"]:
            return self.let(f"({start})[{' + '.join(steps) or 0}]", at, c_type(array.dtype))
        name = self._name()
        self._in_loop.add(name)
        self._lines.loads.append(self._stream(array, start, name))
        return name

    def store(self, array: NativeArray, value: str) -> None:
        """Write an element at the loop's coordinates."""
        start, steps = self._address(array, self.at, writes=True)
        if steps == ["i"]:
            self._lines.stores.append(self._stream(array, start, value))
        else:
            self.body.append(f"if (live) ({start})[{' + '.join(steps) or 0}] = {value};")

    def store_for_part(self, array: NativeArray, value: str) -> None:
        """After the loop, write the part's result in a new array of the grid's `partial_shape`."""
        at = ["part" if name == "i" else name for name in self.at]
        steps = [
            f" + {name} * {self.index(stride // array.itemsize)}"
            for name, stride in zip(at, array.strides, strict=True)
            if name != "0"
        ]
        self.after.append(
            f"if (!lane) *({self.pointer(array, writes=True)}{''.join(steps)}) = {value};"
        )

    def histogram(self, totals: str, size: int) -> str | None:
        """Counts in shared memory that each block adds to `totals`, or None if there is no room."""
        if self._shared_cells + size > _SHARED_CELLS:
            return None
        own, width = f"(shared + {self.index(self._shared_cells)})", self.index(size)
        self._shared_cells += size
        self._lines.block_start.append(f"clear_histogram({own}, {width});")
        self._lines.block_end.append(f"add_histogram({own}, {width}, {totals});")
        return own

    # Values

    def let(self, code: str, at: Coordinates = (), kind: str = "Index") -> str:
        """Name a value. It is computed ahead of the loop, unless `at` changes in there."""
        name = self._name()
        if self._in_loop.isdisjoint(at):
            self._lines.before.append(f"const {kind} {name} = {code};")
        else:
            self._in_loop.add(name)
            self.body.append(f"const {kind} {name} = {code};")
        return name

    def variable(self, kind: str, initial: str) -> str:
        """Declare a variable that keeps its value from one turn of the loop to the next."""
        name = self._name()
        self._lines.before.append(f"{kind} {name} = {initial};")
        return name

    def _name(self) -> str:
        self._name_count += 1
        return f"v{self._name_count}"

    def value(self, x: KernelOperand | np.generic, at: Coordinates) -> str:
        """The name of the element at coordinates that `x` broadcasts to."""
        if isinstance(x, np.generic):
            return self.scalar(x)
        at = ("0",) * x.ndim if x.size == 1 else at[len(at) - x.ndim :]
        if x.size > 1 and 1 in x.shape:
            at = tuple("0" if size == 1 else name for name, size in zip(at, x.shape, strict=True))
        key = id(x), at
        if key not in self._values:
            self.make_room_for(x.size)
            if x.element is None:
                name = self._load(x.stored, at)
            else:
                name = self.let(x.element(self, at), at, c_type(x.dtype))
            self._values[key] = name, x  # holding `x` keeps another array from reusing its id
        return self._values[key][0]

    def launch(self) -> None:
        """On the current device and stream. It does not wait."""
        grid = self.grid
        source = source_of(self._lines, grid, may_pack=not self.keeps_lanes_in_order)
        index_type = "int" if self._largest_index <= _MOST_FOR_32_BITS else "long long"
        kernel = compiled(source, index_type, cupy.cuda.runtime.getDevice())
        length, span = (grid.length, grid.span) if grid.extent is None else (grid.extent, 0)
        sizes = map(_as_argument, (grid.threads, grid.rows, length, grid.parts, span))
        blocks, shared_bytes = -(-grid.threads // BLOCK), 4 * self._shared_cells
        device.launch(kernel, blocks, BLOCK, shared_bytes, [*sizes, *self.arguments])
