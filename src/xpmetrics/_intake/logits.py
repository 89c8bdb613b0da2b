"""Decoders for logits: through a softmax if they have a class axis, and else a sigmoid."""

from collections.abc import Callable

from xpmetrics._backend import Array, Backend
from xpmetrics._intake import decoders
from xpmetrics._intake.samples import Role, Validator
from xpmetrics._intake.spec import spec


def sigmoid(ops: Backend, logits: Array) -> Array:
    xp, logits = ops.xp, ops.widen(logits)
    small = xp.exp(xp.where(logits >= 0, -logits, logits))
    return xp.where(logits >= 0, 1.0, small) / (1 + small)


def softmax(ops: Backend, logits: Array) -> Array:
    logits = ops.widen(logits)
    powers = ops.xp.exp(ops.less(logits, ops.xp.max(logits, axis=-1, keepdims=True)))
    return ops.divide(powers, ops.sum(powers)[..., None])


def log_odds(ops: Backend, logits: Array) -> Array:
    """Of each class against the rest. They rank as the softmax does, but never saturate."""
    xp = ops.xp
    # Sums in sorted order, so that rows with the same logits in other columns tie exactly.
    falling, logits = ops.scores(ops.sort(ops.keys(logits)), logits.dtype), ops.widen(logits)
    top, second = falling[..., :1], falling[..., 1:2]
    past_second = ops.sum(xp.exp(ops.less(falling[..., 2:], second)))[..., None]
    past_top = (1 + past_second) * xp.exp(ops.less(second, top))
    own = ops.less(logits, top)
    of_others = own - xp.log1p(ops.clip(past_top - xp.exp(own), 0.0))
    of_top = ops.less(top, second) - xp.log1p(past_second)
    return xp.where(logits > second, of_top, of_others)


@spec
class Transformed:
    """A function of the logits, whose values need the widest float whatever the input's type."""

    function: Callable[[Backend, Array], Array]

    def __call__(self, given: Array, role: Role, validator: Validator) -> Array:
        found = self.function(validator.ops, decoders.logits(given, role, validator))
        return decoders.harmless_where_masked(found, validator)
