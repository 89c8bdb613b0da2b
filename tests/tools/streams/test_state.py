"""What an accumulator holds: its size, its precision and its immutability."""

import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import xpmetrics as xm
from tests.tools.streams.rows import assert_same, cut, fed, in_one_call, scored_trials

eagerly = pytest.mark.never("jit", "device")


def doubled(accumulator, times):
    for _ in range(times):
        accumulator = accumulator.merge(accumulator)
    return accumulator


@eagerly
def test_accuracy_is_not_the_mean_of_batch_means(backend):
    batches = [{"y_true": [1, 1, 1], "y_pred": [1, 1, 1]}, {"y_true": [1], "y_pred": [0]}]
    accumulator = fed(xm.Accumulator("accuracy_score"), batches, backend.array)
    assert backend.to_numpy(accumulator.compute()) == 0.75


@eagerly
def test_counts_stay_exact_past_two_to_the_32(backend):
    batch = {"y_true": [0, 1, 1], "y_pred": [0, 1, 0]}
    once = fed(xm.Accumulator("confusion_matrix", num_classes=2), [batch], backend.array)
    matrix = backend.to_numpy(fed(doubled(once, 33), [batch], backend.array).compute())
    assert matrix.dtype.kind == "i"
    assert matrix.tolist() == [[2**33 + 1, 0], [2**33 + 1, 2**33 + 1]]


@eagerly
def test_binned_counts_take_single_rows_past_two_to_the_32(backend):
    start = xm.Accumulator("equal_error_rate", bins=[0.5])
    separated = fed(start, [{"y_true": [0, 1], "y_pred": [0.0, 1.0]}], backend.array)
    swapped = fed(start, [{"y_true": [1, 0], "y_pred": [0.0, 1.0]}], backend.array)
    rate = backend.to_numpy(doubled(separated, 33).merge(swapped).compute()).value
    np.testing.assert_allclose(rate, 1 / (2**33 + 1), rtol=backend.rtol)


def test_terms_below_the_rounding_of_the_sum_are_not_lost():
    accumulator = xm.Accumulator("mean_absolute_error").update([0.0], [2.0**53])
    for _ in range(255):
        accumulator = accumulator.update([0.0], [1.0])
    assert abs(Fraction(accumulator.compute()) - Fraction(2**53 + 255, 256)) <= Fraction(1, 128)


@pytest.mark.parametrize("name", ["r2_score", "explained_variance_score"])
def test_variances_merge_far_from_zero(name):
    rng = np.random.default_rng(0)
    truth = (1000 + rng.normal(size=200) / 10).astype(np.float32)
    rows = {"y_true": truth, "y_pred": truth + rng.normal(size=200).astype(np.float32) / 20}
    result = fed(xm.Accumulator(name), cut(rows, *range(1, 200))).compute()
    assert_same(result, in_one_call(name, rows), rtol=1e-6)


@pytest.mark.parametrize(
    ("metrics", "keywords"),
    [
        (["mean_squared_error", "r2_score", "max_error"], {}),
        (["cllr", "hinge_loss"], {}),
        (["roc_auc_score", "equal_error_rate"], {"bins": 2048}),
    ],
)
def test_sums_and_bins_do_not_grow(metrics, keywords):
    first, *others = cut(scored_trials(20_000), 100, 5000, 10_000)
    small = fed(xm.Accumulator(metrics, **keywords), [first])
    # Pickle's own bookkeeping varies a little. Each row would add at least 4 bytes.
    assert len(pickle.dumps(fed(small, others))) < len(pickle.dumps(small)) + 1000


def test_macro_f1_holds_memory_linear_in_the_classes():
    classes, labels = 50_000, np.arange(50_000)
    accumulator = xm.Accumulator("f1_score", average="macro", num_classes=classes)
    accumulator = accumulator.update(labels, labels)
    assert accumulator.compute() == 1
    assert len(pickle.dumps(accumulator)) < 100 * classes


@pytest.mark.parametrize("batch_size", [500, 100_000])
@pytest.mark.parametrize(
    "metrics",
    [
        "roc_auc_score",
        ["roc_auc_score", "average_precision_score", "equal_error_rate", "roc_curve", "min_cllr"],
        "median_absolute_error",
    ],
    ids=["auc", "five", "median"],
)
def test_an_exact_stream_holds_at_most_8_bytes_a_float32_row(metrics, batch_size):
    size = 200 * batch_size if batch_size < 1000 else 4 * batch_size
    rows = scored_trials(size)
    if metrics == "median_absolute_error":
        rows["y_true"] = rows["y_true"].astype(np.float32)
    batches = cut(rows, *range(batch_size, size, batch_size))
    accumulator = fed(xm.Accumulator(metrics), batches)
    sent = pickle.dumps(accumulator)
    tracemalloc.start()
    try:
        received = pickle.loads(sent)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    fixed_part = 32_000
    assert 4 * size <= held <= 8 * size + fixed_part
    assert_same(received.compute(), in_one_call(metrics, rows), rtol=1e-6)


def test_an_update_does_not_copy_the_rows_so_far():
    earlier, last = cut(scored_trials(1_000_100), 1_000_000)
    accumulator = fed(xm.Accumulator("roc_auc_score"), [earlier])
    tracemalloc.start()
    try:
        fed(accumulator, [last] * 3)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < earlier["y_pred"].nbytes / 10


@pytest.mark.parametrize(
    ("name", "bins"), [("cllr", None), ("roc_auc_score", None), ("roc_auc_score", 64)]
)
def test_update_merge_and_compute_leave_the_old_accumulator_as_it_was(name, bins):
    first, second = cut(scored_trials(100), 50)
    old = fed(xm.Accumulator(name, bins=bins), [first])
    before = old.compute()
    assert fed(old, [second]).compute() != before
    assert old.merge(fed(xm.Accumulator(name, bins=bins), [second])).compute() != before
    assert old.compute() == before


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        (np.float32(1), np.float64(1 + 1e-15)),
        (np.float16(1), np.float32(1.0001)),
        (np.int64(2**60), np.int64(2**60 + 1)),
        (np.uint64(2**63), np.uint64(2**63 + 1)),
        (np.int8(-1), np.uint64(2**63)),
        (np.int32(2**24), np.float64(2**24 + 0.5)),
        (np.False_, np.float32(0.5)),
    ],
    ids=lambda score: score.dtype.name,
)
def test_scores_of_different_batches_keep_their_order(negative, positive):
    accumulator = xm.Accumulator("roc_auc_score").update([0], negative[None])
    assert accumulator.update([1], positive[None]).compute() == 1


def test_scores_in_separate_batches_tie_across_signed_zeros():
    assert xm.Accumulator("roc_auc_score").update([0], [-0.0]).update([1], [0.0]).compute() == 0.5
