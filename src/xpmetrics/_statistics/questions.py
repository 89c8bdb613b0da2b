"""Ranking problems, the steps of their sweep, and what a formula can ask of those.

A sweep lowers a threshold through the scores, and counts what it accepts at each step. A question
is put to each piece of the sweep, and the pieces' answers are combined in order. So one formula
serves a whole array, cache-sized blocks, bins and Dask partitions.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from xpmetrics._backend import Array, Backend, Namespace, map_leaves, named_result
from xpmetrics._intake.spec import spec
from xpmetrics._types import ResultArray


class Problems(NamedTuple):
    """Binary ranking problems, one per slice along the last axis. Leading axes broadcast."""

    positive: Array
    score: Array
    weight: Array | None = None
    keep: Array | None = None

    @property
    def live(self) -> Array | None:
        """The problems that carry weight, or None for all."""
        return self.keep if self.weight is None else self.weight > 0

    def among(self, ops: Backend, kept: Array) -> "Problems":
        """With the rows that are not `kept` masked too."""
        weight = None if self.weight is None else ops.masked(kept, self.weight, 0.0)
        return self._replace(weight=weight, keep=kept if self.keep is None else self.keep & kept)


def slices_of(problems: Problems) -> tuple[int, ...]:
    if problems.score.ndim == problems.positive.ndim == 1:
        return ()
    leads = {tuple(x.shape[:-1]) for x in problems if x is not None}
    return leads.pop() if len(leads) == 1 else np.broadcast_shapes(*leads)


def each_slice(problems: Problems) -> Iterator[Problems]:
    """The 1-D problems, in row-major order."""
    for index in np.ndindex(slices_of(problems)):
        yield Problems._make(
            x
            if x is None
            else x[(*(min(i, n - 1) for i, n in zip(index, x.shape, strict=False)), ...)]
            for x in problems
        )


def stack_slices(ops: Backend, lead: tuple[int, ...], answers: Iterable[Any]) -> Any:
    """Join the answers for `each_slice`."""
    return map_leaves(lambda *parts: ops.xp.reshape(ops.xp.stack(parts), lead), *answers)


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
    def xp(self) -> Namespace:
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
