"""Histograms of the two classes' scores."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

import xpmetrics as xm
from xpmetrics._backend import Array, Backend, backend_for
from xpmetrics._engine.conclusion import Context
from xpmetrics._intake import limits, options
from xpmetrics._statistics.sorted_classes import SortedClasses, weight_before
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label
from xpmetrics.plot._axes import Floats, axes_or_new, finish
from xpmetrics.plot._curves import row_keywords
from xpmetrics.plot._long_curves import Sorted, from_one_sort
from xpmetrics.plot._thinning import to_host


def score_distribution(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    threshold: float | None = None,
    bins: int | Sequence[float] = 80,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw each class's density of scores, and a line at a threshold.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    threshold
        Where to draw the line; by default, at the EER's threshold.
    bins
        A count, or the edges. Scores beyond the edges, such as infinite ones, count in the
        outermost bins.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    ax
        The axes to draw on; by default, those of a new figure.
    label
        The system's name in the legend.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    Axes
        Those that were drawn on.

    Examples
    --------
    >>> ax = xm.plot.score_distribution([0, 1, 0, 1], [1, 2, 3, 4], bins=4)
    """
    rows = row_keywords(locals())

    def histograms(ctx: Context, found: Sorted) -> tuple[list[float], Array]:
        edges = _edges(ctx.ops, found.points.from_origin().threshold, bins)
        return edges.tolist(), _shares_from(ctx.ops, found.classes, edges[1:-1])

    eer, (edges, tails) = from_one_sort(xm.equal_error_rate, histograms, y_true, y_score, **rows)
    at_or_above = to_host(backend_for(tails), tails)
    threshold = eer.threshold if threshold is None else threshold

    ax = axes_or_new(ax)
    prefix = f"{label}: " if label else ""
    for name, shares in zip(("positive", "negative"), at_or_above, strict=True):
        density = -np.diff(shares, prepend=1.0, append=0.0) / np.diff(edges)
        ax.stairs(density, edges, fill=True, alpha=0.55, label=prefix + name)
    if math.isfinite(cut := float(threshold)):
        style = ("--", ":", "-.")[len(ax.lines) % 3]
        ax.axvline(cut, color="0.2", linestyle=style, lw=1, label=f"{prefix}threshold {cut:.4g}")
    return finish(ax, "Score", "Density", "best")


def _shares_from(ops: Backend, classes: SortedClasses, edges: Floats) -> Array:
    """For the positives and the negatives, the share of their weight from each edge up."""
    shares = []
    for side in (classes.positive, classes.negative):
        rising = -ops.scores(side.keys, classes.dtype)
        count = ops.as_int(ops.xp.searchsorted(rising, ops.asarray(-edges), side="right"))
        shares.append(weight_before(ops, side, ops.clip(count, None, side.count)) / side.total)
    return ops.xp.stack(shares)


def _edges(ops: Backend, scores: Array, bins: int | Sequence[float]) -> Floats:
    if not isinstance(bins, int | np.integer):
        edges = np.asarray(bins, dtype=np.float64)
        valid = edges.ndim == 1 and len(edges) > 1 and np.isfinite(edges).all()
        if not valid or not (np.diff(edges) > 0).all():
            raise ValueError("bins must be a count, or at least two finite, rising edges")
        return edges
    bins = options.count("bins", bins, most=limits.DRAWN_BINS)
    # The scores are falling, so the finite extremes are among those at the ends.
    last = scores.shape[0] - 1
    places = np.concatenate([[1, 2, last - 1], np.linspace(0, last, 50).round()]).clip(0, last)
    some = to_host(ops, ops.take(scores, ops.asarray(places.astype(np.int64))))
    some = some[np.isfinite(some)]
    low, high = (some.min(), some.max()) if len(some) else (0.0, 0.0)
    if (some == some.round()).all() and max(-low, high) < 2**50:
        # Bins that held two integers here and three there would draw a comb.
        step = math.ceil((high - low + 1) / bins)
        return np.arange(low - 0.5, high + step, step, dtype=np.float64)
    if low == high:
        margin = max(0.5, abs(low) / 100)
        return np.array([low - margin, high + margin])
    return np.unique(np.linspace(low, high, bins + 1))
