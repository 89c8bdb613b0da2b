"""What is left out of the rows: by `where`, by `ignore_index`, and by a masked array's own mask."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from numbers import Integral
from operator import and_
from typing import Any

from xpmetrics._backend import Array, Backend, is_sparse
from xpmetrics._intake.decoders import equals
from xpmetrics._intake.rows import Rows


def applied(
    rows: Rows,
    where: Array | None,
    ignore_index: Any,
    hidden: Sequence[Array | None],
    masks_cells: Collection[bool],
) -> Rows:
    """Return the rows with their masks. `where`, and the masks of masked arrays, are laid out."""
    ops, depth, kept, numeric_keep = rows.ops, len(rows.batch), [], None
    if where is not None:
        numeric_keep = None if ops.kind(where) == "bool" else where
        kept.append(where if numeric_keep is None else where != 0)
    if ignore_index is not None:
        kept.append(not_ignored(ops, rows.truth, rows.labels.names, ignore_index))
    if hidden:
        by_cell = masks_cells if rows.truth.shape[-1:] == rows.pred.shape[-1:] else ()
        kept += not_hidden(ops, [x for x in hidden if x is not None], depth, by_cell)
    keep, kept_cells = combine(ops, kept, depth)
    return replace(rows, keep=keep, kept_cells=kept_cells, numeric_keep=numeric_keep)


def combine(ops: Backend, masks: Sequence[Array], depth: int) -> tuple[Array | None, Array | None]:
    """Combine masks `(*batch, rows)` and `(*batch, rows, columns)`, with `depth` batch axes.

    Return a mask of the rows and a mask of the cells that all of them keep. A row with no cell left
    is masked. Either result is None if no mask limits it.
    """
    of_rows = [mask for mask in masks if mask.ndim == depth + 1]
    of_cells = [mask for mask in masks if mask.ndim > depth + 1]
    cells = reduce(and_, of_cells) if of_cells else None
    if cells is not None:
        of_rows.append(ops.xp.any(cells, axis=-1))
    return reduce(and_, of_rows) if of_rows else None, cells


def not_ignored(ops: Backend, truth: Any, names: list[str] | None, ignore_index: Any) -> Array:
    """Return a mask that is false where the truth, dense or sparse, holds `ignore_index`.

    If the truth held strings, `names` lists them in the order of their numbers.
    """
    if isinstance(ignore_index, bool) or not isinstance(ignore_index, Integral | str):
        raise TypeError(f"ignore_index must be a plain integer or a string, not {ignore_index!r}")
    if isinstance(ignore_index, str) != (names is not None):
        held = "numbers" if names is None else "strings"
        raise TypeError(f"y_true holds {held}, but ignore_index is {ignore_index!r}")
    code: Any = ignore_index
    if names is not None:
        code = names.index(code) if code in names else -1
    return ~equals(ops, truth.toarray() if is_sparse(truth) else truth, int(code))


def not_hidden(
    ops: Backend, hidden: Sequence[Array], depth: int, masks_cells: Collection[bool]
) -> list[Array]:
    """Turn the masks of `numpy.ma` arrays, which are true where hidden, into masks of what is kept.

    A hidden cell takes its row with it, unless every metric `masks_cells`.
    """
    xp, kept = ops.xp, [~mask for mask in hidden]
    if masks_cells and all(masks_cells):
        return kept
    cells = combine(ops, kept, depth)[1]
    if cells is not None and any(masks_cells):
        partly = xp.any(cells, axis=-1) & ~xp.all(cells, axis=-1)
        if ops.runner.read(xp.any(partly), otherwise=True):
            raise ValueError(
                "some of these metrics leave out a masked cell alone, and the others its whole "
                "row: compute them apart"
            )
    return [xp.all(mask, axis=-1) if mask.ndim > depth + 1 else mask for mask in kept]
