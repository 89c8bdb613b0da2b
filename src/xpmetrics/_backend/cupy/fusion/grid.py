"""How the threads of a kernel cover an array.

It follows from the shape alone, not from the card, so a sum rounds the same way each time.
"""

import math
from typing import NamedTuple

from xpmetrics._backend.cupy.fusion.deferred import Shape

WARP = 32
MOST_THREADS = 1 << 19  # unless there are more rows; twice what an H100 runs at once
LEAST_PART = 1024  # elements, so that partial results are few, and short rows need one launch
MANY_ROWS = 1024  # of short ones, enough to fill warps with a thread each


class Grid(NamedTuple):
    """Each row along `axis` is cut into `parts`.

    With `by_warp`, a warp takes a part, which is a stretch of `span` elements. Otherwise a thread
    takes a part, which is every `parts`-th element, and neighbouring threads take neighbouring
    rows. Either way, a warp reads memory that lies together.
    """

    shape: Shape
    axis: int
    by_warp: bool
    parts: int
    span: int

    @classmethod
    def along(cls, shape: Shape, axis: int, searches: bool = False) -> "Grid":
        """A search is a long chain of reads, so those are spread over as many threads as may be."""
        length = shape[axis]
        rows = math.prod(shape) // length
        if math.prod(shape[axis + 1 :]) > 1:
            parts = min(MOST_THREADS // rows, -(-length // (2 * WARP)))
            return cls(shape, axis, False, max(parts, 1), 0)
        if length <= WARP and rows >= MANY_ROWS:
            return cls(shape, axis, False, 1, 0)
        most = max(MOST_THREADS // WARP // rows, 1)
        span = -(-max(-(-length // most), 1 if searches else LEAST_PART) // WARP) * WARP
        return cls(shape, axis, True, -(-length // span), span)

    @classmethod
    def over(cls, shape: Shape, searches: bool = False) -> "Grid":
        """For work that does not care which axis is walked."""
        shape = shape or (1,)
        axis = len(shape) - 1 if shape[-1] >= WARP else shape.index(max(shape))
        return cls.along(shape, axis, searches)

    @property
    def length(self) -> int:
        return self.shape[self.axis]

    @property
    def rows(self) -> int:
        return math.prod(self.shape) // self.length

    @property
    def threads(self) -> int:
        return self.rows * self.parts * (WARP if self.by_warp else 1)

    @property
    def partial_shape(self) -> Shape:
        """With an element for each part."""
        return (*self.shape[: self.axis], self.parts, *self.shape[self.axis + 1 :])
