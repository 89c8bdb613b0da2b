"""Whole metrics on CuPy's routes, on the inputs where kernels and integer keys can go wrong."""

import numpy as np
import pytest

import xpmetrics as xm
from tests.backends import assert_spoilt
from tests.examples import ALL_EXAMPLES, EXAMPLES
from xpmetrics._backend import backend_for

pytestmark = pytest.mark.only("cupy")
LONG = 3000  # rows, for several warps
NUMERIC = [example for example in ALL_EXAMPLES if not example.is_text]


@pytest.mark.parametrize("example", NUMERIC, ids=str)
@pytest.mark.parametrize("keywords", [(), ("where",), ("where", "sample_weight")], ids=len)
def test_every_metric_matches_numpy_over_several_warps(backend, example, keywords):
    extras = {"where": np.arange(LONG) % 5 != 0, "sample_weight": np.arange(LONG) % 4}
    given = {key: extras[key] for key in keywords} | example.per_row(size=LONG) | example.options
    inputs = example.inputs(size=LONG)
    backend.assert_close(
        backend.call(example.function, *inputs, **given), example.function(*inputs, **given)
    )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64", "uint64"])
@pytest.mark.parametrize(
    "metric", [xm.roc_auc_score, xm.average_precision_score, xm.equal_error_rate, xm.roc_curve]
)
def test_scores_at_the_ends_of_their_type_are_told_from_padding(backend, dtype, metric):
    if dtype[0] == "f":
        pool = [-np.inf, -1, -0.0, 0.0, np.finfo(dtype).smallest_subnormal, np.inf]
    else:
        pool = [np.iinfo(dtype).min, np.iinfo(dtype).min + 1, 5, np.iinfo(dtype).max]
    rng, truth = np.random.default_rng(0), np.arange(7) % 2
    for weight in [None, np.array([1, 2, 0, 0, 3, 1, 1])] * 10:
        score = rng.choice(np.array(pool, dtype), 7)
        expected = metric(truth, score, sample_weight=weight)
        backend.assert_close(backend.call(metric, truth, score, sample_weight=weight), expected)


@pytest.mark.core
def test_maxima_keep_all_of_float64(backend):
    rng = np.random.default_rng(0)
    truth, weight = rng.integers(2, size=2000), rng.random(2000)
    score, values = truth + rng.normal(size=2000), np.array([1 + 1e-12, -1e39, 0.1, -np.inf])
    expected = xm.min_cllr(truth, score, sample_weight=weight)
    backend.assert_close(backend.call(xm.min_cllr, truth, score, sample_weight=weight), expected)
    largest = backend.call(xm.aggregate, values, np.arange(4), "max").values
    np.testing.assert_array_equal(largest, values)


@pytest.mark.parametrize("tiny", [0.1, 2.0**-140], ids=["float64", "denormal in float32"])
def test_weights_that_cannot_ride_beneath_a_key_keep_their_bits(backend, tiny):
    truth, score = (x.astype(np.float32) for x in EXAMPLES["roc_auc_score"].inputs(size=LONG))
    weight = tiny * (1 + np.arange(LONG) % 3)
    backend.assert_close(
        backend.call(xm.roc_auc_score, truth, score, sample_weight=weight),
        xm.roc_auc_score(truth, score, sample_weight=weight),
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["roc_auc_score", "log_loss", "r2_score", "top_k_accuracy_score"])
def test_half_precision(backend, name, dtype):
    import ml_dtypes

    truth, pred = EXAMPLES[name].inputs(size=LONG)
    pred = pred.astype(getattr(ml_dtypes, dtype, dtype))
    for where in (None, np.arange(LONG) % 5 != 0):
        function = EXAMPLES[name].function
        expected = function(truth, pred, where=where)
        backend.assert_close(backend.call(function, truth, pred, where=where), expected)


FAR = [-(2**63), 2**63 - 1, -1, 3, 2**31]


@pytest.mark.core
@pytest.mark.parametrize("bad", [*FAR, np.nan, np.inf, 1e300])
@pytest.mark.parametrize(
    ("name", "make", "options"),
    [
        ("confusion_matrix", "accuracy_score", {"num_classes": 3}),
        ("log_loss", "top_k_accuracy_score", {"from_logits": True, "class_weight": [1, 2, 3]}),
    ],
    ids=["scatter", "gather"],
)
def test_a_bad_label_is_refused_after_kernels_have_indexed_by_it(backend, name, make, options, bad):
    truth, pred = EXAMPLES[make].inputs(size=LONG)
    truth = np.where(np.arange(LONG) == 2999, bad, truth)
    with pytest.raises(ValueError, match="position 2999"):
        backend.call(getattr(xm, name), truth, pred, **options)


@pytest.mark.core
@pytest.mark.parametrize("metric", [xm.average_precision_score, xm.equal_error_rate, xm.min_cllr])
def test_nan_is_refused_after_kernels_have_searched_by_it(backend, metric):
    truth, score = EXAMPLES["roc_auc_score"].inputs(size=LONG)
    spoilt = np.where(np.arange(LONG) % 7 == 6, np.copysign(np.nan, score), score)
    with pytest.raises(ValueError, match=r"y_score.*position 6"):
        backend.call(metric, truth, spoilt)
    with pytest.raises(ValueError, match=r"sample_weight.*position 6"):
        backend.call(metric, truth, score, sample_weight=np.abs(spoilt))


@pytest.mark.parametrize("metric", [xm.roc_auc_score, xm.min_cllr])
def test_nan_spoils_only_its_own_slice(backend, metric):
    truth, score = EXAMPLES["roc_auc_score"].inputs(size=LONG)
    scores = np.stack([score, np.where(truth, np.nan, score)]).astype(np.float32)
    with backend.warns("NaN"):
        found = backend.call(metric, truth, scores, axis=1)
    backend.assert_close(found[0], metric(truth, score))
    assert_spoilt(found[1:])


@pytest.mark.core
def test_device_labels_are_not_copied_to_a_host_prediction(backend):
    with pytest.raises(TypeError, match="cupy"):
        xm.roc_auc_score(backend.array([0, 1]), np.ones(2))


@pytest.mark.core
def test_draws_follow_from_the_seed_alone(backend):
    def draw(seed):
        def work(ops):
            return ops.random_integers(seed, ops.full((), 10, ops.int), (2, 10_000))

        return backend_for(backend.array([0])).runner.run(work).get().ravel()

    def splitmix(state):
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    start = int(np.random.SeedSequence(5).generate_state(1, np.uint64)[0])
    states = [(start + turn * 0x9E3779B97F4A7C15) % 2**64 for turn in range(100)]
    assert draw(5)[:100].tolist() == [10 * splitmix(state) >> 64 for state in states]
    pairs = np.bincount(10 * draw(5) + draw(6), minlength=100)
    assert 140 < pairs.min() < pairs.max() < 260  # 200 of each, give or take four deviations


@pytest.mark.core
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.never("unfused")
def test_a_batch_that_is_sorted_in_several_blocks(backend, monkeypatch, dtype, weighted):
    monkeypatch.setattr("xpmetrics._backend.cupy.fused.FusedRunner.sort_block", 1300)
    monkeypatch.setattr("xpmetrics._backend.cupy.sorting._LONG_SLICE", 100)
    rng = np.random.default_rng(0)
    truth, scores = np.arange(300) % 21, np.round(rng.random((300, 21)), 2).astype(dtype)
    options = {"average": None, "sample_weight": rng.random(300) if weighted else None}
    expected = xm.average_precision_score(truth, scores, **options)
    for _ in range(2):  # the second is a replay
        found = backend.call(xm.average_precision_score, truth, scores, **options)
        backend.assert_close(found, expected)
