"""Few unweighted positives get a step each, and give what the steps at their runs give."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm

METRICS = [
    xm.roc_auc_score,
    partial(xm.roc_auc_score, max_fpr=0.3),
    xm.average_precision_score,
    xm.min_cllr,
    partial(xm.min_dcf, p_target=0.2),
    xm.best_threshold,
    xm.d2_absolute_error_score,
]


def draw(seed):
    """Labels of both classes, and scores that tie often, seldom or never."""
    rng = np.random.default_rng(seed)
    truth = np.append(rng.integers(2, size=rng.integers(1, 300)), [0, 1])
    return truth, np.round(rng.normal(size=truth.size) + truth, [0, 2, 12][seed % 3])


@pytest.mark.parametrize("seed", range(30))
def test_a_small_auc_is_the_float_nearest_to_the_fraction(seed):
    truth, score = draw(seed)
    signs = np.sign(score[truth == 1, None] - score[truth == 0]).astype(int)
    exact = Fraction(int((signs + 1).sum()), 2 * signs.size)
    assert xm.roc_auc_score(truth, score) == float(exact)


@pytest.mark.parametrize("seed", range(9))
def test_steps_at_rows_agree_with_steps_at_runs(seed, monkeypatch):
    at_rows = [metric(*draw(seed)) for metric in METRICS]
    monkeypatch.setattr("xpmetrics._statistics.sorted_classes._FEW_ROWS", 0)
    for metric, found in zip(METRICS, at_rows, strict=True):
        np.testing.assert_allclose(found, metric(*draw(seed)), rtol=1e-13, atol=1e-15)
