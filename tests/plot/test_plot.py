import sys

import numpy as np
import pytest
from sklearn import metrics as sk

import xpmetrics as xm
from xpmetrics._backend import backend_for

Figure = pytest.importorskip("matplotlib.figure").Figure

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, 300)
SCORES = (RNG.normal(size=300) + 2 * Y).astype(np.float32)
MANY_Y = RNG.integers(0, 2, 200_000)
MANY_SCORES = (RNG.normal(size=200_000) + 2 * MANY_Y).astype(np.float32)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_short_curves_are_drawn_whole(ax):
    weight = RNG.random(300)
    assert xm.plot.roc(Y, SCORES, sample_weight=weight, ax=ax) is ax
    xm.plot.precision_recall(Y, SCORES, drop_intermediate=False, ax=ax)
    fpr, tpr, _ = sk.roc_curve(Y, SCORES, sample_weight=weight)
    precision, recall, _ = sk.precision_recall_curve(Y, SCORES)
    np.testing.assert_allclose(ax.lines[0].get_data(), [fpr, tpr], rtol=1e-12)
    np.testing.assert_allclose(ax.lines[1].get_data(), [recall, precision], rtol=1e-12)


def test_systems_overlay_with_their_figures(ax):
    names = np.array(["spoof", "bonafide"])[Y]
    xm.plot.roc(names, SCORES, pos_label="bonafide", ax=ax, label="ours")
    xm.plot.roc(Y, -SCORES, ax=ax, label="theirs")
    auc = sk.roc_auc_score(Y, SCORES)
    assert legend(ax) == [f"ours (AUC {auc:.4f})", f"theirs (AUC {1 - auc:.4f})"]


def test_thinning_keeps_the_shape_and_the_low_fpr_tail(ax):
    x, y = xm.plot.roc(MANY_Y, MANY_SCORES, ax=ax).lines[0].get_data()
    fpr, tpr, _ = sk.roc_curve(MANY_Y, MANY_SCORES)
    assert len(x) < 6000 < len(fpr) / 4
    drawn = set(zip(x, y, strict=True))
    assert drawn <= set(zip(fpr, tpr, strict=True))
    for rate in np.unique(fpr[fpr < 2e-4]):
        assert drawn >= {(rate, tpr[fpr == rate].min()), (rate, tpr[fpr == rate].max())}
    assert np.abs(np.interp(fpr + tpr, x + y, x) - fpr).max() < 1e-3


def test_thinning_keeps_the_spikes_of_precision(ax):
    x, y = xm.plot.precision_recall(MANY_Y, MANY_SCORES % 1, ax=ax).lines[0].get_data()
    precision, recall, _ = sk.precision_recall_curve(MANY_Y, MANY_SCORES % 1)
    assert len(x) < 4100
    for low, high in ((-1, 0.0105), (0.1005, 0.2005), (0.9005, 2)):
        drawn, true = y[(low < x) & (x < high)], precision[(low < recall) & (recall < high)]
        assert (drawn.min(), drawn.max()) == pytest.approx((true.min(), true.max()), abs=1e-3)


def test_det_has_probit_axes_and_marks_the_eer(ax):
    curve, marker = xm.plot.det(MANY_Y, MANY_SCORES, ax=ax).lines
    eer = xm.equal_error_rate(MANY_Y, MANY_SCORES).value
    assert marker.get_xydata().tolist() == [[eer, eer]]
    assert ax.get_xlim()[0] < eer < ax.get_xlim()[1]
    # Two unit normals 2 apart give the straight line x + y = -2.
    x, y = (
        axis.get_transform().transform(rates)
        for axis, rates in zip((ax.xaxis, ax.yaxis), curve.get_data(), strict=True)
    )
    middle = np.abs(x + 1) < 1.2
    np.testing.assert_allclose((x + y)[middle], -2, atol=0.05)


def test_det_bends_a_tie(ax):
    fpr, fnr = xm.plot.det([0, 1], [1.0, 1.0], ax=ax).lines[0].get_data()
    assert len(fpr) > 20
    np.testing.assert_allclose(fpr + fnr, 1)


def test_distribution_is_each_class_histogram(ax):
    weight, keep = RNG.random(300), RNG.random(300) < 0.8
    scores = np.where(keep, SCORES, np.nan)
    xm.plot.score_distribution(Y, scores, bins=12, sample_weight=weight, where=keep, ax=ax)
    for patch, rows in zip(ax.patches, (keep & (Y == 1), keep & (Y == 0)), strict=True):
        density, edges, _ = patch.get_data()
        expected = np.histogram(SCORES[rows], edges, weights=weight[rows], density=True)[0]
        np.testing.assert_allclose(density, expected, atol=1e-12)
    assert (edges[0], edges[-1]) == (SCORES[keep].min(), SCORES[keep].max())
    point = xm.equal_error_rate(Y, scores, sample_weight=weight, where=keep)
    assert ax.lines[0].get_xdata()[0] == point.threshold


def test_distribution_of_integer_and_infinite_scores(ax):
    xm.plot.score_distribution([0, 0, 1, 1], [-np.inf, 1, 3, np.inf], threshold=2.5, ax=ax)
    positive, negative = (patch.get_data() for patch in ax.patches)
    assert positive.edges.tolist() == [0.5, 1.5, 2.5, 3.5]
    assert (positive.values.tolist(), negative.values.tolist()) == ([0, 0, 1], [1, 0, 0])
    assert legend(ax) == ["positive", "negative", "threshold 2.5"]


def test_bad_input_is_refused(ax):
    with pytest.raises(ValueError, match="y_score"):
        xm.plot.det([0, 1], [np.nan, 1], ax=ax)
    with pytest.raises(ValueError, match="bins"):
        xm.plot.score_distribution(Y, SCORES, bins=[2, 1], ax=ax)
    with pytest.raises(ValueError, match="display_labels"):
        xm.plot.confusion_matrix(Y, Y, display_labels=["one"], ax=ax)


def test_confusion_matrix_names_its_classes_as_plain_text(ax):
    true, predicted = ["b", "$\\bad{$", "b", "gone"], ["b", "b", "c\x1b", "gone"]
    xm.plot.confusion_matrix(true, predicted, where=[True, True, True, False], ax=ax, label="run")
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_yticklabels()] == ["$\\bad{$", "b", "c\\x1b"]
    assert ax.images[0].get_array().tolist() == [[0, 1, 0], [0, 1, 1], [0, 0, 0]]
    assert ax.get_title() == "run"


def test_a_new_figure_is_made_without_axes():
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    ax = xm.plot.roc(Y, SCORES)
    assert ax.figure is plt.gcf()
    plt.close(ax.figure)


@pytest.mark.parametrize("name", ["roc", "precision_recall", "det", "score_distribution"])
def test_every_backend_draws_the_same_and_sends_little_to_the_host(backend, name, monkeypatch):
    y, scores = MANY_Y[:40_000], MANY_SCORES[:40_000]
    draw = getattr(xm.plot, name)
    expected = draw(y, scores, ax=Figure().add_subplot())
    on_device = backend.array(y), backend.array(scores)
    sizes = []

    def count_copies(kind):
        copy = kind.to_host
        monkeypatch.setattr(kind, "to_host", lambda ops, x: sizes.append(x.shape) or copy(ops, x))

    # JAX's eager arrays on a CPU are worked on by NumPy.
    for kind in {type(backend_for(on_device[1])), type(backend_for(scores))}:
        count_copies(kind)
    if fused := sys.modules.get("xpmetrics._backend.cupy.fused"):  # which CuPy hands its work to
        count_copies(fused.FusedCuPy)

    found = draw(*on_device, ax=Figure().add_subplot())
    assert 0 < max(map(np.prod, sizes)) < 6000
    assert legend(found) == legend(expected)
    if name == "score_distribution":
        for ours, theirs in zip(found.patches, expected.patches, strict=True):
            np.testing.assert_allclose(ours.get_data()[0], theirs.get_data()[0], atol=1e-5)
    else:
        # Float32 rates can fall on the other side of a grid line, so compare the areas.
        areas = [np.trapezoid(*ax.lines[0].get_data()[::-1]) for ax in (found, expected)]
        assert areas[0] == pytest.approx(areas[1], abs=1e-4)


def test_confusion_matrix_on_every_backend(backend, ax):
    true, predicted, keep = map(
        backend.array, ([3, 7, 7, -100], [3, 3, 9, 0], [True] * 3 + [False])
    )
    xm.plot.confusion_matrix(true, predicted, where=keep, ax=ax)
    assert [text.get_text() for text in ax.get_xticklabels()] == ["3", "7", "9"]
    assert ax.images[0].get_array().tolist() == [[1, 0, 0], [1, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize("weight", [None, 1 + np.arange(len(MANY_Y)) % 3])
def test_long_curves_are_true_points_found_without_the_full_curve(weight, monkeypatch):
    def draw(function):
        return function(MANY_Y, MANY_SCORES, sample_weight=weight, ax=Figure().add_subplot())

    whole = draw(xm.plot.score_distribution)
    monkeypatch.setattr("xpmetrics.plot._long_curves.LONG", 0)
    for name in ("roc_curve", "precision_recall_curve"):
        monkeypatch.delattr(xm, name)
    keywords = {"sample_weight": weight, "drop_intermediate": False}

    x, y = draw(xm.plot.roc).lines[0].get_data()
    fpr, tpr, _ = sk.roc_curve(MANY_Y, MANY_SCORES, **keywords)
    assert set(zip(x, y, strict=True)) <= set(zip(fpr, tpr, strict=True))
    assert set(x) >= set(fpr[fpr < 2e-4])
    assert np.abs(np.interp(fpr + tpr, x + y, x) - fpr).max() < 1e-3

    x, y = draw(xm.plot.precision_recall).lines[0].get_data()
    precision, recall, _ = sk.precision_recall_curve(MANY_Y, MANY_SCORES, **keywords)
    assert set(zip(x, y, strict=True)) <= set(zip(recall, precision, strict=True))
    assert np.diff(x).min() > -2e-3

    for ours, theirs in zip(draw(xm.plot.score_distribution).patches, whole.patches, strict=True):
        np.testing.assert_array_equal(ours.get_data()[0], theirs.get_data()[0])


@pytest.mark.parametrize("rows", [(Y, SCORES), (MANY_Y, MANY_SCORES)])
def test_bayes_error_draws_the_actual_and_the_least_cost(ax, rows):
    xm.plot.bayes_error(*rows, log_odds=(-4, 3), ax=ax, label="ours")
    (log_odds, actual), (_, least) = (line.get_data() for line in ax.lines)
    assert (log_odds[0], log_odds[-1]) == (-4, 3)
    for at in (0, 100, 160, 280):
        prior = 1 / (1 + np.exp(-log_odds[at]))
        assert actual[at] == pytest.approx(xm.actual_dcf(*rows, p_target=prior).value)
        assert least[at] == pytest.approx(xm.min_dcf(*rows, p_target=prior).value)
    assert legend(ax)[0] == f"ours (actual, Cllr {xm.cllr(*rows):.3f})"
    with pytest.raises(ValueError, match="log_odds must rise"):
        xm.plot.bayes_error(*rows, log_odds=(1, 1), ax=ax)


def test_bayes_error_on_each_backend(backend, ax):
    xm.plot.bayes_error(Y, SCORES, ax=ax)
    xm.plot.bayes_error(backend.array(Y), backend.array(SCORES), ax=ax)
    for on_host, own in zip(ax.lines[:2], ax.lines[2:], strict=True):
        np.testing.assert_allclose(own.get_ydata(), on_host.get_ydata(), rtol=1e-6)
