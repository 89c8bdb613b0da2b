"""Bootstrap intervals for any metric, and paired comparisons of two systems."""

import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array, Backend, arrays_in, map_leaves, with_arrays
from xpmetrics._engine.conclusion import warn
from xpmetrics._intake import containers, limits
from xpmetrics._intake import options as checks
from xpmetrics._intake.ids import in_any_slice, per_row
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._tools.intervals import Replicates
from xpmetrics._tools.replicas import Estimates, ResampledMetrics
from xpmetrics._tools.resampling import Resampler, slabs_of
from xpmetrics._tools.selection import Metrics, Selection, given, select
from xpmetrics._tools.strata import by_strata, resampler_of_clusters, resampler_of_rows
from xpmetrics._tools.systems import arguments_of_first, with_rival
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label

Method: TypeAlias = Literal["percentile", "bca", "BCa"]


def bootstrap(
    metric: Metrics,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    method: Method = "percentile",
    clusters: ArrayLike | None = None,
    rng: "int | np.random.Generator | None" = None,
    stratify: bool | None = None,
    num_groups: int | None = None,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
    **options: Any,
) -> Any:
    """A confidence interval for a metric, from resamples of the rows.

    Resamples where the metric is NaN are left out, and a warning gives their number. A drawn row
    keeps its `sample_weight`: unlike in `delong`, a weight is not a number of repeats.

    Parameters
    ----------
    metric, **options
        As in `evaluate`. Of an operating point, the interval covers the value.
    y_true, y_pred
        As the metrics take them.
    n_resamples
        How many resamples to draw.
    confidence_level
        Between 0 and 1.
    method
        ``"percentile"``, or ``"bca"`` to correct for bias and skew. The jackknife of BCa leaves out
        each row or cluster in turn, or, past 1,000 of them, each of 1,000 random blocks.
    clusters
        A string or an integer for each row, such as its speaker. Whole clusters are then drawn,
        without strata.
    rng
        A seed or a NumPy generator. A seed gives the same result each time on one backend.
    stratify
        Whether each class keeps its number of rows. By default it does just for a metric that does
        not depend on the classes' shares, such as binary AUC, the EER or macro recall.
    num_groups
        Says that the clusters are just 0..g-1, as a trace needs.
    sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    Interval
        ``estimate``, ``low``, ``high`` and ``standard_error``, each shaped like the metric's
        result; a dict of those for several metrics.

    References
    ----------
    Efron (1979), Bootstrap methods: another look at the jackknife. doi:10.1214/aos/1176344552

    Efron (1987), for BCa. doi:10.1080/01621459.1987.10478410

    Examples
    --------
    >>> y = np.arange(200) % 2
    >>> score = y + np.random.default_rng(0).normal(size=200)
    >>> found = xm.bootstrap("roc_auc_score", y, score, rng=0)
    >>> bool(found.low < found.estimate < found.high)
    True
    """
    selection, columns = select(
        metric, {**options, **given(class_weight=class_weight, ignore_index=ignore_index)}
    )
    inputs = selection.inputs(y_true, y_pred, sample_weight, where, columns)
    settings = _BootstrapSettings(n_resamples, confidence_level, method, rng, stratify, num_groups)

    return _resample("bootstrap", selection, settings, inputs, None, clusters, axis)


def compare(
    metric: Metrics,
    y_true: ArrayLike,
    y_pred_a: ArrayLike,
    y_pred_b: ArrayLike,
    *,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    method: Method = "percentile",
    clusters: ArrayLike | None = None,
    rng: "int | np.random.Generator | None" = None,
    stratify: bool | None = None,
    num_groups: int | None = None,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
    **options: Any,
) -> Any:
    """The metric of system a minus that of system b, with both on the same resamples.

    The p-value is two-sided, and cannot resolve less than about 2 / `n_resamples`.

    Parameters
    ----------
    metric, y_true, **options
        As in `bootstrap`.
    y_pred_a, y_pred_b
        The two systems' predictions, of one shape.
    n_resamples, confidence_level, method, clusters, rng, stratify, num_groups
        As in `bootstrap`.
    sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    Comparison
        ``difference``, ``low``, ``high`` and ``pvalue``, each shaped like the metric's result; a
        dict of those for several metrics.

    References
    ----------
    Efron (1979), Bootstrap methods: another look at the jackknife. doi:10.1214/aos/1176344552

    Examples
    --------
    >>> y = np.arange(200) % 2
    >>> noise = np.random.default_rng(0).normal(size=200)
    >>> bool(xm.compare("roc_auc_score", y, 3 * y + noise, y + noise, rng=0).pvalue < 0.01)
    True
    """
    selection, columns = select(
        metric, {**options, **given(class_weight=class_weight, ignore_index=ignore_index)}
    )
    inputs = selection.inputs(y_true, y_pred_a, sample_weight, where, columns)
    settings = _BootstrapSettings(n_resamples, confidence_level, method, rng, stratify, num_groups)

    if y_pred_b is None:
        raise TypeError("y_pred_b must be an array or a sequence, not None")
    return _resample("compare", selection, settings, inputs, y_pred_b, clusters, axis)


class _BootstrapSettings(NamedTuple):
    """The caller's arguments that say how to resample."""

    resamples: int
    level: float
    method: str
    rng: Any
    stratify: bool | None
    num_groups: int | None

    def check(self) -> None:
        checks.count("n_resamples", self.resamples, 2, limits.RESAMPLES)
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
    settings: _BootstrapSettings,
    inputs: Inputs,
    rival: Any,
    clusters: Any,
    axis: Axis,
) -> Any:
    """The body of `bootstrap`, and of `compare`, whose second prediction is the `rival`."""
    settings.check()
    named = {
        "y_true": inputs.truth,
        "y_pred" if rival is None else "y_pred_a": inputs.pred,
        "y_pred_b": rival,
        "clusters": clusters,
    }
    containers.refuse_shuffled_indexes(named)

    def work(first: Rows, rival: Any, clusters: Any, *arrays: Any) -> list[Any]:
        ops = first.ops
        generator = settings.generator()
        systems = with_rival(first, inputs.holding(arrays), rival, selection.row_kind(axis))
        estimates = _estimates(selection, systems)
        ids = None
        if clusters is not None:
            ids = per_row(systems[0], "clusters", clusters, in_any_slice(systems[0]))
        keep = in_any_slice(systems[0])
        kept = None if keep is None else ops.runner.places_of(keep)
        if kept is not None:
            # A masked row does not exist, so it must not use up random numbers either.
            systems = [rows.only(kept) for rows in systems]
            ids = None if ids is None else ids.only(kept)
        # All strata take the same seeds, so that a metric gets the interval that it would alone.
        seed = int(generator.integers(1 << 62))
        seeds = generator.integers(1 << 62, size=settings.resamples)
        results = {}
        for strata, places in by_strata(selection, systems[0], settings.stratify, ids).items():
            some = selection.only(places)
            if ids is None:
                resampler, has_bad_id = resampler_of_rows(systems[0], strata, seed), False
            else:
                resampler, has_bad_id = resampler_of_clusters(
                    systems[0], ids, settings.num_groups, seed
                )
            drawn, accelerations = _replicates(settings, some, systems, resampler, seeds)
            for at, place in enumerate(places):
                results[place] = _summarise(
                    ops,
                    settings,
                    some.items[at].key,
                    estimates[place],
                    drawn[at],
                    accelerations[at],
                    paired=rival is not None,
                    has_bad_id=has_bad_id,
                )
        return [results[place] for place in sorted(results)]

    arguments = arguments_of_first(("y_true", "y_pred"), rival)
    others = rival, clusters, *inputs.arrays  # the rival is laid out beside the same arrays
    found = selection.on_rows(
        tool, work, inputs, axis, *others, arguments=arguments, differentiable=False
    )
    return selection.pack(found)


def _estimates(selection: Selection, systems: list[Rows]) -> list[Any]:
    """Each metric on the rows as they are: of the one system, or the difference of the two."""
    found = [Estimates(selection, rows) for rows in systems]
    values = [each.values for each in found]
    per_class = any(leaf.ndim > len(systems[0].batch) for leaf in arrays_in(values))
    if per_class and found[0].classes != found[-1].classes:
        raise ValueError("the two systems predict different classes: list them with labels=")
    return _difference(values)


def _difference(systems: list[list[Any]]) -> list[Any]:
    """The results of a single system as they are, or those of the first less the second's."""
    return systems[0] if len(systems) == 1 else list(map_leaves(operator.sub, *systems))


def _replicates(
    settings: _BootstrapSettings,
    selection: Selection,
    systems: list[Rows],
    resampler: Resampler,
    seeds: Any,
) -> tuple[list[Any], list[Any]]:
    """For each metric: its values on the resamples, along a last axis, and BCa's acceleration."""
    ops, depth = systems[0].ops, len(systems[0].batch)
    replicas = [ResampledMetrics(selection, rows) for rows in systems]

    def statistics(total: int, weights: Callable[[int, int], Array]) -> list[Any]:
        """Each metric under `total` sets of weights, which `weights(start, stop)` makes."""

        def of_slab(slab: slice) -> list[Any]:
            counts = weights(slab.start, slab.stop)
            return _difference([replica.under(counts) for replica in replicas])

        slabs = slabs_of(ops, total, replicas[0].elements)
        each = map if selection.calls_user else ops.runner.map  # a user's code stays on its thread
        # The first slab runs alone, as it sorts the rows and the others reuse that sort.
        parts = [of_slab(slabs[0]), *each(of_slab, slabs[1:])]
        joined: list[Any] = map_leaves(
            lambda *xs: ops.xp.moveaxis(ops.xp.concat(xs, axis=depth), depth, -1), *parts
        )
        return joined

    drawn = statistics(
        settings.resamples, lambda at, stop: resampler.draw(int(seeds[at]), stop - at)
    )
    if settings.method == "percentile":
        return drawn, [None] * len(drawn)
    left_out = statistics(resampler.jackknifes, resampler.leave_out)
    return drawn, map_leaves(resampler.acceleration, left_out)


def _summarise(
    ops: Backend,
    settings: _BootstrapSettings,
    name: Any,
    estimate: Any,
    drawn: Any,
    skew: Any,
    *,
    paired: bool,
    has_bad_id: Any,
) -> Any:
    """One metric's `Interval`, or its `Comparison` if `paired`.

    `estimate`, `drawn` and BCa's `skew` have the structure of the metric's own result, and so has
    each field of the answer. A bad cluster id under a trace, which cannot raise, makes it NaN.
    """
    summaries: list[Any] = []
    undefined = 0
    skews = arrays_in(skew) or [None] * len(arrays_in(estimate))
    for value, resampled, acceleration in zip(
        arrays_in(estimate), arrays_in(drawn), skews, strict=True
    ):
        if has_bad_id is not False:
            value = ops.xp.where(has_bad_id, np.nan, value)
        replicates = Replicates(ops, value, resampled, acceleration)
        summarise = replicates.comparison if paired else replicates.interval
        summaries.append(summarise(settings.level))
        missing = ops.xp.where(value == value, settings.resamples - replicates.count, 0.0)
        undefined = max(undefined, int(ops.runner.read(ops.xp.max(missing), otherwise=0)))
    if undefined:
        warn(f"{name} is undefined on {undefined} of {settings.resamples} resamples, left out")
    return summaries[0]._make(
        with_arrays(estimate, field) for field in zip(*summaries, strict=True)
    )
