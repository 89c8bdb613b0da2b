"""Our CuPy primitives, with NumPy standing in for CuPy.

Only CuPy joins integer sort keys with the class-by-class sweep, so no other backend tests that.
This checks our own logic, and nothing about CuPy.
"""

import numpy as np
import pytest

import xpmetrics as xm
from benchmarks.passes import calls
from benchmarks.stand_in import as_cupy
from tests.backends import Target
from tests.examples import ALL_EXAMPLES, SIZE


@pytest.mark.parametrize("example", [e for e in ALL_EXAMPLES if not e.is_text], ids=str)
@pytest.mark.parametrize("keywords", [(), ("where",), ("where", "sample_weight")], ids=len)
def test_every_metric_matches_numpy(example, keywords):
    extras = {"where": np.arange(SIZE) % 5 != 0, "sample_weight": np.arange(SIZE) % 4}
    given = {key: extras[key] for key in keywords} | example.per_row() | example.options
    expected = example.function(*example.inputs(), **given)
    with as_cupy():
        Target("numpy").assert_close(example.function(*example.inputs(), **given), expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64", "uint64"])
@pytest.mark.parametrize(
    "metric", [xm.roc_auc_score, xm.average_precision_score, xm.equal_error_rate, xm.roc_curve]
)
def test_scores_at_the_ends_of_their_type_are_told_from_padding(dtype, metric):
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


def test_maxima_keep_all_of_float64():
    rng = np.random.default_rng(0)
    truth, weight = rng.integers(2, size=2000), rng.random(2000)
    score, values = truth + rng.normal(size=2000), np.array([1 + 1e-12, -1e39, 0.1, -np.inf])
    expected = xm.min_cllr(truth, score, sample_weight=weight)
    with as_cupy():
        Target("numpy").assert_close(xm.min_cllr(truth, score, sample_weight=weight), expected)
        np.testing.assert_array_equal(xm.aggregate(values, [0, 1, 2, 3], "max").values, values)


@pytest.mark.parametrize(
    ("name", "waits", "sorts", "bytes_a_row"),
    [
        ("ROC AUC", 2, 2, 250),
        ("EER", 2, 2, 80),
        ("minDCF", 2, 2, 300),
        ("Weighted ROC AUC", 2, 1, 480),
        ("ROC AUC of 1,024 models", 2, 1, 450),
        ("ROC curve", 5, 1, 720),
        ("Accuracy", 1, 0, 40),
        ("Binary F1", 2, 0, 20),
        ("MSE", 1, 0, 90),
    ],
)
def test_traffic_stays_within_its_budget(name, waits, sorts, bytes_a_row):
    rows = 1 << 16
    call = calls(rows)[name]
    with as_cupy() as tally:
        call()
    assert (tally["waits"], tally["sorts"]) == (waits, sorts)
    assert bytes_a_row / 2 < tally["bytes"] / rows <= bytes_a_row
