"""Detection cases small enough to do by hand, among them those that other tools get wrong."""

import math
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.backends import assert_spoilt
from tests.metrics.detection.trials import two_classes

HULL = partial(xm.equal_error_rate, method="convex_hull")
ASVSPOOF = partial(xm.equal_error_rate, method="asvspoof")
NEED_BOTH_CLASSES = [
    HULL,
    ASVSPOOF,
    xm.cllr,
    xm.min_cllr,
    partial(xm.min_dcf, p_target=0.1),
    partial(xm.actual_dcf, p_target=0.1),
    partial(xm.min_tdcf, asv=(0.1, 0.1, 0.5)),
    partial(xm.tpr_at_fpr, max_fpr=[0.1, 1]),
]


@pytest.mark.core
@pytest.mark.parametrize(("method", "column"), [("convex_hull", 2), ("asvspoof", 3)])
def test_equal_error_rates(backend, method, column):
    table = [
        ([6, 8], [1, 2, 7], 1 / 5, 5 / 12),
        ([1, 1, 1, 1], [0, 0, 1, 1], 1 / 3, 1 / 2),
        ([1, 1, 1, 1], [1, 1, 1, 1], 1 / 2, 1),
        ([2, 3, 4, 5], [0, 1, 6, 7], 1 / 3, 1 / 2),  # a thinned curve misses this crossing
        ([30] * 4, [20] * 4, 0, 0),  # a sigmoid would merge these
        ([0.0] * 4, [-0.0] * 4, 1 / 2, 1),
    ]
    bound = backend.bind(xm.equal_error_rate, method=method)
    for row in table:
        backend.assert_close(bound(*two_classes(*row[:2])).value, row[column])


def test_min_dcf_does_not_split_ties(backend):
    found = backend.call(xm.min_dcf, *two_classes([3, 3], [3, 3]), p_target=0.05)
    backend.assert_close(found, (1, math.inf))


def test_cllr_does_not_overflow(backend):
    found = backend.call(xm.cllr, *two_classes([-800, 1], [-1, -2]))
    assert round(float(found), 2) == 288.81


def test_apcer_is_not_pooled(backend):
    y, score = two_classes([5, 1], [0] * 9 + [5])
    attack = ["none"] * 2 + ["print"] * 9 + ["replay"]
    found = backend.call(xm.apcer_bpcer, y, score, attack=attack, threshold=5)
    backend.assert_close(found, (1, 0.5))


def test_tpr_at_fpr_never_takes_the_nearest_rate(backend):
    y, score = two_classes([9, 7, 5, 1], [8, 6, 4, 3, 2])
    found = backend.call(xm.tpr_at_fpr, y, score, max_fpr=[0, 0.19, 0.2, 0.39, 0.99, 1])
    backend.assert_close(found, ([0.25, 0.25, 0.5, 0.5, 0.75, 1], [9, 9, 7, 7, 5, 1]))


def test_an_infinite_threshold_accepts_nothing(backend):
    y, score = two_classes([math.inf, 0], [math.inf, -math.inf])
    found = backend.call(xm.error_rates, y, score, threshold=np.array([math.inf, 0, -math.inf]))
    backend.assert_close(found, ([0, 0.5, 1], [1, 0, 0]))


def test_a_threshold_is_not_rounded_to_the_dtype_of_the_scores(backend):
    y, score = np.array([0, 1]), np.array([1, 1], np.float32)
    backend.assert_close(backend.call(xm.error_rates, y, score, threshold=1 + 1e-9), (0, 1))


def test_actual_dcf_accepts_at_the_threshold_and_can_exceed_one():
    assert xm.actual_dcf(*two_classes([0], [-1]), p_target=0.5) == (0, 0)
    assert xm.actual_dcf(*two_classes([-1], [0]), p_target=0.5) == (2, 0)


def test_tandem_cost_takes_the_verifier_rates_as_arrays(backend):
    def tandem(y, score, *verifier):
        return xm.min_tdcf(y, score, asv=xm.asv_error_rates(*verifier), version=2019).value

    verifier = np.array([4.0, 5]), np.array([1.0, 2]), np.array([0.0, 3])
    found = backend.call(tandem, *two_classes([2, 4], [1, 3]), *verifier)
    backend.assert_close(found, 0.5)


@pytest.mark.parametrize("metric", NEED_BOTH_CLASSES)
@pytest.mark.parametrize("label", [0, 1])
def test_one_class_is_undefined(metric, label):
    with pytest.warns(xm.UndefinedMetricWarning):
        assert_spoilt(metric([label] * 3, [1.0, 2.0, 3.0]))


@pytest.mark.parametrize("metric", [HULL, ASVSPOOF], ids=["convex_hull", "asvspoof"])
def test_a_slice_of_one_class_leaves_the_others(backend, metric):
    y = np.array([[1, 1, 1], [0, 0, 0], [0, 1, 1]])
    with backend.warns():
        found = backend.call(metric, y, np.tile([1.0, 2, 3], (3, 1)), axis=1)
    backend.assert_close(found.value, [np.nan, np.nan, 0])


@pytest.mark.parametrize("metric", [*NEED_BOTH_CLASSES, xm.delong])
def test_other_labels_need_pos_label(metric):
    y, score = two_classes([2, 4, 5], [1, 3])
    for labels, positive in ((np.where(y, "bonafide", "spoof"), "bonafide"), (2 - y, 1)):
        with pytest.raises(ValueError, match="pos_label"):
            metric(labels, score)
        np.testing.assert_equal(metric(labels, score, pos_label=positive), metric(y, score))
    np.testing.assert_equal(metric(2 * y - 1, score), metric(y, score))
