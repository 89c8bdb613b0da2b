"""Inputs that once gave a wrong value without a word, each with the right one."""

from decimal import Decimal, localcontext
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import sklearn.metrics

import xpmetrics as xm

BIG = 1_700_000_000_000_000_001
needs_long_double = pytest.mark.skipif(
    np.finfo(np.longdouble).eps == 2.0**-52, reason="a long double is a float64 here"
)


@pytest.mark.never("jax")
@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_errors_of_integers_past_float64_are_exact(backend, dtype):
    truth = np.array([BIG, BIG + 2, 5], dtype)
    pred, keep = truth + dtype(99), np.array([True, True, False])
    assert backend.call(xm.max_error, truth, pred) == 99
    assert backend.call(xm.mean_squared_error, pred, truth, where=keep) == 99**2
    assert backend.call(xm.r2_score, truth, pred, where=keep) == 1 - 99**2
    assert backend.call(xm.losses.absolute_error, truth, pred).tolist() == [99] * 3
    assert backend.call(xm.r2_score, truth[:1].repeat(3), pred[:1].repeat(3)) == 0


@pytest.mark.only("x64")
def test_errors_of_integers_past_float64_are_exact_in_jax(backend):
    assert backend.call(xm.max_error, np.array([BIG]), np.array([BIG + 99])) == 99


@pytest.mark.parametrize(
    "scores", [[2**70, 2**70 + 1], [2**53 + 1, 2**53, 0.5], [2**63 + 1, 2**63, -1], [10**400, 0]]
)
@pytest.mark.parametrize("container", [list, partial(np.array, dtype=object)])
def test_integers_that_no_type_holds_are_refused(scores, container):
    with pytest.raises(ValueError, match="y_score holds integers"):
        xm.roc_auc_score([0, 1, 0][: len(scores)], container(scores))
    assert xm.roc_auc_score([0, 1], container([2**70, 2**71])) == 1


CLOSE_PAIRS = [
    np.array([2**53, 2**53 + 1]),
    np.array([2**60 - 1, 2**60]),
    np.array([2**64 - 2, 2**64 - 1], np.uint64),
    pytest.param(1 + np.array([0, 2.0**-60], np.longdouble), marks=needs_long_double),
    pytest.param(1 - np.array([2.0**-60, 0], np.longdouble), marks=needs_long_double),
]


@pytest.mark.parametrize("pair", CLOSE_PAIRS)
def test_bounds_hold_for_scores_that_float64_would_merge(pair):
    stream = xm.Accumulator("roc_auc_score", bins=1024).update([0, 1], pair)
    low, high = stream.bounds()
    assert low <= 1 <= high
    low, high = stream.update([0], np.zeros(1, pair.dtype)).bounds()  # on a coarser grid
    assert low <= 1 <= high


@needs_long_double
def test_a_stream_keeps_long_doubles_apart_beside_other_floats():
    close = 1 + np.array([0, 2.0**-60], np.longdouble)
    assert xm.Accumulator("roc_auc_score").update([0, 1], close).update([0], [0.5]).compute() == 1
    assert xm.max_error(close, close[::-1]) == 2.0**-60


def test_large_integers_are_not_rounded_to_join_floats():
    stream = xm.Accumulator("roc_auc_score").update([0, 1], [2**53, 2**53 + 1])
    with pytest.raises(ValueError, match="one type"):
        stream.update([0], [0.5])
    assert stream.update([0], [0]).compute() == 1
    with pytest.raises(ValueError, match="one type"):
        xm.min_adcf([2**53 + 1], [2**53], [0.5])


def exact_margins(truth, pred, weight):
    cells = np.zeros((3, 3), object)
    np.add.at(cells, (truth, pred), [Fraction(float(x)) for x in weight])
    return cells.trace(), cells.sum(), cells.sum(1), cells.sum(0)


def test_agreement_keeps_light_rows_beside_heavy_ones(backend):
    truth, pred = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    found = backend.call(
        xm.matthews_corrcoef, truth, pred, sample_weight=np.array([1e17, 2, 3, 5]), num_classes=2
    )
    backend.assert_close(found, 5 / np.sqrt(56))

    truth, pred = np.divmod(np.arange(9), 3)
    weights = (10.0 ** np.random.default_rng(0).integers(0, 30, (200, 9))).astype(np.float32)
    mcc, kappa = [], []
    for weight in weights:
        hits, total, true, predicted = exact_margins(truth, pred, weight)
        above = hits * total - true @ predicted
        mcc.append(
            float(above)
            / np.sqrt(float((total**2 - true @ true) * (total**2 - predicted @ predicted)))
        )
        kappa.append(float(above / (total**2 - true @ predicted)))
    for metric, expected in ((xm.matthews_corrcoef, mcc), (xm.cohen_kappa_score, kappa)):
        found = backend.call(
            metric, truth, pred[None], sample_weight=weights, num_classes=3, axis=1
        )
        np.testing.assert_allclose(found, expected, rtol=backend.rtol, atol=1e-14)


def test_a_perfect_score_is_not_above_1():
    assert xm.ndcg_score([[1, 1, 2]], [[1, 1, 2]]) == 1
    assert xm.matthews_corrcoef([0, 1], [0, 1], sample_weight=[0.1, 0.2]) == 1


@pytest.mark.parametrize(
    "metric",
    [xm.confusion_matrix, xm.multilabel_confusion_matrix, xm.precision_recall_fscore_support],
)
def test_counts_past_int64_are_refused_and_rounded_ones_warned_of(metric):
    with pytest.raises(ValueError, match="overflows int64"):
        metric([0, 1], [0, 1], sample_weight=[2**63 - 1] * 2)
    with pytest.warns(xm.UndefinedMetricWarning, match="rounded"):
        metric([0, 1], [0, 1], sample_weight=[2**60 + 1] * 2)


@pytest.mark.parametrize("name", ["roc_auc_score", "accuracy_score", "mean_squared_error"])
def test_weights_whose_total_would_overflow_are_refused(name):
    labels, metric = [0, 1] * 3, getattr(xm, name)
    assert metric(labels, labels, sample_weight=[1e304] * 6) == metric(labels, labels)
    for weight in (1e305, 1e308):
        with pytest.raises(ValueError, match=r"sample_weight.*limit of 1e\+305"):
            metric(labels, labels, sample_weight=[weight] * 6)
    part = xm.Accumulator(name).update(labels, labels, [1e304] * 6)
    with pytest.raises(ValueError, match="limit"):
        part.merge(part).compute()


@pytest.mark.parametrize("scale", [1e110, 1e-200, 1e300])
def test_an_interval_scales_with_its_metric(scale):
    errors = np.array([1.0, 2, 3, 9])
    interval = partial(xm.bootstrap, "mean_absolute_error", np.zeros(4), method="bca", rng=0)
    np.testing.assert_allclose(np.array(interval(errors * scale)) / scale, interval(errors))


@pytest.mark.parametrize(
    "name",
    [
        *("dcg_score", "ndcg_score", "coverage_error"),
        *("label_ranking_loss", "label_ranking_average_precision_score"),
    ],
)
@pytest.mark.parametrize("masked", ["truth", "score", "both"])
def test_a_mask_that_pads_each_query_leaves_out_the_padding_alone(name, masked):
    rng, metric = np.random.default_rng(0), getattr(xm, name)
    truth, score = rng.integers(2, size=(60, 8)), rng.integers(4, size=(60, 8)) / 1.0
    lengths = np.append(0, rng.integers(2, 9, 59))
    padding = np.arange(8) >= lengths[:, None]
    each = [
        getattr(sklearn.metrics, name)(truth[None, row, :length], score[None, row, :length])
        for row, length in enumerate(lengths)
        if length
    ]
    score[score == 0], score[padding] = -np.inf, np.nan
    truth = truth if masked == "score" else np.ma.array(truth, mask=padding)
    score = score if masked == "truth" else np.ma.array(score, mask=padding)
    expected = pytest.approx(np.mean(each), rel=1e-12)
    assert metric(truth, score) == expected
    assert xm.Accumulator(name).update(truth, score).compute() == expected
    assert xm.bootstrap(name, truth, score, n_resamples=2).estimate == expected
    assert xm.by_group(name, truth, score, groups=np.zeros(60, int)).values[0] == expected


def test_padding_and_masked_rows_are_not_mixed_up():
    truth, score = [[1, 0, 0], [0, 1, 0]], np.ma.array([[3, 2, 1]] * 2, mask=[[0] * 3, [0, 0, 1]])
    metrics = ["coverage_error", "mean_absolute_error"]
    assert xm.evaluate(metrics, truth, score) == dict(zip(metrics, (1.5, 5 / 3), strict=True))
    with pytest.raises(ValueError, match="compute them apart"):
        xm.Accumulator(metrics).update(truth, score)


@pytest.mark.parametrize("power", [-1, 1, 1.5, 2, 3])
def test_a_deviance_keeps_its_digits_for_close_predictions(power):
    def exact(y, mean):
        y, mean, p = Decimal(y), Decimal(mean), Decimal(power) + Decimal("1e-25")
        of_mean = mean ** (2 - p) / (2 - p) - y * mean ** (1 - p) / (1 - p)
        return float(2 * (y ** (2 - p) / ((1 - p) * (2 - p)) + of_mean))

    for step in (1e-12, -1e-6, 3e-4):
        with localcontext(prec=90):
            expected = exact(1.7e9 * (1 + step), 1.7e9)
        found = xm.mean_tweedie_deviance([1.7e9 * (1 + step)], [1.7e9], power=power)
        assert found == pytest.approx(expected, rel=1e-12, abs=0)


def test_d2_of_a_deviance_far_from_zero():
    rng = np.random.default_rng(0)
    truth = 1.7e9 + rng.random(1000)
    pred = truth + rng.normal(size=1000) / 10
    assert xm.d2_tweedie_score(truth, pred, power=1) == pytest.approx(xm.r2_score(truth, pred))


def test_adjusted_balanced_accuracy_of_one_class_is_not_clipped():
    with pytest.warns(xm.UndefinedMetricWarning):
        assert xm.balanced_accuracy_score([1, 1], [1, 0], adjusted=True) == -np.inf


def test_large_integers_in_a_list_are_rounded_if_that_merges_none():
    assert xm.roc_auc_score([0, 1, 1], [0.1, 2**63 - 1, 0.2]) == 1
    assert xm.accuracy_score([0, 1], [0, 0], sample_weight=[10**23, 10**23]) == 0.5


@pytest.mark.parametrize("others", [[], ["roc_auc_score"]])
def test_fractional_weights_do_not_push_a_rate_over_its_limit(others):
    row = np.arange(1 << 19)
    truth, score = row % 2 == 0, row // 2 + (row % 2 == 0) * (row.size // 8 + 0.5)
    metric = partial(xm.tpr_at_fpr, max_fpr=0.25)
    found = xm.evaluate([metric, *others], truth, score, sample_weight=np.full(row.size, 0.1))
    assert found["tpr_at_fpr"].threshold == metric(truth, score).threshold


@pytest.mark.parametrize("logits", [[-32.7, -64.9], [-50, -120.5], [-40, -115], [100.3, 70.1]])
def test_float32_logits_far_from_zero(backend, logits):
    logits = np.float32([logits])
    expected = np.log1p(np.exp(np.float64(logits[0, 1]) - np.float64(logits[0, 0])))
    found = backend.call(xm.log_loss, np.array([0]), logits, from_logits=True)
    assert found == pytest.approx(expected, rel=1e-6, abs=0)


def test_wholly_masked_rows_suit_every_metric_of_a_list():
    truth = np.ma.array([[1, 0], [0, 1], [9, 9]], mask=[[0, 0], [0, 0], [1, 1]])
    found = xm.by_group(["ndcg_score", "mean_squared_error"], truth, truth.data, groups=[0, 0, 0])
    assert [x.tolist() for x in found.values.values()] == [[1], [0]]


def test_streams_merge_whatever_holds_their_labels():
    pandas = pytest.importorskip("pandas")
    a, b = (
        xm.Accumulator("confusion_matrix", labels=labels).update([0], [1])
        for labels in ([0, 1], pandas.Series([0, 1], [7, 5]))
    )
    assert a.merge(b).compute().tolist() == [[0, 2], [0, 0]]


def test_the_a_dcf_of_an_infinite_target_has_a_finite_threshold(backend):
    point = backend.call(xm.min_adcf, np.array([np.inf]), np.zeros(1), np.zeros(1))
    assert point == (0, np.finfo(point.threshold.dtype).max)


@pytest.mark.parametrize("keyword", ["where", "sample_weight", "groups"])
def test_a_value_for_each_sequence_is_not_taken_for_one_for_each_position(backend, keyword):
    truth, pred = np.ones((3, 3), int), np.array([[1, 1, 1], [0, 0, 0], [1, 0, 0]])
    tool = partial(xm.by_group, num_groups=2) if keyword == "groups" else xm.evaluate

    def accuracy(values):
        found = backend.call(
            partial(tool, "accuracy_score"), truth, pred, axis=None, **{keyword: values}
        )
        return found.values[1] if keyword == "groups" else found

    first = np.array([1, 0, 0])
    with pytest.raises(ValueError, match=rf"{keyword}\[:, None\].*{keyword}\[None\]"):
        accuracy(first)
    backend.assert_close(accuracy(first[:, None]), 1.0)
    backend.assert_close(accuracy(first[None]), 2 / 3)


OF_CLASS_LOGITS = {
    "accuracy_score": {},
    "f1_score": {"average": "macro"},
    "log_loss": {},
    "perplexity": {},
    "brier_score_loss": {},
    "hinge_loss": {},
    "calibration_error": {},
    "top_k_accuracy_score": {},
    "average_precision_score": {},
    "roc_auc_score": {"multi_class": "ovr"},
}


@pytest.mark.parametrize("name", OF_CLASS_LOGITS)
@pytest.mark.parametrize("padding", [-100, -1, 255])
def test_padding_is_not_taken_for_a_column_of_logits(backend, name, padding):
    """The truth has as many distinct labels as there are columns, since it lacks a class."""
    truth, logits = np.array([0, 1, 1, padding]), np.eye(3)[[0, 1, 0, 2]] * 5
    metric = partial(getattr(xm, name), from_logits=True, **OF_CLASS_LOGITS[name])
    backend.assert_refused(lambda: backend.call(metric, truth, logits), f"where=.*found {padding}")


def test_nor_is_it_in_the_tools_or_for_each_row():
    truth, logits = np.array([0, 0, -100]), np.array([[5.0, 0]] * 3)
    for call in (
        partial(xm.losses.log_loss, from_logits=True),
        partial(xm.evaluate, ["accuracy_score", "log_loss"], from_logits=True),
        partial(xm.by_group, "accuracy_score", groups=[0, 0, 1], from_logits=True),
        xm.fit_temperature,
    ):
        with pytest.raises(ValueError, match="found -100 at position 2"):
            call(truth, logits)
    assert xm.accuracy_score(truth, logits, from_logits=True, where=truth != -100) == 1
    assert (
        xm.evaluate("accuracy_score", [1, 1, 2], logits, from_logits=True, labels=[1, 2]) == 2 / 3
    )


@pytest.mark.parametrize("name", ["log_loss", "perplexity", "brier_score_loss"])
@pytest.mark.parametrize("dtype", [bool, np.int32, np.float32])
@pytest.mark.parametrize("row", [[1, 1, 0], [0, 0, 0]], ids=["two", "none"])
def test_a_softmax_refuses_a_multilabel_truth(backend, name, dtype, row):
    truth, logits = np.array([[0, 1, 0], row], dtype), np.array([[-1.0, 2, 0], [3, 1, -2]])
    metric = partial(getattr(xm, name), from_logits=True)
    backend.assert_refused(lambda: backend.call(metric, truth, logits), "sum to 1.*axis=None")
    each_label = np.logaddexp(0, np.where(truth, -logits, logits)).mean()
    backend.assert_close(
        backend.call(xm.log_loss, truth, logits, from_logits=True, axis=None), each_label
    )


@pytest.mark.parametrize("metric", [xm.average_precision_score, xm.mean_absolute_error])
def test_tiny_weights_give_the_value_of_ordinary_ones_or_are_refused(metric):
    call, weight = partial(metric, [1, 0, 1], [0.7, 0.6, 0.3]), np.array([1.0, 2, 3])
    expected = pytest.approx(call(sample_weight=weight), rel=1e-14)
    assert call(sample_weight=weight * 2.0**-1000) == expected
    with pytest.raises(ValueError, match="under the limit"):
        call(sample_weight=weight * 2.0**-1070)
