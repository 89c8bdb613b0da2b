"""One reading of the rows, and the statistics that are built from it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias, TypeVar

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.class_weight import class_factor
from xpmetrics._intake.rows import Rows, Source
from xpmetrics._intake.samples import Decoder, Reader, Samples
from xpmetrics._intake.validation import Validity
from xpmetrics._intake.values import ignored
from xpmetrics._statistics import brackets
from xpmetrics._statistics.base import Statistic
from xpmetrics._statistics.sweep import build_all, by_sort

T = TypeVar("T")

# Brings any array with a value per row into the layout of the subsets.
Arrange: TypeAlias = Callable[[Array], Array]
# Of all the samples, a function, and the size of one subset's statistics by its number of rows:
# that function of the subsets, which are a last batch axis, and of their `Arrange`.
Splitter: TypeAlias = Callable[
    [Samples, Callable[[Samples, Arrange], Any], Callable[[int], int]], Any
]

_UNCHECKED = Reader(ignored, ignored)
_FEW_VALUES = 1 << 12  # on the host, to choose a route for these would take longer than any route
_BRACKET_BLOCK = 1 << 18  # rows; the work on each is so light that Python's share would show


class Built(NamedTuple):
    """What each reader found of the rows' validity, and the value of each statistic."""

    validity: list[Validity]
    values: list[Any]


def merge_built(ops: Backend, statistics: Sequence[Statistic], a: Built, b: Built) -> Built:
    return Built(
        [x.merge(ops, y) for x, y in zip(a.validity, b.validity, strict=True)],
        [each.merge(ops, x, y) for each, x, y in zip(statistics, a.values, b.values, strict=True)],
    )


def merge_pairwise(merge: Callable[[T, T], T], parts: Iterable[T]) -> T:
    """So that rounding error grows with the logarithm of their number."""
    pending: list[T] = []
    for count, part in enumerate(parts, 1):
        while count % 2 == 0:
            part, count = merge(pending.pop(), part), count // 2
        pending.append(part)
    return reduce(merge, pending)


@dataclass(repr=False)
class Reading:
    """It serves all the plans that decode and weigh the rows alike. Each checks in its own way."""

    readers: list[Reader]
    statistics: list[Statistic]
    class_weight: Any = field(default=None, compare=False)

    def class_factor(self, rows: Rows) -> Decoder | None:
        return class_factor(rows.weighted_by(self.class_weight), self.readers[0])

    def read(
        self, rows: Rows, factor: Decoder | None, may_wait: bool = False, defer: bool = False
    ) -> tuple[Samples, list[Validity]]:
        found = []
        for reader in self.readers:
            samples, validity = reader.read(rows, factor, may_wait=may_wait, defer=defer)
            found.append(validity)
        return samples, found

    def for_whole_slices(self, rows: int) -> list[Statistic]:
        return [statistic.for_whole_slices(rows) for statistic in self.statistics]

    def build(self, like: Rows, source: Source, may_wait: bool = False) -> Built:
        """From a source of rows `like` those. Block by block if it can, to bound the memory."""
        runner, statistics = like.ops.runner, self.statistics
        factor = None if self.class_weight is None else self.class_factor(like)
        if source is like and math.prod(like.pred.shape) <= min(runner.row_block or 0, _FEW_VALUES):
            return _of_block(self, like.whole(), True, factor, may_wait, True)
        if self._checks_itself(like) and (
            found := runner.if_free(lambda: self._trust(like, source))
        ):
            return found

        def of_block(block: Rows, may_bracket: bool = True) -> Built:
            arguments = self, block, block.size == source.size, factor, may_wait, may_bracket
            return _of_block(*arguments) if may_wait else runner.compiled(_of_block, *arguments)

        if not source.is_one_block():
            if all(statistic.mergeable for statistic in statistics):
                # Merging a state must cost less than reading a block.
                blocks = source.blocks(2 * sum(statistic.cells for statistic in statistics))
                merge = partial(merge_built, like.ops, statistics)
                return merge_pairwise(merge, runner.map(of_block, blocks))
            if self._is_one_sweep(like):
                found = self._in_brackets(like.ops, source, factor)
                return found or of_block(source.whole(), may_bracket=False)
        return of_block(source.whole())

    def build_subsets(self, rows: Rows, split: Splitter) -> tuple[Built, Samples]:
        """Statistics that can be merged, for each subset; and all the samples."""
        samples, validity = self.read(rows.whole(), self.class_factor(rows))

        def of_subsets(subsets: Samples, arrange: Arrange) -> tuple[list[Any], Array]:
            return rows.ops.runner.compiled(build_all, subsets, self.statistics), subsets.mass()

        values, weight = split(samples, of_subsets, lambda _: sum(x.cells for x in self.statistics))
        return Built([each.per_subset(weight) for each in validity], values), samples

    def _checks_itself(self, rows: Rows) -> bool:
        """Whether a finite sum would prove the input good, which spares the dearer checks."""
        return (
            len(self.statistics) == len(self.readers) == 1
            and self.statistics[0].self_checking
            and self.readers[0] is not _UNCHECKED
            and rows.weight is rows.keep is rows.labels.names is self.class_weight is None
            and rows.ops.kind(rows.truth) == rows.ops.kind(rows.pred) == "float"
        )

    def _trust(self, like: Rows, source: Source) -> Built | None:
        found = Reading([_UNCHECKED], self.statistics).build(like, source)
        return found if like.ops.all(like.ops.xp.isfinite(found.values[0].total)) else None

    def _is_one_sweep(self, rows: Rows) -> bool:
        """Whether all the statistics are about one ranking problem that blocks of rows add to."""
        sweeps = all(x.problems and x.by_row for x in self.statistics)
        return (
            sweeps and len(by_sort(self.statistics)) == 1 and not (rows.batch or rows.pred_columns)
        )

    def _in_brackets(self, ops: Backend, source: Source, factor: Decoder | None) -> Built | None:
        """Each block is cut as it is read, as a pass of its own would double the cost."""
        problem_of, questions = self.statistics[0].problems, [x.question for x in self.statistics]
        if (places := brackets.sample_places(ops, source.size, questions)) is None:
            return None
        # A bad value is left for its block to raise, which knows its position.
        sample = problem_of(self.read(source.only(places), factor, defer=True)[0])
        if not (chosen := brackets.brackets_from(ops, sample, questions)):
            return None

        def cut(block: Rows) -> tuple[Built, list[brackets.Cut]]:
            samples, validity = self.read(block, factor)
            return Built(validity, []), brackets.cut_by(ops, chosen, problem_of(samples))

        checked, cuts = zip(*ops.runner.map(cut, source.blocks(_BRACKET_BLOCK)), strict=True)
        if (answers := brackets.answers_within(ops, chosen, cuts)) is None:
            return None
        return Built(merge_pairwise(partial(merge_built, ops, []), checked).validity, answers)


def _of_block(
    reading: Reading,
    block: Rows,
    is_all: bool,
    factor: Decoder | None,
    may_wait: bool,
    may_bracket: bool,
) -> Built:
    samples, validity = reading.read(block, factor, may_wait)
    statistics = reading.statistics
    if is_all and not block.streamed:
        statistics = [statistic.for_whole_slices(block.size) for statistic in statistics]
    return Built(validity, build_all(samples, statistics, None, may_bracket))
