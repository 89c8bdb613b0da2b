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

PointAndTotals = tuple[OperatingPoint, ClassWeights]


def slack_of_rates(is_counted: bool) -> float:
    """The rounding of a long sum of weights must not push a rate that is at its limit past it."""
    return 2.0**-50 if is_counted else 2.0**-36


class RateLimits(NamedTuple):
    """The limits on the false positive rate that an option, such as `max_fpr`, gives."""

    name: str  # of the option, for messages
    rates: list[float]
    several: bool  # the caller gave a sequence, so the result has a last axis of limits

    @classmethod
    def of(cls, name: str, given: Any) -> "RateLimits":
        several = isinstance(given, list | tuple) or len(getattr(given, "shape", ())) > 0
        rates = options.sequence(name, given) if several else [given]
        return cls(name, [options.number(name, rate, 0, 1, "[]") for rate in rates], several)

    def statistics(self, is_counted: bool) -> tuple[FromSweep, ...]:
        """Return a statistic for each limit. `is_counted` says that the weights are whole."""
        limits = (rate * (1 + slack_of_rates(is_counted)) for rate in self.rates)
        questions = (_MinimumCostAndTotals(_minus_accepted, (x,), passed=_is_over) for x in limits)
        return tuple(FromSweep(by_score, question) for question in questions)

    def accepted(
        self, ctx: Context, answers: Sequence[PointAndTotals], negatives: str, is_counted: bool
    ) -> OperatingPoint:
        """Return the weight of the positives that are accepted at each limit, and the threshold.

        `answers` are the values of `statistics`. `negatives` is the caller's word for them, in the
        warning that there are too few for a limit.
        """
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
        # The cost was minus the weight. Unlike a negation, this subtraction never gives -0.0.
        return OperatingPoint._make((0.0 - value, threshold))


class _MinimumCostAndTotals(MinimumCostWithinLimit):
    """The point of least cost, together with each class's total weight.

    A separate `Totals` question would need a whole sort, where this needs only a bracket.
    """

    def ask(self, steps: Steps) -> Any:
        return super().ask(steps), Totals().ask(steps)

    def combine(self, ops: Backend, parts: Sequence[Any]) -> Any:
        return super().combine(ops, [point for point, _ in parts]), parts[0][1]


def _is_over(steps: Steps, max_fpr: float) -> Array:
    return steps.fpr > max_fpr


def _minus_accepted(steps: Steps, max_fpr: float) -> Array:
    """Return a cost for each step: -tp within the limit, and 0 past it.

    The last term makes it NaN if there are no negatives.
    """
    return steps.tp * (steps.ops.widen(_is_over(steps, max_fpr)) - 1) + 0 * steps.fpr
