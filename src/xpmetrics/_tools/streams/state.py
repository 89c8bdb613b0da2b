"""An accumulator's state: how one batch makes it, and how two merge."""

from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend, arrays_in
from xpmetrics._engine import stream
from xpmetrics._intake.rows import Rows
from xpmetrics._tools.streams import retained
from xpmetrics._tools.streams.setup import Layout
from xpmetrics._tools.streams.tally import Tally

# Counts are integers unless some batch had float weights.
WEIGHT_KINDS = (None, "integer", "float")

# The rows of an exact stream, by the first metric that needs them.
Held: TypeAlias = dict[int, retained.Chunks]


class Fixed(NamedTuple):
    """The part of a fixed size: float arrays only."""

    tallies: list[Tally]
    binned: list[Any]  # for each sweep, if there are bins
    weights: Array  # the place in `WEIGHT_KINDS` of the most general weights so far


def add(layout: Layout, before: Fixed | None, rows: Rows) -> tuple[Fixed, Held]:
    """The fixed part with `rows` added, and what must be held of them."""
    ops, setup = rows.ops, layout.setup
    setup.refuse_unbinnable(layout.plans)
    tallies, samples = [], []
    for weighted, plan in zip(setup.weighted(rows), setup.plans(rows), strict=True):
        gathered, read = stream.read_part(weighted, plan, ops.on_host)
        tallies.append(Tally.of(ops, plan, gathered, rows.batch))
        samples.append(read)
    kind = 0 if rows.weight is None else 2 if ops.kind(rows.weight) == "float" else 1
    fixed = Fixed(tallies, [], ops.full((), float(kind)))
    if before is not None:
        fixed = merge(ops, layout, before._replace(binned=[]), fixed)
    if setup.bins is None:
        owners = {owner for owner in layout.owners if owner is not None}
        return fixed, {owner: (retained.chunk_of(samples[owner], rows),) for owner in owners}
    earlier = before.binned if before else [None] * len(layout.sweeps)
    binned = [
        setup.bins.add(ops, so_far, sweep.trials(samples[sweep.owner]))
        for so_far, sweep in zip(earlier, layout.sweeps, strict=True)
    ]
    return fixed._replace(binned=binned), {}


def merge(ops: Backend, layout: Layout, a: Fixed, b: Fixed) -> Fixed:
    if [x.shape for x in arrays_in(a)] != [x.shape for x in arrays_in(b)]:
        raise ValueError("these rows do not fit the earlier ones: their classes differ")
    bins, tallies = layout.setup.bins, zip(layout.plans, a.tallies, b.tallies, strict=True)
    return Fixed(
        [x.merge(ops, plan, y) for plan, x, y in tallies],
        [bins.merge(ops, *pair) for pair in zip(a.binned, b.binned, strict=True) if bins],
        ops.xp.maximum(a.weights, b.weights),
    )


def merge_held(ops: Backend, layout: Layout, a: Held, b: Held) -> Held:
    refuse_growth_in_trace(ops, a | b)
    depth = len(layout.form.batch)
    return {key: retained.extended(ops, a.get(key, ()), b.get(key, ()), depth) for key in a | b}


def refuse_growth_in_trace(ops: Backend, held: Held) -> None:
    if ops.traced and held:
        raise ValueError(
            "an exact rank metric holds its scores, so its state grows, which a JAX trace "
            "cannot do: pass bins= for a state of fixed size, or update outside the trace"
        )
