"""The convex hull of a ROC curve, with static shapes and no loop over points."""

import math
from collections.abc import Sequence
from typing import Any

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.questions import ClassWeights, GivenSteps, Question, Steps, Totals

# Each round splits every edge at the point farthest above it, which leaves at most a quarter of
# the area where a vertex could still hide. After 28 rounds that is less than float64 resolves.
_ROUNDS = 28
_ROUNDING = 2.0**-50  # of a difference of two products, as a share of the greater


def upper_hull(ops: Backend, fp: Array, tp: Array) -> Steps:
    """Return the convex hull of a curve that runs from the origin to the totals.

    `fp` and `tp` are `(..., points)`. The result has a step for each point, which stands for the
    hull's edge over that point. Only the first point of an edge has its `tp_added`.

    This is Quickhull, done for all edges at once: each point holds the two ends of its edge.
    """
    xp, size = ops.xp, fp.shape[-1]
    place = ops.arange(size)
    # Scaled by powers of two, which is exact, so that the products below stay finite.
    across, up = fp * ops.rescaling(fp[..., -1:]), tp * ops.rescaling(tp[..., -1:])

    def split_edges(edges: tuple[Array, Array]) -> tuple[Array, Array]:
        start, end = edges
        x, y = ops.take(across, start), ops.take(up, start)
        # The cross product, which is the point's height above its edge times the edge's length.
        own = (up - y) * (ops.take(across, end) - x)
        height = own - (across - x) * (ops.take(up, end) - y)
        greatest = ops.take(ops.scatter_max(start, height, size), start)
        # A compiler may compute the height twice, and fuse a product with the subtraction only
        # once. The highest point would then not equal `greatest`, so that rounding is allowed for.
        is_highest = height >= greatest - _ROUNDING * own
        # An edge's peak is the last of its highest points, or -1 if no point lies above it.
        peaks = xp.where(is_highest & (height > 0), ops.widen(place), -1.0)
        peak = ops.as_int(ops.take(ops.scatter_max(start, peaks, size), start))
        return (
            xp.where((peak >= 0) & (place >= peak), peak, start),
            xp.where(place < peak, peak, end),
        )

    chord = ops.full(tuple(fp.shape), 0, ops.int), ops.full(tuple(fp.shape), size - 1, ops.int)
    start, end = ops.runner.repeat(split_edges, chord, min(_ROUNDS, size - 2))
    tp_before, tp_after = ops.take(tp, start), ops.take(tp, end)
    return GivenSteps(
        ops,
        tp=tp_after,
        fp=ops.take(fp, end),
        tp_before=tp_before,
        fp_before=ops.take(fp, start),
        tp_added=xp.where(start == place, tp_after - tp_before, 0.0),
        positives=tp[..., -1:],
        negatives=fp[..., -1:],
    )


def without_dents(ops: Backend, fp: Array, tp: Array, *carried: Array) -> list[Array]:
    """Drop most of the points that cannot be vertices of the hull. Waits for a device.

    The arrays are `(points,)`, for a piece of one curve. Those in `carried` lose the same places.
    Each round drops the points where the slope does not fall, until a round drops few.
    """
    is_new = ops.prepend(True, (fp[1:] != fp[:-1]) | (tp[1:] != tp[:-1]))
    fp, tp, *others = ops.compress(is_new, fp, tp, *carried)
    scale = ops.rescaling(tp[-1])
    size_before = math.inf
    while 2 < fp.shape[0] < 0.9 * size_before:
        size_before = fp.shape[0]
        run, rise = fp[1:] - fp[:-1], (tp[1:] - tp[:-1]) * scale
        # The slopes are compared by cross-multiplying, as a run may be 0.
        bends = rise[:-1] * run[1:] > rise[1:] * run[:-1]
        fp, tp, *others = ops.compress(ops.prepend(True, ops.append(bends, True)), fp, tp, *others)
    return [fp, tp, *others]


@spec
class OnHull(Question):
    """Another question, put to the convex hull of the ROC curve."""

    question: Question

    def ask(self, steps: Steps) -> tuple[Array, Array, ClassWeights]:
        part = steps.fp, steps.tp, Totals().ask(steps)
        if steps.ops.runner.drops_rows and steps.tp.ndim == 1:
            return self.shrink(steps.ops, part)
        return part

    def shrink(self, ops: Backend, part: Any) -> tuple[Array, Array, ClassWeights]:
        fp, tp = without_dents(ops, part[0], part[1])
        return fp, tp, part[2]

    def combine(self, ops: Backend, parts: Sequence[tuple[Array, Array, ClassWeights]]) -> Any:
        xp, (positives, negatives) = ops.xp, parts[0][2]
        fp = xp.concat([*(part[0] for part in parts), negatives[..., None]], axis=-1)
        tp = xp.concat([*(part[1] for part in parts), positives[..., None]], axis=-1)
        return self.question.answer(upper_hull(ops, ops.prepend(0.0, fp), ops.prepend(0.0, tp)))
