"""Picking, on the device, the few thousand points of a curve that a picture can show."""

from collections.abc import Callable

import numpy as np

from xpmetrics._backend import Array, Backend, Kept, backend_for
from xpmetrics.plot._axes import Floats

_SHORT_CURVE = 4096
_CELLS = 1000
# Even steps for linear axes, and steps of 4% towards either end for log and probit axes.
_TAIL = np.geomspace(1e-10, 0.03, 500)
_LEVELS = np.unique(np.concatenate([np.linspace(0, 1, _CELLS + 1), _TAIL, 1 - _TAIL]))


def thin_rising(x: Array, y: Array) -> tuple[Floats, Floats]:
    """Of a curve that rises in both rates, the points on either side of each grid line."""
    return _thinned(x, y, _beside_grid_lines)


def thin_envelope(x: Array, y: Array) -> tuple[Floats, Floats]:
    """Of a curve with `x` falling from 1 to 0, each cell's ends, highest and lowest points."""
    return _thinned(x, y, _extremes_of_cells)


def _thinned(x: Array, y: Array, choose: Callable[..., Array]) -> tuple[Floats, Floats]:
    def work(ops: Backend, x: Array, y: Array) -> Kept:
        x, y = ops.asarray(x), ops.asarray(y)
        if x.shape[0] <= _SHORT_CURVE:
            return Kept((to_host(ops, x), to_host(ops, y)))
        return Kept(_points(ops, x, y, choose(ops, x, y)))

    points: tuple[Floats, Floats] = backend_for(x).runner.run(work, [x, y]).tree
    return points


def _beside_grid_lines(ops: Backend, x: Array, y: Array) -> Array:
    xp = ops.xp
    levels = xp.astype(ops.asarray(_LEVELS), x.dtype)
    # The left side finds where a run along a level starts; only 0 has runs that also end.
    crossings = [xp.searchsorted(rates, levels) for rates in (x, y)]
    crossings += [xp.searchsorted(rates, levels[:1], side="right") for rates in (x, y)]
    after = xp.concat([ops.as_int(part) for part in crossings])
    return xp.concat([after - 1, after])


def _extremes_of_cells(ops: Backend, x: Array, y: Array) -> Array:
    xp = ops.xp
    cells = ops.as_int((1 - ops.clip(xp.where(xp.isnan(x), 0.0, x), 0, 1)) * _CELLS)
    starts = ops.as_int(xp.searchsorted(cells, ops.arange(_CELLS + 1)))
    chosen = [starts - 1, starts]
    for heights in (ops.widen(y), -ops.widen(y)):
        is_top = heights == ops.take(ops.scatter_max(cells, heights, _CELLS + 1), cells)
        places = xp.where(is_top, ops.widen(ops.arange(x.shape[0])), 0.0)
        chosen.append(ops.as_int(ops.clip(ops.scatter_max(cells, places, _CELLS + 1), 0)))
    return xp.concat(chosen)


def _points(ops: Backend, x: Array, y: Array, index: Array) -> tuple[Floats, Floats]:
    last = x.shape[0] - 1
    index = ops.distinct(ops.append(ops.prepend(0, ops.clip(index, 0, last)), last))
    return to_host(ops, ops.take(x, index)), to_host(ops, ops.take(y, index))


def to_host(ops: Backend, values: Array) -> Floats:
    return np.asarray(ops.to_host(values), dtype=np.float64)
