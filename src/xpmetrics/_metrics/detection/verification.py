"""Metrics of a verifier that meets target, nontarget and spoof trials."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from xpmetrics._backend import Array, named_result
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.executor import Executor
from xpmetrics._engine.metric import metric_of, planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake.decoders import indicator
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._metrics.detection.costs import COSTS, PRIORS, detection_cost, expected_costs
from xpmetrics._metrics.detection.equal_error import equal_error_rate
from xpmetrics._metrics.detection.error_rates import error_rates
from xpmetrics._metrics.detection.trial_kinds import JoinedTrials, on_trials
from xpmetrics._metrics.families import OF_RATES, detection_reader, undefined_as_nan
from xpmetrics._statistics.base import Mergeable
from xpmetrics._statistics.questions import MinimumCost, OperatingPoint, Problems, finite_threshold
from xpmetrics._statistics.sweep import FromSweep, by_score
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray


@named_result
class AsvErrorRates(NamedTuple):
    """A speaker verifier's error rates, from `asv_error_rates`."""

    miss: ResultArray
    false_accept: ResultArray
    spoof_accept: ResultArray


def asv_error_rates(target: ArrayLike, nontarget: ArrayLike, spoof: ArrayLike) -> AsvErrorRates:
    """A verifier's three error rates, for `min_tdcf`, from its scores on each kind of trial.

    ::

        miss = mean(target < threshold)
        false_accept = mean(nontarget >= threshold)
        spoof_accept = mean(spoof >= threshold)

    The threshold is that of the ``"asvspoof"`` EER of targets against nontargets.

    Parameters
    ----------
    target, nontarget, spoof
        The verifier's scores on each kind of trial, as three vectors.

    Returns
    -------
    AsvErrorRates
        The three rates, as scalars.

    References
    ----------
    Kinnunen et al. (2020), Tandem assessment of spoofing countermeasures and automatic speaker
    verification: fundamentals. arXiv:2007.05979

    Examples
    --------
    >>> [float(rate) for rate in xm.asv_error_rates([4, 5], [1, 2], [0, 3])]
    [0.0, 0.5, 0.5]
    """

    def rates(trials: JoinedTrials) -> AsvErrorRates:
        ops, kind, score, keep, _ = trials
        is_target, genuine, spoofed = kind == 0, keep & (kind != 2), keep & (kind != 1)
        point = equal_error_rate(is_target, score, method="asvspoof", where=genuine)
        at = finite_threshold(ops, point.threshold)
        false_accept, miss = error_rates(is_target, score, threshold=at, where=genuine)
        spoof_accept, _ = error_rates(is_target, score, threshold=at, where=spoofed)
        spoilt = 0 * spoof_accept  # under a trace, a bad spoof score must not leave two numbers
        return AsvErrorRates(miss + spoilt, false_accept + spoilt, spoof_accept)

    vectors = {"target": target, "nontarget": nontarget, "spoof": spoof}
    result: AsvErrorRates = on_trials("asv_error_rates", rates, vectors)
    return result


def min_adcf(
    target: ArrayLike,
    nontarget: ArrayLike,
    spoof: ArrayLike,
    *,
    priors: Sequence[float] = PRIORS,
    costs: Sequence[float] = COSTS,
) -> OperatingPoint:
    """The least normalised architecture-agnostic cost of one score for all three kinds of trial.

    ::

        T, N, S = priors * costs
        min(T * FNR + N * FPR_nontarget + S * FPR_spoof) / min(T, N + S)

    The tools take it on rows, with targets as the positive class and a flag for each spoof:
    ``xm.evaluate("min_adcf", is_target, score, is_spoof=is_spoof)``.

    Parameters
    ----------
    target, nontarget, spoof
        The verifier's scores on each kind of trial, as three vectors.
    priors, costs
        For target, nontarget and spoof trials. The defaults are ASVspoof 5's.

    Returns
    -------
    OperatingPoint
        ``value`` and ``threshold``, as scalars.

    References
    ----------
    Shim et al. (2024), a-DCF: an architecture agnostic metric with application to spoofing-robust
    speaker verification. arXiv:2403.01355

    Examples
    --------
    >>> [float(x) for x in xm.min_adcf([4, 5], [1, 2], [0, 3])]
    [0.0, 4.0]
    """
    metric = metric_of(min_adcf).configure(priors=priors, costs=costs)

    def least_cost(trials: JoinedTrials) -> Any:
        ops, kind, score, keep, _ = trials
        inputs = Inputs(kind == 0, score, None, keep, {"is_spoof": kind == 2})
        return Executor.of([metric], lay_out(ops, inputs, 0, ("target", "nontarget"))).run()[0]

    vectors = {"target": target, "nontarget": nontarget, "spoof": spoof}
    result: OperatingPoint = on_trials("min_adcf", least_cost, vectors)
    return result


def _of_rows(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    is_spoof: ArrayLike,
    priors: Sequence[float] = PRIORS,
    costs: Sequence[float] = COSTS,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> OperatingPoint:
    """`min_adcf` as the tools take it: targets are positive, and `is_spoof` divides the others."""
    return measure(_of_rows, locals())


@planner_of(
    _of_rows, "score", known_as=min_adcf, greater_is_better=False, columns=("is_spoof",), **OF_RATES
)
def _plan_min_adcf(priors: Sequence[float], costs: Sequence[float], pos_label: Any) -> Planner:
    prices = tuple(expected_costs(priors, costs))
    cost = MinimumCost(detection_cost(0.5, prices[0], prices[1] + prices[2]))
    statistics = FromSweep(_PriceWeighting(prices), cost, by_row=False), _KindTotals()

    def formula(ctx: Context, point: OperatingPoint, totals: Array) -> OperatingPoint:
        value = ctx.xp.where(ctx.xp.all(totals > 0, axis=-1), point.value, math.nan)
        return undefined_as_nan(ctx, OperatingPoint._make((value, point.threshold)))

    def plan(rows: Outline) -> Plan:
        reader = detection_reader(rows, pos_label)._replace(columns=(("is_spoof", indicator),))
        return Plan(reader, statistics, formula, "it needs target, nontarget and spoof trials")

    return plan


def _kinds(samples: Samples) -> Array:
    """Return 0 for each target trial, 1 for each nontarget and 2 for each spoof."""
    return samples.ops.as_int(~samples.truth) * (
        1 + samples.ops.as_int(samples.columns["is_spoof"])
    )


@spec
class _KindTotals(Mergeable):
    """The weight of the target, nontarget and spoof trials: `(*batch, 3)`."""

    def build(self, samples: Samples) -> Array:
        return samples.per_slice(
            samples.ops.scatter_add(_kinds(samples), samples.weight_or_mask, 3)
        )


@spec
class _PriceWeighting:
    """Makes one binary problem of the three kinds of trial.

    Each kind is reweighted so that its total is its price, which is its prior times its cost. The
    false accept rate of nontargets and spoofs together is then the a-DCF's mix of their two rates.
    """

    prices: tuple[float, ...]

    def __call__(self, samples: Samples) -> Problems:
        ops, totals = samples.ops, _KindTotals().build(samples)
        factors = ops.asarray(self.prices) / ops.xp.where(totals > 0, totals, 1.0)
        return by_score(samples.scaled(ops.take(factors, _kinds(samples))))
