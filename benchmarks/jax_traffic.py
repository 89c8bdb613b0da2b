"""What each jitted metric asks of an H100, counted from the program that XLA compiles for one."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import xpmetrics as xm
from benchmarks import h100
from benchmarks.h100 import Argument, Counts
from benchmarks.harness import Settings, Table, at_most, correctness, in_fresh_process, number

ROWS = 10**8  # nothing is allocated, so the size is not scaled

_LABELS = Argument((ROWS,), "int8")
_FLOATS = Argument((ROWS,), "float32")
_CLASSES = Argument((ROWS,), "int32")


class Case(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Argument, ...] = (_LABELS, _FLOATS)
    bytes_a_row: float | None = None  # the target
    unseen: float = 0  # bytes a row that the counter's rule for gathers is known to miss

    def moved(self, counts: Counts) -> float:
        return counts.moved / self.rows + self.unseen

    @property
    def rows(self) -> int:
        """The elements of the largest argument: the rows of all models, or all the logits."""
        return max(math.prod(argument.shape) for argument in self.arguments)


def _weighted_auc(labels: Any, scores: Any, weights: Any) -> Any:
    return xm.roc_auc_score(labels, scores, sample_weight=weights)


def _binned_update(labels: Any, scores: Any) -> Any:
    return xm.Accumulator("roc_auc_score", bins=4096).update(labels, scores)


CASES = {
    "ROC AUC": Case(xm.roc_auc_score, bytes_a_row=30),
    "Average precision": Case(xm.average_precision_score, bytes_a_row=45),
    "EER": Case(xm.equal_error_rate, bytes_a_row=35),
    "minDCF": Case(partial(xm.min_dcf, p_target=0.01), bytes_a_row=45),
    "Weighted ROC AUC": Case(_weighted_auc, (_LABELS, _FLOATS, _FLOATS), 100),
    "ROC AUC of 1,000 models": Case(
        partial(xm.roc_auc_score, axis=1),
        (Argument((ROWS // 1000,), "int8"), Argument((1000, ROWS // 1000), "float32")),
    ),
    "Spearman's rho": Case(xm.spearman_corrcoef, (_FLOATS, _FLOATS)),
    "Median absolute error": Case(xm.median_absolute_error, (_FLOATS, _FLOATS)),
    # Its two scatters gather from the edges, and the counter leaves out what they read of the rows.
    "An update with 4,096 bins": Case(_binned_update, bytes_a_row=40, unseen=16),
    "MSE": Case(xm.mean_squared_error, (_FLOATS, _FLOATS)),
    "Log loss": Case(xm.log_loss),
    "Calibration error": Case(xm.calibration_error, bytes_a_row=15),
    "Macro F1, int32 labels": Case(
        partial(xm.f1_score, average="macro", num_classes=10), (_CLASSES, _CLASSES)
    ),
    "Log loss from bfloat16 logits, per logit": Case(
        partial(xm.log_loss, from_logits=True),
        (Argument((8192,), "int32"), Argument((8192, 32_000), "bfloat16")),
        4.3,
    ),
}


def counted(names: list[str]) -> dict[str, Counts] | None:
    """The counts of the named cases, or None if the compiler ended its process.

    They are made in a fresh process, as they need their own settings of JAX.
    """
    return in_fresh_process(_count_here, names)


def _count_here(names: list[str]) -> dict[str, Counts]:
    h100.set_up_process()
    return {name: h100.count(CASES[name].function, *CASES[name].arguments) for name in names}


def run(settings: Settings) -> None:
    if reason := h100.why_unavailable():
        print(f"\nNot run: {reason}.")
        return
    counts = counted(list(CASES))
    if counts is None:
        print(f"\n{correctness(False, ': the compiler ended its process')}")
        return
    table = Table(
        f"Jitted calls compiled for an H100, {ROWS:,} float32 scores and int8 labels",
        *("Metric", "Bytes a row", "Extra memory a row", "Kernels", "Sorts"),
        note="Counted from XLA's optimised program. Nothing here ran on a GPU. Bytes are those of "
        "each kernel's operands and results, outside the sorts.",
    )
    for name, case in CASES.items():
        _, held, kernels, sorts = counts[name]
        table.row(
            name,
            at_most(case.moved(counts[name]), case.bytes_a_row),
            number(held / case.rows),
            str(kernels),
            ", ".join(sorts) or "none",
        )
