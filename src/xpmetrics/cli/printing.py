"""The report as tables."""

import math
import sys
from typing import Any, TextIO

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from xpmetrics.cli.catalogue import RequestedMetric
from xpmetrics.cli.messages import printable
from xpmetrics.cli.report import Report, Result

Row = dict[str, str]

_PERCENTAGES = ("equal_error_rate", "error_rates", "apcer_bpcer")
_WIDTH_WHEN_PIPED = 10_000  # Never wrap a line that another program will read.


def print_around_table(report: Report, stream: TextIO, table: str) -> None:
    """The heading, the metrics' options and the notes, with the text of any `table` between."""
    console = _console(stream)
    options = [f"{x.title}: {_options(x)}" for x in report.metrics if x.options]
    _print_heading(console, report, {"options": "; ".join(options)} if options else {})
    if table:
        console.print(Text(f"\n{table}"), soft_wrap=True)
    _print_notes(console, report)


def print_report(report: Report, confidence: float) -> None:
    console = _console(sys.stdout)
    _print_heading(console, report, {})
    interval = f"{100 * confidence:g}% interval"
    pooled = [
        {"Metric": metric.title}
        | _cells(metric, report.pooled[metric.name], interval)
        | {"Options": _options(metric)}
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
    _print_notes(console, report)


def _console(stream: TextIO) -> Console:
    return Console(file=stream, width=None if stream.isatty() else _WIDTH_WHEN_PIPED)


def _print_heading(console: Console, report: Report, more: dict[str, str]) -> None:
    rows = f"{report.rows:,}"
    if report.class_rows:
        rows += " ({:,} positive, {:,} negative)".format(*report.class_rows)
    facts = report.account.choices | more | {report.row_word: rows, "backend": report.backend}
    for name, choice in facts.items():
        line = Text.assemble((f"{name[0].upper() + name[1:]:<10} ", "dim"), _plain(choice))
        console.print(line, soft_wrap=True)


def _print_notes(console: Console, report: Report) -> None:
    console.line(bool(report.account.notes))
    for note in report.account.notes:
        console.print(Text.assemble(("Note: ", "yellow"), _plain(note)), soft_wrap=True)


def _group_rows(console: Console, report: Report, interval: str) -> list[Row]:
    """A row for each group where that fits, and otherwise one for each group and metric."""
    wide, long = [], []
    for group, results in (report.groups or {}).items():
        row = {"Group": group or "(empty)", "Rows": f"{report.group_rows[group]:,}"}
        cells = {m.title: _cells(m, results[m.name], interval) for m in report.metrics}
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
    if "interval" in result:
        lows, highs = _parts(result["low"]), _parts(result["high"])
        cells[interval] = ", ".join(
            f"[{show(a)}, {show(b)}]" for a, b in zip(lows, highs, strict=True)
        )
        cells["p"] = ", ".join(f"{p:.2g}" for p in _parts(result.get("pvalue", {})))
    if not math.isnan(result.get("threshold", math.nan)):
        cells["Threshold"] = f"{result['threshold']:.7g}"
    return cells


def _parts(value: Any) -> list[float]:
    return list(value.values()) if isinstance(value, dict) else [value]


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


def _options(metric: RequestedMetric) -> str:
    return ", ".join(f"{key}={_option(value)}" for key, value in metric.options.items())


def _option(value: Any) -> str:
    if isinstance(value, tuple):
        return "/".join(map(_option, value))
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _plain(text: str) -> Text:
    """Rich reads a `str` as markup, and a `Text` as it is."""
    return Text(printable(text))
