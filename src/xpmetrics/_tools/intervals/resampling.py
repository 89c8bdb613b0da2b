"""Resamples as weights: how many times each row is drawn."""

from xpmetrics._backend import Array, Backend, blocks_of
from xpmetrics._tools.intervals.percentiles import rescaling_of

# The jackknife of BCa leaves out one item at a time up to here, and then random blocks of them.
MOST_JACKKNIFES = 1000


class Resampler:
    """Draws items with replacement, each within its stratum. An item is a row, or a cluster."""

    def __init__(
        self, ops: Backend, strata: Array, cluster_of_row: Array | None, seed: int
    ) -> None:
        """`strata` has shape `(*batch, items)`, where a batch axis may have length 1.

        `cluster_of_row` gives the item of each row, and is None if the items are the rows.
        """
        xp = ops.xp
        self.ops, self.cluster_of_row = ops, cluster_of_row
        self.items = items = strata.shape[-1]
        # Shuffled within each stratum, so that the jackknife's blocks are random.
        noise = ops.random_integers(seed, ops.full((), 1 << 31, ops.int), (items,))
        shuffle = ops.sort_order(noise)[1]
        order = xp.argsort(xp.take(strata, shuffle, axis=strata.ndim - 1), axis=-1, stable=True)
        # `order` lists the items stratum by stratum. For each place in it, `first` is where that
        # stratum starts and `size` is its number of items.
        self.order = ops.take(shuffle, order)
        self.first, stop = ops.tie_extents(ops.take(strata, self.order))
        self.size = ops.widen(stop - self.first)
        self.jackknifes = min(items, MOST_JACKKNIFES)

    def draw(self, seed: int, resamples: int) -> Array:
        """How often each resample draws each row, with shape `(*batch, resamples, rows)`."""
        ops = self.ops
        shape = (*[1] * (self.order.ndim - 1), resamples, self.items)
        # Each place draws one item of its own stratum, so every stratum keeps its size.
        places = self.first[..., None, :] + ops.random_integers(
            seed, self.size[..., None, :], shape
        )
        drawn = ops.take(self.order if self.order.ndim == 1 else self.order[..., None, :], places)
        return self._per_row(ops.scatter_add(drawn, None, self.items))

    def leave_out(self, start: int, stop: int) -> Array:
        """The weights of the jackknife's samples `start` to `stop`, shaped as those of `draw`.

        The items are dealt into `jackknifes` blocks. Sample i weighs block i by 0 and the rest by
        1.
        """
        ops = self.ops
        block = ops.scatter_add(
            self.order, ops.widen(ops.arange(self.items) % self.jackknifes), self.items
        )
        left = ops.widen(ops.arange(stop - start) + start)
        return self._per_row(ops.widen(block[..., None, :] != left[:, None]))

    def _per_row(self, counts: Array) -> Array:
        if self.cluster_of_row is None:
            return counts
        return self.ops.xp.take(counts, self.cluster_of_row, axis=counts.ndim - 1)

    def acceleration(self, left_out: Array) -> Array:
        """BCa's acceleration: the skewness of the jackknife's influence values, over 6.

        The last axis of `left_out` holds the statistic under each `leave_out`, and is reduced.
        """
        ops, xp, count = self.ops, self.ops.xp, self.jackknifes
        stratum = ops.full((count,), 0, ops.int)
        shrink: Array | float = 1.0
        if count == self.items:
            # Each sample leaves out one item, so it is compared within that item's stratum. In a
            # stratum of n items, its share of the influence is (n - 1) / n of its deviation.
            beside = (..., *[None] * (left_out.ndim - self.first.ndim), slice(None))
            stratum, shrink = self.first[beside], (1 - 1 / self.size)[beside]
        defined = xp.isfinite(left_out)
        # Scaling leaves the skewness as it is, and keeps the cubes from overflowing or vanishing.
        left_out = left_out * rescaling_of(ops, left_out)
        totals = ops.scatter_add(stratum, xp.where(defined, left_out, 0.0), count)
        means = totals / ops.scatter_add(stratum, ops.widen(defined), count)
        own_mean = ops.take(means, xp.broadcast_to(stratum, left_out.shape))
        influence = xp.where(defined, (own_mean - left_out) * shrink, 0.0)
        spread = ops.sum(influence**2)
        return xp.where(spread > 0, ops.sum(influence**3) / (6 * spread * xp.sqrt(spread)), 0.0)


def slabs_of(ops: Backend, total: int, elements: int) -> list[slice]:
    """Cut `total` resamples, of so many elements each, into slabs of bounded memory."""
    return blocks_of(total, max(1, ops.runner.slab_size // elements))
