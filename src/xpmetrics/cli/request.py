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
class System:
    """One score file, and what the flags say of it alone."""

    path: str  # empty if there is a file for each class
    name: str | None = None
    score: str | None = None
    direction: str | None = None  # which scores mean positive: "higher" or "lower"

    @property
    def sign(self) -> int:
        """The factor that makes a high score mean positive."""
        return -1 if self.direction == "lower" else 1


@dataclass(frozen=True)
class Request:
    """Most fields are the flags of their names. A column is given as the user wrote it."""

    task: Task
    has_default_metrics: bool
    needs_probabilities: bool
    is_calibrated: bool  # so several score columns are fused, and the fit finds their direction
    has_development: bool
    systems: list[System]
    score_format: Format
    key: str | None
    key_format: Format
    positives: str | None
    negatives: str | None
    id: str | None
    key_id: str | None
    label: str | None
    predicted: list[str]
    same: str | None
    query: str | None
    weight: str | None
    by: str | None
    clusters: str | None
    attack: str | None
    event: str | None
    positive: str | None
    spoof: str | None
    letter_case: str | None
    filters: list[str]
    aggregate: Aggregation | None
    drop_missing: bool
    all_rows: bool
    by_position: bool
    prefix: str = "--"  # of the flags that a development file has for itself: `--calibrate-label`

    def describe(self) -> dict[str, str]:
        """The flags that change which rows are evaluated, for the report."""
        choices = {"filter": ", ".join(self.filters)} if self.filters else {}
        if self.aggregate:
            choices["aggregate"] = f"the {self.aggregate} of each id's scores"
        return choices
