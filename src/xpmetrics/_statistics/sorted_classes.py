"""The sweep over two classes sorted apart: one long problem, in little memory.

Sorting values alone is the fastest sort there is. The counts at a threshold are then found by
searching, block by block, and only where a formula can change: at the positives' scores.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, Runs, SortedClass, blocks_of, map_leaves
from xpmetrics._statistics.questions import Problems, Question, Steps, cached

_PROBES = 256  # each round of a search narrows its window by this factor
_FEW_KEYS = 1024  # to try all at once costs less than another round of probes
_FEW_ROWS = 1024  # to give each a step costs less than to look for their ties


def weight_before(ops: Backend, side: SortedClass, index: Array) -> Array:
    """Return the weight that a class has before its key at each element of `index`."""
    if side.cumulative is not None:
        weight = ops.take(side.cumulative, index)
    else:
        weight = ops.widen(index) if isinstance(side.count, int) else ops.at_most(index, side.count)
    return weight if side.ahead is None else weight + side.ahead


class RangeFrame(NamedTuple):
    """What the steps of a range of scores need to know of the rest of their problem."""

    positives: Array  # the weight of each class in the whole problem
    negatives: Array
    tp: Array  # the weight of each class above the range
    fp: Array
    above: Array | float = math.inf  # the nearest scores outside the range
    below: Array | float = -math.inf


class _Window(NamedTuple):
    """The stretch of one class's sorted keys in which a crossing is known to lie."""

    keys: Array
    start: Array | None  # a scalar, or None for all the keys
    width: int

    def contents(self, ops: Backend) -> Array:
        if self.start is None:
            return self.keys
        # With one key to spare, there are never so few that they would broadcast.
        places = self.start + ops.arange(self.width + 1)
        return ops.take(self.keys, ops.clip(places, None, self.keys.shape[0] - 1))


class SortedClasses:
    """The two sorted classes of one problem, or of a range of its scores, of type `dtype`."""

    above: Array | float = math.inf  # the nearest scores outside these rows
    below: Array | float = -math.inf

    def __init__(self, ops: Backend, sides: Sequence[SortedClass], dtype: Any) -> None:
        self.ops, self.dtype = ops, dtype
        self.positive, self.negative = sides

    @classmethod
    def of(cls, ops: Backend, problems: Problems) -> "SortedClasses":
        """Sort one problem, whose arrays have the shape `(rows,)`."""
        is_positive, score, weight, keep = problems
        return cls(ops, ops.sort_classes(score, is_positive, weight, keep), score.dtype)

    def within(self, frame: RangeFrame) -> "SortedClasses":
        """Return these classes as one range of the scores of a larger problem."""
        positive = replace(self.positive, total=frame.positives, ahead=frame.tp)
        negative = replace(self.negative, total=frame.negatives, ahead=frame.fp)
        classes = SortedClasses(self.ops, (positive, negative), self.dtype)
        classes.above, classes.below = frame.above, frame.below
        return classes

    def answers(self, questions: Sequence[Question]) -> list[Any]:
        """Return the answer to each question. The questions share the steps of each block."""
        if self.positive.searchable.shape[0] > self.ops.runner.step_block:
            asked = zip(questions, self.ask(questions), strict=True)
            return [question.combine(self.ops, parts) for question, parts in asked]
        # The sweep is one block, as it nearly always is on a device.
        answers, steps = [], None
        for question in questions:
            if question.is_at_crossing:
                answers.append(question.answer(self.around(question.crossed)))
            else:
                steps = steps or self._at_positives()
                answers.append(question.answer(steps))
        return answers

    def ask(self, questions: Sequence[Question]) -> list[list[Any]]:
        """For each question, the partial answers of the blocks of the sweep, asked on threads."""
        ops, size = self.ops, self.positive.searchable.shape[0]
        scans = [question for question in questions if not question.is_at_crossing]

        def ask_block(rows: slice) -> list[Any]:
            steps = self._at_runs(rows.start, rows.stop)
            return [question.ask(steps) for question in scans]

        blocks = []
        if scans:
            step = max(each.blocks_at_once(ops) for each in scans) * ops.runner.step_block
            blocks = blocks_of(size, step) or [slice(0, 0)]
        scanned = zip(*ops.runner.map(ask_block, blocks), strict=True)
        return [
            [question.ask(self.around(question.crossed))]
            if question.is_at_crossing
            else list(next(scanned))
            for question in questions
        ]

    def _at_positives(self) -> Steps:
        """Return the steps at the scores of all the positives."""
        count = self.positive.count  # an array, not an int, if only a device knows it
        if self.positive.cumulative is None and isinstance(count, int) and 0 < count <= _FEW_ROWS:
            return _StepsAtRows(self)
        return self._at_runs(0, self.positive.searchable.shape[0])

    def _at_runs(self, start: int, stop: int) -> Steps:
        """Return the steps at the scores of the positives from `start` to `stop`."""
        if start < stop:
            return _StepsAtRuns(self, self.ops.runs(self.positive.searchable, start, stop))
        # With no positives, one step that adds nothing gives every question a piece to answer.
        steps = self.at(self.positive.keys)
        steps.tp_added = self.ops.full((1,), 0.0)
        steps.distinct = self.ops.full((1,), False, self.ops.xp.bool)
        return steps

    def at(self, keys: Array) -> Steps:
        """The steps at the given rising keys."""
        return _SearchedSteps(self, keys)

    def around(self, reached: Callable[[Steps], Array]) -> Steps:
        """A few steps, among which is the first where the monotone condition is `reached`."""
        ops = self.ops
        windows = [_Window(x.keys, None, x.keys.shape[0]) for x in (self.positive, self.negative)]
        # The classes take each round together, so that a device can do both in one launch.
        # A backend that compiles its steps takes the first round however few the keys are.
        most = 0 if ops.runner.compiles_its_steps else _FEW_KEYS
        while any(window.width > most for window in windows):
            windows = [self._narrowed(x, reached) if x.width > most else x for x in windows]
            ops.stored([window.start for window in windows])
            most = _FEW_KEYS
        return self.at(ops.sort(ops.xp.concat([window.contents(ops) for window in windows])))

    def _narrowed(self, window: _Window, reached: Callable[[Steps], Array]) -> _Window:
        """Probe the window at even strides, and return the stride that holds the crossing.

        The many probes make the rounds few, and no round waits for a device.
        """
        ops, keys = self.ops, window.keys
        start = 0 if window.start is None else window.start
        stride = -(-window.width // _PROBES)  # rounded up
        ends = start + (ops.arange(_PROBES - 1) + 1) * stride - 1
        probes = self.at(ops.take(keys, ops.clip(ends, None, keys.shape[0] - 1)))
        return _Window(keys, start + ops.count(~reached(probes)) * stride, stride)


class ReweighedClasses:
    """One problem that is sorted and searched once, and then answered under many sets of weights.

    A step's `above` and `below` may be scores that have no weight there.
    """

    def __init__(
        self, ops: Backend, dtype: Any, keys: Array, positives: list[Array], negatives: list[Array]
    ) -> None:
        """`keys` are the sorted keys of all the rows, whose scores have the type `dtype`.

        `positives` and `negatives` each hold the sorted keys of that class, and the row that each
        of those came from.
        """
        self.ops, self.dtype, self._keys, self._classes = ops, dtype, keys, (positives, negatives)

    def _places_of(self, keys: Array) -> list[tuple[Array, Array]]:
        """For each class, count its keys that lie before, and up to, each of `keys`."""
        return [self.ops.locate(own, keys) for own, _ in self._classes]

    @cached
    def _of_positives(self) -> list[tuple[Array, Array]]:
        return self._places_of(self._classes[0][0])

    @cached
    def _of_all(self) -> list[tuple[Array, Array]]:
        return self._places_of(self._keys)

    def answers(self, problems: Problems, questions: Sequence[Question]) -> list[Any]:
        """Answer the questions under `problems.weight`, which is `(..., rows)`."""
        ops = self.ops
        assert problems.weight is not None
        weights = [ops.take(problems.weight, rows) for _, rows in self._classes]
        sums = [ops.prepend(0.0, ops.running_sum(weight)) for weight in weights]
        sides = [
            SortedClass(keys, keys.shape[0], cumulative, keys, total=cumulative[..., -1:])
            for (keys, _), cumulative in zip(self._classes, sums, strict=True)
        ]
        classes = SortedClasses(ops, sides, self.dtype)

        @cache
        def at_positives() -> Steps:
            steps = _located(classes, sides[0].keys, self._of_positives)
            steps.tp_added = weights[0]
            return steps

        return [
            question.answer(
                self._around(classes, question.crossed)
                if question.is_at_crossing
                else at_positives()
            )
            for question in questions
        ]

    def _around(self, classes: SortedClasses, reached: Callable[[Steps], Array]) -> Steps:
        """As `SortedClasses.around`, but each set of weights has its own few steps."""
        ops, size = self.ops, self._keys.shape[0]

        def at(index: Array) -> Steps:
            index = ops.clip(index, None, size - 1)
            keys, places = map_leaves(lambda x: ops.take(x, index), (self._keys, self._of_all))
            return _located(classes, keys, places)

        start, width = ops.full(tuple(classes.positive.total.shape), 0, ops.int), size
        probes = max(8, min(size // 64, _FEW_KEYS))  # far fewer than the rows
        while width > probes:
            stride = -(-width // probes)
            ends = start + (ops.arange(-(-width // stride) - 1) + 1) * stride - 1
            start, width = start + ops.count(~reached(at(ends)))[..., None] * stride, stride
        return at(start + ops.arange(width))


def _located(classes: SortedClasses, keys: Array, places: list[tuple[Array, Array]]) -> Steps:
    """Return the steps at `keys`, whose `places` in the two classes are known already."""
    steps = _SearchedSteps(classes, keys)
    steps._in_positives, steps._in_negatives = places
    return steps


class _SearchedSteps(Steps):
    """The steps at some rising keys, whose fields come from searching each class for them.

    `_in_positives` and `_in_negatives` count a class's rows before, and up to, each key.
    """

    def __init__(self, classes: SortedClasses, keys: Array) -> None:
        self.ops, self._classes, self._keys = classes.ops, classes, keys
        self.positives, self.negatives = classes.positive.total, classes.negative.total

    def only(self, index: Array) -> Steps:
        """Searching again for one key is less work than any field of all the steps."""
        if index.ndim:
            return super().only(index)
        return self._classes.at(self.ops.take(self._keys, index[None]))

    @cached
    def _in_positives(self) -> tuple[Array, Array]:
        return self.ops.locate(self._classes.positive.searchable, self._keys)

    @cached
    def _in_negatives(self) -> tuple[Array, Array]:
        return self.ops.locate(self._classes.negative.searchable, self._keys)

    @cached
    def tp_before(self) -> Array:
        return weight_before(self.ops, self._classes.positive, self._in_positives[0])

    @cached
    def tp(self) -> Array:
        return weight_before(self.ops, self._classes.positive, self._in_positives[1])

    @cached
    def fp_before(self) -> Array:
        return weight_before(self.ops, self._classes.negative, self._in_negatives[0])

    @cached
    def fp(self) -> Array:
        before, through = self._in_negatives
        if through is before:  # a backend's way to say that no negative ties with these keys
            return self.fp_before
        return weight_before(self.ops, self._classes.negative, through)

    @cached
    def tp_added(self) -> Array:
        return self.tp - self.tp_before

    @cached
    def threshold(self) -> Array:
        return self.ops.scores(self._keys, self._classes.dtype)

    @cached
    def above(self) -> Array:
        places = (self._in_positives[0] - 1, self._in_negatives[0] - 1)
        return self.xp.minimum(*self._scores_at(places, self._classes.above))

    @cached
    def below(self) -> Array:
        places = (self._in_positives[1], self._in_negatives[1])
        return self.xp.maximum(*self._scores_at(places, self._classes.below))

    def _scores_at(self, places: tuple[Array, Array], otherwise: Array | float) -> list[Array]:
        """Return each class's scores at its `places`, with `otherwise` where those lie outside."""
        ops, classes, found = self.ops, self._classes, []
        for side, index in zip((classes.positive, classes.negative), places, strict=True):
            keys = ops.take(side.keys, ops.clip(index, 0, side.keys.shape[0] - 1))
            exists = (index >= 0) & (index < side.count)
            found.append(self.xp.where(exists, ops.scores(keys, classes.dtype), otherwise))
        return found


class _StepsAtRuns(_SearchedSteps):
    """A step for each run of equal positives. A long tie may be cut into several runs."""

    def __init__(self, classes: SortedClasses, runs: Runs) -> None:
        super().__init__(classes, runs.keys)
        self._bounds, self._ties = runs.bounds, runs.ties

    @cached
    def _in_positives(self) -> tuple[Array, Array]:
        return self._ties()

    @cached
    def tp_added(self) -> Array:
        # The weight ahead of the range would cancel, and only cost digits.
        passed = weight_before(self.ops, replace(self._classes.positive, ahead=None), self._bounds)
        return passed[1:] - passed[:-1]

    @cached
    def distinct(self) -> Array:
        return self._bounds[:-1] == self._in_positives[0]


class _StepsAtRows(_SearchedSteps):
    """A step for each of a few positives that weigh 1 each, even if some of them are tied."""

    def __init__(self, classes: SortedClasses) -> None:
        # It sets the fields of its base itself, as a call this small would feel `super()`.
        ops, keys, negative = classes.ops, classes.positive.searchable, classes.negative
        self.ops, self._classes, self._keys = ops, classes, keys
        self.positives, self.negatives = classes.positive.total, negative.total
        # Every question reads these, and to put them off would cost as much as to compute them.
        before, through = self._in_negatives = ops.locate(negative.searchable, keys)
        self.fp_before = fp_before = weight_before(ops, negative, before)
        self.fp = fp_before if through is before else weight_before(ops, negative, through)

    def mean_over_positives(self, values: Array, full_marks: Array | None) -> tuple[Array, Array]:
        """To divide last keeps a sum of counts exact, so that an AUC is rounded only once."""
        if full_marks is None:
            return self.ops.sum(values), self.positives
        # These steps may be those of only some of the positives, in a range of the scores.
        left = self._classes.positive.count * full_marks - self.ops.sum_of_counts(values)
        return left, self.positives * full_marks

    @cached
    def tp_added(self) -> Array:
        return self.ops.full(tuple(self._keys.shape), 1.0)

    @cached
    def distinct(self) -> Array:
        return self.ops.arange(self._keys.shape[0]) == self._in_positives[0]
