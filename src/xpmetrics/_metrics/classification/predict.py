"""From probabilities to labels."""

import math
from typing import Any

from xpmetrics._backend import Array
from xpmetrics._engine.call import on_rows, run_plan
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import containers, decoders, options
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._statistics.base import FromAllRows
from xpmetrics._types import ArrayLike, ResultArray, Shaped


def predict_labels(
    y_proba: ArrayLike,
    *,
    threshold: float | Shaped = 0.5,
    inclusive: bool = False,
    from_logits: bool = False,
    axis: int = 0,
) -> ResultArray:
    """Integer labels from probabilities or scores.

    ::

        y_proba > threshold, or with a column per class the first largest

    Parameters
    ----------
    y_proba
        A value per row, or a column per class. NaN is an error; with batch axes or under a JAX
        trace, it makes the labels of its slice -1.
    threshold
        For one value per row. It is a probability also with `from_logits`.
    inclusive
        Accept at ``>=``, as the metrics do.
    from_logits
        `y_proba` holds logits.
    axis
        The sample axis. The classes, if any, follow it.

    Returns
    -------
    array
        Of shape ``(*batch, rows)``.

    Examples
    --------
    >>> xm.predict_labels([0.2, 0.5, 0.7])
    array([0, 0, 1])
    >>> xm.predict_labels([[0.2, 0.8], [0.5, 0.5]])
    array([1, 0])
    """
    options.flag("inclusive", inclusive)
    options.flag("from_logits", from_logits)
    if axis is None or isinstance(axis, tuple):
        raise ValueError("axis must say which axis holds the samples: the classes follow it")

    def work(rows: Rows, threshold: Any) -> ResultArray:
        ops = rows.ops
        limit = ops.widen(containers.to_numbers(ops, "threshold", threshold))
        if limit.ndim:
            raise ValueError(f"threshold must be one number, but has shape {tuple(limit.shape)}")
        if rows.keep is not None:
            raise ValueError("y_proba has masked elements, which have no label: fill them first")

        if from_logits:
            limit = ops.xp.log(limit) - ops.xp.log(1 - limit)
        elif not inclusive and type(threshold) is float and ops.kind(rows.pred) == "float":
            # As in `p > 0.1`, a plain number takes the type of p: float32's 0.1 is not above it.
            limit = ops.widen(ops.xp.astype(limit, rows.pred.dtype))

        def formula(ctx: Context, labels: Array) -> Array:
            # The logit of a number outside [0, 1] is NaN too.
            also = ", and lie in [0, 1]" if from_logits else ""
            ctx.refuse(limit != limit, f"threshold must not be NaN{also}")
            return ops.as_int(labels)

        reader = Reader(decoders.ignored, decoders.score)
        plan = Plan(reader, (FromAllRows(hard_labels, (limit, inclusive)),), formula, None)
        result: ResultArray = run_plan(rows, "predict_labels", plan)
        return result

    inputs, names = Inputs(y_proba, y_proba), ("y_proba", "y_proba")
    return on_rows(work, inputs, RowKind(axis), names, threshold, name="predict_labels")


def hard_labels(samples: Samples, threshold: Array | float, inclusive: bool = False) -> Array:
    """Return the predicted labels, `(*batch, rows)`.

    With one score per row, they say whether it is above the threshold. With a column per class,
    they are the number of the largest column.
    """
    ops, pred = samples.ops, samples.pred
    if pred.ndim > len(samples.batch) + 1:
        return ops.argmax(pred)
    if inclusive:  # a threshold of +inf stands for accepting nothing
        return (ops.widen(pred) >= threshold) & (threshold < math.inf)
    return ops.widen(pred) > threshold
