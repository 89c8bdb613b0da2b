"""`Backend.softmax_of_labels` of CPU tensors as one step of autograd, with its own gradient.

Autograd would keep, and go back through, several tensors as large as the logits.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.torch.exponentials import SoftmaxSums, softmax_sums

PortableSoftmax = Callable[[NativeArray, NativeArray], tuple[NativeArray, NativeArray]]

_ROUNDING = 2.0**-49  # of a few steps in float64


def of_labels(
    logits: NativeArray, labels: NativeArray, portable: PortableSoftmax
) -> tuple[NativeArray, NativeArray]:
    """`Backend.softmax_of_labels` for a matrix of floats.

    `portable` is the same primitive in operations that autograd follows. It serves if a top logit
    is not finite, for second derivatives, and for a vectorised Jacobian.
    """
    sums = softmax_sums(logits.detach(), labels, keep_powers=True)
    if sums is None:
        return portable(logits, labels)
    # A view, as `backward` may differentiate up to it, which must not run the caller's hooks.
    found: tuple[NativeArray, NativeArray] = _WithGradient.apply(
        logits.view_as(logits), labels, portable, sums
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
        sums: SoftmaxSums,
    ) -> tuple[NativeArray, NativeArray]:
        ctx.save_for_backward(logits, labels, *sums)
        ctx.portable = portable
        return sums.own, sums.rivals

    @staticmethod
    def backward(
        ctx: Any, of_own: NativeArray, of_rivals: NativeArray
    ) -> tuple[NativeArray, None, None, None]:
        logits, labels, own, rivals, powers, unshift = ctx.saved_tensors
        is_recorded = torch.is_grad_enabled()  # for a second derivative
        if is_recorded or not (_is_only_values(of_own) and _is_only_values(of_rivals)):
            with torch.enable_grad():
                results = ctx.portable(logits, labels)
            slopes = of_own, of_rivals
            gradient = torch.autograd.grad(results, logits, slopes, create_graph=is_recorded)[0]
            return gradient, None, None, None
        gradient = powers * (of_rivals * unshift).to(powers.dtype)[:, None]
        # Both results are relative to the top logit, so that gets a share of their slopes. Where
        # that is the own logit, `of_own` cancels: leaving it out keeps the small rest.
        own_leads, through_rivals = own == 0, of_rivals * rivals
        at_own = torch.where(own_leads, -through_rivals, of_own)
        gradient.scatter_(1, labels[:, None], at_own[:, None].to(gradient.dtype))
        # In a loss, a rival's share cancels but for rounding. That spares the search for it.
        at_rival = torch.where(own_leads, 0.0, -(of_own + through_rivals))
        if (at_rival.abs() > _ROUNDING * of_own.abs()).any():
            leaders = logits.argmax(dim=1, keepdim=True)
            gradient.scatter_add_(1, leaders, at_rival[:, None].to(gradient.dtype))
        return gradient.to(logits.dtype), None, None, None


def _is_only_values(x: NativeArray) -> bool:
    """False for slopes that are more than their values: a vectorised Jacobian's, or dual ones."""
    return bool(torch._C._has_storage(x)) and forward_ad.unpack_dual(x).tangent is None
