"""Telling whether arithmetic on an accumulator's leaves has destroyed its state.

As a pytree, the state is float64 values in 32-bit words. A sum or mean of those is again some
words, which would read as a plausible state. So the leaves include a seal: a checksum and its
complement. A sum, mean or extreme of several seals no longer has that form, and one taken whole
from among them, as by `x[0]` or `jnp.where`, still does. Only that form is checked: the checksum is
there so that unlike states have unlike seals, which is how `pmax` shows.
"""

from collections.abc import Mapping

import numpy as np

from xpmetrics._backend import NativeArray
from xpmetrics._intake.samples import Rule

# In words. The few sums beside a large table tell two states apart as well as it does.
_SMALL = 1 << 12
_DESTROYED = f"an accumulator's state {Rule.UNMIXED.value}"


def seal_of(state: Mapping[str, NativeArray]) -> NativeArray:
    """Two words, for a state that is stored as words."""
    leaves = list(state.values())
    on_device = [x for x in leaves if not isinstance(x, np.ndarray)]
    xp = (on_device or leaves)[0].__array_namespace__()
    words = xp.concat([xp.reshape(x, (-1,)) for x in leaves if x.size <= _SMALL])
    checksum = xp.sum(words, dtype=xp.uint32)
    return xp.stack([checksum, ~checksum])


def plain_seal() -> NativeArray:
    return np.array([0, 2**32 - 1], np.uint32)


def is_broken(seal: NativeArray | None) -> NativeArray | None:
    """Raise if its shape, type or host values show it. Else a flag on its device, or None."""
    if seal is None:
        return None
    if seal.ndim > 1:
        raise ValueError(
            f"this accumulator is a stack of shape {tuple(seal.shape[:-1])}, as from vmap or pmap: "
            "for a result of each, call jax.vmap(xm.Accumulator.compute)(acc), or take one with "
            "jax.tree.map(lambda x: x[0], acc)"
        )
    if seal.shape != (2,) or seal.dtype != np.uint32:
        raise ValueError(_DESTROYED)
    flag = seal[0] != ~seal[1]
    if not isinstance(seal, np.ndarray):
        return flag
    if flag:
        raise ValueError(_DESTROYED)
    return None
