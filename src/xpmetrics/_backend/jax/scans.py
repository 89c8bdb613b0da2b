"""Running counts and sums that scan only one element for each block of rows.

XLA stores a scan's input and output, and reads both more than once. Here the long scan is over the
blocks alone. The value at a row is a few instructions on its own block, which XLA fuses into
whatever reads it. Flags are packed 32 to a word, with the first in the lowest bit.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from xpmetrics._backend.portable import Backend
from xpmetrics._backend.standard import NativeArray

_WORD = 32
_SUMMED_BLOCK = 16  # XLA adds up a scan of this length directly, and splits a longer one
_ONE, _ALL_BITS = np.uint32(1), np.uint32(2**_WORD - 1)


def flag_counter(ops: Backend, flags: NativeArray) -> Callable[[NativeArray], NativeArray]:
    """See `Backend.flag_counter`."""
    words = _packed(flags)
    in_word = _count_bits(words)
    before_word = lax.cumsum(in_word, words.ndim - 1) - in_word

    def count_before(places: NativeArray) -> NativeArray:
        places = places.astype(jnp.uint32)
        word = places // _WORD
        earlier_bits = (_ONE << (places % _WORD)) - _ONE
        in_own_word = _count_bits(ops.take(words, word) & earlier_bits)
        return ops.widen(ops.take(before_word, word) + in_own_word)

    return count_before


def last_stops(ops: Backend, ends: NativeArray) -> NativeArray:
    """See `Backend.last_stops`. The result is int32, which holds any length that XLA sorts."""
    words = _packed(ends)
    starts = _WORD * lax.broadcasted_iota(jnp.int32, words.shape, words.ndim - 1)
    through_word: NativeArray = lax.cummax(_stop_in(words, starts, 0), words.ndim - 1)
    before_word = ops.prepend(0, through_word[..., :-1])
    bits_so_far = _ALL_BITS >> (_WORD - 1 - lax.iota(jnp.uint32, _WORD))
    stops = _stop_in(words[..., None] & bits_so_far, starts[..., None], before_word[..., None])
    return _from_blocks(stops, ends.shape[-1])


def class_sums(
    ops: Backend, weight: NativeArray, positive: NativeArray, ends: NativeArray
) -> tuple[NativeArray, NativeArray]:
    """See `Backend.class_sums`."""
    # One stored array serves both classes, with the class as its sign. Without the barrier, XLA
    # would gather the weights into sorted order twice, and store them once for each class.
    signed = jnp.where(positive, weight, -weight)
    signed = lax.optimization_barrier(signed)  # type: ignore[no-untyped-call]
    stops = last_stops(ops, ends)
    tp, fp = (ops.take(_rising_sums(ops, jnp.maximum(x, 0.0)), stops) for x in (signed, -signed))
    return tp, fp


def _rising_sums(ops: Backend, weights: NativeArray) -> NativeArray:
    """The sum of the `weights` before each place, from 0 to the total: `(..., rows + 1)`.

    The weights are not negative, and the sums never step back, as those of a parallel scan can.
    """
    blocks = _in_blocks(ops.prepend(0.0, weights), _SUMMED_BLOCK)
    last_axis = blocks.ndim - 1
    within = lax.cumsum(blocks, last_axis)  # in order, so rounding cannot make it fall
    through: NativeArray = lax.cumsum(within[..., -1], last_axis - 1)
    through = ops.running_max(through)
    before: NativeArray = ops.prepend(0.0, through[..., :-1])
    # Rounding must not carry a block past the sum that the next one starts from.
    sums = jnp.minimum(before[..., None] + within, through[..., None])
    return _from_blocks(sums, weights.shape[-1] + 1)


def _packed(flags: NativeArray) -> NativeArray:
    """Booleans of shape `(..., rows)` as uint32 of shape `(..., rows // 32 + 1)`."""
    bits = _in_blocks(flags, _WORD).astype(jnp.uint32) << lax.iota(jnp.uint32, _WORD)
    return jnp.sum(bits, axis=-1, dtype=jnp.uint32)


def _count_bits(words: NativeArray) -> NativeArray:
    return lax.population_count(words).astype(jnp.int32)


def _stop_in(words: NativeArray, starts: NativeArray, otherwise: NativeArray) -> NativeArray:
    """The place after each word's last flag, given the place of its first bit."""
    length = _WORD - lax.clz(words).astype(jnp.int32)
    return jnp.where(words != 0, starts + length, otherwise)


def _in_blocks(x: NativeArray, length: int) -> NativeArray:
    """`(..., rows)` as `(..., blocks, length)`. Zeros pad it, so the place `rows` exists too."""
    *lead, rows = x.shape
    blocks = rows // length + 1
    padding = [(0, 0, 0)] * len(lead) + [(0, blocks * length - rows, 0)]
    return lax.pad(x, np.zeros((), x.dtype), padding).reshape(*lead, blocks, length)


def _from_blocks(x: NativeArray, rows: int) -> NativeArray:
    *lead, blocks, length = x.shape
    return x.reshape(*lead, blocks * length)[..., :rows]
