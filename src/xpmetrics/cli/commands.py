"""`xpmetrics evaluate` and `xpmetrics compare`."""

import math
from argparse import Namespace
from collections.abc import Callable

import numpy as np

from xpmetrics._backend.namespaces import name_of
from xpmetrics.cli import backend, catalogue
from xpmetrics.cli.calibration import calibrate, load_development
from xpmetrics.cli.computing import Calculator
from xpmetrics.cli.flags import check_flags, format_of, request_of
from xpmetrics.cli.messages import InputError, counted, first_few, noting_warnings, quoted
from xpmetrics.cli.options import OPTIONS, Uncertainty
from xpmetrics.cli.progress import progress
from xpmetrics.cli.report import Report
from xpmetrics.cli.request import Request, Task
from xpmetrics.cli.showing import show
from xpmetrics.cli.trials import Trials, load_trials, load_verifier, open_files

_MOST_CLASSES_TO_PLOT = 1000

_COST_OF_INTERVAL = 10  # about, in evaluations of its metric


def run(arguments: Namespace) -> None:
    with progress() as announce:
        report = _evaluate(arguments, announce)
    show(report, arguments.json, arguments.confidence)


def _asked(arguments: Namespace, is_trec: bool) -> tuple[list[str], Request]:
    names = catalogue.metric_names(arguments, is_trec)
    task = catalogue.task_of(names, arguments)
    check_flags(arguments, task)
    return names, request_of(arguments, names, task)


def _evaluate(arguments: Namespace, announce: Callable[[str], None]) -> Report:
    names, request = _asked(arguments, is_trec=False)
    announce("Reading")
    files = open_files(request)
    if is_trec := files is not None and files.is_trec(request):
        names, request = _asked(arguments, is_trec)
    task, trials = request.task, load_trials(request, files)
    del files
    development = load_development(request, arguments) if arguments.calibrate else None
    account, verifier = trials.account, None
    if arguments.asv:
        form = format_of(arguments, "asv-")
        verifier = load_verifier(arguments.asv, form, arguments.drop_missing, account)
    metrics = catalogue.bind(names, arguments, trials, task, is_trec)
    wants_intervals = arguments.ci or arguments.command == "compare"

    work = len(trials.truth) * (_COST_OF_INTERVAL if wants_intervals else 1)
    with backend.namespace(arguments.backend, work) as xp, noting_warnings(account.notes):
        try:
            fit = calibrate(xp, trials, development, arguments) if development else None
            calculator = Calculator(
                xp,
                trials,
                metrics,
                task,
                lower_is_positive=arguments.lower_is_positive and fit is None,
                prior_odds=None if fit is None else fit.prior_odds,
                verifier=verifier,
                uncertainty=_uncertainty(arguments) if wants_intervals else None,
                announce=announce,
            )
            pooled = calculator.pooled()
            counts = _class_rows(trials)
            report = Report(len(trials.truth), counts, name_of(xp), account, metrics, pooled)
            if fit is not None:
                report.others["calibration"] = fit._asdict()
            if trials.queries is not None:
                report.others["queries"] = int(trials.queries.max()) + 1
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
    if calculator.prior_odds is not None:
        if any(metric.prediction == "probability" for metric in report.metrics):
            choices["prior"] = "probabilities are at the development rows' share of positives"
    elif arguments.lower_is_positive:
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
    is_raw = calculator.task is Task.SCORES and calculator.prior_odds is None
    if is_raw and report.class_rows and 0 not in report.class_rows:
        for name, auc in zip(trials.systems, calculator.full_aucs(report.pooled), strict=True):
            if auc < 0.5:
                flag = "--lower-is-positive"
                advice = f"leave out {flag}" if arguments.lower_is_positive else f"pass {flag}"
                report.account.notes.append(
                    f"{name}: the AUC is {auc:.3f}, under 0.5; if the scores run the other way,"
                    f" {advice}"
                )
