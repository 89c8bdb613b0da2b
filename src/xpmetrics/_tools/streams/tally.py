"""The running sums and counts of one metric in a stream."""

from operator import add
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._engine.executor import Executor
from xpmetrics._engine.plan import Plan
from xpmetrics._engine.reading import Built
from xpmetrics._intake.validation import Validity


class Tally(NamedTuple):
    """One metric's validity and mergeable statistics, all as floats."""

    validity: Validity
    values: list[Any]
    residues: list[Any]  # what rounding has dropped from each additive one, so that it cannot drift

    @classmethod
    def of(cls, ops: Backend, plan: Plan, built: Built, batch: tuple[int, ...]) -> "Tally":
        zeros = ops.full(batch, 0.0)
        validity = Validity._make(zeros + ops.widen(ops.asarray(x)) for x in built.validity[0])
        residues = [
            map_leaves(ops.xp.zeros_like, value) if statistic.additive else None
            for statistic, value in zip(plan.mergeable_statistics, built.values, strict=True)
        ]
        return cls(validity, built.values, residues)

    def merge(self, executor: Executor, place: int, other: "Tally") -> "Tally":
        ops = executor.rows.ops
        a, b = (x._as_built(ops, x.values) for x in (self, other))
        (validity,), values = executor.merge(place, a, b)
        lost = map_leaves(_lost(ops), self.residues, other.residues, a.values, b.values, values)
        return Tally(Validity._make(map(ops.widen, validity)), values, lost)

    def totals(self, ops: Backend) -> Built:
        """New arrays, as a formula may hand one to the caller."""
        values = [
            map_leaves(ops.copy, value) if residue is None else map_leaves(add, value, residue)
            for value, residue in zip(self.values, self.residues, strict=True)
        ]
        return self._as_built(ops, values)

    def _as_built(self, ops: Backend, values: list[Any]) -> Built:
        return Built([self.validity._replace(faults=ops.as_int(self.validity.faults))], values)


def _lost(ops: Backend) -> Any:
    def lost(from_a: Array, from_b: Array, a: Array, b: Array, total: Array) -> Array:
        xp = ops.xp
        now = xp.where(xp.abs(a) >= xp.abs(b), (a - total) + b, (b - total) + a)
        return from_a + from_b + xp.where(xp.isfinite(now), now, 0.0)

    return lost
