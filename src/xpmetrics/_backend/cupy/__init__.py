"""CuPy: formulas run as generated kernels (`fused`), or else call by call (`unfused`)."""

from xpmetrics._backend.cupy.route import cupy_backend

__all__ = ["cupy_backend"]
