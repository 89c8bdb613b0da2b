"""The sweep over rows sorted all together: static shapes, any batch, any trace."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._statistics.counted_steps import CountedSteps
from xpmetrics._statistics.questions import CumulativeSteps, Problems, Question


class Curve(NamedTuple):
    """A point for each row, by falling score. Only the `distinct` ones mean anything."""

    threshold: Array
    tp: Array
    fp: Array
    distinct: Array


class SortedRows:
    """Problems of shape `(..., rows)`, each sorted by falling score with both classes together."""

    def __init__(self, ops: Backend, problems: Problems, *, reusable: bool = False) -> None:
        """With `reusable`, `steps` may be given other weights for the same rows."""
        xp, self.ops, self._dtype = ops.xp, ops, problems.score.dtype
        keys = ops.keys(problems.score)
        self._live = problems.live
        if self._live is not None and not reusable:
            # Rows without weight go last, where they add no threshold.
            keys = xp.where(self._live, keys, ops.last_key(keys))
        self._order = None
        if self._live is None and not reusable:
            self._keys, self._positive = ops.sort_flagged(keys, problems.positive)
        else:
            self._keys, self._order = ops.sort_order(keys)
            self._positive = ops.take(problems.positive, self._order)
        self._ends_tie = ops.append(self._keys[..., 1:] != self._keys[..., :-1], True)
        self._settled = None  # for each row, the number of rows in the ties that have ended
        if reusable or self._live is None:
            self._settled = ops.last_stops(self._ends_tie)

    def steps(self, problems: Problems) -> CumulativeSteps:
        """Return a step for each row. Only the weights and the mask of `problems` are read."""
        ops, weight = self.ops, problems.keep if problems.weight is None else problems.weight
        if weight is None:
            assert self._settled is not None
            return CountedSteps(ops, self._keys, self._dtype, self._positive, self._settled)
        assert self._order is not None
        tp, fp = self._accepted(ops.widen(ops.take(weight, self._order)))
        return CumulativeSteps(ops, tp, fp, lambda: ops.scores(self._keys, self._dtype))

    def answers(self, problems: Problems, questions: Sequence[Question]) -> list[Any]:
        steps = self.steps(problems)
        return [question.answer(steps) for question in questions]

    def _accepted(self, weight: Array) -> tuple[Array, Array]:
        """Return `tp` and `fp` from the sorted weights. All are `(..., rows)`.

        A tie counts only from its last row on. Its other rows repeat the point before it.
        """
        ops = self.ops
        if self._settled is None:
            return ops.class_sums(weight, self._positive, self._ends_tie)
        # The ties' ends were found once for all weights, which saves a scan for each class.
        positive = ops.widen(self._positive)
        tp, fp = (
            ops.take(ops.running_sum(ops.prepend(0.0, weight * share)), self._settled)
            for share in (positive, 1.0 - positive)
        )
        return tp, fp

    def midpoints(self, problems: Problems) -> tuple[Array, Array]:
        """Return the positive and the negative weight above each row, with its tie counted half.

        Both are `(..., rows)`, in the rows' original order. The sort must be `reusable`, or have
        had weights or a mask.
        """
        assert self._order is not None
        ops, xp = self.ops, self.ops.xp
        steps, found = self.steps(problems), []
        for before, through in ((steps.tp_before, steps.tp), (steps.fp_before, steps.fp)):
            # The weight through the end of each row's tie is a running minimum from the back, which
            # is taken as a maximum of the negated values.
            ahead = xp.flip(xp.where(self._ends_tie, -through, -xp.inf), axis=-1)
            middle = (before - xp.flip(ops.running_max(ahead), axis=-1)) / 2
            found.append(ops.scatter_add(self._order, middle, middle.shape[-1]))
        return found[0], found[1]

    def curve(self, problems: Problems) -> Curve:
        ops, xp = self.ops, self.ops.xp
        steps, distinct = self.steps(problems), self._ends_tie
        place = ops.arange(distinct.shape[-1])
        if self._live is not None:
            # Rows of no weight were sorted last. A tie of only those is no point of the curve.
            starts = ops.running_max(xp.where(ops.prepend(True, distinct[..., :-1]), place, 0))
            distinct = distinct & (starts < ops.count(self._live)[..., None])
        distinct = xp.broadcast_to(distinct, steps.tp.shape)
        return Curve(steps.threshold, steps.tp, steps.fp, distinct)


def repeat_points(ops: Backend, kept: Array, *arrays: Array) -> list[Array]:
    """Replace each element that is not `kept` by the last one before it that is.

    Those ahead of the first kept element repeat that one. All arrays are `(..., points)`. This
    thins a curve without changing its shape, as a trace requires.
    """
    xp, size = ops.xp, kept.shape[-1]
    latest = ops.running_max(xp.where(kept, ops.arange(size), -1))
    first = ops.clip(ops.count(latest < 0), None, size - 1)[..., None]
    index = xp.where(latest < 0, first, latest)
    return [ops.take(array, index) for array in arrays]
