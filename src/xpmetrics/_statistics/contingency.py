"""The contingency table of two labellings, and the few sums that their scores need of it."""

import math
from typing import NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.decoders import dense_ranks
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Statistic
from xpmetrics._statistics.chance import expected_mutual_information


class Contingency(NamedTuple):
    """The weight of each true class, of each predicted cluster, and of each pair of those.

    Each is `(*batch, some number)`, in any order and with zeros anywhere. No score needs to know
    which cell lies in which class, so a table need be no longer than the rows.
    """

    classes: Array
    clusters: Array
    cells: Array

    @classmethod
    def of_matrix(cls, ops: Backend, matrix: Array) -> "Contingency":
        cells = ops.xp.reshape(matrix, (*matrix.shape[:-2], -1))
        return cls(ops.sum(matrix), ops.sum(matrix, -2), cells)

    @classmethod
    def of_rows(cls, samples: Samples, bound: int | None) -> "Contingency":
        """With a `bound`, both labellings hold numbers from 0 up to that."""
        ops, weight, size = samples.ops, samples.weight_or_mask, samples.size
        truth, pred = samples.truth, samples.pred
        if bound is None:
            truth, pred, bound = dense_ranks(ops, truth), dense_ranks(ops, pred), size
        pairs = truth * bound + pred
        if weight is None:
            cells = ops.scatter_add(ops.tie_starts(ops.sort(pairs)), None, size)
        else:
            ordered, order = ops.sort_order(pairs)
            cells = ops.scatter_add(ops.tie_starts(ordered), ops.take(weight, order), size)
        margins = ops.scatter_add(truth, weight, bound), ops.scatter_add(pred, weight, bound)
        return cls._make(map(samples.per_slice, (*margins, cells)))


class Pairs(NamedTuple):
    """The ordered pairs of two rows, by which labellings put them together. Each is `(*batch,)`."""

    neither: Array
    only_predicted: Array
    only_true: Array
    both: Array
    scale: Array  # a power of two near 1 / rows. Floats are the pairs times its square.

    @classmethod
    def of(cls, ops: Backend, table: Contingency, in_integers: bool) -> "Pairs":
        """Unless they are `in_integers`, they are floats, scaled so that no product overflows."""
        xp, total = ops.xp, ops.sum(table.classes)[..., None]
        scale = ops.rescaling(total)

        def within(sizes: Array) -> Array:
            if in_integers:
                return xp.sum(ops.as_int(sizes) * (ops.as_int(sizes) - 1), axis=-1)
            return ops.sum(sizes * scale * (sizes * scale - scale))

        true, predicted, both, every = map(within, (*table, total))
        apart = (every - true) - (predicted - both), predicted - both, true - both
        return cls._make([*(ops.clip(x, 0) for x in apart), both, scale[..., 0]])


class Information(NamedTuple):
    """In nats, each of shape `(*batch,)`."""

    true: Array  # the entropy of each labelling
    predicted: Array
    mutual: Array
    expected: Array | None  # the mutual information by chance, if it was asked for

    @classmethod
    def of(cls, ops: Backend, table: Contingency, most_sizes: int | None) -> "Information":
        """With `most_sizes`, a bound on the distinct sizes of clusters, it includes `expected`."""
        xp = ops.xp
        true, predicted, joint = (_entropy(ops, x) for x in table)
        classes, clusters, cells = (ops.count(x > 0) for x in table)
        mutual = xp.minimum(ops.clip(true + predicted - joint, 0.0), xp.minimum(true, predicted))
        # If one labelling only divides the other, the mutual information is the other's entropy.
        # Rounding must not take anything off that, so that a perfect score is just 1.
        predicted = xp.where((classes == cells) & (clusters == cells), true, predicted)
        mutual = xp.where(clusters == cells, true, xp.where(classes == cells, predicted, mutual))
        expected = None
        if most_sizes is not None:
            expected = expected_mutual_information(ops, table.classes, table.clusters, most_sizes)
        return cls(true, predicted, mutual, expected)


def _entropy(ops: Backend, sizes: Array) -> Array:
    shares = ops.divide(sizes, ops.sum(sizes)[..., None])
    return 0.0 - ops.sum(shares * ops.xp.log(ops.xp.where(shares > 0, shares, 1.0)))


@spec
class FromContingency(Statistic):
    """The `Pairs` and the `Information` of two labellings, from a table no longer than the rows."""

    bound: int | None
    in_integers: bool = False  # see `Pairs.of`
    with_chance: bool = False
    gathered = True

    def build(self, samples: Samples) -> tuple[Pairs, Information]:
        # Distinct whole sizes that add up to n are fewer than the root of 2n.
        is_counted = samples.weight is None
        most_sizes = math.isqrt(2 * samples.size) if is_counted else samples.size
        return self.summary(samples.ops, Contingency.of_rows(samples, self.bound), most_sizes)

    def summary(
        self, ops: Backend, table: Contingency, most_sizes: int
    ) -> tuple[Pairs, Information]:
        information = Information.of(ops, table, most_sizes if self.with_chance else None)
        return Pairs.of(ops, table, self.in_integers), information
