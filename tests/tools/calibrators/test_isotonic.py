"""`fit_isotonic` against scikit-learn's."""

import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression

import xpmetrics as xm
from tests.peers import peer_case

AT = np.arange(-200, 200) / 32


def trials(seed, size, steps):
    rng = np.random.default_rng(seed)
    y = rng.random(size) < 0.4
    return y, np.round(steps * (y + rng.normal(size=size))) / steps, rng.integers(0, 4, size)


def reference(y, score, weight=None):
    return IsotonicRegression(out_of_bounds="clip").fit(score, y, sample_weight=weight)


@pytest.mark.core
@pytest.mark.never("jit")
def test_weights_a_mask_and_applying_it(backend):
    def fit_and_apply(y, score, weight, keep, at):
        fitted = xm.fit_isotonic(y, score, sample_weight=weight, where=keep)
        return fitted, fitted(at)

    (y, score, weight), keep = trials(0, 60, 2), np.arange(60) % 7 > 0
    fitted, found = backend.call(fit_and_apply, y, np.where(keep, score, np.nan), weight, keep, AT)
    model = reference(y[keep], score[keep], weight[keep])
    backend.assert_close(fitted, (model.X_thresholds_, model.y_thresholds_))
    np.testing.assert_allclose(found, model.predict(AT), atol=backend.rtol)


@pytest.mark.filterwarnings("ignore:fit_isotonic gives a constant")
@pytest.mark.parametrize("size", [1, 2, 3, 10, 5000])
@pytest.mark.parametrize("steps", [1, 1024])
def test_any_size_with_and_without_ties(size, steps):
    for seed in range(10):
        y, score, weight = trials(seed, size, steps)
        weight = (weight + 1) / 3 if seed % 2 else None
        found = xm.fit_isotonic(y, score, sample_weight=weight)(AT)
        np.testing.assert_allclose(found, reference(y, score, weight).predict(AT), atol=1e-12)


def test_a_fitted_map_applies_on_any_backend(backend):
    fitted = xm.fit_isotonic(["no", "yes", "no", "yes"], [1, 2, 3, 4], pos_label="yes")
    found = backend.call(fitted, np.array([[-np.inf, 1.5], [np.nan, np.inf]]))
    backend.assert_close(found, np.array([[0, 0.25], [np.nan, 1]]))


def test_one_class_gets_a_warning():
    with pytest.warns(xm.UndefinedMetricWarning, match="lacks positives or negatives"):
        assert xm.fit_isotonic([0, 0], [1, 2])(1.5) == 0


def test_refusals(backend):
    y, score, _ = trials(0, 20, 2)
    with pytest.raises(ValueError, match="takes no batch axes"):
        backend.call(xm.fit_isotonic, y, np.stack([score, score]), axis=1)
    with pytest.raises(ValueError, match="JAX trace" if backend.traced else "finite"):
        backend.call(xm.fit_isotonic, y, np.where(y, np.inf, score))


@pytest.mark.parametrize("name", ["evalita", "ties", "separable"])
def test_the_peers_values(reference_data, name):
    rows, values = peer_case(reference_data, "calibration", f"fit_{name}")
    for kind, weight in (("unweighted", None), ("weighted", rows["weight"])):
        fitted = xm.fit_isotonic(rows["label"], rows["score"], sample_weight=weight)
        peer = values[kind]["isotonic"]
        np.testing.assert_allclose(fitted(rows["at"]), peer["predicted"], rtol=1e-12)
        np.testing.assert_allclose(fitted(peer["x"]), peer["y"], rtol=1e-12)
