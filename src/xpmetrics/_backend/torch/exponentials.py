"""The passes of a softmax over a matrix of logits on the CPU, a block of rows at a time.

They take powers of 2, since `torch.exp` goes to MKL, which is three times as slow as `torch.exp2`
on an AMD processor. To change the base rounds each exponent by a share of its size. So each row is
first shifted to bring the exponents that matter near 0: see `_shift_for`.
"""

import math
from typing import NamedTuple

import torch

from xpmetrics._backend.runner import blocks_of
from xpmetrics._backend.standard import NativeArray

_AT_A_TIME = 1 << 21  # logits: they stay in cache, and each pass is still worth PyTorch's threads
_TOP_RIVAL_AT = 3
_STRETCH = 128  # the columns that are summed in their own type


class SoftmaxSums(NamedTuple):
    """The first two fields are the results of `Backend.softmax_of_labels`."""

    own: NativeArray  # (rows,), the own logit less the top one
    rivals: NativeArray  # (rows,), the sum of exp(logit - top) over the other columns
    powers: NativeArray | None  # (rows, classes), exp(logit - shift), with 0 in the own column
    unshift: NativeArray  # (rows,), exp(shift - top)


def softmax_sums(
    logits: NativeArray, labels: NativeArray, keep_powers: bool = False
) -> SoftmaxSums | None:
    """For float logits `(rows, classes)` and labels `(rows,)`. None if a top one is not finite.

    Without `keep_powers`, the blocks share one buffer, so no temporary is as large as the logits.
    """
    (count, classes), labels, parts = logits.shape, labels[:, None], []
    step = min(count, max(1, _AT_A_TIME // classes))
    working_type = torch.promote_types(logits.dtype, torch.float32)
    powers = logits.new_empty((count if keep_powers else step, classes), dtype=working_type)
    for rows in blocks_of(count, step):
        block = powers[rows] if keep_powers else powers[: rows.stop - rows.start]
        block.copy_(logits[rows]).scatter_(1, labels[rows], -math.inf)
        top_rival = block.amax(dim=1, keepdim=True)
        shift = _shift_for(top_rival)
        block.sub_(shift).mul_(math.log2(math.e)).exp2_()
        parts.append(torch.cat([top_rival, shift, *_sums_of_stretches(block)], dim=1))
    # Each call on a small tensor is slow beside these passes, so the rest takes all rows at once.
    found = torch.cat(parts).double()
    top_rival, shift, total = found[:, 0], found[:, 1], found[:, 2:].sum(dim=1)
    own = logits.gather(1, labels)[:, 0].double()
    top = torch.maximum(own, top_rival)
    if not math.isfinite(top.sum()):
        return None
    unshift = (shift - top).exp_()
    return SoftmaxSums(own - top, total * unshift, powers if keep_powers else None, unshift)


def _shift_for(top_rival: NativeArray) -> NativeArray:
    """A whole number that leaves the top rival between 3 and 4, however far the own logit leads.

    The rivals that make up the sum lie up to ln(classes) below the top one, which is about 11 for a
    large vocabulary. This keeps them within 8 of 0, and the top one under 4, as float32 rounds
    twice as coarsely from each power of 2 on. A row with no finite rival gets a finite shift too,
    so that its sum is 0 and not NaN.
    """
    return top_rival.nan_to_num().floor_().sub_(_TOP_RIVAL_AT)


def _sums_of_stretches(powers: NativeArray) -> tuple[NativeArray, NativeArray]:
    """Sum each stretch of columns, and the rest: `(rows, stretches)` and `(rows, 1)`.

    Over a whole row in float32, the roundings of equal powers would add up.
    """
    classes = powers.shape[1]
    stretch = min(_STRETCH, classes)
    rest = powers[:, classes - classes % stretch :]
    return powers.unfold(1, stretch, stretch).sum(dim=2), rest.sum(dim=1, keepdim=True)
