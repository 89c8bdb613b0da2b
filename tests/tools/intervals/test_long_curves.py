"""The savings on long sweeps leave their intervals as they would be without them."""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from xpmetrics._backend import HOST
from xpmetrics._statistics.questions import Problems
from xpmetrics._tools.intervals import curves, reweighed_curves, thresholds

CROSSINGS = {
    "eer": xm.equal_error_rate,
    "tpr": partial(xm.tpr_at_fpr, max_fpr=0.002),
    "all": partial(xm.tpr_at_fpr, max_fpr=1),
    "fpr": partial(xm.fpr_at_tpr, min_tpr=0.99),
}


def trials(rows, share=0.3, gap=2.0, decimals=12):
    rng = np.random.default_rng(0)
    truth = rng.random(rows) < share
    return truth, (rng.normal(size=rows) + gap * truth).round(decimals)


def numbers(intervals):
    return np.array(list(intervals.values()), float)


@pytest.mark.parametrize("rows", [12, 300, 5000])
@pytest.mark.parametrize("decimals", [0, 12])
@pytest.mark.parametrize("gap", [-9, 2, 9])
def test_the_steps_far_from_the_crossings_do_not_matter(monkeypatch, rows, decimals, gap):
    truth, scores = trials(rows, gap=gap, decimals=decimals)

    def intervals():
        alone = {name: xm.bootstrap(x, truth, scores, rng=0) for name, x in CROSSINGS.items()}
        return numbers(
            {**alone, "median": xm.bootstrap(xm.median_absolute_error, truth, scores, rng=0)}
        )

    found = intervals()
    monkeypatch.setattr(reweighed_curves, "_MANY_RESAMPLES", 10**9)
    np.testing.assert_allclose(found, intervals(), 1e-9, 1e-12)


@pytest.mark.parametrize("share", [0.5, 1e-3, 1e-5])
@pytest.mark.parametrize("order", ["random", "sorted", "masked"])
def test_a_thinned_ladder_has_the_ends_and_no_wide_gap(share, order):
    truth, scores = trials(600_000, share)
    keep = np.arange(scores.size) % 9 != 0 if order == "masked" else None  # all of the sample
    if order == "sorted":
        truth, scores = truth[scores.argsort()], np.sort(scores)
    with HOST.runner.context():
        ladder = thresholds.Ladder.of_thinned(HOST, Problems(truth, scores, None, keep))
    for rungs, member in zip(ladder.scores, (truth, ~truth), strict=True):
        own = np.sort(-scores[member if keep is None else member & keep])
        ranks = np.unique(own.searchsorted(-rungs)) + 1
        assert (ranks[0], ranks[-1]) == (1, own.size)
        to_nearer_end = np.minimum(ranks[:-1], own.size + 1 - ranks[1:])
        assert np.all(np.diff(ranks) <= 1 + to_nearer_end / 2)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_thinning_and_spans_leave_the_intervals_alike(monkeypatch, is_weighted):
    truth, scores = trials(600_000)
    weight = np.random.default_rng(1).random(truth.size) if is_weighted else None
    metrics = {**CROSSINGS, "auc": xm.roc_auc_score}

    def reach():
        found = numbers(xm.bootstrap(metrics, truth, scores, sample_weight=weight, rng=0))
        return found[:, 1:3] - found[:, :1]

    thinned = reach()
    monkeypatch.setattr(curves, "_SPAN", 1)
    np.testing.assert_allclose(reach(), thinned, 1e-6, 1e-12)
    monkeypatch.setattr(thresholds, "_LEAST_THINNED", 10**9)
    np.testing.assert_allclose(reach(), thinned, 0.1, 1e-12)


TIES = [45, 46, 47]


def rounded_trials(tie):
    """Scores of some 300 values, the FPR at the value `tie`, and its share of the positives."""
    truth, scores = trials(200_000, share=0.5)
    scores = np.round(30 * scores).astype(np.float32)
    at_tie = (scores[~truth] >= tie).mean()
    jump = (scores[truth] == tie).mean()
    return truth, scores, float(at_tie), jump


def as_a_stream(metric, truth, scores, **keywords):
    stream = xm.Accumulator(metric, intervals=True)
    return stream.update(truth, scores).interval(**keywords)


def on_dask(metric, truth, scores, **keywords):
    da = pytest.importorskip("dask.array")
    arrays = (da.from_array(x, 70_000) for x in (truth, scores))
    return xm.bootstrap(metric, *arrays, **keywords).compute()


@pytest.mark.parametrize("tool", [xm.bootstrap, as_a_stream, on_dask])
@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("tie", TIES)
def test_an_interval_shows_the_jump_of_a_tie_at_the_crossing(tool, side, tie):
    truth, scores, at_tie, jump = rounded_trials(tie)
    found = tool(partial(xm.tpr_at_fpr, max_fpr=at_tie + side * 2e-5), truth, scores, rng=0)
    # Another sample could as well have that tie on the other side of the limit.
    reach = found.estimate - found.low if side > 0 else found.high - found.estimate
    assert jump < reach < 2 * jump


def test_every_backend_shows_that_jump(backend):
    truth, scores, at_tie, jump = rounded_trials(TIES[0])
    metric = partial(xm.tpr_at_fpr, max_fpr=at_tie + 2e-5)
    found = backend.call(partial(xm.bootstrap, metric, n_resamples=200, rng=0), truth, scores)
    assert jump < found.estimate - found.low < 2 * jump
