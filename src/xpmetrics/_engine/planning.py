"""The first half of a call: what its metrics need of the rows, worked out once and found again.

Planning sees an `Outline` of the rows, so nothing here holds their arrays.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import BoundedCache, key_of, listening
from xpmetrics._engine.conclusion import Conclusion
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._intake.decoders import ignored
from xpmetrics._intake.outline import LabelQuery, Outline
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Mergeable, Statistic
from xpmetrics._statistics.questions import Problems, Question
from xpmetrics._statistics.sweep import GroupedStatistics, by_sort

# The place of a reading, and that of a statistic within it.
Address: TypeAlias = tuple[int, int]

_CLASS_NUMBERS = range(-1, 1 << 16)  # other labels may be ids, and so the user's data


@dataclass(repr=False)
class Reading:
    """One pass over the rows. It serves all the plans that decode and weigh them alike."""

    readers: list[Reader]  # they give the same samples, but each checks in its own way
    statistics: list[Statistic]
    class_weight: Any = field(default=None, compare=False)
    size: int = 0  # the rows of each slice, or 0 if they come in parts

    def statistics_for(self, block: Rows) -> GroupedStatistics:
        """What to build from a block of the rows, which may be all of them."""
        return self._of_all_rows if 0 < block.size == self.size else self._of_some_rows

    @cached_property
    def _of_all_rows(self) -> GroupedStatistics:
        return GroupedStatistics(self.for_whole_slices(self.size))

    @cached_property
    def _of_some_rows(self) -> GroupedStatistics:
        return GroupedStatistics(self.statistics)

    @cached_property
    def mergeable(self) -> list[Mergeable]:
        return [each for each in self.statistics if isinstance(each, Mergeable)]

    @cached_property
    def unmerged(self) -> list[int]:
        """The places of the statistics that need more than `merge`."""
        return [at for at, each in enumerate(self.statistics) if not each.mergeable]

    @cached_property
    def in_parts(self) -> "Reading":
        """With only the statistics that each part of the rows adds to."""
        return replace(self, statistics=list(self.mergeable))

    @cached_property
    def without_checks(self) -> "Reading | None":
        """Less the checks that a finite sum makes needless, as they cost a pass of their own.

        None unless its one statistic `checks` some input.
        """
        if len(self.statistics) != 1 or len(self.readers) != 1 or self.class_weight is not None:
            return None
        (reader,), spared = self.readers, self.statistics[0].checks
        if not spared or reader.pred is ignored:
            return None
        truth = ignored if "truth" in spared else reader.truth
        return replace(self, readers=[reader._replace(truth=truth, pred=ignored)])

    def for_whole_slices(self, rows: int) -> list[Statistic]:
        """The statistics, or cheaper stand-ins for slices of so many rows that are not merged."""
        return [
            each.for_whole_slices(rows) if isinstance(each, Mergeable) else each
            for each in self.statistics
        ]


@spec
class Needs:
    """One metric's part: its reading, its reader and statistics there, and how it concludes."""

    reading: int
    reader: int
    statistics: list[int]
    mergeable: list[int]  # the places of its mergeable statistics in `Reading.in_parts`
    conclusion: Conclusion


class Sweep(NamedTuple):
    """One sort, and every question about it."""

    problems: Callable[[Samples], Problems]
    questions: dict[Address, Question]
    metrics: list[int]


class JointPlan:
    """The plans of several metrics for the same rows, with what they have in common shared."""

    def __init__(self, metrics: Sequence[ConfiguredMetric], rows: Outline) -> None:
        self.metrics = list(metrics)
        self.plans = [metric.plan(rows) for metric in metrics]
        self.readings: list[Reading] = []
        self.needs: list[Needs] = []  # of each metric
        reading_keys: list[Any] = []
        for metric, plan in zip(metrics, self.plans, strict=True):
            weights: Hashable = key_of(metric.class_weight)
            if weights is None:  # such as an array on a device, which only equals itself
                weights = id(metric.class_weight)
            place = _index_in(reading_keys, (weights, plan.reader.reading_key))
            if place == len(self.readings):
                self.readings.append(Reading([], [], metric.class_weight, rows.size))
            reading = self.readings[place]
            statistics = [_index_in(reading.statistics, each) for each in plan.statistics]
            in_parts = [at for at, each in enumerate(reading.statistics) if each.mergeable]
            mergeable = [in_parts.index(at) for at in statistics if at in in_parts]
            reader = _index_in(reading.readers, plan.reader)
            self.needs.append(Needs(place, reader, statistics, mergeable, Conclusion(metric, plan)))

    def users(self, reading: int, statistics: Sequence[int]) -> list[int]:
        """The places of the metrics that take any of these statistics of a reading."""
        return [
            place
            for place, needs in enumerate(self.needs)
            if needs.reading == reading and not set(statistics).isdisjoint(needs.statistics)
        ]

    @cached_property
    def sweeps(self) -> list[Sweep]:
        return [
            Sweep(
                problems,
                {(at, place): reading.statistics[place].question for place in places},
                self.users(at, places),
            )
            for at, reading in enumerate(self.readings)
            for problems, places in by_sort(reading.statistics).items()
        ]


def _index_in(items: list[Any], item: Any) -> int:
    """Return the index of `item`, appending it first if it is missing."""
    if item not in items:
        items.append(item)
        return len(items) - 1
    return items.index(item)


class _LabelBranch:
    """A place in the cache from which the plan depends on a search for the labels."""

    def __init__(self, query: LabelQuery) -> None:
        self.search, self.arguments = query


# Under a key lies a plan, or else a branch. That branch, which is hashed by its identity, and the
# answer of its search are then the next key. So the AUC of two vectors takes two steps: "what is
# the span of the labels?", and then, under (branch, (0, 1)), the plan.
PlanCache: TypeAlias = BoundedCache[JointPlan | _LabelBranch]

PLANS: PlanCache = BoundedCache(512)


class Plans:
    """The joint plans of some metrics, for rows of any outline.

    They lie in the cache of the whole process, unless the caller brings its `own_cache`. That also
    takes metrics with no key, such as a user's, whose functions the process must not keep.
    """

    def __init__(
        self, metrics: Sequence[ConfiguredMetric], own_cache: PlanCache | None = None
    ) -> None:
        self.metrics = metrics
        self._cache = PLANS if own_cache is None else own_cache
        self._keys = () if own_cache is not None else tuple([each.key for each in metrics])
        self._are_kept = None not in self._keys

    def of(self, rows: Rows) -> JointPlan:
        """The plan of an earlier call with the same metrics, options and outline, or a new one."""
        if not (self._are_kept and rows.labels.are_plain_numbers):
            return JointPlan(self.metrics, Outline.of(rows))
        outline = rows.layout_key or Outline.shapes_and_types(rows)
        key = self._keys, outline, rows.ops.runner.can_read
        found = self._cache.get(key)
        while isinstance(found, _LabelBranch):
            found = self._cache.get((found, found.search(rows, *found.arguments)))
        return found or _plan_and_keep(self.metrics, Outline.of(rows), self._cache, key)


def _plan_and_keep(
    metrics: Sequence[ConfiguredMetric], outline: Outline, cache: PlanCache, key: Hashable
) -> JointPlan:
    warnings: list[Any] = []
    with listening(warnings):
        plan = JointPlan(metrics, outline)
    answers = {}
    if outline.search is not None:
        answers = outline.search.answers
        outline.search.close()
    # A plan that warned is made again at the next call, so that it warns again.
    if not warnings and all(map(_tells_no_label, answers.values())):
        for query, answer in answers.items():
            branch = cache.get(key)
            if not isinstance(branch, _LabelBranch):
                branch = _LabelBranch(query)
                cache.put(key, branch)
            key = branch, answer
        cache.put(key, plan)
    return plan


def _tells_no_label(answer: Any) -> bool:
    """Whether it is a yes or a no, or a span of class numbers."""
    is_span = isinstance(answer, tuple) and all(end in _CLASS_NUMBERS for end in answer)
    return is_span or isinstance(answer, bool)
