"""Refusing a trace on the platforms that have no float64, such as a TPU.

A trace learns of its platform only when it is lowered. So each traced result passes through an
identity whose lowering does the check, and which leaves nothing in the compiled program.
"""

from typing import Any

from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from xpmetrics._backend.jax import sharding
from xpmetrics._backend.portable import NO_FLOAT64, PLATFORMS_WITHOUT_FLOAT64
from xpmetrics._backend.standard import NativeArray

_NEEDS_FLOAT64 = NO_FLOAT64.format("call it outside jit, vmap and grad, where it runs on the cpu")


def lacks_float64(x: NativeArray) -> bool:
    """Whether the concrete array `x` lies on a device without float64."""
    return hasattr(x, "devices") and sharding.platform_of(x) in PLATFORMS_WITHOUT_FLOAT64


def require_float64(x: NativeArray) -> NativeArray:
    """Return the concrete array `x`, unless its device has no float64."""
    if lacks_float64(x):
        raise TypeError(_NEEDS_FLOAT64)
    return x


def _lower(context: Any, x: Any) -> list[Any]:
    if all(name.lower() in PLATFORMS_WITHOUT_FLOAT64 for name in context.module_context.platforms):
        raise TypeError(_NEEDS_FLOAT64)
    return [x]


_guard: Any = Primitive("xpmetrics_needs_float64")
_guard.def_impl(require_float64)  # `vmap` and `grad` outside `jit` are never lowered
_guard.def_abstract_eval(lambda x: x)
mlir.register_lowering(_guard, _lower)
batching.primitive_batchers[_guard] = lambda args, axes: (_guard.bind(*args), axes[0])
ad.primitive_jvps[_guard] = lambda at, along: (_guard.bind(*at), along[0])


def guarded(x: NativeArray) -> NativeArray:
    """Return the traced array `x`, which then cannot be computed where there is no float64."""
    return _guard.bind(x)
