"""Detection cost functions: weighted sums of the two error rates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from xpmetrics._backend import Array, Backend, is_traced
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import NOT_NEGATIVE, Plan, Planner
from xpmetrics._intake import options
from xpmetrics._intake.outline import Outline
from xpmetrics._metrics.detection.error_rates import rates_of, read_threshold
from xpmetrics._metrics.families import (
    OF_RATES,
    ONE_CLASS,
    llr_reader,
    of_minimum_cost,
    undefined_as_nan,
)
from xpmetrics._statistics.errors import Errors
from xpmetrics._statistics.questions import OperatingPoint, Steps
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label

# ASVspoof's, for target, nontarget and spoof trials.
PRIORS = (0.9405, 0.0095, 0.05)
COSTS = (1.0, 10.0, 10.0)


@dataclass(eq=False, repr=False)
class _LinearCost:
    """The cost `fixed + miss * fnr + false_accept * fpr`, normalised.

    It is divided by the cost of rejecting everything or of accepting everything, whichever is less.
    The fields are arrays only if `min_tdcf` is given traced rates.
    """

    miss: Array | float
    false_accept: Array | float
    fixed: Array | float = 0.0

    def of(self, ops: Backend, fpr: Array, fnr: Array) -> Array:
        miss, false_accept = self.miss, self.false_accept
        # The lesser of the two, in a form that serves both floats and traced arrays.
        trivial = miss * (miss <= false_accept) + false_accept * (miss > false_accept)
        return ops.divide(self.fixed + miss * fnr + false_accept * fpr, self.fixed + trivial)

    def __call__(self, steps: Steps) -> Array:
        return self.of(steps.ops, steps.fpr, steps.fnr)


def detection_cost(p_target: float, c_miss: float, c_fa: float) -> _LinearCost:
    """Check the options of a DCF, and weight the cost of each error by the prior of its class."""
    prior = options.number("p_target", p_target, 0, 1)
    miss, false_accept = options.number("c_miss", c_miss, 0), options.number("c_fa", c_fa, 0)
    cost = _LinearCost(miss * prior, false_accept * (1 - prior))
    if not (cost.miss and 0 < cost.false_accept / cost.miss < math.inf):
        raise ValueError("p_target, c_miss and c_fa give two costs whose ratio float64 cannot hold")
    return cost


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


def min_dcf(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    p_target: float,
    c_miss: float = 1,
    c_fa: float = 1,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> OperatingPoint:
    """The least normalised detection cost over all thresholds.

    ::

        miss = c_miss * p_target
        false_accept = c_fa * (1 - p_target)
        min(miss * FNR + false_accept * FPR) / min(miss, false_accept)

    Conventions for (p_target, c_miss, c_fa) differ: VoxSRC has (0.05, 1, 1), NIST SRE08
    (0.01, 10, 1) and ASVspoof 5 (0.95, 1, 10).

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A score per row; a high one means positive.
    p_target
        The prior probability of a positive.
    c_miss, c_fa
        The cost of a miss and of a false accept.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    OperatingPoint
        ``value`` and ``threshold``, each of shape ``batch``.

    References
    ----------
    Brümmer and de Villiers (2013), The BOSARIS toolkit. arXiv:1304.2865

    Examples
    --------
    >>> [float(x) for x in xm.min_dcf([0, 1, 0, 1], [1, 2, 3, 4], p_target=0.05)]
    [0.5, 4.0]
    """
    return measure(min_dcf, locals())


@planner_of(min_dcf, "score", greater_is_better=False, **OF_RATES)
def _plan_min_dcf(p_target: float, c_miss: float, c_fa: float, pos_label: Any) -> Planner:
    return partial(
        of_minimum_cost, pos_label=pos_label, cost=detection_cost(p_target, c_miss, c_fa)
    )


def actual_dcf(
    y_true: ArrayLike,
    llr: ArrayLike,
    *,
    p_target: float,
    c_miss: float = 1,
    c_fa: float = 1,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> OperatingPoint:
    """The cost of `min_dcf` at the Bayes threshold for natural log-likelihood ratios.

    ::

        threshold = ln(c_fa * (1 - p_target) / (c_miss * p_target))

    Bad calibration can cost more than 1.

    Parameters
    ----------
    y_true
        The label of each row.
    llr
        A natural log-likelihood ratio per row, of the positive class over the negative.
    p_target
        The prior probability of a positive.
    c_miss, c_fa
        The cost of a miss and of a false accept.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    OperatingPoint
        ``value`` and ``threshold``, each of shape ``batch``.

    References
    ----------
    Brümmer and de Villiers (2013), The BOSARIS toolkit. arXiv:1304.2865

    Examples
    --------
    >>> [float(x) for x in xm.actual_dcf([0, 1, 0, 1], [-2, -1, -3, 4], p_target=0.5)]
    [0.5, 0.0]
    """
    return measure(actual_dcf, locals())


@planner_of(actual_dcf, "llr", greater_is_better=False, range=NOT_NEGATIVE, depends_on_shares=False)
def _plan_actual_dcf(p_target: float, c_miss: float, c_fa: float, pos_label: Any) -> Planner:
    cost = detection_cost(p_target, c_miss, c_fa)
    threshold = math.log(cost.false_accept / cost.miss)

    def formula(ctx: Context, errors: Errors) -> OperatingPoint:
        value = cost.of(ctx.ops, *rates_of(ctx, errors))[..., 0]
        return undefined_as_nan(
            ctx, OperatingPoint._make((value, ctx.xp.full_like(value, threshold)))
        )

    def plan(rows: Outline) -> Plan:
        at, _ = read_threshold(rows, threshold)
        return Plan(llr_reader(rows, pos_label), (at,), formula, ONE_CLASS)

    return plan


def min_tdcf(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    asv: Sequence[Any],
    version: Literal[2019, 2021] = 2021,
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
    """The least normalised tandem cost of a countermeasure in front of a speaker verifier.

    ::

        T, N, S = priors * costs
        C0 = T * asv.miss + N * asv.false_accept
        C1, C2 = T - C0, S * asv.spoof_accept
        min(C0 + C1 * FNR + C2 * FPR) / (C0 + min(C1, C2))

    Parameters
    ----------
    y_true
        The label of each row. Bona fide is positive.
    y_score
        The countermeasure's score for each row.
    asv
        The verifier's miss, false accept and spoof accept rates, as `asv_error_rates` gives them.
    version
        The ASVspoof edition. 2019 leaves C0, the cost of the verifier's own errors, out of the last
        line.
    priors, costs
        For target, nontarget and spoof trials. The defaults are ASVspoof 5's.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    OperatingPoint
        ``value`` and ``threshold``, each of shape ``batch``.

    References
    ----------
    Kinnunen et al. (2020), Tandem assessment of spoofing countermeasures and automatic speaker
    verification: fundamentals. arXiv:2007.05979

    Examples
    --------
    >>> tdcf = xm.min_tdcf([0, 1, 0, 1], [1, 2, 3, 4], asv=(0.02, 0.02, 0.8), version=2019)
    >>> float(tdcf.value)
    0.5
    """
    return measure(min_tdcf, locals())


def _traced_rates(given: Mapping[str, Any]) -> list[Any]:
    """Return the `asv` rates if JAX is tracing them, as they then decide the backend.

    Rates that are not traced are read as plain numbers, from whatever device holds them.
    """
    rates = options.sequence("asv", given["asv"], 3)
    return rates if is_traced(*rates) else []


@planner_of(min_tdcf, "score", greater_is_better=False, array_option=_traced_rates, **OF_RATES)
def _plan_min_tdcf(
    asv: Sequence[Any],
    version: Literal[2019, 2021],
    priors: Sequence[float],
    costs: Sequence[float],
    pos_label: Any,
) -> Planner:
    options.one_of("version", version, 2019, 2021)
    target, nontarget, spoof = expected_costs(priors, costs)
    rates = options.sequence("asv", asv, 3)
    traced = is_traced(*rates)
    if not traced:
        rates = [options.number("asv", rate, 0, 1, "[]") for rate in rates]
    why = "with these asv rates, priors and costs, a countermeasure has nothing to gain or lose"

    def cost_at(
        miss: Array | float, false_accept: Array | float, spoof_accept: Array | float
    ) -> tuple[_LinearCost, Array | bool]:
        """Return the countermeasure's cost at these rates, and whether they are unusable."""
        fixed = target * miss + nontarget * false_accept
        cost = _LinearCost(target - fixed, spoof * spoof_accept, fixed if version == 2021 else 0.0)
        impossible = (cost.miss <= 0) | (cost.fixed + cost.false_accept <= 0)
        for rate in (miss, false_accept, spoof_accept):
            impossible = impossible | (rate < 0) | (rate > 1)
        return cost, impossible

    if not traced and cost_at(*rates)[1]:
        raise ValueError(why)

    if not traced:
        return partial(of_minimum_cost, pos_label=pos_label, cost=cost_at(*rates)[0])

    # Planning has no backend, so traced rates become arrays only where they are used.
    def cost_on(ops: Backend) -> tuple[_LinearCost, Any]:
        return cost_at(*(ops.widen(ops.asarray(rate)) for rate in rates))

    def cost(steps: Steps) -> Array:
        return cost_on(steps.ops)[0](steps)

    def formula(ctx: Context, point: OperatingPoint) -> OperatingPoint:
        ctx.refuse(cost_on(ctx.ops)[1], why)
        return undefined_as_nan(ctx, point)

    return lambda rows: of_minimum_cost(rows, pos_label, cost)._replace(formula=formula)
