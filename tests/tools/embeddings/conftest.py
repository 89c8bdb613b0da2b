import pytest

from xpmetrics._backend.numpy.runner import HostRunner
from xpmetrics._backend.runner import Runner


@pytest.fixture
def small_tiles(monkeypatch):
    """So that a few dozen rows take several blocks, the last one padded."""
    for runner in (Runner, HostRunner):
        monkeypatch.setattr(runner, "tile_side", 16)
