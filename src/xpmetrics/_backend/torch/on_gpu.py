"""CuPy's backend with CUDA tensors going in and out, by DLPack and on PyTorch's stream."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import cupy
import torch

from xpmetrics._backend.cupy.fused import FusedCuPy
from xpmetrics._backend.cupy.route import CuPy
from xpmetrics._backend.torch.on_cpu import TakesTensors, with_rising_strides
from xpmetrics._backend.tree import Array

_IDLE_BYTES = 1 << 28  # that CuPy's pool may keep after a call; PyTorch cannot use them


class _TakesCudaTensors(TakesTensors):
    def from_tensor(self, x: Array) -> Array:
        return cupy.from_dlpack(x.detach().resolve_neg()) if x.is_cuda else super().from_tensor(x)

    def to_tensor(self, x: Array) -> Array:
        return torch.from_dlpack(with_rising_strides(x))


class _FusedForTensors(_TakesCudaTensors, FusedCuPy):
    pass


class _CuPyForTensors(_TakesCudaTensors, CuPy):
    fused = _FusedForTensors


def run_on_gpu(device: Any, work: Callable[..., Any], *inputs: Any) -> Any:
    """It raises `MemoryError` if CuPy's pool cannot grow."""
    ops, handle = (
        _CuPyForTensors(cupy.cuda.Device(device.index)),
        torch.cuda.current_stream(device).cuda_stream,
    )
    # Older versions of PyTorch lack this method of the stream protocol.
    stream = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    with ops.device, cupy.cuda.Stream.from_external(stream):
        return ops.hand_out(ops.runner.run_task(work, *inputs))


def release_memory(device: Any, everything: bool) -> None:
    with cupy.cuda.Device(device.index):
        pool = cupy.get_default_memory_pool()
        if everything or pool.free_bytes() > _IDLE_BYTES:
            pool.free_all_blocks()
