"""The rows that an exact stream holds, as named arrays."""

from collections.abc import Mapping
from typing import Any

from xpmetrics._backend import Array
from xpmetrics._engine.retained import Chunk
from xpmetrics._tools.streams.state import Held

_PARTS = ("truth", "pred", "weight", "where")  # of a `Chunk`, before its columns


def by_name(metric: str, chunk: Chunk) -> dict[str, Array]:
    """The arrays of a chunk that lies under the name `metric`."""
    *parts, columns = chunk
    arrays = {f"{metric}-rows_{part}": x for part, x in zip(_PARTS, parts, strict=True)}
    arrays |= {f"{metric}-column_{column}": x for column, x in columns.items()}
    return {name: x for name, x in arrays.items() if x is not None}


def chunk_in(metric: str, arrays: Mapping[str, Array]) -> Chunk | None:
    """The inverse of `by_name`, or None if there are no such rows."""
    if f"{metric}-rows_truth" not in arrays:
        return None
    parts, prefix = [arrays.get(f"{metric}-rows_{part}") for part in _PARTS], f"{metric}-column_"
    columns = {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}
    return Chunk._make([*parts, columns])


def as_leaves(held: Held) -> dict[str, list[Any]]:
    """Under each name, that array of every chunk. To join them would copy all the rows."""
    leaves: dict[str, list[Any]] = {}
    for metric, chunks in held.items():
        for place, chunk in enumerate(chunks):
            for name, x in by_name(metric, chunk).items():
                leaves.setdefault(name, [None] * len(chunks))[place] = x
    return leaves


def from_leaves(leaves: Mapping[str, Any]) -> Held:
    """The inverse of `as_leaves`."""
    held: Held = {}
    for metric in (
        name.removesuffix("-rows_truth") for name in leaves if name.endswith("-rows_truth")
    ):
        own = {name: x for name, x in leaves.items() if name.rpartition("-")[0] == metric}
        chunks = []
        for arrays in zip(*own.values(), strict=True):
            present = {name: x for name, x in zip(own, arrays, strict=True) if x is not None}
            chunks.append(chunk_in(metric, present) or Chunk._make([None] * len(_PARTS) + [{}]))
        held[metric] = tuple(chunks)
    return held


def is_held(name: str) -> bool:
    return name.rpartition("-")[2].startswith(("rows_", "column_"))
