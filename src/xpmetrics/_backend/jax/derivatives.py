"""An exact value with another computation's derivative.

JAX transposes a derivative after our 64-bit block has closed, and fails on its types. So the value
is exact, and the derivative is that of the same formula in the caller's own types.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
from jax.core import eval_jaxpr

from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.tree import arrays_in, with_arrays


@contextmanager
def default_flags() -> Iterator[None]:
    """Strict settings are for the caller's code. Ours broadcasts, and makes NaN, on purpose."""
    with (
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.transfer_guard("allow"),
        jax.debug_nans(False),
        jax.debug_infs(False),
    ):
        yield


def with_derivative_of(smooth: Callable[[], Any], exact: Any) -> Any:
    """`exact`, with the derivative of `smooth()` in all the traced values that it closes over."""
    # Traced now, so that those values become arguments, and the rule below holds on to none.
    traced = jax.make_jaxpr(lambda: arrays_in(smooth()))()
    program = traced.jaxpr.replace(constvars=[], invars=traced.jaxpr.constvars)

    @jax.custom_jvp
    def attach(values: list[NativeArray], constants: list[NativeArray]) -> list[NativeArray]:
        return values

    @attach.defjvp
    def _(at: Any, along: Any) -> tuple[list[NativeArray], list[NativeArray]]:
        with default_flags():
            _, slopes = jax.jvp(lambda given: eval_jaxpr(program, [], *given), at[1:], along[1:])
        return attach(*at), slopes

    return with_arrays(exact, attach(arrays_in(exact), list(traced.consts)))
