"""What each metric asks of a GPU: waits, sorts, searches and other passes over memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import xpmetrics as xm
from benchmarks.harness import Settings, Table, checked, number
from benchmarks.stand_in import as_cupy
from benchmarks.trials import make_trials
from xpmetrics._backend import arrays_in

ROWS = 1 << 20


def calls(rows: int) -> dict[str, Callable[[], Any]]:
    labels, scores, weights = make_trials(rows, probabilities=True, weighted=True)
    pair, predicted = (labels, scores), (scores > 0.5).astype(labels.dtype)
    batch = labels[: rows // 1024], scores.reshape(1024, -1)
    return {
        "ROC AUC": partial(xm.roc_auc_score, *pair),
        "Average precision": partial(xm.average_precision_score, *pair),
        "EER": partial(xm.equal_error_rate, *pair),
        "minDCF": partial(xm.min_dcf, *pair, p_target=0.05),
        "Weighted ROC AUC": partial(xm.roc_auc_score, *pair, sample_weight=weights),
        "ROC AUC of 1,024 models": partial(xm.roc_auc_score, *batch, axis=1),
        "ROC curve": partial(xm.roc_curve, *pair),
        "min Cllr": partial(xm.min_cllr, *pair),
        "Accuracy": partial(xm.accuracy_score, labels, predicted),
        "Binary F1": partial(xm.f1_score, labels, predicted),
        "Macro F1": partial(xm.f1_score, labels, predicted, average="macro"),
        "Log loss": partial(xm.log_loss, *pair),
        "MSE": partial(xm.mean_squared_error, weights, scores),
    }


def run(settings: Settings) -> None:
    table = Table(
        f"Calls on CuPy's route, {ROWS:,} float32 scores and int8 labels",
        *("Metric", "Waits", "Sorts", "Searches", "Other passes", "Their bytes a row", "Value"),
        note="Counted on a NumPy stand-in for CuPy. Nothing here ran on a GPU.",
    )
    for name, call in calls(ROWS).items():
        expected = arrays_in(call())[0]
        with as_cupy() as tally:
            value = arrays_in(call())[0]
        table.row(
            name,
            *(str(tally[kind]) for kind in ("waits", "sorts", "searches", "passes")),
            *(number(tally["bytes"] / ROWS), checked(value, expected)),
        )
