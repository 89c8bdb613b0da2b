"""The most positives that can be accepted at a false positive rate within a limit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.conclusion import Caution, Context
from xpmetrics._intake import options
from xpmetrics._statistics.questions import (
    ClassWeights,
    MinimumCostWithinLimit,
    OperatingPoint,
    Steps,
    Totals,
)
from xpmetrics._statistics.sweep import FromSweep, by_score

Answer = tuple[OperatingPoint, ClassWeights]


class RateLimits(NamedTuple):
    name: str
    rates: list[float]
    several: bool

    @classmethod
    def of(cls, name: str, given: Any) -> "RateLimits":
        several = isinstance(given, list | tuple) or len(getattr(given, "shape", ())) > 0
        rates = options.sequence(name, given) if several else [given]
        return cls(name, [options.number(name, rate, 0, 1, "[]") for rate in rates], several)

    def statistics(self, is_counted: bool) -> tuple[FromSweep, ...]:
        """`is_counted` says that the weights are whole."""
        # The rounding of a long sum of weights must not push a rate at its limit over it.
        slack = 2.0**-50 if is_counted else 2.0**-36
        limits = (rate * (1 + slack) for rate in self.rates)
        questions = (_WithTotals(_minus_accepted, (x,), passed=_is_over) for x in limits)
        return tuple(FromSweep(by_score, question) for question in questions)

    def accepted(
        self, ctx: Context, answers: Sequence[Answer], negatives: str, is_counted: bool
    ) -> OperatingPoint:
        """The weight of the positives at each limit, and its threshold."""
        count = answers[0][1].negatives
        for rate in self.rates if is_counted else ():
            caution = Caution(
                f"{self.name}={rate:g} is finer than the {negatives} can resolve, as that takes "
                f"{1 / (rate or 1):,.0f} of them: the result is that of {self.name}=0"
            )
            ctx.warn((count > 0) & (count * (rate * (1 + 2.0**-50)) < 1) & (rate > 0), caution)
        value: Array
        threshold: Array
        value, threshold = answers[0][0]
        if self.several:
            fields = zip(*(point for point, _ in answers), strict=True)
            value, threshold = (ctx.xp.stack(field, axis=-1) for field in fields)
        return OperatingPoint._make((0.0 - value, threshold))


class _WithTotals(MinimumCostWithinLimit):
    """Asking for the totals apart would need a whole sort, where this needs only a bracket."""

    def ask(self, steps: Steps) -> Any:
        return super().ask(steps), Totals().ask(steps)

    def combine(self, ops: Backend, parts: Sequence[Any]) -> Any:
        return super().combine(ops, [point for point, _ in parts]), parts[0][1]


def _is_over(steps: Steps, max_fpr: float) -> Array:
    return steps.fpr > max_fpr


def _minus_accepted(steps: Steps, max_fpr: float) -> Array:
    return steps.tp * (steps.ops.widen(_is_over(steps, max_fpr)) - 1) + 0 * steps.fpr
