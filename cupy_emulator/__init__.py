"""A stand-in for CuPy that runs on the CPU, for the tests and for counting traffic.

Its arrays are NumPy's behind CuPy's restrictions, and its `RawKernel` compiles the CUDA source with
g++ and runs it in warps of 32. It checks our logic and our kernels. It is not a GPU: it shows
nothing about CuPy's own code, races between warps, or time.
"""

from cupy_emulator.kernels import why_unavailable
from cupy_emulator.library import install, is_installed
from cupy_emulator.meter import metering

__all__ = ["install", "is_installed", "metering", "why_unavailable"]
