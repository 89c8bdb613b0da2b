"""The convex hull of a ROC curve, with static shapes and no loop over points."""

from xpmetrics._backend import Array, Backend
from xpmetrics._statistics.steps import Given, Steps

# Each round splits every edge at the point farthest above it, which leaves at most a quarter of
# the area where a vertex could still hide. After 28 rounds that is less than float64 resolves.
_ROUNDS = 28


def upper_hull(ops: Backend, fp: Array, tp: Array) -> Steps:
    """The hull of points from the origin to the totals, as steps: each point gives its edge."""
    xp, size = ops.xp, fp.shape[-1]
    place = ops.arange(size)

    def split_edges(edges: tuple[Array, Array]) -> tuple[Array, Array]:
        start, end = edges
        x, y = ops.take(fp, start), ops.take(tp, start)
        height = (tp - y) * (ops.take(fp, end) - x) - (fp - x) * (ops.take(tp, end) - y)
        greatest = ops.take(ops.scatter_max(start, height, size), start)
        peaks = xp.where((height == greatest) & (height > 0), ops.widen(place), -1.0)
        peak = ops.as_int(ops.take(ops.scatter_max(start, peaks, size), start))
        return (
            xp.where((peak >= 0) & (place >= peak), peak, start),
            xp.where(place < peak, peak, end),
        )

    chord = ops.full(tuple(fp.shape), 0, ops.int), ops.full(tuple(fp.shape), size - 1, ops.int)
    start, end = ops.repeat(split_edges, chord, min(_ROUNDS, size - 2))
    tp_before, tp_after = ops.take(tp, start), ops.take(tp, end)
    return Given(
        ops,
        tp=tp_after,
        fp=ops.take(fp, end),
        tp_before=tp_before,
        fp_before=ops.take(fp, start),
        gain=xp.where(start == place, tp_after - tp_before, 0.0),
        positives=tp[..., -1:],
        negatives=fp[..., -1:],
    )
