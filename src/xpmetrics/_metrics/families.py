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

EVEN_ODDS = math.log(2)  # the log loss of a row that is just about to be wrong
ONE_CLASS = "y_true lacks positives or negatives"

NUMBERS = Reader(decoders.unrounded, decoders.unrounded)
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
    """Return a plan for `formula(ctx, *means)`, with the weighted mean of each of `sums`.

    With no formula there must be one sum, and its mean is the result.
    """
    if formula is None:
        return Plan(reader, tuple(sums), mean_of)
    return Plan(reader, tuple(sums), lambda ctx, *xs: formula(ctx, *(x.mean(ctx.ops) for x in xs)))


def of_defined_values(reader: Reader, undefined: str) -> Plan:
    """Return a plan for the mean of the decoded prediction, without the rows where it is NaN.

    `undefined` is the reason that a warning gives if no row is left.
    """

    def formula(ctx: Context, summed: WeightedSum, defined: WeightedSum) -> Array:
        return ctx.ops.divide(summed.total, defined.total)

    return Plan(reader, (Sum(_if_defined, unbounded=True), Sum(_is_defined)), formula, undefined)


def _if_defined(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.xp.where(pred == pred, pred, 0.0)


def _is_defined(ops: Backend, truth: Array, pred: Array) -> Array:
    return pred == pred


def of_binary_counts(labels: BinaryLabels, formula: Callable[..., Any], undefined: str) -> Plan:
    """Return a plan for `formula(ctx, tp, fp, fn, tn)`, where each count is `(*batch,)`."""

    def of_matrix(ctx: Context, matrix: Array) -> Any:
        return formula(ctx, *(matrix[..., truth, pred] for pred in (1, 0) for truth in (1, 0)))

    return Plan(Reader(labels, labels), (Matrix(2),), of_matrix, undefined)


def of_minimum_cost(rows: Outline, pos_label: Any, cost: Callable[[Steps], Array]) -> Plan:
    """Return a plan for the threshold of least cost.

    The cost must not fall as an error rate rises.
    """
    reader, least = detection_reader(rows, pos_label), FromSweep(by_score, MinimumCost(cost))
    return Plan(reader, (least,), undefined_as_nan, ONE_CLASS, binnable=True)


def detection_reader(
    rows: Outline, pos_label: Any, sources: tuple[str, ...] = ("truth",)
) -> Reader:
    """Return the reader of one score per row, for `pos_label` against all the other labels."""
    return binary_reader(rows, pos_label, one_against_rest=True, sources=sources)


def llr_reader(rows: Outline, pos_label: Any, llr: Decoder = decoders.score) -> Reader:
    """Return the reader of log-likelihood ratios. Two columns are accepted only as logits."""
    if is_binary_head(rows) and not rows.is_logits:
        raise ValueError(
            f"{rows.arguments[1]} has two columns: for logits, whose difference is the "
            "log-likelihood ratio, pass from_logits=True"
        )
    return binary_reader(rows, pos_label, score=llr, one_against_rest=True)


def undefined_as_nan(ctx: Context, point: OperatingPoint) -> OperatingPoint:
    """Make the threshold NaN wherever the value is NaN."""
    threshold = ctx.xp.where(point.value == point.value, point.threshold, math.nan)
    return OperatingPoint._make((point.value, threshold))
