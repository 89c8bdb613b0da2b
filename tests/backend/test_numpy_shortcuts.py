"""NumPy's shortcuts for ties, sorted input and dense searches change no value."""

import math

import numpy as np
import pytest

import xpmetrics as xm
from xpmetrics._backend import HOST, portable_only
from xpmetrics._backend.numpy import arrays, sweep

ROWS = 2 * arrays.BLOCK + 77
METRICS = ["roc_auc_score", "average_precision_score", "equal_error_rate"]


def assert_matches_portable(truth, score, **keywords):
    found = xm.evaluate(METRICS, truth, score, **keywords)
    with portable_only():
        expected = xm.evaluate(METRICS, truth, score, **keywords)
    for name in METRICS:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-12)


def mostly_tied(rng, dtype):
    """A few common scores, and 2% of the rows with rare ones."""
    rare = rng.random(ROWS) < 0.02
    score = np.where(rare, rng.normal(size=ROWS) * 30, rng.integers(-9, 10, ROWS)).astype(dtype)
    if score.dtype.kind == "f":
        score[:4000] = rng.choice([-0.0, 0.0, np.inf, -np.inf], 4000)
    return score


@pytest.mark.parametrize("extra", [None, "where", "sample_weight"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "float32", "float64"])
def test_tallied_ties(dtype, extra):
    rng = np.random.default_rng(0)
    score = mostly_tied(rng, dtype)
    truth = rng.random(ROWS) < np.where(score > 0, 0.6, 0.3)
    values = {"where": rng.random(ROWS) < 0.8, "sample_weight": rng.integers(0, 5, ROWS) / 4}
    if extra == "where" and score.dtype.kind == "f":
        score[~values["where"]] = np.nan
    assert sweep.common_scores(score) is not None
    assert_matches_portable(truth, score, **({extra: values[extra]} if extra else {}))


def test_tallied_ties_in_a_strided_column():
    rng = np.random.default_rng(0)
    columns = np.stack([mostly_tied(rng, "float32"), rng.random(ROWS, np.float32)], axis=1)
    assert sweep.common_scores(columns[:, 1]) is None
    assert_matches_portable((columns[:, 1] < 0.5)[::-1], columns[::-1, 0])


def test_a_tally_of_weights_does_not_drift():
    score, truth = np.ones(ROWS), np.arange(ROWS) > 0
    table = sweep.common_scores(score)
    *_, weights = sweep.tallied(table, score, truth, np.full(ROWS, 0.1))
    np.testing.assert_allclose(weights, [0.1, math.fsum([0.1] * (ROWS - 1))], rtol=1e-15)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("swapped", [False, True], ids=["in order", "but for one pair"])
@pytest.mark.parametrize("direction", [1, -1])
def test_sorted_scores(direction, swapped, weighted):
    rng = np.random.default_rng(0)
    score, truth = np.sort(rng.random(ROWS, np.float32))[::direction], rng.random(ROWS) < 0.5
    if swapped:
        score[[5, -5]] = score[[-5, 5]]
    weights = {"sample_weight": rng.integers(0, 5, ROWS) / 4} if weighted else {}
    assert_matches_portable(truth, score, **weights)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_merging_finds_what_searching_does(dtype):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind == "f":
        tiny = np.finfo(dtype).smallest_subnormal
        ends = [-np.inf, -3e38, -2, -1, -tiny, -0.0, 0.0, tiny, 1, 2, 3e38, np.inf]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        ends = [low, low + 1, low // 2, -1, 0, 1, high // 2, high // 2 + 1, high - 1, high]
    pool = np.array(ends, dtype)
    for start in range(pool.size):
        for stop in range(start + 1, pool.size + 1):
            keys, needles = (np.sort(rng.choice(x, 1500)) for x in (pool, pool[start:stop]))
            expected = keys.searchsorted(needles), keys.searchsorted(needles, "right")
            np.testing.assert_array_equal(sweep.locate(keys, needles), expected)


@pytest.mark.parametrize("tied", [False, True])
def test_nan_spoils_only_its_own_long_model(tied):
    rng = np.random.default_rng(0)
    truth, scores = rng.random(ROWS) < 0.5, rng.random((2, ROWS), np.float32)
    scores = scores.round(1) if tied else scores
    scores[0, ::7] = np.nan
    with pytest.warns(xm.UndefinedMetricWarning, match="NaN"):
        found = xm.roc_auc_score(truth, scores, axis=1)
    np.testing.assert_array_equal(found, [np.nan, xm.roc_auc_score(truth, scores[1])])


def test_a_table_counts_as_a_search_does():
    rng = np.random.default_rng(0)
    special = [-np.inf, -1e300, -0.0, 0.0, 1e-320, 1.0, 1.0, 1 + 1e-15, 1e300, np.inf]
    rising = np.sort(np.concat([rng.normal(size=200), 1 - rng.random(50) / 1e6, special]))
    values = np.concat([rng.normal(size=40_000), 1 - rng.random(500) / 1e6, rising])
    with np.errstate(all="ignore"):
        found = HOST.count_up_to(rising, values)
    np.testing.assert_array_equal(found, rising.searchsorted(values, side="right"))
