from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

import xpmetrics as xm
from benchmarks.harness import peak_bytes
from tests.metrics.retrieval.lists import METRICS, by_definition, dense, flat
from tests.peers import peer_case

TIES = ["mean", "worst", "best", "first"]
each_rule = pytest.mark.parametrize("ties", TIES)


@each_rule
def test_dense_rows(backend, ties):
    grade, score, keep = dense()
    call = partial(xm.evaluate, METRICS, ties=ties, per_query=True)
    found = backend.call(call, grade, score, where=keep)
    for name in METRICS:
        backend.assert_close(found[name], by_definition(name, grade, score, keep, ties))


@pytest.mark.parametrize("ties", [pytest.param("mean", marks=pytest.mark.core), "worst", "first"])
@pytest.mark.compiles
def test_a_small_k_with_a_tie_across_it(backend, ties):
    grade, score, keep = dense(1, items=16, levels=12)
    metrics = {name: partial(METRICS[name], k=[1, 2]) for name in ("ap", "rr", "ndcg")}
    found = backend.call(partial(xm.evaluate, metrics, ties=ties), grade, score, where=keep)
    for name in metrics:
        expected = by_definition(name, grade, score, keep, ties, [1, 2])
        backend.assert_close(found[name], expected.mean(0))


@pytest.mark.parametrize("ties", ["mean", "first"])
@pytest.mark.compiles
def test_flat_rows(backend, ties):
    lists = dense(2, queries=3)
    grade, score, query = flat(*lists)
    metrics = {name: METRICS[name] for name in ("ndcg", "map_at_r")}
    call = partial(xm.evaluate, metrics, ties=ties, per_query=True, num_queries=3)
    found = backend.call(call, grade, score, query=query)
    for name in metrics:
        backend.assert_close(found[name], by_definition(name, *lists, ties))


@each_rule
@pytest.mark.parametrize("seed", range(6))
def test_each_metric_alone_in_both_layouts(ties, seed):
    lists = dense(seed, items=[3, 6, 14][seed % 3], levels=[2, 4, 12][seed % 3])
    grade, score, query = flat(*lists)
    ids = np.array([f"q{x:02}" for x in query]) if seed % 2 else query * 10**12
    for name, metric in METRICS.items():
        expected = by_definition(name, *lists, ties)
        for found in (
            metric(*lists[:2], where=lists[2], ties=ties, per_query=True),
            metric(grade, score, query=ids, ties=ties, per_query=True),
        ):
            np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-15)


@each_rule
def test_the_least_integer_score_does_not_tie_with_masked_items(ties):
    grade, score, keep = dense(3)
    score = np.where(score > 0, 1, np.iinfo(np.int32).min).astype(np.int32)
    for name, metric in METRICS.items():
        found = metric(grade, score, where=keep, ties=ties, per_query=True)
        expected = by_definition(name, grade, score.astype(float), keep, ties)
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-15)


def test_ndcg_is_scikit_learns(backend):
    rng = np.random.default_rng(0)
    grade, score = rng.integers(8, size=(20, 30)) / 2, rng.integers(9, size=(20, 30)) / 1
    weight = rng.integers(4, size=20) / 2
    found = backend.call(xm.ndcg_at_k, grade, score, k=[5, None], sample_weight=weight)
    expected = [ndcg_score(grade, score, k=k, sample_weight=weight) for k in (5, None)]
    backend.assert_close(found, np.array(expected))


def test_a_tie_far_down_keeps_its_digits():
    size = 300_000
    grade, score = np.zeros(size), -np.arange(size)
    grade[-2:], score[-3:] = 1, -size
    ranks = [(size - 2, size - 1), (size - 2, size), (size - 1, size)]
    expected = sum(Fraction(1, a) + Fraction(2, b) for a, b in ranks) / 6
    found = xm.average_precision_at_k(grade[None], score[None])
    assert found == pytest.approx(float(expected), rel=1e-12, abs=1e-15)


def test_perfect_rankings_are_exactly_one(backend):
    grade = np.array([[3, 1, 1, 1, 1, 1, 1, 0, 0]])
    metrics = [xm.ndcg_at_k, xm.r_precision, partial(xm.hit_rate_at_k, k=2)]
    found = backend.call(partial(xm.evaluate, metrics), grade, grade / 2)
    assert found["r_precision"] == found["hit_rate_at_k"] == 1
    backend.assert_close(found["ndcg_at_k"], 1.0)


def test_exponential_gains_do_not_overflow():
    found = xm.ndcg_at_k([[2000, 2001]], [[2, 1]], gain="exponential")
    assert found == pytest.approx((1 + 2 / np.log2(3)) / (2 + 1 / np.log2(3)), rel=1e-12)


def test_memory_follows_the_rows_however_uneven_the_queries():
    rng = np.random.default_rng(0)
    query = rng.permutation(np.concat([np.zeros(100_000, int), np.arange(100_000) // 10 + 1]))
    grade, score = rng.integers(3, size=query.size), rng.random(query.size)
    assert peak_bytes(lambda: xm.ndcg_at_k(grade, score, query=query)) < 250 * query.size


PEER_RULES = {
    "pytrec_eval": "first",
    "pytrec_eval_level2": "first",
    "pytrec_eval_worst": "worst",
    "pytrec_eval_best": "best",
    "pytrec_eval_mean_over_tie_orders": "mean",
    "ranx_input_order": "first",
}


@pytest.mark.parametrize(
    "case",
    ["trec_rag2024", "trec_adhoc", "positive_scores", "signed_scores", "heavy_ties", "small_ties"],
)
def test_the_values_of_trec_eval_and_ranx(reference_data, case):
    rows, peers = peer_case(reference_data, "retrieval", case)
    for peer in PEER_RULES.keys() & peers.keys():
        order = np.argsort(-rows["doc"]) if peer.startswith("pytrec") else slice(None)
        grade, score, query = (rows[name][order] for name in ("grade", "score", "query"))
        for key, expected in peers[peer].items():
            name, _, k = key.partition("@")
            options = {} if name == "r_precision" else {"k": int(k) if k else None}
            if peer.endswith("level2") and name != "ndcg":
                options["min_grade"] = 2
            options |= {"query": query, "ties": PEER_RULES[peer], "per_query": True}
            found = METRICS[name](grade, score, **options)
            np.testing.assert_allclose(found, expected, 1e-12, 1e-15, err_msg=f"{peer} {key}")
