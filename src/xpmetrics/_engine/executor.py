"""The second half of a call: read the rows, build the statistics, merge them, and conclude.

A call, groups, intervals, a stream, Dask and the embeddings all take these steps.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias, TypeVar

from xpmetrics._backend import Array, Backend
from xpmetrics._engine.conclusion import Conclusion
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._engine.planning import Address, Plans, Reading
from xpmetrics._intake.class_weight import class_factor
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Decoder, Samples, Validity
from xpmetrics._intake.spec import spec
from xpmetrics._statistics import brackets
from xpmetrics._statistics.base import Statistic
from xpmetrics._statistics.questions import Problems
from xpmetrics._statistics.sweep import build_all, by_sort, is_worth_bracketing

T = TypeVar("T")

# Brings any array with a value per row into the layout of the subsets.
Arrange: TypeAlias = Callable[[Array], Array]
# Of all the samples, a function, and the size of one subset's statistics by its number of rows:
# that function of the subsets, which are a last batch axis, and of their `Arrange`.
Splitter: TypeAlias = Callable[
    [Samples, Callable[[Samples, Arrange], Any], Callable[[int], int]], Any
]

_ROWS_WITHOUT_COLUMNS = 1 << 12  # so that a block of long rows holds more than two or three
_BRACKET_BLOCK = 1 << 18  # rows; the work on each is so light that Python's share would show


class PartialResult(NamedTuple):
    """One metric on a part of the rows: what the checks found, and its mergeable statistics."""

    validity: Validity
    values: list[Any]


class ReadingResult(NamedTuple):
    """What each reader of a `Reading` found, and the value of each of its statistics."""

    validities: list[Validity]
    values: list[Any]
    samples: Samples | None = None  # only if the caller asked to keep them


class Executor:
    """Metrics and the rows to run them on. Lists of results follow the order of the metrics.

    Rows that come in parts take one executor for each part, which `build_part` reads, and one for
    example rows of their format, which merges and concludes.
    """

    def __init__(self, plans: Plans, rows: Rows) -> None:
        self.rows, self.joint = rows, plans.of(rows)

    @classmethod
    def of(cls, metrics: Sequence[ConfiguredMetric], rows: Rows) -> "Executor":
        """For a caller that does not keep the metrics' `Plans` from one call to the next."""
        return cls(Plans(metrics), rows)

    def run(self) -> list[Any]:
        """Each metric's result on these rows."""
        rows, joint, built, results = self.rows, self.joint, [], []
        for reading in joint.readings:
            built.append(build(reading, rows))
        for needs in joint.needs:
            validities, values, _ = built[needs.reading]
            own = []  # a small call would feel the frame of a comprehension
            for at in needs.statistics:
                own.append(values[at])
            results.append(needs.conclusion.result(rows, validities[needs.reader], own))
        return results

    def conclude(
        self,
        place: int,
        validity: Validity,
        values: Sequence[Any],
        *,
        quiet: bool = False,
        formula: Callable[..., Any] | None = None,
        subsets: tuple[int, ...] = (),
    ) -> Any:
        """One metric's result. `formula` stands in for its plan's; `subsets` extend the batch."""
        conclusion = self.joint.needs[place].conclusion
        if formula is not None:
            plan = conclusion.plan._replace(formula=formula)
            conclusion = Conclusion(self.joint.metrics[place], plan)
        return conclusion.result(self.rows, validity, values, quiet, subsets)

    # Rows that come in parts

    def build_part(
        self, may_wait: bool = False, split: Splitter | None = None, keep_samples: bool = False
    ) -> tuple[list[PartialResult], list[Any]]:
        """For each metric: its partial result, and the samples if some statistics need more.

        With `split`, the mergeable statistics have a last batch axis of subsets. With
        `keep_samples`, every metric gets its samples.
        """
        built = []
        for reading in self.joint.readings:
            if split is None:
                keeps = keep_samples or bool(reading.unmerged)
                settings = _BuildSettings(may_wait=may_wait, keep_samples=keeps)
                built.append(build(reading.in_parts, self.rows, settings))
            else:
                built.append(_build_subsets(reading.in_parts, self.rows, split))
        results, samples = [], []
        for needs in self.joint.needs:
            validities, values, read = built[needs.reading]
            own = [values[at] for at in needs.mergeable]
            results.append(PartialResult(validities[needs.reader], own))
            samples.append(read)
        return results, samples

    def merge(self, place: int, a: PartialResult, b: PartialResult) -> PartialResult:
        """Two parts of one metric."""
        ops, statistics = self.rows.ops, self.joint.plans[place].mergeable_statistics
        values = _merge_values(ops, statistics, a.values, b.values)
        return PartialResult(a.validity.merge(ops, b.validity), values)

    def conclude_parts(
        self,
        merged: Sequence[PartialResult],
        unmerged: Mapping[Address, Any],
        *,
        quiet: bool = False,
        subsets: tuple[int, ...] = (),
    ) -> list[Any]:
        """From all the parts merged, and the value of each statistic that cannot be merged."""
        results = []
        for place, (validity, mergeable) in enumerate(merged):
            needs, supply = self.joint.needs[place], iter(mergeable)
            statistics = self.joint.readings[needs.reading].statistics
            values = [
                next(supply) if statistics[at].mergeable else unmerged[needs.reading, at]
                for at in needs.statistics
            ]
            results.append(self.conclude(place, validity, values, quiet=quiet, subsets=subsets))
        return results


def class_factor_of(reading: Reading, rows: Rows) -> Decoder | None:
    """A decoder from the labels to the reading's class weights, if it has any."""
    if reading.class_weight is None:
        return None
    return class_factor(rows.weighted_by(reading.class_weight), reading.readers[0])


def read_samples(
    reading: Reading,
    rows: Rows,
    factor: Decoder | None,
    may_wait: bool = False,
    defer: bool = False,
) -> tuple[Samples, list[Validity]]:
    """The decoded rows, and what each reader found of them. See `Reader.read`."""
    validities = []
    for reader in reading.readers:
        samples, validity = reader.read(rows, factor, may_wait, defer)
        validities.append(validity)
    return samples, validities


@spec
class _BuildSettings:
    """What a caller of `build` may ask for."""

    may_wait: bool = False  # a bad value raises at once, even if that takes a wait for the device
    keep_samples: bool = False  # the result is to hold the decoded rows too
    may_bracket: bool = True  # false once brackets have failed on these rows


_USUAL = _BuildSettings()


def build(reading: Reading, rows: Rows, settings: _BuildSettings = _USUAL) -> ReadingResult:
    """Build the statistics of a reading: block by block if they can, to bound the memory."""
    factor = class_factor_of(reading, rows)
    trusting = reading.without_checks
    if trusting and not settings.keep_samples and _may_trust(reading, rows):
        unchecked = build(trusting, rows)
        if rows.ops.all(rows.ops.xp.isfinite(unchecked.values[0].total)):
            return unchecked
    if settings.keep_samples or rows.is_one_block():
        return _run_block(reading, rows.whole(), factor, settings)
    return _build_from_many_rows(reading, rows, factor, settings)


def _build_from_many_rows(
    reading: Reading, rows: Rows, factor: Decoder | None, settings: _BuildSettings
) -> ReadingResult:
    """Merge the statistics of blocks, or sort only near a crossing, or else take all at once."""
    if not reading.unmerged:
        # Merging two values must cost less than reading a block.
        least = 2 * sum(each.cells for each in reading.statistics)
        if (
            not rows.batch
            and reading.statistics
            and all(each.spares_columns for each in reading.statistics)
        ):
            least = max(least, _ROWS_WITHOUT_COLUMNS)
        of_block = partial(_run_block, reading, factor=factor, settings=settings)
        merge = partial(_merge_results, rows.ops, reading.statistics)
        return merge_pairwise(merge, rows.ops.runner.map(of_block, rows.blocks(least)))
    if _may_bracket_as_read(reading, rows):
        if (found := _build_in_brackets(reading, rows, factor)) is not None:
            return found
        settings = replace(settings, may_bracket=False)
    return _run_block(reading, rows.whole(), factor, settings)


def _run_block(
    reading: Reading, block: Rows, factor: Decoder | None, settings: _BuildSettings
) -> ReadingResult:
    if settings.may_wait:  # a compiled program cannot raise
        return _build_block(reading, block, factor, settings)
    return block.ops.runner.compiled(_build_block, reading, block, factor, settings)


def _build_block(
    reading: Reading, block: Rows, factor: Decoder | None, settings: _BuildSettings
) -> ReadingResult:
    samples, validities = read_samples(reading, block, factor, settings.may_wait)
    values = reading.statistics_for(block).build(samples, settings.may_bracket)
    return ReadingResult(validities, values, samples if settings.keep_samples else None)


def _build_subsets(reading: Reading, rows: Rows, split: Splitter) -> ReadingResult:
    """Mergeable statistics with a last batch axis of subsets, beside all the samples."""
    samples, validities = read_samples(reading, rows.whole(), class_factor_of(reading, rows))
    cells = sum(each.cells for each in reading.statistics)

    def of_subsets(subsets: Samples, arrange: Arrange) -> tuple[list[Any], Array]:
        return rows.ops.runner.compiled(build_all, subsets, reading.statistics), subsets.mass()

    values, weight = split(samples, of_subsets, lambda _: cells)
    return ReadingResult([each.per_subset(weight) for each in validities], values, samples)


def _may_trust(reading: Reading, rows: Rows) -> bool:
    """Whether a finite sum would prove these rows good. See `Reading.without_checks`."""
    runner, spared = rows.ops.runner, reading.statistics[0].checks
    # A weight of 0 would hide a bad value.
    if not runner.reads_without_waiting or rows.weight is not None:
        return False
    # A masked row is allowed to hold a bad value. But a term of both inputs, or a derivative, needs
    # the decoders to make such a row harmless.
    if rows.keep is not None and ("truth" in spared or runner.differentiates):
        return False
    are_floats = [rows.ops.kind(rows.array(name)) == "float" for name in spared]
    return all(are_floats) and rows.labels.names is None


def _may_bracket_as_read(reading: Reading, rows: Rows) -> bool:
    """Whether all the statistics lie at crossings of one long problem that each row adds to."""
    statistics = reading.statistics
    return (
        all(each.problems and each.by_row for each in statistics)
        and len(by_sort(statistics)) == 1
        and not (rows.batch or rows.pred_columns)
        and is_worth_bracketing(rows.ops, rows.size, [each.question for each in statistics])
    )


def _build_in_brackets(
    reading: Reading, rows: Rows, factor: Decoder | None
) -> ReadingResult | None:
    """None if the brackets fail. Otherwise the decoded rows were never held all at once."""
    ops, problem_of = rows.ops, reading.statistics[0].problems
    sampled = rows.only(brackets.sample_places(ops, rows.size))
    # A bad value is left for its block to raise, which knows its position.
    sample = problem_of(read_samples(reading, sampled, factor, defer=True)[0])

    def read_block(block: Rows) -> tuple[Problems, ReadingResult]:
        samples, validities = read_samples(reading, block, factor)
        return problem_of(samples), ReadingResult(validities, [])

    questions = [each.question for each in reading.statistics]
    found = brackets.answer(ops, questions, sample, rows.blocks(_BRACKET_BLOCK), read_block)
    if found is None:
        return None
    answers, checks = found
    return merge_pairwise(partial(_merge_results, ops, []), checks)._replace(values=answers)


def _merge_results(
    ops: Backend, statistics: Sequence[Statistic], a: ReadingResult, b: ReadingResult
) -> ReadingResult:
    validities = [x.merge(ops, y) for x, y in zip(a.validities, b.validities, strict=True)]
    return ReadingResult(validities, _merge_values(ops, statistics, a.values, b.values))


def _merge_values(
    ops: Backend, statistics: Sequence[Statistic], a: list[Any], b: list[Any]
) -> list[Any]:
    return [each.merge(ops, x, y) for each, x, y in zip(statistics, a, b, strict=True)]


def merge_pairwise(merge: Callable[[T, T], T], parts: Iterable[T]) -> T:
    """Merge in a binary tree, so that rounding error grows with the logarithm of their number."""
    pending: list[T] = []
    for count, part in enumerate(parts, 1):
        while count % 2 == 0:
            part, count = merge(pending.pop(), part), count // 2
        pending.append(part)
    return reduce(merge, pending)
