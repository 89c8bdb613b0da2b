"""The area under a given curve."""

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.call import on_rows, run_plan
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import containers, decoders
from xpmetrics._intake.layout import RowKind, lay_out
from xpmetrics._intake.rows import Inputs, Rows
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
    return on_rows(_area, Inputs(x, y), _CurveRows(), ("x", "y"), name="auc", differentiable=True)


class _CurveRows(RowKind):
    """Each row is a point. The points lie along the last axis, unless `y` is a single column."""

    def lay_out(
        self, ops: Backend, inputs: Inputs, arguments: tuple[str, str], streamed: bool = False
    ) -> Rows:
        shape = containers.to_array(ops, "y", inputs.pred)[0].shape
        is_column = len(shape) == 2 and shape[1] == 1
        return lay_out(ops, inputs, 0 if is_column else -1, arguments)


def _area(rows: Rows) -> ResultArray:
    if rows.size < 2:
        raise ValueError(f"an area needs at least 2 points, but x has {rows.size}")
    if rows.keep is not None:
        raise ValueError("x and y cannot be masked arrays: drop the masked points")
    reader = Reader(decoders.finite, decoders.finite)
    area: ResultArray = run_plan(rows, "auc", Plan(reader, (SAMPLES,), _trapezoids))
    return area


def _trapezoids(ctx: Context, curve: Samples) -> Array:
    """Return the area, `(*batch,)`, where x is `curve.truth` and y is `curve.pred`."""
    xp, x, y = ctx.xp, curve.truth, curve.pred
    widths = x[..., 1:] - x[..., :-1]
    turns = xp.any(widths > 0, axis=-1) & xp.any(widths < 0, axis=-1)
    ctx.refuse(turns, "x must be increasing or decreasing, but it both rises and falls")
    direction = xp.where(xp.any(widths < 0, axis=-1), -1.0, ctx.ops.full((), 1.0))
    return direction * ctx.ops.sum(widths * (y[..., 1:] + y[..., :-1])) / 2
