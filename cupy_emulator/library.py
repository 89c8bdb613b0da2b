"""The module `cupy`, made from NumPy's functions. array-api-compat wraps it as it does CuPy."""

import sys
from functools import partial, wraps
from types import ModuleType, SimpleNamespace

import numpy as np

from cupy_emulator.arrays import call, ndarray
from cupy_emulator.devices import Device, Stream
from cupy_emulator.kernels import RawKernel


def _on_device(function):
    return wraps(function)(lambda *arguments, **keywords: call(function, *arguments, **keywords))


def asarray(value, dtype=None):
    if isinstance(value, ndarray):
        same = value.device == Device() and dtype in (None, value.dtype)
        return value if same else ndarray(np.array(value.host, dtype))
    if isinstance(value, list | tuple) and value and isinstance(value[0], ndarray):
        return call(np.stack, value)
    host = np.array(value, dtype)
    if host.dtype.kind in "OSUT":
        raise ValueError(f"CuPy has no dtype {host.dtype}")
    return ndarray(host)


def empty(shape, dtype=float):
    """Full of a value that shows, should a kernel read what none has written."""
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[:] = 0x7B
    return array


def _maximum_at(best, index, values):
    """CuPy 14 takes the atomic maximum of doubles in float32, and has none for int64."""
    assert best.dtype != np.int64
    np.maximum.at(best, index, values.astype(np.float32) if best.dtype == np.float64 else values)


def _generator(seed):
    rng = np.random.default_rng(seed)
    return SimpleNamespace(
        random=partial(call, rng.random), standard_normal=partial(call, rng.standard_normal)
    )


def _module(name, **members):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members)
    return module


def _like(name, original):
    members = {key: getattr(original, key) for key in original.__all__ if key[0] != "_"}
    return _module(
        name,
        **{
            key: _on_device(x) if callable(x) and not isinstance(x, type) else x
            for key, x in members.items()
            if not isinstance(x, ModuleType) and key != "test"
        },
    )


def is_installed():
    return getattr(sys.modules.get("cupy"), "ndarray", None) is ndarray


def install():
    """For the rest of this process, `import cupy` gives the emulator."""
    if is_installed():
        return
    if "cupy" in sys.modules:
        raise RuntimeError("the real CuPy is loaded, so the emulator needs a process of its own")
    cupy = _like("cupy", np)
    cupy.__version__, cupy.__path__ = "14.1.0", []
    cupy.ndarray, cupy.RawKernel, cupy.asarray = ndarray, RawKernel, asarray
    cupy.asnumpy = lambda x: x.get() if isinstance(x, ndarray) else np.asarray(x)
    cupy.from_dlpack = lambda x: ndarray(np.from_dlpack(x))
    cupy.empty = _on_device(empty)
    cupy.add.at, cupy.maximum.at = _on_device(np.add.at), _on_device(_maximum_at)
    cupy.linalg, cupy.fft = _like("cupy.linalg", np.linalg), _like("cupy.fft", np.fft)
    cupy.random = SimpleNamespace(default_rng=_generator)
    pool = SimpleNamespace(free_bytes=lambda: 0, free_all_blocks=lambda: None)
    cupy.get_default_memory_pool = lambda: pool
    cupy.cuda = _module(
        "cupy.cuda",
        __path__=[],
        Device=Device,
        Stream=Stream,
        device=_module("cupy.cuda.device", Device=Device),
        runtime=SimpleNamespace(getDevice=lambda: Device().id),
    )
