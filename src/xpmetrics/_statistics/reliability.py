"""Rows binned by their confidence. A bin is `(a, b]`, and the first holds 0 too."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Mergeable, Statistic

# For each row: whether the outcome came about, and the confidence that it would.
Forecasts: TypeAlias = Callable[[Samples], tuple[Array, Array]]


class Reliability(NamedTuple):
    """Weighted sums, with a last axis of bins."""

    weight: Array
    outcome: Array
    confidence: Array


def _tally(samples: Samples, bins: Array, count: int, outcome: Array, sure: Array) -> Reliability:
    ops = samples.ops
    cells = ops.scatter_add(2 * bins + ops.as_int(outcome), samples.weight_or_mask, 2 * count)
    confidence = ops.scatter_add(bins, samples.weighted(sure), count)
    parts = cells[..., ::2] + cells[..., 1::2], cells[..., 1::2], confidence
    return Reliability._make(map(samples.per_slice, parts))


@spec
class EvenBins(Mergeable):
    forecasts: Forecasts
    count: int
    value_type = Reliability

    @property
    def cells(self) -> int:
        return 3 * self.count

    def build(self, samples: Samples) -> Reliability:
        ops, (outcome, sure) = samples.ops, self.forecasts(samples)
        # The nearest edge leaves one comparison to make, where a search would make several.
        nearest = ops.clip(ops.as_int(sure * self.count + 0.5), 0, self.count)
        edges = np.linspace(0, 1, self.count + 1)
        edges[0], edges[-1] = -math.inf, math.inf
        is_below = sure <= ops.take(ops.asarray(edges), nearest)
        bins = ops.clip(nearest - ops.as_int(is_below), None, self.count - 1)
        return _tally(samples, bins, self.count, outcome, sure)


@spec
class QuantileBins(Statistic):
    """The edges are interpolated quantiles, as if each row were repeated by its weight.

    If the lightest row weighs less than 1, that weight counts as one repeat.
    """

    forecasts: Forecasts
    count: int
    gathered = True

    @property
    def cells(self) -> int:
        return 3 * self.count

    def build(self, samples: Samples) -> Reliability:
        ops, (outcome, sure) = samples.ops, self.forecasts(samples)
        if self.count == 1:
            return EvenBins(self.forecasts, 1).build(samples)
        falling = -ops.xp.flip(self._edges(samples, sure), axis=-1)
        bins = self.count - 1 - ops.count_up_to(falling, -sure)
        return _tally(samples, bins, self.count, outcome, sure)

    def _edges(self, samples: Samples, sure: Array) -> Array:
        """Those between the bins, rounded as `numpy.percentile` rounds them."""
        ops, xp, weight = samples.ops, samples.xp, samples.row_weight
        keys = ops.keys(-samples.only_live(sure, 2.0))
        shares = np.linspace(0, 1, self.count + 1)[1:-1] * 100 / 100
        shares = ops.asarray(shares.reshape(*[1] * len(samples.batch), -1))
        if weight is None:
            rising, place = -ops.scores(ops.sort(keys), sure.dtype), (samples.size - 1) * shares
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
            rising, place = -ops.scores(keys, sure.dtype), (through[..., -1:] - 1) * shares
            last = ops.clip(ops.count(weight > 0) - 1, 0)[..., None]
            found = (ops.count_up_to(through, xp.floor(place) + step) for step in (0, 1))
            rows = [xp.minimum(each, last) for each in found]
        low, high = (ops.take(rising, each) for each in rows)
        part, gap = place - xp.floor(place), high - low
        return xp.where(part < 0.5, low + gap * part, high - gap * (1 - part))
