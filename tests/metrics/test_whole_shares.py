"""All of a total is exactly 1, even where the total times its reciprocal is not, as for 49."""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.backends import leaves

# A float32 result rounds the difference away.
pytestmark = pytest.mark.only("x64")

TRUTH, MANY = np.arange(98) % 2, np.arange(98) % 49
SCORE, COLUMNS = TRUTH.astype(float), np.eye(49, dtype=int)[MANY]
CASES = {
    "accuracy": (xm.accuracy_score, TRUTH, TRUTH),
    "hamming": (xm.hamming_loss, COLUMNS, 1 - COLUMNS),
    "balanced": (partial(xm.balanced_accuracy_score, num_classes=49), MANY, MANY),
    "confusion": (partial(xm.confusion_matrix, num_classes=2, normalize="true"), TRUTH, TRUTH),
    "auc": (xm.roc_auc_score, TRUTH, SCORE),
    "auc.ovr": (partial(xm.roc_auc_score, multi_class="ovr"), MANY, COLUMNS * 1.0),
    "roc": (partial(xm.roc_curve, compact=False), TRUTH, SCORE),
    "precision_recall": (partial(xm.precision_recall_curve, compact=False), TRUTH, SCORE),
    "det": (partial(xm.det_curve, compact=False), TRUTH, -SCORE),
    "tpr": (partial(xm.tpr_at_fpr, max_fpr=0.1), TRUTH, SCORE),
    "rates": (partial(xm.error_rates, threshold=[-1, 2]), TRUTH, SCORE),
    "eer": (xm.equal_error_rate, TRUTH, -SCORE),
    "r2": (xm.r2_score, COLUMNS * 1.0, COLUMNS * 1.0),
}


@pytest.mark.core
@pytest.mark.parametrize("name", CASES)
def test_ones_are_exact(backend, name):
    metric, *inputs = CASES[name]
    actual, expected = (
        np.concat([np.ravel(leaf) for leaf in leaves(result)])
        for result in (backend.call(metric, *inputs), metric(*inputs))
    )
    assert np.any(expected == 1)
    np.testing.assert_array_equal(actual[expected == 1], 1)
