"""The primitives of a softmax over a last axis of logits."""

from xpmetrics._backend.portable.basics import Basics
from xpmetrics._backend.standard import Array


class Softmax(Basics):
    """The rivals are summed apart, so that a confident row's small loss keeps its digits."""

    def subtract_logits(self, logits: Array, amount: Array) -> Array:
        """Return `logits - amount`, but 0 in place of NaN where both are the same infinity.

        So the top logit of a row is 0 below itself even if it is infinite.
        """
        return self.xp.where(self.xp.isinf(amount) & (logits == amount), 0.0, logits - amount)

    def softmax_shift(self, top: Array) -> Array:
        """What to subtract from a row of logits whose largest is `top`, to keep `exp` in range.

        It is a whole number, and 0 for most rows, so the logits that matter are not rounded. It
        leaves the top within 33 of 0. float32 reaches exp(88), which leaves room to sum the row,
        and for rivals far below the top.
        """
        return self.xp.floor(self.xp.where(top < -32, top, self.clip(top - 32, 0.0)))

    def softmax_of_labels(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        """The two parts of a log-sum-exp, for a row's own column and for all the others.

        For logits `(..., classes)` and column numbers `(...)`, both are `(...)`, in the widest
        float: the own logit less the top one, and the sum of exp(logit - top) over the others.
        """
        is_own = labels[..., None] == self.arange(logits.shape[-1])
        top, rivals = self.softmax_rivals(logits, is_own)
        return self.subtract_logits(self.widen(self.take(logits, labels[..., None])), top)[
            ..., 0
        ], rivals

    def softmax_rivals(self, logits: Array, is_own: Array) -> tuple[Array, Array]:
        """Return each row's top logit, and its sum of exp(logit - top) where `is_own` is false.

        For logits `(..., classes)`, the results are `(..., 1)` and `(...)`, in the widest float.
        The exponentials are taken in the logits' `working_float`.
        """
        xp = self.xp
        top = self.working_float(xp.max(logits, axis=-1, keepdims=True))
        shift = self.softmax_shift(top)
        powers = xp.exp(self.subtract_logits(self.working_float(logits), shift))
        top, shift = self.widen(top), self.widen(shift)
        rivals = self.sum_in_type(xp.where(is_own, 0.0, powers))
        # exp(logit - top) = exp(logit - shift) * exp(-(top - shift))
        return top, rivals * xp.exp(-self.subtract_logits(top, shift))[..., 0]
