"""Counts of what a GPU would be asked to do."""

import weakref
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from cupy_emulator.devices import current

PASS_BYTES = 1 << 16  # a launch that moves less costs its launch, not its traffic


@dataclass
class Meter:
    traffic: bool  # whether to count the bytes of generated kernels, which makes them slow
    waits: int = 0
    fetched: int = 0  # elements copied to the host
    launches: int = 0  # a call of CuPy's own counts as one
    generated: int = 0  # of those, our own kernels
    passes: int = 0
    bytes: int = 0  # read and written, outside sorts
    sorted: int = 0  # elements
    held: int = 0
    peak: int = 0  # bytes, beyond the inputs
    streams: set = field(default_factory=set)

    def launch(self, moved=0):
        self.launches += 1
        self.passes += moved >= PASS_BYTES
        self.bytes += moved
        self.streams.add(current.streams[-1])

    def sort(self, keys, with_order):
        """A radix sort has a second buffer for all that it moves."""
        self.launch()
        self.sorted += keys.size
        # With the order: a copy of the keys and the positions, and the second buffer of each.
        extra = 2 * (keys.nbytes + 8 * keys.size) if with_order else keys.nbytes
        self.peak = max(self.peak, self.held + extra)

    def allocate(self, array):
        self.held += array.nbytes
        self.peak = max(self.peak, self.held)
        weakref.finalize(array, self._free, array.nbytes)

    def _free(self, size):
        self.held -= size


meters = []


@contextmanager
def metering(traffic=False):
    meters.append(Meter(traffic))
    try:
        yield meters[-1]
    finally:
        meters.pop()


def owner_of(array):
    """The array whose memory this one is a view of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
