"""Bad values under a trace, shown to a caller's `checkify` without leaving an effect behind.

`checkify.debug_check` leaves one even where nothing checks. That costs the caller's whole function
its fast dispatch, and an export of it cannot be serialised. So we trace an identity instead, which
only `checkify` takes for a check.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import checkify
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from xpmetrics._backend.standard import NativeArray

_report: Any = Primitive("xpmetrics_report")
_report.def_impl(lambda failed, message: failed)
_report.def_abstract_eval(lambda failed, message: failed)
mlir.register_lowering(_report, lambda context, failed, message: [failed])
batching.primitive_batchers[_report] = lambda args, axes, message: (
    _report.bind(*args, message=message),
    axes[0],
)


def _teach_checkify() -> bool:
    """Tell `checkify` to treat our primitive as a check, and return whether that was possible.

    It has no public way to learn of a primitive, so this uses its private table.
    """
    try:
        from jax._src.checkify import checkify_jaxpr, error_checks
    except ImportError:
        return False

    def rule(*arguments: Any, message: str) -> tuple[Any, NativeArray]:
        *context, error, enabled, failed = arguments  # JAX 0.12 passes a context first
        program = jax.make_jaxpr(partial(_check, message=message))(failed)
        discharge: Any = checkify_jaxpr
        return discharge(*context, program, enabled, error, failed)[0], failed

    error_checks[_report] = rule
    return True


_IS_TAUGHT = _teach_checkify()


def _check(failed: NativeArray, message: str) -> None:
    checkify.debug_check(~jnp.any(failed), message.replace("{", "{{").replace("}", "}}"))


def report(failed: NativeArray, message: str) -> NativeArray:
    """`Runner.report`. Under `checkify`, a true value in `failed` is an error with this message."""
    if _IS_TAUGHT:
        return _report.bind(failed, message=message)
    _check(failed, message)
    return failed
