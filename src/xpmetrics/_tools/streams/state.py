"""An accumulator's state: how a batch adds to it, and how two merge.

The part of a fixed size is a flat dict of float64 arrays, under the names of `names.py`. Every dict
of the state is sorted by name, as JAX would leave it.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._engine import retained
from xpmetrics._engine.executor import Executor, PartialResult
from xpmetrics._engine.grouping import Grouping
from xpmetrics._engine.planning import Sweep
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import BAD_ID, CLEAN, VALIDITY_MERGES, Samples, Validity
from xpmetrics._statistics.bins import Binned
from xpmetrics._tools.streams import buckets
from xpmetrics._tools.streams.names import WEIGHT_KIND, MetricNames, StateNames, StatisticNames
from xpmetrics._tools.streams.setup import Setup

# `WEIGHT_KIND` holds the place of the most general weights so far. Counts are integers unless some
# batch had float weights.
WEIGHT_KINDS = (None, "integer", "float")

GROUPS = "groups"  # the column that held rows keep their group in

State: TypeAlias = dict[str, Array]
Held: TypeAlias = dict[str, retained.Chunks]  # the rows of an exact stream

_NO_ROWS = Validity(weight=0.0)
_WEIGHT = Validity._fields.index("weight")
_UNFIT = "these rows do not fit the earlier ones: their classes differ"


def add(
    setup: Setup,
    names: StateNames,
    before: State,
    rows: Rows,
    grouping: Grouping | None,
    clusters: Any = None,
) -> tuple[State, Held]:
    """The state with `rows` added, and what must be held of them. `before` may be empty."""
    ops, state = rows.ops, before.copy()
    executor = Executor(setup.plans, rows)
    split = None if grouping is None else grouping.split
    results, samples = executor.build_part(split=split, keep_samples=setup.intervals)
    columns: dict[str, Array] = {}  # to hold beside the rows
    bad_ids: Any = 0
    if grouping is not None:
        columns[GROUPS] = grouping.codes
        bad_ids = ops.as_int(ops.asarray(grouping.has_bad_id)) * BAD_ID
    if setup.intervals:
        if clusters is None and rows.origin.ids_by_item and rows.origin.pooled:
            # The elements of an item are not independent, so each item is a cluster of its own.
            so_far = ops.as_int(ops.asarray(before[buckets.DEALT])) if before else 0
            clusters = ops.arange(rows.origin.pooled[0]) + so_far
        bucket, bad_cluster = buckets.deal(before, rows, clusters)
        columns[buckets.BUCKET], bad_ids = ops.xp.astype(bucket, ops.xp.int8), bad_ids | bad_cluster
        lines = buckets.lines_of(bucket, grouping)
        added = buckets.of_batch(
            names, executor.joint, setup.bucket_bins, samples, lines, clusters is not None
        )
        if before and any(x.shape != before[name].shape for name, x in added.items()):
            raise ValueError(_UNFIT)
        state |= buckets.merged(ops, names, setup.bucket_bins, before, added) if before else added
    is_unweighted = bool(before) and _is_unweighted(setup, before, rows)
    for own, (validity, values) in zip(names.metrics, results, strict=True):
        if not before:
            shape = rows.batch + setup.subsets
            state.update(
                zip(own.checks, (ops.full(shape, float(x)) for x in _NO_ROWS), strict=True)
            )
        if columns:
            validity = validity._replace(faults=validity.faults | bad_ids)
        _add_checks(ops, state, own.checks, validity)
        for place, value in zip(own.statistics, values, strict=True):
            if before:
                _add_value(ops, state, place, value, is_unweighted and place.statistic.counts_rows)
            else:
                _start_value(ops, state, place, value)
    if not before:
        state[WEIGHT_KIND] = ops.full((), 0.0)
    if rows.weight is not None:
        kind = WEIGHT_KINDS.index("float" if ops.kind(rows.weight) == "float" else "integer")
        state[WEIGHT_KIND] = ops.clip(state[WEIGHT_KIND], float(kind))

    held: Held = {}
    if setup.bins is None:
        for name, (first, *_) in names.held.items():
            read, reader = (
                _with_columns(samples[first], columns),
                executor.joint.plans[first].reader,
            )
            held[name] = (retained.chunk_of(read, rows, reader),)
    else:
        for name, sweep in names.sweeps.items():
            read = samples[sweep.metrics[0]]
            by_group = None if grouping is None else partial(_of_each_group, grouping, read, sweep)
            earlier = bins_in(before, name) if before else None
            _put_bins(state, name, setup.bins.add(ops, earlier, sweep.problems(read), by_group))
    return state if before else dict(sorted(state.items())), held


def _is_unweighted(setup: Setup, before: State, rows: Rows) -> bool:
    """Whether it is known, with no wait for a device, that no row so far has had a weight."""
    if rows.weight is not None or setup.has_class_weight:
        return False
    return rows.ops.runner.reads_without_waiting and not before[WEIGHT_KIND]


def merge(ops: Backend, setup: Setup, names: StateNames, a: State, b: State) -> State:
    """The state of the rows of both."""
    if any(x.shape != b[name].shape for name, x in a.items()):
        raise ValueError(_UNFIT)
    state = a.copy()
    for own in names.metrics:
        _add_checks(ops, state, own.checks, Validity._make(b[name] for name in own.checks))
        for place in own.statistics:
            state.update({name: a[name] + b[name] for name in place.residues})
            _add_value(ops, state, place, place.value_in(b))
    if setup.bins is not None:
        for name in names.sweeps:
            _put_bins(state, name, setup.bins.merge(ops, bins_in(a, name), bins_in(b, name)))
    if setup.intervals:
        depth = a[names.metrics[0].checks[0]].ndim - len(setup.subsets)
        turned = buckets.turned(ops, b, buckets.turn_for(ops, a, b), depth)
        state |= buckets.merged(ops, names, setup.bucket_bins, a, turned)
    state[WEIGHT_KIND] = ops.xp.maximum(a[WEIGHT_KIND], b[WEIGHT_KIND])
    return state


def totals(ops: Backend, state: State, names: MetricNames) -> PartialResult:
    """One metric's part of the state, in new arrays, as a formula may hand one to the caller."""
    xp, values = ops.xp, []
    for place in names.statistics:
        sums = {name: ops.copy(ops.asarray(state[name])) for name in place.sums}
        for name, residue in zip(place.sums, place.residues, strict=False):
            # The residue of an infinite sum is NaN.
            sums[name] = sums[name] + xp.where(xp.isfinite(state[residue]), state[residue], 0.0)
        values.append(place.value_in(sums))
    faults, *others = (state[name] for name in names.checks)
    return PartialResult(Validity(ops.as_int(faults), *others), values)


# These change `state` in place, but never an array in it, which an earlier accumulator may share.


def _add_checks(ops: Backend, state: State, names: list[str], found: Validity) -> None:
    if found is CLEAN:  # the usual case on the host, in which only the weight grows
        weight = names[_WEIGHT]
        state[weight] = state[weight] + CLEAN.weight
        return
    for name, merge_field, value in zip(names, VALIDITY_MERGES, found, strict=True):
        if (merged := merge_field(ops, state[name], value)) is not state[name]:
            state[name] = ops.widen(merged)


def _start_value(ops: Backend, state: State, place: StatisticNames, value: Any) -> None:
    arrays = place.arrays_of(value)
    state.update(zip(place.sums, arrays, strict=True))
    state.update(zip(place.residues, map(ops.xp.zeros_like, arrays), strict=False))


def _add_value(
    ops: Backend, state: State, place: StatisticNames, value: Any, is_exact: bool = False
) -> None:
    """With `is_exact`, both are whole numbers, whose sum leaves no residue."""
    arrays = place.arrays_of(value)
    if not place.residues:
        if any(x.shape != state[name].shape for name, x in zip(place.sums, arrays, strict=True)):
            raise ValueError(_UNFIT)
        merged = place.statistic.merge(ops, place.value_in(state), value)
        state.update(zip(place.sums, place.arrays_of(merged), strict=True))
        return
    for name, residue, b in zip(place.sums, place.residues, arrays, strict=True):
        a = state[name]
        if a.shape != b.shape:
            raise ValueError(_UNFIT)
        # Knuth's two-sum: the last line adds exactly what `a + b` lost to rounding.
        state[name] = total = a + b
        if not is_exact:
            part_of_b = total - a
            state[residue] = state[residue] + ((a - (total - part_of_b)) + (b - part_of_b))


def bins_in(state: Mapping[str, Array], name: str) -> Binned:
    return Binned._make(state.get(f"{name}-bins_{field}") for field in Binned._fields)


def _put_bins(state: State, name: str, binned: Binned) -> None:
    for field, array in zip(Binned._fields, binned, strict=True):
        if array is not None:
            if state.get(key := f"{name}-bins_{field}", array).shape != array.shape:
                raise ValueError(_UNFIT)
            state[key] = array


def _with_columns(samples: Samples, columns: Mapping[str, Array]) -> Samples:
    """The samples with further columns of shape `(rows,)`, such as each row's group."""
    if not columns:
        return samples
    shape = (*[1] * len(samples.batch), samples.size)
    further = {name: samples.xp.reshape(x, shape) for name, x in columns.items()}
    return samples._replace(columns={**samples.columns, **further})


def _of_each_group(
    grouping: Grouping, samples: Samples, sweep: Sweep, function: Callable[..., Any]
) -> Any:
    return grouping.apply(samples, lambda groups, _: function(sweep.problems(groups)))


def merge_held(ops: Backend, depth: int, a: Held, b: Held) -> Held:
    """`depth` is the number of batch axes."""
    refuse_growth_in_trace(ops, a | b)
    names = sorted(a | b)
    return {name: retained.extended(ops, a.get(name, ()), b.get(name, ()), depth) for name in names}


def refuse_growth_in_trace(ops: Backend, held: Held) -> None:
    if held:
        ops.runner.refuse_trace(
            ValueError(
                "an exact rank metric holds its scores, so its state grows, which a JAX trace "
                "cannot do: pass bins= for a state of fixed size, or update outside the trace"
            )
        )
