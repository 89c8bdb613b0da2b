"""The calls that CuPy makes to the CUDA driver and runtime, for two devices in host memory.

CuPy's compiled modules reach those calls through a table of C pointers, which each reads when it
is imported. So the table is rewritten before CuPy itself is imported.
"""

import ctypes
import itertools
import os
import re
import shutil
import sys
import threading
import time
import traceback
from importlib.util import find_spec

from cuda_stand_in import machine, ptx
from cuda_stand_in.meter import meters

_DEVICE_TO_HOST = 2
_ALIGNMENT = 512
_POISON = 0x7B  # fills new memory, so that a read of it shows
# By their numbers in `cudaDeviceAttr`, an H100's: the threads and shared memory of a block, the
# size of a warp, the multiprocessors, and the compute capability.
_ATTRIBUTES = {1: 1024, 8: 48 << 10, 10: 32, 16: 132, 75: 9, 76: 0}

_libc, _python = ctypes.PyDLL(None), ctypes.pythonapi
_libc.aligned_alloc.restype = ctypes.c_void_p
_libc.aligned_alloc.argtypes = ctypes.c_size_t, ctypes.c_size_t
_libc.free.argtypes = (ctypes.c_void_p,)
_python.PyCapsule_GetName.restype = ctypes.c_void_p
_python.PyCapsule_GetName.argtypes = (ctypes.py_object,)
_python.PyCapsule_New.restype = ctypes.py_object
_python.PyCapsule_New.argtypes = (ctypes.c_void_p,) * 3


class _Current(threading.local):
    device = 0


_current = _Current()
_handles = itertools.count(100)
_allocations = {}  # the size and the device, by address
_modules, _programs = {}, {}  # by handle
_is_installed = False


def why_unavailable():
    if sys.platform != "linux" or not shutil.which("g++"):
        return "the stand-in for the CUDA driver needs Linux and the C++ compiler g++"
    return None if find_spec("cupy") else "the stand-in needs CuPy, from the extra cuda13"


def is_installed():
    return _is_installed


def install(pooled=False):
    """Call this before CuPy is imported.

    Unless `pooled`, CuPy's memory pool is off, so that each array's own bounds are checked.
    """
    global _is_installed
    if _is_installed:
        return
    if "cupy" in sys.modules:
        raise RuntimeError("the stand-in must be installed before CuPy is imported")
    _is_installed = True
    # CUB's reductions and scans are machine code, so CuPy must use its own kernels for those.
    os.environ.update(CUPY_COMPILE_WITH_PTX="1", CUPY_ACCELERATORS="")
    os.environ.setdefault("CUPY_NVRTC_USE_PCH", "1")  # CuPy's own kernels share long headers
    os.environ.setdefault("CUPY_CACHE_DIR", str(machine.CACHE / "kernels"))
    from cupy_backends.cuda.api import driver, runtime

    for module, calls in ((runtime, _runtime_calls(runtime)), (driver, _DRIVER_CALLS)):
        for name, function in calls.items():
            _replace(module, name, function)
    _replace_launch(driver)

    import cupy

    from cuda_stand_in import libraries

    libraries.replace()
    if not pooled:
        cupy.cuda.set_allocator(None)


# Rewriting CuPy's table


def _c_type(declaration):
    if declaration.strip().startswith("PyObject") or "__pyx_obj" in declaration:
        return ctypes.py_object
    is_wide = any(word in declaration for word in ("*", "intptr", "size_t"))
    return ctypes.c_ssize_t if is_wide else ctypes.c_int


def _callback(module, name, function):
    """A C function with the signature that the table gives for `name`."""
    signature = ctypes.string_at(_python.PyCapsule_GetName(module.__pyx_capi__[name])).decode()
    result, listed = re.match(r"(.*?)\((.*)\)", signature).groups()
    # Cython's own parameters come last, from `skip_dispatch` on, and are left unread.
    own = itertools.takewhile(lambda x: x != "void" and "skip_dispatch" not in x, listed.split(","))
    is_ending = sys.is_finalizing

    def guarded(*arguments):
        if is_ending():  # CuPy frees its memory late, when this module may be gone
            return 0
        try:
            return function(*arguments)
        except BaseException:  # it could not reach CuPy, which would go on with a wrong value
            traceback.print_exc(file=sys.__stderr__)
            os.abort()

    callback = ctypes.PYFUNCTYPE(_c_type(result), *map(_c_type, own))(guarded)
    _python.Py_IncRef(ctypes.py_object(callback))  # it must outlive CuPy
    return ctypes.cast(callback, ctypes.c_void_p)


def _point(module, name, pointer):
    signature = _python.PyCapsule_GetName(module.__pyx_capi__[name])
    module.__pyx_capi__[name] = _python.PyCapsule_New(pointer, signature, None)


def _replace(module, name, function):
    if hasattr(module, name):
        setattr(module, name, function)
    if name in module.__pyx_capi__:
        _point(module, name, _callback(module, name, function))


def _replace_launch(driver):
    def launch_or_give_error(*arguments):
        try:
            return _launch(*arguments)
        except BaseException as error:
            return error

    callback = _callback(driver, "launchKernel", launch_or_give_error)
    ctypes.c_void_p.in_dll(machine.library(), "launch_in_python").value = callback.value
    _point(driver, "launchKernel", ctypes.cast(machine.library().launch_or_raise, ctypes.c_void_p))


# Memory


def _allocate_on_host(size, flags=0):
    # The spare bytes keep the next allocation from starting where this one ends.
    return _libc.aligned_alloc(_ALIGNMENT, (size // _ALIGNMENT + 2) * _ALIGNMENT)


def _allocate(size):
    address = _allocate_on_host(size)
    ctypes.memset(address, _POISON, size)
    machine.library().allow(address, size, _current.device)
    _allocations[address] = size, _current.device
    for meter in meters:
        meter.allocate(size)
    return address


def _free(address):
    size, _ = _allocations.pop(address)
    machine.library().forbid(address)
    _libc.free(address)
    for meter in meters:
        meter.allocate(-size)


def _device_of(address):
    owners = (own for start, (size, own) in _allocations.items() if 0 <= address - start < size)
    return next(owners, _current.device)


def _copy(target, source, size, direction, stream=0):
    for meter in meters if direction == _DEVICE_TO_HOST else ():
        meter.waits += 1
        meter.fetched += size
    ctypes.memmove(target, source, size)


def _copy_between_devices(target, target_device, source, source_device, size, stream=0):
    ctypes.memmove(target, source, size)


def _fill(address, byte, size, stream=0):
    for meter in meters:
        meter.launch(stream, size)
    ctypes.memset(address, byte, size)


# Kernels


def _load_module(image):
    handle = next(_handles)
    _modules[handle] = image.rstrip(b"\0").decode()
    for meter in meters:
        meter.modules += 1
    return handle


def _get_function(module, name):
    handle = next(_handles)
    _programs[handle] = module, name
    return handle


def _launch(function, x, y, z, a, b, c, shared_bytes, stream, parameters, extra):
    start = time.perf_counter()
    if not isinstance(program := _programs[function], ptx.Program):
        module, name = program
        program = _programs[function] = ptx.assemble(_modules[module], name)
    counts_traffic = any(meter.counts_traffic for meter in meters)
    done = machine.run(
        program, (x, y, z), (a, b, c), shared_bytes, parameters, _current.device, counts_traffic
    )
    for meter in meters:
        meter.launch(stream, done.traffic)
        meter.generated += program.name == "fused"
        meter.global_atomics += done.global_atomics
        meter.seconds += time.perf_counter() - start


def _nothing(*arguments):
    """All work is done at once, so there is nothing to order or to wait for."""
    return 0


def _new_handle(*arguments):
    return next(_handles)


_DRIVER_CALLS = {
    "moduleLoadData": _load_module,
    "moduleGetFunction": _get_function,
    "moduleUnload": _nothing,
    "funcGetAttribute": lambda attribute, function: 1024,
}


def _runtime_calls(runtime):
    idle = """
        _ensure_context deviceSynchronize deviceEnablePeerAccess _deviceEnsurePeerAccess
        eventDestroy eventRecord eventSynchronize eventQuery pointerGetMemoryType
        streamDestroy streamSynchronize streamQuery streamWaitEvent streamIsCapturing
    """
    creating = """
        eventCreate eventCreateWithFlags streamCreate streamCreateWithFlags streamCreateWithPriority
    """
    return {
        **dict.fromkeys(idle.split(), _nothing),
        **dict.fromkeys(creating.split(), _new_handle),
        **dict.fromkeys(["driverGetVersion", "runtimeGetVersion"], lambda: 13000),
        "_getCUDAMajorVersion": lambda: 13,
        "getDeviceCount": lambda: 2,
        "getDevice": lambda: _current.device,
        "setDevice": lambda device: setattr(_current, "device", device),
        "deviceCanAccessPeer": lambda device, peer: 0,
        "deviceGetAttribute": lambda attribute, device: _ATTRIBUTES.get(attribute, 1),
        "getDeviceProperties": lambda device: {
            "name": b"A stand-in on the CPU, not a GPU",
            "totalGlobalMem": 8 << 30,
            "warpSize": 32,
        },
        "memGetInfo": lambda: (8 << 30, 8 << 30),
        "pointerGetAttributes": lambda at: runtime.PointerAttributes(_device_of(at), at, 0, 0),
        "malloc": _allocate,
        "free": _free,
        "hostAlloc": _allocate_on_host,
        "freeHost": _libc.free,
        **dict.fromkeys(["memcpy", "memcpyAsync"], _copy),
        **dict.fromkeys(["memcpyPeer", "memcpyPeerAsync"], _copy_between_devices),
        **dict.fromkeys(["memset", "memsetAsync"], _fill),
    }
