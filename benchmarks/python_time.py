"""The Python time of a call on the real CuPy, without its kernels, beside a plain expression."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import cuda_stand_in
import xpmetrics as xm
from benchmarks.harness import Settings, Table, Timed, at_most, duration, in_fresh_process

ROWS, SETS, ROUNDS = 5000, 30, 5
PLAIN = "`cupy.mean((p - q) ** 2)`"
TARGETS = {"MSE": 6, "Log loss": 8, "Macro F1": 8, "An update": 8, "ROC AUC": 20, "EER": 20}


def outside_kernels(call: Callable[..., Any], arrays: list[Any]) -> float:
    with cuda_stand_in.metering() as meter:
        start = time.perf_counter()
        call(*arrays)
        return time.perf_counter() - start - meter.seconds


def measure() -> dict[str, float]:
    """The least seconds of each call. The inputs change each time, and so do the classes' sizes."""
    cuda_stand_in.install(pooled=True)
    import cupy

    rng, sets = np.random.default_rng(0), []
    for share in np.linspace(0.2, 0.6, SETS):
        labels = (rng.random(ROWS) < share).astype(np.int8)
        arrays = labels, *rng.random((2, ROWS), np.float32), *rng.integers(10, size=(2, ROWS))
        sets.append([cupy.asarray(x) for x in arrays])
    stream = xm.Accumulator(["log_loss", "brier_score_loss"]).update(*sets[0][:2])
    calls: dict[str, Callable[..., Any]] = {
        PLAIN: lambda y, p, q, a, b: cupy.mean((p - q) ** 2),
        "MSE": lambda y, p, q, a, b: xm.mean_squared_error(p, q),
        "Log loss": lambda y, p, q, a, b: xm.log_loss(y, p),
        "Macro F1": lambda y, p, q, a, b: xm.f1_score(a, b, average="macro", num_classes=10),
        "An update": lambda y, p, q, a, b: stream.update(y, p),
        "ROC AUC": lambda y, p, q, a, b: xm.roc_auc_score(y, p),
        "EER": lambda y, p, q, a, b: xm.equal_error_rate(y, p),
    }
    # The calls take turns, so that one slow spell of the machine cannot set the unit.
    least = dict.fromkeys(calls, np.inf)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            least[name] = min(least[name], *(outside_kernels(call, arrays) for arrays in sets))
    return least


def run(settings: Settings) -> None:
    if reason := cuda_stand_in.why_unavailable():
        print(f"\nNot run: {reason}.")
        return
    table = Table(
        f"Python's share of a call on {ROWS:,} rows of CuPy",
        *("Call", "Time", "Plain expressions"),
        note="Over the stand-in for the driver, less the time in which that runs kernels. Nothing "
        "here ran on a GPU. The update is of the log loss and the Brier score.",
    )
    times = in_fresh_process(measure)
    for name, seconds in times.items():
        table.row(
            name, duration(Timed(seconds, None)), at_most(seconds / times[PLAIN], TARGETS.get(name))
        )
