"""Classification and regression metrics, batches of models, and memory without a sort."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import xpmetrics as xm
from benchmarks.harness import (
    EXACT,
    FLOAT32,
    NOT_MEASURED,
    Settings,
    Table,
    at_least,
    at_most,
    checked,
    duration,
    number,
    peak_bytes,
    peer_duration,
    ratio,
    timed,
)
from benchmarks.trials import draw_scores, make_trials

CLASSES = 10


class Rival(NamedTuple):
    name: str
    call: Callable[[], Any]
    target: float


class Case(NamedTuple):
    name: str
    call: Callable[[Any], Any]  # takes either library's module of metrics
    times_scikit_learn: float
    tolerance: float = EXACT
    rival: Rival | None = None
    our_call: Callable[[], Any] | None = None  # where ours is not scikit-learn's


def run(settings: Settings) -> None:
    table = Table(
        "Speed on NumPy",
        *("Metric", "xpmetrics", "scikit-learn", "Times scikit-learn"),
        *("Other peer", "Times that peer", "Value"),
    )
    for cases in (large_cases, small_cases, many_auc_cases):
        for case in cases(settings):
            compare(settings, table, case)
    memory_by_rows(settings)
    memory_by_classes(settings)


def compare(settings: Settings, table: Table, case: Case) -> None:
    ours = timed(case.our_call or partial(case.call, xm))
    baseline = None
    if settings.has_peer("sklearn"):
        from sklearn import metrics

        baseline = timed(partial(case.call, metrics))
    expected = baseline and baseline.value
    rival_cells = [NOT_MEASURED, NOT_MEASURED]
    if case.rival:
        rival = timed(case.rival.call)
        rival_cells = [
            f"{case.rival.name} {peer_duration(rival, expected)}",
            at_least(ratio(rival, ours), case.rival.target),
        ]
    table.row(
        *(case.name, duration(ours), duration(baseline)),
        at_least(ratio(baseline, ours), case.times_scikit_learn),
        *rival_cells,
        checked(ours.value, expected, case.tolerance),
    )


def calling(metric: str, *arrays: Any, **options: Any) -> Callable[[Any], Any]:
    return lambda library: getattr(library, metric)(*arrays, **options)


def class_labels(rows: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    truth = rng.permutation(rows) % classes
    return truth, np.where(rng.random(rows) < 0.7, truth, rng.integers(0, classes, rows))


def measurements(rows: int, dtype: str = "float64") -> tuple[np.ndarray, np.ndarray]:
    truth, noise = np.random.default_rng(0).standard_normal((2, rows), dtype)
    return truth, truth + noise


def large_cases(settings: Settings) -> Iterator[Case]:
    rows = settings.scaled(5_000_000)
    truth, predicted = class_labels(rows, CLASSES)
    rival = torchmetrics_f1(truth, predicted) if settings.has_peer("torchmetrics") else None
    call = calling("f1_score", truth, predicted, average="macro")
    yield Case(f"Macro F1, {rows:,} rows, {CLASSES} classes", call, 25, rival=rival)

    for dtype, tolerance in (("float32", FLOAT32), ("float64", EXACT)):
        labels, scores, _ = make_trials(rows, probabilities=True, dtype=dtype)
        rival = torch_log_loss(labels, scores) if settings.has_peer("torch") else None
        call = calling("log_loss", labels, scores)
        yield Case(f"Binary log loss, {rows:,} {dtype} rows", call, 25, tolerance, rival)
        call = calling("mean_squared_error", *measurements(rows, dtype))
        yield Case(f"MSE, {rows:,} {dtype} rows", call, 1.5, tolerance)


def torchmetrics_f1(truth: np.ndarray, predicted: np.ndarray) -> Rival:
    import torch
    from torchmetrics.functional.classification import multiclass_f1_score

    tensors = map(torch.from_numpy, (predicted, truth))
    call = partial(multiclass_f1_score, *tensors, CLASSES, "macro", validate_args=False)
    return Rival("torchmetrics, validation off:", call, 1)


def torch_log_loss(labels: np.ndarray, probabilities: np.ndarray) -> Rival:
    import torch

    tensors = map(torch.from_numpy, (probabilities, labels.astype(probabilities.dtype)))
    return Rival("torch:", partial(torch.nn.functional.binary_cross_entropy, *tensors), 2)


def small_cases(settings: Settings) -> Iterator[Case]:
    rows = 100
    labels = class_labels(rows, 2)
    truth, probabilities, _ = make_trials(rows, probabilities=True, dtype="float64")
    for name, call in {
        "Accuracy": calling("accuracy_score", *labels),
        "Binary F1": calling("f1_score", *labels),
        "Macro F1": calling("f1_score", *class_labels(rows, CLASSES), average="macro"),
        "Binary log loss": calling("log_loss", truth, probabilities),
        "MSE": calling("mean_squared_error", *measurements(rows)),
    }.items():
        yield Case(f"{name}, {rows} rows", call, 10)


def many_auc_cases(settings: Settings) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    models, rows = settings.scaled(1_000, least=3), 1_000
    labels = make_trials(rows).labels
    population = draw_scores(rng, np.tile(labels, (models, 1)))
    yield Case(
        f"ROC AUC of {models:,} models on {rows:,} rows, one call against a loop",
        lambda library: [library.roc_auc_score(labels, scores) for scores in population],
        50,
        our_call=partial(xm.roc_auc_score, labels, population, axis=1),
    )

    classes, rows = settings.scaled(1_000, least=3), 50_000
    truth = rng.permutation(rows) % classes
    probabilities = np.exp(draw_scores(rng, truth[:, None] == np.arange(classes)))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    call = calling("roc_auc_score", truth, probabilities, multi_class="ovr")
    yield Case(f"Macro one-vs-rest AUC, {rows:,} rows, {classes:,} classes", call, 5)


def memory_by_rows(settings: Settings) -> None:
    many = settings.scaled(20_000_000)
    few = many // 10
    table = Table(
        "Peak extra memory on memory-mapped files",
        *("Metric", f"{few:,} rows, MB", f"{many:,} rows, MB", "Extra bytes for each added row"),
        note="The target allows for the blocks that threads happen to hold at once.",
    )
    labels, probabilities, _ = make_trials(many, probabilities=True)
    inputs = {
        "Macro F1": (partial(xm.f1_score, average="macro"), class_labels(many, CLASSES)),
        "Accuracy": (xm.accuracy_score, (labels, labels[::-1])),
        "Binary log loss": (xm.log_loss, (labels, probabilities)),
        "MSE": (xm.mean_squared_error, (probabilities, probabilities[::-1])),
        "R²": (xm.r2_score, (probabilities, probabilities[::-1])),
    }
    for name, (metric, arrays) in inputs.items():
        with tempfile.TemporaryDirectory() as folder:
            truth, predicted = (mapped(Path(folder, f"{i}.npy"), x) for i, x in enumerate(arrays))
            low, high = (peak_bytes(partial(metric, truth[:n], predicted[:n])) for n in (few, many))
            del truth, predicted  # Windows cannot remove a mapped file
        growth = max(high - low, 0) / (many - few)
        table.row(name, number(low / 1e6), number(high / 1e6), at_most(round(growth, 3), 0.25))


def mapped(path: Path, array: np.ndarray) -> np.ndarray:
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def memory_by_classes(settings: Settings) -> None:
    classes = settings.scaled(20_000)
    arrays = class_labels(5 * classes, classes)
    table = Table(
        f"Peak extra memory with {classes:,} classes",
        *("Metric", "MB", "Percent of a full confusion matrix"),
    )
    for name, metric in {
        "Macro F1": partial(xm.f1_score, average="macro"),
        "Balanced accuracy": xm.balanced_accuracy_score,
        "Matthews correlation": xm.matthews_corrcoef,
        "Cohen's kappa, unweighted": xm.cohen_kappa_score,
    }.items():
        peak = peak_bytes(partial(metric, *arrays))
        table.row(name, number(peak / 1e6), at_most(100 * peak / (8 * classes**2), 10))
