"""From the arguments of a call to the executor, on the backend that they call for."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar

from xpmetrics._backend import Backend, backend_for, is_lazy
from xpmetrics._engine.executor import Executor
from xpmetrics._engine.metric import ConfiguredMetric, Metric
from xpmetrics._engine.plan import Plan
from xpmetrics._engine.registry import metric_of
from xpmetrics._intake.axes import shared_axis
from xpmetrics._intake.layout import as_plain_pair, is_plain_pair, lay_out
from xpmetrics._intake.rows import Inputs, Rows

T = TypeVar("T")

_NO_ARRAYS = frozenset([type(None), str, int, float])


def measure(function: Callable[..., T] | Metric, arguments: dict[str, Any]) -> T:
    """The body of a metric's function, which passes on its `locals()`."""
    metric, options = metric_of(function), arguments.copy()
    (truth, pred), take = metric.arguments, options.pop
    columns = {name: take(name) for name in metric.columns} if metric.columns else {}
    arrays = take(truth), take(pred), take("sample_weight"), take("where")
    inputs = Inputs(*arrays, columns, options["ignore_index"])
    if metric.ignores_truth:
        inputs = inputs.truth_optional()
    configured = metric.with_options(options)
    result: T
    is_plain = is_plain_pair(inputs, configured.axis)
    if is_plain and _NO_ARRAYS.issuperset(map(type, configured.array_options)):
        # The usual call on NumPy. For few rows, the general way would take longer than the work.
        result = backend_for(inputs.pred).runner.run(_of_plain_pair, configured, inputs)[0]
    else:
        result = run([configured], inputs)[0]
    return result


def _of_plain_pair(ops: Backend, metric: ConfiguredMetric, inputs: Inputs) -> list[Any]:
    return Executor([metric], as_plain_pair(ops, inputs, metric.metric.arguments)).run()


def run(metrics: Sequence[ConfiguredMetric], inputs: Inputs) -> list[Any]:
    """The result of each metric on the same inputs. All have one `axis`."""
    if is_lazy(*inputs.arrays):
        from xpmetrics._engine.lazy import run_lazily  # which imports Dask

        return run_lazily(metrics, inputs)
    first, differentiable, masks_cells, options = metrics[0], False, [], []
    for each in metrics:
        differentiable |= each.metric.differentiable
        masks_cells.append(each.metric.masks_cells)
        options += each.array_options

    def work(ops: Backend, inputs: Inputs) -> list[Any]:
        axis = shared_axis([each.axis for each in metrics])
        rows = lay_out(ops, inputs, axis, first.metric.arguments, False, masks_cells)
        return Executor(metrics, rows).run()

    return on_backend(work, inputs, options=options, differentiable=differentiable, recipe=metrics)


def run_plan(rows: Rows, name: str, plan: Plan) -> Any:
    """For a public function that lays out its own rows, and that no tool takes."""
    metric = _one_off(name)
    configured = ConfiguredMetric(metric, metric.planner(plan), {}, 0, rows.class_weight)
    return Executor([configured], rows).run()[0]


@cache
def _one_off(name: str) -> Metric:
    """Its one option is the plan itself."""
    return Metric(name, run_plan, lambda plan: lambda rows: plan)


def on_backend(
    work: Callable[..., T],
    inputs: Inputs,
    *others: Any,
    options: Iterable[Any] = (),
    differentiable: bool = False,
    calls_user: bool = False,
    recipe: Any = None,
) -> T:
    """`work(ops, inputs, *others)`, as `Runner.run` does it.

    `options` are those that `work` closes over and that may be arrays, or lists or dicts of them.
    """
    arrays, in_options = inputs.arrays, []
    for option in options:
        if option is not None:
            in_options += _parts(option)
    ops = backend_for(inputs.pred, *arrays, *others, *in_options)

    def unpacked(ops: Backend, *values: Any) -> T:
        return work(ops, inputs.holding(values), *values[len(arrays) :])

    result: T = ops.runner.run(
        unpacked,
        *arrays,
        *others,
        differentiable=differentiable,
        calls_user=calls_user,
        recipe=recipe and (recipe, tuple(inputs.columns)),
    )
    return result


def _parts(option: Any) -> Any:
    if isinstance(option, dict):
        return option.values()
    # A long list is data on the host, not a few traced numbers.
    return option if isinstance(option, (list, tuple)) and len(option) < 10_000 else [option]


def refuse_lazy(name: str, *values: Any) -> None:
    if is_lazy(*values):
        raise TypeError(
            f"{name} cannot be distributed, and will not collect Dask arrays silently: "
            "if they fit in memory, call .compute() on them first"
        )
