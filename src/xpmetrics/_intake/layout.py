"""From `Inputs` to `Rows`: the rules of `axis`, and the errors for inputs that do not fit."""

import math
import sys
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from xpmetrics._backend import PLAIN_DTYPES, Array, Backend, is_sparse
from xpmetrics._intake import containers, masks, options
from xpmetrics._intake.alignment import refuse_misaligned
from xpmetrics._intake.rows import Inputs, KnownLabels, Origin, Rows
from xpmetrics._intake.spec import spec
from xpmetrics._types import Axis

Shape: TypeAlias = tuple[int, ...]


@spec
class RowKind:
    """What a row is. Here it is a sample; subclasses make one of each item, or of each query."""

    unit: ClassVar[Literal["sample", "item", "query"]] = "sample"
    follows_truth: ClassVar[bool] = False  # the truth picks the device, and not the prediction
    axis: Axis = 0  # where the samples lie in the prediction
    # For each metric of these rows: whether a masked array's cell is left out without its row.
    masks_cells: frozenset[bool] = frozenset([False])

    def lay_out(
        self, ops: Backend, inputs: Inputs, arguments: tuple[str, str], streamed: bool = False
    ) -> Rows:
        return lay_out(ops, inputs, self.axis, arguments, streamed, self.masks_cells)

    def joined(self, other: Self) -> Self:
        """The kind whose rows serve the metrics of both. They have the same axis."""
        return replace(self, masks_cells=self.masks_cells | other.masks_cells)

    @property
    def key_parts(self) -> tuple[Any, ...]:
        return self.axis, sorted(self.masks_cells)


# The rules of `axis`, which need only shapes


def _whole_numbers(axis: Any) -> Axis:
    """`axis` in plain integers, which are safe to compare: True would equal 1."""
    if axis is None or type(axis) is int:
        return axis
    if isinstance(axis, tuple):
        return tuple(options.count("axis", each, least=-sys.maxsize) for each in axis)
    return options.count("axis", axis, least=-sys.maxsize)


def _position(axis: Any, name: str, shape: Shape) -> int:
    """Return `axis` counted from the front, or raise if `shape` has no such axis."""
    axis = options.count("axis", axis, least=-sys.maxsize)
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis={axis} is out of range for {name} of shape {shape}")
    return int(axis % len(shape))


def sample_axes(axis: int | tuple[int, ...], name: str, shape: Shape) -> range:
    """The axes that hold the samples, in a prediction of this shape."""
    listed = axis if isinstance(axis, tuple) else (axis,)
    places = sorted(_position(each, name, shape) for each in listed)
    if not places or places != list(range(places[0], places[0] + len(places))):
        raise ValueError(f"axis={axis} must name one or more adjacent axes, each once")
    if len(shape) > places[-1] + 2:
        raise ValueError(
            f"{name} has shape {shape}, but at most one axis, of classes or outputs, may "
            f"follow the sample axis (axis={axis}); axis=None or a tuple pools several"
        )
    return range(places[0], places[-1] + 1)


def pooled_shape(truth: Shape, pred: Shape, arguments: tuple[str, str]) -> Shape:
    """Return the shape of the axes that `axis=None` flattens, which is that of the truth."""
    if pred[: len(truth)] != truth or len(pred) > len(truth) + 1:
        raise ValueError(
            f"with axis=None, {arguments[1]} must have the shape of {arguments[0]}, {truth}, and "
            f"at most one more axis; it has {pred}"
        )
    return truth


class Reshaping(NamedTuple):
    """A recipe that takes an array of a known shape to `shape`."""

    shape: Shape
    broadcast_to: Shape | None = None  # done first

    def apply(self, xp: Any, array: Array) -> Array:
        if self.broadcast_to is not None:
            array = xp.broadcast_to(array, self.broadcast_to)
        return array if tuple(array.shape) == self.shape else xp.reshape(array, self.shape)


def pooling(name: str, shape: Shape, pooled: Shape, depth: int = 0) -> Reshaping:
    """Return the reshaping that flattens an array with a value per sample, such as the weights.

    The array, of `shape`, is broadcast to the `pooled` axes, which then become one. The result has
    `depth` batch axes and then the rows, or just the rows if it was flat already.
    """
    size = math.prod(pooled)
    if shape == (size,):
        return Reshaping(shape)
    lead = shape[: -len(pooled)]
    pairs = zip(shape[::-1], pooled[::-1], strict=False)  # broadcasting aligns the last axes
    if len(lead) > depth or any(a not in (1, b) for a, b in pairs):
        raise ValueError(f"{name} has shape {shape}, but the samples have shape {pooled}")
    fits_leading = all(a in (1, b) for a, b in zip(shape, pooled, strict=False))
    if len(shape) < len(pooled) and math.prod(shape) > 1 and fits_leading:
        added = ", ".join(["None"] * (len(pooled) - len(shape)))
        raise ValueError(
            f"{name} has shape {shape}, which fits the first axes of the samples, {pooled}, as "
            f"well as their last: pass {name}[{':, ' * len(shape)}{added}] for the first, or "
            f"{name}[{added}] for the last"
        )
    padding = (1,) * (depth - len(lead))
    return Reshaping((*padding, *lead, size), broadcast_to=(*lead, *pooled))


class SampleAxes(NamedTuple):
    """Where `axis` puts the samples in a prediction, and how the other arrays fit that."""

    pred_name: str
    pred_shape: Shape
    depth: int  # the number of batch axes
    size: int  # the number of rows
    pooled: Shape | None  # the shape of the axes that become the rows, if they are not just one

    @classmethod
    def of(cls, truth: Shape, pred: Shape, axis: Axis, arguments: tuple[str, str]) -> "SampleAxes":
        name = arguments[1]
        if axis is None:
            pooled = pooled_shape(truth, pred, arguments)
            return cls(name, pred, 0, math.prod(pooled), pooled)
        axes = sample_axes(axis, name, pred)
        own = pred[axes.start : axes.stop]
        return cls(name, pred, axes.start, math.prod(own), own if len(own) > 1 else None)

    def flattening(self, name: str, shape: Shape, may_have_columns: bool) -> Reshaping:
        """Return the reshaping that makes one axis of the pooled ones, if there are any."""
        pooled = self.pooled
        if pooled is None:
            return Reshaping(shape)
        if not may_have_columns:
            return pooling(name, shape, pooled, self.depth)
        start = 0 if shape == pooled else self.depth  # labels may serve the whole batch
        if shape[start : start + len(pooled)] != pooled:
            raise self._misfit(name, shape)
        return Reshaping((*shape[:start], self.size, *shape[start + len(pooled) :]))

    def _misfit(self, name: str, shape: Shape) -> ValueError:
        place = f"on axis {self.depth}" if self.pooled is None else f"of shape {self.pooled}"
        return ValueError(
            f"{name} has shape {shape}, which does not fit {self.pred_name} of shape "
            f"{self.pred_shape} with samples {place}"
        )

    def fitting(self, name: str, given: Shape, may_have_columns: bool = False) -> Reshaping:
        """Return the reshaping to `(*batch, rows[, columns])`, or raise if the array cannot fit.

        A vector serves the whole batch, and gets batch axes of length 1. A single column is
        dropped.
        """
        shape, broadcast_to = self.flattening(name, given, may_have_columns)
        if len(shape) == 1:
            shape = (1,) * self.depth + shape
        if len(shape) == self.depth + 2 and shape[-1] == 1:
            shape = shape[:-1]
        most_axes = self.depth + (2 if may_have_columns else 1)
        if not self.depth + 1 <= len(shape) <= most_axes:
            raise self._misfit(name, given)
        if shape[self.depth] != self.size:
            hint = "; is axis right?" if shape[self.depth] in self.pred_shape else ""
            raise ValueError(
                f"{name} and {self.pred_name} must have the same length, but have "
                f"{shape[self.depth]} and {self.size} rows{hint}"
            )
        return Reshaping(shape, broadcast_to)

    def batch(self, shapes: dict[str, Shape]) -> Shape:
        """The batch shape that these fitted shapes broadcast to."""
        if not self.depth:
            return ()
        leads = {name: shape[: self.depth] for name, shape in shapes.items()}
        try:
            return np.broadcast_shapes(*leads.values())
        except ValueError:
            listed = ", ".join(f"{name} {lead}" for name, lead in leads.items())
            raise ValueError(f"the batch axes do not broadcast: {listed}") from None

    def is_mask_of_cells(self, where: Shape, truth: Shape) -> bool:
        """Whether `where` has every axis of the prediction, and ends in the truth's columns."""
        columns = self.pred_shape[self.depth + len(self.pooled or (self.size,)) :]
        has_every_axis = len(where) == len(truth) == len(self.pred_shape)
        return has_every_axis and where[-1:] == truth[-1:] == columns


# Laying out the arrays


class _Layout(NamedTuple):
    """The part of `lay_out` that follows from the shapes alone."""

    origin: Origin
    batch: Shape
    size: int
    reshapings: dict[str, Reshaping]  # of the inputs whose shape changes


@lru_cache(maxsize=256)
def _layout_of(
    named_shapes: tuple[tuple[str, Shape], ...],
    axis: Axis,
    arguments: tuple[str, str],
    streamed: bool,
) -> _Layout:
    """Check the shapes of the named inputs, and work out how to reshape each."""
    shapes, (truth_name, pred_name) = dict(named_shapes), arguments
    for name, shape in named_shapes:
        if not shape:
            raise ValueError(f"{name} must have a value per row, but is a scalar")
    axes = SampleAxes.of(shapes[truth_name], shapes[pred_name], axis, arguments)
    with_columns = list(arguments)
    if "where" in shapes and axes.is_mask_of_cells(shapes["where"], shapes[truth_name]):
        with_columns.append("where")
    fitted = {name: axes.fitting(name, shape, name in with_columns) for name, shape in named_shapes}
    batch = axes.batch({name: each.shape for name, each in fitted.items()})
    columns = fitted[pred_name].shape[len(batch) + 1 :]
    if 0 in (*batch, *columns) or not (axes.size or streamed):
        raise ValueError(f"{pred_name} is empty: it has shape {axes.pred_shape}")
    was_column = axes.pooled is None and axes.pred_shape[axes.depth + 1 :] == (1,)
    changed = {name: each for name, each in fitted.items() if each != Reshaping(shapes[name])}
    return _Layout(Origin(arguments, axes.pooled, was_column), batch, axes.size, changed)


def lay_out(
    ops: Backend,
    inputs: Inputs,
    axis: Axis,
    arguments: tuple[str, str],
    streamed: bool = False,
    masks_cells: Collection[bool] = (),
) -> Rows:
    """Check that the inputs fit together, and bring each to `(*batch, rows[, columns])`.

    `arguments` are the caller's names for the truth and the prediction. See `RowKind` for
    `masks_cells`.
    """
    truth_name, pred_name = arguments
    axis = _whole_numbers(axis)
    arrays, hidden, labels = _as_arrays(ops, inputs, axis, arguments)
    shapes = tuple([(name, tuple(array.shape)) for name, array in arrays.items()])
    origin, batch, size, reshapings = _layout_of(shapes, axis, arguments, streamed)
    limit = ops.runner.row_limit
    if limit is not None and math.prod(shape := tuple(arrays[pred_name].shape)) > limit:
        raise ValueError(
            f"{pred_name} has shape {shape}, but one call on this backend takes at most "
            f"{limit:,} elements: use Dask, or an Accumulator (with bins, for a rank metric)"
        )
    for name, reshaping in reshapings.items():
        arrays[name] = reshaping.apply(ops.xp, arrays[name])
        if name in hidden:
            hidden[name] = reshaping.apply(ops.xp, hidden[name])

    truth, pred = arrays[truth_name], arrays[pred_name]
    kept = []  # the masks from `where`, `ignore_index` and masked arrays
    numeric_keep = None
    if (where := arrays.get("where")) is not None:
        numeric_keep = None if ops.kind(where) == "bool" else where
        kept.append(where if numeric_keep is None else where != 0)
    if inputs.ignore_index is not None:
        kept.append(masks.not_ignored(ops, truth, labels.names, inputs.ignore_index))
    if hidden:
        by_cell = masks_cells if truth.shape[-1:] == pred.shape[-1:] else ()
        kept += masks.not_hidden(ops, list(hidden.values()), len(batch), by_cell)
    keep, kept_cells = masks.combine(ops, kept, len(batch)) if kept else (None, None)
    columns = {name: arrays[name] for name in inputs.columns if name in arrays}
    weight = arrays.get("sample_weight")
    return Rows(
        ops,
        origin,
        labels,
        batch,
        size,
        truth,
        pred,
        weight,
        keep,
        columns,
        streamed,
        kept_cells,
        numeric_keep=numeric_keep,
    )


def _as_arrays(
    ops: Backend, inputs: Inputs, axis: Axis, arguments: tuple[str, str]
) -> tuple[dict[str, Array], dict[str, Array], KnownLabels]:
    """Convert the inputs to arrays of the backend, with strings replaced by their numbers.

    Return the arrays by name, the masks of those that were masked arrays, and the strings.
    """
    given = inputs.by_name(arguments)
    refuse_misaligned(given, axis)
    arrays, hidden, texts = {}, {}, {}
    for name, value in given.items():
        if type(value) is np.ndarray and value.dtype in PLAIN_DTYPES:
            arrays[name] = ops.asarray(value)
            continue
        array, mask = containers.to_array(ops, name, value)
        if containers.is_text(array):
            texts[name] = array
        elif is_sparse(array) and not _can_stay_sparse(ops, name, array, axis):
            array = ops.asarray(array.toarray())
        arrays[name] = array
        if mask is not None:
            hidden[name] = ops.asarray(mask)
    if not texts:
        return arrays, hidden, KnownLabels()
    labels = KnownLabels(_number_strings(ops, arrays, *arguments), arguments[1] in texts)
    for name in inputs.columns:
        if (names := _number_strings(ops, arrays, name)) is not None:
            labels.column_names[name] = names
    if "sample_weight" in texts:
        raise TypeError("sample_weight must hold numbers, not strings")
    if "where" in texts:
        raise TypeError("where must be a boolean mask, not strings")
    return arrays, hidden, labels


def _can_stay_sparse(ops: Backend, name: str, matrix: Any, axis: Axis) -> bool:
    """Whether its blocks of rows can be made dense one at a time. Masks are combined whole."""
    in_blocks = ops.runner.row_block is not None and axis == 0 and name != "where"
    return in_blocks and matrix.ndim == 2 and matrix.shape[1] > 1


def _number_strings(ops: Backend, arrays: dict[str, Array], *among: str) -> list[str] | None:
    """Replace the strings in the arrays named `among` by their places in one sorted list.

    `arrays` is changed in place. Return that list, or None if none of them holds strings.
    """
    text = [name for name in among if containers.is_text(arrays.get(name))]
    if not text:
        return None
    if text[0] != among[0]:
        raise TypeError(f"{text[0]} holds strings, but {among[0]} holds numbers")
    names, codes = containers.number_strings(*(arrays[name] for name in text))
    arrays.update(zip(text, map(ops.asarray, codes), strict=True))
    return names
