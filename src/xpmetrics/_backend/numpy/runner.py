"""Running on the host, where values are free to read and blocks should fit the cache."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from xpmetrics._backend.numpy.blas import blas_on_one_thread
from xpmetrics._backend.numpy.threads import map_in_order, thread_count
from xpmetrics._backend.runner import Runner, T, U
from xpmetrics._backend.tree import Array, map_arrays


def to_words(x: Array) -> Array:
    """Each float as two 32-bit words, which JAX without x64 leaves whole."""
    return np.array(x, np.float64, order="C")[..., None].view(np.uint32)


def from_words(stored: Array) -> Array:
    is_words = stored.dtype == np.uint32
    return np.ascontiguousarray(stored).view(np.float64)[..., 0] if is_words else stored


class HostRunner(Runner):
    differentiates = False
    drops_rows = True
    row_block = 1 << 17
    slab_size = 1 << 17
    tile_side = 1 << 10

    def run(
        self,
        work: Callable[..., Any],
        *inputs: Any,
        differentiable: bool = False,
        calls_user: bool = False,
        recipe: Any = None,
    ) -> Any:
        with np.errstate(all="ignore"):
            result = work(self.ops, *inputs)
        if type(result) is list and len(result) == 1 and type(result[0]) is np.float64:
            return result
        return map_arrays(self.ops.export, result)

    def checks_at_once(self, may_wait: bool) -> bool:
        return True

    def if_free(self, shortcut: Callable[[], T]) -> T:
        return shortcut()

    def load(self, stored: Array) -> Array:
        return from_words(self.ops.asarray(stored))


class NumPyRunner(HostRunner):
    step_block = 1 << 16
    long_row = 1 << 13
    least_bracketed = 1 << 19

    def map(self, function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        return map_in_order(function, items)

    def mapping_products(self, count: int) -> AbstractContextManager[Any]:
        """BLAS's own threads would spin between products, and take the cores from ours."""
        return blas_on_one_thread() if 1 < thread_count() <= count else nullcontext()

    def repeat(self, step: Callable[[T], T], state: T, times: int) -> T:
        for _ in range(times):
            before: Any = state
            after: Any = step(state)
            state = after
            if all(map(np.array_equal, before, after)):
                break
        return state
