"""Answers that lie at one crossing, without sorting all the rows.

A sample gives two scores between which the crossing very likely lies. One pass weighs the rows
above and below them, and only those between are sorted. The bracket is then checked, so a sample
that misleads costs time and never changes an answer.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._statistics.questions import GivenSteps, Problems, Question, Steps
from xpmetrics._statistics.sorted_classes import RangeFrame, SortedClasses

_LEAST_STRIDE = 128  # at most one row in so many is sampled
_LARGEST_SAMPLE = 1 << 18
_CANDIDATES = 512  # the sampled scores of each class that are tried as a bracket's ends
_STANDARD_ERRORS = 3.5  # how far a bracket reaches to each side of the sample's crossing
# Costs are counted in shares of the rows that have to be sorted.
_PASS = 0.13  # one bracket's pass over the rows
_BUDGET = 0.45  # past this, it is better to sort all of them

T = TypeVar("T")
U = TypeVar("U")


def sample_places(ops: Backend, size: int) -> Array:
    """Return the rising places of the rows to sample, among `size` rows."""
    stride = max(_LEAST_STRIDE, size // _LARGEST_SAMPLE)
    place = ops.arange(size // stride)
    # One row of each stride. Its offset is the fraction of place / golden ratio, in 32-bit fixed
    # point, so that no period in the rows lines up with the sample.
    return place * stride + ((place * 0x9E3779B9 & 0xFFFFFFFF) * stride >> 32)


class BracketedRows(NamedTuple):
    """The rows that lie within a bracket, and the total weights of those that do not."""

    outside: list[Array]  # the weight of the positives above and below, and then of the negatives
    inside: Problems


class Bracket(NamedTuple):
    """A range of scores, and the questions whose crossings should lie in it, by their places.

    `first` and `last` are the sort keys of its highest and lowest score, each of shape `(1,)`. Both
    are included. None leaves that end open.
    """

    first: Array | None
    last: Array | None
    questions: dict[int, Question]

    def cut(self, ops: Backend, problems: Problems) -> BracketedRows:
        """Divide a block of one problem, of shape `(rows,)`, at the ends of this bracket."""
        keys, keep, weight = ops.keys(problems.score), problems.keep, problems.weight
        nowhere = ops.full((problems.score.shape[0],), False, ops.xp.bool)
        above = nowhere if self.first is None else keys < self.first
        below = nowhere if self.last is None else keys > self.last
        inside = ~(above | below)
        if keep is not None:
            above, below, inside = above & keep, below & keep, inside & keep
        cells = [
            own & end for own in (problems.positive, ~problems.positive) for end in (above, below)
        ]
        outside = [ops.sum(x) if weight is None else ops.sum_where(x, weight) for x in cells]
        given = [x for x in (problems.positive, problems.score, weight) if x is not None]
        return BracketedRows(outside, Problems(*ops.compress(inside, *given)))

    def answers(self, ops: Backend, cuts: Sequence[BracketedRows]) -> dict[int, Any] | None:
        """Answer its questions from all the blocks that it has cut.

        Return None if a crossing, or a score next to it, may lie outside the bracket.
        """
        xp = ops.xp
        inside = map_leaves(lambda *parts: xp.concat(parts), *(cut.inside for cut in cuts))
        classes = SortedClasses.of(ops, inside)
        outside = map_leaves(lambda *parts: ops.sum(xp.stack(parts)), *(x.outside for x in cuts))
        tp, positives_below, fp, negatives_below = outside
        # In the order of a running sum, so that the last step accepts exactly the whole.
        positives = tp + classes.positive.total + positives_below
        negatives = fp + classes.negative.total + negatives_below
        classes = classes.within(RangeFrame(positives, negatives, tp, fp))
        missed = []
        for question in self.questions.values():
            if self.first is not None:
                missed.append(question.crossed(classes.at(self.first)))
            if self.last is not None:
                missed.append(~question.crossed(_just_above(classes.at(self.last))))
        if missed and any(ops.read_flags(missed)):
            return None
        answers = classes.answers(list(self.questions.values()))
        return dict(zip(self.questions, answers, strict=True))


def _just_above(steps: Steps) -> Steps:
    """Return the points that accept only the scores strictly above each step's threshold."""
    totals = {"positives": steps.positives, "negatives": steps.negatives}
    return GivenSteps(steps.ops, tp=steps.tp_before, fp=steps.fp_before, **totals)


def brackets_from(ops: Backend, sample: Problems, questions: Sequence[Question]) -> list[Bracket]:
    """Choose brackets for all the questions, or none if they would hold too many rows to pay."""
    xp, classes = ops.xp, SortedClasses.of(ops, sample)
    sides = classes.positive, classes.negative
    counts = ops.read_pair(*(ops.asarray(side.count) for side in sides))
    own, others = (_spaced(side.keys[:count]) for side, count in zip(sides, counts, strict=True))
    if not own.shape[0]:
        return []
    # The first end is a positive, as a least cost lies at the last positive before its crossing.
    firsts, lasts = own, ops.sort(xp.concat([own, others]))
    sizes = [_effective_size(ops, sample, x) for x in (sample.positive, ~sample.positive)]
    # With the rates moved up, a crossing comes as early as it plausibly can. With them moved down,
    # it comes as late.
    early = _shifted(classes.at(firsts), sizes, _STANDARD_ERRORS)
    late = _shifted(_just_above(classes.at(lasts)), sizes, -_STANDARD_ERRORS)
    passed = [ops.count(~q.crossed(steps)) for q in questions for steps in (early, late)]
    places = ops.to_host(xp.stack(passed)).tolist()

    brackets: dict[tuple[int, int], Bracket] = {}
    for at, question in enumerate(questions):
        first, last = places[2 * at] - 1, places[2 * at + 1]
        ends = (
            firsts[first : first + 1] if first >= 0 else None,
            lasts[last : last + 1] if last < lasts.shape[0] else None,
        )
        brackets.setdefault((first, last), Bracket(*ends, {})).questions[at] = question
    held = sum(one.cut(ops, sample).inside.score.shape[0] for one in brackets.values())
    cost = held / sample.score.shape[0] + _PASS * len(brackets)
    return list(brackets.values()) if cost <= _BUDGET else []


def _spaced(keys: Array) -> Array:
    """Return at most `_CANDIDATES` of the keys, evenly spaced."""
    return keys[:: keys.shape[0] // _CANDIDATES + 1]


def _effective_size(ops: Backend, sample: Problems, member: Array) -> Array:
    """Return Kish's effective number of rows of a class: (sum of w)**2 / (sum of w**2)."""
    if sample.weight is None:
        return ops.sum(member if sample.keep is None else member & sample.keep)
    weight = sample.weight * ops.widen(member)
    total = ops.sum(weight)
    return ops.xp.where(total > 0, 1 / ops.sum((weight / total) ** 2), 0.0)


def _shifted(steps: Steps, sizes: Sequence[Array], errors: float) -> Steps:
    """Return the steps as shares of each class, moved by `errors` standard errors.

    `sizes` are the effective sizes of the two classes. An absent class may have any share.
    """
    ops, xp = steps.ops, steps.xp

    def share(accepted: Array, total: Array, size: Array) -> Array:
        rate = ops.clip(accepted / xp.where(total > 0, total, 1.0), 0, 1)
        size = ops.clip(size, 1.0)
        # The binomial standard error is 0 at a rate of 0 or 1. The second term covers those.
        margin = xp.sqrt(rate * (1 - rate) / size) + abs(errors) / size
        return ops.clip(rate + errors * margin, 0.0, 1.0)

    tp, fp = map(share, (steps.tp, steps.fp), (steps.positives, steps.negatives), sizes)
    return GivenSteps(ops, tp=tp, fp=fp, positives=ops.full((), 1.0), negatives=ops.full((), 1.0))


def answer(
    ops: Backend,
    questions: Sequence[Question],
    sample: Problems,
    blocks: Iterable[T],
    read: Callable[[T], tuple[Problems, U]],
) -> tuple[list[Any], list[U]] | None:
    """The answer to each question, or None if brackets would not pay, or one of them missed.

    `read` gives a block's problem, and anything else that the caller wants of that block, which is
    returned beside the answers. So a block is cut as it is read, and needs no pass of its own.
    """
    chosen = brackets_from(ops, sample, questions)
    if not chosen:
        return None

    def cut(block: T) -> tuple[list[BracketedRows], U]:
        problems, extra = read(block)
        return [bracket.cut(ops, problems) for bracket in chosen], extra

    cuts_by_block, extras = zip(*ops.runner.map(cut, blocks), strict=True)
    found: dict[int, Any] = {}
    for bracket, cuts in zip(chosen, zip(*cuts_by_block, strict=True), strict=True):
        if (answers := bracket.answers(ops, cuts)) is None:
            return None
        found |= answers
    return [found[place] for place in sorted(found)], list(extras)
