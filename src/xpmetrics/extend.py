"""Define a metric of your own, which works wherever a built-in one does.

Each constructor takes functions of ``xp``, an Array API namespace, and of arrays in the widest
float. They must use only the Array API, must not read values, and may run on several threads. To
pickle the metric, or an `Accumulator` of it, define them at the top of a module.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import Metric, Prediction
from xpmetrics._engine.options import canonical
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import decoders, options, outline
from xpmetrics._intake.classes import two_classes
from xpmetrics._intake.outline import Outline, require_single_labels
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._intake.spec import spec
from xpmetrics._metrics.custom.users_functions import require_rising_cost, require_term_by_row
from xpmetrics._metrics.families import of_binary_counts, of_means, of_minimum_cost
from xpmetrics._statistics.questions import OperatingPoint, Steps
from xpmetrics._statistics.sums import Sum
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray

__all__ = ["from_counts", "from_means", "from_thresholds"]

Function = Callable[..., Any]


def from_means(
    name: str,
    terms: Function | Sequence[Function],
    formula: Function | None = None,
    *,
    greater_is_better: bool | None,
) -> "MetricOfValues":
    """A formula over the weighted means of some terms. It is differentiable.

    Parameters
    ----------
    name
        For messages, and as the metric's key in a tool's result.
    terms
        A function ``(xp, y_true, y_pred)`` that gives a value per row, or a sequence of those.
        The inputs are finite. Batch axes come first, and any columns last. A term that reduces
        over the rows is refused.
    formula
        A function ``(xp, *means)`` of the mean of each term. Without it there is one term, and
        its mean is the metric.
    greater_is_better
        True or False; None if the result is not one figure of merit.

    Returns
    -------
    function
        Of ``(y_true, y_pred, *, sample_weight, class_weight, where, axis)``.

    Examples
    --------
    >>> def log_cosh(xp, y_true, y_pred):
    ...     return xp.log(xp.cosh(y_pred - y_true))
    >>> log_cosh_error = xm.extend.from_means("log_cosh_error", log_cosh, greater_is_better=False)
    >>> round(float(log_cosh_error([0, 1], [0, 2])), 4)
    0.2169
    """
    listed = tuple(terms) if isinstance(terms, Sequence) else (terms,)
    if len(listed) != 1 and (formula is None or not listed):
        raise ValueError(
            f"terms must hold one function, or several and a formula: found {len(listed)}"
        )
    for term in listed:
        _require_function("terms", term)
    if formula is not None:
        _require_function("formula", formula)

    tried: set[tuple[int | None, int | None]] = set()  # the columns with which the terms passed

    def plan(rows: Outline) -> Plan:
        if rows.truth_columns and rows.pred_columns:
            outline.require_same_columns(rows)
        is_column = rows.was_column and not rows.truth_columns
        columns = (1, 1) if is_column else (rows.truth_columns, rows.pred_columns)
        if columns not in tried:
            for term in listed:
                require_term_by_row(term, *columns)
            tried.add(columns)
        sums = [_UsersSum(term, (is_column,), unbounded=True) for term in listed]
        reader = Reader(decoders.finite, decoders.finite)
        return of_means(reader, sums, None if formula is None else partial(_apply, name, formula))

    made_by = from_means, (name, listed, formula), {"greater_is_better": greater_is_better}
    return MetricOfValues(made_by, lambda: plan, "value", greater_is_better, differentiable=True)


def from_counts(
    name: str, formula: Function, *, greater_is_better: bool | None
) -> "MetricOfLabels":
    """A formula over the four cells of a binary confusion matrix.

    Parameters
    ----------
    name, greater_is_better
        As in `from_means`.
    formula
        A function ``(xp, tp, fp, fn, tn)`` of the weights of the true and false positives, and of
        the false and true negatives.

    Returns
    -------
    function
        Of ``(y_true, y_pred, *, pos_label, sample_weight, class_weight, where, axis)``, where
        ``y_pred`` holds labels.

    Examples
    --------
    >>> def tnr(xp, tp, fp, fn, tn):
    ...     return tn / (tn + fp)
    >>> specificity = xm.extend.from_counts("specificity", tnr, greater_is_better=True)
    >>> float(specificity([0, 0, 1], [0, 1, 1]))
    0.5
    """
    _require_function("formula", formula)

    def plan(pos_label: Any, rows: Outline) -> Plan:
        require_single_labels(rows)
        labels = two_classes(rows, pos_label)
        return of_binary_counts(labels, partial(_apply, name, formula), "its formula gives NaN")

    made_by = from_counts, (name, formula), {"greater_is_better": greater_is_better}
    return MetricOfLabels(
        made_by, lambda pos_label: partial(plan, pos_label), "label", greater_is_better
    )


def from_thresholds(name: str, cost: Function) -> "MetricOfScores":
    """The least cost over all thresholds, and the highest threshold that has it.

    Parameters
    ----------
    name
        As in `from_means`.
    cost
        A function ``(xp, fpr, fnr)`` of the error rates, element by element. One that falls as
        either rate rises is refused: thresholds that only add false positives are never tried.

    Returns
    -------
    function
        Of ``(y_true, y_score, *, pos_label, sample_weight, class_weight, where, axis)``. It gives
        an `OperatingPoint`, and has bounds in an `Accumulator` with bins.

    Examples
    --------
    >>> def mean_rate(xp, fpr, fnr):
    ...     return (fpr + fnr) / 2
    >>> min_hter = xm.extend.from_thresholds("min_hter", mean_rate)
    >>> [float(x) for x in min_hter([0, 1, 0, 1], [1, 2, 3, 4])]
    [0.25, 4.0]
    """
    _require_function("cost", cost)
    require_rising_cost(cost)

    def planner(pos_label: Any) -> Planner:
        return partial(of_minimum_cost, pos_label=pos_label, cost=_UsersCost(cost))

    return MetricOfScores(
        (from_thresholds, (name, cost), {}), planner, "score", greater_is_better=False
    )


def _require_function(argument: str, value: Any) -> None:
    if not callable(value):
        raise TypeError(f"{argument} must be a function, not {value!r}")


def _call(function: Function, ops: Backend, *arrays: Array) -> Any:
    """Return the user's `function(xp, *arrays)`.

    It gets copies, because it may work in place, and the arrays may be shared or the caller's own.
    """
    found = function(ops.users_xp, *map(ops.copy, arrays))
    if found is None:
        raise TypeError(f"{getattr(function, '__name__', function)} must return its result")
    return found


class _UsersSum(Sum):
    """The sum of a user's term, whose result is checked to have a value for each row.

    Its one option says that the caller passed a single column, so the term must see that axis.
    """

    def of_rows(self, samples: Samples) -> Array:
        (is_column,) = self.options
        rows = (*samples.batch, samples.size)
        truth, pred = (samples.per_slice(x) for x in (samples.truth, samples.pred))
        if is_column:  # as the caller passed it
            truth, pred = truth[..., None], pred[..., None]
        found = _call(self.term, samples.ops, truth, pred)
        shape = tuple(getattr(found, "shape", ()))
        # Rows against columns broadcast by accident, where they happen to be as many.
        if shape != rows and not (shape[:-1] == rows and truth.ndim == pred.ndim > len(rows)):
            raise ValueError(
                f"a term must give a value per row, but gave shape {shape} for y_true of shape "
                f"{tuple(truth.shape)} and y_pred of shape {tuple(pred.shape)}"
            )
        return samples.ops.widen(found[..., 0] if shape == (*rows, 1) else found)


@spec
class _UsersCost:
    """A user's `cost(xp, fpr, fnr)` as a function of the steps of a sweep."""

    cost: Function

    def __call__(self, steps: Steps) -> Array:
        rates = steps.fpr, steps.fnr
        shape = np.broadcast_shapes(*(tuple(rate.shape) for rate in rates))
        fpr, fnr = (steps.xp.broadcast_to(rate, shape) for rate in rates)
        found = _call(self.cost, steps.ops, fpr, fnr)
        if tuple(getattr(found, "shape", ())) != shape:
            raise ValueError("a cost must give a value for each pair of rates, and not reduce them")
        # The zeros make it NaN where a class is absent, whichever rates it reads.
        return steps.ops.widen(found) + 0 * (fpr + fnr)


def _apply(name: str, formula: Function, ctx: Context, *arrays: Array) -> Any:
    """Return the user's formula of the arrays, checking that each result keeps the batch axes."""

    def checked(given: Any) -> Array:
        found = ctx.ops.widen(ctx.ops.asarray(given))
        if tuple(found.shape[: len(ctx.batch)]) != ctx.batch:
            raise ValueError(
                f"the formula of {name} must keep the batch axes {ctx.batch}, but gave shape "
                f"{tuple(found.shape)}: reduce only along axis=-1"
            )
        return found

    return map_leaves(checked, _call(formula, ctx.ops, *arrays))


class _UsersMetric(Metric):
    """A user's metric, which is also the function that they call.

    `made_by` holds the constructor of this module that made it, with its arguments and keywords.
    The metric is compared and pickled by those.
    """

    def __init__(
        self,
        made_by: tuple[Function, tuple[Any, ...], dict[str, Any]],
        planner: Callable[..., Planner],
        prediction: Prediction,
        greater_is_better: bool | None,
        differentiable: bool = False,
    ) -> None:
        _, arguments, _ = made_by
        name = arguments[0]
        if not isinstance(name, str) or not name:
            raise TypeError(f"name must be a string that is not empty, not {name!r}")
        if greater_is_better is not None:
            greater_is_better = options.flag("greater_is_better", greater_is_better)
        function: Any = self
        super().__init__(
            name,
            function,
            planner,
            prediction,
            greater_is_better=greater_is_better,
            differentiable=differentiable,
        )
        self.__name__ = self.__qualname__ = name
        self._made_by = made_by
        self.definition = arguments[1:]

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, _UsersMetric):
            return self is other
        return bool(canonical(self._made_by) == canonical(other._made_by))

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        constructor, arguments, keywords = self._made_by
        return partial(constructor, **keywords), arguments

    def __repr__(self) -> str:
        return f"<metric {self.name}, {self._made_by[0].__name__}>"

    def _measure(self, arguments: dict[str, Any]) -> Any:
        return measure(self.function, arguments)


class MetricOfValues(_UsersMetric):
    """A metric made by `from_means`. It takes the shared keywords: see `xpmetrics`."""

    def __call__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        ignore_index: Label | None = None,
        sample_weight: ArrayLike | None = None,
        class_weight: ClassWeight | None = None,
        where: ArrayLike | None = None,
        axis: Axis = 0,
    ) -> ResultArray:
        result: ResultArray = self._measure(locals())
        return result


class MetricOfLabels(_UsersMetric):
    """A metric made by `from_counts`. It takes the shared keywords: see `xpmetrics`."""

    def __call__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        pos_label: Label | None = None,
        from_logits: bool = False,
        ignore_index: Label | None = None,
        sample_weight: ArrayLike | None = None,
        class_weight: ClassWeight | None = None,
        where: ArrayLike | None = None,
        axis: Axis = 0,
    ) -> ResultArray:
        result: ResultArray = self._measure(locals())
        return result


class MetricOfScores(_UsersMetric):
    """A metric made by `from_thresholds`. It takes the shared keywords: see `xpmetrics`."""

    def __call__(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        pos_label: Label | None = None,
        from_logits: bool = False,
        ignore_index: Label | None = None,
        sample_weight: ArrayLike | None = None,
        class_weight: ClassWeight | None = None,
        where: ArrayLike | None = None,
        axis: Axis = 0,
    ) -> OperatingPoint:
        result: OperatingPoint = self._measure(locals())
        return result
