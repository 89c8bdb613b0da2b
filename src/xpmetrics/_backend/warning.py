"""Warnings that point at the caller's own line."""

import sys
import warnings
from contextvars import ContextVar

# While a call is recorded, its warnings are listed here too, so that a replay can give them again.
issued: ContextVar[list[tuple[str, type[Warning]]] | None] = ContextVar("issued", default=None)


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn at the first frame outside this package."""
    if (listed := issued.get()) is not None:
        listed.append((message, category))
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("xpmetrics."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
