"""Warnings that point at the caller's own line."""

import sys
import warnings


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn at the first frame outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("xpmetrics."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
