"""Kendall's tau and Harrell's C, against SciPy and against every pair."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import xpmetrics as xm
from xpmetrics._backend import HOST
from xpmetrics._backend.numpy import PortableNumPy


def sample(seed, size, levels):
    rng = np.random.default_rng(seed)
    time = rng.integers(levels, size=size)
    risk = rng.integers(levels, size=size) - time // 2
    return time.astype("f"), risk.astype("f"), rng.random(size) < 0.6, rng.integers(0, 8, size) / 4


def by_pairs(time, risk, event, weight):
    both = weight[:, None] * weight
    x, y = np.sign(time[:, None] - time), np.sign(risk[:, None] - risk)
    tau = (both * x * y).sum() / np.sqrt((both * x * x).sum() * (both * y * y).sum())
    counts = both * (event[:, None] & ((x < 0) | ((x == 0) & ~event)))
    return tau, (counts * (y + 1) / 2).sum() / counts.sum()


@pytest.mark.parametrize("levels", [3, 12, 10**6])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_every_pair_with_ties_and_censoring(backend, levels, is_weighted):
    time, risk, event, weight = sample(levels, 45, levels)
    keywords = {"sample_weight": weight} if is_weighted else {}
    weight = weight if is_weighted else np.ones(45)
    tau, index = by_pairs(time, risk, event, weight)
    backend.assert_close(backend.call(xm.kendall_tau, time, risk, **keywords), tau)
    backend.assert_close(
        backend.call(xm.concordance_index, time, risk, event=event, **keywords), index
    )
    uncensored = by_pairs(time, risk, event | True, weight)[1]
    backend.assert_close(backend.call(xm.concordance_index, time, risk, **keywords), uncensored)


@pytest.mark.parametrize("levels", [(5, 5), (40, 300), (5, 10**9), (3000, 3000), (10**12, 10**12)])
def test_long_input_agrees_with_scipy_and_with_a_mask(levels):
    rng = np.random.default_rng(0)
    x, y = (rng.integers(each, size=150_001) for each in levels)
    y = y + x * levels[1] // levels[0]
    assert xm.kendall_tau(x, y) == pytest.approx(stats.kendalltau(x, y).statistic, rel=1e-12)
    event, weight = rng.random(x.size) < 0.5, rng.random(x.size)
    index = partial(xm.concordance_index, x, y, event=event, sample_weight=weight)
    assert index() == pytest.approx(index(where=weight > 0), rel=1e-11)


@pytest.mark.parametrize("levels", [1, 2, 37, 256, 257, 10**12])
@pytest.mark.parametrize("size", [1, 2, 15, 16, 17, 1000])
def test_the_tuned_count_of_inversions_is_that_of_every_pair(size, levels):
    values = np.random.default_rng(size).integers(levels, size=size)
    wanted = np.triu(values[:, None] > values).sum()
    for ops in (HOST, PortableNumPy()):
        assert ops.tied_inversions(ops.ranks_among_distinct(values)[0]) == wanted


@pytest.mark.parametrize("distinct", [2, 300, 65_536, 65_537, 300_001])
def test_the_inversions_of_long_falling_ranks_are_all_the_untied_pairs(distinct):
    ranks = np.sort(np.arange(300_001) % distinct)[::-1]
    alike = np.bincount(ranks)
    assert HOST.tied_inversions(ranks) == alike @ (ranks.size - alike) // 2


@pytest.mark.parametrize("levels", [3, 5000, 10**9])
@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64", "longdouble"])
def test_the_ranks_are_the_places_among_the_distinct_keys(dtype, levels):
    rng = np.random.default_rng(0)
    keys = (rng.integers(levels, size=150_001) - levels // 2).astype(dtype)
    keys[::3] = 0  # so that a glance finds few distinct keys, even where there are many
    if keys.dtype.kind == "f":
        keys[:3000] = rng.choice([-0.0, np.inf, -np.inf], 3000)
    distinct, wanted = np.unique(keys[::-1], return_inverse=True)
    for ops in (HOST, PortableNumPy()):
        ranks, count = ops.ranks_among_distinct(keys[::-1])
        np.testing.assert_array_equal(ranks, wanted)
        assert count == distinct.size


@pytest.mark.parametrize("times", [10**9, 1e200, 1e-200])
def test_counts_do_not_overflow(times):
    time, risk, event, _ = sample(0, 45, 12)
    heavy = np.full(45, times)
    found = xm.kendall_tau(time, risk, sample_weight=heavy)
    index = xm.concordance_index(time, risk, event=event, sample_weight=heavy)
    assert (found, index) == pytest.approx(by_pairs(time, risk, event, np.ones(45)), rel=1e-12)


def test_a_stream_may_leave_the_events_out_of_some_batches():
    time, risk, event, _ = sample(0, 45, 12)
    event[:20] = True
    stream = xm.Accumulator("c_index").update(time[:20], risk[:20])
    stream = stream.update(time[20:], risk[20:], event=event[20:])
    assert stream.compute() == xm.concordance_index(time, risk, event=event)


def test_undefined_and_bad_input():
    with pytest.warns(xm.UndefinedMetricWarning, match="constant"):
        assert np.isnan(xm.kendall_tau([1, 1, 1], [1, 2, 3]))
    with pytest.warns(xm.UndefinedMetricWarning, match="no event"):
        assert np.isnan(xm.concordance_index([1, 2], [2, 1], event=[0, 1]))
    with pytest.raises(ValueError, match=r"event.*found 2"):
        xm.concordance_index([1, 2], [2, 1], event=[2, 1])
    huge = np.broadcast_to(np.int8(0), 3 * 10**9)
    with pytest.raises(ValueError, match="over the limit"):
        xm.kendall_tau(huge, huge)
