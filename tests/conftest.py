import ast
import gc
import os
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import cuda_stand_in
from tests.backends import Target, has_gpu

NO_GPU = 77  # an exit status, by which `benchmarks/gpu.sh` tells that from a failure

# The suite compiles thousands of tiny programs and runs each once.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
# Its thousands of cases live to the end, and at the default rate the collector keeps walking them.
gc.set_threshold(50_000, 20, 100)


def pytest_addoption(parser):
    parser.addoption(
        "--backend", default="numpy", help="comma-separated backends: see tests/backends.py"
    )
    parser.addoption(
        "--backend-tests-only",
        action="store_true",
        help="leave out the tests that neither take `backend` nor need its library",
    )
    parser.addoption(
        "--deal",
        metavar="FIRST/HANDS",
        help="compile less: split the cases that compile into HANDS, of which x64 off takes FIRST "
        "and x64 on the next; jax-device and jax-jit-portable run half of the `core` tests",
    )
    parser.addoption(
        "--require-gpu",
        action="store_true",
        help=f"exit with status {NO_GPU} unless the backends' libraries see a GPU",
    )


def pytest_configure(config):
    libraries = {Target(name).library for name in config.getoption("backend").split(",")}
    # JAX falls back to the CPU by itself, and a pass there would say nothing about the GPU.
    if config.getoption("require_gpu") and not all(map(has_gpu, libraries)):
        pytest.exit("There is no GPU for these backends.", NO_GPU)
    if "standin" in config.getoption("backend"):
        if reason := cuda_stand_in.why_unavailable():
            raise pytest.UsageError(reason)
        cuda_stand_in.install()


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        names = metafunc.config.getoption("backend").split(",")
        metafunc.parametrize("backend", names, indirect=True)


def pytest_collection_modifyitems(config, items):
    targets = {name: Target(name) for name in config.getoption("backend").split(",")}
    chosen = {item: _is_chosen(item, config, targets) for item in items}
    config.hook.pytest_deselected(items=[item for item in items if not chosen[item]])
    items[:] = [item for item in items if chosen[item]]


def _is_chosen(item, config, targets):
    name = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
    if not isinstance(name, str) or name not in targets:
        return not config.getoption("backend_tests_only") or any(
            _needs(item, target.library) for target in targets.values()
        )
    words = set(name.split("-"))
    if not all(words.issuperset(mark.args) for mark in item.iter_markers("only")):
        return False
    if not all(words.isdisjoint(mark.args) for mark in item.iter_markers("never")):
        return False
    deal = config.getoption("deal")
    return not deal or _is_dealt(item, targets[name], *map(int, deal.split("/")))


def _is_dealt(item, target, first, hands):
    """Of the cases that compile, each configuration takes a share; the `core` ones, all."""
    is_core = item.get_closest_marker("core") is not None
    # A checksum, not a count, so that no hand gets all the cases with some one option.
    case = zlib.crc32(item.nodeid.replace(target.name, "", 1).encode())
    if _is_side_route(target):
        is_its_own = any("device" in mark.args for mark in item.iter_markers("only"))
        return is_core and (is_its_own or case % 2 == 0)
    if "standin" in target.modes:
        return is_core or case % hands == first
    if is_core or not (target.traced or item.get_closest_marker("compiles")):
        return True
    # A case that is for one setting of x64 can only go to the hands that have it.
    limits = (mark.args for name in ("only", "never") for mark in item.iter_markers(name))
    if any("x64" in words for words in limits):
        return case % hands // 2 == first // 2
    return case % hands == first + ("x64" in target.modes)


def _is_side_route(target):
    return target.library == "jax" and bool({"device", "portable"} & set(target.modes))


def _needs(item, library):
    """Whether the test, or its file outside the tests, skips where the library is missing."""
    module = "array_api_strict" if library == "strict" else library
    askers = _askers(item.path, f"importorskip('{module}")
    return item.originalname in askers or not all(name.startswith("test_") for name in askers)


@cache
def _askers(path, call):
    statements = ast.parse(path.read_bytes()).body
    return {getattr(node, "name", "") for node in statements if call in ast.unparse(node)}


@pytest.fixture(autouse=True)
def repeatable_draws(request, monkeypatch):
    """A call without a seed draws anew each time, but alike in every run of its test."""
    seeds = np.random.SeedSequence(zlib.crc32(request.node.nodeid.encode()))
    generator = np.random.default_rng

    def seeded(seed=None):
        return generator(seeds.spawn(1)[0] if seed is None else seed)

    monkeypatch.setattr(np.random, "default_rng", seeded)


@pytest.fixture
def backend(request):
    with Target(request.param).active() as target:
        yield target


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public score files, which is not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("XPMETRICS_DATA", default))
    if not folder.is_dir():
        pytest.skip("the public score files are absent; set XPMETRICS_DATA to their folder")
    return folder
