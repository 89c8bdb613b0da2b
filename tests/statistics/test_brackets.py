"""EER, TPR at FPR and the median from a bracket are those from a sort, whatever the sample says."""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from xpmetrics._backend import portable_only
from xpmetrics._backend.numpy import NumPy
from xpmetrics._statistics import brackets

# These count the brackets that are tried, and no call with one is replayed.
pytestmark = pytest.mark.never("jax", "strict", "portable", "unfused", "twice")
ROWS = 40_000
STRIDE = 8


def median(y_true, y_score, **keywords):
    return xm.median_absolute_error(y_true, y_score, **keywords)


def several(y_true, y_score, **keywords):
    metrics = [xm.equal_error_rate, partial(xm.tpr_at_fpr, max_fpr=0.01)]
    return tuple(xm.evaluate(metrics, y_true, y_score, **keywords).values())


def streamed(y_true, y_score, **keywords):
    return xm.Accumulator("equal_error_rate").update(y_true, y_score, **keywords).compute()


METRICS = {
    "nearest": xm.equal_error_rate,
    "interpolated": partial(xm.equal_error_rate, method="interpolated"),
    "asvspoof": partial(xm.equal_error_rate, method="asvspoof"),
    "no false accept": partial(xm.tpr_at_fpr, max_fpr=0),
    "one in ten": partial(xm.tpr_at_fpr, max_fpr=0.1),
    "any rate": partial(xm.tpr_at_fpr, max_fpr=1),
    "median": median,
    "several": several,
    "streamed": streamed,
}


@pytest.fixture
def outcomes(backend, monkeypatch):
    """With brackets on few rows: for each one that is tried, whether it held its crossing."""
    kinds = [NumPy]
    if backend.library == "cupy" or "cuda" in backend.modes:
        from xpmetrics._backend.cupy.fused import FusedCuPy

        kinds.append(FusedCuPy)
    for kind in kinds:
        monkeypatch.setattr(kind.runner_type, "least_bracketed", 1000)
    monkeypatch.setattr(NumPy.runner_type, "row_block", 9000)
    monkeypatch.setattr("xpmetrics._engine.executor._BRACKET_BLOCK", 9000)
    monkeypatch.setattr(brackets, "_LEAST_STRIDE", STRIDE)
    held, answers = [], brackets.Bracket.answers

    def spy(*arguments):
        found = answers(*arguments)
        held.append(found is not None)
        return found

    monkeypatch.setattr(brackets.Bracket, "answers", spy)
    return held


def draw(seed=0, share=0.3, separation=1.5, steps=None):
    rng = np.random.default_rng(seed)
    truth = (rng.random(ROWS) < share).astype(np.int8)
    score = rng.standard_normal(ROWS, np.float32) + np.float32(separation) * truth
    return truth, score if steps is None else np.round(score * steps)


def assert_as_sorted(backend, metric, *arrays, **keywords):
    with portable_only():
        expected = metric(*arrays, **keywords)
    backend.assert_close(backend.call(metric, *arrays, **keywords), expected)


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("keywords", ["", "where", "sample_weight", "where sample_weight"])
def test_a_bracket_holds_and_gives_the_same(backend, outcomes, name, keywords):
    extras = {"where": np.arange(ROWS) % 5 != 0, "sample_weight": np.arange(ROWS) % 4}
    truth, score = draw()
    if "where" in keywords:
        score[~extras["where"]] = np.nan
    given = {key: extras[key] for key in keywords.split()}
    assert_as_sorted(backend, METRICS[name], truth, score, **given)
    assert outcomes
    assert all(outcomes)


@pytest.mark.core
@pytest.mark.parametrize("name", ["nearest", "one in ten", "median"])
def test_any_bracket_at_all_gives_the_same(backend, outcomes, monkeypatch, name):
    """With no margin, half of them miss, and many end just at the crossing or in its tie."""
    monkeypatch.setattr(brackets, "_STANDARD_ERRORS", 0.0)
    monkeypatch.setattr(brackets, "_BUDGET", 9.0)
    for seed in range(24):
        share, separation = [(0.5, 1), (0.002, 2), (0.99, 0), (0.5, 30)][seed % 4]
        truth, score = draw(seed, share, separation, steps=[None, 300, 1][seed % 3])
        assert_as_sorted(backend, METRICS[name], truth, score)
    assert set(outcomes) == {True, False}


@pytest.mark.parametrize("name", ["nearest", "one in ten", "median"])
def test_rows_that_mislead_the_sample(backend, outcomes, name):
    truth, score = draw()
    sampled = brackets.sample_places(NumPy(), ROWS)
    assert_as_sorted(backend, METRICS[name], truth, score + 5 * np.isin(np.arange(ROWS), sampled))
    heavy = np.ones(ROWS)
    heavy[np.setdiff1d(np.flatnonzero((truth == 0) & (score > 3)), sampled)[0]] = ROWS / 2
    assert_as_sorted(backend, METRICS[name], truth, score, sample_weight=heavy)
    assert outcomes == [False, False]


def test_a_few_distinct_scores_are_not_bracketed(backend, outcomes):
    assert_as_sorted(backend, xm.equal_error_rate, *draw(steps=0.3))
    assert not outcomes


def test_a_whole_share_is_exactly_one_under_fractional_weights(backend, outcomes):
    weight = np.random.default_rng(1).random(ROWS)
    found = backend.call(xm.tpr_at_fpr, *draw(separation=30), max_fpr=0.01, sample_weight=weight)
    assert (found.value, outcomes) == (1, [True])


@pytest.mark.parametrize("share", [0, 1])
def test_one_class_is_undefined(backend, outcomes, share):
    with backend.warns():
        assert np.isnan(backend.call(xm.equal_error_rate, *draw(share=share))).all()


@pytest.mark.parametrize("bad", ["y_score", "sample_weight"])
@pytest.mark.parametrize("rows", [slice(33_333, 33_334), slice(33_333, None)], ids=["one", "many"])
def test_a_bad_value_is_named_with_its_position(backend, outcomes, bad, rows):
    truth, score = draw()
    given = {"y_score": score, "sample_weight": np.ones(ROWS)}
    given[bad][rows] = np.nan
    with pytest.raises(ValueError, match=f"{bad}.*position 33333"):
        backend.call(xm.equal_error_rate, truth, **given)


@pytest.mark.only("numpy")
def test_at_full_size_few_rows_are_sorted(backend, monkeypatch):
    rng, sizes, sort_classes = np.random.default_rng(0), [], NumPy.sort_classes
    truth = rng.random(2_000_000) < 0.5
    score = rng.standard_normal(truth.size, np.float32) + truth

    def spy(ops, scores, *others):
        sizes.append(scores.size)
        return sort_classes(ops, scores, *others)

    monkeypatch.setattr(NumPy, "sort_classes", spy)
    assert_as_sorted(backend, xm.equal_error_rate, truth, score)
    assert 0 < sum(sizes) < truth.size / 10
