"""Scores to log-likelihood ratios, by logistic regression."""

import math
from functools import partial
from typing import NamedTuple

from xpmetrics._backend import Array, Backend, named_result
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import decoders, limits, options
from xpmetrics._intake.classes import two_classes
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._metrics.families import ONE_CLASS
from xpmetrics._statistics.base import SAMPLES
from xpmetrics._tools.calibrators import calling
from xpmetrics._tools.calibrators.details import MapDetails, remainder_of
from xpmetrics._tools.calibrators.newton import NewtonStep, minimise, over_rows, rows_at, solve
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray

# A fit of `_LONG` rows or more starts from a fit of every 61st row. That is a prime, as the labels
# may repeat in a short cycle.
_STRIDE = 61
_LONG = 1 << 18
_CANCELS = 256  # where terms of this size cancel, float32 leaves a ratio an error of about 3e-5


@named_result
class Affine(NamedTuple):
    """The map from `fit_llr`. Call it on scores, with the `axis` of the fit.

    If it fuses the columns of a dataframe, it matches those of another by name.
    """

    scale: ResultArray
    offset: ResultArray

    def __call__(self, y_score: ArrayLike | float, *, axis: Axis = 0) -> ResultArray:
        y_score = calling.in_order_of(getattr(self, "_columns", None), y_score)
        llr: ResultArray = calling.apply(partial(_mapped, axis), self, "y_score", y_score)
        return llr


class _DetailedAffine(MapDetails, Affine):  # type: ignore[misc]
    """An `Affine` that knows its columns' names, or whose fields need more digits than float32."""


def _mapped(axis: Axis, ops: Backend, score: Array, scale: Array, offset: Array) -> Array:
    """`scale * score + offset`. If `scale` has a last axis of systems, they are summed over."""
    if scale.ndim == offset.ndim:
        scale, offset = (calling.lined_up(ops, x, score, axis) for x in (scale, offset))
        return scale * score + offset
    systems = scale.shape[-1]
    if tuple(score.shape[-1:]) != (systems,):
        raise ValueError(
            f"y_score must have a column for each of the {systems} fused systems, but has shape "
            f"{tuple(score.shape)}"
        )
    fused = calling.lined_up(ops, offset, score, axis)
    for at in range(systems):
        fused = fused + calling.lined_up(ops, scale[..., at], score, axis) * score[..., at : at + 1]
    return fused[..., 0]


def fit_llr(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    p_target: float = 0.5,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> Affine:
    """The affine map that best turns scores into log-likelihood ratios.

    ::

        llr = scale * y_score + offset,  z = llr + ln(p_target / (1 - p_target))
        minimise p_target * mean over positives of ln(1 + exp(-z))
                 + (1 - p_target) * mean over negatives of ln(1 + exp(z))

    There is no penalty. So if the scores separate the classes, there is no finite answer: the
    result is then a steep map, with a warning, or NaN under a JAX trace.

    Parameters
    ----------
    y_true
        The label of each row.
    y_score
        A finite score per row, or a column for each system that is to be fused.
    p_target
        The prior at which the fit is best. At 0.5 it minimises `cllr`.
    pos_label
        The positive label; all others are negative. Not needed for 0 and 1, -1 and 1 or booleans.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    Affine
        ``offset`` of shape ``batch``, and ``scale`` with a last axis for any fused systems.

    References
    ----------
    Brümmer and de Villiers (2013), The BOSARIS toolkit. arXiv:1304.2865

    Examples
    --------
    >>> to_llr = xm.fit_llr([0, 0, 1, 0, 1, 1], [10, 10, 10, 20, 20, 20])
    >>> np.exp(to_llr([10, 15, 20])).round(6)
    array([0.5, 1. , 2. ])
    """
    prior = options.number("p_target", p_target, 0, 1)

    def plan(rows: Outline) -> Plan:
        calling.require_one_label(rows)
        if (rows.pred_columns or 1) > limits.FUSED_SYSTEMS:
            raise ValueError(
                f"y_score has {rows.pred_columns:,} columns, and at most {limits.FUSED_SYSTEMS} "
                "systems can be fused; if those are the samples of several systems, pass axis"
            )
        reader = Reader(two_classes(rows, pos_label, one_against_rest=True), decoders.finite)
        is_finer = rows.pred_type.integer_bits > 16
        return Plan(reader, (SAMPLES,), partial(_fitted, prior, is_finer), ONE_CLASS)

    inputs = Inputs(y_true, y_score, sample_weight, where, ignore_index=ignore_index)
    fields, remainders = calling.fit("fit_llr", "y_score", plan, inputs, axis)
    fitted = Affine(*fields)
    labels = calling.column_labels(y_score) if fitted.scale.ndim > fitted.offset.ndim else None
    if labels is None and remainders is None:
        return fitted
    return _DetailedAffine.of(fitted, remainders, tuple(map(str, labels)) if labels else None)


class _LossConstants(NamedTuple):
    """What the loss needs beside the rows and the point.

    A point has shape `(*batch, 1 + 2 * systems)`: a level, each system's slope, and each system's
    centre. It stands for `llr = level + sum(slope * (score / spread - centre))`. The centres follow
    the rows that shape the loss, so that neither an offset nor an outlier cancels digits.
    """

    of_positives: Array  # the factor that brings their weight to the prior
    of_negatives: Array
    spread: Array  # for each system, a power of two near half the range of its scores
    prior_log_odds: Array


def _fitted(
    prior: float, is_finer_than_float32: bool, ctx: Context, samples: Samples
) -> tuple[list[Array], list[Array] | None]:
    """The scale and the offset, and their remainders if float32 may be too coarse for them."""
    ops, xp = ctx.ops, ctx.xp
    fuses = samples.pred.ndim > len(samples.batch) + 1
    samples = samples if fuses else samples._replace(pred=samples.pred[..., None])
    positives, negatives = over_rows(samples, _class_weights)
    ranges = _class_ranges(samples)
    low, high = xp.minimum(ranges[0], ranges[2]), xp.maximum(ranges[1], ranges[3])
    # Halving before subtracting keeps the range of huge scores finite.
    spread = 1 / ops.rescaling(xp.where(high > low, high / 2 - low / 2, 1.0))
    odds = ops.full((), math.log(prior) - math.log1p(-prior))
    constants = ops.stored(_LossConstants(prior / positives, (1 - prior) / negatives, spread, odds))
    flat = ops.full((*samples.batch, 1 + low.shape[-1]), 0.0)
    origin = xp.concat([flat, (low / 2 + high / 2) / spread], axis=-1)
    entropy = -prior * math.log(prior) - (1 - prior) * math.log1p(-prior)
    point, converged = _least(samples, constants, origin, entropy)

    level, slope, centre = _parts(point)
    scale, offset = slope / spread, level - ops.sum(slope * centre)
    is_apart = xp.any(_separates(*ranges), axis=-1)
    if fuses:
        fused = samples._replace(pred=ops.sum(samples.pred * scale[..., None, :])[..., None])
        is_apart = is_apart | _separates(*_class_ranges(fused))[..., 0]
        # If only rows on the boundary overlap, the loss has gone flat along a slope that grew.
        _, gradient, hessian = over_rows(samples, _sums, constants, point)
        is_idle = solve(ops, hessian, gradient)[1][..., 1:]
        is_apart = is_apart | xp.any(is_idle & (slope != 0), axis=-1)
    is_defined = (positives > 0) & (negatives > 0)
    ctx.distrust(
        is_defined & is_apart,
        "fit_llr has no finite answer, as the scores separate the classes: the result is a steep "
        "map, whose ratios are too confident",
    )
    ctx.distrust(
        is_defined & ~is_apart & ~converged,
        "fit_llr did not converge: leave out any scores that lie far from all the others",
    )
    scale = xp.where(is_defined[..., None], scale, math.nan)
    fields = [scale if fuses else scale[..., 0], xp.where(is_defined, offset, math.nan)]
    # Where the values cannot be read for free, the scores' type decides. Float32 scores are
    # themselves as coarse as a float32 map.
    cancels = ops.runner.if_free(lambda: bool(xp.any(xp.abs(slope * centre) > _CANCELS)))
    needs_remainders = is_finer_than_float32 if cancels is None else cancels
    return fields, [remainder_of(ops, x) for x in fields] if needs_remainders else None


def _least(
    samples: Samples, constants: _LossConstants, origin: Array, entropy: float
) -> tuple[Array, Array]:
    """Return the point with the least loss, and whether the search converged.

    `origin` has a level and slopes of 0. Every ratio is 1 there, so its loss is the prior's
    `entropy`.
    """
    ops, xp = samples.ops, samples.xp
    is_long = samples.size >= _LONG
    some = rows_at(samples, slice(0, samples.size, _STRIDE)) if is_long else samples
    probe = partial(_probe, some, constants)
    start = probe(origin)
    point, converged = minimise(ops, probe, start, unit=1.0)
    if not is_long:
        return point, converged
    # Go on with all the rows from where the sample led. If that is worse, the search falls back
    # towards an origin with the same centres, whose loss is known without a pass.
    point = xp.where(converged[..., None], point, start.here)
    origin = xp.where(ops.arange(point.shape[-1]) > point.shape[-1] // 2, point, 0.0)
    start = NewtonStep(0 * start.loss + entropy, origin, point)
    return minimise(ops, partial(_probe, samples, constants), start, unit=1.0)


def _parts(point: Array) -> tuple[Array, Array, Array]:
    """Split a point into its level, its slopes and its centres."""
    systems = point.shape[-1] // 2
    return point[..., 0], point[..., 1 : 1 + systems], point[..., 1 + systems :]


def _probe(samples: Samples, constants: _LossConstants, point: Array) -> NewtonStep:
    return samples.ops.runner.compiled(
        _newton_step, samples.ops, point, *over_rows(samples, _sums, constants, point)
    )


def _newton_step(
    ops: Backend, point: Array, loss: Array, gradient: Array, hessian: Array
) -> NewtonStep:
    """The point and its Newton step, both with the centres moved to where the loss bends."""
    xp = ops.xp
    level, slope, centre = _parts(point)
    step, _ = solve(ops, hessian, gradient)
    # This is the mean of each centred column, with the rows weighted by their curvature.
    shift = xp.where(hessian[..., 0, :1] > 0, hessian[..., 0, 1:] / hessian[..., 0, :1], 0.0)
    shift = (centre + shift) - centre  # as it will be rounded

    def recentred(level: Array, slope: Array) -> Array:
        level = level + ops.sum(slope * shift)
        return xp.concat([level[..., None], slope, centre + shift], axis=-1)

    there = recentred(level - step[..., 0], slope - step[..., 1:])
    return NewtonStep(loss, recentred(level, slope), there)


def _sums(samples: Samples, constants: _LossConstants, point: Array) -> tuple[Array, Array, Array]:
    """The loss, with its gradient and Hessian in the level and the slopes.

    Their shapes are `batch`, `(*batch, n)` and `(*batch, n, n)`, where n is 1 + systems.
    """
    ops, xp = samples.ops, samples.xp
    level, slope, centre = _parts(point)
    columns = []
    odds = (level + constants.prior_log_odds)[..., None]
    for at in range(slope.shape[-1]):
        own = samples.pred[..., at] / constants.spread[..., at : at + 1] - centre[..., at : at + 1]
        columns.append(samples.only_live(own, 0.0))
        odds = odds + slope[..., at : at + 1] * columns[-1]
    positive = ops.widen(samples.truth)
    negative = 1 - positive
    weight = (
        positive * constants.of_positives[..., None] + negative * constants.of_negatives[..., None]
    )
    weight = samples.weighted(weight)
    away = negative - positive  # 1 for a negative row, and -1 for a positive one
    against = away * odds  # the log odds of the wrong class
    # log(1 + exp(x)) = log1p(exp(-|x|)) + max(x, 0), which cannot overflow.
    size = xp.abs(against)
    small = xp.exp(-size)
    loss = ops.sum_of_products(weight, xp.log1p(small) + (against + size) / 2)
    # The two classes have the probabilities `likelier` and `likelier * small`. The slope of the
    # loss is that of the wrong class, and its curvature is the product of the two.
    likelier = 1 / (1 + small)
    share = weight * likelier
    pull = away * share * xp.maximum(small, ops.widen(against > 0))
    bend = share * likelier * small

    def moments(of: Array) -> Array:
        return xp.stack([ops.sum(of), *(ops.sum_of_products(of, x) for x in columns)], axis=-1)

    hessian = xp.stack([moments(bend), *(moments(bend * x) for x in columns)], axis=-1)
    return loss, moments(pull), hessian


def _class_weights(samples: Samples) -> tuple[Array, Array]:
    return samples.total(samples.truth), samples.total(~samples.truth)


def _class_ranges(samples: Samples) -> list[Array]:
    """Of each system: the lowest and the highest score of the positives, then of the negatives."""
    found = over_rows(samples, _extremes, merge=samples.xp.maximum)
    return [-found[0], found[1], -found[2], found[3]]


def _extremes(samples: Samples) -> list[Array]:
    """`_class_ranges` of one block, with the lowest negated so that all merge by a maximum."""
    xp = samples.xp
    found = []
    for member in (samples.truth, ~samples.truth):
        member = member if samples.live is None else member & samples.live
        for signed in (-samples.pred, samples.pred):
            own = samples.ops.masked(member[..., None], signed, -math.inf)
            found.append(samples.per_slice(xp.max(own, axis=-2)))
    return found


def _separates(low: Array, high: Array, other_low: Array, other_high: Array) -> Array:
    """Whether one class's range of scores lies wholly on one side of the other's.

    The two may meet in one score, so long as it is not the only score.
    """
    return ((low >= other_high) & (high > other_low)) | ((high <= other_low) & (low < other_high))
