"""One exact sweep, cut into ranges of scores that can be answered on different machines.

- `sort_pair` sorts each chunk of rows, and `sample` takes some of its keys.
- `choose_cuts` turns all the samples into the keys at which to cut.
- `cut` divides each chunk at those keys, and weighs each part.
- `ask_range` joins the parts of one range, and puts the questions to it.

Rows that equal a cut travel as their total weight alone, so that no tie, however large, has to fit
in one place.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array, Backend, NativeArray, SortedClass
from xpmetrics._statistics.questions import Problems, Question
from xpmetrics._statistics.sorted_classes import RangeFrame, SortedClasses


class ClassRows(NamedTuple):
    """Some rows of one class, by rising key."""

    keys: Array
    weight: Array | None


Pair: TypeAlias = list[ClassRows]  # the positives and the negatives


class RangeTotals(NamedTuple):
    """The weights and extreme scores of each stretch of the sweep, on the host.

    The stretches go by falling score: range 0, the tie at cut 0, range 1, and so on.
    """

    weights: NativeArray  # (2, stretches), of the positives and the negatives
    highest: NativeArray  # (stretches,), the highest score, or -inf for an empty stretch
    lowest: NativeArray  # (stretches,), the lowest score, or +inf

    def merge(self, other: "RangeTotals") -> "RangeTotals":
        return RangeTotals(
            self.weights + other.weights,
            np.maximum(self.highest, other.highest),
            np.minimum(self.lowest, other.lowest),
        )

    def frame(self, ops: Backend, stretch: int) -> RangeFrame:
        """Return what the steps of one stretch need to know of all the others."""
        running = np.cumulative_sum(self.weights, axis=1, include_initial=True)
        above = self.lowest[:stretch].min(initial=math.inf)
        below = self.highest[stretch + 1 :].max(initial=-math.inf)
        return RangeFrame(*map(ops.asarray, (*running[:, -1], *running[:, stretch], above, below)))


def sort_pair(ops: Backend, problems: Problems) -> Pair:
    """Sort the positives and the negatives of one problem apart. Rows of no weight drop out."""
    live = problems.live
    pair = []
    for member in (problems.positive, ~problems.positive):
        arrays = [problems.score] if problems.weight is None else [problems.score, problems.weight]
        scores, *weight = ops.compress(member if live is None else member & live, *arrays)
        pair.append(_sorted(ops, ClassRows(ops.keys(scores), weight[0] if weight else None)))
    return pair


def _sorted(ops: Backend, run: ClassRows) -> ClassRows:
    if run.weight is None or not run.keys.shape[0]:
        return ClassRows(ops.sort(run.keys), run.weight)
    keys, order = ops.sort_order(run.keys)
    return ClassRows(keys, ops.take(run.weight, order))


class KeySample(NamedTuple):
    """Evenly spaced keys of one chunk, on the host."""

    dtype: Any  # of the scores
    keys: NativeArray
    widened: NativeArray  # the keys of the same scores in the widest float
    stride: int  # the number of rows that each key stands for


class CutKeys(NamedTuple):
    """The rising keys at which the sweep is cut, on the host."""

    keys: NativeArray
    is_mixed: bool  # the chunks' scores differ in type, so all are to be `widened`


def sample(ops: Backend, pair: Pair, dtype: Any, count: int, phase: float) -> KeySample:
    """Take about `count` keys of a chunk. The first lies `phase`, from 0 to 1, into a stride."""
    stride = max(1, sum(run.keys.shape[0] for run in pair) // count)
    starts = [min(int(phase * stride), max(run.keys.shape[0] - 1, 0)) for run in pair]
    keys = ops.xp.concat([run.keys[start::stride] for run, start in zip(pair, starts, strict=True)])
    return KeySample(
        dtype, ops.to_host(keys), ops.to_host(ops.keys(ops.scores(keys, dtype))), stride
    )


def choose_cuts(samples: Sequence[KeySample], ranges: int) -> CutKeys:
    """Keys that cut the rows into at most `ranges` ranges of about equal size."""
    is_mixed = any(x.dtype != samples[0].dtype for x in samples)
    keys = np.concat([x.widened if is_mixed else x.keys for x in samples])
    if not keys.size:
        return CutKeys(keys, is_mixed)
    order = np.argsort(keys)
    rows = np.cumsum(np.concat([np.full(x.keys.size, x.stride) for x in samples])[order])
    places = np.searchsorted(rows, rows[-1] * np.arange(1, ranges) / ranges)
    return CutKeys(np.unique(keys[order[places]]), is_mixed)


def widened(ops: Backend, pair: Pair, dtype: Any) -> Pair:
    """Return the pair with the keys that its scores, of `dtype`, would have in the widest float."""
    runs = []
    for keys, weight in pair:
        scores = ops.scores(keys, dtype)
        if not ops.all(ops.keys(ops.xp.astype(scores, dtype)) == keys):
            raise ValueError(
                f"the chunks of scores differ in type, and float64 would round those of {dtype}: "
                "give them all one type"
            )
        runs.append(ClassRows(ops.keys(scores), weight))
    return runs


def cut(ops: Backend, pair: Pair, cuts: NativeArray, dtype: Any) -> tuple[list[Pair], RangeTotals]:
    """Divide one chunk at the keys `cuts`. Return its part of each range, and its totals."""
    stretches = 2 * cuts.size + 1
    totals = RangeTotals(
        np.zeros((2, stretches)), np.full(stretches, -np.inf), np.full(stretches, np.inf)
    )
    parts: list[Pair] = [[] for _ in range(cuts.size + 1)]
    for side, (keys, weight) in enumerate(pair):
        size = keys.shape[0]
        found = [ops.to_host(index) for index in ops.locate(keys, ops.asarray(cuts))]
        # Stretch i holds the rows from bounds[i] up to bounds[i + 1].
        bounds = np.concat([[0], np.stack(found, axis=1).ravel(), [size]]).astype(np.int64)
        filled = np.flatnonzero(np.diff(bounds))
        for ends, join, places in (
            (totals.highest, np.maximum, bounds[filled]),
            (totals.lowest, np.minimum, bounds[filled + 1] - 1),
        ):
            scores = ops.to_host(ops.scores(ops.take(keys, ops.asarray(places)), dtype))
            ends[filled] = join(ends[filled], scores)
        totals.weights[side] = np.diff(bounds)
        if weight is not None:
            for at in filled:
                totals.weights[side, at] = float(ops.sum(weight[bounds[at] : bounds[at + 1]]))
        for part, start, stop in zip(parts, bounds[::2], bounds[1::2], strict=True):
            # Copies, so that a part does not keep the whole chunk in memory.
            part.append(
                ClassRows._make(x if x is None else ops.copy(x[start:stop]) for x in (keys, weight))
            )
    return parts, totals


def ask_range(
    ops: Backend,
    index: int,
    parts: Sequence[Pair],
    cuts: NativeArray,
    totals: RangeTotals,
    dtype: Any,
    questions: Sequence[Question],
) -> list[list[Any]]:
    """For each question, the partial answers of one range and of the tie that follows it."""
    stretches = [[_joined(ops, runs) for runs in zip(*parts, strict=True)]]
    if index < cuts.size:
        # The tie becomes one row for each class that has weight there.
        key, weights = cuts[index : index + 1], totals.weights[:, 2 * index + 1, None]
        stretches.append(
            [ClassRows(ops.asarray(key[w > 0]), ops.asarray(w[w > 0])) for w in weights]
        )
    answers: list[list[Any]] = [[] for _ in questions]
    for stretch, pair in enumerate(stretches, 2 * index):
        sides = [_side(ops, run) for run in pair]
        classes = SortedClasses(ops, sides, dtype).within(totals.frame(ops, stretch))
        for known, question, new in zip(answers, questions, classes.ask(questions), strict=True):
            known += [question.shrink(ops, part) for part in new]
    return answers


def _joined(ops: Backend, runs: Sequence[ClassRows]) -> ClassRows:
    """Merge one class's rows from several chunks into one sorted set."""
    weight = None if runs[0].weight is None else ops.xp.concat([run.weight for run in runs])
    return _sorted(ops, ClassRows(ops.xp.concat([run.keys for run in runs]), weight))


def _side(ops: Backend, run: ClassRows) -> SortedClass:
    """Convert to a `SortedClass`, with one key of padding so that its arrays are never empty."""
    cumulative = None
    if run.weight is not None:
        cumulative = ops.prepend(0.0, ops.running_sum(ops.append(run.weight, 0.0)))
    return ops.sorted_class(
        ops.append(run.keys, ops.last_key(run.keys)), run.keys.shape[0], cumulative
    )
