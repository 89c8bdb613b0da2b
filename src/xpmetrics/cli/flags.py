"""Which flags go together, and what they ask of the files."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from xpmetrics.cli import catalogue
from xpmetrics.cli.files import Format
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.request import Request, Task

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def check_flags(arguments: Namespace, task: Task) -> None:
    def refuse(flags: str, reason: str) -> None:
        for flag in flags.split():
            if getattr(arguments, flag.replace("-", "_")) not in (None, False, []):
                raise InputError(f"--{flag} does not apply {reason}")

    per_class = [arguments.positives, arguments.negatives]
    if any(per_class) if arguments.scores else not all(per_class):
        raise InputError("give either a score file, or both --positives and --negatives")
    if any(per_class):
        refuse("key label same positive weight by attack", "to --positives and --negatives")
        if task is not Task.SCORES:
            raise InputError(f"these metrics need {task.value}, not one file of scores per class")
    if not arguments.key:
        refuse("key-id", "without --key")
    else:
        refuse("by-position", "with --key, which is joined by id")
    if arguments.same:
        refuse("label", "with --same, which makes the labels")
    if not arguments.calibrate:
        refuse("calibrate-key calibrate-filter", "without --calibrate")
    else:
        check_p_target(arguments)
    if task is not Task.SCORES:
        refuse("calibrate", f"to metrics on {task.value}")
    if task in (Task.LABELS, Task.VALUES, Task.CLUSTERS):
        refuse("lower-is-positive", f"to metrics on {task.value}")
    if task is Task.RANKINGS:
        refuse("plot aggregate", "to the retrieval metrics")
    else:
        refuse("query", "to these metrics; it is for such as --metrics ndcg@10,map")
    if task is Task.VALUES:
        refuse("positive same plot", "to regression metrics")
    if task is Task.CLUSTERS:
        refuse("positive same plot aggregate", "to the clustering scores")
        if not (arguments.label and arguments.score):
            raise InputError("the clustering scores need their two columns as --label and --score")
    inputs = [arguments.scores or arguments.scores_b, arguments.key, arguments.asv, *per_class]
    inputs += [arguments.calibrate, arguments.calibrate_key]
    if inputs.count("-") + (arguments.scores_b == "-" != arguments.scores) > 1:
        raise InputError("only one file can come from standard input")
    if not 0 < arguments.confidence < 1:
        raise InputError("--confidence must lie between 0 and 1, such as 0.95")
    if arguments.plot and Path(arguments.plot).suffix.lower() not in _PICTURE_SUFFIXES:
        raise InputError(f"--plot: the name must end in {', '.join(_PICTURE_SUFFIXES)}")
    if arguments.plot and not Path(arguments.plot).parent.is_dir():
        raise InputError(f"--plot: there is no folder {Path(arguments.plot).parent}")


def check_p_target(arguments: Namespace) -> None:
    if arguments.p_target is not None and not 0 < arguments.p_target < 1:
        raise InputError("--p-target must lie between 0 and 1, such as 0.05")


def format_of(arguments: Namespace, prefix: str, like: str | None = None) -> Format:
    """What the flags with this prefix say, or else those with the prefix `like`."""

    def given(name: str) -> Any:
        prefixes = [prefix] if like is None else [prefix, like]
        found = (getattr(arguments, each.replace("-", "_") + name) for each in prefixes)
        return next((value for value in found if value is not None), None)

    return Format(
        separator=given("separator"),
        header={"yes": True, "no": False}.get(given("header")),
        decimal={"point": ".", "comma": ","}.get(given("decimal")),
        skip_lines=given("skip_lines") or 0,
        encoding=given("encoding"),
        flag_prefix=f"--{prefix}",
    )


def request_of(arguments: Namespace, names: list[str], task: Task) -> Request:
    needs_probabilities = any(catalogue.prediction_of(name) == "probability" for name in names)
    return Request(
        task=task,
        probabilities=needs_probabilities and not arguments.calibrate,
        files=[path for path in (arguments.scores, arguments.scores_b) if path is not None],
        score_columns=[arguments.score, arguments.score_b or arguments.score],
        score_format=format_of(arguments, ""),
        key=arguments.key,
        key_format=format_of(arguments, "key-"),
        positives=arguments.positives,
        negatives=arguments.negatives,
        id=arguments.id,
        key_id=arguments.key_id,
        label=arguments.label,
        same=arguments.same,
        query=arguments.query,
        weight=arguments.weight,
        by=arguments.by,
        attack=arguments.attack,
        event=arguments.event,
        positive=arguments.positive,
        spoof=arguments.spoof,
        filters=arguments.filter,
        aggregate=arguments.aggregate,
        drop_missing=arguments.drop_missing,
        by_position=arguments.by_position,
        lower_is_positive=arguments.lower_is_positive,
        fuses=bool(arguments.calibrate),
    )
