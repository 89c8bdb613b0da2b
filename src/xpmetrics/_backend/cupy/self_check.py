"""A small trial of each kind of generated kernel against NumPy, on the user's card."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xpmetrics._backend.cupy.fusion.template import KernelError
from xpmetrics._backend.numpy import PortableNumPy
from xpmetrics._backend.portable import Backend
from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.tree import arrays_in

_ROWS = 5000  # enough for several warps, and a last one that is not full
# The values are eighths, which sum exactly. Only logarithms and exponentials may round otherwise.
_TOLERANCES = {"logarithm": 1e-12, "softmax": 1e-6}


def _elementwise(ops: Backend, x: NativeArray, label: NativeArray, half: NativeArray) -> Any:
    thirds = ops.divide(ops.widen(x), ops.full((), 3.0))
    return ops.scores(ops.keys(x), x.dtype), ops.xp.where(label > 3, thirds, 0.5)


def _half_precision(ops: Backend, x: NativeArray, label: NativeArray, half: NativeArray) -> Any:
    return ops.widen(half)


def _folds(ops: Backend, x: NativeArray, label: NativeArray, half: NativeArray) -> Any:
    return ops.sum(x), ops.count(label > 3), ops.xp.max(x), ops.xp.all(x == x)


def _column_folds(ops: Backend, x: NativeArray, label: NativeArray, half: NativeArray) -> Any:
    return ops.sum(ops.xp.reshape(x, (2, -1)), 0)


def _logarithms(ops: Backend, x: NativeArray, label: NativeArray, half: NativeArray) -> Any:
    return ops.sum_of_logs((ops.widen(x) + 61) / 128)


def _softmax(ops: Backend, x: NativeArray, label: NativeArray, half: NativeArray) -> Any:
    return ops.softmax_rivals(x, label > 3)


def _scatters(ops: Backend, x: NativeArray, label: NativeArray, half: NativeArray) -> Any:
    sums = [ops.scatter_add(label, values, 7) for values in (None, x)]
    return sums, ops.scatter_max(label, x, 7)


def _scans(ops: Backend, x: NativeArray, label: NativeArray, half: NativeArray) -> Any:
    return ops.running_sum(x)


def _compaction(ops: Backend, x: NativeArray, label: NativeArray, half: NativeArray) -> Any:
    return ops.compress(label > 3, x)


def _searches(ops: Backend, x: NativeArray, label: NativeArray, half: NativeArray) -> Any:
    keys = ops.asarray(np.arange(_ROWS, dtype=np.int32) // 3)
    return ops.locate(keys, keys[:1000] * 2), ops.runs(keys, 0, 1000).ties()


_KINDS: dict[str, Callable[[Backend, NativeArray, NativeArray, NativeArray], Any]] = {
    "half precision": _half_precision,
    "elementwise": _elementwise,
    "fold": _folds,
    "column fold": _column_folds,
    "logarithm": _logarithms,
    "softmax": _softmax,
    "scatter": _scatters,
    "scan": _scans,
    "compaction": _compaction,
    "search": _searches,
}


def _trials(ops: Backend) -> dict[str, list[NativeArray]]:
    """Return the results of each kind of trial on this backend, as NumPy arrays.

    They are computed together so that they share kernels, and few must be compiled.
    """
    place = np.arange(_ROWS)
    x = ((place * 7919 + 5) % 1009 / 8 - 60).astype(np.float32)
    inputs = [ops.asarray(each) for each in (x, place**2 % 11 % 7, x.astype(np.float16))]
    results = ops.stored({kind: work(ops, *inputs) for kind, work in _KINDS.items()})
    return {kind: [ops.to_host(x) for x in arrays_in(found)] for kind, found in results.items()}


def check_kernels(fused: Backend) -> None:
    """Raise `KernelError` at any difference."""
    found, expected = _trials(fused), _trials(PortableNumPy())
    for kind in _KINDS:
        for ours, right in zip(found[kind], expected[kind], strict=True):
            tolerance = _TOLERANCES.get(kind, 0)
            if ours.shape != right.shape or not np.allclose(ours, right, rtol=tolerance, atol=0):
                raise KernelError(f"its {kind} kernel disagrees with NumPy")
