"""What a command found, and its JSON form."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

from xpmetrics import ResultsTable
from xpmetrics.cli.catalogue import RequestedMetric
from xpmetrics.cli.trials.model import Account

Result = dict[str, Any]
"""`value`, and where they apply `threshold`, `low`, `high`, `a`, `b`, `difference`, `pvalue`."""

Results = dict[str, Result]


@dataclass
class Report:
    rows: int
    class_rows: tuple[int, int] | None
    backend: str
    account: Account
    metrics: list[RequestedMetric]
    pooled: Results
    groups: dict[str, Results] | None = None
    group_rows: dict[str, int] = field(default_factory=dict)
    others: dict[str, Any] = field(default_factory=dict)  # more keys of the JSON
    row_word: str = "rows"
    table: ResultsTable | None = None  # in the place of `pooled` and `groups`

    def to_json(self) -> str:
        content: dict[str, Any] = {"rows": self.rows}
        if self.class_rows:
            content["positives"], content["negatives"] = self.class_rows
        content |= {"dropped": self.account.dropped, **self.others}
        content["metrics"] = {
            metric.name: self.pooled.get(metric.name, {})
            | ({"options": metric.options} if metric.options else {})
            for metric in self.metrics
        }
        if self.table is not None:
            content["results"] = _records(self.table.columns)
            content["comparisons"] = _records(self.table.comparisons)
        if self.groups is not None:
            content |= {"groups": self.groups, "group_rows": self.group_rows}
        content |= {
            "backend": self.backend,
            "choices": self.account.choices,
            "notes": self.account.notes,
        }
        return json.dumps(_finite(content), indent=2, allow_nan=False)


def _records(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
