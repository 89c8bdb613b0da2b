"""The `multioutput` option: joining the scores of several outputs."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from xpmetrics._backend import Array
from xpmetrics._engine.conclusion import Context
from xpmetrics._intake import containers, options, outline
from xpmetrics._intake.outline import Outline
from xpmetrics._types import Numbers

Multioutput: TypeAlias = Literal["raw_values", "uniform_average"] | Numbers
MultioutputOrVariance: TypeAlias = Multioutput | Literal["variance_weighted"]


def joiner(rows: Outline, multioutput: Any, *also: str) -> Callable[..., Array]:
    """Check the `multioutput` option, and return `join(ctx, scores, variances=None)`.

    That takes a score for each output, `(*batch, outputs)`, or `(*batch,)` if there is just one. It
    gives their average, `(*batch,)`, or `(*batch, outputs)` for ``"raw_values"``. `also` lists the
    further words that the metric accepts: ``"variance_weighted"`` needs the `variances`.
    """
    outline.require_same_columns(rows)
    outputs, weights = rows.pred_columns, None
    if isinstance(multioutput, str):
        options.one_of("multioutput", multioutput, "raw_values", "uniform_average", *also)
    else:
        weights, shape = containers.numeric_option("multioutput", multioutput)
        if outputs is None or shape != (outputs,):
            raise ValueError(
                f"multioutput must have a weight for each of two or more outputs: there are "
                f"{outputs or 1}, and it has shape {shape}"
            )
    how = multioutput if weights is None else "weights"

    def join(ctx: Context, scores: Array, variances: Array | None = None) -> Array:
        if how == "raw_values":
            return scores[..., None] if outputs is None else scores
        if outputs is None:
            return scores
        if how == "uniform_average":
            return ctx.ops.mean(scores)
        if weights is not None:
            shares = ctx.ops.widen(containers.to_numbers(ctx.ops, "multioutput", weights))
            total = ctx.ops.sum(shares)
            ctx.refuse(
                (total == 0) | ~ctx.xp.isfinite(total),
                "multioutput must have a finite sum other than 0",
            )
        else:
            assert variances is not None  # only a metric that passes them allows this option
            shares = ctx.xp.where(ctx.ops.sum(variances)[..., None] > 0, variances, 1.0)
        return ctx.ops.divide(ctx.ops.sum(scores * shares), ctx.ops.sum(shares))

    return join
