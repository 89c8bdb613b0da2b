"""The named methods keep the size of each class only where that hides no variance."""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm

TRUTH = (np.arange(500) % 10 == 0).astype(int)
SCORE = 1 / (1 + np.exp(1 - TRUTH - np.random.default_rng(0).normal(size=500)))
resample = partial(xm.bootstrap, n_resamples=200, method="percentile", rng=0)


def test_the_accuracy_of_a_constant_has_the_variance_of_a_share():
    found = xm.bootstrap("accuracy_score", TRUTH, 0 * TRUTH, rng=0)
    assert (found.high - found.low) / 2 == pytest.approx(0.026, abs=0.003)
    assert xm.compare("accuracy_score", TRUTH, 0 * TRUTH, TRUTH, rng=0).high > -0.08
    assert resample("accuracy_score", TRUTH, 0 * TRUTH, stratify=True).standard_error < 1e-15


def test_each_metric_of_a_list_gets_its_own_strata(backend):
    stratified = {"roc_auc_score": True, "log_loss": False, "equal_error_rate": True}
    options = {"n_resamples": 20, "method": "percentile", "rng": 0}
    together = backend.call(partial(xm.bootstrap, list(stratified), **options), TRUTH, SCORE)
    for name, stratify in stratified.items():
        alone = partial(xm.bootstrap, name, stratify=stratify, **options)
        backend.assert_close(together[name], backend.call(alone, TRUTH, SCORE))


@pytest.mark.parametrize(
    ("metric", "stratify"),
    [
        (partial(xm.recall_score, average="macro"), True),
        (partial(xm.recall_score, average="micro"), False),
        (lambda truth, pred: xm.recall_score(truth, pred), False),
    ],
)
def test_the_options_decide_and_a_function_is_taken_to_depend(metric, stratify):
    expected = resample(metric, TRUTH, SCORE > 0.5, stratify=stratify)
    assert resample(metric, TRUTH, SCORE > 0.5) == expected


def test_the_shares_of_several_negative_labels_are_left_free():
    labels = np.where(TRUTH, 9, np.arange(500) % 3)
    found = resample("equal_error_rate", labels, SCORE, pos_label=9)
    assert found == resample("equal_error_rate", TRUTH, SCORE)


@pytest.mark.parametrize("method", ["nearest", "interpolated", "convex_hull", "asvspoof"])
@pytest.mark.parametrize("decimals", [1, 9])
def test_the_eer_of_a_resample_is_that_of_its_rows(method, decimals):
    metric, score = partial(xm.equal_error_rate, method=method), SCORE.round(decimals)
    by_calling = resample(lambda *rows: metric(*rows), TRUTH, score, stratify=True)
    np.testing.assert_allclose(resample(metric, TRUTH, score), by_calling, rtol=1e-12)
