"""Intervals of rows that are never all at hand: streams, Dask, and the pairs of embeddings."""

import pickle
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.backends import leaves
from tests.examples import EXAMPLES, VARIANTS
from xpmetrics._backend import HOST
from xpmetrics._tools.embeddings import pair_intervals
from xpmetrics._tools.intervals.units import hashed

RNG = np.random.default_rng(0)
SPEAKER, SITE = RNG.integers(40, size=2000), RNG.integers(2, size=2000)
TRUTH = (RNG.random(2000) < 0.4).astype(np.int8)
SCORE, RIVAL = (1.5 + RNG.normal(size=40)[SPEAKER]) * TRUTH + RNG.normal(size=(2, 2000))
METRICS = ["roc_auc_score", "equal_error_rate", "cllr"]
BATCHES = [slice(start, start + 500) for start in range(0, 2000, 500)]


def assert_alike(found, expected, share=0.15):
    """The same estimate, and limits that differ by no more than other random numbers would give."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for name in expected:
            assert_alike(found[name], expected[name], share)
        return
    found, expected = ([np.array(leaves(x), float) for x in each[:3]] for each in (found, expected))
    np.testing.assert_allclose(found[0], expected[0], atol=2e-3)
    assert np.all(
        np.abs(np.subtract(found[1:], expected[1:])) <= share * (expected[2] - expected[1])
    )


def streamed(metrics=METRICS, batches=BATCHES, clusters=None, groups=None, **options):
    stream = xm.Accumulator(metrics, intervals=True, **options)
    for rows in batches:
        ids = {
            name: x[rows]
            for name, x in (("clusters", clusters), ("groups", groups))
            if x is not None
        }
        stream = stream.update(TRUTH[rows], SCORE[rows], **ids)
    return stream


# Streams


@pytest.mark.parametrize("bins", [None, 4096])
@pytest.mark.parametrize(
    "clusters", [None, SPEAKER, SPEAKER.astype(str)], ids=["rows", "ints", "text"]
)
def test_a_stream_gives_what_the_bootstrap_does(bins, clusters):
    found = streamed(clusters=clusters, bins=bins).interval(rng=0)
    assert_alike(found, xm.bootstrap(METRICS, TRUTH, SCORE, clusters=clusters, rng=0))


@pytest.mark.parametrize(
    "example",
    [
        *(EXAMPLES[x] for x in ("r2_score", "spearman_corrcoef", "confusion_matrix", "crps")),
        *(EXAMPLES[x] for x in ("calibration_error", "d2_absolute_error_score", "apcer_bpcer")),
        *(
            x
            for x in VARIANTS
            if str(x) in ("roc_auc_score.ovr", "roc_auc_score.micro", "log_loss.logits")
        ),
    ],
    ids=str,
)
def test_each_kind_of_statistic_in_groups(example):
    metric = partial(example.function, **example.options, **example.static)
    inputs, groups = example.inputs(0, 600), np.arange(600) // 300
    per_row = example.per_row(0, 600) | {"sample_weight": np.arange(600) % 3 + 1.0}
    stream = xm.Accumulator(metric, intervals=True, group_count=2)
    for rows in (slice(200), slice(200, 600)):
        own = {name: x[rows] for name, x in per_row.items()}
        stream = stream.update(*(x[rows] for x in inputs), groups=groups[rows], **own)
    ids, found = stream.interval(rng=0)
    for group in ids:
        expected = xm.bootstrap(metric, *inputs, where=groups == group, rng=0, **per_row)
        assert_alike([[x[group] for x in leaves(field)] for field in found], expected, share=0.2)


@pytest.mark.parametrize("bins", [None, 4096])
def test_a_cluster_may_be_spread_over_batches_and_merged_streams(bins):
    make = partial(streamed, clusters=SPEAKER, bins=bins)
    merged = make(batches=BATCHES[2:]).merge(make(batches=BATCHES[:2]))
    expected = make(batches=[slice(None)]).interval(rng=0)
    for name, found in merged.interval(rng=0).items():
        np.testing.assert_allclose(found, expected[name], rtol=1e-9)


def test_workers_whose_rows_are_sorted_alike_do_not_fill_the_buckets_alike():
    values = np.sort(np.random.default_rng(0).normal(size=(16, 300)))
    streams = [xm.Accumulator("mean_value", intervals=True).update(None, x) for x in values]
    for other in streams[1:]:
        streams[0] = streams[0].merge(other)
    assert streams[0].interval(rng=0).standard_error == pytest.approx(4800**-0.5, rel=0.2)


@pytest.mark.parametrize("bins", [None, 4096])
def test_a_saved_stream_goes_on_to_the_same_interval(bins):
    first, expected = streamed(batches=BATCHES[:3], bins=bins), streamed(bins=bins).interval(rng=0)
    loaded = xm.Accumulator(METRICS[::-1], intervals=True, bins=bins).load_state_dict(
        first.state_dict()
    )
    for stream in (loaded, pickle.loads(pickle.dumps(first))):
        found = stream.update(TRUTH[1500:], SCORE[1500:]).interval(rng=0)
        for name, own in expected.items():
            np.testing.assert_allclose(found[name], own, rtol=1e-12)


def test_the_buckets_of_saved_streams_never_change():
    ids = HOST.asarray([0, 1, 2, -1, 2**40, 2**63 - 1])
    assert hashed(ids, 128).tolist() == [72, 43, 83, 47, 63, 47]


def test_a_state_of_fixed_size_stays_so():
    def sizes(stream):
        return {name: x.size for name, x in stream.state_dict().items()}

    assert sizes(streamed(batches=BATCHES[:1], bins=256)) == sizes(streamed(bins=256))


def test_coarse_bins_widen_the_interval_to_hold_the_exact_value():
    stream = streamed("roc_auc_score", bins=[0.0, 1.0])
    found, bounds = stream.interval(rng=0), stream.bounds()
    assert found.low < bounds.low < xm.roc_auc_score(TRUTH, SCORE) < bounds.high < found.high


@pytest.mark.parametrize("in_a_tree", [False, True])
def test_streams_of_one_row_each_merge_to_the_interval_of_all(in_a_tree):
    metrics, truth, pred = ["cllr", "roc_auc_score"], TRUTH[:256], np.sign(SCORE[:256])
    empty = xm.Accumulator(metrics, intervals=True)
    streams = [empty.update(truth[at : at + 1], pred[at : at + 1]) for at in range(256)]
    while len(streams) > 1:
        merged = streams.pop(0).merge(streams.pop(0))
        streams.insert(len(streams) * in_a_tree, merged)
    assert_alike(streams[0].interval(rng=0), xm.bootstrap(metrics, truth, pred, rng=0), share=0.2)


def test_ten_numbered_clusters_stay_ten():
    found = streamed("cllr", clusters=SPEAKER % 10).interval(rng=0)
    assert_alike(
        found, xm.bootstrap("cllr", TRUTH, SCORE, clusters=SPEAKER % 10, rng=0), share=0.07
    )


def test_a_perfect_stream():
    truth = (np.arange(1010) < 10).astype(int)
    stream = xm.Accumulator("recall_score", intervals=True).update(truth, truth)
    assert 0.68 < stream.interval(rng=0).low < 0.77


def test_a_stream_with_clusters_on_every_backend(backend):
    def interval(truth, score, clusters):
        stream = xm.Accumulator(["equal_error_rate", "cllr"], intervals=True, bins=64)
        for rows in (slice(150), slice(150, 300)):
            stream = stream.update(truth[rows], score[rows], clusters=clusters[rows])
        return stream.merge(stream).interval(rng=0)

    inputs = TRUTH[:300], SCORE[:300], SPEAKER[:300]
    assert_alike(backend.call(interval, *inputs), interval(*inputs))


@pytest.mark.only("jax")
@pytest.mark.never("jit")
@pytest.mark.compiles
def test_a_stream_is_the_carry_of_a_scan(backend):
    import jax

    start = xm.Accumulator(METRICS, intervals=True, bins=256, like=SCORE[:500])
    batches = [x.reshape(4, 500) for x in (TRUTH, SCORE.astype(np.float32), SPEAKER)]

    def step(stream, batch):
        return stream.update(*batch[:2], clusters=batch[2]), None

    stream, _ = jax.lax.scan(step, start, batches)
    assert_alike(stream.interval(rng=0), streamed(clusters=SPEAKER, bins=256).interval(rng=0))


@pytest.mark.only("jax")
@pytest.mark.never("jit")
@pytest.mark.compiles
def test_streams_along_a_mapped_axis_are_reduced(backend):
    import jax

    def of_device(truth, score):
        stream = xm.Accumulator("cllr", intervals=True).update(truth, score)
        return stream.all_reduce("devices")

    shards = [x.reshape(2, 1000) for x in (TRUTH, SCORE.astype(np.float32))]
    streams = jax.vmap(of_device, axis_name="devices")(*shards)
    found = jax.tree.map(lambda x: x[0], streams).interval(rng=0)
    assert_alike(found, xm.bootstrap("cllr", TRUTH, SCORE, rng=0))


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda: xm.Accumulator("cllr").update(TRUTH, SCORE).interval(), "intervals=True"),
        (lambda: xm.Accumulator("cllr").update(TRUTH, SCORE, clusters=SPEAKER), "intervals=True"),
        (lambda: xm.Accumulator("cllr", intervals=True).interval(), "no data"),
        (lambda: xm.Accumulator("roc_curve", intervals=True), "no fixed set of numbers"),
        (lambda: streamed("cllr").interval(95), "confidence_level"),
        (lambda: streamed("cllr", clusters=SCORE), "clusters must hold"),
        (lambda: streamed("cllr").update(TRUTH, SCORE, clusters=[1, 2]), "one value for each"),
        (lambda: streamed("cllr").merge(xm.Accumulator("cllr")), "do not fit"),
        (
            lambda: xm.Accumulator("cllr").load_state_dict(streamed("cllr").state_dict()),
            "intervals",
        ),
    ],
)
def test_what_a_stream_refuses(call, match):
    with pytest.raises((TypeError, ValueError), match=match):
        call()


# Dask


@pytest.fixture
def chunked():
    return partial(pytest.importorskip("dask.array").from_array, chunks=((700, 0, 300, 1000),))


@pytest.mark.parametrize("clusters", [None, SPEAKER.astype(str)], ids=["rows", "clusters"])
def test_dask_gives_a_lazy_result_like_that_in_memory(chunked, clusters):
    keywords = {"clusters": clusters, "sample_weight": SITE + 1.0, "where": SPEAKER > 1, "rng": 0}
    for tool, systems in ((xm.bootstrap, [SCORE]), (xm.compare, [SCORE, RIVAL])):
        lazy = tool(METRICS, chunked(TRUTH), *map(chunked, systems), **keywords)
        found = lazy.compute(scheduler="sync")
        assert_alike(found, tool(METRICS, TRUTH, *systems, **keywords), share=0.2)
    assert found == lazy.compute(scheduler="threads")


def test_dask_finds_the_classes_of_both_systems(chunked):
    truth = SPEAKER % 3
    a, b = np.where(SCORE > 0, truth, 3), np.where(RIVAL > 0, truth, 0)
    lazy = xm.compare(
        "f1_score", *map(chunked, (truth, a, b)), average=None, zero_division=0, rng=0
    )
    expected = xm.compare(
        "f1_score", truth, a, b, average=None, zero_division=0, labels=range(4), rng=0
    )
    found = lazy.compute(scheduler="sync")
    assert_alike([x[:3] for x in found], [x[:3] for x in expected], share=0.2)


def test_no_task_of_an_interval_holds_the_rows_of_several_chunks():
    da, callbacks = pytest.importorskip("dask.array"), pytest.importorskip("dask.callbacks")
    rng = np.random.default_rng(0)
    truth, score = rng.random(800_000) < 0.3, rng.normal(size=800_000)
    longest = []

    def note(key, result, *rest):
        longest.extend(max(np.shape(x), default=0) for x in leaves(result) if hasattr(x, "shape"))

    arrays = [da.from_array(x, 100_000) for x in (truth, score)]
    with callbacks.Callback(posttask=note):
        xm.bootstrap(METRICS, *arrays, rng=0).compute(scheduler="sync")
    assert max(longest) == 100_000


@pytest.mark.parametrize(
    ("metric", "keywords", "match"),
    [
        ("cllr", {"method": "bca"}, "cannot be distributed with method='bca'"),
        ("cllr", {"stratify": True}, "cannot be distributed with stratify=True"),
        ("spearman_corrcoef", {}, "all the rows in one place"),
        (lambda y_true, y_pred: 0.0, {}, "plain function"),
        ("max_error", {}, "is a maximum"),
    ],
)
def test_what_dask_refuses(chunked, metric, keywords, match):
    with pytest.raises((TypeError, ValueError), match=match):
        xm.bootstrap(metric, chunked(TRUTH), chunked(SCORE), **keywords)


def test_a_bad_value_in_a_chunk_raises(chunked):
    lazy = xm.bootstrap(METRICS, chunked(TRUTH), chunked(np.where(SPEAKER, SCORE, np.nan)))
    with pytest.raises(ValueError, match="NaN"):
        lazy.compute(scheduler="sync")


# Embeddings

OF_PAIRS = {
    "auc": "roc_auc_score",
    "eer": "equal_error_rate",
    "rates": partial(xm.error_rates, threshold=0.4),
}


def faces(people, each, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(people), each)
    noise = rng.normal(size=(labels.size, 12)) * rng.uniform(0.4, 1.2, people)[labels, None]
    return labels, (rng.normal(size=(people, 12))[labels] + noise).astype(np.float32)


def test_the_spread_over_identities_is_that_of_new_samples():
    def numbers(results):
        return np.hstack([x.value if isinstance(x, xm.OperatingPoint) else x for x in results])

    new = [
        numbers(xm.evaluate_pairs(OF_PAIRS, *faces(80, 6, seed)).values()) for seed in range(150)
    ]
    errors = []
    for seed in range(3):
        found = xm.evaluate_pairs(OF_PAIRS, *faces(80, 6, seed), confidence_level=0.95, rng=0)
        np.testing.assert_array_equal(numbers(x.estimate for x in found.values()), new[seed])
        errors.append(numbers(x.standard_error for x in found.values()))
    ratio = np.mean(errors, axis=0) / np.std(new, axis=0)
    assert np.all((ratio > 0.85) & (ratio < 1.7))


def test_a_sample_of_the_lower_pairs_stands_for_them_all(monkeypatch):
    tool = partial(xm.evaluate_pairs, OF_PAIRS, *faces(300, 8), confidence_level=0.95, rng=0)
    found = tool()
    monkeypatch.setattr(pair_intervals, "_SAMPLED_PAIRS", 10**9)
    assert_alike(found, tool())


def test_the_sample_leaves_the_interval_of_a_false_accept_rate_narrow(monkeypatch):
    def width():
        found = xm.evaluate_pairs(OF_PAIRS["rates"], *faces(1000, 4), confidence_level=0.95, rng=0)
        return found.high[0] - found.low[0]

    sampled = width()
    monkeypatch.setattr(pair_intervals, "_SAMPLED_PAIRS", 10**9)
    assert 0.9 < sampled / width() < 2


def test_pairs_of_few_scores_have_an_edge_at_each(monkeypatch):
    labels, embeddings = faces(100, 6)
    codes = np.sign(embeddings @ np.random.default_rng(0).normal(size=(embeddings.shape[1], 512)))
    sieves, tables = [], pair_intervals.PairTables.tables
    monkeypatch.setattr(
        pair_intervals.PairTables, "tables", lambda self: sieves.append(self.sieve) or tables(self)
    )
    xm.evaluate_pairs("eer", labels, codes, similarity="dot", confidence_level=0.95, rng=0)
    is_positive = np.triu(labels[:, None] == labels, 1)
    assert np.isin((codes @ codes.T)[is_positive], sieves[0].edges).all()


def test_pairs_on_dask_and_against_a_gallery():
    da = pytest.importorskip("dask.array")
    labels, embeddings = faces(100, 6)
    tool = partial(xm.evaluate_pairs, OF_PAIRS, confidence_level=0.9, rng=0)
    lazy = tool(labels, da.from_array(embeddings, (250, 12)))
    assert_alike(lazy.compute(scheduler="sync"), tool(labels, embeddings), share=1e-6)
    gallery = {"gallery": embeddings[1::2], "gallery_labels": labels[1::2]}
    estimate, low, high, _ = tool(labels[::2], embeddings[::2], **gallery)["eer"]
    assert estimate - 0.05 < low < estimate < high < estimate + 0.05


def test_a_perfect_matcher_may_fail_on_the_next_person():
    labels = np.repeat(np.arange(20), 5)
    found = xm.evaluate_pairs(
        "roc_auc_score", labels, np.eye(20)[labels], confidence_level=0.95, rng=0
    )
    assert found.estimate == 1
    assert 0.8 < found.low < 0.9


def test_a_search_takes_the_queries_of_one_label_as_a_cluster():
    labels, embeddings = faces(50, 6)
    each = xm.evaluate_search("reciprocal_rank", labels, embeddings, per_query=True)
    found = xm.evaluate_search("reciprocal_rank", labels, embeddings, confidence_level=0.95, rng=0)
    assert_alike(found, xm.bootstrap("mean_value", None, each, clusters=labels, rng=0), share=0.1)


@pytest.mark.never("jit")  # the tools for embeddings read the labels, so they refuse a trace
def test_embeddings_on_every_backend(backend):
    labels, embeddings = faces(20, 4)
    for tool, metric in ((xm.evaluate_pairs, OF_PAIRS), (xm.evaluate_search, "reciprocal_rank")):
        call = partial(tool, metric, labels, confidence_level=0.95, rng=0)
        assert_alike(backend.call(call, embeddings), call(embeddings), share=0.2)
