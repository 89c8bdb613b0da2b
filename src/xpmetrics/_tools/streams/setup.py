"""What an accumulator computes: the static part of it, which JAX compares and pickle copies."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any

from xpmetrics._backend import HOST, Backend, BoundedCache, NoKey, detached, key_of
from xpmetrics._engine.executor import Executor, class_factor_of
from xpmetrics._engine.group_ids import group_ids
from xpmetrics._engine.grouping import Grouping
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._engine.options import canonical, fetched
from xpmetrics._engine.plan import Plan
from xpmetrics._engine.planning import Plans
from xpmetrics._intake import containers, limits
from xpmetrics._intake import options as checks
from xpmetrics._intake.ids import in_any_slice
from xpmetrics._intake.items import ElementRows
from xpmetrics._intake.layout import lay_out, sample_axes
from xpmetrics._intake.row_format import RowFormat
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._statistics.bins import Bins
from xpmetrics._tools.intervals import rule
from xpmetrics._tools.selection import Selection
from xpmetrics._tools.streams.descriptions import state_names
from xpmetrics._tools.streams.names import StateNames
from xpmetrics._types import Axis

_BUCKET_BINS = 2048  # the most that each bucket has, of an accumulator with intervals


class Setup:
    """The metrics, bins and groups of an accumulator. Its updates all share this object."""

    arguments = ("y_true", "y_pred")

    def __init__(
        self,
        selection: Selection,
        bins: Any,
        axis: Axis,
        group_count: Any,
        intervals: Any,
        beside_items: bool = False,
    ) -> None:
        for item in selection.items:
            if item.metric is None:
                raise TypeError(
                    f"{item.key} is not a metric of xpmetrics, so its state cannot be accumulated: "
                    "define it with xpmetrics.extend"
                )
        items = []
        class_weights: dict[Any, Any] = {}
        for item in selection.items:
            options = _copied(item.options)
            if (weights := options.get("class_weight")) is not None:
                # Equal ones become one object, so that their metrics share a reading of the rows.
                options["class_weight"] = class_weights.setdefault(
                    canonical(weights, is_class_weight=True), weights
                )
            items.append(replace(item, options=options))
        self.has_class_weight = bool(class_weights)
        self.selection = selection = selection._replace(items=items)
        self.row_kind = selection.row_kind(axis)
        if beside_items and self.row_kind.axis is None:
            self.row_kind = ElementRows(None, self.row_kind.masks_cells)
        self.bins = None if bins is None else Bins(fetched(bins))
        self.intervals = checks.flag("intervals", intervals)
        self.bucket_bins = None
        if intervals and self.bins is not None:
            self.bucket_bins = self.bins.coarser(_BUCKET_BINS)
        if group_count is not None:
            group_count = checks.count("group_count", group_count, most=limits.GROUPS)
        self.group_count: int | None = group_count
        self.subsets = () if group_count is None else (group_count,)
        self.given_bins = canonical(bins)
        described = [(item.key, item.function, item.options, item.decision) for item in items]
        self._key = canonical(
            [described, selection.single, bins, self.row_kind, group_count, self.intervals]
        )
        metrics = [each.metric for each in self.metrics]
        self.columns = sorted({name for metric in metrics for name in metric.columns})
        self.names, digest = state_names(items)
        # A checkpoint that is restored by its leaves' names must fail on other metrics or options.
        self.seal_name = f"seal-{digest}"
        self.differentiable = set(compress(self.names, (x.differentiable for x in metrics)))
        self._refuse_early()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Setup) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __getstate__(self) -> dict[str, Any]:
        cached = ("metrics", "plans", "_state_names")
        return {name: value for name, value in vars(self).items() if name not in cached}

    @cached_property
    def key_parts(self) -> Any:
        """For `call_key`, which tells apart what `merge` takes as equal, such as 1 and 1.0."""
        parts = (
            self.metrics,
            self.names,
            self.seal_name,
            self.row_kind,
            self.given_bins,
            self.group_count,
            self.intervals,
        )
        return key_of(parts) or NoKey()

    @cached_property
    def metrics(self) -> list[ConfiguredMetric]:
        return [item.configured for item in self.selection.items]

    @cached_property
    def plans(self) -> Plans:
        return Plans(self.metrics, BoundedCache(32))

    @cached_property
    def _state_names(self) -> dict[RowFormat, StateNames]:
        return {}

    def example(
        self, ops: Backend, row_format: RowFormat, weight_kind: str | None = None
    ) -> Executor:
        """The executor for no rows of this format, which plans, merges and concludes."""
        rows = row_format.example_rows(ops, self.arguments, self.columns, weight_kind=weight_kind)
        return Executor(self.plans, rows)

    def state_names(self, row_format: RowFormat) -> StateNames:
        """Those for rows of this format. It raises if the metrics cannot stream such rows."""
        if (names := self._state_names.get(row_format)) is None:
            joint = self.example(HOST, row_format).joint
            self._refuse_unfit(joint.plans)
            names = self._state_names[row_format] = StateNames(joint, self.names)
        return names

    def grouping(self, rows: Rows, groups: Any) -> Grouping | None:
        """The groups of a batch's rows, if there are any. Example rows need no `groups`."""
        if self.group_count is None:
            return None
        groups = rows.ops.arange(rows.size) if groups is None else groups
        ids = group_ids(rows, "groups", groups, in_any_slice(rows))
        return Grouping(ids, self.group_count, "group_count")

    def rows_like(self, ops: Backend, like: Any) -> Rows:
        """One masked row with a prediction like this, and labels that every metric takes."""
        examples, axis = [like], self.row_kind.axis
        if self.row_kind.unit == "query":
            shape = tuple(containers.to_numbers(ops, "like", like).shape)
            depth = 0 if axis is None else sample_axes(axis, "like", shape).start
            of_queries = RowFormat(shape[:depth], None, None, "bool", "float")
            return of_queries.example_rows(ops, self.arguments, self.columns, size=1)
        if axis is None or self.row_kind.unit == "item":
            # Only labels could say if the last axis holds classes. Of (B, T, V) floats, it does.
            like, axis = containers.to_numbers(ops, "like", like), 0
            examples = [ops.xp.reshape(like, shape) for shape in ((-1,), (-1, like.shape[-1]))]
            if like.ndim > 2 and ops.kind(like) == "float":
                examples.reverse()
        formats = []
        for example in examples:
            row_format = RowFormat.of(
                lay_out(ops, Inputs(example, example), axis, ("like", "like"), True)
            )
            row_format = row_format._replace(
                truth_kind=row_format.pred_kind.replace("float", "integer")
            )
            formats += [row_format._replace(truth_columns=None), row_format]
        return self._first_that_fits(formats).example_rows(
            ops, self.arguments, self.columns, size=1
        )

    def _first_that_fits(self, formats: list[RowFormat]) -> RowFormat:
        """For want of labels: the first format that every metric takes."""
        for row_format in formats:
            try:
                self.example(HOST, row_format)
            except (ValueError, TypeError) as error:
                failure = error
            else:
                return row_format
        raise failure

    def _refuse_unfit(self, plans: list[Plan]) -> None:
        """Refuse the plans whose results cannot be had by group, from bins, or with an interval."""
        for metric, plan in zip(self.metrics, plans, strict=True) if self.intervals else ():
            rule.refuse_unfit(metric, plan)
        if self.bins is None and self.group_count is None:
            return
        names = [each.metric.name for each in self.metrics]
        for name, plan in zip(names, plans, strict=True):
            if self.group_count is not None and not plan.stackable:
                raise TypeError(f"{name} has no fixed set of numbers to give for each group")
        if self.bins is None:
            return
        for name, plan in zip(names, plans, strict=True):
            if not (plan.binnable or all(statistic.mergeable for statistic in plan.statistics)):
                raise ValueError(f"{name} has no bounds with these options, so it refuses bins")
        if not any(plan.binnable for plan in plans):
            raise ValueError(f"bins are for rank metrics: {', '.join(names)} is exact without them")

    def _refuse_early(self) -> None:
        """Raise now, rather than at the first update, what does not depend on the rows."""
        shapes = ((None, None), (None, 3), (3, 3))
        try:
            row_format = self._first_that_fits(
                [RowFormat((), a, b, "integer", "float") for a, b in shapes]
            )
        except (ValueError, TypeError):
            return
        executor = self.example(HOST, row_format)
        self._refuse_unfit(executor.joint.plans)
        for reading in executor.joint.readings:
            if isinstance(reading.class_weight, str):
                class_factor_of(reading, executor.rows)


def _copied(value: Any) -> Any:
    """A copy of an option, which the caller's later changes do not reach."""
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    return value if callable(value) else deepcopy(detached(value))
