"""From probabilities to labels."""

from typing import Any

from xpmetrics._backend import Array, Backend, backend_for
from xpmetrics._engine.plan import Context, Plan
from xpmetrics._engine.run import refuse_lazy, run_plan
from xpmetrics._intake import columns, values
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._statistics.sweep import Whole


def predict_labels(y_proba: Array, *, threshold: float = 0.5, axis: int = 0) -> Array:
    """Integer labels: ``y_proba > threshold``, or with a column per class the first largest.

    `axis` is the sample axis; the classes, if any, follow it. NaN is an error. With batch axes
    or under a JAX trace it makes the labels of its slice -1.

    Examples
    --------
    >>> xm.predict_labels([0.2, 0.5, 0.7])
    array([0, 0, 1])
    >>> xm.predict_labels([[0.2, 0.8], [0.5, 0.5]])
    array([1, 0])
    """
    refuse_lazy("predict_labels", y_proba)
    if axis is None:
        raise ValueError("axis must say which axis holds the samples: the classes follow it")

    def work(ops: Backend, y_proba: Any, threshold: Any) -> Array:
        rows = lay_out(ops, Inputs(y_proba, y_proba), axis, ("y_proba", "y_proba"))
        limit = ops.widen(columns.to_numbers(ops, "threshold", threshold))
        if limit.ndim:
            raise ValueError(f"threshold must be one number, but has shape {tuple(limit.shape)}")
        if rows.keep is not None:
            raise ValueError("y_proba has masked elements, which have no label: fill them first")

        if type(threshold) is float and ops.kind(rows.pred) == "float":
            # As in `p > 0.1`, a plain number takes the type of p: float32's 0.1 is not above it.
            limit = ops.widen(ops.xp.astype(limit, rows.pred.dtype))

        def formula(ctx: Context, labels: Array) -> Array:
            ctx.refuse(limit != limit, "threshold must not be NaN")
            return labels

        def decide(samples: Samples) -> Array:
            return ops.as_int(hard_labels(samples, limit))

        reader = Reader(values.ignored, values.score)
        return run_plan(rows, "predict_labels", Plan(reader, (Whole(decide),), formula, None))

    return backend_for(y_proba, threshold).run(work, y_proba, threshold)


def hard_labels(samples: Samples, threshold: Array) -> Array:
    """Booleans for one value per row, else column numbers."""
    ops, pred = samples.ops, samples.pred
    if pred.ndim > len(samples.batch) + 1:
        return ops.argmin(ops.keys(pred))
    return ops.widen(pred) > threshold
