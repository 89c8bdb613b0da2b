"""What the GPU benchmarks share: inputs on the device, and a process for each library."""

import gc
import multiprocessing
import os
import sys
import traceback
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any, NamedTuple

import cuda_stand_in
from benchmarks.trials import SEPARATION, Trials

STAND_IN = "XPMETRICS_STAND_IN"  # the environment variable by which `gpu.sh` asks for it


class Failure(NamedTuple):
    reason: str
    is_a_limit: bool  # of the machine, and so no fault of the library


class NoDeviceError(Exception):
    """A library is installed without its CUDA support."""


def install_stand_in_if_asked() -> None:
    if os.environ.get(STAND_IN):
        cuda_stand_in.install(pooled=True)


class Processes:
    """A process for each library, as each keeps the memory that it took, and cuML takes CuPy's.

    A process serves one case after another, since starting it takes longer than most cases do.
    """

    def __init__(self) -> None:
        self._pools: dict[str, ProcessPoolExecutor] = {}

    def __enter__(self) -> "Processes":
        return self

    def __exit__(self, *_: object) -> None:
        for library in list(self._pools):
            self.end(library)

    def end(self, library: str) -> None:
        if library in self._pools:
            self._pools.pop(library).shutdown()

    def run(self, library: str, work: Callable[..., Any], *arguments: Any) -> Any:
        """The result of the call in that library's process, or a `Failure`."""
        if library not in self._pools:
            spawn = multiprocessing.get_context("spawn")
            self._pools[library] = ProcessPoolExecutor(1, spawn, install_stand_in_if_asked)
        try:
            outcome = self._pools[library].submit(attempt, work, *arguments).result()
        except BrokenProcessPool:
            outcome = Failure("the process died", is_a_limit=False)
        if isinstance(outcome, Failure):
            # After a fault in a kernel, CUDA fails every later call of that process.
            self.end(library)
        return outcome


def attempt(work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        outcome = work(*arguments)
        release_memory()
    except NoDeviceError:
        return Failure("not run: this install has no GPU support", is_a_limit=True)
    except Exception as error:
        if isinstance(error, MemoryError) or "out of memory" in str(error).lower():
            return Failure("out of memory", is_a_limit=True)
        traceback.print_exc()
        return Failure(f"failed with {type(error).__name__}", is_a_limit=False)
    return outcome


def release_memory() -> None:
    """Leave the device to the next case, which may be another process's."""
    gc.collect()
    if cupy := sys.modules.get("cupy"):
        cupy.get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def device_trials(rows: int) -> Trials:
    import cupy

    rng = cupy.random.default_rng(0)
    labels = (rng.random(rows, dtype=cupy.float32) < 0.5).astype(cupy.int8)
    scores = rng.standard_normal(rows, dtype=cupy.float32)
    scores += (labels.astype(cupy.float32) - 0.5) * SEPARATION
    cupy.cuda.runtime.deviceSynchronize()
    return Trials(labels, scores)


def synchronised(call: Callable[[], Any]) -> Callable[[], Any]:
    from cupy.cuda.runtime import deviceSynchronize

    def finished() -> Any:
        value = call()
        deviceSynchronize()
        return value

    return finished
