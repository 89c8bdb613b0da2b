"""Any metric, for each group of rows."""

import math
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._engine.gather import Shares
from xpmetrics._engine.run import backend_of, explainer, refuse_lazy
from xpmetrics._engine.verdict import conclude, warn
from xpmetrics._intake import columns
from xpmetrics._intake.ids import in_any_slice, per_row
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._intake.samples import Reader
from xpmetrics._intake.values import ignored
from xpmetrics._tools.calling import call_on, stack_results
from xpmetrics._tools.grouping import Grouping, unwrapped
from xpmetrics._tools.reweighing import Prepared
from xpmetrics._tools.selection import Choice, Metrics, Selection, given, select


class Grouped(NamedTuple):
    ids: Array
    values: Any


def by_group(
    metrics: Metrics,
    y_true: Array,
    y_pred: Array,
    *,
    groups: Any,
    shared: Array | None = None,
    num_groups: int | None = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
    attack: Array | None = None,
    **options: Any,
) -> Grouped:
    """Each metric on each group of rows. An undefined group is NaN, and the others stand.

    Parameters
    ----------
    metrics, attack, **options
        As in `evaluate`.
    groups
        A string or an integer for each row.
    shared
        A mask of rows that join every group, whatever their own id: all bona fide trials
        against each attack.
    num_groups
        Says that the ids are 0..g-1, as a trace needs.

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
    selection = select(metrics, {**options, **given(class_weight=class_weight)})
    inputs = Inputs(y_true, y_pred, sample_weight, where, attack)
    refuse_lazy("by_group", *inputs, groups, shared)
    columns.refuse_shuffled_indexes(
        {"y_true": y_true, "y_pred": y_pred, "groups": groups, "shared": shared}
    )
    axis = selection.common_axis(axis)

    def work(ops: Backend, groups: Any, shared: Any, *arrays: Any) -> tuple[Any, list[Any]]:
        rows = lay_out(ops, Inputs(*arrays), axis, ("y_true", "y_pred"))
        member = in_any_slice(rows)
        if shared is not None:
            shared = per_row(rows, "shared", shared).truth
            if ops.kind(shared) != "bool":
                raise TypeError(f"shared must be a boolean mask, not {shared.dtype}")
            member = ~shared if member is None else member & ~shared
        grouping = Grouping(per_row(rows, "groups", groups, member), num_groups)
        return grouping.ids, _each_metric(selection, rows, grouping, shared)

    ops = backend_of(inputs, groups, shared, *selection.traceable())
    ids, results = ops.run(work, groups, shared, *inputs, **selection.needs())
    return Grouped(unwrapped(ids), selection.pack(results))


def _each_metric(
    selection: Selection, rows: Rows, grouping: Grouping, shared: Array | None
) -> list[Any]:
    results: dict[int, Any] = {}
    for class_weight, recipes in selection.by_class_weight():
        weighted = rows.weighted_by(class_weight)
        plans = {place: recipe.planner(weighted) for place, recipe in recipes.items()}
        plans = {place: plan for place, plan in plans.items() if plan.stacks_groups}
        shares, gathered = Shares(list(plans.values())), []
        for share in shares.all:
            prepared = Prepared.of(weighted, share)
            gathered.append(
                prepared.gathered(*grouping.apply(prepared.samples, prepared.compute, shared))
            )
        for (place, plan), (findings, values) in zip(
            plans.items(), shares.per_plan(gathered), strict=True
        ):
            findings = findings._replace(faults=findings.faults | grouping.findings.faults)
            name = recipes[place].metric.info.name
            results[place] = conclude(
                weighted, name, plan, findings, values, explainer(weighted, plan)
            )
    return [
        results[place] if place in results else _group_by_group(choice, rows, grouping, shared)
        for place, choice in enumerate(selection.choices)
    ]


def _group_by_group(choice: Choice, rows: Rows, grouping: Grouping, shared: Array | None) -> Any:
    ops = rows.ops
    if ops.traced:
        raise TypeError(
            f"{choice.key} is called on each group's own rows, whose number a JAX trace cannot "
            "know: use jax.vmap over where="
        )
    common = ops.arange(0) if shared is None else ops.compress(shared, ops.arange(rows.size))[0]
    indexes = [ops.sort(ops.xp.concat([own, common])) for own in grouping.members()]
    live = Reader(ignored, ignored).read(rows.block(0, rows.size), immediate=True)[0].live

    def has_weight(index: Array) -> bool:
        return bool(index.shape[0] and (live is None or ops.xp.any(ops.take(live, index))))

    results = [call_on(choice, rows, index) if has_weight(index) else None for index in indexes]
    if all(result is None for result in results):
        raise ValueError("the input is empty: sample_weight is all zero, or where masks every row")
    if any(result is None for result in results):
        warn(f"{choice.key} is undefined for some groups: their rows have no weight")
    if choice.is_ours:
        return results
    example = next(result for result in results if result is not None)
    nothing = map_leaves(lambda leaf: leaf * math.nan, example)
    return stack_results(ops, [nothing if x is None else x for x in results], len(rows.batch))
