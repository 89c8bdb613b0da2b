"""The sweep: lower a threshold through the scores, and count what it accepts at each step."""

import math
from collections.abc import Callable
from typing import Any

from xpmetrics._backend import Array, Backend


class cached:
    """`functools.cached_property` without its lock, which in Python 3.11 all threads share."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        if owner is None:
            return self
        value = vars(owner)[self.compute.__name__] = self.compute(owner)
        return value


class Steps:
    """Thresholds from high to low along the last axis, with the weight accepted at each.

    A step may repeat an earlier point, or stand for a part of a tie; `tp_added` then says how much
    of the tie's positive weight is its own. So a sum over steps must be linear in `tp_added`.
    Subclasses compute only the fields that a formula reads.
    """

    ops: Backend
    threshold: Array
    tp: Array  # positive and negative weight at or above the threshold
    fp: Array
    tp_before: Array  # and strictly above it
    fp_before: Array
    tp_added: Array
    distinct: Array  # true at just one of the steps that stand for each score
    positives: Array  # the totals, which broadcast against the rest
    negatives: Array
    above: Array  # the next score up, or +inf
    below: Array  # the next score down, or -inf
    one_score: Array  # of bins only: the step is a true tie, not a range of scores

    @property
    def xp(self) -> Any:
        return self.ops.xp

    @property
    def fpr(self) -> Array:
        return self.ops.divide(self.fp, self.negatives)

    @property
    def fnr(self) -> Array:
        return self.ops.divide(self.positives - self.tp, self.positives)

    def only(self, index: Array) -> "Steps":
        """One step of each slice, along a last axis of length 1."""
        return PickedSteps(self, index)


class GivenSteps(Steps):
    """Steps whose fields are simply given."""

    def __init__(self, ops: Backend, **fields: Array) -> None:
        self.ops = ops
        vars(self).update(fields)


class PickedSteps(Steps):
    def __init__(self, steps: Steps, index: Array) -> None:
        self.ops, self.positives, self.negatives = steps.ops, steps.positives, steps.negatives
        self._steps, self._index = steps, index[..., None]

    def __getattr__(self, name: str) -> Array:
        value = vars(self)[name] = self.ops.take(getattr(self._steps, name), self._index)
        return value


class CumulativeSteps(Steps):
    """Steps from the points of a whole curve, which end at the totals."""

    def __init__(self, ops: Backend, tp: Array, fp: Array, scores: Callable[[], Array]) -> None:
        self.ops, self.tp, self.fp, self._scores = ops, tp, fp, scores
        self.positives, self.negatives = tp[..., -1:], fp[..., -1:]

    @cached
    def threshold(self) -> Array:
        return self._scores()

    @cached
    def tp_before(self) -> Array:
        return self.ops.prepend(0.0, self.tp[..., :-1])

    @cached
    def fp_before(self) -> Array:
        return self.ops.prepend(0.0, self.fp[..., :-1])

    @cached
    def tp_added(self) -> Array:
        return self.tp - self.tp_before

    @cached
    def distinct(self) -> Array:
        return (self.tp > self.tp_before) | (self.fp > self.fp_before)

    @cached
    def above(self) -> Array:
        lowest = -self.ops.running_max(self.xp.where(self.distinct, -self.threshold, -math.inf))
        return self.ops.prepend(math.inf, lowest[..., :-1])

    @cached
    def below(self) -> Array:
        rising = self.xp.flip(self.xp.where(self.distinct, self.threshold, -math.inf), axis=-1)
        highest = self.xp.flip(self.ops.running_max(rising), axis=-1)
        return self.ops.append(highest[..., 1:], -math.inf)
