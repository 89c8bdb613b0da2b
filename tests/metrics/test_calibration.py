"""The calibration error and curve, against scikit-learn's bins and the peers' values."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.calibration import calibration_curve

import xpmetrics as xm
from tests.peers import peer_case

both_strategies = pytest.mark.parametrize("strategy", ["uniform", "quantile"])


def forecasts(size=200, seed=0):
    """Many lie on an edge of 4 or of 8 bins."""
    rng = np.random.default_rng(seed)
    sure = rng.integers(0, 33, size) / 32
    return (rng.random(size) < sure**2).astype(np.int64), sure


def error_by_loop(outcome, sure, n_bins, strategy, norm):
    shares = np.linspace(0, 1, n_bins + 1)
    edges = shares if strategy == "uniform" else np.percentile(sure, shares * 100)
    bins = np.searchsorted(edges[1:-1], sure)
    members = [bins == each for each in np.unique(bins)]
    gaps = np.array([abs(outcome[rows].mean() - sure[rows].mean()) for rows in members])
    weights = np.mean(members, axis=1)
    return {"l1": weights @ gaps, "l2": np.sqrt(weights @ gaps**2), "max": gaps.max()}[norm]


@pytest.mark.core
def test_a_bin_holds_its_upper_edge(backend):
    found = backend.call(xm.calibration_error, np.array([1, 0]), np.array([0.25, 0.5]), n_bins=2)
    backend.assert_close(found, 0.125)


@both_strategies
@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
@pytest.mark.parametrize("n_bins", [1, 8, 15])
def test_the_error_follows_its_definition(backend, strategy, norm, n_bins):
    options = {"n_bins": n_bins, "strategy": strategy, "norm": norm}
    found = backend.call(xm.calibration_error, *forecasts(), **options)
    backend.assert_close(found, error_by_loop(*forecasts(), **options))


@both_strategies
@pytest.mark.parametrize("n_bins", [1, 3, 10, 50])
def test_the_curve_is_scikit_learns(backend, strategy, n_bins):
    options = {"n_bins": n_bins, "strategy": strategy}
    found = backend.call(xm.calibration_curve, *forecasts(), compact=False, **options)
    filled = ~np.isnan(found.prob_true)
    backend.assert_close(
        tuple(x[filled] for x in found), calibration_curve(*forecasts(), **options)
    )


@both_strategies
def test_every_edge_is_rounded_as_scikit_learn_rounds_it(strategy):
    for n_bins in range(1, 40):
        edges = np.concat([np.linspace(0, 1, n_bins + 1), np.arange(n_bins + 1) / n_bins])
        sure = np.concat([edges, np.nextafter(edges, 0), np.nextafter(edges, 1)])
        rows, options = (np.arange(sure.size) % 2, sure), {"n_bins": n_bins, "strategy": strategy}
        found = xm.calibration_curve(*rows, **options)
        np.testing.assert_allclose(found, calibration_curve(*rows, **options), 1e-12)


@both_strategies
@pytest.mark.parametrize("unit", [1, 0.125])
def test_weights_count_as_repeats(backend, strategy, unit):
    (outcome, sure), repeats = forecasts(), np.arange(200) % 4
    found = backend.call(
        xm.calibration_error, outcome, sure, strategy=strategy, sample_weight=repeats * unit
    )
    expected = error_by_loop(outcome.repeat(repeats), sure.repeat(repeats), 15, strategy, "l1")
    backend.assert_close(found, expected)


@both_strategies
@pytest.mark.parametrize("from_logits", [False, True])
def test_a_class_axis_gives_the_first_largest_column(backend, strategy, from_logits):
    rng = np.random.default_rng(0)
    truth, logits = rng.integers(4, size=90), rng.normal(size=(90, 4)).astype(np.float32)
    logits[::5, 3] = logits[::5].max(axis=1)
    shares = softmax(logits.astype(float), axis=1)
    if not from_logits:
        shares = (1 + rng.multinomial(12, shares)) / 16
    pred = logits if from_logits else shares
    options = {"n_bins": 6, "strategy": strategy}
    found = backend.call(xm.calibration_error, truth, pred, from_logits=from_logits, **options)
    is_right = pred.argmax(axis=1) == truth
    expected = error_by_loop(is_right, shares.max(axis=1), norm="l1", **options)
    np.testing.assert_allclose(found, expected, 1e-6)


def test_one_logit_per_row_goes_through_a_sigmoid(backend):
    outcome, sure = forecasts()
    logits = 8 * sure - 3.125
    found = backend.call(xm.calibration_error, outcome, logits, from_logits=True)
    backend.assert_close(found, error_by_loop(outcome, expit(logits), 15, "uniform", "l1"))


def test_string_labels():
    outcome, sure = forecasts()
    found = xm.calibration_error(np.where(outcome, "real", "spoof"), sure, pos_label="real")
    assert found == xm.calibration_error(outcome, sure)


@pytest.mark.parametrize("bad", [-0.25, 1.25, np.nan])
def test_what_is_no_probability_is_refused(backend, bad):
    rows = np.array([0, 1]), np.array([0.5, bad])
    backend.assert_refused(lambda: backend.call(xm.calibration_error, *rows), "y_proba")


@pytest.mark.parametrize(
    "option", [{"n_bins": 0}, {"n_bins": 10**10}, {"strategy": "equal"}, {"norm": "L3"}], ids=str
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        xm.calibration_error(*forecasts(), **option)


@pytest.mark.parametrize("case", ["digits", "breast_cancer", "smooth", "on_edges", "multiclass"])
@pytest.mark.parametrize("n_bins", [5, 10, 15])
def test_the_peers_values(reference_data, case, n_bins):
    arrays, values = peer_case(reference_data, "calibration", f"ece_{case}")
    rows, values = (arrays["label"], arrays["proba"]), values[f"bins{n_bins}"]
    for strategy, curve in values["sklearn_curve"].items():
        found = xm.calibration_curve(*rows, n_bins=n_bins, strategy=strategy)
        np.testing.assert_allclose(found, [curve["prob_true"], curve["prob_pred"]], 1e-12)
    if case == "on_edges":  # which the peers give to different bins
        return
    error = xm.calibration_error(*rows, n_bins=n_bins)
    assert error == pytest.approx(values["uncertainty_calibration"]["width_l1"], 1e-12)
    worst = xm.calibration_error(*rows, n_bins=n_bins, norm="max")
    assert worst == pytest.approx(values["netcal"]["width_max"], 1e-12)


def test_one_very_light_row_does_not_move_the_quantiles(backend):
    least = 1e-37 if backend.narrow else 1e-306  # near the least of the widest float
    rng = np.random.default_rng(0)
    truth, proba, weight = rng.integers(2, size=1000), rng.random(1000), np.ones(1000)

    def error(lightest):
        weight[0] = lightest
        return backend.call(
            xm.calibration_error, truth, proba, strategy="quantile", sample_weight=weight
        )

    backend.assert_close(error(least), error(1e-30))
