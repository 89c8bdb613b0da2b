"""How the threads of a kernel cover an array.

It follows from the shape alone, not from the card, so a sum rounds the same way each time.
"""

import math
from typing import NamedTuple

from xpmetrics._backend.cupy.fusion.c_code import Shape
from xpmetrics._backend.cupy.replay.recorder import RecordedSize

WARP = 32
MOST_THREADS = 1 << 19  # unless there are more rows; twice what an H100 runs at once
LEAST_PART = 1024  # elements, so that partial results are few
MOST_PACKED = 16  # elements that a lane loads at once


class ThreadGrid(NamedTuple):
    """Each row along `axis` is cut into `parts`.

    With `by_warp`, a warp takes a part, which is a stretch of `span` elements. Otherwise a thread
    takes a part, which is every `parts`-th element, and neighbouring threads take neighbouring
    rows. Either way, a warp reads memory that lies together.

    With an `extent`, the parts share out just so many elements of the one row.
    """

    shape: Shape
    axis: int
    by_warp: bool
    parts: int
    span: int
    extent: RecordedSize | None = None
    # The grid whose partial results this one walks. Work shares a kernel if its grids are equal,
    # and that must not turn on two unrelated grids having as many parts.
    origin: "ThreadGrid | None" = None

    @classmethod
    def along(cls, shape: Shape, axis: int, searches: bool = False) -> "ThreadGrid":
        """Return the grid that walks `axis`. With `searches`, the parts are as short as may be.

        A search is a long chain of reads, so searches are spread over many threads.

        Fewer samples must not call for other kernels, or a short last batch would compile some. So
        the layout never depends on the number of rows, and what may be the axis of samples has two
        parts even where one would do.
        """
        grid, length = cls._in_fewest_parts(shape, axis, searches), shape[axis]
        is_short_row = grid.rows > 1 and grid.by_warp and length <= LEAST_PART
        if is_short_row and length <= WARP:
            return cls(shape, axis, by_warp=False, parts=1, span=0)
        return grid if is_short_row or length == 1 else grid._replace(parts=max(grid.parts, 2))

    @classmethod
    def _in_fewest_parts(cls, shape: Shape, axis: int, searches: bool = False) -> "ThreadGrid":
        length = shape[axis]
        rows = math.prod(shape) // length
        if math.prod(shape[axis + 1 :]) > 1:
            parts = min(MOST_THREADS // rows, -(-length // (2 * WARP)))
            return cls(shape, axis, by_warp=False, parts=max(parts, 1), span=0)
        most = max(MOST_THREADS // WARP // rows, 1)
        least, step = (WARP, WARP) if searches else (LEAST_PART, WARP * MOST_PACKED)
        shortest = max(-(-length // most), least)  # -(-a // b) is a / b, rounded up
        span = -(-shortest // step) * step  # a whole number of turns of the warp's loop
        return cls(shape, axis, by_warp=True, parts=-(-length // span), span=span)

    @classmethod
    def over(cls, shape: Shape, searches: bool = False) -> "ThreadGrid":
        """Return a grid for work that does not care which axis is walked."""
        shape = shape or (1,)
        longer = [axis for axis, size in enumerate(shape) if size > 1] or [len(shape) - 1]
        has_few_columns = len(longer) > 1 and shape[longer[-1]] < WARP
        return cls.along(shape, longer[-2 if has_few_columns else -1], searches)

    def then(self, shape: Shape, axis: int) -> "ThreadGrid":
        """The grid for this one's partial results. A few such steps bring those down to one."""
        return self._in_fewest_parts(shape, axis)._replace(origin=self)

    def up_to(self, extent: RecordedSize | None) -> "ThreadGrid":
        """Return this grid limited to the first `extent` elements, if it covers a vector."""
        return self._replace(extent=extent) if len(self.shape) == 1 else self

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
        """The shape of an array with one element for each part of each row."""
        return (*self.shape[: self.axis], self.parts, *self.shape[self.axis + 1 :])
