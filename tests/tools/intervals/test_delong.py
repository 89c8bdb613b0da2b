"""DeLong's interval and test against their definition over all pairs of rows."""

import math
from functools import partial
from statistics import NormalDist

import numpy as np
import pytest

import xpmetrics as xm
from tests.metrics.detection.trials import awkward_trials

Z = NormalDist().inv_cdf(0.975)
NORMAL, NORMAL_TEST = (partial(tool, method="normal") for tool in (xm.delong, xm.delong_test))


def _wins(y, score, weight):
    """For each positive and negative: 1 if they are rightly ordered, a half if they tie."""
    if weight is not None:
        y, score = np.repeat(y, weight), np.repeat(score, weight)
    positives, negatives = score[y == 1][:, None], score[y == 0]
    return (positives > negatives) + (positives == negatives) / 2


def _mean_and_error(pairs):
    sides = pairs.mean(axis=0), pairs.mean(axis=1)
    return pairs.mean(), math.sqrt(sum(side.var(ddof=1) / side.size for side in sides))


def _interval(y, score, weight):
    area, error = _mean_and_error(_wins(y, score, weight))
    return area, max(area - Z * error, 0), min(area + Z * error, 1), error


def _comparison(y, a, b, weight):
    gap, error = _mean_and_error(_wins(y, a, weight) - _wins(y, b, weight))
    pvalue = math.erfc(abs(gap) / error / math.sqrt(2))
    return gap, max(gap - Z * error, -1), min(gap + Z * error, 1), pvalue


@pytest.mark.parametrize("weighting", ["plain", "counts", "masked"])
def test_against_all_pairs(backend, weighting):
    interval, test = backend.bind(NORMAL), backend.bind(NORMAL_TEST)
    for seed in range(4):
        (y, score, keywords), live = awkward_trials(seed, 80, weighting, levels=8)
        rival = np.random.default_rng(seed).integers(5, size=80) + score.clip(-2, 2)
        backend.assert_close(interval(y, score, **keywords), _interval(*live))
        expected = _comparison(*live[:2], rival[keywords.get("where", ...)], live[2])
        backend.assert_close(test(y, score, rival, **keywords), expected)


def test_a_batch(backend):
    problems = [awkward_trials(seed, 80, "counts", levels=8)[1] for seed in range(4)]
    y, score, weight = map(np.stack, zip(*problems, strict=True))
    found = backend.call(NORMAL, y, score, sample_weight=weight, axis=1)
    backend.assert_close(np.transpose(found), [_interval(*problem) for problem in problems])


def test_a_nearly_perfect_system_keeps_the_digits_of_its_error():
    y, score, weight = [0, 1, 0, 1], [1, 2, 3, 4], [10**6 - 1, 1, 1, 10**6 - 1]
    # One pair in 10**12 is wrong, so each class adds a variance of 10**-24.
    found = xm.delong(y, score, sample_weight=weight).standard_error
    np.testing.assert_allclose(found, math.sqrt(2) * 1e-12, rtol=1e-6)


def test_systems_that_rank_alike_do_not_differ():
    score = np.arange(10.0) % 7
    assert NORMAL_TEST(np.arange(10) % 2, score, np.exp(score)) == (0, 0, 0, 1)


def test_one_row_of_a_class_has_no_variance():
    with pytest.warns(xm.UndefinedMetricWarning):
        found = NORMAL([0, 1, 1], [1, 2, 3])
    np.testing.assert_equal(tuple(found), (1, np.nan, np.nan, np.nan))


def test_nan_in_the_second_system(backend):
    y, a, b = np.arange(4) % 2, np.arange(4.0), np.array([0, 1, np.nan, 3])
    backend.assert_refused(lambda: backend.call(xm.delong_test, y, a, b), "y_score_b")


@pytest.mark.parametrize("level", [0, 1, 95, -0.5, math.nan])
def test_impossible_levels(level):
    with pytest.raises(ValueError, match="confidence_level"):
        xm.delong([0, 1, 0, 1], [1, 2, 3, 4], confidence_level=level)


@pytest.mark.parametrize("weighting", ["plain", "counts", "masked"])
def test_the_default_is_the_same_on_every_backend(backend, weighting):
    (y, score, keywords), _ = awkward_trials(0, 80, weighting, levels=8)
    rival = np.random.default_rng(0).integers(5, size=80) + score.clip(-2, 2)
    for tool, systems in ((xm.delong, [score]), (xm.delong_test, [score, rival])):
        found = backend.call(tool, y, *systems, **keywords)
        backend.assert_close(found, tool(y, *systems, **keywords))


def test_a_perfect_system_has_an_interval_of_some_width():
    y = np.arange(110) < 10
    estimate, low, high, error = xm.delong(y, y)
    assert (estimate, high, error) == (1, 1, 0)
    assert 0.7 < low < 0.8
    assert xm.delong(y, ~y)[1:3] == pytest.approx((0, 1 - low))


def test_four_rows_show_no_difference():
    assert xm.delong_test([0, 0, 1, 1], [1, 2, 3, 4], [1, 1, 1, 1]).pvalue > 0.3


def test_systems_that_rank_these_rows_alike_may_differ_on_others():
    score = np.arange(100.0) % 7
    difference, low, high, pvalue = xm.delong_test(np.arange(100) % 2, score, np.exp(score))
    assert (difference, pvalue) == (0, 1)
    assert 0.02 < high == -low < 0.06


def test_with_one_row_of_a_class_the_default_is_the_whole_range():
    with pytest.warns(xm.UndefinedMetricWarning):
        assert xm.delong([0, 1, 1], [1, 2, 3])[:3] == (1, 0, 1)
    with pytest.warns(xm.UndefinedMetricWarning):
        assert np.isnan(xm.delong([1, 1, 1], [1, 2, 3])).all()
    assert xm.delong_test([0, 1, 1], [1, 2, 3], [3, 2, 1]) == (1, -1, 1, 1)


def test_with_many_rows_the_default_is_nearly_the_normal_interval():
    rng = np.random.default_rng(0)
    y = rng.random(10_000) < 0.3
    a, b = 1.5 * y + rng.normal(size=(2, y.size))
    for tool, systems in ((xm.delong, [a]), (xm.delong_test, [a, b])):
        found, normal = tool(y, *systems), tool(y, *systems, method="normal")
        assert found[1:3] == pytest.approx(normal[1:3], abs=0.02 * (normal.high - normal.low))


def test_an_unknown_method():
    with pytest.raises(ValueError, match="method"):
        xm.delong([0, 1, 0, 1], [1, 2, 3, 4], method="bca")
    with pytest.raises(ValueError, match="method"):
        xm.delong_test([0, 1, 0, 1], [1, 2, 3, 4], [4, 3, 2, 1], method="bca")
