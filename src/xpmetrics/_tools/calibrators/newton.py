"""Newton's method for a convex loss, with static shapes, on every slice of a batch at once."""

import math
from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._engine.executor import merge_pairwise
from xpmetrics._intake.samples import Samples

# A far outlier on its right side costs about five passes for each power of ten.
_MOST_PASSES = 250
_SMALL_STEP = 1e-7  # of a parameter. It is still taken, and leaves an error near its square.
_VANISHING = 1e-14  # of the loss at the start
_ROUNDING = 1e-13
_COLLINEAR = 1e-10
_CACHED = 4  # blocks are smaller than a metric's, as a pass keeps more temporaries


class Probe(NamedTuple):
    """What a pass finds at a point, whose parameters lie along the last axis."""

    loss: Array
    here: Array  # the point, perhaps in new coordinates
    there: Array  # the least of the loss's quadratic, in the same


class _Search(NamedTuple):
    best: Array
    loss: Array
    trial: Array
    converged: Array


def minimise(
    ops: Backend, probe: Callable[[Array], Probe], start: Probe, unit: float, skip: Any = False
) -> tuple[Array, Array]:
    """The best point from `start.there` on, and whether it is a minimum.

    A trial that raises the loss is moved halfway back. A step is small beside its parameter plus
    `unit`. The slices in `skip` are left as they are.
    """
    xp, floor = ops.xp, start.loss * _VANISHING

    def is_open(search: _Search) -> Array:
        return ~(search.converged | skip) & (search.loss > floor)

    def advance(search: _Search) -> _Search:
        found, moves = probe(search.trial), is_open(search)
        is_better = moves & (found.loss <= search.loss * (1 + _ROUNDING))
        step = xp.abs(found.there - found.here)
        is_near = xp.all(step <= _SMALL_STEP * (unit + xp.abs(found.here)), axis=-1)
        halfway = xp.where(moves[..., None], search.best / 2 + search.trial / 2, search.trial)
        return _Search(
            xp.where(is_better[..., None], found.here, search.best),
            xp.where(is_better, found.loss, search.loss),
            xp.where(is_better[..., None], found.there, halfway),
            search.converged | (is_better & is_near & (found.loss > floor)),
        )

    search = _Search(start.here, start.loss, start.there, start.loss < -math.inf)
    search = ops.runner.repeat_while(lambda x: xp.any(is_open(x)), advance, search, _MOST_PASSES)
    return xp.where(search.converged[..., None], search.trial, search.best), search.converged


def over_rows(
    samples: Samples, sums_of: Callable[..., Any], *arguments: Any, merge: Any = add
) -> Any:
    """`sums_of(block, *arguments)`, merged over blocks of rows that fit a CPU's cache."""
    runner, depth, size = samples.ops.runner, len(samples.batch), samples.size
    width = math.prod(samples.batch + tuple(samples.pred.shape[depth + 1 :]))
    step = size if runner.row_block is None else max(runner.row_block // _CACHED // width, 64)

    def of_block(start: int) -> Any:
        return runner.compiled(sums_of, rows_at(samples, start, start + step), *arguments)

    return merge_pairwise(partial(map_leaves, merge), runner.map(of_block, range(0, size, step)))


def rows_at(samples: Samples, start: int, stop: int, step: int = 1) -> Samples:
    rows = (*[slice(None)] * len(samples.batch), slice(start, min(stop, samples.size), step), ...)
    return samples.rearranged(samples.batch, lambda x: x[rows])


def solve(ops: Backend, hessian: Array, gradient: Array) -> tuple[Array, Array]:
    """The unknowns, and which of them the earlier ones already account for. Those get 0."""
    xp, size, is_idle = ops.xp, gradient.shape[-1], []
    rows = xp.concat([hessian, gradient[..., None]], axis=-1)
    for at in range(size):
        pivot = rows[..., at : at + 1, at : at + 1]
        counts = pivot > _COLLINEAR * hessian[..., at : at + 1, at : at + 1]
        is_idle.append(~counts[..., 0, 0])
        own = xp.where(counts, rows[..., at : at + 1, :] / pivot, 0.0)
        is_own = (ops.arange(size) == at)[:, None]
        rows = ops.stored(xp.where(is_own, own, rows - rows[..., at : at + 1] * own))
    return rows[..., size], xp.stack(is_idle, axis=-1)
