"""Finding out which labels the rows hold. On a device this is one of a metric's two waits."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from xpmetrics._backend import Array
from xpmetrics._intake.rows import Rows

_FAR = 1 << 62
_LONG_BLOCK = 1 << 19


def span(rows: Rows, *sources: str) -> tuple[int, int]:
    """The least and greatest whole label in the named arrays, outside masked rows."""
    key = ("span", sources)
    if key not in rows.labels.found:
        ops = rows.ops
        is_plain = sources == ("truth",) and rows.keep is None
        if is_plain and (plain := ops.runner.if_free(lambda: _plain_span(rows))):
            low, high = plain
        else:
            low, high = ops.read_pair(*_unread_span(rows, sources))
        rows.labels.found[key] = (low, high) if low <= high else (0, 0)
    found: tuple[int, int] = rows.labels.found[key]
    return found


def are_column_numbers(rows: Rows, count: int) -> bool:
    """Whether the true labels outside masked rows all lie in `0..count-1`.

    A device sends just that answer. The span itself differs from batch to batch where there are
    many classes, and a call is replayed only if it reads what an earlier one did.
    """
    key = ("columns", count)
    if key not in rows.labels.found:
        at_no_cost = rows.ops.runner.if_free(lambda: span(rows, "truth"))
        low, high = at_no_cost or _unread_span(rows, ("truth",))
        rows.labels.found[key] = bool((low >= 0) & (high < count))
    found: bool = rows.labels.found[key]
    return found


def distinct(rows: Rows, *sources: str) -> list[int]:
    """The sorted whole labels in the named arrays, outside masked rows."""
    key = ("distinct", sources)
    if key not in rows.labels.found:
        xp, ops = rows.ops.xp, rows.ops
        low, high = span(rows, *sources)

        def present(block: Rows) -> Iterator[Array]:
            for labels, valid in _labels(block, sources):
                labels = ops.as_int(labels)
                labels = labels if valid is None else ops.masked(valid, labels, low)
                labels = xp.reshape(labels, (-1,))
                if high - low < _LONG_BLOCK:
                    seen = ops.scatter_add(labels - low, None, high - low + 1) > 0
                    yield np.flatnonzero(ops.to_host(seen)) + low
                else:
                    yield ops.to_host(ops.distinct(labels))

        labels: set[int] = set()
        for part in ops.runner.map(lambda block: list(present(block)), rows.blocks(_LONG_BLOCK)):
            labels.update(*(some.tolist() for some in part))
        rows.labels.found[key] = sorted(labels)
    found: list[int] = rows.labels.found[key]
    return found


def _labels(rows: Rows, sources: tuple[str, ...]) -> Iterator[tuple[Array, Array | None]]:
    """Each source as integers, with a mask of those that count. Bad ones are the reader's job."""
    xp, ops = rows.ops.xp, rows.ops
    for source in sources:
        labels, valid = rows.array(source), rows.keep
        if ops.kind(labels) == "float":
            labels = ops.widen(labels)
            whole = (labels == xp.floor(labels)) & (xp.abs(labels) < float(_FAR))
            labels, valid = xp.where(whole, labels, 0.0), whole if valid is None else whole & valid
        is_integer = ops.kind(labels) == "integer"
        narrow = is_integer and (valid is None or xp.isdtype(labels.dtype, "signed integer"))
        yield labels if narrow else ops.as_int(labels), valid


def _plain_span(rows: Rows) -> tuple[int, int] | None:
    """The span of unmasked true labels on the host, in two passes even if they are floats."""
    if rows.size <= _LONG_BLOCK:
        low, high = rows.truth.min().item(), rows.truth.max().item()
    else:
        blocks = rows.blocks(_LONG_BLOCK)
        ends = np.array(list(rows.ops.runner.map(lambda b: (b.truth.min(), b.truth.max()), blocks)))
        low, high = ends.min().item(), ends.max().item()
    return (int(low), int(high)) if low > -_FAR and high < _FAR else None


def _unread_span(rows: Rows, sources: tuple[str, ...]) -> tuple[Array, Array]:
    runner = rows.ops.runner
    parts = runner.map(lambda x: runner.compiled(_ends, x, sources), rows.blocks(_LONG_BLOCK))
    return reduce(lambda a, b: _widest(rows, a, b), parts)


def _ends(rows: Rows, sources: tuple[str, ...]) -> tuple[Array, Array]:
    xp, ops, found = rows.ops.xp, rows.ops, []
    for labels, valid in _labels(rows, sources):
        if valid is None:
            found.append((ops.as_int(xp.min(labels)), ops.as_int(xp.max(labels))))
        else:
            ends = xp.iinfo(labels.dtype)
            low, high = (ops.masked(valid, labels, int(end)) for end in (ends.max, ends.min))
            found.append((ops.as_int(xp.min(low)), ops.as_int(xp.max(high))))
    return reduce(lambda a, b: _widest(rows, a, b), found)


def _widest(rows: Rows, a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return rows.ops.xp.minimum(a[0], b[0]), rows.ops.xp.maximum(a[1], b[1])
