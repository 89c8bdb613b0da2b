"""The table of precision, recall and F1 per class."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context, warn
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import limits, options
from xpmetrics._intake.classes import label_list
from xpmetrics._intake.decoders import Classes, show
from xpmetrics._intake.outline import Outline
from xpmetrics._metrics.classification.per_class import (
    PRECISION,
    RECALL,
    Average,
    ClassSelection,
    RatioAverager,
    ZeroDivision,
    f_score,
    row_sums,
)
from xpmetrics._statistics.counts import ClassCounts
from xpmetrics._statistics.sums import Sum, WeightedSum
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label

_HEADINGS = ("precision", "recall", "f1-score", "support")
_RATIOS = (PRECISION, RECALL, f_score(1))

Line: TypeAlias = tuple[str, list[float]]


def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    target_names: Sequence[str] | None = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> Any:  # text or a dict, by `output_dict`
    """Precision, recall, F1 and support for each class and on average, as text or as a dict.

    ::

        precision_recall_fscore_support, by class and with each average

    It takes neither batch axes nor a trace.

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row, or a 0/1 column per class.
    labels, zero_division, num_classes
        As in `precision_score`.
    target_names
        Names to show instead of the labels.
    digits
        Decimal places of the text.
    output_dict
        Give a dict instead of text.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    str or dict
        A line, or an entry, for each class and each average.

    References
    ----------
    Sokolova and Lapalme (2009), A systematic analysis of performance measures for classification
    tasks. doi:10.1016/j.ipm.2009.03.002

    Examples
    --------
    >>> xm.classification_report([0, 0, 1], [0, 1, 1], output_dict=True)["0"]["recall"]
    0.5
    """
    return measure(classification_report, locals())


@planner_of(classification_report, "label")
def _plan_classification_report(
    labels: Any,
    target_names: Sequence[str] | None,
    digits: int,
    output_dict: bool,
    zero_division: ZeroDivision,
    num_classes: int | None,
) -> Planner:
    digits = options.count("digits", digits, 0, limits.DIGITS)
    averager = RatioAverager.of(zero_division)
    options.flag("output_dict", output_dict)

    def plan(rows: Outline) -> Plan:
        if rows.batch or rows.is_traced:
            raise ValueError(
                "classification_report gives text, so it takes no batch axes and no JAX trace: "
                "use precision_recall_fscore_support"
            )
        classes = ClassSelection.of(rows, labels, num_classes, only_present=True)
        names, multilabel = _names(rows, classes, labels), rows.truth_columns is not None
        weighted = rows.weight_type is not None or rows.has_class_weight

        def formula(ctx: Context, counts: ClassCounts, *sums: WeightedSum) -> Any:
            counts = classes.chosen(ctx, counts)
            lines = _class_lines(ctx, averager, counts, names)
            if target_names is not None:
                lines = _renamed(lines, target_names, may_differ=labels is not None)
            means = _mean_lines(ctx, averager, counts, sums, multilabel)
            if output_dict:
                return _as_dict(lines, means)
            return _as_text(lines, means, digits, weighted)

        more = row_sums(classes, _RATIOS) if multilabel else (Sum(_is_unlisted, (len(names),)),)
        return Plan(classes.reader, (classes.counts, *more), formula, None, ragged=True)

    return plan


def _is_unlisted(ops: Backend, truth: Array, pred: Array, count: int) -> Array:
    """Flag the rows with a label that is not among the classes, and so is coded as `count`."""
    return (truth == count) | (pred == count)


def _names(rows: Outline, classes: ClassSelection, labels: Any) -> list[str]:
    """Return the name of each class, spelt as the caller would: "1.0", "1" or "True"."""
    decoder = classes.reader.truth
    if labels is not None:
        return [str(label) for label in label_list(labels)]
    if rows.labels.all_labels is not None:
        return [str(label) for label in rows.labels.all_labels]
    if not isinstance(decoder, Classes):
        return [str(column) for column in range(rows.pred_columns or 0)]
    if rows.labels.names is not None:
        return [str(show(rows, code)) for code in decoder.codes]
    kinds = {rows.truth_type.kind, rows.pred_type.kind}
    spell = float if "float" in kinds else int if "integer" in kinds else bool
    return [str(spell(code)) for code in decoder.codes]


def _class_lines(
    ctx: Context, averager: RatioAverager, counts: ClassCounts, names: list[str]
) -> list[Line]:
    """Return the name and the four figures of each class that is listed or present."""
    ops, shown = ctx.ops, counts.seen > 0
    counts = ClassCounts._make([*ops.compress(shown, *counts[:-1]), counts.weight])
    scores = [averager.over_classes(ctx, ratio, counts, None) for ratio in _RATIOS]
    table = ops.to_host(ctx.xp.stack([*scores, counts.true], axis=-1)).tolist()
    names = [name for name, show in zip(names, ops.to_host(shown), strict=True) if show]
    return list(zip(names, table, strict=True))


def _renamed(lines: list[Line], names: Sequence[str], may_differ: bool) -> list[Line]:
    if len(names) != len(lines):
        message = f"target_names has {len(names)} names, but there are {len(lines)} classes"
        if not may_differ:
            raise ValueError(f"{message}: pass labels= too")
        warn(message, UserWarning)
    return [(str(name), row) for name, (_, row) in zip(names, lines, strict=False)]


def _mean_lines(
    ctx: Context,
    averager: RatioAverager,
    counts: ClassCounts,
    sums: Sequence[WeightedSum],
    multilabel: bool,
) -> list[Line]:
    """Return the lines of averages at the foot of the report.

    `sums` are the `row_sums` of a multilabel problem, or else the one sum of `_is_unlisted`.
    """
    # Over all the classes of a single-label problem, each micro average is the accuracy.
    pooled = "micro avg" if multilabel or float(sums[0].total) else "accuracy"
    averages: dict[str, Average] = {
        pooled: "micro",
        "macro avg": "macro",
        "weighted avg": "weighted",
    }
    means = {
        name: [averager.over_classes(ctx, ratio, counts, average) for ratio in _RATIOS]
        for name, average in averages.items()
    }
    if multilabel:
        pairs = zip(_RATIOS, sums, strict=True)
        means["samples avg"] = [averager.over_rows(ctx, *pair) for pair in pairs]
    support = float(ctx.ops.sum(counts.true))
    return [(name, [*map(float, scores), support]) for name, scores in means.items()]


def _as_dict(lines: list[Line], means: list[Line]) -> dict[str, Any]:
    """Give each line its figures by heading. As in scikit-learn, the accuracy is one number."""
    report: dict[str, Any] = {name: dict(zip(_HEADINGS, row, strict=True)) for name, row in lines}
    for name, row in means:
        report[name] = row[2] if name == "accuracy" else dict(zip(_HEADINGS, row, strict=True))
    return report


def _as_text(lines: list[Line], means: list[Line], digits: int, weighted: bool) -> str:
    width = max(digits, *(len(name) for name, _ in lines + means))

    def render(name: str, cells: Sequence[str]) -> str:
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def cells(row: list[float]) -> list[str]:
        support = row[3] if weighted else int(row[3])
        return [*(f"{score:.{digits}f}" for score in row[:3]), str(support)]

    body = "".join(render(name, cells(row)) for name, row in lines)
    foot = "".join(
        render(name, ["", "", *cells(row)[2:]] if name == "accuracy" else cells(row))
        for name, row in means
    )
    return "\n".join([render("", _HEADINGS), body, foot])
