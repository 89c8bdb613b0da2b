"""Histograms of the two classes' scores."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import xpmetrics as xm
from xpmetrics._backend import Array, Backend, backend_for
from xpmetrics.plot._axes import Floats, axes_or_new, finish
from xpmetrics.plot._curves import row_keywords
from xpmetrics.plot._long_curves import roc_points, shares_from
from xpmetrics.plot._thinning import to_host


def score_distribution(
    y_true: Array,
    y_score: Array,
    *,
    threshold: float | None = None,
    bins: int | Sequence[float] = 80,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw each class's density of scores, and a line at `threshold` (default: the EER's).

    `bins` is a count or the edges. Scores beyond the edges, such as infinite ones, count in the
    outermost bins.
    """
    rows = row_keywords(pos_label, sample_weight, class_weight, where, axis)
    scores = roc_points(y_true, y_score, False, rows)[2]
    ops = backend_for(scores)
    with ops.session():
        edges = _edges(ops, scores, bins)
    at_or_above = to_host(ops, shares_from(edges[1:-1], y_true, y_score, rows))
    if threshold is None:
        threshold = xm.equal_error_rate(y_true, y_score, **rows).threshold

    ax = axes_or_new(ax)
    prefix = f"{label}: " if label else ""
    for name, shares in zip(("positive", "negative"), at_or_above, strict=True):
        density = -np.diff(shares, prepend=1.0, append=0.0) / np.diff(edges)
        ax.stairs(density, edges, fill=True, alpha=0.55, label=prefix + name)
    if math.isfinite(cut := float(threshold)):
        style = ("--", ":", "-.")[len(ax.lines) % 3]
        ax.axvline(cut, color="0.2", linestyle=style, lw=1, label=f"{prefix}threshold {cut:.4g}")
    return finish(ax, "Score", "Density", "best")


def _edges(ops: Backend, scores: Array, bins: int | Sequence[float]) -> Floats:
    if not isinstance(bins, int | np.integer):
        edges = np.asarray(bins, dtype=np.float64)
        valid = edges.ndim == 1 and len(edges) > 1 and np.isfinite(edges).all()
        if not valid or not (np.diff(edges) > 0).all():
            raise ValueError("bins must be a count, or at least two finite, rising edges")
        return edges
    if bins < 1:
        raise ValueError(f"bins must be at least 1, not {bins}")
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
