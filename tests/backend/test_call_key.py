"""Calls share a key only if they mean the same, and the cache of keys is bounded."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest

from xpmetrics._backend.runner import BoundedCache, call_key, key_of
from xpmetrics._engine.metric import find
from xpmetrics.extend import from_means

OPTIONS = [
    *(None, 1, 1.0, True, "1", b"1", np.int64(1), np.float32(1), 0.0, -0.0, float("nan")),
    *([1], (1,), [[1]], [1.0], range(1), {1: 2}, {2: 1}, {1: 2.0}, [1, 2], []),
    *(np.ones(2), np.ones((1, 2)), np.ones(2, int), np.zeros(2)),
]


def test_each_option_has_its_own_key_and_a_copy_has_the_same():
    keys = [key_of(option) for option in OPTIONS]
    assert None not in keys
    assert len(set(keys)) == len(OPTIONS)
    assert keys == [key_of(option) for option in deepcopy(OPTIONS)]


def test_a_metric_is_known_by_its_name_and_its_options():
    def key(name, **options):
        return key_of(find(name).configure(**options))

    assert key("f1_score") == key("f1_score", average="binary") != None  # noqa: E711
    others = key("recall_score"), key("f1_score", axis=1), key("f1_score", class_weight=[1, 2])
    assert len({key("f1_score"), key("f1_score", pos_label=True), *others}) == 5


@pytest.mark.parametrize(
    "option",
    [
        len,
        object(),
        np.array([None]),
        np.zeros(10_000),
        [0] * 10_000,
        from_means("own", lambda xp, y, p: y - p, greater_is_better=False).configure(),
    ],
    ids=["function", "object", "objects", "long array", "long list", "user's metric"],
)
def test_what_may_change_or_is_data_has_no_key(option):
    assert key_of({"option": [option]}) is None
    assert call_key(option, [np.ones(2)], "here") is None


def test_arrays_count_by_shape_and_type_and_not_by_value():
    arrays = [np.ones(2), np.ones(3), np.ones(2, int), None]
    keys = {call_key("metric", [x], place) for x in arrays for place in ("here", "there")}
    assert len(keys) == 8
    assert call_key("metric", [np.zeros(2)], "here") in keys


def test_the_cache_keeps_its_newest_entries():
    cache = BoundedCache(2)
    cache.put("a", 1)
    cache.put("b", 2)
    cache.put("c", 3)
    assert [cache.get(key) for key in "abc"] == [None, 2, 3]


def test_threads_share_a_cache():
    cache = BoundedCache(5)

    def use(key):
        cache.put(key % 9, key % 9)
        return cache.get(key % 9) in (key % 9, None)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, range(5000)))
    assert len(cache) == 5
