"""JAX, eager and under a trace."""

from xpmetrics._backend.jax.primitives import Jax, PortableJax

__all__ = ["Jax", "PortableJax"]
