"""What metrics have in common: their traits, and three plans that `xpmetrics.extend` makes too."""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.plan import AT_MOST_ONE, NOT_NEGATIVE, ZERO_TO_ONE, Plan
from xpmetrics._intake import decoders
from xpmetrics._intake.classes import binary_reader, is_binary_head
from xpmetrics._intake.decoders import BinaryLabels, indicator
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.samples import Decoder, Reader
from xpmetrics._statistics.counts import Matrix
from xpmetrics._statistics.questions import MinimumCost, OperatingPoint, Steps
from xpmetrics._statistics.sums import Sum, WeightedSum
from xpmetrics._statistics.sweep import FromSweep, by_score

ONE_CLASS = "y_true lacks positives or negatives"

MULTILABEL_FLAGS = Reader(indicator, indicator, by_cell=True)
MULTILABEL_SCORES = Reader(indicator, decoders.score, by_cell=True)

# Fields of `Metric`, for `planner_of`.
Traits = dict[str, Any]
LOSS: Traits = {"greater_is_better": False, "differentiable": True, "range": NOT_NEGATIVE}
SHARE_SAVED: Traits = {"greater_is_better": True, "differentiable": True, "range": AT_MOST_ONE}
REGRESSION_ERROR = LOSS | {"array_option": itemgetter("multioutput")}
REGRESSION_SCORE = SHARE_SAVED | {"array_option": itemgetter("multioutput")}
OF_RATES: Traits = {"range": ZERO_TO_ONE, "depends_on_shares": False}  # within each true class


def mean_of(ctx: Context, summed: WeightedSum) -> Array:
    return summed.mean(ctx.ops)


def total_of(ctx: Context, summed: WeightedSum) -> Array:
    return summed.total


def of_means(
    reader: Reader, sums: Sequence[Sum], formula: Callable[..., Any] | None = None
) -> Plan:
    """`formula(ctx, *means)` of the weighted mean of each term; by default, the one mean."""
    if formula is None:
        return Plan(reader, tuple(sums), mean_of)
    return Plan(reader, tuple(sums), lambda ctx, *xs: formula(ctx, *(x.mean(ctx.ops) for x in xs)))


def of_defined_values(reader: Reader, undefined: str) -> Plan:
    """The mean of a prediction, without the rows where it is NaN."""

    def formula(ctx: Context, summed: WeightedSum, defined: WeightedSum) -> Array:
        return ctx.ops.divide(summed.total, defined.total)

    return Plan(reader, (Sum(_if_defined, unbounded=True), Sum(_is_defined)), formula, undefined)


def _if_defined(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.xp.where(pred == pred, pred, 0.0)


def _is_defined(ops: Backend, truth: Array, pred: Array) -> Array:
    return pred == pred


def of_binary_counts(labels: BinaryLabels, formula: Callable[..., Any], undefined: str) -> Plan:
    """`formula(ctx, tp, fp, fn, tn)`."""

    def of_matrix(ctx: Context, matrix: Array) -> Any:
        return formula(ctx, *(matrix[..., truth, pred] for pred in (1, 0) for truth in (1, 0)))

    return Plan(Reader(labels, labels), (Matrix(2),), of_matrix, undefined)


def of_minimum_cost(rows: Outline, pos_label: Any, cost: Callable[[Steps], Array]) -> Plan:
    """The operating point of the least cost, which must not fall as an error rate rises."""
    reader, least = detection_reader(rows, pos_label), FromSweep(by_score, MinimumCost(cost))
    return Plan(reader, (least,), undefined_as_nan, ONE_CLASS, binnable=True)


def detection_reader(
    rows: Outline, pos_label: Any, sources: tuple[str, ...] = ("truth",)
) -> Reader:
    return binary_reader(rows, pos_label, one_against_rest=True, sources=sources)


def llr_reader(rows: Outline, pos_label: Any, llr: Decoder = decoders.score) -> Reader:
    if is_binary_head(rows) and not rows.is_logits:
        raise ValueError(
            f"{rows.arguments[1]} has two columns: for logits, whose difference is the "
            "log-likelihood ratio, pass from_logits=True"
        )
    return binary_reader(rows, pos_label, score=llr, one_against_rest=True)


def undefined_as_nan(ctx: Context, point: OperatingPoint) -> OperatingPoint:
    """An undefined value has no threshold either."""
    threshold = ctx.xp.where(point.value == point.value, point.threshold, math.nan)
    return OperatingPoint._make((point.value, threshold))
