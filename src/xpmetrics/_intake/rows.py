"""The inputs of a call: as they were passed, and as `(*batch, rows[, columns])`."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from functools import reduce
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend, Key, NativeArray, blocks_of, is_sparse
from xpmetrics._intake.alignment import data_of, is_data_array, may_be_labelled, refuse_misaligned
from xpmetrics._intake.spec import spec

_FAR = 1 << 62  # a float of this size or more is no label
_LONG_BLOCK = 1 << 19  # the rows to search for labels at a time


# The inputs as they were passed


class Inputs(NamedTuple):
    """The arrays that have a value per row, as the caller passed them."""

    truth: Any
    pred: Any
    weight: Any = None
    keep: Any = None
    columns: Mapping[str, Any] = {}  # any others that a metric declares, by their keywords
    ignore_index: Any = None  # a true label that masks its row or cell

    @property
    def arrays(self) -> tuple[Any, ...]:
        return (*self[:4], *self.columns.values()) if self.columns else self[:4]

    def holding(self, arrays: Sequence[Any]) -> "Inputs":
        """Return these inputs with other arrays, given in the order of the property `arrays`.

        Any further ones are ignored.
        """
        columns = self.columns and dict(zip(self.columns, arrays[4:], strict=False))
        return Inputs(arrays[0], arrays[1], arrays[2], arrays[3], columns, self.ignore_index)

    def without_arrays(self) -> "Inputs":
        """With None in each place, to be kept and given other arrays by `holding`."""
        return self.holding([None] * len(self.arrays))

    def truth_optional(self) -> "Inputs":
        """For metrics that ignore the truth: the prediction stands in, and a scalar is a row."""
        if self.truth is not None:
            return self
        if self.ignore_index is not None:
            raise TypeError("ignore_index looks for its label in y_true, which is None")
        inputs = self.holding(list(map(_as_rows, self.arrays))) if _is_scalar(self.pred) else self
        return inputs._replace(truth=inputs.pred)

    def unlabelled(self, arguments: tuple[str, str], axis: object) -> "Inputs":
        """With each `DataArray` replaced by its data, which decides where the call runs."""
        if not may_be_labelled() or not any(map(is_data_array, self.arrays)):
            return self
        refuse_misaligned(self.by_name(arguments), axis)
        return self.holding(list(map(data_of, self.arrays)))

    def by_name(self, arguments: tuple[str, str]) -> dict[str, Any]:
        """Return the inputs that were given, under the caller's names for them."""
        truth, pred, *optional = zip(input_names(arguments, self.columns), self.arrays, strict=True)
        return dict([truth, pred, *[(name, x) for name, x in optional if x is not None]])


def input_names(arguments: tuple[str, str], columns: Iterable[str]) -> tuple[str, ...]:
    """The caller's name for each of `Inputs.arrays`."""
    return (*arguments, "sample_weight", "where", *columns)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, Real) or getattr(value, "shape", None) == ()


def _as_rows(value: Any) -> Any:
    """Make one row of a scalar. Anything else stays as it is."""
    if not _is_scalar(value):
        return value
    return value[None] if hasattr(value, "shape") else [value]


# The inputs in one layout


class QueryMembers(NamedTuple):
    """The rows that the caller gave, where several make up one "whole": the items of a query."""

    rows: "Rows"
    example: Array  # for each whole, the place of one of its rows
    whole: Array  # for each of the caller's rows, the place of its whole
    ids: Any = None  # of the wholes, on the backend or as strings, if they were found in the rows


@spec
class Origin:
    """How the caller named and arranged the inputs, which errors and per-row results follow."""

    arguments: tuple[str, str]  # the names of the truth and the prediction
    pooled: tuple[int, ...] | None = None  # the shape of the axes that were flattened into rows
    was_column: bool = False  # the prediction had a last axis of length 1
    class_weight: str = "class_weight"  # the caller's name for that option
    item: tuple[int, ...] = ()  # if each row is an item, such as an image: its shape
    ids_by_item: bool = False  # the caller's ids lie along the first pooled axis
    is_example: bool = False  # no caller gave these rows: a stream only plans by them
    start: int = field(default=0, compare=False)  # where a block lies in the whole
    members: QueryMembers | None = field(default=None, compare=False)


@spec
class KnownLabels:
    """Strings are numbered on the way in: an array then holds positions in a list of names."""

    names: list[str] | None = None  # of the truth, and with `text_pred` of the prediction too
    text_pred: bool = False
    column_names: dict[str, list[str]] = field(default_factory=dict)
    all_labels: Sequence[Any] | None = None  # if they are known without a look at these rows
    # What the caller gave for each name, if those stand for other keys, such as dates.
    keys: NativeArray | None = field(default=None, compare=False)
    # The answers of the searches at the end of this module.
    found: dict[Any, Any] = field(default_factory=dict, compare=False)

    @property
    def are_plain_numbers(self) -> bool:
        """Whether it holds no names or list of labels, which are the user's data."""
        return self.names is None and self.all_labels is None and not self.column_names


@spec
class Rows:
    """Inputs on one backend and in one layout. No value is checked yet.

    `truth` and `pred` are `(*batch, size[, columns])`, with the axes of `origin.item` after `size`
    if there are any. `weight` and `keep` are `(*batch, size)`. A batch axis of an array may have a
    length of 1, to be broadcast. The truth and the prediction may still be sparse matrices, which
    `whole` and `blocks` make dense.

    `Runner.compiled` leaves behind any field that is not compared.
    """

    ops: Backend
    origin: Origin
    labels: KnownLabels
    batch: tuple[int, ...]
    size: int
    truth: Array
    pred: Array
    weight: Array | None = None
    keep: Array | None = None
    columns: Mapping[str, Array] = field(default_factory=dict)
    streamed: bool = False  # more rows may follow, so these do not settle the classes
    kept_cells: Array | None = None  # if a row of a truth with columns may be masked in part
    class_weight: Any = field(default=None, compare=False)
    numeric_keep: Array | None = None  # `where` as numbers, which are yet to be checked
    # From `lay_out`: a key that settles the shapes and types, so that a plan is quick to find.
    # `replace` does not copy it, as the changed rows may have others.
    layout_key: Key | None = field(default=None, init=False, compare=False)

    @property
    def truth_columns(self) -> int | None:
        depth = len(self.batch) + len(self.origin.item)
        return self.truth.shape[-1] if self.truth.ndim > depth + 1 else None

    @property
    def pred_columns(self) -> int | None:
        depth = len(self.batch) + len(self.origin.item)
        return self.pred.shape[-1] if self.pred.ndim > depth + 1 else None

    @property
    def arguments(self) -> tuple[str, str]:
        """The caller's names for the truth and the prediction."""
        return self.origin.arguments

    @property
    def shows_all_labels(self) -> bool:
        """Whether the classes can be found in these rows: no more follow, and they can be read."""
        return not self.streamed and self.ops.runner.can_read

    def array(self, name: str) -> Array:
        """``"truth"``, ``"pred"``, or a declared column."""
        if name == "truth":
            return self.truth
        return self.pred if name == "pred" else self.columns[name]

    def weighted_by(self, class_weight: Any) -> "Rows":
        is_same = class_weight is self.class_weight
        return self if is_same else replace(self, class_weight=class_weight)

    def whole(self) -> "Rows":
        """Return all the rows as one dense block."""
        return self._block(0, self.size) if is_sparse(self.truth) or is_sparse(self.pred) else self

    def is_one_block(self) -> bool:
        """A quick test for rows that need no cutting. If it fails, `blocks` may still give one."""
        limit = self.ops.runner.row_block
        return limit is None or (not self.batch and math.prod(self.pred.shape) <= limit)

    def blocks(self, least: int = 0) -> Iterable["Rows"]:
        """Cut the rows into dense blocks that fit a CPU's cache, but have at least `least` rows.

        On a device there is just one block.
        """
        step, limit = self.size, self.ops.runner.row_block
        if limit is not None:
            width = math.prod(self.batch + self.origin.item) * (self.pred_columns or 1)
            # Rows of a batch that are too short would leave NumPy's inner loops little to do.
            step = max(limit // width, 256 if self.batch else 1, least)
        if step >= self.size:
            return [self.whole()]
        return (self._block(some.start, some.stop) for some in blocks_of(self.size, step))

    def first(self) -> "Rows":
        return self._block(0, 1)

    def _block(self, start: int, stop: int) -> "Rows":
        rows = (*[slice(None)] * len(self.batch), slice(start, stop), ...)
        origin = replace(self.origin, start=self.origin.start + start)
        return self._changed(
            lambda x: x[start:stop].toarray() if is_sparse(x) else x[rows], stop - start, origin
        )

    def only(self, index: Array) -> "Rows":
        """Return the rows at the places in the vector `index`, in every slice."""
        ops, depth = self.ops, len(self.batch)

        def taken(x: Array) -> Array:
            return ops.take(x, index) if x.ndim == 1 else ops.xp.take(x, index, axis=depth)

        return self.whole()._changed(taken, index.shape[0], self.origin)

    def _changed(self, change: Callable[[Any], Array], size: int, origin: Origin) -> "Rows":
        """Return `size` rows, made by applying `change` to each array or sparse matrix."""
        return Rows(
            self.ops,
            origin,
            self.labels,
            self.batch,
            size,
            truth=change(self.truth),
            pred=change(self.pred),
            weight=None if self.weight is None else change(self.weight),
            keep=None if self.keep is None else change(self.keep),
            columns={name: change(x) for name, x in self.columns.items()},
            streamed=self.streamed,
            kept_cells=None if self.kept_cells is None else change(self.kept_cells),
            class_weight=self.class_weight,
            numeric_keep=None if self.numeric_keep is None else change(self.numeric_keep),
        )


# Finding out which labels the rows hold. On a device this is one of a metric's two waits. Each
# search leaves its answer in `KnownLabels.found`, so that the metrics of one call share it.


def label_span(rows: Rows, *sources: str) -> tuple[int, int]:
    """Return the least and greatest whole label outside masked rows, or `(0, 0)` if none.

    `sources` names the arrays to search, as for `Rows.array`.
    """
    key, known = ("span", sources), rows.labels.found
    span: tuple[int, int] | None = known.get(key)
    if span is None:
        if sources == ("truth",) and rows.keep is None:
            span = rows.ops.runner.if_free(_plain_span, rows)
        if span is None:
            low, high = rows.ops.read_pair(*_unread_span(rows, sources))
            span = (low, high) if low <= high else (0, 0)
        known[key] = span
    return span


def are_column_numbers(rows: Rows, count: int) -> bool:
    """Whether the true labels outside masked rows all lie in `0..count-1`.

    A device sends just that answer. The span itself differs from batch to batch where there are
    many classes, and a call is replayed only if it reads what an earlier one did.
    """
    key = ("columns", count)
    if key not in rows.labels.found:
        at_no_cost = rows.ops.runner.if_free(label_span, rows, "truth")
        low, high = at_no_cost or _unread_span(rows, ("truth",))
        rows.labels.found[key] = bool((low >= 0) & (high < count))
    found: bool = rows.labels.found[key]
    return found


def distinct_labels(rows: Rows, *sources: str) -> list[int]:
    """The sorted whole labels in the named arrays, outside masked rows."""
    key = ("distinct", sources)
    if key not in rows.labels.found:
        xp, ops = rows.ops.xp, rows.ops
        low, high = label_span(rows, *sources)

        def present(block: Rows) -> Iterator[NativeArray]:
            for labels, valid in _labels(block, sources):
                labels = ops.as_int(labels)
                labels = labels if valid is None else ops.masked(valid, labels, low)
                labels = xp.reshape(labels, (-1,))
                if high - low < _LONG_BLOCK:  # counting in a short table is cheaper than a sort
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
    """Yield each source as integers, with a mask of the labels that count, or None for all.

    A float that is no whole number does not count. To refuse it is the job of the decoders.
    """
    xp, ops = rows.ops.xp, rows.ops
    for source in sources:
        labels, valid = rows.array(source), rows.keep
        if ops.kind(labels) == "float":
            labels = ops.widen(labels)
            whole = (labels == xp.floor(labels)) & (xp.abs(labels) < float(_FAR))
            labels = xp.where(whole, labels, 0.0)
            valid = whole if valid is None else whole & valid
        is_integer = ops.kind(labels) == "integer"
        narrow = is_integer and (valid is None or xp.isdtype(labels.dtype, "signed integer"))
        yield labels if narrow else ops.as_int(labels), valid


def _plain_span(rows: Rows) -> tuple[int, int] | None:
    """The span of unmasked true labels on the host, in two passes even if they are floats."""
    if rows.size <= _LONG_BLOCK:
        truth: NativeArray = rows.truth
        # On few rows, `argmin` is several times as fast as `min`.
        low, high = truth.item(truth.argmin()), truth.item(truth.argmax())
    else:
        ends = np.array(list(rows.ops.runner.map(_ends_on_host, rows.blocks(_LONG_BLOCK))))
        low, high = ends.min().item(), ends.max().item()
    return (int(low), int(high)) if low > -_FAR and high < _FAR else None


def _ends_on_host(block: Rows) -> tuple[NativeArray, NativeArray]:
    truth: NativeArray = block.truth
    return truth.min(), truth.max()


def _unread_span(rows: Rows, sources: tuple[str, ...]) -> tuple[Array, Array]:
    """Return the least and greatest label as scalars of the backend, without waiting for them."""
    runner = rows.ops.runner
    parts = runner.map(lambda x: runner.compiled(_ends, x, sources), rows.blocks(_LONG_BLOCK))
    return reduce(lambda a, b: _widest(rows, a, b), parts)


def _ends(rows: Rows, sources: tuple[str, ...]) -> tuple[Array, Array]:
    """Return the least and greatest label of one block. If none counts, the least is greater."""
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
    """Return the span that covers two spans."""
    return rows.ops.xp.minimum(a[0], b[0]), rows.ops.xp.maximum(a[1], b[1])
