"""The weight of the misses and the false accepts at given thresholds."""

import math
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._intake import containers
from xpmetrics._intake.samples import Samples
from xpmetrics._statistics.base import Mergeable
from xpmetrics._statistics.reweighing import ResultForm, typical_weight

# Up to here a comparison with each threshold is cheaper than a search among them.
_FEW_THRESHOLDS = 4


class Errors(NamedTuple):
    """The weight of each kind of error, as `(*batch, thresholds)`, and of each class.

    The totals have a length of 1 on the axis of thresholds. If the negatives have types, their two
    arrays have a further last axis of types.
    """

    misses: Array
    positives: Array
    false_accepts: Array
    negatives: Array


@dataclass(eq=False, repr=False)
class ErrorsAt(Mergeable):
    """The weight of each kind of error when `score >= threshold` is accepted."""

    thresholds: Any  # as `containers.numeric_option` leaves them
    shape: tuple[int, ...]  # to reshape them to: the caller's batch axes, then the thresholds
    column: str | None = None  # a column of the metric's that gives each negative a type
    types: int = 0  # the number of those types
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
        # A threshold of NaN gives NaN.
        misses = xp.where(at == at, errors.misses, math.nan)
        return Errors._make(map(samples.per_slice, (ops.widen(misses), *errors[1:])))

    def unseen_rows(
        self, ops: Backend, value: Errors, squared: Errors, result: ResultForm
    ) -> list[Errors]:
        """A row of either class that is wrong at every threshold, or right at every one."""
        positive = typical_weight(ops, value.positives, squared.positives, 0.0)
        negative = typical_weight(ops, value.negatives, squared.negatives, 0.0)
        none = Errors._make(map(ops.xp.zeros_like, value))
        return [
            none._replace(positives=positive),
            none._replace(positives=positive, misses=none.misses + positive),
            none._replace(negatives=negative),
            none._replace(negatives=negative, false_accepts=none.false_accepts + negative),
        ]

    def _by_searching(self, samples: Samples, at: Array) -> Errors:
        """Count each row once, by its kind and by the number of thresholds that accept it.

        `at` is `(*batch, thresholds)`, in any order. Running sums of the counts give the errors.
        """
        ops, xp, count = samples.ops, samples.xp, at.shape[-1]
        order = ops.sort_order(ops.keys(-at))[1]
        # A threshold of +inf accepts nothing, not even a score of +inf.
        scores = ops.clip(ops.widen(samples.pred), None, sys.float_info.max)
        place = ops.count_up_to(ops.take(at, order), scores)
        # The kind is 0 for a positive, and for a negative 1 plus its type.
        kind = ops.as_int(~samples.truth)
        if self.column is not None:
            kind = kind * (samples.columns[self.column] + 1)
        histogram = ops.scatter_add(kind * (count + 1) + place, samples.weight_or_mask, self.cells)
        histogram = xp.reshape(histogram, (*histogram.shape[:-1], -1, count + 1))
        rejected = ops.running_sum(histogram[..., 0, :])
        accepted = xp.flip(ops.running_sum(xp.flip(histogram[..., 1:, :], axis=-1)), axis=-1)
        rank = ops.sort_order(order)[1]  # the inverse of `order`, back to the caller's
        negatives = ops.take(accepted, rank[..., None, :] + 1), accepted[..., :1]
        false_accepts, totals = (
            x[..., 0, :] if self.column is None else xp.matrix_transpose(x) for x in negatives
        )
        return Errors(ops.take(rejected, rank), rejected[..., -1:], false_accepts, totals)


def _by_comparing(samples: Samples, at: Array) -> Errors:
    """Compare every row with every threshold. `at` is `(*batch, 1, thresholds)`."""
    truth = samples.truth[..., None]
    accepted = (samples.ops.widen(samples.pred)[..., None] >= at) & (at < math.inf)
    return Errors._make(map(samples.total, (truth & ~accepted, truth, ~truth & accepted, ~truth)))
