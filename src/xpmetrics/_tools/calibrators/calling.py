"""From the arguments of a fit to its plan, and from a fitted map to the scores that it takes."""

from collections.abc import Callable
from typing import Any

from xpmetrics._backend import Array, Backend, backend_for, detached
from xpmetrics._engine.call import on_backend, refuse_lazy, run_plan
from xpmetrics._engine.plan import Planner
from xpmetrics._intake import containers
from xpmetrics._intake.axes import sample_axes
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._types import Axis


def fit(name: str, argument: str, planner: Planner, inputs: Inputs, axis: Axis) -> Any:
    refuse_lazy(name, *inputs.arrays)

    def work(ops: Backend, inputs: Inputs) -> Any:
        rows = lay_out(ops, inputs, axis, ("y_true", argument))
        return run_plan(rows, name, planner(rows))

    return on_backend(work, inputs.holding([detached(x) for x in inputs.arrays]))


def require_one_label(rows: Rows) -> None:
    if rows.truth_columns is not None:
        raise ValueError(f"y_true must have one label per row, not {rows.truth_columns}")


def apply(formula: Callable[..., Array], fitted: Any, name: str, given: Any) -> Any:
    """`formula(ops, scores, *fitted)`, all in the widest float."""
    refuse_lazy(type(fitted).__name__, given)

    def work(ops: Backend, *arrays: Any) -> Array:
        named = zip((name, *fitted._fields), arrays, strict=True)
        return formula(ops, *(ops.widen(containers.to_numbers(ops, *each)) for each in named))

    return backend_for(given, *fitted).runner.run(work, given, *fitted, differentiable=True)


def lined_up(ops: Backend, parameter: Array, scores: Array, axis: Axis) -> Array:
    """A parameter of each batch slice, in the shape that broadcasts against its scores."""
    batch, shape = tuple(parameter.shape), tuple(scores.shape)
    if not batch:
        return parameter
    depth = 0 if axis is None or not shape else sample_axes(axis, "the input", shape).start
    own = shape[:depth][-len(batch) :]
    if depth < len(batch) or any(a not in (1, b) for a, b in zip(own, batch, strict=True)):
        raise ValueError(
            f"this was fitted to a batch of shape {batch}, but with axis={axis} the input's batch "
            f"has shape {shape[:depth]}: pass the axis that the fit was given"
        )
    return ops.xp.reshape(parameter, (*batch, *[1] * (len(shape) - depth)))
