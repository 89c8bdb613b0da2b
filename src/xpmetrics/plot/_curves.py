"""ROC, precision-recall and DET curves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

import xpmetrics as xm
from xpmetrics._backend import Array
from xpmetrics.plot._axes import Floats, axes_or_new, captioned, finish, use_probit_scale
from xpmetrics.plot._long_curves import precision_points, roc_points
from xpmetrics.plot._thinning import thin_envelope, thin_rising

_LIMITS = (-0.02, 1.02)
_LONG_STEP = 0.005
_POINTS_PER_LONG_STEP = 32


def row_keywords(
    pos_label: Any, sample_weight: Any, class_weight: Any, where: Any, axis: int | None
) -> dict[str, Any]:
    """Leaves out an unset `pos_label`, whose default differs between the metrics."""
    rows = {"sample_weight": sample_weight, "class_weight": class_weight, "where": where}
    return rows | {"axis": axis} | ({} if pos_label is None else {"pos_label": pos_label})


def roc(
    y_true: Array,
    y_score: Array,
    *,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    drop_intermediate: bool = True,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw `roc_curve`, with `label` and the AUC in the legend.

    The low-FPR tail is kept, so ``ax.set(xscale="log", xlim=(1e-5, 1))`` shows it in full.
    """
    rows = row_keywords(pos_label, sample_weight, class_weight, where, axis)
    curve = roc_points(y_true, y_score, drop_intermediate, rows)
    fpr, tpr = thin_rising(curve[0], curve[1])
    area = float(xm.roc_auc_score(y_true, y_score, **rows))
    ax = axes_or_new(ax)
    ax.plot(fpr, tpr, label=captioned(label, f"AUC {area:.4f}"))
    if ax.get_xscale() == "linear":
        ax.set(xlim=_LIMITS, ylim=_LIMITS)
    return finish(ax, "False positive rate", "True positive rate", "lower right")


def precision_recall(
    y_true: Array,
    y_score: Array,
    *,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    drop_intermediate: bool = True,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw `precision_recall_curve` as the steps whose area is the average precision."""
    rows = row_keywords(pos_label, sample_weight, class_weight, where, axis)
    curve = precision_points(y_true, y_score, drop_intermediate, rows)
    recall, precision = thin_envelope(curve[1], curve[0])
    area = float(xm.average_precision_score(y_true, y_score, **rows))
    ax = axes_or_new(ax)
    ax.plot(recall, precision, drawstyle="steps-post", label=captioned(label, f"AP {area:.4f}"))
    ax.set(xlim=_LIMITS, ylim=_LIMITS)
    return finish(ax, "Recall", "Precision", "lower left")


def det(
    y_true: Array,
    y_score: Array,
    *,
    method: Any = "nearest",
    pos_label: Any = None,
    sample_weight: Array | None = None,
    drop_intermediate: bool = True,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw the miss rate against the false positive rate on probit axes, and mark the EER.

    `method` is that of `equal_error_rate`. The axes' data are rates; their ticks are in percent.
    """
    rows = row_keywords(pos_label, sample_weight, class_weight, where, axis)
    curve = roc_points(y_true, y_score, drop_intermediate, rows)
    fpr, tpr = _subdivide_ties(*thin_rising(curve[0], curve[1]))
    fnr = 1 - tpr
    eer = float(xm.equal_error_rate(y_true, y_score, method=method, **rows).value)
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
