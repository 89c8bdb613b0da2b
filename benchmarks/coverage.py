"""How often the 95% intervals hold the true value, in a seeded simulation."""

import math
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks.coverage_cases import CASES, Case, IdentitiesCase
from benchmarks.harness import NOT_MEASURED, Settings, Table, verdict

RUNS = 1000
LEAST_COVERAGE = 0.93
MOST_REJECTIONS = 0.06
MOST_WIDTH = 1.1


class Outcome(NamedTuple):
    true_value: float
    covered: float  # for two equal systems, the share of runs that found no difference
    percentile_covered: float | None = None
    width_ratio: float | None = None
    width_allowance: float = 0.0  # two standard errors of that ratio


def allowance(share: float, runs: int) -> float:
    """Two standard errors of a share that is measured in so many runs."""
    return 2 * math.sqrt(share * (1 - share) / runs)


def study(runs: int, case: Case | IdentitiesCase) -> Outcome:
    true = case.true_value()

    def coverage_and_width(method: str) -> tuple[float, np.ndarray]:
        _, low, high, pvalue = case.simulate(range(runs), method).T
        is_right = pvalue >= 0.05 if case.is_paired else (low <= true) & (true <= high)
        return float(np.mean(is_right)), high - low

    covered, width = coverage_and_width("auto")
    if not case.beside_percentile:
        return Outcome(true, covered)
    percentile_covered, percentile_width = coverage_and_width("percentile")
    ratio = float(width.mean() / percentile_width.mean())
    error = np.std(width - ratio * percentile_width) / percentile_width.mean() / math.sqrt(runs)
    return Outcome(true, covered, percentile_covered, ratio, 2 * float(error))


def outcomes(cases: list[Case | IdentitiesCase], runs: int) -> list[Outcome]:
    """The cases side by side, each in a process with one thread."""
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    context = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, one_thread), ProcessPoolExecutor(None, context) as pool:
        return list(pool.map(partial(study, runs), cases))


def run(settings: Settings) -> None:
    runs = settings.scaled(RUNS, least=4)
    found = list(zip(CASES, outcomes(CASES, runs), strict=True))
    least = LEAST_COVERAGE - allowance(LEAST_COVERAGE, runs)
    table = Table(
        f"Coverage of 95% intervals, in {runs:,} runs each",
        *("Tool", "Metric", "Sample", "True value", "Coverage", f"At least {least:.1%}"),
        *("Percentile's coverage", "Width over the percentile's"),
        note=f"The width must be at most {MOST_WIDTH} where the percentile interval covers too. "
        "Each target allows for two standard errors of the study.",
    )
    for case, outcome in found:
        if case.is_paired:
            continue
        percentile = width = NOT_MEASURED
        if outcome.percentile_covered is not None and outcome.width_ratio is not None:
            percentile, width = f"{outcome.percentile_covered:.1%}", f"{outcome.width_ratio:.3f}"
            if outcome.percentile_covered >= least:
                is_met = outcome.width_ratio <= MOST_WIDTH + outcome.width_allowance
                width += f" ({verdict(is_met)})"
        table.row(
            *(f"`{case.tool}`", case.metric, str(case.population), f"{outcome.true_value:.3g}"),
            f"{outcome.covered:.1%}",
            verdict(outcome.covered >= least) if case.is_promised else "no target",
            *(percentile, width),
        )
    most = MOST_REJECTIONS + allowance(MOST_REJECTIONS, runs)
    table = Table(
        f"Differences found between equally good systems at the 5% level, in {runs:,} runs each",
        *("Tool", "Metric", "Sample", "Found", f"At most {most:.1%}"),
    )
    for case, outcome in found:
        if case.is_paired:
            rejected = 1 - outcome.covered
            cells = case.metric, str(case.population), f"{rejected:.1%}", verdict(rejected <= most)
            table.row(f"`{case.tool}`", *cells)
