"""The metrics as scorers in scikit-learn's model selection."""

import pickle

import numpy as np
import pytest
import sklearn.metrics
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, cross_validate

import xpmetrics as xm

PROBA = {"response_method": "predict_proba"}
MARGIN = {"response_method": "decision_function"}
LOSS = {"greater_is_better": False}
ANY_CLASSES = {
    "accuracy_score": {},
    "balanced_accuracy_score": {},
    "f1_score": {"average": "macro"},
    "matthews_corrcoef": {},
    "cohen_kappa_score": {},
    "log_loss": PROBA | LOSS,
    "d2_log_loss_score": PROBA,
    "hinge_loss": MARGIN | LOSS,
    "top_k_accuracy_score": PROBA | {"k": 1},
    "roc_auc_score": PROBA | {"multi_class": "ovr"},
}


def classification(classes):
    features, y = make_classification(90, 6, n_informative=4, n_classes=classes, random_state=0)
    return features, np.array(["ant", "bee", "cow"])[y]


def assert_same_folds(model, features, y, settings):
    ours, theirs = (
        cross_validate(
            model,
            features,
            y,
            scoring={
                name: make_scorer(getattr(module, name), **settings[name]) for name in settings
            },
            cv=3,
            error_score="raise",
        )
        for module in (xm, sklearn.metrics)
    )
    for name in settings:
        np.testing.assert_allclose(ours[f"test_{name}"], theirs[f"test_{name}"], rtol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
def test_cross_validate_a_classifier(classes):
    assert_same_folds(LogisticRegression(), *classification(classes), ANY_CLASSES)


@pytest.mark.parametrize("positive", ["ant", "bee"])
def test_scorers_pass_pos_label_on(positive):
    label = {"pos_label": positive}
    settings = {
        "precision_score": label,
        "fbeta_score": label | {"beta": 2},
        "brier_score_loss": label | PROBA | LOSS,
        "average_precision_score": label | MARGIN,
    }
    assert_same_folds(LogisticRegression(), *classification(2), settings)


def test_scorers_read_the_default_pos_label_from_the_signature():
    features, words = classification(2)
    y = np.where(words == "ant", 1, 2)
    settings = {"average_precision_score": PROBA, "roc_auc_score": PROBA, "f1_score": {}}
    assert_same_folds(LogisticRegression(), features, y, settings)


@pytest.mark.parametrize("outputs", [1, 2])
def test_cross_validate_a_regressor(outputs):
    settings = {
        "r2_score": {},
        "root_mean_squared_error": LOSS,
        "median_absolute_error": LOSS,
        "d2_pinball_score": {"alpha": 0.8},
    }
    data = make_regression(60, 4, n_targets=outputs, noise=20, random_state=0)
    assert_same_folds(Ridge(), *data, settings)


def test_grid_search_routes_weights_to_a_pickled_scorer():
    features, y = classification(3)
    weights = np.arange(len(y)) % 4 + 1.0

    def search(metric):
        scorer = make_scorer(metric, **PROBA, **LOSS).set_score_request(sample_weight=True)
        model = LogisticRegression().set_fit_request(sample_weight=False)
        grid = GridSearchCV(model, {"C": [0.01, 1]}, scoring=pickle.loads(pickle.dumps(scorer)))
        return grid.fit(features, y, sample_weight=weights).cv_results_["mean_test_score"]

    with sklearn.config_context(enable_metadata_routing=True):
        expected = search(sklearn.metrics.log_loss)
        np.testing.assert_allclose(search(xm.log_loss), expected, rtol=1e-12)
