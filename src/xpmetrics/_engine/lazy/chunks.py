"""Dask inputs, cut at the same rows."""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from xpmetrics._backend import backend_for, is_lazy
from xpmetrics._intake import columns
from xpmetrics._intake.layout import batch_depth, pool, pooled_shape
from xpmetrics._intake.rows import Inputs

_NAMES = ("y_true", "the prediction", "sample_weight", "where", "attack")


class Chunks(NamedTuple):
    parts: list[list[Any]]  # for each chunk of rows, a delayed value of each per-row input
    starts: list[int]  # 0 where the sizes are unknown
    axis: int
    example: Inputs  # one row of zeros, for the shapes and types


def split(inputs: Inputs, axis: int | None) -> Chunks:
    arrays: list[Any] = [
        None if x is None else _as_dask(name, x) for name, x in zip(_NAMES, inputs, strict=False)
    ]
    if axis is None:
        arrays, axis = _pooled([x if x is None else _with_known_sizes(x) for x in arrays]), 0
    axis = batch_depth(axis, _NAMES[1], arrays[1].shape)

    def sample_axis(array: Any) -> int:
        return int(min(axis, array.ndim - 1))

    given = [x for x in arrays if x is not None]
    cuts = {tuple(None if math.isnan(n) else n for n in x.chunks[sample_axis(x)]) for x in given}
    # Chunks of unknown sizes that may match are paired as they are, and checked as they come.
    if len(cuts) > 1:
        arrays = [x if x is None else _with_known_sizes(x) for x in arrays]
        _require_equal_lengths([x if x is None else x.shape[sample_axis(x)] for x in arrays])
    sizes = max((x.chunks[sample_axis(x)] for x in arrays if x is not None), key=len)

    def blocks(array: Any) -> list[Any]:
        if array is None:
            return [None] * len(sizes)
        wanted: dict[int, Any] = {i: -1 for i in range(array.ndim) if i != sample_axis(array)}
        if len(cuts) > 1:
            wanted[sample_axis(array)] = sizes
        # Optimising each input on its own would compute what they share once for each.
        return list(array.rechunk(wanted).to_delayed(optimize_graph=False).ravel())

    def example(array: Any) -> Any:
        shape = [1 if i == sample_axis(array) else size for i, size in enumerate(array.shape)]
        return np.full(shape, "" if array.dtype.kind in "OUS" else 0, array.dtype)

    known = not any(map(math.isnan, sizes))
    starts = list(accumulate(sizes, initial=0))[:-1] if known else [0] * len(sizes)
    parts = [list(part) for part in zip(*map(blocks, arrays), strict=True)]
    return Chunks(parts, starts, axis, Inputs(*(x if x is None else example(x) for x in arrays)))


def _as_dask(name: str, value: Any) -> Any:
    if not is_lazy(value):
        ops = backend_for(value)
        value = value if np.ma.isMaskedArray(value) else columns.to_array(ops, name, value)[0]
        value = da.from_array(value, chunks=-1)
    elif hasattr(value, "to_dask_array"):
        if value.ndim == 1 and not isinstance(value.dtype, np.dtype):
            # pandas' own types: nullable numbers, categories and strings.
            dtype = getattr(getattr(value.dtype, "categories", value), "dtype", None)
            value = value.astype(float if getattr(dtype, "kind", "O") in "biuf" else object)
        value = value.to_dask_array()
    if not isinstance(value, da.Array) or not value.ndim:
        raise TypeError(f"{name} must be an array with a value per row, not {value!r}")
    return value


def _with_known_sizes(array: Any) -> Any:
    """This runs the array's graph once, but only the sizes come back."""
    return array.copy().compute_chunk_sizes() if any(map(math.isnan, array.shape)) else array


def _require_equal_lengths(lengths: list[int | None]) -> None:
    for name, length in zip(_NAMES, lengths, strict=True):
        if length not in (None, lengths[1]):
            raise ValueError(
                f"{name} and the prediction must have the same length, but have {length} and "
                f"{lengths[1]} rows"
            )


def _pooled(arrays: list[Any]) -> list[Any]:
    truth, pred, *others = arrays
    pooled = pooled_shape(truth.shape, pred.shape, _NAMES[:2])
    named = zip(_NAMES[2:], others, strict=True)
    flat = [x if x is None else pool(da, name, x, pooled) for name, x in named]
    return [truth.ravel(), pred.reshape(truth.size, *pred.shape[truth.ndim :]), *flat]
