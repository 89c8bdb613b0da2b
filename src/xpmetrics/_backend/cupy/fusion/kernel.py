"""The one kernel template: each thread walks its part of a row, and hands elements to sinks.

Sizes, strides and numbers are arguments, so that one compiled kernel serves them all.
"""

from functools import cache
from importlib.resources import files
from typing import Any

import cupy
import numpy as np

from xpmetrics._backend.cupy.fusion.c_code import c_type, is_half
from xpmetrics._backend.cupy.fusion.deferred import Coordinates, Deferred
from xpmetrics._backend.cupy.fusion.grid import Grid
from xpmetrics._backend.tree import Array

_BLOCK = 256
_SHORT_BODY = 48  # statements; a longer loop has enough loads in flight without unrolling
_PRELUDE = (files(__package__) / "prelude.cuh").read_text(encoding="utf-8")
# A fused multiply-add would round differently from the other backends, and break exact ties.
_OPTIONS = ("--fmad=false",)

_TEMPLATE = """
extern "C" __global__ void __launch_bounds__({block}) fused(
    i64 threads, i64 rows, i64 length, i64 parts, i64 span, {parameters}) {{
const i64 thread = (i64)blockIdx.x * {block} + threadIdx.x;
if (thread >= threads) return;
{place}
{before}
#pragma unroll {unroll}
{loop}
{body}
}}
{after}
}}
"""
# Lanes past the end repeat the last element and are not `live`, so that a warp stays together.
_BY_WARP = {
    "place": """const int lane = thread % 32;
const i64 row = thread / 32 / parts, part = thread / 32 - row * parts;
const i64 stop = minimum((part + 1) * span, length);""",
    "loop": """for (i64 first = part * span; first < stop; first += 32) {
const bool live = first + lane < stop;
const i64 i = live ? first + lane : stop - 1;""",
}
_BY_THREAD = {
    "place": """const int lane = 0;
const bool live = true;
const i64 part = thread / rows, row = thread - part * rows;""",
    "loop": "for (i64 i = part; i < length; i += parts) {",
}


class KernelError(Exception):
    """A generated kernel does not compile, or is wrong."""


class Kernel:
    """The source and the arguments of one launch. Sinks add lines around and within its loop."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.before: list[str] = []
        self.body: list[str] = []
        self.after: list[str] = []
        self.arguments: list[Any] = []
        self._parameters: list[str] = []
        self._values: dict[tuple[int, Coordinates], tuple[str, Deferred]] = {}
        self._in_loop = {"i"}
        self._names = 0
        self.at = self._coordinates()
        self.at_part = tuple("part" if name == "i" else name for name in self.at)

    def _coordinates(self) -> Coordinates:
        shape, axis = self.grid[:2]
        others = [place for place, size in enumerate(shape) if size > 1 and place != axis]
        names, rest = {axis: "i"}, "row"
        for place in reversed(others[1:]):
            size = self.scalar(shape[place])
            names[place], rest = self.let(f"{rest} % {size}"), self.let(f"{rest} / {size}")
        names |= dict.fromkeys(others[:1], rest)
        return tuple(names.get(place, "0") for place in range(len(shape)))

    def scalar(self, value: int | np.generic) -> str:
        typed = np.int64(value) if isinstance(value, int) else value
        return self._parameter(
            c_type(typed.dtype), typed.view(np.uint16) if is_half(typed.dtype) else typed
        )

    def pointer(self, array: Array, writes: bool = False) -> str:
        qualifier = "" if writes else "const "
        return self._parameter(f"{qualifier}{c_type(array.dtype)}* __restrict__", array)

    def _parameter(self, kind: str, argument: Any) -> str:
        name = f"a{len(self.arguments)}"
        self._parameters.append(f"{kind} {name}")
        self.arguments.append(argument)
        return name

    def cell(self, array: Array, at: Coordinates, writes: bool = False) -> str:
        """An element of a CuPy array, whatever its strides."""
        steps = [
            name
            if stride == array.itemsize
            else f"{name} * {self.scalar(stride // array.itemsize)}"
            for name, size, stride in zip(at, array.shape, array.strides, strict=False)
            if size > 1 and stride and name != "0"
        ]
        return f"{self.pointer(array, writes)}[{' + '.join(steps) or 0}]"

    def let(self, code: str, at: Coordinates = (), kind: str = "i64") -> str:
        """Name a value. It is computed ahead of the loop, unless `at` changes in there."""
        name = self._name()
        if self._in_loop.isdisjoint(at):
            self.before.append(f"const {kind} {name} = {code};")
        else:
            self._in_loop.add(name)
            self.body.append(f"const {kind} {name} = {code};")
        return name

    def variable(self, kind: str, initial: str) -> str:
        """One that lasts through the loop."""
        name = self._name()
        self.before.append(f"{kind} {name} = {initial};")
        return name

    def _name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def value(self, x: Deferred | np.generic, at: Coordinates) -> str:
        """The name of the element at coordinates that `x` broadcasts to."""
        if not isinstance(x, Deferred):
            return self.scalar(x)
        at = ("0",) * x.ndim if x.size == 1 else at[len(at) - x.ndim :]
        if x.size > 1 and 1 in x.shape:
            at = tuple("0" if size == 1 else name for name, size in zip(at, x.shape, strict=True))
        key = id(x), at
        if key not in self._values:
            code = self.cell(x.stored, at) if x.element is None else x.element(self, at)
            self._values[key] = self.let(code, at, c_type(x.dtype)), x  # which keeps its id taken
        return self._values[key][0]

    def launch(self) -> None:
        """On the current device and stream. It does not wait."""
        grid = self.grid
        source = _TEMPLATE.format(
            block=_BLOCK,
            parameters=", ".join(self._parameters),
            before="\n".join(self.before),
            unroll=4 if len(self.body) <= _SHORT_BODY else 1,
            body="\n".join(self.body),
            after="\n".join(self.after),
            **(_BY_WARP if grid.by_warp else _BY_THREAD),
        )
        sizes = map(np.int64, (grid.threads, grid.rows, grid.length, grid.parts, grid.span))
        kernel = _compiled(source, cupy.cuda.runtime.getDevice())
        kernel((-(-grid.threads // _BLOCK),), (_BLOCK,), (*sizes, *self.arguments))


@cache  # CuPy keeps every module that it has loaded, so a bound here would free nothing
def _compiled(source: str, device: int) -> Any:
    kernel = cupy.RawKernel(_PRELUDE + source, "fused", options=_OPTIONS)
    try:
        kernel.compile()
    except MemoryError:
        raise
    except Exception as error:  # NVRTC, the driver and a search for headers each have their own
        raise KernelError(
            f"a kernel failed to compile ({type(error).__name__}: {error})"
        ) from error
    return kernel
