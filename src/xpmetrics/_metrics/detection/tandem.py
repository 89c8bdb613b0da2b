"""The equal error rate of a verifier and a countermeasure that must both accept."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, blocks_of, map_leaves, named_result
from xpmetrics._engine.call import run_plan
from xpmetrics._engine.conclusion import Caution, Context
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import decoders
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._metrics.detection.trial_kinds import JoinedTrials, on_trials
from xpmetrics._statistics.base import SAMPLES
from xpmetrics._types import ArrayLike, ResultArray

_KINDS = {"asv": ("target", "nontarget", "spoof"), "cm": ("bonafide", "spoof")}
# The three rates count as unequal, with a warning, if they differ by more than `_APART` of the
# largest plus the share of one trial. That share is taken to be at most `_COARSEST_STEP`.
_APART, _COARSEST_STEP = 0.2, 0.05


@named_result
class TandemRates(NamedTuple):
    """The t-EER, and the three error rates of the tandem at its thresholds."""

    value: ResultArray
    miss: ResultArray
    nontarget_accept: ResultArray
    spoof_accept: ResultArray


def tandem_eer(*, asv: Sequence[ArrayLike], cm: Sequence[ArrayLike]) -> TandemRates:
    """The error rate where a tandem's misses and both its kinds of false accept are equal.

    ::

        miss = cm_miss + (1 - cm_miss) * asv_miss
        nontarget_accept = (1 - cm_miss) * asv_nontarget_accept
        spoof_accept = cm_spoof_accept * asv_spoof_accept

    The thresholds are chosen as in ASVspoof 5's scoring, which splits ties, and the value is
    ``spoof_accept``. Such a point need not exist: there is a warning if the rates are far apart.

    Parameters
    ----------
    asv
        The verifier's scores, as three vectors: of target, nontarget and spoof trials.
    cm
        The countermeasure's scores, as two vectors: of bona fide and spoof trials.

    Returns
    -------
    TandemRates
        ``value`` and the three rates, as scalars.

    References
    ----------
    Kinnunen et al. (2023), t-EER: parameter-free tandem evaluation of countermeasures and biometric
    comparators. arXiv:2309.12237

    Examples
    --------
    >>> float(xm.tandem_eer(asv=([3, 4], [1, 2], [3, 5]), cm=([6, 7], [0, 1])).value)
    0.0
    """
    vectors: dict[str, Any] = {}
    for (system, kinds), given in zip(_KINDS.items(), (asv, cm), strict=True):
        if not isinstance(given, list | tuple) or len(given) != len(kinds):
            raise TypeError(f"{system} must be a tuple of vectors of scores: ({', '.join(kinds)})")
        vectors |= {f"{system}'s {kind}": x for kind, x in zip(kinds, given, strict=True)}

    def compute(trials: JoinedTrials) -> Any:
        inputs = Inputs(trials.kind, trials.score, None, trials.keep)
        formula = partial(_concurrent_point, sum(trials.sizes[:3]))
        reader = Reader(decoders.ignored, decoders.score)
        plan = Plan(reader, (SAMPLES,), formula, "no thresholds give a finite ratio of the rates")
        return run_plan(lay_out(trials.ops, inputs, 0, ("asv", "cm")), "tandem_eer", plan)

    result: TandemRates = on_trials("tandem_eer", compute, vectors)
    return result


class _VerifierRates(NamedTuple):
    """The speaker verifier's error rates, with a value for each of its thresholds."""

    miss: Array
    nontarget_accept: Array
    spoof_accept: Array


class _CountermeasureRates(NamedTuple):
    """The countermeasure's error rates, with a value for each of its thresholds."""

    miss: Array
    spoof_accept: Array


def _concurrent_point(asv_size: int, ctx: Context, trials: Samples) -> TandemRates:
    """Find the pair of thresholds at which the tandem's three error rates are nearest to equal.

    The first `asv_size` trials are the verifier's, of kinds 0 to 2, and the rest are the
    countermeasure's, of kinds 3 and 4. The kind is in `trials.truth`.
    """
    ops, xp = ctx.ops, ctx.xp
    target, nontarget, spoof = _rejected(trials, slice(0, asv_size), range(3))
    genuine, fake = _rejected(trials, slice(asv_size, trials.size), range(3, 5))

    def share(counts: Array) -> Array:
        return ops.divide(counts, counts[-1])

    # Each rate is rounded as in the challenge's scoring, whose near ties go by the last bit.
    asv = ops.stored(_VerifierRates(share(target), 1 - share(nontarget), 1 - share(spoof)))
    cm = ops.stored(_CountermeasureRates(share(genuine), ops.divide(fake[-1] - fake, fake[-1])))
    size = asv_size + 1
    blocks = blocks_of(size, (ops.runner.row_block or 8 * size) // 8)

    def of_block(block: slice) -> tuple[Array, ...]:
        some = map_leaves(lambda x: x[block], asv)
        return ops.runner.compiled(_best_pair, ops, some, cm)

    found = map_leaves(lambda *xs: xp.stack(xs), *ops.runner.map(of_block, blocks))
    distance, *rates = (ops.pick(x, ops.argmin(found[0])) for x in found)
    rates = [xp.where(distance < math.inf, rate, math.nan) for rate in rates]
    low, high = (end(xp.stack(rates)) for end in (xp.min, xp.max))
    fewest = xp.min(xp.stack([x[-1] for x in (target, nontarget, spoof, genuine, fake)]))
    caution = Caution(
        "tandem_eer found no thresholds at which the three rates are nearly equal: read miss and "
        "nontarget_accept beside its value"
    )
    ctx.warn(high - low > _APART * high + ops.clip(1 / fewest, None, _COARSEST_STEP), caution)
    return TandemRates._make((rates[2], *rates))


def _rejected(trials: Samples, rows: slice, kinds: range) -> list[Array]:
    """For each kind, count its trials among the first i to be rejected, for i from 0 to all.

    Each result has one more element than `rows` selects. Trials are rejected one at a time by
    rising score, and within a tie in the order of `kinds`.
    """
    ops, xp = trials.ops, trials.xp
    keys, order = (xp.flip(x) for x in ops.sort_order(ops.keys(trials.pred[rows])))
    kind = ops.take(xp.where(trials.keep, trials.truth, -1)[rows], order)
    first, stop = ops.tie_extents(keys)
    # How many rows of its own tie are rejected at each place. Each kind in turn takes its part.
    left = ops.widen(ops.arange(keys.shape[0]) + 1 - first)
    found = []
    for each in kinds:
        running = ops.stored(ops.prepend(0.0, ops.running_sum(kind == each)))
        before = ops.take(running, first)
        taken = xp.minimum(left, ops.take(running, stop) - before)
        found.append(ops.stored(ops.prepend(0.0, before + taken)))
        left = left - taken
    return found


def _tandem(asv: _VerifierRates, cm: _CountermeasureRates) -> tuple[Array, Array, Array]:
    """Return the miss, nontarget accept and spoof accept rates when both must accept."""
    passed = 1 - cm.miss
    miss = cm.miss + passed * asv.miss
    return miss, passed * asv.nontarget_accept, cm.spoof_accept * asv.spoof_accept


def _best_pair(ops: Backend, asv: _VerifierRates, cm: _CountermeasureRates) -> tuple[Array, ...]:
    """Pair each of these verifier's thresholds with a countermeasure's, and return the best.

    A threshold's partner is the one that brings the tandem's miss rate nearest to the mean of its
    two accept rates. The best pair is the one whose accept rates are nearest to equal. The result
    is four scalars: that distance, which is inf if no pair qualifies, and the three rates.
    """
    xp, last = ops.xp, cm.miss.shape[0] - 1

    def at(places: Array) -> _CountermeasureRates:
        return _CountermeasureRates(*(ops.take(x, places) for x in cm))

    def excess(places: Array) -> Array:
        miss, nontarget_accept, spoof_accept = _tandem(asv, at(places))
        return miss - (nontarget_accept / 2 + spoof_accept / 2)

    below = ops.full(tuple(asv.miss.shape), 0, ops.int)
    # The excess never falls, so a binary search finds the last place where it is negative.
    for bit in reversed(range(last.bit_length())):
        tried = ops.clip(below + (1 << bit), None, last)
        below = ops.stored(below + ops.as_int(excess(tried) < 0) * (tried - below))
    above = ops.clip(below + 1, None, last)
    own = at(xp.where(xp.abs(excess(above)) < xp.abs(excess(below)), above, below))
    # The two accept rates of `_tandem` are equal just where these two ratios are.
    distance = xp.abs(asv.nontarget_accept / asv.spoof_accept - own.spoof_accept / (1 - own.miss))
    counts = (asv.miss < asv.nontarget_accept / 2 + asv.spoof_accept / 2) & (distance < math.inf)
    distance = xp.where(counts, distance, math.inf)
    best = ops.argmin(distance)
    return tuple(ops.pick(x, best) for x in (distance, *_tandem(asv, own)))
