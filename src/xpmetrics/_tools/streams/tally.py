"""The running sums and counts of one metric in a stream."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._engine.gather import Gathered
from xpmetrics._engine.plan import Plan
from xpmetrics._engine.stream import mergeable_needs
from xpmetrics._intake.audit import Findings


class Tally(NamedTuple):
    """One metric's findings and mergeable statistics."""

    findings: Findings
    values: list[Any]
    residues: list[Any]  # what rounding has dropped from each additive one, so that it cannot drift

    @classmethod
    def of(cls, ops: Backend, plan: Plan, gathered: Gathered, batch: tuple[int, ...]) -> "Tally":
        zeros = ops.full(batch, 0.0)
        findings = Findings._make(zeros + ops.widen(ops.asarray(x)) for x in gathered.findings[0])
        residues = [
            map_leaves(ops.xp.zeros_like, value) if need.additive else None
            for need, value in zip(mergeable_needs(plan), gathered.values, strict=True)
        ]
        return cls(findings, gathered.values, residues)

    def merge(self, ops: Backend, plan: Plan, other: "Tally") -> "Tally":
        findings = self.found(ops).merge(ops, other.found(ops))
        values, residues = [], []
        for need, a, b, *lost in zip(
            mergeable_needs(plan),
            self.values,
            other.values,
            self.residues,
            other.residues,
            strict=True,
        ):
            values.append(need.merge(ops, a, b))
            residues.append(map_leaves(_lost(ops), *lost, a, b, values[-1]))
        return Tally(Findings._make(map(ops.widen, findings)), values, residues)

    def found(self, ops: Backend) -> Findings:
        faults, live, low, high = self.findings
        return Findings(ops.as_int(faults), live > 0, low, high)

    def totals(self) -> Sequence[Any]:
        return [
            value if residue is None else map_leaves(lambda a, b: a + b, value, residue)
            for value, residue in zip(self.values, self.residues, strict=True)
        ]


def _lost(ops: Backend) -> Any:
    def lost(from_a: Array, from_b: Array, a: Array, b: Array, total: Array) -> Array:
        xp = ops.xp
        now = xp.where(xp.abs(a) >= xp.abs(b), (a - total) + b, (b - total) + a)
        return from_a + from_b + xp.where(xp.isfinite(now), now, 0.0)

    return lost
