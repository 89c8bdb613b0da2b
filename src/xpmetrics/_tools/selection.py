"""The `metrics` argument of the tools."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._engine import names
from xpmetrics._engine.call import on_rows
from xpmetrics._engine.metric import METRICS, ConfiguredMetric, Metric, find
from xpmetrics._intake import options as checks
from xpmetrics._intake.decisions import Decision
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.rows import Inputs
from xpmetrics._metrics.custom.items import item_rows
from xpmetrics._types import Axis

OneMetric: TypeAlias = str | Callable[..., Any]
Metrics: TypeAlias = OneMetric | Sequence[OneMetric] | Mapping[Any, OneMetric]

_SHARED_COLUMNS = ("sample_weight", "where")
_SCORES = ("score", "llr", "probability")


@dataclass
class SelectedMetric:
    """One of the metrics, with its options."""

    key: Any
    function: Callable[..., Any]
    options: dict[str, Any]
    metric: Metric | None  # None for a user's plain function, which can only be called
    decision: Decision | None = None

    @cached_property
    def configured(self) -> ConfiguredMetric:
        assert self.metric is not None
        return self.metric.configure(self.decision, **self.options)

    def takes(self, keyword: str) -> bool:
        """Whether it accepts the keyword. `**kwargs` is not trusted with a mask or an axis."""
        taken = _keywords(self.function) if self.metric is None else self.metric.parameters
        return keyword in taken or ("**" in taken and keyword not in ("where", "axis"))

    def __reduce__(self) -> tuple[Any, ...]:
        return SelectedMetric, (self.key, self.function, self.options, self.metric, self.decision)


class Selection(NamedTuple):
    """The metrics that a tool was asked for, in the caller's order."""

    items: list[SelectedMetric]
    single: bool  # the caller passed one metric, not a list or a dict
    ignore_index: Any = None

    def pack(self, results: Sequence[Any]) -> Any:
        """A result for each metric, as the caller gets them: alone, or in a dict by key."""
        if self.single:
            return results[0]
        return {item.key: result for item, result in zip(self.items, results, strict=True)}

    @property
    def configured(self) -> dict[int, ConfiguredMetric]:
        """The configured metrics by their index in `items`. Plain functions are left out."""
        return {at: item.configured for at, item in enumerate(self.items) if item.metric}

    @property
    def calls_user(self) -> bool:
        return any(item.metric is None for item in self.items)

    @property
    def column_names(self) -> set[str]:
        return {name for item in self.items for name in _columns_of(item.metric)}

    def take_columns(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Remove, and return, the keywords that one of the metrics declares as a column."""
        if not keywords:
            return {}
        taken = sorted(self.column_names & keywords.keys())
        return given(**{name: keywords.pop(name) for name in taken})

    def inputs(
        self, truth: Any, pred: Any, weight: Any, keep: Any, columns: Mapping[str, Any]
    ) -> Inputs:
        """The arrays of the call. The truth may be None if none of the metrics reads it."""
        inputs = Inputs(truth, pred, weight, keep, columns, self.ignore_index)
        if truth is None and all(item.metric and item.metric.ignores_truth for item in self.items):
            return inputs.truth_optional()
        return inputs

    def only(self, places: Iterable[int]) -> "Selection":
        return Selection([self.items[place] for place in places], False, self.ignore_index)

    def row_kind(self, axis: Axis) -> RowKind:
        """What a row is to all the metrics. The axis is the tool's, or that of every partial."""
        kinds = [x.configured.row_kind if x.metric else RowKind() for x in self.items]
        units = {kind.unit for kind in kinds}
        if len(units) > 1:
            if "item" in units:
                whole = "a mean over items takes whole items"
            else:
                whole = "a retrieval metric takes whole queries"
            raise ValueError(
                f"{whole} as its rows, and the other metrics do not: compute them apart"
            )
        if units == {"item"}:
            return item_rows(axis)
        axes = {item.options.get("axis", axis) for item in self.items}
        if len(axes) > 1 or (axis != 0 and axes != {axis}):
            raise ValueError("the metrics must share one axis: pass it to the tool")
        return replace(reduce(lambda a, b: a.joined(b), kinds), axis=axes.pop())

    def on_rows(
        self,
        name: str,
        work: Callable[..., Any],
        inputs: Inputs,
        axis: Axis,
        *others: Any,
        arguments: tuple[str, str] = ("y_true", "y_pred"),
        differentiable: bool = True,
    ) -> Any:
        """`call.on_rows`, for the tool `name`, with what these metrics ask of it."""
        metrics = self.configured.values()
        return on_rows(
            work,
            inputs,
            self.row_kind(axis),
            arguments,
            *others,
            name=name,
            options=[option for each in metrics for option in each.array_options],
            differentiable=differentiable and any(each.metric.differentiable for each in metrics),
            calls_user=self.calls_user,
        )


def select(
    metrics: Metrics, keywords: Mapping[str, Any], if_taken: Mapping[str, Any] = {}
) -> tuple[Selection, dict[str, Any]]:
    """Share a tool's keywords out among its metrics. Return those, and the per-row columns.

    A keyword that is no column goes to each metric that takes it and has not set it itself. It is
    an error if none takes it, except for the keywords in `if_taken`.
    """
    single = isinstance(metrics, str) or not isinstance(metrics, Mapping | Sequence)
    if isinstance(metrics, Mapping):
        items = [_selected(metric) for metric in metrics.values()]
        for item, key in zip(items, metrics, strict=True):
            item.key = key
    else:
        listed: Any = [metrics] if single else metrics
        items = [_selected(metric) for metric in listed]
    if not items:
        raise ValueError("metrics is empty")
    keys = [item.key for item in items]
    for key in keys:
        if keys.count(key) > 1:
            raise ValueError(f"two metrics are named {key!r}: pass a dict to name them apart")
    options = {**keywords, **if_taken}
    selection = Selection(items, single, _share_ignore_index(items, options))
    columns = selection.take_columns(options)
    to_decide = _share_prediction(items, options)
    for keyword, value in options.items():
        if keyword in _SHARED_COLUMNS:
            raise TypeError(f"{keyword} has a value per row: pass it to update")
        takers = [item for item in items if item.takes(keyword)]
        if not takers and keyword not in (*if_taken, *to_decide):
            raise TypeError(f"no metric among {', '.join(map(str, keys))} takes {keyword}=")
        for item in takers:
            item.options.setdefault(keyword, value)
    return selection, columns


def _share_ignore_index(items: list[SelectedMetric], options: dict[str, Any]) -> Any:
    """Move `ignore_index` from `options` to the metrics, and return the label that they ignore.

    The metrics share their rows and so their mask, which is why they must agree on it.
    """
    of_tool = options.pop("ignore_index", None)
    for item in items:
        if item.metric is not None and of_tool is not None:
            item.options.setdefault("ignore_index", of_tool)
    each = [
        (item.options | getattr(item.metric, "preset", {})).get("ignore_index")
        if item.metric
        else of_tool
        for item in items
    ]
    if any(label != each[0] for label in each):
        raise ValueError("the metrics must share one ignore_index: pass it to the tool")
    return each[0]


def _share_prediction(items: list[SelectedMetric], options: dict[str, Any]) -> tuple[str, ...]:
    """Give each metric of labels a `Decision`, if the shared prediction holds scores.

    It does if there is a metric of scores, `from_logits` or a `label_threshold`. Returns the
    keywords that are used up here, so that no metric needs to take them.
    """
    kinds = [item.metric and item.metric.prediction for item in items]
    of_scores = [item for item, kind in zip(items, kinds, strict=True) if kind in _SCORES]
    threshold = options.get("label_threshold")
    logits = [(options | item.options).get("from_logits", False) is not False for item in items]
    beside_softmax = any(
        kind == "probability" and is_logits for kind, is_logits in zip(kinds, logits, strict=True)
    )
    if "label" not in kinds:
        return ("label_threshold",) if threshold is None else ()
    if threshold is not None:
        threshold = checks.number("label_threshold", threshold, ends="[]")
    elif not of_scores and not any(logits):
        return ("label_threshold",)
    pos_label = options.get("pos_label")
    named = (each.get("labels") for each in (options, *(item.options for item in of_scores)))
    labels = next((each for each in named if each is not None), None)
    # The tool's `pos_label` says whose the scores are. A label metric's own then picks a class.
    others = tuple(
        (item.metric.name, item.metric.scored_class(options | item.options))
        for item, kind in zip(items, kinds, strict=True)
        if item.metric and (kind in _SCORES or (kind == "label" and pos_label is None))
    )
    for item, kind in zip(items, kinds, strict=True):
        if kind == "label":
            item.decision = Decision(
                label_threshold=threshold,
                among_scores=bool(of_scores),
                pos_label=pos_label,
                labels=labels,
                others=others,
                beside_softmax=beside_softmax,
            )
    return "label_threshold", "pos_label", "labels"


def given(**keywords: Any) -> dict[str, Any]:
    """The keywords whose values are not None."""
    return {keyword: value for keyword, value in keywords.items() if value is not None}


def _columns_of(metric: Metric | None) -> tuple[str, ...]:
    """The keywords with a value per row: the metric's own, and those that any function may take."""
    shared = (name for each in METRICS.values() if each.shares_columns for name in each.columns)
    return (*shared, *(metric.columns if metric else ()))


def _selected(chosen: OneMetric) -> SelectedMetric:
    """Resolve a name, function or partial. A partial's keywords become its options."""
    metric, function = find(chosen), chosen
    options: dict[str, Any] = {}
    while isinstance(function, partial):
        if metric is not None and function.args:
            raise TypeError(f"give the options of {metric.name} to partial as keywords")
        options, function = {**function.keywords, **options}, function.func
    for keyword in (*_SHARED_COLUMNS, *_columns_of(metric)):
        if options.pop(keyword, None) is not None:
            raise ValueError(
                f"{keyword} has a value per row, so it cannot follow the rows from inside a "
                "partial: pass it to the tool, or to update"
            )
    if metric is not None and isinstance(chosen, str):  # its result goes by the name as given
        cutoff = names.resolve(chosen, METRICS).cutoff
        return SelectedMetric(chosen, metric.function, given(k=cutoff), metric)
    if metric is not None:
        return SelectedMetric(metric.name, metric.function, options, metric)
    assert callable(chosen)
    return SelectedMetric(
        getattr(function, "__name__", type(function).__name__), chosen, options, None
    )


def _keywords(function: Callable[..., Any]) -> frozenset[str]:
    """The names of a function's parameters, with `"**"` if it may take any keyword."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some compiled functions have no signature
        return frozenset(["**"])
    return frozenset("**" if p.kind is p.VAR_KEYWORD else p.name for p in parameters)
