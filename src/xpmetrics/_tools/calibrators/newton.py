"""Newton's method for a convex loss, with static shapes, on every slice of a batch at once."""

import math
from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, blocks_of, map_leaves
from xpmetrics._engine.executor import merge_pairwise
from xpmetrics._intake.samples import Samples

# A far outlier on its right side costs about five passes for each power of ten.
_MOST_PASSES = 250
# A step of this share of a parameter is the last. It leaves an error near its square.
_SMALL_STEP = 1e-7
_VANISHING = 1e-14  # a loss this far below the starting one has no minimum, but tends to 0
_ROUNDING = 1e-13  # a relative rise of the loss that is put down to rounding
_COLLINEAR = 1e-10  # a pivot that has shrunk to this share of itself is taken for 0
_CACHED = 4  # blocks are smaller than a metric's, as a pass keeps more temporaries


class NewtonStep(NamedTuple):
    """What one pass over the rows finds at a point. Points have shape `(*batch, parameters)`."""

    loss: Array
    here: Array  # the point, perhaps in new coordinates
    there: Array  # the next point to try, in the same coordinates


class _SearchState(NamedTuple):
    best: Array  # the point with the least loss so far
    loss: Array  # at that point
    trial: Array  # the point to try next
    converged: Array


def minimise(
    ops: Backend,
    probe: Callable[[Array], NewtonStep],
    start: NewtonStep,
    unit: float,
    skip: Array | bool = False,
) -> tuple[Array, Array]:
    """Return the best point from `start.there` on, and for each slice whether it is a minimum.

    A trial that raises the loss is moved halfway back to the best point. The search ends at a step
    that is small beside `unit` plus the size of each parameter. Slices where `skip` holds stay at
    `start.here`.
    """
    xp = ops.xp
    floor = start.loss * _VANISHING

    def is_open(search: _SearchState) -> Array:
        return ~(search.converged | skip) & (search.loss > floor)

    def advance(search: _SearchState) -> _SearchState:
        found = probe(search.trial)
        moves = is_open(search)
        is_better = moves & (found.loss <= search.loss * (1 + _ROUNDING))
        step = xp.abs(found.there - found.here)
        is_near = xp.all(step <= _SMALL_STEP * (unit + xp.abs(found.here)), axis=-1)
        halfway = xp.where(moves[..., None], search.best / 2 + search.trial / 2, search.trial)
        return _SearchState(
            xp.where(is_better[..., None], found.here, search.best),
            xp.where(is_better, found.loss, search.loss),
            xp.where(is_better[..., None], found.there, halfway),
            search.converged | (is_better & is_near & (found.loss > floor)),
        )

    nowhere = start.loss < -math.inf  # false, in the shape of the batch
    search = _SearchState(start.here, start.loss, start.there, converged=nowhere)
    search = ops.runner.repeat_while(lambda x: xp.any(is_open(x)), advance, search, _MOST_PASSES)
    return xp.where(search.converged[..., None], search.trial, search.best), search.converged


def over_rows(
    samples: Samples, sums_of: Callable[..., Any], *arguments: Any, merge: Any = add
) -> Any:
    """`sums_of(block, *arguments)`, merged over blocks of rows that fit a CPU's cache."""
    runner, depth, size = samples.ops.runner, len(samples.batch), samples.size
    width = math.prod(samples.batch + tuple(samples.pred.shape[depth + 1 :]))
    step = size if runner.row_block is None else max(runner.row_block // _CACHED // width, 64)

    def of_block(block: slice) -> Any:
        return runner.compiled(sums_of, rows_at(samples, block), *arguments)

    return merge_pairwise(partial(map_leaves, merge), runner.map(of_block, blocks_of(size, step)))


def rows_at(samples: Samples, places: slice) -> Samples:
    """The same slice of the rows in every slice of the batch."""
    rows = (*[slice(None)] * len(samples.batch), places, ...)
    return samples.rearranged(samples.batch, lambda x: x[rows])


def solve(ops: Backend, hessian: Array, gradient: Array) -> tuple[Array, Array]:
    """Solve `hessian @ x = gradient`, of shapes `(*batch, n, n)` and `(*batch, n)`.

    Returns x, and a mask of the unknowns whose columns are collinear with earlier ones. Those are
    set to 0. This is Gauss-Jordan elimination, which needs no pivoting as the Hessian of a convex
    loss is positive semidefinite.
    """
    xp, size = ops.xp, gradient.shape[-1]
    is_idle = []
    rows = xp.concat([hessian, gradient[..., None]], axis=-1)
    for at in range(size):
        pivot = rows[..., at : at + 1, at : at + 1]
        is_usable = pivot > _COLLINEAR * hessian[..., at : at + 1, at : at + 1]
        is_idle.append(~is_usable[..., 0, 0])
        own = xp.where(is_usable, rows[..., at : at + 1, :] / pivot, 0.0)
        is_own = (ops.arange(size) == at)[:, None]
        rows = ops.stored(xp.where(is_own, own, rows - rows[..., at : at + 1] * own))
    return rows[..., size], xp.stack(is_idle, axis=-1)
