"""How often the 95% intervals hold the known AUC and EER, in a seeded simulation."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks.harness import Settings, Table, verdict
from benchmarks.trials import SEPARATION, TRUE_AUC, TRUE_EER

LEVEL = 0.95
REPLICATIONS = 300
RESAMPLES = 400
SPEAKERS = 60
TRIALS_A_SPEAKER = 10
SPEAKER_VARIANCE = 0.5  # the share of a score's variance that a speaker's trials have in common
ALLOWED_ERRORS = 3

SPEAKER = np.repeat(np.arange(SPEAKERS), TRIALS_A_SPEAKER)
LABELS = np.arange(SPEAKER.size) % 2


def run(settings: Settings) -> None:
    replications = settings.scaled(REPLICATIONS, least=4)
    allowance = ALLOWED_ERRORS * monte_carlo_error(LEVEL, replications)
    table = Table(
        f"Coverage of {LEVEL:.0%} intervals over {replications:,} simulated evaluations",
        *("Trials", "Metric", "Interval", "Coverage", "Monte Carlo error", "Mean width"),
        f"Within {100 * allowance:.1f} points of {LEVEL:.0%}",
        note=f"Each evaluation has {LABELS.size} trials, half of them positive, and each bootstrap "
        f"has {RESAMPLES} resamples. Clustered trials come from {SPEAKERS} speakers, who explain "
        f"{SPEAKER_VARIANCE:.0%} of the variance within a class; intervals that ignore them should "
        f"fall short. The target allows {ALLOWED_ERRORS} Monte Carlo standard errors.",
    )
    for design, speaker_variance, clusters in (
        ("independent", 0, None),
        ("clustered, with `clusters=`", SPEAKER_VARIANCE, SPEAKER),
        ("clustered, ignored", SPEAKER_VARIANCE, None),
    ):
        should_cover = not speaker_variance or clusters is not None
        samples = [draw_scores(seed, speaker_variance) for seed in range(replications)]
        for metric, method, truth, interval in intervals(clusters):
            found = [interval(scores, seed) for seed, scores in enumerate(samples)]
            low, high = np.array([(each.low, each.high) for each in found]).T
            covered = np.mean((low <= truth) & (truth <= high))
            table.row(
                *(design, metric, method, f"{covered:.1%}"),
                f"{100 * monte_carlo_error(covered, replications):.1f} points",
                f"{np.mean(high - low):.3f}",
                verdict(abs(covered - LEVEL) <= allowance) if should_cover else "no target",
            )


def monte_carlo_error(share: float, replications: int) -> float:
    return math.sqrt(share * (1 - share) / replications)


def draw_scores(seed: int, speaker_variance: float) -> np.ndarray:
    """Each class keeps a variance of 1, so the closed forms hold with clusters too."""
    rng = np.random.default_rng([seed, 1])  # a stream apart from the bootstrap's with that seed
    # An offset common to a speaker's two classes would mostly cancel out of both metrics.
    offsets = rng.normal(0, math.sqrt(speaker_variance), (SPEAKERS, 2))
    noise = rng.normal(0, math.sqrt(1 - speaker_variance), LABELS.size)
    return SEPARATION * LABELS + offsets[SPEAKER, LABELS] + noise


def intervals(clusters: np.ndarray | None) -> Iterator[tuple[str, str, float, Callable[..., Any]]]:
    """The metric, the method, the true value, and the interval as a function of scores and seed."""

    def bootstrap(metric: Any, method: str, scores: np.ndarray, seed: int) -> Any:
        options = {"n_resamples": RESAMPLES, "confidence_level": LEVEL, "clusters": clusters}
        return xm.bootstrap(metric, LABELS, scores, method=method, rng=seed, **options)

    def delong(scores: np.ndarray, seed: int) -> Any:
        return xm.delong(LABELS, scores, confidence_level=LEVEL)

    if clusters is None:
        yield "AUC", "DeLong", TRUE_AUC, delong
    for name, metric, truth in (
        ("AUC", xm.roc_auc_score, TRUE_AUC),
        ("EER", xm.equal_error_rate, TRUE_EER),
    ):
        for method in ("percentile", "BCa"):
            yield name, f"bootstrap, {method}", truth, partial(bootstrap, metric, method)
