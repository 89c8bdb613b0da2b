"""Decoders. Each checks one array, of numbers or of labels, and returns it ready for a formula.

A decoder is called as `decoder(values, role, validator)`. `values` is `(*batch, rows[, columns])`,
and the result has the same shape. It reports bad values through `validator.require`, which may only
note them, so its result must be safe to compute with even then. Decoders with options are `spec`s,
so that metrics with equal ones can share a pass over the rows.
"""

import math
import zlib
from functools import cached_property
from typing import Literal

import numpy as np

from xpmetrics._backend import Array, Backend, NativeArray
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import PADDING, TRUTH, Role, Rule, Validator, Validity
from xpmetrics._intake.spec import spec

# Numbers


def score(values: Array, role: Role, validator: Validator) -> Array:
    """Accept any number but NaN, and leave it in its own type, to be ranked."""
    if validator.rows.labels.names is not None:  # with no names, neither input held strings
        _refuse_text(role, validator)
    if not validator.ops.rules_out_nan(values) and validator.ops.kind(values) == "float":
        validator.require(role, Rule.NUMBER, _are_numbers(values, validator), values)
    return values


def _are_numbers(values: Array, validator: Validator) -> Array:
    """False at NaN. With columns, a backend may check each row as a whole, which is faster."""
    ops, rows = validator.ops, validator.rows
    if rows.kept_cells is not None or values.ndim == len(rows.batch) + 1:
        return values == values
    ok = ops.is_number(values)
    if validator.immediate and ok.shape != values.shape and not ops.all(ok):
        return values == values  # the error names the cell
    return ok


def unbounded(values: Array, role: Role, validator: Validator) -> Array:
    """Accept any number but NaN, even an infinite one, and return it in the widest float."""
    return unchecked(score(values, role, validator), role, validator)


def logits(values: Array, role: Role, validator: Validator) -> Array:
    """`unbounded`, with no copy that can be spared: there may be a great many to a row.

    Floats keep their type, and masked rows may still hold NaN.
    """
    if validator.ops.kind(values) != "float":
        return unbounded(values, role, validator)
    values = score(values, role, validator)
    differentiates = validator.ops.runner.differentiates
    return harmless_where_masked(values, validator) if differentiates else values


def finite(values: Array, role: Role, validator: Validator) -> Array:
    """Accept finite numbers, and return them in the widest float."""
    if validator.ops.kind(values) == "float":
        validator.require(role, Rule.FINITE, validator.ops.xp.isfinite(values), values)
    return unchecked(values, role, validator)


def unrounded(values: Array, role: Role, validator: Validator) -> Array:
    """`finite`, but a type that exceeds the widest float is kept, for `Backend.difference`."""
    ops, keep = validator.ops, validator.rows.keep
    if not ops.exceeds_float(values):
        return finite(values, role, validator)
    _refuse_text(role, validator)
    if ops.kind(values) == "float":
        validator.require(role, Rule.FINITE, ops.xp.isfinite(values), values)
    if keep is None:
        return values
    return ops.masked(keep if keep.ndim == values.ndim else keep[..., None], values, 1)


def probability(values: Array, role: Role, validator: Validator) -> Array:
    """Accept numbers from 0 to 1, and return them in the widest float."""
    _refuse_text(role, validator)
    ops = validator.ops
    checked = ops.comparable(values) if ops.kind(values) == "float" else ops.widen(values)
    validator.require(role, Rule.PROBABILITY, (checked >= 0) & (checked <= 1), values)
    return unchecked(values, role, validator)


def class_shares(values: Array, role: Role, validator: Validator) -> Array:
    """Decode a truth with a column per class: flags, or in floats also rows of probabilities.

    Floats come back in the widest float, and other types as booleans.
    """
    ops, xp = validator.ops, validator.ops.xp
    if ops.kind(values) != "float":
        return indicator(values, role, validator)
    is_minus = values == -1
    require_one_negative_flag(values == 0, is_minus, validator)
    shares = xp.where(is_minus, 0.0, ops.widen(values))
    validator.require(role, Rule.PROBABILITY, (shares >= 0) & (shares <= 1), values)
    total, are_flags = ops.sum(shares), xp.all(shares == xp.floor(shares), axis=-1)
    # The tolerance is never finer than float32's, as float64 may hold what was computed in that.
    ok = are_flags | (xp.abs(total - 1) <= math.sqrt(max(ops.epsilon(values), 2.0**-23)))
    validator.require(role, Rule.DOMAIN, ok, total, " (rows of probabilities that sum to 1)")
    return harmless_where_masked(shares, validator)


def one_class_in_all(values: Array, role: Role, validator: Validator) -> Array:
    """`class_shares` for a softmax, which cannot give a row several true classes, or none."""
    ops, shares = validator.ops, class_shares(values, role, validator)
    total = ops.sum(shares)
    detail = " (rows that sum to 1, for a softmax; for a loss of each label apart, pass axis=None)"
    # Probabilities have been checked more finely, so this need only tell whole numbers apart.
    validator.require(role, Rule.DOMAIN, ops.xp.abs(total - 1) < 0.5, total, detail)
    return shares


def one_flag_in_all(values: Array, role: Role, validator: Validator) -> Array:
    """Require exactly one true flag in each row, and return the flags as booleans."""
    flags = indicator(values, role, validator)
    one_class_in_all(values, role, validator)
    return flags


@spec
class Above:
    """Accepts finite numbers over a limit, or with `inclusive` also at it."""

    limit: float
    inclusive: bool = False

    def __call__(self, values: Array, role: Role, validator: Validator) -> Array:
        wide = finite(values, role, validator)
        ok = wide >= self.limit if self.inclusive else wide > self.limit
        bound = "at least" if self.inclusive else "greater than"
        detail = f" ({bound} {self.limit:g})"
        validator.require(
            role, Rule.DOMAIN, ok, validator.ops.xp.broadcast_to(values, ok.shape), detail
        )
        return wide


def unchecked(values: Array, role: Role, validator: Validator) -> Array:
    """Return the values in the widest float, with a harmless one at masked rows."""
    if validator.rows.labels.names is not None:
        _refuse_text(role, validator)
    return harmless_where_masked(validator.ops.widen(values), validator)


def harmless_where_masked(values: Array, validator: Validator) -> Array:
    """Put 0.5 in the masked rows. Doing so before any arithmetic keeps gradients finite."""
    keep = validator.rows.keep
    if keep is None:
        return values
    return validator.ops.masked(keep if keep.ndim == values.ndim else keep[..., None], values, 0.5)


def ignored(values: Array, role: Role, validator: Validator) -> Array:
    """Return the values as they came, with no check."""
    return values


def _refuse_text(role: Role, validator: Validator) -> None:
    rows = validator.rows
    is_text = rows.labels.text_pred if role is Role.PRED else rows.labels.names is not None
    if is_text:
        raise TypeError(f"{validator.name_of(role)} must hold numbers, not strings")


# Labels and flags


def integers(values: Array, role: Role, validator: Validator) -> Array:
    """Accept any whole numbers, even in floats, and return them as int64."""
    ops = validator.ops
    if ops.kind(values) == "float":
        wide = ops.widen(values)
        ok = (wide == ops.xp.floor(wide)) & (ops.xp.abs(wide) < 2.0**62)
        if not validator.require(role, Rule.LABEL, ok, values, _advice(role)):
            values = ops.xp.where(ok, wide, 0.0)
    elif values.dtype == ops.xp.uint64:
        validator.require(
            role, Rule.DOMAIN, ops.as_int(values) >= 0, values, " (labels below 2**63)"
        )
    return ops.as_int(values)


def unpadded(values: Array, role: Role, validator: Validator) -> Array:
    """`integers`, but a true label must not be the padding label -100."""
    refuse_padding(values, role, validator)
    return integers(values, role, validator)


def refuse_padding(values: Array, role: Role, validator: Validator) -> None:
    ops = validator.ops
    if role is not Role.TRUTH or not validator.rows.size:
        return
    number_type = ops.number_type(values)
    if number_type.kind != "float" and not number_type.is_signed_integer:
        return  # it cannot hold a negative number
    on_host: NativeArray = values  # `if_free` runs its shortcut only there
    if not ops.runner.if_free(lambda: on_host.min() > PADDING):  # one pass, with no array of flags
        validator.require(role, Rule.PADDING, values != PADDING, values)


def _advice(role: Role) -> str:
    """Return what to add to the error about a value that is no label."""
    if role is Role.PRED:
        return " (scores need from_logits=True, or a tool's label_threshold=)"
    return ""


def indicator(values: Array, role: Role, validator: Validator) -> Array:
    """Accept flags, as booleans or as 1 against 0 or -1, and return them as booleans."""
    ops = validator.ops
    labels = validator.rows.labels
    if role is Role.COLUMN:
        is_text = validator.column in labels.column_names
    else:
        is_text = labels.names is not None
    if is_text:
        raise TypeError(f"{validator.name_of(role)} must hold 0 and 1, not strings")
    if ops.kind(values) == "bool":
        return values
    on, is_zero, is_minus = (equals(ops, values, flag) for flag in (1, 0, -1))
    ok = on | is_zero | is_minus
    why = "" if role is Role.COLUMN else ", as it has a column per class"
    validator.require(role, Rule.KNOWN, ok, values, f" (0 and 1{why}){_advice(role)}")
    if role is Role.TRUTH:
        require_one_negative_flag(is_zero, is_minus, validator)
    return on


def require_one_negative_flag(is_zero: Array, is_minus: Array, validator: Validator) -> None:
    """Note which of 0 and -1 the truth holds, so that the conclusion can refuse both together.

    Either may be the negative flag, but beside 0, a -1 stands for "not annotated". The two may come
    in different blocks or batches, so they can be judged only at the end.
    """
    ops, xp, rows = validator.ops, validator.ops.xp, validator.rows

    def is_seen(flags: Array) -> Array:
        if rows.keep is not None:
            flags = flags & (rows.keep if flags.ndim == rows.keep.ndim else rows.keep[..., None])
        flags = flags if rows.kept_cells is None else flags & rows.kept_cells
        return xp.any(flags, axis=tuple(range(len(rows.batch), flags.ndim)))

    zero, minus, none = is_seen(is_zero), is_seen(is_minus), ops.full((), math.inf)
    low = xp.where(minus, -1.0, xp.where(zero, 0.0, none))
    validator.note(Validity(low=low, high=xp.where(zero, 0.0, xp.where(minus, -1.0, -none))))


# Class labels. A "code" is the integer that a label has in the rows: itself, or a string's place.


def show(rows: Rows | Outline, code: int) -> object:
    """The label that a code stands for."""
    return code if rows.labels.names is None or code < 0 else rows.labels.names[code]


@spec
class Classes:
    """Decodes labels to the class numbers `0..k-1`, in the order of `codes`.

    If it is `closed`, any other label is an error. Otherwise all the others become k.
    """

    codes: range | tuple[int, ...]
    closed: bool = True
    hint: str = ""  # what the labels should be, for an error message
    limit: int | None = None  # `num_classes`, when `codes` picks a subset
    discovered: bool = False  # the codes were found in these very rows
    refuses_padding: bool = False  # -100 would pass for a class, and the caller has not named it

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def _table(self) -> tuple[NativeArray, NativeArray]:
        """The codes in rising order, to be searched, and the class number of each."""
        order = np.argsort(self.codes)
        return np.array(self.codes)[order], order

    def __call__(self, values: Array, role: Role, validator: Validator) -> Array:
        ops, count = validator.ops, len(self)
        labels = integers(values, role, validator)
        _check_limit(self.limit, values, role, validator)
        if self.refuses_padding:
            refuse_padding(values, role, validator)
        if isinstance(self.codes, range):
            places = labels - self.codes.start if self.codes.start else labels
            if self.discovered and validator.rows.keep is None and ops.kind(values) != "float":
                return places
            known = ops.is_index(places, count)
        else:
            table, order = map(ops.asarray, self._table)
            flat = ops.xp.searchsorted(table, ops.xp.reshape(labels, (-1,)))
            near = ops.xp.reshape(ops.clip(ops.as_int(flat), None, count - 1), labels.shape)
            places, known = ops.take(order, near), ops.take(table, near) == labels
        if self.closed and validator.require(role, Rule.KNOWN, known, values, self.hint):
            return places
        return ops.xp.where(known, places, 0 if self.closed else count)


class OpenClasses(Classes):
    """`Classes` that are not closed, and for which NaN is just one of the other labels."""

    def __call__(self, values: Array, role: Role, validator: Validator) -> Array:
        if validator.ops.kind(values) == "float":
            ops = validator.ops
            # NaN becomes a whole number that `integers` accepts, far from any real label.
            values = ops.xp.where(values == values, ops.widen(values), -(2.0**61))
        return super().__call__(values, role, validator)


class Ranks(Classes):
    """Decodes each label to its rank among those of its slice, which a trace can do too.

    `codes` only bounds the number of classes.
    """

    def __call__(self, values: Array, role: Role, validator: Validator) -> Array:
        return dense_ranks(validator.ops, integers(values, role, validator))


def dense_ranks(ops: Backend, labels: Array) -> Array:
    """Return each label's place among the distinct ones of its slice. Both are `(..., rows)`."""
    ordered, order = ops.sort_order(labels)
    ranks = ops.running_sum(ops.prepend(False, ordered[..., 1:] != ordered[..., :-1]))
    # Scattering by `order` undoes the sort.
    return ops.as_int(ops.scatter_add(order, ranks, labels.shape[-1]))


@spec
class BinaryLabels:
    """Labels as booleans: true for the positive class."""

    positive: int
    # The code of the other label, if it is known. Otherwise, what the other labels must be: all 0
    # or all -1 ("signed"), all one label ("same"), or anything ("any").
    negative: int | Literal["signed", "same", "any"]
    hint: str = ""  # as in `Classes`
    limit: int | None = None  # as in `Classes`
    discovered: bool = False  # the true labels are known to lie within 0 and 1
    refuses_padding: bool = False  # as in `Classes`

    @property
    def reading_key(self) -> int:
        """Two of these give the same booleans if they have one positive, however they check."""
        return self.positive

    @property
    def _fits_booleans(self) -> bool:
        """Whether False and True are its two classes, so that booleans need no check."""
        return self.positive in (0, 1) and self.negative in ("signed", "same", 1 - self.positive)

    def __call__(self, values: Array, role: Role, validator: Validator) -> Array:
        ops, negative = validator.ops, self.negative
        kind = ops.kind(values)
        if self.discovered and role is TRUTH and kind == "integer" and self.limit is None:
            is_one = ops.as_bool(values)  # the planner has seen that all are 0 or 1
            return is_one if self.positive else ~is_one
        positive = equals(ops, values, self.positive)
        if kind == "bool" and self._fits_booleans:
            return positive
        _check_limit(self.limit, values, role, validator)
        if self.refuses_padding:
            refuse_padding(values, role, validator)
        if isinstance(negative, int):
            ok = positive | equals(ops, values, negative)
            if kind == "float" and not (validator.immediate and ops.all(ok)):
                # A continuous value deserves the more telling error.
                integers(values, role, validator)
            validator.require(role, Rule.KNOWN, ok, values, self.hint)
        elif negative == "any":
            if kind == "float":
                integers(values, role, validator)
        elif values.shape[-1]:
            self._require_one_negative(positive, values, role, validator)
        return positive

    def _require_one_negative(
        self, positive: Array, values: Array, role: Role, validator: Validator
    ) -> None:
        """Check that this block has one negative label, and note which one it is.

        `Validity` then shows whether all the blocks agree.
        """
        ops, xp, rows = validator.ops, validator.ops.xp, validator.rows
        is_plain = rows.keep is None and rows.labels.names is None and not rows.batch
        if is_plain and self.positive == 1 and ops.kind(values) == "integer":
            # The usual 0 and 1 leave no room for a third label, so two quick passes settle it.
            on_host: NativeArray = values  # `if_free` runs its shortcut only there
            ends = ops.runner.if_free(lambda: (on_host.min(), on_host.max()))
            if ends == (0, 1):
                validator.note(Validity(low=0.0, high=0.0))
                return
        labels = integers(values, role, validator)
        kept = labels if rows.keep is None else xp.where(rows.keep, labels, self.positive)
        low, high = xp.min(kept, axis=-1, keepdims=True), xp.max(kept, axis=-1, keepdims=True)
        # With two classes, the negative label is whichever extreme is not the positive one.
        other = xp.where(low == self.positive, high, low)
        expected = other
        if self.negative == "signed":
            expected = xp.where(other == -1, other, 0)
        validator.require(role, Rule.KNOWN, positive | (labels == expected), values, self.hint)
        other, seen = ops.widen(other[..., 0]), other[..., 0] != self.positive
        if rows.labels.names:
            # Positions among the names differ from batch to batch; a checksum does not.
            sums = ops.asarray([float(zlib.crc32(name.encode())) for name in rows.labels.names])
            other = ops.take(sums, ops.clip(ops.as_int(other), 0)[..., None])[..., 0]
        validator.note(
            Validity(low=xp.where(seen, other, math.inf), high=xp.where(seen, other, -math.inf))
        )


def _check_limit(limit: int | None, values: Array, role: Role, validator: Validator) -> None:
    """Require the labels to lie in `0..limit-1`, if `num_classes` gave a limit."""
    if limit is not None:
        labels = integers(values, role, validator)
        hint = f" (0 to {limit - 1}, as num_classes={limit})"
        validator.require(role, Rule.KNOWN, validator.ops.is_index(labels, limit), values, hint)


def equals(ops: Backend, labels: Array, code: int) -> Array:
    """`labels == code`, also where the code does not fit their type."""
    kind = ops.kind(labels)
    if kind == "float":
        # Even bfloat16 holds every whole number up to 256.
        return (labels if abs(code) <= 256 else ops.widen(labels)) == float(code)
    if kind == "bool":
        if code in (0, 1):
            return labels if code else ~labels
    elif (
        0 <= code < 128 or ops.xp.iinfo(labels.dtype).min <= code <= ops.xp.iinfo(labels.dtype).max
    ):
        return labels == code
    return ops.full(tuple(labels.shape), False, ops.xp.bool)
