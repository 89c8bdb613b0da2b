"""The area under a given curve."""

from typing import Any

from xpmetrics._backend import Array, Backend, backend_for
from xpmetrics._engine.plan import Context, Plan
from xpmetrics._engine.run import refuse_lazy, run_plan
from xpmetrics._intake import columns, values
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._statistics.sweep import SAMPLES


def auc(x: Array, y: Array) -> Array:
    """The area under a curve by the trapezoidal rule. `x` must rise or fall throughout.

    The points lie along the last axis, and any axes before it are a batch, as the curves give
    them with ``compact=False``. For the area under a ROC curve, `roc_auc_score` is faster.

    Examples
    --------
    >>> float(xm.auc([0, 0.5, 1], [0, 1, 1]))
    0.75
    """
    refuse_lazy("auc", x, y)

    def work(ops: Backend, x: Any, y: Any) -> Array:
        shape = columns.to_array(ops, "y", y)[0].shape
        is_column = len(shape) == 2 and shape[1] == 1
        rows = lay_out(ops, Inputs(x, y), 0 if is_column else -1, ("x", "y"))
        if rows.size < 2:
            raise ValueError(f"an area needs at least 2 points, but x has {rows.size}")
        if rows.keep is not None:
            raise ValueError("x and y cannot be masked arrays: drop the masked points")
        reader = Reader(values.finite, values.finite)
        return run_plan(rows, "auc", Plan(reader, (SAMPLES,), _trapezoids))

    return backend_for(y, x).run(work, x, y, differentiable=True)


def _trapezoids(ctx: Context, curve: Samples) -> Array:
    xp, x, y = ctx.xp, curve.truth, curve.pred
    widths = x[..., 1:] - x[..., :-1]
    turns = xp.any(widths > 0, axis=-1) & xp.any(widths < 0, axis=-1)
    ctx.refuse(turns, "x must be increasing or decreasing, but it both rises and falls")
    direction = xp.where(xp.any(widths < 0, axis=-1), -1.0, ctx.ops.full((), 1.0))
    return direction * ctx.ops.sum(widths * (y[..., 1:] + y[..., :-1])) / 2
