"""AUC, AP and EER beside their peers and one sort, over the kinds of score that people have."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from benchmarks import contestants
from benchmarks.contestants import PEERS, SLOWER_NOTE, Race
from benchmarks.harness import (
    EXACT,
    FLOAT32,
    TURNS,
    Settings,
    Table,
    at_least,
    at_most,
    checked,
    duration,
    is_installed,
    number,
    peak_bytes,
    ratio,
    timed,
    timed_in_turns,
)
from benchmarks.trials import Trials, make_trials


class Targets(NamedTuple):
    times_scikit_learn: float
    times_fastest_peer: float | None = None
    float32_sorts: float | None = None
    float32_bytes_a_row: float | None = None


def run(settings: Settings) -> None:
    rows = settings.scaled(10_000_000)
    print(
        "\nValues are checked against scikit-learn, whose EER is read off its `roc_curve`. "
        "torchmetrics has its validation off. Sorts is our time over that of `np.sort` of the "
        f"scores; each is the best of {TURNS} calls, in turns. {SLOWER_NOTE}"
    )
    compare(settings, "ROC AUC", "AUC", rows, Targets(15, 3, 2.2, 10))
    scikit_learn_memory(settings, rows // 10)
    compare(settings, "Average precision", "AP", rows, Targets(10, 3, 2.2))
    compare(settings, "Equal error rate", "EER", rows, Targets(15, 3, 2.2))
    weighted = Targets(8, 2.5, 4)
    compare(settings, "Weighted ROC AUC", "AUC", rows, weighted, ("float32",), weighted=True)
    compare(settings, "ROC AUC", "AUC", 1_000, Targets(15))
    if is_installed("jax"):
        compare_jax(settings, settings.scaled(1_000_000))


def grid(rows: int, dtypes: tuple[str, ...], weighted: bool) -> Iterator[tuple[str, bool, Trials]]:
    for dtype, kind, share, tied in product(
        dtypes, ("probabilities", "signed"), (0.5, 0.01), (False, True)
    ):
        trials = make_trials(
            rows,
            probabilities=kind == "probabilities",
            dtype=dtype,
            positive_share=share,
            tied=tied,
            weighted=weighted,
        )
        name = f"{dtype} {kind}, {share:.0%} positive, {'tied' if tied else 'distinct'}"
        yield name, tied, trials


def compare(
    settings: Settings,
    title: str,
    metric: str,
    rows: int,
    targets: Targets,
    dtypes: tuple[str, ...] = ("float32", "float64"),
    weighted: bool = False,
) -> None:
    table = Table(
        f"{title}, {rows:,} rows",
        *("Scores", "xpmetrics", "`np.sort`", *PEERS),
        *("Times scikit-learn", "Times fastest peer", "Sorts", "Extra bytes a row", "Value"),
    )
    slower: dict[bool, set[str]] = {}  # apart for tied scores, which favour other peers
    for name, tied, trials in grid(rows, dtypes, weighted):
        call = contestants.xpmetrics(metric, trials)
        ours, floor = timed_in_turns(call, partial(np.sort, trials.scores))
        race = Race(settings, metric, trials, slower.get(tied, ()))
        baseline = race.times.get("scikit-learn")
        expected = baseline and baseline.value
        slower.setdefault(tied, race.losers(expected) - {"scikit-learn"})
        float32 = trials.scores.dtype == np.float32
        table.row(
            *(name, duration(ours), duration(floor), *race.cells(expected)),
            at_least(ratio(baseline, ours), targets.times_scikit_learn),
            at_least(ratio(race.fastest(), ours), targets.times_fastest_peer),
            at_most(ratio(ours, floor), targets.float32_sorts if float32 else None),
            at_most(peak_bytes(call) / rows, targets.float32_bytes_a_row if float32 else None),
            checked(ours.value, expected, FLOAT32 if weighted else EXACT),
        )


def scikit_learn_memory(settings: Settings, rows: int) -> None:
    if settings.has_peer("sklearn"):
        extra = peak_bytes(contestants.scikit_learn("AUC", make_trials(rows))) / rows
        print(f"\nscikit-learn takes {number(extra)} extra bytes a row on {rows:,} float32 scores.")


def compare_jax(settings: Settings, rows: int) -> None:
    import jax

    table = Table(
        f"ROC AUC with JAX on the CPU, {rows:,} rows",
        *("Scores", "Call", "xpmetrics", "scikit-learn", "Times scikit-learn", "Value"),
        note="x64 is off, and compiling is not timed.",
    )

    def auc(labels: Any, scores: Any) -> Any:
        return contestants.xpmetrics("AUC", Trials(labels, scores))()

    def finished(function: Any, arrays: Any) -> Any:
        return function(*arrays).block_until_ready()

    modes = [("eager", auc, 6), ("`jit`", jax.jit(auc), 3)]
    for name, _, trials in grid(rows, ("float32",), weighted=False):
        arrays = jax.device_put((trials.labels, trials.scores), jax.devices("cpu")[0])
        has_baseline = settings.has_peer("sklearn")
        baseline = timed(contestants.scikit_learn("AUC", trials)) if has_baseline else None
        for mode, function, target in modes:
            finished(function, arrays)
            ours = timed(partial(finished, function, arrays))
            table.row(
                *(name, mode, duration(ours), duration(baseline)),
                at_least(ratio(baseline, ours), target),
                checked(ours.value, baseline and baseline.value, FLOAT32),
            )
