"""The part of an accumulator's state that its intervals rest on.

Each row is dealt to one of 128 buckets: by its cluster if it has one, and else at random. The state
holds each statistic once more for each bucket, which is all that `intervals/rule.py` needs. With
groups, the buckets of all the groups lie along one axis, group after group.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._engine.grouping import Grouping
from xpmetrics._engine.planning import JointPlan
from xpmetrics._engine.retained import Chunk
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Samples
from xpmetrics._statistics.bins import Binned, Bins
from xpmetrics._statistics.questions import Problems
from xpmetrics._tools.intervals import curves
from xpmetrics._tools.intervals.by_unit import SumsByUnit, UnitSizes, grouping_of
from xpmetrics._tools.intervals.parts import PartTables
from xpmetrics._tools.intervals.units import STORED_BUCKETS, buckets_of_clusters, hashed
from xpmetrics._tools.streams.names import StateNames, StatisticNames

BUCKET = "bucket"  # the column that held rows keep their bucket in
DEALT = "buckets_dealt"  # the number of rows so far
CLUSTERED = "buckets_clustered"  # 1 once a batch has had clusters

Arrays = Mapping[str, Array]


def deal(before: Arrays, rows: Rows, clusters: Any) -> tuple[Array, Any]:
    """The bucket of each row, and the faults of its cluster's id as in `Validity.faults`."""
    if clusters is not None:
        return buckets_of_clusters(rows, clusters, may_wait=False)
    ops = rows.ops
    number = ops.arange(rows.size) + (ops.as_int(before[DEALT]) if before else 0)
    return hashed(number, STORED_BUCKETS), 0


def turn_for(ops: Backend, a: Arrays, b: Arrays) -> Array:
    """By how many places to turn the buckets of state `b`, before it is merged into `a`.

    Each state numbers its rows from 0, so the first rows of all would otherwise share one bucket.
    Clusters must stay where they are, to meet their other rows.
    """
    turn = hashed(ops.as_int(a[DEALT]) + (ops.as_int(b[DEALT]) << 31), STORED_BUCKETS)
    return ops.xp.where(b[CLUSTERED] > 0, 0, turn)


def turned(ops: Backend, state: Arrays, turn: Array, depth: int) -> dict[str, Array]:
    """The state with each bucket moved on by `turn` places. There are `depth` batch axes."""
    found = dict(state)
    for name, x in state.items():
        if name.rpartition("-")[2].startswith(("bucket_", "bins_bucket_")) and x.ndim:
            line = ops.arange(x.shape[depth])
            source = line - line % STORED_BUCKETS + (line + STORED_BUCKETS - turn) % STORED_BUCKETS
            found[name] = ops.xp.take(x, source, axis=depth)
    return found


def turned_rows(ops: Backend, chunk: Chunk, turn: Array) -> Chunk:
    """The same for rows that an exact stream holds."""
    bucket = (ops.as_int(ops.asarray(chunk.columns[BUCKET])) + turn) % STORED_BUCKETS
    return chunk._replace(columns={**chunk.columns, BUCKET: ops.xp.astype(bucket, ops.xp.int8)})


def lines_of(bucket: Array, grouping: Grouping | None) -> tuple[Array, int]:
    """Each row's place on the axis of buckets, and the length of that axis."""
    if grouping is None:
        return bucket, STORED_BUCKETS
    return grouping.group_of_row() * STORED_BUCKETS + bucket, grouping.count * STORED_BUCKETS


def of_batch(
    names: StateNames,
    joint: JointPlan,
    bins: Bins | None,
    samples: Sequence[Samples],
    lines: tuple[Array, int],
    is_clustered: bool,
) -> dict[str, Array]:
    """The arrays of the buckets for one batch alone, from each metric's `samples`."""
    ops, (line, count) = samples[0].ops, lines
    arrays = _by_name(names, PartTables.of(joint, samples, line, count))
    arrays[DEALT] = ops.full((), float(samples[0].size))
    arrays[CLUSTERED] = ops.full((), float(is_clustered))
    if bins is None:
        return arrays
    grouping = grouping_of(ops, line, count)
    for name, own in names.sweeps.items():
        read, problems_of = samples[own.metrics[0]], own.problems

        def by_bucket(tails_of: Any, read: Samples = read, problems_of: Any = problems_of) -> Any:
            return grouping.apply(read, lambda buckets, _: tails_of(problems_of(buckets)))

        problems: Problems = problems_of(read)
        unit = curves.unit_of_each(ops, problems, line)
        squares = curves.squares_by_unit(ops, problems, len(read.batch), unit, count)
        arrays |= _of_sweep(name, bins.add(ops, None, problems, by_bucket), squares)
    return arrays


def merged(
    ops: Backend, names: StateNames, bins: Bins | None, a: Arrays, b: Arrays
) -> dict[str, Array]:
    """The arrays of the buckets for the rows of two states."""
    arrays = _by_name(names, tables_in(names, a).merge(ops, names.joint, tables_in(names, b)))
    arrays[DEALT] = a[DEALT] + b[DEALT]
    arrays[CLUSTERED] = ops.xp.maximum(a[CLUSTERED], b[CLUSTERED])
    if bins is None:
        return arrays
    for name in names.sweeps:
        (first, squares), (second, more) = sweep_in(name, a), sweep_in(name, b)
        arrays |= _of_sweep(name, bins.merge(ops, first, second), squares + more)
    return arrays


# The names of the arrays. `docs/loops.md` lists them for users.


def _name_in_buckets(name: str, kind: str) -> str:
    """From `log_loss-sum_0`, for example, to `log_loss-bucket_squared_0`."""
    metric, _, part = name.rpartition("-")
    return f"{metric}-bucket_{kind}_{part.removeprefix('sum_')}"


def _by_name(names: StateNames, tables: PartTables) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for own, sizes, sums in zip(names.metrics, tables.sizes, tables.sums, strict=True):
        arrays |= {f"{own.name}-bucket_{field}": x for field, x in sizes._asdict().items()}
        for place, table in zip(own.statistics, sums, strict=True):
            for kind, value in table._asdict().items():
                if value is not None:
                    keys = (_name_in_buckets(name, kind) for name in place.sums)
                    arrays |= zip(keys, place.arrays_of(value), strict=True)
    return arrays


def tables_in(names: StateNames, state: Arrays) -> PartTables:
    """The tables of the sums in a state, with no curves."""

    def value(place: StatisticNames, kind: str) -> Any:
        if kind == "squared" and not place.statistic.additive:
            return None
        return place.value_in({name: state[_name_in_buckets(name, kind)] for name in place.sums})

    sizes = [
        UnitSizes._make(state[f"{own.name}-bucket_{field}"] for field in UnitSizes._fields)
        for own in names.metrics
    ]
    sums = [
        [SumsByUnit._make(value(x, kind) for kind in SumsByUnit._fields) for x in own.statistics]
        for own in names.metrics
    ]
    return PartTables(sizes, sums, [])


def _of_sweep(name: str, binned: Binned, squares: Array) -> dict[str, Array]:
    fields = binned._asdict() | {"squares": squares}
    return {f"{name}-bins_bucket_{field}": x for field, x in fields.items() if x is not None}


def sweep_in(name: str, state: Arrays) -> tuple[Binned, Array]:
    """The bins of each bucket for one sweep, and the field `squares` of its `CurvesByUnit`."""
    binned = Binned._make(state.get(f"{name}-bins_bucket_{field}") for field in Binned._fields)
    return binned, state[f"{name}-bins_bucket_squares"]


def by_group(ops: Backend, tree: Any, depth: int) -> Any:
    """Split the axis of buckets, which follows `depth` batch axes, into groups and buckets."""

    def split(x: Array) -> Array:
        return ops.xp.reshape(x, (*x.shape[:depth], -1, STORED_BUCKETS, *x.shape[depth + 1 :]))

    return map_leaves(split, tree)
