"""Accuracy, its complements, and the measures of agreement."""

import numpy as np
import pytest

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
    WEIGHTS,
    weight_choices,
)

ONE_LABEL_PER_ROW = [data for data, (y_true, _) in LABELS.items() if y_true.ndim == 1]
RATIOS = "class_likelihood_ratios"


@cases(
    ("accuracy_score", "scattered", {}),
    ("accuracy_score", "multilabel", {"normalize": False, "sample_weight": WEIGHTS}),
    ("zero_one_loss", "multiclass", {"normalize": False}),
    ("zero_one_loss", "multilabel", {"sample_weight": COUNTS}),
    ("hamming_loss", "booleans", {}),
    ("hamming_loss", "multilabel", {"sample_weight": WEIGHTS}),
    ("balanced_accuracy_score", "booleans", {"sample_weight": COUNTS}),
    ("matthews_corrcoef", "booleans", {}),
    ("cohen_kappa_score", "scattered", {"labels": [40, -7, 2], "weights": "linear"}),
    ("cohen_kappa_score", "all_positive", {"labels": [0, 1], "replace_undefined_by": 0.5}),
    (RATIOS, "binary", {"sample_weight": WEIGHTS}),
    (RATIOS, "two_others", {"labels": [8, 3]}),
    (RATIOS, "none_predicted", {"replace_undefined_by": {"LR+": np.inf, "LR-": 0.0}}),
)
def test_options(backend, name, data, options):
    assert_matches(backend, name, *LABELS[data], **options)


@cases(
    ("balanced_accuracy_score", "multiclass", {"adjusted": True}),
    ("balanced_accuracy_score", "lopsided", {}),
    ("matthews_corrcoef", "multiclass", {"sample_weight": WEIGHTS}),
    ("matthews_corrcoef", "none_predicted", {}),
    ("cohen_kappa_score", "multiclass", {"sample_weight": COUNTS}),
    ("cohen_kappa_score", "multiclass", {"weights": "quadratic", "sample_weight": WEIGHTS}),
)
def test_num_classes_does_not_change_the_result(backend, name, data, options):
    assert_matches(backend, name, *LABELS[data], **options, ours={"num_classes": 6})


def test_kappa_measures_distances_between_the_classes_that_are_present(backend):
    y1, y2 = (np.array([0, 1, 4, 6])[each] for each in LABELS["multiclass"])
    assert_matches(backend, "cohen_kappa_score", y1, y2, weights="linear", ours={"num_classes": 8})


@pytest.mark.parametrize("data", LABELS)
def test_accuracy_and_its_complements(data):
    y_true, y_pred = LABELS[data]
    for weights in weight_choices(y_true):
        assert_matches(NUMPY, "hamming_loss", y_true, y_pred, sample_weight=weights)
        for normalize in (True, False):
            options = {"normalize": normalize, "sample_weight": weights}
            assert_matches(NUMPY, "accuracy_score", y_true, y_pred, **options)
            assert_matches(NUMPY, "zero_one_loss", y_true, y_pred, **options)


@pytest.mark.parametrize("data", ONE_LABEL_PER_ROW)
def test_balanced_accuracy(data):
    y_true, y_pred = LABELS[data]
    # With one class, chance is already perfect and there is nothing to adjust by.
    adjusted = [False, True] if len(set(y_true)) > 1 else [False]
    for options in combinations(adjusted=adjusted, sample_weight=weight_choices(y_true)):
        assert_matches(NUMPY, "balanced_accuracy_score", y_true, y_pred, **options)


@pytest.mark.parametrize("data", ONE_LABEL_PER_ROW)
def test_matthews_corrcoef(data):
    y_true, y_pred = LABELS[data]
    for weights in weight_choices(y_true):
        assert_matches(NUMPY, "matthews_corrcoef", y_true, y_pred, sample_weight=weights)


@pytest.mark.parametrize("data", ONE_LABEL_PER_ROW)
def test_kappa(data):
    y1, y2 = LABELS[data]
    reordered = np.roll(np.unique([y1, y2]), 1)[:3].tolist()
    for options in combinations(
        weights=[None, "linear", "quadratic"],
        labels=[None, reordered],
        sample_weight=weight_choices(y1),
    ):
        assert_matches(NUMPY, "cohen_kappa_score", y1, y2, **options)


@pytest.mark.parametrize("fill", [np.nan, -1.0, 0.0, 1.0])
def test_undefined_kappa_is_replaced(fill):
    options = {"replace_undefined_by": fill}
    assert_matches(NUMPY, "cohen_kappa_score", *LABELS["all_positive"], **options)
    assert_matches(NUMPY, "cohen_kappa_score", [0, 1], [2, 2], labels=[0, 1], **options)


@pytest.mark.parametrize("data", ["binary", "booleans", "signs", "two_others", "two_words"])
def test_likelihood_ratios(data):
    y_true, y_pred = LABELS[data]
    falling = np.unique(y_true)[::-1].tolist()
    for options in combinations(labels=[None, falling], sample_weight=weight_choices(y_true)):
        assert_matches(NUMPY, RATIOS, y_true, y_pred, **options)


@pytest.mark.parametrize("data", DEGENERATE_BINARY)
def test_undefined_likelihood_ratios_are_replaced(data):
    for fill in (np.nan, 1.0, {"LR+": np.inf, "LR-": 0.0}, {"LR+": 2.0, "LR-": np.nan}):
        assert_matches(NUMPY, RATIOS, *LABELS[data], labels=[0, 1], replace_undefined_by=fill)


@pytest.mark.parametrize("y_true", [[1, 1, 1], [2, 2, 2]])
def test_likelihood_ratios_find_a_class_that_is_only_predicted(y_true):
    assert_matches(NUMPY, RATIOS, y_true, [2, 1, 2])


@pytest.mark.parametrize(
    ("name", "data", "options", "match"),
    [
        ("balanced_accuracy_score", "multilabel", {}, "y_true|multilabel"),
        ("matthews_corrcoef", "multilabel", {}, "y_true|multilabel"),
        ("cohen_kappa_score", "multilabel", {}, "y1|multilabel"),
        ("cohen_kappa_score", "binary", {"weights": "cubic"}, "weights"),
        ("cohen_kappa_score", "binary", {"replace_undefined_by": 2.0}, "replace_undefined_by"),
        (RATIOS, "multiclass", {}, "y_true"),
        (RATIOS, "binary", {"replace_undefined_by": 0.5}, "replace_undefined_by"),
        (RATIOS, "binary", {"replace_undefined_by": {"LR+": 1.0}}, "replace_undefined_by"),
    ],
)
def test_refuses_what_scikit_learn_refuses(name, data, options, match):
    assert_both_refuse(name, *LABELS[data], match=match, **options)


@pytest.mark.parametrize(
    ("y_true", "y_pred", "match"),
    [
        ([0, 1], [0, 1, 1], "y_true|y_pred"),
        ([], [], "empty"),
        ([0, 1], [0.25, 0.75], "y_pred"),
        ([0, np.nan], [0, 1], "y_true"),
        ([0, 1], ["0", "1"], "y_true|y_pred"),
        ([0, 1], [[0, 1], [1, 0]], "y_true|y_pred"),
        ([[0, 2], [1, 0]], [[0, 1], [1, 3]], "y_true"),
    ],
)
def test_refuses_what_are_not_matching_labels(y_true, y_pred, match):
    assert_both_refuse("accuracy_score", y_true, y_pred, match=match)
