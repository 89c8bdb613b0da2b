"""The sweep of each unit of rows, at the thresholds that `thresholds.py` chooses."""

import math
import operator
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from xpmetrics._backend import Array, Backend, blocks_of
from xpmetrics._statistics.questions import Problems, Question, slices_of
from xpmetrics._tools.intervals.thresholds import MOST_STEPS, edges_of, falling

_SPAN = 1 << 21  # the rows that are counted into one table, before the tables are added up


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
    ops: Backend,
    problems: Problems,
    questions: Iterable[Question],
    depth: int,
    unit: Array,
    count: int,
) -> CurvesByUnit:
    """`curves_by_unit` with a step for each row if they are few, and else with `edges_of` them."""
    score, live, edges = problems.score, problems.live, None
    if ops.kind(score) == "integer" and ops.exceeds_float(score):
        # Counted from the greatest, such as the latest time, large integers stay apart as floats.
        least = ops.xp.min(score, axis=-1, keepdims=True)
        kept = score if live is None else ops.xp.where(live, score, least)
        greatest = ops.xp.max(kept, axis=-1, keepdims=True)
        problems = problems._replace(score=ops.difference(score, greatest))
    if problems.score.shape[-1] > MOST_STEPS:
        edges = edges_of(ops, problems, questions)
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
    size, length = edges.shape[-1] * (1 + has_ranges), problems.score.shape[-1]
    weight = problems.keep if problems.weight is None else problems.weight
    steps_of = ops.step_finder(edges, length)

    def of_block(rows: slice) -> Array:
        step = steps_of(problems.score[..., rows])
        if not has_ranges:  # each score that counts is on an edge
            step = (step - 1) // 2
        # Twice the count fits even the narrow type of `Backend.random_index`.
        line = unit[..., rows] + count * xp.astype(~problems.positive[..., rows], unit.dtype)
        return ops.as_int(line) * size + step

    def of_span(blocks: list[slice]) -> Array:
        cell = xp.concat(list(ops.runner.map(of_block, blocks)), axis=-1)
        rows = slice(blocks[0].start, blocks[-1].stop)
        return ops.scatter_add(
            cell, None if weight is None else weight[..., rows], count * 2 * size
        )

    # A block fits the cache. A span of blocks has enough rows to be worth a table of its own.
    block = max((ops.runner.row_block or length) // math.prod(lead), 1 << 10)
    blocks = blocks_of(length, block)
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
