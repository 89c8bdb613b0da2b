"""The rows that an exact stream holds: decoded, in the caller's own floats, sorted at the end."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Samples

# Smaller chunks are joined as they come, so that bookkeeping stays a small part of the memory.
_LONG_ENOUGH = 1 << 16


class Chunk(NamedTuple):
    truth: Array
    pred: Array
    weight: Array | None
    keep: Array | None


Chunks: TypeAlias = tuple[Chunk, ...]


def chunk_of(samples: Samples, rows: Rows) -> Chunk:
    """A copy, as the caller may reuse its buffers."""
    ops = samples.ops

    def own(decoded: Array, given: Array) -> Array:
        both_floats = ops.kind(decoded) == ops.kind(given) == "float"
        return ops.xp.astype(decoded, given.dtype if both_floats else decoded.dtype, copy=True)

    others = (x if x is None else ops.copy(x) for x in (samples.weight, samples.keep))
    return Chunk._make([own(samples.truth, rows.truth), own(samples.pred, rows.pred), *others])


def extended(ops: Backend, chunks: Chunks, more: Chunks, depth: int) -> Chunks:
    if chunks and more and chunks[0].truth.ndim != more[0].truth.ndim:
        raise ValueError(
            "the labels do not fit the earlier ones: only some have a column per class"
        )
    chunks += more
    # Like a binary counter, so that each row is copied a bounded number of times.
    while len(chunks) > 1:
        before, last = (chunk.pred.shape[depth] for chunk in chunks[-2:])
        if before > 2 * last or before + last > _LONG_ENOUGH:
            break
        chunks = (*chunks[:-2], _joined(ops, chunks[-2:], depth))
    return chunks


def as_samples(ops: Backend, chunks: Chunks, batch: tuple[int, ...]) -> Samples:
    truth, pred, weight, keep = _joined(ops, chunks, len(batch))
    if ops.kind(truth) == "float":  # values to compute with, not just to rank
        truth, pred = ops.widen(truth), ops.widen(pred)
    return Samples(ops, batch, truth, pred, weight, keep)


def _joined(ops: Backend, chunks: Sequence[Chunk], depth: int) -> Chunk:
    xp = ops.xp
    chunks = [Chunk._make(x if x is None else ops.asarray(x) for x in chunk) for chunk in chunks]

    def mask(chunk: Chunk) -> Array:
        shape = (*[1] * depth, chunk.pred.shape[depth])
        return ops.full(shape, True, xp.bool) if chunk.keep is None else chunk.keep

    def join(parts: list[Array]) -> Array:
        if any(part.dtype != parts[0].dtype for part in parts):
            whole = all(ops.kind(x) != "float" and x.dtype != xp.uint64 for x in parts)
            parts = [ops.as_int(part) if whole else ops.widen(part) for part in parts]
        lead = np.broadcast_shapes(*{tuple(part.shape[:depth]) for part in parts})
        parts = [xp.broadcast_to(x, (*lead, *x.shape[depth:])) if depth else x for x in parts]
        return xp.concat(parts, axis=depth) if len(parts) > 1 else parts[0]

    weight = keep = None
    if any(chunk.weight is not None for chunk in chunks):
        weight = join([ops.widen(mask(c)) if c.weight is None else c.weight for c in chunks])
    if any(chunk.keep is not None for chunk in chunks):
        keep = join([mask(chunk) for chunk in chunks])
    return Chunk(join([c.truth for c in chunks]), join([c.pred for c in chunks]), weight, keep)
