"""What an accumulator computes: the static part of it, which JAX compares and pickle copies."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import HOST, Backend, backend_for
from xpmetrics._engine import stream
from xpmetrics._engine.plan import Plan
from xpmetrics._engine.stream import Form
from xpmetrics._intake import columns
from xpmetrics._intake.class_weight import class_factor
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._statistics.bins import Bins
from xpmetrics._statistics.mergeable import Mergeable
from xpmetrics._statistics.sweep import Ask
from xpmetrics._tools.selection import Selection


class Layout(NamedTuple):
    """The plans for one form of rows, and what they share."""

    setup: "Setup"
    form: Form
    rows: Rows  # a specimen
    plans: list[Plan]
    owners: list[int | None]
    sweeps: list[stream.Sweep]


class Setup:
    arguments = ("y_true", "y_pred")

    def __init__(self, selection: Selection, bins: Any, axis: int | None) -> None:
        for choice in selection.choices:
            if not choice.is_ours:
                raise TypeError(
                    f"{choice.key} is not a metric of xpmetrics, so its state cannot be accumulated"
                )
        self.selection, self.axis = selection, selection.common_axis(axis)
        self.bins = None if bins is None else Bins(_fetched(bins))
        choices = [(choice.key, choice.function, choice.options) for choice in selection.choices]
        self._key = _frozen([choices, selection.single, bins, self.axis])
        self.recipes = [choice.recipe() for choice in selection.choices]
        self._layouts: dict[Any, Layout] = {}
        self._refuse_early()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Setup) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "recipes"} | {
            "_layouts": {}
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.recipes = [choice.recipe() for choice in self.selection.choices]

    def weighted(self, rows: Rows) -> list[Rows]:
        """The rows as each metric sees them."""
        return [rows.weighted_by(recipe.inputs.class_weight) for recipe in self.recipes]

    def plans(self, rows: Rows) -> list[Plan]:
        pairs = zip(self.recipes, self.weighted(rows), strict=True)
        return [recipe.planner(weighted) for recipe, weighted in pairs]

    def layout(self, ops: Backend, form: Form, weight_kind: str | None = None) -> Layout:
        if ops is not HOST:
            return self._layout(ops, form, weight_kind)
        # Planning again would double the cost of a small update.
        if (form, weight_kind) not in self._layouts:
            self._layouts[form, weight_kind] = self._layout(ops, form, weight_kind)
        return self._layouts[form, weight_kind]

    def _layout(self, ops: Backend, form: Form, weight_kind: str | None) -> Layout:
        rows = form.specimen(ops, self.arguments, weight_kind=weight_kind)
        plans = self.plans(rows)
        weights = [_frozen(recipe.inputs.class_weight) for recipe in self.recipes]
        owners = stream.sample_owners(plans, weights)
        return Layout(self, form, rows, plans, owners, stream.sweeps_of(plans, owners))

    def rows_like(self, ops: Backend, like: Any) -> Rows:
        """One masked row with a prediction like this, and labels that every metric takes."""
        examples, axis = [like], self.axis
        if axis is None:
            # Only labels could say if the last axis holds classes. Of (B, T, V) floats, it does.
            like, axis = columns.to_numbers(ops, "like", like), 0
            examples = [ops.xp.reshape(like, shape) for shape in ((-1,), (-1, like.shape[-1]))]
            if like.ndim > 2 and ops.kind(like) == "float":
                examples.reverse()
        forms = []
        for example in examples:
            form = Form.of(lay_out(ops, Inputs(example, example), axis, ("like", "like"), True))
            form = form._replace(truth_kind=form.pred_kind.replace("float", "integer"))
            forms += [form._replace(truth_columns=None), form]
        return self._first_that_fits(forms).specimen(ops, self.arguments, size=1)

    def _first_that_fits(self, forms: list[Form]) -> Form:
        """For want of labels: the first form that every metric takes."""
        for form in forms:
            try:
                self.plans(form.specimen(HOST, self.arguments))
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
        try:
            form = self._first_that_fits([Form((), a, b, "integer", "float") for a, b in shapes])
        except (ValueError, TypeError):
            return
        specimen = form.specimen(HOST, self.arguments)
        plans = self.plans(specimen)
        self.refuse_unbinnable(plans)
        for rows, plan in zip(self.weighted(specimen), plans, strict=True):
            if isinstance(rows.class_weight, str):
                class_factor(rows, plan.reader)


def _fetched(value: Any) -> Any:
    return backend_for(value).to_host(value) if hasattr(value, "dtype") else value


def _frozen(value: Any) -> Any:
    """A hashable value that is equal for equal options."""
    if isinstance(value, Mapping):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, set):
        return frozenset(value)
    if hasattr(value, "dtype"):
        value = np.asarray(_fetched(value)).tolist()
    if isinstance(value, list | tuple | range):
        return tuple(map(_frozen, value))
    return "NaN" if value != value else value
