"""The t-EER against a search of every pair of thresholds, and against ASVspoof 5's values."""

import numpy as np
import pytest

import xpmetrics as xm
from tests.peers import peer_case


def scores(seed, size=40, steps=8):
    rng = np.random.default_rng(seed)
    means = 2, 0, 1.5, 2, 0
    return [np.round(steps * rng.normal(m, 1, size + 3 * i)) / steps for i, m in enumerate(means)]


def of_vectors(*vectors):
    return xm.tandem_eer(asv=vectors[:3], cm=vectors[3:])


def rejected(vectors):
    kind = np.repeat(range(len(vectors)), list(map(len, vectors)))
    kind = kind[np.argsort(np.concat(vectors), stable=True)]
    return [np.r_[0, np.cumsum(kind == at)] for at in range(len(vectors))]


def every_pair(*vectors):
    m_a, f_n, f_s = ((x / x[-1])[:, None] for x in rejected(vectors[:3]))
    genuine, fake = rejected(vectors[3:])
    f_n, f_s, m_c, f_c = 1 - f_n, 1 - f_s, genuine / genuine[-1], (fake[-1] - fake) / fake[-1]
    rates = np.stack([m_c + (1 - m_c) * m_a, (1 - m_c) * f_n, f_c * f_s])
    cm = np.abs(rates[0] - (rates[1] + rates[2]) / 2).argmin(axis=1)
    with np.errstate(all="ignore"):
        distance = np.abs(f_n / f_s - f_c / (1 - m_c))[np.arange(len(cm)), cm]
    counts = (m_a < (f_n + f_s) / 2)[:, 0] & np.isfinite(distance)
    asv = np.where(counts, distance, np.inf).argmin()
    return rates[2, asv, cm[asv]], *rates[:, asv, cm[asv]]


@pytest.mark.core
def test_on_every_backend(backend):
    backend.assert_close(backend.call(of_vectors, *scores(0)), every_pair(*scores(0)))


@pytest.mark.filterwarnings("ignore:tandem_eer found no thresholds")
@pytest.mark.parametrize("size", [1, 5, 300])
@pytest.mark.parametrize("steps", [1, 1024])
def test_any_size_with_and_without_ties(size, steps):
    for seed in range(10):
        vectors = scores(seed, size, steps)
        assert of_vectors(*vectors) == every_pair(*vectors)


def test_masked_scores_do_not_exist():
    masked = [np.ma.masked_invalid(np.r_[np.nan, x, np.nan]) for x in scores(0)]
    assert of_vectors(*masked) == of_vectors(*scores(0))


def test_a_verifier_that_rejects_every_spoof_has_no_such_point():
    target, nontarget, spoof, *cm = scores(0)
    with pytest.warns(UserWarning, match="no thresholds at which the three rates are nearly equal"):
        xm.tandem_eer(asv=(target, nontarget, spoof - 50), cm=cm)


def test_bad_scores_are_named(backend):
    vectors = scores(0)
    vectors[4][7] = np.nan
    backend.assert_refused(lambda: backend.call(of_vectors, *vectors), "cm's spoof.* 7")
    with pytest.raises(TypeError, match="asv must be a tuple"):
        xm.tandem_eer(asv=vectors[:2], cm=vectors[3:])


@pytest.mark.parametrize(
    "name",
    [
        *("sasv_dev", "tiny", "small", "weak_cm", "spoof_beats_target", "large", "ties"),
        *("perfect_cm", "perfect_both"),
    ],
)
def test_the_challenges_values(reference_data, name):
    rows, values = peer_case(reference_data, "teer", name)
    label, peer = rows["label"], values["full"]
    asv = [rows["asv"][label == kind] for kind in (1, 2, 0)]
    found = xm.tandem_eer(asv=asv, cm=(rows["cm"][label > 0], rows["cm"][label == 0]))
    assert found.value == pytest.approx(peer["teer"], rel=1e-12)
    miss = peer["cm_miss"] + (1 - peer["cm_miss"]) * peer["asv_miss"]
    assert found.miss == pytest.approx(miss, rel=1e-12)
