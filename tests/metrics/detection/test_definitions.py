"""Each detection metric against its brute-force definition, on seeded awkward trials."""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.metrics.detection import brute_force as brute
from tests.metrics.detection.trials import WEIGHTINGS, awkward_trials

ASV = (0.0625, 0.125, 0.75)
COSTS = {"p_target": 0.25, "c_miss": 2, "c_fa": 3}


def _value(metric, **options):
    return lambda *arrays, **keywords: metric(*arrays, **options, **keywords).value


def _hull_point(*trials):
    return brute.hull_eer(*trials), brute.nearest_threshold(*trials)


def _actual_dcf(y, llr, weight):
    threshold = np.log(3 * 0.75 / (2 * 0.25))
    return brute.dcf(*brute.rates(y, llr, threshold, weight), **COSTS), threshold


def _rates_at_a_tie(y, score, weight):
    return brute.rates(y, score, -0.25, weight)


PAIRS = {
    "convex_hull": (partial(xm.equal_error_rate, method="convex_hull"), _hull_point),
    "asvspoof": (partial(xm.equal_error_rate, method="asvspoof"), brute.asvspoof_eer),
    "min_cllr": (xm.min_cllr, brute.min_cllr),
    "cllr": (xm.cllr, brute.cllr),
    "min_dcf": (_value(xm.min_dcf, **COSTS), partial(brute.least, brute.dcf, **COSTS)),
    "actual_dcf": (partial(xm.actual_dcf, **COSTS), _actual_dcf),
    "min_tdcf": (_value(xm.min_tdcf, asv=ASV), partial(brute.least, brute.tdcf, asv=ASV)),
    "tpr_at_fpr": (partial(xm.tpr_at_fpr, max_fpr=0.2), partial(brute.tpr_at_fpr, max_fpr=0.2)),
    "error_rates": (partial(xm.error_rates, threshold=-0.25), _rates_at_a_tie),
}
CASES = [(n, w) for n in PAIRS for w in WEIGHTINGS if (n, w) != ("asvspoof", "fractions")]


def _assert_close(found, expected, note=""):
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-15, err_msg=note)


@pytest.mark.parametrize(("name", "weighting"), CASES)
def test_many_small_problems(name, weighting):
    metric, reference = PAIRS[name]
    for seed in range(40):
        size = (2, 3, 7, 20, 50)[seed % 5]
        (y, score, keywords), live = awkward_trials(seed, size, weighting)
        _assert_close(metric(y, score, **keywords), reference(*live), f"seed {seed}")


@pytest.mark.parametrize("name", PAIRS)
def test_one_problem_on_every_backend(backend, name):
    metric, reference = PAIRS[name]
    bound = backend.bind(metric)
    for seed in range(4):
        (y, score, _), live = awkward_trials(seed, 30)
        backend.assert_close(bound(y, score), reference(*live))


@pytest.mark.parametrize("name", PAIRS)
def test_a_weighted_masked_batch_on_every_backend(backend, name):
    metric, reference = PAIRS[name]
    problems = [awkward_trials(seed, 30, "counts")[1] for seed in range(12)]
    y, score, weight = map(np.stack, zip(*problems, strict=True))
    keep = np.arange(30) < 30 - np.arange(12)[:, None]
    hidden = np.where(keep, y, -100), np.where(keep, score, np.nan)
    found = backend.call(metric, *hidden, sample_weight=weight, where=keep, axis=1)
    expected = [reference(*problem) for problem in zip(y, score, weight * keep, strict=True)]
    backend.assert_close(np.asarray(found), np.transpose(expected))


@pytest.mark.parametrize("weighting", ["plain", "counts"])
@pytest.mark.parametrize("size", [257, 300_000])
@pytest.mark.parametrize("name", ["convex_hull", "asvspoof", "min_cllr", "min_dcf", "tpr_at_fpr"])
def test_problems_longer_than_a_block(name, size, weighting):
    metric, reference = PAIRS[name]
    (y, score, keywords), (_, _, weight) = awkward_trials(3, size, weighting, levels=600)
    # One row for each label and score, so that the reference stays quick.
    values, place = np.unique(score, return_inverse=True)
    totals = np.bincount(2 * place + y, weight, 2 * values.size).astype(int)
    expected = reference(np.arange(totals.size) % 2, np.repeat(values, 2), totals)
    _assert_close(metric(y, score, **keywords), expected)
    batch = metric(y, np.stack([score, score]), axis=1, **keywords)
    _assert_close(np.transpose(batch), [expected] * 2)


@pytest.mark.parametrize("shape", ["every point a vertex", "lopsided", "one late jump"])
@pytest.mark.parametrize("batched", [False, True])
def test_hulls_that_are_slow_to_find(shape, batched):
    steps = np.arange(1, 401)
    positives, negatives = {
        "every point a vertex": (steps[::-1], steps),
        "lopsided": (np.ones(45), 2.0 ** np.arange(45)),
        "one late jump": (np.append(steps[:0:-1], 30_000), steps),
    }[shape]
    y, score = np.repeat([1, 0], len(positives)), -np.tile(np.arange(len(positives)), 2)
    weight = np.concat([positives, negatives])
    given = np.stack([score, score]) if batched else score
    keywords = {"sample_weight": weight, "axis": -1}
    eer = xm.equal_error_rate(y, given, method="convex_hull", **keywords).value
    _assert_close(eer, brute.hull_eer(y, score, weight))
    _assert_close(xm.min_cllr(y, given, **keywords), brute.min_cllr(y, score, weight))


@pytest.mark.parametrize("scale", [2.0**-300, 2.0**300, 2.0**-600, 2.0**600])
@pytest.mark.parametrize("name", [name for name in PAIRS if name != "asvspoof"])
def test_the_scale_of_the_weights_does_not_matter(name, scale):
    metric, reference = PAIRS[name]
    _, (y, score, weight) = awkward_trials(1, 50, "counts", levels=8)
    _assert_close(metric(y, score, sample_weight=weight * scale), reference(y, score, weight))


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_error_rates_at_each_returned_threshold_give_the_value_back(weighting):
    formulas = [
        (xm.equal_error_rate, lambda fpr, fnr: (fpr + fnr) / 2),
        (partial(xm.min_dcf, **COSTS), partial(brute.dcf, **COSTS)),
        (partial(xm.actual_dcf, **COSTS), partial(brute.dcf, **COSTS)),
        (partial(xm.min_tdcf, asv=ASV), partial(brute.tdcf, asv=ASV)),
        (partial(xm.tpr_at_fpr, max_fpr=0.3), lambda fpr, fnr: 1 - fnr if fpr <= 0.3 else -1),
    ]
    for seed in range(25):
        (y, score, keywords), _ = awkward_trials(seed, 25, weighting, infinite=False)
        for metric, formula in formulas:
            value, threshold = metric(y, score, **keywords)
            rates = xm.error_rates(y, score, threshold=threshold, **keywords)
            _assert_close(value, formula(*rates), f"seed {seed}")


@pytest.mark.parametrize("version", [2019, 2021])
def test_tandem_cost_with_other_priors_and_costs(version):
    options = {"asv": ASV, "version": version, "priors": (0.5, 0.3, 0.2), "costs": (2, 3, 5)}
    for seed in range(10):
        _, (y, score, _) = awkward_trials(seed, 40)
        expected = brute.least(brute.tdcf, y, score, **options)
        _assert_close(xm.min_tdcf(y, score, **options).value, expected)


def _three_kinds(seed):
    rng = np.random.default_rng(seed)
    return [rng.integers(8, size=size) + shift for size, shift in ((9, 3.0), (14, 0.0), (6, 2.0))]


@pytest.mark.parametrize("options", [{}, {"priors": (0.5, 0.25, 0.25), "costs": (3, 1, 2)}])
def test_agnostic_cost(backend, options):
    bound = backend.bind(xm.min_adcf, **options)
    for seed in range(5):
        kinds = _three_kinds(seed)
        value, threshold = bound(*kinds)
        costs = [brute.adcf(*kinds, at, **options) for at in [np.inf, *np.concat(kinds)]]
        backend.assert_close(value, min(costs))
        backend.assert_close(value, brute.adcf(*kinds, threshold, **options))


def test_verifier_rates(backend):
    bound = backend.bind(xm.asv_error_rates)
    for seed in range(5):
        target, nontarget, spoof = _three_kinds(seed)
        y = np.repeat([1, 0], [target.size, nontarget.size])
        _, at = brute.asvspoof_eer(y, np.concat([target, nontarget]))
        expected = np.mean(target < at), np.mean(nontarget >= at), np.mean(spoof >= at)
        backend.assert_close(bound(target, nontarget, spoof), expected)


def test_apcer_is_the_worst_attack(backend):
    bound = backend.bind(xm.apcer_bpcer, threshold=-0.25, num_groups=5)
    for seed in range(5):
        _, (y, score, weight) = awkward_trials(seed, 40, "counts", levels=8)
        attack = np.where(y == 1, -1, np.arange(40) % 4)
        subsets = [(y == 1) | (attack == kind) for kind in set(attack[(y == 0) & (weight > 0)])]
        rates = [brute.rates(y[rows], score[rows], -0.25, weight[rows]) for rows in subsets]
        backend.assert_close(bound(y, score, attack=attack, sample_weight=weight), max(rates))
