"""The intervals of clustering scores, which come from random halves of the rows."""

import numpy as np
import pytest

import xpmetrics as xm

RUNS = 150


def labellings(rng, rows, kept):
    """Five classes, and two clusterings that each keep this share of them and guess the rest."""
    truth = rng.integers(5, size=rows)
    guesses = rng.integers(5, size=(2, rows))
    return truth, *np.where(rng.random((2, rows)) < kept, truth, guesses)


def blobs(rng, rows):
    labels = rng.integers(3, size=rows)
    return rng.normal(size=(rows, 2)) + 2 * np.stack([labels == 1, labels == 2], axis=1), labels


def coverage(name, make, rows, many):
    rng = np.random.default_rng(0)
    true = xm.evaluate(name, *make(rng, many))
    found = [xm.bootstrap(name, *make(rng, rows), rng=rng, n_resamples=200) for _ in range(RUNS)]
    return np.mean([x.low <= true <= x.high for x in found])


@pytest.mark.parametrize("kept", [0.0, 0.7, 0.98])
@pytest.mark.parametrize(
    "name", ["adjusted_rand_score", "adjusted_mutual_info_score", "v_measure_score"]
)
def test_the_interval_of_two_labellings_covers(name, kept):
    assert coverage(name, lambda *given: labellings(*given, kept)[:2], 100, 1_000_000) >= 0.93


@pytest.mark.parametrize("name", ["silhouette_score", "davies_bouldin_score"])
def test_the_interval_of_clustered_points_covers(name):
    assert coverage(name, blobs, 60, 6000) >= 0.93


def test_equally_good_clusterings_seldom_differ_and_unequal_ones_do():
    rng = np.random.default_rng(0)
    equal = [
        xm.compare("adjusted_rand_score", *labellings(rng, 100, 0.7), rng=rng, n_resamples=200)
        for _ in range(RUNS)
    ]
    assert np.mean([x.pvalue < 0.05 for x in equal]) <= 0.07
    assert all((x.pvalue < 0.05) == (x.low > 0 or x.high < 0) for x in equal)
    truth, good, _ = labellings(rng, 200, 0.9)
    assert xm.compare("adjusted_rand_score", truth, good, good[::-1], rng=rng).pvalue < 1e-6


def test_a_perfect_clustering_may_still_misplace_unseen_rows():
    labels = np.arange(100) % 5
    found = xm.bootstrap("adjusted_rand_score", labels, labels, rng=0)
    assert 0.9 < found.low < 0.95
    assert found.high == 1


def test_a_score_that_grows_with_the_rows_is_scaled_to_the_whole():
    rng = np.random.default_rng(0)
    for found in (
        xm.bootstrap("calinski_harabasz_score", *blobs(rng, 2000), rng=0),
        xm.bootstrap("pair_confusion_matrix", *labellings(rng, 2000, 0.7)[:2], rng=0),
    ):
        assert np.all((0.8 * found.estimate < found.low) & (found.high < 1.2 * found.estimate))


def test_a_stream_gives_about_the_interval_of_one_call():
    truth, pred, _ = labellings(np.random.default_rng(0), 2000, 0.7)
    stream = xm.Accumulator("adjusted_rand_score", num_classes=5, intervals=True)
    found = stream.update(truth[:900], pred[:900]).update(truth[900:], pred[900:]).interval(rng=0)
    expected = xm.bootstrap("adjusted_rand_score", truth, pred, rng=0)
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_halves_take_no_strata():
    with pytest.raises(ValueError, match="takes no stratify"):
        xm.bootstrap("rand_score", [0, 0, 1, 1], [0, 1, 1, 1], stratify=True)
