"""Seeded binary trials that are hard on a metric. Every value is exact in float32."""

import numpy as np

WEIGHTINGS = ["plain", "counts", "fractions", "masked"]


def awkward_trials(seed, size, weighting="plain", *, infinite=True, levels=None):
    """Labels, tied scores and keywords, then the labels, scores and weights of the live rows.

    The first two rows are always one of each class.
    """
    rng = np.random.default_rng([seed, size])
    y = (rng.random(size) < rng.choice([0.15, 0.5, 0.85])).astype(int)
    y[:2] = 0, 1
    levels = levels or rng.choice([1, 3, 8, 4 * size])
    shift = rng.choice([-1, 1, 2, 3]) * (levels // 4)
    score = (rng.binomial(2, 0.5, size) * (levels // 2) + rng.integers(levels, size=size)) / 4
    score += (y * shift - levels) / 4
    if infinite and seed % 3 == 0:
        score = np.where(rng.random(size) < 0.2, rng.choice([-np.inf, np.inf], size), score)
    if weighting == "plain":
        return (y, score, {}), (y, score, None)
    weight = rng.integers(0, 5, size)
    weight[:2] += 1
    if weighting == "masked":
        keep = weight > 0
        hidden = np.where(keep, y, -100), np.where(keep, score, np.nan), {"where": keep}
        return hidden, (y[keep], score[keep], None)
    weight = weight if weighting == "counts" else weight / 8
    return (y, score, {"sample_weight": weight}), (y, score, weight)


def two_classes(positives, negatives):
    y = np.repeat([1, 0], [len(positives), len(negatives)])
    return y, np.array([*positives, *negatives], float)
