"""From an accumulator's state to each metric's result, or to its bounds."""

from typing import Any

from xpmetrics._backend import Array, Backend
from xpmetrics._engine import retained
from xpmetrics._engine.conclusion import NoRowsError
from xpmetrics._engine.grouping import Grouping
from xpmetrics._engine.plan import UNBOUNDED, Range
from xpmetrics._engine.planning import Address
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.row_format import RowFormat
from xpmetrics._intake.rows import Inputs
from xpmetrics._intake.samples import Samples
from xpmetrics._statistics.base import Statistic
from xpmetrics._statistics.questions import value_of
from xpmetrics._statistics.sweep import build_all
from xpmetrics._tools.results import Bounds
from xpmetrics._tools.streams.names import WEIGHT_KIND
from xpmetrics._tools.streams.setup import Setup
from xpmetrics._tools.streams.state import (
    GROUPS,
    WEIGHT_KINDS,
    Held,
    State,
    bins_in,
    refuse_growth_in_trace,
    totals,
)

NO_DATA = "there is no data: update returns a new accumulator, so keep that"


class Results:
    """A state on its backend, from which the results are read."""

    def __init__(self, ops: Backend, setup: Setup, row_format: RowFormat, state: State) -> None:
        kind = WEIGHT_KINDS[int(ops.runner.read(state[WEIGHT_KIND], WEIGHT_KINDS.index("float")))]
        self.ops, self.setup, self.state = ops, setup, state
        self.names, self.executor = (
            setup.state_names(row_format),
            setup.example(ops, row_format, kind),
        )

    def values(self, held: Held) -> list[Any]:
        """The result of each metric."""
        is_binned = self.setup.bins is not None
        return self._conclude(self._from_bins(None) if is_binned else self._from_rows(held))

    def bounds(self, slack: float, quiet: bool = False) -> list[Bounds]:
        """The bounds of each metric. Those from bins are widened by the relative `slack`."""
        executor, found = self.executor, []
        ends = self._conclude(self._from_bins(0), quiet), self._conclude(self._from_bins(1), True)
        for metric, plan, *pair in zip(
            executor.joint.metrics, executor.joint.plans, *ends, strict=True
        ):
            a, b = map(value_of, pair)
            is_exact = not plan.binnable
            found.append(
                Bounds(a, b) if is_exact else self._around(a, b, slack, metric.range(plan))
            )
        return found

    def _around(self, a: Array, b: Array, slack: float, within: Range) -> Bounds:
        """An interval that holds `a` and `b` with some slack, and lies `within` the range."""
        ops, xp = self.ops, self.ops.xp
        low, high = xp.minimum(a, b), xp.maximum(a, b)
        # A value of either sign may be the small difference of large terms.
        least = 1.0 if within == UNBOUNDED else 0.0
        below, above = (
            xp.where(xp.isfinite(x), ops.clip(xp.abs(x), least) * slack, 0.0) for x in (low, high)
        )
        return Bounds._make((ops.clip(low - below, *within), ops.clip(high + above, *within)))

    def _from_rows(self, held: Held) -> dict[Address, Any]:
        """The value of each statistic that is not mergeable, built from the rows that are held."""
        refuse_growth_in_trace(self.ops, held)
        executor = self.executor
        found: dict[Address, Any] = {}
        if self.names.held and not held:
            raise NoRowsError(NO_DATA)
        for key, (metric, *_) in self.names.held.items():
            reading = executor.joint.needs[metric].reading
            places = executor.joint.readings[reading].unmerged
            statistics = [executor.joint.readings[reading].statistics[at] for at in places]
            samples = retained.as_samples(self.ops, held[key], executor.rows.batch)
            values = self._build(samples, statistics)
            found |= {(reading, at): value for at, value in zip(places, values, strict=True)}
        return found

    def _build(self, samples: Samples, statistics: list[Statistic]) -> Any:
        ops, count = self.ops, self.setup.group_count

        def build(some: Samples, arrange: Any = None) -> list[Any]:
            return ops.runner.compiled(build_all, some, statistics)

        if count is None:
            return build(samples)
        codes = ops.xp.reshape(samples.columns[GROUPS], (-1,))
        ids = lay_out(ops, Inputs(codes, codes, keep=codes < count), 0, (GROUPS, GROUPS))
        return Grouping(ids, count).apply(samples, build)

    def _from_bins(self, limit: int | None) -> dict[Address, Any]:
        """The answer to each question about a sweep. A `limit` of 0 or 1 asks for that bound."""
        bins, found = self.setup.bins, {}
        assert bins is not None
        for key, sweep in self.names.sweeps.items():
            steps = bins.steps(self.ops, bins_in(self.state, key), split_at_edges=limit is not None)
            for at, question in sweep.questions.items():
                found[at] = (question if limit is None else question.limits()[limit]).answer(steps)
        return found

    def _conclude(self, others: dict[Address, Any], quiet: bool = False) -> list[Any]:
        merged = [totals(self.ops, self.state, names) for names in self.names.metrics]
        return self.executor.conclude_parts(merged, others, quiet=quiet, subsets=self.setup.subsets)
