"""The way in: from the arguments of a call to its rows, on the backend that they call for."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar

from xpmetrics._backend import Backend, backend_for, is_lazy
from xpmetrics._engine.executor import Executor
from xpmetrics._engine.metric import ConfiguredMetric, Metric, metric_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake.alignment import data_of, may_be_labelled
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, Rows

T = TypeVar("T")

_LONG_OPTION = 10_000  # a list of so many is data on the host, not a few traced numbers


def measure(function: Callable[..., T] | Metric, arguments: dict[str, Any]) -> T:
    """The body of a metric's function, which passes on its `locals()`."""
    metric = metric_of(function)
    inputs = metric.inputs_in(arguments)
    result: T = run([metric.with_options(arguments)], inputs)[0]
    return result


def run(metrics: Sequence[ConfiguredMetric], inputs: Inputs) -> list[Any]:
    """The result of each metric on the same inputs. They must agree on what a row is."""
    row_kind = shared_row_kind(metrics)
    if is_lazy(*inputs.arrays):
        from xpmetrics._engine.lazy import run_lazily  # which imports Dask

        return run_lazily(metrics, inputs, row_kind)
    options, differentiable = [], False
    for each in metrics:
        options += each.array_options
        differentiable |= each.metric.differentiable
    return on_rows(
        lambda rows: Executor(metrics, rows).run(),
        inputs,
        row_kind,
        metrics[0].metric.arguments,
        options=options,
        differentiable=differentiable,
        recipe=metrics,
    )


def shared_row_kind(metrics: Sequence[ConfiguredMetric]) -> RowKind:
    row_kind = metrics[0].row_kind
    for metric in metrics[1:]:
        row_kind = row_kind.joined(metric.row_kind)
    return row_kind


def on_rows(
    work: Callable[..., T],
    inputs: Inputs,
    row_kind: RowKind,
    arguments: tuple[str, str],
    *others: Any,
    name: str | None = None,
    options: Iterable[Any] = (),
    differentiable: bool = False,
    calls_user: bool = False,
    recipe: Any = None,
) -> T:
    """`work(rows, *others)`, with the inputs laid out on the backend of the prediction.

    `arguments` are the caller's names for the truth and the prediction. `others` are further arrays
    of the call, such as its groups. `options` are those that `work` closes over and that may be
    arrays, or lists or dicts of them. Dask inputs are refused in the `name` of the public function.
    `Runner.run` explains the other keywords.
    """
    if may_be_labelled():
        inputs, others = inputs.unlabelled(arguments, row_kind.axis), tuple(map(data_of, others))
    arrays, in_options = inputs.arrays, []
    if name is not None:
        refuse_lazy(name, *arrays, *others)
    for option in options:
        if option is not None:
            in_options += _parts(option)

    def lay_out_and_work(ops: Backend, *values: Any) -> T:
        rows = row_kind.lay_out(ops, inputs.holding(values), arguments)
        return work(rows, *values[len(arrays) :])

    result: T = backend_for(
        inputs.truth if row_kind.follows_truth else inputs.pred, *arrays, *others, *in_options
    ).runner.run(
        lay_out_and_work,
        *arrays,
        *others,
        differentiable=differentiable,
        calls_user=calls_user,
        recipe=None if recipe is None else (recipe, tuple(inputs.columns), inputs.ignore_index),
    )
    return result


def _parts(option: Any) -> Any:
    """The values within an option that may be arrays of a backend."""
    if isinstance(option, dict):
        return option.values()
    return option if isinstance(option, list | tuple) and len(option) < _LONG_OPTION else [option]


def run_planner(rows: Rows, name: str, planner: Planner) -> Any:
    """The result of a plan that is no registered metric's, for the public function `name`."""
    return run_plan(rows, name, planner(Outline.of(rows)))


def run_plan(rows: Rows, name: str, plan: Plan) -> Any:
    """The same for a plan at hand, whose formula may close over arrays of this call."""
    configured = ConfiguredMetric(_one_off(name), lambda _: plan, class_weight=rows.class_weight)
    return Executor([configured], rows).run()[0]


@cache
def _one_off(name: str) -> Metric:
    """A metric with nothing but a name for the messages."""
    return Metric(name, run_plan, run_plan)


def refuse_lazy(name: str, *values: Any) -> None:
    if is_lazy(*values):
        raise TypeError(
            f"{name} cannot be distributed, and will not collect Dask arrays silently: "
            "if they fit in memory, call .compute() on them first"
        )
