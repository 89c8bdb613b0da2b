#!/usr/bin/env bash
# Run the CuPy and JAX tests and the GPU benchmark from a checkout, with no network and no nox.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: benchmarks/gpu.sh [--wheels FOLDER] [--scale NUMBER] [cupy] [jax] [benchmark]

Runs the named steps, or all three. $PYTHON (default: python3) needs NumPy and CuPy; the tests also
need the `test` group of pyproject.toml and ml_dtypes, and `jax` needs JAX with CUDA. torchmetrics
and cuML are timed where installed. Options for pytest go in $PYTEST_ADDOPTS.

  --wheels FOLDER  wheels to unpack for this run only, such as array-api-compat
  --scale NUMBER   multiplies the benchmark's sizes

Exit status: 0 if every step passed, 1 if one failed or could not run, 2 for no GPU or bad usage.
TEXT
}

refuse() {
    echo "$1" >&2
    exit 2
}

python=${PYTHON:-python3}
wheels= scale=1 steps=()
while (($#)); do
    case $1 in
        --wheels | --scale)
            (($# > 1)) || refuse "$1 needs a value."
            if [[ $1 == --wheels ]]; then wheels=$2; else scale=$2; fi
            shift
            ;;
        cupy | jax | benchmark) steps+=("$1") ;;
        -h | --help) usage && exit ;;
        *) refuse "Unknown argument '$1'; see --help." ;;
    esac
    shift
done
((${#steps[@]})) || steps=(cupy jax benchmark)

python=$(command -v "$python") || refuse "No Python at '${PYTHON:-python3}'; set PYTHON."
[[ $python == /* ]] || python=$PWD/$python
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PYTHONPATH=$root/src:$root${PYTHONPATH:+:$PYTHONPATH}
# Left alone, JAX takes most of the device at start-up and starves CuPy.
export XLA_PYTHON_CLIENT_PREALLOCATE=false

if [[ $wheels ]]; then
    unpacked=$(mktemp -d)
    trap 'rm -rf "$unpacked"' EXIT
    for wheel in "$wheels"/*.whl; do
        [[ -f $wheel ]] || refuse "No wheels in '$wheels'."
        "$python" -m zipfile --extract "$wheel" "$unpacked"
    done
    PYTHONPATH=$unpacked:$PYTHONPATH
fi
cd "$root"

"$python" -c 'import numpy, array_api_compat' ||
    refuse "A base package is missing, so nothing was run; --wheels can supply it."
"$python" -m benchmarks.gpu --check --scale "$scale"

run_cupy() {
    "$python" -m pytest -q --backend cupy,cupy-unfused --backend-tests-only --ignore tests/docs/test_docs.py
}

run_jax() {
    # JAX falls back to the CPU by itself, and a pass there would say nothing about the GPU.
    if ! "$python" -c 'import jax, sys; sys.exit(jax.default_backend() != "gpu")'; then
        echo "JAX is missing or sees no GPU, so its tests were not run." >&2
        return 1
    fi
    "$python" -m pytest -q --backend jax,jax-jit,jax-x64,jax-jit-x64
}

run_benchmark() {
    "$python" -m benchmarks.gpu --scale "$scale"
}

status=0 summary=()
for step in "${steps[@]}"; do
    printf '\n== %s\n' "$step"
    if "run_$step"; then
        summary+=("$step: passed")
    else
        summary+=("$step: FAILED or not run")
        status=1
    fi
done
printf '%s\n' "" "${summary[@]}"
exit "$status"
