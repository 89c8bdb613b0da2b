"""What a metric asks of a GPU, counted over the stand-in: waits, launches, traffic and memory."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import cuda_stand_in
import xpmetrics as xm
from benchmarks.harness import (
    EXACT,
    FLOAT32,
    Settings,
    Table,
    at_most,
    checked,
    in_fresh_process,
    number,
)
from benchmarks.trials import make_trials
from xpmetrics._backend import arrays_in, map_arrays

ROWS = 1 << 20


class Case(NamedTuple):
    call: partial[Any]
    bytes_a_row: float | None = None  # the targets
    passes: int | None = None
    peak: float | None = None
    tolerance: float = EXACT

    def on(self, move: Callable[[Any], Any]) -> Callable[[], Any]:
        arguments, keywords = map_arrays(move, (self.call.args, self.call.keywords))
        return partial(self.call.func, *arguments, **keywords)


def cases(rows: int) -> dict[str, Case]:
    labels, scores, weights = make_trials(rows, probabilities=True, weighted=True)
    rng = np.random.default_rng(0)
    pair, predicted = (labels, scores), (scores > 0.5).astype(labels.dtype)
    batch = labels[:1024], scores.reshape(-1, 1024)
    classes = rng.integers(10, size=(2, rows), dtype=np.int32)
    logits = rng.standard_normal((rows // 4096, 4096), np.float32)
    tokens = rng.integers(4096, size=len(logits), dtype=np.int32)

    def stream(labels: Any, scores: Any) -> Any:
        return xm.Accumulator("log_loss").update(labels, scores).compute()

    return {
        "ROC AUC": Case(partial(xm.roc_auc_score, *pair), 25, peak=10),
        "ROC AUC of float16": Case(partial(xm.roc_auc_score, labels, scores.astype("f2")), 25),
        "Average precision": Case(partial(xm.average_precision_score, *pair), 25),
        "minDCF": Case(partial(xm.min_dcf, *pair, p_target=0.05), 25),
        "EER": Case(partial(xm.equal_error_rate, *pair)),
        "Weighted ROC AUC": Case(partial(xm.roc_auc_score, *pair, sample_weight=weights), 100),
        "ROC AUC of a batch of short rows": Case(partial(xm.roc_auc_score, *batch, axis=1)),
        "ROC AUC of 4 classes, per score": Case(
            partial(xm.roc_auc_score, classes[0, ::4] % 4, scores.reshape(-1, 4), multi_class="ovr")
        ),
        "ROC curve": Case(partial(xm.roc_curve, *pair)),
        "min Cllr": Case(partial(xm.min_cllr, *pair), passes=60),
        "Accuracy": Case(partial(xm.accuracy_score, labels, predicted)),
        "Binary F1": Case(partial(xm.f1_score, labels, predicted)),
        "Macro F1, int32 labels": Case(partial(xm.f1_score, *classes, average="macro"), 16),
        "Log loss": Case(partial(xm.log_loss, *pair), 10),
        "Log loss in a stream": Case(partial(stream, *pair), 10),
        "MSE": Case(partial(xm.mean_squared_error, weights, scores), 16),
        "Log loss from logits, per logit": Case(
            partial(xm.log_loss, tokens, logits, from_logits=True), 4.3, tolerance=FLOAT32
        ),
    }


def counted(case: Case, fuse: bool = True) -> tuple[Any, Any]:
    """The meter of one call over the stand-in for the driver, and its first value."""
    import cupy

    with mock.patch.dict(os.environ, XPMETRICS_FUSE=str(int(fuse))):
        xm.max_error(cupy.zeros(1), cupy.zeros(1))  # the first call also checks the kernels
        call = case.on(cupy.asarray)
        with cuda_stand_in.metering(traffic=True) as meter:
            result = call()
    return meter, arrays_in(result)[0].get()


def count_all(rows: int) -> list[Any]:
    cuda_stand_in.install()
    return [(counted(case), counted(case, fuse=False)) for case in cases(rows).values()]


def run(settings: Settings) -> None:
    if reason := cuda_stand_in.why_unavailable():
        print(f"\nNot run: {reason}.")
        return
    rows = ROWS
    table = Table(
        f"Calls on CuPy's route, {rows:,} float32 scores and int8 labels",
        *("Metric", "Waits", "Launches", "Passes", "Sorts of each row", "Bytes a row"),
        *("Extra memory a row", "Unfused: launches", "bytes a row", "Value"),
        note="Counted over the stand-in for the driver. Nothing here ran on a GPU. Bytes are "
        "those of the distinct 32-byte sectors that each kernel reads and writes, outside "
        "the sorts.",
    )
    counts = in_fresh_process(count_all, rows)
    for (name, case), ((meter, value), (unfused, _)) in zip(
        cases(rows).items(), counts, strict=True
    ):
        table.row(
            *(name, str(meter.waits), str(meter.launches), at_most(meter.passes, case.passes)),
            f"{meter.sorted / rows:.2f}",
            at_most(round(meter.bytes / rows, 1), case.bytes_a_row),
            at_most(meter.peak / rows, case.peak),
            *(str(unfused.launches), number(unfused.bytes / rows)),
            checked(value, arrays_in(case.call())[0], case.tolerance),
        )
