"""A sweep of fixed size: the weight of each class from each of some edges up.

Given a count, the edges are two grids. One is even, with a power-of-two step that doubles as the
range of the scores grows, so that its edges are always among the earlier ones and states merge
exactly, in any order. The other is fixed, and logarithmic about 0 and 1: it resolves saturated
probabilities, and scores that a far outlier squeezes into one even bin.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend, EdgeGrid, NativeArray
from xpmetrics._intake import limits, options
from xpmetrics._statistics.questions import CumulativeSteps, Problems, Steps, slices_of

# A lookup, as `2.0 ** k` need not be exact on an accelerator.
_POWERS_OF_TWO = np.ldexp(1.0, np.arange(-1000, 1024))


class Binned(NamedTuple):
    """The state of a binned sweep. `low` and `high` are scalars.

    A "tail" is the weight of a class from an edge up. Each grid's tails are `(..., 2, edges, 2)`:
    positives then negatives, the rising edges, and at or above then strictly above.
    """

    low: Array  # the range of the finite scores, which fixes the even grid
    high: Array
    fixed: Array  # the tails at the fixed edges
    even: Array | None  # those at the even grid; None if the caller gave the edges


class Bins:
    """The option `bins`, which is a count or some edges, and the operations on its `Binned` state.

    `fixed` holds the fixed edges, from -inf to +inf. `even` is the number of edges in the even
    grid, or 0 if there is none.
    """

    def __init__(self, bins: Any) -> None:
        if np.ndim(bins) == 0:
            count = options.count("bins", bins, least=2, most=limits.BINS)
            edges = _logarithmic(count // 4) if count >= 1024 else np.empty(0)
            self.even = max(3, count - edges.size)
        else:
            edges, self.even = np.asarray(bins, float), 0
            if edges.ndim != 1 or not edges.size or not np.all(edges[1:] > edges[:-1]):
                raise ValueError(f"bins must be a count, or edges that rise strictly, not {bins!r}")
            if np.isnan(edges).any():
                raise ValueError("bins must not hold NaN")
        self.fixed = np.concat([[-math.inf], edges[np.isfinite(edges)], [math.inf]])

    def coarser(self, most: int) -> "Bins":
        """Bins of the same kind with at most so many edges, which are these if they are few."""
        edges = self.fixed[1:-1]
        if edges.size + self.even <= most:
            return self
        return Bins(most if self.even else edges[:: -(-edges.size // most)])

    def add(
        self,
        ops: Backend,
        state: Binned | None,
        problems: Problems,
        by_group: Callable[[Callable[[Problems], Any]], Any] | None = None,
    ) -> Binned:
        """Return the state with these rows added. `state` is None before the first rows.

        `by_group` applies a function to the problems of each group. All groups share the edges.
        """
        low, high = _finite_range(ops, problems)
        if state is not None:
            low, high = ops.xp.minimum(low, state.low), ops.xp.maximum(high, state.high)
        grids = [EdgeGrid(ops.asarray(self.fixed))]
        if self.even:
            grids.append(self._even_grid(ops, low, high))

        def tails_of(some: Problems) -> list[Array]:
            tails = ops.class_tails(some.score, some.positive, some.weight, some.keep, grids)
            return [ops.xp.broadcast_to(x, (*slices_of(some), *x.shape[-3:])) for x in tails]

        tails = tails_of(problems) if by_group is None else by_group(tails_of)
        added = Binned(low, high, tails[0], tails[1] if self.even else None)
        if state is None:
            return added
        even = None if added.even is None else added.even + self._regridded(ops, state, low, high)
        return Binned(low, high, added.fixed + state.fixed, even)

    def merge(self, ops: Backend, a: Binned, b: Binned) -> Binned:
        low, high = ops.xp.minimum(a.low, b.low), ops.xp.maximum(a.high, b.high)
        even = None
        if self.even:
            even = self._regridded(ops, a, low, high) + self._regridded(ops, b, low, high)
        return Binned(low, high, a.fixed + b.fixed, even)

    def steps(self, ops: Backend, state: Binned, split_at_edges: bool = False) -> Steps:
        """Return the sweep, with a step for each bin between the edges of both grids.

        With `split_at_edges`, the scores that equal an edge get a step of their own.
        """
        xp, edges, tails = ops.xp, ops.asarray(self.fixed), state.fixed
        if self.even:
            edges = xp.concat([edges, self._even_grid(ops, state.low, state.high).edges])
            tails = xp.concat([tails, state.even], axis=-2)
        order = ops.sort_order(ops.keys(edges))[1]
        # In the flattened tails, cell 2i is "at or above edge i", and cell 2i + 1 is "strictly
        # above". `order` runs from the highest edge down.
        if split_at_edges:
            cells = xp.reshape(2 * order[:, None] + (1 - ops.arange(2)), (-1,))
        else:
            cells = 2 * order[1:]  # +inf belongs to the top bin
        flat = xp.reshape(tails, (*tails.shape[:-2], -1))
        counts = ops.running_max(xp.take(flat, cells, axis=flat.ndim - 1))
        if not split_at_edges:
            # The grids sum float weights in different orders. That alone must not fill a bin.
            grows = counts * (1 - 2.0**-44) > ops.prepend(0.0, counts[..., :-1])
            counts = ops.running_max(xp.where(grows, counts, 0.0))
        tp, fp = counts[..., 0, :], counts[..., 1, :]
        steps = CumulativeSteps(
            ops, tp, fp, lambda: xp.broadcast_to(ops.take(edges, cells // 2), tp.shape)
        )
        steps.one_score = cells % 2 == 0
        return steps

    def _lattice(self, ops: Backend, low: Array, high: Array) -> tuple[Array, Array]:
        """Return the step of the even grid that covers `low..high`, and its first edge in steps."""
        xp = ops.xp
        # `low > high` means that no finite score has been seen.
        low, high = (xp.where(low <= high, end, 0.0) for end in (low, high))
        # The ends are halved first, as their difference could overflow.
        needed = (high / 2 - low / 2) / (self.even - 2) * 2
        # With a finer step, the multiples of it near these scores would not be exact in float64.
        needed = xp.maximum(needed, xp.maximum(-low, high) * 2.0**-50)
        powers = ops.asarray(_POWERS_OF_TWO)
        step = ops.pick(powers, ops.clip(ops.count(powers <= needed), None, powers.shape[0] - 1))
        # The quotient of a tiny negative score can round to 0, which the last line corrects.
        first = xp.floor(low / step)
        return step, xp.where(first * step > low, first - 1, first)

    def _even_grid(self, ops: Backend, low: Array, high: Array) -> EdgeGrid:
        step, first = self._lattice(ops, low, high)
        return EdgeGrid((first + ops.widen(ops.arange(self.even))) * step, step, first)

    def _regridded(self, ops: Backend, state: Binned, low: Array, high: Array) -> Array:
        """Return the state's even tails, moved to the grid for the wider range `low..high`.

        Each new edge is an old one or lies outside the old grid, so this is an exact lookup.
        """
        xp, tails = ops.xp, state.even
        assert tails is not None
        if ops.runner.if_free(lambda: (low, high) == (state.low, state.high)):
            return tails
        step, first = self._lattice(ops, state.low, state.high)
        if ops.runner.if_free(lambda: (step, first) == self._lattice(ops, low, high)):
            return tails
        place = self._even_grid(ops, low, high).edges / step - first
        index = 2 * ops.as_int(ops.clip(place, 0.0, self.even - 1.0))
        # Below the old grid, every score is strictly above an edge.
        cells = xp.stack([index, index + ops.as_int(place >= 0)], axis=-1)
        flat = xp.reshape(tails, (*tails.shape[:-2], -1))
        return xp.reshape(xp.take(flat, xp.reshape(cells, (-1,)), axis=flat.ndim - 1), tails.shape)


def _finite_range(ops: Backend, problems: Problems) -> tuple[Array, Array]:
    """Return the least and greatest finite score that carries weight, or else `(inf, -inf)`."""
    xp, score = ops.xp, problems.score
    live = problems.live
    is_rounded = ops.exceeds_float(score)
    if live is None and not is_rounded:
        ends = ops.runner.if_free(lambda: (ops.widen(xp.min(score)), ops.widen(xp.max(score))))
        if ends is not None and all(map(math.isfinite, ends)):
            return ends
    score = ops.widen(score)
    counts = xp.isfinite(score) if live is None else xp.isfinite(score) & live
    low = high = score
    if is_rounded:
        # The range must hold a score that was rounded towards its middle.
        margin = xp.abs(score) * 2.0**-52 * ops.widen(ops.rounding(problems.score) != 0)
        low, high = score - margin, score + margin
    return xp.min(xp.where(counts, low, math.inf)), xp.max(xp.where(counts, high, -math.inf))


def _logarithmic(count: int) -> NativeArray:
    """At most `count` edges, at a constant ratio of their distance from 0 or from 1."""
    # The four `sides` below span 80 + 63 + 52 + 40 octaves, and three more edges stand alone.
    per_octave = (count - 3) // 236

    def distances(least: int, most: int) -> NativeArray:
        steps = 1 + np.arange(per_octave) / per_octave
        return np.ldexp(steps, np.arange(least, most)[:, None]).ravel()

    sides = -distances(-48, 32), distances(-64, -1), 1 - distances(-53, -1), 1 + distances(-8, 32)
    return np.unique(np.concat([*sides, [0.0, 0.5, 1.0]]))
