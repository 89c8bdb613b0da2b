"""Sorting ranking problems in the way that suits their shape, and putting questions to them.

`answer` chooses among three ways, which give the same answers:

- `SortedClasses` sorts the two classes of one problem apart, which is fastest for long problems.
- `SortedRows` sorts a whole batch of problems in one array.
- `brackets` sorts only the rows near a crossing, for a very long problem.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import field
from functools import partial
from typing import Any

from xpmetrics._backend import Array, Backend, blocks_of, map_leaves
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics import brackets
from xpmetrics._statistics.base import Statistic
from xpmetrics._statistics.questions import Problems, Question, each_slice, slices_of, stack_slices
from xpmetrics._statistics.sorted_classes import ReweighedClasses, SortedClasses
from xpmetrics._statistics.sorted_rows import SortedRows


@spec
class FromSweep(Statistic):
    """The answer to a question about a sweep. Statistics with equal `problems` share one sort."""

    problems: Callable[[Samples], Problems] = field()  # a `field`, so as not to inherit a default
    question: Question = field()
    by_row: bool = True  # false if `problems` needs all the rows, as to balance the classes


# From samples to ranking problems


def by_score(samples: Samples) -> Problems:
    """Return one problem for each slice, from a boolean truth and scores of `(*batch, rows)`."""
    return Problems(samples.truth, samples.pred, samples.weight, samples.keep)


def by_column(samples: Samples, positive: Array, score: Array) -> Problems:
    """Return a problem for each column, as arrays of shape `(*batch, columns, rows)`.

    `positive` has that shape already, while `score` is `(*batch, rows, columns)`.
    """
    weights = (None if x is None else x[..., None, :] for x in (samples.weight, samples.keep))
    problems = Problems(positive, samples.xp.matrix_transpose(score), *weights)
    kept = samples.kept_cells
    if kept is None:
        return problems
    return problems.among(samples.ops, samples.xp.matrix_transpose(kept))


def by_value(samples: Samples, values: Array) -> Problems:
    """Take every row as a positive, so that the sweep gives the distribution of `values`.

    They are `(*batch, rows)`, or `(*batch, rows, columns)` for a problem in each column.
    """
    xp, depth = samples.xp, len(samples.batch)
    positive = samples.ops.full((*[1] * (values.ndim - 1), samples.size), True, xp.bool)
    if values.ndim > depth + 1:
        return by_column(samples, positive, values)
    return Problems(positive, values, samples.weight, samples.keep)


# Building statistics


class GroupedStatistics:
    """Statistics of any kind, grouped so that they share their sorts and their `prepare`.

    The grouping needs no rows, so a plan keeps it for its later calls.
    """

    def __init__(self, statistics: Sequence[Statistic]) -> None:
        self._count = len(statistics)
        self._without_sort = [(at, each) for at, each in enumerate(statistics) if not each.problems]
        # For each sort: what to sort, and the places and the questions of its statistics.
        self._by_sort = [
            (make_problems, places, [statistics[at].question for at in places])
            for make_problems, places in by_sort(statistics).items()
        ]
        # Then the answers are the values, with nothing to put in order.
        self._is_one_sort = len(self._by_sort) == 1 and not self._without_sort

    def build(
        self, samples: Samples, may_bracket: bool = True, sorts: dict[Any, Any] | None = None
    ) -> list[Any]:
        """Return the value of each statistic.

        For a series of calls on the same rows under other weights, as in a bootstrap, pass the same
        dict as `sorts` each time. The first call leaves its sorts there for the later ones.
        """
        if self._is_one_sort and sorts is None:
            make_problems, _, questions = self._by_sort[0]
            return answer(samples.ops, make_problems(samples), questions, may_bracket)
        values: list[Any] = [None] * self._count
        prepared: dict[Any, Samples] = {None: samples}
        for place, statistic in self._without_sort:
            if statistic.prepare not in prepared:
                prepared[statistic.prepare] = statistic.prepared(samples)
            values[place] = statistic.build(prepared[statistic.prepare])
        for make_problems, places, questions in self._by_sort:
            problems = make_problems(samples)
            if sorts is None:
                answers = answer(samples.ops, problems, questions, may_bracket)
            else:
                if make_problems not in sorts:
                    sorts[make_problems] = _sort_for_reuse(samples.ops, problems)
                answers = sorts[make_problems].answers(problems, questions)
            for at, place in enumerate(places):
                values[place] = answers[at]
        return values


def build_all(
    samples: Samples, statistics: Sequence[Statistic], sorts: dict[Any, Any] | None = None
) -> list[Any]:
    """`GroupedStatistics.build`, for statistics whose grouping is not kept."""
    return GroupedStatistics(statistics).build(samples, sorts=sorts)


def by_sort(statistics: Sequence[Statistic]) -> dict[Callable[[Samples], Problems], list[int]]:
    """Group the places of the `FromSweep` statistics by the problems that they sort."""
    places: dict[Any, list[int]] = {}
    for place, statistic in enumerate(statistics):
        if statistic.problems:
            places.setdefault(statistic.problems, []).append(place)
    return places


# Choosing how to sort


def answer(
    ops: Backend, problems: Problems, questions: Sequence[Question], may_bracket: bool = True
) -> list[Any]:
    """Return the answer to each question, as arrays of the shape `slices_of(problems)`."""
    lead, size = slices_of(problems), problems.score.shape[-1]
    if not ops.runner.sorts_by_class(math.prod(lead), size):
        return _answer_by_blocks_of_slices(ops, problems, questions)
    if lead:
        answers = ops.runner.map(partial(answer, ops, questions=questions), each_slice(problems))
        return list(stack_slices(ops, lead, answers))
    if may_bracket and is_worth_bracketing(ops, size, questions):
        return _answer_in_brackets(ops, problems, questions)
    return SortedClasses.of(ops, problems).answers(questions)


def _answer_by_blocks_of_slices(
    ops: Backend, problems: Problems, questions: Sequence[Question]
) -> list[Any]:
    """Sort the slices together in one array, or if there are too many, a block at a time."""
    lead, size = slices_of(problems), problems.score.shape[-1]
    slices = math.prod(lead)
    if ops.runner.sort_block is None or slices * size <= ops.runner.sort_block:
        return _answer_by_rows(ops, problems, questions)
    step = max(1, ops.runner.sort_block // 2 // size)
    flat = [None if x is None else _flatten(ops, x, lead) for x in problems]

    def answer_block(some: slice) -> list[Any]:
        block = (x if x is None or x.shape[0] == 1 else x[some] for x in flat)
        return _answer_by_rows(ops, Problems._make(block), questions)

    parts = list(ops.runner.map(answer_block, blocks_of(slices, step)))
    joined: list[Any] = map_leaves(lambda *xs: ops.xp.reshape(ops.xp.concat(xs), lead), *parts)
    return joined


def _sort_for_reuse(ops: Backend, problems: Problems) -> SortedRows | ReweighedClasses:
    """Sort the problems into an object whose `answers` takes the same rows under any weights."""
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


def _answer_in_brackets(
    ops: Backend, problems: Problems, questions: Sequence[Question]
) -> list[Any]:
    """For one problem of shape `(rows,)`. If the brackets fail, each class is sorted whole."""
    size = problems.score.shape[0]
    blocks = blocks_of(size, ops.runner.row_block or size)
    sample = map_leaves(partial(ops.take, index=brackets.sample_places(ops, size)), problems)

    def read_block(rows: slice) -> tuple[Problems, None]:
        return map_leaves(lambda x: x[rows], problems), None

    found = brackets.answer(ops, questions, sample, blocks, read_block)
    return SortedClasses.of(ops, problems).answers(questions) if found is None else found[0]


def _answer_by_rows(ops: Backend, problems: Problems, questions: Sequence[Question]) -> list[Any]:
    return SortedRows(ops, problems).answers(problems, questions)


def _flatten(ops: Backend, x: Array, lead: tuple[int, ...]) -> Array:
    """Reshape `(..., rows)` to `(slices, rows)`, or to `(1, rows)` if all the slices share it."""
    size = x.shape[-1]
    if math.prod(x.shape[:-1]) > 1:
        x = ops.xp.broadcast_to(x, (*lead, size))
    return ops.xp.reshape(x, (-1, size))
