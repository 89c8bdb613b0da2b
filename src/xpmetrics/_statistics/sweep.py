"""Sorting trials in the way that suits their shape, and putting questions to them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.questions import First, Question
from xpmetrics._statistics.sorted_classes import ReweighedClasses, SortedClasses
from xpmetrics._statistics.sorted_rows import SortedRows
from xpmetrics._statistics.trials import Trials, each_slice, slices_of, stack_slices


@spec
class Ask:
    """A question about the sweep over some trials. Those about the same trials share one sort."""

    trials: Callable[[Samples], Trials]
    question: Question
    rowwise: bool = True  # each trial comes from its own row alone, so rows may be split up


@spec
class Whole:
    """Anything else that needs all the rows at once, such as a curve."""

    compute: Callable[[Samples], Any]


SAMPLES = Whole(lambda samples: samples)


def answer(ops: Backend, trials: Trials, questions: Sequence[Question]) -> list[Any]:
    """An answer to each question, with a value for each slice of the trials."""
    lead, size = slices_of(trials), trials.score.shape[-1]
    slices = math.prod(lead)
    if ops.sorts_by_class(slices, size):
        if not lead:
            return _answer_by_class(ops, trials, questions)
        answers = ops.map(lambda one: _answer_by_class(ops, one, questions), each_slice(trials))
        return list(stack_slices(ops, lead, answers))
    if ops.row_block is None or slices * size <= ops.row_block:
        return _answer_by_rows(ops, trials, questions)
    step = max(1, ops.row_block // 2 // size)
    flat = [_flatten(ops, x, lead) for x in trials]

    def answer_block(start: int) -> list[Any]:
        block = (x if x is None or len(x) == 1 else x[start : start + step] for x in flat)
        return _answer_by_rows(ops, Trials(*block), questions)

    parts = list(ops.map(answer_block, range(0, slices, step)))
    joined: list[Any] = map_leaves(lambda *xs: ops.xp.reshape(ops.xp.concat(xs), lead), *parts)
    return joined


def sort_for_reuse(
    ops: Backend, trials: Trials, questions: Sequence[Question]
) -> SortedRows | ReweighedClasses:
    """The trials sorted, so that `steps` can be taken under other weights."""
    is_one_problem = all(math.prod(x.shape[:-1]) == 1 for x in trials[:2])
    if is_one_problem and not ops.traced and not any(isinstance(x, First) for x in questions):
        positive, score = (ops.xp.reshape(x, (-1,)) for x in trials[:2])
        keys, rows = ops.sort_order(ops.keys(score))
        positive = ops.take(positive, rows)
        classes = [ops.compress(member, keys, rows) for member in (positive, ~positive)]
        if all(own.shape[0] for own, _ in classes):
            return ReweighedClasses(ops, score.dtype, *classes)
    return SortedRows(ops, trials, reusable=True)


def ask_classes(classes: SortedClasses, questions: Sequence[Question]) -> list[list[Any]]:
    """For each question, the partial answers of the pieces of one sorted problem."""
    scans = [question for question in questions if not isinstance(question, First)]

    def ask_block(make: Callable[[], Any]) -> list[Any]:
        steps = make()
        return [question.ask(steps) for question in scans]

    scanned = zip(*classes.ops.map(ask_block, classes.blocks() if scans else []), strict=True)
    return [
        [question.ask(classes.around(question.reached))]
        if isinstance(question, First)
        else list(next(scanned))
        for question in questions
    ]


def _answer_by_class(ops: Backend, trials: Trials, questions: Sequence[Question]) -> list[Any]:
    parts = ask_classes(SortedClasses.of(ops, trials), questions)
    return [question.combine(ops, part) for question, part in zip(questions, parts, strict=True)]


def _answer_by_rows(ops: Backend, trials: Trials, questions: Sequence[Question]) -> list[Any]:
    steps = SortedRows(ops, trials).steps(trials)
    return [question.answer(steps) for question in questions]


def _flatten(ops: Backend, x: Array | None, lead: tuple[int, ...]) -> Array:
    if x is None:
        return None
    size = x.shape[-1]
    if math.prod(x.shape[:-1]) > 1:
        x = ops.xp.broadcast_to(x, (*lead, size))
    return ops.xp.reshape(x, (-1, size))
