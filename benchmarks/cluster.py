"""Exact AUC and EER of more scores than the workers of a local Dask cluster can hold."""

import logging
import math
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks.harness import (
    Settings,
    Table,
    at_most,
    correctness,
    duration,
    is_installed,
    number,
    timed_once,
)
from benchmarks.trials import TRUE_AUC, TRUE_EER, draw_labels, draw_scores

WORKERS = 2
WORKER_GIB = 2
LOOPBACK = "127.0.0.1"


def run(settings: Settings) -> None:
    if not is_installed("distributed"):
        print("\nNot run: it needs the extra `dask`.")
        return
    chunk = settings.scaled(10_000_000)
    table = Table(
        f"Exact AUC and EER on {WORKERS} workers of {WORKER_GIB} GiB and one thread each",
        *("float32 scores", "Time", "Million rows a second", "Peak worker memory, GiB"),
        *("Peak disk, GB", "Workers lost", "AUC", "EER", "Value"),
        note=f"The scores are drawn inside chunks of {chunk:,}, and that is timed too. The closed "
        f"form gives an AUC of {TRUE_AUC:.6f} and an EER of {TRUE_EER:.6f}; a value must be "
        "within sampling error of it.",
    )
    for chunks in (10, 100):
        rows = chunks * chunk
        with (
            tempfile.TemporaryDirectory(prefix="xpmetrics-spill-") as folder,
            local_cluster(folder) as client,
            disk_usage(folder) as disk_samples,
        ):
            before = client.run(os.getpid)
            ours = timed_once(partial(auc_and_eer, chunks, chunk))
            peaks = client.run(peak_resident_bytes)
            lost = set(before.values()) - set(client.run(os.getpid).values())
        auc, eer = ours.value
        table.row(
            *(f"{rows:,}", duration(ours), number(rows / ours.seconds / 1e6)),
            at_most(max(peaks.values()) / 2**30, WORKER_GIB),
            *(number(max(disk_samples, default=0) / 1e9), str(len(lost))),
            *(f"{auc:.6f}", f"{eer:.6f}"),
            correctness(is_plausible(auc, TRUE_AUC, rows) and is_plausible(eer, TRUE_EER, rows)),
        )


def is_plausible(value: float, truth: float, rows: int) -> bool:
    # Neither metric varies more than a proportion measured on one of the two classes.
    return abs(value - truth) <= 4 * math.sqrt(truth * (1 - truth) / (rows / 2))


def auc_and_eer(chunks: int, chunk: int) -> tuple[float, float]:
    import dask
    import dask.array as da

    seeds = da.arange(chunks, chunks=1)
    draw = partial(seeds.map_blocks, rows=chunk, chunks=(chunk,))
    labels = draw(chunk_labels, meta=np.empty(0, np.int8))
    scores = draw(chunk_scores, meta=np.empty(0, np.float32))
    metrics = {"AUC": xm.roc_auc_score, "EER": xm.equal_error_rate}
    (values,) = dask.compute(xm.evaluate(metrics, labels, scores))
    return float(values["AUC"]), float(values["EER"].value)


def chunk_labels(seed: np.ndarray, rows: int) -> np.ndarray:
    return draw_labels(np.random.default_rng([0, *seed]), rows)


def chunk_scores(seed: np.ndarray, rows: int) -> np.ndarray:
    # Drawing the labels again keeps the two arrays independent, as two stored columns would be.
    return draw_scores(np.random.default_rng([1, *seed]), chunk_labels(seed, rows))


@contextmanager
def local_cluster(folder: str) -> Iterator[Any]:
    import dask
    from distributed import Client, LocalCluster

    with (
        dask.config.set({"temporary-directory": folder}),
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=f"{WORKER_GIB} GiB",
            local_directory=folder,
            host=LOOPBACK,
            dashboard_address=None,
            # The scheduler serves its health routes even with no dashboard.
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(peak_resident_bytes)  # makes the workers import this module before the timing
        yield client


def peak_resident_bytes() -> int:
    if sys.platform == "linux":
        # `getrusage` would start at the peak of the process that launched the worker.
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS


@contextmanager
def disk_usage(folder: str) -> Iterator[list[int]]:
    """A list that gains the folder's size in bytes every second."""
    samples: list[int] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(1):
            total = 0
            for parent, _, names in os.walk(folder):
                for name in names:
                    with suppress(FileNotFoundError):
                        total += Path(parent, name).stat().st_size
            samples.append(total)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()
