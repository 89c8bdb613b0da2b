"""How often the default bootstrap covers metrics that depend on the classes' shares."""

import warnings
from functools import partial
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks.harness import Settings, Table

ROWS = 1_000
REPLICATIONS = 400
RESAMPLES = 400
POPULATION = 10_000_000
SEPARATIONS = (2.0, 1.5)  # of the two systems, in standard deviations
OF_LABELS = ["accuracy_score", "f1_score"]
OF_PROBABILITIES = ["average_precision_score", "log_loss", "brier_score_loss"]
METRICS = OF_LABELS + OF_PROBABILITIES


def draw(seed: int, rows: int, share: float) -> tuple[np.ndarray, list[np.ndarray]]:
    """Labels, and two systems' calibrated probabilities, whose noise is correlated."""
    rng = np.random.default_rng([seed, 2])
    truth, common = rng.random(rows) < share, rng.normal(size=rows)
    systems = []
    for separation in SEPARATIONS:
        score = separation * truth + (common + rng.normal(size=rows)) / np.sqrt(2)
        logit = separation * (score - separation / 2) + np.log(share / (1 - share))
        systems.append(1 / (1 + np.exp(-logit)))
    return truth, systems


def apply(tool: Any, truth: np.ndarray, *systems: np.ndarray) -> list[Any]:
    found = tool(OF_LABELS, truth, *(p > 0.5 for p in systems))
    return [*found.values(), *tool(OF_PROBABILITIES, truth, *systems).values()]


def run(settings: Settings) -> None:
    replications = settings.scaled(REPLICATIONS, least=4)
    table = Table(
        f"Coverage of 95% percentile intervals over {replications:,} evaluations",
        *("Positives", "Interval", *METRICS),
        note=f"Each has {ROWS:,} rows and {RESAMPLES} resamples. The true values are those of "
        f"{settings.scaled(POPULATION):,} rows.",
    )
    for share in (0.02, 0.1, 0.5):
        truth, systems = draw(replications, settings.scaled(POPULATION), share)
        of_a, of_b = (np.array(apply(xm.evaluate, truth, p)) for p in systems)
        for name, tool, count, true in (
            ("`bootstrap`", xm.bootstrap, 1, of_a),
            ("`compare`", xm.compare, 2, of_a - of_b),
            ("`bootstrap`, `stratify=True`", partial(xm.bootstrap, stratify=True), 1, of_a),
        ):
            covered = np.zeros(len(METRICS))
            for seed in range(replications):
                truth, systems = draw(seed, ROWS, share)
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", xm.UndefinedMetricWarning)
                    seeded = partial(tool, n_resamples=RESAMPLES, rng=seed)
                    _, low, high, _ = np.array(apply(seeded, truth, *systems[:count])).T
                covered += (low <= true) & (true <= high)
            table.row(f"{share:.0%}", name, *(f"{x / replications:.1%}" for x in covered))
