"""Giving a report to the user: as JSON, or as tables."""

import sys

from xpmetrics.cli.messages import printable
from xpmetrics.cli.report import Report


def show(report: Report, as_json: bool, confidence: float = 0.95) -> None:
    if not as_json:
        from xpmetrics.cli.printing import print_report  # which loads Rich

        print_report(report, confidence)
        return
    print(report.to_json())
    for note in report.account.notes if sys.stderr.isatty() else ():
        print(f"Note: {printable(note)}", file=sys.stderr)
