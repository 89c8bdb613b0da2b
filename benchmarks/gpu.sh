#!/usr/bin/env bash
# Run the GPU benchmark and then the GPU tests from a checkout, with no network and no nox.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: benchmarks/gpu.sh [OPTION...] [benchmark] [cupy] [jax] [torch]

Runs the named steps, or all four: first the benchmark, and then the tests of CuPy, JAX and CUDA
tensors side by side. It ends within 8 minutes, and a step that is cut off keeps what it has done.

$PYTHON (default: python3) needs the base packages and CuPy. The tests also need pytest, hypothesis,
scikit-learn, pandas and ml_dtypes, and use pytest-xdist if it is there. JAX, PyTorch and
torchmetrics are used where they are installed with CUDA. Options for pytest go in $PYTEST_ADDOPTS.

  --all            every benchmark row and every test, with no limit on the time
  --out FOLDER     for benchmark.md and each step's log (default: build/gpu)
  --wheels FOLDER  wheels to unpack for this run only, such as array-api-compat
  --scale NUMBER   multiplies the benchmark's sizes
  --stand-in       tries this script on the CPU, with no GPU; its times mean nothing

Exit status: 0 if all that ran passed, 1 if a step failed or was cut off, 2 for no GPU or bad usage.
TEXT
}

refuse() {
    echo "$1" >&2
    exit 2
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=${PYTHON:-python3}
out=$root/build/gpu wheels= scale=1 everything= stand_in= named=()
while (($#)); do
    case $1 in
        --out | --wheels | --scale)
            (($# > 1)) || refuse "$1 needs a value."
            declare "${1#--}=$2"
            shift
            ;;
        --all) everything=--all ;;
        --stand-in) stand_in=-standin ;;
        benchmark | cupy | jax | torch) named+=("$1") ;;
        -h | --help) usage && exit ;;
        *) refuse "Unknown argument '$1'; see --help." ;;
    esac
    shift
done

python=$(command -v "$python") || refuse "No Python at '${PYTHON:-python3}'; set PYTHON."
[[ $python == /* ]] || python=$PWD/$python
mkdir -p "$out" || refuse "The folder '$out' cannot be made."
out=$(cd "$out" && pwd)
scratch=$(mktemp -d)
# `timeout` gives each step a process group of its own, which Ctrl-C would not reach.
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM

for wheel in ${wheels:+"$wheels"/*.whl}; do
    [[ -f $wheel ]] || refuse "No wheels in '$wheels'."
    "$python" -m zipfile --extract "$wheel" "$scratch/wheels"
done
cd "$root"
export PYTHONPATH=$root/src:$root:$scratch/wheels${PYTHONPATH:+:$PYTHONPATH}
export PYTHONUNBUFFERED=1 XPMETRICS_STAND_IN=$stand_in
# Left alone, JAX takes most of the device at start-up and starves CuPy.
export XLA_PYTHON_CLIENT_PREALLOCATE=false
# The suite turns XLA's optimiser off to compile faster, but users run with it on.
export JAX_DISABLE_MOST_OPTIMIZATIONS=0
[[ -z $stand_in ]] || export JAX_NUM_CPU_DEVICES=1 # as on a machine with one card

"$python" -c 'import numpy, array_api_compat, threadpoolctl' ||
    refuse "A base package is missing, so nothing was run; --wheels can supply it."
"$python" -m benchmarks.gpu --check --scale "$scale" || exit 2

is_wanted() {
    ((${#named[@]} == 0)) || [[ " ${named[*]} " == *" $1 "* ]]
}

has() {
    "$python" -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('$1'))"
}

# Runs a step up to the given second of the whole run, with each line going to its file at once.
start() {
    local step=$1 file=$2 limit=$(($3 > SECONDS ? $3 - SECONDS : 1))
    shift 3
    [[ -z $everything ]] || limit=0
    rm -f "$out/$file" "$out/$step.log"
    : >"$out/$file"
    timeout --signal=INT --kill-after=10 "$limit" "$@" >>"$out/$file" 2>>"$out/$step.log" &
    steps+=("$step") files+=("$file") ids+=($!)
}

start_tests() {
    local step=$1 backends=$2 chosen=(-m core)
    if ! has "$step"; then
        summary+=("$step: not run, as it is not installed")
        return
    fi
    [[ -z $everything ]] || chosen=()
    [[ -n $stand_in ]] || chosen+=(--require-gpu)
    start "$step" "$step.log" "$tests_end" "$python" -m pytest -q -rfE --backend "$backends" \
        --backend-tests-only --ignore tests/docs/test_docs.py --continue-on-collection-errors \
        "${chosen[@]}" "${workers[@]}"
}

benchmark_end=270 tests_end=460 # seconds, which leaves time to stop within 8 minutes
steps=() files=() ids=() summary=() workers=()

if is_wanted benchmark; then
    start benchmark benchmark.md "$benchmark_end" \
        "$python" -m benchmarks.gpu --scale "$scale" $everything
    tail --lines=+1 --follow --pid="${ids[0]}" "$out/benchmark.md" &
    wait $!
fi

# With workers, a test that crashes its process does not end the others either.
if has xdist; then
    count=$(($(nproc) / 3))
    workers=("--numprocesses=$((count < 1 ? 1 : count > 5 ? 5 : count))" --dist=worksteal)
fi
more=${everything:+,cupy$stand_in-unfused}
! is_wanted cupy || start_tests cupy "cupy$stand_in$more"
! is_wanted jax || start_tests jax "jax-jit${everything:+,jax,jax-x64,jax-jit-x64}"
! is_wanted torch || start_tests torch "torch-cuda$stand_in"

status=0
for place in "${!steps[@]}"; do
    step=${steps[place]} code=0
    wait "${ids[place]}" || code=$?
    case $code in
        0) outcome=passed ;;
        77) outcome="not run, as it sees no GPU" ;;
        124 | 137) outcome="CUT OFF at the limit on time" status=1 ;;
        *) outcome=FAILED status=1 ;;
    esac
    if [[ $step != benchmark ]]; then
        printf '\n== %s\n' "$step"
        tail --lines=15 "$out/${files[place]}"
    fi
    summary+=("$step: $outcome ($step.log)")
done
printf '\n%s\n' "After $SECONDS s, with the files in $out:"
printf '%s\n' "${summary[@]}"
exit "$status"
