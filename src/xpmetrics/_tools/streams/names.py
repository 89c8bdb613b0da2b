"""The names of the arrays in an accumulator's state. `docs/loops.md` lists them for users.

Each is a metric's name, a hyphen, and the name of a part, as in `log_loss-sum_0`.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple, get_type_hints

from xpmetrics._backend import Array
from xpmetrics._engine.planning import JointPlan
from xpmetrics._statistics.base import Mergeable

WEIGHT_KIND = "weight_kind"
_CHECKS = ("faults", "weight", "least_negative", "greatest_negative", "evidence")  # of `Validity`


class StatisticNames:
    """Where one mergeable statistic of one metric lies in the state."""

    def __init__(self, statistic: Mergeable, sums: Iterator[str], residues: Iterator[str]) -> None:
        """It takes as many of the metric's next names as it has arrays."""
        self.statistic = statistic
        self._tree = _filled(statistic.value_type, sums)
        self.sums = _flattened(self._tree)
        # Most values are a tuple of arrays, which an update then need not take apart.
        self._is_flat_tuple = self._tree == tuple(self.sums)
        # What rounding has dropped from each sum, so that a long stream cannot drift.
        self.residues = [next(residues) for _ in self.sums] if statistic.additive else []

    def value_in(self, arrays: Mapping[str, Array]) -> Any:
        """The statistic's value, in the form that its `build` gives."""
        return _looked_up(self._tree, arrays)

    def arrays_of(self, value: Any) -> Sequence[Array]:
        """Those of such a value, in the order of `sums`."""
        if self._is_flat_tuple:
            return tuple(value)
        if self.statistic.value_type is None and isinstance(value, tuple):
            name = type(self.statistic).__name__
            raise TypeError(f"{name}.build gives a {type(value).__name__}: set its value_type")
        return _flattened(value)


def _filled(value_type: Any, names: Iterator[str]) -> Any:
    """A value of this type with the next name in the place of each array. Tuples may nest."""
    if not hasattr(value_type, "_fields"):
        return next(names)
    return value_type(*[_filled(each, names) for each in get_type_hints(value_type).values()])


def _flattened(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    for part in tree if isinstance(tree, tuple) else [tree]:
        leaves += _flattened(part) if isinstance(part, tuple) else [part]
    return leaves


def _looked_up(tree: Any, arrays: Mapping[str, Array]) -> Any:
    if isinstance(tree, str):
        return arrays[tree]
    return type(tree)(*[_looked_up(part, arrays) for part in tree])


class MetricNames(NamedTuple):
    name: str
    checks: list[str]  # one for each field of `Validity`
    statistics: list[StatisticNames]


class StateNames:
    """The names for one joint plan. Shared rows and bins lie under their first metric's name."""

    def __init__(self, joint: JointPlan, names: list[str]) -> None:
        self.joint = joint
        self.metrics: list[MetricNames] = []
        for name, plan in zip(names, joint.plans, strict=True):
            sums, residues = (
                map(f"{name}-{part}_{{}}".format, count()) for part in ("sum", "residue")
            )
            statistics = [StatisticNames(x, sums, residues) for x in plan.mergeable_statistics]
            self.metrics.append(
                MetricNames(name, [f"{name}-check_{x}" for x in _CHECKS], statistics)
            )

        def first_name(metrics: list[int]) -> str:
            return min(names[place] for place in metrics)

        holders = [joint.users(at, reading.unmerged) for at, reading in enumerate(joint.readings)]
        # The places of the metrics that share the rows of an exact stream, or a sweep's bins.
        self.held = {first_name(metrics): metrics for metrics in holders if metrics}
        self.sweeps = {first_name(sweep.metrics): sweep for sweep in joint.sweeps}
        self.sweep_names = [first_name(sweep.metrics) for sweep in joint.sweeps]
