"""Reductions with several results, which XLA finds together in one pass."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import lax

from xpmetrics._backend.standard import NativeArray

# A thread keeps a sum for each cell in its registers, and does an addition for each at every row.
_MOST_SUMMED_CELLS = 32
# Fewer rows than this do not queue for long enough to repay the longer program.
_LEAST_SUMMED_ROWS = 1 << 16


def minimum_and_place(x: NativeArray) -> tuple[NativeArray, NativeArray]:
    """The least float along the last axis and its first place, in int32. NaN counts as least.

    `lax.argmin` traces its comparison only when it is lowered, after the 64-bit block has closed,
    and fails on float64. `lax.reduce` traces it at once.
    """

    def lesser(
        a: tuple[NativeArray, NativeArray], b: tuple[NativeArray, NativeArray]
    ) -> tuple[NativeArray, NativeArray]:
        (a_value, a_place), (b_value, b_place) = a, b
        a_is_nan, b_is_nan = a_value != a_value, b_value != b_value
        is_tie = (a_value == b_value) | (a_is_nan & b_is_nan)
        a_wins = lax.select(is_tie, a_place < b_place, a_is_nan | (a_value < b_value))
        return lax.select(a_wins, a_value, b_value), lax.select(a_wins, a_place, b_place)

    axis = x.ndim - 1
    places = lax.broadcasted_iota(jnp.int32, x.shape, axis)
    start = np.array(np.inf, x.dtype), np.int32(x.shape[axis] - 1)
    least, place = lax.reduce((x, places), start, lesser, (axis,))
    return least, place


def add_into_cells(index: NativeArray, amounts: NativeArray, size: int) -> NativeArray:
    """The sum of the 1-D `amounts` for each index in `0..size-1`, in their own type."""
    if not 0 < size <= _MOST_SUMMED_CELLS or index.size < _LEAST_SUMMED_ROWS:
        return scattered(index, amounts, size)
    on_cpu, elsewhere = (partial(way, size=size) for way in (scattered, _summed_side_by_side))
    return lax.platform_dependent(index, amounts, cpu=on_cpu, default=elsewhere)


def scattered(index: NativeArray, amounts: NativeArray, size: int) -> NativeArray:
    """`add_into_cells` for any number of cells, in a form that has derivatives."""
    return jnp.zeros(size, amounts.dtype).at[index].add(amounts)


def _summed_side_by_side(index: NativeArray, amounts: NativeArray, size: int) -> NativeArray:
    """A GPU's threads would queue to add to a few cells, so each keeps sums of its own."""
    # XLA stores the index rather than work it out for each cell, so it is cut to a byte first.
    index, zeros = index.astype(jnp.uint8), jnp.zeros_like(amounts)
    shares = [lax.select(lax.eq(index, np.uint8(cell)), amounts, zeros) for cell in range(size)]
    start = [np.zeros((), amounts.dtype)] * size
    return jnp.stack(lax.reduce(shares, start, lambda a, b: list(map(lax.add, a, b)), (0,)))
