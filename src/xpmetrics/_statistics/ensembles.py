"""How far the members of an ensemble lie from the truth, and from each other."""

from typing import NamedTuple

from xpmetrics._backend import Array, Backend
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Mergeable


class EnsembleSums(NamedTuple):
    """Weighted sums over the rows, each `(*batch,)`, for a truth y and its m members x."""

    error: Array  # of mean |x - y|
    spread: Array  # of sum |x - x'| / (2 m²), over all the ordered pairs
    weight: Array


@spec
class EnsembleDistances(Mergeable):
    """The `EnsembleSums` of a prediction with a column per member, or with none for one member."""

    value_type = EnsembleSums

    def build(self, samples: Samples) -> EnsembleSums:
        ops, truth, pred = samples.ops, samples.truth, samples.pred
        members = pred if pred.ndim > truth.ndim else pred[..., None]
        # Both parts come from these, so an offset that all the values share costs no digits.
        errors = ops.difference(members, truth[..., None])
        return EnsembleSums(
            samples.total(ops.mean(ops.xp.abs(errors))),
            samples.total(_spread(ops, errors)),
            samples.mass(),
        )


def _spread(ops: Backend, values: Array) -> Array:
    """Return sum |x - x'| / (2 m²) along the last axis, by a sort.

    The gap after the k-th value in order lies between k (m - k) pairs. So no term is negative.
    """
    count = values.shape[-1]
    if count == 1:
        return ops.full(values.shape[:-1], 0.0)
    falling = ops.scores(ops.sort(ops.keys(values)), values.dtype)
    above = ops.widen(ops.arange(count - 1)) + 1.0
    shares = ops.divide(above * (count - above), float(count**2))
    shares = ops.xp.reshape(shares, (*[1] * (values.ndim - 1), count - 1))
    return ops.sum((falling[..., :-1] - falling[..., 1:]) * shares)
