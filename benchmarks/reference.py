"""Exact AUC, AP and EER from their definitions, for sizes where scikit-learn takes too long."""

from bisect import bisect_left
from typing import Any

import numpy as np


def exact_values(labels: Any, scores: Any, xp: Any = np) -> dict[str, float]:
    scores = scores.astype(np.promote_types(scores.dtype, np.float32), copy=False)
    positives, negatives = xp.sort(scores[labels == 1]), xp.sort(scores[labels == 0])
    below = xp.searchsorted(negatives, positives)
    doubled_wins = int(below.sum()) + int(xp.searchsorted(negatives, positives, "right").sum())
    hits = positives.size - xp.searchsorted(positives, positives)
    return {
        "AUC": doubled_wins / (2 * positives.size * negatives.size),
        "AP": float((hits / (hits + negatives.size - below)).mean()),
        "EER": _equal_error_rate(positives, negatives, xp),
    }


def _equal_error_rate(positives: Any, negatives: Any, xp: Any) -> float:
    pairs = positives.size * negatives.size

    def rates(threshold: Any) -> tuple[int, int]:
        """FNR and FPR times `pairs`, so that they compare exactly."""
        misses = int(xp.searchsorted(positives, threshold)[0])
        false_accepts = negatives.size - int(xp.searchsorted(negatives, threshold)[0])
        return misses * negatives.size, false_accepts * positives.size

    def past_crossing(threshold: Any) -> bool:
        fnr, fpr = rates(threshold)
        return fnr >= fpr

    candidates = [(pairs, 0)]  # accepting nothing
    for thresholds in (positives[:, None], negatives[:, None]):
        crossing = bisect_left(thresholds, True, key=past_crossing)
        candidates += map(rates, thresholds[max(crossing - 1, 0) : crossing + 1])
    nearest = min(candidates, key=lambda pair: (abs(pair[0] - pair[1]), pair[1] - pair[0]))
    return sum(nearest) / (2 * pairs)
