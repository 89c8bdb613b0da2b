"""A curve and the metric in its legend, from one sort. A long curve has only some points."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend, SortedClass
from xpmetrics._engine.call import on_rows, run_plan
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import metric_of
from xpmetrics._engine.plan import Plan
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._intake.samples import Samples
from xpmetrics._metrics.families import detection_reader
from xpmetrics._metrics.ranking.curves import CurvePoints
from xpmetrics._statistics.base import SAMPLES
from xpmetrics._statistics.sorted_classes import SortedClasses
from xpmetrics._statistics.sweep import by_score
from xpmetrics._types import ArrayLike, Axis

LONG = 1 << 20
# Shares of a class: far finer than what thinning keeps, evenly and towards both ends.
_TAIL = np.geomspace(1e-11, 0.01, 4000)
_SHARES = np.concatenate([np.linspace(0, 1, 20_001), _TAIL, 1 - _TAIL])


class Sorted(NamedTuple):
    classes: SortedClasses
    points: CurvePoints
    is_whole: bool  # there is a point for every distinct score


def curve_and(
    metric: Callable[..., Any],
    curve: Callable[..., Any],
    thin: bool,
    *arrays: ArrayLike,
    **rows: Any,
) -> Any:
    """`metric`'s result, and what `curve(ctx, points, thin)` makes of the points."""

    def draw(ctx: Context, found: Sorted) -> Any:
        return curve(ctx, found.points, thin and found.is_whole)

    return from_one_sort(metric, draw, *arrays, **rows)


def from_one_sort(
    metric: Callable[..., Any],
    draw: Callable[[Context, Sorted], Any],
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: Any,
    class_weight: Any,
    where: Any,
    ignore_index: Any,
    axis: Axis,
    **options: Any,
) -> Any:
    inputs = Inputs(y_true, y_score, sample_weight, where, ignore_index=ignore_index)
    configured = metric_of(metric).configure(**options)

    def work(rows: Rows) -> Any:
        if rows.batch:
            raise ValueError("a plot draws one system, so it takes no batch axes")
        rows = rows.weighted_by(class_weight)
        outline = Outline.of(rows).as_logits(options["from_logits"])
        reader, plan = detection_reader(outline, options.get("pos_label")), configured.plan(outline)
        reader = reader._replace(whole_weights=plan.reader.whole_weights)
        both = Plan(reader, (SAMPLES,), partial(_both, plan, draw), plan.undefined, ragged=True)
        return run_plan(rows, configured.metric.name, both)

    return on_rows(
        work, inputs, RowKind(axis), ("y_true", "y_score"), name="a plot", options=[class_weight]
    )


def _both(plan: Plan, draw: Callable[..., Any], ctx: Context, samples: Samples) -> Any:
    classes, is_whole = SortedClasses.of(ctx.ops, by_score(samples)), samples.size <= LONG
    questions = [statistic.question for statistic in plan.statistics]
    result = plan.formula(ctx, *classes.answers(questions))
    return result, draw(ctx, Sorted(classes, _points(ctx.ops, classes, is_whole), is_whole))


def _points(ops: Backend, classes: SortedClasses, is_whole: bool) -> CurvePoints:
    """Just above, and at, each chosen score."""
    xp, sides = ops.xp, (classes.positive, classes.negative)
    chosen = [side.keys if is_whole else _keys_at_shares(ops, side) for side in sides]
    steps = classes.at(ops.sort(xp.concat(chosen)))
    threshold, tp, fp = steps.threshold, steps.tp, steps.fp
    if not is_whole:
        pairs = (steps.above, threshold), (steps.tp_before, tp), (steps.fp_before, fp)
        threshold, tp, fp = (xp.reshape(xp.stack(pair, axis=1), (-1,)) for pair in pairs)
    # A score chosen twice would step back to just above itself.
    tp, fp = (ops.running_max(ops.prepend(0.0, count)) for count in (tp, fp))
    moves = (tp[1:] > tp[:-1]) | (fp[1:] > fp[:-1])
    return CurvePoints(ops, True, threshold, tp[1:], fp[1:]).only(moves)


def _keys_at_shares(ops: Backend, side: SortedClass) -> Array:
    wanted = ops.asarray(_SHARES) * side.total
    if side.cumulative is not None:
        wanted = ops.xp.searchsorted(side.cumulative, wanted, side="right") - 1
    return ops.take(side.keys, ops.clip(ops.clip(ops.as_int(wanted), None, side.count - 1), 0))
