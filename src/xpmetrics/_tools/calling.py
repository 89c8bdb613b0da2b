"""Calling a function on some of the rows, for a user's plain function, which has no plan."""

from typing import Any

import numpy as np

from xpmetrics._backend import Array, Backend, arrays_in, map_leaves
from xpmetrics._intake.rows import Rows
from xpmetrics._tools.selection import SelectedMetric


def call_on(selected: SelectedMetric, rows: Rows, index: Array | None) -> Any:
    """Call a plain function on the rows at the 1-D `index`, or on all if that is None.

    The mask is passed as `where=` if the function takes that. Otherwise masked rows are dropped.
    """
    ops, depth = rows.ops, len(rows.batch)
    if depth and not selected.takes("axis"):
        raise TypeError(f"{selected.key} takes no axis=, so it cannot be given batch axes")
    rows = rows.whole()
    keep: Any = rows.keep
    if rows.kept_cells is not None:
        if not selected.takes("where"):
            raise TypeError(f"{selected.key} takes no where=, so no cell can be left out for it")
        keep = rows.kept_cells & keep[..., None]
    if keep is not None and not selected.takes("where"):
        refusal = TypeError(
            f"{selected.key} takes no where=, and here no row can be left out for it"
        )
        if depth:
            raise refusal
        ops.runner.refuse_trace(refusal)
        index = ops.arange(rows.size) if index is None else index
        index = ops.compress(ops.take(keep, index), index)[0]
        keep = None

    def chosen(array: Array, names: list[str] | None = None) -> Any:
        """The array at `index`. With `names`, its codes become a NumPy array of the strings."""
        array = array if index is None else ops.xp.take(array, index, axis=depth)
        if names is None:
            return array
        codes = np.nan_to_num(ops.to_host(array), nan=-1).astype(int)
        # A missing value has the code -1, which picks the None.
        return np.array([*names, None], object)[codes]

    options = {key: value for key, value in selected.options.items() if key != "axis"}
    if depth:
        options["axis"] = depth
    if keep is not None:
        options["where"] = chosen(keep)
    if rows.weight is not None:
        options["sample_weight"] = chosen(rows.weight)
    for name in filter(selected.takes, rows.columns):
        options[name] = chosen(rows.columns[name], rows.labels.column_names.get(name))
    pred = chosen(rows.pred, rows.labels.names if rows.labels.text_pred else None)
    return selected.function(chosen(rows.truth, rows.labels.names), pred, **options)


def stack_results(ops: Backend, results: list[Any], axis: int) -> Any | None:
    """The results along a new axis, or None if they are not numbers of one shape."""

    def stack(*leaves: Any) -> Array:
        arrays = [ops.widen(ops.asarray(leaf)) for leaf in leaves]
        return ops.xp.stack(arrays, axis=min(axis, arrays[0].ndim))

    try:
        stacked = map_leaves(stack, *results)
    except (KeyError, ValueError, TypeError, RuntimeError):
        return None
    return stacked if arrays_in(stacked) else None
