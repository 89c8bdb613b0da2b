"""Choosing an array library for the caller's own arrays."""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from types import ModuleType
from typing import Literal

import numpy as np

from xpmetrics._backend.portable import PLATFORMS_WITHOUT_FLOAT64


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
            problem = "it found no working GPU or driver" if name == "cupy" else "it fails to start"
            reason = f"{problem} ({type(error).__name__}: {error})"
        raise RuntimeError(f"{name} cannot be used: {reason}") from error


def _cupy() -> ModuleType:
    import warnings

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # CuPy warns on import when it finds no CUDA toolkit
        import cupy

        # A device can be listed and still lack a compiler or free memory.
        int(cupy.arange(2).sum())
    module: ModuleType = cupy
    return module


def _jax() -> ModuleType:
    import jax

    jax.devices()
    return jax.numpy


def _jax_on_accelerator() -> ModuleType:
    # Importing JAX takes a second, and without a plugin it can only find the CPU.
    if "jax" not in sys.modules and not any(map(find_spec, ("jax_plugins", "libtpu"))):
        raise RuntimeError("JAX has no accelerator plugin")
    import jax

    if jax.default_backend() == "cpu":
        raise RuntimeError("JAX has no accelerator")
    if jax.default_backend().lower() in PLATFORMS_WITHOUT_FLOAT64:
        raise RuntimeError("JAX's accelerator has no float64")
    return jax.numpy
