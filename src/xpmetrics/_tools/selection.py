"""The `metrics` argument of the tools."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

from xpmetrics._backend import Backend
from xpmetrics._engine.registry import Metric, find, registered
from xpmetrics._engine.run import RECIPE_PLEASE, Recipe
from xpmetrics._intake.rows import Rows

OneMetric: TypeAlias = str | Callable[..., Any]
Metrics: TypeAlias = OneMetric | Sequence[OneMetric] | Mapping[Any, OneMetric]

PER_ROW = ("sample_weight", "where", "attack")


class Choice(NamedTuple):
    """One metric with its options."""

    key: Any
    function: Callable[..., Any]
    options: dict[str, Any]
    is_ours: bool

    def recipe(self) -> Recipe:
        placeholder = {"attack": None} if self.takes("attack") else {}
        recipe: Recipe = self.function(RECIPE_PLEASE, None, **placeholder, **self.options)
        return recipe

    def takes(self, keyword: str) -> bool:
        names = _library_keywords(self.function) if self.is_ours else _keywords(self.function)
        return keyword in names or ("**" in names and keyword not in ("where", "axis"))


class Selection(NamedTuple):
    choices: list[Choice]
    single: bool

    def pack(self, results: Sequence[Any]) -> Any:
        if self.single:
            return results[0]
        return {choice.key: result for choice, result in zip(self.choices, results, strict=True)}

    @property
    def _entries(self) -> list[Metric]:
        return [registered(choice.function) for choice in self.choices if choice.is_ours]

    def common_axis(self, axis: int | None) -> int | None:
        """The tool's `axis`, or one that every partial sets."""
        axes = {choice.options.get("axis", axis) for choice in self.choices}
        if len(axes) > 1 or (axis != 0 and axes != {axis}):
            raise ValueError("the metrics must share one axis: pass it to the tool")
        return axes.pop()

    def by_class_weight(self) -> list[tuple[Any, dict[int, Recipe]]]:
        """The recipes of the library's metrics by their place, for each `class_weight`."""
        groups: dict[int, tuple[Any, dict[int, Recipe]]] = {}
        for place, choice in enumerate(self.choices):
            if choice.is_ours:
                recipe = choice.recipe()
                weights = recipe.inputs.class_weight
                groups.setdefault(id(weights), (weights, {}))[1][place] = recipe
        return list(groups.values())

    def traceable(self) -> list[Any]:
        """The options that may be arrays of a backend."""
        recipes = [choice.recipe() for choice in self.choices if choice.is_ours]
        return [x for recipe in recipes for x in (recipe.inputs.class_weight, *recipe.traceable)]

    def needs(self) -> dict[str, bool]:
        """The keywords for `Backend.run`."""
        smooth = any(entry.differentiable for entry in self._entries)
        return {"differentiable": smooth, "calls_user": len(self._entries) < len(self.choices)}

    def map(
        self, ops: Backend, function: Callable[[Any], Any], items: Iterable[Any]
    ) -> Iterator[Any]:
        """`Backend.map`, but never a user's own function on another thread."""
        return map(function, items) if self.needs()["calls_user"] else ops.map(function, items)

    def has_class_labels(self, rows: Rows) -> bool:
        if self._entries:
            return all(entry.info.prediction != "value" for entry in self._entries)
        return rows.names is not None or rows.ops.kind(rows.truth) != "float"


def select(
    metrics: Metrics, keywords: Mapping[str, Any], if_taken: Mapping[str, Any] = {}
) -> Selection:
    """Each of `keywords` goes to the metrics that take it and do not set it themselves.

    So does each of `if_taken`, but it is no error if none takes it.
    """
    single = isinstance(metrics, str) or not isinstance(metrics, Mapping | Sequence)
    if isinstance(metrics, Mapping):
        choices = [_choose(metric)._replace(key=key) for key, metric in metrics.items()]
    else:
        listed: Any = [metrics] if single else metrics
        choices = [_choose(metric) for metric in listed]
    if not choices:
        raise ValueError("metrics is empty")
    keys = [choice.key for choice in choices]
    for key in keys:
        if keys.count(key) > 1:
            raise ValueError(f"two metrics are named {key!r}: pass a dict to name them apart")
    for keyword, value in {**keywords, **if_taken}.items():
        if keyword in PER_ROW:
            raise TypeError(f"{keyword} has a value per row: pass it to update")
        takers = [choice for choice in choices if choice.takes(keyword)]
        if not takers and keyword not in if_taken:
            raise TypeError(f"no metric among {', '.join(map(str, keys))} takes {keyword}=")
        for choice in takers:
            choice.options.setdefault(keyword, value)
    return Selection(choices, single)


def given(**keywords: Any) -> dict[str, Any]:
    return {keyword: value for keyword, value in keywords.items() if value is not None}


def _choose(metric: OneMetric) -> Choice:
    entry, function = find(metric), metric
    options: dict[str, Any] = {}
    while isinstance(function, partial):
        if entry is not None and function.args:
            raise TypeError(f"give the options of {entry.info.name} to partial as keywords")
        options, function = {**function.keywords, **options}, function.func
    for keyword in PER_ROW:
        if options.pop(keyword, None) is not None:
            raise ValueError(
                f"{keyword} has a value per row, so it cannot follow the rows from inside a "
                "partial: pass it to the tool, or to update"
            )
    if entry is not None:
        return Choice(entry.info.name, entry.function, options, True)
    assert callable(metric)
    return Choice(getattr(function, "__name__", type(function).__name__), metric, options, False)


def _keywords(function: Callable[..., Any]) -> frozenset[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some compiled functions have no signature
        return frozenset(["**"])
    return frozenset("**" if p.kind is p.VAR_KEYWORD else p.name for p in parameters)


_library_keywords = cache(_keywords)
