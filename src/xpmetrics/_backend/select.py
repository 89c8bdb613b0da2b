"""Choosing an array library for the caller's own arrays."""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from types import ModuleType
from typing import Literal

import numpy as np

from xpmetrics._backend.portable import PLATFORMS_WITHOUT_FLOAT64

_CUDA_OUT_OF_MEMORY = 2  # the status of the driver's error, and of the runtime's


def select_backend(name: Literal["auto", "numpy", "cupy", "jax"] = "auto") -> ModuleType:
    """The array namespace to put scores in.

    Metrics run where their input is, so this sets no global state.

    Parameters
    ----------
    name
        ``"auto"`` gives CuPy if a GPU works, else JAX if it has an accelerator with float64, else
        NumPy. Asking by name for a library that cannot work raises `RuntimeError` with the reason.

    Returns
    -------
    module
        ``cupy``, ``jax.numpy`` or ``numpy``.

    Examples
    --------
    >>> xp = xm.select_backend()
    >>> float(xm.roc_auc_score([0, 1, 1], xp.asarray([0.2, 0.7, 0.9])))
    1.0
    """
    if name == "auto":
        for load in (_cupy, _jax_on_accelerator):
            try:
                return load()
            except Exception:  # a broken driver or install can raise anything
                continue
        return np
    loaders: dict[str, Callable[[], ModuleType]] = {"numpy": lambda: np, "cupy": _cupy, "jax": _jax}
    if name not in loaders:
        raise ValueError(f"name must be 'auto', 'numpy', 'cupy' or 'jax', not {name!r}")
    try:
        return loaders[name]()
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            extra = "'jax'" if name == "jax" else "'cuda12' or 'cuda13'"
            reason = f"it is not installed; it comes with the extra {extra}"
        else:
            cause = error.__cause__ if isinstance(error, _CannotCompile) else error
            reason = f"{_problem(name, error)} ({type(cause).__name__}: {cause})"
        raise RuntimeError(f"{name} cannot be used: {reason}") from error


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether the error means that memory ran out.

    CuPy raises `MemoryError` for its arrays, but CUDA's own error for its context and code.
    """
    is_of_cuda = type(error).__name__ in ("CUDADriverError", "CUDARuntimeError")
    return isinstance(error, MemoryError) or (
        is_of_cuda and getattr(error, "status", None) == _CUDA_OUT_OF_MEMORY
    )


class _CannotCompile(Exception):
    """CuPy has a GPU, but cannot make a kernel for it."""


def _problem(name: str, error: Exception) -> str:
    """Say in a few words why the library of this name failed to load with this error."""
    if name != "cupy":
        return "it fails to start"
    if is_out_of_memory(error):
        return "the GPU has no free memory"
    if isinstance(error, _CannotCompile):
        return (
            "it found a GPU but cannot compile for it; NVRTC and the CUDA headers come with the "
            "extra 'cuda12' or 'cuda13'"
        )
    return "it found no working GPU or driver"


def _cupy() -> ModuleType:
    """Import CuPy, and try a kernel. Raise if either fails."""
    import warnings

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # CuPy warns on import when it finds no CUDA toolkit
        import cupy

        # A device can be listed and still lack free memory, or a compiler.
        probe = cupy.zeros(1)
        try:
            float((probe + 1)[0])
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise _CannotCompile from error
    module: ModuleType = cupy
    return module


def _jax() -> ModuleType:
    import jax

    jax.devices()
    return jax.numpy


def _jax_on_accelerator() -> ModuleType:
    """Return `jax.numpy` if its default device is an accelerator with float64, or else raise."""
    # Importing JAX takes a second, and without a plugin it can only find the CPU.
    if "jax" not in sys.modules and not any(map(find_spec, ("jax_plugins", "libtpu"))):
        raise RuntimeError("JAX has no accelerator plugin")
    import jax

    if jax.default_backend() == "cpu":
        raise RuntimeError("JAX has no accelerator")
    if jax.default_backend().lower() in PLATFORMS_WITHOUT_FLOAT64:
        raise RuntimeError("JAX's accelerator has no float64")
    return jax.numpy
