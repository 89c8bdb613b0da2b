"""A metric that has no unit gives the same value for inputs of any size."""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm

RNG = np.random.default_rng(0)
Y = RNG.gamma(4, size=60)
Z, WEIGHT = Y * RNG.lognormal(0, 0.3, 60), RNG.integers(0, 4, 60) / 2
SCALES = np.array([1, 1e160, 1e-160, 1e-200, 1e300, 1e-300, 1e100])
METRICS = {
    "pearson": xm.pearson_corrcoef,
    "concordance": xm.concordance_corrcoef,
    "r2": xm.r2_score,
    "explained": xm.explained_variance_score,
    **{f"tweedie{p}": partial(xm.d2_tweedie_score, power=p) for p in (-1, 0, 1, 2, 3)},
    "absolute": xm.d2_absolute_error_score,
}
each_metric = pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)


@pytest.fixture
def wide(backend):
    """The backend, with float64 inputs."""
    if backend.library != "jax":
        yield backend
        return
    with type(backend)(backend.name + "-x64").active() as target:
        yield target


@each_metric
@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
def test_both_inputs_scaled(wide, metric, weight):
    y, z = (x * SCALES[:, None] for x in (Y, Z))
    found = wide.call(metric, y, z, sample_weight=weight, axis=1)
    wide.assert_close(found, np.full(len(SCALES), metric(Y, Z, sample_weight=weight)))


@pytest.mark.core
@pytest.mark.parametrize("scale", [1e160, -1e-160, 1e-300, 1e307])
def test_one_input_scaled(wide, scale):
    expected = np.sign(scale) * np.corrcoef(Y, Z)[0, 1]
    wide.assert_close(wide.call(xm.pearson_corrcoef, Y, Z * scale), expected)
    wide.assert_close(wide.call(xm.pearson_corrcoef, Z * scale, Y), expected)


def test_a_far_larger_prediction_has_a_tiny_concordance(wide):
    expected = 2 * np.cov(Y, Z, bias=True)[0, 1] / np.mean(Z**2)
    wide.assert_close(wide.call(xm.concordance_corrcoef, Y, Z * 1e160) * 1e160, expected)


@each_metric
@pytest.mark.parametrize(("scale", "of_weights"), [(1e10, 1e300), (1e-30, 1e-280)])
def test_extreme_weights_beside_moderate_values(metric, scale, of_weights):
    if metric is xm.d2_absolute_error_score:
        with pytest.raises(ValueError, match="beyond the range of float64"):
            metric(Y * scale, Z * scale, sample_weight=WEIGHT * of_weights)
        return
    found = metric(Y * scale, Z * scale, sample_weight=WEIGHT * of_weights)
    assert found == pytest.approx(metric(Y, Z, sample_weight=WEIGHT), rel=1e-12)


@pytest.mark.parametrize("metric", [xm.pearson_corrcoef, xm.r2_score])
def test_a_huge_row_of_no_weight_changes_nothing(wide, metric):
    z = np.where(WEIGHT > 0, Z * 1e-200, 1e200)
    found = wide.call(metric, Y * 1e-200, z, sample_weight=WEIGHT)
    wide.assert_close(found, metric(Y, Z, sample_weight=WEIGHT))


@pytest.mark.parametrize("metric", [xm.r2_score, xm.explained_variance_score])
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_outputs_are_weighed_by_variance_and_a_constant_is_told_apart(wide, metric, scale):
    y, z = np.stack([Y, 8 * Z, 0 * Y], 1), np.stack([Z, 7 * Y, Y], 1)
    for how in ("variance_weighted", "raw_values"):
        found = wide.call(metric, y * scale, z * scale, multioutput=how)
        wide.assert_close(found, metric(y, z, multioutput=how))


@each_metric
@pytest.mark.parametrize("scale", [1e160, 1e-200])
def test_groups_intervals_and_long_input(metric, scale):
    def results(y, z):
        interval = xm.bootstrap(metric, y, z, n_resamples=50, rng=0)
        groups = xm.by_group(metric, y, z, groups=np.arange(60) % 3).values
        return [interval.low, interval.high, *groups, metric(*np.repeat([y, z], 5000, axis=1))]

    np.testing.assert_allclose(results(Y * scale, Z * scale), results(Y, Z), rtol=1e-12)


@pytest.mark.parametrize("name", ["pearson", "concordance", "r2", "explained", "tweedie3"])
@pytest.mark.parametrize("scale", [1e160, 1e-200])
def test_a_stream_whose_batches_differ_in_size(wide, name, scale):
    metric, growth = METRICS[name], np.repeat([1, 64, 1 / 8], 20)

    def streamed(y, z, nothing):
        stream = xm.Accumulator(metric).update(y[:20], z[:20], where=nothing)
        for start in (0, 20, 40):
            stream = stream.update(y[start : start + 20], z[start : start + 20])
        return stream.compute()

    found = wide.call(streamed, Y * growth * scale, Z * growth * scale, np.zeros(20, bool))
    wide.assert_close(found, metric(Y * growth, Z * growth))


@each_metric
def test_dask_chunks(metric):
    dask_array = pytest.importorskip("dask.array")
    y, z = (dask_array.from_array(x * 1e160, chunks=7) for x in (Y, Z))
    assert metric(y, z).compute() == pytest.approx(metric(Y, Z), rel=1e-12)
