"""The inputs of a call: as they were passed, and as `(*batch, rows[, columns])`."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from numbers import Real
from typing import Any, NamedTuple, Protocol

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.containers import is_sparse
from xpmetrics._intake.spec import spec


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
        return (*self[:4], *self.columns.values())

    def holding(self, arrays: Sequence[Any]) -> "Inputs":
        """With the first few of `arrays` in the places of its own."""
        columns = self.columns and dict(zip(self.columns, arrays[4:], strict=False))
        return Inputs(arrays[0], arrays[1], arrays[2], arrays[3], columns, self.ignore_index)

    def truth_optional(self) -> "Inputs":
        """For metrics that ignore the truth: the prediction stands in, and a scalar is a row."""
        if self.truth is not None:
            return self
        if self.ignore_index is not None:
            raise TypeError("ignore_index looks for its label in y_true, which is None")
        inputs = self.holding(list(map(_as_rows, self.arrays))) if _is_scalar(self.pred) else self
        return inputs._replace(truth=inputs.pred)

    def by_name(self, arguments: tuple[str, str]) -> dict[str, Any]:
        """The truth and the prediction, as `arguments`, and the others that were given."""
        others = {"sample_weight": self.weight, "where": self.keep, **self.columns}
        given = {name: value for name, value in others.items() if value is not None}
        return {arguments[0]: self.truth, arguments[1]: self.pred, **given}


def _is_scalar(value: Any) -> bool:
    return isinstance(value, Real) or getattr(value, "shape", None) == ()


def _as_rows(value: Any) -> Any:
    if not _is_scalar(value):
        return value
    return value[None] if hasattr(value, "shape") else [value]


class Members(NamedTuple):
    """The rows that the caller gave, where several of them make up one: the items of a query."""

    rows: "Rows"
    example: Array  # for each whole, one of its rows
    whole: Array  # for each of those rows, the place of its whole
    ids: Any = None  # of the wholes, on the backend or as strings, if they were found in the rows


@spec
class Origin:
    """How the caller named and arranged the inputs, which errors and per-row results follow."""

    arguments: tuple[str, str]  # the names of the truth and the prediction
    pooled: tuple[int, ...] | None = None  # the shape of the axes that were flattened into rows
    was_column: bool = False  # the prediction had a last axis of length 1
    class_weight: str = "class_weight"
    item: tuple[int, ...] = ()  # if each row is an item, such as an image: its shape
    is_logits: bool = False  # the caller has said so of the prediction
    is_example: bool = False  # no caller gave these rows: a stream only plans by them
    start: int = field(default=0, compare=False)  # where a block lies in the whole
    members: Members | None = field(default=None, compare=False)


@spec
class KnownLabels:
    """Strings are numbered on the way in: an array then holds positions in a list of names."""

    names: list[str] | None = None  # of the truth, and with `text_pred` of the prediction too
    text_pred: bool = False
    column_names: dict[str, list[str]] = field(default_factory=dict)
    all_labels: Sequence[Any] | None = None  # if they are known without a look at these rows
    found: dict[Any, Any] = field(default_factory=dict, compare=False)  # `discovery` remembers here


class Source(Protocol):
    """Rows that can be gone through any number of times, and need never be held all at once."""

    @property
    def size(self) -> int: ...

    def is_one_block(self) -> bool: ...

    def blocks(self, least: int = 0) -> Iterable["Rows"]:
        """All the rows in order, `least` or more at a time."""

    def only(self, index: Array) -> "Rows":
        """The rows at a 1-D index."""

    def whole(self) -> "Rows":
        """All the rows at once. A source that cannot hold them raises."""


@spec
class Rows:
    """Inputs on one backend and in one layout: a `Source` in memory. No value is checked yet.

    A batch axis of an array may have size 1, to be broadcast. `Runner.compiled` leaves behind any
    field that is not compared.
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

    @property
    def truth_columns(self) -> int | None:
        depth = len(self.batch) + len(self.origin.item)
        return self.truth.shape[-1] if self.truth.ndim > depth + 1 else None

    @property
    def pred_columns(self) -> int | None:
        depth = len(self.batch) + len(self.origin.item)
        return self.pred.shape[-1] if self.pred.ndim > depth + 1 else None

    @property
    def shows_all_labels(self) -> bool:
        return not self.streamed and self.ops.runner.can_read

    @property
    def has_whole_weights(self) -> bool:
        """By their type."""
        is_whole = self.weight is None or self.ops.kind(self.weight) != "float"
        return is_whole and self.class_weight is None

    def array(self, name: str) -> Array:
        """``"truth"``, ``"pred"``, or a declared column."""
        return (
            self.truth if name == "truth" else self.pred if name == "pred" else self.columns[name]
        )

    def weighted_by(self, class_weight: Any) -> "Rows":
        is_same = class_weight is self.class_weight
        return self if is_same else replace(self, class_weight=class_weight)

    def as_logits(self) -> "Rows":
        return replace(self, origin=replace(self.origin, is_logits=True))

    def whole(self) -> "Rows":
        return self._block(0, self.size) if is_sparse(self.truth) or is_sparse(self.pred) else self

    def is_one_block(self) -> bool:
        limit = self.ops.runner.row_block
        return limit is None or (not self.batch and math.prod(self.pred.shape) <= limit)

    def blocks(self, least: int = 0) -> Iterable["Rows"]:
        """Blocks that fit a CPU's cache; on a device, the whole. They are dense."""
        step, limit = self.size, self.ops.runner.row_block
        if limit is not None:
            width = math.prod(self.batch + self.origin.item) * (self.pred_columns or 1)
            # Rows of a batch that are too short would leave NumPy's inner loops little to do.
            step = max(limit // width, 256 if self.batch else 1, least)
        if step >= self.size:
            return [self.whole()]
        return (self._block(at, min(at + step, self.size)) for at in range(0, self.size, step))

    def first(self) -> "Rows":
        return self._block(0, 1)

    def _block(self, start: int, stop: int) -> "Rows":
        rows = (*[slice(None)] * len(self.batch), slice(start, stop), ...)
        origin = replace(self.origin, start=self.origin.start + start)
        return self._changed(
            lambda x: x[start:stop].toarray() if is_sparse(x) else x[rows], stop - start, origin
        )

    def only(self, index: Array) -> "Rows":
        ops, depth = self.ops, len(self.batch)

        def taken(x: Array) -> Array:
            return ops.take(x, index) if x.ndim == 1 else ops.xp.take(x, index, axis=depth)

        return self.whole()._changed(taken, index.shape[0], self.origin)

    def _changed(self, change: Callable[[Array], Array], size: int, origin: Origin) -> "Rows":
        ops, labels, arrays = self.ops, self.labels, (self.truth, self.pred, self.weight, self.keep)
        truth, pred, weight, keep = (x if x is None else change(x) for x in arrays)
        columns = {name: change(x) for name, x in self.columns.items()}
        cells, numbers = (
            x if x is None else change(x) for x in (self.kept_cells, self.numeric_keep)
        )
        rest = self.streamed, cells, self.class_weight, numbers
        return Rows(
            ops, origin, labels, self.batch, size, truth, pred, weight, keep, columns, *rest
        )
