import numpy as np
import pytest

import xpmetrics as xm

QRELS = {"q1": {"a": 1, "b": 0, "missed": 2}, "q2": {"c": 1}, "unanswered": {"a": 1}, "bare": {}}
RUN = {"q2": {}, "q1": {"b": 2.0, "a": 1.0, "z": 1.0}, "unjudged": {"a": 1.0}, "bare": {"a": 1.0}}


def test_the_rules_of_trec_eval():
    """Of the tied `a` and `z`, the greater id comes first, so `a` has rank 3."""
    found = xm.evaluate_run(["mrr", "recall@3", "ndcg@3"], QRELS, RUN, per_query=True)
    assert found["mrr"] == {"q1": 1 / 3, "q2": 0}
    assert found["recall@3"] == {"q1": 1 / 2, "q2": 0}
    assert found["ndcg@3"]["q1"] == pytest.approx(0.5 / (2 + 1 / np.log2(3)))
    assert xm.evaluate_run("mrr", QRELS, RUN) == 1 / 6
    assert xm.evaluate_run("mrr", QRELS, RUN, ties="best") == 1 / 4
    assert xm.evaluate_run("recall_at_k", QRELS, RUN, k=[1, 3]).tolist() == [0, 1 / 4]


def test_ids_compare_as_text_and_scores_keep_64_bits():
    assert xm.evaluate_run("mrr", {1: {9: 1}}, {1: {10: 0.5, 9: 0.5}}) == 1
    assert xm.evaluate_run("mrr", {1: {"a": 1}}, {1: {"a": 1 + 1e-12, "b": 1.0}}) == 1


def test_ids_that_never_match_get_a_warning():
    with pytest.warns(UserWarning, match="spell their ids alike"):
        assert xm.evaluate_run("mrr", {"q": {1: 1}}, {"q": {"1": 0.5}}) == 0


@pytest.mark.parametrize(
    ("metric", "qrels", "run", "options", "message"),
    [
        ("mrr", QRELS, {"q1": ["a"]}, {}, "run must be nested dicts"),
        ("mrr", [], RUN, {}, "qrels must be nested dicts"),
        ("mrr", QRELS, {1: {"a": 1.0}}, {}, "no query of the run is judged: its first is 1"),
        ("mrr", QRELS, {"q1": {"a": np.nan}}, {}, r"run\['q1'\]\['a'\] must be a number"),
        ("mrr", {"q1": {"a": None}}, RUN, {}, r"qrels\['q1'\]\['a'\] must be a number"),
        ("mrr", {"q1": {"a": "high"}}, RUN, {}, "must be a number, not 'high'"),
        ("ndcg", {"q": {"a": 0.9}}, {"q": {"a": 1}}, {}, "does the run come second"),
        ("recall", QRELS, RUN, {"k": 1}, "recall@100"),
        ("auc", QRELS, RUN, {}, "no retrieval metric"),
        ("mrr", QRELS, RUN, {"where": [1]}, "takes no where="),
    ],
)
def test_mistakes_are_named(metric, qrels, run, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        xm.evaluate_run(metric, qrels, run, **options)


def test_a_score_of_minus_infinity_is_retrieved_last():
    assert xm.evaluate_run("mrr", {"q": {"a": 1}}, {"q": {"b": 2, "a": -np.inf}}) == 0.5
