"""Eager arrays on a device without float64. The devices are mocks: no test has had a real one."""

from unittest import mock

import numpy as np
import pytest

import xpmetrics as xm

RNG = np.random.default_rng(0)
TRUTH, SCORE = RNG.integers(2, size=40).astype(np.int32), RNG.random(40).astype(np.float32)
GROUP = np.arange(40, dtype=np.int32) % 4


def streamed(truth, score, group):
    stream = xm.Accumulator(["log_loss", "auc"]).update(truth, score).update(truth, score)
    return stream.merge(stream).compute()["auc"]


CALLS = {
    "loss": lambda truth, score, group: xm.log_loss(truth, score),
    "curve": lambda truth, score, group: xm.roc_curve(truth, score).tpr,
    "counts": lambda truth, score, group: xm.confusion_matrix(truth, group),
    "groups": lambda truth, score, group: xm.by_group("auc", truth, score, groups=group).values,
    "interval": lambda truth, score, group: xm.bootstrap("auc", truth, score, rng=0).low,
    "fit": lambda truth, score, group: xm.fit_isotonic(truth, score)(score),
    "map": lambda truth, score, group: xm.fit_llr(truth, score)(score),
    "pairs": lambda truth, score, group: xm.evaluate_pairs("auc", group[:20], score.reshape(20, 2)),
    "stream": streamed,
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture
def on_apple():
    """A function that moves an array to a mock of MPS, which computes nothing itself."""
    torch = pytest.importorskip("torch")

    class OnApple(torch.Tensor):
        device, is_cpu = torch.device("mps"), False

        def cpu(self):
            return self.as_subclass(torch.Tensor)

        def numpy(self, force=False):
            assert force
            return self.cpu().numpy(force=True)

    class Moves(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            if function is torch.Tensor.to and arguments[1:] == (OnApple.device,):
                assert arguments[0].dtype != torch.float64
                return arguments[0].as_subclass(OnApple)
            if (keywords := keywords or {}).get("device") == OnApple.device:
                return function(*arguments, **keywords | {"device": "cpu"}).as_subclass(OnApple)
            found = function(*arguments, **keywords)
            assert not (isinstance(found, OnApple) and found.dtype == torch.float64)
            return found

    with Moves():
        yield lambda x: torch.as_tensor(x).to(OnApple.device)


@each_call
def test_tensors_are_computed_on_the_host_and_come_back(on_apple, call):
    pytest.importorskip("torch")
    found = call(*map(on_apple, (TRUTH, SCORE, GROUP)))
    assert found.device.type == "mps"
    np.testing.assert_allclose(found.cpu(), call(TRUTH, SCORE, GROUP), rtol=1e-5, atol=1e-7)


def test_a_gradient_passes_through_the_host(on_apple):
    torch = pytest.importorskip("torch")
    score = torch.tensor(SCORE, requires_grad=True)
    xm.mean_squared_error(TRUTH, on_apple(score)).cpu().backward()
    np.testing.assert_allclose(score.grad, (SCORE - TRUTH) / 20, rtol=1e-6)


def test_a_stream_of_tensors_keeps_its_counts_whole(on_apple):
    torch = pytest.importorskip("torch")
    stream, one = xm.Accumulator("confusion_matrix", labels=[0, 1]), on_apple(torch.tensor([1]))
    for weight in (2**24, 1, 2):
        stream = stream.update(one, one, [weight])
    assert stream.compute().cpu()[1, 1] == 2**24 + 3
    assert stream.load_state_dict(stream.state_dict()).compute()[1, 1] == 2**24 + 3


@each_call
@pytest.mark.parametrize("x64", [False, True])
def test_jax_arrays_are_computed_on_the_host_and_come_back(call, x64):
    jax = pytest.importorskip("jax")
    device = jax.devices()[-1]
    with (
        jax.enable_x64(x64),
        mock.patch("xpmetrics._backend.jax.sharding.platform_of", return_value="tpu"),
    ):
        found = call(*jax.device_put((TRUTH, SCORE, GROUP), device))
    assert found.devices() == {device}
    assert found.dtype != np.float64
    np.testing.assert_allclose(found, call(TRUTH, SCORE, GROUP), rtol=1e-5, atol=1e-7)
