"""From probabilities to labels."""

from typing import Any

from xpmetrics._backend import Array, Backend, backend_for
from xpmetrics._engine.call import refuse_lazy, run_plan
from xpmetrics._engine.plan import Context, Plan
from xpmetrics._intake import containers, options, values
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs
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
    refuse_lazy("predict_labels", y_proba)
    options.flag("inclusive", inclusive)
    options.flag("from_logits", from_logits)
    if axis is None or isinstance(axis, tuple):
        raise ValueError("axis must say which axis holds the samples: the classes follow it")

    def work(ops: Backend, y_proba: Any, threshold: Any) -> Array:
        rows = lay_out(ops, Inputs(y_proba, y_proba), axis, ("y_proba", "y_proba"))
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
            ctx.refuse(
                limit != limit, "threshold must not be NaN" + from_logits * ", and lie in [0, 1]"
            )
            return ops.as_int(labels)

        reader = Reader(values.ignored, values.score)
        plan = Plan(reader, (FromAllRows(hard_labels, (limit, inclusive)),), formula, None)
        return run_plan(rows, "predict_labels", plan)

    result: ResultArray = backend_for(y_proba, threshold).runner.run(work, y_proba, threshold)
    return result


def hard_labels(samples: Samples, threshold: Array, inclusive: bool = False) -> Array:
    """Booleans for one value per row, else column numbers."""
    ops, pred = samples.ops, samples.pred
    if pred.ndim > len(samples.batch) + 1:
        return ops.argmax(pred)
    return ops.widen(pred) >= threshold if inclusive else ops.widen(pred) > threshold
