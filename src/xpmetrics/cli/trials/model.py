"""The arrays that the metrics see, and the account of how they were chosen."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from xpmetrics.cli.files import Table
from xpmetrics.cli.trials.classes import Categories, Mask


@dataclass(frozen=True)
class Files:
    """The score files, and the table with the labels: the first of those, if there is no key.

    Where a file's form settles its columns, they are among `ids`, and among `values` for its scores
    or labels.
    """

    tables: list[Table]
    key: Table
    ids: dict[Table, list[int]] = field(default_factory=dict)
    values: dict[Table, int] = field(default_factory=dict)
    are_runs: bool = False  # then each table's `ids` are its query and its item
    is_trec: bool = False  # a file is in a form that only rankings have, so trec_eval's rules hold


@dataclass
class Account:
    choices: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    dropped: int = 0


@dataclass
class Trials:
    """`truth` is 1 and 0 for two classes, a code into `classes` for more, or numbers to predict."""

    truth: NDArray[Any]
    predictions: list[NDArray[Any]]
    systems: list[str]
    account: Account
    classes: list[str] | None = None
    is_binary: bool = False
    weight: NDArray[Any] | None = None
    groups: Categories | None = None
    shared: Mask | None = None
    attacks: Categories | None = None
    clusters: Categories | None = None
    filtered_to: list[list[str]] = field(default_factory=list)  # what each filter's column has left
    events: Mask | None = None
    spoof: Mask | None = None
    queries: NDArray[Any] | None = None
    positive_column: int | None = None  # of two columns of scores, if the labels or a flag say
