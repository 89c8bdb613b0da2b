"""Where JAX arrays live: one device, or a mesh of them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
from jax.sharding import PartitionSpec

from xpmetrics._backend.portable import Array


def is_on_one_cpu(x: Array) -> bool:
    devices = x.devices()
    return len(devices) == 1 and next(iter(devices)).platform == "cpu"


def home_of(x: Array) -> Any:
    """The one device that `x` is committed to, or None."""
    if isinstance(x, jax.core.Tracer) or not x.committed or len(x.devices()) > 1:
        return None
    return next(iter(x.devices()))


def placed_like(x: Array) -> AbstractContextManager[Any]:
    """New arrays go straight to the device of `x`."""
    device = home_of(x)
    return nullcontext() if device is None else jax.default_device(device)


def for_any_sharding(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let the compiler place the intermediate arrays, also on a mesh with explicit axes.

    There, sorts, gathers and scatters would each have to be told their output's sharding.
    """

    def placed(*arrays: Array) -> Any:
        meshes = [jax.typeof(x).sharding.mesh for x in arrays]
        explicit = [mesh for mesh in meshes if mesh.explicit_axes]
        if not explicit:
            return function(*arrays)
        concrete = [x for x in arrays if not isinstance(x, jax.core.Tracer)]
        sharded = [x.sharding.mesh for x in concrete if jax.typeof(x).sharding.mesh.explicit_axes]
        eager = len(concrete) == len(arrays)
        with jax.set_mesh(sharded[0]) if eager else jax.sharding.use_abstract_mesh(explicit[0]):
            replicated = PartitionSpec()  # type: ignore[no-untyped-call]
            return jax.sharding.auto_axes(function, out_sharding=replicated)(*arrays)

    return placed
