"""How far the members of an ensemble lie from the truth, allowing for their spread."""

from typing import NamedTuple

from xpmetrics._backend import Array
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.base import Mergeable


class EnsembleSums(NamedTuple):
    """Weighted sums over the rows, each `(*batch,)`."""

    plain: Array  # of the CRPS
    fair: Array  # of the fair CRPS, or 0 for one member
    weight: Array


@spec
class EnsembleDistances(Mergeable):
    """The `EnsembleSums` of a prediction with a column per member, or with none for one member.

    By its definition, the CRPS is a mean error less a mean spread, which cancel if one member lies
    far off. In sorted order, it is a sum of each member's distance from the truth times the number
    of members further out on its side, and no term of that is negative.
    """

    value_type = EnsembleSums

    def build(self, samples: Samples) -> EnsembleSums:
        ops, xp, truth, pred = samples.ops, samples.xp, samples.truth, samples.pred
        members = pred if pred.ndim > truth.ndim else pred[..., None]
        count = members.shape[-1]
        # The truth is taken off first, so an offset that all the values share costs no digits.
        errors = ops.difference(members, truth[..., None])  # (*batch, rows, members)
        rising = ops.sort_floats(errors)
        # For each place in that order, how many members are lower and how many are higher.
        n_lower = xp.reshape(ops.widen(ops.arange(count)), (*[1] * (errors.ndim - 1), count))
        n_higher = count - 1 - n_lower
        # Each member's distance from the truth if it lies on that side, and else 0. Unlike a clip,
        # `maximum` splits its slope at a tie, so a lone member on the truth has none.
        above = xp.maximum(rising, xp.zeros_like(n_lower))
        below = above - rising

        def weighted_distance(if_above: Array, if_below: Array) -> Array:
            return ops.sum_of_products(above, if_above) + ops.sum_of_products(below, if_below)

        # The members further out are the higher ones above the truth, and the lower ones below it.
        pairs = max(count * (count - 1) / 2, 1)
        fair = weighted_distance(n_higher / pairs, n_lower / pairs)
        # The plain score also counts half of a member itself.
        pairs = count**2 / 2
        plain = weighted_distance((n_higher + 0.5) / pairs, (n_lower + 0.5) / pairs)
        return EnsembleSums(samples.total(plain), samples.total(fair), samples.mass())
