"""PyTorch's CPU tensors, made to pass for CUDA tensors in the stand-in's device memory.

That tries our route from PyTorch to the real CuPy. DLPack and PyTorch's CUDA code do not run.
"""

import weakref
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import cupy
import numpy as np
import torch

from cuda_stand_in import libraries, machine

STREAM = 77  # the handle of what PyTorch gives as its current stream

_host_pointer = torch.Tensor.data_ptr


def _device_pointer(tensor):
    """Kernels may use a tensor's memory from now on, for as long as it lives."""
    storage = tensor.untyped_storage()
    if storage.resizable() and storage.nbytes():  # else it is CuPy's memory, or NumPy's
        _allow(storage)
    return _host_pointer(tensor)


def _allow(storage):
    machine.library().allow(storage.data_ptr(), storage.nbytes(), 0)
    weakref.finalize(storage, machine.library().forbid, storage.data_ptr())


def _as_cupy(tensor):
    storage, size = tensor.untyped_storage(), tensor.element_size()
    if not hasattr(storage, "is_of_cupy") and storage.nbytes():
        _allow(storage)
    name = str(tensor.dtype).removeprefix("torch.")
    dtype = __import__("ml_dtypes").bfloat16 if name == "bfloat16" else name
    memory = cupy.cuda.UnownedMemory(storage.data_ptr(), storage.nbytes(), tensor, 0)
    pointer = cupy.cuda.MemoryPointer(memory, size * tensor.storage_offset())
    return cupy.ndarray(tensor.shape, dtype, pointer, [size * step for step in tensor.stride()])


def _as_tensor(array):
    if array.dtype.name == "bfloat16":
        return _as_tensor(array.view(np.int16)).view(torch.bfloat16)
    tensor = torch.from_numpy(libraries.on_host(array))
    tensor.untyped_storage().is_of_cupy = True
    return tensor


@contextmanager
def as_if_on_a_gpu():
    with (
        mock.patch.object(torch.Tensor, "is_cuda", True),
        mock.patch.object(torch.Tensor, "is_cpu", False),
        mock.patch.object(torch.Tensor, "data_ptr", _device_pointer),
        mock.patch("torch.cuda.is_current_stream_capturing", return_value=False),
        mock.patch("torch.cuda.current_stream", return_value=SimpleNamespace(cuda_stream=STREAM)),
        mock.patch("torch.from_dlpack", _as_tensor),
        mock.patch("cupy.from_dlpack", _as_cupy),
    ):
        yield
