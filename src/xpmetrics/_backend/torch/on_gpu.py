"""CuPy's backend with CUDA tensors going in and out, by DLPack and on PyTorch's stream."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import cupy
import torch

from xpmetrics._backend.cupy.fused import FusedCuPy
from xpmetrics._backend.cupy.route import CuPy
from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.torch.on_cpu import TakesTensors, with_rising_strides
from xpmetrics._backend.tree import map_arrays


class _TakesCudaTensors(TakesTensors):
    def from_tensor(self, x: NativeArray) -> NativeArray:
        return cupy.from_dlpack(x.detach().resolve_neg()) if x.is_cuda else super().from_tensor(x)

    def to_tensor(self, x: NativeArray) -> NativeArray:
        return torch.from_dlpack(with_rising_strides(x))


class _FusedForTensors(_TakesCudaTensors, FusedCuPy):
    def as_cupy_input(self, value: Any) -> Any:
        return self.from_tensor(value) if torch.is_tensor(value) else value

    def from_cupy_results(self, tree: Any) -> Any:
        return map_arrays(self.to_tensor, tree)


class _CuPyForTensors(_TakesCudaTensors, CuPy):
    fused = _FusedForTensors


def run_on_gpu(device: Any, work: Callable[..., Any], inputs: Sequence[Any], recipe: Any) -> Any:
    """`Runner.run` with CuPy, for CUDA tensors. It raises `MemoryError` if the GPU is full."""
    ops = _CuPyForTensors(cupy.cuda.Device(device.index))
    handle = torch.cuda.current_stream(device).cuda_stream
    # Older versions of PyTorch lack this method of the stream protocol.
    stream = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    with (
        ops.device,
        cupy.cuda.Stream.from_external(stream),
        cupy.cuda.using_allocator(partial(_borrow_memory, device, ops.device.id)),
    ):
        return ops.hand_out(ops.runner.run(work, inputs, recipe=recipe))


def _borrow_memory(device: Any, number: int, size: int) -> Any:
    """Allocate `size` bytes for CuPy from PyTorch's pool. They return there with their array.

    A pool of CuPy's own would either hold memory that the model needs, or be emptied after each
    call, at the cost of a `cudaMalloc` and a `cudaFree`.
    """
    if not size:
        return cupy.cuda.MemoryPointer(cupy.cuda.Memory(0), 0)
    try:
        block = torch.empty(size, dtype=torch.uint8, device=device)
    except torch.cuda.OutOfMemoryError as error:
        raise MemoryError(str(error)) from error
    return cupy.cuda.MemoryPointer(
        cupy.cuda.UnownedMemory(block.data_ptr(), size, block, number), 0
    )
