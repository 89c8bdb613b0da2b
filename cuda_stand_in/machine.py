"""The interpreter in `machine.cpp`: building it, and running a kernel on it."""

import ctypes
import hashlib
import os
import subprocess
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parent / ".stand_in_cache"
_FLAGS = "-std=c++17 -O2 -shared -fPIC -fwrapv -ffp-contract=off -frounding-math"


class KernelFault(RuntimeError):
    """A kernel did what a GPU would refuse, or leave undefined."""


class Launch(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("code", "initial", "parameters")),
        *((name, ctypes.c_int) for name in ("register_count", "parameter_count", "shared_bytes")),
        *((name, ctypes.c_int) for name in ("local_bytes", "device", "counts_traffic")),
        *((name, ctypes.c_uint * 3) for name in ("grid", "block")),
        *((name, ctypes.c_uint64) for name in ("traffic", "global_atomics")),
        ("fault", ctypes.c_char_p),
        ("place", ctypes.c_int),
    )


@cache
def library():
    """It is built once for each version of its source. Its calls hold the GIL, so none overlap."""
    sources = b"".join(path.read_bytes() for path in sorted(HERE.glob("*.[ch]*")))
    path = CACHE / f"machine-{hashlib.sha1(sources).hexdigest()}.so"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        subprocess.run(["g++", *_FLAGS.split(), HERE / "machine.cpp", "-o", draft], check=True)
        draft.replace(path)
    loaded = ctypes.PyDLL(path)
    loaded.allow.argtypes = ctypes.c_uint64, ctypes.c_uint64, ctypes.c_int
    loaded.forbid.argtypes = (ctypes.c_uint64,)
    return loaded


def run(program, grid, block, shared_bytes, parameters, device, counts_traffic):
    """Run a `ptx.Program`, and return the `Launch` with its counts."""
    for table in program.tables:
        library().allow(table.ctypes.data, table.nbytes, device)
    launch = Launch(
        code=program.code.ctypes.data,
        initial=program.initial.ctypes.data,
        parameters=parameters,
        register_count=len(program.initial),
        parameter_count=program.parameter_count,
        shared_bytes=program.shared_bytes + shared_bytes,
        local_bytes=program.local_bytes,
        device=device,
        counts_traffic=counts_traffic,
        grid=grid,
        block=block,
    )
    library().run(ctypes.byref(launch))
    if launch.fault:
        statement = program.statements[launch.place]
        raise KernelFault(f"{program.name} stopped at {launch.fault.decode()}: {statement}")
    return launch
