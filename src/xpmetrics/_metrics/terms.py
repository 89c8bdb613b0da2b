"""The loss of each row. The mean metrics and `xpmetrics.losses` are both made of these.

For classes, `truth` is a boolean beside a prediction of its own shape, or else a column number.
Beside a column per class, it may also be their probabilities.
"""

import math

from xpmetrics._backend import Array, Backend, Namespace


def truth_itself(ops: Backend, truth: Array, pred: Array) -> Array:
    return truth


def prediction_itself(ops: Backend, truth: Array, pred: Array) -> Array:
    return pred


def residual(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.difference(truth, pred)


def squared_error(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.difference(truth, pred) ** 2


def absolute_error(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.xp.abs(ops.difference(truth, pred))


def relative_error(ops: Backend, truth: Array, pred: Array) -> Array:
    return absolute_error(ops, truth, pred) / ops.clip(ops.xp.abs(ops.widen(truth)), 2.0**-52)


def squared_log_error(ops: Backend, truth: Array, pred: Array) -> Array:
    return squared_error(ops, ops.xp.log1p(truth), ops.xp.log1p(pred))


def pinball(ops: Backend, truth: Array, pred: Array, alpha: float) -> Array:
    """Return alpha * error where the truth is above the prediction, else (alpha - 1) * error."""
    error = ops.difference(truth, pred)
    return error * (alpha - ops.widen(error < 0))


def tweedie(ops: Backend, truth: Array, pred: Array, power: float) -> Array:
    """The unit deviance. `pred` may be a mean of truths, and so 0, or below for power < 0."""
    if power == 0:
        return squared_error(ops, truth, pred)
    # For a close prediction the terms cancel. There, take their series in the relative error.
    xp, mean = ops.xp, ops.xp.where(pred > 0, pred, 1.0)
    error = (truth - pred) / mean
    is_close = (xp.abs(error) < 2.0**-10 / max(1, abs(power))) & (pred > 0)
    error = xp.where(is_close, error, 0.0)
    series = 1 - error * (power / 3) * (
        1 - error * ((power + 1) / 4) * (1 - error * ((power + 2) / 5))
    )
    close = mean ** (2 - power) * error**2 * series
    return xp.where(is_close, close, _tweedie_terms(xp, truth, pred, power))


def _tweedie_terms(xp: Namespace, truth: Array, pred: Array, power: float) -> Array:
    """Return the unit deviance by its closed form, which loses digits for a close prediction."""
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
    # |pred - 0| for a positive, and |pred - 1| for a negative.
    return ops.clip(ops.xp.abs(pred - ops.widen(~truth)), epsilon, 1 - epsilon)


def likelihood(ops: Backend, truth: Array, pred: Array, epsilon: float) -> Array:
    return ops.clip(ops.pick(pred, truth), epsilon, 1 - epsilon)


def cross_entropy(ops: Backend, truth: Array, pred: Array, epsilon: float) -> Array:
    """The log loss against a column per class."""
    return -ops.sum(ops.widen(truth) * ops.xp.log(ops.clip(pred, epsilon, 1 - epsilon)))


def binary_logit_loss(ops: Backend, truth: Array, pred: Array) -> Array:
    """Return -log(sigmoid(margin)), as log(exp(-margin) + 1) in a form that cannot overflow."""
    return ops.xp.logaddexp(ops.xp.where(truth, -pred, pred), ops.full((), 0.0))


def softmax_sums(ops: Backend, truth: Array, pred: Array) -> tuple[Array, Array]:
    """Return the log loss of each row of logits, and the odds against its largest column.

    `pred` is `(..., rows, classes)`, and both results are `(..., rows)`. The odds are the `excess`
    of sum(exp(logit - top)) over 1, so the loss is log1p(excess) - (own logit - top).

    The exponentials are in the logits' working type, and the rest in the widest float.
    """
    xp = ops.xp
    if truth.ndim < pred.ndim:
        own, rivals = ops.softmax_of_labels(pred, truth)
        excess = _excess(rivals, xp.exp(own))
        return xp.log1p(excess) - own, excess
    is_soft = ops.kind(truth) == "float"
    true_columns = truth > 0 if is_soft else truth
    top, rivals = ops.softmax_rivals(pred, true_columns)
    own = ops.subtract_logits(ops.widen(pred), top)
    excess = _excess(rivals, ops.sum(xp.where(true_columns, xp.exp(own), 0.0)))
    losses = xp.log1p(excess)[..., None] - own
    if is_soft:
        # A class with a share of 0 adds nothing, even where its loss is infinite.
        return ops.sum(truth * xp.where(true_columns | xp.isfinite(losses), losses, 0.0)), excess
    return ops.sum(xp.where(true_columns, losses, 0.0)), excess


def _excess(of_rivals: Array, of_true: Array) -> Array:
    """By how much a row's sum of exp(logit - top) exceeds 1.

    A confident row's sum is 1 and a little, and the little is its loss. Taking the 1 from the true
    column's part first keeps the digits of the little.
    """
    return of_rivals + (of_true - 1)


def surprise(ops: Backend, truth: Array, pred: Array) -> Array:
    """The log loss with no clipping."""
    if truth.ndim < pred.ndim:
        return -ops.xp.log(ops.pick(pred, truth))
    return -ops.xp.log(ops.xp.where(truth, pred, 1 - pred))


def soft_surprise(ops: Backend, truth: Array, pred: Array) -> Array:
    """Return the log loss with no clipping, against a truth with a column per class."""
    shares = ops.widen(truth)
    # Where both are 0, the logarithm is taken of 1, so that 0 * log(0) counts as 0.
    return -ops.sum(shares * ops.xp.log(ops.xp.where((shares > 0) | (pred > 0), pred, 1.0)))


def binary_brier(ops: Backend, truth: Array, pred: Array, scale: float) -> Array:
    # The two classes have the same squared error.
    return (2 * scale) * squared_error(ops, ops.widen(truth), pred)


def brier(ops: Backend, truth: Array, pred: Array, scale: float) -> Array:
    return scale * ops.sum(squared_error(ops, ops.widen(one_hot(ops, truth, pred)), pred))


def binary_hinge(ops: Backend, truth: Array, pred: Array) -> Array:
    return ops.clip(1 - ops.xp.where(truth, pred, -pred), 0.0)


def hinge(ops: Backend, truth: Array, pred: Array) -> Array:
    """Return how far the true column's lead over its best rival falls short of 1."""
    rival = ops.xp.max(ops.xp.where(one_hot(ops, truth, pred), -math.inf, pred), axis=-1)
    return ops.clip(1 - (ops.pick(pred, truth) - rival), 0.0)
