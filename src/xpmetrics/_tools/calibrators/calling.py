"""From the arguments of a fit to its plan, and from a fitted map to the scores that it takes."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from xpmetrics._backend import Array, Backend, backend_for, detached
from xpmetrics._engine.call import on_rows, refuse_lazy, run_planner
from xpmetrics._engine.plan import Planner
from xpmetrics._intake import containers
from xpmetrics._intake.layout import RowKind, sample_axes
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs
from xpmetrics._tools.calibrators.details import restored
from xpmetrics._types import Axis


def fit(name: str, argument: str, planner: Planner, inputs: Inputs, axis: Axis) -> Any:
    """Run the plan of the fit `name`, whose scores the caller knows as `argument`.

    The inputs are detached, as no derivative is taken through a fit.
    """
    work = partial(run_planner, name=name, planner=planner)
    inputs = inputs.holding([detached(x) for x in inputs.arrays])
    return on_rows(work, inputs, RowKind(axis), ("y_true", argument), name=name)


def require_one_label(rows: Outline) -> None:
    if rows.truth_columns is not None:
        raise ValueError(f"y_true must have one label per row, not {rows.truth_columns}")


def apply(formula: Callable[..., Array], fitted: Any, name: str, given: Any) -> Any:
    """Apply a fitted map to the scores `given`: `formula(ops, scores, *fields)`.

    All are brought to one backend and to the widest float. `name` is the scores' name in messages.
    """
    refuse_lazy("a fitted map", given)

    count = len(fitted)
    inputs = given, *fitted, *getattr(fitted, "_remainders", [None] * count)

    def work(ops: Backend, scores: Any, *parts: Any) -> Array:
        scores = ops.widen(containers.to_numbers(ops, name, scores))
        fields = []
        for key, field, rest in zip(fitted._fields, parts[:count], parts[count:], strict=True):
            rest = None if rest is None else ops.asarray(rest)
            fields.append(restored(ops, containers.to_numbers(ops, key, field), rest))
        return formula(ops, scores, *fields)

    return backend_for(*inputs).runner.run(work, inputs, differentiable=True)


def column_labels(scores: Any) -> list[Any] | None:
    """The labels of a pandas or Polars frame's columns, or of one row of a pandas frame."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if any(library and isinstance(scores, library.DataFrame) for library in (pandas, polars)):
        return list(scores.columns)
    if pandas and isinstance(scores, pandas.Series):
        return None if isinstance(scores.index, pandas.RangeIndex) else list(scores.index)
    return None


def in_order_of(columns: tuple[str, ...] | None, scores: Any) -> Any:
    """`scores` with its columns in the order of the fit. Without names, that is their own order."""
    labels = None if columns is None else column_labels(scores)
    if columns is None or labels is None or tuple(map(str, labels)) == columns:
        return scores
    by_name = {str(label): label for label in labels}
    if sorted(by_name) != sorted(columns) or len(by_name) < len(labels):
        raise ValueError(
            f"this was fitted to the columns {list(columns)}, but y_score has "
            f"{list(map(str, labels))}: select or rename them, or pass .to_numpy() to match them "
            "by position"
        )
    return scores[[by_name[name] for name in columns]]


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
