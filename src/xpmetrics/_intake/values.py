"""Decoders for numbers. A decoder checks one array and returns it ready for the formulas."""

import math

from xpmetrics._backend import Array
from xpmetrics._intake.labels import indicator, require_one_negative_flag
from xpmetrics._intake.spec import spec
from xpmetrics._intake.validation import Role, Rule, Validator


def score(values: Array, role: Role, validator: Validator) -> Array:
    """Anything that can be ranked, left in its own type."""
    _refuse_text(role, validator)
    if validator.ops.kind(values) == "float":
        rows = validator.rows
        has_whole_rows = rows.kept_cells is None and values.ndim > len(rows.batch) + 1
        by_row = has_whole_rows and not validator.immediate
        ok = validator.ops.is_number(values) if by_row else values == values
        validator.require(role, Rule.NUMBER, ok, values)
    return values


def unbounded(values: Array, role: Role, validator: Validator) -> Array:
    """A score to compute with. It may be infinite."""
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
    _refuse_text(role, validator)
    ops = validator.ops
    checked = ops.comparable(values) if ops.kind(values) == "float" else ops.widen(values)
    validator.require(role, Rule.PROBABILITY, (checked >= 0) & (checked <= 1), values)
    return unchecked(values, role, validator)


def class_shares(values: Array, role: Role, validator: Validator) -> Array:
    """A truth with a column per class: flags, or in floats also a row of probabilities."""
    ops, xp = validator.ops, validator.ops.xp
    if ops.kind(values) != "float":
        return indicator(values, role, validator)
    is_minus = values == -1
    require_one_negative_flag(values == 0, is_minus, validator)
    shares = xp.where(is_minus, 0.0, ops.widen(values))
    validator.require(role, Rule.PROBABILITY, (shares >= 0) & (shares <= 1), values)
    total, are_flags = ops.sum(shares), xp.all(shares == xp.floor(shares), axis=-1)
    # Single precision at best, as float64 may hold what was computed in it.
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
    """`one_class_in_all`, of hard labels alone."""
    flags = indicator(values, role, validator)
    one_class_in_all(values, role, validator)
    return flags


@spec
class Above:
    """Finite numbers over a limit."""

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
    """In the widest float, with a value that is harmless in every formula at masked rows."""
    if validator.rows.labels.names is not None:
        _refuse_text(role, validator)
    return harmless_where_masked(validator.ops.widen(values), validator)


def harmless_where_masked(values: Array, validator: Validator) -> Array:
    """Replacing masked rows before any arithmetic is what keeps gradients finite."""
    keep = validator.rows.keep
    if keep is None:
        return values
    return validator.ops.masked(keep if keep.ndim == values.ndim else keep[..., None], values, 0.5)


def ignored(values: Array, role: Role, validator: Validator) -> Array:
    return values


def _refuse_text(role: Role, validator: Validator) -> None:
    rows = validator.rows
    if rows.labels.text_pred if role is Role.PRED else rows.labels.names is not None:
        raise TypeError(f"{validator.name_of(role)} must hold numbers, not strings")
