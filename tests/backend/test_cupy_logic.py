"""Our CuPy primitives, with NumPy standing in for CuPy.

Only CuPy joins integer sort keys with the class-by-class sweep, so no other backend tests that.
This checks our own logic, and nothing about CuPy.
"""

import importlib.util
import sys
from types import ModuleType
from unittest import mock

import array_api_compat.numpy
import numpy as np
import pytest

import xpmetrics as xm
from tests.backends import Target
from tests.examples import ALL_EXAMPLES, SIZE


def atomic_maximum(best, index, values):
    """CuPy 14 takes the atomic maximum of doubles in float32, and has none for int64."""
    assert best.dtype != np.int64
    np.maximum.at(best, index, values.astype(np.float32) if best.dtype == np.float64 else values)


@pytest.fixture(scope="module")
def as_cupy():
    """A context in which NumPy arrays take CuPy's route."""
    stand_in = ModuleType("cupy")
    stand_in.__getattr__, stand_in.asnumpy = lambda name: getattr(np, name), np.asarray
    stand_in.maximum = mock.Mock(side_effect=np.maximum, at=atomic_maximum)
    modules = {"cupy": stand_in, "array_api_compat.cupy": array_api_compat.numpy}
    spec = importlib.util.find_spec("xpmetrics._backend.cupy")
    module = importlib.util.module_from_spec(spec)
    with (
        mock.patch.dict(sys.modules, modules),
        mock.patch.object(array_api_compat, "cupy", array_api_compat.numpy, create=True),
    ):
        spec.loader.exec_module(module)
        ops = module.CuPy("cpu")
    ops.session = lambda: np.errstate(all="ignore")
    return lambda: mock.patch("xpmetrics._backend.dispatch.HOST", ops)


@pytest.mark.parametrize("example", [e for e in ALL_EXAMPLES if not e.is_text], ids=str)
@pytest.mark.parametrize("keywords", [(), ("where",), ("where", "sample_weight")], ids=len)
def test_every_metric_matches_numpy(as_cupy, example, keywords):
    extras = {"where": np.arange(SIZE) % 5 != 0, "sample_weight": np.arange(SIZE) % 4}
    given = {key: extras[key] for key in keywords} | example.per_row() | example.options
    expected = example.function(*example.inputs(), **given)
    with as_cupy():
        Target("numpy").assert_close(example.function(*example.inputs(), **given), expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64", "uint64"])
@pytest.mark.parametrize(
    "metric", [xm.roc_auc_score, xm.average_precision_score, xm.equal_error_rate, xm.roc_curve]
)
def test_scores_at_the_ends_of_their_type_are_told_from_padding(as_cupy, dtype, metric):
    if dtype[0] == "f":
        pool = [-np.inf, -1, -0.0, 0.0, np.finfo(dtype).smallest_subnormal, np.inf]
    else:
        pool = [np.iinfo(dtype).min, np.iinfo(dtype).min + 1, 5, np.iinfo(dtype).max]
    rng, truth = np.random.default_rng(0), np.arange(7) % 2
    for weight in [None, np.array([1, 2, 0, 0, 3, 1, 1])] * 10:
        score = rng.choice(np.array(pool, dtype), 7)
        expected = metric(truth, score, sample_weight=weight)
        with as_cupy():
            Target("numpy").assert_close(metric(truth, score, sample_weight=weight), expected)


def test_maxima_keep_all_of_float64(as_cupy):
    rng = np.random.default_rng(0)
    truth, weight = rng.integers(2, size=2000), rng.random(2000)
    score, values = truth + rng.normal(size=2000), np.array([1 + 1e-12, -1e39, 0.1, -np.inf])
    expected = xm.min_cllr(truth, score, sample_weight=weight)
    with as_cupy():
        Target("numpy").assert_close(xm.min_cllr(truth, score, sample_weight=weight), expected)
        np.testing.assert_array_equal(xm.aggregate(values, [0, 1, 2, 3], "max").values, values)
