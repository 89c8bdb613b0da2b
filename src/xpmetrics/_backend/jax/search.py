"""Placing scores among the edges of a grid, in the form that XLA is fast at on each platform."""

import jax.numpy as jnp
from jax import lax

from xpmetrics._backend.portable import Backend, EdgeGrid
from xpmetrics._backend.standard import NativeArray

_BRANCHES = 32  # so two levels serve the fixed grid of 4,096 bins


def edges_up_to(ops: Backend, grid: EdgeGrid, scores: NativeArray) -> NativeArray:
    """See `Backend.edges_up_to`."""
    if grid.step is not None:
        return ops.as_int(_by_division(ops, grid, scores))
    found = lax.platform_dependent(grid.edges, scores, cpu=_by_bisection, default=_by_wide_tree)
    return ops.as_int(found)


def _by_division(ops: Backend, grid: EdgeGrid, scores: NativeArray) -> NativeArray:
    """Count the edges of an even grid that are at most each score, with no search."""
    last = grid.edges.shape[0] - 1
    step: NativeArray = grid.step
    first: NativeArray = grid.first
    in_steps: NativeArray = ops.divide(scores, step)
    place = jnp.floor(in_steps) - first
    place = jnp.where(place < last, jnp.maximum(place, 0), last)
    # Dividing by a power of two is exact unless it underflows. That, or a score below the grid,
    # can put the edge at this place above the score.
    is_above = (first + place) * step > scores
    return place.astype(jnp.int32) + (~is_above).astype(jnp.int32)


def _by_bisection(edges: NativeArray, scores: NativeArray) -> NativeArray:
    return jnp.searchsorted(edges, scores, side="right").astype(jnp.int32)


def _by_wide_tree(edges: NativeArray, scores: NativeArray) -> NativeArray:
    """A search that compares a score with many edges at each of a few levels.

    On a GPU, a bisection is a pass over all the scores for every step or two, even if its loop is
    unrolled: XLA does not fuse a long chain of dependent lookups.
    """
    levels = [edges]
    while levels[-1].shape[0] > _BRANCHES:
        levels.append(levels[-1][::_BRANCHES])
    # On each level, this is the last edge that the score reaches, or else the first.
    place = jnp.sum(levels.pop()[1:] <= scores[..., None], axis=-1, dtype=jnp.uint8)
    place = place.astype(jnp.int32)
    for level in reversed(levels):
        place = _BRANCHES * place + _branch_taken(level, place, scores)
    return place + (edges[0] <= scores).astype(jnp.int32)


def _branch_taken(level: NativeArray, node: NativeArray, scores: NativeArray) -> NativeArray:
    """How many edges after the first each score reaches, in its `node` of 32 edges of `level`."""
    nodes = -(-level.shape[0] // _BRANCHES)
    padded = jnp.pad(level, (0, nodes * _BRANCHES - level.shape[0]), constant_values=jnp.nan)
    # The threads of a warp read one branch of different nodes at a time, so those lie together.
    by_branch = padded.reshape(nodes, _BRANCHES).T.ravel()
    places = node[..., None] + nodes * jnp.arange(1, _BRANCHES, dtype=jnp.int32)
    is_reached = jnp.take(by_branch, places, mode="clip") <= scores[..., None]
    return jnp.sum(is_reached, axis=-1, dtype=jnp.uint8).astype(jnp.int32)
