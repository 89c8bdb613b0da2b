"""Each point's silhouette, from the sum of its distances to each cluster."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array, blocks_of
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Statistic
from xpmetrics._statistics.clusters import (
    ClusteredPoints,
    Clustering,
    DistanceTiles,
    Judged,
    points_of,
    rows_at,
    tile_side,
)
from xpmetrics._statistics.embeddings.progress import Track, progress_bar

Distance: TypeAlias = Literal["euclidean", "sqeuclidean", "cosine", "precomputed"]
# Of the places of m rows: the weighted sum of each one's distances to each cluster, `(..., m, k)`.
Sums: TypeAlias = Callable[[Array], Array]

_FEW_CLUSTERS = 128  # up to here, a sum for each row and cluster is about as large as the points


@spec
class Silhouettes(Statistic):
    """The `Judged` mean silhouette or, with `per_row`, each one as `(*batch, rows)`."""

    bound: int | None
    distance: Distance
    progress: bool
    per_row: bool = False
    sample_size: int | None = None
    random_state: Any = None
    gathered = True

    def build(self, samples: Samples) -> Judged:
        if self.sample_size is not None:
            samples = self._sampled(samples)
        with progress_bar(self.progress) as track:
            found, width, sums = self._sums(samples, track)
            each = found.by_blocks(
                samples.size,
                width,
                lambda places: _silhouettes(found, places, sums(places)),
                track("Silhouettes", samples.size),
            )
        if self.per_row:
            return found.judged(samples.only_live(each, math.nan))
        return found.judged(samples.ops.divide(samples.total(each), samples.mass()))

    def _sums(self, samples: Samples, track: Track) -> tuple[Clustering, int, Sums]:
        """The clusters, the columns that the work on a row takes at a time, and that work."""
        if self.distance == "precomputed":
            given = Clustering(samples, self.bound)
            return given, samples.size, _given_sums(given)
        points = _unit_vectors(samples) if self.distance == "cosine" else points_of(samples)
        found = ClusteredPoints(samples, self.bound, points)
        if self.distance != "euclidean":
            return found, max(found.count, points.shape[-1]), _sums_by_centroids(found)
        width = min(max(tile_side(samples.ops), found.count), samples.size)
        has_room = found.count <= _FEW_CLUSTERS and not samples.batch
        if has_room and samples.ops.runner.can_read:
            return found, found.count, _sums_by_half_the_tiles(found, width, track)
        return found, width, _sums_by_tiles(found, width)

    def _sampled(self, samples: Samples) -> Samples:
        """The rows that scikit-learn draws with this seed. A masked row gives way to the next."""
        ops, xp, size, state = samples.ops, samples.xp, samples.size, self.random_state
        generator = state if hasattr(state, "permutation") else np.random.RandomState(state)
        shape = (*[1] * len(samples.batch), size)
        order = xp.reshape(ops.asarray(generator.permutation(size)), shape)
        if samples.live is not None:
            is_out = ops.as_int(~ops.take(samples.live, order))
            order = ops.take(
                order, ops.sort(is_out * size + xp.reshape(ops.arange(size), shape)) % size
            )
        chosen = order[..., : min(self.sample_size or size, size)]

        def taken(x: Array) -> Array:
            if x.ndim == chosen.ndim:
                return ops.take(x, chosen)
            in_columns = ops.take(xp.matrix_transpose(x), chosen[..., None, :])
            rows = xp.matrix_transpose(in_columns)
            return ops.take(rows, chosen[..., None, :]) if self.distance == "precomputed" else rows

        return samples.rearranged(samples.batch, taken)


def _silhouettes(found: Clustering, places: Array, sums: Array) -> Array:
    """For the rows at `places`, from their `sums`: `(..., m)`."""
    ops, xp = found.ops, found.ops.xp
    own = xp.take(found.labels, places, axis=found.labels.ndim - 1)
    mates = ops.take(found.sizes, own) - 1
    within = ops.pick(sums, own) / mates
    each = xp.reshape(ops.arange(found.count), (*[1] * own.ndim, -1))
    is_rival = (own[..., None] != each) & (found.sizes[..., None, :] > 0)
    nearest = xp.min(xp.where(is_rival, found.per_member(sums), math.inf), axis=-1)
    greater = xp.maximum(within, nearest)
    is_defined = (mates > 0) & (greater > 0) & (nearest < math.inf)
    return xp.where(is_defined, (nearest - within) / greater, 0.0)


def _given_sums(found: Clustering) -> Sums:
    def sums(places: Array) -> Array:
        distances = found.ops.widen(rows_at(found.ops, found.samples.truth, places))
        return found.ops.sums_by_label(distances, found.labels, found.weight, found.count)

    return sums


class _PointBlock(NamedTuple):
    """Some of the rows, as the columns of a tile."""

    points: Array
    factors: Array
    labels: Array
    weight: Array | None

    def summed(self, found: Clustering, distances: Array) -> Array:
        """From `(..., m, these rows)` to `(..., m, clusters)`."""
        ops = found.ops
        sums: Array = ops.stored(
            ops.sums_by_label(distances, self.labels, self.weight, found.count)
        )
        return sums


def _blocks(
    found: ClusteredPoints, tiles: DistanceTiles, width: int
) -> tuple[list[_PointBlock], Array]:
    """All the rows in blocks, and the place that each of those came from.

    Without batch axes they come by label, so that a block holds a few runs of one cluster each.
    """
    ops, labels, weight, points = found.ops, found.labels, found.weight, found.points
    order = ops.arange(labels.shape[-1])
    if labels.ndim == 1:
        labels, order = ops.sort_order(labels)
        points = rows_at(ops, points, order)
        weight = None if weight is None else ops.take(weight, order)
    blocks = []
    for rows in blocks_of(labels.shape[-1], width):
        own, own_weight = points[..., rows, :], None if weight is None else weight[..., rows]
        blocks.append(_PointBlock(own, tiles.right(own), labels[..., rows], own_weight))
    return blocks, order


def _sums_by_tiles(found: ClusteredPoints, width: int) -> Sums:
    """Each row's distances are worked out when its sums are asked for, so none is kept."""
    ops, tiles = found.ops, found.tiles()
    blocks, _ = _blocks(found, tiles, width)

    def sums(places: Array) -> Array:
        left = ops.stored(tiles.left(rows_at(ops, found.points, places)))
        parts = (x.summed(found, ops.roots(tiles.squares(left, x.factors))) for x in blocks)
        total: Array = reduce(add, parts)
        return total

    return sums


def _sums_by_half_the_tiles(found: ClusteredPoints, width: int, track: Track) -> Sums:
    """A tile serves both its rows and its columns. For that, the sums of all the rows are kept."""
    ops, xp, tiles = found.ops, found.ops.xp, found.tiles()
    blocks, order = _blocks(found, tiles, width)

    def of_band(at: int) -> list[Array]:
        """What the tiles of one block add to its own sums, and to those of each later block."""
        own = blocks[at]
        left, of_own, of_later = ops.stored(tiles.left(own.points)), [], []
        for other in blocks[at:]:
            distances = ops.stored(ops.roots(tiles.squares(left, other.factors)))
            of_own.append(other.summed(found, distances))
            if other is not own:
                of_later.append(own.summed(found, xp.matrix_transpose(distances)))
        return [reduce(add, of_own), *of_later]

    totals: list[Any] = [0.0] * len(blocks)
    advance = track("Distances", len(blocks) * (len(blocks) + 1) // 2)
    with ops.runner.mapping_products(len(blocks)):
        for at, band in enumerate(ops.runner.map(of_band, range(len(blocks)))):
            totals[at:] = map(add, totals[at:], band)
            if len(blocks) > 1:
                totals = ops.runner.finished(totals)
            advance(len(band))
    table, place_in_table = xp.concat(totals), ops.sort_order(order)[1]
    return lambda places: rows_at(ops, table, ops.take(place_in_table, places))


def _sums_by_centroids(found: ClusteredPoints) -> Sums:
    """A mean squared distance to a cluster is that to its centroid, plus its members' own."""
    ops, xp, tiles = found.ops, found.ops.xp, found.tiles()
    centroids, spread = (
        tiles.right(xp.matrix_transpose(found.centroids)),
        found.means(found.own_squares),
    )

    def sums(places: Array) -> Array:
        squares = tiles.squares(tiles.left(rows_at(ops, found.points, places)), centroids)
        return (ops.clip(squares, 0.0) + spread[..., None, :]) * found.sizes[..., None, :]

    return sums


def _unit_vectors(samples: Samples) -> Array:
    """The cosine distance is half the squared distance of these, and the half cancels."""
    ops, xp, points = samples.ops, samples.xp, points_of(samples)
    points = points * ops.rescaling(xp.max(xp.abs(points), axis=-1, keepdims=True))
    return ops.divide(points, xp.sqrt(ops.dots(points, points))[..., None])
