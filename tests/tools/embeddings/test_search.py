from functools import partial

import numpy as np
import pandas as pd
import pytest

import xpmetrics as xm
from benchmarks.harness import peak_bytes
from tests.metrics.retrieval.lists import METRICS
from tests.peers import peer_case
from tests.tools.embeddings.sets import matrix, people

LABEL, VECTORS = people()
ALL = METRICS | {"map": xm.average_precision_at_k, "mrr": xm.reciprocal_rank, "all": xm.ndcg_at_k}
eager = pytest.mark.never("jit")


def of_matrix(metrics, label, vectors, other_label, other, keep, **options):
    is_mate, scores = label[:, None] == other_label, matrix(vectors, other, "dot")
    keep = np.c_[keep, np.ones(len(label), bool)]  # an item that no query retrieves keeps it there
    is_mate, scores = np.c_[is_mate, 0 * label], np.c_[scores, 0 * label - np.inf]
    return xm.evaluate(metrics, is_mate, scores, where=keep, no_relevant="skip", **options)


@eager
@pytest.mark.parametrize("ties", [pytest.param("mean", marks=pytest.mark.core), "worst", "first"])
def test_on_every_backend(backend, small_tiles, ties):
    metrics = {name: ALL[name] for name in ("map", "mrr", "r_precision", "all")}
    found = backend.call(xm.evaluate_search, metrics, LABEL, VECTORS, similarity="dot", ties=ties)
    expected = of_matrix(
        metrics, LABEL, VECTORS, LABEL, VECTORS, ~np.eye(41, dtype=bool), ties=ties
    )
    for name in metrics:
        backend.assert_close(found[name], expected[name])


@pytest.mark.parametrize("ties", ["mean", "worst", "best", "first"])
@pytest.mark.parametrize("seed", range(6))
def test_each_metric_alone_is_that_of_the_whole_matrix(ties, seed):
    shape = {"labels": [3, 100, 250][seed % 3], "spread": [1, 20][seed % 2]}
    (label, vectors), rng = people(seed, 40 if seed > 2 else 700, **shape), np.random.default_rng(0)
    label[:9] = np.arange(9) // 5 * 1000  # uneven, and in the gallery without a mate
    other_label, other, given = label, vectors, {"source": rng.integers(3, size=label.size)}
    if seed > 2:
        other_label, other = people(9, 900, **shape)
        given |= {"gallery": other, "gallery_labels": other_label}
        given["gallery_source"] = rng.integers(3, size=900)
    is_near = given["source"][:, None] == given.get("gallery_source", given["source"])
    keep = ~(is_near & (label[:, None] == other_label))
    options = {"ties": ties, "per_query": True}
    expected = of_matrix(ALL, label, vectors, other_label, other, keep, **options)
    for name, metric in ALL.items():
        found = xm.evaluate_search(metric, label, vectors, similarity="dot", **given, **options)
        np.testing.assert_allclose(found, expected[name], 1e-12, 1e-15, err_msg=name)


def test_a_duplicate_counts_and_a_collapsed_model_gets_chance():
    assert xm.evaluate_search("reciprocal_rank", [0, 0, 1], [[1, 2], [1, 2], [2, 1]]) == 1
    found = xm.evaluate_search("reciprocal_rank", np.arange(1200) // 2, np.ones((1200, 1)))
    assert found == pytest.approx(np.mean(1 / np.arange(1, 1200)), rel=1e-12)


def test_weights_masks_and_queries_without_a_mate():
    keep, weight = np.arange(41) % 4 > 0, np.arange(41) % 3
    label = np.where(np.arange(41) == 1, 99, LABEL)
    call = partial(xm.evaluate_search, "r_precision", similarity="sqeuclidean")
    each = call(label[keep], VECTORS[keep], per_query=True)
    found = call(label, np.where(keep[:, None], VECTORS, np.nan), where=keep, per_query=True)
    np.testing.assert_array_equal(found[keep], each)
    assert np.isnan(found[~keep]).all()
    assert np.isnan(each[0])
    found = call(label, VECTORS, where=keep, sample_weight=weight, no_relevant="zero")
    assert found == pytest.approx(np.average(np.nan_to_num(each), weights=weight[keep]), rel=1e-12)


def test_memory_is_a_few_tiles_even_with_few_classes(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    label, vectors = people(rows=6000, labels=10, spread=100)
    call = partial(xm.evaluate_search, "average_precision_at_k", label, vectors)
    assert peak_bytes(call) < 6000**2 * 4 / 2


def open_set_by_definition(label, scores, gallery_labels, max_fpir, rank):
    is_mate = label[:, None] == gallery_labels
    mated, best = is_mate.any(1), np.where(is_mate, scores, -np.inf).max(1)
    in_rank = ((scores >= best[:, None]) & ~is_mate).sum(1) < (rank or np.inf)
    points = [
        (1 - ((best >= t) & in_rank)[mated].mean(), -t)
        for t in [np.inf, *np.unique(scores)]
        if (scores.max(1) >= t)[~mated].mean() <= max_fpir
    ]
    return min(points)[0], -min(points)[1]


@eager
@pytest.mark.parametrize("rank", [1, 3, None])
def test_open_set(backend, small_tiles, rank):
    label, vectors = people(1, 60, 12)
    other = {"gallery": VECTORS, "gallery_labels": LABEL, "similarity": "sqeuclidean"}
    rates, scores = [0, 0.3, 0.7, 1], matrix(vectors, VECTORS, "sqeuclidean")
    found = backend.call(xm.fnir_at_fpir, label, vectors, **other, max_fpir=rates, rank=rank)
    expected = [open_set_by_definition(label, scores, LABEL, rate, rank) for rate in rates]
    backend.assert_close(found, tuple(np.array(expected).T))


def test_open_set_where_no_probe_is_ever_found():
    other = {"gallery": [[1, 0], [0, 1]], "gallery_labels": [0, 1]}
    assert xm.fnir_at_fpir([0, 5], [[0, 1], [1, 1]], **other, max_fpir=1) == (1, np.inf)
    with pytest.warns(UserWarning, match="max_fpir=0.1 is finer than the probes"):
        xm.fnir_at_fpir([0, 5], [[1, 0], [1, 1]], **other, max_fpir=0.1)


@pytest.mark.parametrize("similarity", ["cosine", "dot", "sqeuclidean"])
def test_listed_pairs(backend, similarity):
    rng, other = np.random.default_rng(0), people(1, 9)[1]
    left, right = rng.integers(41, size=50), rng.integers(9, size=50)
    for given in ({}, {"gallery": other}):
        found = backend.call(xm.pair_scores, VECTORS, left, right, similarity=similarity, **given)
        expected = matrix(VECTORS, given.get("gallery", VECTORS), similarity)[left, right]
        np.testing.assert_allclose(found, expected, 0, 1e-6 * (similarity == "cosine"))


def test_listed_pairs_take_the_memory_of_their_result(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    left, right = np.random.default_rng(0).integers(41, size=(2, 3_000_000))
    assert peak_bytes(lambda: xm.pair_scores(VECTORS, left, right)) < 1.5 * left.nbytes


@pytest.mark.parametrize(
    ("vectors", "row", "match"),
    [(VECTORS, 41, "from 0 to 40: found 41"), (VECTORS, -1, "found -1"), (0 * VECTORS, 1, "zero")],
)
def test_bad_listed_pairs(backend, vectors, row, match):
    left, right = np.array([0]), np.array([row])
    backend.assert_refused(lambda: backend.call(xm.pair_scores, vectors, left, right), match)


ENROLLED = {"gallery": VECTORS, "gallery_labels": LABEL}


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (partial(xm.evaluate_search, "roc_auc_score"), "use evaluate_pairs"),
        (partial(xm.evaluate_search, "r_precision", min_grade=2), "takes no min_grade"),
        (partial(xm.evaluate_search, "r_precision", **ENROLLED, source=LABEL), "go together"),
        (partial(xm.evaluate_search, "r_precision", gallery_source=LABEL), "goes with source"),
        (partial(xm.evaluate_search, "r_precision", sample_weight=[1]), "same length"),
        (partial(xm.fnir_at_fpir, **ENROLLED, max_fpir=0.1), "all have theirs in it"),
        (partial(xm.fnir_at_fpir, **ENROLLED, max_fpir=2), "max_fpir must lie in"),
        (lambda label, vectors: xm.pair_scores(vectors, label, label[1:]), "same length"),
        (lambda label, vectors: xm.pair_scores(vectors, label, label > 0), "as integers"),
    ],
)
def test_refusals(call, match):
    with pytest.raises((TypeError, ValueError), match=match):
        call(LABEL, VECTORS)


@pytest.mark.parametrize("case", ["digits/sqeuclidean", "people/dot", "binary_codes/dot"])
def test_the_values_of_peers(reference_data, case):
    name, similarity = case.split("/")
    rows, peers = peer_case(reference_data, "embeddings", name, case)
    label, vectors, is_query, camera = (rows[x] for x in ("label", "x", "is_query", "camera"))
    metrics = {x: ALL[x] for x in ("map", "r_precision", "mrr", "map_at_r")}
    metrics["cmc"] = partial(xm.hit_rate_at_k, k=[1, 2, 5, 10])
    split = {"labels": label[is_query], "embeddings": vectors[is_query]}
    split |= {"gallery": vectors[~is_query], "gallery_labels": label[~is_query]}
    for key, given in {
        "leave_one_out": {"labels": label, "embeddings": vectors},
        "query_gallery": split,
        "reid": split | {"source": camera[is_query], "gallery_source": camera[~is_query]},
    }.items():
        for ties in ("worst", "best"):
            found = xm.evaluate_search(metrics, **given, similarity=similarity, ties=ties)
            for metric, value in found.items():
                np.testing.assert_allclose(value, peers[key]["pytrec_eval"][ties][metric], 1e-12)
    for size in ("one", "many") if "open_set_one" in peers else ():
        enrolled = rows[f"gallery_{size}"]
        given = split | {"gallery": vectors[enrolled], "gallery_labels": label[enrolled]}
        for key, rank in {"fnir_rank1": 1, "fnir_rank5": 5, "fnir_rank_any": None}.items():
            rates = [0.01, 0.05, 0.1, 0.3]
            found = xm.fnir_at_fpir(**given, max_fpir=rates, rank=rank, similarity=similarity)
            np.testing.assert_allclose(found.value, peers[f"open_set_{size}"][key], 1e-12)


@pytest.mark.parametrize(
    ("tool", "metric"), [(xm.evaluate_pairs, "roc_auc_score"), (xm.evaluate_search, "r_precision")]
)
class TestBothTools:
    def test_pandas_rows_must_be_in_one_order(self, tool, metric):
        frame = pd.DataFrame({"name": list("aabb"), "v": [[1, 0], [9, 1], [0, 1], [1, 9]]})
        assert tool(metric, frame["name"], frame["v"].map(np.array)) == 1
        with pytest.raises(ValueError, match="order"):
            tool(metric, frame["name"].iloc[[0, 2, 1, 3]], frame["v"])

    def test_one_failed_row_does_not_cost_the_others_their_digits(self, tool, metric):
        rng, label = np.random.default_rng(0), np.arange(100) % 10
        vectors = rng.integers(9, size=(10, 8))[label] + rng.integers(9, size=(100, 8)) + 10_000
        vectors[0] = 0
        found, exact = (
            tool(metric, label, vectors.astype(kind), similarity="sqeuclidean") for kind in "fd"
        )
        assert found == pytest.approx(exact, abs=2e-3)  # its own distances are still rounded
