"""`Backend.softmax_of_labels` of CPU tensors as one step of autograd, with its own gradient.

Autograd would keep, and go back through, several tensors as large as the logits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from xpmetrics._backend.numpy import HOST, softmax
from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.torch.on_cpu import NUMPY_FOR_TENSORS

PortableSoftmax = Callable[[NativeArray, NativeArray], tuple[NativeArray, NativeArray]]


def of_labels(
    logits: NativeArray, labels: NativeArray, portable: PortableSoftmax
) -> tuple[NativeArray, NativeArray]:
    """`Backend.softmax_of_labels` for a float32 or float64 matrix, computed through NumPy.

    `portable` is the same primitive in PyTorch's operations. It serves if a top logit is not
    finite, for second derivatives, and for a vectorised Jacobian.
    """
    values, columns = logits.numpy(force=True), labels.numpy(force=True)
    with HOST.runner.context():
        leaders = values.argmax(axis=1)
        top = values[np.arange(len(values)), leaders]
        own, rivals = NUMPY_FOR_TENSORS.softmax_of_labels(values, columns)
    if not np.isfinite(top).all():
        return portable(logits, labels)
    # A view, as `backward` may differentiate up to it, which must not run the caller's hooks.
    found: tuple[NativeArray, NativeArray] = _WithGradient.apply(
        logits.view_as(logits), labels, portable, (leaders, top, own, rivals)
    )
    return found


class _WithGradient(torch.autograd.Function):  # type: ignore[misc]
    """A step of autograd whose results were computed beforehand, and which gives their gradient."""

    @staticmethod
    def forward(
        ctx: Any,
        logits: NativeArray,
        labels: NativeArray,
        portable: PortableSoftmax,
        found: tuple[NativeArray, ...],
    ) -> tuple[NativeArray, NativeArray]:
        ctx.save_for_backward(logits, labels)
        ctx.portable = portable
        ctx.leaders, ctx.top, own, ctx.rivals = found
        return torch.from_numpy(own), torch.from_numpy(ctx.rivals.copy())

    @staticmethod
    def backward(
        ctx: Any, of_own: NativeArray, of_rivals: NativeArray
    ) -> tuple[NativeArray, None, None, None]:
        logits, labels = ctx.saved_tensors
        is_recorded = torch.is_grad_enabled()  # for a second derivative
        if is_recorded or not (_is_only_values(of_own) and _is_only_values(of_rivals)):
            with torch.enable_grad():
                results = ctx.portable(logits, labels)
            slopes = of_own, of_rivals
            gradient = torch.autograd.grad(results, logits, slopes, create_graph=is_recorded)[0]
            return gradient, None, None, None
        gradient = torch.empty(logits.shape, dtype=logits.dtype, device=logits.device)
        values, out, of_own, of_rivals = (
            x.numpy(force=True) for x in (logits, gradient, of_own, of_rivals)
        )

        with HOST.runner.context():
            kernels = NUMPY_FOR_TENSORS.row_kernels(values)
            softmax.scaled_softmax(HOST, kernels, values, ctx.top, of_rivals, out)
            # Both results are relative to the top logit, so that gets a share of their slopes.
            # Where that is the own logit, `of_own` cancels: leaving it out keeps the small rest.
            rows, columns = np.arange(len(values)), labels.numpy(force=True)
            of_own = np.where(columns == ctx.leaders, 0.0, of_own)
            out[rows, columns] = of_own
            out[rows, ctx.leaders] -= of_own + of_rivals * ctx.rivals
        return gradient, None, None, None


def _is_only_values(x: NativeArray) -> bool:
    """False for slopes that NumPy cannot see whole: a vectorised Jacobian's, or with a tangent."""
    return bool(torch._C._has_storage(x)) and forward_ad.unpack_dual(x).tangent is None
