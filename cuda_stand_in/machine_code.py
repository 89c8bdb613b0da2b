"""What a kernel becomes on a real card: NVRTC's machine code, as `nvdisasm` lists it."""

import re
import subprocess
import tempfile
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, files
from pathlib import Path
from typing import NamedTuple
from unittest import mock

_CUPY_OPTIONS = ("--std=c++17", "-ftz=true")  # it adds these to those of every kernel
_LINE = re.compile(r"^(\.L_\w+):|/\*[0-9a-f]{4,}\*/\s+(?:@!?\w+\s+)?([\w.]+)([^;]*);", re.M)
_LOADED_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}  # or else 4


class Source(NamedTuple):
    text: str
    options: tuple[str, ...]


class Loop(NamedTuple):
    """One turn of it, counting the instructions of each branch."""

    instructions: int
    float64: int  # those for the float64 unit, with conversions to and from that type
    loaded: int  # bytes, by one thread


def disassembler():
    """The path of `nvdisasm`, or None if its package is not installed."""
    try:
        return next(x.locate() for x in files("nvidia-cuda-nvdisasm") if x.name == "nvdisasm")
    except PackageNotFoundError:
        return None


@contextmanager
def launched_sources():
    """Gives a list, to which the `Source` of each `cupy.RawKernel` is added as it is launched."""
    import cupy

    sources = []

    class Noting(cupy.RawKernel):
        def __call__(self, *arguments, **keywords):
            sources.append(Source(self.code, self.options))
            return super().__call__(*arguments, **keywords)

    with mock.patch.object(cupy, "RawKernel", Noting):
        yield sources


def compile_for(architecture, source):
    """The machine code for a card such as `sm_90`, which is the H100."""
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(source.text, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"-arch={architecture}", *source.options, *_CUPY_OPTIONS])
        return nvrtc.getCUBIN(program) + b"\0"  # CuPy takes the last byte for the end of a string
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)


def listing(source):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(compile_for("sm_90", source))
        return subprocess.check_output([disassembler(), "-c", path], text=True)


def main_loop(source):
    """Of the loops in an H100's machine code, the shortest of those that load the most."""
    opcodes, labels, loops = [], {}, []
    for label, opcode, operands in _LINE.findall(listing(source)):
        if label:
            labels[label] = len(opcodes)
            continue
        opcodes.append(opcode.split("."))
        target = re.search(r"\.L_\w+", operands)
        if opcode.startswith("BRA") and target and target[0] in labels:  # a branch back
            loops.append(_counted(opcodes[labels[target[0]] :]))
    return max(loops, key=lambda loop: (loop.loaded, -loop.instructions))


def _counted(opcodes):
    loads = [words for words in opcodes if words[0] == "LDG"]
    loaded = sum(
        next((_LOADED_BYTES[x] for x in words if x in _LOADED_BYTES), 4) for words in loads
    )
    wide = [
        words
        for words in opcodes
        if words[0] in ("DADD", "DMUL", "DFMA", "DSETP", "DMNMX") or {"F64", "RCP64H"} & set(words)
    ]
    return Loop(len(opcodes), len(wide), loaded)
