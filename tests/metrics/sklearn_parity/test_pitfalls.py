"""Faults that users of other libraries have met, in classification and regression."""

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics

import xpmetrics as xm

PAST_FLOAT32 = np.array([2**24, 1, 1, 1, 1])


@pytest.mark.core
def test_counts_do_not_stop_at_2_to_the_24(backend):
    ones = np.ones(5, int)
    matrix = backend.call(
        xm.confusion_matrix, ones, ones, sample_weight=PAST_FLOAT32, num_classes=2
    )
    assert matrix.tolist() == [[0, 0], [0, 16_777_220]]
    hits = backend.call(xm.accuracy_score, ones, ones, sample_weight=PAST_FLOAT32, normalize=False)
    assert hits == 16_777_220


@pytest.mark.parametrize("name", ["matthews_corrcoef", "cohen_kappa_score"])
def test_products_of_counts_do_not_wrap(backend, name):
    y_true = np.arange(200_000) % 2
    y_pred = np.where(np.arange(200_000) % 5 == 0, 1 - y_true, y_true)
    # Four rows in five are right in each class, so both measures are 0.8 - 0.2.
    backend.assert_close(backend.call(getattr(xm, name), y_true, y_pred, num_classes=2), 0.6)


def test_correlation_of_a_rare_class_does_not_cancel(backend):
    y_true, y_pred = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    tn, fp, fn, tp = counts = [50_000_000, 2, 1, 3]
    expected = (tp * tn - fp * fn) / ((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)) ** 0.5
    actual = backend.call(
        xm.matthews_corrcoef, y_true, y_pred, sample_weight=np.array(counts), num_classes=2
    )
    backend.assert_close(actual, expected)


def test_half_precision_does_not_overflow(backend):
    if backend.library == "strict":
        pytest.skip("the array API standard has no float16")
    y_true, y_pred = np.zeros(1, np.float16), np.full(1, 300, np.float16)
    assert backend.call(xm.mean_squared_error, y_true, y_pred) == 90_000


@pytest.mark.parametrize(("dtype", "low", "high"), [(np.uint8, 6, 250), (np.int8, -120, 124)])
def test_small_integers_do_not_wrap(backend, dtype, low, high):
    y_true, y_pred = np.array([low, high], dtype), np.array([high, high], dtype)
    assert backend.call(xm.mean_squared_error, y_true, y_pred) == 244**2 / 2


@pytest.mark.parametrize("name", ["r2_score", "explained_variance_score"])
def test_variance_far_from_zero_does_not_cancel(backend, name):
    y_true = np.array([1000, 1000.1, 1000.2], np.float32)
    y_pred = y_true + np.array([0, 0, 0.1], np.float32)
    expected = getattr(sklearn.metrics, name)(y_true.astype(float), y_pred.astype(float))
    assert backend.call(getattr(xm, name), y_true, y_pred) == pytest.approx(expected, rel=1e-6)


def test_a_long_float32_sum_does_not_drift(backend):
    y_pred = np.full(2_000_000, 0.1, np.float32)
    actual = backend.call(xm.mean_absolute_error, np.zeros_like(y_pred), y_pred)
    assert actual == pytest.approx(float(y_pred[0]), rel=1e-6)


def test_scores_outside_0_and_1_are_not_squashed_into_probabilities(backend):
    arrays = np.array([0, 1]), np.array([20.0, 30.0])
    backend.assert_refused(lambda: backend.call(xm.log_loss, *arrays), match="y_proba")


def test_padding_is_not_counted(backend):
    y_true, y_pred = np.array([1, 1, 1, -100]), np.array([1, 0, 0, -100])
    actual = backend.call(xm.accuracy_score, y_true, y_pred, where=y_true != -100)
    backend.assert_close(actual, 1 / 3)


def test_pooled_batches_are_not_a_mean_of_means(backend):
    y_true, y_pred = np.ones((2, 3), int), np.array([[1, 1, 1], [0, 0, 0]])
    filled = np.array([[True, True, True], [True, False, False]])
    assert backend.call(xm.accuracy_score, y_true, y_pred, where=filled, axis=None) == 0.75


@pytest.mark.core
def test_macro_f1_of_50_000_classes(backend):
    y_true = np.arange(50_000)
    y_pred = np.where(y_true % 2, y_true - 1, y_true)
    # Even classes have precision 1/2 and recall 1, and odd ones are never predicted.
    actual = backend.call(xm.f1_score, y_true, y_pred, average="macro", num_classes=50_000)
    backend.assert_close(actual, (2 / 3) / 2)


@pytest.mark.parametrize("metric", [xm.accuracy_score, xm.log_loss, xm.mean_squared_error])
def test_pandas_rows_in_another_order_are_not_paired_by_position(metric):
    with pytest.raises(ValueError, match="align"):
        metric(pd.Series([0, 1]), pd.Series([1, 0], index=[1, 0]))
