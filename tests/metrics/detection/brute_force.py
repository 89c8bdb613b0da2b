"""The detection metrics straight from their definitions, in exact fractions where they can be."""

import math
import sys
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

import numpy as np


class Point(NamedTuple):
    threshold: float
    fpr: Fraction
    fnr: Fraction


def tallies(y, score, weight=None):
    """Each distinct score with some weight, falling, with its positive and negative weight."""
    weight = np.ones(len(y), int) if weight is None else weight
    found = {}
    for label, value, mass in zip(y.tolist(), score.tolist(), weight.tolist(), strict=True):
        if mass:
            found.setdefault(value, [0, 0])[label != 1] += Fraction(mass) if mass % 1 else int(mass)
    return [(value, *found[value]) for value in sorted(found, reverse=True)]


def candidates(y, score, weight=None):
    """Accept nothing, then one more distinct score at a time."""
    values, positives, negatives = zip(*tallies(y, score, weight), strict=True)
    hits, alarms = (list(accumulate(side, initial=0)) for side in (positives, negatives))
    values = [min(x, sys.float_info.max) for x in values]  # a threshold of +inf accepts nothing
    return [
        Point(threshold, Fraction(alarm, alarms[-1]), 1 - Fraction(hit, hits[-1]))
        for threshold, hit, alarm in zip([math.inf, *values], hits, alarms, strict=True)
    ]


def rates(y, score, threshold, weight=None):
    accepted = (score >= threshold) & (threshold != math.inf)
    weight = np.ones(len(y)) if weight is None else weight
    return (
        np.average(accepted[y != 1], weights=weight[y != 1]),
        np.average(~accepted[y == 1], weights=weight[y == 1]),
    )


def pooled_violators(y, score, weight=None):
    """PAV: pools of (positive, negative) weight, whose share of positives falls with the score."""
    pools = []
    for _, positive, negative in tallies(y, score, weight):
        while pools and pools[-1][0] * negative <= positive * pools[-1][1]:
            above = pools.pop()
            positive, negative = positive + above[0], negative + above[1]
        pools.append((positive, negative))
    positives, negatives = map(sum, zip(*pools, strict=True))
    return [(Fraction(p, positives), Fraction(n, negatives)) for p, n in pools]


def hull_eer(y, score, weight=None):
    fpr, fnr = 0, 1
    for rise, run in pooled_violators(y, score, weight):
        if fpr + run >= fnr - rise:
            return float(fpr + run * (fnr - fpr) / (run + rise))
        fpr, fnr = fpr + run, fnr - rise
    raise AssertionError("the hull ends at FPR 1 and FNR 0")


def min_cllr(y, score, weight=None):
    pools = pooled_violators(y, score, weight)
    shares = [pair for p, n in pools if p and n for pair in ((p, n), (n, p))]
    return math.fsum(own * math.log1p(other / own) for own, other in shares) / math.log(4)


def cllr(y, llr, weight=None):
    weight = np.ones(len(y)) if weight is None else weight
    losses = np.logaddexp(0, np.where(y == 1, -llr, llr))
    sides = [(weight > 0) & side for side in (y == 1, y != 1)]
    return sum(np.average(losses[side], weights=weight[side]) for side in sides) / math.log(4)


def nearest_threshold(y, score, weight=None):
    return min(candidates(y, score, weight), key=lambda at: abs(at.fpr - at.fnr)).threshold


def asvspoof_eer(y, score, weight=None):
    """Reject one row at a time. Both rates are kept times P * N, so that they stay integers."""
    if weight is not None:
        y, score = np.repeat(y, weight.astype(int)), np.repeat(score, weight.astype(int))
    order = np.lexsort((y != 1, score))
    positives, negatives = np.sum(y == 1), np.sum(y != 1)
    misses = np.cumsum(y[order] == 1) * negatives
    alarms = (negatives - np.cumsum(y[order] != 1)) * positives
    step = np.argmin(abs(misses - alarms))
    return (misses[step] + alarms[step]) / (2 * positives * negatives), score[order[step]]


def dcf(fpr, fnr, p_target, c_miss=1, c_fa=1):
    miss, false_accept = c_miss * p_target, c_fa * (1 - p_target)
    return (miss * fnr + false_accept * fpr) / min(miss, false_accept)


def tdcf(fpr, fnr, asv, version=2021, priors=(0.9405, 0.0095, 0.05), costs=(1, 10, 10)):
    c0 = costs[0] * priors[0] * asv[0] + costs[1] * priors[1] * asv[1]
    c1, c2 = costs[0] * priors[0] - c0, costs[2] * priors[2] * asv[2]
    floor = c0 if version == 2021 else 0
    return (floor + c1 * fnr + c2 * fpr) / (floor + min(c1, c2))


def least(cost, y, score, weight=None, **options):
    return min(cost(at.fpr, at.fnr, **options) for at in candidates(y, score, weight))


def tpr_at_fpr(y, score, weight=None, *, max_fpr):
    within = [at for at in candidates(y, score, weight) if float(at.fpr) <= max_fpr]
    best = min(within, key=lambda at: at.fnr)
    return float(1 - best.fnr), best.threshold


def adcf(target, nontarget, spoof, threshold, priors=(0.9405, 0.0095, 0.05), costs=(1, 10, 10)):
    kinds = target, nontarget, spoof
    hit, *alarms = (np.mean((x >= threshold) & (threshold != math.inf)) for x in kinds)
    prices = np.multiply(priors, costs)
    return prices @ [1 - hit, *alarms] / min(prices[0], prices[1] + prices[2])
