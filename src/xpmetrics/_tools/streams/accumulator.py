"""The accumulator itself: an immutable value that moves its state on and off a backend."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from xpmetrics._backend import (
    Backend,
    Kept,
    arrays_in,
    backend_for,
    backend_for_state,
    detached,
    register_pytree,
)
from xpmetrics._engine.call import refuse_lazy
from xpmetrics._intake.containers import refuse_shuffled_indexes
from xpmetrics._intake.row_format import RowFormat
from xpmetrics._intake.rows import Rows
from xpmetrics._tools.intervals.settings import BootstrapSettings
from xpmetrics._tools.results import Grouped
from xpmetrics._tools.selection import Metrics, given, select
from xpmetrics._tools.streams import buckets, held_arrays, saving, seen_queries, state
from xpmetrics._tools.streams.intervals import intervals_of_stream
from xpmetrics._tools.streams.results import NO_DATA, Results
from xpmetrics._tools.streams.running import as_leaves, run, run_beside, store, stored_in
from xpmetrics._tools.streams.seen_queries import SeenQueries
from xpmetrics._tools.streams.setup import Setup
from xpmetrics._tools.streams.state import Held, State
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label

Batch = tuple[Rows, Any, Any]  # the rows, their groups and their clusters


class Accumulator:
    """Metrics of rows that come a batch at a time, in any split and any order.

    It is immutable: `update` and `merge` return a new one. It is a JAX pytree. To keep it, use
    `state_dict`: a pickle is for transport within one version of xpmetrics.

    Parameters
    ----------
    metrics, **options
        As in `evaluate`, but no plain functions: see `xpmetrics.extend`.
    bins
        None keeps rank metrics exact, by holding the scores. A count, or rising edges, gives them
        a state of fixed size in which a bin counts as a tie, and `bounds` for the exact value.
    num_classes
        Says that the labels are 0..k-1. Counts over several classes need this or ``labels``.
    like
        An example prediction. It fixes the state's shapes before any update, as the carry of
        `lax.scan` needs.
    group_count
        Keeps each metric apart for so many groups, whose ids 0..g-1 `update` takes.
    intervals
        Also keeps what `interval` needs: each statistic for each of 128 buckets of the rows.
    class_weight, ignore_index, axis
        The shared keywords: see `xpmetrics`. The classes cannot be ``"balanced"`` in a stream.

    Examples
    --------
    >>> acc = xm.Accumulator("accuracy_score").update([1, 1, 1], [1, 1, 1]).update([1], [0])
    >>> float(acc.compute())
    0.75
    """

    __slots__ = ("_format", "_held", "_queries", "_setup", "_state")
    _setup: Setup
    _format: RowFormat | None  # None until the first batch
    _state: State  # as `running.store` leaves it; empty until the first batch
    _held: Held
    _queries: SeenQueries | None

    def __init__(
        self,
        metrics: Metrics,
        *,
        bins: int | ArrayLike | None = None,
        num_classes: int | None = None,
        axis: Axis = 0,
        like: ArrayLike | None = None,
        group_count: int | None = None,
        intervals: bool = False,
        class_weight: ClassWeight | None = None,
        ignore_index: Label | None = None,
        **options: Any,
    ) -> None:
        keywords = {**options, **given(class_weight=class_weight, ignore_index=ignore_index)}
        selection, columns = select(metrics, keywords, given(num_classes=num_classes))
        for name in columns:
            raise TypeError(f"{name} has a value per row: pass it to update")
        setup = Setup(selection, bins, axis, group_count, intervals)
        self.__setstate__((setup, None, None, {}, {}))
        if like is not None:
            shaped = self._adding(
                lambda ops, x: (setup.rows_like(ops, x), None, None), detached(like)
            )
            self._format, self._state = shaped._format, shaped._state

    def update(
        self,
        y_true: ArrayLike | None,
        y_pred: ArrayLike,
        sample_weight: ArrayLike | None = None,
        where: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        **columns: ArrayLike | None,
    ) -> "Accumulator":
        """With one more batch, which may be empty, wholly masked, or of one class.

        In host memory, bad values raise at once. On a device the update does not wait: they are
        remembered, and `compute` raises. PyTorch tensors are detached from their graphs.

        Parameters
        ----------
        y_true, y_pred
            As the metrics take them.
        sample_weight, where
            The shared keywords: see `xpmetrics`.
        groups
            With ``group_count``: the id of each row's group. An eager update then waits for the
            device.
        clusters
            With ``intervals``: a string or an integer for each row, such as its speaker. A cluster
            may be spread over batches, and over accumulators that are merged.
        **columns
            A metric's own arrays with a value per row, such as ``attack=``.

        Returns
        -------
        Accumulator
            A new one. This one is unchanged.
        """
        setup = self._setup
        taken = setup.selection.take_columns(columns)
        inputs = setup.selection.inputs(y_true, y_pred, sample_weight, where, taken)
        for name in columns:
            raise TypeError(f"update() got an unexpected keyword argument {name!r}")
        refuse_lazy("Accumulator.update, unlike evaluate,", *inputs.arrays, groups, clusters)
        if (groups is None) != (setup.group_count is None):
            raise TypeError("groups= in update and group_count= in Accumulator go together")
        if clusters is not None and not setup.intervals:
            raise TypeError("clusters= is for intervals: pass intervals=True to Accumulator")
        if groups is not None or clusters is not None:
            ids = given(groups=groups, clusters=clusters)
            refuse_shuffled_indexes({"y_true": y_true, "y_pred": y_pred, **ids})

        def rows_of(ops: Backend, y_pred: Any, groups: Any, clusters: Any, *others: Any) -> Batch:
            batch = inputs.holding([others[0], y_pred, *others[1:]])
            rows = setup.row_kind.lay_out(ops, batch, setup.arguments, streamed=True)
            return rows, groups, clusters

        # The prediction comes first, as the first array that is not on the host picks the device.
        arrays = map(detached, (inputs.pred, groups, clusters, inputs.truth, *inputs.arrays[2:]))
        return self._adding(rows_of, *arrays, recipe=(setup, self._format, tuple(inputs.columns)))

    def merge(self, other: "Accumulator") -> "Accumulator":
        """With the rows of another accumulator of the same metrics."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not {type(other).__name__}")
        if other._setup != self._setup:
            raise ValueError(
                "these accumulators do not fit: their metrics, options, bins, groups or axis differ"
            )
        if self._format is None or other._format is None:
            return other if self._format is None else self
        self._format.require_fit(other._format)
        queries = seen_queries.joined(self._queries, other._queries)
        return self._merged([self._state, other._state], other._held, queries)

    def all_reduce(self, axis_name: Any) -> "Accumulator":
        """Inside `shard_map` or `pmap`: merged over the devices along `axis_name`, on each one."""
        self._require_data()
        ops = backend_for(*self._state.values())
        state.refuse_growth_in_trace(ops, self._held)
        gathered = [ops.runner.gather_devices(x, axis_name) for x in self._state.values()]
        per_device = [
            dict(zip(self._state, own, strict=True)) for own in zip(*gathered, strict=True)
        ]
        return self._merged(per_device, {}, self._queries)

    def compute(self) -> Any:
        """What `evaluate`, or `by_group`, gives on all the rows so far. A bin counts as a tie."""
        return self._results(lambda results: results.values(self._held))

    def interval(
        self, confidence_level: float = 0.95, rng: "int | np.random.Generator | None" = None
    ) -> Any:
        """With ``intervals=True``: what `bootstrap` gives on all the rows so far.

        With bins, the limits also allow for the `bounds` of the exact value. With groups, the
        result is `Grouped`, as that of `compute` is.

        Parameters
        ----------
        confidence_level, rng
            As in `bootstrap`.
        """
        if not self._setup.intervals:
            raise ValueError("this accumulator has kept nothing for intervals: pass intervals=True")
        resampling = BootstrapSettings(confidence_level, rng).checked().resampling()
        return self._results(lambda results: intervals_of_stream(results, self._held, resampling))

    def bounds(self) -> Any:
        """With bins: `(low, high)` for each metric, sure to hold its value on the exact scores."""
        if self._setup.bins is None:
            raise ValueError("bounds are for an accumulator with bins: without, compute is exact")
        # Rounding, of the sums and of the result's type, must not carry a limit past the value.
        result_float = backend_for_state(arrays_in(self._state)).result_float
        slack = max(2.0**-40, float(np.finfo(result_float).eps))
        return self._results(lambda results: results.bounds(slack))

    def state_dict(self) -> dict[str, np.ndarray[Any, Any]]:
        """The state as a flat dict of NumPy arrays, in a format that every later release opens.

        No array is wider than 32 bits, so JAX without x64 leaves them whole. This copies the state,
        with the rows of an exact stream, to the host.
        """
        return saving.save(self._setup, self._format, self._state, self._held, self._queries)

    def load_state_dict(self, state: Mapping[str, Any]) -> "Accumulator":
        """A new accumulator of these metrics, whose rows are those of a `state_dict`.

        The arrays may be any library's. Metrics are matched by name and options, in any order, and
        any other difference is a `ValueError`. The state lies on the host until the next update.
        """
        row_format, stored, held, queries = saving.load(self._setup, state)
        if self._format is not None and row_format is not None:
            self._format.require_fit(row_format)
        elif self._format is not None:
            row_format, stored = self._format, saving.blank(self._setup, self._format)
        return self._with(row_format, queries, stored, held)

    def __repr__(self) -> str:
        names = ", ".join(str(selected.key) for selected in self._setup.selection.items)
        return f"<Accumulator of {names}{', with bins' if self._setup.bins else ''}>"

    # As a value for pickle and JAX

    def __getstate__(self) -> tuple[Any, ...]:
        return self._setup, self._format, self._queries, self._state, self._held

    def __setstate__(self, parts: tuple[Any, ...]) -> None:
        register_pytree(Accumulator)
        self._setup, self._format, self._queries, self._state, self._held = parts

    def tree_flatten(self) -> tuple[dict[str, Any], tuple[Any, ...]]:
        """The arrays by the names that `state_dict` gives them, and all that is not an array.

        There are also a seal and some derivatives, which `running.py` explains.
        """
        arrays = as_leaves(self._setup, self._state) | held_arrays.as_leaves(self._held)
        arrays = dict(sorted(arrays.items()))
        return arrays, (self._setup, self._format, self._queries, tuple(arrays))

    @classmethod
    def tree_unflatten(cls, static: tuple[Any, ...], children: Iterable[Any]) -> "Accumulator":
        *parts, names = static
        arrays = dict(zip(names, children, strict=True))
        held = {name: arrays.pop(name) for name in filter(held_arrays.is_held, names)}
        made = object.__new__(cls)
        made.__setstate__((*parts, arrays, held_arrays.from_leaves(held)))
        return made

    def _with(
        self, row_format: RowFormat | None, queries: SeenQueries | None, stored: State, held: Held
    ) -> "Accumulator":
        """Another accumulator of the same metrics."""
        made = object.__new__(type(self))
        made.__setstate__((self._setup, row_format, queries, stored, held))
        return made

    # Each step runs on a backend. Held rows leave it as `Kept`, as results may be narrowed.

    def _adding(
        self, rows_of: Callable[..., Batch], *inputs: Any, recipe: Any = None
    ) -> "Accumulator":
        """With the batch that `rows_of(ops, *inputs)` lays out."""
        setup = self._setup

        def work(ops: Backend, before: State, *arrays: Any) -> tuple[Any, ...] | None:
            rows, groups, clusters = rows_of(ops, *arrays)
            if not rows.size:
                return None
            own_format = RowFormat.of(rows)
            row_format = self._format or own_format
            row_format.require_fit(own_format)
            names, grouping = setup.state_names(row_format), setup.grouping(rows, groups)
            after, more = state.add(setup, names, before, rows, grouping, clusters)
            state.refuse_growth_in_trace(ops, more)
            rest = row_format, ops.stored(more), SeenQueries.of(rows)
            return store(ops, setup, after), Kept(rest)

        found = run(setup, work, [self._state], *inputs, recipe=recipe)
        if found is None:
            return self
        stored, kept = found
        row_format, more, new_queries = kept.tree
        queries = seen_queries.joined(self._queries, new_queries)

        # The held rows differ at each update, so they join in a step of their own, with no recipe.
        def hold(ops: Backend, *arrays: Any) -> Kept:
            depth = len(row_format.batch)
            return Kept(ops.hand_out(state.merge_held(ops, depth, self._held, more)))

        held = run_beside(self._state, inputs, hold).tree if more else self._held
        return self._with(row_format, queries, stored_in(stored), held)

    def _merged(self, parts: list[State], more: Held, queries: SeenQueries | None) -> "Accumulator":
        setup, row_format = self._setup, self._require_data()

        def work(ops: Backend, *parts: State) -> tuple[Any, Kept]:
            added = more
            if setup.intervals and more:  # their buckets turn as those of the second state do
                turned = partial(buckets.turned_rows, ops, turn=buckets.turn_for(ops, *parts))
                added = {name: tuple(map(turned, chunks)) for name, chunks in more.items()}
            held = ops.hand_out(state.merge_held(ops, len(row_format.batch), self._held, added))
            merge = partial(state.merge, ops, setup, setup.state_names(row_format))
            return store(ops, setup, reduce(merge, parts)), Kept(held)

        stored, held = run(setup, work, parts)
        return self._with(row_format, queries, stored_in(stored), held.tree)

    def _results(self, read: Callable[[Results], list[Any]]) -> Any:
        row_format, setup = self._require_data(), self._setup

        def work(ops: Backend, fixed: State) -> tuple[Any, list[Any]]:
            ids = None if setup.group_count is None else ops.arange(setup.group_count)
            return ids, read(Results(ops, setup, row_format, fixed))

        ids, found = run(setup, work, [self._state])
        return (
            setup.selection.pack(found)
            if ids is None
            else Grouped(ids, setup.selection.pack(found))
        )

    def _require_data(self) -> RowFormat:
        if self._format is None:
            raise ValueError(NO_DATA)
        return self._format
