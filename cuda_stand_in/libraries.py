"""NumPy in the place of Thrust, cuBLAS and cuRAND, which come as machine code and have no PTX."""

import ctypes
import math
import time
from contextlib import contextmanager
from types import SimpleNamespace

import cupy
import numpy as np

from cuda_stand_in.meter import meters


def _memory_at(address, dtype, shape):
    """A NumPy array over device memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


def on_host(array):
    """A view, so that reading it counts as no launch and no wait."""
    if not array.size:
        return np.empty(array.shape, array.dtype)
    interface = array.__cuda_array_interface__
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


@contextmanager
def _one_launch(moved=0, sorts=0, scratch=0):
    for meter in meters:
        meter.launch(cupy.cuda.get_current_stream().ptr, moved)
        meter.sorted += sorts
        meter.allocate(scratch)
        meter.allocate(-scratch)
    start = time.perf_counter()
    yield
    for meter in meters:
        meter.seconds += time.perf_counter() - start


def _keys_at(address, dtype, shape, descending):
    if descending:  # which CuPy passes from 14.3 on
        raise NotImplementedError("the stand-in sorts only upwards")
    if np.dtype(dtype).name == "bfloat16":
        raise NotImplementedError("Thrust cannot sort bfloat16")
    return _memory_at(address, dtype, shape)


def _sort(dtype, address, _, shape, descending=False):
    keys = _keys_at(address, dtype, shape, descending)
    with _one_launch(sorts=keys.size, scratch=keys.nbytes):  # a radix sort has a second buffer
        keys.sort()


def _argsort(dtype, order_address, address, _, shape, descending=False):
    keys = _keys_at(address, dtype, shape, descending)
    order = _memory_at(order_address, np.int64, shape)
    with _one_launch(sorts=keys.size, scratch=keys.nbytes + order.nbytes):
        order[:] = keys.argsort(kind="stable")


def _matmul(a, b):
    product = np.asarray(on_host(a) @ on_host(b))
    with _one_launch(moved=a.nbytes + b.nbytes + product.nbytes):
        return cupy.asarray(product)


class _Generator:
    def __init__(self, seed=None):
        self._host = np.random.default_rng(seed)

    def __getattr__(self, name):
        draw = getattr(self._host, name)
        return lambda *arguments, **keywords: cupy.asarray(draw(*arguments, **keywords))


def replace():
    cupy.cuda.thrust.sort, cupy.cuda.thrust.argsort = _sort, _argsort
    cupy.matmul = cupy.ndarray.__matmul__ = _matmul
    cupy.random.default_rng = _Generator
