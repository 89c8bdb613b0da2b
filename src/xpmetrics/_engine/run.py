"""The one road from a metric's arguments to its result."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from xpmetrics._backend import Backend, backend_for, is_lazy
from xpmetrics._engine.gather import Share, Shares, compute, gather
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._engine.registry import Metric, registered
from xpmetrics._engine.verdict import conclude
from xpmetrics._intake.class_weight import class_factor
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs, Rows

Result = TypeVar("Result")

# Passed as `y_true`, this makes a metric check its options and return its recipe instead.
RECIPE_PLEASE = object()


class Recipe(NamedTuple):
    """A metric with its options set, ready for any rows."""

    metric: Metric
    planner: Planner
    inputs: Inputs
    axis: int | None
    traceable: Sequence[Any]


def measure(
    function: Callable[..., Result],
    planner: Planner,
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    where: Any,
    axis: int | None,
    class_weight: Any = None,
    attack: Any = None,
    traceable: Sequence[Any] = (),
) -> Result:
    """Compute the registered metric `function` by the plan that `planner` makes for the rows.

    `traceable` holds the options that may be arrays, even traced ones.
    """
    inputs = Inputs(y_true, y_pred, sample_weight, where, attack, class_weight)
    recipe = Recipe(registered(function), planner, inputs, axis, traceable)
    return cast(Result, recipe if y_true is RECIPE_PLEASE else run([recipe], inputs, axis)[0])


def run(recipes: Sequence[Recipe], inputs: Inputs, axis: int | None) -> list[Any]:
    """The result of each recipe on the same inputs."""
    if is_lazy(*inputs):
        from xpmetrics._engine.lazy import run_lazily

        return run_lazily(recipes, inputs, axis)

    def work(ops: Backend, *arrays: Any) -> list[Any]:
        rows = lay_out(ops, Inputs(*arrays), axis, recipes[0].metric.arguments)
        if len(recipes) == 1:
            return [run_plan(rows, recipes[0].metric.info.name, recipes[0].planner(rows))]
        plans = [recipe.planner(rows) for recipe in recipes]
        shares = Shares(plans)
        gathered = shares.per_plan([gather(rows, share) for share in shares.all])
        return [
            conclude(rows, recipe.metric.info.name, plan, *found, explainer(rows, plan))
            for recipe, plan, found in zip(recipes, plans, gathered, strict=True)
        ]

    differentiable = False
    options: list[Any] = []
    for recipe in recipes:
        differentiable |= recipe.metric.differentiable
        options += recipe.traceable
    ops = backend_of(inputs, *options)
    results: list[Any] = ops.run(work, *inputs, differentiable=differentiable)
    return results


def run_plan(rows: Rows, name: str, plan: Plan) -> Any:
    """The result of one plan, with no statistics to share."""
    if rows.class_weight is None and not rows.sparse and rows.is_one_block():
        # What `gather` comes to for few rows, where its own steps would be a tenth of the time.
        samples, findings = plan.reader.read(rows, rows.ops.on_host)
        values = compute(samples, plan.needs)
    else:
        (findings,), values = gather(rows, Share([plan.reader], list(plan.needs)))
    return conclude(rows, name, plan, findings, values, explainer(rows, plan))


def refuse_lazy(name: str, *values: Any) -> None:
    if is_lazy(*values):
        raise TypeError(
            f"{name} cannot be distributed, and will not collect Dask arrays silently: "
            "if they fit in memory, call .compute() on them first"
        )


def backend_of(inputs: Inputs, *options: Any) -> Backend:
    """`options` are any others that may be arrays, or lists or dicts of them."""
    if inputs.class_weight is not None:
        options = (*options, inputs.class_weight)
    nested = [x for option in options for x in _parts(option)] if options else ()
    return backend_for(inputs.pred, *inputs.per_row, *nested)


def _parts(option: Any) -> Any:
    if isinstance(option, dict):
        return option.values()
    # A long list is data on the host, not a few traced numbers.
    return option if isinstance(option, (list, tuple)) and len(option) < 10_000 else [option]


def explainer(rows: Rows, plan: Plan) -> Callable[[], Any]:
    """Reads the rows again and stops at the first bad value."""
    return lambda: plan.reader.read(rows.block(0, rows.size), True, class_factor(rows, plan.reader))
