"""CuPy compiles kernels to take a float32 denormal for 0, and yet the results are NumPy's."""

import operator

import numpy as np
import pytest

import xpmetrics as xm
from xpmetrics._backend import backend_for

pytestmark = [pytest.mark.only("cupy"), pytest.mark.never("portable")]

RNG = np.random.default_rng(0)
Y = np.arange(40) % 3 == 0
TINY, OTHER = np.float32(RNG.integers(1, 60, (2, 40)) * 2.0**-133)  # bfloat16 has these too


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_values_scores_and_weights(backend, dtype):
    import ml_dtypes

    tiny, other = (x.astype(getattr(ml_dtypes, dtype, dtype)) for x in (TINY, OTHER))
    for metric, truth, pred, keywords in [
        (xm.r2_score, other, tiny, {}),
        (xm.max_error, other, tiny, {}),
        (xm.roc_curve, Y, tiny, {}),
        (xm.error_rates, Y, tiny, {"threshold": 30 * 2.0**-133}),
        (xm.roc_auc_score, Y, tiny, {"sample_weight": other}),
    ]:
        found = backend.call(metric, truth, pred, **keywords)
        expected = metric(truth, pred, **keywords)
        for pair in zip(
            *(x if isinstance(x, tuple) else [x] for x in (found, expected)), strict=True
        ):
            np.testing.assert_allclose(*pair, rtol=1e-12)


def test_a_negative_weight_or_probability_is_refused(backend):
    negative = np.float32(np.where(np.arange(40) == 7, -1e-40, 0.5))
    with pytest.raises(ValueError, match="sample_weight"):
        backend.call(xm.accuracy_score, Y, Y, sample_weight=negative)
    with pytest.raises(ValueError, match="probabilit"):
        backend.call(xm.log_loss, Y, negative)


def test_comparable_floats_tell_a_denormal_from_zero(backend):
    x = backend.array(-TINY)
    assert backend_for(x).runner.run(lambda ops, x: ops.comparable(ops.asarray(x)) < 0, [x]).all()


@pytest.mark.never("unfused")
def test_generated_kernels_compute_in_float32_as_numpy_does(backend):
    names = ["eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "mul", "truediv"]

    def results(xp, a, b):
        found = [getattr(operator, name)(a, b) for name in names]
        casts = xp.astype(a, np.bool_), xp.astype(xp.astype(a, np.float64), np.float32)
        return [*found, *casts, -a, abs(a), xp.minimum(a, b), xp.maximum(a, b)]

    def work(ops, a, b):
        return results(ops.xp, ops.asarray(a), ops.asarray(b))

    pool = np.float32([np.nan, -np.inf, -3e-40, 0, 1e-45, 3e-40, 2])
    pair = np.repeat(pool, len(pool)), np.tile(pool, len(pool))
    arrays = list(map(backend.array, pair))
    with np.errstate(all="ignore"):
        expected = results(np, *pair)
    for found, right in zip(backend_for(*arrays).runner.run(work, arrays), expected, strict=True):
        np.testing.assert_array_equal(found.get(), right)
