"""The sweep of each unit of rows, at a few hundred thresholds, and its reweighing.

The thresholds are scores of the rows. They lie close together near the top and the bottom of each
class, where one row can matter, and far apart in between.
"""

import math
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, blocks_of
from xpmetrics._statistics.questions import (
    CumulativeSteps,
    GivenSteps,
    Problems,
    Question,
    Steps,
    slices_of,
)
from xpmetrics._statistics.reweighing import (
    UnitWeights,
    only_greatest,
    padded_like,
    typical_weight,
)

# The thresholds from each end of each class. With a million rows, each has 18% more rows beyond it
# than the one before.
_RUNGS = 80
MOST_STEPS = 8 * _RUNGS
_PROBES, _ROUNDS = 8, 6  # which place a crossing to four millionths of its step


# Choosing the thresholds


class Ladder(NamedTuple):
    """Some scores of each class, from its highest down. Both are `(..., 2, rungs)`."""

    scores: Array
    rows: Array  # how many rows of the class lie at or above each

    @classmethod
    def of(cls, ops: Backend, problems: Problems) -> "Ladder":
        xp, lead, sides = ops.xp, slices_of(problems), []
        for ordered, count in _sorted_classes(ops, problems):
            rows = _rungs(ops, xp.broadcast_to(count, lead))
            chosen = ops.take(ordered, ops.as_int(ops.clip(rows - 1, 0.0)))
            sides.append((ops.scores(chosen, problems.score.dtype), rows))
        return cls._make(xp.stack(field, axis=-2) for field in zip(*sides, strict=True))

    def merge(self, ops: Backend, other: "Ladder") -> "Ladder":
        """Nearly the ladder of the rows of both. Each rung stands for the rows since the last."""
        xp = ops.xp
        gaps = [x.rows - ops.prepend(0.0, x.rows[..., :-1]) for x in (self, other)]
        keys, order = ops.sort_order(ops.keys(xp.concat([self.scores, other.scores], axis=-1)))
        passed = ops.running_sum(ops.take(xp.concat(gaps, axis=-1), order))
        rows = _rungs(ops, passed[..., -1])
        chosen = ops.take(keys, ops.count_up_to(passed, rows - 0.5))
        return Ladder(ops.scores(chosen, ops.float), rows)

    def edges(self, ops: Backend) -> Array:
        """The scores of both classes, falling: `(..., 2 * rungs)`."""
        return falling(ops, ops.xp.reshape(self.scores, (*self.scores.shape[:-2], -1)))


def _sorted_classes(ops: Backend, problems: Problems) -> list[tuple[Array, Array]]:
    """For each class: its sorted keys, perhaps padded at the end, and the number of its rows."""
    xp, live = ops.xp, problems.live
    if not slices_of(problems):
        sides = ops.sort_classes(problems.score, problems.positive, None, live)
        return [(keys, ops.widen(ops.asarray(count))) for keys, count, _ in sides]
    keys = ops.keys(problems.score)
    members = (x if live is None else x & live for x in (problems.positive, ~problems.positive))
    return [(ops.sort(xp.where(x, keys, ops.last_key(keys))), ops.sum(x)) for x in members]


def _rungs(ops: Backend, count: Array) -> Array:
    """Rising ranks from 1 to `count`, `(..., 2 * _RUNGS)`, with gaps that grow from both ends."""
    xp, place = ops.xp, ops.widen(ops.arange(_RUNGS))
    count = count[..., None]
    half = xp.ceil(count / 2)
    from_top = xp.minimum(xp.maximum(place + 1, xp.floor(half ** (place / (_RUNGS - 1)))), half)
    from_bottom = xp.minimum(count + 1 - xp.flip(from_top, axis=-1), count)
    return xp.concat([from_top, from_bottom], axis=-1)


def falling(ops: Backend, scores: Array) -> Array:
    """The scores of each slice in the widest float, from the highest down."""
    return ops.scores(ops.sort(ops.keys(scores)), scores.dtype)


# The table


class CurvesByUnit(NamedTuple):
    """The sweep of each unit. `lead` stands for `(*batch, units)`, and any axis of classes.

    The units share their steps. Like those of `Steps`, they run from the highest threshold down.
    """

    tp: Array  # (*lead, steps): the weight of the unit's positives at or above the threshold
    fp: Array
    squares: Array  # (*lead, 2): the sum of the squared weights, of positives and of negatives
    threshold: Array  # broadcasts against `tp`, with a length of 1 on the axis of units
    # (steps,): true where a step's rows have one score, and false where they are spread over the
    # range up to the last threshold. It is None if every score has a step of its own.
    one_score: Array | None

    def merge(self, other: "CurvesByUnit") -> "CurvesByUnit":
        """With the rows of another table of the same thresholds."""
        sums = self.tp + other.tp, self.fp + other.fp, self.squares + other.squares
        return CurvesByUnit(*sums, self.threshold, self.one_score)


def curves_of(
    ops: Backend, problems: Problems, depth: int, unit: Array, count: int
) -> CurvesByUnit:
    """`curves_by_unit` with a step for each row if they are few, and else with their ladder."""
    score, live, edges = problems.score, problems.live, None
    if ops.kind(score) == "integer" and ops.exceeds_float(score):
        # Counted from the greatest, such as the latest time, large integers stay apart as floats.
        least = ops.xp.min(score, axis=-1, keepdims=True)
        kept = score if live is None else ops.xp.where(live, score, least)
        greatest = ops.xp.max(kept, axis=-1, keepdims=True)
        problems = problems._replace(score=ops.difference(score, greatest))
    if problems.score.shape[-1] > MOST_STEPS:
        edges = ops.runner.compiled(Ladder.of, ops, problems).edges(ops)
    return ops.runner.compiled(curves_by_unit, ops, problems, depth, unit, count, edges)


def curves_by_unit(
    ops: Backend, problems: Problems, depth: int, unit: Array, count: int, edges: Array | None
) -> CurvesByUnit:
    """Build the table of `count` units. `unit` is each row's, and broadcasts to `(*batch, rows)`.

    Each of the falling `edges`, `(..., edges)`, gets a step for the rows strictly above it and one
    for those on it. The last edge must be the least score. Without edges, each row is a step.
    """
    xp, lead = ops.xp, slices_of(problems)
    unit = unit_of_each(ops, problems, unit)
    has_ranges = edges is not None
    if edges is None:
        scores, live = ops.widen(problems.score), problems.live
        edges = falling(ops, scores if live is None else xp.where(live, scores, -math.inf))
    rising, size = -edges, edges.shape[-1] * (1 + has_ranges)
    weight = problems.keep if problems.weight is None else problems.weight

    def of_block(rows: slice) -> Array:
        negated = -ops.widen(problems.score[..., rows])
        negated = xp.broadcast_to(negated, (*edges.shape[:-1], negated.shape[-1]))
        step = ops.clip(ops.count_up_to(rising, negated) - 1, 0)  # the last edge at or above it
        if has_ranges:
            is_below = ops.take(rising, step) < negated
            step = ops.clip(2 * step + 1 + ops.as_int(is_below), None, size - 1)
        line = 2 * unit[..., rows] + ops.as_int(~problems.positive[..., rows])
        return line * size + step

    rows = problems.score.shape[-1]
    blocks = blocks_of(rows, max((ops.runner.row_block or rows) // math.prod(lead), 1 << 10))
    cell = xp.concat(list(ops.runner.map(of_block, blocks)), axis=-1)
    cells = ops.scatter_add(cell, weight, count * 2 * size)
    cells = xp.reshape(xp.broadcast_to(cells, (*lead, cells.shape[-1])), (*lead, count, 2, size))
    sums = xp.moveaxis(ops.running_sum(cells), len(lead), depth)
    if problems.weight is None:
        squares = sums[..., -1]
    else:
        squares = squares_by_unit(ops, problems, depth, unit, count)
    threshold = xp.expand_dims(xp.broadcast_to(edges, (*lead, edges.shape[-1])), axis=depth)
    if not has_ranges:
        return CurvesByUnit(sums[..., 0, :], sums[..., 1, :], squares, threshold, None)
    place = ops.arange(size)
    threshold = xp.take(threshold, place // 2, axis=threshold.ndim - 1)
    return CurvesByUnit(sums[..., 0, :], sums[..., 1, :], squares, threshold, place % 2 == 1)


def unit_of_each(ops: Backend, problems: Problems, unit: Array) -> Array:
    """From the units of the samples to those of the problems' rows, with as many axes as those."""
    rows = problems.score.shape[-1]
    if rows != unit.shape[-1]:  # a micro average lays out each sample's cells side by side
        unit = ops.take(unit, ops.arange(rows) // (rows // unit.shape[-1]))
    has_classes = problems.score.ndim > unit.ndim > 1
    return unit[..., None, :] if has_classes else unit


def squares_by_unit(ops: Backend, problems: Problems, depth: int, unit: Array, count: int) -> Array:
    """The field `squares` of a `CurvesByUnit`. `unit` is the result of `unit_of_each`."""
    xp, lead = ops.xp, slices_of(problems)
    squared = problems.keep if problems.weight is None else problems.weight**2
    sums = ops.scatter_add(2 * unit + ops.as_int(~problems.positive), squared, 2 * count)
    sums = xp.reshape(xp.broadcast_to(sums, (*lead, 2 * count)), (*lead, count, 2))
    return xp.moveaxis(sums, len(lead), depth)


# Resamples


class UnseenPair(NamedTuple):
    """A positive and a negative row to add to each resample, in the worst place or the best."""

    amounts: tuple[Array, Array]  # each `(*batch, resamples)`, in typical rows of its class
    per_class: bool  # see `ResultForm`


def answers(
    table: CurvesByUnit,
    questions: list[Question],
    weights: UnitWeights,
    unseen: UnseenPair | None,
    holds_totals: bool,
) -> list[list[Any]]:
    """The answer to each question on each resample: as it is and, if there are `unseen` rows, with
    those in the worst place and in the best.

    With `holds_totals`, each class keeps its weight in every resample.
    """
    ops, xp = weights.ops, weights.ops.xp
    tp, fp = weights.total(table.tp), weights.total(table.fp)
    totals = [weights.plain_total(x[..., -1:]) for x in (table.tp, table.fp)]
    if holds_totals:
        tp, fp = (
            x * xp.where(x[..., -1:] > 0, total / x[..., -1:], 0.0)
            for x, total in zip((tp, fp), totals, strict=True)
        )
    found = [_ask(ops, questions, tp, fp, table.threshold, table.one_score)]
    if unseen is None:
        return found

    squares = weights.plain_total(table.squares)
    rows = [
        typical_weight(ops, total, squares[..., side : side + 1], 0.0)
        for side, total in enumerate(totals)
    ]
    if tp.ndim > weights.depth + 2 and not unseen.per_class:
        # A mean over classes gets its unseen rows in the one problem that they would move most.
        shares = [xp.where(x > 0, x / total, 0.0) for x, total in zip(rows, totals, strict=True)]
        chosen = only_greatest(ops, xp.maximum(*shares)[..., 0])[..., None]
        rows = [xp.where(chosen, x, 0.0) for x in rows]
    positive, negative = (
        x * padded_like(amount, tp) for x, amount in zip(rows, unseen.amounts, strict=True)
    )

    def at_top(sums: Array, row: Array) -> Array:
        return xp.concat([row, sums + row, sums[..., -1:] + row], axis=-1)

    def at_bottom(sums: Array, row: Array) -> Array:
        return xp.concat([xp.zeros_like(row), sums, sums[..., -1:] + row], axis=-1)

    threshold = ops.append(ops.prepend(math.inf, table.threshold), -math.inf)
    one_score = table.one_score
    if one_score is not None:
        one_score = ops.append(ops.prepend(True, one_score), True)
    for of_positive, of_negative in ((at_bottom, at_top), (at_top, at_bottom)):
        sums = of_positive(tp, positive), of_negative(fp, negative)
        found.append(_ask(ops, questions, *sums, threshold, one_score))
    return found


def _ask(
    ops: Backend,
    questions: list[Question],
    tp: Array,
    fp: Array,
    threshold: Array,
    one_score: Array | None,
) -> list[Any]:
    steps = CumulativeSteps(ops, tp, fp, lambda: ops.xp.broadcast_to(threshold, tp.shape))
    return [
        question.answer(
            _at_crossing(steps, question, one_score) if question.has_crossing else steps
        )
        for question in questions
    ]


def _at_crossing(steps: Steps, question: Question, one_score: Array | None) -> Steps:
    """Two steps, just before and just after each resample's crossing.

    With many rows, a resample moves the crossing by less than a step of the table. So the rows of a
    range are taken as evenly spread, and the crossing is found within it. A true tie stays whole.
    """
    ops, xp, size = steps.ops, steps.xp, steps.tp.shape[-1]
    totals = {"positives": steps.positives, "negatives": steps.negatives}

    def count_before(length: int, points: Any) -> Array:
        """How many of `length` places, for which `points` gives `(tp, fp)`, lie before it."""
        count, stride = ops.full(tuple(steps.positives.shape), 0, ops.int), 1
        while stride * _PROBES < length:
            stride *= _PROBES
        while stride:
            places = count + (ops.arange(_PROBES - 1) + 1) * stride - 1
            tp, fp = points(ops.clip(places, None, length - 1))
            is_before = ~question.crossed(GivenSteps(ops, tp=tp, fp=fp, **totals))
            count, stride = count + ops.count(is_before)[..., None] * stride, stride // _PROBES
        return ops.clip(count, None, length - 1)

    index = count_before(size, lambda at: (ops.take(steps.tp, at), ops.take(steps.fp, at)))
    earlier = ops.clip(index - 1, 0)
    starts = [xp.where(index > 0, ops.take(x, earlier), 0.0) for x in (steps.tp, steps.fp)]
    ends = [ops.take(x, index) for x in (steps.tp, steps.fp)]

    def between(share: Array) -> list[Array]:
        return [a + (b - a) * share for a, b in zip(starts, ends, strict=True)]

    before, after = xp.zeros_like(ends[0]), xp.ones_like(ends[0])
    if one_score is not None:
        parts, is_tie = _PROBES**_ROUNDS, ops.take(one_score, index)
        part = ops.widen(count_before(parts, lambda at: between(ops.widen(at + 1) / parts)))
        before, after = (
            xp.where(is_tie, 0.0, part / parts),
            xp.where(is_tie, 1.0, (part + 1) / parts),
        )
    shares = xp.concat([before, after], axis=-1)
    (tp, fp), (tp_before, fp_before) = between(shares), between(before)
    high, low = ops.take(steps.threshold, earlier), ops.take(steps.threshold, index)
    later = ops.take(steps.threshold, ops.clip(index + 1, None, size - 1))
    threshold = xp.where(xp.isfinite(high - low), high + (low - high) * shares, low)
    threshold = xp.where(shares == 1, low, threshold)
    fields = {
        "tp_before": tp_before,
        "fp_before": fp_before,
        "tp_added": tp - tp_before,
        "above": high,
        "below": xp.where(shares == 1, later, threshold),
    }
    fields = {name: xp.broadcast_to(x, tp.shape) for name, x in fields.items()}
    return GivenSteps(ops, tp=tp, fp=fp, threshold=threshold, **fields, **totals)
