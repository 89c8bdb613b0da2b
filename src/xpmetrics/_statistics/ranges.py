"""One exact sweep, cut into ranges of scores that can be answered on different machines.

Each chunk of rows is sorted and sampled; the samples give cuts; each chunk is cut; the parts of
one range are joined and answered within their `Frame`. Rows that equal a cut travel as their
total weight alone, so that no tie, however large, has to fit in one place.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array, Backend
from xpmetrics._statistics.questions import Question
from xpmetrics._statistics.sorted_classes import Frame, Side, SortedClasses
from xpmetrics._statistics.sweep import ask_classes
from xpmetrics._statistics.trials import Trials


class Run(NamedTuple):
    """Some rows of one class, by rising key."""

    keys: Array
    weight: Array | None


Pair: TypeAlias = list[Run]  # the positives and the negatives


class Outline(NamedTuple):
    """On the host, for each stretch in turn: range 0, the tie at cut 0, range 1, and so on."""

    weights: Array  # of the positives and the negatives
    highest: Array
    lowest: Array

    def merge(self, other: "Outline") -> "Outline":
        return Outline(
            self.weights + other.weights,
            np.maximum(self.highest, other.highest),
            np.minimum(self.lowest, other.lowest),
        )

    def frame(self, ops: Backend, stretch: int) -> Frame:
        running = np.cumulative_sum(self.weights, axis=1, include_initial=True)
        above = self.lowest[:stretch].min(initial=math.inf)
        below = self.highest[stretch + 1 :].max(initial=-math.inf)
        return Frame._make(map(ops.asarray, (*running[:, -1], *running[:, stretch], above, below)))


def sort_pair(ops: Backend, trials: Trials) -> Pair:
    live = trials.live
    pair = []
    for member in (trials.positive, ~trials.positive):
        arrays = [trials.score] if trials.weight is None else [trials.score, trials.weight]
        scores, *weight = ops.compress(member if live is None else member & live, *arrays)
        pair.append(_sorted(ops, Run(ops.keys(scores), weight[0] if weight else None)))
    return pair


def _sorted(ops: Backend, run: Run) -> Run:
    if run.weight is None or not run.keys.shape[0]:
        return Run(ops.sort(run.keys), run.weight)
    keys, order = ops.sort_order(run.keys)
    return Run(keys, ops.take(run.weight, order))


def sample(ops: Backend, pair: Pair, count: int, phase: float) -> tuple[Array, int]:
    """About `count` evenly spaced keys on the host, and how many rows each stands for."""
    stride = max(1, sum(run.keys.shape[0] for run in pair) // count)
    starts = [min(int(phase * stride), max(run.keys.shape[0] - 1, 0)) for run in pair]
    picked = [run.keys[start::stride] for run, start in zip(pair, starts, strict=True)]
    return ops.to_host(ops.xp.concat(picked)), stride


def choose_cuts(samples: Sequence[tuple[Array, int]], ranges: int) -> Array:
    """Keys that cut the rows into at most `ranges` ranges of about equal size."""
    keys = np.concat([keys for keys, _ in samples])
    if not keys.size:
        return keys
    order = np.argsort(keys)
    rows = np.cumsum(np.concat([np.full(keys.size, stride) for keys, stride in samples])[order])
    return np.unique(keys[order[np.searchsorted(rows, rows[-1] * np.arange(1, ranges) / ranges)]])


def cut(ops: Backend, pair: Pair, cuts: Array, dtype: Any) -> tuple[list[Pair], Outline]:
    """The pair's part of each range, and its outline."""
    stretches = 2 * cuts.size + 1
    outline = Outline(np.zeros((2, stretches)), *(np.full(stretches, x) for x in (-np.inf, np.inf)))
    parts: list[Pair] = [[] for _ in range(cuts.size + 1)]
    for side, (keys, weight) in enumerate(pair):
        size = keys.shape[0]
        found = [ops.to_host(index) for index in ops.locate(keys, ops.asarray(cuts))]
        bounds = np.concat([[0], np.stack(found, axis=1).ravel(), [size]]).astype(np.int64)
        filled = np.flatnonzero(np.diff(bounds))
        for ends, join, places in (
            (outline.highest, np.maximum, bounds[filled]),
            (outline.lowest, np.minimum, bounds[filled + 1] - 1),
        ):
            scores = ops.to_host(ops.scores(ops.take(keys, ops.asarray(places)), dtype))
            ends[filled] = join(ends[filled], scores)
        outline.weights[side] = np.diff(bounds)
        if weight is not None:
            for at in filled:
                outline.weights[side, at] = float(ops.sum(weight[bounds[at] : bounds[at + 1]]))
        for part, start, stop in zip(parts, bounds[::2], bounds[1::2], strict=True):
            # Copies, so that a part does not keep the whole chunk in memory.
            part.append(
                Run._make(x if x is None else ops.copy(x[start:stop]) for x in (keys, weight))
            )
    return parts, outline


def ask_range(
    ops: Backend,
    index: int,
    parts: Sequence[Pair],
    cuts: Array,
    outline: Outline,
    dtype: Any,
    questions: Sequence[Question],
) -> list[list[Any]]:
    """For each question, the partial answers of one range and of the tie that follows it."""
    stretches = [[_joined(ops, runs) for runs in zip(*parts, strict=True)]]
    if index < cuts.size:
        tie = zip(
            [cuts[index : index + 1]] * 2, outline.weights[:, 2 * index + 1, None], strict=True
        )
        stretches.append([Run(ops.asarray(key[w > 0]), ops.asarray(w[w > 0])) for key, w in tie])
    answers: list[list[Any]] = [[] for _ in questions]
    for stretch, pair in enumerate(stretches, 2 * index):
        sides = [_side(ops, run) for run in pair]
        classes = SortedClasses(ops, sides, dtype, outline.frame(ops, stretch))
        for known, question, new in zip(
            answers, questions, ask_classes(classes, questions), strict=True
        ):
            known += [question.shrink(ops, part) for part in new]
    return answers


def _joined(ops: Backend, runs: Sequence[Run]) -> Run:
    weight = None if runs[0].weight is None else ops.xp.concat([run.weight for run in runs])
    return _sorted(ops, Run(ops.xp.concat([run.keys for run in runs]), weight))


def _side(ops: Backend, run: Run) -> Side:
    cumulative = None
    if run.weight is not None:
        cumulative = ops.prepend(0.0, ops.running_sum(ops.append(run.weight, 0.0)))
    return Side(ops.append(run.keys, ops.last_key(run.keys)), run.keys.shape[0], cumulative)
