"""`jit` for our own functions, whose arguments mix arrays with descriptions of the work."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from xpmetrics._backend.portable import Backend
from xpmetrics._backend.standard import NativeArray


class _Skeleton(NamedTuple):
    """A value without its arrays. Equal skeletons share a compiled program."""

    kind: type
    parts: Hashable = None  # the skeletons within it, or else the value itself


_ARRAY, _BACKEND = _Skeleton(jax.Array), _Skeleton(Backend)


def _taken_apart(value: Any, arrays: list[NativeArray]) -> _Skeleton:
    """Return the skeleton of `value`, and append its arrays to `arrays`."""
    if isinstance(value, jax.Array | np.ndarray):
        arrays.append(value)
        return _ARRAY
    if isinstance(value, Backend):
        return _BACKEND
    if not _has_parts(type(value)):
        return _Skeleton(type(value), value)
    if is_dataclass(value):
        parts = [getattr(value, name) for name in _compared(type(value))]
    else:
        parts = list(value.items() if isinstance(value, dict) else value)
    return _Skeleton(type(value), tuple(_taken_apart(part, arrays) for part in parts))


def _has_parts(kind: type) -> bool:
    return is_dataclass(kind) or issubclass(kind, tuple | list | dict)


def _compared(kind: Any) -> list[str]:
    """Return the names of the fields of a dataclass that take part in its equality."""
    return [field.name for field in fields(kind) if field.compare]


def _put_together(skeleton: _Skeleton, ops: Backend, arrays: Iterator[NativeArray]) -> Any:
    """The inverse of `_taken_apart`, with `ops` in the place of any backend."""
    kind: Any = skeleton.kind
    if skeleton in (_ARRAY, _BACKEND):
        return next(arrays) if skeleton == _ARRAY else ops
    if not _has_parts(kind):
        return skeleton.parts
    assert isinstance(skeleton.parts, tuple)
    parts = [_put_together(part, ops, arrays) for part in skeleton.parts]
    if is_dataclass(skeleton.kind):
        return kind(**dict(zip(_compared(kind), parts, strict=True)))
    return kind(*parts) if hasattr(kind, "_fields") else kind(parts)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _StaticSkeleton:
    """A result's skeleton as a pytree with no leaves, which `jit` remembers with the program."""

    skeleton: _Skeleton


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _program(
    kind: Callable[..., Backend],
    result_float: Any,
    function: Callable[..., Any],
    skeleton: _Skeleton,
    *arrays: NativeArray,
) -> tuple[list[NativeArray], _StaticSkeleton]:
    """Rebuild the arguments and a backend of class `kind` under the trace, and call `function`."""
    results: list[NativeArray] = []
    ops = kind(arrays[0], traced=True)
    ops.result_float = result_float  # the caller's, not that of the 64-bit block around this
    result = function(*_put_together(skeleton, ops, iter(arrays)))
    return results, _StaticSkeleton(_taken_apart(result, results))


def call_compiled(ops: Backend, function: Callable[..., Any], *arguments: Any) -> Any:
    """Return `function(*arguments)`, computed by one compiled program. See `Runner.compiled`."""
    arrays: list[NativeArray] = []
    skeleton = _taken_apart(arguments, arrays)
    results, returned = _program(type(ops), ops.result_float, function, skeleton, *arrays)
    return _put_together(returned.skeleton, ops, iter(results))
