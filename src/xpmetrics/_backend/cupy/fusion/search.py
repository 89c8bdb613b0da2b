"""Searches in sorted keys, which run inside the kernel that uses their result."""

from typing import Any

import numpy as np

from xpmetrics._backend.cupy.fusion.c_code import INT
from xpmetrics._backend.cupy.fusion.deferred import Deferred
from xpmetrics._backend.cupy.fusion.elementwise import apply, astype, full, positions
from xpmetrics._backend.cupy.fusion.padded import size_of
from xpmetrics._backend.cupy.fusion.passes import compute, computed, derived, new_copy
from xpmetrics._backend.cupy.fusion.views import take_along_axis
from xpmetrics._backend.standard import NativeArray

_GUIDE_BITS = 8  # of sorted needles, one in 2**8 is searched for in all the keys
_MANY_NEEDLES = 16 << _GUIDE_BITS


class SortedKeys:
    """A sorted vector to search in. Its padding is not searched, so no result lies past that."""

    def __init__(self, keys: Deferred) -> None:
        if keys.filling is not None:
            self._stored, self._size = keys.filling.stored, size_of(keys.filling)
        else:
            stored = computed(keys)
            self._stored = stored if stored.flags.c_contiguous else new_copy(keys)
            self._size = full((), keys.size, INT)
        self._length = keys.size

    def _search(self, function: str, needles: Deferred, *limits: Any) -> Deferred:
        """Call a search of `prelude.cuh` for each needle.

        The `limits` are its further arguments. They are numbers, or have the needles' shape.
        """

        def element(kernel: Any, at: Any) -> str:
            kernel.keeps_lanes_in_order = True  # neighbours then read the same keys
            kernel.make_room_for(self._length)
            values = ", ".join(kernel.value(x, at) for x in (needles, *limits))
            return f"{function}({kernel.pointer(self._stored)}, {values})"

        return derived(needles.shape, INT, element, (needles, *limits), searches=True)

    def bisect(self, needles: Deferred, through: bool = False) -> Deferred:
        """Count the keys below each needle, or with `through` those that are at most it."""
        function = "bisect<true>" if through else "bisect<false>"
        return self._search(function, needles, np.int64(0), self._size)

    def locate(self, needles: Deferred) -> tuple[Deferred, Deferred]:
        """`Backend.locate`. As the needles are sorted, a few of them bracket all the others."""
        if needles.extent is not None or (needles.ndim == 1 and needles.size > _MANY_NEEDLES):
            # Each stretch of needles has a guide at both ends, and there are at least three.
            count = max(((needles.size - 1) >> _GUIDE_BITS) + 2, 3)
            guides = self.bisect(take_along_axis(needles, positions(count) << _GUIDE_BITS))
            compute([guides])
            nearest = positions(needles.size) >> _GUIDE_BITS
            limits = take_along_axis(guides, nearest), take_along_axis(guides[1:], nearest)
            before = self._search("bisect<false>", needles, *limits)
        else:
            before = self.bisect(needles)
        return before, self._search("tie_stop", needles, before, self._size)

    def ties(self, places: Deferred, own: Deferred) -> tuple[Deferred, Deferred]:
        """Return where the tie of each key at `places` starts and stops. `own` are those keys."""
        start, after = (apply("minimum", x, self._size) for x in (places, places + 1))
        starts = self._search("tie_start", own, start)
        stops = self._search("tie_stop", own, after, self._size)
        return starts, stops


def searchsorted(keys: NativeArray, needles: NativeArray, side: str = "left") -> Deferred:
    dtype = np.result_type(
        keys.dtype, needles.dtype, np.float32 if keys.dtype.kind == "f" else bool
    )
    keys, needles = (astype(x, dtype, copy=False) for x in (keys, needles))
    return SortedKeys(keys).bisect(needles, through=side == "right")
