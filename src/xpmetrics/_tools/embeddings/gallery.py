"""Queries against a whole gallery, a block of them at a time.

The gallery is in the order of its labels, so the columns of a query's mates lie together.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend, NativeArray, blocks_of, map_leaves
from xpmetrics._statistics.embeddings.progress import Track
from xpmetrics._statistics.embeddings.vectors import Scoring, Similarity, as_matrices, rows_of
from xpmetrics._tools.embeddings import identities, survey

_MATE_COST = 32  # the temporaries for one mate, in scores
_PREPARED_AT_ONCE = 1 << 20  # elements


class QueryBlock(NamedTuple):
    """Some queries' scores, of shape `(queries, gallery rows)`, and where their mates lie.

    A mate is a row of the gallery with the query's label.
    """

    scores: Array
    first: Array  # for each query: the column of its first mate
    mate_count: Array  # for each query
    row: Array  # for each query: its row in the input
    width: int  # a power of two that no query's number of mates exceeds

    def columns(self, ops: Backend) -> tuple[Array, Array]:
        """The columns of each query's mates, padded to `(queries, width)`, and which are real."""
        place = ops.arange(self.width)
        columns = ops.clip(self.first[:, None] + place, None, self.scores.shape[-1] - 1)
        return columns, place < self.mate_count[:, None]


class GallerySearch:
    """Checked queries and a gallery, ready to be scored against each other."""

    def __init__(
        self,
        ops: Backend,
        sets: tuple[Any, Any],
        labels: tuple[Any, Any],
        similarity: Similarity,
        where: Any,
    ) -> None:
        """`sets` and `labels` hold the queries' and then the gallery's, or None for no gallery."""
        self.ops, self.matrices = ops, as_matrices(ops, *sets)
        self.keep = identities.read_mask(where, self.matrices)
        sides = identities.sides_of(*labels, self.matrices, self.keep)
        self.queries, self.items = sides[0], sides[-1]
        plain = Scoring.plain(ops, similarity, self.matrices)
        self.scoring = survey.checked_scoring(ops, plain, self.matrices, self.keep)
        self._first = self.items.codes.searchsorted(self.queries.codes)
        self._count = self.items.codes.searchsorted(self.queries.codes, "right") - self._first

    @property
    def size(self) -> int:
        """The number of queries, masked or not."""
        return int(self.matrices["embeddings"].shape[0])

    @property
    def is_mated(self) -> NativeArray:
        """For each query, on the host: whether it is unmasked and its label is in the gallery."""
        mated = np.zeros(self.size, bool)
        mated[self.queries.rows] = self._count > 0
        return mated

    def each_query(self, function: Callable[[QueryBlock], Any], track: Track) -> Any:
        """Apply `function` to each block, and join its arrays in the order of the queries.

        The first axis of each array is that of the queries. A masked query gets an arbitrary value.
        """
        ops, rows = self.ops, self.items.rows
        matrix = list(self.matrices.values())[-1]  # the gallery, or else the queries themselves
        step = max(1, _PREPARED_AT_ONCE // matrix.shape[1])
        centre = self.scoring.centre(ops, rows_of(ops, matrix, rows[:: rows.size // step + 1]))

        def factors(of: Array, chosen: NativeArray, *, is_left: bool) -> Array:
            vectors = rows_of(ops, of, chosen)
            return ops.runner.compiled(Scoring.factors, self.scoring, ops, vectors, centre, is_left)

        parts = (factors(matrix, rows[some], is_left=False) for some in blocks_of(rows.size, step))
        right = ops.stored(ops.join(parts, rows.size))
        blocks = self._blocks()

        def of_block(block: tuple[NativeArray, int]) -> Any:
            places, width = block
            left = factors(self.matrices["embeddings"], self.queries.rows[places], is_left=True)
            own = (ops.asarray(x[places]) for x in (self._first, self._count, self.queries.rows))
            first, count, row = own
            scores = ops.runner.compiled(Scoring.tile, self.scoring, ops, left, right)
            return function(QueryBlock(scores, first, count, row, width))

        advance = track("Queries", len(blocks))
        found = []
        with ops.runner.mapping_products(len(blocks)):
            for part in ops.runner.map(of_block, blocks):
                found.append(ops.runner.finished(part))
                advance(1)
        done = self.queries.rows[np.concat([places for places, _ in blocks])]
        back = np.zeros(self.size, np.int64)
        back[done] = np.arange(done.size)
        return map_leaves(lambda *xs: rows_of(ops, ops.xp.concat(xs), back), *found)

    def _blocks(self) -> list[tuple[NativeArray, int]]:
        """Group the queries by their numbers of mates, as pairs of their places and a width.

        The width is that number rounded up to a power of two. All the blocks of one width have one
        size, so that few compiled programs serve them; the last repeats queries to fill up.
        """
        items, dimensions = self.items.rows.size, self.matrices["embeddings"].shape[1]
        # Few queries would make a slow product, so a tile may grow to half the gallery's own size.
        scores = max(4 * self.ops.runner.tile_side**2, items * dimensions // 2)
        scores = min(scores, self.ops.runner.row_limit or scores)
        # The exponent from `frexp` is the bit length.
        widths = 1 << np.frexp(np.maximum(self._count - 1, 0))[1].astype(np.int64)
        blocks = []
        for width in np.unique(widths).tolist():
            places = np.flatnonzero(widths == width)
            count = -(-places.size // max(scores // (items + _MATE_COST * width), 1))
            size = -(-places.size // count)
            blocks += [(some, width) for some in np.resize(places, (count, size))]
        return blocks
