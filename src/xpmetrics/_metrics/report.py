"""The table of precision, recall and F1 per class."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.plan import Context, Plan
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._engine.verdict import warn
from xpmetrics._intake import options
from xpmetrics._intake.classes import label_list
from xpmetrics._intake.labels import Classes, show
from xpmetrics._intake.rows import Rows
from xpmetrics._metrics.per_class import (
    PRECISION,
    RECALL,
    Averager,
    PerClass,
    ZeroDivision,
    f_score,
    row_sums,
)
from xpmetrics._statistics.counts import Counted
from xpmetrics._statistics.sums import Sum, Summed

_HEADINGS = ("precision", "recall", "f1-score", "support")
_RATIOS = (PRECISION, RECALL, f_score(1))

Line: TypeAlias = tuple[str, list[float]]


@metric("label", greater_is_better=None)
def classification_report(
    y_true: Array,
    y_pred: Array,
    *,
    labels: Any = None,
    target_names: Sequence[str] | None = None,
    sample_weight: Array | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: ZeroDivision = "warn",
    num_classes: int | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> Any:
    """Precision, recall, F1 and support for each class and on average, as text or as a dict.

    `target_names` replaces the labels in the table, and `digits` rounds the text. The other
    options are those of `precision_score`. It takes neither batch axes nor a trace.

    Examples
    --------
    >>> xm.classification_report([0, 0, 1], [0, 1, 1], output_dict=True)["0"]["recall"]
    0.5
    """
    digits, averager = options.count("digits", digits, 0), Averager.of(zero_division)
    options.flag("output_dict", output_dict)

    def plan(rows: Rows) -> Plan:
        if rows.batch or rows.ops.traced:
            raise ValueError(
                "classification_report gives text, so it takes no batch axes and no JAX trace: "
                "use precision_recall_fscore_support"
            )
        classes = PerClass.of(rows, labels, num_classes, only_present=True)
        names, multilabel = _names(rows, classes, labels), rows.truth_columns is not None
        weighted = rows.weight is not None or rows.class_weight is not None

        def formula(ctx: Context, counts: Counted, *sums: Summed) -> Any:
            counts = classes.chosen(ctx, counts)
            lines = _class_lines(ctx, averager, counts, names)
            if target_names is not None:
                lines = _renamed(lines, target_names, labels is not None)
            means = _mean_lines(ctx, averager, counts, sums, multilabel)
            if output_dict:
                return {
                    name: row[2]
                    if name == "accuracy" and place >= len(lines)
                    else dict(zip(_HEADINGS, row, strict=True))
                    for place, (name, row) in enumerate(lines + means)
                }
            return _as_text(lines, means, digits, weighted)

        more = row_sums(classes, _RATIOS) if multilabel else (Sum(_is_unlisted, (len(names),)),)
        return Plan(classes.reader, (classes.counts, *more), formula, None, ragged=True)

    return measure(
        classification_report, plan, y_true, y_pred, sample_weight, where, axis, class_weight
    )


def _is_unlisted(ops: Backend, truth: Array, pred: Array, count: int) -> Array:
    return (truth == count) | (pred == count)


def _names(rows: Rows, classes: PerClass, labels: Any) -> list[str]:
    decoder = classes.reader.truth
    if labels is not None:
        return [str(label) for label in label_list(labels)]
    if rows.census is not None:
        return [str(label) for label in rows.census]
    if not isinstance(decoder, Classes):
        return [str(column) for column in range(rows.pred_columns or 0)]
    if rows.names is not None:
        return [str(show(rows, code)) for code in decoder.codes]
    kinds = {rows.ops.kind(rows.truth), rows.ops.kind(rows.pred)}
    spell = float if "float" in kinds else int if "integer" in kinds else bool
    return [str(spell(code)) for code in decoder.codes]


def _class_lines(ctx: Context, averager: Averager, counts: Counted, names: list[str]) -> list[Line]:
    ops, shown = ctx.ops, counts.seen > 0
    counts = Counted._make([*ops.compress(shown, *counts[:-1]), counts.weight])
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
    ctx: Context, averager: Averager, counts: Counted, sums: Sequence[Summed], multilabel: bool
) -> list[Line]:
    # Over all the classes of a single-label problem, each micro average is the accuracy.
    pooled = "micro avg" if multilabel or float(sums[0].total) else "accuracy"
    means = {
        name: [averager.over_classes(ctx, ratio, counts, average) for ratio in _RATIOS]  # type: ignore[arg-type]
        for name, average in (
            (pooled, "micro"),
            ("macro avg", "macro"),
            ("weighted avg", "weighted"),
        )
    }
    if multilabel:
        pairs = zip(_RATIOS, sums, strict=True)
        means["samples avg"] = [averager.over_rows(ctx, *pair) for pair in pairs]
    support = float(ctx.ops.sum(counts.true))
    return [(name, [*map(float, scores), support]) for name, scores in means.items()]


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
