"""Scores to probabilities, by the best rising function."""

from functools import partial
from typing import NamedTuple

from xpmetrics._backend import Array, Backend, named_result
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import decoders
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs
from xpmetrics._intake.samples import Role, Validator
from xpmetrics._metrics.families import ONE_CLASS, detection_reader
from xpmetrics._metrics.ranking.curves import CurvePoints, whole_curve
from xpmetrics._statistics.base import FromAllRows
from xpmetrics._statistics.hull import upper_hull, without_dents
from xpmetrics._statistics.sorted_rows import Curve
from xpmetrics._tools.calibrators import calling
from xpmetrics._tools.calibrators.details import MapDetails, remainder_of
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray


@named_result
class Isotonic(NamedTuple):
    """The map from `fit_isotonic`: straight lines between its points, and flat beyond them."""

    scores: ResultArray
    probabilities: ResultArray

    def __call__(self, y_score: ArrayLike | float, *, axis: Axis = 0) -> ResultArray:
        """It maps each score alone, so `axis` has no effect."""
        found: ResultArray = calling.apply(_interpolated, self, "y_score", y_score)
        return found


class _DetailedIsotonic(MapDetails, Isotonic):  # type: ignore[misc]
    """An `Isotonic` whose knots stay apart when JAX narrows them to float32."""


def _interpolated(ops: Backend, score: Array, knots: Array, heights: Array) -> Array:
    """Interpolate linearly between the 1-D rising `knots`. The result is shaped like `score`."""
    xp, last = ops.xp, knots.shape[0] - 1
    flat = ops.clip(xp.reshape(score, (-1,)), knots[0], knots[last])
    left = ops.clip(ops.count_up_to(knots, flat) - 1, 0, max(last - 1, 0))
    right = ops.clip(left + 1, None, last)
    start, low, high = ops.take(knots, left), ops.take(heights, left), ops.take(heights, right)
    # Halving before subtracting keeps the gap between huge knots finite.
    gap = ops.take(knots, right) / 2 - start / 2
    along = (flat / 2 - start / 2) / xp.where(gap > 0, gap, 1.0)
    found = low + along * (high - low)
    # Rounding must neither miss the next height nor pass it, or the map would not be monotone.
    return xp.reshape(xp.where(along >= 1, high, xp.minimum(found, high)), tuple(score.shape))


def fit_isotonic(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> Isotonic:
    """The rising function of the scores that is nearest to the labels.

    ::

        minimise mean((y_true - f(y_score)) ** 2) over rising functions f

    Each edge of the ROC curve's convex hull is a range of scores, whose probability is its share
    of positives. The length of the result depends on the data, so it takes no batch axes or trace.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A finite score per row; a high one means positive.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    Isotonic
        The rising ``scores`` at the ends of those ranges, and their ``probabilities``.

    References
    ----------
    Fawcett and Niculescu-Mizil (2007), PAV and the ROC convex hull. doi:10.1007/s10994-007-5011-0

    Examples
    --------
    >>> to_probability = xm.fit_isotonic([0, 1, 0, 1], [1, 2, 3, 4])
    >>> to_probability([0, 2.5, 3.5])
    array([0.  , 0.5 , 0.75])
    """

    def plan(rows: Outline) -> Plan:
        why = "the length of an isotonic fit depends on the data, so fit_isotonic takes no {}"
        if rows.batch:
            raise ValueError(why.format("batch axes: fit each system apart"))
        if rows.is_traced:
            raise ValueError(why.format("JAX trace: fit outside it"))
        reader = detection_reader(rows, pos_label)._replace(pred=_finite_score)
        formula = partial(_fitted, rows.pred_type.epsilon < 2.0**-23)
        return Plan(reader, (FromAllRows(whole_curve),), formula, ragged=True)

    inputs = Inputs(y_true, y_score, sample_weight, where, ignore_index=ignore_index)
    *fields, remainder = calling.fit("fit_isotonic", "y_score", plan, inputs, axis)
    if remainder is None:
        return Isotonic(*fields)
    return _DetailedIsotonic.of(fields, [remainder, None])


def _finite_score(given: Array, role: Role, validator: Validator) -> Array:
    """A decoder that refuses scores that are not finite. Floats stay narrow, to sort faster."""
    wide = decoders.finite(given, role, validator)
    return given if validator.ops.kind(given) == "float" else wide


def _fitted(is_finer_than_float32: bool, ctx: Context, curve: Curve) -> list[Array | None]:
    """The knots and their probabilities, and the knots' remainders if they can have any."""
    ops, xp = ctx.ops, ctx.xp
    _, _, threshold, tp, fp = CurvePoints.of(ops, curve, compact=True).from_origin()
    ctx.warn((tp[-1] == 0) | (fp[-1] == 0), f"fit_isotonic gives a constant: {ONE_CLASS}")
    # Keep the vertices of the ROC curve's hull, and turn them so that their scores rise.
    fp, tp, place = without_dents(ops, fp, tp, ops.arange(tp.shape[0]))
    edges = upper_hull(ops, fp, tp)
    is_vertex = ops.append(((edges.tp_before == tp) & (edges.fp_before == fp))[:-1], True)
    fp, tp, place = (xp.flip(x) for x in ops.compress(is_vertex, fp, tp, place))
    rise, run = tp[:-1] - tp[1:], fp[:-1] - fp[1:]
    # The shares of a hull's edges rise. The running maximum undoes any dip from rounding.
    shares = ops.running_max(ops.divide(rise, rise + run))
    # Each edge gives a knot at its lowest and at its highest score, or one if those are the same.
    ends = xp.reshape(xp.stack([place[:-1], place[1:] + 1], axis=-1), (-1,))
    shares = xp.reshape(xp.stack([shares, shares], axis=-1), (-1,))
    is_new = ops.prepend(True, ends[1:] != ends[:-1])
    knots, shares = ops.compress(is_new, ops.take(threshold, ends), shares)
    return [knots, shares, remainder_of(ops, knots) if is_finer_than_float32 else None]
