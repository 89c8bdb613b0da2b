"""What holds for every metric in the registry."""

from tests.examples import EXAMPLES
from xpmetrics._engine.registry import METRICS


def test_every_metric_has_an_example():
    assert set(EXAMPLES) == set(METRICS)
