"""Input long enough for blocks, threads and packed sorts gives what scikit-learn does."""

import numpy as np
import pytest
from sklearn import metrics as sk

import xpmetrics as xm
from xpmetrics._backend import portable_only
from xpmetrics._backend.numpy import NumPy, arrays

ROWS = 2 * arrays.BLOCK + 12_345
SCORES = {
    "probabilities": lambda rng: rng.random(ROWS, np.float32),
    "signed": lambda rng: rng.normal(size=ROWS),
    "tied": lambda rng: rng.integers(-3, 4, ROWS).astype(np.float32),
    "last bits": lambda rng: 1 + rng.integers(0, 2**20, ROWS) * 2.0**-52,
    "integers": lambda rng: rng.integers(-(2**40), 2**40, ROWS),
}


def draw(kind, share, weighted):
    rng = np.random.default_rng(0)
    score = SCORES[kind](rng)
    truth = rng.random(ROWS) < share * np.where(score > np.median(score), 1.5, 0.5)
    return truth, score, {"sample_weight": rng.integers(0, 9, ROWS) / 4} if weighted else {}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("share", [0.5, 0.01])
@pytest.mark.parametrize("kind", SCORES)
def test_tuned_and_portable_numpy_match_sklearn(kind, share, weighted):
    truth, score, weights = draw(kind, share, weighted)
    fpr, tpr, thresholds = sk.roc_curve(truth, score, drop_intermediate=False, **weights)
    closest = np.argmin(np.abs(fpr + tpr - 1))
    expected = [
        sk.auc(fpr, tpr),
        sk.average_precision_score(truth, score, **weights),
        (fpr[closest] + 1 - tpr[closest]) / 2,
        thresholds[closest],
    ]

    def check():
        areas = [f(truth, score, **weights) for f in (xm.roc_auc_score, xm.average_precision_score)]
        eer = xm.equal_error_rate(truth, score, **weights)
        np.testing.assert_allclose([*areas, *eer], expected, rtol=1e-12)
        curve = xm.roc_curve(truth, score, drop_intermediate=False, **weights)
        np.testing.assert_allclose(curve, (fpr, tpr, thresholds), rtol=1e-12)

    check()
    with portable_only():
        check()


@pytest.mark.parametrize("weighted", [False, True])
def test_every_backend_matches_numpy(backend, weighted):
    truth, score, weights = draw("probabilities", 0.5, weighted)
    for metric in (xm.average_precision_score, xm.equal_error_rate):
        expected = metric(truth, score, **weights)
        backend.assert_close(backend.call(metric, truth, score, **weights), expected)


@pytest.mark.never("jit")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", [xm.roc_auc_score, xm.average_precision_score, xm.min_cllr])
def test_the_routes_for_long_slices_give_the_same(backend, monkeypatch, metric, weighted):
    """Slice by slice, and a few thresholds at a time, so that ties straddle the blocks."""
    rng = np.random.default_rng(0)
    truth, scores = rng.random(60) < 0.5, rng.integers(0, 6, (2, 60)) / 2
    weights = {"sample_weight": rng.integers(0, 4, 60)} if weighted else {}
    expected = metric(truth, scores, axis=1, **weights)
    for runner in NumPy.runner_type.__mro__[:-1]:
        monkeypatch.setattr(runner, "long_row", 10)
        monkeypatch.setattr(runner, "step_block", 7)
    backend.assert_close(backend.call(metric, truth, scores, axis=1, **weights), expected)
