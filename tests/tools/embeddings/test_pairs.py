import signal
import threading
import warnings
from functools import partial

import numpy as np
import pytest

import cuda_stand_in
import xpmetrics as xm
from benchmarks.harness import peak_bytes
from tests.peers import peer_case
from tests.tools.embeddings.sets import all_pairs, people
from xpmetrics._backend import HOST, backend_for, map_leaves
from xpmetrics._engine.metric import find
from xpmetrics._statistics import counting_passes
from xpmetrics._statistics.embeddings.vectors import Scoring
from xpmetrics._tools.embeddings import pair_tasks, tiles


def worse_rate(xp, fpr, fnr):
    return xp.maximum(fpr, fnr)


SWEPT = {
    "auc": "roc_auc_score",
    "eer": "equal_error_rate",
    "tar": partial(xm.tpr_at_fpr, max_fpr=[0, 0.01, 0.1, 1]),
    "dcf": partial(xm.min_dcf, p_target=0.3),
}
METRICS = SWEPT | {
    "partial auc": partial(xm.roc_auc_score, max_fpr=0.2),
    "ap": "average_precision_score",
    "min cllr": "min_cllr",
    "own": xm.extend.from_thresholds("worse_rate", worse_rate),
    "rates": partial(xm.error_rates, threshold=[-20, 3]),
    "cllr": "cllr",
    **{
        x: partial(xm.equal_error_rate, method=x)
        for x in ("interpolated", "convex_hull", "asvspoof")
    },
}
LABEL, VECTORS = people()
eager = pytest.mark.never("jit")


def assert_same(found, expected):
    map_leaves(partial(np.testing.assert_allclose, rtol=1e-12, atol=1e-15), found, expected)


@eager
@pytest.mark.parametrize(
    ("similarity", "metrics"),
    [pytest.param("dot", SWEPT, marks=pytest.mark.core), ("sqeuclidean", METRICS)],
)
def test_on_every_backend(backend, small_tiles, similarity, metrics):
    found = backend.call(xm.evaluate_pairs, metrics, LABEL, VECTORS, similarity=similarity)
    expected = xm.evaluate(metrics, *all_pairs(LABEL, VECTORS, similarity))
    for name in metrics:
        backend.assert_close(found[name], expected[name])


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("has_gallery", [False, True])
def test_each_metric_alone_is_what_evaluate_gives(small_tiles, seed, has_gallery):
    shape = {"labels": [2, 9, 25][seed % 3], "spread": [1, 4, 300, 2][seed % 4]}
    shape["dtype"] = np.float32 if seed < 8 else np.int16
    label, vectors = people(seed, 50, **shape)
    other = dict(zip(("gallery_labels", "gallery"), people(99, 5 + 4 * seed, **shape), strict=True))
    other, similarity = other if has_gallery else {}, ["dot", "sqeuclidean"][seed // 3 % 2]
    pairs = all_pairs(label, vectors, similarity, **other)
    for name, metric in METRICS.items():
        found = xm.evaluate_pairs(metric, label, vectors, similarity=similarity, **other)
        assert_same({name: found}, {name: xm.evaluate(metric, *pairs)})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("signal_size", [0, 1, 30])
@pytest.mark.parametrize("sample", ["fair", "too high", "too low"])
def test_real_scores_exactly_whatever_the_sample_says(
    small_tiles, monkeypatch, dtype, signal_size, sample
):
    rng, label = np.random.default_rng(0), np.arange(70) // 5
    vectors = (signal_size * rng.normal(size=(14, 16))[label] + rng.normal(size=(70, 16))).astype(
        dtype
    )
    seen, scored, sampled = [], tiles.scored, tiles.sorted_negatives

    def recorded(ops, left, right):
        scores, counts, is_positive = scored(ops, left, right)
        seen.append((is_positive[counts], scores[counts]))
        return scores, counts, is_positive

    with monkeypatch.context() as patch:
        patch.setattr(tiles, "scored", recorded)
        xm.evaluate_pairs("cllr", label, vectors)
    shift = dtype({"fair": 0, "too high": -5, "too low": 5}[sample])
    monkeypatch.setattr(tiles, "sorted_negatives", lambda *given: sampled(*given) + shift)
    pairs = [np.concat(x) for x in zip(*seen, strict=True)]
    np.testing.assert_allclose(
        np.sort(pairs[1]), np.sort(all_pairs(label, vectors, "cosine")[1]), atol=1e-6
    )
    for name in ("eer", "asvspoof", "convex_hull", "tar"):
        found, expected = (
            xm.evaluate_pairs(METRICS[name], label, vectors),
            xm.evaluate(METRICS[name], *pairs),
        )
        np.testing.assert_array_equal(found.threshold, expected.threshold)
        assert_same(found, expected)


def test_counts_stay_exact_past_32_bits():
    """Each negative stands for 2**33 + 1, which changes no rate."""
    truth, score = all_pairs(LABEL, VECTORS, "dot")
    positives, negatives, times = np.sort(-score[truth]), np.sort(-score[~truth]), 2**33 + 1
    job = pair_tasks.PairJob([find("roc_auc_score").configure()], 0, 0)
    questions = job.questions
    inquiry = counting_passes.begin(
        HOST, questions, positives, negatives.size * times, None, np.float64
    )
    counts = HOST.count_at_edges(
        np.zeros(2 * inquiry.edges.size, int), -negatives, None, inquiry.edges
    )
    found = counting_passes.advance(HOST, questions, inquiry, counts * times).answers[0]
    assert found == pytest.approx(xm.roc_auc_score(truth, score), rel=1e-14)


@eager
def test_a_tile_is_added_to_counts_past_32_bits(backend):
    def work(ops, scores):
        start, edges = ops.full((4,), 2**32 - 1, ops.int), ops.keys(scores[0, :2])
        return ops.widen(ops.count_at_edges(start, ops.copy(scores), None, edges) - 2**32)

    scores = backend.array(np.array([[3, 1, 3], [2, 0, 4]], np.float32))
    found = backend_for(scores).runner.run(work, [scores])
    np.testing.assert_array_equal(backend.to_numpy(found), [0, 1, 0, 0])


def test_strings_lists_and_masked_rows():
    keep = np.arange(41) % 5 > 0
    names = [f"p{x}" if kept else None for x, kept in zip(LABEL, keep, strict=True)]
    vectors = np.where(keep[:, None], VECTORS, np.nan).tolist()
    found = xm.evaluate_pairs(SWEPT, names, vectors, where=keep, similarity="dot")
    assert_same(found, xm.evaluate(SWEPT, *all_pairs(LABEL[keep], VECTORS[keep], "dot")))


def test_an_offset_does_not_cancel_distances_and_a_scale_does_not_change_cosines():
    call = partial(xm.evaluate_pairs, SWEPT, LABEL)
    assert_same(
        call(VECTORS + 2**20, similarity="sqeuclidean"), call(VECTORS, similarity="sqeuclidean")
    )
    for scale in (2.0**-120, 2.0**120):
        assert_same(call(VECTORS * np.float32(scale)), call(VECTORS))


def test_memory_is_a_few_tiles(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    label, vectors = people(rows=8000, labels=2000, spread=100)
    assert peak_bytes(lambda: xm.evaluate_pairs(SWEPT, label, vectors)) < 8000**2 * 4 / 2


@pytest.mark.only("cupy", "standin")
@pytest.mark.never("unfused")
def test_a_tile_is_one_product_and_one_pass_with_no_wait(backend, small_tiles):
    def work(ops, vectors):
        outline = tiles.BlockLabels(np.arange(16), np.arange(16))
        block = tiles.block_of(
            ops, Scoring("dot", "single", 2.0**-23), vectors, None, outline, True
        )
        edges, patch = (
            ops.stored(ops.keys(ops.asarray(np.float32([9, 0])))),
            tiles.Patch([block] * 3, [block] * 3),
        )
        job = pair_tasks.PairJob([], 0, 0)
        with cuda_stand_in.metering() as meter:
            pair_tasks.one_pass(ops, job, edges, None, True, patch)
        return meter.waits, meter.launches

    vectors = backend.array(VECTORS[:16])
    assert backend_for(vectors).runner.run(work, [vectors]) == (0, 1 + 2 * 9)


def test_dask_gives_the_same(small_tiles):
    da = pytest.importorskip("dask.array")
    lazy = da.from_array(VECTORS, chunks=(7, 3))
    found = xm.evaluate_pairs(METRICS, da.from_array(LABEL), lazy, similarity="sqeuclidean")
    assert_same(found.compute(), xm.evaluate(METRICS, *all_pairs(LABEL, VECTORS, "sqeuclidean")))
    other = dict(zip(("gallery_labels", "gallery"), people(1, 20), strict=True))
    found = xm.evaluate_pairs("equal_error_rate", LABEL, lazy, **other).compute()
    assert found == xm.evaluate_pairs("equal_error_rate", LABEL, VECTORS, **other)
    with pytest.raises(ValueError, match="see row 30"):
        xm.evaluate_pairs("cllr", LABEL, lazy * (np.arange(41) != 30)[:, None]).compute()


@pytest.fixture
def heeding_ctrl_c():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_progress_and_ctrl_c(small_tiles, heeding_ctrl_c, capsys, monkeypatch):
    pytest.importorskip("rich")
    expected = xm.evaluate_pairs("roc_auc_score", LABEL, VECTORS, progress=True)
    shown = capsys.readouterr()
    assert not shown.out
    assert "All pairs" in shown.err
    assert "100%" in shown.err
    calls, tally = [], tiles.count_negatives

    def interrupted(*given):
        calls.append(None)
        if len(calls) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return tally(*given)

    with monkeypatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "2")
        patch.setattr(tiles, "count_negatives", interrupted)
        with pytest.raises(KeyboardInterrupt):
            xm.evaluate_pairs("roc_auc_score", *people(rows=1600, labels=400), progress=True)
    assert len(calls) < 5050 / 4
    assert xm.evaluate_pairs("roc_auc_score", LABEL, VECTORS) == expected


def test_a_rate_finer_than_the_negatives_is_warned_of(backend):
    truth, score = np.arange(12) < 2, np.arange(12.0)[::-1].copy()
    with backend.warns("max_fpr=0.09 is finer than the negatives can resolve", UserWarning):
        assert backend.call(xm.tpr_at_fpr, truth, score, max_fpr=0.09).value == 1
    with warnings.catch_warnings(action="error"):
        assert backend.call(xm.tpr_at_fpr, truth, score, max_fpr=[0, 0.1]).value.all()


def test_pairs_warn_of_it_too():
    with pytest.warns(UserWarning, match="takes 1,000,000 of them"):
        xm.evaluate_pairs("tpr_at_fpr", LABEL, VECTORS, max_fpr=1e-6)


def changed(row, value):
    return np.where(np.arange(41)[:, None] >= row, np.float32(value), VECTORS)


@eager
@pytest.mark.parametrize(
    ("given", "match"),
    [
        ({"embeddings": changed(5, np.nan)}, "embeddings must be finite.*row 5"),
        ({"embeddings": changed(6, 0)}, "zero vector.*row 6"),
        ({"embeddings": changed(7, 1e30), "similarity": "dot"}, "overflow.*row 7"),
        ({"embeddings": VECTORS[0]}, "a vector in each row"),
        ({"gallery": VECTORS[:, :3], "gallery_labels": LABEL}, "same width, but have 4 and 3"),
        ({"gallery": VECTORS}, "go together"),
        ({"gallery": VECTORS, "gallery_labels": LABEL.astype(str)}, "both hold strings"),
        ({"labels": np.arange(41)}, "no positive pair"),
        ({"labels": 0 * LABEL}, "no negative pair"),
        ({"labels": LABEL[1:]}, "each of the 41 rows"),
        ({"labels": LABEL / 2}, "labels must hold class labels"),
        ({"similarity": "l2"}, "similarity must be one of"),
        ({"metrics": "roc_curve"}, "needs every score at once"),
        ({"metrics": "ndcg_at_k"}, "use evaluate_search"),
        ({"metrics": lambda truth, score: 0}, "plain function"),
        ({"pos_label": 0}, "takes no pos_label"),
        ({"sample_weight": LABEL}, "each pair counts once"),
        ({"labels": np.arange(10**5) % 10, "embeddings": np.ones((10**5, 1))}, "499,950,000 pos"),
    ],
)
def test_refusals(backend, given, match):
    given = {"metrics": "roc_auc_score", "labels": LABEL, "embeddings": VECTORS} | given
    with pytest.raises((TypeError, ValueError), match=match):
        backend.call(xm.evaluate_pairs, **given)


@pytest.mark.only("jit")
def test_a_trace_is_refused(backend):
    with pytest.raises(TypeError, match="outside a JAX trace"):
        backend.call(xm.evaluate_pairs, "roc_auc_score", LABEL, VECTORS)


@pytest.mark.parametrize(
    "case", ["digits/sqeuclidean", "people/dot", "people/cosine", "binary_codes/dot"]
)
def test_the_values_of_peers(reference_data, case):
    name, similarity = case.split("/")
    rows, peers = peer_case(reference_data, "embeddings", name, case)
    label, vectors, is_query = rows["label"], rows["x"], rows["is_query"]
    tar = partial(xm.tpr_at_fpr, max_fpr=[1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1])
    call = partial(xm.evaluate_pairs, [tar, "roc_auc_score"], similarity=similarity)
    other = {"gallery": vectors[~is_query], "gallery_labels": label[~is_query]}
    for key, found in {
        "all_pairs": call(label, vectors),
        "query_gallery_pairs": call(label[is_query], vectors[is_query], **other),
    }.items():
        expected = [np.array(peers[key][x], float) for x in ("tar", "threshold", "auc")]
        assert_same([*found["tpr_at_fpr"], found["roc_auc_score"]], expected)
