"""Intervals for metrics of all pairs, whose independent units are the identities.

A resample weighs each identity by w. Its own pairs then weigh w, and a pair of two identities
should weigh the product of theirs. That would take a table with a line for each two identities. But
to first order the product is the mean of two weights that vary twice as much. So half of each
negative pair is filed under each of its identities, and the tables stay small.

They take all the positive pairs and the highest negative ones. The other negative pairs only set
the scale, so a sample of those stands for them all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import HOST, Array, Backend, NativeArray
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._intake.rows import KnownLabels, Origin, Rows
from xpmetrics._tools.embeddings.tiles import Block, positive_cells
from xpmetrics._tools.intervals.curves import curves_by_unit
from xpmetrics._tools.intervals.parts import PartTables, fractional_plan, samples_of_each
from xpmetrics._tools.intervals.rule import Resampling
from xpmetrics._tools.intervals.thresholds import Ladder, falling
from xpmetrics._tools.intervals.units import STORED_BUCKETS, Units, dealt

_SAMPLED_PAIRS = 1 << 13  # the fewest that each of the three ranges of negative scores is to give
_WIDEST_STRIDE = 256
_SAMPLED_OF_EACH, _WIDEST_FOR_SUMS = 24, 64  # see `widest_stride`
_EVEN_EDGES, _SPARSE_TOP = 64, 16
_FEW_VALUES = 512
_PAIRS_AT_ONCE = 1 << 20

# A pair of two identities takes the mean of two weights. For each identity to move it as much as in
# the product, those need a variance of 4 at a mean of 1. An exponential weight less c, and at least
# 0, has a variance of 2 exp(c) - 1 times its squared mean.
_EXCESS_FROM = math.log(2.5)


@dataclass(frozen=True)
class Identities(Units):
    """Units with two weights each: first those for their positive pairs, and then for the negative.

    A table of sums has a line for each weight. That of a sweep has one for each unit, and
    `reweighed_curves.py` gives each of its two classes its own half of the weights.
    """

    def random_weights(self, ops: Backend, seed: int, resamples: int) -> Array:
        own = super().random_weights(ops, seed, resamples)
        excess = ops.clip(own - _EXCESS_FROM, 0.0)
        mean = ops.xp.mean(excess, axis=0)
        return ops.xp.concat([own, ops.xp.where(mean > 0, excess / mean, 1.0)], axis=-1)

    def ones(self, ops: Backend) -> Array:
        return ops.full((1, 2 * self.count), 1.0)

    def left_out(self, ops: Backend) -> Array:
        # To take a pair away whole, its half under this identity must cancel the other half too.
        # So that half weighs -1, and all others 1.
        own = super().left_out(ops)
        return ops.xp.concat([own, 2 * own - 1], axis=-1)


class PairResampling(NamedTuple):
    """How the identities are resampled. It is on the host."""

    resampling: Resampling
    units: Identities
    unit_of_code: NativeArray

    @classmethod
    def of(cls, resampling: Resampling, codes: Sequence[NativeArray]) -> "PairResampling":
        """`codes` holds the label of each row of each set, as a number from 0."""
        present = np.unique(np.concat(codes))
        count = min(present.size, STORED_BUCKETS)
        unit_of_code = np.zeros(present[-1] + 1, np.int64)
        unit_of_code[present] = dealt(HOST, resampling.seed - 1, present.size, count)
        return cls(resampling, Identities(count, True, present.size / count), unit_of_code)


def widest_stride(negatives: int, has_sums: bool) -> int:
    """Of the lowest negative pairs, the tables take one in so many.

    The sample's noise widens an interval. A sweep hardly feels it beside that of its positive
    pairs. But a sum may be of the negative pairs alone, as the false accepts are. So it takes some
    dozens of each embedding's pairs, whose number is about the root of that of all the pairs.
    """
    stride = min(negatives // _SAMPLED_PAIRS, _WIDEST_STRIDE)
    for_sums = min(math.isqrt(negatives) // _SAMPLED_OF_EACH, _WIDEST_FOR_SUMS)
    return min(stride, for_sums) if has_sums else stride


class Sieve(NamedTuple):
    """Which negative pairs are taken, and the thresholds of the tables."""

    # Each holds a stride, and the range of scores from which one pair in each stride is taken.
    ranges: list[tuple[int, float, float]]
    edges: Array | None  # None if no metric rests on a sweep

    @classmethod
    def of(
        cls, ops: Backend, widest: int, sampled: Array, positives: Array | None, float_type: Any
    ) -> "Sieve":
        """From the sorted keys of a sample of the negative pairs, and of any positive ones.

        `widest` is the result of `widest_stride`, and `float_type` is that of the scores.
        """
        ranges = [(1, -math.inf, math.inf)]
        if widest >= 4 and sampled.shape[0]:
            middle, size = math.isqrt(widest), sampled.shape[0]
            top, upper = (
                float(ops.scores(sampled[size * x // widest], float_type)) for x in (1, middle)
            )
            ranges = [(1, top, math.inf), (middle, upper, top), (widest, -math.inf, upper)]
        if positives is None:
            return cls(ranges, None)
        # If the sample holds no negative pair, the positives stand in for them.
        sides = positives, sampled if sampled.shape[0] else positives
        counted = [(keys, ops.full((), keys.shape[0])) for keys in sides]
        ladder = Ladder.of_sorted(ops, counted, float_type)
        further = ops.scores(_dividing_positives(ops, positives, sampled), float_type)
        return cls(ranges, falling(ops, ops.xp.concat([ladder.edges(ops), further])))


def _dividing_positives(ops: Backend, positives: Array, sampled: Array) -> Array:
    """The keys of the positive pairs that are to be edges beside the ladder. Both are sorted."""
    # Scores of few values, such as those of binary codes, get an edge for each.
    values = ops.distinct(positives)
    if values.shape[0] <= min(_FEW_VALUES, positives.shape[0] // 2):
        return values
    # Among the few highest sampled negatives and above them, the rungs lie too far apart. So evenly
    # spaced positives divide that range.
    even = ops.take(positives, ops.arange(_EVEN_EDGES) * positives.shape[0] // _EVEN_EDGES)
    if sampled.shape[0] <= _SPARSE_TOP:
        return even
    return even[: 1 + int(ops.count(even < sampled[_SPARSE_TOP]))]


class _TakenPairs(NamedTuple):
    """Rows for the tables, each `(rows,)`. A negative pair is there twice, at half its weight."""

    score: Array
    line: Array
    weight: Array


class PairTables:
    """Collects the pairs that one task takes from its tiles, and builds their tables."""

    def __init__(
        self, ops: Backend, metrics: Sequence[ConfiguredMetric], how: PairResampling, sieve: Sieve
    ) -> None:
        self.ops, self.metrics, self.how, self.sieve = ops, metrics, how, sieve
        self._taken: list[_TakenPairs] = []
        self._tables: PartTables | None = None

    def add(self, left: Block, right: Block, scores: Array, is_negative: Array | None) -> None:
        """Take the pairs of one tile. `is_negative` has its shape, or is None if they all are."""
        ops, xp, width = self.ops, self.ops.xp, scores.shape[1]
        scores = xp.reshape(scores, (-1,))
        rows, columns = (ops.asarray(self.how.unit_of_code[x.labels.codes]) for x in (left, right))

        def take(cells: Array, line: Array, weight: float) -> None:
            taken = ops.take(scores, cells), line, ops.full((cells.shape[0],), weight)
            self._taken.append(ops.stored(_TakenPairs(*taken)))

        if left.labels.shares_labels(right.labels):
            cells = ops.asarray(positive_cells(left.labels, right.labels))
            take(cells, ops.take(rows, cells // width), 1.0)
        for stride, low, high in self.sieve.ranges:
            while math.gcd(stride, width) > 1:  # or some columns would never be met
                stride += 1
            some = scores[::stride]
            chosen = some >= low if high == math.inf else (some >= low) & (some < high)
            if is_negative is not None:
                chosen = chosen & xp.reshape(is_negative, (-1,))[::stride]
            cells = ops.true_places(chosen) * stride
            for unit in (ops.take(rows, cells // width), ops.take(columns, cells % width)):
                take(cells, unit + self.how.units.count, stride / 2)
        if sum(x.score.shape[0] for x in self._taken) >= _PAIRS_AT_ONCE:
            self.tables()

    def tables(self) -> PartTables | None:
        """The tables of all the tiles so far, or None if no pair was taken."""
        ops, count, taken = self.ops, self.how.units.count, self._taken
        self._taken = []
        if not any(x.score.shape[0] for x in taken):
            return self._tables
        score, line, weight = (ops.xp.concat(field) for field in zip(*taken, strict=True))
        origin, size = Origin(("labels", "the score of a pair")), score.shape[0]
        rows = Rows(
            ops, origin, KnownLabels(), (), size, line < count, score, weight, streamed=True
        )
        joint = fractional_plan(self.metrics, rows)
        samples = samples_of_each(joint, rows)
        new = PartTables.of(joint, samples, line, 2 * count, are_repeats=True)
        unit = ops.xp.where(line < count, line, line - count)
        for sweep in joint.sweeps:
            problems = sweep.problems(samples[sweep.metrics[0]])
            new.curves.append(curves_by_unit(ops, problems, 0, unit, count, self.sieve.edges))
        merged = new if self._tables is None else self._tables.merge(ops, joint, new)
        self._tables = ops.stored(merged)
        return merged


def as_single_pairs(ops: Backend, tables: PartTables) -> PartTables:
    """The tables as if each pair had been taken once, so that an unseen row is one pair too."""
    sizes = [x._replace(rows=x.weight) for x in tables.sizes]
    curves = [
        x._replace(squares=ops.xp.stack([x.tp[..., -1], x.fp[..., -1]], axis=-1))
        for x in tables.curves
    ]
    return PartTables(sizes, tables.sums, curves)
