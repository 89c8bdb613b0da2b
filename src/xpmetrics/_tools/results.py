"""What the tools return. These load with the package, so that any export can be read back."""

from typing import Any, NamedTuple

from xpmetrics._backend import named_result
from xpmetrics._types import ResultArray


@named_result
class Interval(NamedTuple):
    """An estimate with its confidence interval, from `bootstrap` or `delong`."""

    estimate: ResultArray
    low: ResultArray
    high: ResultArray
    standard_error: ResultArray


@named_result
class Comparison(NamedTuple):
    """`difference` is a - b, and `pvalue` is two-sided."""

    difference: ResultArray
    low: ResultArray
    high: ResultArray
    pvalue: ResultArray


@named_result
class Grouped(NamedTuple):
    """The sorted ids of the groups and their results, from `by_group`."""

    ids: ResultArray
    values: Any


@named_result
class Aggregated(NamedTuple):
    """A value for each of the sorted ids, from `aggregate`."""

    values: ResultArray
    ids: ResultArray


@named_result
class Bounds(NamedTuple):
    """Limits that are sure to hold the exact value, from `Accumulator.bounds`."""

    low: ResultArray
    high: ResultArray
