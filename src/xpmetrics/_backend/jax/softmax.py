"""`Backend.softmax_of_labels` of long rows, arranged so that a gradient costs little more.

A traced call runs twice: exactly, and in the caller's types for the derivative. XLA merges the
steps of the two that are alike, but each has its own integers for the labels. So no sum over all
the logits depends on the labels on a CPU: a row is summed in stretches, and only the stretch that
holds the own column is summed again without it.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from xpmetrics._backend.portable import Backend
from xpmetrics._backend.standard import NativeArray

STRETCH = 128


def of_labels(
    ops: Backend, logits: NativeArray, labels: NativeArray
) -> tuple[NativeArray, NativeArray]:
    """`Backend.softmax_of_labels`, for logits `(..., classes)` and labels `(...)`.

    Both results are relative to the top logit, which cancels in a loss. So if that is a rival's, it
    is taken as a constant, and only a loss made of both results has the right derivatives.
    """
    top: NativeArray = jnp.max(lax.stop_gradient(logits), axis=-1, keepdims=True)
    top = ops.working_float(top)
    shift = ops.softmax_shift(top)
    rivals: NativeArray = _sum_of_rivals(ops, lax.stop_gradient(logits), shift, labels[..., None])
    if ops.runner.differentiates:
        rivals = _with_derivative(rivals, logits, shift, labels[..., None])
    rivals = ops.widen(rivals)
    top = ops.widen(top)
    own: NativeArray = ops.widen(ops.take(logits, labels[..., None]))
    if ops.runner.differentiates:
        # In a confident row, the own logit's small slope would be the difference of two near 1. As
        # the top logit, it gets that slope from the rivals' sum instead.
        is_top = own == top
        top, own = jnp.where(is_top, own, top), jnp.where(is_top, 0.0, own - top)
    else:
        own = ops.subtract_logits(own, top)
    # exp(logit - top) = exp(logit - shift) * exp(-(top - shift))
    gap: NativeArray = ops.subtract_logits(top, ops.widen(shift))
    return own[..., 0], rivals * jnp.exp(-gap)[..., 0]


@jax.custom_jvp
def _powers(logits: NativeArray, shift: NativeArray) -> NativeArray:
    """Return exp(logits - shift) in the type of `shift`. An infinite shift may give NaN.

    With a guard against that, XLA on a CPU would store all the powers before it sums them.
    """
    return jnp.exp(logits.astype(shift.dtype) - shift)


@_powers.defjvp
def _derivative_of_powers(
    at: tuple[NativeArray, ...], along: tuple[NativeArray, ...]
) -> tuple[NativeArray, NativeArray]:
    """The shift is a constant. Where it is infinite there is no slope, so NaN goes no further."""
    powers, shift = _powers(*at), at[1]
    return powers, jnp.where(jnp.isinf(shift), 0.0, powers) * along[0].astype(shift.dtype)


def _sum_of_rivals(
    ops: Backend, logits: NativeArray, shift: NativeArray, labels: NativeArray
) -> NativeArray:
    """The sum of exp(logit - shift) outside the column `labels`, which has shape `(..., 1)`."""
    on_cpu, elsewhere = (partial(way, ops) for way in (_summed_in_stretches, _summed_with_a_mask))
    return lax.platform_dependent(logits, shift, labels, cpu=on_cpu, default=elsewhere)


def _summed_with_a_mask(
    ops: Backend, logits: NativeArray, shift: NativeArray, labels: NativeArray
) -> NativeArray:
    """A GPU takes this sum as it reads the logits, but would store the powers for the stretches."""
    is_own = labels == ops.arange(logits.shape[-1])
    shifted: NativeArray = ops.subtract_logits(ops.working_float(logits), shift)
    return jnp.sum(jnp.where(is_own, 0.0, jnp.exp(shifted)), axis=-1)


def _summed_in_stretches(
    ops: Backend, logits: NativeArray, shift: NativeArray, labels: NativeArray
) -> NativeArray:
    classes, window = logits.shape[-1], (*[1] * (logits.ndim - 1), STRETCH)
    padding = [*[(0, 0)] * (logits.ndim - 1), (0, -classes % STRETCH)]
    powers = _powers(logits, shift)
    sums = lax.reduce_window(powers, np.zeros((), powers.dtype), lax.add, window, window, padding)
    own_stretch = labels // STRETCH
    far: NativeArray = jnp.where(ops.arange(sums.shape[-1]) == own_stretch, 0.0, sums)
    columns = own_stretch * STRETCH + ops.arange(STRETCH)
    in_range: NativeArray = jnp.minimum(columns, classes - 1)
    near: NativeArray = _powers(ops.take(logits, in_range), shift)
    near = jnp.where((columns == labels) | (columns >= classes), 0.0, near)
    total: NativeArray = ops.sum(far) + ops.sum(near)
    return _mended_at_infinity(ops, total.astype(powers.dtype), logits, shift, labels)


def _mended_at_infinity(
    ops: Backend, total: NativeArray, logits: NativeArray, shift: NativeArray, labels: NativeArray
) -> NativeArray:
    """Where the top logit is infinite, `total` must be the number of rivals that equal it."""
    is_finite: NativeArray = ~jnp.isinf(shift[..., 0])
    if ops.runner.differentiates:  # no slope passes through such a total, so any number will do
        return jnp.where(is_finite, total, 1.0)

    def mended() -> NativeArray:
        is_rival = labels != ops.arange(logits.shape[-1])
        is_equal_rival = is_rival & (ops.working_float(logits) == shift)
        count: NativeArray = ops.count(is_equal_rival)
        return jnp.where(is_finite, total, count.astype(total.dtype))

    return ops.runner.quick_or_sure(lambda: total, lambda _: is_finite, mended)


@jax.custom_jvp
def _with_derivative(
    total: NativeArray, logits: NativeArray, shift: NativeArray, labels: NativeArray
) -> NativeArray:
    """The `total` of `_sum_of_rivals`, with its derivative in the logits.

    It takes no backend, as JAX keeps this rule beyond the trace, and a backend holds a tracer.
    """
    return total


@_with_derivative.defjvp
def _derivative(
    at: tuple[NativeArray, ...], along: tuple[NativeArray, ...]
) -> tuple[NativeArray, NativeArray]:
    """Return the sum and its tangent: the sum of each rival's power times its logit's tangent.

    That takes one pass, with no stretches. The shift is a constant.
    """
    _, logits, shift, labels = at
    columns = lax.broadcasted_iota(labels.dtype, logits.shape, logits.ndim - 1)
    # Under an infinite shift, each power is a constant 0 or 1.
    has_no_slope = (labels == columns) | jnp.isinf(shift)
    slopes = jnp.where(has_no_slope, 0.0, _powers(logits, shift)) * along[1].astype(shift.dtype)
    return _with_derivative(*at), jnp.sum(slopes, axis=-1)
