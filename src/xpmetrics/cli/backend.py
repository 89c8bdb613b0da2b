"""The array library that a command computes with."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import xpmetrics as xm
from xpmetrics._backend import Array, backend_for
from xpmetrics._backend.namespaces import full_precision
from xpmetrics.cli.messages import InputError

Name = Literal["auto", "numpy", "cupy", "jax"]

# NumPy scores fewer in about a second, which is less than CuPy takes to start and to compile.
_WORTH_A_GPU = 100_000_000


@contextmanager
def namespace(name: Name, scores: float = math.inf) -> Iterator[ModuleType]:
    """The chosen namespace, set up so that float64 scores keep all their bits."""
    try:
        xp = xm.select_backend("numpy" if name == "auto" and scores < _WORTH_A_GPU else name)
    except RuntimeError as error:
        raise InputError(f"--backend: {error}") from None
    with full_precision(xp):
        yield xp


def on_host(array: Array) -> NDArray[Any]:
    return np.asarray(backend_for(array).to_host(array))
