"""Metrics of a verifier that meets target, nontarget and spoof trials."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, backend_for
from xpmetrics._engine.run import refuse_lazy
from xpmetrics._intake import shapes, values
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._intake.samples import Reader
from xpmetrics._metrics.costs import COSTS, PRIORS, expected_costs, min_dcf
from xpmetrics._metrics.detection import error_rates
from xpmetrics._metrics.equal_error import equal_error_rate
from xpmetrics._statistics.questions import OperatingPoint


class AsvErrorRates(NamedTuple):
    miss: Array
    false_accept: Array
    spoof_accept: Array


class _Joined(NamedTuple):
    """The three kinds of trial in one array."""

    ops: Backend
    kind: Array  # 0 target, 1 nontarget, 2 spoof
    score: Array
    keep: Array


def asv_error_rates(target: Array, nontarget: Array, spoof: Array) -> AsvErrorRates:
    """A verifier's three error rates, for `min_tdcf`, from its scores on each kind of trial.

    They are taken at the ``"asvspoof"`` EER threshold of targets against nontargets.

    Examples
    --------
    >>> [float(rate) for rate in xm.asv_error_rates([4, 5], [1, 2], [0, 3])]
    [0.0, 0.5, 0.5]
    """

    def rates(trials: _Joined) -> AsvErrorRates:
        _, kind, score, keep = trials
        is_target, genuine, spoofed = kind == 0, keep & (kind != 2), keep & (kind != 1)
        at = equal_error_rate(is_target, score, method="asvspoof", where=genuine).threshold
        false_accept, miss = error_rates(is_target, score, threshold=at, where=genuine)
        spoof_accept, _ = error_rates(is_target, score, threshold=at, where=spoofed)
        spoilt = 0 * spoof_accept  # under a trace, a bad spoof score must not leave two numbers
        return AsvErrorRates(miss + spoilt, false_accept + spoilt, spoof_accept)

    result: AsvErrorRates = _on_trials("asv_error_rates", rates, target, nontarget, spoof)
    return result


def min_adcf(
    target: Array,
    nontarget: Array,
    spoof: Array,
    *,
    priors: Sequence[float] = PRIORS,
    costs: Sequence[float] = COSTS,
) -> OperatingPoint:
    """The least normalised architecture-agnostic cost of one score for all three kinds of trial.

    `priors` and `costs` are for target, nontarget and spoof trials; the defaults are ASVspoof 5's.

    Examples
    --------
    >>> [float(x) for x in xm.min_adcf([4, 5], [1, 2], [0, 3])]
    [0.0, 4.0]
    """
    prices = expected_costs(priors, costs)

    def least_cost(trials: _Joined) -> OperatingPoint:
        # With each kind weighted by its price, the two kinds of impostor are one class.
        ops, kind, score, keep = trials
        sizes = ops.scatter_add(kind, ops.widen(keep), 3)
        weight = ops.take(ops.asarray(prices) / sizes, kind)
        costs: dict[str, Any] = {
            "p_target": 0.5,
            "c_miss": prices[0],
            "c_fa": prices[1] + prices[2],
        }
        return min_dcf(kind == 0, score, sample_weight=weight, where=keep, **costs)

    result: OperatingPoint = _on_trials("min_adcf", least_cost, target, nontarget, spoof)
    return result


def _on_trials(name: str, compute: Callable[[_Joined], Any], *scores: Array) -> Any:
    refuse_lazy(name, *scores)

    def work(ops: Backend, *scores: Array) -> Any:
        names = zip(("target", "nontarget", "spoof"), scores, strict=True)
        parts = [lay_out(ops, Inputs(x, x), 0, (name, name)) for name, x in names]
        for part in parts:
            shapes.require_one_per_row(part)
            if part.names is not None:
                raise TypeError(f"{part.arguments[0]} must hold numbers, not strings")
            if part.keep is not None and not ops.traced and not ops.xp.any(part.keep):
                raise ValueError(f"{part.arguments[0]} is empty: every score is masked")
        try:
            return compute(_join(ops, parts))
        except ValueError:
            for part in parts:  # name the caller's own argument
                Reader(values.score, values.score).read(part, immediate=not ops.traced)
            raise

    return backend_for(*scores).run(work, *scores)


def _join(ops: Backend, parts: list[Rows]) -> _Joined:
    xp, scores = ops.xp, [part.pred for part in parts]
    if any(score.dtype != scores[0].dtype for score in scores):
        scores = [ops.widen(score) for score in scores]
    kinds = [ops.full((part.size,), kind, ops.int) for kind, part in enumerate(parts)]
    keeps = [ops.full((p.size,), True, xp.bool) if p.keep is None else p.keep for p in parts]
    return _Joined(ops, xp.concat(kinds), xp.concat(scores), xp.concat(keeps))
