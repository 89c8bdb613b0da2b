"""What the bootstrap draws: rows within strata, or clusters."""

from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Array
from xpmetrics._engine.grouping import Grouping
from xpmetrics._intake import decoders
from xpmetrics._intake.decoders import BinaryLabels, integers
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader
from xpmetrics._tools.intervals.resampling import Resampler
from xpmetrics._tools.selection import SelectedMetric, Selection

# False for no strata, and True for one per label. `BinaryLabels` make two: the positive label, and
# all the others together.
Strata: TypeAlias = bool | BinaryLabels

_MASKED = 1 << 62  # the stratum of masked rows, far beyond any usual label


class Clusters(NamedTuple):
    """The number of clusters, that of each row, and whether a trace met a bad id."""

    count: int  # type: ignore[assignment]  # it hides the method of tuples
    of_row: Array
    has_bad_id: Any

    @classmethod
    def of(cls, ids: Rows, num_groups: int | None) -> "Clusters":
        grouping = Grouping(ids, num_groups)
        return cls(grouping.count, grouping.group_of_row(), grouping.has_bad_id)


def refuse_strata(selection: Selection, rows: Rows, has_clusters: bool) -> None:
    """Raise if the caller cannot have `stratify=True` for these rows."""
    if has_clusters:
        raise ValueError("clusters replace strata: leave stratify out")
    by_query = any(x.metric and x.metric.by_query for x in selection.items)
    if rows.truth_columns is not None or rows.origin.item or by_query:
        raise ValueError("stratify=True needs one label per row")


def by_strata(
    selection: Selection, rows: Rows, stratify: bool | None, clusters: Clusters | None
) -> dict[Strata, list[int]]:
    """Group the metrics by the strata that they take. The values index `selection.items`."""
    by_default = stratify is None and clusters is None and rows.truth_columns is None
    places: dict[Strata, list[int]] = {}
    for place, selected in enumerate(selection.items):
        strata = _default_strata(selected, rows) if by_default else bool(stratify)
        places.setdefault(strata, []).append(place)
    return places


def _default_strata(selected: SelectedMetric, rows: Rows) -> Strata:
    """Stratify only if the metric does not depend on the classes' shares.

    Holding fixed a share that it does depend on would hide a part of its variance.
    """
    if selected.metric is None:
        return False
    plan = selected.configured.plan(Outline.of(rows))
    if selected.configured.depends_on_shares(plan):
        return False
    labels = plan.reader.truth
    return labels if isinstance(labels, BinaryLabels) and labels.negative == "any" else True


def stratum_of_rows(rows: Rows, strata: Strata) -> Array:
    """An integer for each row, `(*batch, rows)`, which is equal within a stratum."""
    ops, xp = rows.ops, rows.ops.xp
    codes = ops.full((*[1] * len(rows.batch), rows.size), 0, ops.int)
    if strata is not False:
        codes = Reader(integers, decoders.ignored).read(rows)[0].truth
    if rows.keep is not None:
        codes = xp.where(rows.keep, codes, _MASKED)  # masked rows are drawn among themselves
    if isinstance(strata, BinaryLabels):
        # All the negative labels make one stratum, which takes the code of the least of them.
        negative = (codes != strata.positive) & (codes != _MASKED)
        least = xp.min(xp.where(negative, codes, _MASKED), axis=-1, keepdims=True)
        codes = xp.where(negative, least, codes)
    return codes


def resampler_for(rows: Rows, strata: Strata, clusters: Clusters | None, seed: int) -> Resampler:
    ops = rows.ops
    if clusters is None:
        return Resampler(ops, stratum_of_rows(rows, strata), None, seed)
    one_stratum = ops.full((*[1] * len(rows.batch), clusters.count), 0, ops.int)
    return Resampler(ops, one_stratum, clusters.of_row, seed)
