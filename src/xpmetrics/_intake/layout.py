"""From `Inputs` to `Rows`, and the errors for inputs that do not fit together."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from xpmetrics._backend import PLAIN_DTYPES, Array, Backend
from xpmetrics._intake import containers, items, masks
from xpmetrics._intake.axes import Items, Regrouping, RowAxis, Shaper
from xpmetrics._intake.rows import Inputs, KnownLabels, Origin, Rows


def lay_out(
    ops: Backend,
    inputs: Inputs,
    axis: RowAxis,
    arguments: tuple[str, str],
    streamed: bool = False,
    masks_cells: Collection[bool] = (),
) -> Rows:
    """Check that the shapes fit together, and bring them into the common layout.

    `masks_cells` says of each metric whether a masked array's cell is left out without its row.
    """
    if is_plain_pair(inputs, axis) and ops.owns(inputs.pred):
        return as_plain_pair(ops, inputs, arguments, streamed)
    if isinstance(axis, Regrouping):
        return axis.rows(ops, inputs, arguments, streamed)
    if isinstance(axis, Items):
        elements = lay_out(ops, inputs._replace(weight=None), None, arguments, streamed)
        return items.as_items(elements, inputs)
    (truth_name, pred_name), given = arguments, inputs.by_name(arguments)
    containers.refuse_shuffled_indexes(given, axis)
    arrays, hidden = {}, {}
    for name, value in given.items():
        array, mask = containers.to_array(ops, name, value)
        if containers.is_sparse(array) and not _can_stay_sparse(ops, array, axis):
            array = ops.asarray(array.toarray())
        if array.ndim == 0:
            raise ValueError(f"{name} must have a value per row, but is a scalar")
        arrays[name] = array
        if mask is not None:
            hidden[name] = ops.asarray(mask)

    text_pred = containers.is_text(arrays[pred_name])
    labels = KnownLabels(_number_strings(ops, arrays, *arguments), text_pred)
    for name in inputs.columns:
        if (names := _number_strings(ops, arrays, name)) is not None:
            labels.column_names[name] = names
    _check_types(arrays)

    shaper = Shaper.of(ops.xp, arrays[truth_name], arrays[pred_name], axis, arguments)
    with_columns = (
        (*arguments, "where") if _has_mask_of_cells(shaper, arrays, truth_name) else arguments
    )
    for name, array in arrays.items():
        arrays[name] = shaper.fit(name, array, name in with_columns)
    kept, numeric_keep = [], None
    if (where := arrays.get("where")) is not None:
        numeric_keep = None if ops.kind(where) == "bool" else where
        kept.append(where if numeric_keep is None else where != 0)
    if inputs.ignore_index is not None:
        kept.append(masks.not_ignored(ops, arrays[truth_name], labels.names, inputs.ignore_index))
    if hidden:
        fitted = [shaper.fit(name, mask, name in with_columns) for name, mask in hidden.items()]
        fits_truth = arrays[truth_name].shape[-1:] == arrays[pred_name].shape[-1:]
        kept += masks.not_hidden(ops, fitted, shaper.depth, masks_cells if fits_truth else ())
    keep, kept_cells = masks.combine(ops, kept, shaper.depth)

    batch = shaper.batch(arrays)
    if (
        (not shaper.size and not streamed)
        or 0 in batch
        or 0 in arrays[pred_name].shape[len(batch) + 1 :]
    ):
        raise ValueError(f"{pred_name} is empty: it has shape {shaper.pred_shape}")
    if (
        ops.runner.row_limit is not None
        and math.prod(arrays[pred_name].shape) > ops.runner.row_limit
    ):
        raise ValueError(
            f"{pred_name} has shape {shaper.pred_shape}, but one call on this backend takes "
            f"at most {ops.runner.row_limit:,} elements: use Dask, or an Accumulator "
            "(with bins, for a rank metric)"
        )
    was_column = shaper.pooled is None and shaper.pred_shape[shaper.depth + 1 :] == (1,)
    return Rows(
        ops,
        Origin(arguments, shaper.pooled, was_column),
        labels,
        batch,
        shaper.size,
        arrays[truth_name],
        arrays[pred_name],
        arrays.get("sample_weight"),
        keep,
        {name: arrays[name] for name in inputs.columns if name in arrays},
        streamed,
        kept_cells,
        numeric_keep=numeric_keep,
    )


def _has_mask_of_cells(shaper: Shaper, arrays: dict[str, Array], truth_name: str) -> bool:
    """Whether `where` has every axis of the prediction, and ends in the truth's columns."""
    where, truth = arrays.get("where"), arrays[truth_name]
    columns = shaper.pred_shape[shaper.depth + len(shaper.pooled or (shaper.size,)) :]
    return (
        where is not None
        and not containers.is_sparse(where)
        and where.ndim == truth.ndim == len(shaper.pred_shape)
        and tuple(where.shape[-1:]) == tuple(truth.shape[-1:]) == columns
    )


def as_plain_pair(
    ops: Backend, inputs: Inputs, arguments: tuple[str, str], streamed: bool = False
) -> Rows:
    truth, pred, origin = inputs.truth, inputs.pred, Origin(arguments)
    return Rows(ops, origin, KnownLabels(), (), pred.size, truth, pred, None, None, {}, streamed)


def is_plain_pair(inputs: Inputs, axis: RowAxis) -> bool:
    """Two NumPy vectors alone need nothing done. For few rows, finding that out is the cost."""
    truth, pred, weight, keep, columns, ignore_index = inputs
    return (
        weight is keep is ignore_index is None
        and not columns
        and type(truth) is type(pred) is np.ndarray
        and type(axis) is int
        and axis == 0
        and truth.ndim == pred.ndim == 1
        and truth.size == pred.size > 0
        and truth.dtype in PLAIN_DTYPES
        and pred.dtype in PLAIN_DTYPES
    )


def _can_stay_sparse(ops: Backend, matrix: Any, axis: RowAxis) -> bool:
    """Blocks are made dense one at a time."""
    return (
        ops.runner.row_block is not None and axis == 0 and matrix.ndim == 2 and matrix.shape[1] > 1
    )


def _number_strings(ops: Backend, arrays: dict[str, Array], *among: str) -> list[str] | None:
    text = [name for name in among if containers.is_text(arrays.get(name))]
    if not text:
        return None
    if text[0] != among[0]:
        raise TypeError(f"{text[0]} holds strings, but {among[0]} holds numbers")
    names, codes = containers.number_strings(*(arrays[name] for name in text))
    arrays.update(zip(text, map(ops.asarray, codes), strict=True))
    return names


def _check_types(arrays: dict[str, Array]) -> None:
    if containers.is_text(arrays.get("sample_weight")):
        raise TypeError("sample_weight must hold numbers, not strings")
    if containers.is_text(arrays.get("where")):
        raise TypeError("where must be a boolean mask, not strings")
