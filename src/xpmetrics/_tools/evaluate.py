"""Several metrics of the same rows."""

from typing import Any

from xpmetrics._backend import Array, Backend, is_lazy
from xpmetrics._engine.run import Recipe, backend_of, refuse_lazy, run
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs
from xpmetrics._tools.calling import call_on
from xpmetrics._tools.selection import Choice, Metrics, given, select


def evaluate(
    metrics: Metrics,
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
    attack: Array | None = None,
    **options: Any,
) -> Any:
    """Compute several metrics at once. Those that rest on the same statistic share its sort.

    Parameters
    ----------
    metrics
        A metric, its name, a `functools.partial` of one, your own function of
        ``(y_true, y_pred)``, or a list or dict of those.
    attack
        For `apcer_bpcer`.
    class_weight, **options
        Each goes to the metrics that take it, unless a partial has set it.

    Returns
    -------
    One metric's result, or for a list or dict, a dict by name. For Dask arrays it is delayed.

    Examples
    --------
    >>> found = xm.evaluate(["roc_auc_score", "min_dcf"], [0, 1, 0, 1], [1, 2, 3, 4], p_target=0.05)
    >>> float(found["roc_auc_score"]), float(found["min_dcf"].value)
    (0.75, 0.5)
    """
    selection = select(metrics, {**options, **given(class_weight=class_weight)}, {"axis": axis})
    inputs = Inputs(y_true, y_pred, sample_weight, where, attack)
    results: dict[int, Any] = {}
    together: dict[Any, dict[int, Recipe]] = {}
    for place, choice in enumerate(selection.choices):
        if choice.is_ours:
            recipe = choice.recipe()
            together.setdefault((recipe.axis, id(recipe.inputs.class_weight)), {})[place] = recipe
        else:
            results[place] = _call(choice, inputs, axis)
    for recipes in together.values():
        first = next(iter(recipes.values()))
        weighted = inputs._replace(class_weight=first.inputs.class_weight)
        results.update(zip(recipes, run(list(recipes.values()), weighted, first.axis), strict=True))
    found = [results[place] for place in sorted(results)]
    if is_lazy(*inputs) and not selection.single:
        import dask

        return dask.delayed(lambda *values: selection.pack(values))(*found)
    return selection.pack(found)


def _call(choice: Choice, inputs: Inputs, axis: int | None) -> Any:
    refuse_lazy(f"{choice.key}, which is not a metric of xpmetrics,", *inputs)
    if (inputs.keep is None or choice.takes("where")) and (axis == 0 or choice.takes("axis")):
        attack = inputs.attack if choice.takes("attack") else None
        per_row = given(sample_weight=inputs.weight, where=inputs.keep, attack=attack)
        return choice.function(inputs.truth, inputs.pred, **choice.options, **per_row)

    def work(ops: Backend, *arrays: Any) -> Any:
        return call_on(choice, lay_out(ops, Inputs(*arrays), axis, ("y_true", "y_pred")), None)

    return backend_of(inputs).run(work, *inputs, calls_user=True)
