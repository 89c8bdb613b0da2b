"""Weight per class. Counts are floats, which are exact up to 2**53."""

from typing import NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.decoders import dense_ranks
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Mergeable, Statistic
from xpmetrics._statistics.reweighing import ResultForm, only_greatest, typical_weight

# Up to here one pass for the whole matrix is cheaper than three for its margins.
_SMALL_MATRIX = 32


class ClassCounts(NamedTuple):
    """Weighted counts of shape `(*batch, classes)`, beside the total `weight`, of `(*batch,)`.

    Errors are counted apart, as a difference of totals would lose light ones beside heavy hits.
    """

    hits: Array
    misses: Array
    false_alarms: Array
    seen: Array  # positive where a row has the class as either label, even at no weight
    weight: Array

    @property
    def true(self) -> Array:
        return self.hits + self.misses

    @property
    def predicted(self) -> Array:
        return self.hits + self.false_alarms


def sums_before(ops: Backend, weights: Array) -> Array:
    """For each class of `(..., classes)`, sum the weights of the classes before it."""
    return ops.running_sum(ops.prepend(0.0, weights[..., :-1]))


def sums_of_others(ops: Backend, weights: Array) -> Array:
    """For each class of `(..., classes)`, sum the weights of all the other classes.

    This adds those before to those after. Subtracting a heavy class from the total would round the
    light ones away.
    """
    after = sums_before(ops, ops.xp.flip(weights, axis=-1))
    return sums_before(ops, weights) + ops.xp.flip(after, axis=-1)


def true_negatives(
    ops: Backend, counts: ClassCounts, not_true: Array, not_predicted: Array
) -> Array:
    """Each class's, from the smaller of its two `sums_of_others`, which rounds less."""
    return ops.xp.where(
        not_true < not_predicted, not_true - counts.false_alarms, not_predicted - counts.misses
    )


class _OfClassCounts(Mergeable):
    """A statistic whose value is `ClassCounts`."""

    value_type = ClassCounts
    counts_rows = True

    def unseen_rows(
        self, ops: Backend, value: ClassCounts, squared: ClassCounts, result: ResultForm
    ) -> list[ClassCounts]:
        """A hit, a miss, a false alarm or a row of another class, where it would matter most."""
        xp, nothing = ops.xp, ops.xp.zeros_like(value.hits)
        total, total_squared = value.weight[..., None], squared.weight[..., None]
        of_any = typical_weight(ops, total, total_squared, 0.0)
        of_class = typical_weight(ops, value.true, squared.true, of_any)
        of_others = typical_weight(ops, total - value.true, total_squared - squared.true, of_any)

        def row(field: str, weight: Array, among: Array, opposed: Array) -> ClassCounts:
            """It joins the rows `among`, and changes their rate by the share that is `opposed`."""
            if not result.per_class:
                change = weight / (among + weight) * (opposed / among)
                weight = xp.where(only_greatest(ops, change), weight, 0.0)
            empty = ClassCounts(nothing, nothing, nothing, nothing, xp.max(weight, axis=-1))
            return empty._replace(**{field: weight})

        return [
            row("misses", of_class, value.true, value.hits),
            row("hits", of_class, value.true, value.misses),
            row("false_alarms", of_others, value.predicted, value.hits),
            row("hits", of_class, value.predicted, value.false_alarms),
            ClassCounts(nothing, nothing, nothing, nothing, xp.max(of_others, axis=-1)),
        ]


@spec
class Counts(_OfClassCounts):
    """The `ClassCounts` of a true and a predicted class number for each row.

    The numbers lie below `classes`. A row may also hold `classes` itself, for any other label.
    """

    classes: int
    drop_others: bool = False  # leave out a row altogether if either label is another
    # The formula does not care which class is which, and no row holds another label. So a short
    # slice among many classes may count only the classes that it has.
    anonymous: bool = False

    @property
    def cells(self) -> int:
        return 4 * self.classes

    def for_whole_slices(self, rows: int) -> Mergeable:
        is_sparse = self.anonymous and self.classes > max(8 * rows, _SMALL_MATRIX)
        return _SeenCounts(2 * rows) if is_sparse else self

    def build(self, samples: Samples) -> ClassCounts:
        ops, size = samples.ops, self.classes + 1
        if self.drop_others:
            listed = (samples.truth < self.classes) & (samples.pred < self.classes)
            samples = samples.among(listed)
        hits, misses, false_alarms = self._margins(samples, samples.weight_or_mask)
        if samples.weight is None:
            seen = hits + misses + false_alarms
        else:
            as_truth = ops.scatter_add(samples.truth, samples.keep, size)
            seen = as_truth + ops.scatter_add(samples.pred, samples.keep, size)
        counts = self._seen_as(ops, ClassCounts(hits, misses, false_alarms, seen, samples.mass()))
        # The last column, which is dropped, is that of the other labels.
        parts = [samples.per_slice(x[..., :-1]) for x in counts[:-1]]
        return ClassCounts._make([*parts, counts.weight])

    def _seen_as(self, ops: Backend, counts: ClassCounts) -> ClassCounts:
        """The counts to give, from those of all the classes and of the other labels."""
        return counts

    def _margins(self, samples: Samples, weight: Array | None) -> tuple[Array, Array, Array]:
        """Return the hits, misses and false alarms, each of shape `(*batch, classes + 1)`."""
        ops, size = samples.ops, self.classes + 1
        truth, pred = samples.truth, samples.pred
        if size <= _SMALL_MATRIX and size * size <= samples.size:  # else it outweighs the rows
            cells = ops.scatter_add(truth * size + pred, weight, size * size)
            matrix = ops.xp.reshape(cells, (*cells.shape[:-1], size, size))
            place = ops.arange(size)
            wrong = ops.xp.where(place[:, None] == place, 0.0, matrix)
            # In the flat matrix, the diagonal is every (size + 1)th cell.
            return cells[..., :: size + 1], ops.sum(wrong), ops.sum(wrong, -2)
        # Wrong rows go to a second set of cells, so one pass counts both the hits and the misses.
        offset = ops.as_int(truth != pred) * size
        of_truth = ops.scatter_add(truth + offset, weight, 2 * size)
        of_pred = ops.scatter_add(pred + offset, weight, 2 * size)
        return of_truth[..., :size], of_truth[..., size:], of_pred[..., size:]


class CountsOfNegatives(Counts):
    """For each class, the `ClassCounts` of not being it: its hits are the true negatives."""

    def for_whole_slices(self, rows: int) -> Mergeable:
        return self

    def _seen_as(self, ops: Backend, counts: ClassCounts) -> ClassCounts:
        others = sums_of_others(ops, counts.true), sums_of_others(ops, counts.predicted)
        neither = ops.clip(true_negatives(ops, counts, *others), 0.0)
        return counts._replace(hits=neither, misses=counts.false_alarms, false_alarms=counts.misses)


class _SeenCounts(Counts):
    """Counts for just the classes that each slice has, numbered anew. They cannot be merged."""

    def build(self, samples: Samples) -> ClassCounts:
        return super().build(_renumbered(samples))


def _renumbered(samples: Samples) -> Samples:
    """Replace each label by its rank among the labels of its slice's unmasked rows."""
    ops, xp, size = samples.ops, samples.xp, samples.size
    labels = [samples.truth, samples.pred]
    if samples.keep is not None:
        # Masked rows rank last, where they shift no other label.
        labels = [xp.where(samples.keep, x, 1 << 62) for x in labels]
    shape = np.broadcast_shapes(*(tuple(x.shape) for x in labels))
    ranks = dense_ranks(ops, xp.concat([xp.broadcast_to(x, shape) for x in labels], axis=-1))
    return samples._replace(truth=ranks[..., :size], pred=ranks[..., size:])


@spec
class FlagCounts(_OfClassCounts):
    """The `ClassCounts` of booleans: a column per class, or one flag per row for one class."""

    def build(self, samples: Samples) -> ClassCounts:
        truth, pred = samples.truth, samples.pred
        both = truth & pred
        hits = samples.total(both)
        if samples.weight is None:  # counts are exact, so a difference loses nothing
            parts = [hits, samples.total(truth) - hits, samples.total(pred) - hits]
        else:
            parts = [hits, samples.total(truth ^ both), samples.total(pred ^ both)]
        if truth.ndim == len(samples.batch) + 1:
            parts = [part[..., None] for part in parts]
        return ClassCounts._make([*parts, samples.xp.ones_like(parts[0]), samples.mass()])


def negated_flags(samples: Samples) -> Samples:
    """With the true and the predicted flags negated, but at masked cells, where both stay false."""
    truth, pred, kept = ~samples.truth, ~samples.pred, samples.kept_cells
    if kept is not None:
        truth, pred = truth & kept, pred & kept
    return samples._replace(truth=truth, pred=pred)


class FlagCountsOfNegatives(FlagCounts):
    """The `ClassCounts` of the negated flags, whose hits are the true negatives."""

    prepare = staticmethod(negated_flags)


@spec
class MaskedCells(Mergeable):
    """For each column of a multilabel truth: the weight of its masked cells, in kept rows."""

    def build(self, samples: Samples) -> Array:
        if samples.kept_cells is None:
            return samples.ops.full((*samples.batch, samples.truth.shape[-1]), 0.0)
        return samples.total(~samples.kept_cells)


@spec
class ClassTotals(Mergeable):
    """The weight of each true class, as `(*batch, classes)`."""

    classes: int

    def build(self, samples: Samples) -> Array:
        if samples.truth.ndim > len(samples.batch) + 1:
            return samples.total(samples.truth)
        codes = samples.ops.as_int(samples.truth)
        totals = samples.ops.scatter_add(codes, samples.weight_or_mask, self.classes)
        return samples.per_slice(totals)


@spec
class Matrix(Mergeable):
    """The confusion matrix, as `(*batch, true class, predicted class)`.

    Rows in which either label is not among the classes drop out.
    """

    classes: int

    @property
    def cells(self) -> int:
        return self.classes**2

    def build(self, samples: Samples) -> Array:
        size = self.classes + 1
        pairs = samples.ops.as_int(samples.truth) * size + samples.ops.as_int(samples.pred)
        cells = samples.ops.scatter_add(pairs, samples.weight_or_mask, size * size)
        matrix = samples.xp.reshape(cells, (*cells.shape[:-1], size, size))
        return samples.per_slice(matrix[..., :-1, :-1])

    def unseen_rows(
        self, ops: Backend, value: Array, squared: Array, result: ResultForm
    ) -> list[Array]:
        """A row in each corner in turn or, if each cell has a result, on each wrapped diagonal.

        Such a diagonal holds one cell of each true class, and one of each predicted class.
        """
        of_true, of_true_squared = ops.sum(value), ops.sum(squared)
        of_any = typical_weight(ops, ops.sum(of_true), ops.sum(of_true_squared), 0.0)
        weight = typical_weight(ops, of_true, of_true_squared, of_any[..., None])[..., None]
        true, predicted = ops.arange(self.classes)[:, None], ops.arange(self.classes)
        if result.per_class:
            cells = [(true + by) % self.classes == predicted for by in range(self.classes)]
        else:
            ends = 0, self.classes - 1
            cells = [(true == a) & (predicted == b) for a in ends for b in ends]
        return [weight * ops.widen(chosen) for chosen in cells]


@spec
class RankDistance(Statistic):
    """The weighted sum of a power of the distance between each row's two labels.

    The distance is counted in places among the classes that the slice has. Those depend on all its
    rows, so this cannot be merged.
    """

    power: int

    def build(self, samples: Samples) -> Array:
        ranked = _renumbered(samples)
        distance = samples.ops.widen(samples.xp.abs(ranked.truth - ranked.pred))
        return samples.total(distance**self.power)
