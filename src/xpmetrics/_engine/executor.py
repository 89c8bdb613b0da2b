"""Read, build, merge, conclude: the steps that a call, a stream, a group and Dask all take."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._engine.conclusion import conclude
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._engine.reading import Built, Reading, Splitter, merge_built
from xpmetrics._intake.rows import Rows, Source
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.validation import Validity
from xpmetrics._statistics.base import SAMPLES
from xpmetrics._statistics.problems import Problems
from xpmetrics._statistics.questions import Question
from xpmetrics._statistics.sweep import by_sort

# The place of a reading, and that of a statistic within it.
Address: TypeAlias = tuple[int, int]


class Use(NamedTuple):
    """The places of what one metric takes: its reading, and its reader and statistics there."""

    reading: int
    reader: int
    statistics: list[int]


class Sweep(NamedTuple):
    """One sort, and every question about it."""

    problems: Callable[[Samples], Problems]
    questions: dict[Address, Question]
    metrics: list[int]


class Executor:
    """Metrics planned for the same rows. Lists of results follow the order of the metrics.

    Rows that come in parts take one executor for each part, which `build_part` reads, and one for
    example rows of their format, which merges and concludes.
    """

    def __init__(self, metrics: Sequence[ConfiguredMetric], rows: Rows) -> None:
        self.metrics, self.rows = metrics, rows
        self.plans = [metric.plan(rows) for metric in metrics]

    @cached_property
    def _shared(self) -> tuple[list[Reading], list[Use]]:
        readings: list[Reading] = []
        meanings: list[Any] = []
        uses = []
        for metric, plan in zip(self.metrics, self.plans, strict=True):
            place = _place_in(meanings, (id(metric.class_weight), plan.reader.meaning))
            if place == len(readings):
                readings.append(Reading([], [], metric.class_weight))
            statistics = [_place_in(readings[place].statistics, each) for each in plan.statistics]
            uses.append(Use(place, _place_in(readings[place].readers, plan.reader), statistics))
        return readings, uses

    @property
    def readings(self) -> list[Reading]:
        return self._shared[0]

    @property
    def uses(self) -> list[Use]:
        return self._shared[1]

    def run(self, source: Source | None = None) -> list[Any]:
        """On the executor's own rows, or on a source of rows like them."""
        rows, source = self.rows, source or self.rows
        if len(self.plans) == 1:  # for few rows, to look for what to share would take longest
            plan, class_weight = self.plans[0], self.metrics[0].class_weight
            validity, values = Reading([plan.reader], list(plan.statistics), class_weight).build(
                rows, source
            )
            return [self.conclude(0, validity[0], values)]
        built, results = [reading.build(rows, source) for reading in self.readings], []
        for place, (reading, reader, statistics) in enumerate(self.uses):
            validity, values = built[reading]
            results.append(self.conclude(place, validity[reader], [values[i] for i in statistics]))
        return results

    def conclude(
        self,
        place: int,
        validity: Validity,
        values: Sequence[Any],
        quiet: bool = False,
        formula: Callable[..., Any] | None = None,
        subsets: tuple[int, ...] = (),
    ) -> Any:
        """One metric's result. `formula` stands in for its plan's; `subsets` extend the batch."""
        metric, plan = self.metrics[place], self.plans[place]
        plan = plan if formula is None else plan._replace(formula=formula)
        return conclude(self.rows, metric, plan, validity, values, quiet, subsets)

    # Rows that come in parts

    def build_part(
        self, may_wait: bool = False, split: Splitter | None = None
    ) -> tuple[list[Built], list[Any]]:
        """For each metric: its mergeable statistics, and the samples if its others need them.

        With `split`, those statistics have a last batch axis of subsets.
        """
        found: list[tuple[list[Validity], dict[int, Any]]] = []
        for reading in self.readings:
            own = {at: each for at, each in enumerate(reading.statistics) if each.mergeable}
            if split is not None:
                part = Reading(reading.readers, list(own.values()), reading.class_weight)
                (validity, values), read = part.build_subsets(self.rows, split)
                found.append((validity, {**dict(zip(own, values, strict=True)), -1: read}))
                continue
            if len(own) < len(reading.statistics):
                own[-1] = SAMPLES
            part = Reading(reading.readers, list(own.values()), reading.class_weight)
            validity, values = part.build(self.rows, self.rows, may_wait)
            found.append((validity, dict(zip(own, values, strict=True))))
        built, samples = [], []
        for reading_at, reader, statistics in self.uses:
            validity, by_place = found[reading_at]
            built.append(
                Built([validity[reader]], [by_place[i] for i in statistics if i in by_place])
            )
            samples.append(by_place.get(-1))
        return built, samples

    def merge(self, place: int, a: Built, b: Built) -> Built:
        """Two parts of one metric."""
        return merge_built(self.rows.ops, self.plans[place].mergeable_statistics, a, b)

    def conclude_parts(
        self,
        merged: Sequence[Built],
        others: Mapping[Address, Any],
        quiet: bool = False,
        subsets: tuple[int, ...] = (),
    ) -> list[Any]:
        """From all the parts merged, and the value of each statistic that is `unmerged`."""
        results = []
        for place, (built, use, plan) in enumerate(zip(merged, self.uses, self.plans, strict=True)):
            supply = iter(built.values)
            values = [
                next(supply) if statistic.mergeable else others[use.reading, at]
                for statistic, at in zip(plan.statistics, use.statistics, strict=True)
            ]
            results.append(self.conclude(place, built.validity[0], values, quiet, None, subsets))
        return results

    def unmerged(self, reading: int) -> list[int]:
        """The places of the statistics that need more than `merge`."""
        return [at for at, x in enumerate(self.readings[reading].statistics) if not x.mergeable]

    def users(self, reading: int, statistics: Sequence[int]) -> list[int]:
        """The metrics that take any of these statistics."""
        uses, wanted = enumerate(self.uses), set(statistics)
        return [at for at, use in uses if use.reading == reading and wanted & set(use.statistics)]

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


def _place_in(items: list[Any], item: Any) -> int:
    """It is added if it is new."""
    if item not in items:
        items.append(item)
        return len(items) - 1
    return items.index(item)
