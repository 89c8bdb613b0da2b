"""The scores of points in clusters, against scikit-learn and against plain differences."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics as sk

import xpmetrics as xm
from xpmetrics._backend import backend_for

RNG = np.random.default_rng(0)
LABELS = np.append(RNG.integers(4, size=89), 5).astype(np.int32)  # one is absent, and one alone
POINTS = (RNG.integers(-64, 64, (90, 5)) / 32 + np.eye(6, 5)[LABELS] * 2).astype(np.float32)
SCORES = ("silhouette_score", "calinski_harabasz_score", "davies_bouldin_score")
DISTANCES = ("euclidean", "sqeuclidean", "cosine")


def by_differences(points, labels, metric="euclidean"):
    distances = cdist(points, points, metric)
    np.fill_diagonal(distances, 0)
    return sk.silhouette_samples(distances, labels, metric="precomputed")


@pytest.mark.parametrize("metric", [*DISTANCES, "precomputed"])
@pytest.mark.parametrize("side", [None, 64])
def test_each_silhouette_in_one_tile_or_in_several(backend, metric, side, monkeypatch):
    if side:
        monkeypatch.setattr(type(backend_for(backend.array(LABELS)).runner), "tile_side", side)
    own = "cityblock" if metric == "precomputed" else metric
    given = cdist(POINTS, POINTS, own).astype("f") if metric == "precomputed" else POINTS
    found = backend.call(
        partial(xm.silhouette_samples, metric=metric, num_classes=6), given, LABELS
    )
    wanted = by_differences(POINTS, LABELS, own)
    np.testing.assert_allclose(found, wanted, backend.rtol, backend.rtol)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("clusters", [2, 70, 400])
def test_scikit_learns_values_with_any_labels(name, clusters):
    rng = np.random.default_rng(clusters)
    labels = rng.integers(clusters, size=1300)
    points = rng.normal(size=(1300, 7)) + rng.normal(size=(clusters, 7))[labels]
    wanted = pytest.approx(getattr(sk, name)(points, labels), rel=1e-7)  # it has one product only
    for given in (labels, labels * 10**12 - 100, [f"c{x}" for x in labels]):
        assert getattr(xm, name)(points, given) == wanted
    assert getattr(xm, name)(sparse.csr_array(points), labels) == wanted


@pytest.mark.parametrize("name", SCORES)
def test_an_offset_or_a_scale_costs_no_digits(name):
    metric, points = getattr(xm, name), POINTS.astype(float)
    for moved in (points + 2.0**40, points * 1e200, points * 1e-200):
        assert metric(moved, LABELS) == pytest.approx(metric(points, LABELS), rel=1e-12)


@pytest.mark.parametrize("metric", DISTANCES[:2])
def test_near_clusters_keep_their_digits_beside_a_far_one(metric):
    labels = np.tile(LABELS, 7)
    points = np.tile(POINTS, (7, 1)) + 2.0**24 * np.array([1, 1, -1, -1, 0, 0])[labels, None]
    found = xm.silhouette_samples(points, labels, metric=metric)
    np.testing.assert_allclose(found, by_differences(points, labels, metric), atol=1e-7)


def test_whole_numbers_give_exact_values():
    found = xm.silhouette_samples([0, 1, 1, 2, 3, 3], [0, 1, 1, 1, 2, 2])
    assert found.tolist() == [0, 0.5, 0.5, 0, 1, 1]


@pytest.mark.parametrize("copies", [4, 200])
def test_equal_points_are_just_0_apart(copies):
    labels = np.repeat([0, 1, 2], copies)
    points = np.random.default_rng(0).normal(size=(3, 40))[labels]
    assert xm.evaluate(list(SCORES), points, labels) == dict(zip(SCORES, [1, 1, 0], strict=True))
    assert xm.silhouette_score(np.ones_like(points), labels) == 0
    assert xm.davies_bouldin_score([[-1, -1], [1, 1]] * 10, [0] * 10 + [1] * 10) == 0


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_a_sample_is_scikit_learns(metric):
    given = cdist(POINTS, POINTS) if metric == "precomputed" else POINTS.astype(float)
    ours, theirs = (partial(x.silhouette_score, metric=metric, sample_size=30) for x in (xm, sk))
    for state in (lambda: 3, lambda: np.random.RandomState(3)):
        wanted = theirs(given, LABELS, random_state=state())
        assert ours(given, LABELS, random_state=state()) == pytest.approx(wanted)
    kept = np.arange(90) < 30
    assert ours(given, LABELS, where=kept) == pytest.approx(
        xm.silhouette_score(POINTS[:30], LABELS[:30])
    )


def test_noise_may_be_ignored_and_gets_nan():
    kept = LABELS != 1
    found = xm.silhouette_samples(POINTS, LABELS, ignore_index=1)
    assert np.isnan(found[~kept]).all()
    np.testing.assert_allclose(found[kept], by_differences(POINTS[kept], LABELS[kept]), atol=1e-12)
    named = [f"c{x}" for x in LABELS]
    assert xm.silhouette_score(POINTS, named, ignore_index="c1") == pytest.approx(
        found[kept].mean()
    )


def test_the_points_choose_the_device(backend):
    found = xm.davies_bouldin_score(backend.array(POINTS), [f"c{x}" for x in LABELS])
    backend.assert_close(backend.to_numpy(found), xm.davies_bouldin_score(POINTS, LABELS))


@pytest.mark.parametrize("clusters", [5, 1500])
def test_memory_is_bounded(clusters):
    points, labels = RNG.normal(size=(6000, 4)), np.arange(6000) % clusters
    tracemalloc.start()
    xm.silhouette_score(points, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 6000 * 8 / 3


def test_progress(capsys):
    pytest.importorskip("rich")
    xm.silhouette_score(POINTS, LABELS, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xm.silhouette_score(POINTS, 0 * LABELS), "two clusters or more"),
        (lambda: xm.calinski_harabasz_score(POINTS, np.arange(90)), "fewer than rows"),
        (lambda: xm.davies_bouldin_score(LABELS, POINTS), "the points come first"),
        (lambda: xm.silhouette_score(POINTS * np.nan, LABELS), "X must be finite"),
        (lambda: xm.silhouette_score(POINTS, LABELS, metric="manhattan"), "metric"),
        (lambda: xm.silhouette_score(0 * POINTS, LABELS, metric="cosine"), "zero vector"),
        (lambda: xm.silhouette_score(POINTS, LABELS, metric="precomputed"), "square"),
        (lambda: xm.silhouette_score(np.ones((90, 90)), LABELS, metric="precomputed"), "diagonal"),
        (lambda: xm.silhouette_score(sparse.csr_array((90, 10**8)), LABELS), "over the limit"),
        (
            lambda: xm.by_group(
                "silhouette", 1 - np.eye(90), LABELS, groups=LABELS < 2, metric="precomputed"
            ),
            "groups",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
