"""`Backend.softmax_of_labels` of CPU tensors as one step of autograd, with its own gradient.

Autograd would keep, and go back through, several tensors as large as the logits.

Both results are relative to the top logit, so that gets a share of their slopes. At a tie, the
share goes to one column, the "leader": the own one if it is at the top, and else the first. A
second derivative goes through both ways of `backward`, so the two must agree on that.
"""

import math
from typing import Any

import torch
from torch.autograd import forward_ad

from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.torch.exponentials import SoftmaxSums, softmax_sums

_ROUNDING = 2.0**-49  # of a few steps in float64


def of_labels(logits: NativeArray, labels: NativeArray) -> tuple[NativeArray, NativeArray] | None:
    """`Backend.softmax_of_labels` for a matrix of floats, or None if a top logit is not finite."""
    sums = softmax_sums(logits.detach(), labels.numpy(), keep_powers=True)
    if sums is None:
        return None
    # Slopes that cancel must meet in at least float32. And `backward` may differentiate up to this
    # tensor, so it is never the caller's own, whose hooks would run twice.
    own_logits = logits.float() if logits.itemsize < 4 else logits.view_as(logits)
    found: tuple[NativeArray, NativeArray] = _WithGradient.apply(own_logits, labels, sums)
    return found


class _WithGradient(torch.autograd.Function):  # type: ignore[misc]
    """A step of autograd whose results were computed beforehand, and which gives their gradient."""

    @staticmethod
    def forward(
        ctx: Any, logits: NativeArray, labels: NativeArray, sums: SoftmaxSums
    ) -> tuple[NativeArray, NativeArray]:
        own, rivals, powers, unshift = map(torch.from_numpy, sums)
        ctx.save_for_backward(logits, labels, own, rivals, powers, unshift)
        return own, rivals

    @staticmethod
    def backward(
        ctx: Any, of_own: NativeArray, of_rivals: NativeArray
    ) -> tuple[NativeArray, None, None]:
        logits, labels, own, rivals, powers, unshift = ctx.saved_tensors
        own_leads = own == 0
        is_recorded = torch.is_grad_enabled()  # for a second derivative
        if is_recorded or not (_is_only_values(of_own) and _is_only_values(of_rivals)):
            with torch.enable_grad():
                results = _step_by_step(logits, labels, own_leads)
            slopes = of_own, of_rivals
            gradient = torch.autograd.grad(results, logits, slopes, create_graph=is_recorded)[0]
            return gradient, None, None
        gradient = powers * (of_rivals * unshift).to(powers.dtype)[:, None]
        # The leader's share is -(of_own + of_rivals * rivals). If the own column leads, `of_own`
        # cancels there, and to leave it out keeps the digits of the small rest.
        through_rivals = of_rivals * rivals
        at_own = torch.where(own_leads, -through_rivals, of_own)
        gradient.scatter_(1, labels[:, None], at_own[:, None].to(gradient.dtype))
        # A loss does not depend on which logit is the top, so there a leading rival's share is 0
        # but for rounding. That spares the search for it.
        at_rival = torch.where(own_leads, 0.0, -(of_own + through_rivals))
        if (at_rival.abs() > _ROUNDING * of_own.abs()).any():
            leaders = logits.argmax(dim=1, keepdim=True)
            gradient.scatter_add_(1, leaders, at_rival[:, None].to(gradient.dtype))
        return gradient, None, None


def _step_by_step(
    logits: NativeArray, labels: NativeArray, own_leads: NativeArray
) -> tuple[NativeArray, NativeArray]:
    """The same two results, `(rows,)` each, by operations that autograd can follow to any order."""
    leaders = torch.where(own_leads, labels, logits.argmax(dim=1))
    below_top = logits - logits.gather(1, leaders[:, None])
    own = torch.where(own_leads, 0.0, below_top.gather(1, labels[:, None])[:, 0])
    rivals = below_top.scatter(1, labels[:, None], -math.inf).exp().sum(dim=1)
    return own.double(), rivals.double()


def _is_only_values(x: NativeArray) -> bool:
    """False for slopes that are more than their values: a vectorised Jacobian's, or dual ones."""
    return bool(torch._C._has_storage(x)) and forward_ad.unpack_dual(x).tangent is None
