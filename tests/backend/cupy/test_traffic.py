"""What a call asks of a GPU stays within its budget, as counted over the stand-in."""

from functools import cache, partial

import numpy as np
import pytest

import cuda_stand_in
import xpmetrics as xm
from benchmarks import passes
from tests.backend.test_waits import is_scalar
from tests.examples import ALL_EXAMPLES, extra_waits, has_hull
from xpmetrics._backend import map_leaves

pytestmark = [pytest.mark.only("cupy", "standin"), pytest.mark.never("twice")]
ROWS = 1 << 18
FEW_BYTES = 40  # the span of the labels, the sizes of the classes, and some flags
cases = cache(passes.cases)


@pytest.mark.core
@pytest.mark.never("unfused")
@pytest.mark.parametrize(
    ("name", "waits", "launches", "sorts", "bytes_a_row"),
    [
        ("ROC AUC", 3, 16, 1, 21),
        ("ROC AUC of float16", 3, 16, 1, 16),
        ("Average precision", 3, 16, 1, 21),
        ("minDCF", 3, 21, 1, 21),
        ("EER", 3, 23, 1, 17),
        ("Weighted ROC AUC", 3, 24, 1, 80),
        ("ROC AUC of a batch of short rows", 2, 14, 1, 75),
        ("Macro F1, int32 labels", 2, 12, 0, 16.1),
        ("Log loss", 2, 7, 0, 6.1),
        ("MSE", 1, 4, 0, 8.1),
        ("Log loss from logits, per logit", 1, 11, 0, 4.1),
    ],
)
def test_fused_traffic(backend, name, waits, launches, sorts, bytes_a_row):
    meter, _ = passes.counted(cases(ROWS)[name])
    assert (meter.waits, round(meter.sorted / ROWS, 1)) == (waits, sorts)
    assert meter.launches <= launches
    assert 0.8 * bytes_a_row < meter.bytes / ROWS <= bytes_a_row
    assert meter.fetched <= FEW_BYTES


@pytest.mark.core
@pytest.mark.never("unfused")
def test_the_memory_of_an_auc_and_the_passes_of_a_hull(backend):
    assert 4 < passes.counted(cases(ROWS)["ROC AUC"])[0].peak / ROWS <= 8.1
    assert 5 < passes.counted(cases(ROWS)["min Cllr"])[0].passes <= 30


@pytest.mark.core
@pytest.mark.never("unfused")
def test_counts_make_few_atomics_in_global_memory(backend):
    assert 0 < passes.counted(cases(ROWS)["Macro F1, int32 labels"])[0].global_atomics < ROWS / 50


@pytest.mark.core
@pytest.mark.never("unfused")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_batch_of_long_slices_waits_no_more_than_one_does(backend, dtype):
    truth, scores = np.arange(ROWS) % 4, np.random.default_rng(0).random((ROWS, 4)).astype(dtype)
    call = partial(xm.roc_auc_score, truth, scores, multi_class="ovr")
    meter, value = passes.counted(passes.Case(call))
    assert meter.waits == 2
    assert meter.generated <= 30
    backend.assert_close(value, call())


@pytest.mark.only("unfused")
@pytest.mark.parametrize(
    ("name", "waits", "sorts", "bytes_a_row"),
    [
        ("ROC AUC", 2, 2, 290),
        ("EER", 2, 2, 87),
        ("minDCF", 2, 2, 350),
        ("Weighted ROC AUC", 2, 1, 520),
        ("ROC AUC of a batch of short rows", 2, 1, 620),
        ("ROC curve", 5, 1, 720),
        ("Accuracy", 1, 0, 40),
        ("Binary F1", 2, 0, 20),
        ("MSE", 1, 0, 90),
    ],
)
def test_unfused_traffic(backend, name, waits, sorts, bytes_a_row):
    meter, _ = passes.counted(cases(ROWS)[name], fuse=False)
    assert (meter.waits, round(meter.sorted / ROWS, 1), meter.generated) == (waits, sorts, 0)
    assert bytes_a_row / 2 < meter.bytes / ROWS <= bytes_a_row


@pytest.mark.parametrize(
    "example", [x for x in ALL_EXAMPLES if is_scalar(x) and not has_hull(x)], ids=str
)
def test_a_scalar_metric_waits_at_most_three_times_and_fetches_no_rows(backend, example):
    keywords = example.per_row(size=96) | {"where": np.arange(96) != 0}
    arrays, keywords = map_leaves(backend.array, (example.inputs(size=96), keywords))
    example.function(*arrays, **keywords, **example.options)
    with cuda_stand_in.metering() as meter:
        example.function(*arrays, **keywords, **example.options)
    assert meter.waits <= 3 + extra_waits(example)
    assert meter.fetched <= FEW_BYTES
