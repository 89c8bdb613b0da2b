"""The `multioutput` option: joining the scores of several outputs."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from xpmetrics._backend import Array
from xpmetrics._engine.plan import Context
from xpmetrics._intake import containers, options, shapes
from xpmetrics._intake.rows import Rows
from xpmetrics._types import Numbers

Multioutput: TypeAlias = Literal["raw_values", "uniform_average"] | Numbers
MultioutputOrVariance: TypeAlias = Multioutput | Literal["variance_weighted"]


def joiner(rows: Rows, multioutput: Any, *also: str) -> Callable[..., Array]:
    """`join(ctx, scores, variances)` for the `multioutput` option, which may `also` be those."""
    shapes.require_same_columns(rows)
    outputs, weights = rows.pred_columns, None
    if isinstance(multioutput, str):
        options.one_of("multioutput", multioutput, "raw_values", "uniform_average", *also)
    else:
        weights = rows.ops.widen(containers.to_numbers(rows.ops, "multioutput", multioutput))
        if outputs is None or tuple(weights.shape) != (outputs,):
            raise ValueError(
                f"multioutput must have a weight for each of two or more outputs: there are "
                f"{outputs or 1}, and it has shape {tuple(weights.shape)}"
            )
    how = multioutput if weights is None else "weights"

    def join(ctx: Context, scores: Array, variances: Array = None) -> Array:
        if how == "raw_values":
            return scores[..., None] if outputs is None else scores
        if outputs is None:
            return scores
        if how == "uniform_average":
            return ctx.ops.mean(scores)
        shares = weights
        if shares is not None:
            total = ctx.ops.sum(shares)
            ctx.refuse(
                (total == 0) | ~ctx.xp.isfinite(total),
                "multioutput must have a finite sum other than 0",
            )
        else:
            shares = ctx.xp.where(ctx.ops.sum(variances)[..., None] > 0, variances, 1.0)
        return ctx.ops.divide(ctx.ops.sum(scores * shares), ctx.ops.sum(shares))

    return join
