"""The one kernel template: each thread walks its part of a row, and hands elements to sinks."""

from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import cupy

from xpmetrics._backend.cupy.fusion.grid import MOST_PACKED, WARP, ThreadGrid
from xpmetrics._backend.select import is_out_of_memory

BLOCK = 256  # threads

_PRELUDE = (files(__package__) / "prelude.cuh").read_text(encoding="utf-8")
# A fused multiply-add would round differently from the other backends, and break exact ties.
_OPTIONS = ("--fmad=false",)
# A longer loop has enough loads in flight as it is, and copies of it would be slow to compile.
_SHORT_BODY = 64  # statements
_LEAST_PACKED = 4

_TEMPLATE = """
extern "C" __global__ void __launch_bounds__({block}) fused(
    i64 threads, i64 all_rows, i64 row_length, i64 all_parts, i64 part_length{parameters}) {{
extern __shared__ unsigned shared[];
const Index rows = all_rows, length = row_length, parts = all_parts;
const Index thread = (Index)blockIdx.x * {block} + threadIdx.x;
{block_start}
if (thread < threads) {{
{place}
{before}
{loops}
{after}
}}
{block_end}
}}
"""
_THREADS_PLACE = """const int lane = 0;
const Index part = thread / rows, row = thread - part * rows;"""
_THREADS_LOOP = """#pragma unroll {unroll}
for (Index i = part; i < length; i += parts) {{
const bool live = true;
{body}
{after_pack}
}}"""

# A part past the end is empty. The grid's extent gives no span, as only the launch knows it.
_WARPS_PLACE = """const int lane = thread % 32;
const Index row = thread / 32 / parts, part = thread / 32 - row * parts;
const Index span = part_length ? part_length : (length / parts / {step} + 1) * {step};
Index first = minimum<i64>((i64)part * span, length);
const Index stop = first + minimum(span, length - first);"""
# Lanes past the end repeat the last element and are not `live`, so that a warp stays together.
_WARPS_LOOP = """#pragma unroll {unroll}
for (; first < stop; first += 32) {{
const bool live = first + lane < stop;
const Index i = live ? first + lane : stop - 1;
{body}
{after_pack}
}}"""
# Each lane takes `width` neighbours at a time. The second loop is for the end of a part, and for
# memory that is not aligned. It keeps the order of the first, so that sums round alike.
_PACKED_LOOPS = """const bool live = true;
if ({aligned})
#pragma unroll 1
for (; stop - first >= 32 * {width}; first += 32 * {width}) {{
const Index own = first + lane * {width};
{load_packs}
#pragma unroll
for (int item = 0; item < {width}; item++) {{
const Index i = own + item;
{packed_body}
}}
{store_packs}
{after_pack}
}}
#pragma unroll 1
for (first += lane * {width}; first < stop; first += 32 * {width}) {{
#pragma unroll 1
for (Index i = first; i < minimum(first + {width}, stop); i++) {{
{body}
}}
{after_pack}
}}"""


class KernelError(Exception):
    """A generated kernel does not compile, or is wrong."""


class SequentialAccess(NamedTuple):
    """Memory that the loop goes through in order, and so can load or store in packs."""

    kind: str
    itemsize: int
    pointer: str  # to the start of the row
    value: str  # the name that is loaded or stored


@dataclass
class KernelLines:
    """What sinks add to the template."""

    parameters: list[str] = field(default_factory=list)
    block_start: list[str] = field(default_factory=list)  # for all of a block's threads
    before: list[str] = field(default_factory=list)
    loads: list[SequentialAccess] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    stores: list[SequentialAccess] = field(default_factory=list)
    after_pack: list[str] = field(default_factory=list)  # once in every 16 elements, or oftener
    after: list[str] = field(default_factory=list)
    block_end: list[str] = field(default_factory=list)


def source_of(lines: KernelLines, grid: ThreadGrid, may_pack: bool) -> str:
    """Fill the template in. With `may_pack`, a lane may load and store several elements at once."""
    streams, is_short = lines.loads + lines.stores, len(lines.body) <= _SHORT_BODY
    body = [f"const {x.kind} {x.value} = {x.pointer}[i];" for x in lines.loads] + lines.body
    body += [f"if (live) {x.pointer}[i] = {x.value};" for x in lines.stores]
    common = {"body": "\n".join(body), "after_pack": "\n".join(lines.after_pack)}
    step = WARP  # the elements of one turn of a warp's loop, or a multiple of them
    if grid.by_warp and may_pack and is_short and streams:
        loops, step = _PACKED_LOOPS.format(**_packed_lines(lines), **common), WARP * MOST_PACKED
    else:
        loop = _WARPS_LOOP if grid.by_warp else _THREADS_LOOP
        loops = loop.format(unroll=4 if is_short and streams else 1, **common)
    named = ("block_start", "before", "after", "block_end")
    return _TEMPLATE.format(
        block=BLOCK,
        parameters="".join(f", {parameter}" for parameter in lines.parameters),
        place=_WARPS_PLACE.format(step=step) if grid.by_warp else _THREADS_PLACE,
        loops=loops,
        **{name: "\n".join(getattr(lines, name)) for name in named},
    )


def _packed_lines(lines: KernelLines) -> dict[str, Any]:
    """Return the fields of `_PACKED_LOOPS`. A pack has 16 bytes of the widest type, or more."""
    streams = lines.loads + lines.stores
    width = max(MOST_PACKED // max(x.itemsize for x in streams), _LEAST_PACKED)

    def pack(x: SequentialAccess) -> str:
        return f"Pack<{x.kind}, {width}>"

    loads = [
        f"const auto {x.value}s = *(const {pack(x)}*)({x.pointer} + own);" for x in lines.loads
    ]
    body = [f"const {x.kind} {x.value} = {x.value}s.items[item];" for x in lines.loads]
    body += [*lines.body, *(f"{x.pointer}s.items[item] = {x.value};" for x in lines.stores)]
    return {
        "width": width,
        "aligned": " && ".join(f"starts_pack<{width}>({x.pointer} + first)" for x in streams),
        "load_packs": "\n".join(loads + [f"{pack(x)} {x.pointer}s;" for x in lines.stores]),
        "packed_body": "\n".join(body),
        "store_packs": "\n".join(
            f"*({pack(x)}*)({x.pointer} + own) = {x.pointer}s;" for x in lines.stores
        ),
    }


@cache  # CuPy keeps every module that it has loaded, so a bound here would free nothing
def compiled(source: str, index_type: str, device: int) -> Any:
    """Return the kernel compiled with the prelude. `device` is only part of the cache's key."""
    text = f"typedef {index_type} Index;\n{_PRELUDE}{source}"
    kernel = cupy.RawKernel(text, "fused", options=_OPTIONS)
    try:
        kernel.compile()
    except Exception as error:  # NVRTC, the driver and a search for headers each have their own
        if is_out_of_memory(error):  # which says nothing against the kernel
            raise MemoryError(f"the GPU has no room to load a kernel ({error})") from error
        raise KernelError(
            f"a kernel failed to compile ({type(error).__name__}: {error})"
        ) from error
    return kernel
