"""Detection cost functions: weighted sums of the two error rates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from xpmetrics._backend import Array, Backend, backend_for
from xpmetrics._engine.plan import Context, Plan
from xpmetrics._engine.registry import metric
from xpmetrics._engine.run import measure
from xpmetrics._intake import options
from xpmetrics._intake.rows import Rows
from xpmetrics._metrics.detection import (
    detection_reader,
    rates_of,
    read_threshold,
    undefined_as_nan,
)
from xpmetrics._metrics.ranking import ONE_CLASS
from xpmetrics._statistics.counts import Errors
from xpmetrics._statistics.questions import Least, OperatingPoint
from xpmetrics._statistics.steps import Steps
from xpmetrics._statistics.sweep import Ask
from xpmetrics._statistics.trials import by_score

# ASVspoof's, for target, nontarget and spoof trials.
PRIORS = (0.9405, 0.0095, 0.05)
COSTS = (1.0, 10.0, 10.0)


@dataclass(eq=False, repr=False)
class _Cost:
    """A linear cost, over that of the better system that ignores the scores."""

    miss: Array
    false_accept: Array
    fixed: Array = 0.0

    def of(self, ops: Backend, fpr: Array, fnr: Array) -> Array:
        miss, false_accept = self.miss, self.false_accept
        trivial = miss * (miss <= false_accept) + false_accept * (miss > false_accept)
        return ops.divide(self.fixed + miss * fnr + false_accept * fpr, self.fixed + trivial)

    def __call__(self, steps: Steps) -> Array:
        return self.of(steps.ops, steps.fpr, steps.fnr)


def _detection_cost(p_target: float, c_miss: float, c_fa: float) -> _Cost:
    prior = options.number("p_target", p_target, 0, 1)
    miss, false_accept = options.number("c_miss", c_miss, 0), options.number("c_fa", c_fa, 0)
    return _Cost(miss * prior, false_accept * (1 - prior))


def expected_costs(priors: Sequence[float], costs: Sequence[float]) -> list[float]:
    """Prior times cost for target, nontarget and spoof trials."""
    shares = [
        options.number("priors", x, 0, 1, "[]") for x in options.sequence("priors", priors, 3)
    ]
    if not math.isclose(sum(shares), 1, abs_tol=1e-6):
        raise ValueError(f"priors must sum to 1, but {tuple(shares)} sum to {sum(shares):g}")
    prices = [options.number("costs", x, 0, ends="[)") for x in options.sequence("costs", costs, 3)]
    products = [share * price for share, price in zip(shares, prices, strict=True)]
    if not products[0] or not any(products[1:]):
        raise ValueError("priors and costs must give both a miss and a false accept some cost")
    return products


@metric("score", greater_is_better=False)
def min_dcf(
    y_true: Array,
    y_score: Array,
    *,
    p_target: float,
    c_miss: float = 1,
    c_fa: float = 1,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> OperatingPoint:
    """The least normalised detection cost over all thresholds.

    The cost is ``c_miss * p * FNR + c_fa * (1 - p) * FPR`` with ``p = p_target``, over the smaller
    of its two coefficients. Conventions for (p_target, c_miss, c_fa) differ: VoxSRC has
    (0.05, 1, 1), NIST SRE08 (0.01, 10, 1) and ASVspoof 5 (0.95, 1, 10).

    Examples
    --------
    >>> [float(x) for x in xm.min_dcf([0, 1, 0, 1], [1, 2, 3, 4], p_target=0.05)]
    [0.5, 4.0]
    """
    needs = (Ask(by_score, Least(_detection_cost(p_target, c_miss, c_fa))),)

    def plan(rows: Rows) -> Plan:
        reader = detection_reader(rows, pos_label)
        return Plan(reader, needs, undefined_as_nan, ONE_CLASS, binnable=True)

    return measure(min_dcf, plan, y_true, y_score, sample_weight, where, axis, class_weight)


@metric("llr", greater_is_better=False)
def actual_dcf(
    y_true: Array,
    llr: Array,
    *,
    p_target: float,
    c_miss: float = 1,
    c_fa: float = 1,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> OperatingPoint:
    """The cost of `min_dcf` at the Bayes threshold for natural log-likelihood ratios.

    That threshold is ``ln(c_fa * (1 - p) / (c_miss * p))``. Bad calibration can cost more than 1.

    Examples
    --------
    >>> [float(x) for x in xm.actual_dcf([0, 1, 0, 1], [-2, -1, -3, 4], p_target=0.5)]
    [0.5, 0.0]
    """
    cost = _detection_cost(p_target, c_miss, c_fa)
    threshold = math.log(cost.false_accept / cost.miss)

    def formula(ctx: Context, errors: Errors) -> OperatingPoint:
        value = cost.of(ctx.ops, *rates_of(ctx, errors))[..., 0]
        return undefined_as_nan(ctx, OperatingPoint(value, ctx.xp.full_like(value, threshold)))

    def plan(rows: Rows) -> Plan:
        at, _ = read_threshold(rows, threshold)
        return Plan(detection_reader(rows, pos_label), (at,), formula, ONE_CLASS)

    return measure(actual_dcf, plan, y_true, llr, sample_weight, where, axis, class_weight)


@metric("score", greater_is_better=False)
def min_tdcf(
    y_true: Array,
    y_score: Array,
    *,
    asv: Sequence[Any],
    version: Literal[2019, 2021] = 2021,
    priors: Sequence[float] = PRIORS,
    costs: Sequence[float] = COSTS,
    pos_label: Any = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
) -> OperatingPoint:
    """The least normalised tandem cost of a countermeasure in front of a speaker verifier.

    Parameters
    ----------
    y_true
        Bona fide is positive.
    asv
        The verifier's miss, false accept and spoof accept rates, as `asv_error_rates` gives them.
    version
        The ASVspoof edition. 2021 includes the cost of the verifier's own errors; 2019 does not.
    priors, costs
        For target, nontarget and spoof trials.

    Examples
    --------
    >>> tdcf = xm.min_tdcf([0, 1, 0, 1], [1, 2, 3, 4], asv=(0.02, 0.02, 0.8), version=2019)
    >>> float(tdcf.value)
    0.5
    """
    options.one_of("version", version, 2019, 2021)
    target, nontarget, spoof = expected_costs(priors, costs)
    rates = options.sequence("asv", asv, 3)
    traced = backend_for(*rates).traced
    if not traced:
        rates = [options.number("asv", rate, 0, 1, "[]") for rate in rates]
    miss, false_accept, spoof_accept = rates
    fixed = target * miss + nontarget * false_accept
    cost = _Cost(target - fixed, spoof * spoof_accept, fixed if version == 2021 else 0.0)
    impossible = (cost.miss <= 0) | (cost.fixed + cost.false_accept <= 0)
    for rate in rates:
        impossible = impossible | (rate < 0) | (rate > 1)
    why = "with these asv rates, priors and costs, a countermeasure has nothing to gain or lose"
    if not traced and impossible:
        raise ValueError(why)

    def formula(ctx: Context, point: OperatingPoint) -> OperatingPoint:
        if traced:
            ctx.refuse(impossible, why)
        return undefined_as_nan(ctx, point)

    def plan(rows: Rows) -> Plan:
        needs = (Ask(by_score, Least(cost)),)
        return Plan(detection_reader(rows, pos_label), needs, formula, ONE_CLASS, binnable=True)

    return measure(
        min_tdcf, plan, y_true, y_score, sample_weight, where, axis, class_weight, None, rates
    )
