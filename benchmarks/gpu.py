"""Every kind of metric on one NVIDIA GPU, beside a bare `cupy.sort`, torchmetrics and cuML.

    PYTHONPATH=src python -m benchmarks.gpu [--scale 0.01] [--all] [--no-peers]

`benchmarks/gpu.sh` runs this before the tests. The most telling tables come first.
"""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import xpmetrics as xm
from benchmarks import contestants, gpu_everyday
from benchmarks.gpu_harness import (
    Failure,
    NoDeviceError,
    Processes,
    device_trials,
    install_stand_in_if_asked,
    synchronised,
)
from benchmarks.harness import (
    EXACT,
    FLOAT32,
    NOT_MEASURED,
    Settings,
    Table,
    Timed,
    at_least,
    at_most,
    checked,
    correctness,
    duration,
    is_installed,
    is_right,
    number,
    print_header,
    print_summary,
    ratio,
    relative_error,
    timed,
)
from benchmarks.reference import exact_values
from benchmarks.trials import Trials

NO_GPU = 2


class Contestant(NamedTuple):
    call: Callable[[], Any]  # returns once the device has finished
    peak_bytes: Callable[[], int | None]


class Aims(NamedTuple):
    """For the AUC of CuPy arrays on an H100."""

    sorts: float | None = None
    times_torchmetrics: float | None = None
    seconds: float | None = None


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the sizes")
    parser.add_argument("--all", action="store_true", help="also the unfused route and cuML")
    parser.add_argument("--no-peers", action="store_true", help="time only ours and the sort")
    parser.add_argument("--check", action="store_true", help="only say whether a GPU works")
    arguments = parser.parse_args()
    if not arguments.scale > 0:
        parser.error("--scale must be above 0")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    install_stand_in_if_asked()
    try:
        device = describe_device()
    except RuntimeError as error:
        print(f"No working GPU, so nothing was run. {error}", file=sys.stderr)
        return NO_GPU
    if arguments.check:
        print(device)
        return 0

    settings = Settings(arguments.scale, not arguments.no_peers, arguments.all)
    print_header(settings.scale)
    print(f"\n{device}")
    with Processes() as processes:
        aims = Aims(sorts=1.5, times_torchmetrics=3)
        compare(processes, settings, settings.scaled(100_000_000), aims)
        gpu_everyday.run(processes, settings)
        compare(processes, settings, settings.scaled(1_000_000_000), Aims(seconds=0.1))
    return print_summary()


def describe_device() -> str:
    cupy = xm.select_backend("cupy")
    runtime = cupy.cuda.runtime
    properties = runtime.getDeviceProperties(runtime.getDevice())
    major, minor = divmod(runtime.runtimeGetVersion() // 10, 100)
    return (
        f"{properties['name'].decode()}, {properties['totalGlobalMem'] / 2**30:.0f} GiB, "
        f"CUDA {major}.{minor}, CuPy {cupy.__version__}."
    )


class Library(NamedTuple):
    name: str
    process: str
    set_up: Callable[[str, Trials], Contestant]
    tolerance: float | None = None  # that ours must meet; None for a peer
    metrics: tuple[str, ...] = ("AUC", "AP", "EER")


def libraries(settings: Settings) -> Iterator[Library]:
    """JAX is last, as it keeps its memory until its process ends."""
    yield Library("xpmetrics, CuPy", "cupy", on_cupy, EXACT)
    if settings.has_peer("torchmetrics"):
        yield Library("torchmetrics", "torch", with_torchmetrics)
    if is_installed("torch"):
        yield Library("xpmetrics, PyTorch", "torch", on_tensors, EXACT)
    if settings.all_peers:
        yield Library("xpmetrics, CuPy unfused", "unfused", on_cupy_unfused, EXACT)
    if settings.all_peers and settings.has_peer("cuml"):
        yield Library("cuML", "cuml", with_cuml, metrics=("AUC",))
    if is_installed("jax"):
        yield Library("xpmetrics, JAX under `jit`", "jax", on_jax, FLOAT32)


def compare(processes: Processes, settings: Settings, rows: int, aims: Aims) -> None:
    table = Table(
        f"{rows:,} signed float32 scores on the device",
        *("Metric", "Library", "Time", "Sorts", "Extra device bytes a row", "Value"),
        note="Each time follows an untimed call and ends when the device has finished. Sorts is "
        "the time over that of `cupy.sort`. Values are checked against the definitions in plain "
        "CuPy. JAX has x64 off, and its memory is the compiler's own count.",
    )
    expected = processes.run("cupy", reference_values, rows)
    if isinstance(expected, Failure):
        table.row("all", "reference values", *[NOT_MEASURED] * 3, expected.reason)
        expected = {}

    def show(metric: str, library: Library) -> Timed | Failure:
        outcome = processes.run(library.process, measure, library.set_up, metric, rows)
        if isinstance(outcome, Failure):
            if library.tolerance and not outcome.is_a_limit:
                correctness(False)
            table.row(metric, library.name, *[NOT_MEASURED] * 3, outcome.reason)
            return outcome
        found, peak = outcome
        table.row(
            *(metric, library.name, duration(found), number(ratio(found, times.get("sort")))),
            number(None if peak is None else peak / rows),
            judge(found, expected.get(metric), library.tolerance),
        )
        return found

    times: dict[str, Timed] = {}  # of the sort, and of each library's AUC
    if isinstance(floor := show("sort", Library("`cupy.sort`", "cupy", bare_sort)), Timed):
        times["sort"] = floor
    for library in libraries(settings):
        for metric in library.metrics:
            found = show(metric, library)
            if isinstance(found, Failure) and found.is_a_limit:
                break  # the other metrics would meet it too
            if isinstance(found, Timed) and metric == "AUC":
                times[library.name] = found
    processes.end("jax")
    if ours := times.get("xpmetrics, CuPy"):
        lead = at_least(ratio(times.get("torchmetrics"), ours), aims.times_torchmetrics)
        print(
            f"\nAUC on CuPy: {at_most(ours.seconds, aims.seconds)} s, "
            f"{at_most(ratio(ours, times.get('sort')), aims.sorts)} sorts, "
            f"{lead} times torchmetrics."
        )


def judge(found: Timed, expected: float | None, tolerance: float | None) -> str:
    if tolerance:
        return checked(found.value, expected, tolerance)
    if expected is None:
        return NOT_MEASURED
    if is_right(found, expected):
        return "agrees"
    return f"off by {relative_error(found.value, expected):.0e}"


def reference_values(rows: int) -> dict[str, float]:
    import cupy

    labels, scores, _ = device_trials(rows)
    return exact_values(labels, scores, cupy)


def measure(set_up: Callable[..., Contestant], metric: str, rows: int) -> tuple[Timed, int | None]:
    import cupy

    contestant = set_up(metric, device_trials(rows))
    cupy.get_default_memory_pool().free_all_blocks()
    contestant.call()  # compiles the kernels
    seconds, value = timed(contestant.call)
    return Timed(seconds, None if value is None else float(value)), contestant.peak_bytes()


def cupy_peak_bytes(call: Callable[[], Any]) -> int:
    import cupy

    pool = cupy.get_default_memory_pool()
    before = peak = pool.used_bytes()

    def allocate(size: int) -> Any:
        nonlocal peak
        memory = pool.malloc(size)
        peak = max(peak, pool.used_bytes())
        return memory

    with cupy.cuda.using_allocator(allocate):
        call()
    return peak - before


def torch_peak_bytes(call: Callable[[], Any]) -> int:
    """The inputs belong to CuPy, so all that PyTorch allocates is extra."""
    import torch

    torch.cuda.reset_peak_memory_stats()
    call()
    return torch.cuda.max_memory_allocated()


def bare_sort(metric: str, trials: Trials) -> Contestant:
    import cupy

    def sort() -> None:
        cupy.sort(trials.scores)

    return Contestant(synchronised(sort), partial(cupy_peak_bytes, sort))


def on_cupy(metric: str, trials: Trials) -> Contestant:
    call = contestants.xpmetrics(metric, trials)
    return Contestant(synchronised(call), partial(cupy_peak_bytes, call))


def on_cupy_unfused(metric: str, trials: Trials) -> Contestant:
    os.environ["XPMETRICS_FUSE"] = "0"
    return on_cupy(metric, trials)


def on_tensors(metric: str, trials: Trials) -> Contestant:
    import torch

    if not torch.cuda.is_available():
        raise NoDeviceError
    call = contestants.xpmetrics(metric, Trials(*map(torch.from_dlpack, trials[:2])))
    return Contestant(synchronised(call), partial(torch_peak_bytes, call))


def on_jax(metric: str, trials: Trials) -> Contestant:
    import jax

    if jax.default_backend() != "gpu":
        raise NoDeviceError
    arrays = [jax.numpy.from_dlpack(column) for column in (trials.labels, trials.scores)]
    function = jax.jit(lambda *arrays: contestants.xpmetrics(metric, Trials(*arrays))())
    compiled = function.lower(*arrays).compile()
    return Contestant(
        lambda: compiled(*arrays).block_until_ready(),
        lambda: getattr(compiled.memory_analysis(), "temp_size_in_bytes", None),
    )


def with_torchmetrics(metric: str, trials: Trials) -> Contestant:
    import torch

    if not torch.cuda.is_available():
        raise NoDeviceError
    tensors = map(torch.from_dlpack, (trials.labels, trials.scores))
    call = contestants.torchmetrics_on_tensors(metric, *tensors)
    return Contestant(synchronised(call), partial(torch_peak_bytes, call))


def with_cuml(metric: str, trials: Trials) -> Contestant:
    from cuml.metrics import roc_auc_score

    call = partial(roc_auc_score, trials.labels.astype("int32"), trials.scores)
    return Contestant(synchronised(call), lambda: None)  # it allocates outside CuPy's pool


if __name__ == "__main__":
    sys.exit(main())
