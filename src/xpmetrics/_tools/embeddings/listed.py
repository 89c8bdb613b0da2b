"""The scores of listed pairs."""

import math
from typing import Any

import numpy as np

from xpmetrics._backend import Array, Backend, backend_for, blocks_of, detached
from xpmetrics._engine.call import refuse_lazy
from xpmetrics._intake import containers
from xpmetrics._intake.alignment import refuse_misaligned
from xpmetrics._statistics.embeddings.vectors import (
    Scoring,
    Similarity,
    as_matrices,
    check_similarity,
)
from xpmetrics._tools.embeddings import survey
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
        A score for each trial. Under a JAX trace, one with a bad row or vector is NaN. Cosines
        too close together for the result's type are refused, or under a trace are all NaN.

    Examples
    --------
    >>> xm.pair_scores([[1, 0], [3, 4], [0, 2]], [0, 1], [1, 2])
    array([0.6, 0.8])
    """
    check_similarity(similarity)
    arrays = [detached(x) for x in (embeddings, gallery, left, right)]
    refuse_lazy("pair_scores", *arrays)
    refuse_misaligned({"left": left, "right": right})

    def work(ops: Backend, embeddings: Any, gallery: Any, left: Any, right: Any) -> Array:
        matrices = as_matrices(ops, embeddings, gallery)
        plain, names = Scoring.plain(ops, similarity, matrices), list(matrices)
        lefts = _row_numbers(ops, "left", left, names[0], matrices)
        rights = _row_numbers(ops, "right", right, names[-1], matrices)
        if lefts.shape != rights.shape:
            raise ValueError(
                f"left and right must have the same length, but have {lefts.shape[0]} and "
                f"{rights.shape[0]}"
            )
        epsilon = float(np.finfo(ops.result_float).eps)
        if not ops.runner.can_read:
            return _traced(ops, plain, matrices, (lefts, rights), epsilon)
        scoring = survey.checked_scoring(ops, plain, matrices, None, epsilon)
        if scoring.precision != "single":  # row by row, every sum has the same order already
            scoring = scoring._replace(precision="double")
        return _all_scores(ops, scoring, list(matrices.values()), (lefts, rights))

    result: ResultArray = backend_for(*arrays).runner.run(work, arrays)
    return result


def _rows_at_once(ops: Backend, matrix: Array) -> int:
    return max(1, (ops.runner.row_block or ops.runner.tile_side**2) // int(matrix.shape[1]))


def _row_numbers(ops: Backend, name: str, given: Any, of: str, matrices: dict[str, Array]) -> Array:
    """The argument `name` as 1-D row numbers of the matrix `of`. A trace skips their range."""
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


def _traced(
    ops: Backend,
    plain: Scoring,
    matrices: dict[str, Array],
    trials: tuple[Array, Array],
    epsilon: float,
) -> Array:
    """Score the trials plainly, and again in float64 if the survey doubts that.

    A trace cannot branch on a value, so the second scoring is a loop that runs once or not at all.
    Faulty rows cannot raise there, and are made NaN.
    """
    xp = ops.xp
    is_in_doubt, (unit, _) = survey.glance(ops, plain, matrices, None)
    careful = plain._replace(precision="double", unit=unit)  # it suits rows that are no codes too
    spoilt = [
        xp.where(plain.faults(ops, matrix)[:, None] == 0, ops.working_float(matrix), math.nan)
        for matrix in matrices.values()
    ]

    def again(state: tuple[Array, Array]) -> tuple[Array, Array]:
        # XLA moves out of a loop, and so always runs, whatever does not depend on its state.
        given = [xp.where(state[0], matrix, math.nan) for matrix in spoilt]
        parts = [part for matrix in given for part in survey.survey_rows(ops, plain, matrix)]
        sketch = xp.concat([part.sketch for part in parts])
        is_refused = survey.are_too_alike(ops, plain, sketch, epsilon)
        return ~state[0], xp.where(is_refused, math.nan, _all_scores(ops, careful, given, trials))

    start = is_in_doubt, _all_scores(ops, plain, spoilt, trials)
    scores: Array = ops.runner.repeat_while(lambda state: state[0], again, start, most=1)[1]
    return scores


def _all_scores(
    ops: Backend, scoring: Scoring, matrices: list[Array], trials: tuple[Array, Array]
) -> Array:
    """The score of each trial. The left rows are of the first matrix, the right of the last."""
    vectors = [_prepared(ops, scoring, matrix) for matrix in matrices]
    size, step = trials[0].shape[0], _rows_at_once(ops, vectors[0])

    def of_block(block: slice) -> Array:
        some = (x[block] for x in trials)
        return ops.runner.compiled(_scores, ops, scoring, vectors[0], vectors[-1], *some)

    return ops.join(ops.runner.map(of_block, blocks_of(size, step)), size)


def _prepared(ops: Backend, scoring: Scoring, matrix: Array) -> Array:
    """`Scoring.factors` of every row, made in blocks to bound the temporaries."""
    size, step = matrix.shape[0], _rows_at_once(ops, matrix)
    blocks = (matrix[rows, :] for rows in blocks_of(size, step))
    run = ops.runner.compiled
    parts = (run(Scoring.factors, scoring, ops, x, None, True) for x in blocks)
    factors: Array = ops.stored(ops.join(parts, size))
    return factors


def _scores(
    ops: Backend, scoring: Scoring, own: Array, other: Array, left: Array, right: Array
) -> Array:
    """The scores of `own[left]` with `other[right]`, or NaN where a row is out of range."""
    xp = ops.xp
    vectors = []
    is_known: Array | bool = True
    for matrix, rows in ((own, ops.as_int(left)), (other, ops.as_int(right))):
        within = ops.clip(rows, 0, matrix.shape[0] - 1)
        vectors.append(xp.take(matrix, within, axis=0))
        is_known = (within == rows) & is_known
    return xp.where(is_known, scoring.row_by_row(ops, *vectors), math.nan)
