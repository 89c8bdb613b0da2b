"""What differs between the namespaces that `select_backend` gives: name, precision, draws."""

from contextlib import AbstractContextManager, nullcontext
from types import ModuleType

from xpmetrics._backend.standard import NativeArray


def name_of(xp: ModuleType) -> str:
    """Return the library's name: "numpy", "cupy" or "jax"."""
    return xp.__name__.partition(".")[0]


def full_precision(xp: ModuleType) -> AbstractContextManager[object]:
    """A context in which float64 arrays keep all their bits."""
    if name_of(xp) != "jax":
        return nullcontext()
    import jax

    context: AbstractContextManager[object] = jax.enable_x64(True)
    return context


def standard_normal(xp: ModuleType, size: int, seed: int) -> NativeArray:
    """Draw `size` standard normal values in float32, on the namespace's own device."""
    if name_of(xp) != "jax":
        return xp.random.default_rng(seed).standard_normal(size, dtype=xp.float32)
    import jax

    return jax.random.normal(jax.random.key(seed % 2**63), (size,), xp.float32)
