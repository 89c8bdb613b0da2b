"""Whether a call on tensors runs with NumPy, with CuPy, or with PyTorch's own operations."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import Any

import array_api_compat.torch
import numpy as np
import torch

from xpmetrics._backend.portable import NO_FLOAT64, Backend
from xpmetrics._backend.runner import Runner
from xpmetrics._backend.select import is_out_of_memory, select_backend
from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.torch import softmax
from xpmetrics._backend.torch.on_cpu import NUMPY_FOR_TENSORS
from xpmetrics._backend.tree import map_arrays

_CUPY_LIMIT = 2**31 - 1
_WITHOUT_FLOAT64 = ("mps", "xla")  # Apple's GPUs, and TPUs


class _TorchRunner(Runner):
    """It runs work with PyTorch's operations, and explains a failure under `torch.func.vmap`."""

    ops: "PortableTorch"

    def run(
        self,
        work: Callable[..., Any],
        inputs: Sequence[Any] = (),
        differentiable: bool = False,
        calls_user: bool = False,
        recipe: Any = None,
    ) -> Any:
        if self.ops.device.type in _WITHOUT_FLOAT64:
            raise TypeError(NO_FLOAT64.format("call it outside torch.func and any trace"))
        try:
            return super().run(work, inputs)
        except RuntimeError as error:
            # Work that reads no value, such as a loss or a fitted map, does run under `vmap`.
            is_full = isinstance(error, torch.cuda.OutOfMemoryError)
            if is_full or not any(map(_is_mapped, self.ops.tensors)):
                raise
            raise TypeError(
                "a metric checks its input's values, which torch.func.vmap does not allow: call it "
                "once on the whole batch, with axis= for the axis of the rows, such as axis=1"
            ) from error


def _is_mapped(x: NativeArray) -> bool:
    """Whether `torch.func.vmap` maps over the tensor, perhaps beneath other transforms."""
    functorch = torch._C._functorch
    while functorch.is_functorch_wrapped_tensor(x):
        if functorch.is_batchedtensor(x):
            return True
        x = functorch.get_unwrapped(x)
    return False


class PortableTorch(Backend):
    """The portable primitives, which autograd and `torch.func.grad` can follow."""

    runner_type = _TorchRunner

    def __init__(self, tensors: list[NativeArray]) -> None:
        super().__init__(array_api_compat.torch, tensors[0].device)
        self.tensors = tensors

    def asarray(self, value: Any) -> NativeArray:
        x: NativeArray = super().asarray(value)
        if x.dtype not in (torch.uint16, torch.uint32, torch.uint64):
            return x
        signed = x.to(torch.int64)  # PyTorch can hardly compute with those types
        return x if x.dtype == torch.uint64 and (signed < 0).any() else signed

    def products(self, a: NativeArray, b: NativeArray) -> NativeArray:
        # In float64, which neither autocast nor a setting for TF32 rounds.
        return (a.double() @ b.double().mT).to(a.dtype)

    def to_host(self, x: NativeArray) -> NativeArray:
        return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)


class _BorrowingRunner(_TorchRunner):
    """It lends the tensors' memory to NumPy or CuPy if PyTorch need not see the operations."""

    @property
    def reads_without_waiting(self) -> bool:
        return bool(self.ops.tensors[0].is_cpu) and not _is_recording()

    def run(
        self,
        work: Callable[..., Any],
        inputs: Sequence[Any] = (),
        differentiable: bool = False,
        calls_user: bool = False,
        recipe: Any = None,
    ) -> Any:
        if torch.compiler.is_dynamo_compiling():
            # A metric reads values, so `torch.compile` could only cut it into many small graphs.
            eagerly = torch.compiler.disable(self.run)
            return eagerly(work, inputs, differentiable, calls_user, recipe)
        tensors, device = self.ops.tensors, self.ops.device
        if _is_recording():
            return super().run(work, inputs)
        is_cpu = tensors[0].is_cpu
        if not is_cpu and device.type in _WITHOUT_FLOAT64:
            return _run_on_host(tensors, work, inputs, calls_user)
        if not calls_user and all(map(_is_plain_memory, tensors)):
            if is_cpu:
                return NUMPY_FOR_TENSORS.run_on_tensors(work, *inputs)
            if _suit_cupy(tensors):
                from xpmetrics._backend.torch.on_gpu import run_on_gpu

                # A kernel may find no room to load in, and DLPack passes no managed memory.
                with suppress(MemoryError, BufferError):
                    return run_on_gpu(device, work, inputs, recipe)
        return super().run(work, inputs)


def _run_on_host(
    tensors: list[NativeArray], work: Callable[..., Any], inputs: Any, calls_user: bool
) -> Any:
    """For a device without float64: run on copies of the tensors, and send the result back.

    This is a copy to the host, but the only other choice is to refuse. Autograd follows both moves.
    An accumulator's sums stay on the host, as they do for any CPU tensors that NumPy can read.
    """
    copies = {id(x): (x.cpu() if _numpy_has(x.dtype) else x.cpu().float()) for x in tensors}
    moved = [copies.get(id(x), x) for x in inputs]
    result = Torch(list(copies.values())).runner.run(work, moved, calls_user=calls_user)
    return map_arrays(lambda x: placed_on(tensors[0].device, x), result)


def placed_on(device: Any, x: NativeArray) -> NativeArray:
    """Return the tensor on the device, in float32 if that has nothing wider."""
    must_narrow = x.dtype == torch.float64 and device.type in _WITHOUT_FLOAT64
    return (x.float() if must_narrow else x).to(device)


class Torch(PortableTorch):
    runner_type = _BorrowingRunner

    def is_number(self, x: NativeArray) -> NativeArray:
        top = torch.amax(x.detach(), dim=-1, keepdim=True)  # it is NaN if any of the row is
        return top == top

    def softmax_of_labels(
        self, logits: NativeArray, labels: NativeArray
    ) -> tuple[NativeArray, NativeArray]:
        is_matrix = logits.ndim == 2 and len(logits) > 0 and logits.is_floating_point()
        suits = is_matrix and logits.is_cpu and not _is_recording() and _is_dense(logits)
        found = softmax.of_labels(logits, labels) if suits else None
        return found or super().softmax_of_labels(logits, labels)


def _suit_cupy(tensors: list[NativeArray]) -> bool:
    """Whether CuPy can take over: it works, the tensors fit it, and no CUDA graph is captured."""
    return bool(
        tensors[0].is_cuda
        and all(x.numel() <= _CUPY_LIMIT for x in tensors)
        and not torch.cuda.is_current_stream_capturing()
        and _cupy_works()
    )


def _is_recording() -> bool:
    """Whether `torch.export`, `torch.jit.trace` or `torch.func` must see every operation."""
    return bool(
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
    )


def _is_plain_memory(x: NativeArray) -> bool:
    """Whether nothing is lost if the tensor is seen as just its values."""
    return _is_dense(x) and not (x.requires_grad and torch.is_grad_enabled())


def _is_dense(x: NativeArray) -> bool:
    """Whether it is an ordinary tensor in a type of NumPy's, with no forward-mode tangent."""
    return bool(
        type(x) in (torch.Tensor, torch.nn.Parameter)
        and x.layout == torch.strided
        and not (x.is_nested or x.is_quantized)
        and _numpy_has(x.dtype)
        and torch.autograd.forward_ad.unpack_dual(x).tangent is None
    )


@cache
def _numpy_has(dtype: Any) -> bool:
    if dtype == torch.bfloat16:
        return find_spec("ml_dtypes") is not None
    return not dtype.is_complex and not (dtype.is_floating_point and dtype.itemsize < 2)


def _cupy_works() -> bool:
    try:
        return _probe_cupy()
    except MemoryError:
        return False  # for this call only


@cache
def _probe_cupy() -> bool:
    """Whether a recent enough CuPy works. The answer is cached.

    If the GPU is too full to tell, it raises `MemoryError`, and so no answer is kept.
    """
    try:
        version = select_backend("cupy").__version__
    except RuntimeError as error:
        if is_out_of_memory(error.__cause__):
            raise MemoryError from error
        return False
    # Before 14.1, a sort that runs out of memory gives wrong values, not an error.
    return bool(np.lib.NumpyVersion(version) >= "14.1.0")
