"""Queries against a whole gallery, a block of them at a time.

The gallery is in the order of its labels, so the columns of a query's mates lie together.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._tools.embeddings import identities, survey
from xpmetrics._tools.embeddings.progress import Track
from xpmetrics._tools.embeddings.vectors import Scoring, Similarity, as_matrices, rows_of

_MATE_COST = 32  # the temporaries for one mate, in scores
_PREPARED_AT_ONCE = 1 << 20  # elements


class QueryBlock(NamedTuple):
    """The scores of some queries. The other fields have a value for each."""

    scores: Array
    first: Array  # the column of the first row with its label
    count: Array  # of such rows
    row: Array
    width: int  # no count is larger

    def columns(self, ops: Backend) -> tuple[Array, Array]:
        """Those with each query's label, padded, and which of them are real."""
        place = ops.arange(self.width)
        columns = ops.clip(self.first[:, None] + place, None, self.scores.shape[-1] - 1)
        return columns, place < self.count[:, None]


class Gallery:
    def __init__(
        self,
        ops: Backend,
        sets: tuple[Any, Any],
        labels: tuple[Any, Any],
        similarity: Similarity,
        where: Any,
    ) -> None:
        """Each pair is of the queries and of the gallery, which is None if they are one set."""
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
    def is_mated(self) -> Array:
        """On the host, for each of those: whether it has a label of the gallery."""
        mated = np.zeros(self.size, bool)
        mated[self.queries.rows] = self._count > 0
        return mated

    def each_query(self, function: Callable[[QueryBlock], Any], track: Track) -> Any:
        """`function` of all the blocks, by the queries' rows. A masked one has any value."""
        ops, (*_, matrix), rows = self.ops, self.matrices.values(), self.items.rows
        step = max(1, _PREPARED_AT_ONCE // matrix.shape[1])
        centre = self.scoring.centre(ops, rows_of(ops, matrix, rows[:: rows.size // step + 1]))

        def factors(of: Array, chosen: Array, is_left: bool) -> Array:
            vectors = rows_of(ops, of, chosen)
            return ops.runner.compiled(Scoring.factors, self.scoring, ops, vectors, centre, is_left)

        parts = (factors(matrix, rows[at : at + step], False) for at in range(0, rows.size, step))
        right, blocks = ops.stored(ops.join(parts, rows.size)), self._blocks()

        def of_block(block: tuple[Array, int]) -> Any:
            places, width = block
            left = factors(self.matrices["embeddings"], self.queries.rows[places], True)
            own = (ops.asarray(x[places]) for x in (self._first, self._count, self.queries.rows))
            first, count, row = own
            scores = ops.runner.compiled(Scoring.tile, self.scoring, ops, left, right)
            return function(QueryBlock(scores, first, count, row, width))

        advance, found = track("Queries", len(blocks)), []
        with ops.runner.mapping_products(len(blocks)):
            for part in ops.runner.map(of_block, blocks):
                found.append(ops.runner.finished(part))
                advance(1)
        done = self.queries.rows[np.concat([places for places, _ in blocks])]
        back = np.zeros(self.size, np.int64)
        back[done] = np.arange(done.size)
        return map_leaves(lambda *xs: rows_of(ops, ops.xp.concat(xs), back), *found)

    def _blocks(self) -> list[tuple[Array, int]]:
        """Queries with like numbers of mates, in blocks of a few shapes, and a bound on that."""
        items, dimensions = self.items.rows.size, self.matrices["embeddings"].shape[1]
        # Few queries would make a slow product, so a tile may grow to half the gallery's own size.
        scores = max(4 * self.ops.runner.tile_side**2, items * dimensions // 2)
        scores = min(scores, self.ops.runner.row_limit or scores)
        widths, blocks = 1 << np.frexp(np.maximum(self._count - 1, 0))[1].astype(np.int64), []
        for width in np.unique(widths).tolist():
            places = np.flatnonzero(widths == width)
            count = -(-places.size // max(scores // (items + _MATE_COST * width), 1))
            size = -(-places.size // count)
            blocks += [(some, width) for some in np.resize(places, (count, size))]
        return blocks
