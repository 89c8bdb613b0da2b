"""What an interval costs, in evaluations of its metric."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks.harness import (
    Settings,
    Table,
    at_most,
    checked,
    duration,
    number,
    peak_bytes,
    timed_in_turns,
)
from benchmarks.populations import identities
from benchmarks.trials import make_trials


def run(settings: Settings) -> None:
    table = Table(
        "The default interval, with 1,000 resamples",
        *("Metric", "Input", "One evaluation", "Interval", "Evaluations", "Peak memory", "Value"),
        note="At ten million rows the factor must be no greater than at one million.",
    )

    def row(
        name: str, size: str, plain: Callable[[], Any], interval: Any, most: float | None
    ) -> float:
        once, found = timed_in_turns(plain, interval)
        value, factor = getattr(once.value, "value", once.value), found.seconds / once.seconds
        cost = duration(once), duration(found), at_most(factor, most)
        memory = f"{number(peak_bytes(interval) / 1e6)} MB"
        table.row(name, size, *cost, memory, checked(found.value.estimate, value))
        return factor

    for name, metric in (("AUC", xm.roc_auc_score), ("EER", xm.equal_error_rate)):
        most = 60.0
        for rows in (1_000_000, 10_000_000):
            trials = make_trials(settings.scaled(rows))
            arrays = trials.labels, trials.scores
            interval = partial(xm.bootstrap, metric, *arrays, rng=0)
            most = round(
                row(name, f"{trials.scores.size:,} rows", partial(metric, *arrays), interval, most),
                1,
            )

    rng, words = np.random.default_rng(0), settings.scaled(50_257)
    arrays = rng.integers(words, size=252), rng.standard_normal((252, words), np.float32)
    plain = partial(xm.perplexity, *arrays, from_logits=True)
    interval = partial(xm.bootstrap, xm.perplexity, *arrays, from_logits=True, rng=0)
    row("Perplexity", f"252 x {words:,} logits", plain, interval, None)

    of_pairs = {
        "EER": xm.equal_error_rate,
        "TAR at FAR 10⁻⁴": partial(xm.tpr_at_fpr, max_fpr=1e-4),
        "Error rates at a threshold": partial(xm.error_rates, threshold=0.2),
    }
    for people in (100, 1000, settings.scaled(2000, least=100)):
        labels, embeddings = identities(rng, people, 10, width=128)
        for name, metric in of_pairs.items():
            plain = partial(xm.evaluate_pairs, metric, labels, embeddings)
            interval = partial(plain, confidence_level=0.95, rng=0)
            row(name, f"All pairs of {labels.size:,} x 128", plain, interval, 2)
