"""From dense or flat items to a row for each query, which holds its value of each measure.

A retrieval metric works in two stages:

1. `QueryRows.lay_out` ranks each query's items and computes every measure of the call at once, so
   that they share one sort. `query_rows` puts the values in `Rows`, with a column for each measure.
2. The plan of each metric, from `QueryPlanner`, decodes its own column as the prediction, and takes
   the mean of that.

Groups, intervals and streams come between the two. So they see a query as one sample, and need to
know nothing of its items.
"""

import math
from dataclasses import field, replace
from typing import Any, Self

from xpmetrics._backend import Array, Backend, blocks_of, map_leaves
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.executor import Arrange
from xpmetrics._engine.grouping import Grouping
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import containers, decoders, outline
from xpmetrics._intake.alignment import refuse_misaligned
from xpmetrics._intake.decoders import refuse_padding
from xpmetrics._intake.ids import in_any_slice, per_row
from xpmetrics._intake.layout import RowKind, SampleAxes, lay_out, sample_axes
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, KnownLabels, Origin, QueryMembers, Rows
from xpmetrics._intake.samples import (
    BAD_ID,
    Lookalike,
    Reader,
    Role,
    Rule,
    Samples,
    Validator,
    Validity,
)
from xpmetrics._intake.spec import spec
from xpmetrics._metrics.families import of_defined_values
from xpmetrics._metrics.retrieval.measures import Measure, of_lists
from xpmetrics._statistics.base import SAMPLES
from xpmetrics._statistics.rankings import QueryItems
from xpmetrics._types import Axis

_FAULTS = "faults"  # the column that carries what a trace or a batch found wrong in the items
_ALL_ZERO = "no query has a relevant item, so each counts as 0: are y_true and min_grade right?"


@spec
class QueryRows(RowKind):
    """Each row is a query. `axis` is that of the queries, or with `query=` that of their items."""

    unit = "query"
    count: int | None = None
    measures: tuple[Measure, ...] = field(default=(), compare=False)
    per_query: bool = field(default=False, compare=False)  # so a masked query keeps its place

    @property
    def key_parts(self) -> tuple[Any, ...]:
        return self.axis, self.count  # the measures follow from the metrics' options

    def joined(self, other: Self) -> Self:
        if self.count != other.count:
            raise ValueError("the metrics must share one num_queries: pass it to the tool")
        measures = tuple(dict.fromkeys(self.measures + other.measures))
        return replace(self, measures=measures, per_query=self.per_query or other.per_query)

    def lay_out(
        self, ops: Backend, inputs: Inputs, arguments: tuple[str, str], streamed: bool = False
    ) -> Rows:
        refuse_misaligned(inputs.by_name(arguments), self.axis)
        ids = inputs.columns.get("query")
        inputs = inputs._replace(columns={})
        if ids is not None:
            return self._of_flat(lay_out(ops, inputs, self.axis, arguments, streamed), ids)
        if self.count is not None:
            raise TypeError("num_queries= goes with query=, the id of each row's query")
        return self._of_dense(ops, inputs, arguments, streamed)

    def _of_dense(self, ops: Backend, inputs: Inputs, arguments: Any, streamed: bool) -> Rows:
        """Make the rows from inputs of `(*batch, *queries, items)`, in blocks of queries."""
        name = arguments[1]
        shape = tuple(containers.to_array(ops, name, inputs.pred)[0].shape)
        axes = range(len(shape) - 1) if self.axis is None else sample_axes(self.axis, name, shape)
        if not axes or axes.stop != len(shape) - 1:
            raise ValueError(
                f"{name} has shape {shape}, but needs an axis of items after that of the queries; "
                "or pass query=, with an id for each row"
            )
        if inputs.keep is not None and containers.to_array(ops, "where", inputs.keep)[0].ndim < 2:
            raise ValueError(
                f"where is per item, so it needs the shape of {name}, {shape}; to mask whole "
                "queries, give its last axis a length of 1"
            )
        depth = axes.start  # the number of batch axes
        own, width = shape[depth:-1], shape[-1]  # the axes of the queries, and the items of each
        pooled = (*axes, axes.stop)
        items = lay_out(ops, inputs._replace(weight=None), pooled, arguments, streamed)
        if not items.size:
            return query_rows(items, 0, {})
        size, weight = math.prod(own), None
        of_queries = SampleAxes(name, shape, depth, size, own if len(own) > 1 else None)
        if inputs.weight is not None:
            weight = containers.to_numbers(ops, "sample_weight", inputs.weight)
            if not weight.ndim or (weight.ndim >= len(shape) and weight.shape[-1] > 1):
                raise ValueError(
                    f"sample_weight must have a value for each of {size} queries, but has shape "
                    f"{tuple(weight.shape)}"
                )
            weight = of_queries.fitting("sample_weight", tuple(weight.shape)).apply(ops.xp, weight)
            batch = of_queries.batch({"sample_weight": tuple(weight.shape), name: items.batch})
            items = replace(items, batch=batch)
        read, validity = self._read(items)
        given = QueryItems(read.truth, read.pred, read.keep)
        lists = map_leaves(lambda x: ops.xp.reshape(x, (*x.shape[:-1], size, width)), given)
        step = max(1, (ops.runner.row_block or math.prod(shape)) // (width * math.prod(read.batch)))

        def of_block(queries: slice) -> list[Array]:
            block = map_leaves(lambda x: x[..., queries, :], lists)
            return ops.runner.compiled(of_lists, ops, block, self.measures)

        parts = ops.runner.map(of_block, blocks_of(size, step))
        found = map_leaves(lambda *xs: ops.xp.concat(xs, axis=depth), *parts)
        keep = None if lists.keep is None else ops.xp.any(lists.keep, axis=-1)
        rows = query_rows(items, size, self._by_key(found), weight, keep, validity.faults)
        return replace(rows, origin=replace(rows.origin, pooled=of_queries.pooled))

    def _of_flat(self, items: Rows, ids: Any) -> Rows:
        """Make the rows from items of `(*batch, items)`, and the id of the query of each."""
        ops, xp = items.ops, items.ops.xp
        depth, count = len(items.batch), self.count
        if not items.size:
            return query_rows(items, 0, {})
        read, validity = self._read(items)
        kept = in_any_slice(items)
        ids = per_row(items, "query", ids, kept)
        if count is None and kept is not None and not ops.runner.read(xp.any(kept), otherwise=True):
            ids, count = replace(ids, labels=KnownLabels()), 1  # one query, which is masked
        elif count is None and kept is not None and self.per_query:
            ids = replace(ids, keep=kept | (ids.truth == ids.truth))  # a missing id names no query
        grouping = Grouping(ids, count, "num_queries")
        places = xp.reshape(ops.arange(items.size), (*[1] * depth, items.size))

        def of_queries(some: Samples, arrange: Arrange) -> list[Any]:
            place = arrange(places)
            lists = QueryItems(some.truth, some.pred, some.keep, place)
            found = ops.runner.compiled(of_lists, ops, lists, self.measures)
            return [found, _presence(some), _weight_range(some), place[..., 0]]

        found, keep, (lightest, weight), row = grouping.apply(read, of_queries)
        if weight is not None:
            is_even = (lightest == weight) | ~keep
            if not ops.runner.read(ops.all(is_even), otherwise=True):
                raise ValueError("sample_weight must be the same for all the rows of one query")
            weight = xp.where(is_even, weight, math.nan)
        faults = validity.faults
        if grouping.has_bad_id is not False:
            faults = faults | ops.as_int(grouping.has_bad_id) * BAD_ID
        rows = query_rows(items, grouping.count, self._by_key(found), weight, keep, faults)
        found_ids = grouping.ids if count is None and items.streamed else None
        members = QueryMembers(items, xp.reshape(row, (-1,)), grouping.group_of_row(), found_ids)
        return replace(rows, origin=replace(rows.origin, members=members))

    def _by_key(self, found: list[Array]) -> dict[str, Array]:
        return {measure.key: x for measure, x in zip(self.measures, found, strict=True)}

    def _read(self, items: Rows) -> tuple[Samples, Validity]:
        """Check and decode the items' grades and scores."""
        outline.require_one_per_row(Outline.of(items))
        grades = _whole_grades if any(x.whole_grades for x in self.measures) else _grades
        return Reader(grades, decoders.score).read(items.whole(), may_wait=not items.streamed)


def _grades(given: Array, role: Role, validator: Validator) -> Array:
    if validator.ops.kind(given) == "float":
        validator.require(role, Rule.FINITE, validator.ops.xp.isfinite(given), given)
    refuse_padding(given, role, validator)
    return decoders.score(given, role, validator)


def _whole_grades(given: Array, role: Role, validator: Validator) -> Array:
    grades = _grades(given, role, validator)
    if validator.ops.kind(given) == "float":
        detail = " (whole grades, unless min_grade= says from which one an item is relevant)"
        validator.require(role, Rule.DOMAIN, given == validator.ops.xp.floor(given), given, detail)
    return grades


def _presence(queries: Samples) -> Array:
    """Flag the queries that have an item that is not masked. They are the last batch axis."""
    if queries.keep is None:
        return queries.ops.full(queries.batch, True, queries.xp.bool)
    return queries.per_slice(queries.xp.any(queries.keep, axis=-1))


def _weight_range(queries: Samples) -> tuple[Array, Array] | tuple[None, None]:
    """Return the least and the greatest weight of each query's items, which should be equal."""
    xp, weight, keep = queries.xp, queries.weight, queries.keep
    if weight is None:
        return None, None
    lightest = xp.min(weight if keep is None else xp.where(keep, weight, math.inf), axis=-1)
    return lightest, xp.max(weight, axis=-1)


def query_rows(
    like: Rows,
    size: int,
    found: dict[str, Array],
    weight: Array | None = None,
    keep: Array | None = None,
    faults: Array | int = 0,
) -> Rows:
    """Return rows that each stand for a query, with the backend and batch axes of `like`.

    `found` holds each measure's values by `Measure.key`, as `(*batch, size)` or `(*batch, size,
    cutoffs)`. They become columns, because all the metrics of a call share these rows, and `Rows`
    has room for only one prediction. As columns, they also follow their queries when a tool groups
    or resamples the rows.

    `Rows` must have a truth and a prediction, so both are placeholders of `(*batch, size)`, and no
    result depends on their values. `_MeasureDecoder` decodes a measure's column in place of the
    prediction.

    `weight` and `keep` have a value for each query. `faults` holds the bits of `Validity.faults`
    for each batch slice, if the checks of the items could not raise at once.
    """
    ops, xp = like.ops, like.ops.xp
    shape = (*like.batch, size)
    depth = len(shape)
    columns = {key: xp.broadcast_to(x, (*shape, *x.shape[depth:])) for key, x in found.items()}
    if not isinstance(faults, int):
        columns[_FAULTS] = xp.broadcast_to(faults[..., None], shape)
    return Rows(
        ops,
        Origin(like.arguments),
        KnownLabels(),
        like.batch,
        size,
        truth=ops.full(shape, False, xp.bool),
        pred=ops.full(shape, 0.0),
        weight=weight,
        keep=keep,
        columns=columns,
        streamed=like.streamed,
    )


@spec
class QueryPlanner:
    """The planner of a retrieval metric. It also says how items become rows, in `row_kind`."""

    measure: Measure
    count: int | None
    per_query: bool
    skips: bool  # a query with no relevant item is left out, not 0

    def row_kind(self, axis: Axis) -> QueryRows:
        return QueryRows(axis, count=self.count, measures=(self.measure,), per_query=self.per_query)

    def __call__(self, rows: Outline) -> Plan:
        reader = Reader(decoders.ignored, _MeasureDecoder(self.measure, self.skips))
        if not self.skips:
            reader = reader._replace(
                lookalike=Lookalike(_LacksRelevant(self.measure), 1, _ALL_ZERO, only_warns=True)
            )
        if not self.per_query:
            return of_defined_values(reader, "no query has a relevant item")
        if rows.streamed:
            raise TypeError(
                "per_query=True is not for streams or Dask: call the metric on each batch instead"
            )
        return Plan(reader, (SAMPLES,), _each_query, undefined=None)


def _each_query(ctx: Context, queries: Samples) -> Array:
    """Return each query's value, for `per_query=True`. A masked query gets NaN."""
    found, keep = queries.pred, queries.keep
    if keep is None:
        return ctx.ops.copy(found)
    return ctx.xp.where(keep if keep.ndim == found.ndim else keep[..., None], found, math.nan)


@spec
class _LacksRelevant:
    """The evidence for a `Lookalike` that no query at all has a relevant item."""

    measure: Measure

    def __call__(self, rows: Rows) -> Array:
        ops, found = rows.ops, _values_of(rows, self.measure)
        found = found[..., 0] if self.measure.several else found
        return ops.xp.where(found != found, ops.full((), 1.0), -math.inf)


@spec
class _MeasureDecoder:
    """A decoder that gives a measure's column in place of the placeholder prediction.

    A query with no relevant item stays NaN if it is to be skipped, and otherwise becomes 0. The
    faults of the items are passed on to the validator here.
    """

    measure: Measure
    skips: bool

    def __call__(self, given: Array, role: Role, validator: Validator) -> Array:
        rows, found = validator.rows, _values_of(validator.rows, self.measure)
        if _FAULTS in rows.columns:
            validator.note(Validity(rows.columns[_FAULTS][..., 0]))
        return found if self.skips else rows.ops.xp.where(found == found, found, 0.0)


def _values_of(rows: Rows, measure: Measure) -> Array:
    """Return a measure's column. The example rows of a stream have none, and get zeros."""
    if measure.key not in rows.columns:
        cutoff_axis = (len(measure.cutoffs),) if measure.several else ()
        return rows.ops.full((*rows.pred.shape, *cutoff_axis), 0.0)
    return rows.columns[measure.key]
