"""A small part of the coverage study. The seeds are fixed, so each case gives one known count."""

import numpy as np
import pytest

from benchmarks.coverage import LEAST_COVERAGE, MOST_REJECTIONS, allowance
from benchmarks.coverage_cases import CASES

RUNS = 100
# The cases in which the percentile and the normal interval fail most.
CHOSEN = [
    "bootstrap, AUC, 10 positives of 110",
    "bootstrap, EER, 30 positives of 250",
    "bootstrap, minDCF, p = 0.5, 125 positives of 250",
    "bootstrap, Accuracy, 50 positives of 100",
    "bootstrap, Accuracy, 500 positives of 1,000, 10 clusters",
    "bootstrap, Accuracy, 50 positives of 100, weights",
    "bootstrap, Recall, 20 positives of 200",
    "bootstrap, Calibration error, 250 positives of 500",
    "bootstrap, MSE, 10 rows",
    "bootstrap, Reciprocal rank, 30 rows, 5 classes",
    "delong, AUC, 10 positives of 110",
    "delong_test, AUC, 10 positives of 110",
    "compare, Accuracy, 50 positives of 100",
    "compare, MSE, 10 rows",
]
BY_NAME = {str(case): case for case in CASES}


@pytest.mark.parametrize("name", CHOSEN)
def test_the_default_covers(name):
    case = BY_NAME[name]
    estimate, low, high, pvalue = case.simulate(range(RUNS)).T
    assert np.all((low <= estimate) & (estimate <= high) & (low < high))
    if case.is_paired:
        assert np.mean(pvalue < 0.05) <= MOST_REJECTIONS + allowance(MOST_REJECTIONS, RUNS)
    else:
        true = case.true_value(500_000)
        covered = np.mean((low <= true) & (true <= high))
        assert covered >= LEAST_COVERAGE - allowance(LEAST_COVERAGE, RUNS)
