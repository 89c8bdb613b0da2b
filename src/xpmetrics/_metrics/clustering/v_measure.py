"""Homogeneity, completeness and their harmonic mean, the V-measure."""

from collections.abc import Callable
from typing import Any, NamedTuple

from xpmetrics._backend import named_result
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import ZERO_TO_ONE, Planner
from xpmetrics._intake import options
from xpmetrics._metrics.clustering.plans import AGREEMENT, OF_LABELLINGS, of_labellings
from xpmetrics._statistics.contingency import Information, Pairs
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray


@named_result
class VMeasure(NamedTuple):
    """From `homogeneity_completeness_v_measure`."""

    homogeneity: ResultArray
    completeness: ResultArray
    v_measure: ResultArray


def _planner(beta: float, num_classes: int | None, pick: Callable[[VMeasure], Any]) -> Planner:
    beta = options.number("beta", beta, 0, ends="[)")

    def formula(ctx: Context, _: Pairs, information: Information) -> Any:
        homogeneity, completeness = (
            ctx.xp.where(entropy > 0, ctx.ops.divide(information.mutual, entropy), 1.0)
            for entropy in (information.true, information.predicted)
        )
        below = beta * homogeneity + completeness
        mean = ctx.ops.divide((1 + beta) * homogeneity * completeness, below)
        return pick(VMeasure._make((homogeneity, completeness, ctx.xp.where(below > 0, mean, 0.0))))

    return of_labellings(num_classes, formula)


def homogeneity_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """How nearly each predicted cluster holds the rows of just one true class.

    ::

        mutual information / H(labels_true)

    Parameters
    ----------
    labels_true, labels_pred
        Two labels for each row: any integers or strings, whose names mean nothing.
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
    Rosenberg and Hirschberg (2007), V-measure: a conditional entropy-based external cluster
    evaluation measure. ACL Anthology D07-1043

    Examples
    --------
    >>> round(float(xm.homogeneity_score([0, 0, 1, 1], [0, 0, 1, 2])), 3)
    1.0
    """
    return measure(homogeneity_score, locals())


@planner_of(homogeneity_score, "cluster", range=ZERO_TO_ONE, **AGREEMENT)
def _plan_homogeneity(num_classes: int | None) -> Planner:
    return _planner(1.0, num_classes, lambda found: found.homogeneity)


def completeness_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """How nearly the rows of each true class lie in just one predicted cluster.

    ::

        mutual information / H(labels_pred)

    Parameters
    ----------
    labels_true, labels_pred
        Two labels for each row: any integers or strings, whose names mean nothing.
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
    Rosenberg and Hirschberg (2007), V-measure: a conditional entropy-based external cluster
    evaluation measure. ACL Anthology D07-1043

    Examples
    --------
    >>> round(float(xm.completeness_score([0, 0, 1, 1], [0, 0, 1, 2])), 3)
    0.667
    """
    return measure(completeness_score, locals())


@planner_of(completeness_score, "cluster", range=ZERO_TO_ONE, **AGREEMENT)
def _plan_completeness(num_classes: int | None) -> Planner:
    return _planner(1.0, num_classes, lambda found: found.completeness)


def v_measure_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    beta: float = 1.0,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The harmonic mean of homogeneity and completeness.

    ::

        (1 + beta) * homogeneity * completeness / (beta * homogeneity + completeness)

    Parameters
    ----------
    labels_true, labels_pred
        Two labels for each row: any integers or strings, whose names mean nothing.
    beta
        How many times as much completeness counts as homogeneity.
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
    Rosenberg and Hirschberg (2007), V-measure: a conditional entropy-based external cluster
    evaluation measure. ACL Anthology D07-1043

    Examples
    --------
    >>> round(float(xm.v_measure_score([0, 0, 1, 1], [0, 0, 1, 2])), 3)
    0.8
    """
    return measure(v_measure_score, locals())


@planner_of(v_measure_score, "cluster", range=ZERO_TO_ONE, **AGREEMENT)
def _plan_v_measure(beta: float, num_classes: int | None) -> Planner:
    return _planner(beta, num_classes, lambda found: found.v_measure)


def homogeneity_completeness_v_measure(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    beta: float = 1.0,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> VMeasure:
    """Homogeneity, completeness and the V-measure, from one table.

    ::

        homogeneity_score, completeness_score, v_measure_score

    Parameters
    ----------
    labels_true, labels_pred
        Two labels for each row: any integers or strings, whose names mean nothing.
    beta
        How many times as much completeness counts as homogeneity.
    num_classes
        Says that both hold only 0..k-1. Up to 1,024, it gives a stream a state of fixed size.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    VMeasure
        ``homogeneity``, ``completeness`` and ``v_measure``. Each has shape ``batch``.

    References
    ----------
    Rosenberg and Hirschberg (2007), V-measure: a conditional entropy-based external cluster
    evaluation measure. ACL Anthology D07-1043

    Examples
    --------
    >>> found = xm.homogeneity_completeness_v_measure([0, 0, 1, 1], [0, 0, 1, 2])
    >>> [round(float(x), 3) for x in found]
    [1.0, 0.667, 0.8]
    """
    return measure(homogeneity_completeness_v_measure, locals())


@planner_of(homogeneity_completeness_v_measure, "cluster", range=ZERO_TO_ONE, **OF_LABELLINGS)
def _plan_all_three(beta: float, num_classes: int | None) -> Planner:
    return _planner(beta, num_classes, lambda found: found)
