"""A stand-in for the CUDA driver, so that the real CuPy runs on a machine without a GPU.

CuPy and NVRTC are the real ones. Device memory is host memory, and the PTX that NVRTC makes is
interpreted on the CPU, with each access checked against the live allocations. NumPy takes the
place of the libraries that come as machine code: Thrust, cuBLAS and cuRAND.

It is not a GPU. It shows nothing about time, races between warps, or the assembler `ptxas`.
"""

from cuda_stand_in.driver import install, is_installed, why_unavailable
from cuda_stand_in.meter import metering

__all__ = ["install", "is_installed", "metering", "why_unavailable"]
