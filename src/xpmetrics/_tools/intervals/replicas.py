"""Metrics on resamples: read and sorted once, then computed under many sets of weights."""

import math
from typing import Any

from xpmetrics._backend import Array, Backend, arrays_in, map_arrays, map_leaves
from xpmetrics._engine.executor import Executor
from xpmetrics._engine.subsets import Subsets
from xpmetrics._intake.decoders import Classes, show
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Samples
from xpmetrics._statistics.questions import value_of
from xpmetrics._tools.calling import call_on, stack_results
from xpmetrics._tools.selection import Selection

_NAMED_CLASSES = 1 << 20  # more are a range of numbers, which would be slow to list


class Estimates:
    """Every selected metric of one system, on the rows as they are."""

    def __init__(self, selection: Selection, rows: Rows) -> None:
        executor = Executor.of(list(selection.configured.values()), rows)
        for each, plan in zip(executor.joint.metrics, executor.joint.plans, strict=True):
            if not plan.stackable:
                name = each.metric.name
                raise TypeError(f"{name} has no fixed set of numbers to give intervals for")
        # For each metric's place: a list of its classes' labels, or else all that decides them.
        self.classes: dict[int, Any] = {}
        for place, plan in zip(selection.configured, executor.joint.plans, strict=True):
            decoder = plan.reader.truth
            self.classes[place] = rows.labels.names, decoder
            if isinstance(decoder, Classes) and len(decoder) <= _NAMED_CLASSES:
                self.classes[place] = [show(rows, code) for code in decoder.codes]
        self.depth = len(rows.batch)
        planned = iter(executor.run())
        found = [
            next(planned)
            if item.metric
            else map_leaves(rows.ops.asarray, call_on(item, rows, None))
            for item in selection.items
        ]
        self.results = found
        self.values = as_values(rows.ops, found)
        # For each metric and each of its arrays: the epsilon of the type in which it was returned.
        self.epsilons = [list(map(rows.ops.epsilon, arrays_in(value_of(x)))) for x in found]


def refuse_other_classes(systems: list[Estimates]) -> None:
    """Raise if the systems have results for each class, and those are not about the same ones."""
    first, *others = systems
    for place, classes in first.classes.items():
        per_class = any(x.ndim > first.depth for x in arrays_in(first.values[place]))
        if per_class and any(own.classes[place] != classes for own in others):
            raise ValueError("the two systems predict different classes: list them with labels=")


class ResampledMetrics:
    """Every selected metric of one system, on resamples."""

    def __init__(self, selection: Selection, rows: Rows) -> None:
        self.selection, self.rows = selection, rows
        self._subsets = Subsets(
            Executor.of(list(selection.configured.values()), rows), reuse_sorts=True
        )
        # The array elements that one resample needs, for its rows and for its statistics.
        cells = rows.size * (rows.pred_columns or 1) + self._subsets.cells(rows.size)
        self.elements = math.prod(rows.batch) * cells

    def under(self, counts: Array) -> list[Any]:
        """Each metric with the rows repeated by `counts`, of shape `(*batch, resamples, rows)`.

        The results have an axis of resamples after the batch axes.
        """
        rows = self.rows
        drawn = counts > 0

        def arrange(x: Array) -> Array:
            """Insert an axis of length 1, which broadcasts against the resamples."""
            return x[(*[slice(None)] * len(rows.batch), None, ...)]

        def reweighted(samples: Samples, function: Any, cells: Any) -> Any:
            samples = samples.rearranged((*rows.batch, counts.shape[-2]), arrange).scaled(counts)
            keep = drawn if samples.keep is None else samples.keep & drawn
            return function(samples._replace(keep=keep), arrange)

        planned = iter(self._subsets.run(reweighted, quiet=True))
        found = []
        for item in self.selection.items:
            if item.metric:
                found.append(next(planned))
            else:
                results = [call_on(item, rows, index) for index in self._repeats(counts)]
                if (stacked := stack_results(rows.ops, results, len(rows.batch))) is None:
                    raise TypeError(f"{item.key} has no fixed set of numbers to give intervals for")
                found.append(stacked)
        return as_values(rows.ops, found)

    def _repeats(self, counts: Array) -> list[Array]:
        """For each resample, the indexes of its rows: row i appears as often as it was drawn."""
        ops = self.rows.ops
        refusal = TypeError(
            "your own function is called on the rows of each resample, so it cannot be traced, and "
            "the whole batch must share its labels and mask: define it with xpmetrics.extend"
        )
        if any(size > 1 for size in counts.shape[:-2]):
            raise refusal
        ops.runner.refuse_trace(refusal)
        # Place p goes to the first row whose running count exceeds p.
        stops = ops.running_sum(ops.xp.reshape(counts, counts.shape[-2:]))
        return [
            ops.xp.searchsorted(
                stops[at, :], ops.widen(ops.arange(int(stops[at, -1]))), side="right"
            )
            for at in range(stops.shape[0])
        ]


def as_values(ops: Backend, results: list[Any]) -> list[Any]:
    """The results in the widest float, with each operating point reduced to its value."""
    values: list[Any] = map_arrays(
        lambda x: ops.widen(ops.asarray(x)), list(map(value_of, results))
    )
    return values
