"""Derivatives under JAX, against central differences of the float64 result on NumPy."""

import warnings
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm

pytestmark = [pytest.mark.only("jax"), pytest.mark.compiles]

WEIGHTS = np.array([1, 0.5, 2, 0, 1.25, 3])
SHOWN = np.array([True, True, False, True, True, True])
# No two errors are equal and none is 0, so that no input sits on a kink.
TRUTH = np.array([1.5, 4, 2.25, 7, 0.5, 3.25])
VALUES = TRUTH, TRUTH + np.array([0.25, -1, 0.75, 1.5, 0.375, -0.625])
OUTPUTS = np.stack([TRUTH, 2 * TRUTH[::-1]], axis=1), np.stack([VALUES[1], TRUTH + 2], axis=1)
MEMBERS = TRUTH, VALUES[1][:, None] + np.array([0.5, -0.875, 0.125])
BINARY = np.array([0, 1, 1, 0, 1, 0]), np.array([2, 13, 7, 9, 15, 5]) / 16
COLUMNS = (
    np.array([0, 2, 1, 1, 2, 1]),
    np.array([[9, 4, 3], [2, 5, 9], [6, 7, 3], [1, 3, 12], [8, 3, 5], [2, 13, 1]]) / 16,
)
MARGINS = BINARY[0], 5 * BINARY[1] - 2.5
LOGITS = COLUMNS[0], 5 * COLUMNS[1] - 2.5

from_logits = partial(xm.log_loss, from_logits=True)
CASES = {
    "mean_squared_error": (xm.mean_squared_error, OUTPUTS),
    "root_mean_squared_error": (partial(xm.root_mean_squared_error, multioutput=[1, 3]), OUTPUTS),
    "mean_absolute_error": (xm.mean_absolute_error, VALUES),
    "median_absolute_error": (xm.median_absolute_error, VALUES),
    "max_error": (xm.max_error, VALUES),
    "mean_absolute_percentage_error": (xm.mean_absolute_percentage_error, VALUES),
    "mean_squared_log_error": (xm.mean_squared_log_error, VALUES),
    "root_mean_squared_log_error": (xm.root_mean_squared_log_error, VALUES),
    "mean_pinball_loss": (partial(xm.mean_pinball_loss, alpha=0.75), VALUES),
    "crps": (xm.crps, MEMBERS),
    "fair_crps": (partial(xm.crps, fair=True), MEMBERS),
    "mean_tweedie_deviance": (partial(xm.mean_tweedie_deviance, power=1.5), VALUES),
    "mean_poisson_deviance": (xm.mean_poisson_deviance, (np.floor(TRUTH), VALUES[1])),
    "mean_gamma_deviance": (xm.mean_gamma_deviance, VALUES),
    "r2_score": (partial(xm.r2_score, multioutput="variance_weighted"), OUTPUTS),
    "explained_variance_score": (xm.explained_variance_score, VALUES),
    "d2_absolute_error_score": (xm.d2_absolute_error_score, VALUES),
    "d2_pinball_score": (partial(xm.d2_pinball_score, alpha=0.25), VALUES),
    "d2_tweedie_score": (partial(xm.d2_tweedie_score, power=1), VALUES),
    "log_loss": (xm.log_loss, BINARY),
    "log_loss_of_logits": (from_logits, MARGINS),
    "log_loss_of_logit_columns": (from_logits, LOGITS),
    "d2_log_loss_score": (xm.d2_log_loss_score, COLUMNS),
    "brier_score_loss": (xm.brier_score_loss, COLUMNS),
    "d2_brier_score": (xm.d2_brier_score, BINARY),
    "brier_of_logits": (partial(xm.brier_score_loss, from_logits=True), LOGITS),
    "perplexity": (xm.perplexity, BINARY),
    "perplexity_of_logits": (partial(xm.perplexity, from_logits=True), LOGITS),
    "pearson_corrcoef": (xm.pearson_corrcoef, VALUES),
    "concordance_corrcoef": (xm.concordance_corrcoef, VALUES),
    "mean_value": (xm.mean_value, VALUES),
    "hinge_loss": (xm.hinge_loss, MARGINS),
    "cllr": (xm.cllr, MARGINS),
    "losses.squared_error": (xm.losses.squared_error, VALUES),
    "losses.absolute_error": (xm.losses.absolute_error, OUTPUTS),
    "losses.pinball": (partial(xm.losses.pinball, alpha=0.25), VALUES),
    "losses.log_loss": (xm.losses.log_loss, COLUMNS),
    "losses.brier": (xm.losses.brier, BINARY),
    "losses.hinge": (xm.losses.hinge, LOGITS),
}


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture
def gradient(backend, jax):
    """The gradient of a function's sum at a NumPy point: `grad`, or `jit(grad)` when traced."""

    def at(function, point):
        derived = jax.grad(lambda value: function(value).sum())
        return np.asarray((jax.jit(derived) if backend.traced else derived)(backend.array(point)))

    return at


def central_differences(function, point, step=2.0**-16):
    def slope(direction):
        return np.sum(function(point + direction) - function(point - direction)) / (2 * step)

    directions = step * np.eye(point.size).reshape(-1, *point.shape)
    # A step in one column takes that row's sum off 1, which would warn.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*sum to")
        return np.reshape([slope(each) for each in directions], point.shape)


def assert_same_slopes(backend, actual, expected):
    assert np.any(expected)
    # With x64 the limit is the error of the differences themselves.
    tolerance = 1e-6 if backend.narrow else 1e-7
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def test_every_metric_of_values_or_probabilities_has_a_case():
    def takes_numbers(name):
        try:
            return xm.metric_info(name).prediction in ("value", "probability")
        except ValueError:
            return False

    by_rank_or_bin = {"spearman_corrcoef", "calibration_error", "calibration_curve"}
    by_rank_or_bin |= {"kendall_tau", "concordance_index"}
    assert set(filter(takes_numbers, xm.__all__)) - set(CASES) == by_rank_or_bin
    assert {f"losses.{name}" for name in xm.losses.__all__} - set(CASES) == {"losses.zero_one"}


@pytest.mark.parametrize("case", CASES)
def test_gradient_with_weights_and_a_mask_that_hides_nan(backend, gradient, case):
    metric, (y_true, y_pred) = CASES[case]
    y_true, y_pred = y_true.copy(), y_pred.copy()
    y_true[~SHOWN] = np.nan if y_true.dtype.kind == "f" else -100
    y_pred[~SHOWN] = np.nan
    function = partial(metric, y_true, sample_weight=WEIGHTS, where=SHOWN)
    actual = gradient(function, y_pred)
    assert not actual[~SHOWN].any()
    assert_same_slopes(backend, actual, central_differences(function, y_pred))


@pytest.mark.parametrize(
    ("mode", "case"),
    [
        ("plain", "median_absolute_error"),
        ("plain", "explained_variance_score"),
        ("plain", "log_loss"),
        ("grad_of_jit", "r2_score"),
        ("grad_of_jit", "log_loss_of_logit_columns"),
        ("forward", "root_mean_squared_error"),
        ("forward", "median_absolute_error"),
        ("forward", "d2_log_loss_score"),
    ],
)
def test_other_ways_to_differentiate(backend, jax, mode, case):
    metric, (y_true, y_pred) = CASES[case]
    function = partial(metric, y_true)
    derived = {
        "plain": jax.grad(function),
        "grad_of_jit": jax.grad(jax.jit(function)),
        "forward": jax.jacfwd(function),
    }[mode]
    actual = backend.call(derived, y_pred)
    assert_same_slopes(backend, actual, central_differences(function, y_pred))


@pytest.mark.parametrize("case", ["r2_score", "mean_gamma_deviance"])
def test_gradient_in_the_truth(backend, gradient, case):
    metric, (y_true, y_pred) = CASES[case]
    y_pred_there = backend.array(y_pred)
    actual = gradient(lambda truth: metric(truth, y_pred_there), y_true)
    expected = central_differences(lambda truth: metric(truth, y_pred), y_true)
    assert_same_slopes(backend, actual, expected)


def test_gradient_in_the_weights(backend, gradient):
    y_true, y_proba = BINARY
    y_proba_there, weights = backend.array(y_proba), WEIGHTS + 1
    actual = gradient(lambda w: xm.log_loss(y_true, y_proba_there, sample_weight=w), weights)
    expected = central_differences(lambda w: xm.log_loss(y_true, y_proba, sample_weight=w), weights)
    assert_same_slopes(backend, actual, expected)


def test_a_broken_individual_leaves_the_others_gradients_alone(backend, gradient):
    y_true, y_pred = VALUES
    population = np.stack([y_pred, np.where(SHOWN, y_pred, np.nan)])
    actual = gradient(lambda each: xm.r2_score(y_true, each, axis=1)[0], population)
    expected = central_differences(partial(xm.r2_score, y_true), y_pred)
    assert_same_slopes(backend, actual[0], expected)


@pytest.mark.parametrize(
    ("metric", "y_proba"),
    [
        (xm.log_loss, [0.0, 1, 0, 1]),
        (xm.losses.log_loss, [[1.0, 0], [0, 1], [1, 0], [0, 1]]),
        (xm.d2_log_loss_score, [0.0, 1, 0, 1]),
    ],
    ids=["mean", "columns", "d2"],
)
def test_finite_at_probabilities_0_and_1(backend, gradient, metric, y_proba):
    assert np.isfinite(gradient(partial(metric, [0, 0, 1, 1]), np.array(y_proba))).all()


@pytest.mark.parametrize(
    ("logits", "expected"),
    [
        ([-1000.0, 1000, 0, -1000, 1000, 0], [0, 1, 0.5, -1, 0, -0.5]),
        (
            [[1000.0, -1000], [-1000, 1000], [1000, 1000]] * 2,
            [[0, 0], [-1, 1], [-0.5, 0.5], [1, -1], [0, 0], [0.5, -0.5]],
        ),
    ],
    ids=["sigmoid", "softmax"],
)
def test_logits_of_1000_and_of_0_give_probability_less_truth(backend, gradient, logits, expected):
    function = partial(from_logits, [0, 0, 0, 1, 1, 1], normalize=False)
    backend.assert_close(gradient(function, np.array(logits)), expected)


def test_second_derivative_at_a_logit_of_0(backend, jax):
    hessian = jax.hessian(partial(from_logits, [0, 1], normalize=False))
    backend.assert_close(backend.call(hessian, np.zeros(2)), np.eye(2) / 4)


@pytest.mark.parametrize(
    ("metric", "y_true", "y_pred"),
    [
        (xm.root_mean_squared_error, TRUTH, TRUTH),
        (xm.root_mean_squared_log_error, TRUTH, TRUTH),
        (xm.r2_score, np.ones(6), TRUTH),
    ],
    ids=["rmse_of_0", "rmsle_of_0", "r2_of_a_constant"],
)
def test_no_nan_where_a_root_or_a_divisor_is_0(backend, gradient, metric, y_true, y_pred):
    assert not gradient(partial(metric, y_true), y_pred).any()
