"""The small steps that NumPy's primitives share: gathers, masks and running sums."""

import numpy as np

from xpmetrics._backend.numpy.runner import map_in_order
from xpmetrics._backend.runner import blocks_of
from xpmetrics._backend.standard import NativeArray

BLOCK = 1 << 17  # rows whose temporaries stay in cache
_SUM_WIDTH = 1024  # elements in each stretch of a running sum
_SUM_HEIGHT = 512  # NumPy lets other threads run only while it accumulates over 500 rows

# glibc hands free memory back to the system once it is twice the largest array yet freed. Unless
# that is larger than a block's temporaries, each block faults them in again, at twice the time.
np.empty(16 << 20, np.uint8)


def take_unchecked(x: NativeArray, index: NativeArray) -> NativeArray:
    """Return `x[index]` for a vector and positions in range. "wrap" is NumPy's fastest mode."""
    return x.take(index, mode="wrap") if x.flags.c_contiguous else x[index]


def take(x: NativeArray, index: NativeArray) -> NativeArray:
    """`Backend.take`, by a flat gather where it can, as that is faster than `take_along_axis`."""
    if x.ndim == 1:
        return x.take(index) if x.flags.c_contiguous else x[index]
    if index.size == index.shape[-1] and index.ndim <= x.ndim:
        return x.take(index.reshape(-1), axis=-1)
    if not x.flags.c_contiguous:
        return np.take_along_axis(x, index[(None,) * (x.ndim - index.ndim)], axis=-1)
    starts = np.arange(0, x.size, x.shape[-1]).reshape(*x.shape[:-1], 1)
    return x.take(index + starts)


def take_on_threads(x: NativeArray, index: NativeArray) -> NativeArray:
    """Return `x[index]` for long vectors, on threads, as the time goes to waiting for memory."""
    taken = np.empty(index.size, x.dtype)

    def fill(at: slice) -> None:
        taken[at] = take(x, index[at])

    list(map_in_order(fill, blocks_of(index.size, BLOCK)))
    return taken


def sum_where(mask: NativeArray, values: NativeArray) -> NativeArray:
    """`Backend.sum_where`, as dot products of short stretches, which round less than a long one."""
    if not mask.any():
        return np.float64(0)
    even = mask.size // _SUM_HEIGHT * _SUM_HEIGHT
    stretches = np.vecdot(*(x[:even].reshape(_SUM_HEIGHT, -1) for x in (mask, values)))
    return stretches.sum() + values[even:] @ mask[even:]


def masked(keep: NativeArray, values: NativeArray, otherwise: float) -> NativeArray:
    """`Backend.masked` by bit operations: `np.where` mispredicts at each change of the mask."""
    if values.size < BLOCK // 16 or values.dtype.kind not in "iuf" or values.itemsize > 8:
        return np.where(keep, values, otherwise)
    integer = np.dtype(f"i{values.itemsize}")
    fill = values.dtype.type(otherwise).view(integer)
    # Negated, True is all ones and False is 0. So (-keep & (value ^ fill)) ^ fill picks either.
    bits = values.view(integer)
    bits = np.negative(keep.view(np.int8)) & (bits ^ fill if fill else bits)
    if fill:
        bits ^= fill
    return bits.view(values.dtype)


def accumulate_in_place(weights: NativeArray) -> NativeArray:
    """Overwrite a float64 vector with its running sum, and return it.

    Each stretch is summed on its own, and then the total of those before it is added. That rounds
    far less than one long sum, and threads can share the work.
    """
    even = weights.size // _SUM_WIDTH * _SUM_WIDTH if weights.size > 4 * _SUM_WIDTH else 0
    if even:
        grid = weights[:even].reshape(-1, _SUM_WIDTH)
        parts = blocks_of(len(grid), _SUM_HEIGHT)
        list(map_in_order(lambda at: np.add.accumulate(grid[at], 1, out=grid[at]), parts))
        before = np.cumulative_sum(grid[:-1, -1], include_initial=True)[:, None]
        list(map_in_order(lambda at: np.add(grid[at], before[at], out=grid[at]), parts))
    # The remainder starts at the last element that is done, and so carries its total on.
    rest = weights[max(even - 1, 0) :]
    np.add.accumulate(rest, out=rest)
    return weights
