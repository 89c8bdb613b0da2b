"""Checks on values: raised at once on the host, remembered as flags on a device or in a trace."""

import math
from collections.abc import Iterator
from enum import Enum, IntEnum
from itertools import product
from typing import NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.rows import Rows


class Role(IntEnum):
    TRUTH = 0
    PRED = 1
    WEIGHT = 2
    CLASS_WEIGHT = 3
    COLUMN = 4  # any that a metric declares
    WHERE = 5
    STATE = 6  # of a stream


class Rule(Enum):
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


PADDING = -100  # what PyTorch and Hugging Face put where there is no label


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


class Validity(NamedTuple):
    """What the checks found, per batch slice. Plain Python values mean that all is well."""

    faults: Array = 0
    weight: Array = 1.0  # the total; with no weights given, any positive number if a row is left
    low: Array = math.inf  # the least and greatest label taken as the one negative class
    high: Array = -math.inf
    evidence: Array = 0.0  # for the reader's `Lookalike`

    def merge(self, ops: Backend, other: "Validity") -> "Validity":
        if self is other is CLEAN:
            return self
        low, high = self.low, self.high
        if isinstance(low, float) and isinstance(other.low, float):
            low, high = min(low, other.low), max(high, other.high)
        else:
            low, high = (
                ops.clip(ops.asarray(low), None, other.low),
                ops.clip(ops.asarray(high), other.high),
            )
        faults, weight = self.faults | other.faults, self.weight + other.weight
        return Validity(faults, weight, low, high, self.evidence + other.evidence)

    def per_subset(self, weight: Array) -> "Validity":
        """For subsets of these weights, along a new last axis. A fault anywhere spoils them all."""
        wider = Validity._make(x[..., None] if hasattr(x, "ndim") else x for x in self)
        return wider._replace(weight=weight)


CLEAN = Validity()


class Validator:
    """Checks the values of one block of rows."""

    def __init__(self, rows: Rows, immediate: bool) -> None:
        self.rows = rows
        self.ops = rows.ops
        self.immediate = immediate
        self.validity = CLEAN
        self.column = ""  # the declared column that is being read

    def name_of(self, role: Role) -> str:
        others = "sample_weight", "class_weight", self.column, "where", "an accumulator's state"
        return (*self.rows.origin.arguments, *others)[role]

    def require(self, role: Role, rule: Rule, ok: Array, values: Array, detail: str = "") -> bool:
        """Check the rows that are not masked. True if even masked ones are known to pass."""
        if self.immediate and self.ops.all(ok):
            return True
        xp, rows = self.ops.xp, self.rows
        depth = len(rows.batch)
        if rows.keep is not None:
            ok = ok | ~(rows.keep if ok.ndim == depth + 1 else rows.keep[..., None])
        if rows.kept_cells is not None and ok.ndim > depth + 1:
            ok = ok | ~rows.kept_cells
        # One broken model does not fail a population.
        if self.immediate and not (role is Role.PRED and depth):
            if not xp.all(ok):
                found = self._first(role, ok, values)
                error = NotAMask if rule is Rule.MASK else ValueError
                raise error(f"{self.name_of(role)} {rule.value}{detail}: {found}")
            return False
        failed = self.ops.as_int(~xp.all(ok, axis=tuple(range(depth, ok.ndim))))
        self.validity = self.validity._replace(
            faults=self.validity.faults | failed * _BITS[role, rule]
        )
        return False

    def _first(self, role: Role, ok: Array, values: Array) -> str:
        ops, rows = self.ops, self.rows
        flat = int(ops.argmin(ops.as_int(ops.xp.reshape(ok, (-1,)))))
        index = [int(i) for i in np.unravel_index(flat, tuple(ok.shape))]
        index = [i if size > 1 else 0 for i, size in zip(index, values.shape, strict=True)]
        value = ops.to_host(values[tuple(index)]).item()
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
        """Add what else is known, such as the one negative label."""
        weight = self.validity.weight
        self.validity = self.validity.merge(self.ops, validity)._replace(weight=weight)

    def note_weight(self, weight: Array) -> None:
        self.validity = self.validity._replace(weight=weight)
