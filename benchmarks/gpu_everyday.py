"""Sums, counts, logits, batches and small calls on one GPU, beside torchmetrics."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import xpmetrics as xm
from benchmarks.gpu_harness import Failure, NoDeviceError, Processes, device_trials, synchronised
from benchmarks.harness import (
    EXACT,
    FLOAT32,
    NOT_MEASURED,
    Settings,
    Table,
    Timed,
    at_least,
    checked,
    correctness,
    duration,
    number,
    peer_duration,
    ratio,
    timed,
)

CLASSES, VOCABULARY, SHORT_ROW = 10, 32_000, 1000
CLUSTERS, WIDTH = 700, 50


def probabilities(size: int) -> tuple[Any, Any]:
    import cupy

    labels, scores, _ = device_trials(size)
    return labels, 1 / (1 + cupy.exp(-scores))


def values(size: int) -> tuple[Any, Any]:
    scores = device_trials(size).scores
    return scores, scores[::-1].copy()


def classes(size: int) -> tuple[Any, Any]:
    truth, pred = (abs(x * 100).astype("int32") % CLASSES for x in values(size))
    return truth, pred


def logits(size: int) -> tuple[Any, Any]:
    rows = max(size // VOCABULARY, 2)
    scores = device_trials(rows * VOCABULARY).scores.reshape(rows, -1)
    return abs(scores[:, 0] * 1e6).astype("int64") % VOCABULARY, scores


def models(size: int) -> tuple[Any, Any]:
    labels, scores = probabilities(max(size // SHORT_ROW, 2) * SHORT_ROW)
    return labels[:SHORT_ROW], scores.reshape(-1, SHORT_ROW)


def labellings(size: int) -> tuple[Any, Any]:
    truth, pred = (abs(x * 1e5).astype("int32") % CLUSTERS for x in values(size))
    return truth, pred


def ensembles(size: int) -> tuple[Any, Any]:
    members = device_trials(max(size // WIDTH, 2 * CLASSES) * WIDTH).scores.reshape(-1, WIDTH)
    return members[::-1, 0].copy(), members


def points(size: int) -> tuple[Any, Any]:
    other, members = ensembles(size)
    return members, abs(other * 100).astype("int32") % CLASSES


def with_torchmetrics(name: str, truth: Any, pred: Any) -> Callable[[], Any]:
    import torch
    from torchmetrics import functional
    from torchmetrics.functional import classification, text

    fast = {"validate_args": False}
    if name == "Log loss":  # torchmetrics has none
        return partial(torch.nn.functional.binary_cross_entropy, pred, truth.float())
    if name == "Log loss from logits":
        return lambda: text.perplexity(pred[None], truth[None]).log()
    if name == "ROC AUC of a batch":
        columns = pred.T, truth[:, None].expand(*pred.T.shape), len(pred)
        return lambda: classification.multilabel_auroc(*columns, average="none", **fast)
    function = {
        "MSE": functional.mean_squared_error,
        "Accuracy": partial(
            classification.multiclass_accuracy, average="micro", num_classes=CLASSES, **fast
        ),
        "Macro F1": partial(classification.multiclass_f1_score, num_classes=CLASSES, **fast),
        "ROC AUC": partial(classification.binary_auroc, **fast),
    }[name]
    return partial(function, pred, truth)


JOBS: dict[str, tuple[Callable[[int], Any], Callable[..., Any]]] = {
    "MSE": (values, xm.mean_squared_error),
    "Log loss": (probabilities, xm.log_loss),
    "Accuracy": (classes, xm.accuracy_score),
    "Macro F1": (classes, partial(xm.f1_score, average="macro", num_classes=CLASSES)),
    "Log loss from logits": (logits, partial(xm.log_loss, from_logits=True)),
    "ROC AUC of a batch": (models, partial(xm.roc_auc_score, axis=1)),
    "ROC AUC": (probabilities, xm.roc_auc_score),
}
# These have no peer in the table. Each comes with the divisor of its size.
WITHOUT_PEER: dict[str, tuple[Callable[[int], Any], Callable[..., Any], int]] = {
    "Specificity": (
        classes,
        partial(xm.specificity_score, average="macro", num_classes=CLASSES),
        1,
    ),
    "Best F1": (probabilities, lambda *rows: xm.best_threshold(*rows).value, 1),
    "Recall at a precision": (
        probabilities,
        lambda *rows: xm.recall_at_precision(*rows, min_precision=0.9).value,
        1,
    ),
    "FPR at a TPR": (probabilities, lambda *rows: xm.fpr_at_tpr(*rows, min_tpr=0.95).value, 1),
    "Kendall's tau": (values, xm.kendall_tau, 10),
    "Harrell's C": (
        values,
        lambda time, risk: xm.concordance_index(time, risk, event=risk < 1),
        100,
    ),
    "CRPS": (ensembles, xm.crps, 10),
    "Adjusted Rand index": (labellings, xm.adjusted_rand_score, 10),
    "Adjusted mutual information": (labellings, xm.adjusted_mutual_info_score, 10),
    "Silhouette": (points, xm.silhouette_score, 100),
    "Cosine silhouette": (points, partial(xm.silhouette_score, metric="cosine"), 10),
    "Davies-Bouldin score": (points, xm.davies_bouldin_score, 10),
}
SUMS = ("MSE", "Log loss")


class Ours(NamedTuple):
    fused: Timed
    unfused: Timed | None
    expected: Any  # from NumPy
    share_of_bandwidth: float


def warmed(call: Callable[[], Any]) -> Timed:
    finished = synchronised(call)
    finished()  # compiles the kernels
    return timed(finished)


def time_ours(name: str, size: int, also_unfused: bool) -> Ours:
    import cupy

    make, metric = (JOBS | WITHOUT_PEER)[name][:2]
    arrays, unfused = make(size), None
    seconds, value = warmed(partial(metric, *arrays))
    if also_unfused:
        with mock.patch.dict(os.environ, XPMETRICS_FUSE="0"):
            unfused = Timed(warmed(partial(metric, *arrays)).seconds, None)
    bandwidth = 2 * arrays[1].nbytes / warmed(arrays[1].copy).seconds
    share = sum(x.nbytes for x in arrays) / seconds / bandwidth
    expected = metric(*map(cupy.asnumpy, arrays))
    return Ours(Timed(seconds, cupy.asnumpy(value)), unfused, expected, share)


def time_peer(name: str, size: int) -> Timed:
    import torch

    if not torch.cuda.is_available():
        raise NoDeviceError
    seconds, value = warmed(with_torchmetrics(name, *map(torch.from_dlpack, JOBS[name][0](size))))
    return Timed(seconds, value.cpu().numpy())


def run(processes: Processes, settings: Settings) -> None:
    large = settings.scaled(100_000_000)
    table = Table(
        "Other metrics, and small calls",
        *("Metric", "Elements", "xpmetrics", "Unfused", "torchmetrics", "Times torchmetrics"),
        *("Share of bandwidth", "Value"),
        note="The share of bandwidth is the input's bytes a second, over those that a copy reads "
        "and writes. Values are checked against ours on NumPy. The peer of the log loss is "
        "PyTorch's own function.",
    )
    sizes = {name: large for name in JOBS if name != "ROC AUC"}
    sizes["ROC AUC of a batch"] = large // 100  # the peer loops over the models
    small = [(name, size) for size in (1_000, 100_000) for name in ("MSE", "Macro F1", "ROC AUC")]
    others = [(name, max(large // divisor, 100)) for name, (_, _, divisor) in WITHOUT_PEER.items()]
    for name, size in [*sizes.items(), *small, *others]:
        ours = processes.run("cupy", time_ours, name, size, settings.all_peers)
        if isinstance(ours, Failure):
            correctness(ours.is_a_limit)
            table.row(name, f"{size:,}", *[NOT_MEASURED] * 5, ours.reason)
            continue
        has_peer = name in JOBS and settings.has_peer("torchmetrics")
        peer = processes.run("torch", time_peer, name, size) if has_peer else None
        reason, peer = (peer.reason, None) if isinstance(peer, Failure) else (None, peer)
        # An adjusted score of unrelated labellings is a small difference of large terms.
        is_rounded = "logits" in name or name.startswith("Adjusted")
        table.row(
            *(name, f"{size:,}", duration(ours.fused), duration(ours.unfused)),
            *(reason or peer_duration(peer, ours.expected), number(ratio(peer, ours.fused))),
            at_least(ours.share_of_bandwidth, 0.5 if name in SUMS and size == large else None),
            checked(ours.fused.value, ours.expected, FLOAT32 if is_rounded else EXACT),
        )
