"""Statistics of a fixed size, which blocks, streams, devices and Dask chunks merge alike."""

from typing import Any

from xpmetrics._backend import Backend, map_leaves
from xpmetrics._intake.samples import Samples


class Mergeable:
    """Subclasses are `spec`s, so that metrics that need the same one can share it.

    A state is a float array, or a named tuple of them, with the batch axes first.
    """

    additive = True
    least_block = 0  # rows to take at a time, where merging states is dear

    def build(self, samples: Samples) -> Any:
        raise NotImplementedError

    def merge(self, ops: Backend, a: Any, b: Any) -> Any:
        return map_leaves(lambda x, y: x + y, a, b)
