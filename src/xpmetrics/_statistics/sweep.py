"""Sorting ranking problems in the way that suits their shape, and putting questions to them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import field
from functools import partial
from typing import Any

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics import brackets
from xpmetrics._statistics.base import Statistic
from xpmetrics._statistics.questions import Problems, Question, each_slice, slices_of, stack_slices
from xpmetrics._statistics.sorted_classes import ReweighedClasses, SortedClasses
from xpmetrics._statistics.sorted_rows import SortedRows


def by_score(samples: Samples) -> Problems:
    """The problems of a binary problem."""
    return Problems(samples.truth, samples.pred, samples.weight, samples.keep)


def by_column(samples: Samples, positive: Array, score: Array) -> Problems:
    """A problem for each column of `score`. `positive` has its columns before its rows."""
    weights = (None if x is None else x[..., None, :] for x in (samples.weight, samples.keep))
    problems = Problems(positive, samples.xp.matrix_transpose(score), *weights)
    kept = samples.kept_cells
    return (
        problems if kept is None else problems.among(samples.ops, samples.xp.matrix_transpose(kept))
    )


def by_value(samples: Samples, values: Array) -> Problems:
    """All rows as positives, so that the sweep is the distribution of each column of `values`."""
    xp, depth = samples.xp, len(samples.batch)
    positive = samples.ops.full((*[1] * (values.ndim - 1), samples.size), True, xp.bool)
    if values.ndim > depth + 1:
        return by_column(samples, positive, values)
    return Problems(positive, values, samples.weight, samples.keep)


@spec
class FromSweep(Statistic):
    """The answer to a question about a sweep. Those about the same problems share one sort."""

    problems: Callable[[Samples], Problems] = field()  # a `field`, so as not to inherit a default
    question: Question = field()
    by_row: bool = True


def build_all(
    samples: Samples,
    statistics: Sequence[Statistic],
    sorts: dict[Any, Any] | None = None,
    may_bracket: bool = True,
) -> list[Any]:
    """The value of each. `sorts` carries sorts between calls that differ only in weights."""
    values: list[Any] = [None] * len(statistics)
    prepared: dict[Any, Samples] = {None: samples}
    for place, statistic in enumerate(statistics):
        if statistic.problems is None:
            if statistic.prepare not in prepared:
                prepared[statistic.prepare] = statistic.prepared(samples)
            values[place] = statistic.build(prepared[statistic.prepare])
    for make_problems, places in by_sort(statistics).items():
        problems, questions = make_problems(samples), [statistics[at].question for at in places]
        if sorts is None:
            answers = answer(samples.ops, problems, questions, may_bracket)
        else:
            if make_problems not in sorts:
                sorts[make_problems] = _sort_for_reuse(samples.ops, problems)
            answers = sorts[make_problems].answers(problems, questions)
        for place, found in zip(places, answers, strict=True):
            values[place] = found
    return values


def by_sort(statistics: Sequence[Statistic]) -> dict[Callable[[Samples], Problems], list[int]]:
    """The places of the statistics that each sort serves."""
    places: dict[Any, list[int]] = {}
    for place, statistic in enumerate(statistics):
        if statistic.problems:
            places.setdefault(statistic.problems, []).append(place)
    return places


def answer(
    ops: Backend, problems: Problems, questions: Sequence[Question], may_bracket: bool = True
) -> list[Any]:
    """An answer to each question, with a value for each slice of the problems."""
    lead, size = slices_of(problems), problems.score.shape[-1]
    slices = math.prod(lead)
    if ops.runner.sorts_by_class(slices, size):
        if not lead:
            return _answer_by_class(ops, problems, questions, may_bracket)
        answers = ops.runner.map(lambda one: answer(ops, one, questions), each_slice(problems))
        return list(stack_slices(ops, lead, answers))
    if ops.runner.sort_block is None or slices * size <= ops.runner.sort_block:
        return _answer_by_rows(ops, problems, questions)
    step = max(1, ops.runner.sort_block // 2 // size)
    flat = [_flatten(ops, x, lead) for x in problems]

    def answer_block(start: int) -> list[Any]:
        block = (x if x is None or len(x) == 1 else x[start : start + step] for x in flat)
        return _answer_by_rows(ops, Problems(*block), questions)

    parts = list(ops.runner.map(answer_block, range(0, slices, step)))
    joined: list[Any] = map_leaves(lambda *xs: ops.xp.reshape(ops.xp.concat(xs), lead), *parts)
    return joined


def _sort_for_reuse(ops: Backend, problems: Problems) -> SortedRows | ReweighedClasses:
    """The problems sorted, so that `answers` can be had under other weights."""
    is_one_problem = all(math.prod(x.shape[:-1]) == 1 for x in problems[:2])
    if is_one_problem and ops.runner.can_read:
        positive, score = (ops.xp.reshape(x, (-1,)) for x in problems[:2])
        keys, rows = ops.sort_order(ops.keys(score))
        positive = ops.take(positive, rows)
        classes = [ops.compress(member, keys, rows) for member in (positive, ~positive)]
        if all(own.shape[0] for own, _ in classes):
            return ReweighedClasses(ops, score.dtype, keys, *classes)
    return SortedRows(ops, problems, reusable=True)


def is_worth_bracketing(ops: Backend, size: int, questions: Sequence[Question]) -> bool:
    """Whether a problem of so many rows may be answered without sorting them all."""
    least = ops.runner.least_bracketed
    return least is not None and size >= least and all(each.has_crossing for each in questions)


def _answer_by_class(
    ops: Backend, problems: Problems, questions: Sequence[Question], may_bracket: bool
) -> list[Any]:
    size = problems.score.shape[0]
    if may_bracket and is_worth_bracketing(ops, size, questions):
        step = ops.runner.row_block or size
        sample = map_leaves(partial(ops.take, index=brackets.sample_places(ops, size)), problems)

        def block_from(start: int) -> tuple[Problems, None]:
            return map_leaves(lambda x: x[start : start + step], problems), None

        found = brackets.answer(ops, questions, sample, range(0, size, step), block_from)
        if found is not None:
            return found[0]
    return SortedClasses.of(ops, problems).answers(questions)


def _answer_by_rows(ops: Backend, problems: Problems, questions: Sequence[Question]) -> list[Any]:
    return SortedRows(ops, problems).answers(problems, questions)


def _flatten(ops: Backend, x: Array | None, lead: tuple[int, ...]) -> Array:
    if x is None:
        return None
    size = x.shape[-1]
    if math.prod(x.shape[:-1]) > 1:
        x = ops.xp.broadcast_to(x, (*lead, size))
    return ops.xp.reshape(x, (-1, size))
