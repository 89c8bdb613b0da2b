"""Saved states, which every later release must open.

`python -m tests.tools.streams.saved_states` writes those of the present format version that are
missing. Never change a file, nor its entry here: add another.
"""

from functools import partial
from pathlib import Path

import numpy as np

import xpmetrics as xm
from tests.tools.streams.rows import cut, fed

FOLDER = Path(__file__).parent / "saved"

# No generator, as NumPy does not promise the same numbers in every release.
_PLACE = np.arange(60)
_CLASS, _NOISE = _PLACE * 7 % 11 % 3, _PLACE * 37 % 29 / 32
_SHARED = {"sample_weight": _PLACE % 4 / 2, "where": _PLACE % 7 > 0}
_LABELS = {"y_true": _CLASS, "y_pred": (_CLASS + (_NOISE > 0.6)) % 3}
_VALUES = {"y_true": _CLASS + 1.0, "y_pred": _CLASS + 0.5 + _NOISE}
_SCORES = {"y_true": _CLASS % 2, "y_pred": (_NOISE + _CLASS % 2 / 4 + 1 / 32) * 0.75}
_LOGITS = {"y_true": _CLASS, "y_pred": np.eye(3)[_CLASS] + np.outer(_NOISE, [2, -1, 1])}
_IMAGES = {name: np.stack([x, np.roll(x, 1), np.roll(x, 5)], 1) for name, x in _LABELS.items()}
_RANKS = ["roc_auc_score", "average_precision_score", "equal_error_rate"]
_HEAD = {"y_true": _CLASS % 2, "y_pred": np.stack([_NOISE[::-1], _SCORES["y_pred"]], 1)}
_OF_HEAD = ["average_precision_score", partial(xm.roc_auc_score, multi_class="ovr")]


def power_loss(power):
    def term(xp, y_true, y_pred):
        return xp.abs(y_true - y_pred) ** power

    return xm.extend.from_means("power_loss", term, greater_is_better=False)


# For each file: the metrics, the accumulator's keywords, and the rows, of which it holds 40.
KINDS = {
    "sums": (
        [
            *("mean_squared_error", "mean_absolute_error", "max_error", "mean_value", "r2_score"),
            *("explained_variance_score", "d2_tweedie_score"),
            *("pearson_corrcoef", "concordance_corrcoef"),
        ],
        {},
        _VALUES | _SHARED,
    ),
    "counts": (
        [
            *("accuracy_score", "confusion_matrix", "matthews_corrcoef", "cohen_kappa_score"),
            partial(xm.f1_score, average="macro"),
        ],
        {"num_classes": 3},
        _LABELS,
    ),
    "binary": (
        ["brier_score_loss", "cllr", "precision_score", partial(xm.error_rates, threshold=0.5)],
        {"label_threshold": 0.5, "class_weight": {0: 1, 1: 3}},
        _SCORES | _SHARED,
    ),
    "logits": (
        ["log_loss", "d2_log_loss_score", "accuracy_score", "perplexity", "calibration_error"],
        {"from_logits": True},
        _LOGITS | _SHARED,
    ),
    "bins": (_RANKS, {"bins": 8}, _SCORES | _SHARED),
    "edges": (_RANKS, {"bins": [0.25, 0.5, 0.75]}, _SCORES),
    "groups": (
        ["log_loss", "roc_auc_score"],
        {"group_count": 2},
        _SCORES | _SHARED | {"groups": _PLACE // 3 % 2},
    ),
    "exact": (
        [
            *(*_RANKS, "spearman_corrcoef", "median_absolute_error"),
            partial(xm.calibration_error, strategy="quantile", n_bins=3),
        ],
        {},
        _SCORES | _SHARED,
    ),
    "items": (xm.mean_over_items("accuracy_score"), {}, _IMAGES),
    "multilabel": (
        ["hamming_loss", "multilabel_confusion_matrix", "accuracy_score", "roc_auc_score"],
        {"from_logits": True},
        {"y_true": _IMAGES["y_true"] % 2, "y_pred": _LOGITS["y_pred"] - 0.5} | _SHARED,
    ),
    "named": (
        ["accuracy_score", "confusion_matrix"],
        {"labels": [2, 1]},
        _LABELS,
    ),
    "named-logits": (
        ["accuracy_score", "log_loss"],
        {"labels": [3, 4, 5], "from_logits": True},
        _LOGITS | {"y_true": _CLASS + 3},
    ),
    "head": (_OF_HEAD, {"from_logits": True}, _HEAD | _SHARED),
    "head-named": (
        {
            "first": "average_precision_score",
            "cells": partial(xm.average_precision_score, average="micro"),
            "rows": partial(xm.average_precision_score, average="samples"),
        },
        {"from_logits": True, "labels": [1, 2]},
        _HEAD | {"y_true": _CLASS % 2 + 1},
    ),
    "head-bins": (
        _OF_HEAD,
        {"from_logits": True, "bins": [-0.5, 0, 0.5], "group_count": 2},
        _HEAD | _SHARED | {"groups": _PLACE // 3 % 2},
    ),
    "queries": (
        [partial(xm.recall_at_k, k=2, min_grade=1), "reciprocal_rank"],
        {},
        _SCORES | {"query": _PLACE // 5},
    ),
    "own": (power_loss(3), {}, _VALUES),
}


def empty(kind):
    return xm.Accumulator(KINDS[kind][0], **KINDS[kind][1])


def halves(kind):
    return cut(KINDS[kind][2], 40)


if __name__ == "__main__":
    for kind in KINDS:
        state = fed(empty(kind), halves(kind)[:1]).state_dict()
        path = FOLDER / f"version{state['version'][0]}-{kind}.npz"
        if not path.exists():
            np.savez_compressed(path, **state)
