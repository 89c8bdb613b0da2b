"""The sample is the query: in weights, masks, batches and every tool."""

import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import xpmetrics as xm
from tests.metrics.retrieval.lists import METRICS, by_definition, dense, flat

LISTS = GRADE, SCORE, KEEP = dense()
FLAT = FLAT_GRADE, FLAT_SCORE, QUERY = flat(*LISTS)
EACH = by_definition("ndcg", *LISTS)[:, 1]
WEIGHT, GROUP = np.arange(12) % 4 / 2, np.arange(12) % 3
NDCG = partial(xm.ndcg_at_k, k=2)


def test_weights_are_per_query(backend):
    found = backend.call(NDCG, GRADE, SCORE, where=KEEP, sample_weight=WEIGHT)
    backend.assert_close(found, np.average(EACH, weights=WEIGHT))


@pytest.mark.compiles
def test_weights_and_masks_of_flat_rows(backend):
    keep, rows = QUERY != 3, {"query": np.where(QUERY == 3, -100, QUERY), "num_queries": 14}
    score = np.where(keep, FLAT_SCORE, np.nan)
    found = backend.call(NDCG, FLAT_GRADE, score, sample_weight=WEIGHT[QUERY], where=keep, **rows)
    backend.assert_close(found, np.average(EACH, weights=WEIGHT * (np.arange(12) != 3)))


def test_skipped_and_masked_queries(backend):
    keep = KEEP & (np.arange(12) != 0)[:, None]
    expected = np.where((keep & (GRADE > 0)).any(1), EACH, np.nan)
    call = partial(backend.call, NDCG, GRADE, np.where(keep, SCORE, np.nan), where=keep)
    backend.assert_close(call(no_relevant="skip", per_query=True), expected)
    backend.assert_close(call(no_relevant="skip"), np.nanmean(expected))
    backend.assert_close(call(), EACH[1:].mean())


def test_with_every_query_skipped_it_is_undefined(backend):
    with backend.warns("no query has a relevant item"):
        assert np.isnan(backend.call(NDCG, 0 * GRADE, SCORE, no_relevant="skip"))


def test_a_batch_of_systems_with_a_broken_one(backend):
    scores = np.stack([SCORE, np.nan * SCORE, np.where(SCORE > -9, -SCORE, SCORE)])
    with backend.warns("NaN for some slices"):
        found = backend.call(NDCG, GRADE, scores, where=KEEP, axis=1)
    other = by_definition("ndcg", GRADE, scores[2], KEEP)[:, 1].mean()
    backend.assert_close(found, np.array([EACH.mean(), np.nan, other]))


def test_other_axes():
    scores = np.stack([FLAT_SCORE] * 2)
    found = NDCG(FLAT_GRADE, scores, query=QUERY, axis=-1, per_query=True)
    np.testing.assert_allclose(found, [EACH] * 2, rtol=1e-12)
    grade, score, keep = (x.reshape(3, 4, 6) for x in LISTS)
    for axis in (None, (0, 1)):
        found = NDCG(grade, score, where=keep, axis=axis, sample_weight=WEIGHT.reshape(3, 4))
        assert found == pytest.approx(np.average(EACH, weights=WEIGHT), rel=1e-12)


def test_lists_of_one_item():
    assert xm.precision_at_k([[1], [0]], [[0.5], [0.5]], k=2) == 0.25


@pytest.mark.parametrize("layout", ["dense", "flat"])
def test_groups_intervals_and_comparisons_are_those_of_the_queries_values(layout):
    grade, score, rows, groups = GRADE, SCORE, {"where": KEEP}, GROUP
    if layout == "flat":
        grade, score, rows, groups = FLAT_GRADE, FLAT_SCORE, {"query": QUERY}, GROUP[QUERY]
    names = np.array(list("abc"))
    found = xm.by_group(NDCG, grade, score, groups=names[groups], **rows)
    np.testing.assert_allclose(found.values, [EACH[at::3].mean() for at in range(3)], rtol=1e-12)
    drawn = {"method": "percentile", "rng": 0}  # the default also uses the range of NDCG
    for ours, theirs in (({}, {}), ({"clusters": groups}, {"clusters": GROUP})):
        found = xm.bootstrap(NDCG, grade, score, **drawn, **rows, **ours)
        expected = xm.bootstrap("mean_value", None, EACH, **drawn, **theirs)
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    rival = NDCG(grade, grade, per_query=True, **rows)
    np.testing.assert_allclose(
        xm.compare(NDCG, grade, score, grade, **drawn, **rows),
        xm.compare("mean_value", None, EACH, rival, **drawn),
        rtol=1e-12,
    )


@pytest.mark.compiles
def test_groups_on_every_backend(backend):
    call = partial(xm.by_group, NDCG, num_groups=3)
    found = backend.call(call, GRADE, SCORE, where=KEEP, groups=GROUP)
    backend.assert_close(found.values, EACH.reshape(4, 3).mean(0))


def test_a_stream_of_whole_queries_in_either_layout():
    empty = xm.Accumulator(METRICS)
    first = empty.update(GRADE[:5], SCORE[:5], where=KEEP[:5]).update(GRADE[:0], SCORE[:0])
    first = first.update([1], [np.nan], query=["a"], where=[False])
    rest = pickle.loads(pickle.dumps(empty)).update(
        *(x[QUERY >= 5] for x in FLAT[:2]), query=QUERY[QUERY >= 5]
    )
    reordered = xm.Accumulator(dict(reversed(METRICS.items())))
    found = reordered.load_state_dict(first.merge(rest).state_dict()).compute()
    for name in METRICS:
        np.testing.assert_allclose(found[name], by_definition(name, *LISTS).mean(0), rtol=1e-12)


@pytest.mark.only("jax", "jit")
def test_a_stream_as_the_carry_of_a_scan(backend):
    import jax

    def evaluate(*batches):
        start = xm.Accumulator("ndcg_at_k", k=[1, 2], like=batches[1][0])

        def step(stream, batch):
            return stream.update(*batch[:2], where=batch[2]), None

        return jax.lax.scan(step, start, batches)[0].compute()[1]

    backend.assert_close(backend.call(evaluate, *(x.reshape(3, 4, 6) for x in LISTS)), EACH.mean())


def test_dask_takes_chunks_of_whole_queries():
    da = pytest.importorskip("dask.array")
    grade, score, keep = (da.from_array(x, chunks=(5, 4)) for x in LISTS)
    found = NDCG(grade, score, where=keep, sample_weight=WEIGHT).compute()
    assert found == pytest.approx(np.average(EACH, weights=WEIGHT), rel=1e-12)
    order, cut = np.argsort(QUERY), int((QUERY < 5).sum())
    grade, score, query = (da.from_array(x[order], chunks=((cut, x.size - cut),)) for x in FLAT)
    found = xm.evaluate([NDCG, "r_precision"], grade, score, query=query).compute()
    assert found["ndcg_at_k"] == pytest.approx(EACH.mean(), rel=1e-12)
    grade, score, query = (da.from_array(x, chunks=20) for x in FLAT)
    with pytest.raises(ValueError, match="has rows in several chunks"):
        NDCG(grade, score, query=query).compute()


def test_a_scorer():
    features = np.random.default_rng(0).normal(size=(12, 3))
    model = Ridge().fit(features, GRADE)
    assert xm.scorer(NDCG)(model, features, GRADE) == NDCG(GRADE, model.predict(features))


@pytest.mark.parametrize(
    ("rows", "match"),
    [
        ({"y_score": np.where(QUERY == 2, np.nan, FLAT_SCORE)}, "y_score must not hold NaN"),
        ({"y_true": np.where(QUERY == 2, np.inf, FLAT_GRADE)}, "y_true must be finite"),
        ({"query": QUERY + 1}, "query must hold only.*num_queries=12"),
        ({"sample_weight": np.arange(QUERY.size) / 1}, "the same for all the rows of one query"),
        ({"sample_weight": QUERY - 1.0}, "not negative"),
    ],
)
@pytest.mark.compiles
def test_bad_values(backend, rows, match):
    rows = {"y_true": FLAT_GRADE, "y_score": FLAT_SCORE, "query": QUERY} | rows
    backend.assert_refused(lambda: backend.call(NDCG, **rows, num_queries=12), match)


@pytest.mark.only("jit")
def test_a_trace_needs_the_number_of_queries(backend):
    with pytest.raises(ValueError, match="num_queries="):
        backend.call(NDCG, FLAT_GRADE, FLAT_SCORE, query=QUERY)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda: NDCG([1, 0], [1, 0]), "pass query="),
        (lambda: NDCG(GRADE, SCORE, where=KEEP[0]), "where is per item"),
        (lambda: NDCG(GRADE, SCORE, sample_weight=KEEP), "each of 12 queries"),
        (lambda: NDCG(GRADE[:, :5], SCORE), "does not fit"),
        (lambda: NDCG(GRADE, SCORE, where=~KEEP & KEEP), "where masks every row"),
        (lambda: NDCG(*FLAT[:2], query=QUERY, where=QUERY < 0), "where masks every row"),
        (lambda: NDCG(*FLAT[:2], query=QUERY[1:]), "query must have one value"),
        (lambda: NDCG(GRADE, SCORE, num_queries=12), "goes with query="),
        (lambda: NDCG(GRADE, SCORE, k=0), "k must be at least 1"),
        (lambda: NDCG(GRADE, SCORE, k="R"), "k must be a plain integer"),
        (lambda: NDCG(GRADE, SCORE, k=range(1, 10**9)), "over its limit"),
        (lambda: NDCG(GRADE, SCORE, ties="random"), "ties must be one of"),
        (lambda: xm.precision_at_k(GRADE, SCORE, k=None), "k must be a plain integer"),
        (lambda: xm.by_group(NDCG, *FLAT[:2], query=QUERY, groups=FLAT_GRADE), "one query"),
        (lambda: xm.bootstrap([NDCG, "ndcg_score"], GRADE, SCORE), "compute them apart"),
        (lambda: xm.bootstrap(NDCG, GRADE, SCORE, stratify=True), "one label per row"),
        (lambda: xm.Accumulator(NDCG, per_query=True).update(GRADE, SCORE), "not for streams"),
        (lambda: xm.mean_over_items(NDCG), "mean over queries already"),
    ],
)
def test_refusals(call, match):
    with pytest.raises((TypeError, ValueError), match=match):
        call()
