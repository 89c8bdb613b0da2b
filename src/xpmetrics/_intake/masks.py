"""What is left out of the rows: by `where`, by `ignore_index`, and by a masked array's own mask."""

from collections.abc import Collection, Sequence
from functools import reduce
from numbers import Integral
from operator import and_
from typing import Any

from xpmetrics._backend import Array, Backend, is_sparse
from xpmetrics._intake.decoders import equals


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
