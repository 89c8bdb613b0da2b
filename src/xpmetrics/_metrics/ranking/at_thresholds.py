"""Any metric of predicted labels, at every threshold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend, map_leaves, named_result
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import find, planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import containers, decoders, outline
from xpmetrics._intake.classes import binary_reader, is_binary_head
from xpmetrics._intake.decoders import unpadded
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._metrics.ranking.curves import CurvePoints, require_static_length, whole_curve
from xpmetrics._statistics.base import SAMPLES
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray


@named_result
class ThresholdValues(NamedTuple):
    """A metric at each threshold, from `metric_at_thresholds`."""

    metric_values: ResultArray
    thresholds: ResultArray


def metric_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    metric_func: Callable[..., Any],
    *,
    sample_weight: ArrayLike | None = None,
    metric_params: dict[str, Any] | None = None,
    compact: bool = True,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ThresholdValues:
    """A metric of predicted labels at each distinct score, by falling score.

    ::

        metric_func(y_true, y_score >= threshold, **metric_params)

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    metric_func
        It gets the labels, which are binary, and predictions of 0 and 1. A metric of labels from
        this library is computed for all thresholds at once, from the four counts at each. Any other
        function is called once per threshold, with ``sample_weight`` if there are weights.
    metric_params
        Its options.
    compact
        As in `roc_curve`.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    ThresholdValues
        ``thresholds`` has shape ``(*batch, points)``, and ``metric_values`` that and any axes of
        the metric.

    Examples
    --------
    >>> xm.metric_at_thresholds([0, 1, 1, 1], [1, 2, 3, 4], xm.accuracy_score).metric_values
    array([0.5 , 0.75, 1.  , 0.75])
    """
    return measure(metric_at_thresholds, locals())


@planner_of(metric_at_thresholds, "score")
def _plan_metric_at_thresholds(
    metric_func: Callable[..., Any], metric_params: dict[str, Any] | None, compact: bool
) -> Planner:
    if not callable(metric_func):
        raise TypeError(f"metric_func must be a function, not {metric_func!r}")
    params, entry = metric_params or {}, find(metric_func)

    def plan(rows: Outline) -> Plan:
        reader = Reader(unpadded, decoders.score)
        if is_binary_head(rows):
            reader = reader._replace(pred=binary_reader(rows, None, default="greater").pred)
        else:
            outline.require_one_per_row(rows)
        require_static_length(rows, compact)
        is_ours = entry is not None and entry.prediction == "label"
        if rows.labels.names is not None and (is_ours or rows.streamed):
            raise TypeError("y_true holds strings, but the predictions are 0 and 1: pass numbers")

        def formula(ctx: Context, samples: Samples) -> ThresholdValues:
            ops, xp = ctx.ops, ctx.xp
            low, high = _label_range(samples)
            third = samples.only_live((samples.truth != low) & (samples.truth != high), False)
            ctx.refuse(xp.any(third, axis=-1), "y_true must hold two classes, but holds more")
            curve = whole_curve(samples._replace(truth=samples.truth == high))
            points = CurvePoints.of(ops, curve, compact)
            if is_ours:
                found = _from_counts(ops, points, low, high, metric_func, params)
            else:
                found = _by_calling(
                    samples, points.threshold, rows.labels.names, metric_func, params
                )
            return ThresholdValues._make((found, points.threshold))

        return Plan(reader, (SAMPLES,), formula, None, ragged=True)

    return plan


def _label_range(samples: Samples) -> tuple[Array, Array]:
    """Return the least and the greatest label of the rows that carry weight, as `(*batch, 1)`."""
    xp, far = samples.xp, 1 << 62
    return (
        xp.min(samples.only_live(samples.truth, far), axis=-1, keepdims=True),
        xp.max(samples.only_live(samples.truth, -far), axis=-1, keepdims=True),
    )


def _from_counts(
    ops: Backend,
    points: CurvePoints,
    low: Array,
    high: Array,
    function: Any,
    params: dict[str, Any],
) -> Any:
    """Compute one of our metrics of labels at all the thresholds, in one batched call.

    At a threshold, the metric depends only on the confusion matrix. So four rows, weighted by TN,
    FP, FN and TP, stand for all the rows: the inputs are `(*batch, thresholds, 4)`.
    """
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
    """Call the caller's function once for each threshold of each batch slice.

    The result is `(*batch, thresholds, ...)`. `names` turns numbered labels back into the caller's
    strings.
    """
    ops, xp, batch = samples.ops, samples.xp, samples.batch
    whole_batch = [
        x if x is None else xp.broadcast_to(x, (*batch, x.shape[-1]))
        for x in (samples.truth, samples.pred, samples.row_weight, thresholds)
    ]

    def one_slice(truth: Array, score: Array, weight: Array | None, thresholds: Array) -> Array:
        if weight is not None and (live := ops.runner.places_of(weight > 0)) is not None:
            truth, score, weight = (ops.take(x, live) for x in (truth, score, weight))
            weight = None if samples.weight is None else weight
        truth = truth if names is None else containers.text_array(names)[ops.to_host(truth)]
        score = ops.widen(score)
        truth, weighting = ops.hand_out(
            (truth, {} if weight is None else {"sample_weight": weight})
        )

        def at_threshold(at: Array) -> Any:
            found = function(
                truth, ops.hand_out(ops.as_int(score >= at)), **{**params, **weighting}
            )
            if isinstance(found, tuple | list):
                return xp.stack([ops.widen(ops.asarray(part)) for part in found])
            return ops.asarray(found)

        return ops.runner.for_each(at_threshold, thresholds)

    found = [
        one_slice(*map_leaves(lambda x, index=index: x[(*index, ...)], whole_batch))
        for index in np.ndindex(batch)
    ]
    return xp.reshape(xp.stack(found), (*batch, *found[0].shape))
