"""The work on tiles of pairs. A tile is the scores of one block of rows against another.

Rows are in the order of their labels, so that few tiles hold a positive pair. All the blocks of
one set have one shape, and every pass makes the same products.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend, NativeArray
from xpmetrics._statistics.embeddings.vectors import Scoring

PADDING = -1  # the code of a row that only fills a block up


class Factors(NamedTuple):
    """A block's rows on the device, as `Scoring.factors` prepares them for a product."""

    vectors: Array
    codes: Array  # each row's label as an integer, or `PADDING`
    places: Array  # a pair counts if its left row has the lower one
    scoring: Scoring


class BlockLabels(NamedTuple):
    """A block's `codes` and `places` on the host, which decide the tiles that are scored."""

    codes: NativeArray
    places: NativeArray

    @classmethod
    def around(cls, blocks: list["BlockLabels"]) -> "BlockLabels":
        """The labels of several consecutive blocks, joined."""
        return cls(*map(np.concat, zip(*blocks, strict=True)))

    def meets(self, right: "BlockLabels") -> bool:
        """Whether any pair of these rows with those of `right` may count."""
        return bool(self.places[0] <= right.places[-1])

    def shares_labels(self, right: "BlockLabels") -> bool:
        """Whether their tile may hold a positive pair: the two ranges of labels overlap."""
        own, other = (codes[codes != PADDING] for codes in (self.codes, right.codes))
        return self.meets(right) and bool(own[0] <= other[-1] and other[0] <= own[-1])


class Block(NamedTuple):
    """Some rows of one set: their labels on the host, and their factors on the device."""

    labels: BlockLabels
    factors: Factors


class Patch(NamedTuple):
    """The tiles of one task: those of each left block with each right one that it meets."""

    lefts: list[Block]
    rights: list[Block]

    def tiles(self) -> Iterator[tuple[Block, Block]]:
        pairs = ((left, right) for left in self.lefts for right in self.rights)
        return ((left, right) for left, right in pairs if left.labels.meets(right.labels))


def block_of(
    ops: Backend,
    scoring: Scoring,
    vectors: Array,
    centre: Array | None,
    labels: BlockLabels,
    is_left: bool,
) -> Block:
    made = ops.runner.compiled(Scoring.factors, scoring, ops, vectors, centre, is_left)
    codes, places = map(ops.asarray, labels)
    return Block(labels, Factors(ops.stored(made), codes, places, scoring))


def _scores(ops: Backend, left: Factors, right: Factors) -> Array:
    return left.scoring.tile(ops, left.vectors, right.vectors)


def scored(ops: Backend, left: Factors, right: Factors) -> tuple[Array, Array, Array]:
    """A tile's scores, where its pairs count, and where their labels are equal.

    Each has shape `(left rows, right rows)`.
    """
    codes, others = left.codes[:, None], right.codes[None, :]
    counts = (codes != PADDING) & (others != PADDING)
    counts = counts & (left.places[:, None] < right.places[None, :])
    return _scores(ops, left, right), counts, codes == others


def negatives_of(ops: Backend, left: Factors, right: Factors) -> tuple[Array, Array | None]:
    """A tile's scores, and a mask of its negative pairs, or None if they are all negative."""

    def is_all_negative() -> bool:
        own, other = left.codes, right.codes
        is_full = own[-1] != PADDING and other[-1] != PADDING
        return bool(is_full and (own[-1] < other[0] or other[-1] < own[0]))

    if ops.runner.if_free(is_all_negative):
        return _scores(ops, left, right), None
    return only_negatives(*scored(ops, left, right))


def only_negatives(scores: Array, counts: Array, is_positive: Array) -> tuple[Array, Array]:
    """From the result of `scored`: the scores, and a mask of the negative pairs."""
    return scores, counts & ~is_positive


def sorted_negatives(ops: Backend, left: Block, right: Block) -> Array:
    """The sorted keys of the scores of one tile's negative pairs."""
    scores, keep = negatives_of(ops, left.factors, right.factors)
    keys = ops.xp.reshape(ops.keys(scores), (-1,))
    return ops.sort(keys if keep is None else ops.compress(ops.xp.reshape(keep, (-1,)), keys)[0])


def positives_of(ops: Backend, patch: Patch) -> list[Array]:
    """The sort keys of a patch's positive pairs: a 1-D array for each tile that may have any.

    Each is padded with keys that sort last. The labels on the host say where the pairs are, so
    nothing waits for the device.
    """
    found = []
    for left, right in patch.tiles():
        if left.labels.shares_labels(right.labels):
            cells = positive_cells(left.labels, right.labels)
            # Padded to a power of two, so that few compiled programs serve all the tiles.
            padded_size = 1 << max(cells.size - 1, 0).bit_length()
            cells = np.pad(cells, (0, padded_size - cells.size), constant_values=-1)
            arguments = ops, left.factors, right.factors, ops.asarray(cells)
            found.append(ops.stored(ops.runner.compiled(_keys_at, *arguments)))
    return found


def positive_cells(left: BlockLabels, right: BlockLabels) -> NativeArray:
    """The indexes of the positive pairs in the flattened tile.

    A left row's mates are one run of columns, as the labels are sorted. The run starts no earlier
    than the first column with a higher place than the row's.
    """
    others = right.codes[right.codes != PADDING]
    first = np.maximum(
        others.searchsorted(left.codes), right.places.searchsorted(left.places, "right")
    )
    sizes = np.maximum(others.searchsorted(left.codes, "right") - first, 0)
    starts = np.arange(sizes.size) * right.codes.size + first
    # All the ranges `start..start + size`, end to end.
    return np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())


def _keys_at(ops: Backend, left: Factors, right: Factors, cells: Array) -> Array:
    """The sort keys of the tile's scores at `cells`. A cell of -1 gets the last key."""
    scores = ops.xp.reshape(_scores(ops, left, right), (-1,))
    keys = ops.keys(ops.take(scores, ops.clip(cells, 0)))
    return ops.xp.where(cells < 0, ops.last_key(keys), keys)


def count_negatives(
    ops: Backend, counts: Array, left: Factors, right: Factors, edges: Array
) -> Array:
    """Add the tile's negative pairs to `counts`: two for each edge, above it and on it."""
    return ops.count_at_edges(counts, *negatives_of(ops, left, right), edges)
