"""From tables to the arrays that the metrics take."""

import os

from xpmetrics.cli.files import Source
from xpmetrics.cli.request import Request, Task
from xpmetrics.cli.trials import labelled, per_class, rankings, runs, true_pairs
from xpmetrics.cli.trials.model import Files, Trials
from xpmetrics.cli.trials.verifier import Verifier

__all__ = ["Files", "Trials", "Verifier", "load_trials", "open_files"]


def open_files(request: Request) -> Files | None:
    """None if there is a file for each class."""
    if request.positives:
        return None
    paths, sources = [system.path for system in request.systems], list[Source]()
    for path in paths:
        earlier = (x for x, other in zip(sources, paths, strict=False) if _same_file(path, other))
        sources.append(next(earlier, None) or Source(path, request.score_format))
    if request.key is None:
        return Files([source.table for source in sources], sources[0].table)
    key = Source(request.key, request.key_format)
    return runs.recognise(request, sources, key) or Files([x.table for x in sources], key.table)


def _same_file(a: str, b: str) -> bool:
    return a == b or (os.path.exists(a) and os.path.exists(b) and os.path.samefile(a, b))


def load_trials(request: Request, files: Files | None) -> Trials:
    if files is None:
        return per_class.load(request)
    loader = rankings if request.task is Task.RANKINGS else labelled
    trials: Trials = loader.load(request, true_pairs.with_labels(request, files))
    return trials
