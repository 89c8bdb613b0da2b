"""Inputs of the tools that have one value per row for the whole batch: ids and `shared`."""

from dataclasses import replace
from typing import Any

import numpy as np

from xpmetrics._backend import Array
from xpmetrics._intake import containers
from xpmetrics._intake.layout import lay_out, pooling
from xpmetrics._intake.rows import Inputs, QueryMembers, Rows


def per_row(rows: Rows, name: str, value: Any, keep: Array | None = None) -> Rows:
    """Lay out an array with a value for each of the `rows`, such as group ids.

    Return it as the truth of new rows of shape `(size,)`, masked by `keep`, so that the decoders
    and the searches for labels work on it.
    """
    ops = rows.ops
    if rows.origin.members is not None:
        return replace(_per_whole(rows.origin.members, name, value), keep=keep)
    array, hidden = containers.to_array(ops, name, value)
    shape = tuple(array.shape)
    if hidden is not None:
        raise ValueError(f"{name} cannot have masked elements: leave those rows out with where=")
    if rows.origin.pooled is not None and shape not in ((), (rows.size, 1)):
        xp = np if containers.is_text(array) else ops.xp
        if rows.origin.ids_by_item:
            array = xp.reshape(array, (-1, *[1] * (len(rows.origin.pooled) - 1)))
        array = pooling(name, tuple(array.shape), rows.origin.pooled).apply(xp, array)
    if tuple(array.shape) not in ((rows.size,), (rows.size, 1)):
        raise ValueError(
            f"{name} must have one value for each of {rows.size} rows, but has shape {shape}"
        )
    return replace(lay_out(ops, Inputs(array, array), 0, (name, name)), keep=keep)


def _per_whole(members: QueryMembers, name: str, value: Any) -> Rows:
    """`per_row` for rows that are queries, from a value for each of their items.

    The items of a query must agree. Under a trace, which cannot raise, all ids become -1 if not.
    """
    ops, kept = members.rows.ops, in_any_slice(members.rows)
    each = per_row(members.rows, name, value)
    wholes = each.only(members.example)
    own = ops.take(wholes.truth, members.whole)
    differs = (own != each.truth) & (own == own)  # a missing id has an error of its own
    differs = ops.xp.any(differs if kept is None else differs & kept)
    if ops.runner.read(differs, otherwise=False):
        raise ValueError(f"{name} must be the same for all the rows of one query")
    if ops.runner.can_read or ops.kind(own) == "bool":
        return wholes
    return replace(wholes, truth=ops.xp.where(differs, -1, ops.widen(wholes.truth)))


def in_any_slice(rows: Rows) -> Array | None:
    """Return a mask `(size,)` of the rows that some slice keeps, or None if none is masked."""
    if rows.keep is None or not rows.batch:
        return rows.keep
    return rows.ops.xp.any(rows.keep, axis=tuple(range(len(rows.batch))))
