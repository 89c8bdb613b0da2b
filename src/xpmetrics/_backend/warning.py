"""Warnings that point at the caller's own line."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

Issued: TypeAlias = list[tuple[str, type[Warning]]]

_listeners: ContextVar[tuple[Issued, ...]] = ContextVar("listeners", default=())


@contextmanager
def listening(issued: Issued) -> Iterator[None]:
    """Within this context, also append each warning to `issued`.

    Work that is cached is not done again, so its owner must know whether it warned.
    """
    token = _listeners.set((*_listeners.get(), issued))
    try:
        yield
    finally:
        _listeners.reset(token)


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn at the first frame outside this package."""
    for issued in _listeners.get():
        issued.append((message, category))
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("xpmetrics."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
