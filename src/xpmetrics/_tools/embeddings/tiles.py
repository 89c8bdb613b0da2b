"""The work on tiles of pairs. A tile is the scores of one block of rows against another.

Rows are in the order of their labels, so that few tiles hold a positive pair. All the blocks of
one set have one shape, and every pass makes the same products.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend
from xpmetrics._tools.embeddings.vectors import Scoring

PADDING = -1  # the code of a row that only fills a block up


class Factors(NamedTuple):
    vectors: Array
    codes: Array
    places: Array  # a pair counts if its left row has the lower one
    scoring: Scoring


class BlockLabels(NamedTuple):
    """What the host knows of a block."""

    codes: Array
    places: Array

    @classmethod
    def around(cls, outlines: list["BlockLabels"]) -> "BlockLabels":
        return cls(*map(np.concat, zip(*outlines, strict=True)))

    def meets(self, right: "BlockLabels") -> bool:
        return bool(self.places[0] <= right.places[-1])

    def shares_labels(self, right: "BlockLabels") -> bool:
        own, other = (codes[codes != PADDING] for codes in (self.codes, right.codes))
        return self.meets(right) and bool(own[0] <= other[-1] and other[0] <= own[-1])


class Block(NamedTuple):
    outline: BlockLabels
    factors: Factors


class Patch(NamedTuple):
    """The tiles of one task: those of each left block with each right one that it meets."""

    lefts: list[Block]
    rights: list[Block]

    def tiles(self) -> Iterator[tuple[Block, Block]]:
        pairs = ((left, right) for left in self.lefts for right in self.rights)
        return ((left, right) for left, right in pairs if left.outline.meets(right.outline))


def block_of(
    ops: Backend,
    scoring: Scoring,
    vectors: Array,
    centre: Array,
    outline: BlockLabels,
    is_left: bool,
) -> Block:
    made = ops.runner.compiled(Scoring.factors, scoring, ops, vectors, centre, is_left)
    codes, places = map(ops.asarray, outline)
    return Block(outline, Factors(ops.stored(made), codes, places, scoring))


def _scores(ops: Backend, left: Factors, right: Factors) -> Array:
    return left.scoring.tile(ops, left.vectors, right.vectors)


def scored(ops: Backend, left: Factors, right: Factors) -> tuple[Array, Array, Array]:
    """A tile's scores, where its pairs count, and where their labels are equal."""
    codes, others = left.codes[:, None], right.codes[None, :]
    counts = (codes != PADDING) & (others != PADDING)
    counts = counts & (left.places[:, None] < right.places[None, :])
    return _scores(ops, left, right), counts, codes == others


def _negatives(ops: Backend, left: Factors, right: Factors) -> tuple[Array, Array | None]:
    """A tile's scores, and where they are of negative pairs, unless that is everywhere."""

    def is_plain() -> bool:
        own, other = left.codes, right.codes
        is_full = own[-1] != PADDING and other[-1] != PADDING
        return bool(is_full and (own[-1] < other[0] or other[-1] < own[0]))

    if ops.runner.if_free(is_plain):
        return _scores(ops, left, right), None
    scores, counts, is_positive = scored(ops, left, right)
    return scores, counts & ~is_positive


def sorted_negatives(ops: Backend, left: Block, right: Block) -> Array:
    """The keys of one tile's negative pairs."""
    scores, keep = _negatives(ops, left.factors, right.factors)
    keys = ops.xp.reshape(ops.keys(scores), (-1,))
    return ops.sort(keys if keep is None else ops.compress(ops.xp.reshape(keep, (-1,)), keys)[0])


def positives_of(ops: Backend, patch: Patch) -> list[Array]:
    """Their keys, tile by tile, among padding. The labels say where they are, so nothing waits."""
    found = []
    for left, right in patch.tiles():
        if left.outline.shares_labels(right.outline):
            cells = _positive_cells(left.outline, right.outline)
            # To a power of two, so that few programs serve all the tiles.
            cells = np.pad(
                cells,
                (0, (1 << max(cells.size - 1, 0).bit_length()) - cells.size),
                constant_values=-1,
            )
            arguments = ops, left.factors, right.factors, ops.asarray(cells)
            found.append(ops.stored(ops.runner.compiled(_keys_at, *arguments)))
    return found


def _positive_cells(left: BlockLabels, right: BlockLabels) -> Array:
    others = right.codes[right.codes != PADDING]
    first = np.maximum(
        others.searchsorted(left.codes), right.places.searchsorted(left.places, "right")
    )
    sizes = np.maximum(others.searchsorted(left.codes, "right") - first, 0)
    starts = np.arange(sizes.size) * right.codes.size + first
    return np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())


def _keys_at(ops: Backend, left: Factors, right: Factors, cells: Array) -> Array:
    scores = ops.xp.reshape(_scores(ops, left, right), (-1,))
    keys = ops.keys(ops.take(scores, ops.clip(cells, 0)))
    return ops.xp.where(cells < 0, ops.last_key(keys), keys)


def tally_tile(ops: Backend, counts: Array, left: Factors, right: Factors, edges: Array) -> Array:
    return ops.tally(counts, *_negatives(ops, left, right), edges)
