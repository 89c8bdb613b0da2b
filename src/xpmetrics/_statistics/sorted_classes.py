"""The sweep over two classes sorted apart: one long problem, in little memory.

Sorting values alone is the fastest sort there is. The counts at a threshold are then found by
searching, block by block, and only where a formula can change: at the positives' scores.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, Runs, map_leaves
from xpmetrics._statistics.questions import Problems, Question, Steps, cached

_PROBES = 256  # each round of a search narrows its window by this factor
_FEW_KEYS = 1024  # to try all at once costs less than another round of probes


class SortedClass(NamedTuple):
    """The rows of one class by falling score, as `Backend.sort_classes` gives them."""

    keys: Array  # (length,), rising, and perhaps padded at the end
    # The number of keys before the padding. The name hides the `count` method of tuples.
    count: Array | int  # type: ignore[assignment]
    cumulative: Array | None  # (..., length + 1), the weight before each key; None without weights

    @property
    def rows(self) -> Array:
        """The keys to search: without the padding, if its start is known on the host."""
        return self.keys[: self.count] if isinstance(self.count, int) else self.keys

    def weight_before(self, ops: Backend, index: Array) -> Array:
        """Return the weight of the first `index` rows, for each element of `index`."""
        if self.cumulative is not None:
            return ops.take(self.cumulative, index)
        if isinstance(self.count, int):
            return ops.widen(index)
        return ops.at_most(index, self.count)

    def weight(self, ops: Backend) -> Array:
        if self.cumulative is not None:
            return self.cumulative[-1]
        return ops.full((), self.count) if isinstance(self.count, int) else ops.widen(self.count)


class RangeFrame(NamedTuple):
    """What the steps of a range of scores need to know of the rest of their problem.

    The defaults are for a range that is the whole problem.
    """

    positives: Array  # the weight of each class in the whole problem
    negatives: Array
    tp: Array | None = None  # the weight of each class above the range
    fp: Array | None = None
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

    def __init__(
        self,
        ops: Backend,
        sides: Sequence[SortedClass],
        dtype: Any,
        frame: RangeFrame | None = None,
    ) -> None:
        self.ops, self.dtype = ops, dtype
        self.positive, self.negative = sides
        self.frame = frame or RangeFrame(self.positive.weight(ops), self.negative.weight(ops))

    @classmethod
    def of(cls, ops: Backend, problems: Problems) -> "SortedClasses":
        """Sort one problem, whose arrays have the shape `(rows,)`."""
        is_positive, score, weight, keep = problems
        positive, negative = ops.sort_classes(score, is_positive, weight, keep)
        return cls(ops, (SortedClass(*positive), SortedClass(*negative)), score.dtype)

    def answers(self, questions: Sequence[Question]) -> list[Any]:
        asked = zip(questions, self.ask(questions), strict=True)
        return [question.combine(self.ops, parts) for question, parts in asked]

    def ask(self, questions: Sequence[Question]) -> list[list[Any]]:
        """For each question, the partial answers of the pieces of the sweep."""
        scans = [question for question in questions if not question.is_at_crossing]

        def ask_block(make: Callable[[], Any]) -> list[Any]:
            steps = make()
            return [question.ask(steps) for question in scans]

        blocks = self.blocks(max(x.blocks_at_once(self.ops) for x in scans)) if scans else []
        scanned = zip(*self.ops.runner.map(ask_block, blocks), strict=True)
        return [
            [question.ask(self.around(question.crossed))]
            if question.is_at_crossing
            else list(next(scanned))
            for question in questions
        ]

    def blocks(self, joined: int = 1) -> list[Callable[[], Steps]]:
        """Return a function for each block of the positives, which makes the steps at them.

        The functions may be called on any thread. Each block is `joined` of the usual ones.
        """
        size, step = self.positive.rows.shape[0], joined * self.ops.runner.step_block
        # `blocks_of` is written out, since the smallest calls come this way.
        blocks: list[Callable[[], Steps]] = [
            partial(self._block, at, min(at + step, size)) for at in range(0, size, step)
        ]
        return blocks or [self._no_positives]

    def _no_positives(self) -> Steps:
        """Return a step that adds nothing, so that every question has a piece to answer."""
        steps = self.at(self.positive.keys)
        steps.tp_added = self.ops.full((1,), 0.0)
        steps.distinct = self.ops.full((1,), False, self.ops.xp.bool)
        return steps

    def _block(self, start: int, stop: int) -> Steps:
        return _StepsAtRuns(self, self.ops.runs(self.positive.rows, start, stop))

    def at(self, keys: Array) -> Steps:
        """The steps at the given rising keys."""
        return _SearchedSteps(self, keys, lambda: self.ops.locate(self.positive.rows, keys))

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
            SortedClass(keys, keys.shape[0], x)
            for (keys, _), x in zip(self._classes, sums, strict=True)
        ]
        classes = SortedClasses(
            ops, sides, self.dtype, RangeFrame(sums[0][..., -1:], sums[1][..., -1:])
        )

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

        start, width = ops.full(tuple(classes.frame.positives.shape), 0, ops.int), size
        probes = max(8, min(size // 64, _FEW_KEYS))  # far fewer than the rows
        while width > probes:
            stride = -(-width // probes)
            ends = start + (ops.arange(-(-width // stride) - 1) + 1) * stride - 1
            start, width = start + ops.count(~reached(at(ends)))[..., None] * stride, stride
        return at(start + ops.arange(width))


def _located(classes: SortedClasses, keys: Array, places: list[tuple[Array, Array]]) -> Steps:
    """Return the steps at `keys`, whose `places` in the two classes are known already."""
    steps = _SearchedSteps(classes, keys, lambda: places[0])
    steps._in_negatives = places[1]
    return steps


class _SearchedSteps(Steps):
    """The steps at some rising keys, whose fields come from searching each class for them.

    `_in_positives` and `_in_negatives` count a class's rows before, and up to, each key.
    """

    def __init__(
        self,
        classes: SortedClasses,
        keys: Array,
        locate_positives: Callable[[], tuple[Array, Array]],
    ) -> None:
        self.ops, self._classes, self._keys = classes.ops, classes, keys
        self._locate_positives, self._frame = locate_positives, classes.frame
        self.positives, self.negatives = self._frame.positives, self._frame.negatives

    def only(self, index: Array) -> Steps:
        """Searching again for one key is less work than any field of all the steps."""
        if index.ndim:
            return super().only(index)
        return self._classes.at(self.ops.take(self._keys, index[None]))

    @cached
    def _in_positives(self) -> tuple[Array, Array]:
        return self._locate_positives()

    @cached
    def _in_negatives(self) -> tuple[Array, Array]:
        return self.ops.locate(self._classes.negative.rows, self._keys)

    def _weight(self, side: SortedClass, index: Array, offset: Array | None) -> Array:
        weight = side.weight_before(self.ops, index)
        return weight if offset is None else weight + offset

    @cached
    def tp_before(self) -> Array:
        return self._weight(self._classes.positive, self._in_positives[0], self._frame.tp)

    @cached
    def tp(self) -> Array:
        return self._weight(self._classes.positive, self._in_positives[1], self._frame.tp)

    @cached
    def fp_before(self) -> Array:
        return self._weight(self._classes.negative, self._in_negatives[0], self._frame.fp)

    @cached
    def fp(self) -> Array:
        before, through = self._in_negatives
        if through is before:  # a backend's way to say that no negative ties with these keys
            return self.fp_before
        return self._weight(self._classes.negative, through, self._frame.fp)

    @cached
    def tp_added(self) -> Array:
        return self.tp - self.tp_before

    @cached
    def threshold(self) -> Array:
        return self.ops.scores(self._keys, self._classes.dtype)

    @cached
    def above(self) -> Array:
        places = (self._in_positives[0] - 1, self._in_negatives[0] - 1)
        return self.xp.minimum(*self._scores_at(places, self._frame.above))

    @cached
    def below(self) -> Array:
        places = (self._in_positives[1], self._in_negatives[1])
        return self.xp.maximum(*self._scores_at(places, self._frame.below))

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
        super().__init__(classes, runs.keys, runs.ties)
        self._bounds = runs.bounds

    @cached
    def tp_added(self) -> Array:
        passed = self._classes.positive.weight_before(self.ops, self._bounds)
        return passed[1:] - passed[:-1]

    @cached
    def distinct(self) -> Array:
        return self._bounds[:-1] == self._in_positives[0]
