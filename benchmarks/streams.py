"""`Accumulator`: the rate and the bounds of a binned stream, and the cost of an exact one."""

import pickle
from functools import partial
from typing import Any

import xpmetrics as xm
from benchmarks.harness import (
    Settings,
    Table,
    at_least,
    at_most,
    checked,
    correctness,
    duration,
    ratio,
    timed,
)
from benchmarks.trials import Trials, make_trials, sigmoid

BINS = 65_536


def run(settings: Settings) -> None:
    binned(settings)
    exact(settings)


def accumulate(metric: Any, trials: Trials, batch: int, bins: int | None = None) -> Any:
    state = xm.Accumulator(metric, bins=bins)
    for start in range(0, trials.scores.size, batch):
        rows = slice(start, start + batch)
        state = state.update(trials.labels[rows], trials.scores[rows])
    return state


def binned(settings: Settings) -> None:
    rows = settings.scaled(50_000_000)
    table = Table(
        f"AUC of a stream of {rows:,} float32 rows in {BINS:,} bins",
        *("Scores", "Batch", "Time", "Million rows a second", "Width of bounds", "Value"),
        note="The time includes `bounds()`, which must hold the exact AUC.",
    )
    labels, logits, _ = make_trials(rows)

    def bounds(trials: Trials, batch: int) -> Any:
        return accumulate(xm.roc_auc_score, trials, batch, BINS).bounds()

    for name, scores in {
        "signed": logits,
        "probabilities": sigmoid(logits),
        "piled up next to 1": sigmoid(2 * logits + 6),
    }.items():
        exact_auc = xm.roc_auc_score(labels, scores)
        for batch in (settings.scaled(100_000), settings.scaled(1_000_000, least=20_000)):
            ours = timed(partial(bounds, Trials(labels, scores), batch))
            low, high = ours.value
            table.row(
                *(name, f"{batch:,}", duration(ours), at_least(rows / ours.seconds / 1e6, 50)),
                at_most(high - low, 0.01),
                correctness(low <= exact_auc <= high),
            )


def exact(settings: Settings) -> None:
    trials = make_trials(settings.scaled(10_000_000))
    rows = trials.scores.size
    table = Table(
        f"An exact stream of {rows:,} float32 rows",
        *("Metric", "Batch", "Stream", "One call", "Stream over one call"),
        *("State, bytes a row", "Value"),
        note="The time includes `compute()`. The state is measured pickled.",
    )

    def compute(metric: Any, batch: int) -> Any:
        return accumulate(metric, trials, batch).compute()

    for name, metric in {"AUC": xm.roc_auc_score, "EER": xm.equal_error_rate}.items():
        one_call = timed(partial(metric, trials.labels, trials.scores))
        for batch in (rows // 1_000, rows // 100, rows // 10):
            stream = timed(partial(compute, metric, batch))
            state_bytes = len(pickle.dumps(accumulate(metric, trials, batch)))
            table.row(
                *(name, f"{batch:,}", duration(stream), duration(one_call)),
                at_most(ratio(stream, one_call), 2),
                at_most(state_bytes / rows, 8),
                checked(stream.value, one_call.value),
            )
