"""What the GPU benchmarks share: inputs on the device, and a process for each library."""

import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.harness import in_fresh_process
from benchmarks.trials import SEPARATION, Trials


class Failure(NamedTuple):
    reason: str
    is_a_limit: bool  # of the machine, and so no fault of the library


class NoDeviceError(Exception):
    """A library is installed without its CUDA support."""


def isolated(work: Callable[..., Any], *arguments: Any) -> Any:
    """Run in a fresh process: each library keeps the memory it took, and cuML takes over CuPy's."""
    outcome = in_fresh_process(attempt, work, *arguments)
    return outcome or Failure("the process died", is_a_limit=False)


def attempt(work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    except NoDeviceError:
        return Failure("not run: this install has no GPU support", is_a_limit=True)
    except Exception as error:
        if isinstance(error, MemoryError) or "out of memory" in str(error).lower():
            return Failure("out of memory", is_a_limit=True)
        traceback.print_exc()
        return Failure(f"failed with {type(error).__name__}", is_a_limit=False)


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
