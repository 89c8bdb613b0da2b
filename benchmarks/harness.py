"""What every suite shares: timing a call, judging a figure, and printing it as Markdown."""

import gc
import multiprocessing
import os
import platform
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import xpmetrics as xm

NOT_MEASURED = "-"
EXACT = 1e-11
FLOAT32 = 1e-6
TURNS = 10

_SLOW_SECONDS = 1.0
_LEAST_CALLS = 3
_LEAST_SECONDS = 0.05
_LIBRARIES = (
    "numpy jax optax flax dask scikit-learn rapidstats scors torch torchmetrics pandas polars "
    "pytrec-eval-terrier ranx pytorch-metric-learning faiss-cpu scipy lifelines scikit-survival "
    "scoringrules properscoring numba"
)

_verdicts: Counter[str] = Counter()


class Settings(NamedTuple):
    scale: float = 1.0
    peers: bool = True
    all_peers: bool = False

    def scaled(self, size: int, least: int = 2_000) -> int:
        return max(round(size * self.scale), min(size, least))

    def has_peer(self, module: str) -> bool:
        return self.peers and is_installed(module)


def is_installed(module: str) -> bool:
    return find_spec(module) is not None


class Timed(NamedTuple):
    seconds: float
    value: Any


def timed_once(call: Callable[[], Any]) -> Timed:
    start = time.perf_counter()
    value = call()
    return Timed(time.perf_counter() - start, value)


def timed(call: Callable[[], Any], even_if_slow: bool = False) -> Timed:
    """The best of several calls, or the only one if it is slow."""
    best = timed_once(call)
    calls, spent = 1, best.seconds
    while (even_if_slow or best.seconds < _SLOW_SECONDS) and (
        calls < _LEAST_CALLS or spent < _LEAST_SECONDS
    ):
        latest = timed_once(call)
        best = min(best, latest, key=lambda found: found.seconds)
        calls, spent = calls + 1, spent + latest.seconds
    return best


def timed_in_turns(*calls: Callable[[], Any]) -> list[Timed]:
    """The best of each of some quick calls, taken in turns so that all meet the same noise."""
    rounds = [[timed_once(call) for call in calls] for _ in range(TURNS)]
    return [min(each, key=lambda found: found.seconds) for each in zip(*rounds, strict=True)]


def peak_bytes(call: Callable[[], Any]) -> int:
    """The most that Python and NumPy hold during the call, on any thread, beyond its inputs."""
    gc.collect()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def in_fresh_process(work: Callable[..., Any], *arguments: Any) -> Any:
    """The result of the call, or None if it ended its process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(work, *arguments).result()
        except BrokenProcessPool:
            return None


def ratio(slow: Timed | None, fast: Timed | None) -> float | None:
    return None if slow is None or fast is None else slow.seconds / fast.seconds


def number(value: float | None) -> str:
    if value is None:
        return NOT_MEASURED
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(found: Timed | None) -> str:
    if found is None:
        return NOT_MEASURED
    if found.seconds >= 1:
        return f"{number(found.seconds)} s"
    if found.seconds >= 1e-3:
        return f"{number(found.seconds * 1e3)} ms"
    return f"{number(found.seconds * 1e6)} µs"


def verdict(met: bool) -> str:
    _verdicts["met" if met else "missed"] += 1
    return "met" if met else "**missed**"


def at_least(value: float | None, target: float | None) -> str:
    if value is None or target is None:
        return number(value)
    return f"{number(value)} (≥ {target:g}, {verdict(value >= target)})"


def at_most(value: float | None, target: float | None) -> str:
    if value is None or target is None:
        return number(value)
    return f"{number(value)} (≤ {target:g}, {verdict(value <= target)})"


def relative_error(value: Any, expected: Any) -> float:
    value, expected = np.asarray(value, np.float64), np.asarray(expected, np.float64)
    if value.shape != expected.shape:
        return np.inf
    return float(np.max(np.abs(value - expected) / np.where(expected == 0, 1, np.abs(expected))))


def correctness(right: bool, detail: str = "") -> str:
    _verdicts["right" if right else "wrong"] += 1
    return "agrees" if right else f"**WRONG**{detail}"


def checked(value: Any, expected: Any, tolerance: float = EXACT) -> str:
    """Whether a value of ours is right. A wrong one fails the run."""
    if expected is None:
        return "unchecked"
    error = relative_error(value, expected)
    return correctness(error <= tolerance, f" by {error:.0e}")


def is_right(peer: Timed, expected: Any, tolerance: float = FLOAT32) -> bool:
    return expected is None or relative_error(peer.value, expected) <= tolerance


def peer_duration(peer: Timed | None, expected: Any, tolerance: float = FLOAT32) -> str:
    """A peer's time, and its relative error where float32 rounding does not explain it."""
    if peer is None or is_right(peer, expected, tolerance):
        return duration(peer)
    return f"{duration(peer)} (value off by {relative_error(peer.value, expected):.0e})"


class Table:
    """A Markdown table that prints each row as soon as it is known."""

    def __init__(self, title: str, *columns: str, note: str = "") -> None:
        print(f"\n### {title}\n" + (f"\n{note}\n" if note else ""))
        self.row(*columns)
        print("|---" * len(columns) + "|", flush=True)

    def row(self, *cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)


def print_header(scale: float) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    libraries = [f"xpmetrics {xm.__version__}", *_installed_versions()]
    print("# Benchmarks\n")
    print(f"{_processor()}, {cores} cores, {platform.system()}.")
    print(f"Python {platform.python_version()}, {', '.join(libraries)}.\n")
    print(
        f"A time is the best of {_LEAST_CALLS} or more calls, or of one that takes over "
        f"{_SLOW_SECONDS:g} s. xpmetrics validates its input. Each peer gets its own array types, "
        "converted before the clock starts. Errors in values are relative. "
        f"`{NOT_MEASURED}` was not measured."
    )
    if scale != 1:
        print(f"\n**Sizes are scaled by {scale:g}; the targets are meant for full size.**")


def print_summary() -> int:
    """Print the count of each verdict, and return the exit status."""
    print(
        f"\nTargets: {_verdicts['met']} met, {_verdicts['missed']} missed. "
        f"Values of xpmetrics: {_verdicts['right']} right, {_verdicts['wrong']} wrong."
    )
    return 1 if _verdicts["wrong"] else 0


def _processor() -> str:
    description = Path("/proc/cpuinfo")
    for line in description.read_text().splitlines() if description.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _installed_versions() -> list[str]:
    found = []
    for name in _LIBRARIES.split():
        try:
            found.append(f"{name} {version(name)}")
        except PackageNotFoundError:
            continue
    return found
