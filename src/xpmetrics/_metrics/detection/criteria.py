"""A binary metric of predicted labels as the criterion for a threshold."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from xpmetrics._backend import HOST, Array, Backend, NativeArray, map_leaves
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.executor import Executor
from xpmetrics._engine.metric import METRICS, ConfiguredMetric, Metric, find, options_of
from xpmetrics._engine.options import canonical
from xpmetrics._engine.plan import Plan
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Mergeable
from xpmetrics._statistics.questions import (
    OperatingPoint,
    Problems,
    Question,
    Steps,
    finite_threshold,
)

# With no other options than these, no built-in criterion gains by an error.
_HARMLESS_OPTIONS = {"adjusted", "average", "beta", "normalize"}
_OF_THE_ROWS = ("pos_label", "labels", "num_classes", "from_logits", "class_weight", "ignore_index")
_ROUNDING = 2.0**-49  # relative; values this close are one value that was rounded in two ways
_STRETCH = 128  # steps that are ruled out together


class Criterion:
    """The metric as a function of the four counts of a confusion matrix.

    Its statistics are sums over the rows. So they are built once for one row of each kind, and at
    any threshold they are those four values times the counts.
    """

    def __init__(self, given: Any) -> None:
        metric, options = _fit_metric(given), options_of(given)
        self._key = metric, canonical(options)
        self.sign = 1.0 if metric.greater_is_better else -1.0
        # Whether a false positive or a false negative can never make it better.
        self.is_monotone = (
            METRICS.get(metric.name) is metric and options.keys() <= _HARMLESS_OPTIONS
        )
        configured = metric.configure(**options)
        self._plan, self._of_one_row = _on_each_kind_of_row(configured)
        self.range = configured.range(self._plan)
        self.depends_on_shares = configured.depends_on_shares(self._plan)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Criterion) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key[0])

    def merit(
        self, ops: Backend, tp: Array, fp: Array, positives: Array, negatives: Array
    ) -> Array:
        """The metric, negated if it is a loss, and -inf where it has no value. All broadcast."""
        fn, tn = ops.clip(positives - tp, 0.0), ops.clip(negatives - fp, 0.0)
        shape = np.broadcast_shapes(fn.shape, tn.shape)
        counts = [ops.xp.broadcast_to(x, shape) for x in (tp, fp, fn, tn)]
        values = map_leaves(partial(_times_counts, ops, counts), self._of_one_row)
        found = self.sign * self._plan.formula(Context(ops, shape), *values)
        return ops.xp.where(found == found, found, -math.inf)


def _fit_metric(given: Any) -> Metric:
    """The metric that a criterion names. Raise unless it judges predicted labels."""
    metric = find(given)
    if metric is None:
        raise TypeError(
            f"criterion is a plain function, {given!r}, which would have to be called for each "
            "threshold: define it with xpmetrics.extend.from_counts"
        )
    for name in options_of(given).keys() & {*_OF_THE_ROWS, "axis"}:
        raise TypeError(
            f"criterion sees only accepted and rejected rows, so it takes no {name}: pass what "
            "describes the rows to best_threshold itself"
        )
    if metric.prediction != "label" or metric.greater_is_better is None:
        raise ValueError(_unfit(metric.name))
    return metric


def _on_each_kind_of_row(metric: ConfiguredMetric) -> tuple[Plan, Any]:
    """The metric's plan, and the values of its statistics on the host, each `(4, *cells)`.

    The four slices hold one row each: a true and a false positive, a false and a true negative.
    """
    truth, pred = np.array([[[1], [0], [1], [0]], [[1], [1], [0], [0]]], bool)
    rows = lay_out(HOST, Inputs(truth, pred, np.ones((4, 1))), 1, ("y_true", "y_pred"))
    executor = Executor.of([metric], rows)
    (plan,) = executor.joint.plans
    if not all(isinstance(each, Mergeable) and each.additive for each in plan.statistics):
        raise ValueError(_unfit(metric.metric.name))
    with HOST.runner.context():
        values = executor.build_part()[0][0].values
        results = plan.formula(Context(HOST, (4,)), *values)
    if getattr(results, "shape", None) != (4,):
        raise ValueError(_unfit(metric.metric.name))
    return plan, values


def _unfit(name: str) -> str:
    return (
        "criterion must give one number for the counts of two classes, as f1_score does, but "
        f"{name} does not"
    )


def _times_counts(ops: Backend, counts: Sequence[Array], of_one_row: NativeArray) -> Array:
    """From four `counts` of `(...)`, and `(4, *cells)` on the host, make `(..., *cells)`."""
    if of_one_row.ndim > 1:
        cells = [_times_counts(ops, counts, x) for x in np.moveaxis(of_one_row, 1, 0)]
        return ops.xp.stack(cells, axis=counts[0].ndim)
    pairs = zip(counts, of_one_row.tolist(), strict=True)
    terms = [count if factor == 1 else count * float(factor) for count, factor in pairs if factor]
    return reduce(add, terms) if terms else ops.xp.zeros_like(counts[0])


def by_score_of_negatives(samples: Samples) -> Problems:
    """The problems with their classes swapped, so that a sweep has a step at each negative."""
    return Problems(~samples.truth, samples.pred, samples.weight, samples.keep)


@spec
class GreatestMerit(Question):
    """The greatest `Criterion.merit`, and the highest threshold that has it.

    A sweep may have steps only at its positives. The best of a monotone criterion lies at one of
    those. Any other is also asked of `by_score_of_negatives`, with `is_swapped`.
    """

    criterion: Criterion
    is_swapped: bool = False

    def blocks_at_once(self, ops: Backend) -> int:
        # With most steps ruled out, a block's time is that of the formula's many calls of Python.
        return 4 if self.criterion.is_monotone and ops.runner.drops_rows else 1

    def ask(self, steps: Steps) -> tuple[OperatingPoint, Array, Array]:
        """The best of these steps, and the weight of each class as `(..., 1)`."""
        ops, tp, fp, totals = steps.ops, steps.tp, steps.fp, [steps.positives, steps.negatives]
        if self.is_swapped:
            tp, fp, totals = fp, tp, totals[::-1]
        places = None
        if self.criterion.is_monotone and ops.runner.drops_rows and tp.ndim == 1:
            places = self._contenders(ops, tp, fp, totals)
            tp, fp = ops.take(tp, places), ops.take(fp, places)
        merit = self.criterion.merit(ops, tp, fp, *totals)
        best = _first_of_greatest(ops, merit)
        step = steps.only(best if places is None else ops.pick(places, best))
        threshold = finite_threshold(ops, step.threshold[..., 0])
        point = OperatingPoint._make((ops.pick(merit, best), threshold))
        return point, *(ops.xp.reshape(x, (*merit.shape[:-1], 1)) for x in totals)  # type: ignore[return-value]

    def _contenders(self, ops: Backend, tp: Array, fp: Array, totals: list[Array]) -> Array:
        """The places of the steps that may be best. The formula is spared most of the others.

        No step of a stretch beats the true positives of its last with the false ones of its first.
        """
        xp, size = ops.xp, tp.shape[0]
        if size < 8 * _STRETCH:
            return ops.arange(size)
        first = ops.arange(-(-size // _STRETCH)) * _STRETCH
        last = ops.clip(first + _STRETCH - 1, None, size - 1)
        corners = ops.take(tp, last), ops.take(fp, xp.stack([last, first]))
        merit = self.criterion.merit(ops, *corners, *totals)
        reached, possible = merit[0, :], merit[1, :]
        least = xp.max(reached)
        may_win = (possible >= least - 4 * _ROUNDING * xp.abs(least)) | (reached == least)
        places = ops.compress(may_win, first)[0][:, None] + ops.arange(_STRETCH)
        return ops.clip(xp.reshape(places, (-1,)), None, size - 1)

    def combine(self, ops: Backend, parts: Sequence[tuple[OperatingPoint, Array, Array]]) -> Any:
        _, positives, negatives = parts[0]
        # No step stands for accepting nothing, so that point is tried apart.
        nothing = ops.xp.zeros_like(positives)
        merit = self.criterion.merit(ops, nothing, nothing, positives, negatives)[..., 0]
        origin = OperatingPoint._make((merit, ops.xp.full_like(merit, math.inf)))
        best = best_of(ops, [origin, *(point for point, _, _ in parts)])
        has_both = ((positives > 0) & (negatives > 0))[..., 0]
        return OperatingPoint._make((ops.xp.where(has_both, best.value, math.nan), best.threshold))


def _is_greatest(ops: Backend, merit: Array) -> Array:
    """Flag the greatest values of `(..., points)`, and those that differ from them by rounding."""
    top = ops.xp.max(merit, axis=-1, keepdims=True)
    return (merit == top) | (merit >= top - _ROUNDING * ops.xp.abs(top))


def _first_of_greatest(ops: Backend, merit: Array) -> Array:
    return ops.argmin(ops.as_int(~_is_greatest(ops, merit)))


def best_of(ops: Backend, points: Sequence[OperatingPoint]) -> OperatingPoint:
    """For each slice: of the points of the greatest merit, the one with the highest threshold."""
    merit, threshold = (ops.xp.stack(field, axis=-1) for field in zip(*points, strict=True))
    # The lesser points go behind even a threshold of -inf.
    lowness = ops.clip(-threshold, None, float(np.finfo(np.float64).max))
    best = ops.argmin(ops.xp.where(_is_greatest(ops, merit), lowness, math.inf))
    return OperatingPoint._make((ops.pick(merit, best), ops.pick(threshold, best)))
