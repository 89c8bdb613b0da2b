"""Rows binned by their confidence. A bin is `(a, b]`, and the first holds 0 too."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Mergeable, Statistic
from xpmetrics._statistics.reweighing import ResultForm, only_greatest, typical_weight

# For each row: whether the outcome came about, and the confidence that it would.
Forecasts: TypeAlias = Callable[[Samples], tuple[Array, Array]]


class Reliability(NamedTuple):
    """For each bin, as `(*batch, bins)`: its weight, and its weighted outcomes and confidences."""

    weight: Array
    outcome: Array
    confidence: Array


def _sums_by_bin(
    samples: Samples, bins: Array, count: int, outcome: Array, confidence: Array
) -> Reliability:
    """Sum the rows into `count` bins. `bins` holds the bin of each row, as `(*batch, rows)`."""
    ops = samples.ops
    # Each bin has two cells, one for each outcome, so that one pass gives two of the sums.
    cells = ops.scatter_add(2 * bins + ops.as_int(outcome), samples.weight_or_mask, 2 * count)
    total_confidence = ops.scatter_add(bins, samples.weighted(confidence), count)
    parts = cells[..., ::2] + cells[..., 1::2], cells[..., 1::2], total_confidence
    return Reliability._make(map(samples.per_slice, parts))


class _OfReliability(Statistic):
    """A statistic whose value is `Reliability`."""

    has_noise_floor = True

    def noise_alone(self, ops: Backend, resampled: Reliability, value: Reliability) -> Reliability:
        gap = ops.xp.where(value.weight > 0, (value.outcome - value.confidence) / value.weight, 0.0)
        return resampled._replace(outcome=resampled.outcome - gap * resampled.weight)

    def unseen_rows(
        self, ops: Backend, value: Reliability, squared: Reliability, result: ResultForm
    ) -> list[Reliability]:
        """A row of either outcome, in each bin or else in the lightest one that has rows."""
        weight = typical_weight(ops, value.weight, squared.weight, 0.0)
        if not result.per_class:
            weight = ops.xp.where(only_greatest(ops, weight / value.weight), weight, 0.0)
        confidence = ops.xp.where(weight > 0, weight * (value.confidence / value.weight), 0.0)
        return [Reliability(weight, outcome * weight, confidence) for outcome in (0.0, 1.0)]


@spec
class EvenBins(_OfReliability, Mergeable):
    """The `Reliability` of `count` bins of equal width."""

    forecasts: Forecasts
    count: int
    value_type = Reliability

    @property
    def cells(self) -> int:
        return 3 * self.count

    def build(self, samples: Samples) -> Reliability:
        ops, (outcome, confidence) = samples.ops, self.forecasts(samples)
        # The nearest edge leaves one comparison to make, where a search would make several.
        nearest = ops.clip(ops.as_int(confidence * self.count + 0.5), 0, self.count)
        edges = np.linspace(0, 1, self.count + 1)
        edges[0], edges[-1] = -math.inf, math.inf
        is_below = confidence <= ops.take(ops.asarray(edges), nearest)
        bins = ops.clip(nearest - ops.as_int(is_below), None, self.count - 1)
        return _sums_by_bin(samples, bins, self.count, outcome, confidence)


@spec
class QuantileBins(_OfReliability):
    """The `Reliability` of `count` bins of about equal weight.

    The edges are interpolated quantiles, as if each row were repeated by its weight. If the
    lightest row weighs less than 1, that weight counts as one repeat.
    """

    forecasts: Forecasts
    count: int
    gathered = True

    @property
    def cells(self) -> int:
        return 3 * self.count

    def build(self, samples: Samples) -> Reliability:
        ops, (outcome, confidence) = samples.ops, self.forecasts(samples)
        if self.count == 1:
            return EvenBins(self.forecasts, 1).build(samples)
        # Both are negated, so that a confidence on an edge goes to the bin below it.
        falling = -ops.xp.flip(self._edges(samples, confidence), axis=-1)
        bins = self.count - 1 - ops.count_up_to(falling, -confidence)
        return _sums_by_bin(samples, bins, self.count, outcome, confidence)

    def _edges(self, samples: Samples, confidence: Array) -> Array:
        """Return the inner edges, `(*batch, count - 1)`, rounded as by `numpy.percentile`."""
        ops, xp, weight = samples.ops, samples.xp, samples.row_weight
        # The keys rise with the confidence. Rows of no weight get 2, and so go last.
        keys = ops.keys(-samples.only_live(confidence, 2.0))
        # To percent and back, which rounds as a call of `numpy.percentile` would.
        on_host = np.linspace(0, 1, self.count + 1)[1:-1] * 100 / 100
        shares = ops.asarray(on_host.reshape(*[1] * len(samples.batch), -1))
        if weight is None:
            rising, place = (
                -ops.scores(ops.sort(keys), confidence.dtype),
                (samples.size - 1) * shares,
            )
            rows = [ops.clip(ops.as_int(place) + step, None, samples.size - 1) for step in (0, 1)]
        else:
            keys, order = ops.sort_order(keys)
            lightest = xp.min(xp.where(weight > 0, weight, 1.0), axis=-1, keepdims=True)
            # So many repeats leave nothing to interpolate, and more could overflow their total.
            least_unit = ops.sum(weight)[..., None] * 2.0**-900
            repeats = ops.take(weight, order) / xp.maximum(
                ops.clip(lightest, None, 1.0), least_unit
            )
            through = ops.running_max(ops.running_sum(repeats))
            rising, place = -ops.scores(keys, confidence.dtype), (through[..., -1:] - 1) * shares
            last = ops.clip(ops.count(weight > 0) - 1, 0)[..., None]
            found = (ops.count_up_to(through, xp.floor(place) + step) for step in (0, 1))
            rows = [xp.minimum(each, last) for each in found]
        low, high = (ops.take(rising, each) for each in rows)
        part, gap = place - xp.floor(place), high - low
        # Interpolating from the nearer end keeps the result between the two.
        return xp.where(part < 0.5, low + gap * part, high - gap * (1 - part))
