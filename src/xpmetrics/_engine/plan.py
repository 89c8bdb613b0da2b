"""A plan: how to read the rows, which statistics to build of them, and a formula over those."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._intake.outline import Outline
from xpmetrics._intake.samples import Reader
from xpmetrics._statistics.base import Mergeable, Statistic

Range: TypeAlias = tuple[float, float]

ZERO_TO_ONE = (0.0, 1.0)
NOT_NEGATIVE = (0.0, math.inf)
AT_MOST_ONE = (-math.inf, 1.0)
UNBOUNDED = (-math.inf, math.inf)


class Plan(NamedTuple):
    """How one metric, with its options, is computed from rows of one outline.

    It is kept for later calls, so it may close over options and the outline, but over no array of
    the call.
    """

    reader: Reader
    statistics: tuple[Statistic, ...]
    formula: Callable[..., Any]  # of a context and the value of each statistic
    undefined: str | None = "it divides zero by zero"  # why it can be NaN; None: do not warn
    binnable: bool = False  # the formula is monotone in its questions, and those have limits
    ragged: bool = False  # the result's length depends on the data, or it is text
    may_be_empty: bool = False  # it has a value even if no row carries weight
    # Where the options or the rows make one of these differ from what the metric declares.
    range: Range | None = None
    depends_on_shares: bool | None = None
    # Only for a score of how rows stand to each other, whose intervals cannot repeat a row: the
    # power of the number of rows with which it grows.
    row_power: int | None = None

    @property
    def stackable(self) -> bool:
        """Whether groups or resamples can be a batch axis of its statistics."""
        return not self.ragged and all(statistic.stackable for statistic in self.statistics)

    @property
    def mergeable_statistics(self) -> list[Mergeable]:
        return [statistic for statistic in self.statistics if isinstance(statistic, Mergeable)]


Planner: TypeAlias = Callable[[Outline], Plan]
