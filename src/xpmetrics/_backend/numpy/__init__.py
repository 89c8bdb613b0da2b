"""NumPy: cache-sized blocks, threads, and shapes that follow the data."""

from xpmetrics._backend.numpy.primitives import HOST, NumPy, PortableNumPy

__all__ = ["HOST", "NumPy", "PortableNumPy"]
