"""Binned rank metrics: their values, their independence of order, and their bounds."""

from functools import partial, reduce

import numpy as np
import pandas as pd
import pytest

import xpmetrics as xm
from tests.examples import ALL_EXAMPLES
from tests.reference_scores import SCORE_SETS, trials
from tests.tools.streams.rows import (
    assert_same,
    cut,
    fed,
    in_one_call,
    metric_of,
    pick,
    rows_of,
    scored_trials,
)

BOUNDED = {
    "auc": xm.roc_auc_score,
    "ap": xm.average_precision_score,
    "eer": xm.equal_error_rate,
    "min_dcf": partial(xm.min_dcf, p_target=0.2, c_miss=2),
    "tpr": partial(xm.tpr_at_fpr, max_fpr=[0.0, 0.01, 0.25, 1.0]),
}


def sigmoid(scores):
    return np.exp(-np.logaddexp(0, -scores))


def sprinkled(rng, scores, values):
    scores[rng.choice(scores.size, len(values), replace=False)] = values
    return scores


def largest(scores):
    return np.finfo(scores.dtype).max


SHAPES = {
    "normal": lambda rng, s: s,
    "growing": lambda rng, s: s * np.geomspace(1e-6, 1e6, s.size),
    "drifting": lambda rng, s: s - np.linspace(0, 300, s.size),
    "offset": lambda rng, s: s + 1e6,
    "tiny": lambda rng, s: s * np.finfo(s.dtype).smallest_normal * 64,
    "outliers": lambda rng, s: sprinkled(rng, s, [1e30, -1e12]),
    "extremes": lambda rng, s: sprinkled(rng, s, [largest(s), -largest(s)]),
    "infinite": lambda rng, s: sprinkled(rng, s, [np.inf, -np.inf] * 3),
    "only_infinite": lambda rng, s: np.where(s > 0.5, np.inf, -np.inf),
    "ties": lambda rng, s: np.round(s * 2) / 2,
    "constant": lambda rng, s: np.full_like(s, 0.3),
    "neighbours": lambda rng, s: 1 + np.round(s) * np.finfo(s.dtype).eps,
    "saturated": lambda rng, s: sigmoid(8 * s + 10),
    "reversed": lambda rng, s: -3 * s,
}


def hard_trials(shape, size, seed, dtype, weighted):
    rng, rows = np.random.default_rng([seed, 1]), scored_trials(size, seed, dtype)
    rows["y_pred"] = SHAPES[shape](rng, rows["y_pred"]).astype(dtype)
    rows["y_true"][:2] = 0, 1
    if weighted:
        rows["sample_weight"] = rng.lognormal(0, 2, size) * (rng.random(size) > 0.1)
        rows["where"] = rng.random(size) > 0.1
        rows["sample_weight"][:2] = rows["where"][:2] = 1
    return rows


def assert_within(bounds, results):
    for name, result in results.items():
        (low, high), value = bounds[name], getattr(result, "value", result)
        assert np.shape(low) == np.shape(high) == np.shape(value)
        assert np.all((low >= 0) & (low <= value) & (value <= high)), (name, low, value, high)


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_bounds_hold_the_exact_values(shape, dtype, weighted):
    for seed, bins in enumerate([2, 7, 100, 2048, [-1, 0, 0.5, 1, 1e6]]):
        rng = np.random.default_rng([seed, list(SHAPES).index(shape)])
        size = rng.choice([12, 60, 900])
        rows = hard_trials(shape, size, rng.integers(10**6), dtype, weighted)
        batches, start = cut(rows, *np.sort(rng.integers(size, size=3))), binned(bins)
        accumulator = fed(start, batches[:3]).merge(fed(start, batches[3:]))
        assert_within(accumulator.bounds(), in_one_call(BOUNDED, rows))


def binned(bins):
    return xm.Accumulator(BOUNDED, bins=bins)


@pytest.mark.parametrize(
    ("shape", "dtype", "weighted"),
    [
        ("growing", np.float32, False),
        ("outliers", np.float64, False),
        ("infinite", np.float32, True),
        ("ties", np.float32, False),
        ("saturated", np.float32, False),
        ("saturated", np.float64, True),
    ],
)
def test_long_and_short_batches_fill_the_same_bins(shape, dtype, weighted):
    rows = hard_trials(shape, 200_000, 0, dtype, weighted)
    mixed = fed(binned(4096), cut(rows, 65_535, 65_535 + 65_537))
    short = fed(binned(4096), cut(rows, *range(40_000, 200_000, 40_000)))
    assert_within(mixed.bounds(), in_one_call(BOUNDED, rows))
    results = [mixed.compute(), short.compute()]
    if weighted:
        # Rounding of the weights decides between two thresholds that have the same rates.
        for result in results:
            thresholds = result["tpr"].threshold
            rates = [in_one_call("error_rates", rows, threshold=x) for x in thresholds]
            result["tpr"] = (result["tpr"].value, rates)
    assert_same(*results)


@pytest.mark.parametrize("bins", [50, 2048])
@pytest.mark.parametrize("shape", SHAPES)
def test_neither_the_split_nor_the_order_matters(shape, bins):
    rows = hard_trials(shape, 300, 3, np.float64, weighted=False)
    whole = fed(binned(bins), [rows])
    by_size = cut(pick(rows, np.argsort(np.abs(rows["y_pred"]))), 1, 30, 299)
    merged = reduce(xm.Accumulator.merge, [fed(binned(bins), [x]) for x in reversed(by_size)])
    for accumulator in (fed(binned(bins), by_size), merged):
        assert_same(accumulator.compute(), whole.compute(), rtol=0)
    assert_same(merged.bounds(), whole.bounds(), rtol=0)


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_with_edges_a_bin_counts_as_a_tie(weighted):
    edges, rows = np.array([-1, 0, 0.5, 1, 2]), hard_trials("ties", 400, 0, np.float64, weighted)
    result = fed(binned(edges), cut(rows, 100)).compute()
    expected = in_one_call(BOUNDED, rows | {"y_pred": np.digitize(rows["y_pred"], edges)})
    for name, value in expected.items():
        assert_same(getattr(result[name], "value", result[name]), getattr(value, "value", value))


def test_the_threshold_of_a_binned_point_gives_its_rates():
    rows = scored_trials(2000)
    point = fed(binned(256), cut(rows, 500)).compute()["eer"]
    rates = in_one_call("error_rates", rows, threshold=point.threshold)
    assert_same(point.value, (rates.fpr + rates.fnr) / 2)


def test_bounds_close_in_when_each_score_has_its_own_bin():
    rows = scored_trials(40)
    scores = np.sort(rows["y_pred"])
    accumulator = fed(binned((scores[1:] + scores[:-1]) / 2), cut(rows, 15))
    exact = in_one_call("roc_auc_score", rows)
    np.testing.assert_allclose(accumulator.bounds()["auc"], [exact, exact], rtol=1e-9)


@pytest.mark.parametrize(
    "example",
    [x for x in ALL_EXAMPLES if xm.metric_info(x.name).prediction in ("score", "llr")],
    ids=str,
)
def test_every_metric_of_scores_is_bounded_or_refuses_bins(example):
    for seed, bins in enumerate([3, 9]):
        rows, metrics = rows_of(example, seed), {"metric": metric_of(example)}
        try:
            accumulator = fed(xm.Accumulator(metrics, bins=bins), cut(rows, 20))
        except ValueError as error:
            refusal = str(error)
        else:
            assert_within(accumulator.bounds(), in_one_call(metrics, rows))
            continue
        assert "bins" in refusal
        assert example.name in refusal


def test_bounds_hold_for_each_model_of_a_batch():
    rows = scored_trials(500)
    truth, models = rows["y_true"], rows["y_pred"] * np.array([[1], [-1e-3], [1e4]])
    accumulator = xm.Accumulator(BOUNDED, bins=2048, axis=1)
    for part in (slice(100), slice(100, None)):
        accumulator = accumulator.update(truth[part], models[:, part])
    assert_within(accumulator.bounds(), xm.evaluate(BOUNDED, truth, models, axis=1))


def test_sums_beside_binned_metrics_stay_exact():
    rows = scored_trials(500, dtype=np.float64)
    accumulator = fed(xm.Accumulator(["roc_auc_score", "cllr"], bins=8), cut(rows, 100))
    exact = in_one_call("cllr", rows)
    assert_same(accumulator.compute()["cllr"], exact)
    np.testing.assert_allclose(accumulator.bounds()["cllr"], [exact, exact], rtol=1e-12)


@pytest.mark.never("jit", "device")
@pytest.mark.parametrize("shape", ["growing", "infinite", "ties"])
def test_every_backend_fills_the_same_bins(backend, shape):
    rows = hard_trials(shape, 200, 0, np.float32, weighted=False)
    accumulator = fed(binned(2048), cut(rows, 50), backend.array)
    expected = fed(binned(2048), [rows]).compute()
    assert_same(backend.to_numpy(accumulator.compute()), expected, backend.rtol)
    assert_within(backend.to_numpy(accumulator.bounds()), in_one_call(BOUNDED, rows))


def assert_narrow_auc_bounds(truth, scores):
    rows = {"y_true": truth, "y_pred": scores}
    accumulator = fed(xm.Accumulator("roc_auc_score", bins=65_536), cut(rows, 1000, 10_000))
    low, high = accumulator.bounds()
    assert low <= xm.roc_auc_score(truth, scores) <= high
    assert high - low < 0.01


FORMS = {
    "as_stored": lambda scores: scores,
    "sigmoid": lambda scores: sigmoid(scores / 1.0),
    "sigmoid_float32": lambda scores: sigmoid(scores / 1.0).astype(np.float32),
    "with_an_outlier": lambda scores: np.concat([[1e12], scores[1:]]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", SCORE_SETS)
def test_auc_bounds_are_narrow_on_real_scores(reference_data, name, form):
    truth, scores = trials(reference_data / name)
    assert_narrow_auc_bounds(truth, FORMS[form](scores))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("column", ["asv_score", "cm_score"])
def test_auc_bounds_are_narrow_on_both_systems_of_a_tandem(reference_data, column, form):
    table = pd.read_csv(next((reference_data / "sasv2022-dev").glob("*.csv*")))
    scores = FORMS[form](table[column].to_numpy())
    assert_narrow_auc_bounds(table["sasv_label"].to_numpy() == 1, scores)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("margin", [8, 14, 30])
def test_auc_bounds_are_narrow_on_softmax_outputs_next_to_one(margin, dtype):
    rows = scored_trials(50_000, dtype=np.float64)
    probabilities = sigmoid(margin + 1.5 * rows["y_pred"]).astype(dtype)
    assert np.median(probabilities) > 0.999
    assert_narrow_auc_bounds(rows["y_true"], probabilities)
