"""The few hundred thresholds at which a sweep's table counts the rows.

They are scores of the rows. They lie close together near the top and the bottom of each class,
where one row can matter, and far apart in between. Any tie at a crossing is one of them.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, blocks_of
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.questions import FirstCrossing, Problems, Question, Steps, slices_of
from xpmetrics._statistics.sweep import answer

# The thresholds from each end of each class. With a million rows, each has 18% more rows beyond it
# than the one before.
_RUNGS = 80
MOST_STEPS = 8 * _RUNGS
_LEAST_THINNED = 1 << 19  # from so many rows on, most thresholds come from a sample
_SAMPLE = 1 << 16  # the rows of that sample
_LEAST_SAMPLED = 1024  # of a class; fewer cannot stand for its other rows


def edges_of(ops: Backend, problems: Problems, questions: Iterable[Question]) -> Array:
    """The falling thresholds for these questions about the problems, `(..., edges)`."""
    xp, compiled, ladder = ops.xp, ops.runner.compiled, None
    if problems.score.shape[-1] >= _LEAST_THINNED and not slices_of(problems):
        ladder = ops.runner.if_free(lambda: Ladder.of_thinned(ops, problems))
    edges = (ladder or compiled(Ladder.of, ops, problems)).edges(ops)
    if not (about_ties := around_crossings(questions)):
        return edges
    found = []
    for scores in compiled(answer, ops, problems, about_ties):
        # Without a tie they would only make the curve less smooth, so the top edge stands in.
        at_crossing = xp.astype(ops.asarray(scores[1]), problems.score.dtype)
        is_tie = ops.count(problems.score == at_crossing[..., None]) > 1
        found.append([xp.where(is_tie, x, edges[..., 0]) for x in scores])
    return with_scores(ops, edges, found)


# Ties at a crossing


def around_crossings(questions: Iterable[Question]) -> list[Question]:
    """For each question with a crossing, one for the score there and for the two beside it.

    A table takes the rows between two edges as evenly spread. But where many rows tie, as rounded
    scores do, the metric jumps from one tie to the next, and its interval must show that jump.
    """
    return [FirstCrossing(_Crossed(x), _with_neighbours) for x in questions if x.has_crossing]


@spec
class _Crossed:
    """`question.crossed`. Unlike the method, it is equal for equal questions."""

    question: Question

    def __call__(self, steps: Steps) -> Array:
        return self.question.crossed(steps)


def _with_neighbours(step: Steps) -> tuple[Array, Array, Array]:
    return step.above, step.threshold, step.below


def with_scores(ops: Backend, edges: Array, answers: Sequence[Sequence[Array]]) -> Array:
    """The falling `edges`, `(..., n)`, joined by the answers to `around_crossings`."""
    xp, top, bottom = ops.xp, edges[..., :1], edges[..., -1:]
    more = [ops.widen(ops.asarray(x))[..., None] for scores in answers for x in scores]
    within = [xp.where((x >= bottom) & (x <= top), x, top) for x in more]
    return falling(ops, xp.concat([edges, *within], axis=-1))


# The ladder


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
        # A rare class gets an upper limit that all its rows reach, and so is taken whole.
        limits = xp.where(is_rare, -math.inf, sampled.scores)
        highs, lows = ([float(limits[side, rung]) for side in range(2)] for rung in inner)

        def outer_rows(rows: slice) -> Array:
            score, positive = problems.score[rows], problems.positive[rows]
            of_each = [(score >= highs[side]) | (score <= lows[side]) for side in range(2)]
            places = ops.true_places((positive & of_each[0]) | (~positive & of_each[1]))
            return places + int(rows.start)

        blocks = blocks_of(problems.score.shape[0], ops.runner.row_block or _LEAST_THINNED)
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
        return [(side.keys, ops.asarray(side.total)) for side in sides]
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
