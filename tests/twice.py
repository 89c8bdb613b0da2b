"""Each call on CuPy made twice: first on other data of its shapes, so that the second replays."""

import warnings
from contextlib import suppress
from unittest import mock

import numpy as np


def other_data(array, seed):
    """Its rows drawn anew, so the classes have other sizes but the values are still valid."""
    import cupy

    if not isinstance(array, cupy.ndarray) or not array.size or not array.ndim:
        return array
    host = array.get()
    drawn = host[np.random.default_rng(seed).integers(len(host), size=len(host))]
    # The strides are a part of the key, so the other data goes into a block of the same layout.
    ends = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    start = -sum(end for end in ends if end < 0)
    block = np.zeros(sum(map(abs, ends)) + array.itemsize, np.uint8)
    np.ndarray(host.shape, host.dtype, block, start, array.strides)[...] = drawn
    return cupy.ndarray(array.shape, array.dtype, cupy.asarray(block).data + start, array.strides)


def calling_twice():
    from xpmetrics._backend.cupy import route

    once = route.run_fused

    def twice(ops, work, inputs, recipe):
        if recipe is not None:
            others = [other_data(x, seed) for seed, x in enumerate(inputs)]
            # The other data may lack a class, or put a bad value where it is no longer masked.
            with suppress(ValueError, TypeError), warnings.catch_warnings(action="ignore"):
                once(ops, work, others, recipe)
        return once(ops, work, inputs, recipe)

    return mock.patch.object(route, "run_fused", twice)
