"""CUDA tensors, which go through CuPy. Over the stand-in, CPU tensors pass for them."""

from contextlib import nullcontext
from unittest import mock

import pytest

import xpmetrics as xm
from tests.backend.cupy.spying import fused_runs
from tests.examples import EXAMPLES

pytestmark = [pytest.mark.core, pytest.mark.only("torch", "cuda")]
TRUTH, SCORE = EXAMPLES["roc_auc_score"].inputs()
AUC = xm.roc_auc_score(TRUTH, SCORE)


@pytest.fixture
def tensors(backend):
    from xpmetrics._backend.torch import route

    route._probe_cupy.cache_clear()
    backend.call(xm.max_error, TRUTH, SCORE)  # a device's first call also checks the kernels
    yield backend.array(TRUTH), backend.array(SCORE)
    route._probe_cupy.cache_clear()


def auc_is_fused(tensors):
    with fused_runs() as runs:
        assert xm.roc_auc_score(*tensors).item() == AUC
    return bool(runs)


def test_they_go_to_cupy_on_their_own_stream_and_take_no_memory_from_it(backend, tensors):
    import cupy
    import torch

    truth, score = tensors
    with (
        nullcontext() if "standin" in backend.modes else torch.cuda.stream(torch.cuda.Stream()),
        cupy.cuda.using_allocator(cupys_pool := mock.Mock(side_effect=MemoryError)),
        fused_runs() as streams,
    ):
        for _ in range(2):  # the second is a replay
            assert xm.roc_auc_score(truth, score).item() == AUC
        curve = xm.det_curve(truth, score)
        stream = xm.Accumulator(["roc_auc_score", "error_rates"], threshold=score[0])
        found = stream.update(truth, score).update(truth, score).compute()
        assert found["roc_auc_score"].item() == AUC  # which also waits for the stream
        assert set(streams) == {torch.cuda.current_stream().cuda_stream} != {0}
    assert len(streams) >= 6
    assert not cupys_pool.called
    backend.assert_close(backend.to_numpy(curve), xm.det_curve(TRUTH, SCORE))
    expected = xm.error_rates(TRUTH, SCORE, threshold=SCORE[0])
    backend.assert_close(backend.to_numpy(found["error_rates"]), expected)


def test_a_held_batch_is_a_tensor_and_a_copy(tensors):
    import torch

    from xpmetrics._backend import arrays_in

    stream = xm.Accumulator(["roc_auc_score", "cllr"])
    for _ in range(3):  # the third is a replay
        stream = stream.update(*tensors)
    tensors[1].zero_()
    (kept,) = stream._streams
    assert {type(x) for x in arrays_in((kept.state, kept.held))} == {torch.Tensor}
    assert stream.compute()["roc_auc_score"].item() == AUC


def test_a_tensor_that_is_negated_by_a_flag(tensors):
    import torch

    score = tensors[1]
    assert xm.max_error(-score, torch.complex(score, score).conj().imag) == 0


@pytest.mark.parametrize("failing", ["the probe", "an allocation", "DLPack"])
def test_one_failure_costs_one_call_the_fast_route(tensors, failing):
    import torch

    from xpmetrics._backend.torch import route

    route._probe_cupy.cache_clear()
    name, error = {
        "the probe": ("cupy.zeros", MemoryError),
        "an allocation": ("torch.empty", torch.cuda.OutOfMemoryError),
        "DLPack": ("torch.from_dlpack", BufferError),
    }[failing]
    with mock.patch(name, side_effect=error) as failed:
        auc_is_fused(tensors)
    assert failed.call_count == 1
    assert auc_is_fused(tensors)


def test_an_old_cupy_is_left_aside(tensors):
    from xpmetrics._backend.torch import route

    route._probe_cupy.cache_clear()
    with mock.patch("cupy.__version__", "14.0.1"):
        assert not auc_is_fused(tensors)
