"""Rows that an exact stream or a Dask graph holds: decoded, and in the caller's own floats."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._intake.logits import Transformed
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import KEPT_CELLS, Reader, Samples

# Smaller chunks are joined as they come, so that bookkeeping stays a small part of the memory.
_LONG_ENOUGH = 1 << 16


class Chunk(NamedTuple):
    """The arrays of some `Samples`, each `(*batch, rows[, columns])`."""

    truth: Array
    pred: Array
    weight: Array | None
    keep: Array | None
    columns: dict[str, Array]


Chunks: TypeAlias = tuple[Chunk, ...]


def chunk_of(samples: Samples, rows: Rows, reader: Reader) -> Chunk:
    """A copy of the samples to hold, as the caller may reuse its buffers.

    Floats that a decoder only widened go back to the type of `rows`, which takes less memory.
    """
    ops = samples.ops

    def own(decoded: Array, given: Array) -> Array:
        both_floats = ops.kind(decoded) == ops.kind(given) == "float"
        return ops.xp.astype(decoded, given.dtype if both_floats else decoded.dtype, copy=True)

    others = map_leaves(ops.copy, (samples.weight, samples.keep, dict(samples.columns)))
    pred = own(samples.pred, samples.pred if isinstance(reader.pred, Transformed) else rows.pred)
    return Chunk._make([own(samples.truth, rows.truth), pred, *others])


def extended(ops: Backend, chunks: Chunks, more: Chunks, depth: int) -> Chunks:
    """The chunks followed by `more`, with short ones joined. `depth` counts the batch axes."""
    if chunks and more and chunks[0].truth.ndim != more[0].truth.ndim:
        raise ValueError(
            "the labels do not fit the earlier ones: only some have a column per class"
        )
    chunks += more
    _require_room(ops, chunks)
    # Like a binary counter, so that each row is copied a bounded number of times.
    while len(chunks) > 1:
        before, last = (chunk.pred.shape[depth] for chunk in chunks[-2:])
        if before > 2 * last or before + last > _LONG_ENOUGH:
            break
        chunks = (*chunks[:-2], joined(ops, chunks[-2:], depth))
    return chunks


def as_samples(ops: Backend, chunks: Chunks, batch: tuple[int, ...]) -> Samples:
    _require_room(ops, chunks)
    return Samples(ops, batch, *joined(ops, chunks, len(batch)))


def _require_room(ops: Backend, chunks: Chunks) -> None:
    if (
        ops.runner.row_limit is not None
        and sum(math.prod(c.pred.shape) for c in chunks) > ops.runner.row_limit
    ):
        raise ValueError(
            f"an exact stream on this backend holds at most {ops.runner.row_limit:,} scores: "
            "for more, use bins= or Dask"
        )


def joined(ops: Backend, chunks: Sequence[Chunk], depth: int) -> Chunk:
    """One chunk of all their rows. If only some have weights or masks, the others get ones."""
    xp = ops.xp
    chunks = [map_leaves(ops.asarray, chunk) for chunk in chunks]

    def mask(chunk: Chunk) -> Array:
        shape = (*[1] * depth, chunk.pred.shape[depth])
        return ops.full(shape, True, xp.bool) if chunk.keep is None else chunk.keep

    def cells(chunk: Chunk) -> Array:
        if KEPT_CELLS in chunk.columns:
            return chunk.columns[KEPT_CELLS]
        return ops.full(tuple(chunk.truth.shape), True, xp.bool)

    def join(parts: list[Array]) -> Array:
        parts = ops.in_one_type(parts)
        lead = np.broadcast_shapes(*{tuple(part.shape[:depth]) for part in parts})
        parts = [xp.broadcast_to(x, (*lead, *x.shape[depth:])) if depth else x for x in parts]
        return xp.concat(parts, axis=depth) if len(parts) > 1 else parts[0]

    weight = keep = None
    if any(chunk.weight is not None for chunk in chunks):
        weight = join([ops.widen(mask(c)) if c.weight is None else c.weight for c in chunks])
    if any(chunk.keep is not None for chunk in chunks):
        keep = join([mask(chunk) for chunk in chunks])
    names = [name for name in chunks[0].columns if name != KEPT_CELLS]
    columns = {name: join([c.columns[name] for c in chunks]) for name in names}
    if any(KEPT_CELLS in chunk.columns for chunk in chunks):
        columns[KEPT_CELLS] = join([cells(chunk) for chunk in chunks])
    truth, pred = join([c.truth for c in chunks]), join([c.pred for c in chunks])
    return Chunk(truth, pred, weight, keep, columns)
