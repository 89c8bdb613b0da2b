import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.calibration import calibration_curve

import xpmetrics as xm
from xpmetrics._backend import backend_for
from xpmetrics._statistics.reliability import EvenBins

Figure = pytest.importorskip("matplotlib.figure").Figure

RNG = np.random.default_rng(0)
LOG_ODDS = RNG.normal(size=400).astype(np.float32)
PROBA = expit(LOG_ODDS.astype(np.float64))
Y = (RNG.random(400) < PROBA**2).astype(int)
CLASSES = RNG.integers(0, 4, 400)
LOGITS = (RNG.normal(size=(400, 4)) + np.eye(4)[CLASSES]).astype(np.float32)


def draw(*arrays, **keywords):
    return xm.plot.calibration(*arrays, ax=Figure().add_subplot(), **keywords)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def drawn(ax):
    """The last system's outcomes, confidences and shares."""
    confidence, outcome = ax.lines[-1].get_data()
    feet, tops = np.moveaxis(ax.collections[-1].get_segments(), 1, 0)
    np.testing.assert_array_equal([feet[:, 0], tops[:, 0]], [confidence, confidence])
    assert not feet[:, 1].any()
    return np.array([outcome, confidence, tops[:, 1]])


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_points_are_scikit_learns_and_bars_are_shares(strategy):
    ax = draw(Y, PROBA, n_bins=8, strategy=strategy)
    outcome, confidence = calibration_curve(Y, PROBA, n_bins=8, strategy=strategy)
    share = np.histogram(PROBA, 8, (0, 1))[0] / 400 if strategy == "uniform" else np.full(8, 1 / 8)
    np.testing.assert_allclose(drawn(ax), [outcome, confidence, share], rtol=1e-12)
    assert legend(ax) == [f"ECE {share @ abs(outcome - confidence):.4f}"]


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_multiclass_logits_give_the_top_label_without_empty_bins(strategy):
    proba = softmax(LOGITS.astype(np.float64), axis=1)
    expected = calibration_curve(
        proba.argmax(1) == CLASSES, proba.max(1), n_bins=15, strategy=strategy
    )
    tokens, logits = CLASSES.reshape(8, 50), LOGITS.reshape(8, 50, 4)
    ax = draw(tokens, logits, from_logits=True, axis=None, strategy=strategy)
    np.testing.assert_allclose(drawn(ax)[:2], expected, rtol=1e-6)
    np.testing.assert_allclose(drawn(draw(CLASSES, proba, strategy=strategy))[:2], expected)


def test_weights_repeat_rows_and_a_mask_removes_them():
    weight, keep = 1 + np.arange(400) % 3, np.arange(400) % 7 > 0
    spoilt = np.where(keep, PROBA, np.nan)
    found = draw(Y, spoilt, sample_weight=weight, class_weight={0: 1, 1: 2}, where=keep)
    repeats = weight * keep * (1 + Y)
    expected = draw(np.repeat(Y, repeats), np.repeat(PROBA, repeats))
    np.testing.assert_allclose(drawn(found), drawn(expected), rtol=1e-12)
    assert legend(found) == legend(expected)


def test_systems_overlay_on_one_diagonal():
    ax = draw(["yes", "no"], [0.25, 0.5], pos_label="yes", n_bins=4, label="ours")
    assert xm.plot.calibration([1, 0], [0.25, 0.5], norm="max", ax=ax, label="theirs") is ax
    assert legend(ax) == ["ours (ECE 0.6250)", "theirs (MCE 0.7500)"]
    diagonal, ours, theirs = ax.lines
    assert diagonal.get_xydata().tolist() == [[0, 0], [1, 1]]
    assert ours.get_color() != theirs.get_color()
    ax.figure.draw_without_rendering()


def test_the_rows_are_binned_once(monkeypatch):
    build, calls = EvenBins.build, []
    monkeypatch.setattr(EvenBins, "build", lambda *given: calls.append(1) or build(*given))
    draw(Y, PROBA)
    assert len(calls) == 1


def test_rows_that_do_not_sum_to_one_warn_once():
    with pytest.warns(UserWarning, match="do not sum to 1") as caught:
        draw([0, 1], [[0.5, 0.1], [0.2, 0.3]])
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("proba", "keywords", "message"),
    [
        (LOG_ODDS, {}, "y_proba"),
        (PROBA, {"norm": "l3"}, "norm"),
        (PROBA, {"n_bins": 0}, "n_bins"),
        (PROBA, {"where": Y < 0}, "empty"),
        (np.stack([PROBA, PROBA]), {"axis": 1}, "one system"),
    ],
)
def test_bad_input_is_refused_before_anything_is_drawn(proba, keywords, message):
    ax = Figure().add_subplot()
    with pytest.raises(ValueError, match=message):
        xm.plot.calibration(Y, proba, ax=ax, **keywords)
    assert not ax.lines


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_every_backend_draws_the_same_and_sends_only_bins(backend, strategy, monkeypatch):
    expected = draw(CLASSES, LOGITS, from_logits=True, strategy=strategy)
    on_device = backend.array(CLASSES), backend.array(LOGITS)
    kind, sizes = type(backend_for(on_device[1])), []
    to_host = kind.to_host
    monkeypatch.setattr(kind, "to_host", lambda ops, x: sizes.append(x.shape) or to_host(ops, x))

    found = draw(*on_device, from_logits=True, strategy=strategy)
    assert max(map(np.prod, sizes)) == 3 * 15
    assert legend(found) == legend(expected)
    np.testing.assert_allclose(drawn(found), drawn(expected), atol=1e-6)
