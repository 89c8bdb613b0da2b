"""The scores of two labellings, against scikit-learn."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics as sk

import xpmetrics as xm
from tests.examples import EXAMPLES, clusterings

NAMES = [name for name, example in EXAMPLES.items() if example.make is clusterings]
RNG = np.random.default_rng(0)
TRUTH = RNG.integers(60, size=300)
PRED = np.where(RNG.random(300) < 0.6, TRUTH // 2, RNG.integers(90, size=300))
CASES = {
    "few": (TRUTH % 3, PRED % 4),
    "many": (TRUTH, PRED),
    "far apart": (TRUTH * 10**15 - 100, -(PRED * 10**12)),
    "hashes": (TRUTH.astype(np.uint64) << np.uint64(58), PRED),
    "strings and numbers": (TRUTH, [f"c{x}" for x in PRED]),
    "strings": ([f"t{x}" for x in TRUTH], np.array([f"c{x}" for x in PRED], object)),
    "booleans": (TRUTH > 20, PRED > 20),
    "equal": (TRUTH, 100 - TRUTH),
    "divided": (TRUTH // 4, TRUTH),
    "one cluster": (TRUTH, np.full(300, -1)),
    "both constant": (0 * TRUTH, 0 * PRED),
    "all alone": (np.arange(300), np.arange(300)[::-1]),
    "one row": ([3], [5]),
    "a giant": (np.maximum(TRUTH, 55), np.maximum(PRED, 80)),
}


@pytest.mark.parametrize("case", CASES)
def test_scikit_learns_values(case):
    found = xm.evaluate(NAMES, *CASES[case])
    for name in NAMES:
        np.testing.assert_allclose(
            found[name], getattr(sk, name)(*CASES[case]), 1e-10, 1e-12, err_msg=name
        )
    assert found["pair_confusion_matrix"].dtype == np.int64


@pytest.mark.parametrize("bound", [None, 90])
def test_many_clusters_on_each_backend(backend, bound):
    names, weight = ["ari", "ami", "v_measure"], np.arange(300) % 3
    found = backend.call(
        partial(xm.evaluate, names, num_classes=bound), TRUTH, PRED, sample_weight=weight
    )
    repeated = TRUTH.repeat(weight), PRED.repeat(weight)
    for name in names:
        backend.assert_close(found[name], xm.evaluate(name, *repeated))


@pytest.mark.parametrize("method", ["min", "geometric", "arithmetic", "max"])
def test_the_means_of_the_entropies(method):
    for name in ("normalized_mutual_info_score", "adjusted_mutual_info_score"):
        ours, theirs = (partial(getattr(x, name), average_method=method) for x in (xm, sk))
        assert ours(TRUTH, PRED) == pytest.approx(theirs(TRUTH, PRED), rel=1e-10)
        assert ours(TRUTH, 100 - TRUTH) == 1


def test_the_terms_of_large_clusters_stop_only_where_they_no_longer_count():
    rng = np.random.default_rng(1)
    truth, pred = rng.choice(3, 60_000, p=[0.9, 0.09, 0.01]), rng.geometric(0.4, 60_000)
    wanted = sk.adjusted_mutual_info_score(truth, pred)
    assert xm.adjusted_mutual_info_score(truth, pred) == pytest.approx(wanted, abs=1e-12)


def test_beta_and_a_given_table():
    assert xm.v_measure_score(TRUTH, PRED, beta=0.3) == pytest.approx(
        sk.v_measure_score(TRUTH, PRED, beta=0.3)
    )
    table = sk.cluster.contingency_matrix(TRUTH, PRED)
    for given in (table, table.tolist(), sparse.csr_array(table)):
        found = xm.mutual_info_score(None, None, contingency=given)
        assert found == pytest.approx(sk.mutual_info_score(TRUTH, PRED))


def test_a_given_table_on_each_backend(backend):
    table = np.array([[3, 0, 1], [1, 2, 2]], np.int32)
    found = backend.call(partial(xm.mutual_info_score, None, None), contingency=table)
    backend.assert_close(found, sk.mutual_info_score(None, None, contingency=table))


def test_memory_follows_the_rows():
    labels = np.arange(100_000)
    tracemalloc.start()
    found = xm.evaluate(["ari", "ami"], labels // 2, labels // 4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * labels.size
    assert found["ari"] == pytest.approx(sk.adjusted_rand_score(labels // 2, labels // 4))


def test_the_counts_of_pairs_are_whole_past_float64():
    weight = [10**9, 3, 1]
    together = (10**9 + 3) * (10**9 + 2)
    found = xm.pair_confusion_matrix([0, 0, 1], [0, 0, 0], sample_weight=weight)
    assert found.tolist() == [[0, 2 * (10**9 + 3)], [0, together]]
    with pytest.raises(ValueError, match="overflow"):
        xm.pair_confusion_matrix([0, 0, 1], [0, 0, 0], sample_weight=[10**10, 3, 1])


def test_strings_keep_their_identity_from_batch_to_batch():
    truth, pred = (np.array(x) for x in CASES["strings"])
    stream = xm.Accumulator(["ari", "nmi"])
    for rows in np.array_split(np.argsort(TRUTH), 7):
        stream = stream.update(truth[rows], pred[rows])
    assert stream.compute() == pytest.approx(xm.evaluate(["ari", "nmi"], TRUTH, PRED))
    lazy = pytest.importorskip("dask.array").from_array(truth, 40)
    assert xm.adjusted_rand_score(lazy, PRED).compute() == pytest.approx(stream.compute()["ari"])
    with pytest.raises(TypeError, match="must be integers"):
        xm.Accumulator(["ari", "accuracy"]).update(truth, truth)


def test_a_true_label_may_be_ignored():
    names = np.array([f"t{x}" for x in TRUTH])
    wanted = xm.rand_score(TRUTH[TRUTH != 7], PRED[TRUTH != 7])
    assert xm.rand_score(TRUTH, PRED, ignore_index=7) == wanted
    assert xm.rand_score(names, PRED, ignore_index="t7") == wanted


@pytest.mark.parametrize(
    ("pred", "keywords", "message"),
    [
        ([0.5, 1, 2], {}, "continuous"),
        (["a", None, "b"], {}, "missing"),
        ([[0, 1]] * 3, {}, "one value per row"),
        ([0, 1, 2], {"num_classes": 2}, "num_classes=2"),
        ([0, 1, 2], {"sample_weight": [0.5, 1, 1]}, "whole numbers"),
    ],
)
def test_bad_input_is_named(pred, keywords, message):
    with pytest.raises(ValueError, match=message):
        xm.adjusted_rand_score([0, 0, 1], pred, **keywords)
