"""A small trial of each kind of generated kernel against CuPy's own calls, on the user's card."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xpmetrics._backend.cupy.fusion.kernel import KernelError
from xpmetrics._backend.portable import Backend
from xpmetrics._backend.tree import Array, arrays_in

_ROWS = 5000  # enough for several warps, and a last one that is not full


def _elementwise(ops: Backend, x: Array, label: Array) -> Any:
    return ops.keys(x), ops.xp.where(label > 3, ops.widen(x) * 3, 0.5)


def _half_precision(ops: Backend, x: Array, label: Array) -> Any:
    return ops.widen(ops.xp.astype(x, np.float16))


def _folds(ops: Backend, x: Array, label: Array) -> Any:
    return ops.sum(x), ops.count(label > 3), ops.xp.max(x), ops.xp.all(x == x), ops.argmin(x)


def _column_folds(ops: Backend, x: Array, label: Array) -> Any:
    return ops.sum(ops.xp.reshape(x, (-1, 4)), 0)


def _scans(ops: Backend, x: Array, label: Array) -> Any:
    return ops.running_sum(x)


def _scatters(ops: Backend, x: Array, label: Array) -> Any:
    sums = [ops.scatter_add(label, values, 7) for values in (None, x)]
    return sums, ops.scatter_max(label, x, 8)


def _compaction(ops: Backend, x: Array, label: Array) -> Any:
    return ops.compress(label > 3, x)


def _searches(ops: Backend, x: Array, label: Array) -> Any:
    keys = ops.sort(ops.keys(x))
    return ops.locate(keys[::3], keys), ops.runs(keys, 0, _ROWS).ties(), ops.take(x, label)


def _tallies(ops: Backend, x: Array, label: Array) -> Any:
    edges = ops.sort(ops.keys(x[:50]))
    return ops.tally(ops.full((100,), 0, ops.int), x, label > 3, edges)


_KINDS: dict[str, Callable[[Backend, Array, Array], Any]] = {
    "elementwise": _elementwise,
    "half precision": _half_precision,
    "fold": _folds,
    "column fold": _column_folds,
    "scan": _scans,
    "scatter": _scatters,
    "compaction": _compaction,
    "search": _searches,
    "tally": _tallies,
}


def check_kernels(fused: Backend, unfused: Backend) -> None:
    """Raise `KernelError` at any difference. The values are eighths, which sum exactly."""
    place = np.arange(_ROWS)
    inputs = ((place * 7919 + 5) % 1009 / 8 - 60).astype(np.float32), place**2 % 11 % 7
    for kind, work in _KINDS.items():
        found, expected = (
            [ops.to_host(x) for x in arrays_in(ops.hand_out(work(ops, *map(ops.asarray, inputs))))]
            for ops in (fused, unfused)
        )
        if not all(map(np.array_equal, found, expected)):
            raise KernelError(f"its {kind} kernel disagrees with CuPy's own result")
