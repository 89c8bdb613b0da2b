"""Plots of the metrics, from any backend's arrays. Needs the extra ``plot`` (Matplotlib).

Each function draws on `ax`, or on a new figure, and returns the axes. Call it again with those
axes to overlay another system. Only what is drawn leaves the device.
"""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        "xpmetrics.plot needs Matplotlib: pip install 'xpmetrics[plot]'", name="matplotlib"
    )

from xpmetrics.plot._bayes_error import bayes_error
from xpmetrics.plot._calibration import calibration
from xpmetrics.plot._confusion import confusion_matrix
from xpmetrics.plot._curves import det, precision_recall, roc
from xpmetrics.plot._distribution import score_distribution

__all__ = [
    "bayes_error",
    "calibration",
    "confusion_matrix",
    "det",
    "precision_recall",
    "roc",
    "score_distribution",
]
