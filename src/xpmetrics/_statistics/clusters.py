"""Points in clusters: their centroids, and their distances, a tile at a time.

Points are `(*batch, rows, width)`, and labels `(*batch, rows)`. Any batch axis may have a length of
1, so resamples of the same points share their distances.
"""

import math
from collections.abc import Callable
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

from xpmetrics._backend import Array, Backend, blocks_of
from xpmetrics._intake.decoders import dense_ranks
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Statistic
from xpmetrics._statistics.embeddings.splitting import leading_part
from xpmetrics._statistics.embeddings.vectors import Scoring

# If a point's square about the centre is so many times the clusters' own, one product in float64
# would cost their distances 12 bits.
_FAR = 2.0**12
_LEAST_HEIGHT = 16
_SAFE_REACH = 2.0**100  # the squares of coordinates between this and its inverse stay in range
_SAME_CENTROID = 2.0**-46  # a distance under this share of two radii is rounding


class Judged(NamedTuple):
    """A score of the clusters, `(*batch,)` or one for each row, and whether there can be one."""

    value: Array
    is_divided: Array  # there are two clusters or more, and fewer than rows


class Clustering:
    """The rows' labels as numbers below `count`, and the weight of each of those clusters."""

    def __init__(self, samples: Samples, bound: int | None) -> None:
        ops, labels = samples.ops, samples.pred
        if bound is None:
            labels = dense_ranks(ops, labels)
            bound = int(ops.runner.read(ops.xp.max(labels), otherwise=samples.size - 1)) + 1
        self.ops, self.samples, self.weight = ops, samples, samples.row_weight
        self.labels, self.count = ops.stored(labels), bound
        self.sizes = ops.scatter_add(labels, samples.weight_or_mask, bound)  # (..., count)
        self.present = ops.sum(self.sizes > 0)

    def judged(self, value: Array) -> Judged:
        samples, rows = self.samples, self.samples.mass()
        if samples.weight is not None:  # a light row is still a row
            rows = self.ops.xp.maximum(rows, self.ops.sum(samples.weight > 0))
        is_divided = (self.present > 1) & (self.present < rows)
        return Judged(samples.per_slice(value), samples.per_slice(is_divided))

    def means(self, values: Array) -> Array:
        """Each cluster's mean of a value for each row: from `(..., rows)` to `(..., count)`."""
        sums = self.ops.scatter_add(self.labels, self.samples.weighted(values), self.count)
        return self.per_member(sums)

    def per_member(self, sums: Array) -> Array:
        """Divide `(..., count)` or `(..., m, count)` by the sizes. An empty cluster gets 0."""
        sizes = self.sizes if sums.ndim == self.sizes.ndim else self.sizes[..., None, :]
        return self.ops.divide(sums, self.ops.xp.where(sizes > 0, sizes, 1.0))

    def by_blocks(
        self,
        size: int,
        width: int,
        of_block: Callable[[Array], Array],
        advance: Callable[[int], None] | None = None,
    ) -> Array:
        """Join `of_block(places)`, which is `(..., len(places))`, for the places 0..size-1.

        A block is as high as a tile of this `width` allows. `advance` hears of the places done.
        """
        ops, xp, runner = self.ops, self.ops.xp, self.ops.runner
        most = tile_side(ops) ** 2 // (width * math.prod(self.samples.batch))
        blocks = -(-size // max(most, _LEAST_HEIGHT))
        height = -(-size // blocks)

        def starting_at(start: Array | int) -> Array:
            found: Array = ops.stored(
                of_block(ops.clip(start + ops.arange(height), None, size - 1))
            )
            return found

        if blocks > 1 and not runner.can_read:  # one loop, and no copy of its body for each block
            stacked = xp.moveaxis(runner.for_each(starting_at, ops.arange(blocks) * height), 0, -2)
            return xp.reshape(stacked, (*stacked.shape[:-2], -1))[..., :size]
        parts = []
        with runner.mapping_products(blocks):
            for part in runner.map(starting_at, range(0, blocks * height, height)):
                parts.append(runner.finished(part) if blocks > 1 else part)
                if advance is not None:
                    advance(height)
        return xp.concat(parts, axis=-1)[..., :size]


def tile_side(ops: Backend) -> int:
    """Half that of the embeddings' tiles, as these are in float64 and are read more often."""
    return ops.runner.tile_side // 2


def rows_at(ops: Backend, matrix: Array, places: Array) -> Array:
    """The rows of `(..., rows, width)` at a vector of places."""
    return ops.xp.take(matrix, places, axis=matrix.ndim - 2)


class ClusteredPoints(Clustering):
    """With the points, which are moved towards the origin and scaled. No score depends on that."""

    def __init__(self, samples: Samples, bound: int | None, points: Array) -> None:
        super().__init__(samples, bound)
        ops, xp = self.ops, self.ops.xp
        low = xp.min(samples.only_live(points, math.inf), axis=-2, keepdims=True)
        high = xp.max(samples.only_live(points, -math.inf), axis=-2, keepdims=True)
        # The corner of their box that lies nearest 0. To subtract it makes no coordinate larger,
        # and is exact where an offset would cost digits.
        corner = ops.clip(low, 0.0) + ops.clip(high, None, 0.0)
        reach = xp.max(xp.maximum(high - corner, corner - low), axis=-1, keepdims=True)
        is_usual = (corner == 0) & (reach > 1 / _SAFE_REACH) & (reach < _SAFE_REACH)
        if samples.live is not None or not ops.runner.if_free(lambda: ops.all(is_usual)):
            points = samples.only_live((points - corner) * ops.rescaling(reach), 0.0)
        self.points: Array = ops.stored(points)

    def _over_rows(self, of_rows: Callable[[slice, Array], Array]) -> list[Array]:
        """`of_rows(rows, coordinates)` for each block of rows, whose points lie in columns."""
        ops, (size, width) = self.ops, self.points.shape[-2:]
        cells = ops.runner.row_block or size * width * math.prod(self.samples.batch)
        step = max(cells // (width * math.prod(self.samples.batch)), 4 * self.count)

        def of_block(rows: slice) -> Array:
            return of_rows(rows, ops.xp.matrix_transpose(self.points[..., rows, :]))

        return list(ops.runner.map(of_block, blocks_of(size, step)))

    def _offsets(self, centroids: Array, rows: slice, coordinates: Array) -> Array:
        return coordinates - self.ops.take(centroids, self.labels[..., None, rows])

    def _mean_of(self, of_rows: Callable[[slice, Array], Array]) -> Array:
        def summed(rows: slice, coordinates: Array) -> Array:
            weight = None if self.weight is None else self.weight[..., rows]
            values = of_rows(rows, coordinates)
            return self.ops.sums_by_label(values, self.labels[..., rows], weight, self.count)

        return self.per_member(reduce(add, self._over_rows(summed)))

    @cached_property
    def centroids(self) -> Array:
        """`(..., width, count)`. The second pass takes back what the sums of the first rounded."""
        rough = self.ops.stored(self._mean_of(lambda _, coordinates: coordinates))
        exact: Array = self.ops.stored(
            rough + self._mean_of(lambda *block: self._offsets(rough, *block))
        )
        return exact

    @cached_property
    def own_squares(self) -> Array:
        """Each point's squared distance from its own centroid, `(..., rows)`."""
        ops, centroids = self.ops, self.centroids
        parts = self._over_rows(
            lambda *block: ops.xp.sum(self._offsets(centroids, *block) ** 2, axis=-2)
        )
        squares: Array = ops.stored(ops.xp.concat(parts, axis=-1))
        return squares

    @cached_property
    def centre(self) -> Array:
        """The mean of all the points, `(..., width, 1)`."""
        shares = self.ops.divide(self.sizes, self.ops.sum(self.sizes)[..., None])
        return self.ops.sum(self.centroids * shares[..., None, :])[..., None]

    @cached_property
    def centroid_squares(self) -> Array:
        """Each centroid's squared distance from the `centre`, or 0 if empty: `(..., count)`."""
        squares = self.ops.sum((self.centroids - self.centre) ** 2, -2)
        return self.ops.xp.where(self.sizes > 0, squares, 0.0)

    def tiles(self) -> "DistanceTiles":
        """They take one product each, if it is known at no cost that this loses no digits."""
        ops, xp = self.ops, self.ops.xp

        def centroids_are_near() -> Array:
            typical = self.samples.total(self.own_squares) / ops.sum(self.sizes)
            return ops.all(xp.max(self.centroid_squares, axis=-1) <= _FAR * typical)

        if self.samples.batch:  # whose resamples share one centre, and so their tiles
            return DistanceTiles.of(ops, xp.mean(self.points, axis=-2, keepdims=True), False)
        is_long = self.samples.size > tile_side(ops)  # a single tile is quick either way
        is_near = is_long and bool(ops.runner.if_free(centroids_are_near))
        return DistanceTiles.of(ops, xp.matrix_transpose(self.centre), is_near)


class DistanceTiles(NamedTuple):
    """Squared distances as the tiles of `evaluate_pairs` give them, from two sets of factors."""

    ops: Backend
    scoring: Scoring
    centre: Array  # (..., 1, width)

    @classmethod
    def of(cls, ops: Backend, centre: Array, is_near: bool) -> "DistanceTiles":
        """Unless the points are near the centre, each is split in two parts, to keep its digits."""
        scoring = Scoring("sqeuclidean", "double" if is_near else "split", 2.0**-52)
        return cls(ops, scoring, leading_part(ops, centre))  # so that whole numbers stay exact

    def right(self, points: Array) -> Array:
        factors: Array = self.ops.stored(self.scoring.factors(self.ops, points, self.centre, False))
        return factors

    def left(self, points: Array) -> Array:
        ops, width = self.ops, points.shape[-1]
        factors = self.scoring.factors(ops, points, self.centre, True)
        if self.scoring.precision == "split":
            return factors
        # The last two columns give the squares of the two points. They are made a few roundings too
        # small, so that equal points come out 0 apart or less. All are negated, as a score is.
        short = ops.widen(ops.arange(width + 2) >= width) * ((4 + 2 * width**0.5) * 2.0**-52)
        return factors * ops.xp.reshape(short - 1, (*[1] * (factors.ndim - 1), -1))

    def squares(self, left: Array, right: Array) -> Array:
        """`(..., left rows, right rows)`. That of two equal points may lie just under 0."""
        tile = self.scoring.tile(self.ops, left, right)
        return -tile if self.scoring.precision == "split" else tile


def points_of(samples: Samples) -> Array:
    """The truth, with an axis of coordinates even if there is just one."""
    return samples.truth if samples.truth.ndim > samples.pred.ndim else samples.truth[..., None]


@spec
class Dispersions(Statistic):
    """The `Judged` ratio of the spread between the clusters to that within them."""

    bound: int | None
    gathered = True

    def build(self, samples: Samples) -> Judged:
        ops, found = samples.ops, ClusteredPoints(samples, self.bound, points_of(samples))
        within = samples.total(found.own_squares)
        between = ops.sum(found.centroid_squares * found.sizes)
        ratio = (between / within) * ((samples.mass() - found.present) / (found.present - 1))
        return found.judged(ops.xp.where(within > 0, ratio, 1.0))


@spec
class Overlaps(Statistic):
    """The `Judged` mean of each cluster's worst ratio of two radii to their centroids' distance."""

    bound: int | None
    gathered = True

    def build(self, samples: Samples) -> Judged:
        ops, xp = samples.ops, samples.xp
        found = ClusteredPoints(samples, self.bound, points_of(samples))
        radius, is_there = found.means(xp.sqrt(found.own_squares)), found.sizes > 0
        # Two centroids may lie far closer than any radius, so their distance needs every digit.
        tiles = DistanceTiles.of(ops, xp.matrix_transpose(found.centre), is_near=False)
        centroids = tiles.right(xp.matrix_transpose(found.centroids))

        def worst_of(places: Array) -> Array:
            apart = ops.roots(tiles.squares(rows_at(ops, centroids, places), centroids))
            radii = xp.take(radius, places, axis=radius.ndim - 1)[..., None] + radius[..., None, :]
            # As in scikit-learn, two clusters with one centroid are no rivals.
            is_rival = is_there[..., None, :] & (apart > _SAME_CENTROID * radii)
            return xp.max(xp.where(is_rival, radii / apart, 0.0), axis=-1)

        worst = found.by_blocks(found.count, found.count, worst_of)
        return found.judged(ops.sum(xp.where(is_there, worst, 0.0)) / found.present)
