"""Running on the host, where values are free to read and blocks should fit the cache.

Blocks share one pool of threads, as NumPy releases the GIL inside its loops.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from xpmetrics._backend.numpy.blas import blas_on_one_thread
from xpmetrics._backend.runner import Runner, T, U
from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.tree import map_arrays

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

# Memory bandwidth and the GIL give out before the cores of a large machine do.
_MOST_THREADS = 16

_pools: dict[int, "ThreadPoolExecutor"] = {}  # by their number of threads
_this_thread = threading.local()

if hasattr(os, "register_at_fork"):
    # A forked child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pools.clear)


# The pool of threads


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
    """Yield the results in order. Items that the pool no longer takes run on this thread."""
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
    """Give the pool a task. Return None once the main thread has ended, as pools then close."""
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
    """Prepare a new thread of the pool. It does not inherit the caller's `np.errstate`."""
    _this_thread.in_pool = True
    np.seterr(all="ignore")


# Floats that keep their 64 bits in JAX


def to_words(x: NativeArray) -> NativeArray:
    """Return floats `(...)` as 32-bit words `(..., 2)`, which JAX without x64 leaves whole."""
    return np.array(x, np.float64, order="C")[..., None].view(np.uint32)


def from_words(stored: NativeArray) -> NativeArray:
    """The inverse of `to_words`. An array that is not uint32 is returned as it is."""
    is_words = stored.dtype == np.uint32
    return np.ascontiguousarray(stored).view(np.float64)[..., 0] if is_words else stored


# The runners


class HostRunner(Runner):
    """A runner for arrays on the host: it reads values freely, and works in cache-sized blocks."""

    differentiates = False
    drops_rows = True
    row_block = 1 << 17
    slab_size = 1 << 17
    tile_side = 1 << 10
    keeps_state_on_host = True
    reads_without_waiting = True

    # This does what `context` does, which is quicker as a decorator. Change the two together.
    @np.errstate(all="ignore")
    def run(
        self,
        work: Callable[..., Any],
        inputs: Sequence[Any] = (),
        differentiable: bool = False,
        calls_user: bool = False,
        recipe: Any = None,
    ) -> Any:
        return map_arrays(self.ops.export, work(self.ops, *inputs))

    def checks_at_once(self, may_wait: bool) -> bool:
        return True

    def if_free(self, shortcut: Callable[..., T], *arguments: Any) -> T:
        return shortcut(*arguments)

    def load(self, stored: NativeArray) -> NativeArray:
        is_ready = type(stored) in (np.float64, np.ndarray) and stored.dtype.kind == "f"
        return stored if is_ready else from_words(self.ops.asarray(stored))


class NumPyRunner(HostRunner):
    """The host's runner with its tuned parts: threads, and loops that stop early."""

    step_block = 1 << 16
    long_row = 1 << 13
    least_bracketed = 1 << 19

    def map(self, function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        return map_in_order(function, items)

    def mapping_products(self, count: int) -> AbstractContextManager[Any]:
        """BLAS's own threads would spin between products, and take the cores from ours."""
        return blas_on_one_thread() if 1 < thread_count() <= count else nullcontext()

    def repeatable_products(self) -> AbstractContextManager[Any]:
        return blas_on_one_thread()

    def repeat(self, step: Callable[[T], T], state: T, times: int, may_settle: bool = True) -> T:
        for _ in range(times):
            before: Any = state
            after: Any = step(state)
            state = after
            if may_settle and all(map(np.array_equal, before, after)):
                break
        return state
