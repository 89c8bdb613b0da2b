"""The metrics of one crossing, which sort only a bracket of the rows, beside one `np.sort`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import xpmetrics as xm
from benchmarks.harness import (
    TURNS,
    Settings,
    Table,
    at_most,
    checked,
    duration,
    ratio,
    timed_in_turns,
)
from benchmarks.trials import make_trials
from xpmetrics._backend.numpy import NumPy
from xpmetrics._statistics.brackets import sample_places

METRICS = {
    "EER": xm.equal_error_rate,
    "TPR at FPR 1%": partial(xm.tpr_at_fpr, max_fpr=0.01),
    "Median absolute error": xm.median_absolute_error,
}


def sorting_everything(call: Callable[[], Any]) -> Any:
    with mock.patch.object(NumPy.runner_type, "least_bracketed", None):
        return call()


def usual_inputs(rows: int) -> Iterator[tuple[str, Any, Any, dict[str, Any]]]:
    for name, options in {
        "balanced": {},
        "1% positive": {"positive_share": 0.01},
        "tied": {"tied": True},
    }.items():
        labels, scores, weights = make_trials(rows, weighted=True, **options)
        mask = {"where": np.random.default_rng(1).random(rows) < 0.8}
        yield name, labels, scores, {}
        yield f"{name}, masked", labels, scores, mask
        yield f"{name}, weighted", labels, scores, {"sample_weight": weights}
        yield f"{name}, both", labels, scores, {"sample_weight": weights, **mask}


def defeating_inputs(rows: int) -> Iterator[tuple[str, Any, Any, dict[str, Any]]]:
    labels, scores, weights = make_trials(rows, weighted=True)
    yield "two values", labels, np.sign(scores), {}
    yield "100 positives", *make_trials(rows, positive_share=100 / rows)[:2], {}
    sampled = sample_places(NumPy(), rows)
    shifted = scores.copy()
    shifted[sampled] += 1
    yield "the sampled rows shifted", labels, shifted, {}
    weights[np.setdiff1d(np.flatnonzero((scores > 3) & (labels == 0)), sampled)[:1]] = rows / 8
    yield "one heavy row", labels, scores, {"sample_weight": weights}


def run(settings: Settings) -> None:
    rows = settings.scaled(10_000_000)
    for title, inputs, most_sorts, most_slower in (
        ("Usual scores", usual_inputs, 0.6, None),
        ("Scores that defeat the sample", defeating_inputs, None, 1.3),
    ):
        table = Table(
            f"{title}, {rows:,} float32 rows",
            *("Scores", "Metric", "Time", "Sorts", "Over sorting everything", "Value"),
            note=f"Each time is the best of {TURNS} calls, in turns. Values are checked against "
            "those from sorting everything.",
        )
        for name, labels, scores, keywords in inputs(rows):
            for metric, function in METRICS.items():
                call = partial(function, labels, scores, **keywords)
                ours, whole, floor = timed_in_turns(
                    call, partial(sorting_everything, call), partial(np.sort, scores)
                )
                table.row(
                    *(name, metric, duration(ours), at_most(ratio(ours, floor), most_sorts)),
                    at_most(ratio(ours, whole), most_slower),
                    checked(np.nan_to_num(ours.value), np.nan_to_num(whole.value)),
                )
