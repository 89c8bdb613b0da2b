"""The bootstrap's named methods, which draw rows with replacement, and what all methods share."""

from functools import partial
from unittest import mock

import numpy as np
import pytest

import xpmetrics as xm
from tests.backends import leaves
from tests.examples import ALL_EXAMPLES, binary_scores
from xpmetrics._backend import backend_for

Y, SCORE = binary_scores(np.random.default_rng(0), 60)
RIVAL = SCORE + np.random.default_rng(1).integers(-4, 5, 60) / 4
NUMERIC = [example for example in ALL_EXAMPLES if not (example.is_text or example.is_curve)]


def _resamples(y, score, **keywords):
    """The rows of each resample, as a function of the user sees them."""
    seen = []

    def record(y, score):
        seen.append((y, score))
        return 0.0

    xm.bootstrap(record, y, score, method="percentile", rng=0, **keywords)
    return seen[1:]  # the first call gives the estimate


@pytest.mark.filterwarnings("ignore::xpmetrics.UndefinedMetricWarning")
@pytest.mark.parametrize("example", NUMERIC, ids=str)
def test_resamples_as_weights_equal_repeated_rows(example):
    metric, (y, pred) = partial(example.function, **example.options), example.inputs(0, 48)
    per_row = example.per_row(0, 48)
    if example.takes("sample_weight"):
        per_row["sample_weight"] = np.arange(48) % 3 + 1

    def on_rows(y, pred, **keywords):
        return metric(y, pred, **keywords)

    keywords = {"n_resamples": 12, "rng": 0, "clusters": np.arange(48) % 8, **per_row}
    found = xm.bootstrap(
        {"ours": metric, "called": on_rows}, y, pred, method="percentile", **keywords
    )
    assert leaves(found["ours"])
    for ours, called in zip(leaves(found["ours"]), leaves(found["called"]), strict=True):
        np.testing.assert_allclose(ours, called, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", ["median_absolute_error", "d2_absolute_error_score", "r2_score"])
def test_a_jackknife_of_another_length_than_the_resamples(name):
    def on_rows(y, pred):
        return getattr(xm, name)(y, pred)

    found = xm.bootstrap([name, on_rows], SCORE, RIVAL, n_resamples=20, method="bca", rng=0)
    np.testing.assert_allclose(found[name], found["on_rows"], rtol=1e-12)


@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_the_standard_error_is_near_delongs(backend, method):
    found = backend.call(xm.bootstrap, "roc_auc_score", Y, SCORE, method=method, rng=0)
    expected = xm.delong(Y, SCORE)
    backend.assert_close(found.estimate, expected.estimate)
    assert found.low < found.estimate < found.high
    # 1,000 resamples give a standard error to about 2%, and DeLong's is 2% larger at this size.
    np.testing.assert_allclose(found.standard_error, expected.standard_error, rtol=0.12)


def test_the_same_seed_gives_the_same_interval(backend):
    keywords = {"n_resamples": 30, "clusters": np.arange(60) % 10, "num_groups": 10}
    first, again, other = (
        backend.call(xm.bootstrap, "cllr", Y, SCORE, rng=seed, **keywords) for seed in (3, 3, 4)
    )
    assert first == again != other


def test_many_slabs_take_one_sort_and_any_number_of_threads(monkeypatch):
    y, score = binary_scores(np.random.default_rng(0), 5000)
    kind, found = type(backend_for(score)), []
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        original = kind.sort_order
        with mock.patch.object(kind, "sort_order", autospec=True, side_effect=original) as sort:
            metrics = ["roc_auc_score", "equal_error_rate"]
            found.append(xm.bootstrap(metrics, y, score, method="percentile", rng=0))
        assert sum(call.args[1].dtype.kind == "f" for call in sort.call_args_list) == 1
    assert found[0] == found[1]


def test_limits_are_quantiles_of_the_resamples():
    values = [
        xm.roc_auc_score(*rows) for rows in _resamples(Y, SCORE, n_resamples=50, stratify=True)
    ]
    keywords = {"n_resamples": 50, "confidence_level": 0.8, "method": "percentile", "rng": 0}
    found = xm.bootstrap("roc_auc_score", Y, SCORE, **keywords)
    expected = *np.quantile(values, [0.1, 0.9]), np.std(values, ddof=1)
    np.testing.assert_allclose(found[1:], expected, rtol=1e-12)


def test_each_class_keeps_its_size():
    y = np.arange(60) % 7 % 3
    for drawn, _ in _resamples(y, SCORE, n_resamples=20, stratify=True):
        np.testing.assert_array_equal(np.bincount(drawn), np.bincount(y))


def test_clusters_are_drawn_whole():
    sizes = np.array([1, 9, 20, 30])
    clusters = np.repeat(["d", "a", "c", "b"], sizes)
    for _, rows in _resamples(Y, np.arange(60), n_resamples=20, clusters=clusters):
        times = np.bincount(rows, minlength=60)
        per_cluster = times[np.cumsum(sizes) - 1]
        np.testing.assert_array_equal(times, np.repeat(per_cluster, sizes))
        assert per_cluster.sum() == 4


def test_masked_rows_do_not_exist():
    keep, interval = np.arange(60) % 4 > 0, partial(xm.bootstrap, "cllr", n_resamples=50, rng=0)
    masked = interval(Y, np.where(keep, SCORE, np.nan), where=keep)
    np.testing.assert_allclose(masked, interval(Y[keep], SCORE[keep]), rtol=1e-12)


def test_undefined_resamples_are_counted():
    y, keywords = (np.arange(60) < 5).astype(int), {"clusters": np.arange(60) // 10}
    lacking = sum(not drawn.any() for drawn, _ in _resamples(y, SCORE, n_resamples=80, **keywords))
    with pytest.warns(xm.UndefinedMetricWarning, match=f" {lacking} of 80 resamples"):
        found = xm.bootstrap(
            "roc_auc_score", y, SCORE, n_resamples=80, method="percentile", rng=0, **keywords
        )
    assert np.isfinite(found).all()


@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_a_skewed_statistic_against_scipy(method):
    stats = pytest.importorskip("scipy.stats")
    errors = np.random.default_rng(0).exponential(size=30)
    keywords = {"n_resamples": 40_000, "method": method, "rng": 0}
    found = xm.bootstrap("mean_squared_error", np.zeros(30), errors, **keywords)
    expected = stats.bootstrap((errors**2,), np.mean, **keywords)
    limits, noise = expected.confidence_interval, 0.15 * expected.standard_error
    np.testing.assert_allclose([found.low, found.high], limits, atol=noise)


def test_a_comparison_is_paired(backend):
    found = backend.call(xm.compare, "roc_auc_score", Y, SCORE, RIVAL, method="percentile", rng=0)
    expected = xm.delong_test(Y, SCORE, RIVAL, method="normal")
    backend.assert_close(found.difference, expected.difference)
    np.testing.assert_allclose(found[1:3], expected[1:3], atol=0.1 * (expected.high - expected.low))


@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_swapping_the_systems_mirrors_the_comparison(method):
    compare = partial(xm.compare, "cllr", Y, n_resamples=200, method=method, rng=0)
    difference, low, high, pvalue = compare(SCORE, RIVAL)
    np.testing.assert_allclose(compare(RIVAL, SCORE), (-difference, -high, -low, pvalue))
    assert compare(SCORE, SCORE) == (0, 0, 0, 1)


@pytest.mark.parametrize(
    ("name", "value"),
    [("confidence_level", level) for level in (0, 1, 95, np.nan)]
    + [("n_resamples", 0), ("n_resamples", 2.5), ("method", "basic")]
    + [("clusters", [0] * 60), ("clusters", [0, 1])],
)
def test_impossible_designs(name, value):
    for tool in (partial(xm.bootstrap, "cllr", Y), partial(xm.compare, "cllr", Y, RIVAL)):
        with pytest.raises((ValueError, TypeError), match=name):
            tool(SCORE, **{name: value})


def test_a_curve_has_no_interval():
    with pytest.raises(TypeError, match="roc_curve"):
        xm.bootstrap("roc_curve", Y, SCORE)


def test_a_plain_function_may_return_a_dict():
    values = np.random.default_rng(0).normal(size=30)
    named = xm.bootstrap(lambda _, x: {"mean": x.mean(), "spread": x.std()}, values, values, rng=0)
    alone = xm.bootstrap(lambda _, x: x.std(), values, values, rng=0)
    assert [field["spread"] for field in named] == list(alone)


@pytest.mark.parametrize("function", [lambda _, x: np.unique(x), lambda _, x: "good"])
def test_a_plain_function_must_return_a_fixed_set_of_numbers(function):
    values = np.arange(30.0)
    with pytest.raises(TypeError, match="no fixed set of numbers"):
        xm.bootstrap(function, values, values, rng=0)
