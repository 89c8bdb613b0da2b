"""The emulator notices the faults that the other tests count on it to notice."""

import os
import subprocess
import sys

import numpy as np
import pytest

import cupy_emulator

pytestmark = [pytest.mark.core, pytest.mark.only("emulated"), pytest.mark.never("unfused")]


def run_warp(body, values):
    """`body` sees the array `x`, and its lane as `i`."""
    cupy_emulator.install()
    import cupy

    x = cupy.asarray(values)
    kind = "float" if x.dtype == np.float32 else "int"
    source = f'extern "C" __global__ void trial({kind}* x) {{ int i = threadIdx.x; {body}; }}'
    cupy.RawKernel(source, "trial")((1,), (32,), (x,))
    return x.get()


def complaint_about(body):
    code = f"from {__name__} import *; run_warp({body!r}, np.zeros(32, np.int32))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode
    return done.stderr


@pytest.fixture(autouse=True)
def _not_for_nvrtc(monkeypatch):
    monkeypatch.delenv("EMULATOR_SOURCES", raising=False)


def test_lanes_exchange_values(backend):
    body = "x[i] = __shfl_sync(~0u, x[i], 31 - i) + __popc(__ballot_sync(~0u, i < 5))"
    assert run_warp(body, np.arange(32, dtype=np.int32)).tolist() == list(range(36, 4, -1))


def test_float32_denormals_are_moved_whole_and_computed_with_as_zero(backend):
    tiny = np.full(32, 1e-40, np.float32)
    assert run_warp("x[i] = x[31 - i]", tiny).all()
    assert not run_warp("x[i] = (double)x[i] * 1e30", tiny).any()


def test_traffic_is_the_sectors_that_are_touched(backend):
    with cupy_emulator.metering(traffic=True) as meter:
        run_warp("x[i] = x[100 + 16 * (i % 3)]", np.zeros(1000, np.int32))
    assert meter.bytes == 4 * 32 + 3 * 32


def test_a_warp_that_parts_at_a_shared_step_is_a_fault(backend):
    assert "some lanes wait" in complaint_about("if (i) __ballot_sync(~0u, true)")


@pytest.mark.skipif(not os.environ.get("EMULATOR_SANITIZE"), reason="it is for the sanitized run")
@pytest.mark.parametrize(
    ("body", "fault"),
    [("x[i + 1] = 0", "heap-buffer-overflow"), ("x[i] = i + 2147483647", "integer overflow")],
    ids=["bounds", "overflow"],
)
def test_the_sanitizers_are_awake(backend, body, fault):
    assert fault in complaint_about(body)
