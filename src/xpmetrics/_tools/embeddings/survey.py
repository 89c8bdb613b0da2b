"""A look at the embeddings, which finds the cheapest arithmetic that gets their order right.

Plain products serve most sets. They fail for codes, whose equal scores they round apart; for
duplicates, whose scores vary with their places in a tile; and for crowded rows, whose scores differ
by less than their rounding. The last two show in a sketch: each row's products with a few fixed
directions, which roughly keep the distances between rows. One wait tells whether a set is ordinary,
and only the others are studied further.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend, NativeArray
from xpmetrics._statistics.embeddings import codes
from xpmetrics._statistics.embeddings.vectors import Precision, Scoring, row_chunks, rows_of

_DIRECTIONS = 8
_SAMPLED_ROWS = 16  # of each set, to recognise codes by
_CROWDED_SHARE = 1 / 200  # of the rows; a few near copies are no reason to slow all the others
_FEWEST_TO_REFUSE = 16  # rows; a handful may well be copies of one another
# These are squared distances, over the squared length of a row.
_CLOSE_IN_FLOAT32 = 2.0**-10  # its products keep only about 12 bits of such a distance
_CLOSE_IN_FLOAT64 = 2.0**-32
_EQUAL = 2.0**-90  # but for the rounding of a float64 sketch
_USUAL_SQUARES = 2.0**-50, 2.0**80  # the least and the greatest squared length
# The products of smaller values come near the denormals.
_TINY_IN_FLOAT32, _TINY_IN_FLOAT64 = 2.0**-40, 2.0**-460


class RowSurvey(NamedTuple):
    """Each field has a value for each row."""

    sketch: Array  # of shape (rows, _DIRECTIONS)
    largest: Array  # the largest magnitude
    is_code: Array
    square: Array  # the squared length in units, where the row is a code


def sampled_rows(size: int, keep: NativeArray | None) -> NativeArray:
    """Return the numbers of a few evenly spaced rows that are not masked, on the host."""
    step = -(-(size if keep is None else int(keep.sum())) // _SAMPLED_ROWS)
    return np.arange(0, size, step) if keep is None else np.flatnonzero(keep)[::step]


def unit_of(ops: Backend, plain: Scoring, *samples: Array) -> tuple[Array, Array]:
    """Return the likely unit of the sampled rows, and whether most of them are codes."""
    sample = ops.xp.concat([ops.widen(x) for x in samples])
    unit = codes.likely_unit(ops, sample)
    is_code = plain._replace(unit=unit).in_units(ops, sample)[1]
    are_codes = 2 * ops.count(is_code) > sample.shape[0]
    return ops.xp.where(are_codes, unit, 1.0), are_codes


@lru_cache(maxsize=8)
def _directions(width: int) -> NativeArray:
    """Return the sketch's random directions, which are the same in every call."""
    return np.random.default_rng(width).normal(size=(_DIRECTIONS, width))


def _project(ops: Backend, vectors: Array) -> Array:
    """Return the sketch of float rows. It is made in their own type, and given in float64."""
    directions = ops.xp.astype(ops.asarray(_directions(vectors.shape[1])), vectors.dtype)
    return ops.widen(ops.products(vectors, directions))


def _at_unit_length(ops: Backend, plain: Scoring, sketch: Array) -> Array:
    """Scale each row to a length of 1 or, for distances, all the rows to that on average."""
    square = ops.dots(sketch, sketch)[:, None]
    if plain.similarity == "sqeuclidean":
        square = ops.mean(square[:, 0])
    return sketch / ops.xp.sqrt(ops.xp.where(square > 0, square, 1.0))


def _gaps(ops: Backend, points: Array, order: Array) -> Array:
    """Return the squared distance from each point to the next in this order."""
    points = ops.xp.take(points, order, axis=0)
    apart = points[1:, :] - points[:-1, :]
    return ops.dots(apart, apart)


def _by_cell(ops: Backend, points: Array) -> Array:
    """Return an order in which close points are very likely neighbours.

    It goes by the cells of a grid, whose side is half of the points' spread along one axis, and
    within a cell by the first coordinate.
    """
    xp, size = ops.xp, points.shape[0]
    points = points - xp.sum(points, axis=0) / size
    spread = xp.sqrt(ops.mean(ops.dots(points, points)) / _DIRECTIONS)
    points = points * (2 / ops.clip(spread, 2.0**-12))
    cells = xp.floor(points + 0.3)  # so that the mean, where points may crowd, is on no border
    # Random whole weights hash a cell to an integer, and the fraction orders the points in it.
    weights = ops.asarray(np.round(2.0**18 * _directions(1).T))
    return ops.sort_order(ops.dots(cells, weights) + (points[:, 0] - cells[:, 0]))[1]


def _is_crowded(ops: Backend, is_close: Array, order: Array, queries: int) -> Array:
    """Say whether many neighbours in `order` are close, of all rows or of the first `queries`."""
    has_query = (order[1:] < queries) | (order[:-1] < queries)
    of_all = ops.sum(is_close) > _CROWDED_SHARE * order.shape[0]
    return of_all | (ops.sum(is_close & has_query) > _CROWDED_SHARE * queries)


def _joined(ops: Backend, parts: list[Array], rows: Array | None) -> Array:
    """Join the chunks' values, and keep those of `rows` if it is given."""
    whole = ops.xp.concat(parts)
    return whole if rows is None else ops.xp.take(whole, rows, axis=0)


def _kept_rows(
    ops: Backend, sizes: list[int], keep: NativeArray | None
) -> tuple[Array | None, int]:
    """Return the unmasked rows, or None for all, and how many of them are queries.

    A gallery's rows are numbered after the embeddings', and are never masked.
    """
    if keep is None:
        return None, sizes[0]
    rows = np.flatnonzero(np.concat([keep, np.ones(sum(sizes[1:]), bool)]))
    return ops.asarray(rows), int(keep.sum())


def _chunks(matrices: dict[str, Array]) -> Iterator[Array]:
    return (chunk for matrix in matrices.values() for _, chunk in row_chunks(matrix))


def _glance_at_rows(ops: Backend, vectors: Array) -> tuple[Array, Array]:
    """Return each row's squared length and its sketch."""
    vectors = ops.working_float(vectors)
    return ops.dots(vectors, vectors), _project(ops, vectors)


def _is_in_doubt(
    ops: Backend, plain: Scoring, parts: list[tuple[Array, ...]], rows: Array | None, queries: int
) -> Array:
    """Say whether some rows have odd lengths, or are duplicates or crowded, as a scalar."""
    squares, sketch = (_joined(ops, list(x), rows) for x in zip(*parts, strict=True))
    # A row of usual length has none of the faults that `Scoring.check` looks for. NaN fails here.
    is_short = ~(squares > _USUAL_SQUARES[0])
    is_odd = ops.xp.any(is_short) if plain.similarity == "cosine" else ops.xp.all(is_short)
    is_odd = is_odd | ~ops.xp.all(squares < _USUAL_SQUARES[1])
    points = _at_unit_length(ops, plain, sketch)
    order = _by_cell(ops, points)
    gaps = _gaps(ops, points, order)
    # This limit also covers duplicates, whose float32 sketches differ by their rounding.
    is_odd = is_odd | (ops.count(gaps < _CLOSE_IN_FLOAT64) > 0)
    if plain.precision == "single":
        is_odd = is_odd | _is_crowded(ops, gaps < _CLOSE_IN_FLOAT32, order, queries)
    return is_odd


def glance(
    ops: Backend, plain: Scoring, matrices: dict[str, Array], keep: NativeArray | None
) -> tuple[Array, tuple[Array, Array]]:
    """Return whether the rows may be faulty or unfit for `plain`, and `unit_of`. Nothing waits."""
    run = ops.runner.compiled
    sizes = [x.shape[0] for x in matrices.values()]
    samples = [
        rows_of(ops, matrix, sampled_rows(matrix.shape[0], kept))
        for matrix, kept in zip(matrices.values(), (keep, None), strict=False)
    ]
    unit, are_codes = run(unit_of, ops, plain, *samples)
    parts = [ops.stored(run(_glance_at_rows, ops, chunk)) for chunk in _chunks(matrices)]
    is_odd = run(_is_in_doubt, ops, plain, parts, *_kept_rows(ops, sizes, keep))
    return is_odd | are_codes, (unit, are_codes)


def _survey_rows(ops: Backend, coded: Scoring, vectors: Array) -> RowSurvey:
    vectors = ops.widen(vectors)
    largest = ops.xp.max(ops.xp.abs(vectors), axis=-1)
    if coded.similarity == "sqeuclidean":
        sketch = _project(ops, vectors)
    else:  # only the direction counts, and at this scale its square stays in range
        sketch = _project(ops, vectors / ops.xp.where(largest > 0, largest, 1.0)[:, None])
    if coded.unit is None:
        return RowSurvey(sketch, largest, ops.full(largest.shape, False, ops.xp.bool), largest)
    whole, is_code = coded.in_units(ops, vectors)
    return RowSurvey(sketch, largest, is_code, ops.dots(whole, whole))


def with_unit(ops: Backend, plain: Scoring, found: tuple[Array, Array]) -> Scoring:
    """Return `plain` with the unit from `unit_of`, if most rows are codes. Waits."""
    unit, are_codes = found
    return plain._replace(unit=unit) if are_codes else plain


def survey_rows(ops: Backend, coded: Scoring, matrix: Array) -> list[RowSurvey]:
    """Survey the rows in float64, a chunk at a time."""
    run = ops.runner.compiled
    return [ops.stored(run(_survey_rows, ops, coded, chunk)) for _, chunk in row_chunks(matrix)]


def are_too_alike(ops: Backend, plain: Scoring, sketch: Array, epsilon: float) -> Array:
    """Say whether most rows differ, but by too little for cosines of this `epsilon` to show it.

    Cosines of a wider type than the rows' own show all but the rows' last bits, and so pass.
    """
    is_wider = epsilon < plain.epsilon
    if plain.similarity != "cosine" or is_wider or sketch.shape[0] < _FEWEST_TO_REFUSE:
        return ops.full((), False, ops.xp.bool)
    points, size = _at_unit_length(ops, plain, sketch), sketch.shape[0]
    middle = ops.sort_order(points[:, 0])[1][size // 2 : size // 2 + 1]
    apart = points - ops.xp.take(points, middle, axis=0)
    gaps = ops.dots(apart, apart)
    return 2 * ops.count((gaps > _EQUAL) & (gaps < 128 * epsilon)) > size


def _findings(
    ops: Backend,
    coded: Scoring,
    parts: list[RowSurvey],
    rows: Array | None,
    queries: int,
    score_epsilon: float,
) -> dict[str, Array]:
    """Return the flags that `decide` goes by, as boolean scalars on the device."""
    xp = ops.xp
    found = RowSurvey(*(_joined(ops, list(x), rows) for x in zip(*parts, strict=True)))
    points = _at_unit_length(ops, coded, found.sketch)
    largest = xp.max(found.largest)
    order = _by_cell(ops, points)
    gaps = _gaps(ops, points, order)
    # No partial sum of a product of codes is larger. Distances are measured from another centre.
    bound = xp.max(found.square) * (32 if coded.similarity == "sqeuclidean" else 1)
    has_scale = (largest > 0) & (coded.similarity != "cosine")
    return {
        "duplicates": _gaps(ops, points, ops.sort_order(points[:, 0])[1]) <= _EQUAL,
        "crowded in 32": _is_crowded(
            ops, (gaps > _EQUAL) & (gaps < _CLOSE_IN_FLOAT32), order, queries
        ),
        "crowded in 64": _is_crowded(
            ops, (gaps > _EQUAL) & (gaps < _CLOSE_IN_FLOAT64), order, queries
        ),
        "too alike": are_too_alike(ops, coded, found.sketch, score_epsilon),
        "tiny in 32": has_scale & (largest < _TINY_IN_FLOAT32),
        "tiny in 64": has_scale & (largest < _TINY_IN_FLOAT64),
        "exact in 32": xp.all(found.is_code) & (bound <= 2.0**24),
        "exact in 64": xp.all(found.is_code) & (bound <= 2.0**53),
        "integers": ops.full((), False, xp.bool) if coded.unit is None else coded.unit == 1,
    }


def decide(
    ops: Backend,
    coded: Scoring,
    sizes: list[int],
    surveys: list[list[RowSurvey]],
    keep: NativeArray | None,
    score_epsilon: float = 2.0**-52,
) -> Scoring:
    """Return the scoring that the surveys call for. `score_epsilon` is that of the scores' type."""
    parts = [part for survey in surveys for part in survey]
    kept = _kept_rows(ops, sizes, keep)
    flags = ops.runner.compiled(_findings, ops, coded, parts, *kept, score_epsilon)
    found = dict(zip(flags, ops.read_flags(list(flags.values())), strict=True))
    if found["tiny in 64"]:
        raise ValueError(
            "the embeddings are so small that their scores would vanish; scale them up"
        )
    if found["too alike"]:
        way_out = "enable JAX's x64" if score_epsilon > 2.0**-52 else "subtract their mean"
        raise ValueError(
            "most of the embeddings point in so nearly one direction that their cosines would be "
            f'rounded together: {way_out}, or use similarity="sqeuclidean"'
        )
    may_be_single = coded.precision == "single" and not found["tiny in 32"]
    precision: Precision
    if found["exact in 64"]:
        precision = "single" if may_be_single and found["exact in 32"] else "double"
    elif may_be_single and coded.unit is None and not found["crowded in 32"]:
        precision = "rounded" if found["duplicates"] else "single"
    else:
        precision = "split" if found["duplicates"] or found["crowded in 64"] else "double"
    is_as_given = found["integers"] and coded.similarity != "cosine"
    return coded._replace(precision=precision, unit=None if is_as_given else coded.unit)


def checked_scoring(
    ops: Backend,
    plain: Scoring,
    matrices: dict[str, Array],
    keep: NativeArray | None,
    score_epsilon: float = 2.0**-52,
) -> Scoring:
    """Refuse faulty rows, and return the scoring for the rest. `keep` masks the embeddings."""
    is_in_doubt, unit = glance(ops, plain, matrices, keep)
    if not is_in_doubt:
        return plain
    for (name, matrix), kept in zip(matrices.items(), (keep, None), strict=False):
        plain.check(ops, name, matrix, kept)
    coded = with_unit(ops, plain, unit)
    sizes = [x.shape[0] for x in matrices.values()]
    surveys = [survey_rows(ops, coded, matrix) for matrix in matrices.values()]
    return decide(ops, coded, sizes, surveys, keep, score_epsilon)
