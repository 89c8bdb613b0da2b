"""The reliability diagram."""

from typing import Any, Literal

from matplotlib.axes import Axes

import xpmetrics as xm
from xpmetrics._backend import backend_for
from xpmetrics._engine.call import on_rows, run_plan
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import metric_of
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._metrics.probability.calibration import Strategy
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label
from xpmetrics.plot._axes import RATE_LIMITS, axes_or_new, captioned, finish
from xpmetrics.plot._thinning import to_host

_ERROR_NAMES = {"l1": "ECE", "l2": "RMSCE", "max": "MCE"}
_DIAGONAL = "calibrated"


def calibration(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    n_bins: int = 15,
    strategy: Strategy = "uniform",
    norm: Literal["l1", "l2", "max"] = "l1",
    pos_label: Label | None = None,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw `calibration_curve`, with `label` and the `calibration_error` in the legend.

    At each point's confidence stands a bar, as tall as that bin's share of the weight. A calibrated
    system lies on the diagonal.

    Parameters
    ----------
    y_true
        The label of each row.
    y_proba
        The probability of the positive class, or a column per class.
    n_bins, strategy, norm, pos_label, labels
        As in `calibration_error`.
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

    References
    ----------
    Guo, Pleiss, Sun and Weinberger (2017), On calibration of modern neural networks.
    arXiv:1706.04599

    Examples
    --------
    >>> ax = xm.plot.calibration([0, 1, 0, 1], [0.1, 0.3, 0.4, 0.9], n_bins=2)
    """
    error, bins = _from_one_binning(
        Inputs(y_true, y_proba, sample_weight, where, ignore_index=ignore_index),
        class_weight,
        axis,
        norm,
        n_bins=n_bins,
        strategy=strategy,
        pos_label=pos_label,
        labels=labels,
        from_logits=from_logits,
    )
    drawn = to_host(backend_for(bins), bins)
    outcome, confidence, share = drawn[:, drawn[-1] > 0]

    ax = axes_or_new(ax)
    if not any(line.get_gid() == _DIAGONAL for line in ax.lines):
        ax.plot([0, 1], [0, 1], "--", color="0.2", lw=1, gid=_DIAGONAL)
    caption = captioned(
        label, f"{_ERROR_NAMES[norm]} {float(to_host(backend_for(error), error)):.4f}"
    )
    (line,) = ax.plot(confidence, outcome, "o-", markeredgecolor="white", label=caption)
    # Narrow bars, not a histogram: they suit quantile bins too, and do not hide another system's.
    ax.vlines(confidence, 0, share, color=line.get_color(), lw=5, alpha=0.4)
    ax.set(xlim=RATE_LIMITS, ylim=RATE_LIMITS)
    return finish(ax, "Mean confidence", "Mean outcome; share of weight (bars)", "upper left")


def _from_one_binning(
    inputs: Inputs, class_weight: Any, axis: Axis, norm: str, **binning: Any
) -> Any:
    """The error, and three rows with a column per bin: outcome, confidence and share."""
    error = metric_of(xm.calibration_error).configure(norm=norm, **binning)
    curve = metric_of(xm.calibration_curve).configure(compact=False, **binning)

    def work(rows: Rows) -> Any:
        ops, rows = rows.ops, rows.weighted_by(class_weight)
        if rows.batch:
            raise ValueError("a plot draws one system, so it takes no batch axes")
        # Both come from `binned_planner`, so they have the same statistics, and the bins are last.
        of_error, of_curve = (each.plan(Outline.of(rows)) for each in (error, curve))

        def both(ctx: Context, *found: Any) -> Any:
            share = ops.divide(found[-1].weight, ops.sum(found[-1].weight))
            points = of_curve.formula(ctx, *found)
            return of_error.formula(ctx, *found), ops.xp.stack([*points, share])

        return run_plan(rows, error.metric.name, of_error._replace(formula=both))

    return on_rows(
        work, inputs, RowKind(axis), error.metric.arguments, name="a plot", options=[class_weight]
    )
