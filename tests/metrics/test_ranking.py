"""ROC AUC, average precision and `auc`."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

import xpmetrics as xm
from tests import examples
from tests.reference_scores import SCORE_SETS, expected_figures, trials

ROWS = 60
AREAS = ["roc_auc_score", "average_precision_score"]
with_and_without_weights = pytest.mark.parametrize("weighted", [False, True], ids=["plain", "w"])


def compare_with_sklearn(backend, name, make, weighted, **options):
    metric = backend.bind(getattr(xm, name), **options)
    # For the mean over samples, scikit-learn makes a slow call per row.
    for seed in range(1 if options.get("average") == "samples" else 3):
        rng = np.random.default_rng(seed)
        truth, score = make(rng, ROWS)
        weights = {"sample_weight": rng.integers(0, 17, ROWS) / 8} if weighted else {}
        expected = getattr(sk, name)(truth, score, **weights, **options)
        backend.assert_close(metric(truth, score, **weights), expected)


def distinct_scores(rng, size):
    truth = rng.permutation(np.arange(size) % 5 == 0)
    return truth, (rng.normal(size=size) + truth).astype(np.float32)


@with_and_without_weights
@pytest.mark.parametrize("make", [examples.binary_scores, distinct_scores])
@pytest.mark.parametrize("max_fpr", [None, 0.01, 0.25, 0.5, 1])
def test_binary_auc(backend, max_fpr, make, weighted):
    compare_with_sklearn(backend, "roc_auc_score", make, weighted, max_fpr=max_fpr)


@with_and_without_weights
@pytest.mark.parametrize("make", [examples.binary_scores, distinct_scores])
@pytest.mark.parametrize("pos_label", [0, 1])
def test_binary_average_precision(backend, pos_label, make, weighted):
    compare_with_sklearn(backend, "average_precision_score", make, weighted, pos_label=pos_label)


@with_and_without_weights
@pytest.mark.parametrize("average", ["micro", "macro", "weighted", "samples", None])
@pytest.mark.parametrize(
    ("name", "options"),
    [(AREAS[0], {}), (AREAS[0], {"max_fpr": 0.3}), (AREAS[1], {})],
    ids=["auc", "partial", "ap"],
)
def test_multilabel(backend, name, options, average, weighted):
    make = examples.multilabel_scores
    compare_with_sklearn(backend, name, make, weighted, average=average, **options)


def unequal_classes(rng, size):
    truth = rng.permutation(np.searchsorted([6, 15, 32], np.arange(size)))
    return truth, (2 * np.eye(4)[truth] + rng.multinomial(14, [0.25] * 4, size)) / 16


@with_and_without_weights
@pytest.mark.parametrize("average", ["micro", "macro", "weighted", None])
def test_one_against_rest(backend, average, weighted):
    options = {"multi_class": "ovr", "average": average}
    compare_with_sklearn(backend, "roc_auc_score", unequal_classes, weighted, **options)


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_one_against_one(backend, average):
    options = {"multi_class": "ovo", "average": average}
    compare_with_sklearn(backend, "roc_auc_score", unequal_classes, False, **options)


@with_and_without_weights
@pytest.mark.parametrize("average", ["micro", "macro", "weighted", "samples", None])
def test_multiclass_average_precision(backend, average, weighted):
    name = "average_precision_score"
    compare_with_sklearn(backend, name, unequal_classes, weighted, average=average)


@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_labels_name_the_columns(backend, multi_class):
    def make(rng, size):
        truth, score = unequal_classes(rng, size)
        return np.array([-4, 2, 7, 1000])[truth], score

    options = {"multi_class": multi_class, "labels": [-4, 2, 7, 1000]}
    compare_with_sklearn(backend, "roc_auc_score", make, False, **options)


@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_multiclass_rows_need_not_sum_to_one(backend, multi_class):
    truth, proba = unequal_classes(np.random.default_rng(0), ROWS)
    actual = backend.call(xm.roc_auc_score, truth, 32 * proba - 9, multi_class=multi_class)
    backend.assert_close(actual, sk.roc_auc_score(truth, proba, multi_class=multi_class))


@pytest.mark.parametrize("name", SCORE_SETS)
def test_auc_of_public_scores(backend, reference_data, name):
    actual = backend.call(xm.roc_auc_score, *trials(reference_data / name))
    backend.assert_close(actual, expected_figures(reference_data / name)["roc_auc"])


def test_auc_pitfalls_on_two_rows(backend):
    auc = partial(backend.bind(xm.roc_auc_score), np.array([0, 1]))
    tiny = float(np.finfo(np.float32).smallest_subnormal)
    for scores in ([20, 30], [1e-7, 5e-7], [-np.inf, 0], [3e38, np.inf], [0, tiny], [-tiny, 0]):
        assert auc(np.array(scores, np.float32)) == 1, scores
    for scores in ([-0.0, 0.0], [0.0, -0.0], [np.inf, np.inf], [-np.inf, -np.inf]):
        assert auc(np.array(scores, np.float32)) == 0.5, scores
    for nan in (np.nan, -np.nan):
        backend.assert_refused(
            partial(auc, np.array([nan, 0.2], np.float32)), "y_score.*position 0"
        )


def test_infinite_scores_tie(backend):
    assert backend.call(xm.roc_auc_score, np.array([0, 0, 1, 1]), np.full(4, np.inf)) == 0.5


@pytest.mark.parametrize("name", AREAS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint32", "uint64"])
def test_neighbouring_scores_are_not_merged(backend, name, dtype):
    dtype = np.dtype(dtype.replace("64", "32") if backend.narrow else dtype)
    if dtype.kind == "f":
        pairs = [[x, np.nextafter(dtype.type(x), dtype.type(9))] for x in (1, 1e-7, -3)]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        pairs = [[low, low + 1], [high - 1, high], [high // 2, high // 2 + 1], [low, high]]
    metric = backend.bind(getattr(xm, name))
    for pair in pairs:
        assert metric(np.array([0, 1]), np.array(pair, dtype)) == 1, pair


def test_average_precision_pitfalls(backend):
    precision = backend.bind(xm.average_precision_score)
    for truth in ([1, 0, 0], [0, 1, 0]):
        assert precision(np.array(truth), np.array([0.5, 0.5, 0.1])) == 0.5
    with backend.warns("no positives"):
        assert precision(np.zeros(3, int), np.array([0.5, 0.5, 0.1])) == 0
    assert precision(np.ones(3, int), np.array([0.5, 0.5, 0.1])) == 1
    assert precision(np.array([1, 0, 0, 0]), np.ones(4)) == 0.25


def test_products_of_counts_do_not_wrap(backend):
    truth = np.arange(100_000, dtype=np.int32) >= 50_000
    assert backend.call(xm.roc_auc_score, truth, np.arange(100_000, dtype=np.float32)) == 1


def test_auc_of_one_class_is_nan(backend):
    auc = backend.bind(xm.roc_auc_score)
    for label in (1, 0, -1):
        with backend.warns("roc_auc_score"):
            assert np.isnan(auc(np.full(2, label), np.array([0.25, 0.5])))


def test_auc_of_a_weightless_class_is_nan(backend):
    truth = np.array([0, 1, 1])
    with backend.warns():
        assert np.isnan(backend.call(xm.roc_auc_score, truth, truth, sample_weight=truth))


@pytest.mark.parametrize(("average", "expected"), [(None, [1, 1, np.nan]), ("macro", np.nan)])
def test_an_absent_class_has_no_auc(backend, average, expected):
    truth = np.array([0, 1, 0, 1])
    with backend.warns():
        actual = backend.call(
            xm.roc_auc_score, truth, np.eye(3)[truth], multi_class="ovr", average=average
        )
    backend.assert_close(actual, expected)


def test_labels_are_column_numbers_whichever_are_present(backend):
    truth = np.array([0, 2, 0, 2])
    with backend.warns():
        actual = backend.call(
            xm.roc_auc_score, truth, np.eye(3)[truth], multi_class="ovr", average=None
        )
    backend.assert_close(actual, [1, np.nan, 1])


def test_pos_label_turns_the_auc_round(backend):
    truth, score = examples.binary_scores(np.random.default_rng(0), ROWS)
    actual = backend.call(xm.roc_auc_score, 3 + 4 * truth, score, pos_label=3)
    backend.assert_close(actual, sk.roc_auc_score(1 - truth, score))


@pytest.mark.never("jit")
def test_the_greater_of_two_labels_is_positive(backend):
    truth, score = examples.binary_scores(np.random.default_rng(0), ROWS)
    for labels in ([3, 7], [1, 2], [-1, 0], [-5, 1]):
        relabelled = np.array(labels)[truth]
        actual = backend.call(xm.roc_auc_score, relabelled, score)
        backend.assert_close(actual, sk.roc_auc_score(relabelled, score))


@pytest.mark.parametrize(
    ("options", "columns", "named"),
    [
        ({"average": "mean"}, (), "average"),
        ({"max_fpr": 0}, (), "max_fpr"),
        ({"max_fpr": 1.5}, (), "max_fpr"),
        ({"max_fpr": np.nan}, (), "max_fpr"),
        ({"multi_class": "all"}, (3,), "multi_class"),
        ({}, (3,), "multi_class"),
        ({"multi_class": "ovr", "max_fpr": 0.5}, (3,), "max_fpr"),
        ({"multi_class": "ovo", "average": None}, (3,), "average"),
        ({"multi_class": "ovr", "average": "samples"}, (3,), "average"),
        ({"multi_class": "ovr", "labels": [2, 1, 0]}, (3,), "labels"),
        ({"multi_class": "ovr", "labels": [0, 1]}, (3,), "labels"),
        ({"multi_class": "ovr", "labels": [0, 1, 1]}, (3,), "labels"),
        ({}, (), "y_true"),
    ],
)
def test_auc_names_the_option_that_does_not_fit(options, columns, named):
    with pytest.raises(ValueError, match=named):
        xm.roc_auc_score([0, 1, 2], np.ones((3, *columns)), **options)


def test_trapezoids_in_both_directions(backend):
    area = backend.bind(xm.auc)
    x, y = np.array([0, 0.25, 0.25, 1, 3]), np.array([1, -2, 4, 0.5, 8])
    for step in (1, -1):
        backend.assert_close(area(x[::step].copy(), y), sk.auc(x[::step], y))
    backend.assert_refused(partial(area, y, x), "increasing")
    backend.assert_refused(partial(area, x, np.where(y < 0, np.nan, y)), "position 1")
    with pytest.raises(ValueError, match="2 points"):
        area(x[:1], y[:1])
    with pytest.raises(ValueError, match="length"):
        area(x, y[1:])


def test_the_area_under_static_curves_is_the_auc(backend):
    truth = examples.binary_scores(np.random.default_rng(0), ROWS)[0]
    scores = np.random.default_rng(1).integers(0, 9, (3, ROWS))

    def by_curve(truth, scores):
        return xm.auc(*xm.roc_curve(truth, scores, axis=1, compact=False)[:2])

    expected = [sk.roc_auc_score(truth, score) for score in scores]
    backend.assert_close(backend.call(by_curve, truth, scores), expected)


@pytest.mark.parametrize("weight", [None, np.ones(4)], ids=["plain", "weighted"])
def test_the_worst_auc_is_not_a_negative_zero(backend, weight):
    labels, scores = np.array([1, 1, 0, 0]), np.array([0.1, 0.2, 0.3, 0.4])
    for score, axis in ((scores, 0), (np.stack([scores, scores]), 1)):
        auc = backend.call(xm.roc_auc_score, labels, score, sample_weight=weight, axis=axis)
        assert np.all(auc == 0)
        assert not np.any(np.signbit(auc))
