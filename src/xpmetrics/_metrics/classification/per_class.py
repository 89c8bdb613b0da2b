"""Ratios of the counts of each class, and the ways to average them."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.conclusion import Context, warn
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import limits, options
from xpmetrics._intake.classes import counted_classes, label_list, two_classes
from xpmetrics._intake.outline import Outline, is_multilabel
from xpmetrics._intake.samples import Reader
from xpmetrics._metrics.families import MULTILABEL_FLAGS
from xpmetrics._statistics.base import Statistic
from xpmetrics._statistics.counts import (
    ClassCounts,
    Counts,
    CountsOfNegatives,
    FlagCounts,
    FlagCountsOfNegatives,
    negated_flags,
)
from xpmetrics._statistics.sums import Sum, WeightedSum

Average: TypeAlias = Literal["binary", "micro", "macro", "weighted", "samples"] | None
ZeroDivision: TypeAlias = Literal["warn"] | float


class Ratio(NamedTuple):
    """`hits / (hits + misses * per_miss + false_alarms * per_false_alarm)`."""

    name: str
    per_miss: float
    per_false_alarm: float

    def parts(self, counts: ClassCounts) -> tuple[Array, Array]:
        """Return the numerator and the denominator, with the shape of `counts.hits`."""
        errors = counts.misses * self.per_miss + counts.false_alarms * self.per_false_alarm
        return counts.hits, counts.hits + errors


PRECISION = Ratio("precision", 0.0, 1.0)
RECALL = Ratio("recall", 1.0, 0.0)
JACCARD = Ratio("jaccard", 1.0, 1.0)
# These two are the recall and the precision of the negatives.
SPECIFICITY = RECALL._replace(name="specificity")
NEGATIVE_PREDICTIVE_VALUE = PRECISION._replace(name="negative predictive value")
_WARNING_RATIOS = (
    "precision",
    "recall",
    "f-score",
    "jaccard",
    SPECIFICITY.name,
    NEGATIVE_PREDICTIVE_VALUE.name,
)


def f_score(beta: float) -> Ratio:
    """Return F-beta as a `Ratio`, by dividing its usual form through by 1 + beta²."""
    beta = options.number("beta", beta, 0, ends="[]")
    if beta == math.inf:
        return RECALL._replace(name="f-score")
    if beta > limits.BETA:
        raise ValueError(f"beta is over its limit of {limits.BETA:g}; infinity gives the recall")
    return Ratio("f-score", beta**2 / (1 + beta**2), 1 / (1 + beta**2))


def as_counts(rows: Outline) -> Callable[[Context, Array, int], Array]:
    """Return `convert(ctx, counts, axes)`, which makes integers of sums of whole weights.

    Other sums stay floats. `axes` is the number of axes that `counts` has after the batch.
    """
    kind = None if rows.weight_type is None else rows.weight_type.kind
    is_whole = rows.has_whole_weights

    def convert(ctx: Context, counts: Array, axes: int) -> Array:
        if is_whole and kind == "integer":
            most = ctx.xp.max(counts, axis=tuple(range(counts.ndim - axes, counts.ndim)))
            ctx.refuse(most >= 2.0**63, "a count overflows int64: give sample_weight as floats")
            ctx.warn(most > 2.0**53, "counts past 2**53 are rounded")
        return ctx.ops.as_int(counts) if is_whole else counts

    return convert


class ClassSelection(NamedTuple):
    """The classes that `labels` and `num_classes` select, and how to read and count them."""

    reader: Reader
    counts: Counts | FlagCounts
    columns: tuple[int, ...] | None = None  # of a multilabel problem, if not all
    listed: bool = True  # absent classes take part too

    @classmethod
    def of(
        cls, rows: Outline, labels: Any, num_classes: int | None, only_present: bool
    ) -> "ClassSelection":
        """Select the classes of these rows.

        `only_present` is for a result with an entry for each class, rather than an average.
        """
        if not is_multilabel(rows):
            classes = counted_classes(rows, labels, num_classes, only_present=only_present)
            counts = Counts(len(classes), anonymous=labels is None and not only_present)
            return cls(Reader(classes, classes), counts, listed=labels is not None)
        count = rows.pred_columns or 0
        columns = None
        if num_classes not in (None, count):
            raise ValueError(f"num_classes={num_classes}, but the labels have {count} columns")
        if labels is not None:
            columns = tuple(label_list(labels))
            if not all(column in range(count) for column in columns):
                raise ValueError(f"labels must be columns, 0 to {count - 1}, not {list(columns)}")
        return cls(MULTILABEL_FLAGS, FlagCounts(), columns)

    def of_chosen(self, ops: Backend, by_class: Array) -> Array:
        """Take the selected columns of a multilabel problem from the last axis."""
        if self.columns is None:
            return by_class
        return ops.xp.take(by_class, ops.as_int(ops.asarray(self.columns)), axis=by_class.ndim - 1)

    def chosen(self, ctx: Context, counts: ClassCounts) -> ClassCounts:
        """The counts of the selected classes; `seen` is positive for those to average over."""
        if self.columns is not None:
            parts = [self.of_chosen(ctx.ops, part) for part in counts[:-1]]
            counts = ClassCounts._make([*parts, counts.weight])
        return counts._replace(seen=ctx.xp.ones_like(counts.seen)) if self.listed else counts


def count_within_rows(
    ops: Backend, truth: Array, pred: Array, columns: tuple[int, ...] | None
) -> ClassCounts:
    """Count the hits and errors of each multilabel row, over `columns` or else over all.

    `truth` and `pred` are booleans `(..., rows, columns)`, and each field of the result is `(...,
    rows)`.
    """
    if columns is not None:
        index = ops.as_int(ops.asarray(columns))
        truth, pred = (ops.xp.take(x, index, axis=x.ndim - 1) for x in (truth, pred))
    hits = ops.sum(truth & pred)
    ones = ops.xp.ones_like(hits)
    return ClassCounts(
        hits, ops.sum(truth) - hits, ops.sum(pred) - hits, ones, ones * pred.shape[-1]
    )


def _row_ratio(
    ops: Backend, truth: Array, pred: Array, ratio: Ratio, columns: tuple[int, ...] | None
) -> Array:
    """Return `(..., rows, 3)`: the ratio or else 0, and flags for defined and for undefined."""
    above, below = ratio.parts(count_within_rows(ops, truth, pred, columns))
    defined = below > 0
    value = ops.divide(above, ops.xp.where(defined, below, 1.0))
    return ops.xp.stack([value, ops.widen(defined), ops.widen(~defined)], axis=-1)


class RatioAverager(NamedTuple):
    """Averages a ratio, and treats 0 / 0 as the `zero_division` option says."""

    substitute: float  # the value of 0 / 0; NaN leaves it out of an average
    warn_for: tuple[str, ...]  # the names of the ratios that warn of it

    @classmethod
    def of(cls, zero_division: ZeroDivision, warn_for: Any = None) -> "RatioAverager":
        names = _WARNING_RATIOS if warn_for is None else warn_for
        if zero_division == "warn":
            return cls(0.0, tuple(names))
        if zero_division == zero_division and zero_division not in (0, 1):
            raise ValueError(f"zero_division must be 'warn', 0, 1 or NaN, not {zero_division!r}")
        return cls(float(zero_division), ())

    def _warn(self, ctx: Context, ratio: Ratio, undefined: Array) -> None:
        if ratio.name in self.warn_for:
            advice = "choose the value with zero_division"
            ctx.warn(undefined, f"{ratio.name} is set to 0 where it divides 0 by 0: {advice}")

    def over_classes(
        self,
        ctx: Context,
        ratio: Ratio,
        counts: ClassCounts,
        average: Average,
        support: Array | None = None,
    ) -> Array:
        """Return the average `(*batch,)`, or `(*batch, classes)` if `average` is None.

        `support` weighs the classes, if that is not the true weight of each in `counts`.
        """
        xp, total = ctx.xp, ctx.ops.sum
        above, below = ratio.parts(counts)
        if average in ("micro", "binary"):
            above, below = total(above), total(below)
        members = counts.seen > 0
        undefined = below == 0
        self._warn(
            ctx, ratio, undefined & members if average in ("macro", "weighted") else undefined
        )
        scores = xp.where(undefined, self.substitute, ctx.ops.divide(above, below))
        if average not in ("macro", "weighted"):
            return scores
        members = members & (scores == scores)
        scores, weight = xp.where(members, scores, 0.0), ctx.ops.widen(members)
        if average == "weighted":
            # If none of the classes has any support, they count equally.
            support = weight * (counts.true if support is None else support)
            weight = xp.where(total(support)[..., None] > 0, support, weight)
        return ctx.ops.divide(total(scores * weight), total(weight))

    def over_rows(self, ctx: Context, ratio: Ratio, summed: WeightedSum) -> Array:
        """Return the mean over the rows, `(*batch,)`, from the sum of `_row_ratio`."""
        value, defined, undefined = (summed.total[..., column] for column in range(3))
        self._warn(ctx, ratio, undefined > 0)
        if math.isnan(self.substitute):
            mean = value / defined
        else:
            mean = (value + self.substitute * undefined) / (defined + undefined)
        return ctx.ops.clip(mean, None, 1.0)


class _SumOfNegatives(Sum):
    prepare = staticmethod(negated_flags)


def row_sums(classes: ClassSelection, ratios: tuple[Ratio, ...]) -> tuple[Sum, ...]:
    """Return the statistic that ``average="samples"`` needs for each ratio."""
    return tuple(Sum(_row_ratio, (ratio, classes.columns)) for ratio in ratios)


class RatioOptions(NamedTuple):
    """The options that precision, recall, the F-scores and Jaccard share."""

    labels: Any
    pos_label: Any
    average: Average
    num_classes: int | None
    averager: RatioAverager

    @classmethod
    def of(
        cls,
        labels: Any,
        pos_label: Any,
        average: Average,
        num_classes: int | None,
        zero_division: ZeroDivision,
        warn_for: Any = None,
    ) -> "RatioOptions":
        options.one_of("average", average, "binary", "micro", "macro", "weighted", "samples", None)
        if average != "binary" and pos_label not in (None, 1):
            advice = f"pass labels=[{pos_label!r}] for that class alone"
            warn(f"pos_label is ignored with average={average!r}: {advice}", UserWarning)
        return cls(
            labels, pos_label, average, num_classes, RatioAverager.of(zero_division, warn_for)
        )

    def plan(self, rows: Outline, ratios: tuple[Ratio, ...], pack: Any = None) -> Plan:
        """A plan for the one ratio, or for `pack(ctx, scores, support)` of several."""
        average, averager, classes = self.average, self.averager, self._classes(rows)

        def over_classes(ctx: Context, counts: ClassCounts) -> Any:
            counts = classes.chosen(ctx, counts)
            scores = [averager.over_classes(ctx, ratio, counts, average) for ratio in ratios]
            return pack(ctx, scores, counts.true) if pack else scores[0]

        def over_rows(ctx: Context, *sums: WeightedSum) -> Any:
            scores = [averager.over_rows(ctx, *pair) for pair in zip(ratios, sums, strict=True)]
            return pack(ctx, scores, None) if pack else scores[0]

        if average == "samples":
            return Plan(classes.reader, row_sums(classes, ratios), over_rows, None)
        # A ratio that counts no false alarms is a recall, which looks at one true class at a time.
        is_recall = average in ("binary", "macro", None) and not ratios[0].per_false_alarm
        return Plan(
            classes.reader, (classes.counts,), over_classes, None, depends_on_shares=not is_recall
        )

    def plan_of_negatives(self, rows: Outline, ratio: Ratio) -> Plan:
        """A plan for the ratio of each class's negatives, as if those were the class."""
        average, averager, classes = self.average, self.averager, self._classes(rows)
        if average == "samples":
            summed = _SumOfNegatives(_row_ratio, (ratio, classes.columns))
            return Plan(
                classes.reader, (summed,), lambda ctx, x: averager.over_rows(ctx, ratio, x), None
            )

        def formula(ctx: Context, negatives: ClassCounts, own: ClassCounts | None = None) -> Array:
            negatives = classes.chosen(ctx, negatives)
            if average == "micro":  # a class that takes no part still has true negatives
                negatives = negatives._replace(
                    hits=negatives.hits * ctx.ops.widen(negatives.seen > 0)
                )
            support = None if own is None else classes.chosen(ctx, own).true
            return averager.over_classes(ctx, ratio, negatives, average, support)

        statistics: tuple[Statistic, ...]
        if isinstance(classes.counts, Counts):
            count = classes.counts.classes
            statistics = CountsOfNegatives(count), Counts(count)
        else:
            statistics = FlagCountsOfNegatives(), classes.counts
        is_a_rate = average == "binary" and not ratio.per_false_alarm
        statistics = statistics if average == "weighted" else statistics[:1]
        return Plan(classes.reader, statistics, formula, None, depends_on_shares=not is_a_rate)

    def _classes(self, rows: Outline) -> ClassSelection:
        multilabel, average = is_multilabel(rows), self.average
        if average == ("binary" if multilabel else "samples"):
            kind = "multilabel input" if multilabel else "one label per row"
            raise ValueError(f"average={average!r} is not for {kind}: choose another average")
        if average != "binary":
            return ClassSelection.of(
                rows, self.labels, self.num_classes, only_present=average is None
            )
        advice = "; for more, choose an average other than 'binary'"
        split = two_classes(rows, self.pos_label, num_classes=self.num_classes, advice=advice)
        return ClassSelection(Reader(split, split), FlagCounts())
