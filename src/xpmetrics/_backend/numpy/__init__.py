"""NumPy: cache-sized blocks, threads, and shapes that follow the data."""

from xpmetrics._backend.numpy.primitives import NumPy, PortableNumPy

__all__ = ["NumPy", "PortableNumPy"]
