"""ROC, precision-recall and DET curves."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

import xpmetrics as xm
from xpmetrics._metrics.ranking.curves import precision_recall_of, roc_of
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label
from xpmetrics.plot._axes import (
    RATE_LIMITS,
    Floats,
    axes_or_new,
    captioned,
    finish,
    use_probit_scale,
)
from xpmetrics.plot._long_curves import curve_and
from xpmetrics.plot._thinning import thin_envelope, thin_rising

_LONG_STEP = 0.005
_POINTS_PER_LONG_STEP = 32


def row_keywords(arguments: dict[str, Any]) -> dict[str, Any]:
    """Of a plot's `locals()`, without an unset `pos_label`, whose default varies by metric."""
    shared = "from_logits", "sample_weight", "class_weight", "where", "ignore_index", "axis"
    names = shared if arguments["pos_label"] is None else (*shared, "pos_label")
    return {name: arguments[name] for name in names}


def roc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw `roc_curve`, with `label` and the AUC in the legend.

    The low-FPR tail is kept, so ``ax.set(xscale="log", xlim=(1e-5, 1))`` shows it in full.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    drop_intermediate
        Leave out points that do not change the line.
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
    >>> ax = xm.plot.roc([0, 1, 0, 1], [1, 2, 3, 4], label="baseline")
    """
    rows = row_keywords(locals())
    area, curve = curve_and(xm.roc_auc_score, roc_of, drop_intermediate, y_true, y_score, **rows)
    fpr, tpr = thin_rising(curve.fpr, curve.tpr)
    ax = axes_or_new(ax)
    ax.plot(fpr, tpr, label=captioned(label, f"AUC {float(area):.4f}"))
    if ax.get_xscale() == "linear":
        ax.set(xlim=RATE_LIMITS, ylim=RATE_LIMITS)
    return finish(ax, "False positive rate", "True positive rate", "lower right")


def precision_recall(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw `precision_recall_curve` as the steps whose area is the average precision.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    drop_intermediate
        Leave out points that do not change the line.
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
    >>> ax = xm.plot.precision_recall([0, 1, 0, 1], [1, 2, 3, 4])
    """
    rows = row_keywords(locals())
    area, curve = curve_and(
        xm.average_precision_score, precision_recall_of, drop_intermediate, y_true, y_score, **rows
    )
    recall, precision = thin_envelope(curve.recall, curve.precision)
    ax = axes_or_new(ax)
    ax.plot(
        recall, precision, drawstyle="steps-post", label=captioned(label, f"AP {float(area):.4f}")
    )
    ax.set(xlim=RATE_LIMITS, ylim=RATE_LIMITS)
    return finish(ax, "Recall", "Precision", "lower left")


def det(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    method: Literal["nearest", "interpolated", "convex_hull", "asvspoof"] = "nearest",
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw the miss rate against the false positive rate on probit axes, and mark the EER.

    The axes' data are rates; their ticks are in percent.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    method
        As in `equal_error_rate`.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    drop_intermediate
        Leave out points that do not change the line.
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
    Martin et al. (1997), The DET curve in assessment of detection task performance.
    doi:10.21437/Eurospeech.1997-504

    Examples
    --------
    >>> ax = xm.plot.det([0, 1, 0, 1], [1, 2, 3, 4])
    """
    rows = row_keywords(locals())
    point, curve = curve_and(
        xm.equal_error_rate, roc_of, drop_intermediate, y_true, y_score, method=method, **rows
    )
    fpr, tpr = _subdivide_ties(*thin_rising(curve.fpr, curve.tpr))
    fnr, eer = 1 - tpr, float(point.value)
    ax = axes_or_new(ax)
    (line,) = ax.plot(fpr, fnr, label=captioned(label, f"EER {100 * eer:.3g}%"))
    ax.plot([eer], [eer], "o", color=line.get_color(), markeredgecolor="white")
    low = 1e-3 if eer > 0.05 else min(1e-4, eer / 3 or 1e-4)
    use_probit_scale(ax, low, 0.999 if eer > 0.85 else 0.96 if eer > 0.1 else 0.6)
    return finish(ax, "False positive rate (%)", "False negative rate (%)", "upper right")


def _subdivide_ties(fpr: Floats, tpr: Floats) -> tuple[Floats, Floats]:
    """A tie is a straight line between rates, and so a bent one on probit axes."""
    wide, tall = np.diff(fpr), np.diff(tpr)
    ties = np.flatnonzero((np.minimum(wide, tall) > 0) & (np.maximum(wide, tall) > _LONG_STEP))
    # Closer together at both ends, where a rate of 0 or 1 stretches the line without limit.
    shares = 1 / (1 + np.exp(np.linspace(9, -9, _POINTS_PER_LONG_STEP)))
    points = np.arange(len(fpr))
    places = np.sort(np.concatenate([points, (ties[:, None] + shares).ravel()]))
    return np.interp(places, points, fpr), np.interp(places, points, tpr)
