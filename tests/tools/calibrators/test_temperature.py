"""`fit_temperature` against a root of the loss's derivative."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import softmax

import xpmetrics as xm
from tests.peers import peer_case

RNG = np.random.default_rng(0)
Y, WEIGHT = RNG.integers(4, size=200), RNG.integers(0, 4, 200)
LOGITS = np.round(96 * (1.5 * np.eye(4)[Y] + RNG.normal(size=(200, 4)))) / 32


def root(y, logits, weight=None):
    def slope(beta):
        expected = (softmax(beta * logits, axis=1) * logits).sum(axis=1)
        return np.average(expected - logits[np.arange(len(y)), y], weights=weight)

    return 1 / brentq(slope, 0.01, 100, xtol=1e-15)


@pytest.mark.core
def test_weights_and_a_mask(backend):
    keep = np.arange(200) % 7 > 0
    y, logits = np.where(keep, Y, -100), np.where(keep[:, None], LOGITS, np.nan)
    found = backend.call(xm.fit_temperature, y, logits, sample_weight=WEIGHT, where=keep)
    backend.assert_close(found.temperature, root(Y[keep], LOGITS[keep], WEIGHT[keep]))


def test_a_batch_of_any_scale_and_applying_it(backend):
    def fit_and_apply(y, logits):
        fitted = xm.fit_temperature(y, logits, axis=1)
        return fitted.temperature, fitted(logits, axis=1)

    scales = np.array([2.0**-14, 1, 2.0**13])
    found, cooled = backend.call(fit_and_apply, Y, scales[:, None, None] * LOGITS)
    backend.assert_close(found, scales * root(Y, LOGITS))
    backend.assert_close(cooled, np.stack([LOGITS / root(Y, LOGITS)] * 3))


def test_log_odds(backend):
    pair = np.stack([np.zeros(200), LOGITS[:, 1] - 2], axis=1)
    found = backend.call(xm.fit_temperature, Y, pair[:, 1].copy(), pos_label=1)
    backend.assert_close(found.temperature, root((Y == 1) * 1, pair))


@pytest.mark.parametrize("never", [-np.inf, -1e9, np.finfo(np.float64).min])
def test_a_class_that_is_ruled_out(never):
    logits = np.column_stack([LOGITS, np.full(200, never)])
    assert xm.fit_temperature(Y, logits).temperature == pytest.approx(root(Y, LOGITS), rel=1e-12)


def test_tokens_and_named_classes():
    expected = pytest.approx(root(Y, LOGITS), rel=1e-12)
    fitted = xm.fit_temperature(Y.reshape(8, -1), LOGITS.reshape(8, -1, 4), axis=None)
    assert fitted.temperature == expected
    assert fitted(LOGITS.reshape(8, -1, 4), axis=None).shape == (8, 25, 4)
    names = np.array(list("abcd"))
    assert xm.fit_temperature(names[Y], LOGITS, labels=names).temperature == expected


def test_no_finite_answer(backend):
    with backend.warns("no row is wrong"):
        found = backend.call(xm.fit_temperature, LOGITS.argmax(1), LOGITS).temperature
    assert np.isnan(found) if backend.traced else 0 < found < 0.01
    with backend.warns("no better than chance"):
        assert backend.call(xm.fit_temperature, Y, -LOGITS).temperature == np.inf


def test_an_impossible_true_class(backend):
    logits = LOGITS.copy()
    logits[3, Y[3]] = -np.inf
    backend.assert_refused(lambda: backend.call(xm.fit_temperature, Y, logits), "impossible")


@pytest.mark.parametrize("name", ["digits", "multiclass", "1d"])
def test_the_peers_values(reference_data, name):
    rows, values = peer_case(reference_data, "calibration", f"temperature_{name}")
    for kind, weight in (("unweighted", None), ("weighted", rows["weight"])):
        found = xm.fit_temperature(rows["label"], rows["logits"], sample_weight=weight)
        beta = values[kind]["beta"] * (2 if name == "1d" else 1)  # it reads log odds as (-s, s)
        assert 1 / found.temperature == pytest.approx(beta, rel=1e-6)
