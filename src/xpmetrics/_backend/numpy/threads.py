"""One shared thread pool for NumPy, which releases the GIL inside its loops."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

T = TypeVar("T")
U = TypeVar("U")

# Memory bandwidth and the GIL give out before the cores of a large machine do.
_MOST_THREADS = 16

_pools: dict[int, "ThreadPoolExecutor"] = {}
_this_thread = threading.local()

if hasattr(os, "register_at_fork"):
    # A forked child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pools.clear)


def thread_count() -> int:
    """The threads that this call may use: one inside the pool, so that it cannot deadlock."""
    if getattr(_this_thread, "in_pool", False):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(asked) if asked.isdecimal() and int(asked) > 0 else _MOST_THREADS
    return min(cores or 1, limit)


def map_in_order(function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Like `map`, on threads, with a bounded number of results waiting."""
    if isinstance(items, (list, range)) and len(items) < 2:
        return map(function, items)
    items = iter(items)
    head = list(islice(items, 2))
    threads = thread_count() if len(head) > 1 else 1
    if threads == 1:
        return map(function, chain(head, items))
    return _map_on_pool(function, chain(head, items), threads)


def _map_on_pool(function: Callable[[T], U], items: Iterator[T], threads: int) -> Iterator[U]:
    waiting: deque[Future[U]] = deque()
    try:
        for item in items:
            if (future := _submit(threads, function, item)) is None:
                items = chain([item], items)
                break
            waiting.append(future)
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
        yield from map(function, items)
    finally:
        for future in waiting:
            future.cancel()


def _submit(threads: int, function: Callable[[T], U], item: T) -> "Future[U] | None":
    """None once the main thread has ended, as Python then closes every pool."""
    try:
        from concurrent.futures import ThreadPoolExecutor

        if threads not in _pools:
            _pools[threads] = ThreadPoolExecutor(threads, "xpmetrics", initializer=_enter_pool)
        return _pools[threads].submit(function, item)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
        return None


def _enter_pool() -> None:
    _this_thread.in_pool = True
    np.seterr(all="ignore")
