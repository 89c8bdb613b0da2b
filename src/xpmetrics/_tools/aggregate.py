"""From a value per window to a value per utterance."""

import math
from typing import Any, Literal

from xpmetrics._backend import Array
from xpmetrics._engine.call import on_rows, run_plan
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.group_ids import group_ids
from xpmetrics._engine.grouping import Grouping, unwrapped
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import decoders, keys, options
from xpmetrics._intake.alignment import refuse_misaligned
from xpmetrics._intake.ids import in_any_slice
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._statistics import sweep
from xpmetrics._statistics.base import SAMPLES
from xpmetrics._statistics.questions import MEDIAN
from xpmetrics._statistics.sweep import by_value
from xpmetrics._tools.results import Aggregated
from xpmetrics._types import ArrayLike, Axis


def aggregate(
    values: ArrayLike,
    ids: ArrayLike,
    method: Literal["mean", "max", "min", "sum", "median"] = "mean",
    *,
    num_groups: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    axis: Axis = 0,
) -> Aggregated:
    """One value for each id, such as a score per utterance from the scores of its windows.

    Parameters
    ----------
    values
        A number per row, or several columns.
    ids
        A string or an integer for each row, in any order.
    method
        How to join the values of one id.
    num_groups
        Says that the ids are 0..g-1, as a trace needs. A group with no rows is NaN, or sums to 0.
    sample_weight, where, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    Aggregated
        ``values`` of shape ``(*batch, groups[, columns])``, and the sorted ``ids``; strings as a
        NumPy array.

    Examples
    --------
    >>> xm.aggregate([1, 2, 4], [7, 3, 3])
    Aggregated(values=array([3., 1.]), ids=array([3, 7]))
    """
    options.one_of("method", method, "mean", "max", "min", "sum", "median")
    refuse_misaligned({"values": values, **keys.several("ids", ids)})

    def work(rows: Rows, ids: Any) -> tuple[Array, Any]:
        grouping = Grouping(group_ids(rows, "ids", ids, in_any_slice(rows)), num_groups)

        def formula(ctx: Context, samples: Samples) -> Array:
            ctx.refuse(grouping.has_bad_id, "an id is bad")
            if method == "median":
                return _median(grouping, samples)
            return _scattered(grouping, samples, method)

        reader = Reader(decoders.ignored, decoders.unbounded)
        plan = Plan(reader, (SAMPLES,), formula, "a group has no rows, or holds both infinities")
        return run_plan(rows, "aggregate", plan), grouping.ids

    inputs = Inputs(values, values, sample_weight, where)
    reduced, found = on_rows(
        work,
        inputs,
        RowKind(axis),
        ("values", "values"),
        ids,
        name="aggregate",
        differentiable=True,
    )
    return Aggregated._make((reduced, unwrapped(found)))


def _scattered(grouping: Grouping, samples: Samples, method: str) -> Array:
    """Each group's sum, mean, maximum or minimum, with shape `(*batch, groups[, columns])`."""
    ops, xp = samples.ops, samples.xp
    size = grouping.span + 1
    has_columns = samples.pred.ndim > len(samples.batch) + 1

    def per_group(scatter: Any, values: Array) -> Array:
        if values.ndim == len(samples.batch) + 1:
            found = grouping.select(scatter(grouping.codes, values, size))
            return found[..., None] if has_columns else found
        found = grouping.select(scatter(grouping.codes, xp.matrix_transpose(values), size))
        return xp.matrix_transpose(found)

    if samples.weight is None and (samples.keep is None or not samples.batch):
        values = samples.pred
        weight = grouping.select(grouping.sizes)
        weight = weight[:, None] if has_columns else weight
    else:
        values = samples.weighted(samples.only_live(samples.pred, 0.0))
        row_weight = samples.row_weight
        assert row_weight is not None  # there are weights or a mask
        weight = per_group(ops.scatter_add, row_weight)
    if method in ("sum", "mean"):
        total = per_group(ops.scatter_add, values)
        if method == "sum":
            return total
        return xp.where(weight > 0, ops.divide(total, xp.where(weight > 0, weight, 1.0)), math.nan)
    # min(x) = -max(-x), so one primitive serves both.
    sign = 1.0 if method == "max" else -1.0
    values = samples.only_live(samples.pred if method == "max" else -samples.pred, -math.inf)
    return xp.where(weight > 0, sign * per_group(ops.scatter_max, values), math.nan)


def _median(grouping: Grouping, samples: Samples) -> Array:
    """Each group's weighted median, shaped as in `_scattered`. A group with no weight is NaN."""

    def of_groups(groups: Samples, arrange: Any) -> Array:
        median = sweep.answer(groups.ops, by_value(groups, groups.pred), [MEDIAN])[0]
        filled = groups.mass() > 0
        return groups.xp.where(
            filled if filled.ndim == median.ndim else filled[..., None], median, math.nan
        )

    no_truth: Any = None  # it is never read, so it need not be gathered into the groups
    medians: Array = grouping.apply(samples._replace(truth=no_truth), of_groups)
    return medians
