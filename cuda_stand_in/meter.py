"""Counts of what a GPU would be asked to do."""

from contextlib import contextmanager
from dataclasses import dataclass, field

PASS_BYTES = 1 << 16  # a launch that moves less costs its launch, not its traffic


@dataclass
class Meter:
    counts_traffic: bool  # which makes kernels slower
    waits: int = 0  # copies to the host
    fetched: int = 0  # their bytes
    modules: int = 0  # that were compiled, or loaded from CuPy's cache
    launches: int = 0  # a sort, a product of matrices and a filling of memory count as one each
    generated: int = 0  # of those, the kernels of xpmetrics
    passes: int = 0
    bytes: int = 0  # of the distinct 32-byte sectors that each kernel reads and writes
    global_atomics: int = 0
    sorted: int = 0  # elements
    held: int = 0
    peak: int = 0  # bytes, beyond those held at the start
    seconds: float = 0  # that the stand-in spent doing the GPU's work
    streams: set = field(default_factory=set)

    def launch(self, stream, moved=0):
        self.launches += 1
        self.passes += moved >= PASS_BYTES
        self.bytes += moved
        self.streams.add(stream)

    def allocate(self, size):
        """A negative size is freed."""
        self.held += size
        self.peak = max(self.peak, self.held)


meters = []


@contextmanager
def metering(traffic=False):
    meters.append(Meter(traffic))
    try:
        yield meters[-1]
    finally:
        meters.pop()
