"""An accumulator's state: how one batch makes it, and how two merge."""

from functools import partial
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend, arrays_in
from xpmetrics._engine import retained
from xpmetrics._engine.executor import Executor, Sweep
from xpmetrics._engine.grouping import Grouping
from xpmetrics._intake.row_format import RowFormat
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.validation import BAD_ID
from xpmetrics._tools.streams.setup import StreamLayout
from xpmetrics._tools.streams.tally import Tally

# Counts are integers unless some batch had float weights.
WEIGHT_KINDS = (None, "integer", "float")

GROUPS = "groups"  # the column that held rows keep their group in

# The rows of an exact stream. Every dict of the state is sorted by key, as JAX would leave it.
Held: TypeAlias = dict[str, retained.Chunks]


class Fixed(NamedTuple):
    """The part of a fixed size: float arrays only."""

    tallies: dict[str, Tally]
    binned: dict[str, Any]  # for each sweep, if there are bins
    weights: Array  # the place in `WEIGHT_KINDS` of the most general weights so far


def add(
    layout: StreamLayout, before: Fixed | None, rows: Rows, grouping: Grouping | None
) -> tuple[Fixed, Held]:
    """The fixed part with `rows` added, and what must be held of them."""
    ops, setup = rows.ops, layout.setup
    setup.refuse_unfit(layout.executor.plans)
    executor = Executor(setup.metrics, rows)
    if grouping is None:
        built, samples = executor.build_part()
    else:
        built, samples = executor.build_part(split=grouping.split)
        bad_id = ops.as_int(ops.asarray(grouping.has_bad_id)) * BAD_ID
        for each in built:
            each.validity[0] = each.validity[0]._replace(faults=each.validity[0].faults | bad_id)
    tallies = {
        key: Tally.of(ops, plan, own, rows.batch + setup.subsets)
        for key, plan, own in zip(setup.keys, executor.plans, built, strict=True)
    }
    kind = 0 if rows.weight is None else 2 if ops.kind(rows.weight) == "float" else 1
    fixed = Fixed(_by_key(tallies), {}, ops.full((), float(kind)))
    if before is not None:
        fixed = merge(ops, layout, before._replace(binned={}), fixed)
    if setup.bins is None:
        return fixed, {
            key: (
                retained.chunk_of(
                    _with_groups(samples[at], grouping), rows, executor.plans[at].reader
                ),
            )
            for key, at in layout.held.items()
        }
    binned = {}
    for key, sweep in layout.sweeps.items():
        own = samples[sweep.metrics[0]]
        by_group = None if grouping is None else partial(_of_each_group, grouping, own, sweep)
        binned[key] = setup.bins.add(
            ops, before and before.binned[key], sweep.problems(own), by_group
        )
    return fixed._replace(binned=_by_key(binned)), {}


def _with_groups(samples: Samples, grouping: Grouping | None) -> Samples:
    if grouping is None:
        return samples
    codes = samples.xp.reshape(grouping.codes, (*[1] * len(samples.batch), samples.size))
    return samples._replace(columns={**samples.columns, GROUPS: codes})


def _of_each_group(grouping: Grouping, samples: Samples, sweep: Sweep, function: Any) -> Any:
    return grouping.apply(samples, lambda groups, _: function(sweep.problems(groups)))


def _by_key(parts: dict[str, Any]) -> dict[str, Any]:
    return {key: parts[key] for key in sorted(parts)}


def merge(ops: Backend, layout: StreamLayout, a: Fixed, b: Fixed) -> Fixed:
    if [x.shape for x in arrays_in(a)] != [x.shape for x in arrays_in(b)]:
        raise ValueError("these rows do not fit the earlier ones: their classes differ")
    bins, place_of = layout.setup.bins, layout.setup.keys.index
    return Fixed(
        {
            key: x.merge(layout.executor, place_of(key), b.tallies[key])
            for key, x in a.tallies.items()
        },
        {key: bins.merge(ops, x, b.binned[key]) for key, x in a.binned.items() if bins},
        ops.xp.maximum(a.weights, b.weights),
    )


def merge_held(ops: Backend, row_format: RowFormat, a: Held, b: Held) -> Held:
    refuse_growth_in_trace(ops, a | b)
    depth, keys = len(row_format.batch), sorted(a | b)
    return {key: retained.extended(ops, a.get(key, ()), b.get(key, ()), depth) for key in keys}


def refuse_growth_in_trace(ops: Backend, held: Held) -> None:
    if held:
        ops.runner.refuse_trace(
            ValueError(
                "an exact rank metric holds its scores, so its state grows, which a JAX trace "
                "cannot do: pass bins= for a state of fixed size, or update outside the trace"
            )
        )
