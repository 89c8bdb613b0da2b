"""`select_backend`, and what `import xpmetrics` loads."""

import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import xpmetrics as xm
from tests.backend.fresh_process import printed_by

OPTIONAL = "jax cupy torch dask matplotlib polars pandas rich scipy sklearn array_api_strict"


def no_driver(size):
    raise OSError("the driver is too old")


def jax_on(platform):
    return SimpleNamespace(default_backend=lambda: platform, devices=list, numpy=object())


WORKING_CUPY = SimpleNamespace(zeros=np.zeros)
BROKEN_CUPY = SimpleNamespace(zeros=no_driver)
FULL_CUPY = SimpleNamespace(zeros=mock.Mock(side_effect=MemoryError))
CUPY_WITHOUT_NVRTC = SimpleNamespace(zeros=lambda size: object())  # it cannot add
JAX_ON_CPU, JAX_ON_GPU = jax_on("cpu"), jax_on("gpu")


@pytest.fixture
def install(monkeypatch):
    """Put stand-ins in place of the libraries. None makes the import fail."""

    def install(**libraries):
        for name, library in libraries.items():
            monkeypatch.setitem(sys.modules, name, library)

    return install


def test_importing_and_using_numpy_loads_no_optional_library():
    code = """
        xm.roc_auc_score([0, 1], [1, 2]), xm.f1_score(["a"], ["a"], average="macro")
        xm.aggregate([1], ["a"]), xm.losses, xm.compat.antispoof, xm.select_backend("numpy")
        print(*sys.modules)
    """
    assert set(printed_by(code).split()) & set(OPTIONAL.split()) == set()


@pytest.mark.parametrize(
    ("cupy", "jax", "expected"),
    [
        (None, None, np),
        (BROKEN_CUPY, None, np),
        (None, JAX_ON_CPU, np),
        (BROKEN_CUPY, JAX_ON_GPU, JAX_ON_GPU.numpy),
        (WORKING_CUPY, JAX_ON_GPU, WORKING_CUPY),
    ],
)
def test_auto_prefers_cupy_then_an_accelerator_then_numpy(install, cupy, jax, expected):
    install(cupy=cupy, jax=jax)
    assert xm.select_backend() is expected


def test_a_name_overrides_the_preference(install):
    install(cupy=WORKING_CUPY, jax=JAX_ON_CPU)
    assert xm.select_backend("numpy") is np
    assert xm.select_backend("jax") is JAX_ON_CPU.numpy
    assert xm.select_backend("cupy") is WORKING_CUPY


@pytest.mark.parametrize(
    ("name", "library", "reason"),
    [
        ("cupy", None, "not installed.*cuda12"),
        ("jax", None, "not installed"),
        ("cupy", BROKEN_CUPY, "no working GPU or driver.*the driver is too old"),
        ("cupy", FULL_CUPY, "no free memory"),
        ("cupy", CUPY_WITHOUT_NVRTC, "found a GPU but cannot compile.*NVRTC.*cuda13"),
    ],
)
def test_a_library_that_cannot_work_says_why(install, name, library, reason):
    install(**{name: library})
    with pytest.raises(RuntimeError, match=reason):
        xm.select_backend(name)


def test_an_unknown_name_lists_the_known():
    with pytest.raises(ValueError, match=r"numpy.*cupy.*jax.*gpu"):
        xm.select_backend("gpu")


def test_the_real_jax():
    jax = pytest.importorskip("jax")
    assert xm.select_backend("jax") is jax.numpy
