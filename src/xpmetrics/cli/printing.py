"""The report as tables."""

import math
import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from xpmetrics.cli.catalogue import Metric
from xpmetrics.cli.messages import printable
from xpmetrics.cli.report import Report, Result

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
}
_PERCENTAGES = ("equal_error_rate", "error_rates", "apcer_bpcer")
_WIDTH_WHEN_PIPED = 10_000  # Never wrap a line that another program will read.


def print_report(report: Report, confidence: float) -> None:
    console = Console(width=None if sys.stdout.isatty() else _WIDTH_WHEN_PIPED)
    rows = f"{report.rows:,}"
    if report.class_rows:
        rows += " ({:,} positive, {:,} negative)".format(*report.class_rows)
    facts = report.account.choices | {"rows": rows, "backend": report.backend}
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
    console.print("", _table(pooled))
    if report.groups is not None:
        console.print("", _table(_group_rows(report, interval)))
    console.line(bool(report.account.notes))
    for note in report.account.notes:
        console.print(Text.assemble(("Note: ", "yellow"), _plain(note)), soft_wrap=True)


def _group_rows(report: Report, interval: str) -> list[dict[str, str]]:
    rows = []
    for group, results in (report.groups or {}).items():
        row = {"Group": group or "(empty)", "Rows": f"{report.group_rows[group]:,}"}
        for metric in report.metrics:
            cells = _cells(metric, results[metric.name], interval)
            if "A - B" in cells:
                rows.append(row | {"Metric": _title(metric)} | cells)
            else:
                row[_title(metric)] = f"{cells['Value']} {cells.get(interval, '')}".strip()
        if len(row) > 2:
            rows.append(row)
    return rows


def _cells(metric: Metric, result: Result, interval: str) -> dict[str, str]:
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


def _table(rows: list[dict[str, str]]) -> Table:
    headings = list(dict.fromkeys(name for row in rows for name, cell in row.items() if cell))
    headings.sort(key=lambda heading: (heading == "Options", heading == "Threshold"))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        is_text = heading in ("Metric", "Group", "Options")
        table.add_column(Text(heading), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*(_plain(row.get(heading, "")) for heading in headings))
    return table


def _title(metric: Metric) -> str:
    return _TITLES.get(metric.name, metric.name)


def _option(value: Any) -> str:
    if isinstance(value, tuple):
        return "/".join(map(_option, value))
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _plain(text: str) -> Text:
    """Rich reads a `str` as markup, and a `Text` as it is."""
    return Text(printable(text))
