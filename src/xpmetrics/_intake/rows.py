"""The inputs of a call: as they were passed, and as `(*batch, rows[, columns])`."""

import math
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._intake import columns

PER_ROW_FIELDS = ("truth", "pred", "weight", "keep", "attack")


class Inputs(NamedTuple):
    """The arrays of a call, as the caller passed them."""

    truth: Any
    pred: Any
    weight: Any = None
    keep: Any = None
    attack: Any = None
    class_weight: Any = None

    @property
    def per_row(self) -> tuple[Any, ...]:
        return self[: len(PER_ROW_FIELDS)]


@dataclass
class Rows:
    """Inputs on one backend and in one layout. No value has been looked at yet.

    A batch axis of an array may have size 1, to be broadcast.
    """

    ops: Backend
    arguments: tuple[str, str]  # what the caller knows the truth and the prediction as
    batch: tuple[int, ...]
    size: int
    truth: Array
    pred: Array
    weight: Array | None = None
    keep: Array | None = None
    attack: Array | None = None
    class_weight: Any = None
    names: list[str] | None = None  # string labels; the arrays then hold positions in this list
    text_pred: bool = False
    attack_names: list[str] | None = None
    pooled: tuple[int, ...] | None = None  # the shape that `axis=None` flattened
    was_column: bool = False  # the prediction had a last axis of length 1
    class_weight_argument: str = "class_weight"
    sparse: bool = False  # the truth or the prediction is a sparse matrix
    start: int = 0  # where a block lies in the whole
    streamed: bool = False  # more rows may follow, so these do not settle the classes
    census: list[Any] | None = None  # all the labels of a stream, if an earlier pass listed them
    found: dict[Any, Any] = field(default_factory=dict)  # what has been learnt of the labels

    @property
    def truth_columns(self) -> int | None:
        return self.truth.shape[-1] if self.truth.ndim > len(self.batch) + 1 else None

    @property
    def pred_columns(self) -> int | None:
        return self.pred.shape[-1] if self.pred.ndim > len(self.batch) + 1 else None

    @property
    def visible(self) -> bool:
        """Whether all the labels are at hand to be looked at."""
        return not (self.streamed or self.ops.traced)

    def weighted_by(self, class_weight: Any) -> "Rows":
        return (
            self if class_weight is self.class_weight else replace(self, class_weight=class_weight)
        )

    def block(self, start: int, stop: int) -> "Rows":
        """The rows from `start` to `stop`, dense."""
        if start == 0 and stop >= self.size and not self.sparse:
            return self
        stop = min(stop, self.size)
        rows = (*[slice(None)] * len(self.batch), slice(start, stop), ...)

        block = copy(self)
        block.size, block.start, block.sparse = stop - start, self.start + start, False
        for name in PER_ROW_FIELDS:
            if (array := getattr(self, name)) is not None:
                is_sparse = self.sparse and columns.is_sparse(array)
                setattr(block, name, array[start:stop].toarray() if is_sparse else array[rows])
        return block

    def blocks(self, least: int = 0) -> Iterable["Rows"]:
        """Blocks that fit a CPU's cache, of `least` rows or more; on a device, the whole."""
        step = self.size
        if self.ops.row_block is not None:
            width = math.prod(self.batch) * (self.pred_columns or 1)
            # Rows of a batch that are too short would leave NumPy's inner loops little to do.
            step = max(self.ops.row_block // width, 256 if self.batch else 1, least)
        if step >= self.size:
            return [self.block(0, self.size)]
        return (self.block(start, start + step) for start in range(0, self.size, step))

    def is_one_block(self) -> bool:
        limit = self.ops.row_block
        return limit is None or (not self.batch and math.prod(self.pred.shape) <= limit)
