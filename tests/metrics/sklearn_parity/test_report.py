"""`classification_report`, as text and as a dict."""

import numpy as np
import pytest
import sklearn.metrics

import xpmetrics as xm
from tests.metrics.sklearn_parity.comparison import (
    NUMPY,
    assert_both_refuse,
    assert_same_warnings,
    combinations,
    record,
)
from tests.metrics.sklearn_parity.inputs import COUNTS, LABELS, POSITIVE_WEIGHTS


def assert_same_report(backend, y_true, y_pred, **options):
    moved = backend.array(y_true), backend.array(y_pred)
    for output_dict in (False, True):
        keywords = options | {"output_dict": output_dict}
        expected, theirs = record(sklearn.metrics.classification_report, y_true, y_pred, **keywords)
        actual, ours = record(xm.classification_report, *moved, **keywords)
        assert_same_warnings(ours, theirs)
        if output_dict:
            assert list(actual) == list(expected)
            for row, figures in expected.items():
                assert actual[row] == pytest.approx(figures, rel=backend.rtol, nan_ok=True)
        else:
            assert actual == expected


@pytest.mark.parametrize("data", ["multiclass", "multilabel"])
def test_report_of_each_backends_arrays(backend, data):
    assert_same_report(backend, *LABELS[data])


@pytest.mark.parametrize(
    ("data", "labels"),
    [
        ("booleans", [True]),
        ("whole_floats", [1.0, 0.0]),
        ("scattered", [1000, 2]),
        ("multiclass", [0, 1, 2, 3, 4]),
        ("words", ["cow", "ant", "a label longer than the averages' names"]),
        ("multilabel", [3, 0]),
    ],
)
def test_labels_weights_and_digits(data, labels):
    for options in combinations(
        labels=[None, labels], sample_weight=[None, COUNTS, POSITIVE_WEIGHTS]
    ):
        assert_same_report(NUMPY, *LABELS[data], **options, digits=3)


@pytest.mark.parametrize("data", ["lopsided", "empty_rows", "none_predicted"])
@pytest.mark.parametrize("fill", ["warn", 0, 1, np.nan])
def test_zero_division(data, fill):
    assert_same_report(NUMPY, *LABELS[data], zero_division=fill)


@pytest.mark.parametrize("labels", [None, [3, 2, 1, 0], [1, 0]])
def test_target_names(labels):
    names = ["north", "east", "south", "west"]
    assert_same_report(NUMPY, *LABELS["multiclass"], labels=labels, target_names=names)


def test_target_names_must_fit_the_classes():
    assert_both_refuse(
        "classification_report", *LABELS["multiclass"], target_names=["one"], match="target_names"
    )
