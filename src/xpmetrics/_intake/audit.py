"""Checks on values: raised at once on the host, remembered as flags on a device or in a trace."""

import math
from collections.abc import Iterator
from enum import Enum, IntEnum
from typing import NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.rows import Rows


class Role(IntEnum):
    TRUTH = 0
    PRED = 1
    WEIGHT = 2
    CLASS_WEIGHT = 3
    ATTACK = 4

    def argument(self, arguments: tuple[str, str]) -> str:
        return (*arguments, "sample_weight", "class_weight", "attack")[self]


class Rule(Enum):
    NUMBER = "must not hold NaN"
    FINITE = "must be finite, not NaN or infinite"
    WEIGHT = "must be finite and not negative"
    LABEL = "must hold class labels or ids, not continuous values, NaN or missing ones"
    KNOWN = "must hold only the expected labels"
    PROBABILITY = "must hold probabilities in [0, 1]"
    DOMAIN = "must lie in the metric's domain"


# Each role has a bit for each rule, so that any number of faults fit one integer.
_BITS = {
    (role, rule): 1 << (len(Rule) * role + place)
    for role in Role
    for place, rule in enumerate(Rule)
}
PRED_FAULTS = sum(_BITS[Role.PRED, rule] for rule in Rule)


def describe(faults: int, arguments: tuple[str, str]) -> Iterator[str]:
    for (role, rule), bit in _BITS.items():
        if faults & bit:
            # The value itself is gone by now, so name the likeliest one that the rule does not.
            also = ", and no NaN" if rule is Rule.PROBABILITY else ""
            yield f"{role.argument(arguments)} {rule.value}{also}"


class Findings(NamedTuple):
    """What an audit learnt, per batch slice. Plain Python values mean that all is well."""

    faults: Array = 0
    live: Array = True  # some row is neither masked nor weightless
    low: Array = math.inf  # the least and greatest label taken as the one negative class
    high: Array = -math.inf

    def merge(self, ops: Backend, other: "Findings") -> "Findings":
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
        return Findings(self.faults | other.faults, self.live | other.live, low, high)


CLEAN = Findings()


class Audit:
    """Checks the values of one block of rows."""

    def __init__(self, rows: Rows, immediate: bool) -> None:
        self.rows = rows
        self.ops = rows.ops
        self.immediate = immediate
        self.findings = CLEAN

    def require(self, role: Role, rule: Rule, ok: Array, values: Array, detail: str = "") -> bool:
        """Check the rows that are not masked. True if even masked ones are known to pass."""
        if self.immediate and self.ops.all(ok):
            return True
        xp, rows = self.ops.xp, self.rows
        depth = len(rows.batch)
        if rows.keep is not None:
            ok = ok | ~(rows.keep if ok.ndim == depth + 1 else rows.keep[..., None])
        # One broken model does not fail a population.
        if self.immediate and not (role is Role.PRED and depth):
            if not xp.all(ok):
                found = self._first(role, ok, values)
                raise ValueError(f"{role.argument(rows.arguments)} {rule.value}{detail}: {found}")
            return False
        failed = self.ops.as_int(~xp.all(ok, axis=tuple(range(depth, ok.ndim))))
        self.findings = self.findings._replace(
            faults=self.findings.faults | failed * _BITS[role, rule]
        )
        return False

    def _first(self, role: Role, ok: Array, values: Array) -> str:
        ops, rows = self.ops, self.rows
        flat = int(ops.argmin(ops.as_int(ops.xp.reshape(ok, (-1,)))))
        index = [int(i) for i in np.unravel_index(flat, tuple(ok.shape))]
        index = [i if size > 1 else 0 for i, size in zip(index, values.shape, strict=True)]
        value = ops.to_host(values[tuple(index)]).item()
        names = rows.attack_names if role is Role.ATTACK else rows.names
        labelled = role is not Role.WEIGHT and (role is not Role.PRED or rows.text_pred)
        if names is not None and labelled and value == value:
            value = names[int(value)]
        depth = len(rows.batch)
        index[depth] += rows.start
        if rows.pooled is not None:
            index[:1] = map(int, np.unravel_index(index[0], rows.pooled))
        elif math.prod(values.shape[:depth]) == 1:
            index = index[depth:]
        return f"found {value!r} at position {index[0] if len(index) == 1 else tuple(index)}"

    def note(self, findings: Findings) -> None:
        """Add what is known of the one negative label."""
        live = self.findings.live
        self.findings = self.findings.merge(self.ops, findings)._replace(live=live)

    def note_live(self, live: Array) -> None:
        self.findings = self.findings._replace(live=self.ops.xp.any(live, axis=-1))
