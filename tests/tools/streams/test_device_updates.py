"""An update on a device does not wait for it, as seen on array-api-strict's second device."""

from contextlib import contextmanager

import numpy as np
import pytest

import xpmetrics as xm
from tests.examples import EXAMPLES
from tests.tools.streams.rows import assert_same, cut, fed, in_one_call, metric_of, rows_of
from xpmetrics._backend import Backend

pytestmark = pytest.mark.only("strict")
GOOD = {"y_true": [0, 1, 0, 1], "y_pred": [0.125, 0.25, 0.5, 0.75]}


@contextmanager
def no_waiting(backend):
    def fail(*_):
        pytest.fail("the host waited for the device")

    with pytest.MonkeyPatch.context() as patch:
        for conversion in ("__bool__", "__int__", "__float__", "__index__"):
            patch.setattr(type(backend.array([0])), conversion, fail)
        patch.setattr(Backend, "to_host", fail)
        yield


def test_a_wait_is_noticed(backend):
    with pytest.raises(pytest.fail.Exception, match="waited"), no_waiting(backend):
        float(backend.array(1.0))


@pytest.mark.parametrize("example", [x for x in EXAMPLES.values() if not x.is_text], ids=str)
def test_updates_and_merges_do_not_wait(backend, example):
    weight = np.arange(48) % 3 / (1 if example.needs_whole_weights else 2)
    rows = rows_of(example) | {"sample_weight": weight, "where": np.arange(48) > 1}
    start = xm.Accumulator(metric_of(example))
    with no_waiting(backend):
        first, second = (fed(start, [batch], backend.array) for batch in cut(rows, 20))
        merged = first.merge(second)
    assert_same(backend.to_numpy(merged.compute()), in_one_call(metric_of(example), rows))


@pytest.mark.parametrize("bins", [64, [0.0, 1.0]], ids=["count", "edges"])
def test_binned_updates_and_merges_do_not_wait(backend, bins):
    batches = cut(rows_of(EXAMPLES["roc_auc_score"]), 2, 20)
    start = xm.Accumulator(["roc_auc_score", "equal_error_rate"], bins=bins)
    with no_waiting(backend):
        merged = fed(start, batches[:2], backend.array).merge(
            fed(start, batches[2:], backend.array)
        )
    assert_same(backend.to_numpy(merged.compute()), fed(start, batches).compute())


@pytest.mark.parametrize(
    ("name", "bins"), [("log_loss", None), ("roc_auc_score", None), ("roc_auc_score", 64)]
)
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"y_pred": [0.5, np.nan, 0.5, 0.5]}, "(?i)nan"),
        ({"y_true": [0, 1, 7, 1]}, "y_true"),
        ({"sample_weight": [1.0, -1.0, 1.0, 1.0]}, "sample_weight"),
    ],
    ids=["nan", "label", "weight"],
)
def test_bad_values_are_remembered_and_raised_by_compute(backend, name, bins, fault, message):
    with no_waiting(backend):
        good = fed(xm.Accumulator(name, bins=bins), [GOOD], backend.array)
        spoilt = good.merge(fed(good, [GOOD | fault, GOOD], backend.array))
    for finish in [spoilt.compute, spoilt.bounds] if bins else [spoilt.compute]:
        with pytest.raises(ValueError, match=message):
            finish()
    assert_same(backend.to_numpy(good.compute()), in_one_call(name, GOOD))
