"""Development files, from which a calibration is fitted or a threshold is chosen."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from xpmetrics.cli.flags import format_of
from xpmetrics.cli.messages import InputError, counted, prefixing_errors
from xpmetrics.cli.questions import Ambiguity, Answer, with_value
from xpmetrics.cli.request import Request, System
from xpmetrics.cli.trials import Trials, load_trials, open_files


def load_development(
    request: Request, arguments: Namespace, flag: str, paths: list[str]
) -> list[Trials]:
    """The development rows of each system. `paths` are the values of `flag`."""
    systems = request.systems
    if len(paths) == 1 and len({system.path for system in systems}) == 1:
        paths = paths * len(systems)  # The systems are columns of one file.
    if paths and len(paths) != len(systems):
        raise InputError(
            f"{flag} is given {counted(len(paths), 'time')} for"
            f" {counted(len(systems), 'score file')}; give it once for each, in their order"
        )
    prefix = flag.removeprefix("--").removesuffix("-from")
    requests = [
        _request_for(request, replace(system, path=path), arguments, prefix)
        for system, path in zip(systems, paths, strict=False)
    ]
    with prefixing_errors(flag):
        return [_load(own, request, system) for own, system in zip(requests, systems, strict=False)]


def _request_for(request: Request, system: System, arguments: Namespace, prefix: str) -> Request:
    """The file is read with the flags of the scores, unless it has its own with this `prefix`."""

    def own(name: str) -> Any:
        return getattr(arguments, f"{prefix}_{name}")

    if request.key and not own("key"):  # The flags for a key's columns hold only for a key.
        request = replace(request, key_id=None, label=None, same=None, weight=None, filters=[])
    return replace(
        request,
        prefix=f"--{prefix}-",
        systems=[replace(system, name=None, score=own("score") or system.score)],
        key=own("key"),
        label=own("label") or request.label,
        weight=own("weight") or request.weight,
        filters=own("filter") or request.filters,
        score_format=format_of(arguments, f"{prefix}-", like=""),
        key_format=format_of(arguments, f"{prefix}-key-", like="key-"),
        has_default_metrics=False,
        positives=None,
        negatives=None,
        by=None,
        clusters=None,
        attack=None,
        event=None,
        spoof=None,
    )


def _load(own: Request, request: Request, system: System) -> Trials:
    """`own` is for the development file, and `request` for the evaluated rows of this `system`."""
    try:
        trials = load_trials(own, open_files(own))
    except InputError as error:
        if isinstance(error, Ambiguity) or own.key or not request.key:
            raise
        flag = f"{own.prefix}key"
        raise Ambiguity(
            f"{error}. It was read without --key; if its labels are in a key, pass {flag}",
            [Answer(f"They are in {request.key} too", with_value(flag, request.key))],
        ) from None
    if (own.systems[0].path, own.filters) == (system.path, request.filters):
        trials.account.notes.append(
            f"the development rows of {system.path} are the evaluated ones, which flatters it"
        )
    if not trials.is_binary or not 0 < positive_share(trials) < 1:
        raise InputError(
            f"{trials.systems[0]} must have both positive and negative rows, and one score for each"
        )
    return trials


def positive_share(trials: Trials) -> float:
    weight = np.ones(len(trials.truth)) if trials.weight is None else trials.weight
    return float(weight @ trials.truth / (weight.sum() or 1))


def described(dev: Trials) -> str:
    """Where the rows come from, for the report."""
    choices = dev.account.choices
    return f"{len(dev.truth):,} rows: {choices['scores']}, with the labels in {choices['labels']}"
