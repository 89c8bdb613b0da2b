"""A sweep whose positives are held, and whose negatives can only be gone through and counted.

A pass counts the negatives on and between some edges. With the positives as edges, that answers
every question but one for the very scores at a crossing. For those, a sample suggests where to put
an edge on each float, and further passes divide whatever gap still hides one.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend, arrays_in, floats_between
from xpmetrics._statistics.questions import GivenSteps, Question, Steps

_FINEST_GRID = 1 << 18  # edges in one gap
_CANDIDATES = 4096  # of each class, for the ends of a window
# Pairs that share a row are not independent, so a sample's count gets a margin beyond its error.
_MARGIN, _STANDARD_ERRORS = 0.1, 4.0


class Inquiry(NamedTuple):
    """What is known between two passes."""

    positives: Array  # their sorted keys
    negatives: int
    float_type: Any  # of the scores, as NumPy names it
    answers: dict[int, Any]  # by the place of the question
    edges: Array | None  # the keys for the next pass, if one is needed


def most_passes(questions: Sequence[Question], negatives: int, float_type: Any) -> int:
    if any(question.is_at_crossing for question in questions):
        return 1 + math.ceil(np.finfo(float_type).bits / math.log2(_grid_size(negatives) - 1))
    return 1 + any(question.has_crossing for question in questions)


def _grid_size(negatives: int) -> int:
    return min(max(negatives // 8, 256), _FINEST_GRID)


def begin(
    ops: Backend,
    questions: Sequence[Question],
    positives: Array,
    negatives: int,
    sample: Array,
    float_type: Any,
) -> Inquiry:
    """`sample` holds the sorted keys of some of the negatives."""
    inquiry, edges, needed = Inquiry(positives, negatives, float_type, {}, None), [], 1
    for question in questions:
        if not question.has_crossing:
            needed = positives.shape[0]
            continue
        ends = _window(ops, question, inquiry, sample)
        if question.is_at_crossing:
            low, high = ops.scores_on_host(ends, float_type)[::-1]
            edges.append(_grid(ops, inquiry, low, high, 2 * _grid_size(negatives)))
            # Scores that repeat, such as those of integers, lie too far apart for a grid.
            for keys in (positives, sample):
                before, through = ops.locate(keys, ends)
                edges.append(keys[int(before[0]) : int(through[1])])
        else:
            needed = max(needed, int(ops.locate(positives, ends)[1][1]))
            edges.append(ends[1:])
    return inquiry._replace(edges=ops.distinct(ops.xp.concat([positives[:needed], *edges])))


def _window(ops: Backend, question: Question, inquiry: Inquiry, sample: Array) -> Array:
    """Two keys between which the crossing very likely lies."""
    xp, positives, size = ops.xp, inquiry.positives, sample.shape[0]
    ranks = np.geomspace(1, max(size, 1), _CANDIDATES if size else 0).astype(np.int64) - 1
    spaced = positives[:: positives.shape[0] // _CANDIDATES + 1]
    keys = ops.distinct(xp.concat([spaced, positives[-1:], ops.take(sample, ops.asarray(ranks))]))
    tp, seen = (ops.widen(ops.locate(each, keys)[1]) for each in (positives, sample))
    margin = _MARGIN * seen + _STANDARD_ERRORS * (xp.sqrt(seen) + 1)

    def place(seen: Array) -> Array:
        fp = ops.clip(seen / max(size, 1), 0.0, 1.0) * float(inquiry.negatives)
        return ops.count(~question.crossed(_steps(ops, inquiry, tp=tp, fp=fp)))

    places = xp.stack([place(seen + margin) - 2, place(seen - margin) + 1])
    return ops.take(keys, ops.clip(places, 0, keys.shape[0] - 1))


def advance(
    ops: Backend, questions: Sequence[Question], inquiry: Inquiry, counts: Array
) -> Inquiry:
    """With the counts of a pass over its edges."""
    cells, answers, edges = _Cells(ops, inquiry, counts), dict(inquiry.answers), []
    for place, question in enumerate(questions):
        if place not in answers:
            found, more = (cells.cross if question.is_at_crossing else cells.scan)(question)
            edges += more
            if not more:
                answers[place] = found
    next_edges = ops.distinct(ops.xp.concat(edges)) if edges else None
    return inquiry._replace(answers=answers, edges=next_edges)


class _Cells:
    """By falling score: the gap above each edge, the edge itself, and last the gap below all.

    Each question gets its answer, or else the edges that it needs.
    """

    def __init__(self, ops: Backend, inquiry: Inquiry, counts: Array) -> None:
        self.ops, self.inquiry, xp = ops, inquiry, ops.xp
        self.edges: Array = inquiry.edges
        passed = xp.reshape(xp.stack(ops.locate(inquiry.positives, self.edges), axis=-1), (-1,))
        # Cell c reaches from the totals at c to those at c + 1.
        self.tp = ops.prepend(0.0, ops.append(ops.widen(passed), inquiry.positives.shape[0]))
        self.fp = ops.prepend(0.0, ops.append(ops.running_sum(counts), inquiry.negatives))

    def _at(self, cells: Array, **fields: Array) -> Steps:
        for name, totals in (("tp", self.tp), ("fp", self.fp)):
            fields[f"{name}_before"] = self.ops.take(totals, cells)
            fields[name] = self.ops.take(totals, cells + 1)
        return _steps(self.ops, self.inquiry, tp_added=fields["tp"] - fields["tp_before"], **fields)

    def scan(self, question: Question) -> tuple[Any, list[Array]]:
        ops, inquiry, parts = self.ops, self.inquiry, []
        cells = ops.runner.places_of(self.tp[1:] > self.tp[:-1])
        assert cells is not None
        for start in range(0, cells.shape[0], ops.runner.step_block):
            some = cells[start : min(start + ops.runner.step_block, cells.shape[0])]
            keys = ops.take(self.edges, ops.clip(some >> 1, None, self.edges.shape[0] - 1))
            steps = self._at(some, threshold=_as_scores(ops, inquiry, keys))
            hidden = some & 1 == 0  # positives in a gap
            if question.has_crossing:
                start_of = _steps(ops, inquiry, tp=steps.tp_before, fp=steps.fp_before)
                hidden = hidden & ~question.crossed(start_of)
            if ops.xp.any(hidden):
                return None, [inquiry.positives]
            parts.append(question.ask(steps))
        return question.combine(ops, parts), []

    def cross(self, question: Question) -> tuple[Any, list[Array]]:
        ops, inquiry, seen = self.ops, self.inquiry, self.tp + self.fp
        crossed = question.crossed(_steps(ops, inquiry, tp=self.tp[1:], fp=self.fp[1:]))
        cell = int(ops.count(~crossed))
        # With the nearest cells on either side that hold a score.
        near = (
            int(ops.count(seen < seen[cell])) - 1,
            cell,
            int(ops.count(seen <= seen[cell + 1])) - 1,
        )
        above, own, below = spans = [self._span(each) for each in near]

        def answer(end: int) -> Any:
            ends = {"above": above[end], "threshold": own[end], "below": below[end]}
            fields = {name: ops.full((1,), float(score)) for name, score in ends.items()}
            return question.answer(self._at(ops.full((1,), cell, ops.int), **fields))

        if own[0] == own[1]:
            found, other = answer(0), answer(1)
            if all(a == b for a, b in zip(arrays_in(found), arrays_in(other), strict=True)):
                return found, []
        size = _grid_size(inquiry.negatives)
        return None, [_grid(ops, inquiry, *span, size) for span in spans if np.isfinite(span[0])]

    def _span(self, cell: int) -> tuple[Any, Any]:
        """The lowest and the highest score that a cell may hold."""
        inquiry, (edge, is_edge), count = self.inquiry, divmod(cell, 2), self.edges.shape[0]
        endless = inquiry.float_type(math.inf)
        if not 0 <= cell <= 2 * count:
            return (endless, endless) if cell < 0 else (-endless, -endless)
        keys = self.edges[max(edge - 1, 0) : min(edge + 1, count)]
        scores = list(self.ops.scores_on_host(keys, inquiry.float_type))
        if is_edge:
            return scores[-1], scores[-1]
        upper, lower = [endless] * (edge == 0) + scores + [-endless] * (edge == count)
        return np.nextafter(lower, endless), np.nextafter(upper, -endless)


def _steps(ops: Backend, inquiry: Inquiry, **fields: Array) -> Steps:
    totals = inquiry.positives.shape[0], inquiry.negatives
    positives, negatives = (ops.full((), float(total)) for total in totals)
    return GivenSteps(ops, positives=positives, negatives=negatives, **fields)


def _as_scores(ops: Backend, inquiry: Inquiry, keys: Array) -> Array:
    return ops.scores(keys, getattr(ops.xp, inquiry.float_type.__name__))


def _grid(ops: Backend, inquiry: Inquiry, low: Any, high: Any, most: int) -> Array:
    return ops.keys(ops.asarray(floats_between(low, high, most)))
