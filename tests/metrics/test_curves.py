"""The ROC, precision-recall and DET curves, and the counts behind them."""

import warnings

import numpy as np
import pytest
from sklearn import metrics as sk

import xpmetrics as xm

ROWS = 40
THINNED = ["roc_curve", "precision_recall_curve", "det_curve"]
CURVES = [*THINNED, "confusion_matrix_at_thresholds"]
every_curve = pytest.mark.parametrize("name", CURVES)


def draw(seed, levels, weighted):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(ROWS) % 3 == 0).astype(int)
    score = (rng.integers(0, levels, ROWS) + levels // 3 * truth) / 8
    return truth, score, {"sample_weight": rng.integers(0, 5, ROWS) / 2} if weighted else {}


def without_repeats(curve):
    is_new = np.append(True, curve.thresholds[1:] != curve.thresholds[:-1])
    # The precision-recall curve has one more point than it has thresholds.
    return tuple(part[np.append(is_new, True)[: part.size]] for part in curve)


@pytest.mark.never("jit")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("levels", [1, 2, 12, 10_000])
@pytest.mark.parametrize("pos_label", [None, 0])
@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in CURVES]
    + [(name, {"drop_intermediate": name != "roc_curve"}) for name in THINNED],
)
def test_compact_curves_match_sklearn(backend, name, options, pos_label, levels, weighted):
    for seed in range(2):
        truth, score, weights = draw(seed, levels, weighted)
        keywords = {"pos_label": pos_label, **options, **weights}
        actual = backend.call(getattr(xm, name), truth, score, **keywords)
        backend.assert_close(actual, getattr(sk, name)(truth, score, **keywords))


@every_curve
@pytest.mark.parametrize("weighted", [False, True])
def test_static_curves_repeat_the_points_of_sklearn(backend, name, weighted):
    curve = backend.bind(getattr(xm, name), compact=False)
    whole = {"drop_intermediate": False} if name in THINNED else {}
    for levels in (1, 2, 12, 10_000):
        truth, score, weights = draw(0, levels, weighted)
        actual = curve(truth, score, **weights)
        assert actual.thresholds.shape == (ROWS + (name in ("roc_curve", "det_curve")),)
        expected = getattr(sk, name)(truth, score, **weights, **whole)
        backend.assert_close(without_repeats(actual), expected)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("roc_curve", "fpr tpr"),
        ("precision_recall_curve", "precision recall"),
        ("det_curve", "fpr fnr"),
        ("confusion_matrix_at_thresholds", "tns fps fns tps"),
    ],
)
def test_the_parts_have_names(name, fields):
    assert getattr(xm, name)([0, 1], [1, 2])._fields == (*fields.split(), "thresholds")


@every_curve
def test_a_batch_or_a_trace_asks_for_static_length(backend, name):
    truth, score, _ = draw(0, 12, False)
    score = score if backend.traced else np.stack([score, score])
    with pytest.raises(ValueError, match="compact=False"):
        backend.call(getattr(xm, name), truth, score, axis=-1)


@every_curve
def test_a_weightless_row_adds_no_threshold(backend, name):
    arrays = np.array([0, 1, 0]), np.array([0.125, 0.5, 0.875])
    curve = backend.call(
        getattr(xm, name), *arrays, sample_weight=np.array([1, 1, 0]), compact=not backend.traced
    )
    assert 0.5 in curve.thresholds
    assert 0.875 not in curve.thresholds


def test_counts_go_on_past_the_reach_of_float32(backend):
    weight = np.array([2**24, 1, 1, 1, 1], np.int32)
    counts = backend.call(
        xm.confusion_matrix_at_thresholds,
        np.ones(5, int),
        -np.arange(5.0),
        sample_weight=weight,
        compact=not backend.traced,
    )
    assert counts.tps[-1] == 16_777_220
    np.testing.assert_array_equal(counts.fns, [4, 3, 2, 1, 0])


def test_weighted_curves_never_step_back(backend):
    rng, size = np.random.default_rng(0), 5000
    weight = np.exp(rng.normal(0, 12, size)).astype(np.float32)
    truth, score = rng.random(size) < 0.5, rng.random(size, np.float32)
    curve = backend.call(xm.roc_curve, truth, score, sample_weight=weight, compact=False)
    for rates in curve[:2]:
        assert np.all(np.diff(rates) >= 0)
        assert (rates[0], rates[-1]) == (0, 1)


def test_infinite_scores_are_thresholds(backend):
    truth, score = np.array([1, 0, 1, 0]), np.array([np.inf, 1, -np.inf, -np.inf])
    curve = backend.call(xm.roc_curve, truth, score, compact=False)
    points = list(dict.fromkeys(zip(*curve, strict=True)))
    assert points == [(0, 0, np.inf), (0, 0.5, np.inf), (0.5, 0.5, 1), (1, 1, -np.inf)]


@pytest.mark.parametrize(
    ("name", "label"), [("roc_curve", 0), ("roc_curve", 1), ("precision_recall_curve", 0)]
)
def test_one_class_warns_and_follows_sklearn(backend, name, label):
    truth, score = np.full(3, label), np.array([1.0, 3, 2])
    with warnings.catch_warnings(action="ignore"):
        expected = getattr(sk, name)(truth, score, drop_intermediate=False)
    with backend.warns():
        actual = backend.call(getattr(xm, name), truth, score, compact=False)
    backend.assert_close(actual, expected)


@pytest.mark.parametrize("name", ["roc_curve", "precision_recall_curve", CURVES[-1]])
def test_pos_label_sets_one_class_against_all_others(name):
    truth, score = ["a", "b", "c", "b", "a"], [1, 4, 3, 2, 2]
    actual, expected = (getattr(lib, name)(truth, score, pos_label="b") for lib in (xm, sk))
    np.testing.assert_equal(tuple(actual), expected)


@every_curve
@pytest.mark.parametrize("truth", [[1, 2, 2], ["a", "b", "b"]])
def test_other_labels_need_pos_label(name, truth):
    with pytest.raises(ValueError, match="pos_label"):
        getattr(xm, name)(truth, [1, 2, 3])
