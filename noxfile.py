"""The test matrix: one suite on every backend, and the static checks.

`nox` runs all but the sessions of `nox -t extended`. Arguments after `--` go to pytest, but for
`--full`, which runs those too, and takes every case under each JAX configuration and on CuPy's
generated kernels, not a share.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.default_venv_backend = "uv|virtualenv"

ROOT = Path(__file__).resolve().parent
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
TOOLS = "cli,plot,dask"
TORCH = "torch==2.13.0"
JAX_FOR_H100 = "0.10.2"  # the counts are those of one compiler, and its plugin must match it
DOCS_TESTS = "tests/docs/test_docs.py"
JAX_BACKENDS = "jax,jax-x64,jax-jit,jax-jit-x64"
EXTENDED = {"tags": ["extended"], "default": "--full" in sys.argv}
CHECK_INSTALLED_PACKAGE = """
import pathlib, sys, xpmetrics
home = pathlib.Path(xpmetrics.__file__).parent
assert home.is_relative_to(sys.prefix), home
assert (home / "py.typed").exists()
"""


def output_of(*command):
    """What a command prints, or nothing if it is missing or fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def find_python_for_newest_jax():
    """A Python of 3.12 or later that really runs: a pyenv shim can be on PATH and still fail."""
    pyenv = Path(output_of("pyenv", "root") or Path.home() / ".pyenv")
    candidates = [sys.executable, "python3.12", *sorted(pyenv.glob("versions/3.12*/bin/python"))]
    probe = "import sys; print(sys.executable if sys.version_info >= (3, 12) else '')"
    return next(filter(None, (output_of(python, "-c", probe) for python in candidates)), None)


NEWER_PYTHON = find_python_for_newest_jax()
JIT_CONFIGURATIONS = 4 if NEWER_PYTHON else 2


def group(name):
    return nox.project.dependency_groups(PROJECT, name)


def install_for_tests(session, *packages, extras=TOOLS):
    session.install("-e", f".[{extras}]" if extras else ".", *group("test"), *packages)


def pytest(session, *arguments):
    session.env["PYTHONDONTWRITEBYTECODE"] = ""  # or each worker compiles every import anew
    extra = [argument for argument in session.posargs if argument != "--full"]
    session.run("pytest", "-q", "-rs", *arguments, *extra)


def run_suite(session, backends, *arguments, workers="auto"):
    spread = [f"--numprocesses={workers}", "--maxprocesses=8", "--dist=worksteal"]
    pytest(session, f"--backend={backends}", f"--ignore={DOCS_TESTS}", *spread, *arguments)


def run_jax_suite(session, backends, first_hand):
    deal = [] if "--full" in session.posargs else [f"--deal={first_hand}/{JIT_CONFIGURATIONS}"]
    session.run("python", "-c", "import jax; print('JAX', jax.__version__)")
    run_suite(session, backends, "--backend-tests-only", *deal)


@nox.session
def lint(session):
    """Ruff's checks and formatting, on all the code."""
    session.install(*group("lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def layers(session):
    """Each layer imports only those below it."""
    session.install("-e", ".", *group("layers"))
    session.run("lint-imports")


@nox.session
def types(session):
    """Strict mypy on the source, and on its public types as a user's program sees them."""
    session.install("-e", f".[jax,{TOOLS}]", *group("types"))
    session.run("mypy")
    session.run("mypy", "tests/docs/typed_program.py")


@nox.session
def numpy(session):
    """NumPy with no JAX or CuPy installed, and every test that is the same on all backends."""
    install_for_tests(session, "pyarrow")  # for Dask's dataframes
    run_suite(session, "numpy,numpy-portable")


@nox.session
def jax(session):
    """The oldest supported JAX: eager and under jit, with x64 off and on."""
    install_for_tests(session, "jax==0.10.*", "flatbuffers")
    if "--full" not in session.posargs:
        # This code generator compiles twice as fast. The newest JAX runs on the default one.
        session.env["XLA_FLAGS"] = "--xla_cpu_use_fusion_emitters=false"
    run_jax_suite(session, f"{JAX_BACKENDS},jax-jit-portable", first_hand=0)


@nox.session(python=NEWER_PYTHON, **EXTENDED)
def jax_newest(session):
    """The same on the newest JAX, which needs Python 3.12."""
    if NEWER_PYTHON is None:
        session.skip("found no Python 3.12")
    install_for_tests(session, "--upgrade", "jax", "flatbuffers")
    run_jax_suite(session, f"{JAX_BACKENDS},jax-device", first_hand=2)


@nox.session(**EXTENDED)
def jax_guarded(session):
    """The `core` tests under JAX's strict promotion, leak checks and transfer guard."""
    install_for_tests(session, "jax==0.10.*")
    session.env["XLA_FLAGS"] = "--xla_cpu_use_fusion_emitters=false"
    backends = "jax-guarded,jax-jit-guarded"
    if "--full" in session.posargs:
        backends += ",jax-device-guarded"
    run_suite(session, backends, "-m", "core")


@nox.session(venv_backend="uv", **EXTENDED)
def lowest(session):
    """The lowest version of each dependency that `pyproject.toml` allows."""
    requirements = [*PROJECT["project"]["dependencies"]]
    for extra in ("jax", *TOOLS.split(",")):
        requirements += PROJECT["project"]["optional-dependencies"][extra]
    pinned = [requirement.replace(">=", "==") for requirement in requirements]
    # Dask of that age does not work with pandas 3, and Matplotlib warns under pyparsing 3.3.
    install_for_tests(session, *pinned, "pandas<3", "pyparsing<3.3", "pyarrow")
    session.env["XLA_FLAGS"] = "--xla_cpu_use_fusion_emitters=false"
    run_suite(session, "numpy")
    share = [] if "--full" in session.posargs else ["-m", "core"]
    run_suite(session, "jax", "--backend-tests-only", *share)


@nox.session
def strict(session):
    """array-api-strict on a second device, with no data-dependent shapes."""
    install_for_tests(session, "array-api-strict>=2.6")
    run_suite(session, "strict", "--backend-tests-only")


def require_stand_in(session):
    if sys.platform != "linux" or not shutil.which("g++"):
        give_up = session.error if os.environ.get("REQUIRE_COMPILER") else session.skip
        give_up("the stand-in for the CUDA driver needs Linux and the C++ compiler g++")


@nox.session
def cupy(session):
    """The real CuPy: on a GPU if there is one, and else over a stand-in for the driver."""
    if driver := re.search(r"CUDA Version: (\d+)", output_of("nvidia-smi")):
        install_for_tests(session, "ml_dtypes", extras=f"cuda{min(int(driver[1]), 13)},{TOOLS}")
        run_suite(session, "cupy,cupy-unfused", "--backend-tests-only", workers=0)
        return
    require_stand_in(session)
    install_for_tests(session, "ml_dtypes", "nvidia-cuda-nvdisasm", extras=f"cuda13,{TOOLS}")
    backends, share = "cupy-standin,cupy-standin-unfused", ["--deal=0/16"]
    if "--full" in session.posargs:
        backends, share = f"{backends},cupy-standin-twice", []
    run_suite(session, backends, "--backend-tests-only", *share)
    session.warn("There is no GPU, so CuPy ran over a stand-in for the CUDA driver.")


@nox.session(**EXTENDED)
def jax_h100(session):
    """The bytes that XLA's programs for an H100 move. That needs no GPU or other CUDA package."""
    if sys.platform != "linux":
        session.skip("JAX's CUDA plugin is for Linux")
    install_for_tests(session, f"jax=={JAX_FOR_H100}", extras="")
    plugin = (f"jax-cuda13-{part}=={JAX_FOR_H100}" for part in ("plugin", "pjrt"))
    session.install("--no-deps", *plugin)
    pytest(session, "tests/backend/test_jax_traffic.py")


@nox.session(venv_backend="venv", **EXTENDED)
def gpu_script(session):
    """`benchmarks/gpu.sh` at a tiny size over the stand-in, without Polars or Dask."""
    require_stand_in(session)
    packages = [name for name in group("test") if name != "polars"]
    session.install("--no-compile", TORCH, "ml_dtypes", "-e", ".[cuda13,jax]", *packages)
    session.env.update(PYTHON="python", PYTHONDONTWRITEBYTECODE="")
    if "--full" not in session.posargs:
        session.env["PYTEST_ADDOPTS"] = (
            "-k 'cuda_tensors or (invariants and roc_auc) or shared_prediction'"
        )
    session.run("benchmarks/gpu.sh", "--stand-in", "--scale", "1e-5", external=True)


@nox.session(venv_backend="venv", **EXTENDED)
def torch(session):
    """PyTorch: seen as NumPy arrays, and through the portable path that gradients take."""
    # pip honours a machine's own wheel folder, which may hold the small CPU build.
    session.install("--no-compile", TORCH, "ml_dtypes", "-e", f".[{TOOLS}]", *group("test"))
    run_suite(session, "torch,torch-portable", "--backend-tests-only")


@nox.session(venv_backend="venv", **EXTENDED)
def adapters(session):
    """The adapters and the recipes, in the real frameworks."""
    # PyTorch comes through pip, as in the session `torch`. uv is much quicker for the rest.
    session.install("--no-compile", TORCH, "uv")
    packages = "-e", f".[jax,{TOOLS}]", *group("test"), *group("adapters")
    session.run("uv", "pip", "install", "--quiet", *packages)
    wanted = "-k", "adapters or recipes"
    pytest(session, "tests/adapters", DOCS_TESTS, *wanted)


@nox.session(venv_backend="venv", **EXTENDED)
def examples(session):
    """Each program in `examples/`, which checks its own result."""
    session.install("--no-compile", TORCH, "-e", ".[jax]", *group("examples"))
    session.env["PYTHONDONTWRITEBYTECODE"] = ""  # or each program compiles every import anew
    for program in sorted(ROOT.glob("examples/*.py")):
        session.run("python", program.relative_to(ROOT))


@nox.session
def docs(session):
    """Run every example, and build the manual into `build/docs`. A warning fails."""
    install_for_tests(session, *group("docs"), extras=f"jax,{TOOLS}")
    pytest(session, DOCS_TESTS)
    shutil.rmtree(ROOT / "docs" / "generated", ignore_errors=True)
    session.run("sphinx-build", "-q", "-E", "--fail-on-warning", "docs", "build/docs")


@nox.session
def wheel(session):
    """The package as users get it, from a wheel and from git, run outside the checkout."""
    with tempfile.TemporaryDirectory() as folder:
        builder = {"PYTHONPATH": str(Path(folder, "builder"))}
        session.install("--target", builder["PYTHONPATH"], *PROJECT["build-system"]["requires"])
        session.run("python", "-m", "hatchling", "build", "-t", "wheel", "-d", folder, env=builder)
        session.install(*Path(folder).glob("*.whl"))
        with session.chdir(folder):
            session.run("python", "-c", CHECK_INSTALLED_PACKAGE)
            session.run("xpmetrics", "demo")
            session.run("python", "-m", "xpmetrics", "demo", "--utterances=1000")
            if not (ROOT / ".git").exists():
                session.warn("This is not a git checkout, so the install from git was not tried.")
                return
            session.install(f"xpmetrics[cli] @ git+{ROOT.as_uri()}")
            Path("scores.csv").write_text("label,score\n0,0.1\n0,0.6\n1,0.5\n1,0.9\n")
            report = session.run("xpmetrics", "evaluate", "scores.csv", "--json", silent=True)
    if json.loads(report)["metrics"]["roc_auc_score"]["value"] != 3 / 4:
        session.error(f"3 of the 4 pairs are in order, but the report is {report}")
