"""Metrics on many subsets of the same rows, which are read once: groups, or resamples."""

from functools import partial
from typing import Any, NamedTuple

from xpmetrics._backend import Array
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.executor import Arrange, Executor, Splitter, class_factor_of, read_samples
from xpmetrics._engine.planning import Reading
from xpmetrics._intake import decoders
from xpmetrics._intake.class_weight import balanced, classes_to_balance, is_balanced
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._statistics.sweep import build_all


class ReadRows:
    """Rows that are read once, to build the statistics of subsets of them.

    `checks` are the keywords of `Reader.read`. See `Subsets` for `reuse_sorts`.
    """

    def __init__(self, rows: Rows, reading: Reading, reuse_sorts: bool, **checks: bool) -> None:
        self.reading, self.classes, self.class_count = reading, None, 0
        self.sorts: dict[Any, Any] | None = {} if reuse_sorts else None
        if is_balanced(reading.class_weight) and rows.truth_columns is None:
            if any(reader.whole_weights for reader in reading.readers):
                raise ValueError("class_weight='balanced' does not give the whole weights needed")
            # The classes are to be balanced within each subset.
            decoder = classes_to_balance(rows, reading.readers[0])
            self.classes = Reader(decoder, decoders.ignored).read(rows, defer=True)[0].truth
            self.class_count = len(decoder) + 1
        factor = class_factor_of(reading, rows) if self.classes is None else None
        self.samples, self.validities = read_samples(reading, rows, factor, **checks)

    def cells(self, rows: int) -> int:
        return sum(each.cells for each in self.reading.for_whole_slices(rows)) + self.class_count

    def balanced(self, subsets: Samples, arrange: Arrange) -> Samples:
        """With the classes of each subset weighing the same, if the reading asks for that."""
        if self.classes is None:
            return subsets
        return balanced(subsets, arrange(self.classes), self.class_count)

    def build(self, subsets: Samples, arrange: Arrange) -> tuple[list[Any], Array]:
        """The value of each statistic, and the weight of each subset."""
        subsets = self.balanced(subsets, arrange)
        statistics, weight = self.reading.for_whole_slices(subsets.size), subsets.mass()
        if self.sorts is None:
            return subsets.ops.runner.compiled(build_all, subsets, statistics), weight
        return build_all(subsets, statistics, self.sorts), weight


class _Outcome(NamedTuple):
    """What a formula gave, with its objections as a flag for each subset."""

    result: Any
    warnings: list[tuple[Array, str]]
    refusals: list[tuple[Array, str]]

    @classmethod
    def of(cls, subsets: Samples, formula: Any, values: list[Any], quiet: bool) -> "_Outcome":
        ops, context = subsets.ops, Context(subsets.ops, subsets.batch)
        result, warnings = formula(context, *values), [] if quiet else context.warnings

        def spread(flag: Array) -> Array:
            return ops.xp.broadcast_to(ops.asarray(flag), subsets.batch)

        warnings = [(spread(ops.xp.any(ops.asarray(x))), text) for x, text in warnings]
        return cls(result, warnings, [(spread(x), text) for x, text in context.refusals])


def _given_outcome(context: Context, outcome: _Outcome, spoilt: Array) -> Any:
    """A formula that gives an outcome already worked out, and raises its objections again."""
    context.warnings += outcome.warnings
    context.refusals += outcome.refusals
    context.refuse(spoilt, "an id is bad")
    return outcome.result


class Subsets:
    """An executor's metrics on subsets of its rows, which come as a last batch axis.

    With `reuse_sorts`, every subset holds all the rows in their order, under its own weights, as a
    resample does. The scores are then sorted once for all the subsets.
    """

    def __init__(self, executor: Executor, reuse_sorts: bool = False) -> None:
        self.executor, rows = executor, executor.rows.whole()
        self._read = [ReadRows(rows, reading, reuse_sorts) for reading in executor.joint.readings]

    def cells(self, rows: int) -> int:
        """The size of the statistics of one subset of so many rows."""
        return sum(read.cells(rows) for read in self._read)

    def run(self, split: Splitter, quiet: bool = False, spoilt: Array | bool = False) -> list[Any]:
        """Each metric's result, with a last batch axis of subsets. `spoilt` makes all NaN."""
        executor, results = self.executor, {}
        for at, read in enumerate(self._read):
            users = [place for place, use in enumerate(executor.joint.needs) if use.reading == at]
            apply = partial(self._outcomes, read, users, quiet)
            outcomes, weight = split(read.samples, apply, read.cells)
            for place, outcome in zip(users, outcomes, strict=True):
                validity = read.validities[executor.joint.needs[place].reader].per_subset(weight)
                results[place] = executor.conclude(
                    place, validity, [outcome, spoilt], quiet=quiet, formula=_given_outcome
                )
        return [results[place] for place in sorted(results)]

    def _outcomes(
        self, read: ReadRows, users: list[int], quiet: bool, subsets: Samples, arrange: Arrange
    ) -> tuple[list[_Outcome], Array]:
        """Formulas run on each slab of subsets, as all their statistics may be too large."""
        (values, weight), outcomes = read.build(subsets, arrange), []
        for place in users:
            own = [values[at] for at in self.executor.joint.needs[place].statistics]
            outcomes.append(
                _Outcome.of(subsets, self.executor.joint.plans[place].formula, own, quiet)
            )
        return outcomes, weight
