"""The array library that a command computes with."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Literal

import xpmetrics as xm
from xpmetrics._backend.namespaces import full_precision
from xpmetrics.cli.messages import InputError

Name = Literal["auto", "numpy", "cupy", "jax"]


@contextmanager
def namespace(name: Name) -> Iterator[ModuleType]:
    """The chosen namespace, set up so that float64 scores keep all their bits."""
    try:
        xp = xm.select_backend(name)
    except RuntimeError as error:
        raise InputError(f"--backend: {error}") from None
    with full_precision(xp):
        yield xp
