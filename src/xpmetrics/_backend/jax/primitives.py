"""The primitives tuned for JAX.

All arithmetic runs with 64-bit types switched on, whatever the caller's setting, and results are
narrowed on the way out. That is what keeps counts exact without x64.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from xpmetrics._backend.jax import reductions, scans, search, softmax
from xpmetrics._backend.jax.runner import JaxBackend, JaxRunner, PortableJaxRunner, SmoothRunner
from xpmetrics._backend.jax.sorting import sort_with
from xpmetrics._backend.jax_registry import register_results
from xpmetrics._backend.portable import Backend, EdgeGrid
from xpmetrics._backend.standard import NativeArray

# On a CPU, XLA adds the numbers of a smaller array one by one, which costs float32 over 1e-6.
_SUMMED_IN_A_TREE = 1 << 14
_BYTE_WINDOW = 128

register_results()


def _first_place_of(
    extreme: Callable[..., NativeArray],
    x: NativeArray,
    /,
    *,
    axis: int | None = None,
    keepdims: bool = False,
) -> NativeArray:
    """Return the index of the first element that equals `extreme`, which is `jnp.min` or `max`.

    JAX's own `argmin` and `argmax` are lowered after the 64-bit block has closed, and fail.
    """
    if axis is None:
        found = _first_place_of(extreme, x.ravel(), axis=0)
        return found.reshape((1,) * x.ndim) if keepdims else found
    places = jnp.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    is_extreme = x == extreme(x, axis, keepdims=True)
    return jnp.min(jnp.where(is_extreme, places, x.shape[axis] - 1), axis, keepdims=keepdims)


_argmin, _argmax = partial(_first_place_of, jnp.min), partial(_first_place_of, jnp.max)


class _UsersNamespace:
    """`jax.numpy`, with an `argmin` and an `argmax` that work inside our 64-bit block."""

    def __getattr__(self, name: str) -> Any:
        return {"argmin": _argmin, "argmax": _argmax}.get(name) or getattr(jnp, name)


class PortableJax(JaxBackend):
    """JAX arrays going in and out, with each primitive left portable that XLA gets right."""

    runner_type = PortableJaxRunner

    def __init__(self, like: NativeArray, traced: bool) -> None:
        super().__init__(jnp, None)
        self.like = like
        # Inside `jit`, an operation on concrete arrays is traced too.
        with jax.transfer_guard("allow"):
            self.traced = traced or isinstance(lax.neg(np.int32(0)), jax.core.Tracer)
        self.result_float = jax.dtypes.canonicalize_dtype(np.float64)
        self.x64 = self.result_float == np.float64

    def smooth(self) -> JaxBackend:
        return _SmoothJax(self.like)

    def export(self, x: NativeArray) -> NativeArray:
        x = jnp.asarray(x)
        if self.x64 or x.dtype not in (jnp.float64, jnp.int64):
            return x
        if x.dtype == jnp.float64:
            return x.astype(jnp.float32)
        fits = x.astype(jnp.int32) == x
        if self.traced:
            return jnp.where(fits, x, -1).astype(jnp.int32)
        return x.astype(jnp.int32) if fits.all() else x

    def owns(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def asarray(self, value: Any) -> NativeArray:
        if self.owns(value):
            return self._as_constant(value)
        # A copy: JAX remembers the type that it gave a host array, across changes of x64.
        value = np.asarray(value)
        return jnp.asarray(value.astype(jax.dtypes.canonicalize_dtype(value.dtype)))

    def _as_constant(self, x: NativeArray) -> NativeArray:
        """An option may be traced too, and no derivative must pass through the 64-bit block."""
        return lax.stop_gradient(x) if isinstance(x, jax.core.Tracer) else x

    def to_host(self, x: NativeArray) -> NativeArray:
        with jax.transfer_guard("allow"):
            return np.asarray(x)

    def bitcast(self, x: NativeArray, dtype: Any) -> NativeArray:
        return lax.bitcast_convert_type(x, dtype)

    def rounded_to_float32(self, x: NativeArray) -> NativeArray:
        return lax.reduce_precision(x, 8, 23)  # XLA may drop a cast that is undone at once

    def divide(self, a: NativeArray, b: Any) -> NativeArray:
        # XLA multiplies by the reciprocal of a constant or broadcast divisor, and 49 * (1 / 49)
        # is below 1. A divisor that depends on `a` is neither.
        return a / jnp.where(a == a, b, a)

    def products(self, a: NativeArray, b: NativeArray) -> NativeArray:
        return jnp.matmul(a, b.mT, precision=lax.Precision.HIGHEST)

    def argmin(self, x: NativeArray) -> NativeArray:
        return _argmin(x, axis=-1)

    @property
    def users_xp(self) -> Any:
        return _UsersNamespace()


class _TunedJax(PortableJax):
    """The tuned primitives that both the exact pass and the pass for derivatives can use."""

    def sum_in_type(self, x: NativeArray) -> NativeArray:
        if x.size < _SUMMED_IN_A_TREE:
            return self.sum(x)
        # Widening comes last, since on a CPU XLA stores the whole array that it is to sum.
        total: NativeArray = jnp.sum(x, axis=-1)
        return self.widen(total)

    def argmin(self, x: NativeArray) -> NativeArray:
        if x.dtype != jnp.int32:
            return super().argmin(x)
        place: NativeArray = lax.argmin(x, x.ndim - 1, jnp.int32)  # one pass, which stores nothing
        return self.as_int(place)

    def softmax_of_labels(
        self, logits: NativeArray, labels: NativeArray
    ) -> tuple[NativeArray, NativeArray]:
        if logits.shape[-1] < 8 * softmax.STRETCH or logits.size < _SUMMED_IN_A_TREE:
            return super().softmax_of_labels(logits, labels)
        return softmax.of_labels(self, logits, labels)

    def count(self, mask: NativeArray) -> NativeArray:
        if mask.ndim > 1 and mask.shape[-1] > _BYTE_WINDOW**2 // 8:
            # On a CPU, XLA stores the array that it sums. So windows are first counted in bytes.
            window = (*[1] * (mask.ndim - 1), _BYTE_WINDOW)
            mask = lax.reduce_window(
                mask.astype(jnp.uint8), np.uint8(0), lax.add, window, window, "SAME"
            )
        counts: NativeArray = jnp.sum(mask, axis=-1, dtype=jnp.int32)
        return self.as_int(counts)

    def is_number(self, x: NativeArray) -> NativeArray:
        # A sum of squares is NaN only if one of them is, and XLA takes it without storing them.
        # (On a CPU, JAX 0.10 loses NaN in a long maximum.) Without the barrier, a CPU would store
        # the float32 copy for others to share. With it, a GPU could not take this sum in the same
        # pass as a softmax's maximum.
        x = lax.platform_dependent(x, cpu=lax.optimization_barrier, default=lambda same: same)
        x = self.working_float(x)
        total = jnp.sum(x * x, axis=-1)
        return (total == total)[..., None]

    def running_max(self, x: NativeArray) -> NativeArray:
        return lax.cummax(x, x.ndim - 1)

    def _scatter_flat(
        self, index: NativeArray, values: NativeArray | None, size: int, how: str
    ) -> NativeArray:
        if values is None or values.dtype == bool:
            # A GPU adds integers to one cell far faster than float64, and always to the same sum.
            whole = jnp.int32 if index.size <= PortableJaxRunner.row_limit else self.int
            amounts = jnp.ones_like(index, whole) if values is None else values.astype(whole)
            return self.widen(self._add_into_cells(index, amounts, size))
        if how == "add":
            return self._add_into_cells(index, self.widen(values), size)
        lowest: NativeArray = self.full((size,), -np.inf)
        return lowest.at[index].max(values)

    def _add_into_cells(self, index: NativeArray, amounts: NativeArray, size: int) -> NativeArray:
        """Return the sum of the 1-D `amounts` for each index in `0..size-1`, in their own type."""
        return reductions.scattered(index, amounts, size)


class _SmoothJax(_TunedJax):
    """The caller's own precision and float sort keys, which derivatives pass through."""

    runner_type = SmoothRunner

    def __init__(self, like: NativeArray) -> None:
        super().__init__(like, traced=True)
        if not self.x64:
            self.float, self.int = jnp.float32, jnp.int32

    def _as_constant(self, x: NativeArray) -> NativeArray:
        return x

    def keys(self, scores: NativeArray) -> NativeArray:
        return -self.widen(scores)

    def scores(self, keys: NativeArray, dtype: Any) -> NativeArray:
        return Backend.scores(self, keys, dtype)


class Jax(_TunedJax):
    """The tuned backend for exact values. No derivative need pass through what it adds."""

    runner_type = JaxRunner

    def minimum_and_place(self, x: NativeArray) -> tuple[NativeArray, NativeArray]:
        least, place = reductions.minimum_and_place(x)
        return least, self.as_int(place)

    def flag_counter(self, flags: NativeArray) -> Callable[[NativeArray], NativeArray]:
        return scans.flag_counter(self, flags)

    def last_stops(self, ends: NativeArray) -> NativeArray:
        return scans.last_stops(self, ends)

    def class_sums(
        self, weight: NativeArray, positive: NativeArray, ends: NativeArray
    ) -> tuple[NativeArray, NativeArray]:
        return scans.class_sums(self, weight, positive, ends)

    def take(self, x: NativeArray, index: NativeArray) -> NativeArray:
        # By default JAX fills in where an index is out of range, and XLA stores the mask for that.
        if x.ndim == 1:
            return jnp.take(x, index, mode="clip")
        lead = np.broadcast_shapes(x.shape[:-1], index.shape[:-1])
        x, index = (jnp.broadcast_to(a, (*lead, a.shape[-1])) for a in (x, index))
        return jnp.take_along_axis(x, index, axis=-1, mode="clip")

    def edges_up_to(self, grid: EdgeGrid, scores: NativeArray) -> NativeArray:
        return search.edges_up_to(self, grid, scores)

    def _add_into_cells(self, index: NativeArray, amounts: NativeArray, size: int) -> NativeArray:
        return reductions.add_into_cells(index, amounts, size)

    def sort(self, keys: NativeArray) -> NativeArray:
        return lax.sort(keys, is_stable=False)

    def sort_order(self, keys: NativeArray) -> tuple[NativeArray, NativeArray]:
        keys, order = sort_with(keys, lax.broadcasted_iota(jnp.uint32, keys.shape, keys.ndim - 1))
        return keys, self.as_int(order)

    def least(self, keys: NativeArray, count: int) -> tuple[NativeArray, NativeArray]:
        if 4 * count > keys.shape[-1]:
            return super().least(keys, count)
        falling = -keys if self.kind(keys) == "float" else ~keys  # `top_k` finds the largest
        places: NativeArray = lax.top_k(falling, count)[1]
        order = self.as_int(places)
        return self.take(keys, order), order

    def least_values(self, keys: NativeArray, count: int) -> NativeArray:
        selects = 4 * count <= keys.shape[-1]
        return self.least(keys, count)[0] if selects else super().least_values(keys, count)

    def count_at_edges(
        self, counts: NativeArray, scores: NativeArray, keep: NativeArray | None, edges: NativeArray
    ) -> NativeArray:
        return counts.at[self._cells(scores, keep, edges)].add(1, mode="drop")

    def sort_flagged(
        self, keys: NativeArray, flags: NativeArray
    ) -> tuple[NativeArray, NativeArray]:
        keys, flags = sort_with(*jnp.broadcast_arrays(keys, flags.astype(jnp.uint16)))
        return keys, flags != 0

    def random_uniform(self, seed: int, shape: tuple[int, ...]) -> NativeArray:
        # From 32-bit words only, as the generator is lowered after the 64-bit block has closed.
        words = jnp.asarray(np.array(divmod(seed, 1 << 32), np.uint32))
        key = jax.random.wrap_key_data(words, impl="threefry2x32")
        upper, lower = jax.random.bits(key, (2, *shape), jnp.uint32)
        return self.widen(upper) * 2.0**-32 + self.widen(lower >> 12) * 2.0**-52
