"""Which flags go together, and what they ask of the files."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from xpmetrics.cli import catalogue
from xpmetrics.cli.arguments import DEVELOPMENT_FLAGS
from xpmetrics.cli.files import Format
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.request import Request, Task
from xpmetrics.cli.systems import systems_of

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
        refuse(
            "key label predicted same positive weight by clusters attack",
            "to --positives and --negatives",
        )
        if task is not Task.SCORES:
            raise InputError(f"these metrics need {task.value}, not one file of scores per class")
    if not arguments.key:
        refuse("key-id", "without --key")
    if arguments.by_position:
        refuse("id key-id aggregate", "with --by-position")
    if arguments.same:
        refuse("label", "with --same, which makes the labels")
    if not arguments.calibrate:
        refuse(" ".join(f"calibrate-{x}" for x in DEVELOPMENT_FLAGS), "without --calibrate")
    else:
        check_p_target(arguments)
    if not arguments.threshold_from:
        own = (f"threshold-{x}" for x in (*DEVELOPMENT_FLAGS, "by"))
        refuse(" ".join(own), "without --threshold-from")
    elif arguments.threshold is not None:
        raise InputError("give either --threshold or --threshold-from")
    if not arguments.asv:
        refuse("asv-by", "without --asv")
    if not (arguments.ci or arguments.baseline or arguments.command == "compare"):
        refuse("clusters", "without --ci or --baseline, as it changes only intervals and tests")
    if len(arguments.scores) < 2:
        refuse("baseline" + " by-position" * (not arguments.key), "to one score file")
    if arguments.json:
        refuse("format", "with --json")
    if task is not Task.SCORES:
        refuse("calibrate threshold-from predicted", f"to metrics on {task.value}")
    if task in (Task.LABELS, Task.VALUES, Task.CLUSTERS):
        refuse("lower-is-positive direction", f"to metrics on {task.value}")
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
    inputs = [*set(arguments.scores), arguments.key, arguments.asv, *per_class]
    inputs += [*arguments.calibrate, *arguments.threshold_from]
    inputs += [arguments.calibrate_key, arguments.threshold_key] * max(len(arguments.scores), 1)
    if inputs.count("-") > 1:
        raise InputError("only one file can come from standard input")
    if not 0 < arguments.confidence < 1:
        raise InputError("--confidence must lie between 0 and 1, such as 0.95")
    if arguments.plot and Path(arguments.plot).suffix.lower() not in _PICTURE_SUFFIXES:
        raise InputError(f"--plot: the name must end in {', '.join(_PICTURE_SUFFIXES)}")
    if arguments.plot and not Path(arguments.plot).parent.is_dir():
        raise InputError(f"--plot: there is no folder {Path(arguments.plot).parent}")


def wants_table(arguments: Namespace) -> bool:
    """Whether to give the table of a paper, and not the report of one system or of a comparison."""
    return arguments.command == "evaluate" and (len(arguments.scores) > 1 or bool(arguments.format))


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
        comments={"yes": True, "no": False}.get(given("comments")),
        sheet=getattr(arguments, f"{prefix}sheet".replace("-", "_")),  # never another file's
        flag_prefix=f"--{prefix}",
    )


def request_of(arguments: Namespace, names: list[str], task: Task) -> Request:
    needs_probabilities = any(catalogue.prediction_of(name) == "probability" for name in names)
    return Request(
        task=task,
        has_default_metrics=arguments.metrics is None and not catalogue.has_threshold(arguments),
        needs_probabilities=needs_probabilities and not arguments.calibrate,
        is_calibrated=bool(arguments.calibrate),
        has_development=bool(arguments.calibrate or arguments.threshold_from),
        systems=systems_of(arguments),
        score_format=format_of(arguments, ""),
        key=arguments.key,
        key_format=format_of(arguments, "key-"),
        positives=arguments.positives,
        negatives=arguments.negatives,
        id=arguments.id,
        key_id=arguments.key_id,
        label=arguments.label,
        predicted=arguments.predicted,
        same=arguments.same,
        query=arguments.query,
        weight=arguments.weight,
        by=arguments.by,
        clusters=arguments.clusters,
        attack=arguments.attack,
        event=arguments.event,
        positive=arguments.positive,
        spoof=arguments.spoof,
        letter_case=arguments.letter_case,
        filters=arguments.filter,
        aggregate=arguments.aggregate,
        drop_missing=arguments.drop_missing,
        by_position=arguments.by_position,
        all_rows=arguments.all_rows,
    )
