"""Awkward inputs and every size, beside one sort and the peers; and the cost of importing."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import contestants
from benchmarks.contestants import PEERS, SLOWER_NOTE, Race
from benchmarks.harness import (
    Settings,
    Table,
    Timed,
    at_least,
    at_most,
    checked,
    duration,
    number,
    ratio,
    timed,
)
from benchmarks.reference import exact_values
from benchmarks.trials import Trials, make_trials

COLUMNS = ("Metric", "xpmetrics", "`np.sort`", *PEERS, "Times fastest exact peer", "Sorts", "Value")
SMALL_ROWS = 10_000  # up to here a compiled peer may win on the overhead of a call alone
IMPORT_RUNS = 7

IMPORT_TIMER = """
import time
start = time.perf_counter()
import numpy
middle = time.perf_counter()
import xpmetrics
print(middle - start, time.perf_counter() - middle)
"""


class Result(NamedTuple):
    ours: Timed
    floor: Timed
    race: Race
    losers: set[str]


def run(settings: Settings) -> None:
    print(
        "\nValues are checked against the definitions in plain NumPy, and a peer is exact where it "
        f"agrees with them. Sorts is our time over that of `np.sort` of the scores. {SLOWER_NOTE}"
    )
    shuffled = sizes(settings)
    layouts(settings, shuffled)
    import_time()


def sizes(settings: Settings) -> dict[str, Result]:
    """Print the sizes, and return the results at the size that the layouts use."""
    note = f"Up to {SMALL_ROWS:,} rows, a call's overhead decides and there is no target."
    table = Table("Sizes, signed float32 scores", "Rows", *COLUMNS, note=note)
    large, largest = settings.scaled(10_000_000), settings.scaled(100_000_000, least=20_000)
    smaller = {}
    for rows in (10**power for power in range(3, 7) if 10**power < large):
        smaller = compare(settings, table, f"{rows:,}", make_trials(rows))
    # The others trade places once the scores leave the cache; scikit-learn does not catch up.
    slower = {metric: found.losers & {"scikit-learn"} for metric, found in smaller.items()}
    shuffled = compare(settings, table, f"{large:,}", make_trials(large), slower)
    # At the largest size one call of a peer takes long, so one metric must do.
    trials = make_trials(largest)
    grown = compare(settings, table, f"{largest:,}", trials, losers(shuffled), metrics=["AUC"])

    ours = ratio(grown["AUC"].ours, shuffled["AUC"].ours)
    floor = ratio(grown["AUC"].floor, shuffled["AUC"].floor)
    title = f"Growth in time from {large:,} to {largest:,} rows"
    table = Table(title, "AUC", "`np.sort`", "AUC over sort")
    table.row(number(ours), number(floor), at_most(ours / floor, 1))
    return shuffled


def layouts(settings: Settings, shuffled: dict[str, Result]) -> None:
    labels, scores, _ = make_trials(settings.scaled(10_000_000))
    table = Table(
        f"Orders and layouts, {scores.size:,} rows",
        *("Scores", *COLUMNS),
        note="The peers get contiguous float32 scores and int8 labels in every case, so the last "
        "two cases repeat their times from the table of sizes.",
    )
    show = partial(compare, settings, table)
    slower = {metric: found.race.skipped for metric, found in shuffled.items()}
    order = np.argsort(scores)
    rising = show("sorted", Trials(labels[order], scores[order]), slower)
    show("reversed", Trials(labels[order[::-1]], scores[order[::-1]]), losers(rising))
    show("constant", Trials(labels, np.full_like(scores, 0.5)), slower)
    show("two-valued", Trials(labels, (scores > 0).astype(np.float32)), slower)
    show("float16", Trials(labels, scores.astype(np.float16)), slower)
    show("strided", Trials(np.repeat(labels, 2)[::2], np.repeat(scores, 2)[::2]), same=shuffled)
    show("int64 labels", Trials(labels.astype(np.int64), scores), same=shuffled)


def losers(results: dict[str, Result]) -> dict[str, set[str]]:
    return {metric: found.losers for metric, found in results.items()}


def compare(
    settings: Settings,
    table: Table,
    name: str,
    trials: Trials,
    slower: dict[str, set[str]] | None = None,
    same: dict[str, Result] | None = None,
    metrics: Sequence[str] = ("AUC", "AP", "EER"),
) -> dict[str, Result]:
    """Print a row for each metric. `same` holds races whose peers had these very inputs."""
    values = exact_values(trials.labels, trials.scores)
    # A first call on 100 million rows mostly times the system handing out fresh memory.
    floor = timed(partial(np.sort, trials.scores), even_if_slow=True)
    target = 1 if trials.scores.size > SMALL_ROWS else None
    results = {}
    for metric in metrics:
        ours, expected = timed(contestants.xpmetrics(metric, trials), True), values[metric]
        skipped = slower[metric] if slower else ()
        race = same[metric].race if same else Race(settings, metric, trials, skipped)
        table.row(
            *(name, metric, duration(ours), duration(floor), *race.cells(expected)),
            at_least(ratio(race.fastest(expected), ours), target),
            number(ratio(ours, floor)),
            checked(ours.value, expected),
        )
        results[metric] = Result(ours, floor, race, race.losers(expected))
    return results


def import_time() -> None:
    table = Table(
        "Import time",
        *("`import numpy`, ms", "`import xpmetrics` after it, ms"),
        note=f"The best of {IMPORT_RUNS} fresh processes.",
    )
    command = [sys.executable, "-c", IMPORT_TIMER]
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode, which a checkout may be unable to write.
        environment = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        start = partial(subprocess.check_output, command, text=True, env=environment)
        runs = [start().split() for _ in range(IMPORT_RUNS)]
    numpy_alone, ours = np.array(runs, float).min(axis=0) * 1e3
    table.row(number(numpy_alone), at_most(ours, 50))
