"""Embeddings, checked and brought into the form whose plain products are their scores."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array, Backend, is_lazy
from xpmetrics._intake import containers, options

Similarity: TypeAlias = Literal["cosine", "dot", "sqeuclidean"]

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
    similarity: Similarity
    is_single: bool  # the products are of float32; else of float64

    @classmethod
    def of(cls, ops: Backend, similarity: Similarity, matrices: dict[str, Array]) -> "Scoring":
        return cls(similarity, all(ops.epsilon(x) > 2.0**-52 for x in matrices.values()))

    @property
    def float_type(self) -> Any:
        return np.float32 if self.is_single else np.float64

    def faults(self, ops: Backend, vectors: Array) -> Array:
        """For each row: 0, or one more than the place of what is wrong with it in `_FAULTS`."""
        xp, wide = ops.xp, ops.working_float(vectors)
        largest = ops.widen(xp.max(xp.abs(wide), axis=-1))
        if self.similarity == "cosine":
            found = 2 * ops.as_int(largest == 0)
        else:
            limit = (float(np.finfo(self.float_type).max) / (16 * vectors.shape[1])) ** 0.5
            found = 3 * ops.as_int(largest > limit)
        return xp.where(xp.all(xp.isfinite(wide), axis=-1), found, 1)

    def check(
        self, ops: Backend, name: str, vectors: Array, keep: Array | None = None, start: int = 0
    ) -> None:
        """`keep` is on the host, and these rows lie from `start` on."""
        size, step = vectors.shape[0], max(1, _CHECKED_AT_ONCE // vectors.shape[1])
        for at in range(0, size, step):
            stop = min(at + step, size)
            faults = ops.runner.compiled(Scoring.faults, self, ops, vectors[at:stop, :])
            if keep is not None:
                faults = faults * ops.as_int(ops.asarray(keep[start + at : start + stop]))
            if ops.xp.any(faults > 0):
                row = int(ops.argmin(ops.as_int(faults == 0)))
                why = _FAULTS[int(faults[row]) - 1]
                raise ValueError(f"{name} {why}: see row {start + at + row}")

    def centre(self, ops: Backend, some: Array) -> Array | None:
        """What distances are measured from, or a common offset would cancel their digits.

        It is the point nearest 0 between the quartiles of some rows, so integers stay integers.
        """
        if self.similarity != "sqeuclidean":
            return None
        rising, quarter = ops.sort(ops.xp.matrix_transpose(ops.widen(some))), some.shape[0] // 4
        return ops.clip(rising[:, quarter], 0.0) + ops.clip(rising[:, -1 - quarter], None, 0.0)

    def factors(self, ops: Backend, vectors: Array, centre: Array | None, is_left: bool) -> Array:
        """The product of a left one and a right one is their score."""
        xp = ops.xp
        if self.similarity == "cosine":
            vectors = ops.widen(vectors)
            vectors = ops.divide(vectors, xp.max(xp.abs(vectors), axis=-1, keepdims=True))
            vectors = ops.divide(vectors, xp.sqrt(ops.sum(vectors * vectors))[:, None])
        elif centre is not None:
            vectors = ops.widen(vectors) - centre
            square = ops.sum(vectors * vectors)[:, None]
            one = xp.ones_like(square)
            vectors = xp.concat(
                [2 * vectors, -square, -one] if is_left else [vectors, one, square], axis=-1
            )
        return xp.astype(vectors, xp.float32 if self.is_single else ops.float)


def rows_of(ops: Backend, matrix: Array, rows: Array) -> Array:
    return ops.xp.take(matrix, ops.asarray(rows), axis=0)
