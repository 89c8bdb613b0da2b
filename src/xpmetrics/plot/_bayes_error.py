"""The cost of deciding by log-likelihood ratios, at each prior."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

import xpmetrics as xm
from xpmetrics._backend import HOST, Kept, backend_for
from xpmetrics._engine.conclusion import Context
from xpmetrics._intake import options
from xpmetrics._metrics.detection.costs import detection_cost
from xpmetrics._statistics.hull import OnHull
from xpmetrics._statistics.questions import Totals
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label
from xpmetrics.plot._axes import axes_or_new, captioned, finish
from xpmetrics.plot._curves import row_keywords
from xpmetrics.plot._long_curves import Sorted, from_one_sort
from xpmetrics.plot._thinning import to_host

_PRIORS = 281
_FARTHEST = 30.0  # in log-odds; past that, float64 cannot tell a prior from 1


def bayes_error(
    y_true: ArrayLike,
    llr: ArrayLike,
    *,
    log_odds: tuple[float, float] = (-7.0, 7.0),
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
    """Draw `actual_dcf`, and dashed `min_dcf`, against the log-odds of the target prior.

    The gap between the two is what calibration would gain. Above 1, the ratios do worse than a
    decision by the prior alone. The legend has `cllr` and `min_cllr`.

    Parameters
    ----------
    y_true
        The label of each row.
    llr
        A natural log-likelihood ratio per row.
    log_odds
        The least and the greatest log-odds of the prior, from -30 to 30.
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
    >>> ax = xm.plot.bayes_error([0, 1, 0, 1], [-2.0, -0.5, 0.5, 3.0], label="baseline")
    """
    rows = row_keywords(locals())
    low, high = (
        options.number("log_odds", end, -_FARTHEST, _FARTHEST, "[]")
        for end in options.sequence("log_odds", log_odds, 2)
    )
    if low >= high:
        raise ValueError(f"log_odds must rise, but is {log_odds}")
    grid = np.linspace(low, high, _PRIORS)
    costs = [detection_cost(prior, 1, 1) for prior in 1 / (1 + np.exp(-grid))]

    bits = xm.cllr(y_true, llr, **rows)  # this comes first, as it refuses what is no ratio
    least_bits, corners = from_one_sort(xm.min_cllr, _corners, y_true, llr, **rows)
    least = [cost.of(HOST, *corners.tree).min() for cost in costs]  # type: ignore[attr-defined]
    rates = xm.error_rates(y_true, llr, threshold=-grid, **rows)
    fpr, fnr = (to_host(backend_for(x), x) for x in rates)
    actual: list[Any] = [cost.of(HOST, *at) for cost, *at in zip(costs, fpr, fnr, strict=True)]

    ax = axes_or_new(ax)
    (line,) = ax.plot(grid, actual, label=captioned(label, f"actual, Cllr {float(bits):.3f}"))
    caption = captioned(label, f"minimum, Cllr {float(least_bits):.3f}")
    ax.plot(grid, least, "--", color=line.get_color(), label=caption)
    ax.set(xlim=(low, high), ylim=(0, 1.25))
    return finish(ax, "Log-odds of the target prior", "Normalised detection cost", "upper center")


def _corners(ctx: Context, found: Sorted) -> Kept:
    """The rates `(fpr, fnr)` of some points on the host, among which is each corner of the hull."""
    ops, hull, classes = ctx.ops, OnHull(Totals()), found.classes
    pieces = [hull.shrink(ops, piece) for piece in classes.ask([hull])[0]]
    fp = np.concat([[0.0], *(to_host(ops, fp) for fp, _, _ in pieces)])
    tp = np.concat([[0.0], *(to_host(ops, tp) for _, tp, _ in pieces)])
    return Kept((fp / float(classes.negative.total), 1 - tp / float(classes.positive.total)))
