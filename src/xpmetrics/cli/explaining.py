"""What a reader needs in order to interpret the numbers of a report."""

import math
from argparse import Namespace

from xpmetrics.cli.computing import Calculator, Part
from xpmetrics.cli.messages import counted, first_few, quoted
from xpmetrics.cli.options import Uncertainty
from xpmetrics.cli.report import Report
from xpmetrics.cli.request import Task

_FEWEST_FOR_TESTS = 100  # resamples; from here on, a small p-value is read off a fitted tail


def explain(
    report: Report, calculator: Calculator, parts: list[Part], task: Task, arguments: Namespace
) -> None:
    """Add to the report's heading and its notes. `parts` has all the rows, and then each group."""
    choices, notes, names = report.account.choices, report.account.notes, calculator.trials.systems
    if arguments.calibrate and any(x.prediction == "probability" for x in report.metrics):
        choices["prior"] = "probabilities are at the development rows' share of positives"
    if lower := [name for name, x in zip(names, calculator.scales, strict=True) if x.sign < 0]:
        which = "" if len(lower) == len(names) else f"in {' and '.join(lower)}, "
        choices["polarity"] = (
            f"{which}a low score means positive; scores at or below a threshold pass"
        )
    if undefined := [quoted(part.group) for part in parts[1:] if _has_undefined(part)]:
        notes.append(
            f"{counted(len(undefined), 'group')} with an undefined result: {first_few(undefined)}"
        )

    how = calculator.uncertainty
    descriptions = {
        "DeLong": "DeLong for the ROC AUC",
        "bootstrap": f"bootstrap of {how.resamples:,} resamples, seed {how.seed}",
    }
    if calculator.methods:
        described = "; ".join(descriptions[method] for method in sorted(calculator.methods))
        choices["intervals"] = f"{100 * how.confidence:g}%: {described}"
    is_set = Uncertainty(how.confidence, how.resamples, how.seed) != Uncertainty()
    if is_set and not (arguments.ci or arguments.baseline or arguments.command == "compare"):
        notes.append("--confidence, --resamples and --seed do nothing without --ci")

    if (arguments.baseline or arguments.command == "compare") and how.resamples < _FEWEST_FOR_TESTS:
        notes.append(
            f"with {how.resamples} resamples, no p-value can be under {2 / (how.resamples + 1):.2g}"
            f" even before any correction; pass --resamples {_FEWEST_FOR_TESTS} or more"
        )

    has_both_classes = report.class_rows and 0 not in report.class_rows
    if task is Task.SCORES and has_both_classes and not arguments.calibrate:
        for at, auc in enumerate(calculator.full_aucs(parts[0])):
            if auc < 0.5:
                notes.append(
                    f"{names[at]}: the AUC is {auc:.3f}, under 0.5; if the scores run the other"
                    f" way, {_how_to_turn(calculator, at, arguments)}"
                )


def _has_undefined(part: Part) -> bool:
    values = (result["value"] for results in part.values for result in results.values())
    return any(isinstance(value, float) and math.isnan(value) for value in values)


def _how_to_turn(calculator: Calculator, system: int, arguments: Namespace) -> str:
    is_lower = calculator.scales[system].sign < 0
    if len(calculator.scales) > 1 or arguments.direction:
        return f"pass --direction {system + 1}={'higher' if is_lower else 'lower'}"
    return f"{'leave out' if is_lower else 'pass'} --lower-is-positive"
