"""What an accumulator computes: the static part of it, which JAX compares and pickle copies."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import HOST, Backend, backend_for
from xpmetrics._engine import stream
from xpmetrics._engine.plan import Plan
from xpmetrics._engine.run import Recipe
from xpmetrics._engine.stream import Form
from xpmetrics._intake.class_weight import class_factor
from xpmetrics._intake.rows import Rows
from xpmetrics._statistics.bins import Bins
from xpmetrics._statistics.mergeable import Mergeable
from xpmetrics._statistics.sweep import Ask
from xpmetrics._tools.selection import Selection


class Layout(NamedTuple):
    """The plans for one form of rows, and what they share."""

    plans: list[Plan]
    owners: list[int | None]
    sweeps: list[stream.Sweep]


class Setup:
    def __init__(self, selection: Selection, bins: Any, axis: int | None) -> None:
        for choice in selection.choices:
            if not choice.is_ours:
                raise TypeError(
                    f"{choice.key} is not a metric of xpmetrics, so its state cannot be accumulated"
                )
        self.selection, self.axis = selection, selection.common_axis(axis)
        self.bins = None if bins is None else Bins(_on_host(bins))
        choices = [(choice.key, choice.function, choice.options) for choice in selection.choices]
        self._key = _frozen([choices, selection.single, bins, self.axis])
        self._refuse_early()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Setup) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "recipes"}

    @cached_property
    def recipes(self) -> list[Recipe]:
        return [choice.recipe() for choice in self.selection.choices]

    def weighted(self, rows: Rows) -> list[Rows]:
        """The rows as each metric sees them."""
        return [stream.weighted_by(rows, recipe.inputs.class_weight) for recipe in self.recipes]

    def plans(self, rows: Rows) -> list[Plan]:
        pairs = zip(self.recipes, self.weighted(rows), strict=True)
        return [recipe.planner(weighted) for recipe, weighted in pairs]

    def specimen(self, ops: Backend, form: Form, size: int = 0, weight_kind: Any = None) -> Rows:
        return form.specimen(ops, self.selection.arguments, size, weight_kind)

    def layout(self, specimen: Rows) -> Layout:
        plans = self.plans(specimen)
        weights = [_frozen(recipe.inputs.class_weight) for recipe in self.recipes]
        owners = stream.sample_owners(plans, weights)
        return Layout(plans, owners, stream.sweeps_of(plans, owners))

    def first_that_fits(self, forms: list[Form]) -> Form:
        """For want of labels: the first form that every metric takes."""
        for form in forms:
            try:
                self.plans(self.specimen(HOST, form))
            except (ValueError, TypeError) as error:
                failure = error
            else:
                return form
        raise failure

    def refuse_unbinnable(self, plans: list[Plan]) -> None:
        if self.bins is None:
            return
        names = [recipe.metric.info.name for recipe in self.recipes]
        for name, plan in zip(names, plans, strict=True):
            if not all(
                isinstance(need, Mergeable) or (isinstance(need, Ask) and plan.binnable)
                for need in plan.needs
            ):
                raise ValueError(f"{name} has no bounds with these options, so it refuses bins")
        if not any(plan.binnable for plan in plans):
            raise ValueError(f"bins are for rank metrics: {', '.join(names)} is exact without them")

    def _refuse_early(self) -> None:
        """Raise now, rather than at the first update, what does not depend on the rows."""
        shapes = ((None, None), (None, 3), (3, 3))
        self.recipes  # noqa: B018
        try:
            form = self.first_that_fits([Form((), *shape, "integer", "float") for shape in shapes])
        except (ValueError, TypeError):
            return
        specimen = self.specimen(HOST, form)
        plans = self.plans(specimen)
        self.refuse_unbinnable(plans)
        for rows, plan in zip(self.weighted(specimen), plans, strict=True):
            if isinstance(rows.class_weight, str):
                class_factor(rows, plan.reader)


def _on_host(value: Any) -> Any:
    return backend_for(value).to_host(value) if hasattr(value, "dtype") else value


def _frozen(value: Any) -> Any:
    """A hashable value that is equal for equal options."""
    if isinstance(value, Mapping):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, set):
        return frozenset(value)
    if hasattr(value, "dtype"):
        value = np.asarray(_on_host(value)).tolist()
    if isinstance(value, list | tuple | range):
        return tuple(map(_frozen, value))
    return "NaN" if value != value else value
