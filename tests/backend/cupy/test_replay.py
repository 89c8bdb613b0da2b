"""A call that comes again is replayed, and nothing but its speed shows that."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from unittest import mock

import numpy as np
import pytest

import cuda_stand_in
import xpmetrics as xm
from tests.backend.test_waits import is_scalar
from tests.examples import ALL_EXAMPLES, EXAMPLES, is_replayed
from tests.tools.streams.test_every_metric import empty_accumulator
from xpmetrics._backend import arrays_in, map_leaves
from xpmetrics.extend import from_means

pytestmark = [pytest.mark.only("cupy"), pytest.mark.never("unfused", "portable", "twice")]
ROWS = 1500
SIZES = 5000, 1234, 777, 17  # of a full batch, and of some last ones


@pytest.fixture
def cupy(backend):
    import cupy

    backend.call(xm.max_error, np.zeros(2), np.zeros(2))  # a device's first call checks the kernels
    return cupy


@pytest.fixture
def recordings(cupy):
    from xpmetrics._backend.cupy.replay.recordings import recordings

    recordings.clear()
    return recordings


@contextmanager
def only_replays():
    with mock.patch("xpmetrics._backend.cupy.calls.deferring", side_effect=AssertionError):
        yield


def trials(seed, share=0.5, rows=ROWS):
    rng = np.random.default_rng(seed)
    truth = (rng.random(rows) < share).astype(np.int8)
    return truth, np.float32(np.round(rng.random(rows) * 0.7 + 0.3 * truth, 3))


@pytest.mark.parametrize(
    "example", [x for x in ALL_EXAMPLES if is_scalar(x) and is_replayed(x)], ids=str
)
def test_every_scalar_metric_is_replayed_on_other_data(backend, example):
    def call(run, seed):
        return run(example.function, *example.inputs(seed, 96), **given(seed))

    def given(seed):
        return example.per_row(seed, 96) | example.options

    call(backend.call, 0)
    with only_replays():
        found = call(backend.call, 1)
    backend.assert_close(found, example.function(*example.inputs(1, 96), **given(1)))


@pytest.mark.core
@pytest.mark.parametrize("weights", [None, np.float32, np.float64])
@pytest.mark.parametrize(
    "metric",
    [xm.roc_auc_score, xm.equal_error_rate, partial(xm.min_dcf, p_target=0.1)],
    ids=["AUC", "EER", "minDCF"],
)
def test_one_recording_serves_any_number_of_positives(backend, recordings, metric, weights):
    weight = weights and (np.random.default_rng(0).random(ROWS) + 0.5).astype(weights)
    backend.call(metric, *trials(0), sample_weight=weight)
    for positives in (1, 2, 33, 1025, ROWS - 1):
        truth, score = np.int8(np.arange(ROWS) < positives), trials(positives)[1]
        with only_replays():
            found = backend.call(metric, truth, score, sample_weight=weight)
        backend.assert_close(found, metric(truth, score, sample_weight=weight))
    assert len(recordings) == 1


@pytest.mark.core
@pytest.mark.parametrize("metric", [xm.log_loss, xm.roc_auc_score, xm.brier_score_loss])
@pytest.mark.parametrize(("place", "bad"), [(0, 7), (1, np.nan), (2, -1)])
def test_a_replay_refuses_bad_values_as_a_first_call_does(backend, recordings, metric, place, bad):
    def call(truth, score, weight):
        return backend.call(metric, truth, score, sample_weight=weight)

    good = [*trials(0), np.ones(ROWS)]
    spoilt = [x.copy() for x in good]
    spoilt[place][1234] = bad
    with pytest.raises(ValueError, match="position") as first:
        call(*spoilt)
    expected = call(*good)
    with pytest.raises(ValueError, match="position") as later:
        call(*spoilt)
    assert str(later.value) == str(first.value)
    with only_replays():
        assert call(*good) == expected


@pytest.mark.core
def test_each_way_of_a_call_is_replayed_with_its_own_warnings(backend, recordings):
    truth, score = trials(0)
    ways = [(truth, score), (2 * truth - 1, score), (np.zeros_like(truth), score)]

    def take_each_way():
        assert [backend.call(xm.roc_auc_score, *x) for x in ways[:2]] == pytest.approx(
            [xm.roc_auc_score(truth, score)] * 2, rel=1e-12
        )
        with pytest.warns(xm.UndefinedMetricWarning, match="lacks positives") as caught:
            assert np.isnan(backend.call(xm.roc_auc_score, *ways[2]))
        return [(str(warning.message), warning.filename) for warning in caught]

    warned = take_each_way()
    with only_replays():
        assert take_each_way() == warned


@pytest.mark.core
def test_options_types_and_strides_each_get_their_own_recording(backend, cupy, recordings):
    truth, score = trials(0)
    for beta in (1, 1.0, 2.0):
        expected = xm.fbeta_score(truth, score > 0.5, beta=beta)
        backend.assert_close(backend.call(xm.fbeta_score, truth, score > 0.5, beta=beta), expected)
    weights = [1.0, 2.0]
    for weights[1] in (2.0, 3.0):  # an option that is changed in place
        expected = xm.log_loss(truth, score, class_weight=weights)
        backend.assert_close(
            backend.call(xm.log_loss, truth, score, class_weight=weights), expected
        )
    for view in (np.s_[:700], np.s_[1:701], np.s_[:1400:2], np.s_[699::-1]):
        for dtype in (np.float32, np.float64):
            found = xm.log_loss(cupy.asarray(truth)[view], cupy.asarray(score, dtype)[view])
            backend.assert_close(found.get(), xm.log_loss(truth[view], score.astype(dtype)[view]))
    assert len(recordings) == 3 + 2 + 3 * 2


@pytest.mark.core
def test_inputs_that_shared_memory_at_first_need_not_do_so_later(backend, cupy, recordings):
    both = cupy.asarray(np.stack(trials(0)))
    assert float(xm.max_error(both[1], both[1])) == 0
    with only_replays():
        assert xm.max_error(both[0], both[1]).get() == xm.max_error(*both.get())
        assert float(xm.max_error(cupy.ones(ROWS, both.dtype), cupy.zeros(ROWS, both.dtype))) == 1


@pytest.mark.core
def test_an_option_on_the_device_or_a_users_function_is_read_at_each_call(backend, cupy):
    truth, score = trials(0)
    weights, power = cupy.ones(2), [2.0]
    own = from_means("own", lambda xp, y, p: xp.abs(y - p) ** power[0], greater_is_better=False)
    for power[0] in (2.0, 3.0):
        weights[1] = power[0]
        found = backend.call(xm.log_loss, truth, score, class_weight=weights)
        backend.assert_close(found, xm.log_loss(truth, score, class_weight=[1, power[0]]))
        backend.assert_close(backend.call(own, truth, score), own(truth, score))


@pytest.mark.core
def test_a_recording_holds_no_array_and_shares_none_between_results(cupy, recordings):
    arrays = [cupy.asarray(x) for x in trials(0)]
    call = partial(xm.evaluate, ["roc_auc_score", "log_loss"], class_weight=[1.0, 2.0])
    results = [call(*arrays), call(*arrays), call(*arrays)]
    expected = float(results[0]["log_loss"])
    results[1]["log_loss"].fill(0)
    assert float(results[0]["log_loss"]) == float(results[2]["log_loss"]) == expected
    watched = [weakref.ref(x) for x in arrays + arrays_in(results)]
    gc.disable()  # a cycle would hold the device's memory until the collector came by
    try:
        del arrays, results
        assert not any(x() is not None for x in watched)
    finally:
        gc.enable()
    assert len(recordings) == 1


@pytest.mark.core
@pytest.mark.only("standin")
def test_a_replay_asks_the_same_of_the_device_and_leaves_nothing_on_it(cupy, recordings):
    arrays, meters = [cupy.asarray(x) for x in (*trials(0), np.ones(ROWS))], []
    for _ in range(2):
        gc.collect()
        with cuda_stand_in.metering(traffic=True) as meter:
            xm.roc_auc_score(*arrays[:2], sample_weight=arrays[2], class_weight=[1.0, 2.0])
        meters.append(meter)
    first, replay = meters
    assert (replay.launches, replay.waits, replay.held) == (first.launches, first.waits, 0)
    # A replay packs its small arrays together, and keeps them to its end.
    assert replay.bytes == pytest.approx(first.bytes, abs=1024)
    assert replay.peak == pytest.approx(first.peak, abs=1024)


@pytest.mark.core
def test_threads_replay_at_once_each_on_its_own_stream(backend, cupy, recordings):
    def work(seed):
        with cupy.cuda.Stream(non_blocking=True):
            sets = [trials(100 * seed + turn, share=0.1 * (1 + turn)) for turn in range(5)]
            return [(backend.call(xm.roc_auc_score, *x), xm.roc_auc_score(*x)) for x in sets]

    with ThreadPoolExecutor(4) as pool:
        found, expected = np.concatenate(list(pool.map(work, range(8)))).T
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert len(recordings) == 1


@pytest.mark.core
def test_the_cache_is_bounded(backend, recordings, monkeypatch):
    monkeypatch.setattr(recordings, "size", 3)
    for rows in range(10, 20):
        backend.call(xm.max_error, np.ones(rows), np.ones(rows))
    assert len(recordings) == 3


@pytest.mark.core
@pytest.mark.parametrize("bins", [None, 4096])
def test_an_update_is_replayed(backend, cupy, recordings, bins):
    metrics = ["log_loss", "brier_score_loss"] + ["roc_auc_score"] * bool(bins)
    on_device = on_host = xm.Accumulator(metrics, bins=bins)
    for seed in range(5):
        on_host = on_host.update(*trials(seed))
        with only_replays() if seed > 1 else nullcontext():
            on_device = on_device.update(*map(cupy.asarray, trials(seed)))
    found = backend.to_numpy(on_device.compute())
    assert found == pytest.approx(on_host.compute(), rel=1e-12)


@pytest.mark.core
@pytest.mark.parametrize("from_logits", [False, True])
def test_many_classes_are_replayed_whichever_of_them_a_batch_has(backend, recordings, from_logits):
    rng = np.random.default_rng(0)
    metrics = ["log_loss", "accuracy_score", "top_k_accuracy_score"]
    for turn in range(4):
        rows = rng.integers(300, size=16), rng.dirichlet(np.ones(300), 16)
        with only_replays() if turn else nullcontext():
            found = backend.call(xm.evaluate, metrics, *rows, from_logits=from_logits)
        assert found == pytest.approx(xm.evaluate(metrics, *rows, from_logits=from_logits), 1e-12)


@pytest.mark.core
def test_a_stream_that_has_no_key_can_be_pickled(cupy):
    empty = xm.Accumulator("roc_auc_score", bins=np.linspace(0, 1, 5000))
    stream = pickle.loads(pickle.dumps(empty.update(*map(cupy.asarray, trials(0)))))
    assert float(stream.compute()) == pytest.approx(empty.update(*trials(0)).compute(), rel=1e-12)


def new_modules(call, example, sizes):
    """How many are compiled for the later sizes, once a stream's state has settled its strides."""
    import cupy

    from xpmetrics._backend.cupy.fusion import template

    template.compiled.cache_clear()  # other tests may have compiled the same kernels
    counts = []
    for size in (sizes[0], sizes[0], *sizes):
        arrays, keywords = map_leaves(
            cupy.asarray, (example.inputs(0, size), example.per_row(0, size))
        )
        call(*arrays, **keywords)
        counts.append(template.compiled.cache_info().currsize)
    return counts[-1] - counts[2]


@pytest.mark.core
@pytest.mark.parametrize("name", ["roc_auc_score", "equal_error_rate", "log_loss", "f1_score"])
def test_a_short_last_batch_compiles_nothing_for_a_call(cupy, name):
    example = EXAMPLES[name]
    assert not new_modules(partial(example.function, **example.options), example, SIZES)


@pytest.mark.parametrize("example", ALL_EXAMPLES, ids=str)
def test_a_short_last_batch_compiles_nothing_for_a_stream(cupy, example):
    stream = empty_accumulator(example)

    def update(*arrays, **keywords):
        nonlocal stream
        stream = stream.update(*arrays, **keywords)

    assert not new_modules(update, example, SIZES)
