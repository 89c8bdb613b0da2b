"""How often predicted labels are right."""

from typing import Any

from xpmetrics._backend import Array
from xpmetrics._engine.plan import Context, Plan, mean_of, total_of
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._intake import options, shapes
from xpmetrics._intake.classes import counted_classes
from xpmetrics._intake.labels import indicator, integers
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader
from xpmetrics._metrics import terms
from xpmetrics._statistics.sums import Sum, Summed


def pair_reader(rows: Rows, num_classes: int | None = None) -> Reader:
    """For metrics that only compare the two labels of a row, and so need no list of classes."""
    if shapes.holds_indicators(rows):
        return Reader(indicator, indicator)
    if num_classes is None:
        return Reader(integers, integers)
    classes = counted_classes(rows, None, num_classes)
    return Reader(classes, classes)


@metric("label", greater_is_better=True)
def accuracy_score(
    y_true: Array,
    y_pred: Array,
    *,
    normalize: bool = True,
    sample_weight: Array | None = None,
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The share of rows that are right, or with ``normalize=False`` their weight.

    A multilabel row is right if all its columns are. `num_classes` is never needed; given, the
    labels are checked against it.

    Examples
    --------
    >>> float(xm.accuracy_score(["cat", "dog"], ["cat", "cat"]))
    0.5
    """
    formula = mean_of if options.flag("normalize", normalize) else total_of

    def plan(rows: Rows) -> Plan:
        term = terms.hit if rows.truth_columns is None else terms.all_hit
        return Plan(pair_reader(rows, num_classes), (Sum(term),), formula)

    return measure(accuracy_score, plan, y_true, y_pred, sample_weight, where, axis, class_weight)


@metric("label", greater_is_better=False)
def zero_one_loss(
    y_true: Array,
    y_pred: Array,
    *,
    normalize: bool = True,
    sample_weight: Array | None = None,
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The share of rows that are wrong. The options are those of `accuracy_score`.

    Examples
    --------
    >>> float(xm.zero_one_loss([0, 1, 2, 3], [0, 1, 2, 0]))
    0.25
    """
    formula = mean_of if options.flag("normalize", normalize) else total_of

    def plan(rows: Rows) -> Plan:
        term = terms.miss if rows.truth_columns is None else terms.any_miss
        return Plan(pair_reader(rows, num_classes), (Sum(term),), formula)

    return measure(zero_one_loss, plan, y_true, y_pred, sample_weight, where, axis, class_weight)


@metric("label", greater_is_better=False)
def hamming_loss(
    y_true: Array,
    y_pred: Array,
    *,
    sample_weight: Array | None = None,
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Array:
    """The share of labels that are wrong; each column of a multilabel row counts on its own.

    Examples
    --------
    >>> float(xm.hamming_loss([[0, 1], [1, 1]], [[0, 1], [1, 0]]))
    0.25
    """

    def over_columns(ctx: Context, misses: Summed) -> Array:
        return ctx.ops.mean(misses.mean(ctx.ops))

    def plan(rows: Rows) -> Plan:
        formula = mean_of if rows.truth_columns is None else over_columns
        return Plan(pair_reader(rows, num_classes), (Sum(terms.miss),), formula)

    return measure(hamming_loss, plan, y_true, y_pred, sample_weight, where, axis, class_weight)
