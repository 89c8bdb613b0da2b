"""Every primitive, written against the Array API standard alone.

The tuned backends override these methods and must give the same answers. Unless it says
otherwise, a primitive works along the last axis, keeps shapes static and does not wait for the
device.
"""

from xpmetrics._backend.portable.basics import (
    NO_FLOAT64,
    PLAIN_DTYPES,
    PLATFORMS_WITHOUT_FLOAT64,
    Kind,
    NumberType,
)
from xpmetrics._backend.portable.softmax import Softmax
from xpmetrics._backend.portable.sweep import EdgeGrid, Runs, SortedClass, Sweeping
from xpmetrics._backend.portable.tiles import Tiles

__all__ = [
    "NO_FLOAT64",
    "PLAIN_DTYPES",
    "PLATFORMS_WITHOUT_FLOAT64",
    "Backend",
    "EdgeGrid",
    "Kind",
    "NumberType",
    "Runs",
    "SortedClass",
]


class Backend(Sweeping, Tiles, Softmax):
    """An array namespace, a device, and the primitives on them. `runner` runs work with them.

    Each base class is one file of this folder. `Sorting` and `Basics` lie beneath those named here.
    """
