"""Holding BLAS to one thread. That is a setting of the whole process, so its users are counted."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any


def _libraries() -> Any:
    """The loaded libraries that have threads. They are sought again only after a new import."""
    return _sought(len(sys.modules))


@lru_cache(1)
def _sought(modules: int) -> Any:
    """The search takes a millisecond, which a small job would feel."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _let_other_threads_set_limits() -> None:
    """Give up this thread's control of BLAS, as the limit may be lifted or set again by another.

    From threadpoolctl 3.8 on, a thread that sets a limit is the only one that can change it, until
    it leaves a `with` block of limits. This is such a block, which changes nothing.
    """
    with _libraries().limit(limits=None):
        pass


class _BlasLimit:
    """The limit of one thread on BLAS, and the number of callers that need it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limits: Any = None  # threadpoolctl's, which remembers the setting from before

    def enter(self) -> None:
        with self.lock:
            if not self.users:
                self.limits = _libraries().limit(limits=1, user_api="blas")
                _let_other_threads_set_limits()
            self.users += 1

    def leave(self) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.restore()

    def restore(self) -> None:
        limits, self.limits = self.limits, None
        if limits is not None:
            limits.restore_original_limits()
            _let_other_threads_set_limits()


_hold = _BlasLimit()


def _start_afresh() -> None:
    """A forked child inherits the setting, but not the threads that would have restored it."""
    global _hold
    _hold.restore()
    _hold = _BlasLimit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


@contextmanager
def blas_on_one_thread() -> Iterator[None]:
    """Limit BLAS to one thread. The last caller to leave restores what the first one found."""
    hold = _hold
    hold.enter()
    try:
        yield
    finally:
        hold.leave()
