"""The passes of a softmax over a matrix of logits on the CPU, a block of rows at a time.

They take powers of 2, since `torch.exp` goes to MKL, which is three times as slow as `torch.exp2`
on an AMD processor. To change the base rounds each exponent by a share of its size. So each row is
first shifted to bring the exponents that matter near 0: see `_shift_for`.

What has a value for each row is worked out in NumPy. The passes leave the caches cold, and a call
of PyTorch then takes several times as long to start as one of NumPy.
"""

import math
from typing import NamedTuple

import numpy as np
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
    """For a tensor of float logits `(rows, classes)`. None if a top one is not finite.

    The labels `(rows,)` and the results are NumPy's arrays. Without `keep_powers`, the blocks share
    one buffer, so no temporary is as large as the logits.
    """
    count, classes = logits.shape
    step = min(count, max(1, _AT_A_TIME // classes))
    working_type = torch.promote_types(logits.dtype, torch.float32)
    powers = logits.new_empty((count if keep_powers else step, classes), dtype=working_type)
    own, top_rival, shift, total = np.empty((4, count))
    for rows in blocks_of(count, step):
        block = powers[rows] if keep_powers else powers[: rows.stop - rows.start]
        cells = block.copy_(logits[rows]).numpy()
        own_cells = np.arange(len(cells)), labels[rows]
        own[rows] = cells[own_cells]
        cells[own_cells] = -math.inf
        tops = block.amax(dim=1).numpy()
        shifts = _shift_for(tops)  # in the working type, so that the block is not widened
        top_rival[rows], shift[rows] = tops, shifts
        block.sub_(torch.from_numpy(shifts[:, None])).mul_(math.log2(math.e)).exp2_()
        total[rows] = _sum_of_each_row(block)
    top = np.maximum(own, top_rival)
    if not np.isfinite(top).all():
        return None
    unshift = np.exp(shift - top)
    return SoftmaxSums(own - top, total * unshift, powers.numpy() if keep_powers else None, unshift)


def _shift_for(top_rival: NativeArray) -> NativeArray:
    """A whole number that leaves the top rival between 3 and 4, however far the own logit leads.

    The rivals that make up the sum lie up to ln(classes) below the top one, which is about 11 for a
    large vocabulary. This keeps them within 8 of 0, and the top one under 4, as float32 rounds
    twice as coarsely from each power of 2 on. A row with no finite rival gets a finite shift too,
    so that its sum is 0 and not NaN.
    """
    return np.floor(np.maximum(top_rival, np.finfo(top_rival.dtype).min)) - _TOP_RIVAL_AT


def _sum_of_each_row(powers: NativeArray) -> NativeArray:
    """In float64. Over a whole row in float32, the roundings of equal powers would add up."""
    classes = powers.shape[1]
    stretch = min(_STRETCH, classes)
    sums = powers.unfold(1, stretch, stretch).sum(dim=2).numpy()
    rest = powers[:, classes - classes % stretch :].sum(dim=1).numpy()
    return sums.sum(axis=1, dtype=np.float64) + rest
