"""Checked, decoded rows: what the statistics are built from."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._intake import labels
from xpmetrics._intake.lookalikes import Lookalike
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.validation import Role, Rule, Validator, Validity

Decoder: TypeAlias = Callable[[Array, Role, Validator], Array]

KEPT_CELLS = "cells"  # the column that holds the mask of a multilabel truth's cells


_BY_ELEMENT = " (with axis=None, each cell is a row)"


class Samples(NamedTuple):
    ops: Backend
    batch: tuple[int, ...]
    truth: Array
    pred: Array
    weight: Array | None = None  # in the widest float, and 0 at masked rows
    keep: Array | None = None
    columns: Mapping[str, Array] = {}

    @property
    def xp(self) -> Any:
        return self.ops.xp

    @property
    def size(self) -> int:
        return int(self.pred.shape[len(self.batch)])

    @property
    def kept_cells(self) -> Array | None:
        """If rows may be masked in part. At a masked cell, truth and predicted flag are 0."""
        return self.columns.get(KEPT_CELLS)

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

    @property
    def weight_or_mask(self) -> Array | None:
        """`row_weight`, but a mask alone stays boolean, to be counted."""
        return self.keep if self.weight is None else self.weight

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

    def total_of_products(self, a: Array, b: Array) -> Array:
        """`total(a * b)`."""
        if self.weight is None and self.keep is None and a.ndim == len(self.batch) + 1:
            return self.per_slice(self.ops.sum_of_products(a, b))
        return self.total(a * b)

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


class Reader(NamedTuple):
    """How a metric wants its inputs checked and decoded."""

    truth: Decoder
    pred: Decoder
    columns: tuple[tuple[str, Decoder], ...] = ()
    whole_weights: bool = False
    by_cell: bool = False  # its statistics can leave out a cell, and keep the rest of the row
    lookalike: Lookalike | None = None

    @property
    def meaning(self) -> tuple[Any, ...]:
        """Equal for readers that decode alike, however they check. Those share statistics."""
        return tuple(
            part.positive if isinstance(part, labels.BinaryLabels) else part for part in self[:3]
        )

    def read(
        self,
        rows: Rows,
        class_factor: Decoder | None = None,
        *,
        may_wait: bool = False,
        defer: bool = False,
    ) -> tuple[Samples, Validity]:
        """A bad value raises if that is free to find out or `may_wait`, unless told to `defer`."""
        ops, columns = rows.ops, {}
        validator = Validator(rows, not defer and ops.runner.checks_at_once(may_wait))
        if (mask := rows.numeric_keep) is not None:
            validator.require(Role.WHERE, Rule.MASK, (mask == 0) | (mask == 1), mask)
        truth = self.truth(rows.truth, Role.TRUTH, validator)
        pred = self.pred(rows.pred, Role.PRED, validator)
        for name, decode in self.columns:
            validator.column = name
            columns[name] = decode(rows.columns[name], Role.COLUMN, validator)
        samples = Samples(ops, rows.batch, truth, pred, _read_weight(validator), rows.keep, columns)
        if rows.kept_cells is not None:
            samples = self._masking_cells(samples, rows.kept_cells, validator)
        if self.lookalike is not None:
            validator.note(Validity(evidence=self.lookalike.total(rows)))
        if class_factor is not None:
            samples = samples.scaled(class_factor(rows.truth, Role.TRUTH, validator))
        if self.whole_weights and samples.weight is not None:
            weight, detail = samples.weight, " (whole numbers, as each stands for repeated rows)"
            validator.require(
                Role.WEIGHT, Rule.DOMAIN, weight == ops.xp.floor(weight), weight, detail
            )
        if samples.weight is not None:
            validator.note_weight(ops.sum(samples.weight))
        elif samples.keep is not None:
            validator.note_weight(ops.widen(ops.xp.any(samples.keep, axis=-1)))
        elif not rows.size:
            validator.note_weight(0.0)
        return samples, validator.validity

    def _masking_cells(self, samples: Samples, kept: Array, validator: Validator) -> Samples:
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


def _read_weight(validator: Validator) -> Array | None:
    xp, rows = validator.ops.xp, validator.rows
    if rows.weight is None:
        return None
    weight = validator.ops.widen(rows.weight)
    checked = (
        validator.ops.comparable(rows.weight)
        if validator.ops.kind(rows.weight) == "float"
        else weight
    )
    validator.require(Role.WEIGHT, Rule.WEIGHT, (checked >= 0) & (checked < xp.inf), rows.weight)
    return weight if rows.keep is None else validator.ops.masked(rows.keep, weight, 0.0)
