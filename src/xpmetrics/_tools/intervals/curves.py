"""The sweep of each unit of rows, at a few hundred thresholds.

The thresholds are scores of the rows. They lie close together near the top and the bottom of each
class, where one row can matter, and far apart in between.
"""

import math
import operator
from functools import reduce
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, blocks_of
from xpmetrics._statistics.questions import (
    Problems,
    slices_of,
)

# The thresholds from each end of each class. With a million rows, each has 18% more rows beyond it
# than the one before.
_RUNGS = 80
MOST_STEPS = 8 * _RUNGS
_LEAST_THINNED = 1 << 19  # from so many rows on, the thresholds come from a sample
_SAMPLE = 1 << 16  # rows
_LEAST_SAMPLED = 1024  # of a class; fewer cannot stand for its other rows
_SPAN = 1 << 21  # rows


# Choosing the thresholds


class Ladder(NamedTuple):
    """Some scores of each class, from its highest down. Both are `(..., 2, rungs)`."""

    scores: Array
    rows: Array  # how many rows of the class lie at or above each

    @classmethod
    def of(cls, ops: Backend, problems: Problems) -> "Ladder":
        lead = slices_of(problems)
        classes = [
            (keys, ops.xp.broadcast_to(count, lead))
            for keys, count in _sorted_classes(ops, problems)
        ]
        return cls.of_sorted(ops, classes, problems.score.dtype)

    @classmethod
    def of_sorted(cls, ops: Backend, classes: list[tuple[Array, Array]], dtype: Any) -> "Ladder":
        """From each class's sorted keys and number of rows. `dtype` is that of the scores."""
        sides = []
        for ordered, count in classes:
            rows = _rungs(ops, count)
            chosen = ops.take(ordered, ops.as_int(ops.clip(rows - 1, 0.0)))
            sides.append((ops.scores(chosen, dtype), rows))
        return cls._make(ops.xp.stack(field, axis=-2) for field in zip(*sides, strict=True))

    @classmethod
    def of_thinned(cls, ops: Backend, problems: Problems) -> "Ladder":
        """Nearly the ladder of one long problem, with most of its rows unsorted. It reads values.

        The rows near the ends of each class are all taken. Between them, a sample will do.
        """
        xp, inner = ops.xp, (_RUNGS // 2, -1 - _RUNGS // 2)  # the rungs where the sample takes over
        stride = problems.score.shape[0] // _SAMPLE
        sampled = cls.of(ops, Problems._make(x if x is None else x[::stride] for x in problems))
        is_rare = sampled.rows[:, -1:] < _LEAST_SAMPLED
        # All of a rare class lies above these limits, and so is taken whole.
        limits = xp.where(is_rare, -math.inf, sampled.scores)
        highs, lows = ([float(limits[side, rung]) for side in range(2)] for rung in inner)

        def outer_rows(rows: slice) -> Array:
            score, positive = problems.score[rows], problems.positive[rows]
            of_each = [(score >= highs[side]) | (score <= lows[side]) for side in range(2)]
            places = ops.true_places((positive & of_each[0]) | (~positive & of_each[1]))
            return places + int(rows.start)

        blocks = blocks_of(problems.score.shape[0], ops.runner.row_block or _SPAN)
        chosen = xp.concat(list(ops.runner.map(outer_rows, blocks)))
        outer = Problems._make(x if x is None else ops.take(x, chosen) for x in problems)
        first, last = (sampled.rows[:, rung, None] for rung in inner)
        between = xp.where(is_rare, 0.0, xp.minimum(xp.maximum(sampled.rows, first), last) - first)
        return cls.of(ops, outer).merge(ops, cls(sampled.scores, between * stride))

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

    def only(self, ops: Backend, steps: Array) -> "CurvesByUnit":
        """The table of some rising `steps`. Each takes in the rows of those left out before it."""

        def chosen(x: Array) -> Array:
            return ops.xp.take(x, steps, axis=x.ndim - 1)

        tp, fp, threshold = map(chosen, (self.tp, self.fp, self.threshold))
        one_score = None if self.one_score is None else chosen(self.one_score)
        return CurvesByUnit(tp, fp, self.squares, threshold, one_score)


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
        ladder = None
        if problems.score.shape[-1] >= _LEAST_THINNED and not slices_of(problems):
            ladder = ops.runner.if_free(lambda: Ladder.of_thinned(ops, problems))
        edges = (ladder or ops.runner.compiled(Ladder.of, ops, problems)).edges(ops)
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
    size, rows = edges.shape[-1] * (1 + has_ranges), problems.score.shape[-1]
    weight = problems.keep if problems.weight is None else problems.weight
    steps_of = ops.step_finder(edges, rows)

    def of_block(rows: slice) -> Array:
        step = steps_of(problems.score[..., rows])
        if not has_ranges:  # each score that counts is on an edge
            step = (step - 1) // 2
        line = unit[..., rows] + count * xp.astype(~problems.positive[..., rows], unit.dtype)
        return ops.as_int(line) * size + step

    def of_span(blocks: list[slice]) -> Array:
        cell = xp.concat(list(ops.runner.map(of_block, blocks)), axis=-1)
        rows = slice(blocks[0].start, blocks[-1].stop)
        return ops.scatter_add(
            cell, None if weight is None else weight[..., rows], count * 2 * size
        )

    # A block fits the cache. A span of blocks has enough rows to be worth a table of its own.
    block = max((ops.runner.row_block or rows) // math.prod(lead), 1 << 10)
    blocks = blocks_of(rows, block)
    spans = [blocks[at] for at in blocks_of(len(blocks), -(-_SPAN // block))]
    cells = reduce(operator.add, ops.runner.map(of_span, spans))
    cells = xp.reshape(xp.broadcast_to(cells, (*lead, cells.shape[-1])), (*lead, 2, count, size))
    sums = ops.running_sum(cells)
    tp, fp = (xp.moveaxis(sums[..., side, :, :], len(lead), depth) for side in range(2))
    if problems.weight is None:
        squares = xp.stack([tp[..., -1], fp[..., -1]], axis=-1)
    else:
        squares = squares_by_unit(ops, problems, depth, unit, count)
    threshold = xp.expand_dims(xp.broadcast_to(edges, (*lead, edges.shape[-1])), axis=depth)
    if not has_ranges:
        return CurvesByUnit(tp, fp, squares, threshold, None)
    place = ops.arange(size)
    threshold = xp.take(threshold, place // 2, axis=threshold.ndim - 1)
    return CurvesByUnit(tp, fp, squares, threshold, place % 2 == 1)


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
