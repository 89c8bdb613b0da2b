"""The stand-in for the driver runs PTX as a GPU would, and notices the faults that we count on."""

import numpy as np
import pytest

import cuda_stand_in
from cuda_stand_in.machine import KernelFault

pytestmark = [pytest.mark.core, pytest.mark.only("cupy", "standin"), pytest.mark.never("unfused")]


def run_block(body, values, threads=32):
    """`body` sees the array `x`, and its thread as `i`."""
    import cupy

    x = cupy.asarray(values)
    kind = "float" if x.dtype == np.float32 else "int"
    source = f'extern "C" __global__ void trial({kind}* x) {{ int i = threadIdx.x; {body}; }}'
    cupy.RawKernel(source, "trial")((1,), (threads,), (x,))
    return x.get()


def test_lanes_exchange_values_after_loops_of_unequal_length(backend):
    body = """
        for (int turn = 0; turn < x[i] % 3; turn++) x[32] += 0;
        x[i] = __shfl_sync(~0u, x[i], 31 - i) + __popc(__ballot_sync(~0u, i < 5))
    """
    assert run_block(body, np.arange(33, dtype=np.int32))[:32].tolist() == list(range(36, 4, -1))


def test_warps_meet_at_a_barrier(backend):
    body = "__shared__ int seen[96]; seen[i] = x[i]; __syncthreads(); x[i] = seen[95 - i]"
    assert run_block(body, np.arange(96, dtype=np.int32), 96).tolist() == list(range(96))[::-1]


def test_float32_denormals_are_moved_whole_and_computed_with_as_zero(backend):
    tiny = np.full(32, 1e-40, np.float32)
    assert run_block("x[i] = x[31 - i]", tiny).all()
    assert not run_block("x[i] = (double)x[i] * 1e30", tiny).any()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_floats_round_as_on_the_host(backend, dtype):
    import ml_dtypes

    dtype, rng = getattr(ml_dtypes, dtype, dtype), np.random.default_rng(0)
    values = np.float32(rng.standard_normal(2000) * 2.0 ** rng.integers(-28, 18, 2000))
    with np.errstate(over="ignore"):
        expected = values.astype(dtype)
    found = backend.array(values).astype(dtype)
    np.testing.assert_array_equal(found.get().view(np.uint16), expected.view(np.uint16))
    np.testing.assert_array_equal((-found < 1).get(), -expected < 1)


def test_traffic_is_the_sectors_that_are_touched(backend):
    with cuda_stand_in.metering(traffic=True) as meter:
        run_block("x[i] = x[100 + 16 * (i % 3)]", np.zeros(1000, np.int32))
    assert (meter.bytes, meter.launches, meter.waits) == (4 * 32 + 3 * 32, 1, 1)


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("x[i + 1] = 0", "out of bounds"),
        ("x[i] = x[i - 1]", "out of bounds"),
        ("__shared__ int s[32]; s[i + 1 + x[0]] = i; __syncthreads(); x[i] = s[i]", "of bounds"),
        ("if (i < 4) ((int4*)(x + 1))[i] = ((int4*)x)[7]", "misaligned"),
        ("if (i) x[i] = __ballot_sync(~0u, true)", "some lanes wait"),
    ],
    ids=["write", "read", "shared", "alignment", "parted warp"],
)
def test_a_fault_raises(backend, body, fault):
    with pytest.raises(KernelFault, match=fault):
        run_block(body, np.zeros(32, np.int32))


def test_another_devices_memory_is_out_of_reach(backend):
    import cupy

    x = cupy.zeros(1, np.int32)
    kernel = cupy.RawKernel('extern "C" __global__ void trial(int* x) { *x = 1; }', "trial")
    with cupy.cuda.Device(1), pytest.raises(KernelFault, match="another device"):
        kernel((1,), (1,), (x.data.ptr,))
