"""Lists, column vectors, dataframes and sparse matrices, as scikit-learn takes them."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from tests.metrics.sklearn_parity.comparison import NUMPY, assert_matches, cases
from tests.metrics.sklearn_parity.inputs import (
    LABELS,
    POSITIVE_WEIGHTS,
    PROBABILITIES,
    ROWS,
    VALUES,
)
from tests.optional import polars, polars_frame, polars_series


def to_pandas(array):
    index = np.arange(ROWS)[::-1] * 3
    return (pd.Series if array.ndim == 1 else pd.DataFrame)(array, index=index)


def to_polars(array):
    return polars_series(array) if array.ndim == 1 else polars_frame(array, orient="row")


CONTAINERS = {
    "list": np.ndarray.tolist,
    "pandas": to_pandas,
    "polars": to_polars,
    "fortran_order": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=0)[::2],
}
INDICATORS = LABELS["multilabel"][0]
DATA = (
    LABELS
    | VALUES
    | {f"{data}_scored": arrays for data, arrays in PROBABILITIES.items()}
    | {"multilabel_scored": (INDICATORS, PROBABILITIES["multiclass"][1])}
)
CALLS = [
    ("accuracy_score", "words", {}),
    ("zero_one_loss", "multilabel", {}),
    ("hamming_loss", "booleans", {}),
    ("balanced_accuracy_score", "scattered", {}),
    ("confusion_matrix", "words", {"labels": ["cow", "ant"]}),
    ("multilabel_confusion_matrix", "multilabel", {}),
    ("precision_score", "two_words", {"pos_label": "spam"}),
    ("recall_score", "booleans", {}),
    ("f1_score", "words", {"average": None}),
    ("jaccard_score", "multilabel", {"average": "samples"}),
    ("matthews_corrcoef", "signs", {}),
    ("cohen_kappa_score", "words", {"weights": "linear"}),
    ("class_likelihood_ratios", "two_words", {}),
    ("log_loss", "words_scored", {}),
    ("d2_log_loss_score", "binary_scored", {}),
    ("brier_score_loss", "two_words_scored", {"pos_label": "ham"}),
    ("hinge_loss", "signs_scored", {}),
    ("top_k_accuracy_score", "words_scored", {}),
    ("ndcg_score", "multilabel_scored", {}),
    ("coverage_error", "multilabel_scored", {}),
    ("mean_squared_error", "single", {}),
    ("median_absolute_error", "integers", {}),
    ("r2_score", "outputs", {"multioutput": "raw_values"}),
]
of_vectors = cases(*(call for call in CALLS if DATA[call[1]][0].ndim == 1))


@cases(*CALLS)
@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container, name, data, options):
    wrap = CONTAINERS[container]
    assert_matches(
        NUMPY, name, *map(wrap, DATA[data]), sample_weight=wrap(POSITIVE_WEIGHTS), **options
    )


@of_vectors
def test_tuples_and_nullable_columns(name, data, options):
    assert_matches(NUMPY, name, *(tuple(each.tolist()) for each in DATA[data]), **options)
    assert_matches(
        NUMPY, name, *(to_pandas(each).convert_dtypes() for each in DATA[data]), **options
    )


@of_vectors
def test_column_vectors(name, data, options):
    y_true, y_pred = DATA[data]
    assert_matches(NUMPY, name, y_true[:, None], y_pred, **options)
    assert_matches(NUMPY, name, pd.DataFrame(y_true), y_pred.reshape(ROWS, -1), **options)


@cases(("f1_score", "binary", {}), ("log_loss", "binary_scored", {}))
def test_column_vectors_on_every_backend(backend, name, data, options):
    assert_matches(backend, name, *(each[:, None] for each in DATA[data]), **options)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda array: array.astype(object),
        lambda array: pd.Series(array, dtype=pd.CategoricalDtype(np.unique(array)[::-1])),
        lambda array: polars_series(array).cast(polars().Categorical),
        lambda array: polars_series(array).cast(polars().Enum(np.unique(array)[::-1].tolist())),
    ],
    ids=["objects", "pandas_categorical", "polars_categorical", "polars_enum"],
)
def test_categories_are_sorted_by_name_not_by_code(wrap):
    assert_matches(NUMPY, "confusion_matrix", *map(wrap, LABELS["words"]))
    y_true, y_proba = PROBABILITIES["words"]
    assert_matches(NUMPY, "log_loss", wrap(y_true), y_proba)


@pytest.mark.parametrize("container", ["list", "pandas", "polars"])
def test_words_on_the_host_go_with_scores_on_the_backend(backend, container):
    y_true, y_proba = PROBABILITIES["words"]
    labels = np.unique(y_true).tolist()
    assert_matches(backend, "log_loss", CONTAINERS[container](y_true), y_proba, labels=labels)


SPARSE = [
    scipy.sparse.csr_array,
    scipy.sparse.csr_matrix,
    scipy.sparse.csc_array,
    scipy.sparse.coo_array,
    scipy.sparse.lil_matrix,
]


@pytest.mark.parametrize("sparse", SPARSE)
@cases(
    ("accuracy_score", "multilabel", {}),
    ("zero_one_loss", "empty_rows", {"normalize": False}),
    ("hamming_loss", "multilabel", {"sample_weight": POSITIVE_WEIGHTS}),
    ("multilabel_confusion_matrix", "multilabel", {"labels": [2, 0]}),
    ("multilabel_confusion_matrix", "empty_rows", {"samplewise": True}),
    ("precision_recall_fscore_support", "multilabel", {"sample_weight": POSITIVE_WEIGHTS}),
    ("f1_score", "empty_rows", {"average": "samples"}),
    ("jaccard_score", "multilabel", {"average": "micro"}),
)
def test_sparse_indicators(sparse, name, data, options):
    y_true, y_pred = LABELS[data]
    assert_matches(NUMPY, name, sparse(y_true), sparse(y_pred), **options)
    assert_matches(NUMPY, name, sparse(y_true), y_pred, **options)
    assert_matches(NUMPY, name, y_true, sparse(y_pred.astype(bool)), **options)


@pytest.mark.parametrize("name", ["label_ranking_loss", "label_ranking_average_precision_score"])
def test_sparse_truth_with_dense_scores(name):
    y_true, y_score = DATA["multilabel_scored"]
    assert_matches(NUMPY, name, scipy.sparse.csr_array(y_true), y_score)
