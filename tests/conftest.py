import os
from pathlib import Path

import pytest

from tests.backends import Target

# The suite compiles thousands of tiny programs and runs each once.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")


def pytest_addoption(parser):
    parser.addoption(
        "--backend", default="numpy", help="comma-separated backends: see tests/backends.py"
    )


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        names = metafunc.config.getoption("backend").split(",")
        metafunc.parametrize("backend", names, indirect=True)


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
