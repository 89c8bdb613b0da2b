"""Metrics on resamples: read and sorted once, then computed under many sets of weights."""

from typing import Any

from xpmetrics._backend import Array, map_arrays, map_leaves
from xpmetrics._engine.gather import Shares, gather
from xpmetrics._engine.run import Recipe, explainer
from xpmetrics._engine.verdict import conclude
from xpmetrics._intake.rows import Rows
from xpmetrics._statistics.questions import value_of
from xpmetrics._tools.calling import call_on, stack_results
from xpmetrics._tools.reweighing import Prepared
from xpmetrics._tools.selection import Selection


class Replicas:
    """Every selected metric of one system. Values are lists by the place in the selection."""

    def __init__(self, selection: Selection, rows: Rows) -> None:
        self.selection, self.rows = selection, rows
        self._planned = [
            _Planned(rows.weighted_by(class_weight), recipes)
            for class_weight, recipes in selection.by_class_weight()
        ]

    def estimates(self) -> list[Any]:
        """On the rows as they are, with the usual errors and warnings."""
        found = {place: x for planned in self._planned for place, x in planned.estimates().items()}
        for place, choice in enumerate(self.selection.choices):
            if place not in found:
                found[place] = map_leaves(self.rows.ops.asarray, call_on(choice, self.rows, None))
        return self._values(found)

    def classes(self) -> list[Any]:
        """Equal for two systems if their per-class results are about the same classes."""
        plans = [plan for planned in self._planned for plan in planned.plans.values()]
        return [self.rows.names, *(plan.reader.truth for plan in plans)]

    def under(self, counts: Array) -> list[Any]:
        """With each row repeated by `counts`, whose last batch axis holds the resamples."""
        found = {
            place: x for planned in self._planned for place, x in planned.under(counts).items()
        }
        for place, choice in enumerate(self.selection.choices):
            if place not in found:
                results = [call_on(choice, self.rows, index) for index in self._repeats(counts)]
                found[place] = stack_results(self.rows.ops, results, len(self.rows.batch))
        return self._values(found)

    def _repeats(self, counts: Array) -> list[Array]:
        ops = self.rows.ops
        if ops.traced or any(size > 1 for size in counts.shape[:-2]):
            raise TypeError(
                "your own function is called on the rows of each resample, so it cannot be traced, "
                "and the whole batch must share its labels and mask"
            )
        stops = ops.running_sum(ops.xp.reshape(counts, counts.shape[-2:]))
        return [
            ops.xp.searchsorted(
                stops[at, :], ops.widen(ops.arange(int(stops[at, -1]))), side="right"
            )
            for at in range(stops.shape[0])
        ]

    def _values(self, found: dict[int, Any]) -> list[Any]:
        values = [value_of(found[place]) for place in sorted(found)]
        widened: list[Any] = map_arrays(self.rows.ops.widen, values)
        return widened


class _Planned:
    """The library's metrics that have the same class weights."""

    def __init__(self, rows: Rows, recipes: dict[int, Recipe]) -> None:
        self.rows = rows
        self.names = {place: recipe.metric.info.name for place, recipe in recipes.items()}
        self.plans = {place: recipe.planner(rows) for place, recipe in recipes.items()}
        for place, plan in self.plans.items():
            if not plan.stacks_groups:
                raise TypeError(
                    f"{self.names[place]} has no fixed set of numbers to give intervals for"
                )
        self.shares = Shares(list(self.plans.values()))
        self.prepared = [Prepared.of(rows, share) for share in self.shares.all]
        self.sorts: list[dict[Any, Any]] = [{} for _ in self.prepared]

    def estimates(self) -> dict[int, Any]:
        return self._conclude([gather(self.rows, share) for share in self.shares.all], quiet=False)

    def under(self, counts: Array) -> dict[int, Any]:
        batch, drawn, gathered = self.rows.batch, counts > 0, []

        def arrange(x: Array) -> Array:
            return x[(*[slice(None)] * len(batch), None, ...)]

        for prepared, sorts in zip(self.prepared, self.sorts, strict=True):
            samples = prepared.samples.rearranged((*batch, counts.shape[-2]), arrange).scaled(
                counts
            )
            samples = samples._replace(keep=drawn if samples.keep is None else samples.keep & drawn)
            gathered.append(prepared.gathered(*prepared.compute(samples, arrange, sorts)))
        return self._conclude(gathered, quiet=True)

    def _conclude(self, gathered: list[Any], quiet: bool) -> dict[int, Any]:
        return {
            place: conclude(
                self.rows, self.names[place], plan, *found, explainer(self.rows, plan), quiet
            )
            for (place, plan), found in zip(
                self.plans.items(), self.shares.per_plan(gathered), strict=True
            )
        }
