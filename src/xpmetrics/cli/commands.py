"""`xpmetrics evaluate` and `xpmetrics compare`."""

import math
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np

import xpmetrics as xm
from xpmetrics._backend.namespaces import name_of
from xpmetrics.cli import backend, catalogue
from xpmetrics.cli.computing import Calculator
from xpmetrics.cli.files import Format
from xpmetrics.cli.messages import InputError, counted, first_few, printable, quoted
from xpmetrics.cli.options import OPTIONS, Uncertainty
from xpmetrics.cli.progress import progress
from xpmetrics.cli.report import Report
from xpmetrics.cli.request import Request, Task
from xpmetrics.cli.trials import Trials, load_trials, load_verifier

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
_MOST_CLASSES_TO_PLOT = 1000
_ROWS_WORTH_A_GPU = 1_000_000  # NumPy scores fewer in less time than a GPU takes to start.


def run(arguments: Namespace) -> None:
    names = catalogue.metric_names(arguments)
    task = catalogue.task_of(names, arguments)
    _check_flags(arguments, task)
    with progress() as announce:
        report = _evaluate(arguments, names, task, announce)
    if arguments.json:
        print(report.to_json())
        if sys.stderr.isatty():
            for note in report.account.notes:
                print(f"Note: {printable(note)}", file=sys.stderr)
    else:
        from xpmetrics.cli.printing import print_report

        print_report(report, arguments.confidence)


def _check_flags(arguments: Namespace, task: Task) -> None:
    def refuse(flags: str, reason: str) -> None:
        for flag in flags.split():
            if getattr(arguments, flag.replace("-", "_")) not in (None, False):
                raise InputError(f"--{flag} does not apply {reason}")

    per_class = [arguments.positives, arguments.negatives]
    if any(per_class) if arguments.scores else not all(per_class):
        raise InputError("give either a score file, or both --positives and --negatives")
    if any(per_class):
        refuse("key label positive weight by attack", "to --positives and --negatives")
        if task is not Task.SCORES:
            raise InputError(f"these metrics need {task.value}, not one file of scores per class")
    if not arguments.key:
        refuse("key-id", "without --key")
    else:
        refuse("by-position", "with --key, which is joined by id")
    if task is not Task.SCORES:
        refuse("lower-is-positive", f"to metrics on {task.value}")
    if task is Task.VALUES:
        refuse("positive plot", "to regression metrics")
    inputs = [arguments.scores or arguments.scores_b, arguments.key, arguments.asv, *per_class]
    if inputs.count("-") + (arguments.scores_b == "-" != arguments.scores) > 1:
        raise InputError("only one file can come from standard input")
    if not 0 < arguments.confidence < 1:
        raise InputError("--confidence must lie between 0 and 1, such as 0.95")
    if arguments.plot and Path(arguments.plot).suffix.lower() not in _PICTURE_SUFFIXES:
        raise InputError(f"--plot: the name must end in {', '.join(_PICTURE_SUFFIXES)}")
    if arguments.plot and not Path(arguments.plot).parent.is_dir():
        raise InputError(f"--plot: there is no folder {Path(arguments.plot).parent}")


def _format(arguments: Namespace, prefix: str) -> Format:
    def given(name: str) -> str:
        value: str = getattr(arguments, prefix.replace("-", "_") + name)
        return value

    return Format(
        separator=given("separator"),
        header={"yes": True, "no": False}.get(given("header")),
        decimal={"point": ".", "comma": ","}.get(given("decimal")),
        skip_lines=int(given("skip_lines")),
        flag_prefix=f"--{prefix}",
    )


def _request(arguments: Namespace, names: list[str], task: Task) -> Request:
    return Request(
        task=task,
        probabilities=any(catalogue.prediction_of(name) == "probability" for name in names),
        files=[path for path in (arguments.scores, arguments.scores_b) if path is not None],
        score_columns=[arguments.score, arguments.score_b or arguments.score],
        score_format=_format(arguments, ""),
        key=arguments.key,
        key_format=_format(arguments, "key-"),
        positives=arguments.positives,
        negatives=arguments.negatives,
        id=arguments.id,
        key_id=arguments.key_id,
        label=arguments.label,
        weight=arguments.weight,
        by=arguments.by,
        attack=arguments.attack,
        positive=arguments.positive,
        spoof=arguments.spoof,
        filters=arguments.filter,
        aggregate=arguments.aggregate,
        drop_missing=arguments.drop_missing,
        by_position=arguments.by_position,
    )


def _evaluate(
    arguments: Namespace, names: list[str], task: Task, announce: Callable[[str], None]
) -> Report:
    announce("Reading")
    trials = load_trials(_request(arguments, names, task))
    account, verifier = trials.account, None
    if arguments.asv:
        form = _format(arguments, "asv-")
        verifier = load_verifier(arguments.asv, form, arguments.drop_missing, account)
    metrics = catalogue.bind(names, arguments, trials, task)
    wants_intervals = arguments.ci or arguments.command == "compare"

    is_quick = len(trials.truth) < _ROWS_WORTH_A_GPU and not wants_intervals
    library: backend.Name = (
        "numpy" if arguments.backend == "auto" and is_quick else arguments.backend
    )
    with backend.namespace(library) as xp, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", xm.UndefinedMetricWarning)
        warnings.simplefilter("always", UserWarning)
        try:
            calculator = Calculator(
                xp,
                trials,
                metrics,
                task,
                lower_is_positive=arguments.lower_is_positive,
                verifier=verifier,
                uncertainty=_uncertainty(arguments) if wants_intervals else None,
                announce=announce,
            )
            pooled = calculator.pooled()
            counts = _class_rows(trials)
            report = Report(len(trials.truth), counts, name_of(xp), account, metrics, pooled)
            if trials.groups:
                report.groups, report.group_rows = calculator.grouped()
            if arguments.plot:
                announce("Drawing")
                _draw(arguments, calculator, counts)
            _explain(report, calculator, arguments)
        except (ValueError, TypeError) as error:  # The library's word on bad input.
            flags = {option.keyword: option.flag for option in OPTIONS}
            culprit = flags.get(str(error).partition(" ")[0], " and ".join(trials.systems))
            raise InputError(f"{culprit}: {error}") from None
    messages = (str(warning.message).replace("y_true lacks", "the rows lack") for warning in caught)
    account.notes += dict.fromkeys(messages)
    return report


def _uncertainty(arguments: Namespace) -> Uncertainty:
    return Uncertainty(arguments.confidence, arguments.resamples, arguments.seed)


def _class_rows(trials: Trials) -> tuple[int, int] | None:
    if not trials.is_binary:
        return None
    positives = int(np.count_nonzero(trials.truth))
    return positives, len(trials.truth) - positives


def _draw(arguments: Namespace, calculator: Calculator, counts: tuple[int, int] | None) -> None:
    if counts and 0 in counts and calculator.task is Task.SCORES:
        raise InputError("--plot: the curves need both positive and negative rows")
    if len(calculator.trials.classes or []) > _MOST_CLASSES_TO_PLOT:
        raise InputError(f"--plot: a confusion matrix shows up to {_MOST_CLASSES_TO_PLOT} classes")
    from xpmetrics.cli import figure

    figure.write(arguments.plot, calculator, arguments.threshold, arguments.eer_method or "nearest")
    calculator.trials.account.choices["plot"] = arguments.plot


def _explain(report: Report, calculator: Calculator, arguments: Namespace) -> None:
    """Add what a reader needs in order to interpret the numbers."""
    choices, trials = report.account.choices, calculator.trials
    if arguments.lower_is_positive:
        choices["polarity"] = "a low score means positive; scores at or below a threshold pass"
    if calculator.asv is not None:
        rates = (
            f"{name} {100 * float(rate):.3f}%" for name, rate in calculator.asv._asdict().items()
        )
        choices["verifier"] += f" ({', '.join(rates)})"
    undefined = [
        quoted(group)
        for group, results in (report.groups or {}).items()
        if any(isinstance(r["value"], float) and math.isnan(r["value"]) for r in results.values())
    ]
    if undefined:
        report.account.notes.append(
            f"{counted(len(undefined), 'group')} with an undefined result: {first_few(undefined)}"
        )
    methods = {result["interval"] for result in report.pooled.values() if "interval" in result}
    descriptions = {
        "DeLong": "DeLong for the ROC AUC",
        "bootstrap": f"bootstrap of {arguments.resamples:,} resamples, seed {arguments.seed}",
    }
    if methods:
        described = "; ".join(descriptions[method] for method in sorted(methods))
        choices["intervals"] = f"{100 * arguments.confidence:g}%: {described}"
    if calculator.uncertainty is None and _uncertainty(arguments) != Uncertainty():
        report.account.notes.append("--confidence, --resamples and --seed do nothing without --ci")
    if calculator.task is Task.SCORES and report.class_rows and 0 not in report.class_rows:
        for name, auc in zip(trials.systems, calculator.full_aucs(report.pooled), strict=True):
            if auc < 0.5:
                flag = "--lower-is-positive"
                advice = f"leave out {flag}" if arguments.lower_is_positive else f"pass {flag}"
                report.account.notes.append(
                    f"{name}: the AUC is {auc:.3f}, under 0.5; if the scores run the other way,"
                    f" {advice}"
                )
