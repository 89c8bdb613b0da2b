"""The mutual information of two labellings: plain, normalised, and adjusted for chance."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from xpmetrics._backend import HOST, Array, is_foreign, is_sparse
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import AT_MOST_ONE, NOT_NEGATIVE, ZERO_TO_ONE, Planner
from xpmetrics._intake import containers, options
from xpmetrics._metrics.clustering.plans import AGREEMENT, of_labellings
from xpmetrics._statistics.contingency import Information, Pairs
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray

AverageMethod: TypeAlias = Literal["min", "geometric", "arithmetic", "max"]

_MEANS: dict[str, Callable[..., Array]] = {
    "min": lambda xp, a, b: xp.minimum(a, b),
    "geometric": lambda xp, a, b: xp.sqrt(a * b),
    "arithmetic": lambda xp, a, b: (a + b) / 2,
    "max": lambda xp, a, b: xp.maximum(a, b),
}


def mutual_info_score(
    labels_true: ArrayLike | None,
    labels_pred: ArrayLike | None,
    *,
    contingency: ArrayLike | None = None,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """How much one labelling tells of the other, in nats.

    ::

        sum over the cells of p(i, j) * log(p(i, j) / (p(i) * p(j)))

    Parameters
    ----------
    labels_true, labels_pred
        Two labels for each row: any integers or strings, whose names mean nothing.
    contingency
        A dense or sparse matrix of the weight of each pair of labels. The labels are then not read.
    num_classes
        Says that both hold only 0..k-1. Up to 1,024, it gives a stream a state of fixed size.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Vinh, Epps and Bailey (2009), Information theoretic measures for clusterings comparison.
    doi:10.1145/1553374.1553511

    Examples
    --------
    >>> round(float(xm.mutual_info_score([0, 0, 1, 1], [0, 0, 1, 2])), 3)
    0.693
    """
    arguments = locals()
    if contingency is not None:
        if sample_weight is not None or where is not None or ignore_index is not None:
            raise TypeError("contingency stands for all the rows, so it takes no weights or mask")
        arguments = arguments | _as_rows(contingency) | {"contingency": None, "axis": 0}
    return measure(mutual_info_score, arguments)


def _as_rows(table: Any) -> dict[str, Any]:
    """The arguments that make a weighted row of each cell of the matrix."""
    if is_sparse(table):
        cells = table.tocoo()
        return {"labels_true": cells.row, "labels_pred": cells.col, "sample_weight": cells.data}
    xp, device = np, "cpu"
    if is_foreign(table):
        import array_api_compat

        xp, device = array_api_compat.array_namespace(table), array_api_compat.device(table)
    else:
        table = containers.to_numbers(HOST, "contingency", table)
    if table.ndim != 2:
        raise ValueError(f"contingency must be a matrix, but has shape {tuple(table.shape)}")
    place, width = xp.arange(table.shape[0] * table.shape[1], device=device), table.shape[1]  # type: ignore[call-overload]
    weight = xp.reshape(table, (-1,))
    return {"labels_true": place // width, "labels_pred": place % width, "sample_weight": weight}


@planner_of(mutual_info_score, "cluster", range=NOT_NEGATIVE, **AGREEMENT)
def _plan_mutual_info(contingency: Any, num_classes: int | None) -> Planner:
    if contingency is not None:
        raise TypeError("contingency is for a plain call, as a tool needs the rows")
    return of_labellings(num_classes, lambda ctx, _, information: information.mutual)


def normalized_mutual_info_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    average_method: AverageMethod = "arithmetic",
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mutual information as a share of the mean entropy of the two labellings.

    ::

        mutual information / mean(H(labels_true), H(labels_pred))

    Parameters
    ----------
    labels_true, labels_pred
        Two labels for each row: any integers or strings, whose names mean nothing.
    average_method
        The mean of the two entropies: ``"arithmetic"``, ``"geometric"``, ``"min"`` or ``"max"``.
    num_classes
        Says that both hold only 0..k-1. Up to 1,024, it gives a stream a state of fixed size.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Vinh, Epps and Bailey (2009), Information theoretic measures for clusterings comparison.
    doi:10.1145/1553374.1553511

    Examples
    --------
    >>> round(float(xm.normalized_mutual_info_score([0, 0, 1, 1], [0, 0, 1, 2])), 3)
    0.8
    """
    return measure(normalized_mutual_info_score, locals())


def _with_constants(ctx: Context, information: Information, score: Array) -> Array:
    """The score, but 1 if both labellings are constant, and 0 if just one is."""
    true, predicted = information.true > 0, information.predicted > 0
    return ctx.xp.where(true & predicted, score, ctx.ops.widen(true == predicted))


@planner_of(normalized_mutual_info_score, "cluster", range=ZERO_TO_ONE, **AGREEMENT)
def _plan_normalized_mutual_info(average_method: str, num_classes: int | None) -> Planner:
    options.one_of("average_method", average_method, *_MEANS)

    def formula(ctx: Context, _: Pairs, information: Information) -> Array:
        most = _MEANS[average_method](ctx.xp, information.true, information.predicted)
        return _with_constants(ctx, information, ctx.ops.divide(information.mutual, most))

    return of_labellings(num_classes, formula)


def adjusted_mutual_info_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    average_method: AverageMethod = "arithmetic",
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mutual information, scaled so that chance gives 0 and equal labellings give 1.

    ::

        (mutual information - expected) / (mean(H(labels_true), H(labels_pred)) - expected)

    Parameters
    ----------
    labels_true, labels_pred
        Two labels for each row: any integers or strings, whose names mean nothing.
    average_method
        The mean of the two entropies: ``"arithmetic"``, ``"geometric"``, ``"min"`` or ``"max"``.
    num_classes
        Says that both hold only 0..k-1. Up to 1,024, it gives a stream a state of fixed size.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`. Weights must be whole.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Vinh, Epps and Bailey (2009), Information theoretic measures for clusterings comparison.
    doi:10.1145/1553374.1553511

    Examples
    --------
    >>> round(float(xm.adjusted_mutual_info_score([0, 0, 1, 1], [0, 0, 1, 2])), 3)
    0.571
    """
    return measure(adjusted_mutual_info_score, locals())


@planner_of(adjusted_mutual_info_score, "cluster", range=AT_MOST_ONE, **AGREEMENT)
def _plan_adjusted_mutual_info(average_method: str, num_classes: int | None) -> Planner:
    options.one_of("average_method", average_method, *_MEANS)

    def formula(ctx: Context, _: Pairs, information: Information) -> Array:
        mutual, expected = information.mutual, information.expected
        assert expected is not None
        most = _MEANS[average_method](ctx.xp, information.true, information.predicted)
        # Where each row is alone, even chance reaches the most, and the ratio would be 0 / 0.
        score = ctx.xp.where(mutual < most, (mutual - expected) / (most - expected), 1.0)
        return _with_constants(ctx, information, ctx.ops.clip(score, None, 1.0))

    return of_labellings(num_classes, formula, counts_rows=True, with_chance=True)
