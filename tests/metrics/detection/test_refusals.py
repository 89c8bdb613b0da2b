"""Impossible costs, priors, rates and inputs get an error that names the argument."""

import math

import numpy as np
import pytest

import xpmetrics as xm

Y, SCORE = np.array([0, 1, 0, 1]), np.array([1.0, 2, 3, 4])
ASV = (0.1, 0.1, 0.5)
BAD_PRICES = [
    {"priors": (0.5, 0.5, 0.5)},
    {"priors": (1.1, -0.1, 0)},
    {"priors": (0.5, 0.5)},
    {"priors": (0, 0.5, 0.5)},
    {"priors": (1, 0, 0)},
    {"priors": (math.nan, 0.5, 0.5)},
    {"costs": (1, -1, 1)},
    {"costs": (0, 0, 0)},
    {"costs": (1, math.inf, 1)},
    {"costs": (1, 1, 1, 1)},
]


@pytest.mark.parametrize("metric", [xm.min_dcf, xm.actual_dcf])
@pytest.mark.parametrize(
    ("name", "value"),
    [("p_target", value) for value in (0, 1, -0.1, 5, math.nan)]
    + [(name, value) for name in ("c_miss", "c_fa") for value in (0, -1, math.inf, math.nan)],
)
def test_impossible_detection_costs(metric, name, value):
    with pytest.raises(ValueError, match=name):
        metric(Y, SCORE, **{"p_target": 0.1, name: value})


@pytest.mark.parametrize("metric", [xm.min_dcf, xm.actual_dcf])
def test_the_prior_has_no_default(metric):
    with pytest.raises(TypeError, match="p_target"):
        metric(Y, SCORE)


@pytest.mark.parametrize("options", BAD_PRICES, ids=str)
def test_impossible_priors_and_costs(options):
    (name,) = options
    with pytest.raises(ValueError, match=name):
        xm.min_tdcf(Y, SCORE, asv=ASV, **options)
    with pytest.raises(ValueError, match=name):
        xm.min_adcf(SCORE, SCORE, SCORE, **options)


@pytest.mark.parametrize(
    "asv", [(2.5, 2.5, 76), (-0.1, 0, 1), (0, 0, math.nan), (0.1, 0.1), (1, 1, 1), (0, 0, 0)]
)
def test_impossible_verifier_rates(asv):
    with pytest.raises(ValueError, match="asv"):
        xm.min_tdcf(Y, SCORE, asv=asv)


def test_impossible_verifier_rates_in_an_array(backend):
    asv = np.array([0.125, 0.125, 1.5])
    backend.assert_refused(lambda: backend.call(xm.min_tdcf, Y, SCORE, asv=asv), "asv")


def test_an_unknown_edition():
    with pytest.raises(ValueError, match=r"version.*2019.*2021"):
        xm.min_tdcf(Y, SCORE, asv=ASV, version=2015)


@pytest.mark.parametrize("max_fpr", [-0.01, 1.01, math.nan, [], [0.1, 2]], ids=str)
def test_impossible_false_positive_rates(max_fpr):
    with pytest.raises(ValueError, match="max_fpr"):
        xm.tpr_at_fpr(Y, SCORE, max_fpr=max_fpr)


@pytest.mark.parametrize("threshold", [math.nan, [0, math.nan], [[1, 2]], None, "1"], ids=str)
def test_impossible_thresholds(threshold):
    with pytest.raises((ValueError, TypeError), match="threshold"):
        xm.error_rates(Y, SCORE, threshold=threshold)


def test_asvspoof_takes_only_whole_weights(backend):
    keywords = {"method": "asvspoof", "sample_weight": np.array([1, 1, 0.5, 1])}
    backend.assert_refused(
        lambda: backend.call(xm.equal_error_rate, Y, SCORE, **keywords), "sample_weight"
    )


def test_an_attack_outside_num_groups(backend):
    keywords = {"attack": np.array([0, 0, 2, 0]), "num_groups": 2, "threshold": 2}
    backend.assert_refused(lambda: backend.call(xm.apcer_bpcer, Y, SCORE, **keywords), "attack")


@pytest.mark.parametrize("metric", [xm.min_adcf, xm.asv_error_rates])
@pytest.mark.parametrize("name", ["target", "nontarget", "spoof"])
@pytest.mark.parametrize(
    "bad",
    [[], [1, math.nan], [[1, 2], [3, 4]], ["a"], np.ma.array([2.0], mask=True)],
    ids=["empty", "nan", "matrix", "text", "all masked"],
)
def test_bad_scores_of_one_kind_of_trial(metric, name, bad):
    kinds = dict.fromkeys(["target", "nontarget", "spoof"], SCORE) | {name: bad}
    with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
        metric(**kinds)


def test_nan_among_the_spoof_scores_spoils_every_rate(backend):
    spoof = np.array([1, np.nan])
    backend.assert_refused(lambda: backend.call(xm.asv_error_rates, SCORE, SCORE, spoof), "spoof")
