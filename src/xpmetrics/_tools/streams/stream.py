"""What an accumulator holds for metrics that agree on what a row is, and the steps on it."""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import (
    Backend,
    Kept,
    are_plain,
    arrays_in,
    backend_for,
    backend_for_state,
    detached,
    require_one_library,
)
from xpmetrics._engine.conclusion import NoRowsError
from xpmetrics._intake.row_format import RowFormat
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._tools.intervals.rule import Resampling
from xpmetrics._tools.results import Bounds
from xpmetrics._tools.streams import buckets, held_arrays, saving, seen_queries, state
from xpmetrics._tools.streams.intervals import intervals_of_stream
from xpmetrics._tools.streams.names import WEIGHT_KIND
from xpmetrics._tools.streams.results import NO_DATA, Results
from xpmetrics._tools.streams.running import as_leaves, run, store, stored_in
from xpmetrics._tools.streams.seen_queries import SeenQueries
from xpmetrics._tools.streams.setup import Setup
from xpmetrics._tools.streams.state import Held, State

Batch = tuple[Rows, Any, Any]  # the rows, their groups and their clusters


class Computed(NamedTuple):
    """A result for each metric of a stream, and the ids of its groups if it has any."""

    ids: Any
    results: list[Any]


class Stream(NamedTuple):
    """The state of some metrics over the rows so far. Each step gives a new one."""

    setup: Setup
    format: RowFormat | None  # None until the first batch
    queries: SeenQueries | None
    state: State  # as `running.store` leaves it; empty until the first batch
    held: Held
    marker: Any = None  # for the state of CPU tensors: see `running.py`

    @classmethod
    def of(cls, setup: Setup) -> "Stream":
        return cls(setup, None, None, {}, {})

    def shaped_like(self, like: Any) -> "Stream":
        """With no rows, but with the state that predictions like this one need."""
        shaped = self._adding(lambda ops, x: (self.setup.rows_like(ops, x), None, None), like)
        return self._replace(format=shaped.format, state=shaped.state, marker=shaped.marker)

    def emptied(self) -> "Stream":
        """With no rows, and a state of the same shapes on the host."""
        blank = {} if self.format is None else saving.blank(self.setup, self.format)
        return Stream(self.setup, self.format, None, blank, {})

    def updated(self, inputs: Inputs, groups: Any, clusters: Any) -> "Stream":
        setup = self.setup

        def rows_of(
            ops: Backend, y_pred: Any, groups: Any, clusters: Any, y_true: Any, *others: Any
        ) -> Batch:
            batch = inputs.holding((y_true, y_pred, *others))
            rows = setup.row_kind.lay_out(ops, batch, setup.arguments, streamed=True)
            return rows, groups, clusters

        # The prediction comes first, as the first array that is not on the host picks the device.
        given = inputs.pred, groups, clusters, inputs.truth, *inputs.arrays[2:]
        arrays = [x if x is None else detached(x) for x in given]
        return self._adding(rows_of, *arrays, recipe=(setup, self.format, tuple(inputs.columns)))

    def merged(self, other: "Stream") -> "Stream":
        if self.format is None or other.format is None:
            return other if self.format is None else self
        self.format.require_fit(other.format)
        queries = seen_queries.joined(self.queries, other.queries)
        require_one_library(*self.state.values(), other.marker)
        # The result lies where this stream does, or if that is NumPy's, where the other does.
        is_numpys = self.marker is None and are_plain(self.state.values())
        marker = other.marker if is_numpys else self.marker
        return self._merged([self.state, other.state], other.held, queries, marker)

    def reduced_over(self, axis_name: Any) -> "Stream":
        self._require_data()
        ops = backend_for(*self.state.values())
        state.refuse_growth_in_trace(ops, self.held)
        gathered = [ops.runner.gather_devices(x, axis_name) for x in self.state.values()]
        per_device = [
            dict(zip(self.state, own, strict=True)) for own in zip(*gathered, strict=True)
        ]
        return self._merged(per_device, {}, self.queries, None)

    def values(self) -> Computed:
        return self._results(lambda results: results.values(self.held))

    def intervals(self, resampling: Resampling) -> Computed:
        return self._results(lambda results: intervals_of_stream(results, self.held, resampling))

    def bounds(self) -> Computed:
        if self.setup.bins is None:  # means over items, beside a rank metric with bins
            ids, exact = self.values()
            return Computed(ids, [Bounds(x, x) for x in exact])
        # Rounding, of the sums and of the result's type, must not carry a limit past the value.
        result_float = backend_for_state(arrays_in(self.state)).result_float
        slack = max(2.0**-40, float(np.finfo(result_float).eps))
        return self._results(lambda results: results.bounds(slack))

    def saved(self) -> dict[str, Any]:
        return saving.save(self.setup, self.format, self.state, self.held, self.queries)

    def loaded(self, saved: Mapping[str, Any]) -> "Stream":
        row_format, stored, held, queries = saving.load(self.setup, saved)
        if row_format is None:
            return self.emptied()
        if self.format is not None:
            self.format.require_fit(row_format)
        return Stream(self.setup, row_format, queries, stored, held)

    def as_leaves(self) -> dict[str, Any]:
        """The arrays by the names that they are saved under.

        There are also a seal and some derivatives, which `running.py` explains.
        """
        return as_leaves(self.setup, self.state) | held_arrays.as_leaves(self.held)

    def holding(self, leaves: Mapping[str, Any]) -> "Stream":
        """The inverse of `as_leaves`."""
        held = {name: x for name, x in leaves.items() if held_arrays.is_held(name)}
        fixed = {name: x for name, x in leaves.items() if name not in held}
        return self._replace(state=fixed, held=held_arrays.from_leaves(held))

    # Each step runs on a backend. Held rows leave it as `Kept`, as results may be narrowed.

    def _adding(self, rows_of: Callable[..., Batch], *inputs: Any, recipe: Any = None) -> "Stream":
        """With the batch that `rows_of(ops, *inputs)` lays out."""
        setup, has_marker = self.setup, self.marker is not None

        def work(ops: Backend, before: State, *arrays: Any) -> Any:
            rows, groups, clusters = rows_of(ops, *arrays)
            if not rows.size:
                return None
            own_format = RowFormat.of(rows)
            row_format = self.format or own_format
            row_format.require_fit(own_format)
            names, grouping = setup.state_names(row_format), setup.grouping(rows, groups)
            after, more = state.add(setup, names, before, rows, grouping, clusters)
            if more:
                state.refuse_growth_in_trace(ops, more)
                more = ops.stored(more)
            findings = row_format, more, SeenQueries.of(rows)
            return store(ops, setup, after, findings, has_marker)

        found = run(setup, work, [self.state], *inputs, recipe=recipe)
        if found is None:
            return self
        stored, marker, (row_format, more, new_queries) = stored_in(found, self.marker)
        queries = seen_queries.joined(self.queries, new_queries)
        held = self._held_with(more, len(row_format.batch), inputs) if more else self.held
        return Stream(setup, row_format, queries, stored, held, marker)

    def _held_with(self, more: Held, depth: int, inputs: tuple[Any, ...]) -> Held:
        """The held rows differ at each update, so they join in a step that has no recipe."""

        def work(ops: Backend, *arrays: Any) -> Kept:
            return Kept(ops.hand_out(state.merge_held(ops, depth, self.held, more)))

        arrays = [*inputs, self.state.get(WEIGHT_KIND), self.marker]
        held: Held = backend_for_state(arrays).runner.run(work, arrays).tree
        return held

    def _merged(
        self, parts: list[State], more: Held, queries: SeenQueries | None, marker: Any
    ) -> "Stream":
        setup, row_format = self.setup, self._require_data()

        def work(ops: Backend, *states: State) -> Any:
            added = more
            if setup.intervals and more:  # their buckets turn as those of the second state do
                turned = partial(buckets.turned_rows, ops, turn=buckets.turn_for(ops, *states))
                added = {name: tuple(map(turned, chunks)) for name, chunks in more.items()}
            held = ops.hand_out(state.merge_held(ops, len(row_format.batch), self.held, added))
            merge = partial(state.merge, ops, setup, setup.state_names(row_format))
            return store(ops, setup, reduce(merge, states), held, marker is not None)

        stored, new_marker, held = stored_in(run(setup, work, parts, marker=marker), marker)
        return Stream(setup, row_format, queries, stored, held, new_marker)

    def _results(self, read: Callable[[Results], list[Any]]) -> Computed:
        row_format, setup = self._require_data(), self.setup

        def work(ops: Backend, fixed: State) -> tuple[Any, list[Any]]:
            ids = None if setup.group_count is None else ops.arange(setup.group_count)
            return ids, read(Results(ops, setup, row_format, fixed))

        return Computed(*run(setup, work, [self.state], marker=self.marker))

    def _require_data(self) -> RowFormat:
        if self.format is None:
            raise NoRowsError(NO_DATA)
        return self.format
