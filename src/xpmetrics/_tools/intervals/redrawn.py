"""Intervals from rows or clusters drawn with replacement: named methods, and plain functions."""

from collections.abc import Callable
from typing import Any

from xpmetrics._backend import Array, Backend, arrays_in, map_leaves, with_arrays
from xpmetrics._engine.conclusion import warn
from xpmetrics._intake.rows import Rows
from xpmetrics._tools.intervals.percentiles import Replicates
from xpmetrics._tools.intervals.replicas import ResampledMetrics
from xpmetrics._tools.intervals.resampling import Resampler, slabs_of
from xpmetrics._tools.intervals.settings import BootstrapSettings
from xpmetrics._tools.intervals.strata import Clusters, by_strata, resampler_for
from xpmetrics._tools.intervals.ties import rounding_of, ties_with
from xpmetrics._tools.selection import Selection
from xpmetrics._tools.systems import difference


def intervals_of_redrawn(
    selection: Selection,
    systems: list[Rows],
    estimates: list[Any],
    epsilons: list[list[float]],
    clusters: Clusters | None,
    settings: BootstrapSettings,
) -> list[Any]:
    """Each metric's `Interval`, or for two systems its `Comparison`.

    `estimates` and `epsilons` have an entry for each metric: see `Estimates`.
    """
    rows, generator, results = systems[0], settings.generator(), {}
    # All strata take the same seeds, so that a metric gets the interval that it would alone.
    seed = int(generator.integers(1 << 62))
    seeds = generator.integers(1 << 62, size=settings.resamples)
    for strata, places in by_strata(selection, rows, settings.stratify, clusters).items():
        some, resampler = selection.only(places), resampler_for(rows, strata, clusters, seed)
        drawn, left_out = _replicates(settings, some, systems, resampler, seeds)
        for at, place in enumerate(places):
            results[place] = _summarise(
                rows.ops,
                settings,
                some.items[at].key,
                estimates[place],
                epsilons[place],
                [system[at] for system in drawn],
                left_out[at],
                resampler,
            )
    return [results[place] for place in sorted(results)]


def _replicates(
    settings: BootstrapSettings,
    selection: Selection,
    systems: list[Rows],
    resampler: Resampler,
    seeds: Any,
) -> tuple[list[list[Any]], list[Any]]:
    """The values on the resamples, by system and then by metric, and any on the jackknife's.

    Those are by metric alone, as for two systems they are differences. All lie along a last axis.
    """
    ops, depth = systems[0].ops, len(systems[0].batch)
    replicas = [ResampledMetrics(selection, rows) for rows in systems]

    def statistics(total: int, weights: Callable[[int, int], Array]) -> list[Any]:
        """Each system's metrics under `total` sets of weights, from `weights(start, stop)`."""

        def of_slab(slab: slice) -> list[Any]:
            counts = weights(slab.start, slab.stop)
            return [replica.under(counts) for replica in replicas]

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
        return drawn, [None] * len(selection.items)
    return drawn, difference(statistics(resampler.jackknifes, resampler.leave_out))


def _summarise(
    ops: Backend,
    settings: BootstrapSettings,
    name: Any,
    estimate: Any,
    epsilons: list[float],
    drawn: list[Any],
    left_out: Any,
    resampler: Resampler,
) -> Any:
    """One metric's `Interval`, or its `Comparison` if `drawn` has the values of two systems.

    `estimate`, each of `drawn` and any `left_out` have the structure of the metric's own result,
    and so has each field of the answer.
    """
    summaries: list[Any] = []
    undefined, is_auto, paired = 0, settings.method == "auto", len(drawn) == 2
    jackknifes = arrays_in(left_out) or [None] * len(arrays_in(estimate))
    for value, epsilon, jackknife, *systems in zip(
        arrays_in(estimate), epsilons, jackknifes, *map(arrays_in, drawn), strict=True
    ):
        resampled, rounding = systems[0], rounding_of(ops, systems, epsilon)
        if paired:
            # Where the systems tie, the limits and the p-value must both see a difference of 0.
            resampled = systems[0] - systems[1]
            resampled = ops.xp.where(ties_with(ops, resampled, 0.0, rounding), 0.0, resampled)
        acceleration = None if jackknife is None else resampler.acceleration(jackknife)
        items = max(resampler.items, 2) if is_auto else None
        unseen = _largest_move(ops, value, jackknife) if is_auto and paired else None
        replicates = Replicates(ops, value, resampled, acceleration, items, unseen, rounding)
        if is_auto:
            _refuse_no_width(name, replicates, settings.level)
        summarise = replicates.comparison if paired else replicates.interval
        summaries.append(summarise(settings.level))
        missing = ops.xp.where(value == value, settings.resamples - replicates.count, 0.0)
        undefined = max(undefined, int(ops.runner.read(ops.xp.max(missing), otherwise=0)))
    if undefined:
        warn(f"{name} is undefined on {undefined} of {settings.resamples} resamples, left out")
    return summaries[0]._make(
        with_arrays(estimate, field) for field in zip(*summaries, strict=True)
    )


def _largest_move(ops: Backend, estimate: Array, left_out: Any) -> Array:
    """The most that one row moves a difference. It must survive such a row for the other system."""
    # Such a row lies as far on the other side of 0, and so further from the estimate.
    at = estimate[..., None]
    moves = ops.xp.abs(left_out - at) + 2 * ops.xp.abs(at) / left_out.shape[-1]
    return ops.xp.max(ops.xp.where(ops.xp.isfinite(moves), moves, 0.0), axis=-1)


def _refuse_no_width(name: Any, replicates: Replicates, level: float) -> None:
    _, low, high, _ = replicates.interval(level)
    if replicates.ops.xp.any(low == high):  # a plain function is never traced
        raise ValueError(
            f"{name} has the same value on nearly every resample, so its interval would have no "
            "width. Rows drawn again cannot show an error that the sample lacks: use one of this "
            "library's metrics, or define yours with xpmetrics.extend"
        )
