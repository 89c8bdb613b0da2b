"""Pearson's, Spearman's and Lin's coefficients."""

import numpy as np
import pytest
from scipy import stats

import xpmetrics as xm
from tests.peers import peer_case


def concordance(x, y):
    return 2 * np.cov(x, y, bias=True)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)


REFERENCES = {
    xm.pearson_corrcoef: lambda x, y: stats.pearsonr(x, y).statistic,
    xm.spearman_corrcoef: lambda x, y: stats.spearmanr(x, y).statistic,
    xm.concordance_corrcoef: concordance,
}
each_metric = pytest.mark.parametrize("metric", REFERENCES, ids=lambda metric: metric.__name__)


def pairs(size=120, levels=40):
    x, noise = np.random.default_rng(0).integers(-levels, levels, (2, size)) / 8
    return x, x + noise + 1


@each_metric
@pytest.mark.parametrize("levels", [2, 40, 10**6])
def test_values(backend, metric, levels):
    rows = pairs(levels=levels)
    backend.assert_close(backend.call(metric, *rows), REFERENCES[metric](*rows))


@each_metric
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "int64"])
def test_long_input_of_each_type(metric, dtype):
    x, y = (np.asarray(8 * each, dtype) for each in pairs(300_000, 5000))
    assert metric(x, y) == pytest.approx(REFERENCES[metric](x / 1.0, y.astype(float)), 1e-7)
    assert metric(x, y) == pytest.approx(metric(x.astype(float), y.astype(float)), 1e-12)


@each_metric
def test_weights_count_as_repeats_and_masked_rows_are_not_read(backend, metric):
    (x, y), repeats, keep = pairs(), np.arange(120) % 4, np.arange(120) % 7 > 0
    found = backend.call(metric, x, np.where(keep, y, np.nan), sample_weight=repeats, where=keep)
    backend.assert_close(found, REFERENCES[metric](*(z.repeat(repeats * keep) for z in (x, y))))


@each_metric
@pytest.mark.parametrize("weighted", [False, True])
def test_a_constant_input_is_undefined(backend, metric, weighted):
    weights = {"sample_weight": np.linspace(0.1, 3, 120)} if weighted else {}
    with backend.warns("constant"):
        assert np.isnan(backend.call(metric, pairs()[0], np.full(120, 0.1), **weights))


@each_metric
def test_a_far_offset_costs_a_stream_no_digits(metric):
    x, y = pairs()
    accumulator = xm.Accumulator(metric)
    for part in np.array_split(np.arange(120), [1, 50]):
        accumulator = accumulator.update(x[part] + 2.0**40, y[part] + 2.0**40)
    assert accumulator.compute() == pytest.approx(REFERENCES[metric](x, y), 1e-12)


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_pearson_does_not_depend_on_the_scale(scale):
    x, y = pairs()
    assert xm.pearson_corrcoef(x * scale, y * scale) == pytest.approx(xm.pearson_corrcoef(x, y))


def test_spearman_tells_neighbouring_floats_apart_and_ties_the_zeros():
    x = np.concat([1 + np.arange(3000) * 2.0**-52, [0.0, -0.0, np.inf, -np.inf, 5e-324]])
    x, y = (np.random.default_rng(seed).permutation(x) for seed in (0, 1))
    assert xm.spearman_corrcoef(x, y) == pytest.approx(stats.spearmanr(x, y).statistic, 1e-12)


@pytest.mark.parametrize("case", ["ties", "offset", "100k"])
def test_the_peers_values(reference_data, case):
    arrays, values = peer_case(reference_data, "models", f"correlation_{case}")
    x, y = arrays["x"], arrays["y"]
    assert xm.pearson_corrcoef(x, y) == pytest.approx(values["pearson"], 1e-12)
    assert xm.spearman_corrcoef(x, y) == pytest.approx(values["spearman"], 1e-12)
    if "ccc_keras_float32" in values:
        assert xm.concordance_corrcoef(x, y) == pytest.approx(values["ccc_keras_float32"], 1e-5)


@pytest.mark.parametrize("levels", [10**3, 10**9])
def test_spearman_of_neighbouring_floats_over_several_blocks(levels):
    x, y = 1 + np.random.default_rng(0).integers(levels, size=(2, 300_000)) * 2.0**-52
    assert xm.spearman_corrcoef(x, x + y) == pytest.approx(stats.spearmanr(x, x + y)[0], 1e-12)
