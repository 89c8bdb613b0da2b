"""The instructions that the main kernels spend on an element, in an H100's machine code."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import cuda_stand_in
import xpmetrics as xm
from benchmarks.harness import Settings, Table, at_most, in_fresh_process
from cuda_stand_in import machine_code

ROWS = 1 << 14


class Case(NamedTuple):
    metric: Callable[..., Any]
    types: tuple[str, str]  # of the truth and the prediction
    launch: int  # the place of the kernel among those of the call
    loaded: int  # the bytes that it reads of each element
    most: float | None = None  # the targets
    most_float64: float | None = None


CASES = {
    "MSE of float32": Case(xm.mean_squared_error, ("f4", "f4"), 0, 8, most=16),
    "The span of int8 labels": Case(xm.log_loss, ("i1", "f4"), 0, 1),
    "Log loss of float32": Case(xm.log_loss, ("?", "f4"), 0, 5, most_float64=10),
    "Counts of 10 int32 classes": Case(
        partial(xm.f1_score, average="macro", num_classes=10), ("i4", "i4"), 0, 8
    ),
}


def count(case: Case) -> tuple[float, float]:
    """All the instructions for an element, and those in float64."""
    import cupy

    from xpmetrics._backend.cupy.fusion import template
    from xpmetrics._backend.cupy.replay.recordings import recordings

    arrays = [cupy.asarray((np.arange(ROWS) % 2).astype(kind)) for kind in case.types]
    case.metric(*arrays)  # a device's first call also checks the kernels
    template.compiled.cache_clear()
    recordings.clear()
    with machine_code.launched_sources() as sources:
        case.metric(*arrays)
    loop = machine_code.main_loop(sources[case.launch])
    elements = loop.loaded / case.loaded
    return loop.instructions / elements, loop.float64 / elements


def count_all() -> dict[str, tuple[float, float]]:
    cuda_stand_in.install()
    return {name: count(case) for name, case in CASES.items()}


def run(settings: Settings) -> None:
    reason = cuda_stand_in.why_unavailable()
    if reason or not machine_code.disassembler():
        print(f"\nNot run: {reason or 'it needs the package nvidia-cuda-nvdisasm'}.")
        return
    table = Table(
        "Instructions for an element",
        *("Kernel", "All", "In float64"),
        note="Those in one turn of the main loop, as NVRTC compiles it for `sm_90`, over the "
        "elements of that turn. Nothing here ran on a GPU.",
    )
    for name, (total, wide) in in_fresh_process(count_all).items():
        table.row(name, at_most(total, CASES[name].most), at_most(wide, CASES[name].most_float64))
