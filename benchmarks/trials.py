"""Seeded labels and scores: two normal classes, whose AUC and EER have a closed form."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

SEPARATION = 1.5  # between the class means, in standard deviations
TRUE_AUC = NormalDist().cdf(SEPARATION / 2**0.5)
TRUE_EER = NormalDist().cdf(-SEPARATION / 2)

_TIED_STEPS = 16  # per standard deviation


class Trials(NamedTuple):
    labels: Any
    scores: Any
    weights: Any = None


def draw_labels(rng: np.random.Generator, rows: int, positive_share: float = 0.5) -> np.ndarray:
    return (rng.random(rows, np.float32) < positive_share).view(np.int8)


def draw_scores(rng: np.random.Generator, labels: np.ndarray, dtype: str = "float32") -> np.ndarray:
    scores = rng.standard_normal(labels.shape, dtype)
    scores += (labels.astype(dtype) - 0.5) * SEPARATION
    return scores


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


def make_trials(
    rows: int,
    *,
    probabilities: bool = False,
    dtype: str = "float32",
    positive_share: float = 0.5,
    tied: bool = False,
    weighted: bool = False,
) -> Trials:
    rng = np.random.default_rng(0)
    labels = draw_labels(rng, rows, positive_share)
    scores = draw_scores(rng, labels, dtype)
    if tied:
        scores = np.round(scores * _TIED_STEPS) / _TIED_STEPS
    weights = rng.random(rows, dtype) + 0.5 if weighted else None
    return Trials(labels, sigmoid(scores) if probabilities else scores, weights)
