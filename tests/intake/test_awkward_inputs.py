"""Containers and options that could lose a mask, a key or a digit on the way in."""

import numpy as np
import pandas as pd
import pytest

import xpmetrics as xm
from tests.optional import polars_series


@pytest.mark.parametrize(("key", "dtype"), [(1, "Int64"), ("a", "string")])
def test_a_shuffled_index_is_found_beside_a_missing_key(key, dtype):
    truth = pd.Series([0, 1], index=pd.array([None, key], dtype))
    with pytest.raises(ValueError, match="another order"):
        xm.accuracy_score(truth, truth[::-1])


def test_with_samples_along_the_columns_those_are_the_index():
    models = pd.DataFrame([[0, 1, 1]], columns=[2, 1, 0])
    with pytest.raises(ValueError, match="another order"):
        xm.accuracy_score(pd.Series([0, 1, 1]), models, axis=1)


def test_indexes_with_other_repeats_are_not_the_same_keys():
    assert xm.accuracy_score(pd.Series([0, 1, 1], [0, 0, 1]), pd.Series([0, 1, 1], [0, 1, 1])) == 1


def test_a_list_of_masked_arrays_keeps_its_masks():
    models = [np.ma.array([1.0, 9.0], mask=[0, 1]), np.ma.array([1.0, 4.0])]
    assert xm.mean_squared_error([1, 2], models, axis=1).tolist() == [0, 2]


def test_a_null_does_not_round_large_integers_silently():
    with pytest.raises(ValueError, match="y_score has missing values"):
        xm.roc_auc_score(
            [0, 1, 1], polars_series([2**60, 2**60 + 1, None]), where=[True, True, False]
        )


def test_class_weights_that_match_no_label_are_refused():
    with pytest.raises(ValueError, match="no key of class_weight"):
        xm.accuracy_score(["a", "b"], ["a", "a"], class_weight={"A": 1, "B": 5})


def test_polars_columns_serve_as_options():
    assert xm.accuracy_score([0, 1], [0, 0], class_weight=polars_series([1.0, 3.0])) == 0.25
    rates = xm.tpr_at_fpr([0, 1, 0, 1], [1, 2, 3, 4], max_fpr=polars_series([0.1, 0.5]))
    assert rates.value.tolist() == [0.5, 1]


def test_predict_labels_compares_as_numpy_does():
    p = np.float16([0.5])
    for threshold in (0.4999, np.float64(0.4999)):
        assert xm.predict_labels(p, threshold=threshold) == (p > threshold)


def test_compare_refuses_to_subtract_different_classes():
    with pytest.raises(ValueError, match="labels="):
        xm.compare("f1_score", [0, 1, 1], [0, 1, 2], [0, 1, 3], average=None, zero_division=0)


@pytest.mark.parametrize("method", ["percentile", "bca"])
@pytest.mark.parametrize("class_weight", [None, "balanced", [1, 3]])
def test_the_bootstrap_of_a_batch_is_that_of_each_slice(method, class_weight):
    truth = np.arange(40) % 3 // 2
    scores = truth + np.random.default_rng(0).normal(size=(3, 40))
    options = {"n_resamples": 50, "rng": 0, "method": method, "class_weight": class_weight}
    found = xm.bootstrap("average_precision_score", truth, scores, axis=1, **options)
    each = [xm.bootstrap("average_precision_score", truth, row, **options) for row in scores]
    np.testing.assert_allclose(np.transpose(found), each, rtol=1e-12)


def test_traced_numbers_may_stand_in_a_list_of_options():
    jax = pytest.importorskip("jax")
    y, score = np.array([0, 1, 0, 1]), np.array([1.0, 2.0, 3.0, 4.0])
    rates = jax.jit(lambda at: xm.error_rates(y, score, threshold=[at, 0.5]))(2.5)
    assert rates.fpr.tolist() == [0.5, 1]


def test_a_weight_of_zero_has_the_gradient_of_a_small_one():
    jax = pytest.importorskip("jax")
    y, logits = np.array([0, 1]), np.array([1.0, 2.0])
    slope = jax.jit(jax.grad(lambda w: xm.log_loss(y, logits, sample_weight=w, from_logits=True)))
    at_zero, nearby = (slope(np.array([first, 1.0]))[0] for first in (0.0, 1e-9))
    np.testing.assert_allclose(at_zero, nearby, rtol=1e-6)


def test_dates_are_refused_as_labels():
    days = np.array(["2020-01-01", "2020-01-02"], "datetime64[D]")
    with pytest.raises(TypeError, match="y_true must hold real numbers or labels"):
        xm.accuracy_score(days, days)
