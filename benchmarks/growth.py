"""Time and memory at a usual size and at ten times it, where two sizes could multiply."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks.harness import Settings, Table, at_most, duration, peak_bytes, timed

FACTOR = 10
Call = Callable[[], Any]


def labels_of(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    truth, other = rng.integers(rows // 10, size=(2, rows))
    return truth, np.where(rng.random(rows) < 0.7, truth, other)


def by_groups(metric: str, rows: int, **options: Any) -> Call:
    groups = np.arange(rows) // 10
    return partial(xm.by_group, metric, *labels_of(rows), groups=groups, **options)


def by_slices(rows: int) -> Call:
    truth, pred = (labels.reshape(-1, 10) for labels in labels_of(rows))
    return partial(xm.f1_score, truth, pred, average="macro", axis=1)


def weighted_kappa(rows: int) -> Call:
    return partial(xm.cohen_kappa_score, *labels_of(rows), weights="quadratic")


def at_thresholds(rows: int) -> Call:
    score = np.random.default_rng(0).random(rows)
    thresholds = np.linspace(0, 1, rows // 10)
    return partial(xm.error_rates, np.arange(rows) % 2, score, threshold=thresholds)


def one_long_label(rows: int) -> Call:
    labels = [*"ab" * (rows // 2), "c" * (rows // 50)]
    return partial(xm.accuracy_score, labels, labels)


CASES: dict[str, Callable[[int], Call]] = {
    "Macro F1 of n / 10 groups and classes": partial(by_groups, "f1_score", average="macro"),
    "Weighted kappa of those": partial(by_groups, "cohen_kappa_score", weights="quadratic"),
    "Macro F1 of n / 10 batch slices and classes": by_slices,
    "Weighted kappa of n / 10 classes": weighted_kappa,
    "`error_rates` at n / 10 thresholds": at_thresholds,
    "Accuracy of a list with one label of n / 50 letters": one_long_label,
}


def run(settings: Settings) -> None:
    rows = settings.scaled(100_000)
    table = Table(
        f"From n = {rows:,} rows to {FACTOR} times as many",
        *("Call", "Time", "Then", "Growth", "MB", "Then", "Growth"),
        note=f"A product of two sizes would grow {FACTOR**2} times. The target for time allows for "
        "a logarithm, and for leaving the cache.",
    )
    for name, make in CASES.items():
        calls = [make(size) for size in (rows, FACTOR * rows)]
        times, peaks = [timed(call) for call in calls], [peak_bytes(call) for call in calls]
        table.row(
            name,
            *map(duration, times),
            at_most(times[1].seconds / times[0].seconds, 2 * FACTOR),
            *(f"{peak / 1e6:.1f}" for peak in peaks),
            at_most(peaks[1] / peaks[0], 1.2 * FACTOR),
        )
