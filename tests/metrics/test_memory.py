"""Working memory on NumPy: flat in the rows of a mapped file, and linear in the classes.

String labels are numbered up front, so they do take memory for each row.
"""

import tracemalloc
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm

FEW_ROWS, MANY_ROWS = 1 << 20, 1 << 22
COLUMNS = 3


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    # Each thread holds a block, so with several the peak depends on how they overlap.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    """Read-only mapped files of MANY_ROWS rows, by name."""
    rng = np.random.default_rng(0)
    pattern = 1 << 12
    patterns = {
        "binary": rng.integers(0, 2, pattern, dtype=np.int8),
        "decisions": rng.random(pattern) < 0.5,
        "classes": rng.integers(0, COLUMNS, pattern, dtype=np.int8),
        "guesses": rng.integers(0, COLUMNS, pattern, dtype=np.int32),
        "scattered": rng.choice([-7, 2, 10**9], pattern).astype(np.int32),
        "indicators": rng.random((pattern, COLUMNS)) < 0.5,
        "proba": rng.uniform(0.1, 0.9, pattern).astype(np.float32),
        "columns": np.float32(rng.multinomial(61, [1 / COLUMNS] * COLUMNS, pattern) + 1) / 64,
        "values": rng.uniform(1, 2, pattern).astype(np.float32),
    }
    folder = tmp_path_factory.mktemp("mapped")
    for name, values in patterns.items():
        np.save(folder / name, np.concatenate([values] * (MANY_ROWS // pattern)))
    return {name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in patterns}


def peak_bytes(function, *args, **keywords):
    tracemalloc.start()
    try:
        function(*args, **keywords)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def assert_flat_in_rows(function, *arrays, **named):
    def peak(rows):
        heads = {key: array[:rows] for key, array in named.items()}
        return peak_bytes(function, *(array[:rows] for array in arrays), **heads)

    # The smallest array that could grow with the rows takes a byte for each.
    assert peak(MANY_ROWS) - peak(FEW_ROWS) < (MANY_ROWS - FEW_ROWS) / 4


def named(metric, *rest, **options):
    name = "-".join([metric.__name__, *map(str, rest), *map(str, options.values())])
    return pytest.param(partial(metric, **options), *rest, id=name)


@pytest.mark.parametrize(
    ("metric", "truth", "prediction"),
    [
        named(xm.accuracy_score, "classes", "guesses"),
        named(xm.zero_one_loss, "indicators", "indicators"),
        named(xm.hamming_loss, "indicators", "indicators"),
        named(xm.balanced_accuracy_score, "classes", "guesses"),
        named(xm.confusion_matrix, "scattered", "scattered"),
        named(xm.multilabel_confusion_matrix, "indicators", "indicators"),
        named(xm.precision_score, "binary", "decisions"),
        named(xm.recall_score, "indicators", "indicators", average="samples", zero_division=0),
        named(xm.f1_score, "classes", "guesses", average="macro"),
        named(xm.jaccard_score, "classes", "guesses", average=None, class_weight="balanced"),
        named(xm.matthews_corrcoef, "classes", "guesses"),
        named(xm.cohen_kappa_score, "classes", "guesses", weights="quadratic"),
        named(xm.class_likelihood_ratios, "binary", "decisions"),
        named(xm.classification_report, "classes", "guesses"),
        named(xm.log_loss, "binary", "proba"),
        named(xm.log_loss, "classes", "columns", from_logits=True),
        named(xm.d2_log_loss_score, "scattered", "columns"),
        named(xm.brier_score_loss, "classes", "columns"),
        named(xm.d2_brier_score, "decisions", "proba"),
        named(xm.hinge_loss, "classes", "columns"),
        named(xm.top_k_accuracy_score, "classes", "columns"),
        named(xm.top_k_accuracy_score, "binary", "proba", k=1),
        named(xm.coverage_error, "indicators", "columns"),
        named(xm.mean_squared_error, "values", "proba"),
        named(xm.root_mean_squared_log_error, "indicators", "columns"),
        named(xm.mean_absolute_percentage_error, "values", "proba"),
        named(xm.max_error, "values", "proba"),
        named(xm.mean_pinball_loss, "values", "proba"),
        named(xm.mean_gamma_deviance, "values", "proba"),
        named(xm.r2_score, "values", "proba"),
        named(xm.explained_variance_score, "values", "proba"),
        named(xm.d2_tweedie_score, "values", "proba", power=1),
    ],
)
def test_memory_does_not_grow_with_the_rows(mapped, metric, truth, prediction):
    assert_flat_in_rows(metric, mapped[truth], mapped[prediction])


@pytest.mark.parametrize(
    ("metric", "truth", "prediction"),
    [
        named(xm.f1_score, "classes", "guesses", average="weighted"),
        named(xm.log_loss, "binary", "proba", class_weight=(1, 3)),
        named(xm.r2_score, "values", "proba"),
    ],
)
@pytest.mark.parametrize("weights", ["values", "guesses"])
def test_nor_with_mapped_weights_and_masks(mapped, metric, truth, prediction, weights):
    per_row = {"sample_weight": mapped[weights], "where": mapped["decisions"]}
    assert_flat_in_rows(metric, mapped[truth], mapped[prediction], **per_row)


@pytest.mark.parametrize(
    "metric",
    [
        named(xm.f1_score, average="macro"),
        named(xm.precision_recall_fscore_support),
        named(xm.jaccard_score, average="weighted"),
        named(xm.balanced_accuracy_score),
        named(xm.matthews_corrcoef),
        named(xm.cohen_kappa_score),
        named(xm.multilabel_confusion_matrix),
        named(xm.accuracy_score, class_weight="balanced"),
        named(xm.classification_report, output_dict=True),
    ],
)
@pytest.mark.parametrize("spacing", [1, 1_000_003], ids=["consecutive", "scattered"])
def test_memory_is_linear_in_the_classes(metric, spacing):
    def peak(classes):
        y_true = np.arange(2 * classes) % classes * spacing
        y_pred = np.concatenate([y_true[:classes], y_true[:classes][::-1]])
        return peak_bytes(metric, y_true, y_pred)

    # Five times the classes would take 25 times the memory in a square table.
    assert peak(10_000) < 10 * peak(2_000)


def test_macro_f1_of_50_000_classes_takes_under_a_kilobyte_for_each():
    labels = np.arange(50_000)
    assert peak_bytes(xm.f1_score, labels, labels[::-1], average="macro") < 1000 * len(labels)
