"""The report as tables."""

import math
import sys
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from xpmetrics.cli.catalogue import RETRIEVAL, RequestedMetric
from xpmetrics.cli.messages import printable
from xpmetrics.cli.report import Report, Result

Row = dict[str, str]

_TITLES = {
    "roc_auc_score": "ROC AUC",
    "average_precision_score": "Average precision",
    "equal_error_rate": "EER",
    "min_dcf": "min DCF",
    "actual_dcf": "actual DCF",
    "min_tdcf": "min t-DCF",
    "min_adcf": "min a-DCF",
    "tpr_at_fpr": "TPR at FPR",
    "cllr": "Cllr",
    "min_cllr": "min Cllr",
    "ndcg_at_k": "NDCG",
    "average_precision_at_k": "MAP",
    "reciprocal_rank": "MRR",
    "precision_at_k": "Precision",
    "recall_at_k": "Recall",
    "hit_rate_at_k": "Hit rate",
    "r_precision": "R-precision",
}
_PERCENTAGES = ("equal_error_rate", "error_rates", "apcer_bpcer")
_WIDTH_WHEN_PIPED = 10_000  # Never wrap a line that another program will read.


def print_report(report: Report, confidence: float) -> None:
    console = Console(width=None if sys.stdout.isatty() else _WIDTH_WHEN_PIPED)
    rows = f"{report.rows:,}"
    if report.class_rows:
        rows += " ({:,} positive, {:,} negative)".format(*report.class_rows)
    facts = report.account.choices | {report.row_word: rows, "backend": report.backend}
    for name, choice in facts.items():
        line = Text.assemble((f"{name[0].upper() + name[1:]:<11}", "dim"), _plain(choice))
        console.print(line, soft_wrap=True)

    interval = f"{100 * confidence:g}% interval"
    pooled = [
        {"Metric": _title(metric)}
        | _cells(metric, report.pooled[metric.name], interval)
        | {"Options": ", ".join(f"{key}={_option(value)}" for key, value in metric.options.items())}
        for metric in report.metrics
    ]
    if _fits(console, pooled):
        _print_table(console, pooled)
    else:
        options = {row["Metric"]: row.pop("Options") for row in pooled}
        _print_table(console, pooled)
        console.line(any(options.values()))
        for title, text in options.items():
            if text:
                console.print(_plain(f"{title}: {text}"), soft_wrap=True)
    if report.groups is not None:
        _print_table(console, _group_rows(console, report, interval))
    console.line(bool(report.account.notes))
    for note in report.account.notes:
        console.print(Text.assemble(("Note: ", "yellow"), _plain(note)), soft_wrap=True)


def _group_rows(console: Console, report: Report, interval: str) -> list[Row]:
    """A row for each group where that fits, and otherwise one for each group and metric."""
    wide, long = [], []
    for group, results in (report.groups or {}).items():
        row = {"Group": group or "(empty)", "Rows": f"{report.group_rows[group]:,}"}
        cells = {_title(m): _cells(m, results[m.name], interval) for m in report.metrics}
        long += [row | {"Metric": title} | found for title, found in cells.items()]
        wide.append(
            row
            | {
                title: f"{found.get('Value')} {found.get(interval, '')}".strip()
                for title, found in cells.items()
            }
        )
    return wide if all("Value" in row for row in long) and _fits(console, wide) else long


def _cells(metric: RequestedMetric, result: Result, interval: str) -> Row:
    def show(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{name} {show(part)}" for name, part in value.items())
        if math.isnan(value):
            return "undefined"
        if metric.name in _PERCENTAGES:
            return f"{100 * value:.3f}%"
        return f"{value:.5f}" if value == 0 or 1e-3 <= abs(value) < 1e4 else f"{value:.5g}"

    if "difference" in result:
        cells = {"A": show(result["a"]), "B": show(result["b"]), "A - B": show(result["value"])}
    else:
        cells = {"Value": show(result["value"])}
    if not math.isnan(result.get("low", math.nan)):
        cells[interval] = f"[{show(result['low'])}, {show(result['high'])}]"
    if not math.isnan(result.get("pvalue", math.nan)):
        cells["p"] = f"{result['pvalue']:.2g}"
    if not math.isnan(result.get("threshold", math.nan)):
        cells["Threshold"] = f"{result['threshold']:.7g}"
    return cells


def _lines(rows: list[Row]) -> list[str]:
    """The headings, a rule and the rows. Nothing is wrapped, which would split numbers."""
    headings = list(dict.fromkeys(name for row in rows for name, cell in row.items() if cell))
    headings.sort(key=lambda heading: (heading == "Options", heading == "Threshold"))
    columns = []
    for heading in headings:
        cells = [heading, *(printable(row.get(heading, "")) for row in rows)]
        width = max(map(cell_len, cells))
        is_text = heading in ("Metric", "Group", "Options")
        columns.append([set_cell_size(c, width) if is_text else c.rjust(width) for c in cells])
    first, *rest = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    return [first, "-" * max(map(cell_len, [first, *rest])), *rest]


def _fits(console: Console, rows: list[Row]) -> bool:
    return len(_lines(rows)[1]) <= console.width


def _print_table(console: Console, rows: list[Row]) -> None:
    headings, rule, *rest = _lines(rows)
    parts = ("\n", (headings, "bold"), "\n", (rule, "dim"), "\n", "\n".join(rest))
    console.print(Text.assemble(*parts), soft_wrap=True)


def _title(metric: RequestedMetric) -> str:
    title = _TITLES.get(metric.function_name, metric.function_name)
    if metric.function_name == "tpr_at_fpr" and metric.name != metric.function_name:
        return f"{title} {metric.options['max_fpr']:g}"
    is_cut = metric.function_name in RETRIEVAL and "k" in metric.options
    return f"{title}@{metric.options['k']}" if is_cut else title


def _option(value: Any) -> str:
    if isinstance(value, tuple):
        return "/".join(map(_option, value))
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _plain(text: str) -> Text:
    """Rich reads a `str` as markup, and a `Text` as it is."""
    return Text(printable(text))
