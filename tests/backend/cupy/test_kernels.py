"""Each kind of generated kernel against NumPy, at the sizes where its threads are laid out anew."""

import operator

import numpy as np
import pytest

from xpmetrics._backend import HOST, arrays_in, backend_for

pytestmark = [pytest.mark.only("cupy"), pytest.mark.never("unfused", "portable")]
SHAPES = [(1,), (31,), (33,), (1024,), (1025,), (3, 2100), (1100, 5), (2, 3, 1100), (1 << 20 | 33,)]


def fused(backend, work, *arrays):
    moved = list(map(backend.array, arrays))
    found = backend_for(*moved).runner.run(lambda ops: work(ops, *map(ops.asarray, moved)))
    return [x.get() for x in arrays_in(found)]


def assert_same(found, expected):
    expected = arrays_in(expected)
    assert len(found) == len(expected)
    for pair in zip(found, expected, strict=True):
        np.testing.assert_array_equal(*pair, strict=True)


def eighths(shape):
    return np.random.default_rng(0).integers(-999, 999, shape) / 8


@pytest.mark.core
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_folds_and_scans(backend, shape):
    def work(ops, x):
        folds = ops.sum(x), ops.sum(x, 0), ops.xp.min(x), ops.xp.any(x > 124, axis=-1)
        return folds, ops.argmin(x), ops.running_sum(x), ops.running_max(x)

    x = eighths(shape)
    folds = x.sum(-1), x.sum(0), x.min(), (x > 124).any(-1)
    expected = folds, x.argmin(-1), x.cumsum(-1), np.maximum.accumulate(x, -1)
    assert_same(fused(backend, work, x), expected)


@pytest.mark.core
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_scatters_and_compaction(backend, shape):
    def work(ops, x, index):
        sums = [ops.scatter_add(index, values, 3) for values in (None, x > 0, x)]
        return sums, ops.scatter_max(index, x, 3), ops.compress(first_row(x) > 9, first_row(x), x)

    def first_row(x):
        return x[(0,) * (x.ndim - 1)]

    x = eighths(shape)
    index = np.random.default_rng(1).integers(0, 3, shape)
    hits, chosen = index[..., None, :] == np.arange(3)[:, None], first_row(x) > 9
    sums = [(hits * values[..., None, :]).sum(-1, float) for values in (x == x, x > 0, x)]
    largest = np.where(hits, x[..., None, :], -np.inf).max(-1)
    expected = sums, largest, first_row(x)[chosen], x[..., chosen]
    assert_same(fused(backend, work, x, index), expected)


def test_more_rows_than_the_threads_can_take_at_their_least(backend):
    rows = (1 << 24) + 1029

    def work(ops, one):
        odd = (ops.arange(rows) + one & 1) == 0
        return ops.count(odd), ops.compress(ops.arange(rows) >= rows - 2, ops.arange(rows))

    assert_same(fused(backend, work, np.array(1)), (np.int64(rows // 2), rows - np.array([2, 1])))


@pytest.mark.core
@pytest.mark.parametrize("distinct", [3, 10**6])
@pytest.mark.parametrize("count", [1, 100, 4097, 9000])
def test_searches(backend, count, distinct):
    rng = np.random.default_rng(0)
    keys, needles = (np.sort(rng.integers(-1, distinct, size)) for size in (5000, count))

    def work(ops, keys, needles):
        return ops.locate(keys, needles), ops.runs(keys, 7, 4000).ties()

    expected = [
        keys.searchsorted(x, side) for x in (needles, keys[7:4000]) for side in ("left", "right")
    ]
    assert_same(fused(backend, work, keys, needles), expected)


VIEWS = {
    "slices": lambda xp, x: x[1:, ::-2, None, 3:-1:3],
    "integers": lambda xp, x: x[-1, ..., 2],
    "reshape": lambda xp, x: xp.reshape(xp.matrix_transpose(x), (10, -1, 1, 3)),
    "moveaxis": lambda xp, x: xp.moveaxis(x, 0, -1),
    "flip": lambda xp, x: xp.flip(x, axis=1),
    "broadcast": lambda xp, x: xp.broadcast_to(x[:, :1], (2, 3, 4, 40)),
    "concat": lambda xp, x: xp.concat([x[:, :1] > 0, x[:, :0], x, -x[:, 2:]], axis=1),
    "stack": lambda xp, x: xp.stack([x[0], x[1] * 2], axis=-1),
    "long stack": lambda xp, x: xp.stack([x[0, 0, place] for place in range(40)]),
    "take": lambda xp, x: xp.take(x, xp.astype(xp.abs(x[0, 0]), xp.int64) % 5, axis=1),
    "long chain": lambda xp, x: sum(x * float(times) for times in range(300)),
}


@pytest.mark.core
@pytest.mark.parametrize("name", VIEWS)
def test_views_of_what_is_not_yet_computed(backend, name):
    x = eighths((3, 5, 40))
    assert_same(
        fused(backend, lambda ops, x: VIEWS[name](ops.xp, x + 1), x), VIEWS[name](np, x + 1)
    )


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "int64", "uint64", "float32"])
@pytest.mark.parametrize("other", ["int8", "int64", "float64", 3, 0.5], ids=str)
def test_operators_promote_and_wrap_as_in_numpy(backend, dtype, other):
    pool = np.array([0, 1, -1, 127, -128, 2**31 - 1, 2**63 - 1, -(2**63)])
    a, b = pool.astype(dtype)[:, None], pool.astype(other) if isinstance(other, str) else other
    names = "add sub mul truediv lt eq ge"

    def results(a, b):
        return [getattr(operator, name)(a, b) for name in names.split()]

    with np.errstate(all="ignore"):
        expected = results(a, b)
    work = lambda ops, a: results(a, ops.asarray(b) if isinstance(other, str) else b)  # noqa: E731
    assert_same(fused(backend, work, a), expected)


@pytest.mark.core
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_narrow_floats_are_widened_exactly_denormals_too(backend, dtype):
    import ml_dtypes

    bits = np.arange(1 << 16, dtype=np.uint32 if dtype == "float32" else np.uint16)
    x = bits.view(getattr(ml_dtypes, dtype, dtype))
    with np.errstate(invalid="ignore"):
        expected = x.astype(float)
    assert_same(fused(backend, lambda ops, x: ops.widen(x), x), expected)


@pytest.mark.core
def test_an_index_out_of_range_stays_in_bounds(backend):
    x, index = np.arange(4.0), np.array([-(2**63), -1, 4, 2**63 - 1])
    found = fused(backend, lambda ops, x, i: (ops.take(x, i), ops.scatter_add(i, x, 2)), x, index)
    assert_same(found, (x[[0, 0, 3, 3]], np.array([1.0, 5.0])))


@pytest.mark.core
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_memory_that_is_not_aligned_gives_the_same_bits(backend, dtype):
    values = (np.random.default_rng(0).standard_normal(3001) * 30).astype(dtype)

    def results(start):
        shifted = backend.array(np.concat([values[:start], values]))[start:]
        work = lambda ops: (ops.sum(ops.widen(shifted) / 3), ops.widen(shifted))  # noqa: E731
        return [x.get() for x in backend_for(shifted).runner.run(work)]

    assert_same(results(0)[1:], values.astype(float))
    for start in (1, 3, 4):
        assert_same(results(start), results(0))


@pytest.mark.core
def test_indices_of_64_bits_give_the_same(backend, monkeypatch):
    def work(ops, x, index):
        keys = ops.sort(ops.keys(x))
        sums = ops.running_sum(x), ops.scatter_add(index, None, 3), ops.argmin(x)
        return sums, ops.compress(x > 0, x), ops.locate(keys, keys), ops.take(x, index)

    arrays = eighths(5000), np.arange(5000) % 3
    expected = fused(backend, work, *arrays)
    monkeypatch.setattr("xpmetrics._backend.cupy.fusion.kernel._MOST_FOR_32_BITS", 0)
    assert_same(fused(backend, work, *arrays), expected)


def test_places_past_32_bits_are_reached(backend):
    def work(ops, one):
        return ops.take(ops.arange(1 << 40)[::3] + one, ops.arange(3) << 35)

    assert_same(fused(backend, work, np.array(1)), (np.arange(3) << 35) * 3 + 1)


@pytest.mark.core
@pytest.mark.parametrize("size", [1, 4096, 4097])
def test_histograms_of_any_size_and_more_than_a_block_has_room_for(backend, size):
    index = np.random.default_rng(0).integers(0, size, 9000)

    def work(ops, index):
        return [ops.scatter_add(index, index >= least, size) for least in range(5)]

    expected = [np.bincount(index, index >= least, size) for least in range(5)]
    assert_same(fused(backend, work, index), expected)


@pytest.mark.core
@pytest.mark.parametrize("shape", [(1,), (7,), (70_001,), (3, 2100), (1100, 5)], ids=str)
@pytest.mark.parametrize("kind", ["any", "least", "near 1", "1"])
def test_one_logarithm_of_a_product_keeps_all_the_digits(backend, shape, kind):
    uniform = np.random.default_rng(0).random(shape)
    x = {
        "any": 2.0 ** (-52 * uniform),
        "least": np.full(shape, 2.0**-52),
        "near 1": 1 - uniform * 1e-13,
        "1": np.ones(shape),
    }[kind]
    (found,) = fused(backend, lambda ops, x: ops.sum_of_logs(x), x)
    np.testing.assert_allclose(found, np.log(x).sum(-1), rtol=1e-14)


@pytest.mark.core
@pytest.mark.parametrize("shape", [(40, 3), (5, 700), (6, 5003)], ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float64", 1e-13)])
def test_a_softmax_in_one_pass(backend, shape, dtype, tolerance):
    rng = np.random.default_rng(0)
    logits = rng.standard_normal(shape) * 4 + rng.choice([0, -500, 500, 30, -35], (shape[0], 1))
    logits[0] = np.linspace(-300, 300, shape[1])  # the shift moves at every step
    logits[1, :-1], logits[2], logits[3, ::2] = -np.inf, -np.inf, np.inf
    logits, is_own = logits.astype(dtype), np.arange(shape[1]) == 1
    with np.errstate(all="ignore"):
        expected = HOST.softmax_rivals(logits.astype(float), is_own)
    found = fused(backend, lambda ops, *arrays: ops.softmax_rivals(*arrays), logits, is_own)
    np.testing.assert_array_equal(found[0], expected[0])
    np.testing.assert_allclose(found[1], expected[1], rtol=tolerance)


@pytest.mark.core
def test_division_by_a_shared_number_rounds_as_a_plain_one(backend):
    rng = np.random.default_rng(0)
    odd = [0, -0.0, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 1e308, 2 - 2.0**-52, 49, 2.0**399]
    scattered = rng.standard_normal(400) * 2.0 ** rng.integers(-600, 600, 400)
    values = np.concat([odd, scattered, rng.integers(1, 10**9, 400), 1 + rng.random(400)])
    (found,) = fused(
        backend,
        lambda ops, x: ops.divide(ops.xp.broadcast_to(x, (x.size, x.size)), x[:, None]),
        values,
    )
    with np.errstate(all="ignore"):
        assert_same([found], values / values[:, None])
