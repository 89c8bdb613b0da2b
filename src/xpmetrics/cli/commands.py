"""`xpmetrics evaluate` and `xpmetrics compare`."""

from argparse import Namespace
from collections.abc import Callable
from types import ModuleType

import numpy as np

from xpmetrics._backend.namespaces import name_of
from xpmetrics.cli import backend, catalogue
from xpmetrics.cli.calibration import Calibrator
from xpmetrics.cli.computing import Calculator, Part, Scale
from xpmetrics.cli.development import load_development
from xpmetrics.cli.explaining import explain
from xpmetrics.cli.flags import check_flags, format_of, request_of, wants_table
from xpmetrics.cli.messages import InputError, noting_warnings
from xpmetrics.cli.options import OPTIONS, Uncertainty
from xpmetrics.cli.progress import progress
from xpmetrics.cli.report import Report, Results
from xpmetrics.cli.request import Request, Task
from xpmetrics.cli.showing import show
from xpmetrics.cli.systems import find_system
from xpmetrics.cli.table import table_of
from xpmetrics.cli.thresholds import choose_threshold
from xpmetrics.cli.trials import Trials, Verifier, load_trials, open_files

_MOST_CLASSES_TO_PLOT = 1000

_COST_OF_INTERVAL = 10  # about, in evaluations of its metric


def run(arguments: Namespace) -> None:
    with progress() as announce:
        report = _Command(arguments, announce).report()
    show(report, "json" if arguments.json else arguments.format or "text", arguments.confidence)


class _Command:
    """One command. Making it reads the files, and `report` computes."""

    def __init__(self, arguments: Namespace, announce: Callable[[str], None]) -> None:
        self.arguments, self.announce = arguments, announce
        self.names, request = self._asked(is_trec=False)
        self.baseline = arguments.baseline
        if self.baseline not in (None, "all"):
            self.baseline = find_system(request.systems, self.baseline, "--baseline")
        announce("Reading")
        files = open_files(request)
        self.is_trec = files is not None and files.is_trec
        if self.is_trec:  # which has other default metrics
            self.names, request = self._asked(is_trec=True)
        self.request, self.trials = request, load_trials(request, files)
        del files
        if arguments.names:
            self.trials.systems = [str(system.name) for system in request.systems]
        self.to_calibrate = load_development(request, arguments, "--calibrate", arguments.calibrate)
        self.to_choose_from = load_development(
            request, arguments, "--threshold-from", arguments.threshold_from
        )
        self.verifier = None
        if arguments.asv:
            self.verifier = Verifier(arguments, format_of(arguments, "asv-"), self.trials)
        self.others: dict[str, list[object]] = {}  # further keys of the JSON, by system

    def _asked(self, is_trec: bool) -> tuple[list[str], Request]:
        names = catalogue.metric_names(self.arguments, is_trec)
        task = catalogue.task_of(names, self.arguments)
        check_flags(self.arguments, task)
        return names, request_of(self.arguments, names, task)

    def report(self) -> Report:
        arguments, trials = self.arguments, self.trials
        resamples = arguments.ci or arguments.command == "compare" or self.baseline is not None
        work = len(trials.truth) * (_COST_OF_INTERVAL if resamples else 1)
        with (
            backend.namespace(arguments.backend, work) as xp,
            noting_warnings(trials.account.notes),
        ):
            try:
                return self._computed(xp)
            except (ValueError, TypeError) as error:  # The library's word on bad input.
                flags = {option.keyword: option.flag for option in OPTIONS}
                culprit = flags.get(str(error).partition(" ")[0], " and ".join(trials.systems))
                raise InputError(f"{culprit}: {error}") from None

    def _computed(self, xp: ModuleType) -> Report:
        arguments, trials, is_table = self.arguments, self.trials, wants_table(self.arguments)
        scales = [self._scale_of(xp, system) for system in range(len(trials.systems))]
        thresholds = [scale.threshold for scale in scales]
        metrics = catalogue.bind(
            self.names, arguments, trials, self.request.task, self.is_trec, thresholds
        )
        # A table is `results_table`'s, which has one method for all its cells.
        how = Uncertainty(arguments.confidence, arguments.resamples, arguments.seed, not is_table)
        calculator = Calculator(xp, trials, metrics, scales, self.verifier, how, self.announce)
        pooled, groups = calculator.pooled(), calculator.groups()
        report = Report(pooled.size, _class_rows(trials), name_of(xp), trials.account, metrics, {})
        report.others = {name: _one_or_all(x) for name, x in self.others.items()}
        if trials.queries is not None:
            report.others["queries"] = int(trials.queries.max()) + 1
        if is_table:
            is_for_programs = arguments.json or arguments.format == "csv"
            report.table = table_of(
                calculator,
                [pooled, *groups],
                self.baseline,
                arguments.ci,
                lambda metric: metric.name if is_for_programs else metric.title,
            )
        else:
            report.pooled = self._results(calculator, pooled)
            if trials.groups:
                report.groups = {str(x.group): self._results(calculator, x) for x in groups}
                report.group_rows = {str(x.group): x.size for x in groups}
        if arguments.plot:
            self._draw(calculator, report.class_rows)
        explain(report, calculator, [pooled, *groups], self.request.task, arguments)
        return report

    def _scale_of(self, xp: ModuleType, at: int) -> Scale:
        """Calibrate one system's scores and choose its threshold, as far as the flags ask."""
        system, trials, account = self.request.systems[at], self.trials, self.trials.account
        scale = Scale(system.sign, self.arguments.threshold, None)
        number = f" {at + 1}" if len(trials.systems) > 1 else ""
        if self.to_calibrate:
            to_llr = Calibrator(xp, self.to_calibrate[at], self.arguments.p_target or 0.5)
            trials.predictions[at] = to_llr(trials.predictions[at])
            for dev in self.to_choose_from[at : at + 1]:
                dev.predictions = [to_llr(dev.predictions[0])]
            scale = scale._replace(sign=1, prior_odds=to_llr.fit.prior_odds)
            account.choices[f"llr{number}"] = to_llr.describe()
            account.notes += to_llr.notes(system)
            self.others.setdefault("calibration", []).append(to_llr.fit._asdict())
        if self.to_choose_from:
            dev = self.to_choose_from[at]
            criterion = catalogue.threshold_criterion(self.arguments, dev)
            threshold, words = choose_threshold(xp, dev, criterion, scale.sign)
            scale = scale._replace(threshold=threshold)
            account.choices[f"threshold{number}"] = words
            account.notes += dev.account.notes
            self.others.setdefault("threshold", []).append(threshold)
        return scale

    def _results(self, calculator: Calculator, part: Part) -> Results:
        if self.arguments.command == "compare":
            return {x.name: calculator.of_pair(x, part, 0, 1) for x in calculator.metrics}
        has_intervals = self.arguments.ci
        return {x.name: calculator.of_system(x, part, 0, has_intervals) for x in calculator.metrics}

    def _draw(self, calculator: Calculator, counts: tuple[int, int] | None) -> None:
        has_curves = self.request.task is Task.SCORES and counts is not None
        if has_curves and 0 in (counts or ()):
            raise InputError("--plot: the curves need both positive and negative rows")
        if len(self.trials.classes or []) > _MOST_CLASSES_TO_PLOT:
            raise InputError(
                f"--plot: a confusion matrix shows up to {_MOST_CLASSES_TO_PLOT} classes"
            )
        self.announce("Drawing")
        from xpmetrics.cli import figure

        path, method = self.arguments.plot, self.arguments.eer_method or "nearest"
        figure.write(path, calculator, has_curves, method)
        self.trials.account.choices["plot"] = path


def _one_or_all(of_systems: list[object]) -> object:
    return of_systems[0] if len(of_systems) == 1 else of_systems


def _class_rows(trials: Trials) -> tuple[int, int] | None:
    if not trials.is_binary:
        return None
    positives = int(np.count_nonzero(trials.truth))
    return positives, len(trials.truth) - positives
