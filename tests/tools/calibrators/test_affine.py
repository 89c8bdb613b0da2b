"""`fit_llr` against scikit-learn's logistic regression, and on scores that trouble a solver."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import xpmetrics as xm
from tests.backends import assert_spoilt
from tests.peers import peer_case

RNG = np.random.default_rng(0)
Y = RNG.random(300) < 0.3
SYSTEMS = np.round(32 * (Y[:, None] * [2, 1, 0.5] + RNG.normal(size=(300, 3)))) / 32
SCORE, WEIGHT = SYSTEMS[:, 0].copy(), RNG.integers(0, 4, 300)


def regression(y, score, prior=0.5, weight=None):
    weight = np.ones(len(y)) if weight is None else weight
    weight = weight * np.where(y, prior / weight[y].sum(), (1 - prior) / weight[~y].sum())
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-14)
    model.fit(score.reshape(len(y), -1), y, sample_weight=weight)
    return model.coef_.reshape(score.shape[1:]), model.intercept_[0] - np.log(prior / (1 - prior))


def assert_fit(found, expected, rtol=1e-9):
    for part, reference in zip(found, expected, strict=True):
        assert np.shape(part) == np.shape(reference)
        np.testing.assert_allclose(part, reference, rtol=rtol)


def rtol(backend):
    return max(backend.rtol, 1e-9)


@pytest.mark.core
def test_one_system_with_weights_and_a_mask(backend):
    keep = np.arange(300) % 7 > 0
    score = np.where(keep, SCORE, np.nan)
    found = backend.call(xm.fit_llr, Y, score, p_target=0.05, sample_weight=WEIGHT, where=keep)
    assert_fit(found, regression(Y[keep], SCORE[keep], 0.05, WEIGHT[keep]), rtol(backend))


def test_fusing_and_applying(backend):
    def fit_and_apply(y, scores):
        fitted = xm.fit_llr(y, scores)
        return fitted, fitted(scores)

    fitted, llr = backend.call(fit_and_apply, Y, SYSTEMS)
    scale, offset = regression(Y, SYSTEMS)
    assert_fit(fitted, (scale, offset), rtol(backend))
    np.testing.assert_allclose(llr, SYSTEMS @ scale + offset, atol=10 * rtol(backend))


def test_a_batch_with_a_broken_system(backend):
    scores = SYSTEMS.T.copy()
    scores[1, 5] = np.inf
    with backend.warns("NaN for some slices"):
        found = backend.call(xm.fit_llr, Y, scores, axis=1)
    assert_spoilt([x[1] for x in found])
    for at in (0, 2):
        assert_fit([x[at] for x in found], regression(Y, scores[at]), rtol(backend))


def test_applying_follows_the_axis_of_the_fit():
    fitted = xm.fit_llr(Y, SYSTEMS.T, axis=1)
    each = [xm.fit_llr(Y, score)(score) for score in SYSTEMS.T]
    np.testing.assert_allclose(fitted(SYSTEMS.T, axis=-1), each, atol=1e-12)
    with pytest.raises(ValueError, match="pass the axis that the fit was given"):
        fitted(SYSTEMS.T)
    pairs = np.stack([SYSTEMS[:, :2], SYSTEMS[:, 1:]])
    each = [xm.fit_llr(Y, pair)(pair) for pair in pairs]
    np.testing.assert_allclose(xm.fit_llr(Y, pairs, axis=1)(pairs, axis=1), each, atol=1e-12)
    with pytest.raises(ValueError, match="a column for each of the 3 fused systems"):
        xm.fit_llr(Y, SYSTEMS)(SCORE)


@pytest.mark.parametrize(
    ("factor", "shift"), [(32_000, 5000), (1e-4, 0.999), (-1e200, 0), (1e-200, 0), (1, 2.0**40)]
)
def test_the_ratios_do_not_depend_on_the_units(factor, shift):
    fitted = xm.fit_llr(Y, SCORE * factor + shift)
    assert fitted.scale * factor == pytest.approx(regression(Y, SCORE)[0], rel=1e-9)


@pytest.mark.parametrize("share", [0.01, 0.9])
@pytest.mark.parametrize("far", [-1e10, -3e38])
def test_a_far_score_for_failed_trials_hides_nothing(far, share):
    failed = ~Y & (np.random.default_rng(1).random(300) < share)
    expected = regression(Y, np.where(failed, -100, SCORE))
    assert_fit(xm.fit_llr(Y, np.where(failed, far, SCORE)), expected)


def test_repeated_and_constant_systems_add_nothing():
    fitted = xm.fit_llr(Y, np.stack([SCORE, np.full(300, 7.0), 3 * SCORE + 1], axis=1))
    scale, offset = regression(Y, SCORE)
    assert_fit(fitted, ([scale, 0, 0], offset))
    assert xm.fit_llr(Y, np.ones(300))(1.0) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("positives", [3, 100_000])
def test_long_input_starts_from_a_sample(positives):
    y = np.arange(300_000) < positives
    score = 2 * y + np.random.default_rng(0).normal(size=y.size)
    assert_fit(xm.fit_llr(y, score), regression(y, score))


@pytest.mark.parametrize(
    "score", [[1, 2, 3, 4], [4, 3, 2, 1], [1, 2, 2, 3], [[0, 3], [3, 0], [1, 3], [3, 1]]]
)
def test_separable_scores_get_a_warning_and_a_steep_map_or_nan_under_a_trace(backend, score):
    y, score = np.array([0, 0, 1, 1]), np.array(score)
    with backend.warns("no finite answer"):
        llr = backend.call(lambda y, score: xm.fit_llr(y, score)(score), y, score)
    if backend.traced:
        assert_spoilt(llr)
    else:
        assert llr[0] < -10 < 10 < llr[3] < np.inf


def test_so_do_fused_ones_that_overlap_only_on_their_boundary():
    rng = np.random.default_rng(0)
    scores = rng.integers(5, size=(200, 3))
    lead = scores[:, 0] - scores[:, 1]
    with pytest.warns(xm.UndefinedMetricWarning, match="no finite answer"):
        xm.fit_llr((lead > 0) | ((lead == 0) & (rng.random(200) < 0.5)), scores)


def test_a_tiny_prior():
    assert_fit(xm.fit_llr(Y, SCORE, p_target=1e-16), xm.fit_llr(Y, SCORE, p_target=1e-14))


def test_one_class_is_undefined(backend):
    with backend.warns("lacks positives or negatives"):
        assert_spoilt(backend.call(xm.fit_llr, np.ones(300, bool), SCORE))


def test_labels_and_refusals():
    names = np.where(Y, "target", "impostor")
    assert xm.fit_llr(names, SCORE, pos_label="target") == xm.fit_llr(Y, SCORE)
    for call, match in {
        lambda: xm.fit_llr(names, SCORE): "pos_label",
        lambda: xm.fit_llr([0, 1], [0, np.inf]): "finite",
        lambda: xm.fit_llr(Y, SCORE, p_target=1): "p_target",
        lambda: xm.fit_llr(Y[:3], SYSTEMS.T): "pass axis",
    }.items():
        with pytest.raises(ValueError, match=match):
            call()


@pytest.mark.only("jax", "jit")
def test_vmap_and_the_gradient_of_the_map(backend):
    import jax

    found = jax.vmap(xm.fit_llr, (None, 1))(Y, backend.array(SYSTEMS))
    assert_fit(found, xm.fit_llr(Y, SYSTEMS.T, axis=1), rtol(backend))
    fitted = xm.fit_llr(Y, SCORE)
    assert float(jax.grad(fitted)(1.0)) == pytest.approx(fitted.scale, rel=backend.rtol)


@pytest.mark.parametrize("name", ["fit_evalita", "fit_ties", "fusion_sasv"])
def test_the_peers_values(reference_data, name):
    rows, values = peer_case(reference_data, "calibration", name)
    for kind in ("unweighted", "weighted")[: 1 + ("weight" in rows)]:
        weight = rows["weight"] if kind == "weighted" else None
        for prior, peer in (values[kind]["prior_logistic"] if kind in values else values).items():
            options = {"p_target": float(prior), "sample_weight": weight}
            scale, offset = xm.fit_llr(rows["label"], rows["score"], **options)
            assert_fit((np.ravel(scale), offset), (peer["a"], peer["b"]))
