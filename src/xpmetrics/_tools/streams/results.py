"""From an accumulator's state to each metric's result, or to its bounds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._engine import stream
from xpmetrics._engine.gather import compute
from xpmetrics._engine.stream import Form
from xpmetrics._engine.verdict import conclude
from xpmetrics._statistics.mergeable import Mergeable
from xpmetrics._statistics.questions import value_of
from xpmetrics._tools.streams import retained
from xpmetrics._tools.streams.setup import Setup
from xpmetrics._tools.streams.state import WEIGHT_KINDS, Fixed, Held, refuse_growth_in_trace

NO_DATA = "there is no data: update returns a new accumulator, so keep that"


class Bounds(NamedTuple):
    low: Array
    high: Array


class Results:
    def __init__(self, ops: Backend, setup: Setup, form: Form, fixed: Fixed) -> None:
        kind = "float" if ops.traced else WEIGHT_KINDS[int(fixed.weights)]
        self.ops, self.fixed, self.layout = ops, fixed, setup.layout(ops, form, kind)

    def values(self, held: Held) -> list[Any]:
        return self._conclude(self._from_bins(None) if self.fixed.binned else self._from_rows(held))

    def bounds(self, slack: float) -> list[Bounds]:
        """Each is widened by the relative `slack`."""
        ops, found = self.ops, []
        ends = self._conclude(self._from_bins(0)), self._conclude(self._from_bins(1), quiet=True)
        for plan, *pair in zip(self.layout.plans, *ends, strict=True):
            a, b = map(value_of, pair)
            if plan.binnable:
                low, high = ops.xp.minimum(a, b), ops.xp.maximum(a, b)
                a, b = low * (1 - slack), ops.clip(high * (1 + slack), None, 1.0)
            found.append(Bounds(a, b))
        return found

    def _from_rows(self, held: Held) -> list[Iterator[Any]]:
        """For each plan, the values of its needs that are not mergeable."""
        refuse_growth_in_trace(self.ops, held)
        layout, found = self.layout, {}
        if not held and any(owner is not None for owner in layout.owners):
            raise ValueError(NO_DATA)
        for owner, chunks in held.items():
            plans = [p for p, its in zip(layout.plans, layout.owners, strict=True) if its == owner]
            needs = [need for p in plans for need in p.needs if not isinstance(need, Mergeable)]
            samples = retained.as_samples(self.ops, chunks, layout.form.batch)
            found[owner] = iter(compute(samples, needs))
        return [iter(()) if owner is None else found[owner] for owner in layout.owners]

    def _from_bins(self, limit: int | None) -> list[Iterator[Any]]:
        """Likewise; with `limit` 0 or 1, the values that give one of the bounds."""
        layout, answers = self.layout, {}
        assert layout.setup.bins is not None
        for sweep, binned in zip(layout.sweeps, self.fixed.binned, strict=True):
            steps = layout.setup.bins.steps(self.ops, binned, split_at_edges=limit is not None)
            for ask in sweep.asks:
                question = stream.question_at(layout.plans, ask)
                answers[ask] = (question if limit is None else question.limits()[limit]).answer(
                    steps
                )
        return [stream.answers_of(answers, place) for place in range(len(layout.plans))]

    def _conclude(self, others: list[Iterator[Any]], quiet: bool = False) -> list[Any]:
        layout, results = self.layout, []
        each = zip(layout.setup.recipes, layout.plans, self.fixed.tallies, others, strict=True)
        for recipe, plan, tally, rest in each:
            values, findings = stream.in_order(plan, tally.totals(), rest), tally.found(self.ops)
            name = recipe.metric.info.name
            results.append(conclude(layout.rows, name, plan, findings, values, quiet=quiet))
        return results
