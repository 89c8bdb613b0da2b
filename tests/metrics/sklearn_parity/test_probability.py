"""Log loss, the Brier score, their D² scores, and the hinge loss."""

import numpy as np
import pytest

from tests.metrics.sklearn_parity.comparison import (
    NUMPY,
    assert_both_refuse,
    assert_matches,
    cases,
    combinations,
)
from tests.metrics.sklearn_parity.inputs import COUNTS, PROBABILITIES, WEIGHT_CHOICES, WEIGHTS

OF_PROBABILITIES = ["log_loss", "d2_log_loss_score", "brier_score_loss", "d2_brier_score"]
WITH_COLUMNS = ["two_columns", "multiclass", "scattered", "words", "one_hot"]
WITH_ONE_SCORE = ["binary", "booleans", "signs", "two_others", "two_words"]


@cases(
    ("log_loss", "binary", {}),
    ("log_loss", "two_others", {"labels": [3, 8], "normalize": False, "sample_weight": COUNTS}),
    ("log_loss", "multiclass", {"sample_weight": WEIGHTS}),
    ("log_loss", "scattered", {"labels": [-7, 2, 40, 1000]}),
    ("log_loss", "one_hot", {}),
    ("d2_log_loss_score", "signs", {"sample_weight": WEIGHTS}),
    ("d2_log_loss_score", "class_absent", {"labels": [0, 1, 2, 3]}),
    ("brier_score_loss", "booleans", {"sample_weight": WEIGHTS}),
    ("brier_score_loss", "two_others", {"pos_label": 3, "scale_by_half": False}),
    ("brier_score_loss", "two_columns", {}),
    ("brier_score_loss", "multiclass", {"scale_by_half": True}),
    ("d2_brier_score", "binary", {}),
    ("d2_brier_score", "multiclass", {"sample_weight": COUNTS}),
    ("hinge_loss", "signs", {"sample_weight": WEIGHTS}),
    ("hinge_loss", "multiclass", {}),
    ("hinge_loss", "scattered", {"labels": [-7, 2, 40, 1000], "sample_weight": COUNTS}),
)
def test_options(backend, name, data, options):
    y_true, y_proba = PROBABILITIES[data]
    prediction = 6 * y_proba - 3 if name == "hinge_loss" else y_proba
    assert_matches(backend, name, y_true, prediction, **options)


@pytest.mark.parametrize("columns", [False, True])
def test_log_loss_clips_at_the_epsilon_of_the_inputs_dtype(backend, columns):
    y_proba = np.array([0, 1, 1, 0, 0.5], dtype=np.float32 if backend.narrow else np.float64)
    if columns:
        y_proba = np.stack([1 - y_proba, y_proba], axis=1)
    assert_matches(backend, "log_loss", np.array([1, 0, 1, 0, 1]), y_proba)


def label_choices(y_true):
    return [None] if y_true.ndim == 2 else [None, np.unique(y_true).tolist()]


@pytest.mark.parametrize("data", WITH_ONE_SCORE + WITH_COLUMNS)
def test_log_loss(data):
    y_true, y_proba = PROBABILITIES[data]
    for options in combinations(labels=label_choices(y_true), sample_weight=WEIGHT_CHOICES):
        assert_matches(NUMPY, "log_loss", y_true, y_proba, **options)
        assert_matches(NUMPY, "log_loss", y_true, y_proba, **options, normalize=False)
        assert_matches(NUMPY, "d2_log_loss_score", y_true, y_proba, **options)


@pytest.mark.parametrize("data", WITH_ONE_SCORE + WITH_COLUMNS)
def test_brier_score(data):
    y_true, y_proba = PROBABILITIES[data]
    if y_proba.ndim == 1:
        classes = {"pos_label": np.unique(y_true).tolist()}
    else:
        classes = {"labels": label_choices(y_true)}
    for options in combinations(**classes, sample_weight=WEIGHT_CHOICES):
        assert_matches(NUMPY, "d2_brier_score", y_true, y_proba, **options)
        for halve in ("auto", True, False):
            assert_matches(
                NUMPY, "brier_score_loss", y_true, y_proba, **options, scale_by_half=halve
            )


@pytest.mark.parametrize("name", ["brier_score_loss", "d2_brier_score"])
@pytest.mark.parametrize("data", ["binary", "booleans", "signs", "two_others"])
def test_brier_score_takes_the_greater_number_as_positive(name, data):
    assert_matches(NUMPY, name, *PROBABILITIES[data])


@pytest.mark.parametrize("label", [0, 1, -1, 2, True, False])
def test_brier_score_of_one_class(label):
    assert_matches(NUMPY, "brier_score_loss", [label, label], [0.25, 0.5])


@pytest.mark.parametrize("data", [*WITH_ONE_SCORE, "multiclass", "scattered", "words"])
def test_hinge_loss(data):
    y_true, y_proba = PROBABILITIES[data]
    for options in combinations(labels=label_choices(y_true), sample_weight=WEIGHT_CHOICES):
        assert_matches(NUMPY, "hinge_loss", y_true, 6 * y_proba - 3, **options)


@pytest.mark.parametrize("name", [*OF_PROBABILITIES, "hinge_loss"])
@pytest.mark.parametrize("labels", [["a", "b", "c", "d"], ["d", "b", "a", "c"]])
def test_columns_follow_the_sorted_labels_even_if_one_is_absent(name, labels):
    y_true, y_proba = PROBABILITIES["class_absent"]
    assert_matches(NUMPY, name, np.array(["a", "c", "d"])[y_true], y_proba, labels=labels)


@pytest.mark.parametrize("name", OF_PROBABILITIES)
def test_rows_that_do_not_sum_to_one_warn_and_are_not_rescaled(name):
    y_true, y_proba = PROBABILITIES["multiclass"]
    assert_matches(NUMPY, name, y_true, y_proba / 2)


@pytest.mark.parametrize("name", OF_PROBABILITIES)
@pytest.mark.parametrize("dtype", [bool, int, float])
def test_certain_predictions(name, dtype):
    assert_matches(NUMPY, name, [0, 1, 1, 0], np.array([0, 1, 0, 0], dtype))
    assert_matches(NUMPY, name, [0, 1, 2, 2], np.eye(3, dtype=dtype)[[0, 1, 2, 0]])


@pytest.mark.parametrize("name", ["d2_log_loss_score", "d2_brier_score"])
def test_d2_of_one_row_is_undefined(name):
    assert np.isnan(assert_matches(NUMPY, name, [1], [0.75], labels=[0, 1]))


@pytest.mark.parametrize("name", OF_PROBABILITIES)
@pytest.mark.parametrize(
    ("y_true", "y_proba", "options", "match"),
    [
        ([0, 1], [0.5, 1.5], {}, "y_proba"),
        ([0, 1], [-0.5, 0.5], {}, "y_proba"),
        ([0, 1], [np.nan, 0.5], {}, "y_proba"),
        ([0, 1], [[0.5, 0.5], [1.5, -0.5]], {}, "y_proba"),
        ([0, 1, 2], [0.5, 0.5, 0.5], {}, "y_true"),
        ([0, 1, 2], [[0.5, 0.5]] * 3, {}, "y_true"),
        ([0.5, 1.0], [0.5, 0.5], {}, "y_true"),
        ([0, 1], [[0.5, 0.5]] * 2, {"labels": [0, 1, 2]}, "labels"),
        ([0, 3], [[0.5, 0.5]] * 2, {"labels": [0, 1]}, "y_true"),
    ],
)
def test_refuses_what_scikit_learn_refuses(name, y_true, y_proba, options, match):
    assert_both_refuse(name, y_true, y_proba, match=match, **options)


def test_brier_score_of_words_needs_pos_label():
    assert_both_refuse("brier_score_loss", *PROBABILITIES["two_words"], match="pos_label")
