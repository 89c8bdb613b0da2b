"""The metrics that rank the columns within each row."""

import numpy as np
import pytest

from tests.metrics.sklearn_parity.comparison import (
    NUMPY,
    assert_both_refuse,
    assert_matches,
    cases,
    combinations,
)
from tests.metrics.sklearn_parity.inputs import COUNTS, PROBABILITIES, ROWS, WEIGHT_CHOICES, WEIGHTS

rng = np.random.default_rng(3)
TIED = rng.integers(-2, 2, (ROWS, 5)) / 2
DISTINCT = rng.permutation(ROWS * 5).reshape(ROWS, 5) / 8 - 10
GRADES = np.vstack([np.zeros(5, int), np.full(5, 2), rng.integers(0, 4, (ROWS - 2, 5))])
RANKED = {
    "grades_tied": (GRADES, TIED),
    "grades": (GRADES / 2, DISTINCT),
    "indicators_tied": (GRADES // 2, TIED),
    "indicators": (GRADES > 1, DISTINCT),
    "indicators_constant": (GRADES // 2, np.zeros((ROWS, 5))),
    "indicators_integer_scores": (GRADES // 2, (2 * TIED).astype(int)),
    "classes_tied": (np.arange(ROWS) % 5, TIED),
    "margins": (np.arange(ROWS) % 2, DISTINCT[:, 0]),
} | PROBABILITIES
AVERAGE_PRECISION = "label_ranking_average_precision_score"
OF_INDICATORS = ["coverage_error", "label_ranking_loss", AVERAGE_PRECISION]
TOP_K = "top_k_accuracy_score"


@cases(
    ("dcg_score", "grades_tied", {"k": 3, "log_base": 10}),
    ("dcg_score", "grades", {"ignore_ties": True, "sample_weight": COUNTS}),
    ("ndcg_score", "grades_tied", {"sample_weight": WEIGHTS}),
    ("ndcg_score", "grades", {"k": 2, "ignore_ties": True}),
    ("coverage_error", "indicators_tied", {"sample_weight": WEIGHTS}),
    ("label_ranking_loss", "indicators_tied", {}),
    ("label_ranking_loss", "indicators", {"sample_weight": COUNTS}),
    (AVERAGE_PRECISION, "indicators_tied", {"sample_weight": WEIGHTS}),
    (TOP_K, "classes_tied", {}),
    (TOP_K, "scattered", {"k": 1, "labels": [-7, 2, 40, 1000], "normalize": False}),
    (TOP_K, "binary", {"k": 1, "sample_weight": WEIGHTS}),
    (TOP_K, "margins", {"k": 1}),
)
def test_options(backend, name, data, options):
    assert_matches(backend, name, *RANKED[data], **options)


@pytest.mark.parametrize("data", ["grades", "grades_tied", "indicators", "indicators_constant"])
@pytest.mark.parametrize("k", [None, 1, 3, 5, 9])
def test_discounted_gain(data, k):
    y_true, y_score = RANKED[data]
    ignore_ties = [False, True] if y_score is DISTINCT else [False]
    for options in combinations(ignore_ties=ignore_ties, sample_weight=[None, WEIGHTS]):
        assert_matches(NUMPY, "ndcg_score", y_true, y_score, k=k, **options)
        for base in (2, 10):
            assert_matches(NUMPY, "dcg_score", y_true, y_score, k=k, log_base=base, **options)


def test_dcg_takes_negative_relevance():
    assert_matches(NUMPY, "dcg_score", GRADES - 1, TIED)


@pytest.mark.parametrize("name", OF_INDICATORS)
@pytest.mark.parametrize("data", [data for data in RANKED if data.startswith("indicators")])
def test_ranking_of_indicators(name, data):
    for weights in WEIGHT_CHOICES:
        assert_matches(NUMPY, name, *RANKED[data], sample_weight=weights)


def test_average_precision_of_one_column():
    assert_matches(NUMPY, AVERAGE_PRECISION, [[1], [0]], [[0.25], [0.5]])


@pytest.mark.parametrize(
    "data", ["classes_tied", "scattered", "words", "binary", "two_words", "signs", "margins"]
)
def test_top_k(data):
    y_true, y_score = RANKED[data]
    for options in combinations(
        k=[1, 2, 3, 5],
        normalize=[True, False],
        labels=[None, np.unique(y_true)],
        sample_weight=[None, WEIGHTS],
    ):
        assert_matches(NUMPY, TOP_K, y_true, y_score, **options)


def test_top_k_with_an_absent_class():
    assert_matches(NUMPY, TOP_K, *RANKED["class_absent"], labels=[0, 1, 2, 3])


@pytest.mark.parametrize(
    ("name", "arrays", "options", "match"),
    [
        ("ndcg_score", (GRADES - 1, TIED), {}, "y_true"),
        ("ndcg_score", (GRADES[:, :1], TIED[:, :1]), {}, "y_true|y_score"),
        ("ndcg_score", (GRADES, TIED), {"k": 0}, "k"),
        ("dcg_score", (GRADES[0], TIED[0]), {}, "y_true|y_score"),
        ("dcg_score", (GRADES, TIED[:, :3]), {}, "y_true|y_score"),
        ("dcg_score", (GRADES, TIED), {"log_base": 0}, "log_base"),
        ("coverage_error", (GRADES, TIED), {}, "y_true"),
        ("label_ranking_loss", (GRADES, TIED), {}, "y_true"),
        (AVERAGE_PRECISION, (GRADES, TIED), {}, "y_true"),
        (TOP_K, RANKED["multiclass"], {"k": 0}, "k"),
        (TOP_K, RANKED["multiclass"], {"labels": [3, 2, 1, 0]}, "labels"),
        (TOP_K, RANKED["multiclass"], {"labels": [0, 1, 2]}, "labels"),
        (TOP_K, RANKED["multiclass"], {"labels": [0, 1, 2, 4]}, "y_true"),
    ],
)
def test_refuses_what_scikit_learn_refuses(name, arrays, options, match):
    assert_both_refuse(name, *arrays, match=match, **options)
