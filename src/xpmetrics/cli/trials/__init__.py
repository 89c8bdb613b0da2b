"""From tables to the arrays that the metrics take."""

import os
from typing import NamedTuple

from xpmetrics.cli.files import Table, read_table
from xpmetrics.cli.request import Request, Task
from xpmetrics.cli.trials import labelled, per_class, rankings
from xpmetrics.cli.trials.model import Trials
from xpmetrics.cli.trials.verifier import load_verifier

__all__ = ["Files", "Trials", "load_trials", "load_verifier", "open_files"]


class Files(NamedTuple):
    """The score files, and the table with the labels: the first of those, if there is no key."""

    tables: list[Table]
    key: Table

    def is_trec(self, request: Request) -> bool:
        return rankings.with_trec_columns(request, *self).is_trec


def open_files(request: Request) -> Files | None:
    """None if there is a file for each class."""
    if not request.files:
        return None
    first = read_table(request.files[0], request.score_format)
    tables = [first] + [
        first if _same_file(path, request.files[0]) else read_table(path, request.score_format)
        for path in request.files[1:]
    ]
    return Files(tables, read_table(request.key, request.key_format) if request.key else first)


def _same_file(a: str, b: str) -> bool:
    return a == b or (os.path.exists(a) and os.path.exists(b) and os.path.samefile(a, b))


def load_trials(request: Request, files: Files | None) -> Trials:
    if files is None:
        return per_class.load(request)
    loader = rankings if request.task is Task.RANKINGS else labelled
    trials: Trials = loader.load(rankings.with_trec_columns(request, *files), *files)
    return trials
