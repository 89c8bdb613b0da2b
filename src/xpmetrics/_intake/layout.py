"""From `Inputs` to `Rows`: the rules of `axis`, and the errors for inputs that do not fit."""

import math
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from xpmetrics._backend import Array, Backend, Key, is_sparse
from xpmetrics._intake import containers, masks, options
from xpmetrics._intake.alignment import refuse_misaligned
from xpmetrics._intake.rows import Inputs, KnownLabels, Origin, Rows, input_names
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

    def prepared(
        self, inputs: Inputs, arguments: tuple[str, str]
    ) -> Callable[[Backend, Sequence[Any]], Rows]:
        """`lay_out` for any arrays in the places of `inputs.arrays`, which it does not keep."""
        if type(self) is RowKind:  # a subclass has a `lay_out` of its own, which takes `Inputs`
            layout = PreparedLayout(inputs, self.axis, arguments, masks_cells=self.masks_cells)
            return layout.rows_of
        empty = inputs.without_arrays()
        return lambda ops, arrays: self.lay_out(ops, empty.holding(arrays), arguments)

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


@spec
class _Layout:
    """The part of `lay_out` that follows from the shapes and types alone."""

    origin: Origin
    batch: Shape
    size: int
    reshapings: dict[int, Reshaping]  # of the inputs whose shape changes, by their place
    key: Key  # see `Rows.layout_key`

    def reshaped(self, ops: Backend, arrays: Sequence[Any]) -> list[Any]:
        """Reshape the arrays of the inputs, or masks of the same shapes. None stays None."""
        return [
            x if x is None or at not in self.reshapings else self.reshapings[at].apply(ops.xp, x)
            for at, x in enumerate(arrays)
        ]


@lru_cache(maxsize=256)
def _layout_of(
    backend: type[Backend],
    shapes_and_dtypes: tuple[tuple[Shape, Any] | None, ...],
    columns: tuple[str, ...],
    axis: Axis,
    arguments: tuple[str, str],
    streamed: bool,
) -> _Layout:
    """Check the shapes of `Inputs.arrays`, and work out how to reshape each.

    `backend` is the class of their backend, which says whose dtypes they have, and gives the limit
    on their size.
    """
    names, shapes, dtypes = input_names(arguments, columns), {}, {}
    for name, described in zip(names, shapes_and_dtypes, strict=True):
        if described is not None:
            # PyTorch's shapes are of a subclass, which would show in the messages.
            shapes[name], dtypes[name] = tuple(described[0]), described[1]
    axes, batch, fitted = _fit(shapes, axis, arguments)
    if 0 in (*batch, *fitted[axes.pred_name].shape[len(batch) + 1 :]) or not (
        axes.size or streamed
    ):
        raise ValueError(f"{axes.pred_name} is empty: it has shape {axes.pred_shape}")
    row_limit = backend.runner_type.row_limit
    if row_limit is not None and math.prod(axes.pred_shape) > row_limit:
        raise ValueError(
            f"{axes.pred_name} has shape {axes.pred_shape}, but one call on this backend takes at "
            f"most {row_limit:,} elements: use Dask, or an Accumulator (with bins, for a rank "
            "metric)"
        )
    was_column = axes.pooled is None and axes.pred_shape[axes.depth + 1 :] == (1,)
    changed = {
        at: fitted[name]
        for at, name in enumerate(names)
        if name in fitted and fitted[name] != Reshaping(shapes[name])
    }
    one_row = [(name, x.shape[len(batch) + 1 :], dtypes[name]) for name, x in fitted.items()]
    # In a stream, one plan serves batches of every size.
    key = Key([(backend, arguments, was_column, batch, None if streamed else axes.size, *one_row)])
    return _Layout(Origin(arguments, axes.pooled, was_column), batch, axes.size, changed, key)


def _fit(
    shapes: dict[str, Shape], axis: Axis, arguments: tuple[str, str]
) -> tuple[SampleAxes, Shape, dict[str, Reshaping]]:
    """Return where the samples lie, the batch shape, and the reshaping of each named input."""
    for name in arguments:
        if name not in shapes:
            raise containers.not_an_array(name, None)
    for name, shape in shapes.items():
        if not shape:
            raise ValueError(f"{name} must have a value per row, but is a scalar")
    truth, pred = (shapes[name] for name in arguments)
    axes, with_columns = SampleAxes.of(truth, pred, axis, arguments), list(arguments)
    if "where" in shapes and axes.is_mask_of_cells(shapes["where"], truth):
        with_columns.append("where")
    fitted = {name: axes.fitting(name, x, name in with_columns) for name, x in shapes.items()}
    return axes, axes.batch({name: each.shape for name, each in fitted.items()}), fitted


class PreparedLayout:
    """All of `lay_out` that is known before there are any arrays. It keeps none of `inputs`."""

    def __init__(
        self,
        inputs: Inputs,
        axis: Axis,
        arguments: tuple[str, str],
        streamed: bool = False,
        masks_cells: Collection[bool] = (),
    ) -> None:
        self.columns, self.ignore_index = tuple(inputs.columns), inputs.ignore_index
        self.axis, self.arguments = _whole_numbers(axis), arguments
        self.streamed, self.masks_cells = streamed, masks_cells

    def rows_of(self, ops: Backend, arrays: Sequence[Any]) -> Rows:
        """Lay out arrays that are in the order of `Inputs.arrays`."""
        hidden: Sequence[Any] = ()
        if described := ops.describe_if_ready(arrays):
            labels = KnownLabels()
        else:
            inputs = Inputs(None, None, columns=dict.fromkeys(self.columns)).holding(arrays)
            arrays, hidden, labels = _as_arrays(ops, inputs, self.axis, self.arguments)
            described = tuple([x if x is None else (x.shape, x.dtype) for x in arrays])
        backend: type = type(ops)
        layout = _layout_of(
            backend, described, self.columns, self.axis, self.arguments, self.streamed
        )
        if layout.reshapings:
            arrays, hidden = layout.reshaped(ops, arrays), layout.reshaped(ops, hidden)
        truth, pred, weight, where = arrays[:4]
        columns = _given(self.columns, arrays[4:]) if self.columns else {}
        origin, batch, size = layout.origin, layout.batch, layout.size
        keep = None  # masks come below
        rows = Rows(
            ops, origin, labels, batch, size, truth, pred, weight, keep, columns, self.streamed
        )
        if where is not None or hidden or self.ignore_index is not None:
            rows = masks.applied(rows, where, self.ignore_index, hidden, self.masks_cells)
        rows.layout_key = layout.key  # type: ignore[misc]  # only new rows are ever given one
        return rows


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
    prepared = PreparedLayout(inputs, axis, arguments, streamed, masks_cells)
    return prepared.rows_of(ops, inputs.arrays)


def _given(names: Sequence[str], arrays: Sequence[Any]) -> dict[str, Array]:
    return {name: x for name, x in zip(names, arrays, strict=True) if x is not None}


def _as_arrays(
    ops: Backend, inputs: Inputs, axis: Axis, arguments: tuple[str, str]
) -> tuple[list[Any], list[Any], KnownLabels]:
    """Convert `inputs.arrays` to arrays of the backend, with strings replaced by their numbers.

    Return those, the mask of each that was a masked array (or `[]` if none was), and the strings.
    """
    given = inputs.by_name(arguments)
    refuse_misaligned(given, axis)
    arrays: dict[Any, Array] = {}
    hidden: dict[Any, Array] = {}
    for name, value in given.items():
        array, mask = containers.to_array(ops, name, value)
        if is_sparse(array) and not _can_stay_sparse(ops, name, array, axis):
            array = ops.asarray(array.toarray())
        arrays[name] = array
        if mask is not None:
            hidden[name] = ops.asarray(mask)
    labels = KnownLabels()
    if any(map(containers.is_text, arrays.values())):
        labels = _number_all_strings(ops, arrays, arguments, inputs.columns)
    named = zip(input_names(arguments, inputs.columns), inputs.arrays, strict=True)
    names = [None if value is None else name for name, value in named]
    return [arrays.get(x) for x in names], [hidden.get(x) for x in names] if hidden else [], labels


def _number_all_strings(
    ops: Backend, arrays: dict[str, Array], arguments: tuple[str, str], columns: Iterable[str]
) -> KnownLabels:
    """Replace the strings of the labels and of the columns, in place. Refuse them elsewhere."""
    is_text_pred = containers.is_text(arrays[arguments[1]])
    labels = KnownLabels(_number_strings(ops, arrays, *arguments), is_text_pred)
    for name in columns:
        if (names := _number_strings(ops, arrays, name)) is not None:
            labels.column_names[name] = names
    if containers.is_text(arrays.get("sample_weight")):
        raise TypeError("sample_weight must hold numbers, not strings")
    if containers.is_text(arrays.get("where")):
        raise TypeError("where must be a boolean mask, not strings")
    return labels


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
