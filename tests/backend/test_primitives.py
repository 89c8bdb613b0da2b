"""Each primitive, tuned and portable, against plain NumPy."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

from xpmetrics._backend import HOST, EdgeGrid, backend_for, map_arrays

SHAPES = pytest.mark.parametrize("shape", [(1,), (700,), (3, 300)], ids=str)
# JAX packs flags 32 to a word, and sums weights in blocks of 16.
AROUND_WORDS = pytest.mark.parametrize(
    "shape", [(1,), (15,), (31,), (32,), (33,), (64,), (1100,), (3, 63), (2, 1, 96)], ids=str
)


def primitive(backend, work, *arrays):
    """The result of `work(ops, *arrays)`, run as a metric is."""
    return backend.call(lambda *moved: backend_for(*moved).runner.run(work, moved), *arrays)


def awkward_scores(dtype, shape):
    """Ties, the ends of the type, and values that differ only in the last bit."""
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.max, np.inf, *(1 + info.eps * np.arange(40))]
        pool = np.array([*sizes, *np.negative(sizes), -0.0], dtype)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        ends = [*range(low, low + 9), *range(high - 9, high + 1), high // 2, high // 2 + 1, 0, 1]
        pool = np.array(ends, dtype)
    return rng.choice(pool, shape)


@SHAPES
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int64", "uint64"])
def test_sorting_by_key_puts_high_scores_first(backend, dtype, shape):
    scores = awkward_scores(dtype.replace("64", "32") if backend.narrow else dtype, shape)

    def work(ops, scores):
        keys = ops.keys(scores)
        ordered, order = ops.sort_order(keys)
        return order, ordered[..., 1:] == ordered[..., :-1], ordered == ops.sort(keys)

    order, tied, same_as_sort = primitive(backend, work, scores)
    expected = np.sort(scores)[..., ::-1]
    assert np.all(np.sort(order) == np.arange(shape[-1]))
    np.testing.assert_array_equal(np.take_along_axis(scores, order, -1), expected)
    np.testing.assert_array_equal(tied, expected[..., 1:] == expected[..., :-1])
    assert same_as_sort.all()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint32", "uint64", "bool"])
def test_keys_give_the_scores_back(backend, dtype):
    floats = [-np.inf, -2.5, 0, 2**-100, 3e38, np.inf]
    scores = np.array(floats if dtype[0] == "f" else [0, 1, 2**30]).astype(dtype)
    actual = primitive(backend, lambda ops, x: ops.scores(ops.keys(x), x.dtype), scores)
    backend.assert_close(actual, scores.astype(float))


@SHAPES
def test_flags_travel_with_their_keys(backend, shape):
    keys = np.random.default_rng(0).integers(-50, 50, shape, np.int32)
    ordered, flags = primitive(backend, lambda ops, *x: ops.sort_flagged(*x), keys, keys % 3 == 0)
    np.testing.assert_array_equal(ordered, np.sort(keys))
    np.testing.assert_array_equal(flags, ordered % 3 == 0)


@SHAPES
def test_scans_and_reductions(backend, shape):
    x = np.random.default_rng(0).integers(-99, 99, shape) / 4

    def work(ops, x):
        scans = ops.running_sum(x), ops.running_max(x), ops.clip(x, -3.0, 5.0)
        return *scans, ops.sum(x), ops.count(x > 0), ops.argmin(x)

    scans = x.cumsum(-1), np.maximum.accumulate(x, -1), x.clip(-3, 5)
    expected = *scans, x.sum(-1), (x > 0).sum(-1), x.argmin(-1)
    backend.assert_close(primitive(backend, work, x), expected)


@SHAPES
def test_the_first_of_equal_minima_is_found(backend, shape):
    x = np.random.default_rng(0).choice([-2.5, 0, 3, np.inf], shape)

    def work(ops, x):
        return tuple(ops.minimum_and_place(ops.widen(each)) for each in (x, x * x + np.inf))

    all_infinite = np.full(shape[:-1], np.inf), np.zeros(shape[:-1])
    backend.assert_close(primitive(backend, work, x), ((x.min(-1), x.argmin(-1)), all_infinite))


def test_the_minimum_of_nan_has_a_valid_place(backend):
    x = np.full((2, 70), np.nan)
    least, place = primitive(backend, lambda ops, x: ops.minimum_and_place(ops.widen(x)), x)
    assert np.isnan(least).all()
    assert np.all((place >= 0) & (place < 70))


def flags_and_stops(shape, share):
    """Random flags, and for each the place after the last true one so far."""
    flags = np.random.default_rng(0).random(shape) < share
    return flags, np.maximum.accumulate(flags * np.arange(1, shape[-1] + 1), -1)


def sums_before(x):
    return np.concatenate([np.zeros((*x.shape[:-1], 1)), x.cumsum(-1)], -1)


@AROUND_WORDS
def test_flags_are_counted_and_their_stops_found(backend, shape):
    def work(ops, flags):
        places = ops.xp.reshape(ops.arange(shape[-1] + 1), (*[1] * (len(shape) - 1), -1))
        return ops.flag_counter(flags)(places), ops.last_stops(flags)

    run = backend.bind(lambda flags: backend_for(flags).runner.run(work, [flags]))
    for share in (0, 0.01, 0.5, 1):  # at 0.01, most words hold no flag
        flags, stops = flags_and_stops(shape, share)
        np.testing.assert_equal(run(flags), (sums_before(flags), stops))


@AROUND_WORDS
def test_class_sums_hold_until_a_tie_ends(backend, shape):
    rng = np.random.default_rng(1)
    weight, positive = rng.integers(0, 9, shape) / 4, rng.random(shape[-1]) < 0.4

    def work(ops, weight, positive, ends):
        return ops.class_sums(ops.widen(weight), positive, ends)

    run = backend.bind(lambda *arrays: backend_for(*arrays).runner.run(work, arrays))
    for share in (0.01, 0.5, 1):
        ends, stops = flags_and_stops(shape, share)
        sums = (sums_before(weight * member) for member in (positive, ~positive))
        expected = tuple(np.take_along_axis(each, stops, -1) for each in sums)
        np.testing.assert_equal(run(weight, positive, ends), expected)


def test_class_sums_never_step_back(backend):
    """Long stretches of no weight are where a parallel sum's rounding would show."""
    rng, size = np.random.default_rng(0), 20_000
    weight = rng.lognormal(0, 9, size).astype(np.float32) * (rng.random(size) < 0.05)

    def work(ops, weight, positive, ends):
        sums = ops.class_sums(ops.widen(weight) / 3, positive, ends)
        return [x[1:] >= x[:-1] for x in sums]

    assert np.all(primitive(backend, work, weight, rng.random(size) < 0.5, np.ones(size, bool)))


@pytest.mark.parametrize("power", [-100, -2, 0, 100])
@pytest.mark.parametrize("first", [-20, 0, 3])
def test_an_even_grid_places_scores_as_a_search_does(backend, power, first):
    edges = np.ldexp(first + np.arange(40, dtype=np.float32), power)
    beside = [np.nextafter(edges[edges != 0], np.float32(end)) for end in (-np.inf, np.inf)]
    extremes = np.array([0, 2.0**-126, 3e38, np.inf], np.float32)
    scores = np.stack([np.concatenate([edges, *beside, extremes]) * sign for sign in (1, -1)])

    def work(ops, edges, scores):
        edges, scores = ops.widen(edges), ops.widen(scores)
        even = EdgeGrid(edges, ops.full((), 2.0**power), ops.full((), first))
        return ops.edges_up_to(even, scores), ops.edges_up_to(EdgeGrid(edges), scores)

    expected = edges.searchsorted(scores, "right")
    np.testing.assert_equal(primitive(backend, work, edges, scores), (expected, expected))


@SHAPES
def test_scatters_count_repeated_indices(backend, shape):
    rng, size = np.random.default_rng(0), 9
    index, values = rng.choice([0, 1, 2, 4, 7], shape), rng.integers(-99, 99, shape) / 4
    hits = index[..., None, :] == np.arange(size)[:, None]
    spread = partial(np.where, hits, values[..., None, :])

    def work(ops, index, values):
        sums = ops.scatter_add(index, values, size), ops.scatter_add(index, None, size)
        return *sums, ops.scatter_max(index, values, size)

    expected = spread(0).sum(-1), hits.sum(-1), spread(-np.inf).max(-1)
    backend.assert_close(primitive(backend, work, index, values), expected)


@pytest.mark.core
def test_division_by_a_total_or_a_constant_rounds_once(backend):
    counts = np.arange(1.0, 50)

    def errors(ops, x):
        x, exact = ops.widen(x), ops.asarray(counts / 49)
        return ops.divide(x, x[..., -1:]) - exact, ops.divide(x, 49.0) - exact, ops.mean(x / x) - 1

    assert not any(map(np.any, primitive(backend, errors, counts)))


def test_a_nan_stays_at_its_own_index(backend):
    index, values = np.array([1, 0, 2, 0]), np.array([np.nan, 1, 2, 3])
    actual = primitive(backend, lambda ops, *x: ops.scatter_add(*x, 3), index, values)
    backend.assert_close(actual, [4, np.nan, 2])


@pytest.mark.parametrize(("low", "high"), [(0, 900), (200, 300), (-500, -1), (2000, 2500)])
@pytest.mark.parametrize("count", [5, 2000])
def test_locate_brackets_ties(backend, low, high, count):
    rng = np.random.default_rng(0)
    keys, needles = np.sort(rng.integers(0, 900, 1500)), np.sort(rng.integers(low, high, count))
    expected = keys.searchsorted(needles), keys.searchsorted(needles, "right")
    backend.assert_close(
        primitive(backend, lambda ops, *x: ops.locate(*x), keys, needles), expected
    )


@pytest.mark.parametrize(
    ("of_x", "of_index"), [((), (2,)), ((2,), (2,)), ((2,), (1,)), ((1,), (2,))]
)
def test_take_broadcasts_the_leading_axes(backend, of_x, of_index):
    rng = np.random.default_rng(0)
    x, index = rng.integers(0, 99, (*of_x, 6)), rng.integers(0, 6, (*of_index, 4))
    expected = np.take_along_axis(np.broadcast_to(x, (2, 6)), np.broadcast_to(index, (2, 4)), -1)
    backend.assert_close(primitive(backend, lambda ops, *x: ops.take(*x), x, index), expected)


@pytest.mark.never("jit")
def test_primitives_that_wait(backend):
    x = np.array([5, -2, 5, 2**30 + 1, 0, -2])

    def work(ops, x):
        x = ops.as_int(x)
        flags = ops.read_flags([x > 0, x == 1, x[0] == 5])
        pairs = ops.read_pair(x[1], x[0]), ops.read_pair(x[1], x[3])
        return ops.distinct(x), ops.compress(x > 0, x)[0], flags, pairs

    expected = np.unique(x), x[x > 0], [True, False, True], ((-2, 5), (-2, 2**30 + 1))
    np.testing.assert_equal(primitive(backend, work, x), expected)


def test_a_named_tuple_with_a_field_called_dtype_is_no_array():
    class Typed(NamedTuple):
        dtype: object
        values: np.ndarray

    found = map_arrays(np.negative, [Typed(None, np.ones(2))])
    assert found[0].values.tolist() == [-1, -1]


@pytest.mark.parametrize("rows", [100, 200_000, 10**7], ids="of {} rows".format)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_score_finds_its_step(backend, dtype, rows):
    rng, dtype = np.random.default_rng(0), "float32" if backend.narrow else dtype
    awkward = awkward_scores(dtype, 300)
    awkward = awkward[(awkward == 0) | (abs(awkward) >= 1)]  # a device may flush the subnormal ones
    scores = np.concat([rng.normal(size=3000).astype(dtype), awkward])

    def work(ops, edges, scores):
        return ops.step_finder(ops.widen(edges), rows)(scores)

    for chosen in (scores[:50], scores[::9], np.zeros(1, dtype), -np.zeros(2, dtype)):
        edges = np.sort(chosen)[::-1].copy()
        reached, is_on = (edges >= scores[:, None]).sum(-1), np.isin(scores, edges)
        expected = np.clip(2 * reached - is_on, 1, 2 * edges.size - 1)
        np.testing.assert_array_equal(primitive(backend, work, edges, scores), expected)


def test_a_random_index_is_uniform_and_serves_as_an_index(backend):
    def work(ops, values):
        index = ops.random_index(1, values.shape[0], 7000)
        return ops.take(values, index), ops.scatter_add(index, None, values.shape[0])

    taken, counts = primitive(backend, work, np.arange(7))
    np.testing.assert_array_equal(np.bincount(taken), counts)
    np.testing.assert_allclose(counts, 1000, 0.15)


def test_is_index(backend):
    integers = np.array([-(2**31), -1, 0, 4, 5, 2**31 - 1])
    found = primitive(backend, lambda ops, x: ops.is_index(ops.as_int(x), 5), integers)
    np.testing.assert_array_equal(found, [False, False, True, True, False, False])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("size", [1, 70, 10_000])
def test_the_host_sees_a_nan_wherever_it_lies(dtype, size):
    for place in {0, size // 2, size - 1}:
        for nan, step in ((np.nan, 1), (-np.nan, -1), (np.nan, 3)):
            values = np.full(size * abs(step), np.inf, dtype)[::step]
            assert HOST.rules_out_nan(values) == (dtype != "float16")
            values[place] = nan
            assert not HOST.rules_out_nan(values)


@pytest.mark.parametrize("size", [1, 17, 1024, 1025])
def test_a_sum_of_counts_is_exact(backend, size):
    counts = np.arange(size, dtype=np.float32)
    total = primitive(backend, lambda ops, x: ops.sum_of_counts(ops.widen(x)), counts)
    assert total == size * (size - 1) // 2
