"""The area under a given curve."""

from typing import Any

from xpmetrics._backend import Array, Backend, backend_for
from xpmetrics._engine.call import refuse_lazy, run_plan
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import containers, decoders
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._statistics.base import SAMPLES
from xpmetrics._types import ArrayLike, ResultArray


def auc(x: ArrayLike, y: ArrayLike) -> ResultArray:
    """The area under a curve, by the trapezoidal rule.

    ::

        sum(abs(x[i + 1] - x[i]) * (y[i] + y[i + 1]) / 2)

    For the area under a ROC curve, `roc_auc_score` is faster.

    Parameters
    ----------
    x, y
        The points, along the last axis. Any axes before it are a batch, as the curves give them
        with ``compact=False``. `x` must rise or fall throughout.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    Examples
    --------
    >>> float(xm.auc([0, 0.5, 1], [0, 1, 1]))
    0.75
    """
    refuse_lazy("auc", x, y)

    def work(ops: Backend, x: Any, y: Any) -> Array:
        shape = containers.to_array(ops, "y", y)[0].shape
        is_column = len(shape) == 2 and shape[1] == 1
        rows = lay_out(ops, Inputs(x, y), 0 if is_column else -1, ("x", "y"))
        if rows.size < 2:
            raise ValueError(f"an area needs at least 2 points, but x has {rows.size}")
        if rows.keep is not None:
            raise ValueError("x and y cannot be masked arrays: drop the masked points")
        reader = Reader(decoders.finite, decoders.finite)
        return run_plan(rows, "auc", Plan(reader, (SAMPLES,), _trapezoids))

    result: ResultArray = backend_for(y, x).runner.run(work, x, y, differentiable=True)
    return result


def _trapezoids(ctx: Context, curve: Samples) -> Array:
    xp, x, y = ctx.xp, curve.truth, curve.pred
    widths = x[..., 1:] - x[..., :-1]
    turns = xp.any(widths > 0, axis=-1) & xp.any(widths < 0, axis=-1)
    ctx.refuse(turns, "x must be increasing or decreasing, but it both rises and falls")
    direction = xp.where(xp.any(widths < 0, axis=-1), -1.0, ctx.ops.full((), 1.0))
    return direction * ctx.ops.sum(widths * (y[..., 1:] + y[..., :-1])) / 2
