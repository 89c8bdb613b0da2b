"""From `Inputs` to `Rows`: the rules of `axis`, and the errors for shapes that do not fit."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array, Backend
from xpmetrics._intake import columns, options
from xpmetrics._intake.rows import Inputs, Rows

Shape: TypeAlias = tuple[int, ...]

_PLAIN_TYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))


def lay_out(
    ops: Backend,
    inputs: Inputs,
    axis: int | None,
    arguments: tuple[str, str],
    streamed: bool = False,
) -> Rows:
    """Check that the shapes fit together, and bring them into the common layout."""
    if axis == 0 and type(axis) is int and ops.on_host and _is_plain_pair(inputs):
        truth, pred = inputs[:2]
        return Rows(ops, arguments, (), pred.size, truth, pred, streamed=streamed)
    truth_name, pred_name = arguments
    given = {truth_name: inputs.truth, pred_name: inputs.pred}
    for name, value in zip(("sample_weight", "where", "attack"), inputs.per_row[2:], strict=True):
        if value is not None:
            given[name] = value
    columns.refuse_shuffled_indexes(given, axis)
    arrays, hidden = {}, {}
    for name, value in given.items():
        array, mask = columns.to_array(ops, name, value)
        if columns.is_sparse(array) and not _can_stay_sparse(ops, array, axis):
            array = ops.asarray(array.toarray())
        if array.ndim == 0:
            raise ValueError(f"{name} must have a value per row, but is a scalar")
        arrays[name] = array
        if mask is not None:
            hidden[name] = ops.asarray(mask)

    text_pred = columns.is_text(arrays[pred_name])
    names = _number_strings(ops, arrays, *arguments)
    attack_names = _number_strings(ops, arrays, "attack")
    _check_types(ops, arrays)

    shaper = Shaper.of(ops, arrays[truth_name], arrays[pred_name], axis, arguments)
    for name, array in arrays.items():
        arrays[name] = shaper.fit(name, array, name in arguments)
    keep = arrays.get("where")
    for name, mask in hidden.items():
        mask = shaper.fit(name, mask, name in arguments)
        shown = ~(ops.xp.any(mask, axis=-1) if mask.ndim > shaper.depth + 1 else mask)
        keep = shown if keep is None else keep & shown

    batch = shaper.batch(arrays)
    if (
        (not shaper.size and not streamed)
        or 0 in batch
        or 0 in arrays[pred_name].shape[len(batch) + 1 :]
    ):
        raise ValueError(f"{pred_name} is empty: it has shape {shaper.pred_shape}")
    if ops.row_limit is not None and math.prod(arrays[pred_name].shape) > ops.row_limit:
        raise ValueError(
            f"{pred_name} has shape {shaper.pred_shape}, but one call on this backend takes "
            f"at most {ops.row_limit:,} elements: use an Accumulator or Dask"
        )
    return Rows(
        ops,
        arguments,
        batch,
        shaper.size,
        arrays[truth_name],
        arrays[pred_name],
        arrays.get("sample_weight"),
        keep,
        arrays.get("attack"),
        inputs.class_weight,
        names,
        text_pred,
        attack_names,
        shaper.pooled,
        shaper.pooled is None and shaper.pred_shape[shaper.depth + 1 :] == (1,),
        sparse=any(map(columns.is_sparse, arrays.values())),
        streamed=streamed,
    )


def _is_plain_pair(inputs: Inputs) -> bool:
    """Two NumPy vectors alone need nothing done. For few rows, finding that out is the cost."""
    truth, pred, weight, keep, attack, class_weight = inputs
    return (
        weight is keep is attack is class_weight is None
        and type(truth) is type(pred) is np.ndarray
        and truth.ndim == pred.ndim == 1
        and truth.size == pred.size > 0
        and truth.dtype in _PLAIN_TYPES
        and pred.dtype in _PLAIN_TYPES
    )


def _can_stay_sparse(ops: Backend, matrix: Any, axis: int | None) -> bool:
    return ops.on_host and axis == 0 and matrix.ndim == 2 and matrix.shape[1] > 1


def _number_strings(ops: Backend, arrays: dict[str, Array], *among: str) -> list[str] | None:
    text = [name for name in among if columns.is_text(arrays.get(name))]
    if not text:
        return None
    if text[0] != among[0]:
        raise TypeError(f"{text[0]} holds strings, but {among[0]} holds numbers")
    names, codes = columns.number_strings(*(arrays[name] for name in text))
    arrays.update(zip(text, map(ops.asarray, codes), strict=True))
    return names


def _check_types(ops: Backend, arrays: dict[str, Array]) -> None:
    if columns.is_text(arrays.get("sample_weight")):
        raise TypeError("sample_weight must hold numbers, not strings")
    keep = arrays.get("where")
    if keep is not None and keep.shape[-1] and ops.kind(keep) != "bool":
        raise TypeError(f"where must be a boolean mask with no missing value, not {keep.dtype}")
    if keep is not None and not keep.shape[-1]:
        arrays["where"] = ops.xp.astype(keep, ops.xp.bool)  # an empty list has no type


def batch_depth(axis: int, name: str, shape: Shape) -> int:
    """The number of axes before the samples, in a prediction of this shape."""
    if type(axis) is not int:
        axis = options.count("axis", axis, least=-len(shape))
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis={axis} is out of range for {name} of shape {shape}")
    depth = axis % len(shape)
    if len(shape) > depth + 2:
        raise ValueError(
            f"{name} has shape {shape}, but at most one axis, of classes or outputs, may "
            f"follow the sample axis (axis={axis})"
        )
    return depth


def pooled_shape(truth: Shape, pred: Shape, arguments: tuple[str, str]) -> Shape:
    """The axes that `axis=None` flattens."""
    if pred[: len(truth)] != truth or len(pred) > len(truth) + 1:
        raise ValueError(
            f"with axis=None, {arguments[1]} must have the shape of {arguments[0]}, {truth}, and "
            f"at most one more axis; it has {pred}"
        )
    return truth


def pool(xp: Any, name: str, array: Array, pooled: Shape) -> Array:
    """A value for each pooled sample, from an array that is flat already or broadcasts to them."""
    shape, size = tuple(array.shape), math.prod(pooled)
    if shape == (size,):
        return array
    pairs = zip(shape[::-1], pooled[::-1], strict=False)
    if len(shape) > len(pooled) or any(a not in (1, b) for a, b in pairs):
        raise ValueError(f"{name} has shape {shape}, but the samples have shape {pooled}")
    return xp.reshape(xp.broadcast_to(array, pooled), (size,))


class Shaper(NamedTuple):
    """The rules of `axis`, applied to one array at a time."""

    ops: Backend
    pred_name: str
    pred_shape: Shape
    depth: int  # the number of batch axes
    size: int
    pooled: Shape | None

    @classmethod
    def of(
        cls, ops: Backend, truth: Array, pred: Array, axis: int | None, arguments: tuple[str, str]
    ) -> "Shaper":
        name, shape = arguments[1], tuple(pred.shape)
        if axis is None:
            pooled = pooled_shape(tuple(truth.shape), shape, arguments)
            return cls(ops, name, shape, 0, math.prod(pooled), pooled)
        depth = batch_depth(axis, name, shape)
        return cls(ops, name, shape, depth, shape[depth], None)

    def fit(self, name: str, array: Array, may_have_columns: bool = False) -> Array:
        xp, shape = self.ops.xp, tuple(array.shape)
        if self.pooled is not None and may_have_columns:
            array = xp.reshape(array, (self.size, *shape[len(self.pooled) :]))
        elif self.pooled is not None:
            array = pool(xp, name, array, self.pooled)
        elif array.ndim == 1 and self.depth:
            array = xp.reshape(array, (1,) * self.depth + shape)
        if array.ndim == self.depth + 2 and array.shape[-1] == 1:
            array = array[..., 0]
        if not self.depth + 1 <= array.ndim <= self.depth + 1 + may_have_columns:
            raise ValueError(
                f"{name} has shape {shape}, which does not fit {self.pred_name} of shape "
                f"{self.pred_shape} with samples on axis {self.depth}"
            )
        if array.shape[self.depth] != self.size:
            hint = "; is axis right?" if array.shape[self.depth] in self.pred_shape else ""
            raise ValueError(
                f"{name} and {self.pred_name} must have the same length, but have "
                f"{array.shape[self.depth]} and {self.size} rows{hint}"
            )
        return array

    def batch(self, arrays: dict[str, Array]) -> Shape:
        if not self.depth:
            return ()
        leads = {name: tuple(array.shape[: self.depth]) for name, array in arrays.items()}
        try:
            return np.broadcast_shapes(*leads.values())
        except ValueError:
            listed = ", ".join(f"{name} {lead}" for name, lead in leads.items())
            raise ValueError(f"the batch axes do not broadcast: {listed}") from None
