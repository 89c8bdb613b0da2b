"""Where JAX arrays live: one device, or a mesh of them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec

from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.tree import arrays_in, with_arrays

_REPLICATED = PartitionSpec()  # type: ignore[no-untyped-call]


def is_on_one_cpu(x: NativeArray) -> bool:
    """Whether one CPU device holds all of `x`, alone or as one of its replicas."""
    whole = x.is_fully_replicated and x.is_fully_addressable
    return bool(whole and platform_of(x) == "cpu")


def platform_of(x: NativeArray) -> str:
    return str(next(iter(x.devices())).platform).lower()


def place_for_results(x: NativeArray) -> Any:
    """Return where results go for the input `x`: replicated on its mesh, or else its `home_of`."""
    if isinstance(x.sharding, NamedSharding):
        return NamedSharding(x.sharding.mesh, _REPLICATED)
    return home_of(x)


def home_of(x: NativeArray) -> Any:
    """The one device that `x` is committed to, or None."""
    if isinstance(x, jax.core.Tracer) or not x.committed or len(x.devices()) > 1:
        return None
    return next(iter(x.devices()))


def placed_like(x: NativeArray) -> AbstractContextManager[Any]:
    """Return a context in which new arrays go straight to the device of `x`, if it has one."""
    device = home_of(x)
    return nullcontext() if device is None else jax.default_device(device)


def for_any_sharding(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let the compiler place the intermediate arrays, also on a mesh with explicit axes.

    There, sorts, gathers and scatters would each have to be told their output's sharding.
    """

    def placed(*arrays: NativeArray) -> Any:
        meshes = [jax.typeof(x).sharding.mesh for x in arrays]
        explicit = [mesh for mesh in meshes if mesh.explicit_axes]
        if not explicit:
            return function(*arrays)
        concrete = [x for x in arrays if not isinstance(x, jax.core.Tracer)]
        sharded = [x.sharding.mesh for x in concrete if jax.typeof(x).sharding.mesh.explicit_axes]
        results = []

        def only_arrays(*arrays: NativeArray) -> list[NativeArray]:
            results.append(function(*arrays))
            return arrays_in(results[0])

        eager = len(concrete) == len(arrays)
        with jax.set_mesh(sharded[0]) if eager else jax.sharding.use_abstract_mesh(explicit[0]):
            leaves = jax.sharding.auto_axes(only_arrays, out_sharding=_REPLICATED)(*arrays)
        return with_arrays(results[0], leaves)

    return placed
