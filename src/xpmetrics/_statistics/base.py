"""What a metric's formula is computed from. Each statistic says for itself how it can be built."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

from xpmetrics._backend import Backend, map_leaves
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec


class Statistic:
    """Subclasses are `spec`s, so that metrics that need the same one can share it."""

    mergeable = False  # it has a fixed size, and those of two sets of rows give that of both
    by_row = False  # rows add to it one by one, so they may lie on different machines
    gathered = False  # if they may not: one worker is to collect the rows for it
    stackable = True  # groups or resamples can be a batch axis of it
    additive = False  # to merge is to add
    # The inputs that it takes as any floats, and of which a bad value leaves its total not finite.
    checks: tuple[Literal["truth", "pred"], ...] = ()
    # It leaves the prediction's columns to a primitive that takes them in pieces by itself.
    spares_columns = False
    # Work on the samples before `build`, which the statistics with the same function share.
    prepare: Callable[[Samples], Samples] | None = None
    # For `FromSweep`: what is sorted, and what is asked of it.
    problems: Any = None
    question: Any = None

    @property
    def cells(self) -> int:
        """The size of one slice's state, if that follows the classes or the thresholds."""
        return 0

    def prepared(self, samples: Samples) -> Samples:
        return samples if self.prepare is None else self.prepare(samples)

    def build(self, samples: Samples) -> Any:
        raise NotImplementedError

    def merge(self, ops: Backend, a: Any, b: Any) -> Any:
        raise NotImplementedError


class Mergeable(Statistic):
    """Its value is a float array, or a named tuple of them, with the batch axes first."""

    mergeable = by_row = additive = True
    # The named tuple that `build` returns, or None for one array. A stream's state has an array
    # for each of its fields.
    value_type: ClassVar[type | None] = None

    def for_whole_slices(self, rows: int) -> Statistic:
        """A cheaper stand-in for slices of so many rows, whose value will not be merged."""
        return self

    def merge(self, ops: Backend, a: Any, b: Any) -> Any:
        return map_leaves(lambda x, y: x + y, a, b)


@spec
class FromAllRows(Statistic):
    """Anything that needs all the rows at once, such as a curve."""

    compute: Callable[..., Any]  # of the samples and the options
    options: tuple[Any, ...] = ()
    stackable = False

    def build(self, samples: Samples) -> Any:
        return self.compute(samples, *self.options)


SAMPLES = FromAllRows(lambda samples: samples)
