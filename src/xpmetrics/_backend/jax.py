"""The primitives tuned for JAX.

All arithmetic runs with 64-bit types switched on, whatever the caller's setting, and results are
narrowed on the way out. That is what keeps counts exact without x64.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import checkify

from xpmetrics._backend import jax_sharding
from xpmetrics._backend.bits import BitKeys
from xpmetrics._backend.numpy import NumPy, from_words, to_words
from xpmetrics._backend.portable import Array, Backend, T
from xpmetrics._backend.tree import map_arrays

# The setting outside the outermost of our calls, as one metric may call another.
_callers_x64: ContextVar[bool] = ContextVar("callers_x64")


class PortableJax(BitKeys):
    """JAX arrays going in and out, with each primitive left portable that XLA gets right."""

    row_limit = 2**31 - 1  # XLA indexes a sort in 32 bits

    def __init__(self, like: Array, traced: bool) -> None:
        super().__init__(jnp, None)
        self.like = like
        # Inside `jit`, an operation on concrete arrays is traced too.
        self.traced = traced or isinstance(lax.neg(np.int32(0)), jax.core.Tracer)
        self.x64 = jax.dtypes.canonicalize_dtype(np.float64) == np.float64
        self.result_epsilon = 2.0**-52 if self.x64 else 2.0**-23

    @contextmanager
    def session(self) -> Iterator[None]:
        token = _callers_x64.set(_callers_x64.get(self.x64))
        try:
            with jax.enable_x64(True), jax_sharding.placed_like(self.like):
                yield
        finally:
            _callers_x64.reset(token)

    def run(
        self,
        work: Callable[..., Any],
        *inputs: Any,
        differentiable: bool = False,
        calls_user: bool = False,
    ) -> Any:
        places = [i for i, value in enumerate(inputs) if isinstance(value, jax.Array)]

        def run_on(ops: PortableJax, *arrays: Array) -> Any:
            given = dict(zip(places, arrays, strict=True))
            return Backend.run(ops, work, *(given.get(i, x) for i, x in enumerate(inputs)))

        exact = jax_sharding.for_any_sharding(lambda *arrays: run_on(self, *arrays))
        arrays = [inputs[i] for i in places]
        if not self.traced:
            return exact(*arrays)
        if not differentiable:
            return exact(*(lax.stop_gradient(x) for x in arrays))

        # JAX transposes a derivative after our 64-bit block has closed, and fails on its types.
        # So the value is exact, and the derivative is the same formula's in the caller's types.
        smooth = jax_sharding.for_any_sharding(lambda *arrays: run_on(_Smooth(self.like), *arrays))
        function = jax.custom_jvp(exact)
        function.defjvp(lambda at, along: (function(*at), jax.jvp(smooth, at, along)[1]))
        return function(*arrays)

    def export(self, x: Array) -> Array:
        x = jnp.asarray(x)
        if self.x64 or x.dtype not in (jnp.float64, jnp.int64):
            return x
        if x.dtype == jnp.float64:
            return x.astype(jnp.float32)
        fits = x.astype(jnp.int32) == x
        if self.traced:
            return jnp.where(fits, x, -1).astype(jnp.int32)
        return x.astype(jnp.int32) if fits.all() else x

    def store(self, x: Array) -> Array:
        if not self.owns(x):
            return to_words(x)
        words = lax.bitcast_convert_type(self.widen(x), jnp.uint32)
        if not jax.typeof(self.like).sharding.mesh.manual_axes:
            return words
        # Inside `shard_map`, a scan's carry must vary over the axes that its updates vary over.
        return words | jnp.any(jnp.zeros_like(self.like, bool)).astype(jnp.uint32)

    def load(self, stored: Array) -> Array:
        if not self.owns(stored):
            return jnp.asarray(from_words(np.asarray(stored)))
        return lax.bitcast_convert_type(stored, jnp.float64)

    def gather_devices(self, stored: Array, axis_name: Any) -> list[Array]:
        # A sum of disjoint slots rather than `all_gather`, so that JAX knows that every device
        # ends up with the same result.
        size = lax.axis_size(axis_name)
        mine = (jnp.arange(size) == lax.axis_index(axis_name)).reshape(-1, *[1] * stored.ndim)
        slots = jnp.where(mine, stored, jnp.uint32(0))
        return list(lax.psum(slots, axis_name))  # type: ignore[no-untyped-call]

    def report(self, failed: Array, message: str) -> None:
        # Its error codes must have the integer type of the caller's own checks.
        with jax.enable_x64(_callers_x64.get()):
            checkify.debug_check(~jnp.any(failed), message)

    def owns(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def asarray(self, value: Any) -> Array:
        if self.owns(value):
            return value
        # A copy: JAX remembers the type that it gave a host array, across changes of x64.
        value = np.asarray(value)
        return jnp.asarray(value.astype(jax.dtypes.canonicalize_dtype(value.dtype)))

    def to_host(self, x: Array) -> Array:
        return np.asarray(x)

    def bitcast(self, x: Array, dtype: Any) -> Array:
        return lax.bitcast_convert_type(x, dtype)

    def divide(self, a: Array, b: Any) -> Array:
        # XLA multiplies by the reciprocal of a constant or broadcast divisor, and 49 * (1 / 49)
        # is below 1. A divisor that depends on `a` is neither.
        return a / jnp.where(a == a, b, a)

    def argmin(self, x: Array) -> Array:
        # `jnp.argmin` is lowered after the 64-bit block has closed, and fails there.
        last = x.shape[-1] - 1
        return jnp.min(
            jnp.where(x == jnp.min(x, -1, keepdims=True), self.arange(last + 1), last), -1
        )

    def for_each(self, function: Callable[[Array], Any], values: Array) -> Array:
        if not self.traced:
            return super().for_each(function, values)
        return lax.map(lambda value: self._as_one_array(function(value)), values)

    def sorts_by_class(self, slices: int, rows: int) -> bool:
        return False  # XLA fuses the passes over one sorted array; a loop it would unroll


class _Primitives(PortableJax):
    def running_max(self, x: Array) -> Array:
        return lax.cummax(x, x.ndim - 1)

    def _scatter_flat(self, index: Array, values: Array | None, size: int, how: str) -> Array:
        if how == "add":
            return self.full((size,), 0.0).at[index].add(1.0 if values is None else values)
        return self.full((size,), -np.inf).at[index].max(values)


class _Smooth(_Primitives):
    """The caller's own precision and float sort keys, which derivatives pass through."""

    def __init__(self, like: Array) -> None:
        super().__init__(like, traced=True)
        if not self.x64:
            self.float, self.int = jnp.float32, jnp.int32

    @contextmanager
    def session(self) -> Iterator[None]:
        yield

    def keys(self, scores: Array) -> Array:
        return -self.widen(scores)

    def scores(self, keys: Array, dtype: Any) -> Array:
        return Backend.scores(self, keys, dtype)

    def report(self, failed: Array, message: str) -> None:
        """The exact pass has reported already."""


class Jax(_Primitives):
    def run(
        self,
        work: Callable[..., Any],
        *inputs: Any,
        differentiable: bool = False,
        calls_user: bool = False,
    ) -> Any:
        arrays = [x for x in inputs if self.owns(x)]
        if self.traced or calls_user or not all(map(jax_sharding.is_on_one_cpu, arrays)):
            return super().run(work, *inputs, differentiable=differentiable)
        # Such arrays are NumPy arrays without a copy, and NumPy needs no compiling.
        result = NumPy().run(work, *(np.asarray(x) if self.owns(x) else x for x in inputs))
        return map_arrays(self._from_host, result)

    def _from_host(self, x: Array) -> Array:
        x = np.asarray(x)
        with np.errstate(all="ignore"):
            narrow = x.astype(jax.dtypes.canonicalize_dtype(x.dtype), copy=False)
        with jax.enable_x64(True):
            fits = x.dtype.kind == "f" or np.array_equal(narrow, x)
            return jax.device_put(narrow if fits else x, jax_sharding.place_for_results(self.like))

    def sort(self, keys: Array) -> Array:
        return lax.sort(keys, is_stable=False)

    def sort_order(self, keys: Array) -> tuple[Array, Array]:
        places = lax.broadcasted_iota(jnp.int32, keys.shape, keys.ndim - 1)
        keys, order = self._sort_with(keys, places)
        return keys, self.as_int(order)

    def sort_flagged(self, keys: Array, flags: Array) -> tuple[Array, Array]:
        keys, flags = self._sort_with(*jnp.broadcast_arrays(keys, flags.astype(jnp.int32)))
        return keys, flags != 0

    def _sort_with(self, keys: Array, payload: Array) -> tuple[Array, Array]:
        """One integer operand is XLA's fast sort on a CPU; up to two are on a GPU."""
        if keys.dtype != jnp.int32:
            keys, payload = lax.sort((keys, payload), num_keys=1, is_stable=False)
            return keys, payload
        packed = self.sort(self.as_int(keys) << 32 | self.as_int(payload))
        return (packed >> 32).astype(jnp.int32), packed.astype(jnp.int32)

    def repeat(self, step: Callable[[T], T], state: T, times: int) -> T:
        # The first step gives the state its final shape and sharding.
        final: T = lax.fori_loop(1, times, lambda _, state: step(state), step(state))
        return final

    def random_integers(self, seed: int, high: Array, shape: tuple[int, ...]) -> Array:
        # From 32-bit words only, as the generator is lowered after the 64-bit block has closed.
        words = jnp.asarray(np.array(divmod(seed, 1 << 32), np.uint32))
        key = jax.random.wrap_key_data(words, impl="threefry2x32")
        upper, lower = jax.random.bits(key, (2, *shape), jnp.uint32)
        uniform = self.widen(upper) * 2.0**-32 + self.widen(lower >> 12) * 2.0**-52
        return self.as_int(uniform * high)
