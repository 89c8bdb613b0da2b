"""A table's numbers, rounded and laid out in lines and columns, for any format to write."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

_DIGITS_ALONE = 4  # significant digits of a value that has no interval
_DIGITS_OF_WIDTH = 2
_PLAIN_DECIMALS = range(-6, 9)  # past these, a number is written with a power of ten
_LEAST_PVALUE = 0.001


class Entry(NamedTuple):
    system: Any
    group: Any
    metric: Any
    rows: int
    value: float
    threshold: float | None
    low: float | None
    high: float | None


class PairedEntry(NamedTuple):
    system: Any
    baseline: Any
    group: Any
    metric: Any
    difference: float
    low: float | None
    high: float | None
    pvalue: float


class Name(NamedTuple):
    """Text, which a format must escape."""

    text: str


class Figure(NamedTuple):
    """A rounded number, and any limits. Each is written as by Python: `-1.5e+09`, `inf`, `nan`."""

    value: str
    limits: tuple[str, str] | None = None
    is_best: bool = False


class Grid(NamedTuple):
    """The first `names` columns hold names. `blocks` has the lines of each group."""

    header: list[Name]
    blocks: list[list[list[Name | Figure]]]
    names: int
    note: str


def of_entries(
    entries: Sequence[Entry], directions: Mapping[Any, bool | None], level: float | None
) -> Grid:
    """A line for each group and system, with a column for each metric."""
    by_group, blocks, has_best = _split(entries, "group"), [], False
    for group, of_group in by_group.items():
        figures = {}
        for metric, rivals in _split(of_group, "metric").items():
            decimals, best = (
                _decimals((x.value, x.low, x.high) for x in rivals),
                _best(rivals, directions[metric]),
            )
            has_best |= best is not None
            for x in rivals:
                # Rivals share their digits, unless that would give one far more than it needs.
                own = min(decimals, _decimals([(x.value, x.low, x.high)]) + 1)
                figure = _figure(x.value, x.low, x.high, own)
                figures[x.system, metric] = figure._replace(is_best=x.value == best)
        lines: list[list[Name | Figure]] = [
            [
                *_group_name(group, by_group),
                Name(str(system)),
                Figure(f"{own[0].rows:,}"),
                *(figures.get((system, metric), Figure("nan")) for metric in directions),
            ]
            for system, own in _split(of_group, "system").items()
        ]
        blocks.append(lines)
    names = ["Group"] * (len(by_group) > 1) + ["System"]
    header = [Name(str(x)) for x in (*names, "Rows", *directions)]
    notes = [*_about_intervals(level), *["The best of each column and group is marked."] * has_best]
    return Grid(header, blocks, len(names), " ".join(notes))


def of_differences(differences: Sequence[PairedEntry], level: float | None) -> Grid:
    """A line for each comparison."""
    by_group, blocks = _split(differences, "group"), []
    for group, of_group in by_group.items():
        lines: list[list[Name | Figure]] = []
        for x in of_group:
            numbers = x.difference, x.low, x.high
            pvalue = f"<{_LEAST_PVALUE}" if x.pvalue < _LEAST_PVALUE else f"{x.pvalue:.3f}"
            names = (Name(str(name)) for name in (x.system, x.baseline, x.metric))
            figures = _figure(*numbers, _decimals([numbers])), Figure(pvalue)
            lines.append([*_group_name(group, by_group), *names, *figures])
        blocks.append(lines)
    titles = ["Group"] * (len(by_group) > 1) + ["System", "Baseline", "Metric"]
    tests = sum(not math.isnan(x.pvalue) for x in differences)
    notes = ["A difference is the system's value less the baseline's.", *_about_intervals(level)]
    if tests > 1:
        notes.append(f"The p-values have Holm's correction for {tests:,} tests.")
    header = [Name(x) for x in (*titles, "Difference", "p")]
    return Grid(header, blocks, len(titles), " ".join(notes))


def _split(records: Iterable[Any], field: str) -> dict[Any, list[Any]]:
    """The records by their value of a field, in the order in which those first come."""
    found: dict[Any, list[Any]] = {}
    for record in records:
        found.setdefault(getattr(record, field), []).append(record)
    return found


def _group_name(group: Any, all_groups: Mapping[Any, Any]) -> list[Name]:
    if len(all_groups) == 1:
        return []
    overall = "Overall"
    while overall in all_groups:
        overall = f"({overall})"
    return [Name(overall if group is None else as_name(group))]


def as_name(key: Any) -> str:
    """A group of several keys is named by them all."""
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _about_intervals(level: float | None) -> list[str]:
    return [] if level is None else [f"In brackets: {100 * level:g}% confidence intervals."]


def _best(rivals: Sequence[Entry], greater_is_better: bool | None) -> float | None:
    """The value to mark, or None if there is no direction or no contest."""
    values = [x.value for x in rivals if not math.isnan(x.value)]
    if greater_is_better is None or len(values) < 2:
        return None
    return max(values) if greater_is_better else min(values)


def _decimals(numbers: Iterable[tuple[float, float | None, float | None]]) -> int:
    """The decimals for values with their limits: enough to show the narrowest interval's width."""
    numbers = list(numbers)
    widths = [high - low for _, low, high in numbers if low is not None and high is not None]
    if widths := [x for x in widths if 0 < x < math.inf]:
        return _DIGITS_OF_WIDTH - 1 - math.floor(math.log10(min(widths)))
    sizes = [abs(value) for value, _, _ in numbers if 0 < abs(value) < math.inf]
    return _DIGITS_ALONE - 1 - math.floor(math.log10(min(sizes, default=1.0)))


def _figure(value: float, low: float | None, high: float | None, decimals: int) -> Figure:
    if low is None or high is None or math.isnan(value):
        return Figure(_rounded(value, decimals))
    return Figure(_rounded(value, decimals), (_rounded(low, decimals), _rounded(high, decimals)))


def _rounded(number: float, decimals: int) -> str:
    number = round(number, decimals) + 0.0  # which turns -0.0 into 0.0
    if not math.isfinite(number):
        return str(number)
    if decimals in _PLAIN_DECIMALS and abs(number) < 1e12:
        return f"{number:.{max(decimals, 0)}f}"
    if not number:
        return "0"
    return f"{number:.{min(max(math.floor(math.log10(abs(number))) + decimals, 0), 15)}e}"
