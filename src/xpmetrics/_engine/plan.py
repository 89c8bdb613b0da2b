"""A plan: how to read the rows, which statistics to build of them, and a formula over those."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader
from xpmetrics._statistics.base import Statistic

Range: TypeAlias = tuple[float, float]

ZERO_TO_ONE = (0.0, 1.0)
NOT_NEGATIVE = (0.0, math.inf)
AT_MOST_ONE = (-math.inf, 1.0)
UNBOUNDED = (-math.inf, math.inf)


class Caution(str):
    """A warning about a value that is defined, and so no `UndefinedMetricWarning`."""


class Context:
    """What a formula works with: the backend, and a way to object without waiting for it."""

    def __init__(self, ops: Backend, batch: tuple[int, ...], keeps_undefined: bool = False) -> None:
        self.ops, self.batch, self._keeps_undefined = ops, batch, keeps_undefined
        self.xp = ops.xp
        self.warnings: list[tuple[Array, str]] = []
        self.refusals: list[tuple[Array, str]] = []

    def stand_in(self, customary: float) -> float:
        """What to give for an undefined value: NaN if a mean over items will leave it out."""
        return math.nan if self._keeps_undefined else customary

    def warn(self, undefined: Array, message: str) -> None:
        """Warn, when eager, if any element is true."""
        self.warnings.append((undefined, message))

    def distrust(self, arbitrary: Array, message: str) -> None:
        """Warn of a value that looks like an answer. Under a trace, which cannot warn, give NaN."""
        (self.warn if self.ops.runner.can_read else self.refuse)(arbitrary, message)

    def refuse(self, bad: Array, message: str) -> None:
        """Raise if this holds for every batch slice; else, or under a trace, give NaN."""
        if bad is not False:
            self.refusals.append((bad, message))


class Plan(NamedTuple):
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

    @property
    def stackable(self) -> bool:
        """Whether groups or resamples can be a batch axis of its statistics."""
        return not self.ragged and all(statistic.stackable for statistic in self.statistics)

    @property
    def mergeable_statistics(self) -> list[Statistic]:
        return [statistic for statistic in self.statistics if statistic.mergeable]


Planner: TypeAlias = Callable[[Rows], Plan]
