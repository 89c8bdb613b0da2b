"""Searches in sorted keys, which run inside the kernel that uses their result."""

from typing import Any

import numpy as np

from xpmetrics._backend.cupy.fusion.c_code import INT
from xpmetrics._backend.cupy.fusion.deferred import Deferred
from xpmetrics._backend.cupy.fusion.elementwise import astype, from_code, full, positions
from xpmetrics._backend.cupy.fusion.passes import compute, computed, derived, new_copy
from xpmetrics._backend.cupy.fusion.views import concat, take_along_axis
from xpmetrics._backend.tree import Array

_GUIDE_BITS = 8  # of sorted needles, one in 2**8 is searched for in all the keys
_MANY_NEEDLES = 16 << _GUIDE_BITS


class SortedKeys:
    def __init__(self, keys: Deferred) -> None:
        stored = computed(keys)
        self._stored = stored if stored.flags.c_contiguous else new_copy(keys)
        self._size = np.int64(keys.size)

    def _search(self, function: str, needles: Deferred, *limits: Any) -> Deferred:
        """A function of the prelude. The limits are numbers, or have the needles' shape."""

        def element(kernel: Any, at: Any) -> str:
            values = ", ".join(kernel.value(x, at) for x in (needles, *limits))
            return f"{function}({kernel.pointer(self._stored)}, {values})"

        return derived(needles.shape, INT, element, (needles, *limits), searches=True)

    def bisect(self, needles: Deferred, through: bool = False) -> Deferred:
        function = "bisect<true>" if through else "bisect<false>"
        return self._search(function, needles, np.int64(0), self._size)

    def locate(self, needles: Deferred) -> tuple[Deferred, Deferred]:
        """`Backend.locate`. As the needles are sorted, a few of them bracket all the others."""
        if needles.ndim == 1 and needles.size > _MANY_NEEDLES:
            guides = concat(
                [self.bisect(needles[:: 1 << _GUIDE_BITS]), full((1,), self._size, INT)]
            )
            compute([guides])
            nearest = from_code(f"{{0}} >> {_GUIDE_BITS}", INT, positions(needles.size))
            limits = take_along_axis(guides, nearest), take_along_axis(guides[1:], nearest)
            before = self._search("bisect<false>", needles, *limits)
        else:
            before = self.bisect(needles)
        return before, self._search("tie_stop", needles, before, self._size)

    def ties(self, places: Deferred, own: Deferred) -> tuple[Deferred, Deferred]:
        """Where the ties start and stop of the keys at `places`, which are `own`."""
        stop = self._search("tie_stop", own, places + 1, self._size)
        return self._search("tie_start", own, places), stop


def searchsorted(keys: Array, needles: Array, side: str = "left") -> Deferred:
    dtype = np.result_type(
        keys.dtype, needles.dtype, np.float32 if keys.dtype.kind == "f" else bool
    )
    keys, needles = (astype(x, dtype, copy=False) for x in (keys, needles))
    return SortedKeys(keys).bisect(needles, through=side == "right")
