"""`results_table`: each system's metrics, overall and by group, and their comparisons."""

import math
from collections.abc import Hashable, Iterator, Mapping
from itertools import combinations, product
from typing import Any

import numpy as np

from xpmetrics._backend import Array, Backend, Kept, is_traced
from xpmetrics._engine.group_ids import group_ids, ids_on_host
from xpmetrics._engine.grouping import Grouping
from xpmetrics._intake import keys
from xpmetrics._intake.alignment import refuse_misaligned
from xpmetrics._intake.rows import Rows
from xpmetrics._statistics.questions import OperatingPoint
from xpmetrics._tools.by_group import rows_with_weight, shared_rows
from xpmetrics._tools.intervals.methods import cluster_ids, intervals_of_systems
from xpmetrics._tools.intervals.replicas import Estimates, refuse_other_classes
from xpmetrics._tools.intervals.settings import BootstrapSettings
from xpmetrics._tools.selection import Metrics, Selection, given, select
from xpmetrics._tools.systems import with_one_mask
from xpmetrics._tools.tables.grids import Entry, PairedEntry
from xpmetrics._tools.tables.table import ResultsTable
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label


def results_table(
    metrics: Metrics,
    y_true: ArrayLike,
    systems: Mapping[Any, ArrayLike] | ArrayLike,
    *,
    groups: ArrayLike | None = None,
    shared: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    baseline: Hashable | None = None,
    confidence_level: float | None = 0.95,
    n_resamples: int = 1000,
    rng: "int | np.random.Generator | None" = None,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
    **options: Any,
) -> ResultsTable:
    """The table of a paper: systems by metrics, overall and for each group, with intervals.

    Parameters
    ----------
    metrics, **options
        As in `evaluate`. A result of several numbers gets a column for each.
    y_true
        As the metrics take it.
    systems
        A mapping or a dataframe, from each system's name to its prediction.
    groups, shared
        As in `by_group`. The table then has each group after all the rows together.
    clusters, n_resamples, rng
        As in `bootstrap`. With a seed, each cell is what `bootstrap` or `compare` gives for it.
    baseline
        The name of a system to compare each other one with, or ``"all"`` for every pair. The
        p-values have Holm's correction for all the comparisons in the table.
    confidence_level
        Between 0 and 1, or None to leave the intervals out.
    sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    ResultsTable
        It shows itself in a terminal and in a notebook.

    Examples
    --------
    >>> systems = {"old": [0, 1, 0, 0], "new": [0, 1, 1, 0]}
    >>> table = xm.results_table("accuracy_score", [0, 1, 1, 0], systems, confidence_level=None)
    >>> table.columns["system"], table.columns["value"]
    (['old', 'new'], [0.75, 1.0])
    """
    selection, columns = select(
        metrics, {**options, **given(class_weight=class_weight, ignore_index=ignore_index)}
    )
    predictions = _by_name(systems)
    names, pairs = list(predictions), pairs_to_compare(list(predictions), baseline)
    level = 0.95 if confidence_level is None else confidence_level  # which no p-value depends on
    settings = BootstrapSettings(level, rng, n_resamples).checked()
    if shared is not None and groups is None:
        raise TypeError("shared= goes with groups=")
    inputs = selection.inputs(y_true, predictions[names[0]], sample_weight, where, columns)
    arguments = {name: f"systems[{name!r}]" for name in names}
    refuse_misaligned(
        {"y_true": y_true, "shared": shared}
        | keys.several("groups", groups)
        | keys.several("clusters", clusters)
        | {arguments[name]: x for name, x in predictions.items()}
    )
    others = groups, shared, clusters, *predictions.values(), *inputs.arrays
    if is_traced(inputs.pred, *others):
        raise TypeError("results_table gives Python's numbers, so call it outside a JAX trace")

    def work(first: Rows, groups: Any, shared: Any, clusters: Any, *arrays: Any) -> Kept:
        if first.batch:
            raise ValueError(f"axis={axis} leaves batch axes: give each model as one of systems")
        own, lay_out = inputs.holding(arrays[len(names) :]), selection.row_kind(axis).lay_out
        rivals = [
            lay_out(first.ops, own._replace(pred=pred), ("y_true", arguments[name]))
            for name, pred in zip(names[1:], arrays[1:], strict=False)
        ]
        rows = dict(zip(names, with_one_mask([first, *rivals]), strict=True))
        ids, cells = cluster_ids(rows[names[0]], clusters), _Cells(selection, settings)
        for group, index in _groups(rows[names[0]], groups, shared):
            cells.select(group, rows, ids, index)
            cells.add_entries(with_intervals=confidence_level is not None)
            cells.add_differences(pairs, with_intervals=confidence_level is not None)
        return Kept(cells)

    first = ("y_true", arguments[names[0]])
    kept = selection.on_rows(
        "results_table", work, inputs, axis, *others, arguments=first, differentiable=False
    )
    cells = kept.tree
    return ResultsTable(
        cells.entries, with_holm(cells.differences), cells.directions, confidence_level
    )


def _by_name(systems: Any) -> dict[Any, Any]:
    if isinstance(systems, Mapping):
        names = list(systems)
    elif hasattr(systems, "columns"):
        names = list(systems.columns)
    else:
        raise TypeError(
            "systems must be a mapping or a dataframe, from each system's name to its prediction, "
            f"not {type(systems).__name__}"
        )
    if not names or len(set(names)) < len(names):
        raise ValueError(f"systems must have one or more names that differ, but has {names}")
    for name in names:
        if systems[name] is None:
            raise TypeError(f"systems[{name!r}] must be an array or a sequence, not None")
    return {name: systems[name] for name in names}


def pairs_to_compare(names: list[Any], baseline: Any) -> list[tuple[Any, Any]]:
    """Each system to compare, with its baseline."""
    if baseline is None:
        return []
    if baseline == "all":
        if baseline in names:
            raise ValueError("baseline='all' asks for every pair: rename the system called 'all'")
        return [(later, earlier) for earlier, later in combinations(names, 2)]
    if baseline not in names:
        raise ValueError(f"baseline must be 'all' or one of the systems {names}, not {baseline!r}")
    return [(name, baseline) for name in names if name != baseline]


def _groups(rows: Rows, groups: Any, shared: Any) -> Iterator[tuple[Any, Array | None]]:
    """The id of each group and the places of its rows. All the rows come first, with Nones."""
    yield None, None
    if groups is None:
        return
    ops = rows.ops
    member = rows_with_weight(rows)
    common = ops.arange(0)
    if shared is not None:
        shared = shared_rows(rows, shared)
        member, common = ~shared if member is None else member & ~shared, ops.true_places(shared)
    grouping = Grouping(group_ids(rows, "groups", groups, member), None)
    for group, own in zip(ids_on_host(grouping), grouping.members(), strict=True):
        yield group, ops.sort(ops.xp.concat([own, common]))


class _Cells:
    """The table's numbers, which are added one group at a time."""

    def __init__(self, selection: Selection, settings: BootstrapSettings) -> None:
        self._selection, self._settings = selection, settings
        self._first: Estimates | None = None  # whose classes all the others must have
        self.entries: list[Entry] = []
        self.differences: list[PairedEntry] = []
        self.directions: dict[Any, bool | None] = {}  # whether greater is better, by column

    def select(
        self, group: Any, rows: dict[Any, Rows], ids: Rows | None, index: Array | None
    ) -> None:
        """Go on to the group whose rows lie at `index`."""
        if index is not None:
            rows, ids = {name: x.only(index) for name, x in rows.items()}, ids and ids.only(index)
        self._group, self._rows, self._ids = group, rows, ids

    def _intervals(self, *names: Any) -> list[Any]:
        systems = [self._rows[name] for name in names]
        try:
            return intervals_of_systems(self._selection, self._settings, systems, self._ids, True)
        except ValueError as error:
            group = "" if self._group is None else f" in the group {self._group!r}"
            error.add_note(f"This is for {' and '.join(map(repr, names))}{group}.")
            raise

    def add_entries(self, with_intervals: bool) -> None:
        for name, rows in self._rows.items():
            estimates = Estimates(self._selection, rows)
            self._first = self._first or estimates
            refuse_other_classes([self._first, estimates])
            count = rows.size if rows.keep is None else int(rows.ops.count(rows.keep))
            intervals = self._intervals(name) if with_intervals else None
            for at, item in enumerate(self._selection.items):
                values, result = self._numbers(at, estimates.values[at]), estimates.results[at]
                thresholds = lows = highs = dict.fromkeys(values)
                if isinstance(result, OperatingPoint):
                    thresholds = self._numbers(at, result.threshold)
                if intervals is not None:
                    lows, highs = (self._numbers(at, x) for x in intervals[at][1:3])
                for column, value in values.items():
                    self.directions[column] = (
                        item.metric.direction(item.options) if item.metric else None
                    )
                    numbers = value, thresholds[column], lows[column], highs[column]
                    self.entries.append(Entry(name, self._group, column, count, *numbers))

    def add_differences(self, pairs: list[tuple[Any, Any]], with_intervals: bool) -> None:
        for name, baseline in pairs:
            for at, comparison in enumerate(self._intervals(name, baseline)):
                values, lows, highs, pvalues = (self._numbers(at, x) for x in comparison)
                for column, value in values.items():
                    limits = (lows[column], highs[column]) if with_intervals else (None, None)
                    place = name, baseline, self._group, column
                    self.differences.append(
                        PairedEntry._make((*place, value, *limits, pvalues[column]))
                    )

    def _numbers(self, at: int, result: Any) -> dict[Any, Any]:
        """The numbers of a result of metric `at`, by the names of their columns."""
        assert self._first is not None
        item, rows = self._selection.items[at], next(iter(self._rows.values()))
        # An axis of the result runs over a list among the options, or over the classes.
        listed = (item.options.get(name) for name in ("k", "max_fpr", "threshold", "labels"))
        axes = [
            list(x)
            for x in listed
            if isinstance(x, list | tuple | range | np.ndarray) and np.ndim(x) == 1
        ]
        if isinstance(classes := self._first.classes.get(at), list):
            axes.append(classes)
        return _by_column(rows.ops, item.key, result, axes)


def _by_column(ops: Backend, name: Any, result: Any, axes: list[list[Any]]) -> dict[Any, Any]:
    """Each number of a result under a name such as `error_rates.fpr` or `f1_score[cat]`.

    The places along an axis are named by the first of the `axes` that has its length.
    """
    if result is None:
        return {}
    if isinstance(result, tuple | list):
        result = dict(zip(getattr(result, "_fields", range(len(result))), result, strict=True))
    if isinstance(result, dict):
        named = (_by_column(ops, f"{name}.{key}", x, axes) for key, x in result.items())
        return {column: value for each in named for column, value in each.items()}
    on_host = ops.to_host(ops.widen(result))
    if not on_host.ndim:
        return {name: float(on_host)}
    places = [next((x for x in axes if len(x) == size), range(size)) for size in on_host.shape]
    return {
        f"{name}[{', '.join(map(str, place))}]": float(value)
        for place, value in zip(product(*places), on_host.ravel(), strict=True)
    }


def with_holm(differences: list[PairedEntry]) -> list[PairedEntry]:
    """Correct the p-values for their number. The k-th least of m is multiplied by m - k + 1.

    None may then be less than one before it. An undefined p-value is no test, and does not count.
    """
    tests = sorted((x.pvalue, at) for at, x in enumerate(differences) if not math.isnan(x.pvalue))
    corrected, highest = list(differences), 0.0
    for rank, (pvalue, at) in enumerate(tests):
        highest = max(highest, min(pvalue * (len(tests) - rank), 1.0))
        corrected[at] = differences[at]._replace(pvalue=highest)
    return corrected
