"""The table of a paper. Each cell is what `results_table` gives for it.

That function takes one prediction for each system, and one set of options. Here a system also has
its own threshold, and an attack its own verifier, so the cells come from the `Calculator`.
"""

from collections.abc import Callable, Iterator
from typing import Any

from xpmetrics._engine.metric import METRICS
from xpmetrics._tools.tables.computing import pairs_to_compare, with_holm
from xpmetrics._tools.tables.grids import Entry, PairedEntry
from xpmetrics._tools.tables.table import ResultsTable
from xpmetrics.cli.catalogue import RequestedMetric
from xpmetrics.cli.computing import Calculator, Part
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.report import Result


def table_of(
    calculator: Calculator,
    parts: list[Part],
    baseline: int | str | None,
    has_intervals: bool,
    title_of: Callable[[RequestedMetric], str],
) -> ResultsTable:
    """`baseline` is the place of a system, or `"all"`."""
    names = calculator.trials.systems
    if len(set(names)) < len(names):
        raise InputError("two systems are the same column of one file; --score-of chooses another")
    entries, differences, directions = [], [], {}
    for part in parts:
        for at, name in enumerate(names):
            for metric in calculator.metrics:
                result = calculator.of_system(metric, part, at, has_intervals)
                for column, numbers in _by_column(title_of(metric), result):
                    directions[column] = METRICS[metric.function_name].direction(metric.options)
                    figures = map(numbers.get, ("value", "threshold", "low", "high"))
                    entries.append(Entry._make((name, part.group, column, part.size, *figures)))
        for a, b in pairs_to_compare(list(range(len(names))), baseline):
            for metric in calculator.metrics:
                result = calculator.of_pair(metric, part, a, b)
                for column, numbers in _by_column(title_of(metric), result):
                    if "pvalue" in numbers:
                        limits = (numbers[x] if has_intervals else None for x in ("low", "high"))
                        place = names[a], names[b], part.group, column
                        tested = numbers["value"], *limits, numbers["pvalue"]
                        differences.append(PairedEntry._make((*place, *tested)))
    level = calculator.uncertainty.confidence if has_intervals else None
    return ResultsTable(entries, with_holm(differences), directions, level)


def _by_column(title: str, result: Result) -> Iterator[tuple[str, dict[str, Any]]]:
    """A result of two parts has two columns, such as `error_rates.fpr` and `error_rates.fnr`."""
    if not isinstance(result["value"], dict):
        yield title, result
        return
    for part in result["value"]:
        numbers = {name: x[part] for name, x in result.items() if isinstance(x, dict)}
        yield f"{title}.{part}", numbers
