"""The steps of sorted rows that have no weights, where a step follows from its place alone."""

import math
from typing import Any

from xpmetrics._backend import Array, Backend
from xpmetrics._statistics.questions import CumulativeSteps, Steps, cached


class CountedSteps(CumulativeSteps):
    """A step for each row, by falling score.

    `keys`, `positive` and `settled` have shape `(..., rows)`. The keys are those of scores of
    `dtype`. `settled` is the number of rows that each step accepts: those of the ties that have
    ended.
    """

    def __init__(
        self, ops: Backend, keys: Array, dtype: Any, positive: Array, settled: Array
    ) -> None:
        self.ops, self.keys, self.dtype, self.settled = ops, keys, dtype, settled
        self._positives_before = ops.flag_counter(positive)
        super().__init__(ops, *self.classes_among(settled), lambda: ops.scores(keys, dtype))

    def classes_among(self, accepted: Array) -> tuple[Array, Array]:
        """Count the positives and the negatives among the first `accepted` rows of each slice."""
        tp = self._positives_before(accepted)
        return tp, self.ops.widen(accepted) - tp

    def only(self, index: Array) -> Steps:
        return _CountedStep(self, index[..., None])


class _CountedStep(Steps):
    """One step of each slice, at a `place` of shape `(..., 1)`.

    Its fields are worked out at that place. To pick them from those of all the steps would make a
    compiler store those, and `above` and `below` would each take a scan.
    """

    def __init__(self, steps: CountedSteps, place: Array) -> None:
        self.ops, self.positives, self.negatives = steps.ops, steps.positives, steps.negatives
        self._steps, self._place = steps, place

    @cached
    def _settled_before(self) -> Array:
        earlier = self.ops.take(self._steps.settled, self.ops.clip(self._place - 1, 0))
        return self.xp.where(self._place > 0, earlier, 0)

    @cached
    def _classes(self) -> tuple[Array, Array]:
        return self._steps.classes_among(self.ops.take(self._steps.settled, self._place))

    @cached
    def _classes_before(self) -> tuple[Array, Array]:
        return self._steps.classes_among(self._settled_before)

    @cached
    def tp(self) -> Array:
        return self._classes[0]

    @cached
    def fp(self) -> Array:
        return self._classes[1]

    @cached
    def tp_before(self) -> Array:
        return self._classes_before[0]

    @cached
    def fp_before(self) -> Array:
        return self._classes_before[1]

    @cached
    def tp_added(self) -> Array:
        return self.tp - self.tp_before

    @cached
    def distinct(self) -> Array:
        return self.tp + self.fp > self.tp_before + self.fp_before

    @cached
    def threshold(self) -> Array:
        return self._score_at(self._place)

    @cached
    def above(self) -> Array:
        last_accepted = self._settled_before - 1
        score = self._score_at(self.ops.clip(last_accepted, 0))
        return self.xp.where(last_accepted >= 0, score, math.inf)

    @cached
    def below(self) -> Array:
        last = self._steps.keys.shape[-1] - 1
        score = self._score_at(self.ops.clip(self._place + 1, None, last))
        return self.xp.where(self._place < last, score, -math.inf)

    def _score_at(self, place: Array) -> Array:
        return self.ops.scores(self.ops.take(self._steps.keys, place), self._steps.dtype)
