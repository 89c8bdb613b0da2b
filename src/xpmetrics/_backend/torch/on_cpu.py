"""Another library's backend, with tensors going in and out."""

from typing import Any

import numpy as np
import torch

from xpmetrics._backend.numpy import NumPy
from xpmetrics._backend.numpy.arrays import BLOCK
from xpmetrics._backend.portable import Backend
from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.torch.exponentials import softmax_sums
from xpmetrics._backend.tree import map_arrays

_LONG_ROW = 256  # logits; NumPy is as fast on shorter rows


class TakesTensors(Backend):
    """A mixin that makes a backend take and give tensors. List it first among the bases."""

    def from_tensor(self, x: NativeArray) -> NativeArray:
        """Return the tensor as a NumPy array, with no copy if it is on the CPU."""
        if x.dtype != torch.bfloat16:
            return x.numpy(force=True)
        import ml_dtypes

        return x.detach().view(torch.int16).numpy(force=True).view(ml_dtypes.bfloat16)

    def to_tensor(self, x: NativeArray) -> NativeArray:
        x = np.asarray(x)
        if x.dtype.kind == "V":  # bfloat16
            return self.to_tensor(x.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(with_rising_strides(x if x.flags.writeable else x.copy()))

    def owns(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) or super().owns(value)

    def asarray(self, value: Any) -> NativeArray:
        return super().asarray(
            self.from_tensor(value) if isinstance(value, torch.Tensor) else value
        )

    def hand_out(self, tree: Any) -> Any:
        arrays = super().hand_out(tree)
        return map_arrays(lambda x: x if torch.is_tensor(x) else self.to_tensor(x), arrays)


def with_rising_strides(x: NativeArray) -> NativeArray:
    """Return `x`, or a copy if a stride is not positive, as PyTorch has no negative strides."""
    return x if min(x.strides, default=1) > 0 else x.copy()


def _is_tensor_memory(x: NativeArray) -> bool:
    """Whether a tensor can share the array's memory."""
    return bool(x.flags.writeable and min(x.strides) > 0 and x.itemsize <= 8)


class NumPyForTensors(TakesTensors, NumPy):
    """NumPy's backend for CPU tensors. It borrows PyTorch's kernels for large logits."""

    def asarray(self, value: Any) -> NativeArray:
        return value if type(value) is np.ndarray else super().asarray(value)

    def softmax_of_labels(
        self, logits: NativeArray, labels: NativeArray
    ) -> tuple[NativeArray, NativeArray]:
        """PyTorch's passes, on threads of its own, are up to twice as fast over long rows."""
        is_large = logits.ndim == 2 and logits.size >= BLOCK and logits.shape[1] >= _LONG_ROW
        if is_large and self.kind(logits) == "float" and _is_tensor_memory(logits):
            sums = softmax_sums(self.to_tensor(logits), self.as_int(labels))
            if sums is not None:
                return sums.own, sums.rivals
        return super().softmax_of_labels(logits, labels)

    def run_on_tensors(self, work: Any, *inputs: Any) -> Any:
        """Call `work` on the inputs as NumPy arrays, and return its arrays as tensors."""
        arrays = [self.from_tensor(x) if isinstance(x, torch.Tensor) else x for x in inputs]
        return map_arrays(self._own_tensor, self.runner.run_task(work, arrays))

    def _own_tensor(self, x: NativeArray) -> NativeArray:
        """A tensor in NumPy's memory could not be resized, so any but a scalar is copied."""
        if not x.ndim and x.dtype == np.float64:
            return torch.from_numpy(np.array(x))
        tensor = x if isinstance(x, torch.Tensor) else self.to_tensor(x)
        return tensor.clone() if tensor.ndim else tensor


NUMPY_FOR_TENSORS = NumPyForTensors()
