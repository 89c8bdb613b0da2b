"""Decoders for numbers. A decoder checks one array and returns it ready for the formulas."""

from xpmetrics._backend import Array
from xpmetrics._intake.audit import Audit, Role, Rule
from xpmetrics._intake.spec import spec


def score(values: Array, role: Role, audit: Audit) -> Array:
    """Anything that can be ranked, left in its own type."""
    _refuse_text(role, audit)
    if audit.ops.kind(values) == "float":
        audit.require(role, Rule.NUMBER, values == values, values)
    return values


def unbounded(values: Array, role: Role, audit: Audit) -> Array:
    """A score to compute with. It may be infinite."""
    return unchecked(score(values, role, audit), role, audit)


def finite(values: Array, role: Role, audit: Audit) -> Array:
    if audit.ops.kind(values) == "float":
        audit.require(role, Rule.FINITE, audit.ops.xp.isfinite(values), values)
    return unchecked(values, role, audit)


def probability(values: Array, role: Role, audit: Audit) -> Array:
    _refuse_text(role, audit)
    checked = values if audit.ops.kind(values) == "float" else audit.ops.widen(values)
    audit.require(role, Rule.PROBABILITY, (checked >= 0) & (checked <= 1), values)
    return unchecked(values, role, audit)


@spec
class Above:
    """Finite numbers over a limit."""

    limit: float
    inclusive: bool = False

    def __call__(self, values: Array, role: Role, audit: Audit) -> Array:
        wide = finite(values, role, audit)
        ok = wide >= self.limit if self.inclusive else wide > self.limit
        bound = "at least" if self.inclusive else "greater than"
        detail = f" ({bound} {self.limit:g})"
        audit.require(role, Rule.DOMAIN, ok, audit.ops.xp.broadcast_to(values, ok.shape), detail)
        return wide


def unchecked(values: Array, role: Role, audit: Audit) -> Array:
    """In the widest float, with a value that is harmless in every formula at masked rows.

    Replacing them before any arithmetic is what keeps gradients finite.
    """
    if audit.rows.names is not None:
        _refuse_text(role, audit)
    wide, keep = audit.ops.widen(values), audit.rows.keep
    if keep is None:
        return wide
    return audit.ops.xp.where(keep if keep.ndim == wide.ndim else keep[..., None], wide, 0.5)


def ignored(values: Array, role: Role, audit: Audit) -> Array:
    return values


def _refuse_text(role: Role, audit: Audit) -> None:
    rows = audit.rows
    if rows.text_pred if role is Role.PRED else rows.names is not None:
        raise TypeError(f"{role.argument(rows.arguments)} must hold numbers, not strings")
