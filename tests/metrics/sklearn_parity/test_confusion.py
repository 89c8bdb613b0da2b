"""The confusion matrices."""

import numpy as np
import pytest

from tests.metrics.sklearn_parity.comparison import (
    NUMPY,
    assert_both_refuse,
    assert_matches,
    cases,
    combinations,
)
from tests.metrics.sklearn_parity.inputs import COUNTS, LABELS, WEIGHTS, weight_choices

PER_CLASS = "multilabel_confusion_matrix"


@cases(
    ("confusion_matrix", "booleans", {"normalize": "all"}),
    ("confusion_matrix", "scattered", {"labels": [1000, 5, -7], "sample_weight": WEIGHTS}),
    ("confusion_matrix", "lopsided", {"labels": [0, 1, 2, 3], "normalize": "true"}),
    ("confusion_matrix", "lopsided", {"labels": [3, 2, 0], "normalize": "pred"}),
    (PER_CLASS, "scattered", {"labels": [40, 2]}),
    (PER_CLASS, "multilabel", {"sample_weight": WEIGHTS}),
    (PER_CLASS, "multilabel", {"samplewise": True, "labels": [3, 0], "sample_weight": COUNTS}),
)
def test_options(backend, name, data, options):
    assert_matches(backend, name, *LABELS[data], **options)


@pytest.mark.parametrize("name", ["confusion_matrix", PER_CLASS])
def test_whole_weights_give_integer_counts(backend, name):
    matrix = assert_matches(
        backend, name, *LABELS["multiclass"], sample_weight=COUNTS, ours={"num_classes": 4}
    )
    assert matrix.dtype.kind == "i"


def label_choices(y_true, y_pred):
    if y_true.ndim == 2:
        return [None, [2, 0]]
    present = np.unique([y_true, y_pred]).tolist()
    absent = {"U": ["yak"], "b": []}.get(y_true.dtype.kind, [77])
    return [None, present[::-1], [*absent, y_true[0].item()]]


@pytest.mark.parametrize("data", [data for data in LABELS if LABELS[data][0].ndim == 1])
def test_confusion_matrix(data):
    y_true, y_pred = LABELS[data]
    for options in combinations(
        normalize=[None, "true", "pred", "all"],
        labels=label_choices(y_true, y_pred),
        sample_weight=weight_choices(y_true),
    ):
        assert_matches(NUMPY, "confusion_matrix", y_true, y_pred, **options)


@pytest.mark.parametrize("data", LABELS)
def test_multilabel_confusion_matrix(data):
    y_true, y_pred = LABELS[data]
    for options in combinations(
        samplewise=[False, True] if y_true.ndim == 2 else [False],
        labels=label_choices(y_true, y_pred),
        sample_weight=weight_choices(y_true),
    ):
        assert_matches(NUMPY, PER_CLASS, y_true, y_pred, **options)


@pytest.mark.parametrize(
    ("name", "data", "options", "match"),
    [
        ("confusion_matrix", "multilabel", {}, "y_true|multilabel"),
        ("confusion_matrix", "binary", {"normalize": True}, "normalize"),
        ("confusion_matrix", "binary", {"labels": []}, "labels"),
        (PER_CLASS, "multiclass", {"samplewise": True}, "samplewise"),
        (PER_CLASS, "multilabel", {"labels": [4]}, "labels"),
    ],
)
def test_refuses_what_scikit_learn_refuses(name, data, options, match):
    assert_both_refuse(name, *LABELS[data], match=match, **options)
