"""Running on JAX: within a 64-bit block, under the caller's trace or compiled by us."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from operator import add
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from xpmetrics._backend.bits import BitKeys
from xpmetrics._backend.jax import platforms, reporting, sharding
from xpmetrics._backend.jax.compiling import call_compiled
from xpmetrics._backend.jax.derivatives import default_flags, with_derivative_of
from xpmetrics._backend.numpy import NumPy
from xpmetrics._backend.numpy.runner import NumPyRunner, from_words, to_words
from xpmetrics._backend.runner import Runner, T
from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.tree import map_arrays, map_leaves

# The setting outside the outermost of our calls, as one metric may call another.
_callers_x64: ContextVar[bool] = ContextVar("callers_x64")


class JaxBackend(BitKeys):
    """What the runners here need of a JAX backend, beyond what every `Backend` has."""

    like: NativeArray  # an input of the call, whose device and sharding new arrays follow
    traced: bool  # the call is inside `jit`, `vmap` or `grad`, so no value can be read
    x64: bool  # the caller has switched 64-bit types on

    def smooth(self) -> "JaxBackend":
        """Return the backend for the second pass of a traced call, which gives derivatives."""
        raise NotImplementedError


class PortableJaxRunner(Runner):
    """It runs work with JAX's own operations, eagerly or under the caller's trace.

    Under a trace, differentiable work runs twice: exactly for its value, and with `SmoothRunner`
    for its derivative.
    """

    row_limit: int = 2**31 - 1  # XLA indexes a sort in 32 bits
    differentiates = False
    stores_words = True
    ops: JaxBackend

    def __init__(self, ops: JaxBackend) -> None:
        self.ops = ops
        self.can_read = not ops.traced

    @contextmanager
    def context(self) -> Iterator[None]:
        token = _callers_x64.set(_callers_x64.get(self.ops.x64))
        try:
            with jax.enable_x64(True), default_flags(), sharding.placed_like(self.ops.like):
                yield
        finally:
            _callers_x64.reset(token)

    def run(
        self,
        work: Callable[..., Any],
        inputs: Sequence[Any] = (),
        differentiable: bool = False,
        calls_user: bool = False,
        recipe: Any = None,
    ) -> Any:
        places = [i for i, value in enumerate(inputs) if isinstance(value, jax.Array)]

        def run_on(runner: Runner, *arrays: NativeArray) -> Any:
            given = dict(zip(places, arrays, strict=True))
            return Runner.run(runner, work, [given.get(i, x) for i, x in enumerate(inputs)])

        exact = sharding.for_any_sharding(lambda *arrays: run_on(self, *arrays))
        arrays = [inputs[i] for i in places]
        if not self.ops.traced:
            platforms.require_float64(self.ops.like)
            return exact(*arrays)
        with default_flags():
            result = exact(*(lax.stop_gradient(x) for x in arrays))
            result = map_arrays(platforms.guarded, result)
            if not differentiable:
                return result
            smooth = sharding.for_any_sharding(lambda *xs: run_on(self.ops.smooth().runner, *xs))
            return with_derivative_of(lambda: smooth(*arrays), result)

    def report(self, failed: NativeArray, message: str) -> NativeArray:
        if not self.ops.traced:
            return failed
        # Its error codes must have the integer type of the caller's own checks.
        with jax.enable_x64(_callers_x64.get()):
            return reporting.report(failed, message)

    def quick_or_sure(
        self, quick: Callable[[], T], is_right: Callable[[T], NativeArray], sure: Callable[[], T]
    ) -> T:
        if self.can_read or self.differentiates:
            return sure()
        found = quick()
        flag = jnp.all(is_right(found))

        def varying(result: T) -> T:
            """Inside `shard_map`, both branches must vary over the same devices."""
            return cast(T, map_leaves(lambda x: jnp.where(flag, x, x), result))

        chosen: T = lax.cond(flag, lambda: varying(found), lambda: varying(sure()))
        return chosen

    def sorts_by_class(self, slices: int, rows: int) -> bool:
        return False  # XLA fuses the passes over one sorted array; a loop it would unroll

    def for_each(
        self, function: Callable[[NativeArray], NativeArray], values: NativeArray
    ) -> NativeArray:
        return lax.map(function, values) if self.ops.traced else super().for_each(function, values)

    def repeat(self, step: Callable[[T], T], state: T, times: int, may_settle: bool = True) -> T:
        # The first step gives the state its final shape and sharding.
        final: T = lax.fori_loop(1, times, lambda _, state: step(state), step(state))
        return final

    def repeat_while(
        self, goes_on: Callable[[T], NativeArray], step: Callable[[T], T], state: T, most: int
    ) -> T:
        if self.can_read:
            return super().repeat_while(goes_on, step, state, most)
        final: tuple[int, T] = lax.while_loop(
            lambda carry: (carry[0] < most) & goes_on(carry[1]),
            lambda carry: (carry[0] + 1, step(carry[1])),
            (0, state),
        )
        return final[1]

    def store(self, x: NativeArray) -> NativeArray:
        if not self.ops.owns(x):
            return to_words(x)
        wide: NativeArray = self.ops.widen(x)
        return self._as_carry(lax.bitcast_convert_type(wide, jnp.uint32))

    def _as_carry(self, x: NativeArray) -> NativeArray:
        """Return `x`, marked as varying over the same devices as the call's input.

        Inside `shard_map`, a scan's carry must vary over the axes that its updates vary over.
        Adding a zero that is derived from the input achieves that.
        """
        if not jax.typeof(self.ops.like).sharding.mesh.manual_axes:
            return x
        return x + jnp.any(jnp.zeros_like(self.ops.like, bool)).astype(x.dtype)

    def load(self, stored: NativeArray) -> NativeArray:
        if not self.ops.owns(stored):
            return jnp.asarray(from_words(np.asarray(stored)))
        return lax.bitcast_convert_type(stored, jnp.float64)

    def derivatives_of(self, sums: Any) -> Any:
        def zeros(x: NativeArray) -> NativeArray:
            return self._as_carry(jnp.zeros(x.shape, self.ops.result_float))

        return map_leaves(zeros, sums) if self.ops.traced else None

    def with_derivatives(self, sums: Any, derivatives: Any) -> Any:
        return map_leaves(add, sums, derivatives) if self.ops.traced else sums

    def gather_devices(self, stored: NativeArray, axis_name: Any) -> list[NativeArray]:
        # A sum of disjoint slots rather than `all_gather`, so that JAX knows that every device
        # ends up with the same result.
        with default_flags():
            size = lax.axis_size(axis_name)
            mine = (jnp.arange(size) == lax.axis_index(axis_name)).reshape(-1, *[1] * stored.ndim)
            return list(lax.psum(jnp.where(mine, stored, 0), axis_name))  # type: ignore[no-untyped-call]


class SmoothRunner(PortableJaxRunner):
    """For the second pass of a traced call, in the caller's precision, which gives derivatives."""

    differentiates = True

    def context(self) -> Any:
        return np.errstate(all="ignore")

    def report(self, failed: NativeArray, message: str) -> NativeArray:
        return failed  # the exact pass has reported already

    def store(self, x: NativeArray) -> NativeArray:
        return self._as_carry(jnp.zeros((*x.shape, 2), jnp.uint32))  # only the exact words are kept

    def load(self, stored: NativeArray) -> NativeArray:
        with jax.enable_x64(True):
            return super().load(stored).astype(self.ops.float)

    def derivatives_of(self, sums: Any) -> Any:
        return map_leaves(self._as_carry, sums)


class _WordStoringRunner(NumPyRunner):
    """NumPy's runner, but its state will become JAX arrays, and so is stored as words."""

    stores_words = True
    keeps_state_on_host = False

    def store(self, x: NativeArray) -> NativeArray:
        return to_words(x)


class _NumPyForJax(NumPy):
    runner_type = _WordStoringRunner


class JaxRunner(PortableJaxRunner):
    """It hands eager arrays on one CPU to NumPy, and can compile the steps of other eager work.

    Eager arrays on a device without float64 go to NumPy too. That is a copy to the host, but the
    only other choice is to refuse them.
    """

    def run(
        self,
        work: Callable[..., Any],
        inputs: Sequence[Any] = (),
        differentiable: bool = False,
        calls_user: bool = False,
        recipe: Any = None,
    ) -> Any:
        ops = self.ops
        arrays = [x for x in inputs if ops.owns(x)]
        if not ops.traced and platforms.lacks_float64(ops.like):
            inputs = tuple(jax.device_get(x) if ops.owns(x) else x for x in inputs)
        elif ops.traced or calls_user or not all(map(sharding.is_on_one_cpu, arrays)):
            return super().run(work, inputs, differentiable=differentiable)
        # Arrays on one CPU are NumPy arrays without a copy, and NumPy needs no compiling.
        host = _NumPyForJax()
        host.result_float = ops.result_float
        result = host.runner.run(work, [np.asarray(x) if ops.owns(x) else x for x in inputs])
        return map_arrays(self._from_host, result)

    def _from_host(self, x: NativeArray) -> NativeArray:
        """Return a NumPy result as a JAX array in the caller's precision.

        Integers that do not fit that keep their 64 bits.
        """
        x = np.asarray(x)
        dtype = jax.dtypes.canonicalize_dtype(x.dtype)
        if dtype == np.float64 and platforms.lacks_float64(self.ops.like):
            dtype = np.dtype(np.float32)
        with np.errstate(all="ignore"):
            narrow = x.astype(dtype, copy=False)
        with jax.enable_x64(True):
            fits = x.dtype.kind == "f" or np.array_equal(narrow, x)
            return jax.device_put(narrow if fits else x, sharding.place_for_results(self.ops.like))

    def compiled(self, function: Callable[..., T], *arguments: Any) -> T:
        if self.ops.traced:
            return function(*arguments)
        result: T = call_compiled(self.ops, function, *arguments)
        return result
