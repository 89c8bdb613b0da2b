"""Any metric of predicted labels, at every threshold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._engine.plan import Context, Plan
from xpmetrics._engine.registry import find, metric
from xpmetrics._engine.run import measure
from xpmetrics._intake import shapes, values
from xpmetrics._intake.labels import integers
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._metrics.curves import Points, require_static_length, whole_curve
from xpmetrics._statistics.sweep import SAMPLES


class ThresholdValues(NamedTuple):
    metric_values: Array
    thresholds: Array


@metric("score", greater_is_better=None)
def metric_at_thresholds(
    y_true: Array,
    y_score: Array,
    metric_func: Callable[..., Any],
    *,
    sample_weight: Array | None = None,
    metric_params: dict[str, Any] | None = None,
    compact: bool = True,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> ThresholdValues:
    """``metric_func(y_true, y_score >= t, **metric_params)`` at each distinct score, falling.

    The labels are binary, and the predictions 0 and 1. A metric of this library is computed for
    all thresholds at once from the four counts at each. Any other function is called once per
    threshold, with ``sample_weight`` if there are weights. `compact` is as in `roc_curve`.

    Examples
    --------
    >>> xm.metric_at_thresholds([0, 1, 1, 1], [1, 2, 3, 4], xm.accuracy_score).metric_values
    array([0.5 , 0.75, 1.  , 0.75])
    """
    if not callable(metric_func):
        raise TypeError(f"metric_func must be a function, not {metric_func!r}")
    params, entry = metric_params or {}, find(metric_func)

    def plan(rows: Rows) -> Plan:
        shapes.require_one_per_row(rows)
        require_static_length(rows, compact)
        is_ours = entry is not None and entry.info.prediction == "label"
        if rows.names is not None and (is_ours or rows.streamed):
            raise TypeError("y_true holds strings, but the predictions are 0 and 1: pass numbers")

        def formula(ctx: Context, samples: Samples) -> ThresholdValues:
            ops, xp = ctx.ops, ctx.xp
            low, high = _label_range(samples)
            third = samples.only_live((samples.truth != low) & (samples.truth != high), False)
            ctx.refuse(xp.any(third, axis=-1), "y_true must hold two classes, but holds more")
            curve = whole_curve(samples._replace(truth=samples.truth == high))
            points = Points.of(ops, curve, compact)
            if is_ours:
                found = _from_counts(ops, points, low, high, metric_func, params)
            else:
                found = _by_calling(samples, points.threshold, rows.names, metric_func, params)
            return ThresholdValues(found, points.threshold)

        reader = Reader(integers, values.score)
        return Plan(reader, (SAMPLES,), formula, None, ragged=True)

    return measure(
        metric_at_thresholds, plan, y_true, y_score, sample_weight, where, axis, class_weight
    )


def _label_range(samples: Samples) -> tuple[Array, Array]:
    xp, far = samples.xp, 1 << 62
    return (
        xp.min(samples.only_live(samples.truth, far), axis=-1, keepdims=True),
        xp.max(samples.only_live(samples.truth, -far), axis=-1, keepdims=True),
    )


def _from_counts(
    ops: Backend, points: Points, low: Array, high: Array, function: Any, params: dict[str, Any]
) -> Any:
    """At each threshold, the rows are as good as four weighted ones."""
    xp, tp, fp = ops.xp, points.tp, points.fp
    weight = xp.stack([fp[..., -1:] - fp, fp, tp[..., -1:] - tp, tp], axis=-1)
    truth = xp.stack([low, low, high, high], axis=-1)
    pred = xp.reshape(ops.arange(4) % 2, (*[1] * tp.ndim, 4))
    found = function(truth, pred, sample_weight=weight, where=weight > 0, axis=-1, **params)
    if isinstance(found, tuple):
        return xp.stack([ops.widen(part) for part in found if part is not None], axis=tp.ndim)
    return found


def _by_calling(
    samples: Samples, thresholds: Array, names: list[str] | None, function: Any, params: Any
) -> Array:
    ops, xp, batch = samples.ops, samples.xp, samples.batch
    whole_batch = [
        x if x is None else xp.broadcast_to(x, (*batch, x.shape[-1]))
        for x in (samples.truth, samples.pred, samples.row_weight, thresholds)
    ]

    def one_slice(truth: Array, score: Array, weight: Array | None, thresholds: Array) -> Array:
        if weight is not None and not ops.traced:
            truth, score, weight = ops.compress(weight > 0, truth, score, weight)
            weight = None if samples.weight is None else weight
        truth = truth if names is None else np.array(names)[ops.to_host(truth)]
        given = params if weight is None else {**params, "sample_weight": weight}
        score = ops.widen(score)
        return ops.for_each(
            lambda at: function(truth, ops.as_int(score >= at), **given), thresholds
        )

    found = [
        one_slice(*map_leaves(lambda x, index=index: x[(*index, ...)], whole_batch))
        for index in np.ndindex(batch)
    ]
    return xp.reshape(xp.stack(found), (*batch, *found[0].shape))
