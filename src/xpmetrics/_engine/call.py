"""The way in: from the arguments of a call to its rows, on the backend that they call for."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, Generic, TypeVar

from xpmetrics._backend import (
    Backend,
    BoundedCache,
    are_plain,
    backend_for,
    host_backend,
    is_lazy,
    key_of_options,
)
from xpmetrics._engine.executor import Executor
from xpmetrics._engine.metric import ConfiguredMetric, Metric, metric_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._engine.planning import Plans
from xpmetrics._intake.alignment import data_of, may_be_labelled
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, Rows

T = TypeVar("T")

_LONG_OPTION = 10_000  # a list of so many is data on the host, not a few traced numbers


class PreparedCall(Generic[T]):
    """Work on rows, with all that is known of it before there are any arrays.

    `work(rows, *others)` gets the inputs laid out, and any further arrays of the call, such as its
    groups. Of `inputs`, only the names of the columns and `ignore_index` are kept. `arguments` are
    the caller's names for the truth and the prediction. `options` are those that `work` closes over
    and that may be arrays, or lists or dicts of them. `on_dask` takes the place of `work` for Dask
    inputs. `Runner.run` explains the other keywords.
    """

    def __init__(
        self,
        work: Callable[..., T],
        inputs: Inputs,
        row_kind: RowKind,
        arguments: tuple[str, str],
        *,
        options: Iterable[Any] = (),
        on_dask: Callable[[Inputs], T] | None = None,
        differentiable: bool = False,
        calls_user: bool = False,
        recipe: Any = None,
    ) -> None:
        self.work, self.on_dask, self.row_kind, self.arguments = work, on_dask, row_kind, arguments
        self.input_count = len(inputs.arrays)
        self.empty_inputs = inputs.without_arrays()
        self.rows_of = row_kind.prepared(inputs, arguments)
        self.picks_backend = 0 if row_kind.follows_truth else 1  # the place of that array
        self.option_values = [x for option in options if option is not None for x in _parts(option)]
        self.has_plain_options = are_plain(self.option_values)
        self.differentiable, self.calls_user = differentiable, calls_user
        self.recipe = None
        if recipe is not None:
            self.recipe = recipe, tuple(inputs.columns), inputs.ignore_index

    def run(self, arrays: Sequence[Any]) -> T:
        """Do the work on `arrays`, which are those of `Inputs.arrays` and then any others."""
        if self.has_plain_options and are_plain(arrays):
            ops = host_backend()
        elif self.on_dask is not None and is_lazy(*arrays):
            return self.on_dask(self.empty_inputs.holding(arrays))
        else:
            arrays = self._unlabelled(arrays) if may_be_labelled() else arrays
            ops = backend_for(arrays[self.picks_backend], *arrays, *self.option_values)
        result: T = ops.runner.run(
            self._lay_out_and_work, arrays, self.differentiable, self.calls_user, self.recipe
        )
        return result

    def _unlabelled(self, arrays: Sequence[Any]) -> Sequence[Any]:
        """With each `DataArray` replaced by its data."""
        inputs = self.empty_inputs.holding(arrays).unlabelled(self.arguments, self.row_kind.axis)
        return (*inputs.arrays, *map(data_of, arrays[self.input_count :]))

    def _lay_out_and_work(self, ops: Backend, *arrays: Any) -> T:
        """The runner may have swapped the backend and the arrays for faster ones."""
        count = self.input_count
        if len(arrays) == count:
            return self.work(self.rows_of(ops, arrays))
        return self.work(self.rows_of(ops, arrays[:count]), *arrays[count:])


def _parts(option: Any) -> Any:
    """The values within an option that may be arrays of a backend."""
    if isinstance(option, dict):
        return option.values()
    return option if isinstance(option, list | tuple) and len(option) < _LONG_OPTION else [option]


# The calls of metrics


_calls: BoundedCache[PreparedCall[Any]] = BoundedCache(256)  # by the metric and its options


def measure(function: Callable[..., T] | Metric, arguments: dict[str, Any]) -> T:
    """The body of a metric's function, which passes on its `locals()`."""
    metric = metric_of(function)
    key = metric, key_of_options(metric.options_in(arguments))
    if (call := _calls.get(key)) is None:
        configured = metric.with_options(arguments)
        call = _call_of([configured], metric.inputs_in(arguments), gives_list=False)
        if configured.key is not None:  # it has none if an option is an array, or gave a warning
            _calls.put(key, call)
    result: T = call.run(metric.arrays_in(arguments))
    return result


def run(metrics: Sequence[ConfiguredMetric], inputs: Inputs) -> list[Any]:
    """The result of each metric on the same inputs. They must agree on what a row is."""
    results: list[Any] = _call_of(metrics, inputs, gives_list=True).run(inputs.arrays)
    return results


def _call_of(
    metrics: Sequence[ConfiguredMetric], inputs: Inputs, gives_list: bool
) -> PreparedCall[Any]:
    """The call that gives a list of the metrics' results, or else the result of the only one."""
    row_kind, plans = shared_row_kind(metrics), Plans(metrics)

    def work(rows: Rows) -> Any:
        results = Executor(plans, rows).run()
        return results if gives_list else results[0]

    def on_dask(inputs: Inputs) -> Any:
        from xpmetrics._engine.lazy import run_lazily  # which imports Dask

        results = run_lazily(metrics, inputs, row_kind)
        return results if gives_list else results[0]

    return PreparedCall(
        work,
        inputs,
        row_kind,
        metrics[0].metric.arguments,
        options=[option for each in metrics for option in each.array_options],
        on_dask=on_dask,
        differentiable=any(each.metric.differentiable for each in metrics),
        recipe=(metrics, gives_list),
    )


def shared_row_kind(metrics: Sequence[ConfiguredMetric]) -> RowKind:
    row_kind = metrics[0].row_kind
    for metric in metrics[1:]:
        row_kind = row_kind.joined(metric.row_kind)
    return row_kind


# The calls of the tools, and of other public functions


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
) -> T:
    """Make a `PreparedCall`, which explains the keywords, and run it on the inputs and `others`.

    Dask inputs are refused in the `name` of the public function.
    """
    arrays = (*inputs.arrays, *others)
    if name is not None:
        refuse_lazy(name, *arrays)
    call = PreparedCall(
        work,
        inputs,
        row_kind,
        arguments,
        options=options,
        differentiable=differentiable,
        calls_user=calls_user,
    )
    return call.run(arrays)


def run_planner(rows: Rows, name: str, planner: Planner) -> Any:
    """The result of a plan that is no registered metric's, for the public function `name`."""
    return run_plan(rows, name, planner(Outline.of(rows)))


def run_plan(rows: Rows, name: str, plan: Plan) -> Any:
    """The same for a plan at hand, whose formula may close over arrays of this call."""
    configured = ConfiguredMetric(_one_off(name), lambda _: plan, class_weight=rows.class_weight)
    return Executor.of([configured], rows).run()[0]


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
