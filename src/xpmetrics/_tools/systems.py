"""The rows of the systems that an interval, a comparison or a table is about."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xpmetrics._backend import map_leaves
from xpmetrics._intake import masks
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.rows import Inputs, Rows


def arguments_of_first(arguments: tuple[str, str], rival: Any) -> tuple[str, str]:
    """The names of the truth and of the first system's prediction, such as `y_pred_a`."""
    return arguments if rival is None else (arguments[0], f"{arguments[1]}_a")


def with_rival(a: Rows, inputs: Inputs, rival: Any, row_kind: RowKind) -> list[Rows]:
    """The rows of system a and, if there is a `rival` prediction, those of system b.

    A row or cell that is masked in either system is masked in both, so that they stay paired.
    """
    if rival is None:
        return [a]
    arguments = a.arguments[0], f"{a.arguments[1].removesuffix('_a')}_b"
    b = row_kind.lay_out(a.ops, inputs._replace(pred=rival), arguments)
    return with_one_mask([a, b])


def with_one_mask(systems: list[Rows]) -> list[Rows]:
    """The rows of systems of one shape, with whatever is masked in any of them masked in all."""
    a = systems[0]
    for b in systems[1:]:
        if (a.batch, a.pred_columns) != (b.batch, b.pred_columns):
            raise ValueError(
                f"{a.arguments[1]} and {b.arguments[1]} must have the same shape, but "
                f"have {tuple(a.pred.shape)} and {tuple(b.pred.shape)}"
            )
    given = [x for rows in systems for x in (rows.keep, rows.kept_cells) if x is not None]
    keep, kept_cells = masks.combine(a.ops, given, len(a.batch))
    return [replace(rows, keep=keep, kept_cells=kept_cells) for rows in systems]


def difference(systems: Sequence[list[Any]]) -> list[Any]:
    """The results of a single system as they are, or those of the first less the second's."""
    return systems[0] if len(systems) == 1 else list(map_leaves(operator.sub, *systems))
