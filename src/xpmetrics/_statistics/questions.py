"""Ranking problems, the steps of their sweep, and what a formula can ask of those.

A sweep lowers a threshold through the scores, and counts what it accepts at each step. `Problems`
are its input, and `Steps` are its output. A `Question`, such as "what is the least cost?", is put
to each piece of the sweep, and the pieces' answers are combined in order. So one formula serves a
whole array, cache-sized blocks, bins and Dask partitions.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar, cast

import numpy as np

from xpmetrics._backend import Array, Backend, Namespace, map_leaves, named_result
from xpmetrics._intake.spec import spec
from xpmetrics._types import ResultArray

T = TypeVar("T")

# For a median, weights this close to an even split are taken as one, since a long running sum
# rounds by nearly as much.
_ROUNDING = 2.0**-40


# What is sorted


class Problems(NamedTuple):
    """Binary ranking problems, one for each slice. Each array is `(..., rows)`.

    The leading axes broadcast. `positive` is boolean. `weight` and `keep` are as in `Samples`, so
    the weight is already 0 at masked rows.
    """

    positive: Array
    score: Array
    weight: Array | None = None
    keep: Array | None = None

    @property
    def live(self) -> Array | None:
        """A mask of the rows that carry weight, or None if all do."""
        return self.keep if self.weight is None else self.weight > 0

    def among(self, ops: Backend, kept: Array) -> "Problems":
        """With the rows that are not `kept` masked too."""
        weight = None if self.weight is None else ops.masked(kept, self.weight, 0.0)
        return self._replace(weight=weight, keep=kept if self.keep is None else self.keep & kept)


def slices_of(problems: Problems) -> tuple[int, ...]:
    """Return the shape that the leading axes broadcast to, which is `()` for one problem."""
    if problems.score.ndim == problems.positive.ndim == 1:
        return ()
    leads = {tuple(x.shape[:-1]) for x in problems if x is not None}
    return leads.pop() if len(leads) == 1 else np.broadcast_shapes(*leads)


def each_slice(problems: Problems) -> Iterator[Problems]:
    """Yield each problem as arrays of shape `(rows,)`, in row-major order."""
    for index in np.ndindex(slices_of(problems)):
        # `min` picks place 0 on an axis of length 1, which is broadcast.
        yield Problems._make(
            x
            if x is None
            else x[(*(min(i, n - 1) for i, n in zip(index, x.shape, strict=False)), ...)]
            for x in problems
        )


def stack_slices(ops: Backend, lead: tuple[int, ...], answers: Iterable[Any]) -> Any:
    """Join the answers for `each_slice`, which hold scalars, into arrays of shape `lead`."""
    return map_leaves(lambda *parts: ops.xp.reshape(ops.xp.stack(parts), lead), *answers)


# The steps of a sweep


class cached(Generic[T]):
    """`functools.cached_property` without its lock, which in Python 3.11 all threads share."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.name = compute, compute.__name__

    def __get__(self, owner: Any, kind: Any = None) -> T:
        if owner is None:  # it was read from the class, as by `help`
            return cast(T, self)
        value = self.compute(owner)
        setattr(owner, self.name, value)
        return value


class Steps:
    """Thresholds from high to low along the last axis, with the weight accepted at each.

    A step may repeat an earlier point, or stand for a part of a tie; `tp_added` then says how much
    of the tie's positive weight is its own. So a sum over steps must be linear in `tp_added`.
    Subclasses compute only the fields that a formula reads. Each field broadcasts to
    `(..., steps)`, where the leading axes are those of the problems.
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

    def mean_over_positives(self, values: Array, full_marks: Array | None) -> tuple[Array, Array]:
        """Return the numerator and the denominator of the answer to `MeanOverPositives`.

        The numerators of the pieces of a sweep add up, and their denominators are equal.
        """
        if full_marks is not None:
            # Both signs are turned, which gives the same quotient. XLA would otherwise store one
            # more array of all the rows on a GPU, as `nox -s jax_h100` shows.
            values = self.ops.divide(values - full_marks, -full_marks)
        return self.ops.sum(self.tp_added * values), _per_slice(self.positives)

    def only(self, index: Array) -> "Steps":
        """Return each slice's step at `index`, of shape `(...)`. Its fields are `(..., 1)`."""
        return PickedSteps(self, index)


class GivenSteps(Steps):
    """Steps whose fields are passed as keywords. The fields that are left out cannot be read."""

    def __init__(self, ops: Backend, **fields: Array) -> None:
        self.ops = ops
        vars(self).update(fields)


class PickedSteps(Steps):
    """One step of each slice of other steps. Each field is picked when it is first read."""

    def __init__(self, steps: Steps, index: Array) -> None:
        self.ops, self.positives, self.negatives = steps.ops, steps.positives, steps.negatives
        self._steps, self._index = steps, index[..., None]

    def __getattr__(self, name: str) -> Array:
        value = vars(self)[name] = self.ops.take(getattr(self._steps, name), self._index)
        return value


class CumulativeSteps(Steps):
    """Steps from the points `(tp, fp)` of a whole curve, whose last point is the totals.

    `scores` gives the thresholds. It is called only if a formula needs them.
    """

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
        # A running minimum, as min(x) = -max(-x). It passes over steps that add no weight.
        lowest = -self.ops.running_max(self.xp.where(self.distinct, -self.threshold, -math.inf))
        return self.ops.prepend(math.inf, lowest[..., :-1])

    @cached
    def below(self) -> Array:
        rising = self.xp.flip(self.xp.where(self.distinct, self.threshold, -math.inf), axis=-1)
        highest = self.xp.flip(self.ops.running_max(rising), axis=-1)
        return self.ops.append(highest[..., 1:], -math.inf)


# Questions about a sweep


class Question:
    """Something to compute from a sweep, which may come in several pieces.

    A subclass is a `spec` that defines `ask` and `combine`. It must not count on a step at every
    score: `SortedClasses` gives steps only at the scores of the positives.
    """

    # The crossing is the first step at which `crossed` holds. This says that the answer needs only
    # the steps from the last positive before the crossing up to the first one after it. The rows
    # far from there then need not be sorted: see `brackets.py`.
    has_crossing = False
    # The answer needs only the crossing itself, so a search can replace the pass over all steps.
    is_at_crossing = False

    def crossed(self, steps: Steps) -> Array:
        """Return a flag for each step, which stays true once it is true. For `has_crossing`.

        It may depend only on the share of each class that the step accepts.
        """
        raise NotImplementedError

    def blocks_at_once(self, ops: Backend) -> int:
        """How many of the runner's blocks of steps are best asked as one piece."""
        return 1

    def ask(self, steps: Steps) -> Any:
        """Return the partial answer for one piece of the sweep."""
        raise NotImplementedError

    def combine(self, ops: Backend, parts: Sequence[Any]) -> Any:
        """Join partial answers, ordered by falling score, into arrays with a value per slice."""
        raise NotImplementedError

    def shrink(self, ops: Backend, part: Any) -> Any:
        """Make a partial answer of one problem small enough to send. May wait for a device."""
        return part

    def answer(self, steps: Steps) -> Any:
        """Return the answer for a sweep that comes in one piece."""
        return self.combine(steps.ops, [self.ask(steps)])

    def limits(self) -> tuple["Question", "Question"]:
        """Two questions whose answers on bins hold, between them, the answer on the exact scores.

        By default: all of a bin's negatives ahead of its positives, and the other way round.
        """
        return TiesBroken(self, positives_first=False), TiesBroken(self, positives_first=True)


@spec
class TiesBroken(Question):
    """Another question, put to bins as if one class came before the other within each bin.

    Steps that stand for a single score are true ties, and stay so.
    """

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
    """The total weight of each class, for each slice."""

    positives: Array
    negatives: Array


@spec
class Totals(Question):
    """Asks for the `ClassWeights`. Every piece of a sweep knows them."""

    def ask(self, steps: Steps) -> ClassWeights:
        return ClassWeights(_per_slice(steps.positives), _per_slice(steps.negatives))

    def combine(self, ops: Backend, parts: Sequence[ClassWeights]) -> ClassWeights:
        return parts[0]


@spec
class MeanOverPositives(Question):
    """The weighted mean, over the positives, of a term at each one's own score.

    `term(steps, *options)` gives a value for each step. With the precision there, this is the
    average precision. With `full_marks`, it is the mean of `1 - term / full_marks(steps)` instead.
    The ROC AUC is of that kind, as a positive loses marks for the negatives that outscore it.
    """

    term: Callable[..., Array]
    options: tuple[Any, ...] = ()
    # The term for the lower limit on bins, if that is not had by putting a bin's negatives first.
    floor: Callable[..., Array] | None = None
    # They must be the same at every step, and the term a whole number if the rows have no weights.
    # A sweep may then add the terms up exactly, and divide only once.
    full_marks: Callable[[Steps], Array] | None = None

    def limits(self) -> tuple[Question, Question]:
        worst, best = super().limits()
        if self.floor is not None:
            worst = MeanOverPositives(self.floor)
        return worst, best

    def ask(self, steps: Steps) -> tuple[Array, Array]:
        full_marks = None if self.full_marks is None else self.full_marks(steps)
        return steps.mean_over_positives(self.term(steps, *self.options), full_marks)

    def combine(self, ops: Backend, parts: Sequence[tuple[Array, Array]]) -> Array:
        total = parts[0][0]
        if len(parts) > 1:
            total = ops.sum(ops.xp.stack([part[0] for part in parts], axis=-1))
        return ops.divide(total, parts[0][1])


class IntegralOverScores(MeanOverPositives):
    """The integral of a term over the range of the scores, divided by the positives' weight.

    The term is constant between one score and the next, so this sums it times each gap.
    """

    def ask(self, steps: Steps) -> tuple[Array, Array]:
        xp = steps.xp
        counts = steps.distinct & xp.isfinite(steps.below) & xp.isfinite(steps.threshold)
        gap = xp.where(counts, steps.threshold, 0.0) - xp.where(counts, steps.below, 0.0)
        return steps.ops.sum(gap * self.term(steps, *self.options)), _per_slice(steps.positives)


# Questions about one operating point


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
    """Return the threshold that accepts `score` and all above it.

    That is the score itself, except that a threshold of +inf stands for accepting nothing. So a
    score of +inf gives the largest finite float.
    """
    return ops.xp.where(score == math.inf, float(np.finfo(ops.result_float).max), score)


def value_of(result: Any) -> Any:
    """A metric's result without its threshold, if it has one."""
    return result.value if isinstance(result, OperatingPoint) else result


@spec
class MinimumCost(Question):
    """The least of `cost(steps, *options)`, and the highest threshold that has it.

    The cost must not fall as false positives are added. Its least value then lies at a positive's
    score or where nothing is accepted, and only those points need be tried.
    """

    cost: Callable[..., Array]
    options: tuple[Any, ...] = ()

    def ask(self, steps: Steps) -> OperatingPoint:
        ops = steps.ops
        least, best = ops.minimum_and_place(self.cost(steps, *self.options))
        threshold = finite_threshold(ops, _per_slice(steps.only(best).threshold))
        # No step stands for accepting nothing, so that point is tried apart.
        nothing = ops.full((1,), 0.0)
        origin = GivenSteps(ops, positives=steps.positives, negatives=steps.negatives)
        origin.tp = origin.fp = origin.tp_before = origin.fp_before = nothing
        accept_nothing = self.cost(origin, *self.options)[..., 0]
        return _least_of(
            ops,
            [
                OperatingPoint._make((accept_nothing, ops.xp.full_like(accept_nothing, math.inf))),
                OperatingPoint._make((least, threshold)),
            ],
        )

    def combine(self, ops: Backend, parts: Sequence[OperatingPoint]) -> OperatingPoint:
        return _least_of(ops, parts)


def _least_of(ops: Backend, points: Sequence[OperatingPoint]) -> OperatingPoint:
    """For each slice, return the first of the points that has the least value."""
    stacked = _stack(ops, points)
    best = ops.argmin(stacked.value)
    return OperatingPoint._make(ops.pick(part, best) for part in stacked)


@spec
class MinimumCostWithinLimit(MinimumCost):
    """For a cost that falls with each positive until a limit is passed, and is highest after."""

    passed: Callable[..., Array] = field(kw_only=True)  # `passed(steps, *options)`
    has_crossing = True

    def crossed(self, steps: Steps) -> Array:
        return self.passed(steps, *self.options)


@spec
class FirstCrossing(Question):
    """The result of `read` at the first step where `reached` holds.

    `reached` must go on holding at all later steps. `read` gets that one step, with fields of shape
    `(..., 1)`.
    """

    reached: Callable[[Steps], Array]
    read: Callable[[Steps], Any]
    # What to read in its place for the lower and for the upper limit on bins.
    read_limits: tuple[Callable[[Steps], Any], ...] = ()
    has_crossing = is_at_crossing = True

    def crossed(self, steps: Steps) -> Array:
        return self.reached(steps)

    def limits(self) -> tuple[Question, Question]:
        low, high = self.read_limits
        return FirstCrossing(self.reached, low), FirstCrossing(self.reached, high)

    def ask(self, steps: Steps) -> tuple[Array, Any]:
        """Return whether this piece reaches the crossing, and what `read` gives if it does."""
        reached = self.reached(steps)
        # The flags are false and then true, so the number of false ones is the first true place.
        index = steps.ops.clip(steps.ops.count(~reached), None, reached.shape[-1] - 1)
        step = steps.only(index)
        return reached[..., -1], map_leaves(_per_slice, self.read(step))

    def combine(self, ops: Backend, parts: Sequence[tuple[Array, Any]]) -> Any:
        if len(parts) == 1:
            return parts[0][1]
        found, answers = _stack(ops, parts)
        index = ops.argmin(ops.as_int(~found))  # the first piece that reached it
        return map_leaves(lambda leaf: ops.pick(leaf, index), answers)


def _per_slice(x: Array) -> Array:
    """Drop the last axis, of length 1, unless `x` is a scalar."""
    return x[..., 0] if x.ndim else x


def _stack(ops: Backend, parts: Sequence[Any]) -> Any:
    """Stack the matching arrays of some partial answers along a new last axis."""
    return map_leaves(lambda *leaves: ops.xp.stack(leaves, axis=-1), *parts)


# The weighted median


def _half_passed(steps: Steps) -> Array:
    return 2 * steps.tp >= steps.positives * (1 - _ROUNDING)


def _median(step: Steps) -> Array:
    even = 2 * step.tp <= step.positives * (1 + _ROUNDING)
    return step.xp.where(even, step.threshold / 2 + step.below / 2, step.threshold)


# The median of the positives' scores. It lies midway between two that split the weight evenly.
MEDIAN = FirstCrossing(_half_passed, _median)
