"""The deliberate differences that docs/from-scikit-learn.md lists, each seen from both sides.

Those under a JAX trace are in test_traces.py.
"""

import math

import numpy as np
import pandas as pd
import pytest
import sklearn.exceptions
import sklearn.metrics

import xpmetrics as xm
from tests.metrics.sklearn_parity.comparison import record

THIRDS = [[0.5, 0.25, 0.25], [0.25, 0.5, 0.25]]
THREE_CLASSES = np.array([[5, 2, 1], [3, 4, 1], [1, 3, 4], [2, 2, 4], [4, 3, 1]]) / 8
OVO = {"multi_class": "ovo"}


def theirs(name, *arrays, **options):
    return record(getattr(sklearn.metrics, name), *arrays, **options)[0]


def table(fields, **rows):
    return pytest.mark.parametrize(f"name, arrays, options, {fields}", rows.values(), ids=rows)


@table(
    "match",
    negative_weight=("accuracy_score", ([0, 1], [0, 0]), {"sample_weight": [2, -1]}, "weight"),
    weights_all_zero=(
        "label_ranking_average_precision_score",
        ([[0, 1]], [[0.2, 0.8]]),
        {"sample_weight": [0]},
        "sample_weight",
    ),
    pandas_reordered=("r2_score", (pd.Series([0, 1]), pd.Series([1, 0], [1, 0])), {}, "align"),
    repeated_labels=("confusion_matrix", ([0, 1], [0, 1]), {"labels": [0, 1, 1]}, "labels"),
    unknown_pos_label=("brier_score_loss", ([0, 1], [0.2, 0.8]), {"pos_label": 2}, "pos_label"),
    other_indicators=("accuracy_score", ([[0, 2], [2, 0]], [[0, 2], [2, 2]]), {}, "y_true"),
    numbers_as_strings=(
        "mean_squared_error",
        (np.array(["1", "2"], dtype=object), [1.0, 3.0]),
        {},
        "y_true",
    ),
    label_outside_labels=("hinge_loss", ([2, 2], [0.5, 1.0]), {"labels": [0, 1]}, "y_true"),
    one_label_for_two_classes=("brier_score_loss", ([1, 1], [0.5, 1.0]), {"labels": [1]}, "labels"),
    weight_for_one_output=(
        "root_mean_squared_error",
        ([1, 2], [1, 3]),
        {"multioutput": [2]},
        "multioutput",
    ),
    lone_label_of_unknown_side=("hinge_loss", ([2, 2], [0.5, 1.0]), {}, "labels"),
)
def test_refused_here_and_accepted_there(name, arrays, options, match):
    assert theirs(name, *arrays, **options) is not None
    with pytest.raises((ValueError, TypeError), match=match):
        getattr(xm, name)(*arrays, **options)


@table(
    "expected",
    infinite_scores=("roc_auc_score", ([0, 1], [-np.inf, 0]), {}, 1),
    infinite_columns=("coverage_error", ([[1, 0]], [[np.inf, 0]]), {}, 1),
    rows_not_summing_to_one=("roc_auc_score", ([0, 1, 2], 3 * np.eye(3)), OVO, 1),
    absent_class=("log_loss", ([0, 1], THIRDS), {}, math.log(2)),
    one_class=("log_loss", ([1, 1], [0.5, 0.5]), {}, math.log(2)),
    top_k_of_two_columns=("top_k_accuracy_score", ([0, 1], [[2, 1], [2, 1]]), {"k": 1}, 0.5),
    hinge_of_two_columns=("hinge_loss", ([0, 1], [[2, 1], [2, 1]]), {}, 1),
    labels_of_no_row=("confusion_matrix", ([0, 1], [0, 1]), {"labels": [5]}, [[0]]),
    jaccard_filled_with_nan=("jaccard_score", ([0], [0]), {"zero_division": np.nan}, np.nan),
)
def test_accepted_here_and_refused_there(name, arrays, options, expected):
    with pytest.raises(ValueError):  # noqa: PT011 (the wording is scikit-learn's to change)
        theirs(name, *arrays, **options)
    np.testing.assert_allclose(getattr(xm, name)(*arrays, **options), expected, rtol=1e-12)


@table(
    "expected",
    masked_array=("mean_absolute_error", (np.ma.array([1, 1], mask=[0, 1]), [1, 0]), {}, 0),
    hinge_of_positives=("hinge_loss", ([1, 1], [2.0, 2.0]), {}, 0),
    hinge_of_named_positives=("hinge_loss", ([8, 8], [2.0, 2.0]), {"labels": [3, 8]}, 0),
    brier_of_named_negatives=("brier_score_loss", ([1, 1], [0.0, 0.0]), {"labels": [1, 2]}, 0),
    variance_of_a_constant=("r2_score", ([0.1] * 3, [0.2] * 3), {}, 0),
    boolean_weights=(
        "accuracy_score",
        ([0, 1, 1], [0, 1, 1]),
        {"normalize": False, "sample_weight": np.array([True, True, False])},
        2,
    ),
    minus_one_indicator=("precision_score", ([[1, -1]], [[1, 1]]), {"average": "micro"}, 0.5),
    unsigned_integers=("max_error", (np.uint8([6]), np.uint8([148])), {}, 142),
    weightless_row_in_top_k=(
        "top_k_accuracy_score",
        ([0, 1, 1], [0.25, 0.75, 9.0]),
        {"k": 1, "sample_weight": [1, 1, 0]},
        1,
    ),
)
def test_another_value(name, arrays, options, expected):
    assert theirs(name, *arrays, **options) != expected
    assert getattr(xm, name)(*arrays, **options) == expected


@table(
    "error",
    det_of_one_class=("det_curve", ([1, 1], [0.2, 0.8]), {}, ValueError),
    d2_of_a_constant=("d2_tweedie_score", ([2.0, 2.0], [1.0, 3.0]), {}, ZeroDivisionError),
    ratios_of_one_class=("class_likelihood_ratios", ([1, 1], [1, 1]), {}, ValueError),
    kappa_of_no_row=("cohen_kappa_score", ([0, 1], [0, 1]), {"labels": [5, 6]}, ValueError),
    auc_of_an_absent_class=("roc_auc_score", ([0, 1], THIRDS), {"multi_class": "ovr"}, ValueError),
)
def test_undefined_here_and_an_error_there(name, arrays, options, error):
    with pytest.raises(error):
        theirs(name, *arrays, **options)
    with pytest.warns(xm.UndefinedMetricWarning):
        result = getattr(xm, name)(*arrays, **options)
    assert np.isnan(result[0] if isinstance(result, tuple) else result).all()


def test_one_vs_one_auc_has_no_value_per_class():
    with pytest.raises(NotImplementedError):
        theirs("roc_auc_score", [0, 1, 2], np.eye(3), average=None, **OVO)
    with pytest.raises(ValueError, match="'macro', 'weighted'"):
        xm.roc_auc_score([0, 1, 2], np.eye(3), average=None, **OVO)


def test_one_vs_one_auc_takes_weights():
    y_true, counts = np.array([0, 1, 2, 0, 1]), [1, 2, 1, 3, 1]
    with pytest.raises(ValueError, match="sample_weight"):
        theirs("roc_auc_score", y_true, THREE_CLASSES, sample_weight=counts, **OVO)
    repeated = y_true.repeat(counts), THREE_CLASSES.repeat(counts, axis=0)
    actual = xm.roc_auc_score(y_true, THREE_CLASSES, sample_weight=counts, **OVO)
    assert actual == pytest.approx(theirs("roc_auc_score", *repeated, **OVO), rel=1e-12)


def test_one_vs_one_auc_skips_an_absent_class_only_with_labels():
    arrays, named = ([0, 1, 1, 0, 1], THREE_CLASSES), OVO | {"labels": [0, 1, 2]}
    expected = theirs("roc_auc_score", *arrays, **named)
    assert xm.roc_auc_score(*arrays, **named) == pytest.approx(expected, rel=1e-12)
    with pytest.warns(xm.UndefinedMetricWarning):
        assert np.isnan(xm.roc_auc_score(*arrays, **OVO))


def test_roc_auc_takes_pos_label():
    assert xm.roc_auc_score(["a", "b"], [0.9, 0.1], pos_label="a") == 1


def test_a_bad_prediction_spoils_only_its_own_model():
    with pytest.warns(xm.UndefinedMetricWarning):
        errors = xm.mean_squared_error([0, 0], [[1, 1], [np.nan, 1]], axis=1)
    np.testing.assert_array_equal(errors, [1, np.nan])


def test_a_bad_label_fails_the_whole_batch():
    with pytest.raises(ValueError, match="y_true"):
        xm.log_loss([[0, 1], [2, 7]], [THIRDS, THIRDS], axis=1)


def test_scalars_are_numpy_floats_and_tuples_have_names():
    assert type(theirs("accuracy_score", [0], [0])) is float
    assert type(xm.accuracy_score([0], [0])) is np.float64
    assert xm.precision_recall_fscore_support([0, 1], [0, 1]).support.tolist() == [1, 1]


def test_results_are_wide_for_float32_input():
    arrays = np.float32([[1, 2], [3, 5]]), np.float32([[1, 1], [2, 2]])
    assert theirs("r2_score", *arrays, multioutput="raw_values").dtype == np.float32
    assert xm.r2_score(*arrays, multioutput="raw_values").dtype == np.float64


def test_thresholds_of_integer_scores_are_floats():
    assert theirs("precision_recall_curve", [0, 1], [3, 7])[2].dtype.kind == "i"
    assert xm.precision_recall_curve([0, 1], [3, 7]).thresholds.dtype == np.float64


def test_integer_weights_keep_counts_integers():
    arguments, weights = ([0, 1], [0, 0]), {"sample_weight": [2, 3]}
    assert theirs("multilabel_confusion_matrix", *arguments, **weights).dtype.kind == "f"
    assert xm.multilabel_confusion_matrix(*arguments, **weights).dtype.kind == "i"


def test_support_is_printed_whole_when_no_row_is_right():
    assert theirs("classification_report", [0, 1], [1, 0]).endswith(" 2.0\n")
    assert xm.classification_report([0, 1], [1, 0]).endswith(" 2\n")


@pytest.mark.parametrize("name", ["r2_score", "d2_pinball_score", "d2_absolute_error_score"])
def test_one_row_gives_a_nan_for_each_output(name):
    arrays, options = ([[1, 2]], [[1, 3]]), {"multioutput": "raw_values"}
    assert np.shape(theirs(name, *arrays, **options)) == ()
    with pytest.warns(xm.UndefinedMetricWarning):
        assert np.isnan(getattr(xm, name)(*arrays, **options)).tolist() == [True, True]


def test_the_warning_is_this_librarys_own():
    assert issubclass(xm.UndefinedMetricWarning, UserWarning)
    assert not issubclass(xm.UndefinedMetricWarning, sklearn.exceptions.UndefinedMetricWarning)


@table(
    "expected",
    single_label=("confusion_matrix", ([1], [1]), {}, [[1]]),
    weightless_row=(
        "f1_score",
        (np.eye(2), np.eye(2)),
        {"average": "samples", "sample_weight": [1, 0]},
        1,
    ),
)
def test_silent_here_and_a_warning_there(name, arrays, options, expected):
    with pytest.warns(UserWarning):  # noqa: PT030 (the wording is scikit-learn's to change)
        np.testing.assert_array_equal(getattr(sklearn.metrics, name)(*arrays, **options), expected)
    np.testing.assert_array_equal(getattr(xm, name)(*arrays, **options), expected)


def test_an_f_score_that_is_just_recall_warns_when_recall_is_undefined():
    assert sklearn.metrics.fbeta_score([0, 0], [0, 1], beta=np.inf) == 0
    with pytest.warns(xm.UndefinedMetricWarning):
        assert xm.fbeta_score([0, 0], [0, 1], beta=np.inf) == 0


@pytest.mark.parametrize("name", ["log_loss", "d2_log_loss_score"])
def test_the_deprecated_y_pred_is_gone(name):
    assert theirs(name, [0, 1], y_pred=[0.25, 0.5]) > 0
    with pytest.raises(TypeError, match="y_pred"):
        getattr(xm, name)([0, 1], y_pred=[0.25, 0.5])
