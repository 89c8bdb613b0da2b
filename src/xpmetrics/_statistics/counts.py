"""Weight per class. Counts are floats, which are exact up to 2**53."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from xpmetrics._backend import Array
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.mergeable import Mergeable

# Up to here one pass for the whole matrix is cheaper than three for its margins.
_SMALL_MATRIX = 32


class Counted(NamedTuple):
    """Each but `weight` has a last axis of classes."""

    true: Array
    predicted: Array
    hits: Array
    seen: Array  # positive where a row has the class as either label, even at no weight
    weight: Array


@spec
class Counts(Mergeable):
    """For class numbers below `classes`. Rows may hold `classes` itself, for any other label."""

    classes: int
    drop_others: bool = False  # leave out a row altogether if either label is another

    @property
    def least_block(self) -> int:  # type: ignore[override]
        return 4 * self.classes

    def build(self, samples: Samples) -> Counted:
        ops, size = samples.ops, self.classes + 1
        if self.drop_others:
            listed = (samples.truth < self.classes) & (samples.pred < self.classes)
            samples = samples.scaled(ops.widen(listed))
        true, predicted, hits = self._margins(samples, samples.row_weight)
        seen = true + predicted
        if samples.weight is not None:
            keep = None if samples.keep is None else ops.widen(samples.keep)
            seen = sum(ops.scatter_add(x, keep, size) for x in (samples.truth, samples.pred))
        parts = [samples.per_slice(x[..., :-1]) for x in (true, predicted, hits, seen)]
        return Counted._make([*parts, samples.mass()])

    def _margins(self, samples: Samples, weight: Array | None) -> tuple[Array, Array, Array]:
        ops, size = samples.ops, self.classes + 1
        truth, pred = samples.truth, samples.pred
        if size <= _SMALL_MATRIX and size * size <= samples.size:
            cells = ops.scatter_add(truth * size + pred, weight, size * size)
            matrix = ops.xp.reshape(cells, (*cells.shape[:-1], size, size))
            return ops.sum(matrix), ops.sum(matrix, -2), cells[..., :: size + 1]
        hit = ops.widen(truth == pred)
        return (
            ops.scatter_add(truth, weight, size),
            ops.scatter_add(pred, weight, size),
            ops.scatter_add(truth, hit if weight is None else hit * weight, size),
        )


@spec
class FlagCounts(Mergeable):
    """For booleans: a column per class, or one value per row for the positive class alone."""

    def build(self, samples: Samples) -> Counted:
        truth, pred = samples.truth, samples.pred
        parts = [samples.total(flags) for flags in (truth, pred, truth & pred)]
        if truth.ndim == len(samples.batch) + 1:
            parts = [part[..., None] for part in parts]
        true, predicted, hits = parts
        return Counted(true, predicted, hits, samples.xp.ones_like(true), samples.mass())


@spec
class ClassTotals(Mergeable):
    """The weight of each true class."""

    classes: int

    def build(self, samples: Samples) -> Array:
        if samples.truth.ndim > len(samples.batch) + 1:
            return samples.total(samples.truth)
        codes = samples.ops.as_int(samples.truth)
        return samples.per_slice(samples.ops.scatter_add(codes, samples.row_weight, self.classes))


@spec
class Matrix(Mergeable):
    """The weight of each pair of true and predicted class. Rows with other labels drop out."""

    classes: int

    @property
    def least_block(self) -> int:  # type: ignore[override]
        return 2 * self.classes**2

    def build(self, samples: Samples) -> Array:
        size = self.classes + 1
        pairs = samples.ops.as_int(samples.truth) * size + samples.ops.as_int(samples.pred)
        cells = samples.ops.scatter_add(pairs, samples.row_weight, size * size)
        matrix = samples.xp.reshape(cells, (*cells.shape[:-1], size, size))
        return samples.per_slice(matrix[..., :-1, :-1])


class Errors(NamedTuple):
    """Each has an axis of thresholds; with attack types, the negatives' have one of those after."""

    misses: Array
    positives: Array
    false_accepts: Array
    negatives: Array


@dataclass(eq=False, repr=False)
class ErrorsAt(Mergeable):
    """The weight of each kind of error when `score >= threshold` is accepted."""

    thresholds: Array  # the caller's batch axes, then the thresholds
    attack_types: int | None = None

    def build(self, samples: Samples) -> Errors:
        ops, xp, truth = samples.ops, samples.xp, samples.truth[..., None]
        # Groups and resamples add a batch axis after the caller's.
        added = len(samples.batch) + 2 - self.thresholds.ndim
        at = self.thresholds[(..., *[None] * added, slice(None))]
        accepted = (ops.widen(samples.pred)[..., None] >= at) & (at < math.inf)
        misses = xp.where((at == at)[..., 0, :], samples.total(truth & ~accepted), math.nan)
        negatives = [~truth & accepted, ~truth]
        if self.attack_types is None:
            return Errors(misses, samples.total(truth), *map(samples.total, negatives))
        weight, types = samples.row_weight, samples.attack[..., None, :]

        def by_type(flags: Array) -> Array:
            values = xp.matrix_transpose(ops.widen(flags))
            values = values if weight is None else values * weight[..., None, :]
            return samples.per_slice(ops.scatter_add(types, values, (self.attack_types or 0) + 1))

        return Errors(misses, samples.total(truth), *map(by_type, negatives))
