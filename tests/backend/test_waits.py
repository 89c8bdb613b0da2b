"""How often a metric makes the host wait, counted on array-api-strict's second device."""

from collections import Counter

import numpy as np
import pytest

from tests.backends import leaves
from tests.examples import ALL_EXAMPLES, extra_waits
from xpmetrics._backend import Backend, map_leaves

pytestmark = pytest.mark.only("strict")
ROWS = 96


def is_scalar(example):
    result = example.function(*example.inputs(), **example.per_row(), **example.options)
    return not example.is_text and all(np.ndim(leaf) == 0 for leaf in leaves(result))


@pytest.fixture
def traffic(backend, monkeypatch):
    """Counts the `waits`, and the `elements` that are copied to the host."""
    counter = Counter()

    def count(owner, name):
        original = getattr(owner, name)

        def counted(*arguments):
            counter.update(waits=1, elements=arguments[-1].size if name == "to_host" else 0)
            return original(*arguments)

        monkeypatch.setattr(owner, name, counted)

    for conversion in ("__bool__", "__int__", "__float__", "__index__"):
        count(type(backend.array([0])), conversion)
    # The second device refuses every other way of becoming a NumPy array.
    count(Backend, "to_host")
    return counter


def test_the_counter_sees_waits_and_copies(backend, traffic):
    array = backend.array([1, 2, 3])
    assert int(array[0]) == 1
    backend.to_numpy(array)
    assert traffic == {"waits": 2, "elements": 3}


@pytest.mark.parametrize("example", list(filter(is_scalar, ALL_EXAMPLES)), ids=str)
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_a_scalar_metric_waits_at_most_twice_and_copies_nothing(
    backend, traffic, example, weighted
):
    keywords = example.per_row(size=ROWS)
    if weighted:
        keywords |= {"sample_weight": np.arange(ROWS) % 3 + 1.0, "where": np.arange(ROWS) != 0}
    arrays, keywords = map_leaves(backend.array, (example.inputs(size=ROWS), keywords))
    example.function(*arrays, **keywords, **example.options)
    assert traffic["waits"] <= 2 + extra_waits(example)
    assert traffic["elements"] == 0
