"""A sweep whose positives are held, and whose negatives can only be gone through and counted.

That is the case for all pairs of embeddings, where the negatives are too many to store. A pass
counts the negatives on and between some edges. With the positives as edges, that answers every
question but one for the very scores at a crossing. For those, a sample suggests where to put an
edge on each float, and further passes divide whatever gap still hides one.

The caller calls `begin`, and then makes a pass and calls `advance` until no edges are left.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend, NativeArray, arrays_in, blocks_of, floats_between
from xpmetrics._statistics.questions import GivenSteps, Question, Steps

_FINEST_GRID = 1 << 18  # edges in one gap
_CANDIDATES = 4096  # of each class, for the ends of a window
# Pairs that share a row are not independent, so a sample's count gets a margin beyond its error.
_MARGIN, _STANDARD_ERRORS = 0.1, 4.0


class PassState(NamedTuple):
    """The state of the sweep between two passes over the negatives."""

    positives: Array  # their sorted keys
    negatives: int  # their number
    float_type: Any  # of the scores, as NumPy names it
    answers: dict[int, Any]  # by the place of the question
    edges: Array | None  # the keys for the next pass, if one is needed


def most_passes(questions: Sequence[Question], negatives: int, float_type: Any) -> int:
    """Return the most passes that these questions can need."""
    if any(question.is_at_crossing for question in questions):
        # Each pass divides the floats that remain among the gaps of a grid.
        return 1 + math.ceil(np.finfo(float_type).bits / math.log2(_grid_size(negatives) - 1))
    return 2 if any(question.has_crossing for question in questions) else 1


def _grid_size(negatives: int) -> int:
    return min(max(negatives // 8, 256), _FINEST_GRID)


def begin(
    ops: Backend,
    questions: Sequence[Question],
    positives: Array,
    negatives: int,
    sample: Array | None,
    float_type: Any,
) -> PassState:
    """Return the state before the first pass, with the edges to count at.

    `positives` holds the sorted keys of all the positives, and `sample` those of some of the
    negatives. It is needed only if a question has a crossing.
    """
    pass_state = PassState(positives, negatives, float_type, {}, None)
    edges = []
    needed = 1  # how many of the highest positives must be edges
    for question in questions:
        if not question.has_crossing:
            needed = positives.shape[0]
            continue
        assert sample is not None
        ends = _window(ops, question, pass_state, sample)
        if question.is_at_crossing:
            scores: NativeArray = ops.scores_on_host(ends, float_type)
            high, low = scores
            edges.append(_grid(ops, low, high, 2 * _grid_size(negatives)))
            # Scores that repeat, such as those of integers, lie too far apart for a grid.
            for keys in (positives, sample):
                before, through = ops.locate(keys, ends)
                edges.append(keys[int(before[0]) : int(through[1])])
        else:
            needed = max(needed, int(ops.locate(positives, ends)[1][1]))
            edges.append(ends[1:])
    return pass_state._replace(edges=ops.distinct(ops.xp.concat([positives[:needed], *edges])))


def _window(ops: Backend, question: Question, pass_state: PassState, sample: Array) -> Array:
    """Two keys between which the crossing very likely lies."""
    xp, positives, size = ops.xp, pass_state.positives, sample.shape[0]
    # The candidates lie closest among the highest negatives, where low false-accept rates fall.
    ranks = np.geomspace(1, max(size, 1), _CANDIDATES if size else 0).astype(np.int64) - 1
    spaced = positives[:: positives.shape[0] // _CANDIDATES + 1]
    keys = ops.distinct(xp.concat([spaced, positives[-1:], ops.take(sample, ops.asarray(ranks))]))
    tp, seen = (ops.widen(ops.locate(each, keys)[1]) for each in (positives, sample))
    margin = _MARGIN * seen + _STANDARD_ERRORS * (xp.sqrt(seen) + 1)

    def place(seen: Array) -> Array:
        fp = ops.clip(seen / max(size, 1), 0.0, 1.0) * float(pass_state.negatives)
        return ops.count(~question.crossed(_steps(ops, pass_state, tp=tp, fp=fp)))

    places = xp.stack([place(seen + margin) - 2, place(seen - margin) + 1])
    return ops.take(keys, ops.clip(places, 0, keys.shape[0] - 1))


def advance(
    ops: Backend, questions: Sequence[Question], pass_state: PassState, counts: Array
) -> PassState:
    """Return the state after a pass. `counts` is what `Backend.count_at_edges` gave."""
    cells, answers, edges = _CountedCells(ops, pass_state, counts), dict(pass_state.answers), []
    for place, question in enumerate(questions):
        if place not in answers:
            found, more = cells.cross(question) if question.is_at_crossing else cells.scan(question)
            edges += more
            if not more:
                answers[place] = found
    next_edges = ops.distinct(ops.xp.concat(edges)) if edges else None
    return pass_state._replace(answers=answers, edges=next_edges)


class _CountedCells:
    """The sweep as one pass shows it, in cells by falling score.

    Cell 2i is the gap above edge i, cell 2i + 1 is that edge itself, and the last cell is the gap
    below all the edges. `scan` and `cross` return `(answer, [])`, or else `(None, edges)` with the
    edges that the question needs in another pass.
    """

    def __init__(self, ops: Backend, pass_state: PassState, counts: Array) -> None:
        self.ops, self.pass_state, xp = ops, pass_state, ops.xp
        assert pass_state.edges is not None
        self.edges = pass_state.edges
        passed = xp.reshape(xp.stack(ops.locate(pass_state.positives, self.edges), axis=-1), (-1,))
        # Cell c reaches from the totals at c to those at c + 1.
        self.tp = ops.prepend(0.0, ops.append(ops.widen(passed), pass_state.positives.shape[0]))
        self.fp = ops.prepend(0.0, ops.append(ops.running_sum(counts), pass_state.negatives))

    def _at(self, cells: Array, **fields: Array) -> Steps:
        """Return a step for each of these cells, with any further `fields`."""
        for name, totals in (("tp", self.tp), ("fp", self.fp)):
            fields[f"{name}_before"] = self.ops.take(totals, cells)
            fields[name] = self.ops.take(totals, cells + 1)
        return _steps(
            self.ops, self.pass_state, tp_added=fields["tp"] - fields["tp_before"], **fields
        )

    def scan(self, question: Question) -> tuple[Any, list[Array]]:
        """Try to answer a question from the steps at the positives."""
        ops, pass_state, parts = self.ops, self.pass_state, []
        cells = ops.runner.places_of(self.tp[1:] > self.tp[:-1])
        assert cells is not None
        for block in blocks_of(cells.shape[0], ops.runner.step_block):
            some = cells[block]
            keys = ops.take(self.edges, ops.clip(some >> 1, None, self.edges.shape[0] - 1))
            steps = self._at(some, threshold=_as_scores(ops, pass_state, keys))
            hidden = (some & 1) == 0  # positives in a gap, whose scores this pass cannot tell
            if question.has_crossing:
                start_of = _steps(ops, pass_state, tp=steps.tp_before, fp=steps.fp_before)
                hidden = hidden & ~question.crossed(start_of)
            if ops.xp.any(hidden):
                return None, [pass_state.positives]
            parts.append(question.ask(steps))
        return question.combine(ops, parts), []

    def cross(self, question: Question) -> tuple[Any, list[Array]]:
        """Try to answer a question from the one cell in which its crossing lies."""
        ops, pass_state, seen = self.ops, self.pass_state, self.tp + self.fp
        crossed = question.crossed(_steps(ops, pass_state, tp=self.tp[1:], fp=self.fp[1:]))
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

        # If that cell is one score, its neighbours may still be ranges. The answer is settled if it
        # is the same at both ends of those.
        if own[0] == own[1]:
            found, other = answer(0), answer(1)
            if all(a == b for a, b in zip(arrays_in(found), arrays_in(other), strict=True)):
                return found, []
        size = _grid_size(pass_state.negatives)
        return None, [_grid(ops, low, high, size) for low, high in spans if np.isfinite(low)]

    def _span(self, cell: int) -> tuple[Any, Any]:
        """The lowest and the highest score that a cell may hold."""
        pass_state, (edge, is_edge), count = self.pass_state, divmod(cell, 2), self.edges.shape[0]
        endless = pass_state.float_type(math.inf)
        if not 0 <= cell <= 2 * count:
            return (endless, endless) if cell < 0 else (-endless, -endless)
        keys = self.edges[max(edge - 1, 0) : min(edge + 1, count)]
        scores: NativeArray = self.ops.scores_on_host(keys, pass_state.float_type)
        if is_edge:
            return scores[-1], scores[-1]
        upper = endless if edge == 0 else scores[0]
        lower = -endless if edge == count else scores[-1]
        return np.nextafter(lower, endless), np.nextafter(upper, -endless)


def _steps(ops: Backend, pass_state: PassState, **fields: Array) -> Steps:
    """Return steps with these fields, and with the totals of the whole problem."""
    totals = pass_state.positives.shape[0], pass_state.negatives
    positives, negatives = (ops.full((), float(total)) for total in totals)
    return GivenSteps(ops, positives=positives, negatives=negatives, **fields)


def _as_scores(ops: Backend, pass_state: PassState, keys: Array) -> Array:
    return ops.scores(keys, getattr(ops.xp, pass_state.float_type.__name__))


def _grid(ops: Backend, low: Any, high: Any, most: int) -> Array:
    """Return the keys of a grid of about `most` floats or fewer, from `low` to `high`."""
    return ops.keys(ops.asarray(floats_between(low, high, most)))
