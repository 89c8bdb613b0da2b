"""The regression errors and deviances, and the scores of what a model explains."""

import numpy as np
import pytest

import xpmetrics as xm
from tests.metrics.sklearn_parity.comparison import (
    NUMPY,
    assert_both_refuse,
    assert_matches,
    cases,
    combinations,
)
from tests.metrics.sklearn_parity.inputs import COUNTS, VALUES, WEIGHTS, weight_choices

OF_VARIANCE = ["r2_score", "explained_variance_score"]
WITH_OUTPUTS = [
    "mean_squared_error",
    "root_mean_squared_error",
    "mean_absolute_error",
    "median_absolute_error",
    "mean_absolute_percentage_error",
    "mean_squared_log_error",
    "root_mean_squared_log_error",
    "mean_pinball_loss",
    "d2_absolute_error_score",
    "d2_pinball_score",
    *OF_VARIANCE,
]
WITH_ONE_OUTPUT = [
    "max_error",
    "mean_tweedie_deviance",
    "mean_poisson_deviance",
    "mean_gamma_deviance",
    "d2_tweedie_score",
]
CONSTANTS = ["constant", "constant_perfect", "constant_shifted", "constant_output"]


@cases(
    ("mean_squared_error", "integers", {}),
    ("mean_squared_error", "outputs", {"multioutput": np.array([1, 0, 2.5])}),
    ("root_mean_squared_error", "outputs", {"sample_weight": WEIGHTS}),
    ("mean_absolute_error", "outputs", {"multioutput": "raw_values", "sample_weight": COUNTS}),
    ("median_absolute_error", "signed", {}),
    ("median_absolute_error", "outputs", {"multioutput": [1, 2, 3], "sample_weight": WEIGHTS}),
    ("max_error", "signed", {}),
    ("mean_absolute_percentage_error", "outputs", {"sample_weight": WEIGHTS}),
    ("mean_absolute_percentage_error", "integers", {}),
    ("mean_squared_log_error", "column", {"multioutput": "raw_values"}),
    ("root_mean_squared_log_error", "outputs", {"sample_weight": COUNTS}),
    ("mean_pinball_loss", "signed", {"alpha": 0.9, "sample_weight": WEIGHTS}),
    ("mean_tweedie_deviance", "single", {"power": -1}),
    ("mean_tweedie_deviance", "zeros", {"power": 1.5}),
    ("mean_tweedie_deviance", "single", {"power": 3, "sample_weight": WEIGHTS}),
    ("mean_poisson_deviance", "zeros", {}),
    ("mean_gamma_deviance", "single", {"sample_weight": COUNTS}),
    ("r2_score", "signed", {}),
    ("r2_score", "outputs", {"multioutput": "variance_weighted", "sample_weight": WEIGHTS}),
    ("r2_score", "constant_output", {"multioutput": "raw_values", "force_finite": False}),
    ("r2_score", "one_row", {}),
    ("explained_variance_score", "outputs", {"sample_weight": COUNTS}),
    ("explained_variance_score", "constant_shifted", {}),
    ("d2_absolute_error_score", "outputs", {"multioutput": "raw_values"}),
    ("d2_pinball_score", "signed", {"alpha": 0.25, "sample_weight": WEIGHTS}),
    ("d2_pinball_score", "single", {"alpha": 0.9}),
    ("d2_tweedie_score", "single", {"power": 1, "sample_weight": WEIGHTS}),
    ("d2_tweedie_score", "single", {"power": 2.5}),
)
def test_options(backend, name, data, options):
    assert_matches(backend, name, *VALUES[data], **options)


@pytest.mark.parametrize("name", WITH_OUTPUTS)
@pytest.mark.parametrize(
    "data", ["single", "column", "outputs", "integers", "perfect", "zeros", *CONSTANTS]
)
def test_every_multioutput(name, data):
    y_true, y_pred = VALUES[data]
    ways = ["raw_values", "uniform_average"]
    if name in OF_VARIANCE:
        ways.append("variance_weighted")
    if y_true.size > len(y_true):
        ways.append([0.5, 2, 0][: y_true.shape[1]])
    for options in combinations(multioutput=ways, sample_weight=weight_choices(y_true)):
        assert_matches(NUMPY, name, y_true, y_pred, **options)


@pytest.mark.parametrize("name", WITH_OUTPUTS + WITH_ONE_OUTPUT)
@pytest.mark.parametrize("data", ["column", "integers", "perfect", "one_row"])
def test_defaults(name, data):
    assert_matches(NUMPY, name, *VALUES[data])


@pytest.mark.parametrize("name", OF_VARIANCE)
@pytest.mark.parametrize("data", CONSTANTS)
def test_constant_truth_without_force_finite(name, data):
    for way in ("raw_values", "uniform_average", "variance_weighted"):
        assert_matches(
            NUMPY, name, *VALUES[data], multioutput=way, force_finite=False, nan_warns=True
        )


def test_max_error_leaves_out_rows_of_no_weight():
    assert xm.max_error([0, 0, 0], [1, 3, 9], sample_weight=[5, 0.5, 0]) == 3


@pytest.mark.parametrize("name", ["mean_pinball_loss", "d2_pinball_score"])
@pytest.mark.parametrize("alpha", [0, 0.1, 0.25, 0.5, 0.9, 1])
def test_alpha(name, alpha):
    for data in ("signed", "outputs", "integers", "zeros"):
        y_true, y_pred = VALUES[data]
        for weights in weight_choices(y_true):
            assert_matches(NUMPY, name, y_true, y_pred, alpha=alpha, sample_weight=weights)


@pytest.mark.parametrize("name", ["mean_tweedie_deviance", "d2_tweedie_score"])
@pytest.mark.parametrize("power", [-2, -0.5, 0, 1, 1.25, 2, 3])
def test_power(name, power):
    y_true, y_pred = VALUES["single"]
    if power <= 0:
        y_true = y_true - 4
    elif power < 2:
        y_true = np.maximum(y_true - 4, 0)
    for weights in weight_choices(y_true):
        assert_matches(NUMPY, name, y_true, y_pred, power=power, sample_weight=weights)


@pytest.mark.parametrize(
    "weights", [[1, 1, 1, 1], [1, 1, 2, 0], [2, 0, 0, 2], [0, 0, 0, 1], [0.25, 0.25, 0.375, 0.125]]
)
def test_median_where_the_weight_splits_evenly(weights):
    errors = [1.0, 2.0, 4.0, 8.0]
    assert_matches(NUMPY, "median_absolute_error", [0] * 4, errors, sample_weight=weights)


@pytest.mark.parametrize("name", WITH_OUTPUTS + WITH_ONE_OUTPUT)
def test_a_column_pairs_with_a_vector(name):
    y_true, y_pred = VALUES["single"]
    assert_matches(NUMPY, name, y_true[:, None], y_pred)
    assert_matches(NUMPY, name, y_true, y_pred[:, None])


@pytest.mark.parametrize("name", WITH_OUTPUTS + WITH_ONE_OUTPUT)
@pytest.mark.parametrize(
    ("y_true", "y_pred", "match"),
    [
        ([1, 2], [1, 2, 3], "y_true|y_pred"),
        ([], [], "empty"),
        ([1, np.nan], [1, 2], "y_true"),
        ([1, 2], [1, np.inf], "y_pred"),
        ([[1, 2], [3, 4]], [[1, 2, 3], [4, 5, 6]], "y_true|y_pred"),
        ([1, 2], [[1, 2], [3, 4]], "y_true|y_pred"),
    ],
)
def test_refuses_bad_values_and_shapes(name, y_true, y_pred, match):
    assert_both_refuse(name, y_true, y_pred, match=match)


@pytest.mark.parametrize("name", WITH_ONE_OUTPUT)
def test_refuses_several_outputs_where_scikit_learn_does(name):
    assert_both_refuse(name, *VALUES["outputs"], match="y_true must have one value per row")


@pytest.mark.parametrize(
    ("name", "arrays", "options", "match"),
    [
        ("mean_squared_error", VALUES["outputs"], {"multioutput": [1, 2]}, "multioutput"),
        ("mean_squared_error", VALUES["single"], {"multioutput": [1]}, "multioutput"),
        ("mean_absolute_error", VALUES["outputs"], {"multioutput": "variance_weighted"}, "multi"),
        ("mean_squared_log_error", ([-1, 1], [1, 1]), {}, "y_true"),
        ("root_mean_squared_log_error", ([1, 1], [1, -1]), {}, "y_pred"),
        ("mean_pinball_loss", VALUES["single"], {"alpha": 1.5}, "alpha"),
        ("d2_pinball_score", VALUES["single"], {"alpha": -0.5}, "alpha"),
        ("mean_tweedie_deviance", VALUES["single"], {"power": 0.5}, "power"),
        ("mean_tweedie_deviance", ([1, 1], [1, 0]), {"power": -1}, "y_pred"),
        ("d2_tweedie_score", ([-1, 1], [1, 1]), {"power": 1.5}, "y_true"),
        ("mean_poisson_deviance", ([-1, 1], [1, 1]), {}, "y_true"),
        ("mean_poisson_deviance", ([1, 1], [0, 1]), {}, "y_pred"),
        ("mean_gamma_deviance", ([0, 1], [1, 1]), {}, "y_true"),
    ],
)
def test_refuses_what_scikit_learn_refuses(name, arrays, options, match):
    assert_both_refuse(name, *arrays, match=match, **options)


@pytest.mark.parametrize("name", ["d2_absolute_error_score", "d2_pinball_score"])
def test_a_weight_lost_in_the_running_sum_still_leaves_its_gap(backend, name):
    truth, pred, weight = np.array([[0, 10, 11], [1, 9, 9], [1, 2.0**-60, 1]])
    found = backend.call(getattr(xm, name), truth, pred, sample_weight=weight)
    backend.assert_close(found, 1 - 3 / 11)


def test_d2_with_weights_that_decay_over_many_rows():
    truth, noise = np.random.default_rng(0).normal(size=(2, 10_000))
    weight = 0.99 ** np.arange(truth.size)
    assert_matches(NUMPY, "d2_pinball_score", truth, truth + noise / 2, sample_weight=weight)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("rows", [1000, 4000, 100_000, 300_000])
def test_equal_fractional_weights_give_the_plain_median(rows, tied):
    errors = np.arange(rows) % (2 if tied else rows) * 1.0
    found = xm.median_absolute_error(np.zeros(rows), errors, sample_weight=np.full(rows, 0.1))
    assert found == np.median(errors)
