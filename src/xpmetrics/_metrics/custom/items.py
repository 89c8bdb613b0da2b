"""A metric of each item, such as an image or an utterance, averaged over the items."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

from xpmetrics._backend import Array
from xpmetrics._engine.call import run
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import ConfiguredMetric, Metric, find
from xpmetrics._engine.options import as_json
from xpmetrics._engine.plan import Plan
from xpmetrics._engine.planning import Reading
from xpmetrics._engine.subsets import ReadRows
from xpmetrics._intake.decisions import Decision
from xpmetrics._intake.items import ItemRows, elements_of, outline_of_elements
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, input_names
from xpmetrics._intake.samples import Reader, Role, Rule, Validator
from xpmetrics._metrics.families import of_defined_values
from xpmetrics._statistics.questions import value_of
from xpmetrics._types import ArrayLike, Axis, ResultArray


def mean_over_items(metric: str | Callable[..., Any]) -> "MeanOverItems":
    """A metric that scores each item on its own, and averages: Dice per image, for one.

    The first axis holds the items, and each is scored on its other axes, pooled. An item with no
    defined value, such as an empty image that is predicted empty, is left out, unless
    ``zero_division`` gives it one.

    Parameters
    ----------
    metric
        A metric that gives a figure of merit, its name, or a `functools.partial` of it.

    Returns
    -------
    metric
        It takes the same options, and works in the tools, where a row is then an item. ``where``
        is per element, and ``sample_weight`` per item.

    Examples
    --------
    >>> truth, pred = [[1, 1, 0], [1, 255, 255]], [[1, 0, 0], [1, 0, 1]]
    >>> iou = xm.mean_over_items("jaccard_score")
    >>> float(iou(truth, pred, where=np.not_equal(truth, 255)))
    0.75
    """
    inner = find(metric)
    options: dict[str, Any] = {}
    if inner is None:
        raise TypeError(f"{metric!r} is not a metric of xpmetrics: define it with xpmetrics.extend")
    if inner.by_query:
        raise TypeError(f"{inner.name} is a mean over queries already")
    if isinstance(inner, MeanOverItems) or (
        inner.greater_is_better is None and not inner.ignores_truth
    ):
        raise TypeError(f"{inner.name} gives no figure of merit to average over items")
    while isinstance(metric, partial):
        if metric.args:
            raise TypeError(f"give the options of {inner.name} to partial as keywords")
        options = {**metric.keywords, **options}  # the outer partial wins
        metric = metric.func
    return MeanOverItems(inner, options)


def item_rows(axis: Axis) -> ItemRows:
    if axis not in (0, None):
        raise ValueError(
            f"a mean over items has them on the first axis, so it takes no axis={axis}"
        )
    return ItemRows()


class MeanOverItems(Metric):
    """A metric made by `mean_over_items`."""

    def __init__(self, inner: Metric, options: Mapping[str, Any]) -> None:
        per_row = (*input_names(inner.arguments, inner.columns), "axis")
        for name in options.keys() - (inner.parameters.keys() - per_row):
            raise TypeError(f"{name} is no option of {inner.name} that a mean over items can set")
        function: Any = self
        shared = ("greater_is_better", "range", "differentiable", "columns", "ignores_truth")
        traits = {
            name: getattr(inner, name) for name in (*shared, "definition", "has_optional_columns")
        }
        name = f"mean_over_items({inner.name})"
        super().__init__(name, function, inner.planner, inner.prediction, **traits)
        self.inner, self.preset, self.__name__ = inner, dict(options), name
        self.__signature__ = inspect.Signature(list(inner.parameters.values()))

    def __call__(
        self,
        y_true: ArrayLike | None,
        y_pred: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        where: ArrayLike | None = None,
        **options: Any,
    ) -> ResultArray:
        columns = {name: options.pop(name) for name in self.columns if name in options}
        configured = self.configure(**options)
        inputs = Inputs(y_true, y_pred, sample_weight, where, columns, configured.ignore_index)
        inputs = inputs.truth_optional() if self.ignores_truth else inputs
        result: ResultArray = run([configured], inputs)[0]
        return result

    def configure(self, decision: Decision | None = None, /, **given: Any) -> ConfiguredMetric:
        row_kind = item_rows(given.pop("axis", 0))
        chosen = given | self.preset
        inner = self.inner.configure(decision, **chosen)
        options = {**inner.options, "class_weight": inner.class_weight}
        if "zero_division" in self.parameters and "zero_division" not in chosen:
            # An item with no defined value is left out, rather than scored 0.
            inner = self.inner.configure(decision, **chosen, zero_division=math.nan)
        return ConfiguredMetric(self, partial(_plan, inner), options, row_kind)

    def direction(self, options: Mapping[str, Any]) -> bool | None:
        return self.inner.direction({**options, **self.preset})

    def scored_class(self, options: Mapping[str, Any]) -> Any:
        return self.inner.scored_class({**options, **self.preset})

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, MeanOverItems) and self.inner == other.inner
        return is_alike and as_json(self.preset) == as_json(getattr(other, "preset", None))

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return MeanOverItems, (self.inner, self.preset)

    def __repr__(self) -> str:
        return f"<metric {self.name}>"


def _plan(inner: ConfiguredMetric, rows: Outline) -> Plan:
    """Plan `inner` on the elements of the items, and the mean of the values that it gives."""
    plan = inner.plan(outline_of_elements(rows))
    reader = Reader(_no_truth, _ItemDecoder(inner, plan))
    return of_defined_values(reader, "no item has a value")._replace(range=inner.range(plan))


def _no_truth(given: Array, role: Role, validator: Validator) -> Array:
    """Decode the truth to a placeholder, as `_ItemDecoder` reads the elements' own."""
    return validator.ops.full((validator.rows.size,), False, validator.ops.xp.bool)


class _ItemDecoder:
    """A decoder that computes the inner metric of each item: `(items,)` or `(items, outputs)`.

    All items have as many elements, so they become a batch axis of the inner statistics. An item
    whose elements carry no weight gets NaN, which leaves it out of the mean.
    """

    def __init__(self, inner: ConfiguredMetric, plan: Plan) -> None:
        self.inner, self.plan = inner, plan

    @cached_property
    def _key(self) -> tuple[Any, ...]:
        options = as_json({**self.inner.options, "class_weight": self.inner.class_weight})
        return self.inner.metric, options, self.plan.reader, self.plan.statistics

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, _ItemDecoder) and self._key == other._key)

    def __hash__(self) -> int:
        return hash(self.inner.metric)

    def __call__(self, given: Array, role: Role, validator: Validator) -> Array:
        ops, items, plan = validator.ops, validator.rows, self.plan
        reading = Reading([plan.reader], list(plan.statistics), self.inner.class_weight)
        at_once = validator.immediate
        read = ReadRows(elements_of(items), reading, False, may_wait=at_once, defer=not at_once)
        validator.note(read.validities[0])

        def by_item(x: Array) -> Array:
            return ops.xp.reshape(x, (items.size, math.prod(items.origin.item), *x.shape[1:]))

        values, weight = read.build(read.samples.rearranged((items.size,), by_item), by_item)
        context = Context(ops, (items.size,), keeps_undefined=True)
        found = ops.widen(value_of(plan.formula(context, *values)))
        # What the inner formula refuses is an error of the call, unless that item has no weight.
        for bad, message in context.refusals:
            ok = ~ops.asarray(bad) | (weight <= 0)
            validator.require(Role.TRUTH, Rule.DOMAIN, ok, weight, f" ({message})")
        return ops.xp.where((weight if found.ndim == 1 else weight[:, None]) > 0, found, math.nan)
