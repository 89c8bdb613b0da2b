"""Thresholds by a criterion or a least rate, and the ratios of the negatives, by brute force."""

import warnings
from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

import xpmetrics as xm
from xpmetrics._statistics import sweep

RNG = np.random.default_rng(0)
TRUTH = (RNG.random((6, 40)) < 0.4).astype(np.int32)
SCORE = (RNG.integers(-6, 7, (6, 40)) / 4 + TRUTH * np.linspace(-1, 1.5, 6)[:, None]).astype("f")
WEIGHT = RNG.integers(0, 4, (6, 40)) / 2


def share_from_a_third(xp, tp, fp, fn, tn):
    """It may be best at a negative's score, as a false positive can improve it."""
    return xp.abs(3 * (tp + fp) - (tp + fp + fn + tn))


NEAR_A_THIRD = xm.extend.from_counts("near_a_third", share_from_a_third, greater_is_better=False)
CRITERIA = {
    "f1": "f1",
    "f2": partial(xm.fbeta_score, beta=2),
    "youden": "balanced_accuracy",
    "mcc": xm.matthews_corrcoef,
    "kappa": "cohen_kappa",
    "errors": partial(xm.zero_one_loss, normalize=False),
    "npv": "npv",
    "macro": partial(xm.precision_score, average="macro", zero_division=1),
    "own": NEAR_A_THIRD,
}


def at_each_threshold(metric, truth, score, weight):
    thresholds = np.concat([[np.inf], np.unique(score[weight > 0])[::-1]])
    with warnings.catch_warnings(action="ignore"):
        labels = score >= thresholds[:, None]
        return xm.evaluate(metric, truth, labels, sample_weight=weight, axis=1), thresholds


def best_by_trying(criterion, truth, score, weight):
    values, thresholds = at_each_threshold(criterion, truth, score, weight)
    merit = values if xm.metric_info(criterion).greater_is_better else -values
    best = np.argmax(merit >= np.nanmax(merit) - 1e-14)
    return values[best], thresholds[best]


@pytest.mark.parametrize("name", CRITERIA)
def test_the_best_threshold_is_the_highest_of_the_best(backend, name):
    criterion = CRITERIA[name]
    wanted = np.array(
        [best_by_trying(criterion, *x) for x in zip(TRUTH, SCORE, WEIGHT, strict=True)]
    )
    metric = partial(xm.best_threshold, criterion=criterion)
    backend.assert_close(
        backend.call(metric, TRUTH, SCORE, sample_weight=WEIGHT, axis=1), tuple(wanted.T)
    )
    one = best_by_trying(criterion, TRUTH[4], SCORE[4], np.ones(40))
    backend.assert_close(backend.call(metric, TRUTH[4], SCORE[4]), one)


@pytest.mark.parametrize("name", CRITERIA)
@pytest.mark.parametrize("lift", [-1, 0, 2])
def test_long_input_and_the_threshold_gives_the_value_back(name, lift):
    """The stretches that are ruled out at a glance never hold the best step."""
    rng, criterion = np.random.default_rng(1), CRITERIA[name]
    truth = rng.random(2500) < 0.6
    score = rng.normal(size=2500) + lift * truth
    found = xm.best_threshold(truth, score, criterion=criterion)
    assert found == pytest.approx(best_by_trying(criterion, truth, score, np.ones(2500)), abs=1e-13)
    with warnings.catch_warnings(action="ignore"):
        labels = xm.predict_labels(score, threshold=found.threshold, inclusive=True)
        assert xm.evaluate(criterion, truth, labels) == pytest.approx(found.value, abs=1e-13)


@pytest.mark.parametrize("limit", [0, 0.5, 0.75, 1])
def test_a_least_precision_or_true_positive_rate(backend, limit):
    recalls, rates = [], []
    for rows in zip(TRUTH, SCORE, WEIGHT, strict=True):
        found, thresholds = at_each_threshold(["precision", "recall", "specificity"], *rows)
        recall = np.where(found["precision"] >= limit, found["recall"], 0)
        recalls.append((recall.max(), thresholds[recall.argmax()]))
        first = np.argmax(found["recall"] >= limit)
        rates.append((1 - found["specificity"][first], thresholds[first]))
    for metric, wanted in (
        (partial(xm.recall_at_precision, min_precision=limit), recalls),
        (partial(xm.fpr_at_tpr, min_tpr=limit), rates),
    ):
        found = backend.call(metric, TRUTH, SCORE, sample_weight=WEIGHT, axis=1)
        backend.assert_close(found, tuple(np.array(wanted).T))
        backend.assert_close(
            backend.call(metric, TRUTH[3], SCORE[3], sample_weight=WEIGHT[3]), wanted[3]
        )


def test_a_list_of_them_shares_one_sort(monkeypatch):
    sorts, answer = [], sweep.answer
    monkeypatch.setattr(sweep, "answer", lambda *xs, **kw: sorts.append(1) or answer(*xs, **kw))
    names = ["best_threshold", "recall_at_precision", "fpr_at_tpr", "auc"]
    xm.evaluate(names, TRUTH[4], SCORE[4], min_precision=0.8, min_tpr=0.9)
    assert len(sorts) == 1


def test_a_criterion_of_ones_own_in_a_stream_and_on_dask():
    metric, truth, score = (
        partial(xm.best_threshold, criterion=NEAR_A_THIRD),
        TRUTH.ravel(),
        SCORE.ravel(),
    )
    stream = xm.Accumulator(metric).update(truth[:99], score[:99]).update(truth[99:], score[99:])
    assert stream.compute() == metric(truth, score)
    lazy = pytest.importorskip("dask.array").from_array(score, 50)
    assert metric(truth, lazy).compute() == metric(truth, score)
    with pytest.raises(ValueError, match="refuses bins"):
        xm.Accumulator(metric, bins=16)


def test_with_a_loss_as_its_criterion_less_is_better():
    errors = partial(xm.best_threshold, criterion="zero_one_loss")
    assert xm.metric_info(errors).greater_is_better is False
    systems = {"good": SCORE[5], "bad": -SCORE[5]}
    text = xm.results_table(errors, TRUTH[5], systems, confidence_level=None).to_text("markdown")
    assert ["**" in line for line in text.splitlines()[2:4]] == [True, False]


def test_one_class_has_no_threshold():
    for metric in (xm.best_threshold, partial(xm.fpr_at_tpr, min_tpr=0.5)):
        for label in (0, 1):
            with pytest.warns(xm.UndefinedMetricWarning, match="lacks positives or negatives"):
                assert np.isnan(metric([label] * 3, [1, 2, 3])).all()


@pytest.mark.parametrize(
    ("criterion", "message"),
    [
        (sk.f1_score, "from_counts"),
        ("auc", "counts of two classes"),
        ("confusion_matrix", "counts of two classes"),
        (partial(xm.f1_score, average=None), "counts of two classes"),
        (partial(xm.f1_score, pos_label=0), "takes no pos_label"),
        ("fbeta", "beta"),
    ],
)
def test_an_unfit_criterion_is_refused(criterion, message):
    with pytest.raises((TypeError, ValueError), match=message):
        xm.best_threshold(TRUTH[0], SCORE[0], criterion=criterion)


@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted"])
@pytest.mark.parametrize("kind", ["classes", "some classes", "multilabel"])
def test_the_ratios_of_the_negatives(backend, average, kind):
    truth, pred = 2 * np.random.default_rng(2).integers(4, size=(2, 40))  # with classes left out
    options = {"labels": [6, 0]} if kind == "some classes" else {}
    if kind == "multilabel":
        truth, pred = TRUTH.T, (SCORE.T > 0).astype(np.int32)
    table = sk.multilabel_confusion_matrix(truth, pred, sample_weight=WEIGHT[0], **options)
    tn, fp, fn, tp = table.reshape(-1, 4).T
    if kind == "classes":
        options = {"num_classes": 7} if average else {"labels": [0, 2, 4, 6]}
    for metric, errors in ((xm.specificity_score, fp), (xm.negative_predictive_value, fn)):
        each = tn / (tn + errors)
        means = {"micro": tn.sum() / (tn + errors).sum(), "macro": each.mean(), None: each}
        wanted = means.get(average, np.average(each, weights=tp + fn))
        found = backend.call(
            metric, truth, pred, sample_weight=WEIGHT[0], average=average, **options
        )
        backend.assert_close(found, wanted)


def test_the_negatives_of_each_row_with_masked_cells_and_of_a_named_class():
    truth, pred = np.array([[0, 0, 1], [0, -100, 0]]), np.array([[0, 1, 1], [0, 0, 1]])
    assert xm.specificity_score(truth, pred, average="samples", ignore_index=-100) == 0.5
    assert xm.specificity_score(truth, pred, average="micro", ignore_index=-100) == 0.5
    assert xm.specificity_score(list("aab"), list("abb"), pos_label="b") == 0.5
    with pytest.warns(xm.UndefinedMetricWarning, match="specificity is set to 0"):
        assert xm.specificity_score([1, 1], [1, 0]) == 0
