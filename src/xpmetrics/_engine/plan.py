"""A metric is a plan: how to read the rows, which statistics to gather, and a formula."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader
from xpmetrics._statistics.mergeable import Mergeable
from xpmetrics._statistics.sums import Summed
from xpmetrics._statistics.sweep import Ask, Whole

Need: TypeAlias = Mergeable | Ask | Whole


class Context:
    """What a formula works with: the backend, and a way to object without waiting for it."""

    def __init__(self, ops: Backend) -> None:
        self.ops = ops
        self.xp = ops.xp
        self.warnings: list[tuple[Array, str]] = []
        self.refusals: list[tuple[Array, str]] = []

    def warn(self, undefined: Array, message: str) -> None:
        """Warn, when eager, if any element is true."""
        self.warnings.append((undefined, message))

    def refuse(self, bad: Array, message: str) -> None:
        """Raise if this holds for every batch slice; else, or under a trace, give NaN."""
        self.refusals.append((bad, message))


class Plan(NamedTuple):
    reader: Reader
    needs: tuple[Need, ...]
    formula: Callable[..., Any]  # of a context and the value of each need
    undefined: str | None = "it divides zero by zero"  # why it can be NaN; None: do not warn
    binnable: bool = False  # the formula is monotone in its questions, and those have limits
    ragged: bool = False  # the result's length depends on the data, or it is text
    may_be_empty: bool = False  # it has a value even if no row carries weight

    @property
    def stacks_groups(self) -> bool:
        """Whether groups or resamples can be a batch axis of its statistics."""
        return not self.ragged and not any(isinstance(need, Whole) for need in self.needs)


Planner: TypeAlias = Callable[[Rows], Plan]


def mean_of(ctx: Context, summed: Summed) -> Array:
    return summed.mean(ctx.ops)


def total_of(ctx: Context, summed: Summed) -> Array:
    return summed.total
