"""The loss of each row. The mean metrics and `xpmetrics.losses` are both made of these.

For classes, `truth` is a boolean beside a prediction of its own shape, or else a column number.
"""

import math

from xpmetrics._backend import Array, Backend


def truth_itself(ops: Backend, truth: Array, pred: Array) -> Array:
    return truth


def residual(ops: Backend, truth: Array, pred: Array) -> Array:
    return truth - pred


def squared_error(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.difference(truth, pred) ** 2


def absolute_error(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.xp.abs(ops.difference(truth, pred))


def relative_error(ops: Backend, truth: Array, pred: Array) -> Array:
    return absolute_error(ops, truth, pred) / ops.clip(ops.xp.abs(truth), 2.0**-52)


def squared_log_error(ops: Backend, truth: Array, pred: Array) -> Array:
    return squared_error(ops, ops.xp.log1p(truth), ops.xp.log1p(pred))


def pinball(ops: Backend, truth: Array, pred: Array, alpha: float) -> Array:
    error = truth - pred
    return error * (alpha - ops.widen(error < 0))


def tweedie(ops: Backend, truth: Array, pred: Array, power: float) -> Array:
    """The unit deviance. `pred` may be a mean of truths, and so 0, or below for power < 0."""
    xp = ops.xp
    if power == 0:
        return squared_error(ops, truth, pred)
    if power == 2:
        return 2 * (xp.log(pred / truth) + truth / pred - 1)
    # Stand-ins of 1 keep values and gradients finite where a term is 0 by definition.
    y, mean = xp.where(truth > 0, truth, 1.0), xp.where(pred > 0, pred, 1.0)
    if power == 1:
        return 2 * (truth * xp.log(y / mean) - truth + pred)
    of_truth = xp.where(truth > 0, y ** (2 - power), 0.0) / ((1 - power) * (2 - power))
    of_pred = mean ** (2 - power) / (2 - power) - truth * mean ** (1 - power) / (1 - power)
    return 2 * (of_truth + xp.where(pred > 0, of_pred, 0.0))


def miss(ops: Backend, truth: Array, pred: Array) -> Array:
    return truth != pred


def hit(ops: Backend, truth: Array, pred: Array) -> Array:
    return truth == pred


def any_miss(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.xp.any(truth != pred, axis=-1)


def all_hit(ops: Backend, truth: Array, pred: Array) -> Array:
    return ~any_miss(ops, truth, pred)


def one_hot(ops: Backend, truth: Array, pred: Array) -> Array:
    """`truth` with the columns of `pred`."""
    return truth if truth.ndim == pred.ndim else truth[..., None] == ops.arange(pred.shape[-1])


def binary_likelihood(ops: Backend, truth: Array, pred: Array, epsilon: float) -> Array:
    """The clipped probability of the true class. The log loss is minus its logarithm."""
    return ops.clip(ops.xp.abs(pred - ops.widen(~truth)), epsilon, 1 - epsilon)


def likelihood(ops: Backend, truth: Array, pred: Array, epsilon: float) -> Array:
    return ops.clip(ops.pick(pred, truth), epsilon, 1 - epsilon)


def cross_entropy(ops: Backend, truth: Array, pred: Array, epsilon: float) -> Array:
    """The log loss against a column per class."""
    return -ops.sum(ops.widen(truth) * ops.xp.log(ops.clip(pred, epsilon, 1 - epsilon)))


def binary_logit_loss(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.xp.logaddexp(ops.xp.where(truth, -pred, pred), ops.full((), 0.0))


def logit_loss(ops: Backend, truth: Array, pred: Array) -> Array:
    xp = ops.xp
    top = xp.max(pred, axis=-1, keepdims=True)
    # inf - inf is no number, but the top logit is 0 below itself.
    shifted = xp.where(xp.isinf(top) & (pred == top), 0.0, pred - top)
    losses = xp.log(ops.sum(xp.exp(shifted)))[..., None] - shifted
    if truth.ndim < pred.ndim:
        return ops.pick(losses, truth)
    return ops.sum(xp.where(truth, losses, 0.0))


def binary_brier(ops: Backend, truth: Array, pred: Array, scale: float) -> Array:
    return (2 * scale) * squared_error(ops, ops.widen(truth), pred)


def brier(ops: Backend, truth: Array, pred: Array, scale: float) -> Array:
    return scale * ops.sum(squared_error(ops, ops.widen(one_hot(ops, truth, pred)), pred))


def binary_hinge(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.clip(1 - ops.xp.where(truth, pred, -pred), 0.0)


def hinge(ops: Backend, truth: Array, pred: Array) -> Array:
    rival = ops.xp.max(ops.xp.where(one_hot(ops, truth, pred), -math.inf, pred), axis=-1)
    return ops.clip(1 - (ops.pick(pred, truth) - rival), 0.0)
