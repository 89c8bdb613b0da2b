"""Embeddings, checked and brought into the form whose plain products are their scores."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array, Backend, NativeArray, blocks_of, is_lazy
from xpmetrics._intake import containers, options
from xpmetrics._statistics.embeddings import codes, splitting

Similarity: TypeAlias = Literal["cosine", "dot", "sqeuclidean"]
# How the products are made. The order in which their terms are added varies within a tile, which
# would give duplicate rows unequal scores; "rounded" and "split" hide that order.
# - "single": in float32.
# - "rounded": in float64, and then rounded to float32.
# - "double": in float64.
# - "split": in float64, of rows that are split in two. See `splitting`.
Precision: TypeAlias = Literal["single", "rounded", "double", "split"]

_CHECKED_AT_ONCE = 1 << 22  # elements
_FAULTS = (
    "must be finite, not NaN or infinite",
    "must not hold a zero vector, which has no cosine",
    "holds values so large that their scores would overflow; scale them down",
)


def as_matrices(ops: Backend, embeddings: Any, gallery: Any) -> dict[str, Array]:
    """The embeddings, and the gallery if there is one, by name. Dask arrays stay as they are."""
    matrices = {}
    for name, value in {"embeddings": embeddings, "gallery": gallery}.items():
        if name == "gallery" and value is None:
            continue
        if getattr(value, "ndim", None) == 1 and str(value.dtype) == "object":
            value = list(value)  # a pandas column of vectors
        matrix = value if is_lazy(value) else containers.to_numbers(ops, name, value)
        if matrix.ndim != 2 or 0 in matrix.shape:
            raise ValueError(
                f"{name} must have a vector in each row, but has shape {tuple(matrix.shape)}"
            )
        matrices[name] = matrix
    widths = [matrix.shape[1] for matrix in matrices.values()]
    if widths[0] != widths[-1]:
        raise ValueError(
            "embeddings and gallery must have the same width, but have {} and {}".format(*widths)
        )
    return matrices


def check_similarity(similarity: Similarity) -> None:
    options.one_of("similarity", similarity, "cosine", "dot", "sqeuclidean")


class Scoring(NamedTuple):
    """How vectors become scores. `survey` chooses the precision and the unit."""

    similarity: Similarity
    precision: Precision
    epsilon: float  # of the narrowest input, once that is float32 or float64
    unit: Array | None = None  # a scalar, if the vectors are scored as codes

    @classmethod
    def plain(cls, ops: Backend, similarity: Similarity, matrices: dict[str, Array]) -> "Scoring":
        """Return the scoring of ordinary embeddings, which goes by their types alone."""
        is_narrow = [ops.epsilon(x) > 2.0**-52 for x in matrices.values()]
        epsilon = 2.0**-23 if any(is_narrow) else 2.0**-52
        return cls(similarity, "single" if all(is_narrow) else "double", epsilon)

    @property
    def float_type(self) -> Any:
        """The type of a tile's scores."""
        is_narrow = self.precision in ("single", "rounded") and self.unit is None
        return np.float32 if is_narrow else np.float64

    @property
    def _carries_squares(self) -> bool:
        """Whether the last column of the factors is their squared length."""
        return self.similarity == "cosine" and self.unit is not None

    def faults(self, ops: Backend, vectors: Array) -> Array:
        """For each row: 0 if it is sound, or else 1 plus the index of its fault in `_FAULTS`."""
        xp = ops.xp
        wide = ops.comparable(ops.working_float(vectors))
        largest = ops.widen(xp.max(xp.abs(wide), axis=-1))
        if self.similarity == "cosine":
            found = 2 * ops.as_int(largest == 0)
        else:
            # Centred values are at most twice the limit, so no sum of the terms of a score passes
            # 16 * width * limit².
            limit = (float(np.finfo(self.float_type).max) / (16 * vectors.shape[1])) ** 0.5
            found = 3 * ops.as_int(largest > limit)
        return xp.where(xp.all(xp.isfinite(wide), axis=-1), found, 1)

    def check(
        self,
        ops: Backend,
        name: str,
        vectors: Array,
        keep: NativeArray | None = None,
        start: int = 0,
    ) -> None:
        """Raise for the first faulty row that is not masked.

        `vectors` are the rows of the argument `name` from `start` on. `keep` masks all its rows.
        """
        for at, chunk in row_chunks(vectors):
            stop = at + chunk.shape[0]
            faults = ops.runner.compiled(Scoring.faults, self, ops, chunk)
            if keep is not None:
                faults = faults * ops.as_int(ops.asarray(keep[start + at : start + stop]))
            if ops.xp.any(faults > 0):
                row = int(ops.argmin(ops.as_int(faults == 0)))
                why = _FAULTS[int(faults[row]) - 1]
                raise ValueError(f"{name} {why}: see row {start + at + row}")

    def in_units(self, ops: Backend, vectors: Array) -> tuple[Array, Array]:
        """Return the vectors as multiples of the unit, and which of the rows are codes."""
        assert self.unit is not None
        return codes.in_units(ops, vectors, self.unit, self.epsilon, self.similarity == "cosine")

    def centre(self, ops: Backend, some: Array) -> Array | None:
        """The point that distances are measured from, of shape `(width,)`; else None.

        Without it, an offset that all the rows share would cancel the digits of their distances. It
        is the point nearest 0 between the quartiles of `some` rows, so integers stay integers.
        """
        if self.similarity != "sqeuclidean":
            return None
        some = some if self.unit is None else self.in_units(ops, some)[0]
        rising = ops.sort(ops.xp.matrix_transpose(ops.widen(some)))
        quarter = some.shape[0] // 4
        return ops.clip(rising[:, quarter], 0.0) + ops.clip(rising[:, -1 - quarter], None, 0.0)

    def factors(self, ops: Backend, vectors: Array, centre: Array | None, is_left: bool) -> Array:
        """Prepare rows for `tile` or, with no centre and no splitting, for `row_by_row`."""
        xp = ops.xp
        if self.unit is not None:
            vectors = self.in_units(ops, vectors)[0]
        elif self.similarity == "cosine":
            vectors = ops.widen(vectors)
            if self.precision == "single":  # float64 holds the square of any float32
                squares = ops.dots(vectors, vectors)
            else:
                # With a largest value of 1, the sum of squares can neither overflow nor vanish.
                vectors = ops.divide(vectors, xp.max(xp.abs(vectors), axis=-1, keepdims=True))
                squares = ops.sum(vectors * vectors)
            vectors = ops.divide(vectors, xp.sqrt(squares)[:, None])
        if centre is not None:
            vectors = ops.widen(vectors) - centre
        made = vectors
        if self.precision == "split":
            made = splitting.split(ops, ops.widen(vectors), for_distances=centre is not None)
        elif centre is not None:
            if self.precision == "rounded":  # so that duplicates are exactly 0 apart
                vectors = splitting.leading_part(ops, vectors)
            # -|a - b|² = 2ab - a² - b², the product of [2a, -a², -1] and [b, 1, b²].
            square = ops.sum(vectors * vectors)[..., None]
            one = xp.ones_like(square)
            made = xp.concat(
                [2 * vectors, -square, -one] if is_left else [vectors, one, square], axis=-1
            )
        if self._carries_squares:
            made = xp.concat([made, ops.sum(vectors * vectors)[:, None]], axis=-1)
        return xp.astype(made, xp.float32 if self.precision == "single" else ops.float, copy=False)

    def tile(self, ops: Backend, left: Array, right: Array) -> Array:
        """Return the score of each row of the `left` factors with each row of the `right` ones."""
        squares = None
        if self._carries_squares:
            squares = ops.widen(left[:, -1:]) * ops.widen(right[:, -1])[None, :]
            left, right = left[:, :-1], right[:, :-1]
        if self.precision == "split":
            found = splitting.split_scores(ops, left, right, self.similarity == "sqeuclidean")
            return self._up_to_one(ops, self._from_units(ops, found, squares))
        found = self._from_units(ops, ops.products(left, right), squares)
        return ops.xp.astype(found, ops.xp.float32) if self.precision == "rounded" else found

    def row_by_row(self, ops: Backend, left: Array, right: Array) -> Array:
        """Return the score of each row of the `left` factors with that of the `right` ones."""
        squares = None
        if self._carries_squares:
            squares = ops.widen(left[:, -1]) * ops.widen(right[:, -1])
            left, right = left[:, :-1], right[:, :-1]
        if self.similarity == "sqeuclidean":
            apart = left - right
            return self._from_units(ops, 0.0 - ops.dots(apart, apart), squares)
        found = self._from_units(ops, ops.dots(left, right), squares)
        return found if self.precision == "single" else self._up_to_one(ops, found)

    def _from_units(self, ops: Backend, products: Array, squares: Array | None) -> Array:
        """Turn the products of codes into scores. `squares` has those of their squared lengths."""
        if self.unit is None:
            return products
        wide = ops.widen(products)
        if squares is None:
            return wide * (self.unit * self.unit)
        # The squared cosine is a ratio of whole numbers, so one rounding keeps equal ones equal,
        # even 1 / sqrt(2) and 3 / sqrt(18).
        return ops.xp.sqrt(ops.divide(wide * wide, squares)) * ops.xp.sign(products)

    def _up_to_one(self, ops: Backend, scores: Array) -> Array:
        """Give duplicates a float64 cosine of just 1, however their lengths were rounded."""
        if self.similarity != "cosine":
            return scores
        return ops.xp.where(scores > 1 - 2.0**-50, 1.0, scores)


def row_chunks(matrix: Array) -> Iterator[tuple[int, Array]]:
    """Yield each chunk's first row number and its rows. Its size bounds the temporaries."""
    size, step = matrix.shape[0], max(1, _CHECKED_AT_ONCE // matrix.shape[1])
    return ((rows.start, matrix[rows, :]) for rows in blocks_of(size, step))


def rows_of(ops: Backend, matrix: Array, rows: NativeArray) -> Array:
    return ops.xp.take(matrix, ops.asarray(rows), axis=0)
