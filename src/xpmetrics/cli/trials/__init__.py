"""From tables to the arrays that the metrics take."""

from xpmetrics.cli.request import Request
from xpmetrics.cli.trials import labelled, per_class
from xpmetrics.cli.trials.model import Trials
from xpmetrics.cli.trials.verifier import load_verifier

__all__ = ["Trials", "load_trials", "load_verifier"]


def load_trials(request: Request) -> Trials:
    if request.positives and request.negatives:
        return per_class.load(request, request.positives, request.negatives)
    return labelled.load(request)
