"""Resamples as weights: how many times each row is drawn."""

from xpmetrics._backend import Array, Backend
from xpmetrics._tools.intervals import rescaling_of

# The jackknife of BCa leaves out one item at a time up to here, and then random blocks of them.
MOST_JACKKNIFES = 1000


class Resampler:
    """Draws items with replacement, each within its stratum. An item is a row, or a cluster."""

    def __init__(
        self, ops: Backend, strata: Array, cluster_of_row: Array | None, seed: int
    ) -> None:
        """`strata` has an integer for each item, after the batch axes."""
        xp, self.ops, self.cluster_of_row = ops.xp, ops, cluster_of_row
        self.items = items = strata.shape[-1]
        # Shuffled within each stratum, so that the jackknife's blocks are random.
        noise = ops.random_integers(seed, ops.full((), 1 << 31, ops.int), (items,))
        shuffle = ops.sort_order(noise)[1]
        order = xp.argsort(xp.take(strata, shuffle, axis=strata.ndim - 1), axis=-1, stable=True)
        self.order = ops.take(shuffle, order)
        self.first, stop = ops.tie_extents(ops.take(strata, self.order))
        self.size = ops.widen(stop - self.first)
        self.jackknifes = min(items, MOST_JACKKNIFES)

    def draw(self, seed: int, resamples: int) -> Array:
        ops = self.ops
        shape = (*[1] * (self.order.ndim - 1), resamples, self.items)
        places = self.first[..., None, :] + ops.random_integers(
            seed, self.size[..., None, :], shape
        )
        drawn = ops.take(self.order if self.order.ndim == 1 else self.order[..., None, :], places)
        return self._per_row(ops.scatter_add(drawn, None, self.items))

    def leave_out(self, start: int, stop: int) -> Array:
        """Weights of 1, but 0 for the items of one block each."""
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
        """The skewness term of BCa, from the statistic under each `leave_out`, on the last axis."""
        ops, xp, count = self.ops, self.ops.xp, self.jackknifes
        stratum, shrink = ops.full((count,), 0, ops.int), 1.0
        if count == self.items:
            beside = (..., *[None] * (left_out.ndim - self.first.ndim), slice(None))
            stratum, shrink = self.first[beside], (1 - 1 / self.size)[beside]
        defined = xp.isfinite(left_out)
        left_out = left_out * rescaling_of(
            ops, left_out
        )  # the skewness has no scale, but its cubes do
        totals = ops.scatter_add(stratum, xp.where(defined, left_out, 0.0), count)
        means = totals / ops.scatter_add(stratum, ops.widen(defined), count)
        own_mean = ops.take(means, xp.broadcast_to(stratum, left_out.shape))
        influence = xp.where(defined, (own_mean - left_out) * shrink, 0.0)
        spread = ops.sum(influence**2)
        return xp.where(spread > 0, ops.sum(influence**3) / (6 * spread * xp.sqrt(spread)), 0.0)


def slab_bounds(ops: Backend, total: int, elements: int) -> list[tuple[int, int]]:
    """Cut `total` resamples, of so many elements each, into slabs of bounded memory."""
    step = max(1, ops.runner.slab_size // elements)
    return [(start, min(start + step, total)) for start in range(0, total, step)]
