"""Giving a report to the user: as tables, as JSON, or as a table for a document."""

import sys
from typing import Any

from xpmetrics.cli.messages import printable
from xpmetrics.cli.report import Report


def show(report: Report, form: Any, confidence: float = 0.95) -> None:
    """`form` is `"json"`, `"text"`, or a format of `ResultsTable.to_text`."""
    if form == "json":
        print(report.to_json())
        for note in report.account.notes if sys.stderr.isatty() else ():
            print(f"Note: {printable(note)}", file=sys.stderr)
        return
    from xpmetrics.cli import printing  # which loads Rich

    if report.table is None:
        printing.print_report(report, confidence)
    elif form == "text":
        printing.print_around_table(report, sys.stdout, repr(report.table))
    else:
        # The table alone goes to standard output, so that it can be saved as it is.
        printing.print_around_table(report, sys.stderr, "")
        sys.stdout.write(report.table.to_text(form))
