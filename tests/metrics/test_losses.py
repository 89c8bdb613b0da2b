"""`xm.losses`, `predict_labels` and `metric_info`."""

from functools import partial

import numpy as np
import pytest
import scipy.special
import sklearn.metrics

import xpmetrics as xm
from tests.metrics.sklearn_parity.inputs import LABELS, PROBABILITIES, ROWS, VALUES, WEIGHTS

FOUR = {"labels": [0, 1, 2, 3]}
TWO = {"labels": [0, 1]}
MARGINS = PROBABILITIES["multiclass"][0], 6 * PROBABILITIES["multiclass"][1] - 3
RAW = {"multioutput": "raw_values"}
# Each loss with its metric, inputs, options, and what scikit-learn needs besides for one row.
CASES = {
    "squared_error": ("squared_error", "mean_squared_error", VALUES["outputs"], {}, RAW),
    "absolute_error": ("absolute_error", "mean_absolute_error", VALUES["integers"], {}, {}),
    "pinball": ("pinball", "mean_pinball_loss", VALUES["signed"], {"alpha": 0.75}, {}),
    "log_loss_binary": ("log_loss", "log_loss", PROBABILITIES["binary"], {}, TWO),
    "log_loss_columns": ("log_loss", "log_loss", PROBABILITIES["multiclass"], {}, FOUR),
    "brier_binary": ("brier", "brier_score_loss", PROBABILITIES["signs"], {"pos_label": -1}, {}),
    "brier_columns": ("brier", "brier_score_loss", PROBABILITIES["multiclass"], {}, FOUR),
    "hinge": ("hinge", "hinge_loss", MARGINS, {}, FOUR),
    "zero_one": ("zero_one", "zero_one_loss", LABELS["scattered"], {}, {}),
    "zero_one_multilabel": ("zero_one", "zero_one_loss", LABELS["multilabel"], {}, {}),
}
every_case = pytest.mark.parametrize("case", CASES)


def loss_of(case):
    name, _, arrays, options, _ = CASES[case]
    return partial(getattr(xm.losses, name), **options), *arrays


def per_row(values, like):
    return values.reshape(-1, *[1] * (like.ndim - 1))


@every_case
def test_each_loss_is_scikit_learns_metric_of_that_row(backend, case):
    loss, y_true, y_pred = loss_of(case)
    _, metric, _, options, besides = CASES[case]
    of_row = partial(getattr(sklearn.metrics, metric), **options, **besides)
    expected = np.array([of_row(y_true[[row]], y_pred[[row]]) for row in range(ROWS)])
    backend.assert_close(backend.call(loss, y_true, y_pred), expected)


@every_case
def test_the_metric_is_the_weighted_mean_of_its_loss(case):
    loss, y_true, y_pred = loss_of(case)
    _, metric, _, options, _ = CASES[case]
    total = loss(y_true, y_pred, sample_weight=WEIGHTS).sum(axis=0)
    expected = getattr(xm, metric)(y_true, y_pred, sample_weight=WEIGHTS, **options)
    assert np.mean(total / WEIGHTS.sum()) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("case", ["squared_error", "log_loss_columns", "hinge"])
def test_a_population_with_weights_and_a_mask_that_hides_nan(backend, case):
    loss, y_true, y_pred = loss_of(case)
    population = np.stack([y_pred, y_pred[::-1]])
    shown = np.arange(ROWS) % 3 > 0
    expected = np.stack([loss(y_true, each) for each in population])
    expected *= per_row(WEIGHTS * shown, like=expected[0])
    population[:, ~shown] = np.nan
    actual = backend.call(
        loss, y_true[None], population, sample_weight=WEIGHTS, where=shown, axis=1
    )
    backend.assert_close(actual, expected)


@pytest.mark.parametrize("case", ["log_loss_columns", "brier_columns", "hinge"])
def test_class_weights_multiply_the_losses(case):
    loss, y_true, y_pred = loss_of(case)
    weights = np.array([1, 0, 2.5, 4])
    expected = loss(y_true, y_pred) * weights[y_true]
    np.testing.assert_allclose(loss(y_true, y_pred, class_weight=weights), expected, rtol=1e-12)


def test_balanced_class_weights(backend):
    y_true, y_pred = np.array([0, 0, 0, 1]), np.array([1, 0, 1, 0])
    actual = backend.call(
        xm.losses.zero_one, y_true, y_pred, class_weight="balanced", num_classes=2
    )
    backend.assert_close(actual, [2 / 3, 0, 2 / 3, 2])


def test_pooled_tokens_keep_their_shape(backend):
    y_true = np.array([[0, 2, -100], [1, -100, -100]])
    logits = np.arange(18).reshape(2, 3, 3) % 5 * 250.0 - 500
    picked = np.take_along_axis(logits, np.maximum(y_true, 0)[..., None], axis=-1)[..., 0]
    expected = (scipy.special.logsumexp(logits, axis=-1) - picked) * (y_true >= 0)
    actual = backend.call(
        xm.losses.log_loss, y_true, logits, from_logits=True, where=y_true >= 0, axis=None
    )
    backend.assert_close(actual, expected)


def test_binary_logits_neither_overflow_nor_clip(backend):
    y_true, logits = np.array([0, 1, 0, 1, 1, 1]), np.array([1000, -1000, -1000, 1000, 20, -0.5])
    expected = -scipy.special.log_expit(np.where(y_true, logits, -logits))
    actual = backend.call(xm.losses.log_loss, y_true, logits, from_logits=True)
    np.testing.assert_allclose(actual, expected, rtol=backend.rtol)


def test_a_bad_prediction_spoils_only_its_own_individual(backend):
    population = np.array([[0.5, 1.0], [0.5, np.nan]])
    with backend.warns():
        actual = backend.call(xm.losses.brier, np.array([0, 1]), population, axis=1)
    backend.assert_close(actual, [[0.25, 0], [np.nan, np.nan]])


def test_a_probability_above_one_is_refused(backend):
    arrays = np.array([0, 1]), np.array([0.5, 1.5])
    backend.assert_refused(lambda: backend.call(xm.losses.log_loss, *arrays), match="y_proba")


@pytest.mark.parametrize(
    ("y_proba", "options", "expected"),
    [
        ([0.25, 0.5, 0.75], {}, [0, 0, 1]),
        ([[-1, 0, np.inf], [2, -np.inf, 0]], {"threshold": 0, "axis": 1}, [[0, 0, 1], [1, 0, 0]]),
        ([[0.25, 0.5, 0.25], [0.25, 0.375, 0.375], [0.5, 0, 0.5]], {}, [1, 1, 0]),
        ([[[1, 2], [4, 3]], [[5, 5], [0, 6]]], {"axis": 1}, [[1, 0], [0, 1]]),
    ],
    ids=["above_a_half", "threshold_in_a_batch", "first_largest_column", "columns_in_a_batch"],
)
def test_predict_labels(backend, y_proba, options, expected):
    labels = backend.call(xm.predict_labels, np.array(y_proba), **options)
    assert labels.dtype.kind == "i"
    assert labels.tolist() == expected


def test_predict_labels_refuses_nan(backend):
    y_proba = np.array([0.75, np.nan])
    backend.assert_refused(lambda: backend.call(xm.predict_labels, y_proba), match="y_proba")


def test_predict_labels_marks_a_broken_individual():
    with pytest.warns(xm.UndefinedMetricWarning):
        labels = xm.predict_labels([[0.75, 0.25], [0.75, np.nan]], axis=1)
    assert labels.tolist() == [[1, 0], [-1, -1]]


@pytest.mark.parametrize(
    ("name", "greater_is_better", "prediction"),
    [
        ("f1_score", True, "label"),
        ("hamming_loss", False, "label"),
        ("confusion_matrix", None, "label"),
        ("roc_auc_score", True, "score"),
        ("equal_error_rate", False, "score"),
        ("roc_curve", None, "score"),
        ("cllr", False, "llr"),
        ("log_loss", False, "probability"),
        ("r2_score", True, "value"),
    ],
)
def test_metric_info_of_a_name_a_function_or_a_partial(name, greater_is_better, prediction):
    metric = getattr(xm, name)
    for given in (name, metric, partial(metric, axis=1)):
        info = xm.metric_info(given)
        assert info.name == name
        assert info.greater_is_better is greater_is_better
        assert info.prediction == prediction


def test_metric_info_agrees_with_the_sign_of_scikit_learns_scorers():
    scorers = map(sklearn.metrics.get_scorer, sklearn.metrics.get_scorer_names())
    signs = {scorer._score_func.__name__: scorer._sign for scorer in scorers}
    expected = {name: sign > 0 for name, sign in signs.items() if name in xm.__all__}
    assert len(expected) > 20
    assert {name: xm.metric_info(name).greater_is_better for name in expected} == expected


def test_metric_info_suggests_a_name():
    with pytest.raises(ValueError, match="f1_score"):
        xm.metric_info("f1_scor")


def test_metric_info_refuses_another_librarys_function():
    with pytest.raises((ValueError, TypeError), match="metric"):
        xm.metric_info(sklearn.metrics.f1_score)
