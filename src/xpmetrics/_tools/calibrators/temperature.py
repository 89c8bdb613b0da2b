"""Logits to calibrated ones, by one divisor."""

import math
from functools import partial
from typing import NamedTuple

from xpmetrics._backend import Array, Backend, named_result
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import decoders
from xpmetrics._intake.classes import column_classes, two_classes
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._statistics.base import SAMPLES
from xpmetrics._tools.calibrators import calling
from xpmetrics._tools.calibrators.newton import NewtonStep, minimise, over_rows
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray


@named_result
class Temperature(NamedTuple):
    """The map from `fit_temperature`. Call it on logits, with the `axis` of the fit."""

    temperature: ResultArray

    def __call__(self, logits: ArrayLike | float, *, axis: Axis = 0) -> ResultArray:
        cooled: ResultArray = calling.apply(partial(_divided, axis), self, "logits", logits)
        return cooled


def _divided(axis: Axis, ops: Backend, logits: Array, temperature: Array) -> Array:
    """`logits / temperature`, where infinite logits stay as they are, even if it is infinite."""
    xp = ops.xp
    is_endless = xp.isinf(logits)
    finite = xp.where(is_endless, 0.0, logits) / calling.lined_up(ops, temperature, logits, axis)
    return xp.where(is_endless, logits, finite)


def fit_temperature(
    y_true: ArrayLike,
    logits: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> Temperature:
    """The temperature that gives logits their least log loss.

    ::

        minimise log_loss(y_true, logits / T, from_logits=True) over T > 0

    There is a warning where no such T exists. If no row is wrong, the result is near 0, or NaN
    under a JAX trace. If the logits are no better than chance, it is infinite.

    Parameters
    ----------
    y_true
        The label of each row.
    logits
        A column per class, in which -inf rules a class out; or the log odds of the positive class.
    labels
        The label of each column, in sorted order, unless they are 0..k-1.
    pos_label
        For log odds: the positive label. Not needed for 0 and 1, -1 and 1 or booleans.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    Temperature
        ``temperature``, of shape ``batch``. Calling it gives logits.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger (2017), On calibration of modern neural networks.
    arXiv:1706.04599

    Examples
    --------
    >>> cooled = xm.fit_temperature([1, 1, 1, 0], [5.0, 5.0, 5.0, 5.0])
    >>> round(float(np.exp(cooled(5.0))), 6)
    3.0
    """

    def plan(rows: Outline) -> Plan:
        calling.require_one_label(rows)
        if rows.pred_columns is None:
            classes = two_classes(rows, pos_label, labels=labels, one_against_rest=labels is None)
            return Plan(Reader(classes, decoders.unbounded), (SAMPLES,), _fitted)
        if pos_label is not None:
            raise TypeError("pos_label is for log odds; name the columns of logits with labels=")
        columns = column_classes(rows.as_logits(), labels, must_be_sorted=True)
        return Plan(Reader(columns, decoders.logits), (SAMPLES,), _fitted)

    inputs = Inputs(y_true, logits, sample_weight, where, ignore_index=ignore_index)
    fitted: Temperature = calling.fit("fit_temperature", "logits", plan, inputs, axis)
    return fitted


def _fitted(ctx: Context, samples: Samples) -> Temperature:
    """Fit by Newton's method over 1 / T, in which the loss is convex."""
    ops, xp = ctx.ops, ctx.xp
    mass = samples.mass()
    endless, wrong, right = (count > 0 for count in over_rows(samples, _kinds_of_rows))
    ctx.refuse(endless, "logits must not make the true class impossible, or the loss is infinite")

    def probe(point: Array) -> NewtonStep:
        loss, slope, bend = (total / mass for total in over_rows(samples, _sums, point))
        step = xp.where(slope == 0, 0.0, slope / bend)[..., None]
        # The bounds keep 1 / T positive, and the step finite where the loss is nearly straight.
        return NewtonStep(
            loss, point, xp.minimum(xp.maximum(point - step, point / 16), point * 1024)
        )

    zero = ops.full((*samples.batch, 1), 0.0)
    loss, slope, _ = over_rows(samples, _sums, zero)
    # A convex loss that does not fall at 1 / T = 0 has its least there.
    is_chance = (slope >= 0) & wrong
    point, converged = minimise(
        ops, probe, NewtonStep(loss / mass, zero, zero + 1), unit=0.0, skip=is_chance | endless
    )
    none = "fit_temperature has no finite answer, as "
    ctx.warn(is_chance, none + "the logits are no better than chance: the result is infinite")
    ctx.distrust(
        right & ~wrong, none + "no row is wrong: the result makes every logit too confident"
    )
    ctx.distrust(wrong & ~is_chance & ~converged, "fit_temperature did not converge")
    # If no row is wrong, T is at most 1: a greater one could only raise the loss.
    inverse = xp.where(wrong, point[..., 0], ops.clip(point[..., 0], 1.0))
    return Temperature._make((1 / inverse,))


def _leads(samples: Samples) -> Array:
    """Each class's logit less the true class's, with shape `(*batch, rows, classes)`.

    Log odds count as two classes. Rows that carry no weight get 0.
    """
    ops, xp, logits = samples.ops, samples.xp, samples.ops.widen(samples.pred)
    if logits.ndim == len(samples.batch) + 1:
        other = xp.where(samples.truth, -logits, logits)
        leads = xp.stack([xp.zeros_like(other), other], axis=-1)
    else:
        is_true = samples.truth[..., None] == ops.arange(logits.shape[-1])
        own = ops.pick(logits, samples.truth)[..., None]
        leads = xp.where(is_true & (own > -math.inf), 0.0, logits - own)
    return samples.only_live(leads, 0.0)


def _kinds_of_rows(samples: Samples) -> list[Array]:
    """The weight of the rows with an infinite loss, with a class ahead, and with one behind."""
    xp, leads = samples.xp, _leads(samples)
    kinds = ~(leads < math.inf), leads > 0, (leads < 0) & (leads > -math.inf)
    return [samples.total(xp.any(kind, axis=-1)) for kind in kinds]


def _sums(samples: Samples, point: Array) -> list[Array]:
    """The total loss at `point`, which is 1 / T, and its first two derivatives.

    A row's loss is log(sum(exp(point * leads))). Its derivatives are the mean and the variance of
    the leads under their softmax.
    """
    ops, xp, leads = samples.ops, samples.xp, _leads(samples)
    is_possible = leads > -math.inf
    leads = xp.where(is_possible, leads, 0.0)
    # Taking the largest lead out of the sum keeps `exp` from overflowing.
    top = xp.max(leads, axis=-1, keepdims=True)
    powers = xp.where(is_possible, xp.exp(point[..., None] * (leads - top)), 0.0)
    total = ops.sum(powers)
    shares = powers / total[..., None]
    mean = ops.sum(shares * leads)
    apart = leads - mean[..., None]
    loss = point * top[..., 0] + xp.log(total)
    return [samples.total(x) for x in (loss, mean, ops.sum(shares * apart * apart))]
