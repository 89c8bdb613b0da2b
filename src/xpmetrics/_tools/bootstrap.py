"""Bootstrap intervals for any metric, and paired comparisons of two systems."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array, Backend, arrays_in, map_leaves, with_arrays
from xpmetrics._engine.run import backend_of, refuse_lazy
from xpmetrics._engine.verdict import warn
from xpmetrics._intake import columns, values
from xpmetrics._intake import options as checks
from xpmetrics._intake.ids import in_any_slice, per_row
from xpmetrics._intake.labels import integers
from xpmetrics._intake.rows import PER_ROW_FIELDS, Inputs, Rows
from xpmetrics._intake.samples import Reader
from xpmetrics._tools.grouping import Grouping
from xpmetrics._tools.intervals import Replicates
from xpmetrics._tools.replicas import Replicas
from xpmetrics._tools.resampling import Resampler, slab_bounds
from xpmetrics._tools.selection import Metrics, Selection, given, select
from xpmetrics._tools.systems import lay_out_systems

Method: TypeAlias = Literal["percentile", "bca", "BCa"]


def bootstrap(
    metric: Metrics,
    y_true: Array,
    y_pred: Array,
    *,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    method: Method = "percentile",
    clusters: Any = None,
    rng: "int | np.random.Generator | None" = None,
    stratify: bool | None = None,
    num_groups: int | None = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
    attack: Array | None = None,
    **options: Any,
) -> Any:
    """A confidence interval for a metric, from resamples of the rows.

    Resamples where the metric is NaN are left out, and a warning gives their number. A
    drawn row keeps its `sample_weight`: unlike in `delong`, a weight is not a number of repeats.

    Parameters
    ----------
    metric, attack, **options
        As in `evaluate`. Of an operating point, the interval covers the value.
    method
        ``"percentile"``, or ``"bca"`` to correct for bias and skew. The jackknife of BCa leaves
        out each row or cluster in turn, or, past 1,000 of them, each of 1,000 random blocks.
    clusters
        A string or an integer for each row, such as its speaker. Whole clusters are then drawn,
        without strata. `num_groups` says that they are just 0..g-1, as a trace needs.
    rng
        A seed or a NumPy generator. A seed gives the same result each time on one backend.
    stratify
        Whether each class keeps its number of rows. By default it does for metrics of class
        labels, and for your own function if `y_true` is not of a float type.

    Returns
    -------
    Interval
        ``estimate``, ``low``, ``high`` and ``standard_error``; a dict of those for several metrics.

    Examples
    --------
    >>> y = np.arange(200) % 2
    >>> score = y + np.random.default_rng(0).normal(size=200)
    >>> found = xm.bootstrap("roc_auc_score", y, score, rng=0)
    >>> bool(found.low < found.estimate < found.high)
    True
    """
    selection = select(metric, {**options, **given(class_weight=class_weight)})
    design = _Design(n_resamples, confidence_level, method, rng, stratify, num_groups)
    inputs = Inputs(y_true, y_pred, sample_weight, where, attack)
    return _resample("bootstrap", selection, design, inputs, None, clusters, axis)


def compare(
    metric: Metrics,
    y_true: Array,
    y_pred_a: Array,
    y_pred_b: Array,
    *,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    method: Method = "percentile",
    clusters: Any = None,
    rng: "int | np.random.Generator | None" = None,
    stratify: bool | None = None,
    num_groups: int | None = None,
    sample_weight: Array | None = None,
    class_weight: Any = None,
    where: Array | None = None,
    axis: int | None = 0,
    attack: Array | None = None,
    **options: Any,
) -> Any:
    """The metric of system a minus that of system b, with both on the same resamples.

    The options are those of `bootstrap`. The p-value is two-sided, and cannot resolve less than
    about 2 / `n_resamples`.

    Returns
    -------
    Comparison
        ``difference``, ``low``, ``high`` and ``pvalue``; a dict of those for several metrics.

    Examples
    --------
    >>> y = np.arange(200) % 2
    >>> noise = np.random.default_rng(0).normal(size=200)
    >>> bool(xm.compare("roc_auc_score", y, 3 * y + noise, y + noise, rng=0).pvalue < 0.01)
    True
    """
    selection = select(metric, {**options, **given(class_weight=class_weight)})
    design = _Design(n_resamples, confidence_level, method, rng, stratify, num_groups)
    inputs = Inputs(y_true, y_pred_a, sample_weight, where, attack)
    if y_pred_b is None:
        raise TypeError("y_pred_b must be an array or a sequence, not None")
    return _resample("compare", selection, design, inputs, y_pred_b, clusters, axis)


class _Design(NamedTuple):
    resamples: int
    level: float
    method: str
    rng: Any
    stratify: bool | None
    num_groups: int | None

    def check(self) -> None:
        checks.count("n_resamples", self.resamples, least=2)
        checks.number("confidence_level", self.level, 0, 1)
        if self.method not in ("percentile", "bca", "BCa"):
            raise ValueError(
                f"method must be 'percentile' or 'bca', not {self.method!r}; a metric's own "
                "method goes in a functools.partial"
            )
        checks.one_of("stratify", self.stratify, None, True, False)

    def generator(self) -> Any:
        try:
            return np.random.default_rng(self.rng)
        except (TypeError, ValueError) as error:
            message = f"rng must be a seed of 0 or more or a NumPy generator, not {self.rng!r}"
            raise (TypeError if isinstance(error, TypeError) else ValueError)(message) from None


def _resample(
    tool: str,
    selection: Selection,
    design: _Design,
    inputs: Inputs,
    rival: Any,
    clusters: Any,
    axis: int | None,
) -> Any:
    design.check()
    refuse_lazy(tool, *inputs, rival, clusters)
    named = {
        "y_true": inputs.truth,
        "y_pred" if rival is None else "y_pred_a": inputs.pred,
        "y_pred_b": rival,
        "clusters": clusters,
    }
    columns.refuse_shuffled_indexes(named)
    axis, generator = selection.common_axis(axis), design.generator()

    def work(ops: Backend, rival: Any, clusters: Any, *arrays: Any) -> list[Any]:
        systems = lay_out_systems(ops, Inputs(*arrays), rival, axis, ("y_true", "y_pred"))
        replicas = [Replicas(selection, rows) for rows in systems]
        estimates = _estimates(replicas)
        ids = None
        if clusters is not None:
            ids = per_row(systems[0], "clusters", clusters, in_any_slice(systems[0]))
        if (keep := in_any_slice(systems[0])) is not None and not ops.traced:
            # A masked row does not exist, so it must not use up random numbers either.
            kept = ops.compress(keep, ops.arange(systems[0].size))[0]
            systems, ids = [_only(rows, kept) for rows in systems], ids and _only(ids, kept)
            replicas = [Replicas(selection, rows) for rows in systems]
        resampler, spoilt = _resampler(selection, design, systems[0], ids, generator)

        def statistics(total: int, weights: Callable[[int, int], Array]) -> list[Any]:
            def of_slab(bounds: tuple[int, int]) -> list[Any]:
                counts = weights(*bounds)
                return _difference([replica.under(counts) for replica in replicas])

            rows = systems[0]
            slabs = slab_bounds(ops, total, (*rows.batch, rows.size, rows.pred_columns or 1))
            # The first slab sorts, for all the others.
            parts = [of_slab(slabs[0]), *selection.map(ops, of_slab, slabs[1:])]
            depth = len(rows.batch)
            joined: list[Any] = map_leaves(
                lambda *xs: ops.xp.moveaxis(ops.xp.concat(xs, axis=depth), depth, -1), *parts
            )
            return joined

        seeds = generator.integers(1 << 62, size=design.resamples).tolist()
        drawn = statistics(design.resamples, lambda at, stop: resampler.draw(seeds[at], stop - at))
        skews: list[Any] = [None] * len(estimates)
        if design.method != "percentile":
            left_out = statistics(resampler.jackknifes, resampler.leave_out)
            skews = map_leaves(resampler.acceleration, left_out)
        results = []
        for choice, *found in zip(selection.choices, estimates, drawn, skews, strict=True):
            results.append(_summarise(ops, design, choice.key, rival is not None, spoilt, *found))
        return results

    ops = backend_of(inputs, rival, clusters, *selection.traceable())
    needs = {**selection.needs(), "differentiable": False}
    return selection.pack(ops.run(work, rival, clusters, *inputs, **needs))


def _estimates(systems: list[Replicas]) -> list[Any]:
    found = [system.estimates() for system in systems]
    per_class = any(leaf.ndim > len(systems[0].rows.batch) for leaf in arrays_in(found))
    if per_class and systems[0].classes() != systems[-1].classes():
        raise ValueError("the two systems predict different classes: list them with labels=")
    return _difference(found)


def _difference(systems: list[list[Any]]) -> list[Any]:
    return systems[0] if len(systems) == 1 else list(map_leaves(operator.sub, *systems))


def _only(rows: Rows, index: Array) -> Rows:
    rows = rows.block(0, rows.size)
    arrays = {name: getattr(rows, name) for name in PER_ROW_FIELDS}
    taken = map_leaves(lambda x: rows.ops.xp.take(x, index, axis=len(rows.batch)), arrays)
    return replace(rows, size=index.shape[0], **taken)


def _resampler(
    selection: Selection, design: _Design, rows: Rows, ids: Rows | None, generator: Any
) -> tuple[Resampler, Any]:
    """The resampler, and whether a trace met a bad cluster id."""
    ops, ones = rows.ops, (1,) * len(rows.batch)
    seed = int(generator.integers(1 << 62))
    if ids is not None:
        if design.stratify:
            raise ValueError("clusters replace strata: leave stratify out")
        grouping = Grouping(ids, design.num_groups)
        if grouping.count < 2:
            raise ValueError("clusters must hold at least two clusters, but holds one")
        unit = ops.clip(grouping.codes, None, grouping.span - 1)
        if grouping.chosen is not None:
            unit = ops.take(ops.as_int(ops.running_sum(grouping.sizes > 0)) - 1, unit)
        strata = ops.full((*ones, grouping.count), 0, ops.int)
        return Resampler(ops, strata, unit, seed), grouping.findings.faults != 0
    stratify = design.stratify
    if stratify is None:
        stratify = rows.truth_columns is None and selection.has_class_labels(rows)
    strata = ops.full((*ones, rows.size), 0, ops.int)
    if stratify:
        if rows.truth_columns is not None:
            raise ValueError("stratify=True needs one label per row")
        strata = Reader(integers, values.ignored).read(rows, ops.on_host)[0].truth
    if rows.keep is not None:
        strata = ops.xp.where(rows.keep, strata, 1 << 62)  # masked rows are drawn among themselves
    return Resampler(ops, strata, None, seed), False


def _summarise(
    ops: Backend,
    design: _Design,
    name: Any,
    paired: bool,
    spoilt: Any,
    estimate: Any,
    drawn: Any,
    skew: Any,
) -> Any:
    """An interval whose every field has the structure of the metric's own result."""
    summaries: list[Any] = []
    undefined = 0
    skews = arrays_in(skew) or [None] * len(arrays_in(estimate))
    for value, values_, acceleration in zip(
        arrays_in(estimate), arrays_in(drawn), skews, strict=True
    ):
        if spoilt is not False:
            value = ops.xp.where(spoilt, np.nan, value)
        replicates = Replicates(ops, value, values_, acceleration)
        summaries.append((replicates.comparison if paired else replicates.interval)(design.level))
        if not ops.traced:
            missing = ops.xp.where(value == value, design.resamples - replicates.count, 0.0)
            undefined = max(undefined, int(ops.xp.max(missing)))
    if undefined:
        warn(f"{name} is undefined on {undefined} of {design.resamples} resamples, left out")
    return summaries[0]._make(
        with_arrays(estimate, field) for field in zip(*summaries, strict=True)
    )
