"""Reading the rows: the checks on their values, and the `Samples` that statistics are built from.

On the host a bad value raises at once. On a device, or in a trace, it is remembered as a flag.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from enum import Enum, IntEnum
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array, Backend, Namespace, NativeArray, map_leaves
from xpmetrics._intake.rows import Rows

PADDING = -100  # what PyTorch and Hugging Face put where there is no label
KEPT_CELLS = "cells"  # the column that holds the mask of a multilabel truth's cells

_BY_ELEMENT = " (with axis=None, each cell is a row)"


# Faults: which input broke which rule


class Role(IntEnum):
    """Which input a value belongs to. `Validator.name_of` gives the caller's name for it."""

    TRUTH = 0
    PRED = 1
    WEIGHT = 2
    CLASS_WEIGHT = 3
    COLUMN = 4  # any that a metric declares
    WHERE = 5
    STATE = 6  # of a stream


# Every call needs these two, and an enum is slow to give its members.
TRUTH, PRED = Role.TRUTH, Role.PRED


class Rule(Enum):
    """What a value must satisfy, in the words that follow the input's name in an error."""

    NUMBER = "must not hold NaN"
    FINITE = "must be finite, not NaN or infinite"
    WEIGHT = "must be finite and not negative"
    LABEL = "must hold class labels or ids, not continuous values, NaN or missing ones"
    KNOWN = "must hold only the expected labels"
    PROBABILITY = "must hold probabilities in [0, 1]"
    DOMAIN = "must lie in the metric's domain"
    MASK = "must be a boolean mask, or 0 and 1, with no missing value"
    PADDING = "must not hold the padding label -100, unless the metric's labels= lists it"
    WHOLE_ROWS = "and ignore_index must mask whole rows, as this metric has no multilabel cells"
    UNMIXED = (
        "holds bit patterns, so pmean, psum and other arithmetic on its leaves destroy it: use "
        "all_reduce across devices, and merge between accumulators"
    )


_OF_VALUES = (Rule.NUMBER, Rule.FINITE, Rule.LABEL, Rule.KNOWN, Rule.PROBABILITY, Rule.DOMAIN)
# Each fault has a bit of one int32. Saved states hold these bits, so a new one goes last.
_FAULTS = [
    *product((Role.TRUTH, Role.PRED, Role.COLUMN), _OF_VALUES),
    (Role.WEIGHT, Rule.WEIGHT),
    (Role.WEIGHT, Rule.DOMAIN),
    (Role.CLASS_WEIGHT, Rule.WEIGHT),
    (Role.WHERE, Rule.MASK),
    (Role.TRUTH, Rule.PADDING),
    (Role.WHERE, Rule.WHOLE_ROWS),
    (Role.STATE, Rule.UNMIXED),
]
_BITS = {fault: 1 << place for place, fault in enumerate(_FAULTS)}
PRED_FAULTS = sum(_BITS[Role.PRED, rule] for rule in _OF_VALUES)
BAD_ID = _BITS[Role.COLUMN, Rule.KNOWN]
MIXED_STATE = _BITS[Role.STATE, Rule.UNMIXED]


def describe(faults: int, rows: Rows) -> Iterator[str]:
    """Yield a message for each bit that is set in `faults`."""
    validator = Validator(rows, immediate=False)
    validator.column = " or ".join(rows.columns) or "groups"
    for (role, rule), bit in _BITS.items():
        if faults & bit:
            # The value itself is gone by now, so name the likeliest one that the rule does not.
            also = ", and no NaN" if rule is Rule.PROBABILITY else ""
            if role is Role.TRUTH and rule in (Rule.KNOWN, Rule.PADDING):
                also = " (mask padding with ignore_index=)"
            yield f"{validator.name_of(role)} {rule.value}{also}"


class NotAMask(TypeError, ValueError):
    """Numbers other than 0 and 1 are bad values, and of the wrong type for a mask."""


# What the checks find, and how that merges over parts of the rows


class Validity(NamedTuple):
    """What the checks found in some rows. The defaults mean that all is well.

    Each field is an array that broadcasts to the batch shape, or a plain Python number where it is
    known without a look at the device.
    """

    faults: Any = 0  # a bit for each of `_FAULTS` that was met
    weight: Any = 1.0  # the total; with no weights given, any positive number if a row is left
    # The least and greatest label that some part of the rows took as its negative class. If
    # `low < high`, the parts disagree, and there are more than two classes in all.
    low: Any = math.inf
    high: Any = -math.inf
    evidence: Any = 0.0  # the total for the reader's `Lookalike`

    def merge(self, ops: Backend, other: "Validity") -> "Validity":
        fields = zip(VALIDITY_MERGES, self, other, strict=True)
        return Validity._make([merge(ops, a, b) for merge, a, b in fields])

    def per_subset(self, weight: Array) -> "Validity":
        """Add a last batch axis of subsets, whose total weights are `weight`.

        A fault in any row of a slice spoils all the subsets of that slice.
        """
        wider = Validity._make(x[..., None] if hasattr(x, "ndim") else x for x in self)
        return wider._replace(weight=weight)


# Each merge gives back `a` itself if `b` is a plain number that changes nothing, as is usual.


def _merge_faults(ops: Backend, a: Array | int, b: Array | int) -> Array | int:
    if isinstance(b, int) and not b:
        return a
    # A stream stores the bits as a float.
    a, b = (x if isinstance(x, int) else ops.as_int(x) for x in (a, b))
    return a | b


def _merge_totals(ops: Backend, a: Array | float, b: Array | float) -> Array | float:
    return a if isinstance(b, float) and not b else a + b


def _merge_least(ops: Backend, a: Array | float, b: Array | float) -> Array | float:
    if type(b) is float and (b == math.inf or type(a) is float):
        return a if b == math.inf else min(a, b)
    return ops.clip(ops.asarray(a), None, b)


def _merge_greatest(ops: Backend, a: Array | float, b: Array | float) -> Array | float:
    if type(b) is float and (b == -math.inf or type(a) is float):
        return a if b == -math.inf else max(a, b)
    return ops.clip(ops.asarray(a), b)


# For each field of `Validity`, in order.
VALIDITY_MERGES: tuple[Callable[..., Any], ...] = (
    _merge_faults,
    _merge_totals,
    _merge_least,
    _merge_greatest,
    _merge_totals,
)
CLEAN = Validity()


# Checking values


class Validator:
    """Checks the values of one block of rows, and collects what it finds in `validity`.

    If it is `immediate`, a bad value raises where it is met. Otherwise no value is read, and a bad
    one sets a bit in `validity.faults`.
    """

    def __init__(self, rows: Rows, immediate: bool) -> None:
        self.rows = rows
        self.ops = rows.ops
        self.immediate = immediate
        self.validity = CLEAN
        self.column = ""  # the declared column that is being read

    def name_of(self, role: Role) -> str:
        """Return the caller's name for an input, for an error message."""
        others = "sample_weight", "class_weight", self.column, "where", "an accumulator's state"
        return (*self.rows.arguments, *others)[role]

    def require(self, role: Role, rule: Rule, ok: Array, values: Array, detail: str = "") -> bool:
        """Require that `ok` holds wherever the rows are not masked.

        `ok` is `(*batch, rows[, columns])`. `values` has the same axes, and supplies the bad value
        for the error. `detail` follows the rule's words there.

        Return True only if `ok` is known to hold everywhere, even at masked rows. Otherwise the
        caller must still make the bad values safe, for example before it uses them as indices.
        """
        if self.immediate and self.ops.all(ok):
            return True
        xp, rows = self.ops.xp, self.rows
        depth = len(rows.batch)
        if rows.keep is not None:
            ok = ok | ~(rows.keep if ok.ndim == depth + 1 else rows.keep[..., None])
        if rows.kept_cells is not None and ok.ndim > depth + 1:
            ok = ok | ~rows.kept_cells
        # In a batch, one model's bad prediction does not raise: it makes only that slice NaN.
        if self.immediate and not (role is Role.PRED and depth):
            if not xp.all(ok):
                found = self._first_bad_value(role, ok, values)
                error = NotAMask if rule is Rule.MASK else ValueError
                raise error(f"{self.name_of(role)} {rule.value}{detail}: {found}")
            return False
        failed = self.ops.as_int(~xp.all(ok, axis=tuple(range(depth, ok.ndim))))
        self.validity = self.validity._replace(
            faults=self.validity.faults | failed * _BITS[role, rule]
        )
        return False

    def _first_bad_value(self, role: Role, ok: Array, values: Array) -> str:
        """Describe the first value that is not `ok`, with its position in the caller's array."""
        ops, rows = self.ops, self.rows
        flat = int(ops.argmin(ops.as_int(ops.xp.reshape(ok, (-1,)))))
        index = [int(i) for i in np.unravel_index(flat, tuple(ok.shape))]
        index = [i if size > 1 else 0 for i, size in zip(index, values.shape, strict=True)]
        on_host: NativeArray = ops.to_host(values[tuple(index)])
        value = on_host.item()
        names = rows.labels.names
        if role is Role.COLUMN:
            names = rows.labels.column_names.get(self.column)
        labelled = rows.labels.text_pred if role is Role.PRED else role in (Role.TRUTH, Role.COLUMN)
        if names is not None and labelled and value == value:
            value = names[int(value)]
        depth = len(rows.batch)
        index[depth] += rows.origin.start
        if rows.origin.pooled is not None:
            index[depth : depth + 1] = map(int, np.unravel_index(index[depth], rows.origin.pooled))
        elif math.prod(values.shape[:depth]) == 1:
            index = index[depth:]
        found = f"found {value!r} at position {index[0] if len(index) == 1 else tuple(index)}"
        is_padding = role is Role.TRUTH and value == PADDING
        return f"{found}; to leave it out, pass ignore_index={PADDING}" if is_padding else found

    def note(self, validity: Validity) -> None:
        """Merge in other findings, such as the one negative label. The weight stays as it is."""
        weight = self.validity.weight
        self.validity = self.validity.merge(self.ops, validity)._replace(weight=weight)

    def note_weight(self, weight: Array | float) -> None:
        self.validity = self.validity._replace(weight=weight)


# A decoder checks one input with the validator, and returns it in the form that a formula needs.
Decoder: TypeAlias = Callable[[Array, Role, Validator], Array]


# The decoded rows


class Samples(NamedTuple):
    """Checked and decoded rows, which statistics are built from.

    `truth`, `pred` and `columns` are `(*batch, rows[, columns])`, and `weight` and `keep` are
    `(*batch, rows)`. A batch axis of any array may have a length of 1, to be broadcast. Masked rows
    are still there, and the methods below leave them out. `_statistics/base.py` says more.
    """

    ops: Backend
    batch: tuple[int, ...]
    truth: Array
    pred: Array
    weight: Array | None = None  # in the widest float, and 0 at masked rows
    keep: Array | None = None  # false at masked rows
    columns: Mapping[str, Array] = {}  # the metric's own further arrays, by name

    @property
    def xp(self) -> Namespace:
        return self.ops.xp

    @property
    def size(self) -> int:
        """The number of rows in each slice, masked ones included."""
        return int(self.pred.shape[len(self.batch)])

    @property
    def kept_cells(self) -> Array | None:
        """The mask `(*batch, rows, columns)` of a multilabel truth, or None if rows are whole.

        At a masked cell, the truth and a predicted flag are 0.
        """
        return self.columns.get(KEPT_CELLS)

    @property
    def live(self) -> Array | None:
        """A mask of the rows that carry weight, or None if all do."""
        return self.keep if self.weight is None else self.weight > 0

    @property
    def row_weight(self) -> Array | None:
        """The weight of each row with the mask folded in, or None if all count once."""
        if self.weight is None and self.keep is not None:
            return self.ops.widen(self.keep)
        return self.weight

    @property
    def weight_or_mask(self) -> Array | None:
        """`row_weight`, but a mask alone stays boolean, to be counted."""
        return self.keep if self.weight is None else self.weight

    def only_live(self, values: Array, otherwise: Array | float) -> Array:
        """`values` with `otherwise` at the rows that carry no weight."""
        live = self.live
        if live is None:
            return values
        return self.xp.where(
            live if live.ndim == values.ndim else live[..., None], values, otherwise
        )

    def weighted(self, values: Array) -> Array:
        """A value per row, or per row and column, times the row's weight."""
        weight, values = self.row_weight, self.ops.widen(values)
        if weight is None:
            return values
        return values * (weight if weight.ndim == values.ndim else weight[..., None])

    def total(self, values: Array) -> Array:
        """Return the weighted sum over the rows: `(*batch, rows[, k])` gives `(*batch[, k])`.

        The values must be finite even at rows of no weight, since 0 * inf is NaN.
        """
        if self.weight is not None or self.keep is not None:
            values = self.weighted(values)
        return self.per_slice(self.ops.sum(values, len(self.batch) - values.ndim))

    def total_of_products(self, a: Array, b: Array) -> Array:
        """`total(a * b)`."""
        if self.weight is None and self.keep is None and a.ndim == len(self.batch) + 1:
            return self.per_slice(self.ops.sum_of_products(a, b))
        return self.total(a * b)

    def mass(self) -> Array:
        """Return the total weight, as `(*batch,)`."""
        if self.weight is None:
            return self.row_count()
        return self.per_slice(self.ops.sum(self.weight))

    def row_count(self) -> Array:
        """The number of rows that are not masked."""
        if self.keep is None:
            return self.ops.full(self.batch, float(self.size))
        return self.per_slice(self.ops.sum(self.keep))

    def per_slice(self, reduced: Array) -> Array:
        """Broadcast a result of reducing the rows, so that every batch axis has its full length."""
        depth = len(self.batch)
        if not depth or tuple(reduced.shape[:depth]) == self.batch:
            return reduced
        return self.xp.broadcast_to(reduced, (*self.batch, *reduced.shape[depth:]))

    def rearranged(self, batch: tuple[int, ...], change: Callable[[Array], Array]) -> "Samples":
        """Return samples of another batch shape, by applying `change` to each array."""
        return Samples._make([self.ops, batch, *map_leaves(change, self[2:])])

    def among(self, member: Array) -> "Samples":
        """With the rows that are not `member` masked too."""
        weight = self.weight if self.weight is None else self.ops.masked(member, self.weight, 0.0)
        return self._replace(
            weight=weight, keep=member if self.keep is None else self.keep & member
        )

    def scaled(self, factor: Array) -> "Samples":
        """With each row's weight multiplied by `factor`."""
        weight = self.row_weight
        return self._replace(weight=factor if weight is None else weight * factor)


# From rows to samples


class Lookalike(NamedTuple):
    """A test for input that is valid row by row, but as a whole almost surely of another kind.

    The evidence of all the rows is summed, so it merges over blocks, batches and chunks.
    """

    # It gives `(*batch, rows)`: 1 if a row looks so, 0 if it cannot tell, -inf if it is not so.
    evidence: Callable[[Rows], Array]
    enough: int  # the total from which the input is refused, or warned of
    message: str
    only_warns: bool = False

    def total(self, rows: Rows) -> Array | float:
        """The evidence of the rows that are not masked, for each batch slice."""
        ops = rows.ops
        # The first row nearly always rules it out, which on the host spares a pass over the rest.
        if rows.size > 1:
            is_ruled_out = ops.runner.if_free(lambda: ops.all(self._sum(rows.first()) < 0))
            if is_ruled_out:
                return -math.inf
        return self._sum(rows)

    def _sum(self, rows: Rows) -> Array:
        ops = rows.ops
        found = self.evidence(rows)
        return ops.sum(found if rows.keep is None else ops.masked(rows.keep, found, 0.0))


class Reader(NamedTuple):
    """How a metric wants its inputs checked and decoded."""

    truth: Decoder
    pred: Decoder
    columns: tuple[tuple[str, Decoder], ...] = ()  # for each of the metric's own arrays, by name
    whole_weights: bool = False  # the weights must be whole numbers
    by_cell: bool = False  # its statistics can leave out a cell, and keep the rest of the row
    lookalike: Lookalike | None = None

    @property
    def reading_key(self) -> tuple[Any, ...]:
        """Equal for readers that decode alike, however they check. Those share statistics."""
        truth, pred = (getattr(each, "reading_key", each) for each in (self.truth, self.pred))
        return truth, pred, self.columns

    def read(
        self,
        rows: Rows,
        class_factor: Decoder | None = None,
        may_wait: bool = False,
        defer: bool = False,
    ) -> tuple[Samples, Validity]:
        """Decode a dense block of rows. Return the samples, and what the checks found.

        `class_factor` turns the true labels into factors for the weights. A bad value raises here
        if that takes no wait for a device, or if `may_wait`. Otherwise, and always with `defer`, it
        is only noted in the `Validity`.
        """
        ops, columns = rows.ops, {}
        immediate = not defer and ops.runner.checks_at_once(may_wait)
        validator = Validator(rows, immediate)
        if (mask := rows.numeric_keep) is not None:
            validator.require(Role.WHERE, Rule.MASK, (mask == 0) | (mask == 1), mask)
        truth = self.truth(rows.truth, TRUTH, validator)
        pred = self.pred(rows.pred, PRED, validator)
        for name, decode in self.columns:
            validator.column = name
            given = rows.columns.get(name)
            if given is None:  # see `Metric.has_optional_columns`
                given = ops.full((*[1] * len(rows.batch), rows.size), True, ops.xp.bool)
            columns[name] = decode(given, Role.COLUMN, validator)
        weight = None if rows.weight is None else _read_weight(rows.weight, validator)
        samples = Samples(ops, rows.batch, truth, pred, weight, rows.keep, columns)
        if rows.kept_cells is not None:
            samples = self._masking_cells(samples, rows.kept_cells, validator)
        if self.lookalike is not None:
            validator.note(Validity(evidence=self.lookalike.total(rows)))
        if class_factor is not None:
            samples = samples.scaled(class_factor(rows.truth, TRUTH, validator))
            weight = samples.weight
        if weight is not None:
            if self.whole_weights:
                _require_whole(weight, validator)
            validator.note_weight(ops.sum(weight))
        elif rows.keep is not None:
            validator.note_weight(ops.widen(ops.xp.any(rows.keep, axis=-1)))
        elif not rows.size:
            validator.note_weight(0.0)
        return samples, validator.validity

    def _masking_cells(self, samples: Samples, kept: Array, validator: Validator) -> Samples:
        """Clear the cells that are not `kept`. Unless `by_cell`, refuse a row masked in part."""
        ops, xp, truth, pred = samples.ops, samples.xp, samples.truth, samples.pred
        if not self.by_cell:
            is_whole = xp.all(kept, axis=-1)
            validator.require(Role.WHERE, Rule.WHOLE_ROWS, is_whole, is_whole, _BY_ELEMENT)
            return samples
        truth = truth & kept if ops.kind(truth) == "bool" else ops.masked(kept, truth, 0.0)
        pred = pred & kept if ops.kind(pred) == "bool" else pred
        return samples._replace(
            truth=truth, pred=pred, columns={**samples.columns, KEPT_CELLS: kept}
        )


def _read_weight(given: Array, validator: Validator) -> Array:
    """Check `sample_weight`, and return it in the widest float with 0 at masked rows."""
    ops, rows = validator.ops, validator.rows
    weight = ops.widen(given)
    checked = ops.comparable(given) if ops.kind(given) == "float" else weight
    validator.require(Role.WEIGHT, Rule.WEIGHT, (checked >= 0) & (checked < math.inf), given)
    return weight if rows.keep is None else ops.masked(rows.keep, weight, 0.0)


def _require_whole(weight: Array, validator: Validator) -> None:
    is_whole = weight == validator.ops.xp.floor(weight)
    detail = " (whole numbers, as each stands for repeated rows)"
    validator.require(Role.WEIGHT, Rule.DOMAIN, is_whole, weight, detail)
