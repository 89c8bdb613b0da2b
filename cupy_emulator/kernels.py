"""`cupy.RawKernel` through g++.

`$EMULATOR_CACHE` is the folder for compiled kernels, `$EMULATOR_SOURCES` one that gets the source
of each kernel that is used, and `EMULATOR_SANITIZE=1` builds them with AddressSanitizer and UBSan.
"""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path

import numpy as np

from cupy_emulator.arrays import ndarray
from cupy_emulator.devices import require_current
from cupy_emulator.meter import meters, owner_of

HERE = Path(__file__).parent
SECTOR = 32  # bytes, the least that a GPU reads or writes

_PLAIN = ("-O0", "-nostdlib")
_SANITIZED = (
    "-O0",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
    "--param=asan-stack=0",  # the lanes' stacks are our own
)
_WATCHED = ("-O1", "-nostdlib", "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0")
_SIZES = {"bool": 1, "char": 1, "short": 2, "int": 4, "unsigned": 4, "float": 4}  # the rest have 8
_lock = threading.Lock()  # there is one set of lanes


class CompileException(Exception):
    pass


def why_unavailable():
    if sys.platform != "linux" or not shutil.which("g++"):
        return "the emulator needs Linux and the C++ compiler g++"
    return None


def _name_for(text):
    return hashlib.sha1(text.encode()).hexdigest()


def _built(source, flags):
    folder = Path(os.environ.get("EMULATOR_CACHE") or HERE.parent / ".emulator_cache")
    path = folder / f"{_name_for(source + str(flags))}.so"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
        common = "-std=c++17 -w -pipe -shared -fPIC -fno-exceptions -ffp-contract=off -x c++ -"
        done = subprocess.run(
            ["g++", *flags, *common.split(), "-lgcc", "-o", draft],
            input=source,
            capture_output=True,
            text=True,
            env={"PATH": os.environ["PATH"]},  # without a preloaded sanitizer
        )
        if done.returncode:
            raise CompileException(done.stderr)
        draft.replace(path)
    return path


@cache
def _runtime():
    ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
    source = (HERE / "runtime.cpp").read_text()
    return ctypes.CDLL(_built(source, ("-O2", "-fcf-protection=none")), ctypes.RTLD_GLOBAL)


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name, self.options, self._entries = code, name, options, {}
        listed = re.search(rf"\b{name}\(([^)]*)\)", code)[1]
        self._types = [parameter.strip().rpartition(" ")[0] for parameter in listed.split(",")]

    def compile(self):
        if folder := os.environ.get("EMULATOR_SOURCES"):
            text = f"// {' '.join(self.options)}\n{self.code}"
            Path(folder, f"{_name_for(text)}.cu").write_text(text)
        self._entry()

    def _entry(self):
        flags = _SANITIZED if os.environ.get("EMULATOR_SANITIZE") else _PLAIN
        flags = _WATCHED if any(meter.traffic for meter in meters) else flags
        if flags not in self._entries:
            _runtime()
            passed = ", ".join(f"*({kind}*)(a + {at})" for at, kind in enumerate(self._types))
            entry = f'extern "C" void entry(long long* a) {{ {self.name}({passed}); }}'
            source = "\n".join([(HERE / "cuda.h").read_text(), self.code, entry])
            self._entries[flags] = ctypes.CDLL(_built(source, flags)).entry
        return self._entries[flags]

    def __call__(self, grid, block, arguments):
        slots = b"".join(_slot(*pair) for pair in zip(self._types, arguments, strict=True))
        assert len(slots) <= 4096, "CUDA takes 4 kB of arguments"
        assert 0 < grid[0] < 1 << 31
        entry, sectors = self._entry(), []
        if any(meter.traffic for meter in meters):
            owners = {
                id(own): own for x in arguments if type(x) is ndarray for own in [owner_of(x.host)]
            }
            sectors = [(x, np.zeros(x.nbytes // SECTOR + 1, np.uint8)) for x in owners.values()]
        watched = np.array(
            [(x.ctypes.data, x.nbytes, marks.ctypes.data) for x, marks in sectors], np.uint64
        )
        with _lock:
            _runtime().watch(ctypes.c_void_p(watched.ctypes.data), len(sectors))
            _runtime().launch(entry, slots, grid[0], block[0])
        for meter in meters:
            meter.generated += 1
            meter.launch(SECTOR * sum(int(np.bitwise_count(marks).sum()) for _, marks in sectors))


def _slot(kind, argument):
    """CuPy passes an argument's bytes, and never checks them against the kernel's parameter."""
    words = kind.replace("*", " ").removesuffix("__restrict__").split()
    assert type(argument) is ndarray if "*" in kind else isinstance(argument, np.generic), kind
    assert argument.itemsize == _SIZES.get(words[-1], 8), (kind, argument.dtype)
    if "*" not in kind:
        return argument.tobytes().ljust(8, b"\0")
    require_current(argument.device)
    return argument.host.ctypes.data.to_bytes(8, sys.byteorder)
