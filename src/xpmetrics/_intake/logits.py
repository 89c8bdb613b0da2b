"""Decoders for logits: through a softmax if they have a class axis, and else a sigmoid."""

from collections.abc import Callable

from xpmetrics._backend import Array, Backend
from xpmetrics._intake import decoders
from xpmetrics._intake.samples import Role, Validator
from xpmetrics._intake.spec import spec


def sigmoid(ops: Backend, logits: Array) -> Array:
    """Return 1 / (1 + exp(-logits)) for each element, in the widest float."""
    xp, logits = ops.xp, ops.widen(logits)
    # For x < 0 the same value is exp(x) / (1 + exp(x)), so `exp` never overflows.
    small = xp.exp(xp.where(logits >= 0, -logits, logits))
    return xp.where(logits >= 0, 1.0, small) / (1 + small)


def softmax(ops: Backend, logits: Array) -> Array:
    """Return the probabilities for logits `(..., classes)`, in the widest float."""
    logits = ops.widen(logits)
    # A softmax is the same after any shift, and with the top logit at 0, `exp` cannot overflow.
    powers = ops.xp.exp(ops.subtract_logits(logits, ops.xp.max(logits, axis=-1, keepdims=True)))
    return ops.divide(powers, ops.sum(powers)[..., None])


def log_odds(ops: Backend, logits: Array) -> Array:
    """Return ln(p / (1 - p)) of the softmax, for logits `(..., classes)`, in the same shape.

    That is a class's logit less the log-sum-exp of the others. It ranks the rows as the softmax
    does, but never saturates at 0 or 1.
    """
    xp = ops.xp
    # Sums in sorted order, so that rows with the same logits in other columns tie exactly.
    falling, logits = ops.scores(ops.sort(ops.keys(logits)), logits.dtype), ops.widen(logits)
    top, second = falling[..., :1], falling[..., 1:2]
    past_second = ops.sum(xp.exp(ops.subtract_logits(falling[..., 2:], second)))[..., None]
    past_top = (1 + past_second) * xp.exp(ops.subtract_logits(second, top))
    # For a class below the top, the others sum to exp(top) * (1 + past_top - exp(own)). For the top
    # class that difference would cancel, so its others are summed relative to the second.
    own = ops.subtract_logits(logits, top)
    of_others = own - xp.log1p(ops.clip(past_top - xp.exp(own), 0.0))
    of_top = ops.subtract_logits(top, second) - xp.log1p(past_second)
    return xp.where(logits > second, of_top, of_others)


@spec
class Transformed:
    """Checks logits, and decodes them to `function(ops, logits)`, which is in the widest float."""

    function: Callable[[Backend, Array], Array]

    def __call__(self, given: Array, role: Role, validator: Validator) -> Array:
        found = self.function(validator.ops, decoders.logits(given, role, validator))
        return decoders.harmless_where_masked(found, validator)
