"""Precision, recall, the F-scores and the Jaccard index."""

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
from tests.metrics.sklearn_parity.inputs import (
    COUNTS,
    DEGENERATE_BINARY,
    LABELS,
    POSITIVE_WEIGHTS,
    WEIGHTS,
    weight_choices,
)

ALL_FOUR = "precision_recall_fscore_support"
REQUIRED = {
    "precision_score": {},
    "recall_score": {},
    "f1_score": {},
    "fbeta_score": {"beta": 2},
    "jaccard_score": {},
    ALL_FOUR: {},
}
OVER_CLASSES = [None, "micro", "macro", "weighted"]
every_name = pytest.mark.parametrize("name", REQUIRED)


def averages(data):
    if LABELS[data][0].ndim == 2:
        return [*OVER_CLASSES, "samples"]
    return [*OVER_CLASSES, "binary"] if data in DEGENERATE_BINARY else OVER_CLASSES


@cases(
    ("precision_score", "binary", {}),
    ("precision_score", "signs", {"pos_label": -1, "sample_weight": WEIGHTS}),
    ("precision_score", "booleans", {"average": None}),
    ("precision_score", "multilabel", {"average": "samples", "sample_weight": COUNTS}),
    ("precision_score", "none_predicted", {}),
    ("recall_score", "booleans", {"sample_weight": COUNTS}),
    ("recall_score", "scattered", {"average": "macro", "labels": [1000, -7]}),
    ("recall_score", "multilabel", {"average": "weighted"}),
    ("recall_score", "none_true", {"zero_division": np.nan}),
    ("f1_score", "two_others", {"pos_label": 3}),
    ("f1_score", "whole_floats", {}),
    ("f1_score", "multiclass", {"average": "micro", "labels": [3, 1]}),
    ("f1_score", "multilabel", {"average": None, "labels": [2, 0]}),
    ("f1_score", "empty_rows", {"average": "samples", "zero_division": np.nan}),
    ("fbeta_score", "binary", {"beta": 0.5, "pos_label": 0}),
    ("fbeta_score", "multilabel", {"beta": np.inf, "average": "micro"}),
    ("jaccard_score", "all_negative", {"zero_division": 1}),
    ("jaccard_score", "multilabel", {"average": "samples"}),
    (ALL_FOUR, "scattered", {"labels": [40, 5, 2], "sample_weight": WEIGHTS}),
    (ALL_FOUR, "multilabel", {"average": "macro", "beta": 2}),
)
def test_options(backend, name, data, options):
    assert_matches(backend, name, *LABELS[data], **options)


@cases(
    ("precision_score", "lopsided", {"average": "weighted", "zero_division": np.nan}),
    ("recall_score", "lopsided", {"average": "macro", "zero_division": 1}),
    ("f1_score", "multiclass", {"average": "macro", "sample_weight": WEIGHTS}),
    ("fbeta_score", "multiclass", {"average": "weighted", "beta": 2}),
    ("jaccard_score", "multiclass", {"average": "micro", "sample_weight": COUNTS}),
    (ALL_FOUR, "lopsided", {"average": "macro"}),
)
def test_classes_that_no_row_has_do_not_enter_an_average(backend, name, data, options):
    assert_matches(backend, name, *LABELS[data], **options, ours={"num_classes": 6})


def test_num_classes_gives_the_length_of_per_class_results(backend):
    y_true, y_pred = LABELS["multiclass"]
    actual = backend.call(
        xm.precision_recall_fscore_support, y_true, y_pred, num_classes=6, zero_division=0
    )
    expected = assert_matches(NUMPY, ALL_FOUR, y_true, y_pred, labels=range(6), zero_division=0)
    backend.assert_close(actual, tuple(expected))
    assert actual.support.dtype.kind == "i"


@every_name
@pytest.mark.parametrize(
    "data", ["binary", "booleans", "signs", "two_others", "whole_floats", "two_words"]
)
def test_either_label_can_be_positive(name, data):
    y_true, y_pred = LABELS[data]
    for options in combinations(
        pos_label=np.unique(y_true).tolist(), sample_weight=weight_choices(y_true)
    ):
        assert_matches(NUMPY, name, y_true, y_pred, average="binary", **options, **REQUIRED[name])


@every_name
@pytest.mark.parametrize(
    ("data", "labels"),
    [
        ("booleans", [True, False]),
        ("multiclass", [3, 0, 9]),
        ("scattered", [40]),
        ("words", ["cow", "yak", "ant"]),
        ("multilabel", [3, 1]),
    ],
)
def test_every_average_with_labels_and_weights(name, data, labels):
    y_true, y_pred = LABELS[data]
    for options in combinations(
        average=averages(data), labels=[None, labels], sample_weight=[None, POSITIVE_WEIGHTS]
    ):
        assert_matches(NUMPY, name, y_true, y_pred, **options, **REQUIRED[name])


@every_name
@pytest.mark.parametrize("data", [*DEGENERATE_BINARY, "lopsided", "empty_rows"])
def test_every_zero_division(name, data):
    fills = ["warn", 0, 1] if name == "jaccard_score" else ["warn", 0, 1, np.nan]
    for options in combinations(average=averages(data), zero_division=fills):
        assert_matches(NUMPY, name, *LABELS[data], **options, **REQUIRED[name])


@pytest.mark.parametrize("beta", [0, 0.25, 1, 3, np.inf])
@pytest.mark.parametrize("data", ["multiclass", "multilabel", "lopsided"])
def test_beta(beta, data):
    for options in combinations(average=averages(data), zero_division=[0, 1]):
        assert_matches(NUMPY, "fbeta_score", *LABELS[data], beta=beta, **options)


@pytest.mark.parametrize("data", ["none_predicted", "none_true", "all_negative"])
@pytest.mark.parametrize("warn_for", [(), ("precision",), ("recall",), ("f-score",)])
def test_warn_for_chooses_the_warnings(data, warn_for):
    assert_matches(NUMPY, ALL_FOUR, *LABELS[data], average="binary", warn_for=warn_for)


def test_pos_label_with_another_average_warns_that_it_is_ignored():
    assert_matches(NUMPY, "f1_score", *LABELS["multiclass"], average="macro", pos_label=2)


def test_labels_are_ignored_for_the_binary_average():
    assert_matches(NUMPY, "f1_score", *LABELS["binary"], labels=[0])


def test_a_class_whose_rows_weigh_nothing_still_counts():
    for average in OVER_CLASSES:
        options = {"average": average, "sample_weight": [1, 1, 0]}
        assert_matches(NUMPY, ALL_FOUR, [0, 1, 2], [0, 1, 2], **options)


@pytest.mark.parametrize(
    ("data", "options", "match"),
    [
        ("multiclass", {}, "average"),
        ("multilabel", {}, "average"),
        ("binary", {"average": "samples"}, "samples"),
        ("binary", {"average": "mean"}, "average"),
        ("binary", {"pos_label": 2}, "pos_label"),
        ("two_words", {}, "pos_label"),
        ("two_others", {}, "pos_label"),
        ("binary", {"zero_division": 2}, "zero_division"),
        ("binary", {"beta": -1}, "beta"),
        ("multilabel", {"average": "macro", "labels": [4]}, "labels"),
        ("multilabel", {"average": "macro", "labels": [-1]}, "labels"),
    ],
)
def test_refuses_what_scikit_learn_refuses(data, options, match):
    assert_both_refuse("fbeta_score", *LABELS[data], match=match, **{"beta": 1} | options)
