"""Checked, decoded rows: what the statistics are built from."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._intake import labels
from xpmetrics._intake.audit import Audit, Findings, Role, Rule
from xpmetrics._intake.rows import Rows

Decoder: TypeAlias = Callable[[Array, Role, Audit], Array]


class Samples(NamedTuple):
    ops: Backend
    batch: tuple[int, ...]
    truth: Array
    pred: Array
    weight: Array | None = None  # in the widest float, and 0 at masked rows
    keep: Array | None = None
    attack: Array = None

    @property
    def xp(self) -> Any:
        return self.ops.xp

    @property
    def size(self) -> int:
        return int(self.pred.shape[len(self.batch)])

    @property
    def live(self) -> Array | None:
        """The rows that carry weight, or None for all."""
        return self.keep if self.weight is None else self.weight > 0

    @property
    def row_weight(self) -> Array | None:
        """The weight of each row with the mask folded in, or None if all count once."""
        if self.weight is None and self.keep is not None:
            return self.ops.widen(self.keep)
        return self.weight

    def only_live(self, values: Array, otherwise: Array) -> Array:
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
        """The weighted sum over the rows."""
        if self.weight is not None or self.keep is not None:
            values = self.weighted(values)
        return self.per_slice(self.ops.sum(values, len(self.batch) - values.ndim))

    def mass(self) -> Array:
        """The total weight."""
        return (
            self.row_count() if self.weight is None else self.per_slice(self.ops.sum(self.weight))
        )

    def row_count(self) -> Array:
        """The number of rows that are not masked."""
        if self.keep is None:
            return self.ops.full(self.batch, float(self.size))
        return self.per_slice(self.ops.sum(self.keep))

    def per_slice(self, reduced: Array) -> Array:
        """A result of reducing the rows, with every batch axis at its full size."""
        depth = len(self.batch)
        if not depth or tuple(reduced.shape[:depth]) == self.batch:
            return reduced
        return self.xp.broadcast_to(reduced, (*self.batch, *reduced.shape[depth:]))

    def rearranged(self, batch: tuple[int, ...], change: Callable[[Array], Array]) -> "Samples":
        """With another batch shape, into which `change` brings each array."""
        return Samples._make([self.ops, batch, *(x if x is None else change(x) for x in self[2:])])

    def among(self, member: Array) -> "Samples":
        """With the rows that are not `member` masked too."""
        weight = self.weight if self.weight is None else self.xp.where(member, self.weight, 0.0)
        return self._replace(
            weight=weight, keep=member if self.keep is None else self.keep & member
        )

    def scaled(self, factor: Array) -> "Samples":
        """With each row's weight multiplied by `factor`."""
        weight = self.row_weight
        return self._replace(weight=factor if weight is None else weight * factor)


class Reader(NamedTuple):
    """How a metric wants its inputs checked and decoded."""

    truth: Decoder
    pred: Decoder
    attack: Decoder | None = None
    whole_weights: bool = False

    @property
    def meaning(self) -> tuple[Any, ...]:
        """Equal for readers that decode alike, however they check. Those share statistics."""
        return tuple(part.positive if isinstance(part, labels.Split) else part for part in self[:3])

    def read(
        self, rows: Rows, immediate: bool, class_factor: Decoder | None = None
    ) -> tuple[Samples, Findings]:
        ops, audit = rows.ops, Audit(rows, immediate)
        truth = self.truth(rows.truth, Role.TRUTH, audit)
        pred = self.pred(rows.pred, Role.PRED, audit)
        attack = None if self.attack is None else self.attack(rows.attack, Role.ATTACK, audit)
        samples = Samples(ops, rows.batch, truth, pred, _read_weight(audit), rows.keep, attack)
        if class_factor is not None:
            samples = samples.scaled(class_factor(rows.truth, Role.TRUTH, audit))
        if self.whole_weights and samples.weight is not None:
            weight, detail = samples.weight, " (whole numbers, as each stands for repeated rows)"
            audit.require(Role.WEIGHT, Rule.DOMAIN, weight == ops.xp.floor(weight), weight, detail)
        if samples.weight is not None or samples.keep is not None:
            audit.note_live(samples.live)
        elif not rows.size:
            audit.findings = audit.findings._replace(live=False)
        return samples, audit.findings


def _read_weight(audit: Audit) -> Array | None:
    xp, rows = audit.ops.xp, audit.rows
    if rows.weight is None:
        return None
    weight = audit.ops.widen(rows.weight)
    checked = rows.weight if audit.ops.kind(rows.weight) == "float" else weight
    audit.require(Role.WEIGHT, Rule.WEIGHT, (checked >= 0) & (checked < xp.inf), rows.weight)
    return weight if rows.keep is None else xp.where(rows.keep, weight, 0.0)
