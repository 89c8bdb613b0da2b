"""Brush's fitness functions: its own results, scikit-learn's, and each stated edge."""

import json
import math

import numpy as np
import pytest
import sklearn.metrics

from tests.metrics.sklearn_parity.inputs import PROBABILITIES
from xpmetrics.compat import brush

NOTHING, CLIPPED = -math.log1p(-1e-6), -math.log(1e-6)
BINARY = [
    "mse",
    "mean_log_loss",
    "zero_one_loss",
    "bal_zero_one_loss",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "average_precision_score",
]
MULTICLASS = [
    "mean_multi_log_loss",
    "multi_zero_one_loss",
    "multi_bal_zero_one_loss",
    "multi_precision_score",
    "multi_recall_score",
    "multi_roc_auc_score",
    "multi_average_precision_score",
]
LOSS_ONLY = ["log_loss", "multi_log_loss"]
EVERY_NAME = BINARY + MULTICLASS + LOSS_ONLY


def example(name):
    """Labels, predictions and class weights that suit the function."""
    if "multi" in name:
        return *PROBABILITIES["multiclass"], np.array([1, 0.5, 3, 2])
    return *PROBABILITIES["binary"], np.array([0.5, 3])


def by_scikit_learn(name, y, proba, class_weights):
    """The score and the loss vector that the function is defined to give."""
    weights = np.ones(len(y)) if class_weights is None else class_weights[y]
    multiclass = proba.ndim == 2
    labels = proba.argmax(axis=1) if multiclass else (proba > 0.5).astype(int)
    miss = (labels != y).astype(float)
    log_loss = -np.log(proba[np.arange(len(y)), y] if multiclass else np.where(y, proba, 1 - proba))
    averaged = {"average": "macro" if multiclass else "binary", "sample_weight": weights}
    match name.replace("multi_", ""):
        case "mse":
            return sklearn.metrics.mean_squared_error(y, proba), (y - proba) ** 2
        case "log_loss":
            return log_loss
        case "mean_log_loss":
            return sklearn.metrics.log_loss(y, proba, sample_weight=weights), log_loss
        case "zero_one_loss":
            accuracy = sklearn.metrics.accuracy_score(y, labels, sample_weight=weights)
            return accuracy, miss if multiclass else miss * weights
        case "bal_zero_one_loss":
            return sklearn.metrics.balanced_accuracy_score(y, labels), miss
        case "precision_score" | "recall_score" as metric:
            return getattr(sklearn.metrics, metric)(y, labels, **averaged), miss
        case metric:
            truth = np.eye(proba.shape[1])[y] if multiclass else y
            return getattr(sklearn.metrics, metric)(truth, proba, sample_weight=weights), log_loss


def score_each(backend, names, y, proba, class_weights=None):
    """Several functions in one call, so that `jit` compiles once."""

    def each(*arrays):
        return [getattr(brush, name)(*arrays) for name in names]

    weights = None if class_weights is None else np.array(class_weights, float)
    results = backend.call(each, np.array(y), np.array(proba, float), weights)
    return dict(zip(names, results, strict=True))


def assert_scores(backend, y, proba, class_weights=None, **expected):
    results = score_each(backend, list(expected), y, proba, class_weights)
    actual = {name: result.score for name, result in results.items()}
    assert actual == pytest.approx(expected, rel=backend.rtol, abs=0)


def test_these_are_the_17_functions():
    assert sorted(set(brush.__all__) - {"ScoreAndLoss"}) == sorted(EVERY_NAME)
    assert len(EVERY_NAME) == 17


@pytest.mark.parametrize("name", BINARY + MULTICLASS)
def test_matches_brushs_own_results(backend, reference_data, name):
    lines = (reference_data / "brush" / "cases.jsonl").read_text(encoding="utf-8").splitlines()
    cases = [case for case in map(json.loads, lines) if name in case["expected"]]
    assert cases
    function = backend.bind(getattr(brush, name))
    for case in cases:
        weights = [case["class_weights"]] if case["class_weights"] else []
        score, loss = function(case["y"], case["predict_proba"], *weights)
        expected = case["expected"][name]
        # Brush computes in float32 and adds 1e-6 here and there.
        assert score == pytest.approx(expected["score"], rel=1e-5, abs=1e-5), case["name"]
        assert loss == pytest.approx(expected["loss"], rel=1e-5, abs=1e-5), case["name"]


@pytest.mark.parametrize("name", EVERY_NAME)
def test_a_population_with_a_broken_individual(backend, name):
    y, proba, class_weights = example(name)
    broken = proba.copy()
    broken.flat[5] = np.nan
    population = np.stack([proba, broken, proba[::-1]])
    result = backend.call(getattr(brush, name), y, population, class_weights)
    for index in (0, 2):
        actual = result[index] if name in LOSS_ONLY else (result.score[index], result.loss[index])
        backend.assert_close(actual, by_scikit_learn(name, y, population[index], class_weights))
    assert np.isnan(result[1]).any() if name in LOSS_ONLY else np.isnan(result.score[1])


@pytest.mark.parametrize("name", EVERY_NAME)
@pytest.mark.parametrize("none", [None, [], np.array([])], ids=["none", "list", "array"])
def test_no_class_weights(name, none):
    y, proba, _ = example(name)
    actual = getattr(brush, name)(y.astype(float).tolist(), proba.tolist(), none)
    expected = by_scikit_learn(name, y, proba, None)
    np.testing.assert_allclose(np.hstack(actual), np.hstack(expected), rtol=1e-12)


@pytest.mark.parametrize("name", BINARY + MULTICLASS)
def test_one_individual_with_nan_scores_nan_in_silence(name):
    y, proba, _ = example(name)
    proba = proba.copy()
    proba.flat[-1] = np.nan
    assert np.isnan(getattr(brush, name)(y, proba).score)


def test_the_arguments_have_brushs_names():
    assert brush.mse(y=[0.5, -3], yhat=[0.5, -1], class_weights=[1, 9]).score == 2
    assert brush.recall_score(y=[0, 1], predict_proba=[0, 1], class_weights=[1, 9]).score == 1


def test_mse_takes_any_targets(backend):
    assert_scores(backend, [-2.5, 100], [0.5, 104], class_weights=[1, 9], mse=12.5)


def test_positives_only(backend):
    assert_scores(
        backend,
        [1, 1],
        [0.25, 0.75],
        bal_zero_one_loss=0.75,
        roc_auc_score=0.5,
        average_precision_score=1,
    )


def test_negatives_only_with_a_half_counted_as_negative(backend):
    assert_scores(
        backend,
        [0, 0],
        [0.25, 0.5],
        zero_one_loss=1,
        bal_zero_one_loss=1,
        precision_score=0,
        recall_score=0,
        roc_auc_score=0.5,
        average_precision_score=0,
    )


def test_absent_classes(backend):
    # Class 2 is only predicted, class 3 never occurs, and the first of the tied columns wins.
    proba = np.array([[4, 4, 0, 0], [2, 1, 5, 0], [3, 5, 0, 0], [1, 6, 0, 1]]) / 8
    assert_scores(
        backend,
        [0, 0, 1, 1],
        proba,
        multi_bal_zero_one_loss=(1 / 2 + 1) / 2,
        multi_precision_score=(1 + 1 + 0) / 3,
        multi_recall_score=(1 / 2 + 1 + 0) / 3,
        multi_roc_auc_score=(3 / 4 + 1) / 2,
        multi_average_precision_score=(5 / 6 + 1) / 2,
    )


def test_one_class_alone(backend):
    proba = [[0.25, 0.5, 0.25], [0.5, 0.25, 0.25]]
    assert_scores(backend, [1, 1], proba, multi_roc_auc_score=0.5, multi_average_precision_score=1)


def test_class_weights_that_sum_to_zero(backend):
    assert_scores(
        backend,
        [0, 1],
        [[0.5, 0.25, 0.25], [0.25, 0.5, 0.25]],
        class_weights=[0, 0, 1],
        mean_multi_log_loss=0,
        multi_zero_one_loss=0,
        multi_bal_zero_one_loss=1,
        multi_precision_score=0,
        multi_recall_score=0,
        multi_roc_auc_score=0.5,
        multi_average_precision_score=0,
    )


def test_log_losses_clip_at_a_millionth_on_both_sides(backend):
    y, proba = np.array([1, 0, 1, 0, 1, 0]), np.array([1, 1, 0, 0, np.inf, -7])
    expected = [NOTHING, CLIPPED, CLIPPED, NOTHING, NOTHING, NOTHING]
    columns = np.stack([1 - proba, proba], axis=1)
    for function, prediction in [(brush.log_loss, proba), (brush.multi_log_loss, columns)]:
        # 1 - 1e-6 is itself rounded in float64, which moves the result in its tenth digit.
        np.testing.assert_allclose(
            backend.call(function, y, prediction), expected, rtol=max(backend.rtol, 1e-10)
        )


def test_predictions_out_of_range_are_ranked_or_squared_as_they_are(backend):
    assert_scores(
        backend,
        [0, 0, 1, 1],
        [-np.inf, 20, 30, np.inf],
        mse=np.inf,
        zero_one_loss=0.75,
        roc_auc_score=1,
        average_precision_score=1,
    )


def test_columns_out_of_range_are_ranked_as_they_are(backend):
    proba = [[np.inf, 3, -np.inf], [20, 30, -2], [-np.inf, -np.inf, -1]]
    assert_scores(backend, [0, 1, 2], proba, multi_zero_one_loss=1, multi_roc_auc_score=1)


@pytest.mark.parametrize(
    ("y", "proba", "expected"),
    [
        ([1, 0, 0], [0.5, 0.5, 0.1], 0.5),
        ([0, 1, 0], [0.5, 0.5, 0.1], 0.5),
        ([0, 1], [1e-7, 5e-7], 1),
    ],
    ids=["tie_positive_first", "tie_negative_first", "tiny_range"],
)
def test_average_precision_where_brush_misses_scikit_learn(backend, y, proba, expected):
    assert sklearn.metrics.average_precision_score(y, proba) == expected
    assert_scores(backend, y, proba, average_precision_score=expected)


def test_precision_of_20_million_rows():
    y = np.tile(np.arange(10) > 0, 2_000_000)
    score = brush.precision_score(y, np.broadcast_to(np.float32(1), y.shape)).score
    assert score == pytest.approx(0.9, rel=1e-12)


@pytest.mark.parametrize("name", EVERY_NAME)
def test_unequal_lengths_and_no_rows_are_refused(backend, name):
    y, proba, _ = example(name)
    with pytest.raises(ValueError, match="length"):
        backend.call(getattr(brush, name), y[1:], proba)
    with pytest.raises(ValueError, match="empty"):
        backend.call(getattr(brush, name), y[:0], proba[:0])


@pytest.mark.parametrize("name", [name for name in EVERY_NAME if name != "mse"])
@pytest.mark.parametrize("label", [-2, 4, 0.5, np.nan])
def test_a_label_outside_the_classes_is_refused(name, label):
    y, proba, _ = example(name)
    with pytest.raises(ValueError, match="position 0"):
        getattr(brush, name)(np.array([label, *y[1:]]), proba)


@pytest.mark.parametrize(
    "name", [name for name in BINARY + MULTICLASS if name != "mse" and "bal_" not in name]
)
def test_a_label_outside_the_weights_is_refused(name):
    y, proba, class_weights = example(name)
    with pytest.raises(ValueError, match="class_weights"):
        getattr(brush, name)(y, proba, class_weights[:-1])


@pytest.mark.parametrize("name", ["roc_auc_score", "multi_zero_one_loss"])
def test_a_bad_label_is_not_taken_for_an_edge_case(backend, name):
    y, proba, _ = example(name)
    function = getattr(brush, name)
    backend.assert_refused(lambda: backend.call(function, y + 1, proba), match="position")
