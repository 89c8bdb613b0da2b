"""The primitives for embeddings and points, whose pairs are scored a tile at a time."""

from xpmetrics._backend.portable.sorting import Sorting
from xpmetrics._backend.standard import Array

_FEW_LABELS = 64  # up to here, a product with their indicators is quicker than a scatter


class Tiles(Sorting):
    """A tile is the matrix of the scores of one block of rows against another."""

    def products(self, a: Array, b: Array) -> Array:
        """Return the dot product of each row of `a` `(m, d)` with each of `b` `(n, d)`: `(m, n)`.

        It uses the full precision of their type, whatever the library's settings for speed. Any
        leading axes broadcast.
        """
        return a @ self.xp.matrix_transpose(b)

    def dots(self, a: Array, b: Array) -> Array:
        """Return the dot products of matching rows of `a` and `b`, `(n, d)` each, as `(n,)`.

        They are as exact as the type of the rows, but are given in the widest float.
        """
        return self.sum_in_type(a * b)

    def roots(self, squares: Array) -> Array:
        """The square roots, with 0 for a square that rounding took below 0. May overwrite them."""
        return self.xp.sqrt(self.clip(squares, 0.0))

    def sums_by_label(
        self, values: Array, labels: Array, weight: Array | None, count: int
    ) -> Array:
        """Add up the columns of `values`, `(..., m, n)`, by their labels: `(..., m, count)`.

        `labels` and `weight` are `(..., n)`. The values are finite and in the widest float.
        """
        labels = labels[..., None, :]
        if count > _FEW_LABELS:
            weighted = values if weight is None else values * weight[..., None, :]
            return self.scatter_add(labels, weighted, count)
        each = self.xp.reshape(self.arange(count), (*[1] * (labels.ndim - 2), count, 1))
        members = self.widen(labels == each)
        return self.products(values, members if weight is None else members * weight[..., None, :])

    def count_at_edges(
        self, counts: Array, scores: Array, keep: Array | None, edges: Array
    ) -> Array:
        """Return `counts`, of shape `(2 * edges,)`, with the kept scores added to it.

        The `edges` are rising sort keys. Cell `2 * i` counts the keys strictly between edge `i` and
        the one before it, and cell `2 * i + 1` those equal to edge `i`. Keys past the last edge are
        not counted. `counts` and `scores` may be overwritten.
        """
        cells = self._cells(scores, keep, edges)
        return counts + self.as_int(self.scatter_add(cells, None, counts.shape[0] + 1)[:-1])

    def _cells(self, scores: Array, keep: Array | None, edges: Array) -> Array:
        """Each score's cell in `count_at_edges`, flattened: `2 * edges` if it has none."""
        xp, count = self.xp, edges.shape[0]
        keys = xp.reshape(self.keys(scores), (-1,))
        at = self.as_int(xp.searchsorted(edges, keys))
        cells = 2 * at + self.as_int(self.take(edges, self.clip(at, None, count - 1)) == keys)
        return cells if keep is None else xp.where(xp.reshape(keep, (-1,)), cells, 2 * count)

    def count_ahead(self, scores: Array, marks: Array, depth: int) -> tuple[Array, Array]:
        """Count the scores of each row that lie above, and at or above, each of its marks.

        `scores` is `(rows, width)`. `marks` is `(rows, count)`, like both results, and holds rising
        sort keys. A count of `depth` or more may be given as any number from `depth` on. A mark of
        `last_key` is padding, and its counts mean nothing.
        """
        xp = self.xp
        keys = self.keys(scores)
        count = marks.shape[-1]
        passed = self.count_up_to(marks, keys)
        is_on = self.take(marks, self.clip(passed - 1, 0)) == keys
        # Most scores lie below every mark. They are left out, as they would crowd into one cell.
        matters = keys <= xp.max(
            xp.where(marks == self.last_key(marks), marks[:, :1], marks), axis=-1, keepdims=True
        )
        # Cell 2 * i holds the keys between marks i - 1 and i, and cell 2 * i + 1 those on mark i.
        # Of equal marks, the last gets the keys that are on them.
        cells = self.scatter_add(2 * passed - self.as_int(is_on), matters, 2 * count + 1)
        ahead = self.as_int(self.running_sum(cells))
        _, stop = self.tie_extents(marks)
        return self.take(ahead, 2 * stop - 2), self.take(ahead, 2 * stop - 1)
