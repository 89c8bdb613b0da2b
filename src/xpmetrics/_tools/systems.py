"""The rows of the one or two systems that an interval is about."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from xpmetrics._backend import Backend
from xpmetrics._intake import masks
from xpmetrics._intake.axes import RowAxis
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs, Rows


def lay_out_systems(
    ops: Backend,
    inputs: Inputs,
    rival: Any,
    axis: RowAxis,
    arguments: tuple[str, str],
    masks_cells: Collection[bool] = (),
) -> list[Rows]:
    """The rows of one system, or of two with the same batch and mask."""
    if rival is None:
        return [lay_out(ops, inputs, axis, arguments, masks_cells=masks_cells)]
    a, b = (
        lay_out(
            ops,
            inputs._replace(pred=pred),
            axis,
            (arguments[0], f"{arguments[1]}_{letter}"),
            masks_cells=masks_cells,
        )
        for pred, letter in ((inputs.pred, "a"), (rival, "b"))
    )
    if (a.batch, a.pred_columns) != (b.batch, b.pred_columns):
        raise ValueError(
            f"{a.origin.arguments[1]} and {b.origin.arguments[1]} must have the same shape, but "
            f"have {tuple(a.pred.shape)} and {tuple(b.pred.shape)}"
        )
    given = [x for rows in (a, b) for x in (rows.keep, rows.kept_cells) if x is not None]
    keep, kept_cells = masks.combine(ops, given, len(a.batch))
    return [replace(rows, keep=keep, kept_cells=kept_cells) for rows in (a, b)]
