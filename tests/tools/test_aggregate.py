"""`aggregate`: one value for each id."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import xpmetrics as xm
from tests.optional import polars_series

METHODS = ["mean", "max", "min", "sum", "median"]
every_method = pytest.mark.parametrize("method", METHODS)
RNG = np.random.default_rng(0)
GROUPS = 5
IDS = RNG.permutation(np.repeat(np.arange(GROUPS), [1, 2, 7, 12, 8]))
VALUES = RNG.integers(-40, 40, IDS.size) / 8


def by_loop(values, ids, method):
    return [getattr(np, method)(values[ids == one].astype(float)) for one in np.unique(ids)]


@pytest.mark.core
@every_method
def test_numbered_groups(backend, method):
    actual = backend.call(xm.aggregate, VALUES, IDS, method, num_groups=GROUPS)
    backend.assert_close((actual.values, actual.ids), (by_loop(VALUES, IDS, method), range(GROUPS)))


@pytest.mark.never("jit")
@every_method
@pytest.mark.parametrize(
    "names",
    [[7, -3, 0, 12, 5], [2**31 - 1, 0, -(2**31), 9, 2**20], ["u10", "u2", "U3", "é", ""]],
    ids=["near", "far", "strings"],
)
def test_any_ids_come_back_sorted(backend, method, names):
    ids = np.array(names)[IDS]
    values, found = backend.call(xm.aggregate, VALUES, ids, method)
    assert found.tolist() == sorted(names)
    backend.assert_close(values, by_loop(VALUES, ids, method))


@every_method
@pytest.mark.parametrize("order", ["sorted", "shuffled"])
@pytest.mark.parametrize("groups", [3, 70_000])
def test_long_input_matches_pandas(method, order, groups):
    rng, size = np.random.default_rng(1), 300_000
    values, ids = rng.random(size, np.float32), rng.integers(0, groups, size)
    ids = np.sort(ids) if order == "sorted" else ids
    expected = pd.Series(values, dtype=float).groupby(ids).agg(method)
    actual = xm.aggregate(values, ids, method)
    np.testing.assert_array_equal(actual.ids, expected.index)
    np.testing.assert_allclose(actual.values, expected, rtol=1e-12)


@pytest.mark.parametrize("column", [list, pd.Series, polars_series, pd.Categorical])
def test_columns_of_ids_and_the_default_method(column):
    values, ids = xm.aggregate([1, 2, 4], column(["b", "a", "a"]))
    assert (values.tolist(), list(ids)) == ([3, 1], ["a", "b"])


@every_method
def test_masked_rows_do_not_exist(backend, method):
    keep = (np.arange(IDS.size) % 3 != 0) | (IDS < 2)
    values, ids = np.where(keep, VALUES, np.nan), np.where(keep, IDS, -100)
    static = {"num_groups": GROUPS} if backend.traced else {}
    actual = backend.call(xm.aggregate, values, ids, method, where=keep, **static)
    backend.assert_close(actual, (by_loop(VALUES[keep], IDS[keep], method), range(GROUPS)))


@every_method
def test_weight_is_repetition(backend, method):
    weight = np.arange(IDS.size) % 3 + (IDS < 2)
    actual = backend.call(
        xm.aggregate, VALUES, IDS, method, sample_weight=weight, num_groups=GROUPS
    )
    backend.assert_close(actual.values, by_loop(VALUES.repeat(weight), IDS.repeat(weight), method))


@every_method
def test_a_batch_is_a_loop(backend, method):
    values = np.stack([VALUES, VALUES[::-1]])
    actual = backend.call(xm.aggregate, values, IDS, method, axis=1, num_groups=GROUPS)
    backend.assert_close(actual.values, [by_loop(row, IDS, method) for row in values])


@pytest.mark.parametrize("method", ["mean", "sum"])
def test_a_huge_group_leaks_no_error_into_the_next(backend, method):
    values, ids = np.array([2.0**100, 2.0**100, 1, 2**-10]), np.array([0, 0, 1, 2])
    actual = backend.call(xm.aggregate, values, ids, method, num_groups=3)
    backend.assert_close(actual.values, by_loop(values, ids, method))


def test_narrow_integers_do_not_overflow(backend):
    values, ids = np.full(4, 100, np.int8), np.zeros(4, np.int8)
    assert backend.call(xm.aggregate, values, ids, "sum", num_groups=1).values.tolist() == [400]


def test_bad_values_are_refused(backend):
    mean = backend.bind(lambda values, ids: xm.aggregate(values, ids, num_groups=GROUPS).values)
    is_fourth = np.arange(IDS.size) == 4
    for stray in (GROUPS, -1):
        call = partial(mean, VALUES, np.where(is_fourth, stray, IDS))
        backend.assert_refused(call, "ids.*position 4")
    spoilt = partial(mean, np.where(is_fourth, np.nan, VALUES), IDS)
    backend.assert_refused(spoilt, "values.*position 4")


@pytest.mark.only("jit")
def test_a_trace_asks_for_num_groups(backend):
    with pytest.raises(ValueError, match="num_groups"):
        backend.call(xm.aggregate, VALUES, IDS)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (([1, 2], [0, 1], "mode"), "method"),
        (([1, 2], [0]), "ids.*2 rows"),
        (([], []), "empty"),
        (([1, 2], [0.5, 1]), "ids"),
        (([1, 2], ["a", None]), "ids"),
    ],
)
def test_bad_calls(arguments, named):
    with pytest.raises(ValueError, match=named):
        xm.aggregate(*arguments)
