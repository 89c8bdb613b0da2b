"""Vectors whose length the data decides, given a fixed shape by padding that takes no memory.

So the number of positives is in no shape, and one recording serves every call on as many rows.
"""

from typing import Any

import numpy as np

from xpmetrics._backend.cupy.fusion.c_code import FLOAT, INT, Coordinates
from xpmetrics._backend.cupy.fusion.deferred import Deferred, Filling
from xpmetrics._backend.cupy.fusion.elementwise import from_code
from xpmetrics._backend.cupy.fusion.folds import scan_on
from xpmetrics._backend.cupy.fusion.grid import ThreadGrid
from xpmetrics._backend.cupy.fusion.kernel import Kernel
from xpmetrics._backend.cupy.fusion.passes import derived


def padded(filling: Filling, length: int, padding: Any = 0) -> Deferred:
    """The elements of the filling, and then `padding` up to this length."""
    number = filling.stored.dtype.type(padding)

    def element(kernel: Kernel, at: Coordinates) -> str:
        cell = f"{kernel.pointer(filling.stored)}[{at[0]}]"
        return f"{at[0]} < {kernel.index(filling.size)} ? {cell} : {kernel.scalar(number)}"

    vector = derived((length,), number.dtype, element)
    vector.filling = filling
    return vector


def size_of(filling: Filling) -> Deferred:
    """Return the number of elements in the filling, as a deferred scalar."""
    return derived((), INT, lambda kernel, _: kernel.index(filling.size))


def with_extent(vector: Deferred, filling: Filling) -> Deferred:
    """The same vector, of which a fold may leave out all that lies past the filling."""
    limited = from_code("{0}", vector.dtype, vector)
    limited.extent = filling.size
    return limited


def cumulative(values: Deferred, filling: Filling) -> Deferred:
    """Return 0 and then the running sum of the float64 `values` `(n,)`, as `(n + 1,)`.

    Only as many values as the filling has are summed. From there on, it stays at the total.
    """
    sums = scan_on(ThreadGrid.along(values.shape, 0).up_to(filling.size), "add", values)

    def element(kernel: Kernel, at: Coordinates) -> str:
        count = kernel.let(f"minimum<Index>({at[0]}, {kernel.index(filling.size)})", at)
        return f"{count} ? {kernel.pointer(sums)}[{count} - 1] : {kernel.scalar(np.float64(0))}"

    return derived((values.size + 1,), FLOAT, element)
