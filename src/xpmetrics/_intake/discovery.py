"""Finding out which labels the rows hold. On a device this is one of a metric's two waits."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from xpmetrics._backend import Array
from xpmetrics._intake.rows import Rows

_FAR = 1 << 62
_MOST = (1 << 63) - 1
_LONG_BLOCK = 1 << 19


def span(rows: Rows, *sources: str) -> tuple[int, int]:
    """The least and greatest whole label in the named arrays, outside masked rows."""
    key = ("span", sources)
    if key not in rows.found:
        ops = rows.ops
        if sources == ("truth",) and (plain := _plain_span(rows)):
            low, high = plain
        else:
            parts = ops.map(lambda block: _ends(block, sources), rows.blocks(_LONG_BLOCK))
            low, high = ops.read_pair(*reduce(lambda a, b: _widest(rows, a, b), parts))
        rows.found[key] = (low, high) if low <= high else (0, 0)
    found: tuple[int, int] = rows.found[key]
    return found


def distinct(rows: Rows, *sources: str) -> list[int]:
    """The sorted whole labels in the named arrays, outside masked rows."""
    key = ("distinct", sources)
    if key not in rows.found:
        xp, ops = rows.ops.xp, rows.ops
        low, high = span(rows, *sources)

        def present(block: Rows) -> Iterator[Array]:
            for labels, valid in _labels(block, sources):
                labels = ops.as_int(labels) if valid is None else xp.where(valid, labels, low)
                labels = xp.reshape(labels, (-1,))
                if high - low < _LONG_BLOCK:
                    seen = ops.scatter_add(labels - low, None, high - low + 1) > 0
                    yield np.flatnonzero(ops.to_host(seen)) + low
                else:
                    yield ops.to_host(ops.distinct(labels))

        labels: set[int] = set()
        for part in ops.map(lambda block: list(present(block)), rows.blocks(_LONG_BLOCK)):
            labels.update(*(some.tolist() for some in part))
        rows.found[key] = sorted(labels)
    found: list[int] = rows.found[key]
    return found


def _labels(rows: Rows, sources: tuple[str, ...]) -> Iterator[tuple[Array, Array | None]]:
    """Each source as integers, with a mask of those that count. Bad ones are the reader's job."""
    xp, ops = rows.ops.xp, rows.ops
    for source in sources:
        labels, valid = getattr(rows, source), rows.keep
        if ops.kind(labels) == "float":
            labels = ops.widen(labels)
            whole = (labels == xp.floor(labels)) & (xp.abs(labels) < float(_FAR))
            labels, valid = xp.where(whole, labels, 0.0), whole if valid is None else whole & valid
        narrow = valid is None and ops.kind(labels) == "integer"
        yield labels if narrow else ops.as_int(labels), valid


def _plain_span(rows: Rows) -> tuple[int, int] | None:
    """The span of unmasked true labels on the host, in two passes even if they are floats."""
    if not rows.ops.on_host or rows.keep is not None:
        return None
    if rows.size <= _LONG_BLOCK:
        low, high = rows.truth.min().item(), rows.truth.max().item()
    else:
        blocks = rows.blocks(_LONG_BLOCK)
        ends = np.array(list(rows.ops.map(lambda b: (b.truth.min(), b.truth.max()), blocks)))
        low, high = ends.min().item(), ends.max().item()
    return (int(low), int(high)) if low > -_FAR and high < _FAR else None


def _ends(rows: Rows, sources: tuple[str, ...]) -> tuple[Array, Array]:
    xp, ops, found = rows.ops.xp, rows.ops, []
    for labels, valid in _labels(rows, sources):
        if valid is None:
            found.append((ops.as_int(xp.min(labels)), ops.as_int(xp.max(labels))))
        else:
            found.append(
                (xp.min(xp.where(valid, labels, _MOST)), xp.max(xp.where(valid, labels, ~_MOST)))
            )
    return reduce(lambda a, b: _widest(rows, a, b), found)


def _widest(rows: Rows, a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return rows.ops.xp.minimum(a[0], b[0]), rows.ops.xp.maximum(a[1], b[1])
