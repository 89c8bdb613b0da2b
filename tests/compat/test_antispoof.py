"""`xpmetrics.compat.antispoof`. It returns Python values, so it cannot be traced."""

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.reference_scores import SCORE_SETS, expected_figures, trials
from xpmetrics.compat.antispoof import (
    aggregate_window_scores_to_utterance,
    compute_auc,
    compute_eer,
)

pytestmark = pytest.mark.never("jit")


def eer_by_definition(scores, labels):
    fpr, tpr, thresholds = sk.roc_curve(labels, scores, pos_label=1)
    closest = np.argmin(np.abs(fpr - (1 - tpr)))
    return (fpr[closest] + (1 - tpr[closest])) / 2, thresholds[closest]


@pytest.mark.parametrize("levels", [1, 3, 10, 1000])
def test_the_very_numbers_of_sklearn(backend, levels):
    rng = np.random.default_rng(levels)
    for size in rng.integers(2, 25, 20):
        labels = np.append([0, 1], rng.integers(0, 2, size - 2))
        scores = rng.integers(0, levels, size) / 4
        eer, auc = (backend.call(f, scores, labels) for f in (compute_eer, compute_auc))
        assert eer == eer_by_definition(scores, labels)
        assert auc == pytest.approx(sk.roc_auc_score(labels, scores), rel=1e-12)
        assert {type(value) for value in (*eer, auc)} == {float}


@pytest.mark.core
@pytest.mark.parametrize(
    ("spoof", "bona_fide", "expected"),
    [([2, 3, 4, 5], [0, 1, 6, 7], 3 / 4), ([1, 3], [0, 2, 4], 7 / 12)],
    ids=["thinned", "settled by rounding"],
)
def test_the_quirks_that_were_published_are_kept(backend, spoof, bona_fide, expected):
    labels = np.repeat([1, 0], [len(spoof), len(bona_fide)])
    eer, _ = backend.call(compute_eer, np.array(spoof + bona_fide, np.float32), labels)
    assert eer == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("name", SCORE_SETS)
def test_public_scores(backend, reference_data, name):
    labels, scores = trials(reference_data / name)
    expected = expected_figures(reference_data / name)
    backend.assert_close(backend.call(compute_eer, scores, labels), tuple(expected["compute_eer"]))
    backend.assert_close(backend.call(compute_auc, scores, labels), expected["roc_auc"])


def test_any_shape_is_flattened(backend):
    scores, labels = np.array([3.0, 1, 4, 1, 5, 9, 2, 6]), np.array([0, 1, 1, 0, 1, 0, 0, 1])
    folded = scores.reshape(2, 2, 2), labels.reshape(4, 2)
    assert backend.call(compute_eer, *folded) == eer_by_definition(scores, labels)
    assert backend.call(compute_auc, *folded) == sk.roc_auc_score(labels, scores)


@pytest.mark.parametrize("function", [compute_eer, compute_auc])
def test_bad_and_undefined_input(backend, function):
    scores = np.array([1.0, 2])
    with pytest.raises(ValueError, match=r"scores.*position 1"):
        backend.call(function, np.array([1, np.nan]), np.array([0, 1]))
    with pytest.raises(ValueError, match="length"):
        backend.call(function, scores, np.array([0, 1, 1]))
    with backend.warns():
        assert np.isnan(backend.call(function, scores, np.array([1, 1]))).all()


@pytest.mark.parametrize("names", [["b", "a", "c"], [20, -1, 30]])
@pytest.mark.parametrize(("method", "expected"), [("mean", [3, 2, -1]), ("max", [4, 3, -1])])
def test_windows_become_utterances(backend, names, method, expected):
    scores = np.array([[1, 2, -1], [3, 4, 3]], np.float32)
    ids = np.array(names)[[[0, 1, 2], [0, 1, 1]]]
    found, found_ids = backend.call(aggregate_window_scores_to_utterance, scores, ids, method)
    backend.assert_close(found, expected)
    assert found_ids == sorted(names)
    assert {type(one) for one in found_ids} == {type(names[0])}


@pytest.mark.parametrize(("ids", "method"), [(["a", "b"], "median"), (["a"], "mean")])
def test_other_methods_and_unequal_lengths_are_refused(ids, method):
    with pytest.raises(ValueError, match=r"method|ids.*2 rows"):
        aggregate_window_scores_to_utterance([1.0, 2.0], ids, method)
