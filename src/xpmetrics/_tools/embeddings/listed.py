"""The scores of listed pairs."""

import math
from typing import Any

from xpmetrics._backend import Array, Backend, backend_for, detached
from xpmetrics._engine.call import refuse_lazy
from xpmetrics._intake import containers
from xpmetrics._tools.embeddings.vectors import Scoring, Similarity, as_matrices, check_similarity
from xpmetrics._types import ArrayLike, ResultArray


def pair_scores(
    embeddings: ArrayLike,
    left: ArrayLike,
    right: ArrayLike,
    *,
    gallery: ArrayLike | None = None,
    similarity: Similarity = "cosine",
) -> ResultArray:
    """The score of each trial in a list. The vectors are gathered for a few trials at a time.

    Parameters
    ----------
    embeddings
        Of shape ``(rows, width)``.
    left, right
        The two row numbers of each trial.
    gallery
        If it is given, `right` numbers its rows.
    similarity
        As in `evaluate_pairs`, whose scores these are but for rounding.

    Returns
    -------
    array
        A score for each trial. Under a JAX trace, one with a bad row or vector is NaN.

    Examples
    --------
    >>> xm.pair_scores([[1, 0], [3, 4], [0, 2]], [0, 1], [1, 2])
    array([0.6, 0.8])
    """
    check_similarity(similarity)
    arrays = [detached(x) for x in (embeddings, gallery, left, right)]
    refuse_lazy("pair_scores", *arrays)
    containers.refuse_shuffled_indexes({"left": left, "right": right})

    def work(ops: Backend, embeddings: Any, gallery: Any, left: Any, right: Any) -> Array:
        matrices = as_matrices(ops, embeddings, gallery)
        scoring, names = Scoring.of(ops, similarity, matrices), list(matrices)
        lefts = _row_numbers(ops, "left", left, names[0], matrices)
        rights = _row_numbers(ops, "right", right, names[-1], matrices)
        if lefts.shape != rights.shape:
            raise ValueError(
                f"left and right must have the same length, but have {lefts.shape[0]} and "
                f"{rights.shape[0]}"
            )
        vectors = [_prepared(ops, scoring, name, matrix) for name, matrix in matrices.items()]
        size, step = lefts.shape[0], _rows_at_once(ops, vectors[0])

        def of_block(start: int) -> Array:
            some = (x[start : min(start + step, size)] for x in (lefts, rights))
            return ops.runner.compiled(_scores, ops, similarity, vectors[0], vectors[-1], *some)

        return ops.join(ops.runner.map(of_block, range(0, size, step)), size)

    result: ResultArray = backend_for(*arrays).runner.run(work, *arrays)
    return result


def _rows_at_once(ops: Backend, matrix: Array) -> int:
    return max(1, (ops.runner.row_block or ops.runner.tile_side**2) // int(matrix.shape[1]))


def _row_numbers(ops: Backend, name: str, given: Any, of: str, matrices: dict[str, Array]) -> Array:
    rows, size = containers.to_numbers(ops, name, given), matrices[of].shape[0]
    if rows.ndim != 1 or not rows.shape[0]:
        raise ValueError(f"{name} must list some row numbers, but has shape {tuple(rows.shape)}")
    if ops.kind(rows) != "integer":
        raise TypeError(f"{name} must hold row numbers as integers, not {rows.dtype}")
    low, high = (ops.runner.read(ops.widen(end(rows)), 0) for end in (ops.xp.min, ops.xp.max))
    if low < 0 or high >= size:
        wide = ops.widen(rows)
        place = int(ops.argmin(ops.as_int((wide >= 0) & (wide < size))))
        raise ValueError(
            f"{name} must hold row numbers of {of}, from 0 to {size - 1}: found "
            f"{int(rows[place])} at position {place}"
        )
    return rows


def _prepared(ops: Backend, scoring: Scoring, name: str, matrix: Array) -> Array:
    if ops.runner.can_read:
        scoring.check(ops, name, matrix)
    else:
        is_good = scoring.faults(ops, matrix)[:, None] == 0
        matrix = ops.xp.where(is_good, ops.working_float(matrix), math.nan)
    size, step = matrix.shape[0], _rows_at_once(ops, matrix)
    blocks = (matrix[at : min(at + step, size), :] for at in range(0, size, step))
    run = ops.runner.compiled
    return ops.stored(
        ops.join((run(Scoring.factors, scoring, ops, x, None, True) for x in blocks), size)
    )


def _scores(
    ops: Backend, similarity: Similarity, own: Array, other: Array, left: Array, right: Array
) -> Array:
    xp, vectors, is_known = ops.xp, [], True
    for matrix, rows in ((own, ops.as_int(left)), (other, ops.as_int(right))):
        within = ops.clip(rows, 0, matrix.shape[0] - 1)
        vectors.append(xp.take(matrix, within, axis=0))
        is_known = (within == rows) & is_known
    if similarity == "sqeuclidean":
        apart = vectors[0] - vectors[1]
        return xp.where(is_known, 0.0 - ops.dots(apart, apart), math.nan)
    return xp.where(is_known, ops.dots(*vectors), math.nan)
