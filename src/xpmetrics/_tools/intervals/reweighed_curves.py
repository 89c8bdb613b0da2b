"""The answers of a sweep on each resample, from the table of `curves.py`.

`lead` stands for `(*batch, resamples)`, and any axis of classes.
"""

import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._statistics.questions import CumulativeSteps, GivenSteps, Question, Steps
from xpmetrics._statistics.reweighing import (
    UnitWeights,
    only_greatest,
    padded_like,
    typical_weight,
)
from xpmetrics._tools.intervals.curves import CurvesByUnit

_HALVINGS = 18  # which place a crossing to four millionths of its step
_STRIDE = 16  # steps, in the first and coarse search for the crossings
_MANY_RESAMPLES = 64  # for fewer, that search costs more than it saves

_CrossingTest: TypeAlias = Callable[[Array, Array], Array]  # `Question.crossed`, of `tp` and `fp`


class UnseenPair(NamedTuple):
    """A positive and a negative row to add to each resample, in the worst place or the best."""

    amounts: tuple[Array, Array]  # each `(*batch, resamples)`, in typical rows of its class
    per_class: bool  # see `ResultForm`


class _Accepted(NamedTuple):
    """The weight of one class that a resample accepts, step by step, in each of its variants.

    The variants differ in an unseen row, which has a step of its own before the table's first or
    after its last. So the steps of a variant are numbered from -1 to `steps`.
    """

    sums: Array  # (*lead, steps): of the rows that were seen
    at_top: Array  # (*lead, variants): the weight of an unseen row above them all
    at_bottom: Array  # and below them all

    @property
    def total(self) -> Array:
        return self.sums[..., -1:] + self.at_top + self.at_bottom

    def at(self, ops: Backend, step: Array) -> Array:
        """The weight at one step of each variant. Both are `(*lead, variants)`."""
        xp, last = ops.xp, self.sums.shape[-1] - 1
        seen = xp.where(step < 0, 0.0, ops.take(self.sums, ops.clip(step, 0, last)))
        return xp.where(step > last, self.total, seen + self.at_top)

    def whole(self, ops: Backend, variant: int) -> Array:
        """The weight at every step of one variant, `(*lead, steps + 2)`."""
        top, total = (x[..., variant : variant + 1] for x in (self.at_top, self.total))
        return ops.xp.concat([top, self.sums + top, total], axis=-1)


def answers(
    table: CurvesByUnit,
    questions: list[Question],
    weights: UnitWeights,
    unseen: UnseenPair | None,
    holds_totals: bool,
) -> list[list[Any]]:
    """The answer to each question, for each variant of the resamples.

    The first variant is a resample as it is. If there are `unseen` rows, it is followed by one with
    those in the worst place, and one with them in the best. With `holds_totals`, each class keeps
    its weight in every resample.
    """
    ops = weights.ops

    def accepted(table: CurvesByUnit) -> tuple[_Accepted, _Accepted]:
        return _accepted(table, weights, unseen, holds_totals)

    if weights.weights.shape[0] >= _MANY_RESAMPLES and all(x.has_crossing for x in questions):
        table = (
            ops.runner.if_free(lambda: _near_crossings(ops, table, questions, accepted)) or table
        )
    positives, negatives = accepted(table)
    threshold = ops.append(ops.prepend(math.inf, table.threshold), -math.inf)

    # The crossings of all the variants are searched for together, and need no whole curve.
    at_crossings = {
        place: question.answer(_at_crossing(ops, question, positives, negatives, table, threshold))
        for place, question in enumerate(questions)
        if question.has_crossing
    }

    def of_variant(variant: int) -> list[Any]:
        found = {at: map_leaves(itemgetter((..., variant)), x) for at, x in at_crossings.items()}
        if len(found) == len(questions):
            return list(found.values())
        tp, fp, scores = positives.sums, negatives.sums, table.threshold
        if variant:
            tp, fp, scores = positives.whole(ops, variant), negatives.whole(ops, variant), threshold
        steps = CumulativeSteps(ops, tp, fp, lambda: ops.xp.broadcast_to(scores, tp.shape))
        return [found[at] if at in found else x.answer(steps) for at, x in enumerate(questions)]

    return [of_variant(variant) for variant in range(positives.at_top.shape[-1])]


def _accepted(
    table: CurvesByUnit, weights: UnitWeights, unseen: UnseenPair | None, holds_totals: bool
) -> tuple[_Accepted, _Accepted]:
    """The positives and the negatives of each resample. The arguments are those of `answers`."""
    xp = weights.ops.xp
    tp, fp = _reweighed(table, weights, holds_totals)
    none = xp.zeros_like(tp[..., -1:])
    if unseen is None:
        return _Accepted(tp, none, none), _Accepted(fp, none, none)
    positive, negative = _unseen_weights(table, weights, unseen)

    def in_worst(row: Array) -> Array:
        return xp.concat([none, row, none], axis=-1)

    def in_best(row: Array) -> Array:
        return xp.concat([none, none, row], axis=-1)

    return (
        _Accepted(tp, at_top=in_best(positive), at_bottom=in_worst(positive)),
        _Accepted(fp, at_top=in_worst(negative), at_bottom=in_best(negative)),
    )


def _reweighed(table: CurvesByUnit, weights: UnitWeights, holds_totals: bool) -> list[Array]:
    """The table's `tp` and `fp` on each resample, as `(*lead, steps)`."""
    xp, units = weights.ops.xp, table.tp.shape[weights.depth]
    # An identity has one weight for its positive pairs and one for its negative pairs, so there may
    # be twice as many weights as units. Otherwise these are both all the weights.
    by_class = weights.weights[:, :units], weights.weights[:, -units:]
    found = []
    for of_units, own in zip((table.tp, table.fp), by_class, strict=True):
        sums = weights._replace(weights=own).total(of_units)
        if holds_totals:
            total, drawn = weights.plain_total(of_units[..., -1:]), sums[..., -1:]
            sums = sums * xp.where(drawn > 0, total / drawn, 0.0)
        found.append(sums)
    return found


def _unseen_weights(table: CurvesByUnit, weights: UnitWeights, unseen: UnseenPair) -> list[Array]:
    """The weights of the unseen positive and the unseen negative row, each `(*lead, 1)`."""
    ops, xp = weights.ops, weights.ops.xp
    totals = [weights.plain_total(x[..., -1:]) for x in (table.tp, table.fp)]
    squares = weights.plain_total(table.squares)
    rows = [
        typical_weight(ops, total, squares[..., side : side + 1], 0.0)
        for side, total in enumerate(totals)
    ]
    if table.tp.ndim > weights.depth + 2 and not unseen.per_class:
        # A mean over classes gets its unseen rows in the one problem that they would move most.
        shares = [xp.where(x > 0, x / total, 0.0) for x, total in zip(rows, totals, strict=True)]
        chosen = only_greatest(ops, xp.maximum(*shares)[..., 0])[..., None]
        rows = [xp.where(chosen, x, 0.0) for x in rows]
    return [x * padded_like(amount, x) for x, amount in zip(rows, unseen.amounts, strict=True)]


# Crossings


def _near_crossings(
    ops: Backend,
    table: CurvesByUnit,
    questions: list[Question],
    accepted: Callable[[CurvesByUnit], tuple[_Accepted, _Accepted]],
) -> CurvesByUnit:
    """The table without the steps that are far from every resample's crossing. It reads values.

    To reweigh the steps is most of the work. So a few of them are reweighed first, and show where
    the crossings lie. The last step stays, as it holds the totals.
    """
    xp, last = ops.xp, table.tp.shape[-1] - 1
    stops = ops.clip((ops.arange(last // _STRIDE + 1) + 1) * _STRIDE - 1, None, last)
    coarse = accepted(table.only(ops, stops))
    crossed = xp.stack(
        [_first_step_crossed(ops, _test_of(ops, x, *coarse), *coarse) for x in questions]
    )
    # A crossing is read together with the step before it and the step after it.
    first = min(max(int(xp.min(crossed)) * _STRIDE - 1, 0), last)
    stop = min((int(xp.max(crossed)) + 1) * _STRIDE + 1, last)
    return table.only(ops, ops.append(first + ops.arange(stop - first), last))


def _test_of(
    ops: Backend, question: Question, positives: _Accepted, negatives: _Accepted
) -> _CrossingTest:
    totals = {"positives": positives.total, "negatives": negatives.total}
    return lambda tp, fp: question.crossed(GivenSteps(ops, tp=tp, fp=fp, **totals))


def _at_crossing(
    ops: Backend,
    question: Question,
    positives: _Accepted,
    negatives: _Accepted,
    table: CurvesByUnit,
    threshold: Array,
) -> Steps:
    """Two steps, just before and just after each crossing. The fields are `(*lead, variants, 2)`.

    With many rows, a resample moves the crossing by less than a step of the table. So the rows of a
    range are taken as evenly spread, and the crossing is found within it. A true tie stays whole.
    `threshold` is that of the table, between those of the two unseen rows.
    """
    xp, size, classes = ops.xp, table.tp.shape[-1], (positives, negatives)
    is_crossed = _test_of(ops, question, positives, negatives)
    step = _first_step_crossed(ops, is_crossed, positives, negatives)
    starts = [xp.where(step < 0, 0.0, x.at(ops, step - 1)) for x in classes]
    rises = [x.at(ops, step) - start for x, start in zip(classes, starts, strict=True)]

    def between(share: Array) -> list[Array]:
        return [start + rise * share for start, rise in zip(starts, rises, strict=True)]

    before, after = xp.zeros_like(rises[0]), xp.ones_like(rises[0])
    if table.one_score is not None:
        is_tie = ops.take(ops.append(ops.prepend(True, table.one_score), True), step + 1)
        share = _bisected(ops, lambda x: is_crossed(*between(x)), before, _HALVINGS)
        before = xp.where(is_tie, 0.0, share)
        after = xp.where(is_tie, 1.0, share + 0.5**_HALVINGS)

    # The thresholds of the step before, of this one and of the next. Step -1 has the first.
    high, low, later = (
        ops.take(threshold, ops.clip(step + 1 + x, 0, size + 1)) for x in (-1, 0, 1)
    )

    def point(share: Array) -> dict[str, Array]:
        tp, fp = between(share)
        score = xp.where(xp.isfinite(high - low) & (share < 1), high + (low - high) * share, low)
        return {"tp": tp, "fp": fp, "threshold": score, "below": xp.where(share == 1, later, score)}

    first, second = point(before), point(after)
    fields = {name: xp.stack([first[name], second[name]], axis=-1) for name in first}
    for name, x in {"tp_before": first["tp"], "fp_before": first["fp"], "above": high}.items():
        fields[name] = xp.broadcast_to(x[..., None], fields["tp"].shape)
    fields["tp_added"] = fields["tp"] - fields["tp_before"]
    fields["positives"], fields["negatives"] = (x.total[..., None] for x in classes)
    return GivenSteps(ops, **fields)


def _first_step_crossed(
    ops: Backend, is_crossed: _CrossingTest, positives: _Accepted, negatives: _Accepted
) -> Array:
    """The first step at which `is_crossed(tp, fp)` holds, or else the last: `(*lead, variants)`."""
    size = positives.sums.shape[-1]

    def steps_in(share: Array) -> Array:
        return ops.as_int(share * (size + 1))

    def is_crossed_within(share: Array) -> Array:
        step = ops.clip(steps_in(share) - 1, 0)
        return is_crossed(*(ops.take(x.sums, step) + x.at_top for x in (positives, negatives)))

    # The search is for the share of the steps that lie before the crossing. It ends with strides of
    # at most one step, so it can reach each count from 0 to `size`.
    none = ops.xp.zeros_like(positives.at_top)
    passed = steps_in(_bisected(ops, is_crossed_within, none, size.bit_length()))
    return ops.xp.where(is_crossed(positives.at_top, negatives.at_top), -1, passed)


def _bisected(ops: Backend, holds: Callable[[Array], Array], zeros: Array, halvings: int) -> Array:
    """The greatest multiple of `2**-halvings` below 1 at which `holds` is false, or else 0."""

    def halved(state: tuple[Array, Array]) -> tuple[Array, Array]:
        share, stride = state
        tried = share + stride
        return ops.xp.where(holds(tried), share, tried), stride / 2

    return ops.runner.repeat(halved, (zeros, ops.full((), 0.5)), halvings, may_settle=False)[0]
