"""`metric_at_thresholds`."""

import numpy as np
import pytest
import sklearn.metrics

import xpmetrics as xm
from tests.metrics.sklearn_parity.comparison import NUMPY, assert_matches, record
from tests.metrics.sklearn_parity.inputs import COUNTS, PROBABILITIES, WEIGHTS

Y_TRUE = PROBABILITIES["binary"][0]
Y_SCORE = np.round(8 * PROBABILITIES["binary"][1]) / 8


def expected_of(name, y_true=Y_TRUE, **options):
    metric = getattr(sklearn.metrics, name)
    return record(sklearn.metrics.metric_at_thresholds, y_true, Y_SCORE, metric, **options)[0]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("accuracy_score", {}),
        ("fbeta_score", {"metric_params": {"beta": 2}, "sample_weight": COUNTS}),
    ],
)
def test_on_every_backend(backend, name, options):
    metric = getattr(xm, name)
    values, thresholds = backend.call(
        xm.metric_at_thresholds, Y_TRUE, Y_SCORE, metric, compact=not backend.traced, **options
    )
    expected_values, expected_thresholds = expected_of(name, **options)
    if backend.traced:
        # Each row has a point, and tied rows repeat one.
        assert len(thresholds) == len(Y_SCORE)
        is_new = np.diff(thresholds, prepend=np.nan) != 0
        np.testing.assert_array_equal(values[1:][~is_new[1:]], values[:-1][~is_new[1:]])
        values, thresholds = values[is_new], thresholds[is_new]
    backend.assert_close((values, thresholds), (expected_values, expected_thresholds))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("accuracy_score", {"normalize": False}),
        ("zero_one_loss", None),
        ("hamming_loss", None),
        ("balanced_accuracy_score", {"adjusted": True}),
        ("precision_score", {"pos_label": 0, "zero_division": 1}),
        ("recall_score", None),
        ("f1_score", {"average": "macro"}),
        ("jaccard_score", {"average": None}),
        ("precision_recall_fscore_support", {"zero_division": 0}),
        ("matthews_corrcoef", None),
        ("cohen_kappa_score", None),
        ("confusion_matrix", {"normalize": "true"}),
        ("multilabel_confusion_matrix", None),
        ("mean_squared_error", None),
        ("roc_auc_score", None),
    ],
)
def test_with_this_librarys_metrics(name, params, weights):
    options = {"metric_params": params, "sample_weight": weights}
    actual = xm.metric_at_thresholds(Y_TRUE, Y_SCORE, getattr(xm, name), **options)
    NUMPY.assert_close(actual, expected_of(name, **options))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("data", ["binary", "booleans", "signs", "two_others"])
def test_with_any_other_function(data, weights):
    def mean_gap(y_true, y_pred, sample_weight=None, *, scale):
        return scale * np.average(np.abs(y_true - y_pred), weights=sample_weight)

    options = {"metric_params": {"scale": 3}, "sample_weight": weights}
    y_true = PROBABILITIES[data][0]
    assert_matches(NUMPY, "metric_at_thresholds", y_true, Y_SCORE, mean_gap, **options)
