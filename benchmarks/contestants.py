"""AUC, AP and EER in each library, as calls that are ready to time.

Each function converts the trials to the library's best input, and gives None for a metric that
the library lacks.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks.harness import Settings, Timed, is_right, peer_duration, timed
from benchmarks.trials import Trials

Call = Callable[[], Any]

_SLOW_ROWS = 2_000_000
_CLOSE_ENOUGH = 1.3

SLOWER_NOTE = (
    f"From {_SLOW_ROWS:,} rows up, a peer marked `slower` was not timed, because in an earlier row "
    f"of the same kind it took over {_CLOSE_ENOUGH:g} times as long as the fastest peer with a "
    "right value. `--all-peers` times it anyway."
)


def xpmetrics(metric: str, trials: Trials) -> Call:
    def equal_error_rate(*arrays: Any, sample_weight: Any) -> Any:
        return xm.equal_error_rate(*arrays, sample_weight=sample_weight).value

    function = {"AUC": xm.roc_auc_score, "AP": xm.average_precision_score, "EER": equal_error_rate}
    return partial(function[metric], trials.labels, trials.scores, sample_weight=trials.weights)


def scikit_learn(metric: str, trials: Trials) -> Call:
    from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

    def equal_error_rate(*arrays: Any, sample_weight: Any) -> float:
        fpr, tpr, _ = roc_curve(*arrays, sample_weight=sample_weight, drop_intermediate=False)
        nearest = np.argmin(np.abs(fpr + tpr - 1))
        return (fpr[nearest] + 1 - tpr[nearest]) / 2

    labels, scores, weights = _plain(trials)
    function = {"AUC": roc_auc_score, "AP": average_precision_score, "EER": equal_error_rate}
    return partial(function[metric], labels, scores, sample_weight=weights)


def rapidstats(metric: str, trials: Trials) -> Call | None:
    from rapidstats.metrics import average_precision, roc_auc

    function = {"AUC": roc_auc, "AP": average_precision}.get(metric)
    return function and partial(function, *as_polars(trials))


def scors(metric: str, trials: Trials) -> Call | None:
    from scors import average_precision, roc_auc

    function = {"AUC": roc_auc, "AP": average_precision}.get(metric)
    return function and partial(function, *_plain(trials))


def torchmetrics(metric: str, trials: Trials) -> Call | None:
    import torch

    if trials.weights is not None:
        return None
    labels, scores, _ = _plain(trials)
    return torchmetrics_on_tensors(metric, torch.from_numpy(labels), torch.from_numpy(scores))


def torchmetrics_on_tensors(metric: str, labels: Any, scores: Any) -> Call:
    from torchmetrics.functional import classification

    name = {"AUC": "binary_auroc", "AP": "binary_average_precision", "EER": "binary_eer"}[metric]
    return partial(getattr(classification, name), scores, labels, validate_args=False)


PEERS = {
    "scikit-learn": ("sklearn", scikit_learn),
    "rapidstats": ("rapidstats", rapidstats),
    "scors": ("scors", scors),
    "torchmetrics": ("torchmetrics", torchmetrics),
}


def as_polars(trials: Trials) -> list[Any]:
    import polars as pl

    labels, *floats = (column for column in trials if column is not None)
    return [pl.Series(labels == 1), *(pl.Series(column.astype(np.float64)) for column in floats)]


def _plain(trials: Trials) -> Trials:
    """Contiguous arrays of types that every peer takes."""
    scores = np.ascontiguousarray(trials.scores, np.promote_types(trials.scores.dtype, np.float32))
    weights = None if trials.weights is None else np.ascontiguousarray(trials.weights)
    return Trials(np.ascontiguousarray(trials.labels, np.int8), scores, weights)


class Race:
    """The peers' times for one metric, less those known to be `slower` where that takes long."""

    def __init__(
        self, settings: Settings, metric: str, trials: Trials, slower: Collection[str] = ()
    ) -> None:
        hurried = trials.scores.size >= _SLOW_ROWS and not settings.all_peers
        self.skipped = set(slower) if hurried else set()
        self.times: dict[str, Timed] = {}
        for name, (module, make) in PEERS.items():
            entered = settings.has_peer(module) and name not in self.skipped
            if entered and (call := make(metric, trials)):
                self.times[name] = timed(call)

    def fastest(self, expected: float | None = None) -> Timed | None:
        """The fastest peer; given `expected`, the fastest of those that found that value."""
        right = [found for found in self.times.values() if is_right(found, expected)]
        return min(right, key=lambda found: found.seconds, default=None)

    def losers(self, expected: float | None) -> set[str]:
        best = self.fastest(expected)
        limit = _CLOSE_ENOUGH * best.seconds if best else np.inf
        return self.skipped | {name for name, found in self.times.items() if found.seconds > limit}

    def cells(self, expected: float | None) -> list[str]:
        return [
            "slower" if name in self.skipped else peer_duration(self.times.get(name), expected)
            for name in PEERS
        ]
