"""When generated kernels run, where they run, and what happens if they fail."""

import itertools
import pickle
from contextlib import ExitStack
from unittest import mock

import numpy as np
import pytest

import cuda_stand_in
import xpmetrics as xm
from tests.backend.fresh_process import printed_by
from tests.examples import EXAMPLES
from xpmetrics._backend import arrays_in
from xpmetrics.cli import main

pytestmark = [
    pytest.mark.core,
    pytest.mark.only("cupy", "standin"),
    pytest.mark.never("unfused", "twice"),
]
TRUTH, SCORE = EXAMPLES["roc_auc_score"].inputs()
AUC = xm.roc_auc_score(TRUTH, SCORE)


@pytest.fixture
def cupy(backend):
    import cupy

    backend.call(xm.roc_auc_score, TRUTH, SCORE)  # a device's first call also checks the kernels
    return cupy


@pytest.fixture
def new_device(cupy, monkeypatch):
    """One where no kernel has been compiled or checked."""
    from xpmetrics._backend.cupy import route
    from xpmetrics._backend.cupy.fusion import template
    from xpmetrics._backend.cupy.replay.recordings import recordings

    monkeypatch.setattr(route, "_kernels_work", {})
    recordings.clear()
    template.compiled.cache_clear()
    yield
    template.compiled.cache_clear()


def rewrite_kernels(monkeypatch, cupy, old, new):
    real = cupy.RawKernel
    monkeypatch.setattr(
        cupy, "RawKernel", lambda code, *a, **k: real(code.replace(old, new), *a, **k)
    )


def kernels_used_by_auc(backend):
    with cuda_stand_in.metering() as meter:
        assert backend.call(xm.roc_auc_score, TRUTH, SCORE) == AUC
    return meter.generated


def test_the_environment_can_forbid_generated_kernels(backend, cupy, monkeypatch):
    assert kernels_used_by_auc(backend)
    monkeypatch.setenv("XPMETRICS_FUSE", "0")
    assert not kernels_used_by_auc(backend)


def test_the_check_runs_once_for_each_device(backend, cupy, new_device):
    first, later = kernels_used_by_auc(backend), kernels_used_by_auc(backend)
    assert first > later + 10
    with cupy.cuda.Device(1):
        assert [kernels_used_by_auc(backend), kernels_used_by_auc(backend)] == [first, later]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("typedef long long i64;", "no such type", "failed to compile"),
        ("= widened(from_float16(", "= -widened(from_float16(", "half precision kernel"),
        ("return fma(fma(-rough, b, a), reciprocal, rough)", "return rough", "elementwise kernel"),
        ("= warp_fold<int", "= 2 * warp_fold<int", "fold kernel disagrees"),
        ("product.scale += bits", "product.scale = bits", "logarithm kernel disagrees"),
        ("if (counts) powers", "powers", "softmax kernel disagrees"),
        (") atomicAdd(&", " && lane) atomicAdd(&", "scatter kernel disagrees"),
        ("atomicAdd(total + cell, own[cell])", "total[cell] = 1", "scatter kernel disagrees"),
        (", warp_scan<double", ", 2 * warp_scan<double", "scan kernel disagrees"),
        ("= warp_rank(", "= 1 + warp_rank(", "compaction kernel disagrees"),
        ("= bisect<false>(", "= bisect<true>(", "search kernel disagrees"),
    ],
    ids=range(11),
)
def test_a_faulty_kernel_gives_one_warning_and_the_right_values(
    backend, cupy, new_device, monkeypatch, old, new, reason
):
    rewrite_kernels(monkeypatch, cupy, old, new)
    with pytest.warns(RuntimeWarning, match=f"unfused route.*{reason}") as caught:
        kernels_used_by_auc(backend)
    assert [warning.filename for warning in caught] == [
        __file__.replace("backend/cupy/test_route", "backends")
    ]
    assert not kernels_used_by_auc(backend)


@pytest.mark.parametrize("failing", range(3))  # each new kernel of the update in turn
def test_a_later_kernel_that_fails_to_compile_loses_and_repeats_no_row(
    backend, cupy, new_device, monkeypatch, failing
):
    stream = xm.Accumulator(["roc_auc_score", "cllr"]).update(*map(cupy.asarray, (TRUTH, SCORE)))
    real, compiled = cupy.RawKernel, itertools.count()

    def compile_kernel(code, *arguments, **keywords):
        return real("no C" if next(compiled) == failing else code, *arguments, **keywords)

    monkeypatch.setattr(cupy, "RawKernel", compile_kernel)
    with pytest.warns(RuntimeWarning, match="failed to compile"):
        stream = stream.update(*map(cupy.asarray, (TRUTH, -SCORE / 2)))
    expected = xm.evaluate(["roc_auc_score", "cllr"], np.tile(TRUTH, 2), np.r_[SCORE, -SCORE / 2])
    assert backend.to_numpy(stream.compute()) == pytest.approx(expected, rel=1e-12)


def test_the_first_call_of_a_process_compiles_few_modules(backend):
    code = """
        import cuda_stand_in
        cuda_stand_in.install()
        import cupy
        arrays = cupy.asarray(np.arange(5000) % 2), cupy.asarray(np.arange(5000.0))
        with cuda_stand_in.metering() as meter:
            xm.roc_auc_score(*arrays)
        print(meter.modules)
    """
    assert 10 < int(printed_by(code)) <= 30


@pytest.mark.parametrize("when", ["in the check", "later"])
@pytest.mark.parametrize("lacks_room_for", ["a module", "an array"])
def test_running_out_of_memory_once_does_not_change_the_route(
    backend, cupy, new_device, when, lacks_room_for
):
    if when == "later":
        backend.call(xm.max_error, TRUTH, SCORE)
    arrays = [cupy.asarray(x) for x in (TRUTH, SCORE)]
    # The real error asks the driver for its text.
    full = type("CUDADriverError", (RuntimeError,), {"status": 2})("out of memory")
    failures = {
        "a module": mock.patch.object(
            cupy, "RawKernel", **{"return_value.compile.side_effect": full}
        ),
        "an array": cupy.cuda.using_allocator(mock.Mock(side_effect=MemoryError)),
    }
    with failures[lacks_room_for], pytest.raises(MemoryError):
        xm.roc_auc_score(*arrays)
    assert kernels_used_by_auc(backend)


def use_default_stream(cupy, device):
    with cupy.cuda.Device(device):
        cupy.cuda.Stream.null.use()


def test_kernels_run_on_the_arrays_device_and_the_current_stream(cupy):
    with cupy.cuda.Device(1):
        score, stream = cupy.asarray(SCORE), cupy.cuda.Stream()
    truth = cupy.asarray(TRUTH)
    with ExitStack() as stack, cuda_stand_in.metering() as meter:
        with cupy.cuda.Device(1):  # each device has a current stream of its own
            stream.use()
        stack.callback(use_default_stream, cupy, device=1)
        found = xm.roc_auc_score(truth, score)
        streamed = xm.Accumulator("roc_auc_score").update(TRUTH, score).compute()
    assert (found.device.id, streamed.device.id, cupy.cuda.Device().id) == (1, 1, 0)
    assert (float(found), float(streamed), meter.streams) == (AUC, AUC, {stream.ptr})


@pytest.mark.parametrize(
    ("name", "bins"), [("log_loss", None), ("roc_auc_score", None), ("roc_auc_score", 64)]
)
def test_a_stream_is_fused_never_waits_and_keeps_nothing_that_reads_its_input(cupy, name, bins):
    truth, pred = EXAMPLES["log_loss"].inputs()
    start, arrays = xm.Accumulator(name, bins=bins), [cupy.asarray(x) for x in (truth, pred)]
    with cuda_stand_in.metering() as meter:
        stream = start.update(*arrays)
        stream = stream.merge(stream)
    assert meter.generated
    assert not meter.waits
    (kept,) = stream._streams
    assert {type(x) for x in arrays_in((kept.state, kept.held))} == {cupy.ndarray}
    for array in arrays:
        array.fill(0)
    expected = start.update(truth, pred).compute()
    assert float(pickle.loads(pickle.dumps(stream)).compute()) == pytest.approx(expected, rel=1e-12)


def test_a_users_function_gets_cupy_arrays(cupy):
    seen = set()

    def hits(y_true, y_pred, sample_weight=None):
        seen.update(map(type, (y_true, y_pred, sample_weight)))
        return xm.accuracy_score(y_true, y_pred > 0)

    arrays, weight = [cupy.asarray(x) for x in (TRUTH, SCORE)], cupy.ones(TRUTH.size)
    xm.metric_at_thresholds(*arrays, hits, sample_weight=weight)
    xm.by_group(hits, *arrays, groups=arrays[0], sample_weight=weight)
    xm.bootstrap(hits, *arrays, n_resamples=2, method="percentile", sample_weight=weight)
    assert seen == {cupy.ndarray}


@pytest.mark.parametrize("weighted", [False, True])
def test_dask_chunks_are_fused(cupy, weighted):
    da = pytest.importorskip("dask.array")
    truth, score = EXAMPLES["roc_auc_score"].inputs(size=300)
    names, weight = ["roc_auc_score", "equal_error_rate", "cllr"], np.arange(300) % 3 / 2
    arrays = [truth, score, weight] if weighted else [truth, score]
    lazy = [da.from_array(x, 100).map_blocks(cupy.asarray, meta=x[:0]) for x in arrays]
    with cuda_stand_in.metering() as meter:
        found = xm.evaluate(names, *lazy[:2], sample_weight=lazy[2] if weighted else None)
        found = found.compute(scheduler="threads")
    assert meter.generated > meter.launches / 2
    expected = xm.evaluate(names, truth, score, sample_weight=weight if weighted else None)
    assert [x.item() for x in arrays_in(found)] == pytest.approx(arrays_in(expected), rel=1e-12)


def test_the_demo_gives_numpys_figures_for_the_same_draws(cupy, capsys):
    def figures(name):
        assert main(["demo", "--backend", name, "--utterances", "5000"]) == 0
        return capsys.readouterr().out.partition("Backend")[0]

    with cuda_stand_in.metering() as meter:
        assert figures("cupy") == figures("numpy")
    assert meter.generated
