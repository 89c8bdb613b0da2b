"""What a JAX trace asks of the metrics that count classes."""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.backends import assert_spoilt
from tests.metrics.sklearn_parity.inputs import LABELS, PROBABILITIES

pytestmark = pytest.mark.only("jit")


@pytest.mark.parametrize(
    "metric",
    [
        partial(xm.precision_score, average=None),
        partial(xm.recall_score, average="weighted"),
        partial(xm.f1_score, average="macro"),
        partial(xm.fbeta_score, average="macro", beta=2),
        partial(xm.jaccard_score, average="macro"),
        partial(xm.precision_recall_fscore_support),
        partial(xm.balanced_accuracy_score),
        partial(xm.matthews_corrcoef),
        partial(xm.cohen_kappa_score),
        partial(xm.confusion_matrix),
        partial(xm.multilabel_confusion_matrix),
    ],
    ids=lambda metric: metric.func.__name__,
)
@pytest.mark.parametrize("data", ["binary", "multiclass"])
def test_the_error_names_the_missing_keyword(backend, metric, data):
    with pytest.raises((ValueError, TypeError), match="num_classes"):
        backend.call(metric, *LABELS[data])


@pytest.mark.parametrize(
    ("metric", "data", "options"),
    [
        (xm.f1_score, "multiclass", {}),
        (xm.f1_score, "multiclass", {"average": "macro", "num_classes": 3}),
        (xm.confusion_matrix, "signs", {"num_classes": 2}),
        (xm.precision_recall_fscore_support, "multiclass", {"num_classes": 3}),
    ],
)
def test_a_label_outside_the_classes_gives_nan_or_minus_one(backend, metric, data, options):
    assert_spoilt(backend.call(metric, *LABELS[data], **options))


def test_labels_that_are_not_column_numbers_give_nan(backend):
    assert np.isnan(backend.call(xm.log_loss, *PROBABILITIES["scattered"]))


def test_the_report_refuses_a_trace(backend):
    with pytest.raises((ValueError, TypeError), match="classification_report"):
        backend.call(xm.classification_report, *LABELS["multiclass"], num_classes=4)
