"""Compile a folder of kernels for real GPUs. It needs CuPy and NVRTC, but no GPU or driver."""

import argparse
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

ARCHITECTURES = ("sm_75", "sm_120")  # Turing, the oldest that CUDA 13 knows, and Blackwell
CUPY_OPTIONS = ("--std=c++17", "-ftz=true")  # it adds these to those of every kernel
KERNEL = 'extern "C" __global__'
QUICK_BATCH = 50


def joined(paths):
    """The kernels as one program, after the prelude that they share."""
    preludes, _, kernels = zip(*(path.read_text().partition(KERNEL) for path in paths), strict=True)
    (prelude,) = set(preludes)
    return prelude + "".join(
        f'\n#line 1 "{path}"\n{KERNEL}' + kernel.replace(" fused(", f" fused_{path.stem}(")
        for path, kernel in zip(paths, kernels, strict=True)
    )


def errors_in(paths, quick):
    with warnings.catch_warnings(action="ignore"):  # CuPy warns when it finds no CUDA toolkit
        from cupy_backends.cuda.libs import nvrtc

    source = joined(paths) if quick else paths[0].read_text()
    options = [*source.partition("\n")[0].split()[1:], *CUPY_OPTIONS]
    options += ["--Ofast-compile=max"] * quick
    for architecture in ARCHITECTURES:
        program = nvrtc.createProgram(source, str(paths[0]), [], [])
        try:
            nvrtc.compileProgram(program, [f"--gpu-architecture={architecture}", *options])
        except nvrtc.NVRTCError:
            return f"For {architecture}:\n{nvrtc.getProgramLog(program)}"
        finally:
            nvrtc.destroyProgram(program)
    return None


def main():
    parser = argparse.ArgumentParser(prog="python -m cupy_emulator.nvrtc", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--quick", action="store_true", help="many at a time, and not optimised")
    folder, quick = vars(parser.parse_args()).values()
    paths, step = sorted(folder.glob("*.cu")), QUICK_BATCH if quick else 1
    if not paths:
        sys.exit(f"There are no kernels in {folder}.")
    batches = [paths[start : start + step] for start in range(0, len(paths), step)]
    with ProcessPoolExecutor() as pool:
        if errors := list(filter(None, pool.map(partial(errors_in, quick=quick), batches))):
            sys.exit(errors[0])
    print(f"NVRTC compiled {len(paths)} kernels for {' and '.join(ARCHITECTURES)}.")


if __name__ == "__main__":
    main()
