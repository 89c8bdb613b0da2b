"""Intervals of rows that are all at hand, by the method that suits each metric."""

import math
from functools import partial
from typing import Any

from xpmetrics._backend import map_leaves
from xpmetrics._engine.group_ids import group_ids
from xpmetrics._intake.ids import in_any_slice
from xpmetrics._intake.rows import Rows
from xpmetrics._tools.intervals.of_rows import intervals_of_rows
from xpmetrics._tools.intervals.redrawn import intervals_of_redrawn
from xpmetrics._tools.intervals.replicas import Estimates, refuse_other_classes
from xpmetrics._tools.intervals.settings import BootstrapSettings
from xpmetrics._tools.intervals.strata import Clusters, refuse_strata
from xpmetrics._tools.selection import Selection
from xpmetrics._tools.systems import difference


def cluster_ids(rows: Rows, clusters: Any) -> Rows | None:
    """The caller's `clusters`, laid out beside the rows."""
    return None if clusters is None else group_ids(rows, "clusters", clusters, in_any_slice(rows))


def intervals_of_systems(
    selection: Selection,
    settings: BootstrapSettings,
    systems: list[Rows],
    ids: Rows | None,
    may_be_one: bool = False,
) -> list[Any]:
    """Each metric's interval on the rows of one system or of two.

    `ids` name the rows' clusters. If there `may_be_one` cluster, its interval is the whole range.
    """
    ops, keep = systems[0].ops, in_any_slice(systems[0])
    of_systems = [Estimates(selection, rows) for rows in systems]
    refuse_other_classes(of_systems)
    estimates = difference([each.values for each in of_systems])
    if settings.stratify:
        refuse_strata(selection, systems[0], has_clusters=ids is not None)
    if (kept := None if keep is None else ops.runner.places_of(keep)) is not None:
        # A masked row does not exist, so it must not use up random numbers either.
        systems = [rows.only(kept) for rows in systems]
        ids = None if ids is None else ids.only(kept)
    clusters = None if ids is None else Clusters.of(ids, settings.num_groups)
    if clusters is not None and clusters.count < 2 and not may_be_one:
        raise ValueError("clusters must hold at least two clusters, but holds one")
    if clusters is not None and clusters.has_bad_id is not False:  # a trace cannot raise
        estimates = map_leaves(partial(ops.xp.where, clusters.has_bad_id, math.nan), estimates)

    results: dict[int, Any] = {}
    # The default method needs a metric's statistics, which a plain function does not show.
    if by_rule := selection.configured if settings.method == "auto" else {}:
        metrics, own = list(by_rule.values()), [estimates[place] for place in by_rule]
        resampling, stratify = settings.resampling(), bool(settings.stratify)
        found = intervals_of_rows(metrics, systems, own, clusters, resampling, stratify)
        results.update(zip(by_rule, found, strict=True))
    if others := [place for place in range(len(selection.items)) if place not in by_rule]:
        own = [estimates[place] for place in others]
        # The systems' predictions, and so their results, may differ in type.
        coarsest = map_leaves(lambda *x: max(x), *(each.epsilons for each in of_systems))
        epsilons = [coarsest[place] for place in others]
        some = selection.only(others)
        found = intervals_of_redrawn(some, systems, own, epsilons, clusters, settings)
        results.update(zip(others, found, strict=True))
    return [results[place] for place in sorted(results)]
