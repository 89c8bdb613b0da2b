"""What a formula can ask of a sweep.

A question is put to each piece of the sweep, and the pieces' answers are combined in order. So
one formula serves a whole array, cache-sized blocks, bins and Dask partitions.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from xpmetrics._backend import Array, Backend, map_leaves, named_result
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.hull import upper_hull, without_dents
from xpmetrics._statistics.steps import GivenSteps, Steps
from xpmetrics._types import ResultArray


class Question:
    # Whether the answer needs only the steps from the last positive before `crossed` first holds,
    # up to the one after.
    has_crossing = False
    is_at_crossing = False  # it needs just that first step, which a search finds

    def crossed(self, steps: Steps) -> Array:
        """A condition on the shares of each class that are accepted. Once true, it stays so."""
        raise NotImplementedError

    def ask(self, steps: Steps) -> Any:
        """The partial answer of one piece."""
        raise NotImplementedError

    def combine(self, ops: Backend, parts: Sequence[Any]) -> Any:
        """The answer, from those of the pieces by falling score: arrays with a value per slice."""
        raise NotImplementedError

    def shrink(self, ops: Backend, part: Any) -> Any:
        """A partial answer of one problem, made small enough to send. May wait for a device."""
        return part

    def answer(self, steps: Steps) -> Any:
        return self.combine(steps.ops, [self.ask(steps)])

    def limits(self) -> tuple["Question", "Question"]:
        """Two questions whose answers on bins hold, between them, the answer on the exact scores.

        By default: all of a bin's negatives ahead of its positives, and the other way round.
        """
        return TiesBroken(self, False), TiesBroken(self, True)


@spec
class TiesBroken(Question):
    question: Question
    positives_first: bool

    def answer(self, steps: Steps) -> Any:
        names = ("threshold", "tp", "tp_before", "tp_added", "positives", "negatives")
        at = steps.fp_before if self.positives_first else steps.fp
        broken = {name: getattr(steps, name) for name in names}
        for name in ("fp", "fp_before"):
            broken[name] = steps.xp.where(steps.one_score, getattr(steps, name), at)
        return self.question.answer(GivenSteps(steps.ops, **broken))


class ClassWeights(NamedTuple):
    positives: Array
    negatives: Array


@spec
class Totals(Question):
    def ask(self, steps: Steps) -> ClassWeights:
        return ClassWeights(_per_slice(steps.positives), _per_slice(steps.negatives))

    def combine(self, ops: Backend, parts: Sequence[ClassWeights]) -> ClassWeights:
        return parts[0]


@spec
class MeanOverPositives(Question):
    """The weighted mean, over the positives, of a term at each one's own score."""

    term: Callable[..., Array]
    options: tuple[Any, ...] = ()
    floor: Callable[..., Array] | None = None  # the worst case in a bin, if not negatives first

    def limits(self) -> tuple[Question, Question]:
        worst, best = super().limits()
        return worst if self.floor is None else MeanOverPositives(self.floor), best

    def ask(self, steps: Steps) -> tuple[Array, Array]:
        total = steps.ops.sum(steps.tp_added * self.term(steps, *self.options))
        return total, _per_slice(steps.positives)

    def combine(self, ops: Backend, parts: Sequence[tuple[Array, Array]]) -> Array:
        total = parts[0][0]
        if len(parts) > 1:
            total = ops.sum(ops.xp.stack([part[0] for part in parts], axis=-1))
        return ops.divide(total, parts[0][1])


class IntegralOverScores(MeanOverPositives):
    """The integral of a term from the lowest score to the highest, for each unit of positives."""

    def ask(self, steps: Steps) -> tuple[Array, Array]:
        xp = steps.xp
        counts = steps.distinct & xp.isfinite(steps.below) & xp.isfinite(steps.threshold)
        gap = xp.where(counts, steps.threshold, 0.0) - xp.where(counts, steps.below, 0.0)
        return steps.ops.sum(gap * self.term(steps, *self.options)), _per_slice(steps.positives)


@named_result
class OperatingPoint(NamedTuple):
    """A metric's value and the threshold where it is reached; `score >= threshold` accepts."""

    value: ResultArray
    threshold: ResultArray

    def __float__(self) -> float:
        return float(self.value)

    def __format__(self, style: str) -> str:
        return format(self.value, style) if style else str(self)

    def __mul__(self, factor: Any) -> NoReturn:
        # A tuple would repeat itself.
        raise TypeError("an OperatingPoint holds a value and a threshold: multiply its .value")

    def __rmul__(self, factor: Any) -> NoReturn:
        self.__mul__(factor)


def finite_threshold(ops: Backend, score: Array) -> Array:
    """The threshold that accepts a score and those above. +inf itself would accept nothing."""
    return ops.xp.where(score == math.inf, float(np.finfo(ops.result_float).max), score)


def value_of(result: Any) -> Any:
    """A metric's result without its threshold, if it has one."""
    return result.value if isinstance(result, OperatingPoint) else result


@spec
class MinimumCost(Question):
    """The least cost, at the highest threshold that has it. False positives must not lower it."""

    cost: Callable[..., Array]
    options: tuple[Any, ...] = ()

    def ask(self, steps: Steps) -> OperatingPoint:
        ops = steps.ops
        least, best = ops.minimum_and_place(self.cost(steps, *self.options))
        threshold = finite_threshold(ops, _per_slice(steps.only(best).threshold))
        nothing = ops.full((1,), 0.0)
        origin = GivenSteps(ops, positives=steps.positives, negatives=steps.negatives)
        origin.tp = origin.fp = origin.tp_before = origin.fp_before = nothing
        accept_nothing = self.cost(origin, *self.options)[..., 0]
        return _least_of(
            ops,
            [
                OperatingPoint(accept_nothing, ops.xp.full_like(accept_nothing, math.inf)),
                OperatingPoint(least, threshold),
            ],
        )

    def combine(self, ops: Backend, parts: Sequence[OperatingPoint]) -> OperatingPoint:
        return _least_of(ops, parts)


def _least_of(ops: Backend, points: Sequence[OperatingPoint]) -> OperatingPoint:
    stacked = _stack(ops, points)
    best = ops.argmin(stacked.value)
    return OperatingPoint(*(ops.pick(part, best) for part in stacked))


@spec
class MinimumCostWithinLimit(MinimumCost):
    """For a cost that falls with each positive until a limit is passed, and is highest after."""

    passed: Callable[..., Array] = field(kw_only=True)  # it takes the cost's options
    has_crossing = True

    def crossed(self, steps: Steps) -> Array:
        return self.passed(steps, *self.options)


@spec
class FirstCrossing(Question):
    """What `read` makes of the first step where a condition holds. It must hold from there on."""

    reached: Callable[[Steps], Array]
    read: Callable[[Steps], Any]
    read_limits: tuple[Callable[[Steps], Any], ...] = ()
    has_crossing = is_at_crossing = True

    def crossed(self, steps: Steps) -> Array:
        return self.reached(steps)

    def limits(self) -> tuple[Question, Question]:
        low, high = self.read_limits
        return FirstCrossing(self.reached, low), FirstCrossing(self.reached, high)

    def ask(self, steps: Steps) -> tuple[Array, Any]:
        reached = self.reached(steps)
        index = steps.ops.clip(steps.ops.count(~reached), None, reached.shape[-1] - 1)
        step = steps.only(index)
        return reached[..., -1], map_leaves(_per_slice, self.read(step))

    def combine(self, ops: Backend, parts: Sequence[tuple[Array, Any]]) -> Any:
        if len(parts) == 1:
            return parts[0][1]
        found, answers = _stack(ops, parts)
        index = ops.argmin(ops.as_int(~found))
        return map_leaves(lambda leaf: ops.pick(leaf, index), answers)


@spec
class OnHull(Question):
    """Another question, put to the convex hull of the ROC curve."""

    question: Question

    def ask(self, steps: Steps) -> tuple[Array, Array, ClassWeights]:
        part = steps.fp, steps.tp, Totals().ask(steps)
        return (
            self.shrink(steps.ops, part)
            if steps.ops.runner.drops_rows and steps.tp.ndim == 1
            else part
        )

    def shrink(self, ops: Backend, part: Any) -> tuple[Array, Array, ClassWeights]:
        fp, tp = without_dents(ops, part[0], part[1])
        return fp, tp, part[2]

    def combine(self, ops: Backend, parts: Sequence[tuple[Array, Array, ClassWeights]]) -> Any:
        xp, (positives, negatives) = ops.xp, parts[0][2]
        fp = xp.concat([*(part[0] for part in parts), negatives[..., None]], axis=-1)
        tp = xp.concat([*(part[1] for part in parts), positives[..., None]], axis=-1)
        return self.question.answer(upper_hull(ops, ops.prepend(0.0, fp), ops.prepend(0.0, tp)))


def _per_slice(x: Array) -> Array:
    return x[..., 0] if x.ndim else x


def _stack(ops: Backend, parts: Sequence[Any]) -> Any:
    return map_leaves(lambda *leaves: ops.xp.stack(leaves, axis=-1), *parts)


# Weights this close to an even split are taken as one: a long running sum rounds by nearly as much.
_ROUNDING = 2.0**-40


def _half_passed(steps: Steps) -> Array:
    return 2 * steps.tp >= steps.positives * (1 - _ROUNDING)


def _median(step: Steps) -> Array:
    even = 2 * step.tp <= step.positives * (1 + _ROUNDING)
    return step.xp.where(even, step.threshold / 2 + step.below / 2, step.threshold)


# Of the positives' scores; midway between two if they split the weight evenly.
MEDIAN = FirstCrossing(_half_passed, _median)
