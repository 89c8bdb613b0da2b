"""Dask inputs, cut at the same rows."""

import math
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from xpmetrics._backend import backend_for, is_lazy
from xpmetrics._engine.lazy import frames, indexes
from xpmetrics._intake.containers import to_array
from xpmetrics._intake.layout import RowKind, SampleAxes, sample_axes
from xpmetrics._intake.rows import Inputs, input_names

_NAMES = ("y_true", "the prediction")
RIVAL = "the second prediction"  # a column of this name is laid out as a prediction is


class Chunks(NamedTuple):
    parts: list[list[Any]]  # for each chunk of rows, a delayed value of each per-row input
    starts: list[int]  # 0 where the sizes are unknown
    row_kind: RowKind  # of a chunk, in which pooled axes have become one
    example: Inputs  # one row of zeros, for the shapes and types
    checks: list[Any]  # delayed values that raise if the rows do not belong together

    def without(self, names: list[str]) -> tuple["Chunks", dict[str, tuple[list[Any], Any]]]:
        """Take off the last columns, of these `names`. Return each one's chunks and example."""
        kept, columns = len(self.example.arrays) - len(names), dict(self.example.columns)
        taken = {
            name: ([part[kept + at] for part in self.parts], columns.pop(name))
            for at, name in enumerate(names)
        }
        parts, example = (
            [part[:kept] for part in self.parts],
            self.example._replace(columns=columns),
        )
        return self._replace(parts=parts, example=example), taken

    def with_prediction(self, blocks: list[Any], example: Any) -> "Chunks":
        parts = [[part[0], own, *part[2:]] for part, own in zip(self.parts, blocks, strict=True)]
        return self._replace(parts=parts, example=self.example._replace(pred=example))


def split(inputs: Inputs, row_kind: RowKind) -> Chunks:
    inputs = inputs.unlabelled(_NAMES, row_kind.axis)
    given, names = inputs.by_name(_NAMES), input_names(_NAMES, inputs.columns)
    apart = frames.ordered_by_index(given)
    arrays, keys = _as_arrays(frames.cut_alike(given) if apart else given)
    checks = [check for name in apart for check in indexes.require_rising(name, keys[name])]
    axis, depth = row_kind.axis, 0
    if row_kind.unit == "item":
        if "where" in arrays and arrays["where"].shape[0] == 1:  # one mask for all the items
            count = _with_known_sizes(arrays[_NAMES[0]]).shape[0]
            arrays["where"] = da.repeat(arrays["where"], count, axis=0)
    elif row_kind.unit == "query":
        if axis is None or isinstance(axis, tuple):
            raise ValueError(f"on Dask, the queries must lie on one axis, not axis={axis}")
        depth = sample_axes(axis, _NAMES[1], arrays[_NAMES[1]].shape).start
    elif axis is not None and not isinstance(axis, tuple):
        depth = sample_axes(axis, _NAMES[1], arrays[_NAMES[1]].shape).start
    elif axis or not keys or any(x.ndim > 1 for name, x in arrays.items() if name != _NAMES[1]):
        arrays, keys = {name: _with_known_sizes(x) for name, x in arrays.items()}, {}
        axes = SampleAxes.of(arrays[_NAMES[0]].shape, arrays[_NAMES[1]].shape, axis, _NAMES)
        for name, x in arrays.items():
            arrays[name] = axes.flattening(name, x.shape, name in (*_NAMES, RIVAL)).apply(da, x)
        depth = axes.depth

    def sample_axis(array: Any) -> int:
        return int(min(depth, array.ndim - 1))

    def sizes_of(array: Any) -> tuple[Any, ...]:
        return tuple(None if math.isnan(n) else n for n in array.chunks[sample_axis(array)])

    # Chunks of unknown sizes that may match are paired as they are, and checked as they come.
    is_cut_alike = len(set(map(sizes_of, arrays.values()))) == 1
    if not is_cut_alike:
        arrays = {name: _with_known_sizes(x) for name, x in arrays.items()}
        _require_equal_lengths({name: x.shape[sample_axis(x)] for name, x in arrays.items()})
    sizes = max(map(sizes_of, arrays.values()), key=len)

    def blocks(array: Any) -> list[Any]:
        wanted: dict[int, Any] = {i: -1 for i in range(array.ndim) if i != sample_axis(array)}
        if not is_cut_alike:
            wanted[sample_axis(array)] = sizes
        if array.rechunk(wanted) is not array:
            array = array.map_blocks(_at_least, array.dtype, meta=array._meta).rechunk(wanted)
        # Optimising each input on its own would compute what they share once for each.
        return list(array.to_delayed(optimize_graph=False).ravel())

    def example(array: Any) -> Any:
        shape = [1 if i == sample_axis(array) else size for i, size in enumerate(array.shape)]
        return np.full(shape, "" if array.dtype.kind in "OUS" else 0, array.dtype)

    def keys_of(name: str) -> list[Any]:
        index = keys[name]
        if not is_cut_alike:
            index = da.Array(index.dask, index.name, arrays[name].chunks[:1], meta=index._meta)
        return blocks(index)

    if not depth:
        checks += indexes.check({name: keys_of(name) for name in keys}, apart)
    columns = [blocks(arrays[name]) if name in arrays else [None] * len(sizes) for name in names]
    starts = [0] * len(sizes) if None in sizes else list(accumulate(sizes, initial=0))[:-1]
    examples = inputs.holding([example(arrays[name]) if name in arrays else None for name in names])
    parts = [list(part) for part in zip(*columns, strict=True)]
    return Chunks(parts, starts, replace(row_kind, axis=depth), examples, checks)


def _as_arrays(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Dask arrays of each input's values, and of its index if it has one."""
    lazy = {name: x for name, x in given.items() if frames.is_frame(x)}
    found = frames.as_arrays(lazy, alone=len(lazy) == len(given)) if lazy else {}
    arrays, keys = {}, {}
    for name, value in given.items():
        if name in found:
            arrays[name], keys[name] = found[name]
            continue
        arrays[name] = _as_dask(name, value)
        if hasattr(value, "iloc"):
            keys[name] = da.from_array(value.index.to_numpy(), chunks=-1)
    return arrays, keys


def _as_dask(name: str, value: Any) -> Any:
    if not is_lazy(value):
        ops = backend_for(value)
        value = value if np.ma.isMaskedArray(value) else to_array(ops, name, value)[0]
        value = da.from_array(value, chunks=-1)
    if not isinstance(value, da.Array) or not value.ndim:
        raise TypeError(f"{name} must be an array with a value per row, not {value!r}")
    return value


def _at_least(block: Any, declared: Any) -> Any:
    """Dask joins chunks in the type of the first, even if that is narrower than it declared."""
    is_narrower = block.dtype.kind in "biuf" and declared.kind == "f" and block.dtype != declared
    return block.astype(np.result_type(block.dtype, declared)) if is_narrower else block


def _with_known_sizes(array: Any) -> Any:
    """This runs the array's graph once, but only the sizes come back."""
    return array.copy().compute_chunk_sizes() if any(map(math.isnan, array.shape)) else array


def _require_equal_lengths(lengths: dict[str, int]) -> None:
    for name, length in lengths.items():
        if length != lengths[_NAMES[1]]:
            raise ValueError(
                f"{name} and the prediction must have the same length, but have {length} and "
                f"{lengths[_NAMES[1]]} rows"
            )
