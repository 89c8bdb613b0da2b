"""Any metric, for each group of rows."""

import math
from dataclasses import replace
from typing import Any

from xpmetrics._backend import Array, map_leaves
from xpmetrics._engine.conclusion import warn
from xpmetrics._engine.executor import Executor
from xpmetrics._engine.group_ids import group_ids
from xpmetrics._engine.grouping import Grouping, unwrapped
from xpmetrics._engine.subsets import Subsets
from xpmetrics._intake import keys
from xpmetrics._intake.alignment import refuse_misaligned
from xpmetrics._intake.decoders import ignored
from xpmetrics._intake.ids import in_any_slice, per_row
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader
from xpmetrics._tools.calling import call_on, stack_results
from xpmetrics._tools.results import Grouped
from xpmetrics._tools.selection import Metrics, SelectedMetric, Selection, given, select
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label


def by_group(
    metrics: Metrics,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    groups: ArrayLike,
    shared: ArrayLike | None = None,
    num_groups: int | None = None,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
    **options: Any,
) -> Grouped:
    """Each metric on each group of rows. An undefined group is NaN, and the others stand.

    Parameters
    ----------
    metrics, **options
        As in `evaluate`.
    y_true, y_pred
        As the metrics take them.
    groups
        A key for each row: an integer, a string, a date or a category. A tuple of several such
        arrays groups by each combination that occurs, whose id is then a tuple.
    shared
        A mask of rows that join every group, whatever their own id: all bona fide trials against
        each attack.
    num_groups
        Says that the ids are 0..g-1, as a trace needs.
    sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    Grouped
        The sorted ``ids``, and ``values``: what `evaluate` gives, with an axis of groups after
        the batch axes. Curves and reports, whose lengths differ, are a list with one per group,
        or None for a group with no weight.

    Examples
    --------
    >>> attack = ["-", "-", "A1", "A1", "A2"]
    >>> y, score = np.array([1, 1, 0, 0, 0]), [5, 3, 1, 2, 4]
    >>> xm.by_group("roc_auc_score", y, score, groups=attack, shared=y == 1)
    Grouped(ids=array(['A1', 'A2'], dtype='<U2'), values=array([1. , 0.5]))
    """
    selection, columns = select(
        metrics, {**options, **given(class_weight=class_weight, ignore_index=ignore_index)}
    )
    inputs = selection.inputs(y_true, y_pred, sample_weight, where, columns)

    refuse_misaligned(
        {"y_true": y_true, "y_pred": y_pred, **keys.several("groups", groups), "shared": shared},
        axis,
    )

    def work(rows: Rows, groups: Any, shared: Any) -> tuple[Any, list[Any]]:
        member = in_any_slice(rows)
        if shared is not None:
            shared = shared_rows(rows, shared)
            member = ~shared if member is None else member & ~shared
        grouping = Grouping(group_ids(rows, "groups", groups, member), num_groups)
        return grouping.ids, _each_metric(selection, rows, grouping, shared)

    ids, results = selection.on_rows("by_group", work, inputs, axis, groups, shared)
    return Grouped._make((unwrapped(ids), selection.pack(results)))


def shared_rows(rows: Rows, shared: Any) -> Array:
    """The caller's `shared`, as a mask of shape `(rows,)`."""
    mask = per_row(rows, "shared", shared).truth
    if rows.ops.kind(mask) != "bool":
        raise TypeError(f"shared must be a boolean mask, not {mask.dtype}")
    return mask


def rows_with_weight(rows: Rows) -> Array | None:
    """A mask of the rows that carry weight, or None if all do. Bad weights raise."""
    whole_rows = replace(rows, kept_cells=None).whole()
    return Reader(ignored, ignored).read(whole_rows, may_wait=True)[0].live


def _each_metric(
    selection: Selection, rows: Rows, grouping: Grouping, shared: Array | None
) -> list[Any]:
    """Each metric's result for all the groups.

    Metrics whose results have a fixed shape run once, with the groups as a batch axis. Curves,
    reports and plain functions run on one group at a time.
    """
    stackable = {
        at: x for at, x in selection.configured.items() if x.plan(Outline.of(rows)).stackable
    }
    found = Subsets(Executor.of(list(stackable.values()), rows)).run(
        lambda samples, function, cells: grouping.apply(samples, function, shared, cells),
        spoilt=grouping.has_bad_id,
    )
    results = dict(zip(stackable, found, strict=True))
    return [
        results[place] if place in results else _group_by_group(selected, rows, grouping, shared)
        for place, selected in enumerate(selection.items)
    ]


def _group_by_group(
    selected: SelectedMetric, rows: Rows, grouping: Grouping, shared: Array | None
) -> Any:
    """One metric on each group's own rows and the `shared` ones, in turn.

    A plain function's results are stacked if they can be, with NaN for a group with no weight.
    Other results stay a list, with None for such a group.
    """
    ops = rows.ops
    ops.runner.refuse_trace(
        TypeError(
            f"{selected.key} is called on each group's own rows, whose number a JAX trace cannot "
            "know: use jax.vmap over where=, or for your own metric, xpmetrics.extend"
        )
    )
    common = ops.arange(0) if shared is None else ops.runner.places_of(shared)
    indexes = [ops.sort(ops.xp.concat([own, common])) for own in grouping.members()]
    live = rows_with_weight(rows)

    def has_weight(index: Array) -> bool:
        return bool(index.shape[0] and (live is None or ops.xp.any(ops.take(live, index))))

    def on_rows(index: Array) -> Any:
        if selected.metric is None:
            return call_on(selected, rows, index)
        own = replace(rows.only(index), labels=replace(rows.labels, found={}))
        return Executor.of([selected.configured], own).run()[0]

    results = [on_rows(index) if has_weight(index) else None for index in indexes]
    if all(result is None for result in results):
        raise ValueError("the input is empty: sample_weight is all zero, or where masks every row")
    if any(result is None for result in results):
        warn(f"{selected.key} is undefined for some groups: their rows have no weight")
    if selected.metric is not None:
        return results
    example = next(result for result in results if result is not None)
    nothing = map_leaves(lambda leaf: leaf * math.nan, example)
    results = [nothing if x is None else x for x in results]
    stacked = None if isinstance(example, dict) else stack_results(ops, results, len(rows.batch))
    return results if stacked is None else stacked
