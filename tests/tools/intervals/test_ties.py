"""A resample that ties with the estimate, or with 0, does so however its sums were rounded."""

import numpy as np
import pytest

import xpmetrics as xm

TRUTH = np.arange(12) % 2


def scores(seed):
    return np.random.default_rng(seed).normal(size=12) + TRUTH


def wins(truth, score):
    return (score[truth == 1][:, None] > score[truth == 0]).sum(axis=1)


def exact_auc(truth, score):
    return wins(truth, score).sum() / (np.sum(truth == 1) * np.sum(truth == 0))


def rounded_auc(dtype):
    return lambda truth, score: (wins(truth, score) / np.sum(truth == 0)).astype(dtype).mean()


AUCS = {
    "float64": rounded_auc(np.float64),
    "float32": rounded_auc(np.float32),
    "built_in": xm.roc_auc_score,
}


@pytest.mark.parametrize("auc", AUCS.values(), ids=AUCS)
@pytest.mark.parametrize("seed", [2, 5, 8])
def test_rounding_moves_no_limit(auc, seed):
    options = {"method": "bca", "stratify": True, "n_resamples": 300, "rng": 0}
    found, exact = (xm.bootstrap(x, TRUTH, scores(seed), **options) for x in (auc, exact_auc))
    np.testing.assert_allclose(found, exact, atol=1e-6)


@pytest.mark.parametrize("auc", AUCS.values(), ids=AUCS)
@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_rounding_moves_no_p_value(auc, method):
    options = {"method": method, "stratify": True, "n_resamples": 300, "rng": 0}
    found = xm.compare(auc, TRUTH, scores(2), scores(8), **options)
    # Whole numbers of wins have no rounding at all.
    exact = xm.compare(lambda *x: float(wins(*x).sum()), TRUTH, scores(2), scores(8), **options)
    np.testing.assert_allclose(found[:3], np.divide(exact[:3], 36), atol=1e-6)
    assert found.pvalue == pytest.approx(exact.pvalue, abs=1e-6)


@pytest.mark.parametrize("method", ["percentile", "bca"])
@pytest.mark.parametrize("outlier", [1e7, 1e15])
def test_an_outlier_makes_no_tie_of_the_resamples_that_lack_it(backend, method, outlier):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=50)
    worse, better = truth + rng.normal(0, 0.5, 50), truth + rng.normal(0, 0.05, 50)
    worse[0] = outlier
    arrays = map(backend.array, (truth, worse, better))
    found = backend.to_numpy(xm.compare("mean_squared_error", *arrays, method=method, rng=0))
    assert found.low > 0.1
    assert found.pvalue < 0.002


def test_a_small_spread_far_from_zero_is_no_tie():
    noise = np.random.default_rng(0).exponential(size=30) ** 2
    near, far = (
        xm.bootstrap(lambda _, x, at=at: at + x.mean(), noise, noise, method="bca", rng=0)
        for at in (0, 1e9)
    )
    np.testing.assert_allclose(np.subtract(far[:3], 1e9), near[:3], atol=1e-3)


def squared_error(truth, pred):
    return np.mean((truth - pred) ** 2)


def two_systems(dtype=np.float64):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=30)
    return [(truth + rng.normal(0, spread, 30)).astype(dtype) for spread in (0, 0.5, 0.05)]


@pytest.mark.parametrize("method", ["percentile", "bca"])
@pytest.mark.parametrize(("dtype", "outlier"), [(np.float64, 4e7), (np.float32, 2000)])
def test_an_outlier_of_both_systems_erases_no_difference(method, dtype, outlier):
    truth, worse, better = two_systems(dtype)
    worse[0] = better[0] = outlier
    found = xm.compare(squared_error, truth, worse, better, method=method, n_resamples=200, rng=0)
    assert found.low > 0.05
    assert found.pvalue < 0.02


def test_each_part_of_a_result_has_the_rounding_of_its_own_type():
    def far_from_zero(truth, pred):
        return 1e7 + squared_error(truth, pred)

    def both(truth, pred):
        return far_from_zero(truth, pred), np.float32(pred.mean())

    alone, beside = (xm.compare(x, *two_systems(), rng=0) for x in (far_from_zero, both))
    assert [field[0] for field in beside] == list(alone)
    assert alone.low > 0
