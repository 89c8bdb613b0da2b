"""The weight of the misses and the false accepts at given thresholds."""

import math
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

from xpmetrics._backend import Array
from xpmetrics._intake import containers
from xpmetrics._intake.samples import Samples
from xpmetrics._statistics.base import Mergeable

# Up to here a comparison with each threshold is cheaper than a search among them.
_FEW_THRESHOLDS = 4


class Errors(NamedTuple):
    """Each has an axis of thresholds; with types, the negatives' have one of those after."""

    misses: Array
    positives: Array
    false_accepts: Array
    negatives: Array


@dataclass(eq=False, repr=False)
class ErrorsAt(Mergeable):
    """The weight of each kind of error when `score >= threshold` is accepted."""

    thresholds: Any  # as `containers.numeric_option` leaves them
    shape: tuple[int, ...]  # which they are given: the caller's batch axes, then the thresholds
    column: str | None = None  # a declared one, by whose types the negatives are counted apart
    types: int = 0
    value_type = Errors

    @property
    def cells(self) -> int:
        return (self.shape[-1] + 1) * (self.types + 2)

    def build(self, samples: Samples) -> Errors:
        ops, xp = samples.ops, samples.xp
        # Groups and resamples add a batch axis after the caller's.
        added = (1,) * (len(samples.batch) + 1 - len(self.shape))
        at = ops.widen(containers.to_numbers(ops, "threshold", self.thresholds))
        at = xp.reshape(at, (*self.shape[:-1], *added, self.shape[-1]))
        if self.column is None and at.shape[-1] <= _FEW_THRESHOLDS:
            errors = _by_comparing(samples, at[..., None, :])
        else:
            errors = self._by_searching(samples, xp.where(at == at, at, math.inf))
        misses = xp.where(at == at, errors.misses, math.nan)
        return Errors._make(map(samples.per_slice, (ops.widen(misses), *errors[1:])))

    def _by_searching(self, samples: Samples, at: Array) -> Errors:
        """Each row is tallied once, by its kind and the number of thresholds that accept it."""
        ops, xp, count = samples.ops, samples.xp, at.shape[-1]
        order = ops.sort_order(ops.keys(-at))[1]
        # A threshold of +inf accepts nothing.
        scores = ops.clip(ops.widen(samples.pred), None, sys.float_info.max)
        place = ops.count_up_to(ops.take(at, order), scores)
        kind = ops.as_int(~samples.truth)
        if self.column is not None:
            kind = kind * (samples.columns[self.column] + 1)
        tally = ops.scatter_add(kind * (count + 1) + place, samples.weight_or_mask, self.cells)
        tally = xp.reshape(tally, (*tally.shape[:-1], -1, count + 1))
        rejected = ops.running_sum(tally[..., 0, :])
        accepted = xp.flip(ops.running_sum(xp.flip(tally[..., 1:, :], axis=-1)), axis=-1)
        rank = ops.sort_order(order)[1]
        negatives = ops.take(accepted, rank[..., None, :] + 1), accepted[..., :1]
        false_accepts, totals = (
            x[..., 0, :] if self.column is None else xp.matrix_transpose(x) for x in negatives
        )
        return Errors(ops.take(rejected, rank), rejected[..., -1:], false_accepts, totals)


def _by_comparing(samples: Samples, at: Array) -> Errors:
    truth = samples.truth[..., None]
    accepted = (samples.ops.widen(samples.pred)[..., None] >= at) & (at < math.inf)
    return Errors._make(map(samples.total, (truth & ~accepted, truth, ~truth & accepted, ~truth)))
