"""What the user asked for, apart from the metrics."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from xpmetrics.cli.files import Format

Aggregation = Literal["mean", "max", "min", "median"]


class Task(Enum):
    """What the files must hold for the chosen metrics."""

    SCORES = "class labels and scores"
    LABELS = "true and predicted class labels"
    VALUES = "true and predicted numbers"
    CLUSTERS = "two labellings of the rows"
    RANKINGS = "the grades and scores of each query's items"

    @property
    def predicts_labels(self) -> bool:
        return self in (Task.LABELS, Task.CLUSTERS)


@dataclass(frozen=True)
class Request:
    task: Task
    probabilities: bool
    files: list[str]
    score_columns: list[str | None]
    score_format: Format
    key: str | None
    key_format: Format
    positives: str | None
    negatives: str | None
    id: str | None
    key_id: str | None
    label: str | None
    same: str | None
    query: str | None
    weight: str | None
    by: str | None
    attack: str | None
    event: str | None
    positive: str | None
    spoof: str | None
    filters: list[str]
    aggregate: Aggregation | None
    drop_missing: bool
    by_position: bool
    lower_is_positive: bool
    fuses: bool  # several score columns are systems, not classes
    is_trec: bool = False

    def describe(self) -> dict[str, str]:
        """The flags that change which rows are evaluated, for the report."""
        choices = {"filter": ", ".join(self.filters)} if self.filters else {}
        if self.aggregate:
            choices["aggregate"] = f"the {self.aggregate} of each id's scores"
        return choices
