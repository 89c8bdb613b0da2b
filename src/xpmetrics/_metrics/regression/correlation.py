"""How closely a prediction follows the truth, whatever its errors cost."""

import math
from collections.abc import Callable
from functools import cache

from xpmetrics._backend import Array
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import decoders, outline
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.samples import Reader
from xpmetrics._metrics import terms
from xpmetrics._metrics.families import NUMBERS, Traits
from xpmetrics._statistics.base import Statistic
from xpmetrics._statistics.moments import JointMoments, JointSpread, Spread, in_one_unit
from xpmetrics._statistics.ranks import RankSpread
from xpmetrics._statistics.units import may_be_extreme
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray

_CORRELATION: Traits = {"greater_is_better": True, "range": (-1.0, 1.0)}


def _moments(rows: Outline) -> JointSpread:
    return _joint_spread(may_be_extreme(rows))


@cache
def _joint_spread(needs_unit: bool) -> JointSpread:
    both = terms.truth_itself, terms.prediction_itself
    return JointSpread(*(Spread(term, needs_unit=needs_unit) for term in both))


def _planner(
    reader: Reader, statistic_for: Callable[[Outline], Statistic], formula: Callable[..., Array]
) -> Planner:
    def plan(rows: Outline) -> Plan:
        outline.require_one_per_row(rows)
        return Plan(reader, (statistic_for(rows),), formula, "y_true or y_pred is constant")

    return plan


def _correlation(ctx: Context, x: Array, y: Array, cross: Array) -> Array:
    """Return cross / sqrt(x * y), from two sums of squares and the sum of products.

    It is NaN if either side is constant.
    """
    xp, varies = ctx.xp, (x > 0) & (y > 0)
    x, y = (xp.where(varies, each, 1.0) for each in (x, y))
    # x * y may overflow or vanish, so each is first brought near 1 by an exact power of two.
    of_x, of_y = (ctx.ops.rescaling(xp.sqrt(each)) for each in (x, y))
    both = xp.sqrt((x * of_x * of_x) * (y * of_y * of_y))
    return xp.where(varies, ctx.ops.divide(cross * of_x * of_y, both), math.nan)


def pearson_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """Pearson's r: how close the points lie to a straight line.

    ::

        cov(y_true, y_pred) / sqrt(var(y_true) * var(y_pred))

    It is NaN, with a warning, if either input is constant.

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted number per row.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Pearson (1895), Note on regression and inheritance in the case of two parents.
    doi:10.1098/rspl.1895.0041

    Examples
    --------
    >>> float(xm.pearson_corrcoef([1, 2, 3], [10, 30, 20]))
    0.5
    """
    return measure(pearson_corrcoef, locals())


@planner_of(pearson_corrcoef, "value", differentiable=True, **_CORRELATION)
def _plan_pearson() -> Planner:
    def formula(ctx: Context, moments: JointMoments) -> Array:
        return _correlation(ctx, moments.first.spread, moments.second.spread, moments.cross)

    return _planner(NUMBERS, _moments, formula)


def spearman_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """Spearman's rho: how alike the truth and the prediction order the rows.

    ::

        pearson_corrcoef(rank(y_true), rank(y_pred))

    Ties share their mean rank. It is NaN, with a warning, if either input is constant.

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted number per row.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Spearman (1904), The proof and measurement of association between two things.
    doi:10.2307/1412159

    Examples
    --------
    >>> float(xm.spearman_corrcoef([1, 2, 3], [1, 10, 1000]))
    1.0
    """
    return measure(spearman_corrcoef, locals())


@planner_of(spearman_corrcoef, "value", **_CORRELATION)
def _plan_spearman() -> Planner:
    reader = Reader(decoders.score, decoders.score)
    return _planner(reader, lambda _: RankSpread(), lambda ctx, sums: _correlation(ctx, *sums))


def concordance_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """Lin's concordance: how close the points lie to the line where the two are equal.

    ::

        2 * cov / (var(y_true) + var(y_pred) + (mean(y_true) - mean(y_pred)) ** 2)

    The moments are over n rows, not n - 1. It is NaN, with a warning, if either input is constant.

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted number per row.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Lin (1989), A concordance correlation coefficient to evaluate reproducibility.
    doi:10.2307/2532051

    Examples
    --------
    >>> float(xm.concordance_corrcoef([0, 2], [2, 4]))
    0.3333333333333333
    """
    return measure(concordance_corrcoef, locals())


@planner_of(concordance_corrcoef, "value", differentiable=True, **_CORRELATION)
def _plan_concordance() -> Planner:
    def formula(ctx: Context, moments: JointMoments) -> Array:
        varies = (moments.first.spread > 0) & (moments.second.spread > 0)
        alike = in_one_unit(ctx.ops, moments.first, moments.second)
        x, y, cross = moments.with_moments(ctx.ops, *alike)
        apart = ctx.xp.where(varies, x.spread + y.spread + x.weight * x.above(y) ** 2, 1.0)
        return ctx.xp.where(varies, ctx.ops.divide(2 * cross, apart), math.nan)

    return _planner(NUMBERS, _moments, formula)
